"""A limitation of TensorRT, with the releases that have it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from converter.target import UNRELEASED, Effect, Form, Limitation, Release
from converter.targets.rows import Fix
from converter.targets.tensorrt.releases import ALWAYS, Releases, releases_before
from shapeinf.sites import Site


@dataclass(frozen=True)
class Refusal:
    """Of nodes of the default domain."""

    name: str
    operators: Collection[str] | None
    subject: str | Callable[[Site], str]
    """What it refuses, or ignores. `{operator}` stands for the node's."""
    affects: Callable[[Site], object]
    help: str
    fix: Fix | None = None
    effect: Effect = Effect.REFUSED
    form: Form | None = None
    since: Release = ALWAYS
    fixed_in: Release = UNRELEASED
    only_rtx: bool = False

    def text(self, site: Site) -> str:
        subject = self.subject.format(operator=site.op_type) if isinstance(self.subject, str) else self.subject(site)
        verb = "ignores" if self.effect is Effect.MISREAD else "refuses"
        return f"{'TensorRT-RTX' if self.only_rtx else releases_before(self.fixed_in)} {verb} {subject}"

    def is_met(self, site: Site) -> object:
        return not site.domain and site.schema is not None and self.affects(site)


def limitations_of(rows: Iterable[Refusal], releases: Releases) -> Iterator[Limitation]:
    for row in rows:
        if row.since <= releases.oldest < row.fixed_in and (releases.rtx or not row.only_rtx):
            yield Limitation(row.name, row.effect, row.text, row.help, row.operators, row.is_met, row.fix, row.form)
