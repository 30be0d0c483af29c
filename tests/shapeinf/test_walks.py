"""Walking from a node to those before and behind it."""

from shapeinf import infer
from tests.support.graphs import model

DIAMOND = model("float[N] x", "a = Neg(x) b = Abs(a) c = Exp(a) d = Add(b, c) e = Relu(d) y = Mul(e, e)")
SITES = {site.op_type: site for site in infer(DIAMOND).sites()}


def operators(sites):
    return sorted(site.op_type for site in sites)


def test_a_walk_gives_each_node_once_and_not_its_start():
    assert operators(SITES["Mul"].upstream()) == ["Abs", "Add", "Exp", "Neg", "Relu"]
    assert operators(SITES["Neg"].downstream()) == ["Abs", "Add", "Exp", "Mul", "Relu"]


def test_a_walk_ends_at_a_node_that_it_may_not_go_through():
    assert operators(SITES["Mul"].upstream(lambda site: site.op_type != "Add")) == ["Add", "Relu"]
    assert operators(SITES["Neg"].downstream(lambda site: site.op_type == "Abs")) == ["Abs", "Add", "Exp"]
