"""Pairs of models that differ in one thing. onnxruntime, with its default options, runs one and not the other."""

import subprocess
import sys

import pytest

import onnxfit
import shapeinf
from shapeinf.loading import load_problems
from shapeinf.loading.registry import registry
from tests.support.graphs import model, ones, run

X, IMAGE = "float[2] x", "float[1,2,4,4] x"
FILTERED = f"{IMAGE}, float[2,2,1,1] w"
ROWS = "float[3,2] x"
QUANTISED = "uint8[1,1,2,2] x, float s, uint8 z"
MS, ML = "y = com.microsoft.", "y = ai.onnx.ml."
TREE = """nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[1,0,0], nodes_values=[0.5,0.0,0.0],
    nodes_modes=["BRANCH_LT","LEAF","LEAF"], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0]"""
REGRESSOR = f"""{ML}TreeEnsembleRegressor <{TREE}, n_targets=1, base_values=[1.0], aggregate_function="SUM",
    target_ids=[0,0], target_treeids=[0,0], target_nodeids=[1,2], target_weights=[1.0,2.0]> (x)"""
CLASSIFIER = f"""z, {ML}TreeEnsembleClassifier <{TREE}, classlabels_int64s=[4,5],
    class_ids=[0,1], class_treeids=[0,0], class_nodeids=[1,2], class_weights=[1.0,1.0]> (x)"""
ENSEMBLE = f"""{ML}TreeEnsemble <n_targets=1, tree_roots=[0], nodes_modes=uint8[1] {{0}}, nodes_splits=float[1] {{1}},
    nodes_featureids=[1], nodes_truenodeids=[0], nodes_trueleafs=[1], nodes_falsenodeids=[1], nodes_falseleafs=[1],
    leaf_targetids=[0,0], leaf_weights=float[2] {{1,2}}> (x)"""
LINEAR = f"z, {ML}LinearClassifier <coefficients=[1.0,2.0,3.0,4.0], intercepts=[0.0,1.0], classlabels_ints=[0,1]> (x)"
SVM = f"""z, {ML}SVMClassifier <vectors_per_class=[1,1], support_vectors=[1.0,2.0,3.0,4.0], coefficients=[0.5,0.5],
    rho=[1.0], kernel_params=[1.0,0.0,3.0], kernel_type="RBF", classlabels_ints=[0,1]> (x)"""
GRAMS = """y = TfIdfVectorizer <mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=0,
    ngram_counts=[0,2], ngram_indexes=[0,1,2], pool_int64s=[1,2,3,4], weights=[1.0,1.0,1.0]> (x)"""
LOOP = "y = Loop(n, c, x) <body = b (int64 i, bool k, float[2] v) => (m, w) { m = Identity(k) w = Neg(v) }>"
FUNCTION = '<domain: "my", opset_import: ["": 19]> F (a) => (b) { b = Neg(a) }'


def pair(signature, body, right, wrong, says, opset=19, constants="", functions="", **domains):
    """The second model has `wrong` wherever the first has `right`."""
    domains = {"com_microsoft": 1, "ai_onnx_ml": 5 if "TreeEnsemble " in body else 3, **domains}
    texts = [signature, body, constants, functions]
    sound, faulty = (
        model(texts[0], texts[1], opset, constants=texts[2], functions=texts[3], **domains)
        for texts in (texts, [text.replace(right, wrong) for text in texts])
    )
    return pytest.param(sound, faulty, says, id=says)


