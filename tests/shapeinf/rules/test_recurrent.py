import pytest

import shapeinf
from tests.support.differential import agrees_with_onnxruntime, refusals
from tests.support.graphs import model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(operator, inputs, more="", directions=1, settings=""):
    rows = 2 * GATES[operator]
    signature = f"{inputs}, float[{directions},{rows},3] w, float[{directions},{rows},2] r"
    outputs = "y, h, c" if operator == "LSTM" else "y, h"
    return model(signature, f"{outputs} = {operator} <hidden_size=2{settings}> (x, w, r{more})")


@pytest.mark.parametrize("operator", GATES)
def test_features_and_initial_state(operator):
    proto = layer(operator, "float[S,N,F] x, float[D,M,2] h0", ", , , h0", 2, ', direction="bidirectional"')
    agrees_with_onnxruntime(proto, [1, 2], F=[2, 3], S=[1, 4] if operator == "GRU" else [0, 4])


@pytest.mark.parametrize("operator", GATES)
def test_bias_and_sequence_lengths(operator):
    proto = layer(operator, "float[S,N,3] x, float[1,B] b, int32[M] lengths", ", b, lengths")
    agrees_with_onnxruntime(proto, [1, 2], B=[4, 12, 16], M=[0, 1, 2])


def test_sizes_that_abort_onnxruntime_are_refused():
    assert refusals(layer("LSTM", "float[S,N,3] x"), N=0) == ["the batch must not be empty"]
    assert refusals(layer("GRU", "float[S,N,3] x"), S=0) == ["the sequence must not be empty"]


def test_an_input_of_unknown_rank_still_gives_the_hidden_size():
    shapes = shapeinf.infer(layer("LSTM", "float[] x")).shapes
    assert [dim.constant for dim in shapes["y"]] == [None, 1, None, 2]
