"""Rules on the shapes that a file declares."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from onnx import ModelProto, TensorShapeProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import silent_constants
from onnxfit.analysis.wording import bracketed, declared_text
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.claims import FalseClaim
from shapeinf.dims.expr import Size
from shapeinf.input_names import is_placeholder
from shapeinf.loading.declarations import mistyped
from shapeinf.values import Tensor, dtype_name

REWRITE = "`onnxfit check -o` writes the correct shapes"
KEEP = "fix the frozen dim first; the declaration may be right, and rewriting it would hide the bug"
_MAX_PLACES = 4
_INVENTED_NAME = re.compile(r"_dim_\d+$")
Place = tuple[str, int]
"""A tensor's name, and one of its axes."""


def _refresh_shapes(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.write_shapes import refresh_shapes

    names = {claim.declared.name for claim in subject.analysis.stale_claims}
    return subject.edited(partial(refresh_shapes, names=names))


@rule("false-declared-shape", Severity.WARNING, fix={Stage.DECLARED_SHAPES: _refresh_shapes})
def false_declared_shape(subject: Subject) -> Iterator[Finding]:
    """An output or a value_info entry declares a shape or type that the graph contradicts.

    This happens when an input is made dynamic after the export, or when two dims of different sizes get the same name.
    A name that is a sum of input dims, such as `past + 1`, is taken at its word.

    onnxruntime trusts declared shapes when it folds constants and reuses buffers, so a valid graph can fail or give
    wrong sizes. It is only a note if the wrong dims are names that the exporter generated, such as `Convy_dim_0`.

    `--fix` rewrites the wrong declarations, and all those in subgraphs. It leaves them alone if `frozen-dynamic-dim`
    shows that the graph is what is wrong.
    """
    advice = "declare what the graph computes; if the declaration is what you meant, fix the export"
    for finding in false_declarations(subject.analysis, advice):
        if silent_constants(subject.analysis):
            yield subject.explained(replace(finding, help=KEEP))
        else:
            yield subject.explained(replace(finding, fix=Fix.SAFE))


def false_declarations(analysis: Analysis, advice: str) -> Iterator[Finding]:
    # A false type stops the model from loading, and is reported as that.
    refused = {declared.name for body in analysis.inference.graph.walk() for declared, _, _ in mistyped(body)}
    if not (claims := [claim for claim in analysis.stale_claims if claim.declared.name not in refused]):
        return
    with analysis.printer.recording() as names:
        lines = [_contradiction(analysis, claim) for claim in claims[:_MAX_PLACES]]
    details = (*lines[1:], *([f"and {len(claims) - len(lines)} more"] if len(claims) > len(lines) else []))
    node = claims[0].actual.origin.node if claims[0].actual.origin else None
    outputs = {output.name for output in analysis.model.proto.graph.output} & {claim.declared.name for claim in claims}
    key = ", ".join(sorted(outputs)) or "value_info"
    severity = None
    if all(_differs_in_invented_names(analysis, claim) for claim in claims):
        severity, details = Severity.NOTE, (*details, "only dim names that the exporter generated are wrong")
    yield false_declared_shape.finding(node, lines[0], advice, details, key=key, severity=severity, names=names)


def _differs_in_invented_names(analysis: Analysis, claim: FalseClaim) -> bool:
    """The TorchScript exporter calls an output's dims `Convy_dim_0` and so on, and may give two of them one name."""
    stated, actual = claim.declared.type.tensor_type, analysis.shape_of(claim.actual) or []
    if stated.elem_type != claim.actual.dtype or len(stated.shape.dim) != len(actual):
        return False
    identifiers = analysis.inputs.names.identifiers

    def is_excused(dim: TensorShapeProto.Dimension, size: int | str | None) -> bool:
        if dim.HasField("dim_value") or dim.dim_param in identifiers:
            return identifiers.get(dim.dim_param, dim.dim_value) == size
        return not dim.dim_param or _INVENTED_NAME.search(dim.dim_param) is not None

    return all(map(is_excused, stated.shape.dim, actual))


def _contradiction(analysis: Analysis, claim: FalseClaim) -> str:
    dtypes = [dtype_name(dtype) for dtype in (claim.declared.type.tensor_type.elem_type, claim.actual.dtype)]
    was, now = (f"{dtype} " for dtype in dtypes) if None not in dtypes and dtypes[0] != dtypes[1] else ("", "")
    stated, actual = declared_text(claim.declared), bracketed(analysis.shape_of(claim.actual))
    return f"'{claim.declared.name}' is declared as {was}{stated}, but the graph computes {now}{actual}"


def _rename_dims(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.rename_dims import rename_dims

    places = {place for found in _badly_named(subject.analysis).values() for place in found}
    return subject.edited(partial(rename_dims, places=places))


@rule("bad-dim-name", Severity.WARNING, fix={Stage.DIM_NAMES: _rename_dims})
def bad_dim_name(subject: Subject) -> Iterator[Finding]:
    """A dynamic dim is written as -1, is named with digits, or shares a placeholder name with unrelated dims.

    ONNX has no negative sizes, and tools multiply a -1 like any other size. A name such as "1" looks like a fixed size.
    Dims with the same name are declared equal, even if that name is "?" or "None", and onnxruntime relies on this when
    it reuses buffers.

    `--fix` names each such input dim after its input and axis, as in `image_2`, and propagates the new names.
    """
    for label, places in _badly_named(subject.analysis).items():
        if isinstance(label, int):
            message = f"a dim has the size {label}"
        elif _is_number(label):
            message = f"a dim has the name '{label}', which reads as a size"
        else:
            message = f"unrelated dims share the placeholder '{label}', which declares them equal"
        shown = ", ".join(f"axis {axis} of '{name}'" for name, axis in places[:_MAX_PLACES])
        more = f" and {len(places) - _MAX_PLACES} more" if len(places) > _MAX_PLACES else ""
        advice = "give each dynamic dim a name of its own"
        yield bad_dim_name.finding(None, message, advice, [shown + more], key=repr(label), fix=Fix.SAFE)


def _badly_named(analysis: Analysis) -> dict[int | str, list[Place]]:
    """Where each negative size or bad name stands."""
    graph = analysis.model.proto.graph
    places: dict[int | str, dict[Place, None]] = defaultdict(dict)
    for declared in (*graph.input, *graph.output, *graph.value_info):
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
            if dim.dim_value < 0 or (dim.dim_param and is_placeholder(dim.dim_param)):
                places[dim.dim_param or dim.dim_value][declared.name, axis] = None
    return {
        label: list(found)
        for label, found in places.items()
        if _is_number(str(label)) or len({_size_at(analysis, *place) for place in found} - {None}) > 1
    }


def _is_number(name: str) -> bool:
    return re.fullmatch(r"\s*-?\d+\s*", name) is not None


def _size_at(analysis: Analysis, name: str, axis: int) -> Size | None:
    value = analysis.inference.graph.values.get(name)
    shape = (value.known_shape if isinstance(value, Tensor) else None) or ()
    return shape[axis].size if axis < len(shape) and shape[axis].is_known else None
