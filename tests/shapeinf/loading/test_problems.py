"""Each model is refused, or loaded, by onnxruntime and by `load_problems` alike."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, numpy_helper

import shapeinf
from shapeinf.loading import ProblemKind, load_problems
from tests.support.graphs import model, session

X = "float[2] x"
CHOICE = "float[2] x, bool c"
SEQUENCE = "float[3,1,2] x, float[1,6,2] w, float[1,6,2] r"
HALF_SCALES = "float16[1] s = {16384}"
SCAN = "y = Scan <num_scan_inputs=1{}, body = b (float{} row) => (float[2] out) {{ out = Neg(row) }}> (x)"
FUNCTION = '<domain: "my", opset_import: ["": 19]> Count (n) => (m) { m = Range(n, n, n) }'


def branches(then, otherwise="b = Neg(x)", test="c"):
    return f"y = If({test}) <then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>"


def with_weight(body="y = Add(x, w)", **fields):
    proto = model(X, body)
    proto.graph.initializer.add(**{"name": "w", "dims": [2], "data_type": TensorProto.FLOAT, **fields})
    return proto


REFUSED = [
    (model(X, "s = Cast<to=1>(h) y = Resize(x, , s, z)", constants="float16[0] h = {}, int64[1] z = {4}"), "both sizes and the scales 's'"),
    (model("float[1,1,4] x", 'y = MaxPool<kernel_shape=[2], auto_pad="SAME">(x)'), "'SAME' is not an auto_pad"),
    (model(X, "y = Resize(x, , s)", constants=HALF_SCALES), "'s' is float16, which Resize at opset 19 does not take as scales, only float32"),
    (model("float16 x", "y = Range(x, x, x)"), "a conversion to float16 is the likely cause"),
    (model("float16 x", "y = my.Count(x)", functions=FUNCTION, my=1), "Count#0 > Count > Range#0"),
    (model(X, branches("n = Not(x) a = Neg(x)", test="no"), constants="bool no = {0}"), "then_branch > Not#0"),
    (model("bool[2] x", "y = ReduceMin(x)", 18), "that needs opset 20 or later"),
    (model("float[2] x, float16[2] h", "y = Add(x, h)"), "'x' is float32 and 'h' is float16"),
    (model(X, "y = SequenceLength(x)"), "'x' is float32"),
    (model("int32[2] x", "y = com.microsoft.QuickGelu(x)", com_microsoft=1), "QuickGelu in onnxruntime"),
    (model("bfloat16[2,3] x, int64[2] t", "y = SoftmaxCrossEntropyLoss(x, t)"), "defined through NegativeLog"),
    (model(X, "y = ReduceSum <axes=[0]> (x)", 13), "written for opset 12 or earlier"),
    (model("float[1,1,4] x", "y = AveragePool <kernel_shape=[2], dilations=[2]> (x)", 17), "needs opset 19"),
    (model(X, "y = LeakyRelu <alpah=0.1> (x)"), "did you mean 'alpha'"),
    (model(X, "y = LeakyRelu <alpha=1> (x)"), "'alpha' must be of type FLOAT, not INT"),
    (model(X, "y = Concat(x, x)"), "needs the attribute 'axis'"),
    (model(X, "y = Relu(x, x)"), "has 1 input, not 2"),
    (model(X, "y, z = Relu(x)"), "has 1 output, not 2"),
    (model(X, "y = Resize(x, , s)", 11, constants="float[1] s = {2}"), "needs its input 'roi'"),
    (model(X, "y = Gelu(x)", 17), "export at opset 20 or later"),
    (model(X, "y = QuickGelu(x)"), "in the domain com.microsoft"),
    (model(X, "y = Mystery(x)"), "no opset has Mystery"),
    (model(X, "y = my.Mystery(x)"), "the domain 'my' is not imported"),
    (model("float[2] x, int64[2] i", "y = Scatter(x, i, x)"), "removed at opset 11"),
    (model(X, "y = LpNormalization <p=3> (x)"), "takes no p 3 for LpNormalization, only 1, 2"),
    (model(SEQUENCE, "y = GRU <hidden_size=2, clip=0.0> (x, w, r)"), "clip must be above 0"),
    (model(SEQUENCE, 'y = GRU <hidden_size=2, activations=["Tanh", "Swish"]> (x, w, r)'), "no activation 'Swish'"),
    (model(X, "y = Cast <to=0> (x)"), "no element type"),
    (model("float[2,N] x", "y, z = Split(x)"), "either the input 'split' or"),
    (model(X, "y = Range(n, n, n)", constants="int64[1] n = {1}"), "must be scalars"),
    (model(X, "y = HannWindow(n)", constants="int64[1] n = {4}"), "'n' must have rank 0"),
    (model("int64[1] x", "y = ConstantOfShape <value = float {1}> (x)"), "must have rank 1"),
    (model("float[3,2] x", SCAN.format(", scan_input_directions=[2]", "[2]")), "must be 0 or 1"),
    (model("float[3,2] x", SCAN.format(", scan_output_axes=[0, 0]", "[2]")), "must have 1 entries"),
    (model("float[3,2] x", SCAN.format("", "[1,2]")), "declares 'row' with rank 2, not 1"),
    (model(CHOICE, branches("a = Cast <to=10> (x)")), "float16 in one branch and float32 in the other"),
    (model(CHOICE, branches("a = Neg(x)").replace("(a)", "(x)")), "returns 'x'"),
    (model(CHOICE, branches("x = Constant <value_floats=[1.0]> () a = Neg(x)")), "'x'"),
    (model("float[2] x => float[2] y", "y = IsNaN(x)"), "'y' is declared as float32, but is bool"),
    (model(X, "a = Neg(x) y = Neg(a)", constants="float16[2] a"), "'a' is declared as float16"),
    (model("x", "y = Neg(x)"), "the input 'x' declares no type"),
    (with_weight(raw_data=b""), "'w' holds 0 bytes, but its shape needs 8"),
    (with_weight(raw_data=bytes(12)), "holds 12 bytes"),
    (with_weight(float_data=[1]), "holds 1 values"),
    (with_weight(float_data=[1, 2, 3]), "holds 3 values"),
]  # fmt: skip
WITHOUT_KERNEL = [
    (model("bfloat16[2,2] x", "y = MatMul(x, x)"), "MatMul on bfloat16"),
    (model("double[2] x", "y = Gelu(x)", 20), "Erf on float64, which Gelu is defined through"),
    (model("double[2] x", "y = Selu(x)", 22), "Selu on float64"),
    (model(X, "y = Add(x, x)", 6), "move to opset 7"),
    (model("float[1,2,320] x, float[320] b", "y = com.microsoft.BiasAdd(x, b, x)", com_microsoft=1), "BiasAdd"),
]
LOADED = [
    model("float16[1,1,4] x", "y = Conv(x, x)"),
    model("float16[2] x", "y = HardSwish(x)"),
    model("double[2] x", 'y = Gelu <approximate="tanh"> (x)', 20),
    model(X, "y = LayerNormalization <anything=1> (x, x)", 14),
    model(X, "y = Relu <__note=1> (x)"),
    model(X, "y = com.microsoft.Gelu(x)"),
    model(X, "y = ai.onnx.ml.Binarizer(x)"),
    model("float[2] x => float[3,3] y", "y = Neg(x)"),
    model("float[2] x => float16 y", "y = Constant <value_float=1.0> ()"),
    model("float[N] x", "y, z = Split(x)"),
    model("int64[1] x", "y = Range(x, x, x)"),
    model(SEQUENCE, 'y = GRU <hidden_size=2, activations=["sigmoid", "TANH"]> (x, w, r)'),
    model("float[1,2,1,1] x, float[1] s", "y = GroupNormalization <num_groups=1> (x, s, s)", 18),
    model("float[3,2] x", SCAN.format("", "[2]")),
    model(X, "y = Neg(x)", functions=FUNCTION.replace("Range", "Where"), my=1),
    with_weight("y = Neg(x)", raw_data=b""),
    model("double[2] x", "y = com.microsoft.FastGelu(x)"),
    model("double[2] x", "y = com.microsoft.QuickGelu(x)"),
    with_weight("y = Cast <to=1> (w)", dims=[3], data_type=TensorProto.UINT8, int32_data=[1, 2, 3]),
]


def problems_of(proto, folder=None):
    return list(load_problems(shapeinf.infer(proto), folder))


def words(problem):
    return f"{problem.node} {problem.message} {problem.advice}"


@pytest.mark.parametrize(("proto", "says"), REFUSED, ids=[says for _, says in REFUSED])
def test_what_onnxruntime_refuses_has_one_problem(proto, says):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session(proto)
    (problem,) = problems_of(proto)
    assert says in words(problem) and not problem.is_valid


@pytest.mark.parametrize(("proto", "says"), WITHOUT_KERNEL, ids=[says for _, says in WITHOUT_KERNEL])
def test_a_missing_kernel_is_told_apart(proto, says):
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        session(proto)
    (problem,) = problems_of(proto)
    assert says in words(problem) and problem.kind is ProblemKind.NO_CPU_KERNEL


@pytest.mark.parametrize("proto", LOADED)
def test_what_onnxruntime_loads_has_none(proto):
    session(proto)
    assert problems_of(proto) == []


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ({"offset": "8", "length": "8"}, None),
        ({"offset": "8"}, None),
        ({"offset": "12", "length": "8"}, "ends at byte 20 of 'w.data', which has only 16"),
        ({"offset": "12"}, "ends at byte 20"),
        ({"length": "4"}, "has a length of 4 bytes, but its shape needs 8"),
        ({"offset": "first"}, "must be whole numbers"),
    ],
)
def test_weights_must_lie_within_their_file(entries, says, tmp_path):
    entries = [{"key": key, "value": value} for key, value in {"location": "w.data", **entries}.items()]
    proto = with_weight(data_location=TensorProto.EXTERNAL, external_data=entries)
    (tmp_path / "w.data").write_bytes(bytes(16))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    if says is None:
        ort.InferenceSession(tmp_path / "m.onnx")
        assert problems_of(proto, tmp_path) == []
        return
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        ort.InferenceSession(tmp_path / "m.onnx")
    (problem,) = problems_of(proto, tmp_path)
    assert says in problem.message


@pytest.mark.parametrize("dtype", sorted(onnx.helper.get_all_tensor_dtypes() - {TensorProto.STRING}))
def test_a_tensor_that_onnx_packs_is_whole(dtype):
    proto = model(X, "y = my.Op(w)", my=1)
    proto.graph.initializer.append(
        numpy_helper.from_array(np.zeros(7, onnx.helper.tensor_dtype_to_np_dtype(dtype)), "w")
    )
    assert problems_of(proto) == []
    proto.graph.initializer[0].raw_data = proto.graph.initializer[0].raw_data[:-1]
    assert len(problems_of(proto)) == 1