REFUSED = [
    pair(FILTERED, 'y = Conv <auto_pad="NOTSET", pads=[0,0,0,0]> (x, w)', "NOTSET", "VALID", "both pads and the auto_pad"),
    pair(FILTERED, 'y = ConvTranspose <auto_pad="NOTSET", pads=[0,0,0,0]> (x, w)', "NOTSET", "SAME_UPPER", "'SAME_UPPER'", 10),
    pair(FILTERED, "y = Conv <strides: ints = [1,1]> (x, w)", "= [1,1]", "= []", "strides must have 2 entries"),
    pair(FILTERED, "y = ConvTranspose <output_shape=[4,4]> (x, w)", "=[4,4]", "=[4,4,4]", "output_shape must have 2"),
    pair(IMAGE, 'y = MaxPool <kernel_shape=[2,2], auto_pad="VALID", pads=[0,0,0,0]> (x)', "0,0,0,0", "0,0", "pads must have 4"),
    pair(IMAGE, 'y = LpPool <kernel_shape=[2,2], auto_pad="VALID", pads=[1,1,1,1]> (x)', "1,1,1,1", "2,1,1,1", "smaller than the kernel"),
    pair(f"{IMAGE}, int64[1,2,4,4] i", "y = MaxUnpool <kernel_shape=[1,1]> (x, i)", "[1,1]", "[0,1]", "kernel_shape must be at least 1"),
    pair(IMAGE, "y = Upsample(x, s)", "1.5", "0.5", "at least 1, not 0.5", 9, "float[4] s = {1,1,2,1.5}"),
    pair(IMAGE, "y = Upsample <scales=[1.0,1.0,2.0,1.5]> (x)", "1.5", "0.25", "at least 1, not 0.25", 7),
    pair(X, "y = Clip <min=0.0, max=6.0> (x)", "6.0", "-6.0", "above the max", 9),
    pair(X, "y, i = TopK <k=1> (x)", "k=1", "k=0", "k must be above 0", 9),
    pair(X, "y, z = Split <split: ints = [1,1]> (x)", "[1,1]", "[]", "split must be left out", 11),
    pair(X, "y = ScaledTanh <alpha=1.0, beta=1.0> (x)", ", beta=1.0", "", "needs the attribute 'beta'", 9),
    pair(f"{IMAGE}, float[2] s", "y = BatchNormalization(x, s, s, s, s)", "y =", "y, m =", "1 output or 5", 9),
    pair(X, "y = Cast <to=10, saturate=1> (x)", "saturate=1", "saturate=0", "saturate can be 0 only"),
    pair(f"{X}, int64 i", "y = CastLike <saturate=1> (x, i)", "saturate=1", "saturate=0", "to a float8 type"),
    pair(X, "y = BitCast <to=6> (x)", "to=6", "to=7", "same number of bits", 26),
    pair(X, "y, m = LayerNormalization <stash_type=1> (x, x)", "type=1", "type=0", "'stash_type' is 0"),
    pair("float[1,4,1] x", "y = DFT <onesided=1> (x)", "4,1]", "4,2]", "needs a real input"),
    pair(f"{IMAGE}, float[1,4] r", 'y = RoiAlign <mode="AVG"> (x, r, b)', "AVG", "sum", "no mode 'sum'", constants="int64[1] b = {0}"),
    pair(f"{IMAGE}, float[1,4] r", "y = RoiAlign <sampling_ratio=0> (x, r, b)", "ratio=0", "ratio=-1", "at least 0, not -1", constants="int64[1] b = {0}"),
    pair("float[1,2,4] x", 'y, s = LinearAttention <q_num_heads=1, kv_num_heads=1, update_rule="linear"> (x, x, x)', "linear", "gated", "needs the input 'decay'", 27),
    pair(f"{X}, int64 n, bool c", LOOP, "y = Loop", "y, z = Loop", "body must have 3 outputs"),
    pair(FILTERED, f'{MS}FusedConv <activation="Relu"> (x, w)', "Relu", "Gelu", "no activation 'Gelu'"),
    pair(FILTERED, f'{MS}FusedConv <activation="Relu"> (x, w)', "Relu", "Clip", "needs 2 activation_params"),
    pair("float[2,2] x", f'{MS}FusedGemm <activation="Softplus"> (x, x, x)', "Softplus", "Affine", "no activation 'Affine'"),
    pair("float[1,2,2] x, float[2] g", f"{MS}SkipLayerNormalization <epsilon=0.0> (x, x, g)", "0.0", "-1.0", "epsilon must be at least 0"),
    pair(QUANTISED, f"{MS}QLinearAdd(x, s, z, x, s, z, s, z)", "(x, s, z", '(x, s, ""', "needs its input 2"),
    pair(ROWS, f'{ML}Normalizer <norm="L2"> (x)', "L2", "L3", "no norm 'L3'"),
    pair(ROWS, f"{ML}Scaler <scale=[2.0,2.0], offset=[0.0,1.0]> (x)", "0.0,1.0", "0.0", "scale has 2, offset has 1"),
    pair(ROWS, f"{ML}Imputer <imputed_value_floats=[1.0]> (x)", "<imp", "<imputed_value_int64s=[1], imp", "only one of"),
    pair(ROWS, f"{ML}LabelEncoder <keys_floats=[1.0], values_int64s=[7]> (x)", "[7]", "[7,8]", "keys_* has 1, values_* has 2"),
    pair(ROWS, LINEAR, "intercepts=[0.0,1.0], ", "", "intercepts must not be empty"),
    pair(ROWS, LINEAR, "4.0]", "4.0,5.0]", "do not divide among 2 classes"),
    pair(ROWS, LINEAR, "ints=[0,1]", "ints=[0]", "needs 2 class labels"),
    pair(ROWS, SVM, "RBF", "rbf", "no kernel_type 'rbf'"),
    pair(ROWS, SVM, "0.0,3.0]", "0.0]", "kernel_params must have 3"),
    pair(ROWS, SVM, "ints=[0,1]", "ints=[0]", "an entry for each of 1 classes"),
    pair(ROWS, SVM, "4.0]", "4.0,5.0]", "does not divide into 2 vectors"),
    pair(ROWS, SVM, "0.5,0.5", "0.5", "coefficients must have 2"),
    pair(ROWS, REGRESSOR, '"SUM"', '"MEAN"', "no aggregate_function 'MEAN'"),
    pair(ROWS, REGRESSOR, "0.5,0.0,0.0", "0.5", "nodes_values has 1"),
    pair(ROWS, REGRESSOR, "BRANCH_LT", "LESS", "no node mode 'LESS'"),
    pair(ROWS, REGRESSOR, "[2,0,0]", "[3,0,0]", "lead to other nodes"),
    pair(ROWS, REGRESSOR, "[1,2]", "[1,3]", "weight for node 3"),
    pair(ROWS, REGRESSOR, "base_values=[1.0]", "base_values=[1.0,1.0,1.0]", "base_values must have"),
    pair(ROWS, CLASSIFIER, "class_ids=[0,1]", "class_ids=[0,2]", "below 2, not 2"),
    pair(ROWS, ENSEMBLE, "falsenodeids=[1]", "falsenodeids=[2]", "each of nodes_falsenodeids"),
    pair(ROWS, ENSEMBLE, "roots=[0]", "roots=[1]", "each of tree_roots"),
    pair("int64[4] x", GRAMS, "max_gram_length=2", "max_gram_length=3", "max_gram_length must be at most 2"),
    pair("int64[4] x", GRAMS, "3,4]", "3]", "whole 2-grams"),
    pair("int64[4] x", GRAMS, "1.0,1.0,1.0", "1.0", "weights and ngram_indexes"),
    pair(X, "y = Elu <alpha=1.0> (x)", "1.0", "1.0, alpha=2.0", "'alpha' twice"),
    pair(f"{X}, float[N] w", "y = Add(x, w)", "[N]", "[2]", "declared as [2], but its initializer is [1]", constants="float[1] w = {1}"),
    pair(f"{X}, float[N] w", "y = Neg(x)", "[N]", "[N,1]", "declared as [?, 1]", constants="float[1] w = {1}"),
    pair(f"{X} => float[N] y", "y = Neg(x)", "float[N]", "seq(float[N])", "declared as seq(float32)"),
    pair(f"{X} => seq(float[2]) y", "y = SequenceConstruct(x)", "seq(float", "seq(int64", "but is seq(float32)"),
    pair(X, "y = my.F(x)", "F(x)", "F(x, x)", "2 inputs, but its function has 1", functions=FUNCTION, my=1),
    pair(X, "y = my.F(x)", FUNCTION, FUNCTION * 2, "defined 2 times", functions=FUNCTION, my=1),
]  # fmt: skip
NEVER_RUN = [
    pair(X, "y = Mod <fmod=1> (x, x)", "fmod=1", "fmod=0", "needs fmod 1"),
    pair("int32[2] x", "y = Mod(x, x)", "int32", "float16", "Mod on float16", 27),
    pair(X, 'y = Gelu <approximate="tanh"> (x)', "tanh", "erf", "no approximate 'erf'", 20),
    pair("float[1,2] x", "y = Squeeze(x)", "(x)", '(x, "")', "axes that are given as an empty name"),
    pair("int64 x", "y = Range(x, x, d)", "{1}", "{0}", "delta must not be 0", constants="int64 d = {1}"),
    pair(f"{X}, int64[1] i", "y = Slice(x, i, i, , d)", "{1}", "{0}", "step must not be 0", constants="int64[1] d = {1}"),
    pair("float[1,2,4] x, float[1,1,2] s", "y = NonMaxSuppression(x, s, , t)", "0.5", "50.0", "from 0 to 1", constants="float t = {0.5}"),
]  # fmt: skip
NEVER_RUN_ON_THE_CPU = [
    pair("float[3,1,2] x, float[1,6,2] w", "y = GRU <hidden_size=2> (x, w, w)", "float", "double", "GRU on float64"),
    pair(f"{X}, int64[2] i", 'y = ScatterElements <reduction="add"> (x, i, x)', "float", "float16", "reduction 'add'"),
    pair("bool[2] x, int64[2,1] i", 'y = ScatterND <reduction="mul"> (x, i, x)', "mul", "max", "reduction 'max'"),
    pair(IMAGE, 'y = Resize <mode="cubic"> (x, , s)', IMAGE, "uint8[1,2,4,4] x", "cubic Resize on uint8", constants="float[4] s = {1,1,2,2}"),
    pair("float[1,1,2,2,2] x", "y = GlobalMaxPool(x)", "2,2,2", "2,2,2,2", "over 4 axes"),
]  # fmt: skip
PAIR = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
STEPS = "float s = {0.1}, int8 z = {0}"
BROKEN_BY_THE_OPTIMISER = [
    pair(ROWS, f"{PAIR} y = Neg(d)", "Neg", "Transpose", "Transpose on dequantised int8", 21, STEPS),
    pair(ROWS, f"{PAIR} y = Neg(d)", "(x, s", "<output_dtype=3> (x, s", "with output_dtype", 21, STEPS),
]
CRASHING = [
    pair(X, "y = LayerNormalization(x, x)", "x, x", 'x, x, ""', "bias that is given as an empty name"),
    pair(QUANTISED, f"{MS}QLinearSigmoid(x, s, z, s, z)", "s, z)", "s)", "'Y_zero_point'"),
    pair(X, "y = RandomNormalLike <scale=1.0> (x)", "1.0", "0.0", "unless scale is above 0"),
    pair(X, "y = RandomUniformLike <low=0.5> (x)", "0.5", "1.5", "low is above high"),
]
BRANCHES = "then_branch = t () => (a) { a = Mod(x, x) }, else_branch = e () => (b) { b = Neg(x) }"
RUNNING = [
    model(ROWS, f"{PAIR} y = Transpose(d)", 20, constants=STEPS),
    model(ROWS, f"{PAIR} t = Transpose(d) y = Add(t, t)", 21, constants=STEPS),
    model(ROWS, f"{PAIR} t = Transpose(d) y = QuantizeLinear(t, s, z)", 21, constants=STEPS),
    model(X, "y = Mod(x, x)", 28),
    model(X, f"y = If(no) <{BRANCHES}>", constants="bool no = {0}"),
    model(X, "a = Cast <to=1, saturate=0> (x) y = Neg(a)"),
    model(X, 'y = Resize <nearest_mode=""> (x, , s)', constants="float[1] s = {2}"),
    model(f"{ROWS}, int64[1] axes", "y = Pad(x, p, , axes)", constants="int64[1,2] p = {1,1}"),
    model("float16[2] x, int64[2] i", 'a = Erf(x) b = ScatterElements <reduction="add"> (a, i, a) y = Erf(b)'),
]


