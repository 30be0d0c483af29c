"""What becomes of a model's assumptions when it is edited. Most edits leave them as they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from onnx import ModelProto

from converter import Change
from converter.passes.unpin.readings import Question
from converter.pipelines.unpin import FreedDim
from onnxfit.analysis.analysis import Analysis
from onnxfit.assumptions import Assumption, Cause, input_dims, store_assumptions
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.dims.logic import all_of, equal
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
        if fixed.truth is False and free.truth is not False and fixed.cause is not Cause.GUESS:
            where = f" ({free.source})" if free.source else ""
            yield "the model", f"it gives PyTorch's values only where {show(free.truth)}{where}; export it at this size"


def with_guesses(result: Analysis, guesses: Sequence[Question], dims: Sequence[FreedDim]) -> Analysis:
    """At the exported size every reading gives the same values, so a guess assumes that size."""
    exported = all_of(equal(result.inputs.symbols[dim.name].expr, dim.exported) for dim in dims)
    added = [
        Assumption(exported, Cause.GUESS, code=f"{guess.what} of {guess.site.node.name} is {guess.readings[0].text}")
        for guess in guesses
    ]
    store_assumptions(result.model.proto, [*result.assumptions.entries, *added], input_dims(result.inference))
    return Analysis(result.model, result.request)


def left_on_freed_dims(result: Analysis, freed: Collection[str]) -> Iterator[Change]:
    for assumption in result.assumptions.entries:
        if assumption.cause is not Cause.GUESS and any(symbol.name in freed for symbol in symbols_of(assumption.truth)):
            reason = "making a dim dynamic does not restore code that tracing skipped"
            note = f"the model is known to give PyTorch's values only where {show(assumption.truth)}"
            yield Change(None, "an assumption", "kept", reason, (note,))
