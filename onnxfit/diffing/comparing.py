"""The steps of `diff`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from converter.errors import InvalidCallError
from onnxfit.checking.cost import CostAtSize
from onnxfit.diffing.differences import Difference, Impact
from onnxfit.diffing.facts import Facts
from onnxfit.diffing.interface import Interface, interface_differences
from onnxfit.diffing.pairing import Pairing, Version
from onnxfit.diffing.report import DiffReport
from onnxfit.diffing.shapes import shape_differences
from onnxfit.diffing.sizes import gained_size, located, size_differences
from onnxfit.errors import FileError, RefusedError
from onnxfit.files import ModelFile
from onnxfit.linting.baseline import Entry, not_accepted
from onnxfit.linting.config import Config
from onnxfit.linting.config_file import SettingError, find_config, read_config, with_options
from onnxfit.linting.judging import judge, subject_of
from onnxfit.linting.runner import IN_MEMORY
from onnxfit.rules.subject import Subject
from onnxfit.verifying.report import Omission, Verification
from shapeinf import MalformedModelError, SizeError
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.evaluation import Sweep


def compare(old: ModelFile, new: ModelFile, target: str | None, config_file: Path | None, verify: bool) -> DiffReport:
    config = _config(old, new, target, config_file)
    subjects = subject_of(old, config), subject_of(new, config)
    interfaces = Interface(old.proto), Interface(new.proto)
    differences = list(interface_differences(*interfaces))
    before, after = _version(subjects[0]), _version(subjects[1])
    differences += _load_differences(before, after)
    pairings: list[Pairing] = []
    if isinstance(before, Version) and isinstance(after, Version):
        if interfaces[1].takes_inputs_of(interfaces[0]):
            pairings = list(Pairing.by_case(before, after))
            differences += _run_differences(pairings, after)
        if interfaces[0].takes_inputs_of(interfaces[1]):
            differences += filter(None, map(gained_size, Pairing.by_case(after, before)))
    costs = _shared_costs(pairings) or (_own_cost(before), _own_cost(after))
    was, now = (judge(subject, config) for subject in subjects)
    differences += [Difference(Impact.NOTE, "not-linted", problem) for problem in (*was.problems, *now.problems)]
    distinct = {difference.message: difference for difference in differences}.values()
    return DiffReport(
        (old.name, new.name),
        sorted(distinct, key=lambda difference: list(Impact).index(difference.impact)),
        Facts.of(old.proto, costs[0]),
        Facts.of(new.proto, costs[1]),
        config.target.name,
        not_accepted(now.findings, Entry.all_of(was.findings)),
        not_accepted(was.findings, Entry.all_of(now.findings)),
        _verification(old, new) if verify else None,
    )


def _config(old: ModelFile, new: ModelFile, target: str | None, file: Path | None) -> Config:
    """One model's settings count for both, and a pipe has none."""
    path = next((model.path for model in (new, old) if model.path and model.path.is_file()), IN_MEMORY)
    config = read_config(file) if file else find_config([path]) if new.path or old.path else Config()
    try:
        return with_options(config, {"target": target}).for_model(path)
    except SettingError as error:
        raise InvalidCallError(str(error)) from error


def _version(subject: Subject) -> Version | MalformedModelError:
    try:
        return Version(subject.analysis)
    except MalformedModelError as error:
        return error


def _load_error(version: Version | MalformedModelError) -> str | None:
    if isinstance(version, MalformedModelError):
        return str(version)
    return next(map(located, version.assessment.load_errors), None)


def _load_differences(old: Version | MalformedModelError, new: Version | MalformedModelError) -> Iterator[Difference]:
    before, after = _load_error(old), _load_error(new)
    if not (before or after) and isinstance(old, Version) and isinstance(new, Version):
        # Models that both have plugin nodes are made for another runtime, and are compared by their shapes.
        unported = [version.assessment.analysis.nodes_to_convert.values() for version in (old, new)]
        after = None if unported[0] else next((f"it has no kernel for {node}" for node in unported[1]), None)
    if before and after:
        yield Difference(Impact.UNKNOWN, "not-loaded", f"onnxruntime loads neither model: {after}")
    elif after:
        yield Difference(Impact.BREAKING, "not-loaded", f"onnxruntime does not load the new model: {after}")
    elif before:
        impact = Impact.NOTE if isinstance(old, Version) else Impact.UNKNOWN
        yield Difference(impact, "not-loaded", f"onnxruntime did not load the old model: {before}")


def _run_differences(pairings: Sequence[Pairing], new: Version) -> Iterator[Difference]:
    if not pairings and new.assessment.verdict == "error":
        yield Difference(Impact.UNKNOWN, "no-size", f"neither model runs: {located(new.assessment.findings[0])}")
    elif not pairings:
        yield Difference(Impact.NOTE, "no-size", "the old model ran at no size")
    for pairing in pairings:
        yield from size_differences(pairing)
        yield from shape_differences(pairing)


def _shared_costs(pairings: Sequence[Pairing]) -> tuple[CostAtSize, CostAtSize] | None:
    """At a size that both run."""
    for pairing in pairings:
        if not isinstance(sizes := pairing.shared_sizes(), NoSizes):
            sweep = Sweep(sizes)
            own = {symbol: int(sweep(size)) for symbol, size in pairing.symbols.items()}
            return CostAtSize(pairing.leading.analysis, sizes), CostAtSize(pairing.following.analysis, own)
    return None


def _own_cost(version: Version | MalformedModelError) -> CostAtSize | None:
    return CostAtSize.of(version.assessment.analysis) if isinstance(version, Version) else None


def _verification(old: ModelFile, new: ModelFile) -> Verification:
    from onnxfit.verifying.exports import verify_model
    from onnxfit.verifying.trials import Scope

    try:
        return verify_model(new, old, (), {}, Scope())
    except (FileError, RefusedError, SizeError, MalformedModelError) as error:
        return Verification([], [Omission("the values", str(error))])
