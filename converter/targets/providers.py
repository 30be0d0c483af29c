"""Which sampling nodes onnxruntime's GPU providers take. Nothing here needs onnxruntime.

The WebGPU rows were measured with its plugin 0.4, and the tests measure them again. `tools/cuda_placement.py` measures
the CUDA rows, over stub libraries that compute no values. For what TensorRT takes, see `tensorrt.py`.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from onnx import defs

from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.forms import has_form
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.spec import SAMPLING_OPERATORS, Feature
from converter.target import Effect, Form, Release
from converter.targets.ties import hangs_on_a_tie
from shapeinf.sites import Site

_OPERATORS = (*SAMPLING_OPERATORS, "Upsample")
_OPSETS = range(1, defs.onnx_opset_version() + 1)
_OLDEST_RELEASE: Release = (1, 24)
"""Of onnxruntime-gpu, among those that onnxfit runs on."""
_TRANSPOSE = "transpose its input to channels first, and its output back"


@dataclass(frozen=True)
class Limitation:
    harm: Effect
    reason: str
    help: str
    is_fixable: bool = False


@dataclass(frozen=True)
class SamplingNode:
    """What decides where a node runs. A dtype or rank that is not known stands in no provider's way."""

    operator: str
    opset: int
    dtype: str | None = None
    rank: int | None = None
    mode: str | None = None
    antialias: bool = False

    @classmethod
    def of(cls, site: Site) -> SamplingNode | None:
        """None for any other operator."""
        if site.operator not in _OPERATORS or not site.node.inputs:
            return None
        shape, mode, antialias = site.shape(), site.attributes.get("mode"), bool(site.attribute("antialias"))
        return cls(site.operator, site.opset, site.dtype(), None if shape is None else len(shape), mode, antialias)

    @property
    def first_opset(self) -> int:
        """Below this opset no one node does the same, and `convert` writes it in other operators."""
        needs = {
            Feature.AFFINE_GRID: self.operator == "AffineGrid",
            Feature.GRID_SAMPLE: self.operator == "GridSample",
            Feature.GRID_SAMPLE_3D: self.operator == "GridSample" and self.rank == 5,
            Feature.ANTIALIAS: self.antialias,
            Feature.WRAP: self.mode == "wrap",
        }
        return max((feature.opset for feature, needed in needs.items() if needed), default=1)


@dataclass(frozen=True)
class Kernel:
    opsets: range
    dtypes: tuple[str, ...]
    later_opsets: tuple[int, Release] | None = None
    """The opset from which older releases have no kernel, and the first release that has."""
    later_dtypes: Mapping[str, Release] = field(default_factory=dict)
    ranks: Container[int] | None = None
    antialias: bool = True
    cubic_dtypes: Container[str] | None = None


@dataclass(frozen=True)
class Provider:
    name: str
    kernels: dict[str, Kernel]

    def limitation(self, node: SamplingNode, release: Release = _OLDEST_RELEASE) -> Limitation | None:
        """None if the provider runs the node, in this release of onnxruntime and in all later ones."""
        if (lack := self._lack(node, release)) is None:
            return None
        harm, detail = lack
        by_distance = sorted(range(OLDEST_OPSET, _OPSETS.stop), key=lambda opset: abs(opset - node.opset))
        nearest = next((opset for opset in by_distance if self._suits(node, opset, release)), None)
        remedies = [_convert_to(nearest)] if nearest else []
        remedies += ["install a newer onnxruntime-gpu"] if harm is Effect.ONCE_REFUSED else []
        last_resort = "changing the opset does not help; the provider runs such a node on a float32 input of rank 4"
        advice = ", or ".join(remedies) or last_resort
        return Limitation(harm, f"{self.name} has no {node.operator} {detail}".rstrip(), advice)

    def _suits(self, node: SamplingNode, opset: int, release: Release) -> bool:
        """Whether the provider runs what `convert` writes for the node at this opset."""
        operator = "Resize" if node.operator == "Upsample" else node.operator
        return opset < node.first_opset or self._lack(replace(node, operator=operator, opset=opset), release) is None

    def _lack(self, node: SamplingNode, release: Release) -> tuple[Effect, str] | None:
        """What comes of a missing kernel, and which variant of the operator is missing."""
        if (kernel := self.kernels.get(node.operator)) is None:
            return Effect.REFUSED, ""
        if node.opset not in kernel.opsets:
            return Effect.REFUSED, f"at opset {node.opset}"
        if node.dtype and node.dtype not in kernel.dtypes:
            return Effect.REFUSED, f"for {node.dtype}"
        if node.mode == "cubic" and node.dtype and kernel.cubic_dtypes and node.dtype not in kernel.cubic_dtypes:
            return Effect.FAILS, f"in mode cubic for {node.dtype}"
        if node.antialias and not kernel.antialias:
            return Effect.FAILS, "with antialias"
        if node.rank is not None and kernel.ranks is not None and node.rank not in kernel.ranks:
            return Effect.FAILS, f"for rank {node.rank}"
        if node.dtype and release < (first := kernel.later_dtypes.get(node.dtype, release)):
            return Effect.ONCE_REFUSED, f"for {node.dtype} {_before(first)}"
        if kernel.later_opsets and node.opset >= kernel.later_opsets[0] and release < kernel.later_opsets[1]:
            return Effect.ONCE_REFUSED, f"at opset {node.opset} {_before(kernel.later_opsets[1])}"
        return None


