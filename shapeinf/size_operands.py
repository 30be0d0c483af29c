"""Which inputs of each operator are sizes: their values, not their dims, decide the shape of its output."""

from __future__ import annotations

SHAPE_OPERAND = {"AffineGrid": 1, "ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}
"""The input that lists the lengths of the output's axes."""

SIZE_OPERANDS: dict[str, tuple[int, ...]] = {
    **{operator: (position,) for operator, position in SHAPE_OPERAND.items()},
    **dict.fromkeys(("OneHot", "Pad", "Split", "Tile", "TopK", "Upsample"), (1,)),
    "Col2Im": (1, 2),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "Slice": (1, 2, 4),
}
"""Inputs that only name axes are not among them."""
