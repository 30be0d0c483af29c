import numpy as np
import pytest

import shapeinf
from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model, run

CONSTANTS = "int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] first = {0}, bool yes = {1}"


def branching(then, otherwise, test="n = Size(p) c = Greater(n, three)", inputs="float[A] p, float[B] q"):
    body = f"""{test} y = If(c) <then_branch = a () => (float[?] t) {{ {then} }},
                                 else_branch = b () => (float[?] e) {{ {otherwise} }}>"""
    return model(inputs, body, constants=CONSTANTS)


def looping(signature, before, loop, body_inputs, body_outputs, body, after=""):
    graph = f"step (int64 i, bool go, {body_inputs}) => (bool more, {body_outputs}) {{ {body} }}"
    return model(signature, f"{before} {loop} <body = {graph}> {after}", constants=CONSTANTS)


def test_a_branch_needs_its_sizes_only_when_it_is_taken():
    agrees_with_onnxruntime(branching("t = Add(p, q)", "e = Concat <axis=0> (p, q)"))


def test_a_branch_that_cannot_run_rules_out_its_condition():
    then = "s = Constant <value_ints=[7]> () k = Constant <value_floats=[1.0, 2.0]> () t = Reshape(k, s)"
    inference = shapeinf.infer(branching(then, "e = Neg(q)"))
    assert str(inference.shapes["y"]) == "[B]"
    assert [each.status for each in inference.pairs] == [shapeinf.Status.UNDECIDED]


def test_a_condition_on_data_gives_a_symbol_only_where_the_branches_differ():
    inputs = "float[A] p, float[B] q, bool c"
    assert str(shapeinf.infer(branching("t = Neg(p)", "e = Abs(p)", "", inputs)).shapes["y"]) == "[A]"
    (dim,) = shapeinf.infer(branching("t = Neg(p)", "e = Abs(q)", "", inputs)).shapes["y"]
    assert dim.is_known and str(dim) not in ("A", "B")


def test_both_branches_failing_is_a_fault_whatever_the_data():
    proto = branching("t = Add(p, q)", "e = Mul(p, q)", "", "float[2] p, float[3] q, bool c")
    assert [each.status for each in shapeinf.infer(proto).pairs] == [shapeinf.Status.REFUTED]


def test_a_state_that_grows_by_a_fixed_step():
    proto = looping(
        "float[A] p, float[B] q, float[N] r",
        "n = Size(r)",
        "y = Loop(n, yes, p)",
        "float[?] s",
        "float[?] t",
        "more = Identity(go) t = Concat <axis=0> (s, q)",
    )
    assert str(shapeinf.infer(proto).shapes["y"]) == "[B * N + A]"
    agrees_with_onnxruntime(proto, range(4))


def test_a_state_that_settles_after_one_iteration():
    proto = looping(
        "float[A] p, float[B] q, float[N] r",
        "n = Size(r)",
        "y = Loop(n, yes, p)",
        "float[?] s",
        "float[?] t",
        "more = Identity(go) t = Add(s, q)",
    )
    agrees_with_onnxruntime(proto, range(4))


def test_a_state_that_doubles_is_not_guessed():
    proto = looping(
        "float[A] p, float[N] r",
        "n = Size(r)",
        "y = Loop(n, yes, p)",
        "float[?] s",
        "float[?] t",
        "more = Identity(go) t = Concat <axis=0> (s, s)",
    )
    agrees_with_onnxruntime(proto, range(4), resolved=False)


def test_the_counter_must_stay_within_what_it_indexes():
    proto = looping(
        "float[A,B] p, float[N] r",
        "n = Size(r)",
        "last, y = Loop(n, yes, r)",
        "float[?] s",
        "float[?] t, float[?] row",
        "more = Identity(go) t = Identity(s) row = Gather(p, i)",
    )
    agrees_with_onnxruntime(proto, range(1, 5))


def test_a_while_loop_that_counts_up_to_a_dim():
    proto = looping(
        "float[A] p",
        "n = Size(p) c = Less(one, n)",
        "k, y = Loop(, c, one)",
        "int64 j",
        "int64 next, float[?] row",
        "next = Add(j, three) more = Less(next, n) row = Neg(p)",
    )
    agrees_with_onnxruntime(proto, range(2, 12))


