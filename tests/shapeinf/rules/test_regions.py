from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


def test_roi_align():
    body = "z = Sub(i, i) y = RoiAlign <output_height=2, output_width=3> (x, regions, z)"
    agrees_with_onnxruntime(model("float[N,C,2,2] x, float[R,K] regions, int64[Q] i", body), range(3), K=[4, 5])


def test_roi_pool():
    body = "z = Sub(regions, regions) y = MaxRoiPool <pooled_shape=[2,3]> (x, z)"
    agrees_with_onnxruntime(model("float[N,C,2,2] x, float[R,K] regions", body), range(3), K=[4, 5])
