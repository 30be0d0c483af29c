"""Give a Reshape a constant target where numbers, 0 for "as in the input" and one -1 say the same."""

from __future__ import annotations

import numpy as np

from converter.graph.editor import CountedChange, Editor
from converter.graph.failing import is_failing_graph
from shapeinf.dims.logic import at_most
from shapeinf.inference import Inference
from shapeinf.sites import Site
from shapeinf.values import formula_of

_FIXED = CountedChange("Reshape target", "constants", "0 and -1 can express the dynamic dims")


def fix_reshape_targets(editor: Editor) -> None:
    for site in editor.sites("Reshape"):
        is_computed = site.input(1) and site.numbers(1) is None and not is_failing_graph(site.body)
        if is_computed and (target := _constant_target(site, editor.inference)):
            editor.set_input(site, 1, editor.builder(site.body).array(target, np.int64), _FIXED)
            editor.set_attribute(site, "allowzero", None)


def _constant_target(site: Site, inference: Inference) -> list[int] | None:
    before, after = site.shape(), site.output_shape()
    if before is None or after is None or 0 in after:
        return None
    target = [
        size if isinstance(size, int) else 0 if before[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(after)
    ]
    if -1 not in target:
        return target
    others = [size for size, entry in zip(after, target, strict=True) if entry != -1]
    can_be_worked_out = len(others) == len(after) - 1 and all(inference.holds(at_most(1, size)) for size in others)
    # A -1 takes whatever is left, so sizes that this node refuses would get through with mixed-up values.
    return target if can_be_worked_out and (inference.is_proved(site) or _has_wildcard_at(site, target)) else None


def _has_wildcard_at(site: Site, target: list[int]) -> bool:
    written = site.input(1)
    entries = written.symbolic_elements if written else ()
    return bool(entries) and formula_of(entries[target.index(-1)]) == -1
