"""Models as onnxruntime's own quantiser and optimisers write them, compared with the runtime on every tensor."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_by_fusion

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model, operators

Level = ort.GraphOptimizationLevel


def with_weights(proto, **shapes):
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        proto.graph.initializer.append(numpy_helper.from_array(random.normal(size=shape).astype(np.float32), name))
    for node in proto.graph.node:
        node.name = node.output[0]
    return proto


def conv_net():
    body = """a = Conv <pads=[1,1,1,1]> (x, w1)
        b = Relu(a)
        c = MaxPool <kernel_shape=[2,2], strides=[2,2]> (b)
        d = Conv <pads=[1,1,1,1]> (c, w2)
        e = LeakyRelu(d)
        f = Resize <coordinate_transformation_mode="asymmetric", nearest_mode="floor"> (e, , scales)
        g = Concat <axis=1> (b, f)
        h = AveragePool <kernel_shape=[2,2]> (g)
        i = Sigmoid(h)
        j = Mul(h, i)
        k = GlobalAveragePool(j)
        l = Flatten(k)
        m = Gemm(l, w3, b3)
        y = Softmax(m)"""
    proto = model("float[N,3,H,W] x => float[N,5] y", body, 17, constants="float[4] scales = {1,1,2,2}")
    return with_weights(proto, w1=(16, 3, 3, 3), w2=(16, 16, 3, 3), w3=(32, 5), b3=(5,))


def transformer_block():
    heads = " ".join(
        f"""{name}1 = MatMul(h, w{name}) {name}2 = Add({name}1, b{name})
        {name}3 = Reshape({name}2, split) {name} = Transpose <perm={order}> ({name}3)"""
        for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]
    )
    body = f"""h = LayerNormalization(x, gamma, beta) {heads}
        m1 = Unsqueeze(mask, first) m2 = Unsqueeze(m1, second) m3 = Cast <to=1> (m2)
        m4 = Sub(one, m3) m5 = Mul(m4, low)
        s1 = MatMul(q, k) s2 = Div(s1, two) s3 = Add(s2, m5) s4 = Softmax <axis=3> (s3)
        c1 = MatMul(s4, v) c2 = Transpose <perm=[0,2,1,3]> (c1) c3 = Reshape(c2, joined)
        o1 = MatMul(c3, wo) o2 = Add(o1, bo) o3 = Add(o2, h) o4 = LayerNormalization(o3, gamma, beta)
        f1 = MatMul(o4, wf) f2 = Add(f1, bf)
        g1 = Div(f2, root) g2 = Erf(g1) g3 = Add(g2, one) g4 = Mul(f2, g3) y = Mul(g4, half)"""
    constants = """int64[4] split = {0,0,2,4}, int64[3] joined = {0,0,8}, int64[1] first = {1}, int64[1] second = {2},
        float one = {1}, float two = {2}, float half = {0.5}, float root = {1.4142135}, float low = {-10000}"""
    proto = model("float[N,L,8] x, int64[N,T] mask => float[N,L,8] y", body, 17, constants=constants)
    matrices = {f"w{name}": (8, 8) for name in "qkvof"}
    return with_weights(proto, **matrices, **dict.fromkeys(["gamma", "beta", *(f"b{name}" for name in "qkvof")], (8,)))


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": np.random.default_rng(0).random((1, 3, 4, 4), np.float32)}])

    def get_next(self):
        return next(self.batches, None)


def optimised(proto, path, level=Level.ORT_ENABLE_EXTENDED):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(path)
    ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(path)


def agrees_on_every_tensor(proto, expected, **sizes):
    assert set(expected.split()) <= set(operators(proto))
    del proto.graph.output[:], proto.graph.value_info[:]
    names = [name for node in proto.graph.node for name in node.output if name]
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    agrees_with_onnxruntime(proto, N=[2], **sizes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_optimised_conv_net(path):
    agrees_on_every_tensor(optimised(conv_net(), path), "FusedConv QuickGelu", H=range(2, 8), W=[4, 5])


def test_conv_net_in_blocked_layout(path):
    proto = optimised(conv_net(), path, Level.ORT_ENABLE_ALL)
    if "ReorderOutput" not in operators(proto):
        pytest.skip("onnxruntime has no blocked layout for this processor")
    agrees_on_every_tensor(proto, "ReorderOutput Upsample", H=range(2, 8), W=[4, 5])


def test_quantised_conv_net(path):
    quantization.quantize_static(
        conv_net(), path, Images(), quantization.QuantFormat.QOperator, activation_type=quantization.QuantType.QUInt8
    )
    proto = onnx.load(path)
    channels_last = optimised(proto, path, Level.ORT_ENABLE_ALL)
    expected = "QLinearLeakyRelu QLinearConcat QLinearAveragePool QLinearMul QLinearGlobalAveragePool QGemm"
    agrees_on_every_tensor(proto, expected, H=range(2, 8), W=[4, 5])
    agrees_on_every_tensor(channels_last, "NhwcMaxPool", H=range(2, 8), W=[4, 5])


def test_optimised_transformer(path):
    proto = optimised(transformer_block(), path)
    agrees_on_every_tensor(proto, "SkipLayerNormalization BiasGelu", L=range(1, 4), T=range(1, 4))


def test_fused_and_quantised_transformer(path):
    fused = optimize_by_fusion(transformer_block(), "bert", num_heads=2, hidden_size=8).model
    fused.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    quantization.quantize_dynamic(fused, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    quantised = optimised(onnx.load(path), path)
    agrees_on_every_tensor(quantised, "QAttention DynamicQuantizeMatMul", L=range(1, 4), T=range(1, 4))