def problems_of(proto):
    return load_problems(shapeinf.infer(proto))


def run_on_ones(proto):
    stored = {tensor.name for tensor in proto.graph.initializer}
    fed = [value for value in proto.graph.input if value.name not in stored]
    run(
        proto, **ones(proto, {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in fed})
    )


def sole_problem(sound, faulty):
    run_on_ones(sound)
    assert problems_of(sound) == []
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_on_ones(faulty)
    (problem,) = problems_of(faulty)
    return problem


@pytest.mark.parametrize(("sound", "faulty", "says"), REFUSED + NEVER_RUN)
def test_an_unmet_demand_is_an_error(sound, faulty, says):
    problem = sole_problem(sound, faulty)
    assert says in problem.message and problem.is_fatal


@pytest.mark.parametrize(("sound", "faulty", "says"), NEVER_RUN_ON_THE_CPU + BROKEN_BY_THE_OPTIMISER)
def test_a_valid_model_that_fails_on_the_cpu_is_told_apart(sound, faulty, says):
    problem = sole_problem(sound, faulty)
    assert says in problem.message and problem.is_valid


@pytest.mark.parametrize(("sound", "faulty", "says"), CRASHING)
def test_what_crashes_onnxruntime_is_an_error(sound, faulty, says):
    run_on_ones(sound)
    assert problems_of(sound) == []
    script = """import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.stdin.buffer.read())
session.run(None, {"x": numpy.ones(2, "f")})"""
    done = subprocess.run([sys.executable, "-c", script], input=faulty.SerializeToString(), capture_output=True)
    assert done.returncode not in (0, 1)
    (problem,) = problems_of(faulty)
    assert says in problem.message


