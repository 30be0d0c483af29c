"""Teach the shape engine an operator of your own."""

import onnx

import onnxfit
from shapeinf import Context, Shape, Tensor, shape_rule


@shape_rule("Patchify", domain="com.example")
def patchify(ctx: Context, image: Tensor, *, size: int = 16) -> Tensor:
    batch, channels, height, width = ctx.shape(image, 4)
    ctx.divides(size, height, "the patches must tile the height")
    ctx.divides(size, width, "the patches must tile the width")
    return Tensor(Shape([batch, (height // size) * (width // size), channels * size * size]), image.dtype)


model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["": 17, "com.example": 1]>
patches (float[N, 3, H, W] image) => (float[N, ?, 588] tokens) {
    tokens = com.example.Patchify <size = 14> (image)
}
""")
print([condition["expression"] for condition in onnxfit.check(model).to_dict()["conditions"]])
