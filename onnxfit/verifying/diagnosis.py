"""Explaining a mismatch: at which sizes it shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxfit.verifying.kinds import Kind, Kinds
from shapeinf.conditions.search import Sizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.logic import all_of, any_of, negate

_MOST_PARTS = 3


class Explanation:
    """A few descriptions that between them fit each wrong size, and no right one."""

    def __init__(self, kinds: Kinds, wrong: Sequence[Sizes], right: Sequence[Sizes]) -> None:
        self._truths = {
            name: truth
            for name, truth in kinds.descriptions(right)
            if right and all(substitute(truth, sizes) is False for sizes in right)
        }
        self._fits = fits = {
            name: {place for place, sizes in enumerate(wrong) if substitute(truth, sizes) is True}
            for name, truth in self._truths.items()
        }
        left, chosen = set(range(len(wrong))), list[str]()
        while fits and left and len(chosen) < _MOST_PARTS:
            chosen.append(max(fits, key=lambda name: len(fits[name] & left)))
            left -= fits[chosen[-1]]
        self._chosen = [] if left else chosen

    @property
    def text(self) -> str | None:
        return ", or ".join(self._chosen) or None

    def doubts(self) -> Iterator[Kind]:
        """Sizes that tell it from another description which fits the runs so far."""
        said = any_of(self._truths[name] for name in self._chosen)
        for rival in sorted(self._fits, key=lambda name: -len(self._fits[name])) if self._chosen else ():
            if self._fits[rival] and rival not in self._chosen:
                yield Kind(rival, all_of([self._truths[rival], negate(said)]))
                for name in (name for name in self._chosen if self._fits[name] == self._fits[rival]):
                    yield Kind(name, all_of([self._truths[name], negate(self._truths[rival])]))
