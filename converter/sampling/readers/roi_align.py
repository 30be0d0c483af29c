"""mmcv's and mmdeploy's RoiAlign, whose boxes begin with the index of their image."""

from __future__ import annotations

from dataclasses import dataclass

from onnx import TensorProto

from converter.errors import UnreadableError
from converter.graph.opsets.operations import GraphValue, Operation, as_attributes
from converter.graph.opsets.writer import Writer
from converter.sampling.calls import OperatorCall
from converter.sampling.operands import Operand
from converter.sampling.readers.call_site import CallSite
from shapeinf import Context, Tensor
from shapeinf.dims.expr import Size

_WITH_HALF_PIXEL = 16


@dataclass(frozen=True)
class RoiAlign(OperatorCall):
    function = "roi_align"
    boxes: Operand
    output_size: tuple[int, int]
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    aligned: bool = False

    @property
    def output_shape(self) -> tuple[Size, ...]:
        return self.boxes.shape[0], self.input.shape[1], *self.output_size

    @property
    def opset(self) -> int:
        return _WITH_HALF_PIXEL if self.aligned else 10

    def require(self, ctx: Context) -> None:
        ctx.same_shape(self.boxes.dims[1:], [5], "each box needs an image's index and four coordinates")

    def write(self, w: Writer) -> GraphValue:
        return self._averages(w, self.output_size, self.sampling_ratio)

    def _averages(self, w: Writer, size: tuple[int, int], sampling_ratio: int) -> GraphValue:
        x, boxes = self.input.value, self.boxes.value
        dtype = boxes.dtype if x.dtype == TensorProto.FLOAT16 else x.dtype  # float16 would round the boxes
        images = w.cast(w.op("Gather", boxes, w.constant(0), axis=1), TensorProto.INT64)
        inputs = [w.cast(x, dtype), w.cast(w.slice(boxes, 1, 5, axis=1), dtype), images]
        settings = {
            "output_height": size[0],
            "output_width": size[1],
            "spatial_scale": self.spatial_scale,
            "sampling_ratio": sampling_ratio,
            "coordinate_transformation_mode": "half_pixel" if self.aligned else "output_half_pixel",
        }
        node = Operation("RoiAlign", _WITH_HALF_PIXEL, inputs, as_attributes(settings), [Tensor(None, dtype)])
        return w.cast(w.write(node)[0], x.dtype)


@dataclass(frozen=True)
class MaxRoiAlign(RoiAlign):
    """The largest sample of each bin. ONNX's own max mode takes the largest weighted pixel, which is less."""

    function = "max_roi_align"
    library = "mmcv"

    def write(self, w: Writer) -> GraphValue:
        (height, width), ratio = self.output_size, self.sampling_ratio
        samples = self._averages(w, (height * ratio, width * ratio), 1)
        return w.op("MaxPool", samples, kernel_shape=[ratio, ratio], strides=[ratio, ratio])


def read_roi_align(site: CallSite) -> RoiAlign:
    x, boxes = site.operand(0, rank=4), site.operand(1, "boxes", rank=2, typed_like=0)
    if (x.rank, boxes.rank) != (4, 2):
        raise UnreadableError(f"its input and boxes must have rank 4 and 2, not {x.rank} and {boxes.rank}")
    size = site.setting("output_height", 0), site.setting("output_width", 0)
    mode, ratio = site.setting("mode", "avg"), max(site.setting("sampling_ratio", 0), 0)
    if min(size) < 1:
        raise UnreadableError("it needs a positive output_height and output_width")
    if mode not in ("avg", "max"):
        raise UnreadableError(f"its mode must be avg or max, not {mode}")
    if mode == "max" and not ratio:
        raise UnreadableError("no standard node takes the maximum of mmcv's adaptive samples; give it a sampling_ratio")
    kind = RoiAlign if mode == "avg" else MaxRoiAlign
    return kind(x, boxes, size, site.setting("spatial_scale", 1.0), ratio, bool(site.setting("aligned", 1)))
