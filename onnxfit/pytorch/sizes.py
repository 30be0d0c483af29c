"""The exporter's symbolic sizes, which it hands over as text, as the converter's sizes."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable

from shapeinf.dims.arithmetic import floor_divide, maximum, minimum, remainder
from shapeinf.dims.expr import Size, Source, Symbol

INPUT_SYMBOL = re.compile(r"\bs\d+\b")
"""PyTorch's name for a dim of an input."""

_OPERATORS: dict[type[ast.operator], Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: floor_divide,
}
_ROUNDINGS = ("TruncToInt", "FloorToInt", "CeilToInt", "RoundToInt", "floor", "ceiling")


class _NotWholeError(Exception):
    """The expression is not known to be an integer."""


class Sizes:
    """Reads sizes. Equal text gives equal sizes, and what cannot be followed becomes a symbol."""

    def __init__(self) -> None:
        self._symbols: dict[str, Size] = {}

    def read(self, size: int | str | None) -> Size:
        if isinstance(size, int):
            return size
        text = size or f"unknown {len(self._symbols)}"
        try:
            return self._whole(ast.parse(text, mode="eval").body)
        except (SyntaxError, _NotWholeError):
            return self._symbol(text)

    def _whole(self, node: ast.expr) -> Size:
        match node:
            case ast.Constant(int(number) | float(number)) if float(number).is_integer():
                return int(number)
            case ast.Name(name) if not name.startswith(("z", "oo")):  # zf0 and zuf0 are floats
                return self._symbol(name)
            case ast.UnaryOp(ast.USub(), inner):
                return -self._whole(inner)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._whole(left), self._whole(right))
            case ast.Call(ast.Name("ToFloat"), [inner]):
                return self._whole(inner)
            case ast.Call(ast.Name("Mod" | "PythonMod"), [left, right]):
                return remainder(self._whole(left), self._whole(right))
            case ast.Call(ast.Name("Max" | "Min" as name), choices):
                return (maximum if name == "Max" else minimum)(map(self._whole, choices))
            case ast.Call(ast.Name(name), [inner]) if name in _ROUNDINGS:
                try:
                    return self._whole(inner)
                except _NotWholeError:
                    return self._symbol(ast.unparse(node))
        raise _NotWholeError

    def _symbol(self, text: str) -> Size:
        source, low = (Source.INPUT, 1) if INPUT_SYMBOL.fullmatch(text) else (Source.UNKNOWN, -math.inf)
        return self._symbols.setdefault(text, Symbol(text, len(self._symbols), source, low).expr)
