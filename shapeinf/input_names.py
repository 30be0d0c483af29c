"""The names of a model's inputs, and of their dims."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from shapeinf.dims.printing import FUNCTION_NAMES
from shapeinf.errors import SizeError
from shapeinf.graph.nodes import initializers

Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
"""By input: an int pins an axis, a name makes a dynamic one that symbol, and None leaves it as declared."""

_PLACEHOLDER = re.compile(
    r"[\W_]*|-?\d+|none|null|unk|unknown|dyn|dynamic|any|undefined|variable|nan|n/a", re.IGNORECASE
)

FIRST_IR_WITH_DEFAULTS = 4
"""Before it, every initializer had to be listed as an input, and onnxruntime lets nobody feed one."""


def is_placeholder(name: str) -> bool:
    """Whether a dim's name only says "dynamic", so that two dims with it need not be equal."""
    return _PLACEHOLDER.fullmatch(name.strip()) is not None


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that a caller must feed. Old exporters list the initializers as inputs too."""
    stored = initializers(graph)
    return [each for each in graph.input if each.name not in stored]


class DimNames:
    """An identifier for each dynamic dim of a graph's inputs."""

    def __init__(self, inputs: Iterable[ValueInfoProto]) -> None:
        self.declared: dict[str, list[int | str]] = {}
        """The shape of each tensor input that declares a rank, with identifiers for its dynamic dims."""
        self.identifiers: dict[str, str] = {}
        """The identifier for each name that the file uses."""
        shapes = {each.name: each.type.tensor_type.shape for each in inputs if each.type.tensor_type.HasField("shape")}
        names = [dim.dim_param for shape in shapes.values() for dim in shape.dim if not is_placeholder(dim.dim_param)]
        self.has_placeholders = any(
            dim.dim_param and is_placeholder(dim.dim_param) for shape in shapes.values() for dim in shape.dim
        )
        self._taken = set(FUNCTION_NAMES)
        for name in sorted(dict.fromkeys(names), key=lambda name: not name.isidentifier()):
            self.identifiers[name] = self.new(name)
        for name, shape in shapes.items():
            self.declared[name] = [self._of(dim, f"{name}_{axis}") for axis, dim in enumerate(shape.dim)]

    def _of(self, dim: TensorShapeProto.Dimension, fallback: str) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return self.identifiers.get(dim.dim_param) or self.new(fallback)

    def new(self, text: str) -> str:
        letters = (each if f"_{each}".isidentifier() else " " for each in unicodedata.normalize("NFKC", text))
        name = "_".join("".join(letters).split())
        name = name if name.isidentifier() and not name.startswith("__") else f"d_{name}"
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        return name

    @property
    def dynamic(self) -> list[str]:
        return list(dict.fromkeys(dim for shape in self.declared.values() for dim in shape if isinstance(dim, str)))

    def resolve(self, name: str) -> str:
        """The identifier of a dim that is given by its identifier or by the file's name for it."""
        if name in self.identifiers or name in self.dynamic:
            return self.identifiers.get(name, name)
        known = f"its dynamic dims are {', '.join(self.dynamic)}" if self.dynamic else "all its dims are fixed"
        raise SizeError(f"the model has no input dim '{name}'; {known}")
