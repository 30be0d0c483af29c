"""Standard sampling nodes that an opset or a target cannot take, in another form with the same ONNX meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from onnx import NodeProto, helper

from converter.sampling.expansion.grids import expand_affine_grid, expand_grid_sample
from converter.sampling.expansion.pad import expand_pad
from converter.sampling.expansion.resize import expand_resize
from converter.sampling.forms import features_used, forms_of
from converter.sampling.lowering import Lowered
from converter.sampling.lowering.builder import SamplingBuilder
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.spec import Feature
from converter.target import Form, Limitation, Target
from shapeinf.sites import Site


@dataclass(frozen=True)
class Expansion:
    """A node that cannot stay as it is: the opset lacks these features, or the target has these limitations."""

    node: StandardNode
    opset: int
    target: Target
    native: bool
    features: list[Feature]
    limitations: list[Limitation]
    is_needed: bool = False
    """Whether no node of its kind may stay, whatever its form."""

    @staticmethod
    def of(site: Site, opset: int, target: Target, native: bool, is_needed: bool = False) -> Expansion | None:
        if (node := StandardNode.of(site)) is None:
            return None
        features = [used for used in features_used(node) if node.opset in used.opsets and opset not in used.opsets]
        rows = map(target.limitation_of, forms_of(node, opset)) if target.limitations else ()
        limitations = [row for row in rows if row and row.fix and not (native and row.effect.is_doubt)]
        if not (features or limitations or is_needed):
            return None
        return Expansion(node, opset, target, native, features, limitations, is_needed)

    @property
    def reason(self) -> str:
        lacks = [feature.text for feature in self.features]
        return "; ".join(lacks + [str(row.text) for row in self.limitations])

    @property
    def is_precaution(self) -> bool:
        """Whether nothing is known to fail."""
        return not self.features and all(row.effect.is_doubt for row in self.limitations)

    def lower(self, new_name: Callable[[str], str]) -> Lowered:
        """Raises UnreadableError where too little is known of the node's inputs."""
        node, builder = self.node, SamplingBuilder(self.opset, self.target, new_name)
        causes: set[Feature | Form | None] = {*self.features, *(row.form for row in self.limitations)}
        causes |= {None} if self.is_needed else set()
        if causes == {Form.LINEAR_NAME}:
            return Lowered([_without_mode(node)], "GridSample with no mode, which every parser reads as linear", ())
        if isinstance(node, ResizeNode):
            result = expand_resize(builder, node, causes)
        elif node.op_type == "GridSample":
            result = expand_grid_sample(builder, node, self.native, self.is_needed)
        elif node.op_type == "Pad":
            result = expand_pad(builder, node, self.is_needed)
        else:
            result = expand_affine_grid(builder, node)
        builder.refuse_rounded_float64("a sample at a tie can move by a pixel", "use fixed sizes and float32")
        builder.why_expanded = ""  # `reason` says why
        return Lowered.of(builder, result, node.output_name())


def _without_mode(site: Site) -> NodeProto:
    proto, kept = site.node.proto, {name: value for name, value in site.attributes.items() if name != "mode"}
    return helper.make_node("GridSample", proto.input, proto.output, **kept)
