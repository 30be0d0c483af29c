"""The optimisation profile for a run on TensorRT: the checked sizes, widened to any ranges that were asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from converter.targets.tensorrt.shape_tensors import shape_inputs, shape_tensors
from onnxfit.analysis.analysis import Analysis
from onnxfit.checking.profiles import corner, requested_spans
from onnxfit.running.checked_run import RunPlan
from shapeinf.values import NumpyArray, Tensor

StaticShapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Profile:
    """Shapes for every dynamic tensor, and values for every shape tensor: not only for the inputs.

    Where TensorRT takes only parts of a model, onnxruntime wants a profile for the inputs of each part.
    """

    least: StaticShapes
    usual: StaticShapes
    greatest: StaticShapes

    def provider_options(self) -> dict[str, str]:
        return {
            f"trt_profile_{bound}_shapes": ",".join(
                f"{name}:{'x'.join(map(str, dims))}" for name, dims in shapes.items()
            )
            for bound, shapes in (("min", self.least), ("opt", self.usual), ("max", self.greatest))
        }


def derive_profile(plan: RunPlan) -> Profile | None:
    """None if no input needs one, or if one that does has a name that onnxruntime's options cannot spell."""
    pinned = plan.assessment.analysis
    general = pinned.free.inference
    fixed, fed = _static_shapes(pinned.free), {name: _flat(plan.feeds[name]) for name in shape_inputs(general)}
    needed = (plan.feeds.keys() - fixed.keys()) | fed.keys()
    if not needed or not all(map(_can_be_spelled, needed)):
        return None
    corners = [
        {name: shape for name, shape in _static_shapes(analysis).items() if name not in fixed}
        | _known_values(analysis, shape_tensors(general))
        | fed
        for analysis in (_corner(plan, 0), pinned, _corner(plan, -1))
    ]
    names = [name for name in corners[1] if _can_be_spelled(name) and all(entries.get(name) for entries in corners)]
    # A padding, for one, can shrink as the input grows.
    bounds = {name: list(zip(*(entries[name] for entries in corners), strict=False)) for name in names}
    least, greatest = ({name: tuple(map(pick, bounds[name])) for name in names} for pick in (min, max))
    return Profile(least, {name: corners[1][name] for name in names}, greatest)


def _corner(plan: RunPlan, end: int) -> Analysis:
    """The analysis at the sizes that run and lie nearest to one end of every range."""
    asked, pinned = plan.asked, plan.assessment.analysis
    if not asked.request.ranges or asked.example is None:
        return pinned
    ends = {symbol: span[end] for symbol, span in requested_spans(asked).items()}
    sizes = corner(asked, ends, is_greatest=end != 0)
    shapes = {name: shape for name, shape in asked.input_shapes(sizes).items() if shape is not None}
    return Analysis(asked.model, replace(pinned.request, shapes=shapes, dims={}))


def _known_values(analysis: Analysis, names: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """onnxruntime reads the options as int32, which the open end of a Slice is not."""
    tensors = ((name, analysis.inference.graph.tensor(name)) for name in names)
    known = {name: _flat(tensor.numbers) for name, tensor in tensors if tensor and tensor.numbers is not None}
    return {name: values for name, values in known.items() if all(abs(value) < 2**31 for value in values)}


def _flat(array: NumpyArray) -> tuple[int, ...]:
    return tuple(array.ravel().tolist())


def _static_shapes(analysis: Analysis) -> StaticShapes:
    shapes = (
        (name, value.known_shape)
        for name, value in analysis.inference.graph.values.items()
        if isinstance(value, Tensor)
    )
    return {name: shape.static for name, shape in shapes if shape is not None and shape.static is not None}


def _can_be_spelled(name: str) -> bool:
    return ":" not in name and "," not in name
