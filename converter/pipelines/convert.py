"""`convert`: which opset the result has, and the order of the steps that each node goes through."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import FunctionProto, ModelProto

from converter.change import Change
from converter.errors import ConversionError, InvalidCallError, UnreadableError
from converter.graph.editor import Editor, apply
from converter.graph.imports import domains_in_use, lowest_ir_version, set_imports
from converter.graph.names import Names
from converter.graph.opset_range import OLDEST_OPSET, checked_opset
from converter.graph.opsets.operations import OpsetError
from converter.passes.convert_job import ConvertJob
from converter.passes.expand_sampling import expand_sampling
from converter.passes.legalise import legalise, make_fixes
from converter.passes.lower_calls import lower_call
from converter.passes.move_opset import is_old_linear, move_opset
from converter.passes.requantise_copies import may_need_requantising, requantise_copies
from converter.passes.restore_divisors import restore_divisor
from converter.pipelines.repair import repaired
from converter.sampling.declared import NOTHING_DECLARED, Declared
from converter.sampling.expansion import Expansion
from converter.sampling.lowering import lower, native_opset
from converter.sampling.readers import Reading, read_calls, reader_for
from converter.sampling.readers.expansions import expanded_call
from converter.sampling.records import RecordedCall, recorded_call
from converter.target import Form, Job, Target
from shapeinf.collector import collector_paused
from shapeinf.graph.nodes import Address, Node, canonical_domain, nested_nodes, opset_versions
from shapeinf.inference import Inference
from shapeinf.sites import Site

_STEPS = (lower_call, restore_divisor, expand_sampling, move_opset)
"""The first that replaces a node is the last to see it."""


@collector_paused()
def convert_model(
    source: ModelProto,
    opset: int | None,
    target: Target,
    native: bool,
    folder: Path | None,
    skip: Collection[Address] | None = None,
    declared: Declared = NOTHING_DECLARED,
) -> tuple[ModelProto, list[Change]]:
    """The nodes in `skip` keep what they compute, and their form too as far as the opset allows.

    A caller that gives `skip` has chosen the other nodes one by one. It accepts their unsafe fixes and reports what
    is left of them, and nothing else is repaired.
    """
    skipped_outputs: set[str] = set()

    def is_skipped(node: Node) -> bool:
        if found := skip is not None and node.address in skip:
            skipped_outputs.update(node.proto.output)
        return found

    def was_skipped(node: Node) -> bool:
        """Edits shift the addresses."""
        return not skipped_outputs.isdisjoint(filter(None, node.proto.output))

    opset = None if opset is None else checked_opset(opset)
    sound, repairs = repaired(source, folder) if skip is None else (source, [])
    try:
        model, changes = _converted(sound, opset, target, native, folder, is_skipped, declared)
    except ConversionError:
        if opset or not target.last_opsets:
            raise
        # Some node cannot move down, so those that the target lacks at this opset are expanded instead.
        model, changes = _converted(sound, None, replace(target, last_opsets={}), native, folder, is_skipped, declared)
    if repairs:
        changes = [*repairs, *_placed_in(source, sound, changes)]
    if target.limitations:
        editor = Editor(model, folder)
        fix = legalise if skip is None else partial(make_fixes, allows_unsafe=True)
        fix(Job(editor, target, was_skipped, declared.ranges), native=native)
        model, more = editor.finish()
        changes += more
    if changes and may_need_requantising(model):
        model, more = apply(model, [requantise_copies], folder)
        changes += more
    return model, changes


def _placed_in(source: ModelProto, edited: ModelProto, changes: list[Change]) -> Iterator[Change]:
    """The changes to an edited model, with the addresses that their nodes have in the source."""
    places = {name: index for index, node in enumerate(source.graph.node) for name in node.output if name}
    for change in changes:
        index, *inside = change.address or [None]
        outputs = edited.graph.node[index].output if isinstance(index, int) else ()
        place = next((places[name] for name in outputs if name in places), None)
        yield replace(change, address=() if place is None else (place, *inside))


def with_opset(source: ModelProto, least: int, folder: Path | None, reason: str) -> tuple[ModelProto, list[Change]]:
    """The same model at a later opset, if an edit needs one."""
    opset = opset_versions(source.opset_import).get("", 1)
    if opset >= least:
        return source, []
    every_node = {site.node.address for site in Editor(source, folder).sites()}
    moved, _ = convert_model(source, least, Target(), False, folder, skip=every_node)
    return moved, [Change(None, f"opset {opset}", f"opset {least}", reason)]


def _converted(
    source: ModelProto,
    requested: int | None,
    target: Target,
    native: bool,
    folder: Path | None,
    is_skipped: Callable[[Node], bool],
    declared: Declared = NOTHING_DECLARED,
) -> tuple[ModelProto, list[Change]]:
    readings: dict[Address, Reading] = {}

    def infer(model: ModelProto, folder: Path | None) -> Inference:
        inference, found = read_calls(model, folder, is_skipped)
        readings.update(found)
        return inference

    editor, old = Editor(source, folder, infer), opset_versions(source.opset_import).get("")
    sites = _in_stored_order(editor)
    kept = [site for site in sites if not is_skipped(site.node)]
    if any(map(target.limitation_of, (Form.SIZE_BRANCH, Form.POSSIBLE_TIE, Form.FLOAT64))):
        sites, kept = _reading_expansions(sites, kept, readings, target)
    opset, reason = (requested, "you asked for it") if requested else _lowest_opset(old, kept, readings, target, native)
    if declared.upsample_as and (opset or 0) < OLDEST_OPSET and any(map(is_old_linear, kept)):
        opset, reason = OLDEST_OPSET, "it is the lowest whose Resize has coordinate_transformation_mode"
    if opset != old and opset is not None:
        editor.note(Change(None, f"opset {old}" if old else "no opset", f"opset {opset}", reason))
    _convert_sites(
        ConvertJob(editor, readings, opset or OLDEST_OPSET, opset != old, target, native, is_skipped, declared), sites
    )
    model, changes = editor.finish(_unusable_functions(editor, opset != old))
    if requested and requested == old and (needed := lowest_ir_version(model)) < model.ir_version:
        reason = f"runtimes made for opset {old} refuse a newer one"
        changes.append(Change(None, f"IR version {model.ir_version}", f"IR version {needed}", reason))
        model.ir_version = needed
    if changes and opset is not None:
        set_imports(model, opset, domains_in_use(source) - domains_in_use(model))
    return model, changes


def _in_stored_order(editor: Editor) -> list[Site]:
    """Inner bodies come first, so that a node with subgraphs is moved after they are."""
    bodies = (sorted(body.sites, key=lambda site: site.node.index) for body in editor.inference.graph.walk())
    return [site for sites in bodies for site in sites if not site.is_function_call]


def _reading_expansions(
    sites: list[Site], kept: list[Site], readings: dict[Address, Reading], target: Target
) -> tuple[list[Site], list[Site]]:
    """Add the calls that were expanded for another target to the readings, and leave out their other nodes."""
    inside: set[Site] = set()
    for site in reversed(kept):
        if site in inside or site.node.address in readings:
            continue
        recorded = recorded_call(site)
        if recorded and _is_written_for(target, site, recorded):
            continue
        if call := recorded.call if recorded else expanded_call(site):
            readings[site.node.address] = Reading(call, is_expansion=True)
            steps = [site, *(recorded.steps(site) if recorded else ())]
            inside.update(steps[1:])
            inside.update(inner for step in steps for body in step.bodies.values() for inner in body.nested_sites())
    return [site for site in sites if site not in inside], [site for site in kept if site not in inside]


def _is_written_for(target: Target, site: Site, recorded: RecordedCall) -> bool:
    lowered = lower(
        recorded.call, site.output_name(), site.opset, target.inexact(), False, Names(recorded.nodes.reads).new
    )
    return recorded.is_written_as(lowered.nodes)


def _convert_sites(job: ConvertJob, sites: list[Site]) -> None:
    problems: dict[Node, str] = {}
    for site in sites:
        try:
            for step in _STEPS:
                if not job.editor.has_replaced(site):
                    step(job, site)
        except (OpsetError, UnreadableError, InvalidCallError) as error:
            problems[site.node] = str(error)
    if problems:
        named = dict.fromkeys((str(node), reason) for node, reason in problems.items())
        raise ConversionError(list(named), at={node.address: reason for node, reason in problems.items()})


def _lowest_opset(
    old: int | None, sites: list[Site], readings: Mapping[Address, Reading], target: Target, native: bool
) -> tuple[int | None, str]:
    def is_outdated(site: Site) -> bool:
        if site.operator == "Resize" and any(found.effect.is_wrong for found in target.review(site)):
            return True
        return site.operator == "Upsample" or Expansion.of(site, site.opset, target, native) is not None

    calls = [reading.call for reading in readings.values() if reading.call and not reading.is_expansion]
    needs = [(native_opset(call, target, native), f"with the nodes for {call.function}") for call in calls]
    if (old or 0) < OLDEST_OPSET and any(map(is_outdated, sites)):
        needs.append((OLDEST_OPSET, "whose Resize has coordinate_transformation_mode"))
    needed, reason = max(needs, key=lambda need: need[0], default=(0, ""))
    in_use = {site.operator for site in sites} | {type(call).__name__ for call in calls}
    limits = [(last, operator) for operator, last in target.last_opsets.items() if operator in in_use]
    if limits and min(limits)[0] < max(needed, old or 0):
        return min(limits)[0], f"it is the last at which {target.label} has {min(limits)[1]}"
    return (needed, f"it is the lowest {reason}") if needed > (old or 0) else (old, "")


def _unusable_functions(editor: Editor, changes_opset: bool) -> list[FunctionProto]:
    """Functions that nothing calls cannot be converted, as nothing says what they take."""
    uncalled = editor.functions.uncalled
    nodes = (node for function in uncalled for node in nested_nodes(function.node))
    if not changes_opset and not any(
        reader_for(node) or (node.op_type == "Upsample" and not canonical_domain(node.domain)) for node in nodes
    ):
        return []
    for function in uncalled:
        editor.note(Change(None, f"function {function.name}", "removed", "nothing calls it, so it cannot be converted"))
    return uncalled
