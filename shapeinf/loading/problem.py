"""One reason why a model does not load."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from shapeinf.graph.nodes import Node
from shapeinf.loading.registry import runtime_name

HALF_CONVERSION = "a conversion to float16 is the likely cause"
CAST_AROUND = "cast to a more common type around the node"
DROP_THE_INPUT = "take the empty name off the node's inputs"
FIX_THE_SOURCE = "fix the exporter or the script that last edited the file"


class ProblemKind(enum.Enum):
    MALFORMED = enum.auto()
    CUSTOM_OPERATOR = enum.auto()
    """No opset has the operator. A runtime may be given it as a plugin."""
    SETTING = enum.auto()
    """An attribute has a value that the kernel refuses."""
    FLOAT16_INPUT = enum.auto()
    """An input is float16 where the operator takes float32."""
    MIXED_FLOATS = enum.auto()
    """Inputs that must have one type are float16 and float32."""
    DECLARED_TYPE = enum.auto()
    NO_CPU_KERNEL = enum.auto()
    """The node is valid, and another provider may run it."""


@dataclass(frozen=True)
class Problem:
    node: Node | None
    message: str
    advice: str = FIX_THE_SOURCE
    kind: ProblemKind = ProblemKind.MALFORMED
    key: str = ""
    """The case and its facts, as baselines store them. Empty for a setting that the node's kernel refuses."""
    at_run: bool = False
    """Whether the model loads all the same, and fails when the node runs."""
    better_opset: int | None = None
    """One at which the node has a kernel."""

    @property
    def is_valid(self) -> bool:
        """Whether the model is right, and only the CPU provider falls short."""
        return self.kind is ProblemKind.NO_CPU_KERNEL

    @property
    def is_fatal(self) -> bool:
        """Whether no provider or plugin can help."""
        return self.kind not in (ProblemKind.NO_CPU_KERNEL, ProblemKind.CUSTOM_OPERATOR)


def no_kernel(key: str, what: str, remedy: str, node: Node | None = None) -> Problem:
    message = f"{runtime_name()} has no CPU kernel for {what}"
    return Problem(node, message, f"a GPU may have one; for the CPU, {remedy}", ProblemKind.NO_CPU_KERNEL, key)


def no_kernel_on(operator: str, dtypes: Iterable[str], node: Node | None = None) -> Problem:
    distinct = dict.fromkeys(dtypes)
    key = " ".join(["types:", operator, *distinct])
    return no_kernel(key, f"{operator} on {' and '.join(distinct)}", CAST_AROUND, node)
