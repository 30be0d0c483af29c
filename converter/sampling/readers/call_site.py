"""The site of an ATen or plugin node, whose inputs are read as a call's arguments."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from onnx import AttributeProto, TensorProto, helper

from converter.errors import UnreadableError
from converter.sampling.operands import Computed, Integer, Operand
from shapeinf import Context
from shapeinf.graph.nodes import attribute_value
from shapeinf.sites import Site
from shapeinf.values import INDEX_TYPES, Tensor, dtype_name

Setting = TypeVar("Setting", int, float, str)


@dataclass(frozen=True, eq=False)
class CallSite(Site):
    """It is read during inference, which needs the call to go on, and which names the dims that are not known."""

    ctx: Context
    notes: list[str] = field(default_factory=list)
    """What had to be assumed."""

    @staticmethod
    def of(ctx: Context) -> CallSite:
        return CallSite(ctx.node, Site.during(ctx).body, ctx)

    def has(self, position: int) -> bool:
        return self.body.value(self.input_name(position)) is not None

    def setting(self, name: str, default: Setting) -> Setting:
        """An attribute, which must have the default's type: no schema checks a plugin's."""
        if not isinstance(value := self.attribute(name, default), type(default)):
            raise UnreadableError(f"its {name} must be of type {type(default).__name__}")
        return value

    def tensor(self, position: int, what: str = "input") -> Tensor:
        if (tensor := self.input(position)) is None:
            raise UnreadableError(f"its input {position}, the {what}, is missing")
        return tensor

    def rank(self, *positions: int) -> int | None:
        """The rank of the first of these inputs that has one; failing that, as the file declares it."""
        shapes = [self.tensor(position).known_shape for position in positions]
        ranks: list[int | None] = [len(shape) for shape in shapes if shape is not None]
        ranks += [self.body.declared_rank(self.input_name(position)) for position in positions]
        return next((rank for rank in ranks if rank is not None), None)

    def operand(
        self, position: int, what: str = "input", rank: int | None = None, typed_like: int | None = None
    ) -> Operand:
        """`rank` and the type of the input `typed_like` serve where an unknown operator hides this one's own."""
        dtype = self.tensor(position, what).dtype or (typed_like is not None and self.tensor(typed_like).dtype)
        dtype = dtype or (self.body.declared(self.output_name()).elem_type if position == 0 else 0)
        shape, rank = self.shape(position), self.rank(position) if rank is None else rank
        if shape is None and rank is not None:
            shape = tuple(self.ctx.unknown_dim().size for _ in range(rank))
        return Operand.of(self.input_name(position), dtype, shape)

    def constant(self, position: int, what: str) -> Any:
        """A constant input as a Python number, string or list."""
        numbers = self.tensor(position, what).numbers
        if numbers is None:
            raise UnreadableError(f"its {what} is not a constant that the file holds")
        return numbers.tolist()

    def mode(self, position: int) -> Any:
        """A mode's number or name. The exporter stores a name in a Constant that is not valid ONNX."""
        origin = self.tensor(position, "mode").origin
        for attribute in origin.node.proto.attribute if origin and origin.node else ():
            if attribute.name == "value" and attribute.type == AttributeProto.STRING:
                return attribute_value(attribute)
        return self.scalar(position, "mode")

    def scalar(self, position: int, what: str) -> Any:
        value = self.constant(position, what)
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    def integers(self, position: int, what: str, count: int | None = None) -> tuple[Integer, ...]:
        """A list of sizes or pads: constants where they are known, and otherwise references to the tensor."""
        tensor = self.tensor(position, what)
        if tensor.known_shape is not None and tensor.shape.static is not None:
            dims = self.ctx.dims(tensor)
        elif count is not None:
            dims = [self.ctx.undecided_dim(tensor) for _ in range(count)]
        else:
            raise UnreadableError(f"the length of its {what} is not known")
        # The exporter leaves a length times a scale as a whole number in float32.
        if tensor.dtype and tensor.dtype not in (*INDEX_TYPES, TensorProto.FLOAT):
            raise UnreadableError(f"its {what} must hold integers, not {dtype_name(tensor.dtype)}")
        dtype = helper.tensor_dtype_to_np_dtype(tensor.dtype or min(INDEX_TYPES))
        source = Operand(self.input_name(position), dtype, self.shape(position) or ())
        return tuple(
            dim.size if isinstance(dim.size, int) else Computed(source, index, dim.size)
            for index, dim in enumerate(dims)
        )