@pytest.mark.parametrize("proto", RUNNING)
def test_what_runs_all_the_same_has_no_problem(proto):
    run_on_ones(proto)
    assert problems_of(proto) == []


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda proto: proto.ClearField("ir_version"), "no IR version"),
        (lambda proto: proto.graph.ClearField("output"), "no outputs"),
        (lambda proto: proto.opset_import.pop(), "'my' is not imported"),
        (lambda proto: setattr(proto.graph.node[0].attribute[0], "i", 1), "holds a value of type INT"),
        (lambda proto: setattr(proto.graph.input[1].type.tensor_type, "elem_type", 99), "'spare' declares no type"),
    ],
)
def test_a_damaged_field_is_an_error(damage, says):
    sound, faulty = (
        model(f"{X}, float spare", "a = Elu <alpha=1.0> (x) y = my.F(a)", functions=FUNCTION, my=1) for _ in range(2)
    )
    damage(faulty)
    run_on_ones(sound)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(faulty, **ones(sound, {"x": [2], "spare": []}))
    (problem,) = problems_of(faulty)
    assert says in problem.message


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize(("domain", "newest"), registry()["newest_imports"].items())
def test_an_import_that_is_too_new_is_not_ok(domain, newest, in_function):
    proto = model(X, "y = Relu(x)", functions=FUNCTION)
    owner = proto.functions[0] if in_function else proto
    imported = owner.opset_import.add(domain=domain) if domain else owner.opset_import[0]
    imported.version = newest
    run_on_ones(proto)
    assert onnxfit.check(proto).verdict == "ok"
    imported.version = 99
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_on_ones(proto)
    assert onnxfit.check(proto).verdict == "unknown"
