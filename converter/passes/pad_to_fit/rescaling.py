"""The nodes that make relative coordinates refer to the fed size outside the model, and the padded one inside."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.change import Change
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.graph.formulas import Formulas
from converter.passes.pad_to_fit.coordinates import Coordinates, SideLength
from shapeinf.sites import Site

_WHY = "they are relative to the size that is fed, not to the padded one"


def rescale_inside(editor: Editor, formulas: Formulas, found: Coordinates, padded: dict[str, Array]) -> None:
    """`padded` holds what stands for each input that is changed."""
    by_output = {site.output_name(): site for site in editor.inference.graph.sites}

    def operand(site: Site, position: int) -> Array:
        return padded.get(site.input_name(position)) or editor.input(site, position)

    for old, sides in found.grids.items():
        site = by_output[old.output_name()]
        share = shares(formulas, sides, (grid := operand(site, 1)).dtype, site.attribute("align_corners", 0))
        editor.set_input(site, 1, grid * share + (share - 1), _change(site, "grid"))
    for old, sides in found.thetas.items():
        site = by_output[old.output_name()]
        theta, count = operand(site, 0), len(sides)
        # Each base coordinate u of the padded grid stands for (u + 1) / share - 1 of the fed one.
        growth = 1 / shares(formulas, [*sides, SideLength(2, 2)], theta.dtype, site.attribute("align_corners", 0))
        shift = (theta * (growth - 1)).sum(2, keepdims=True) * theta.builder.array(np.eye(count + 1)[-1], theta.dtype)
        editor.set_input(site, 0, theta * growth + shift, _change(site, "theta"))
    for (old, position), lengths in found.lengths.items():
        site = by_output[old.output_name()]
        dtype, shape = operand(site, position).dtype, site.shape(position) or ()
        vector = formulas.vector(lengths, dtype)
        fed = vector.reshape(*(n for n in shape if isinstance(n, int))) if shape else vector.take(0)
        editor.set_input(site, position, fed, _change(site, "length"))


def shares(
    formulas: Formulas, sides: Sequence[SideLength], dtype: np.dtype[np.generic], between_centres: int = 0
) -> Array:
    """The part of each padded side that was fed."""
    fed, padded = (formulas.vector(lengths).to(np.float32) for lengths in zip(*sides, strict=True))
    if between_centres:
        fed, padded = (fed - 1).maximum(1e-6), (padded - 1).maximum(1e-6)
    return (fed / padded).to(dtype)


def column_change(kind: str, name: str) -> Change:
    return Change(None, f"{kind} {name}", "its coordinates are rescaled", _WHY)


def _change(site: Site, operand: str) -> Change:
    return Change(
        None, f"the {operand} of {site.node}", "rescaled", "the coordinates there refer to the size that is fed"
    )