def test_a_loop_that_data_ends_has_a_length_of_its_own():
    proto = looping(
        "float[A] p, float x",
        "",
        "k, y = Loop(three, yes, x)",
        "float s",
        "float t, float[?] row",
        "t = Add(s, s) more = Less(t, x) row = Neg(p)",
    )
    trips, length = shapeinf.infer(proto).shapes["y"]
    assert (trips.constant, trips.is_known, str(length)) == (None, True, "A")


def test_a_scan_output_must_keep_its_shape():
    proto = looping(
        "float[A] p, float[N] r",
        "n = Size(r)",
        "k, y = Loop(n, yes, p)",
        "float[?] s",
        "float[?] t, float[?] row",
        "more = Identity(go) t = Concat <axis=0> (s, p) row = Neg(s)",
    )
    agrees_with_onnxruntime(proto, range(1, 4))


def test_a_scan_output_of_undeclared_rank_has_none_if_the_loop_may_not_start():
    body = "more = Identity(go) t = Neg(s) row = Abs(s)"
    before, loop = "m = Size(p) n = Sub(m, one)", "k, y = Loop(n, yes, p)"
    proto = looping("float[A] p", before, loop, "float[] s", "float[] t, float[] row", body)
    assert [run(proto, p=np.ones(length, np.float32))[1].shape for length in (1, 3)] == [(0,), (2, 3)]
    assert shapeinf.infer(proto).graph.tensor("y").known_shape is None
    assert shapeinf.infer(proto, dims={"A": 3}).graph.tensor("y").shape.static == (2, 3)


@pytest.mark.parametrize("new_axis", [0, 1])
def test_a_sequence_filled_in_a_loop(new_axis):
    proto = looping(
        "float[A,B] p",
        "n = Size(p) empty = SequenceEmpty()",
        "full = Loop(n, yes, empty)",
        "seq(float[?,?]) s",
        "seq(float[?,?]) t",
        "more = Identity(go) t = SequenceInsert(s, p)",
        f"y = ConcatFromSequence <axis=1, new_axis={new_axis}> (full)",
    )
    agrees_with_onnxruntime(proto, range(4))


def test_scan():
    body = "step (float[?] s, float[?] a, float[?] b) => (float[?] t, float[?] row) { t = Add(s, a) row = Neg(b) }"
    scan = f"last, y = Scan <body = {body}, num_scan_inputs=2, scan_input_axes=[0,1], scan_output_axes=[-1]> (h, p, q)"
    agrees_with_onnxruntime(model("float[H] h, float[T,A] p, float[2,U] q", scan), range(1, 4))


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence <keepdims=0> (p) y = SequenceAt(s, three)",
        "s = SplitToSequence <axis=1> (p) y = ConcatFromSequence <axis=0> (s)",
        "s = SequenceConstruct(p, q) t = SequenceErase(s, zero) u = SequenceInsert(t, p, zero) y = SequenceAt(u, one)",
        "s = SequenceConstruct(p, q) y = ConcatFromSequence <axis=0> (s)",
        "s = SplitToSequence(p, three) n = SequenceLength(s) y = Range(zero, n, one)",
        "s = SequenceConstruct(p, q) t = SequenceMap <body = f (float[?,?] a) => (float[?,?] b) { b = Transpose(a) }>"
        " (s) y = SequenceAt(t, one)",
        "o = Optional(p) c = OptionalHasElement(o) y = OptionalGetElement(o)",
    ],
)
def test_sequences_and_optionals(body):
    agrees_with_onnxruntime(model("float[A,B] p, float[2,C] q", body, constants=CONSTANTS), range(1, 6))


def test_a_function_is_followed_at_each_call():
    function = """<domain: "local", opset_import: ["": 19]> join <axis> (a, b) => (c) {
        c = Concat <axis: int = @axis> (a, b) }"""
    body = "t = local.join <axis=0> (p, q) y = local.join <axis=1> (t, t)"
    agrees_with_onnxruntime(model("float[A,B] p, float[C,D] q", body, functions=function, local=1), range(1, 4))


def test_a_pinned_value_decides_a_branch():
    proto = branching("t = Neg(p)", "e = Abs(q)", "c = Equal(rate, three)", "float[A] p, float[B] q, int64 rate")
    assert str(shapeinf.infer(proto, values={"rate": 3}).shapes["y"]) == "[A]"
    assert str(shapeinf.infer(proto, values={"rate": np.int64(8)}).shapes["y"]) == "[B]"
