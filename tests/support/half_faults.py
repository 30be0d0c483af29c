"""Small models with the faults that float16 brings, and their float32 twins."""

from onnx import TensorProto

from tests.support.graphs import model

HALF, SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT


def counting(dtype, use="w = Sin(p)", length="n"):
    body = f"""s = Shape(x) count = Squeeze(s) r = Range(zero, count, one) p = Cast<to={dtype}>(r)
        {use} y = Cast<to=1>(w)"""
    return model(f"float[{length}] x => float[{length}] y", body, constants="int64 zero = {0}, int64 one = {1}")


def rms_norm(dtype):
    body = f"h = Cast<to={dtype}>(x) s = Mul(h, h) m = ReduceMean(s) r = Sqrt(m) n = Div(h, r) y = Cast<to=1>(n)"
    return model("float[N,8] x => float[N,8] y", body)


def at_the_limit(body):
    """`top` is 65,504 and `bottom` its negative. The text format gives float16 by its bits."""
    return model("float16[N,4] x => float16[N,4] y", body, constants="float16 top = {31743}, float16 bottom = {64511}")