_CUDA_RESIZE_TYPES = ("float32", "float16", "float64", "int32", "uint8")
_WEBGPU_TYPES = ("float32", "float16", "int32", "uint32")

CUDA = Provider(
    "CUDA",
    {
        "GridSample": Kernel(_OPSETS, ("float32",), later_opsets=(20, (1, 25))),
        "Pad": Kernel(
            _OPSETS,
            ("float32", "float16", "bfloat16", "float64", "bool"),
            later_opsets=(19, (1, 25)),
            later_dtypes={"bfloat16": (1, 32)},
            ranks=range(1, 9),
        ),
        "Resize": Kernel(_OPSETS, _CUDA_RESIZE_TYPES, later_opsets=(19, (1, 25)), ranks=range(1, 6)),
        "Upsample": Kernel(_OPSETS, _CUDA_RESIZE_TYPES),
    },
)
WEBGPU = Provider(
    "WebGPU",
    {
        "GridSample": Kernel(range(16, 20), ("float32", "float16")),
        "Pad": Kernel(range(1, 24), _WEBGPU_TYPES),
        "Resize": Kernel(_OPSETS, _WEBGPU_TYPES, ranks=range(2, 6), antialias=False, cubic_dtypes=("float32",)),
    },
)
PROVIDERS = {"cuda": CUDA, "tensorrt": CUDA, "webgpu": WEBGPU}
"""The last provider before the CPU's, by the name that `--device` takes. CUDA is offered what TensorRT leaves."""
LINKED_TENSORRT = "tensorrt-10"
"""The releases that onnxruntime-gpu can load."""


def cuda_misreading(site: Site) -> Limitation | None:
    """If CUDA takes a node for another than it is."""
    form = SamplingNode.of(site)
    if form is None or not _interpolates_channels_last(site):
        return None
    if (limitation := CUDA.limitation(form)) and limitation.harm is not Effect.ONCE_REFUSED:
        return None
    if form.antialias:
        reason = f"CUDA fails on an antialiased Resize with channels last {_before((1, 27))}"
        return Limitation(Effect.FAILS, reason, _TRANSPOSE, is_fixable=True)
    reason = f"CUDA gives wrong values for a linear or cubic {form.operator} with channels last"
    return Limitation(Effect.MISREAD, reason, _TRANSPOSE, is_fixable=form.operator == "Resize")


def webgpu_misreading(site: Site) -> Limitation | None:
    """If WebGPU runs a node to other values than the CPU does."""
    node, form = StandardNode.of(site), SamplingNode.of(site)
    if form is None or WEBGPU.limitation(form):
        return None
    if _interpolates_channels_last(site):
        reason = "WebGPU gives wrong values for a linear or cubic Resize with channels last"
        return Limitation(Effect.MISREAD, reason, _TRANSPOSE, is_fixable=True)
    if isinstance(node, ResizeNode) and _scales_to_the_same_size(node):
        reason = "WebGPU resamples a Resize whose scale changes no size, where the CPU copies its input"
        return Limitation(Effect.MISREAD, reason, "remove the node")
    if isinstance(node, ResizeNode) and hangs_on_a_tie(node):
        reason = "WebGPU can pick a neighbouring pixel in a nearest Resize at this scale, as GPUs divide inexactly"
        return Limitation(Effect.MISREAD, reason, "resize by a power of two, or check that the difference is harmless")
    if node and node.op_type == "Pad" and has_form(Form.CROPPED_WRAP, site):
        reason = "WebGPU gives wrong values for a wrapping Pad that also crops"
        return Limitation(Effect.MISREAD, reason, _convert_to(Feature.WRAP.opset - 1))
    return None


def _interpolates_channels_last(site: Site) -> bool:
    node = ResizeNode(site.node, site.body) if site.operator == "Upsample" else StandardNode.of(site)
    if not isinstance(node, ResizeNode) or node.attribute("mode") == "nearest" or len(node.shape() or ()) != 4:
        return False
    return any(axis.index == 1 for axis in node.changed_axes)


def _scales_to_the_same_size(node: ResizeNode) -> bool:
    axes = node.changed_axes if node.coordinates != "align_corners" else []
    return bool(axes) and all(axis.input_size == axis.output_size and axis.scale not in (None, 1) for axis in axes)


def _before(release: Release) -> str:
    return "before onnxruntime {}.{}".format(*release)


def _convert_to(opset: int) -> str:
    return f"write the model at opset {opset} with `onnxfit convert --opset {opset}`"
