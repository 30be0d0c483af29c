"""onnx's own node cases: no crash, no wrong dim, no wrong type and no false error."""

from collections import Counter

import pytest

import shapeinf
from benchmarks.node_cases import MODES, as_array, judge, node_cases
from tests.support.graphs import session

REFUSED_BY_ONNXRUNTIME = {
    "test_attention_4d_diff_heads_mask4d_padded_kv",
    "test_convinteger_with_padding",
    "test_reduce_max_empty_set_bool",
}
SIZED_OTHERWISE_BY_ONNXRUNTIME = {
    "test_averagepool_1d_dilations_same_lower",
    "test_averagepool_1d_dilations_same_upper",
}
LEAST_RESOLVED = {"static": 0.88, "values": 0.98, "symbolic": 0.98}


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in node_cases()}


def run_on_onnxruntime(case):
    names = [each.name for each in case.model.graph.input]
    return session(case.model).run(None, dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True)))


@pytest.mark.parametrize("mode", MODES)
def test_node_cases(cases, mode):
    outcomes = {name: judge(case, mode) for name, case in cases.items()}
    assert {name for name, each in outcomes.items() if each.refusals} <= REFUSED_BY_ONNXRUNTIME
    faults = {name: each.faults for name, each in outcomes.items() if each.faults and not each.refusals}
    assert faults.keys() == SIZED_OTHERWISE_BY_ONNXRUNTIME, faults
    dims = sum((each.dims for each in outcomes.values()), Counter())
    assert dims["resolved"] / dims.total() >= LEAST_RESOLVED[mode]


@pytest.mark.parametrize("name", sorted(REFUSED_BY_ONNXRUNTIME))
def test_onnxruntime_refuses_the_listed_cases(cases, name):
    with pytest.raises(Exception, match=r"attn_mask|per-tensor|empty set"):
        run_on_onnxruntime(cases[name])


@pytest.mark.parametrize("name", sorted(SIZED_OTHERWISE_BY_ONNXRUNTIME))
def test_onnxruntime_gives_the_listed_cases_the_engines_shape(cases, name):
    (output,) = run_on_onnxruntime(cases[name])
    assert output.shape == shapeinf.infer(cases[name].model).shapes["y"].static
