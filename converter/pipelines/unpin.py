"""`unpin`: which axes are freed, and the order of the passes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, inliner

from converter.change import Change
from converter.errors import ConversionError
from converter.graph.editor import Editor, infer_fully
from converter.passes.fold_constants import fold_constants
from converter.passes.inline_branches import inline_branches
from converter.passes.output_identities import add_output_identities, drop_output_identities
from converter.passes.remove_dead import remove_dead
from converter.passes.store_constants import store_constants, unlist_weights
from converter.passes.unpin.add_batch import add_batch
from converter.passes.unpin.defaults import Defaults
from converter.passes.unpin.folding import better_unfolded
from converter.passes.unpin.free_axes import free_axes
from converter.passes.unpin.mixing import require_separate_samples
from converter.passes.unpin.noise import expose_noise_shapes, require_following_noise
from converter.passes.unpin.readings import Answers, OpenQuestions, Question
from converter.passes.unpin.unrolled import gather_windows
from converter.passes.write_shapes import write_shapes
from shapeinf.carry_over import carry_over
from shapeinf.errors import SizeError
from shapeinf.graph.nodes import nested_nodes, subgraphs
from shapeinf.inference import Inference
from shapeinf.sites import SiteError


@dataclass(frozen=True)
class FreedDim:
    name: str
    exported: int
    axes: Mapping[str, tuple[int, ...]]
    """The axes of each input that become this dim."""
    is_batch: bool
    """Whether its entries are samples, which must not affect one another."""


class FreedModel(NamedTuple):
    model: ModelProto
    changes: list[Change]
    guesses: list[Question]
    inference: Inference | None
    """The last one, if the model holds its shapes and onnx accepts them."""


def unpin_model(
    source: ModelProto,
    folder: Path | None,
    dims: Collection[FreedDim],
    batch: FreedDim | None,
    answers: Answers,
    of_copy: Inference | None = None,
) -> FreedModel:
    """`of_copy` saves inferring the source again. Its model is edited."""
    try:
        editor = Editor.in_place(of_copy, folder) if of_copy and _is_plain(of_copy) else _editor(source, folder)
        return _unpinned(editor, dims, batch, answers)
    except SiteError as error:
        problems = [(str(error.site.node), error.reason)]
    except OpenQuestions as error:
        problems = [(str(question.site.node), str(question)) for question in error.questions]
        problems.append(("the model", "the file does not say which is meant; --guess takes the first of each"))
    if possible := [dim.name for dim in dims if len(dims) > 1 and _can_free(source, folder, dim, batch, answers)]:
        problems[-1] = problems[-1][0], f"{problems[-1][1]}. You can still unpin {' or '.join(possible)} alone"
    raise ConversionError(problems, "unpin")


def _can_free(source: ModelProto, folder: Path | None, dim: FreedDim, batch: FreedDim | None, answers: Answers) -> bool:
    try:
        _unpinned(_editor(source, folder), [dim], batch, answers)
    except (SiteError, OpenQuestions):
        return False
    return True


def _editor(source: ModelProto, folder: Path | None) -> Editor:
    editor = Editor(inliner.inline_local_functions(source) if source.functions else source, folder)
    editor.run(_name_nodes, remove_dead)
    return editor


def _is_plain(inference: Inference) -> bool:
    """Whether it has no function, subgraph or dead node, and every rule was known."""
    graph = inference.graph
    return not (graph.children or inference.model.functions or inference.trail.gaps) and all(
        any(graph.users(name) or name in graph.output_names for name in site.node.outputs) for site in graph.sites
    )


def _unpinned(editor: Editor, dims: Collection[FreedDim], batch: FreedDim | None, answers: Answers) -> FreedModel:
    editor.run(_name_nodes, unlist_weights)
    given_names = _node_names(editor) if answers.read else set()
    defaults = Defaults(editor)
    editor.commit()
    editor.run(inline_branches)
    unfolded = editor.inference
    kept = better_unfolded(unfolded)
    editor.run(partial(fold_constants, is_wanted=lambda site: site not in kept and defaults.can_fold(site)))
    editor.infer_with(partial(carry_over, unfolded, {}))
    editor.run(_forget_shapes, partial(add_output_identities, in_branches=True), _name_outputs, expose_noise_shapes)
    guesses: list[Question] = []
    if names := _names_of_long_axes(dims):
        editor.run(gather_windows)
    _refuse_unknown_nodes(editor, answers.read.keys() - given_names)
    if names:
        folded = editor.inference
        shapes, guesses = free_axes(editor, unfolded, names, batch.name if batch else None, answers)
        editor.commit()
        editor.infer_with(partial(carry_over, folded, shapes))
    editor.run(defaults.drop_rewritten)
    for dim in sorted((dim for dim in dims if dim.exported == 1), key=lambda dim: dim.is_batch):
        firsts = {name: axes[0] for name, axes in dim.axes.items()}
        editor.run(partial(add_batch, name=dim.name, axes=firsts, is_batch=dim.is_batch))
        editor.infer_with(infer_fully)
    editor.run(partial(drop_output_identities, in_branches=True), store_constants)
    editor.infer_with(infer_fully)  # the result is judged on nothing that was carried over
    result = editor.inference
    require_following_noise(result, {dim.name: dim.exported for dim in dims if dim.exported > 1}, answers)
    for dim in (dim for dim in dims if dim.is_batch and dim.exported > 1):
        require_separate_samples(result, dim.name)
    is_accepted = write_shapes(editor)
    return FreedModel(*editor.finish(), guesses, result if is_accepted else None)


def _names_of_long_axes(dims: Collection[FreedDim]) -> dict[str, dict[int, str]]:
    """For each input, the dims that its axes become. Those of length 1 leave no trace to follow, and are left out."""
    names: dict[str, dict[int, str]] = {}
    for dim in dims:
        for name, axes in dim.axes.items() if dim.exported != 1 else ():
            names.setdefault(name, {}).update(dict.fromkeys(axes, dim.name))
    return names


def _name_nodes(editor: Editor) -> None:
    """A node without a name is known by its place in the source, which the edits would change."""
    for index, node in enumerate(editor.model.graph.node):
        node.name = node.name or f"{node.op_type}#{index}"


def _name_outputs(editor: Editor) -> None:
    """A question about an output is one about the Identity before it."""
    for node in editor.model.graph.node[-len(editor.model.graph.output) :]:
        node.name = node.name or f"output:{node.output[0]}"


def _refuse_unknown_nodes(editor: Editor, names: Set[str]) -> None:
    """A question can also be about a node that the passes before it have added."""
    if names and (unknown := names - _node_names(editor)):
        raise SizeError(f"the model has no node '{min(unknown)}'")


def _node_names(editor: Editor) -> set[str]:
    return {site.node.name for site in editor.sites()}


def _forget_shapes(editor: Editor) -> None:
    del editor.model.graph.value_info[:]
    for node in nested_nodes(editor.model.graph.node):
        for _, graph in subgraphs(node):
            del graph.value_info[:]
            for output in graph.output if node.op_type == "If" else ():
                if output.type.HasField("tensor_type"):
                    output.type.tensor_type.ClearField("shape")
    for output in editor.model.graph.output:
        for dim in output.type.tensor_type.shape.dim:
            dim.ClearField("value")
    editor.note(None)
