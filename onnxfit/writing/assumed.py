"""What becomes of a model's assumptions when it is edited. Most edits leave them as they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from onnx import ModelProto

from converter import Change
from onnxfit.analysis import Analysis
from onnxfit.assumptions import input_dims, store_assumptions
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.dims.printing import show


def restate_padded(result: ModelProto, source: Analysis, padded: Mapping[Symbol, Size]) -> list[Change]:
    """Edits the result. The old nodes now see the padded sizes, so it is those that must meet each assumption."""
    stored = source.assumptions
    restated = {old: replace(old, truth=substitute(old.truth, padded)) for old in stored.entries}
    store_assumptions(result, (new for new in restated.values() if new.truth is not True), input_dims(source.inference))
    changes = [Change(None, "a damaged assumption", "dropped", problem) for problem in stored.problems]
    for old, new in restated.items():
        if new.truth != old.truth:
            after = "dropped" if new.truth is True else show(new.truth)
            reason = "every padded size meets it" if new.truth is True else "it now applies to the padded sizes"
            changes.append(Change(None, f"the assumption {show(old.truth)}", after, reason))
    return changes


def broken_by_pins(pinned: Analysis) -> Iterator[tuple[str, str]]:
    for fixed, free in zip(pinned.assumptions.entries, pinned.free.assumptions.entries, strict=False):
        if fixed.truth is False and free.truth is not False:
            where = f" ({free.source})" if free.source else ""
            yield "the model", f"it gives PyTorch's values only where {show(free.truth)}{where}; export it at this size"


def left_on_freed_dims(result: Analysis, freed: Collection[str]) -> Iterator[Change]:
    for assumption in result.assumptions.entries:
        if any(symbol.name in freed for symbol in symbols_of(assumption.truth)):
            reason = "making a dim dynamic does not restore code that tracing skipped"
            note = f"the model is known to give PyTorch's values only where {show(assumption.truth)}"
            yield Change(None, "an assumption", "kept", reason, (note,))
