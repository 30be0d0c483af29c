"""Nodes that do not fit their operator's signature."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches

from onnx import AttributeProto, defs

from shapeinf.loading.demands import unmet_demands
from shapeinf.loading.forms import OMITTED, Form
from shapeinf.loading.header import unimported
from shapeinf.loading.problem import FIX_THE_SOURCE, HALF_CONVERSION, Problem, ProblemKind
from shapeinf.loading.registry import registry, runtime_name
from shapeinf.loading.signatures import Signature, standard_versions
from shapeinf.sites import Site

_MAX_LISTED_TYPES = 6
_NEWEST_OPSET = defs.onnx_opset_version()
_FIELDS = AttributeProto.DESCRIPTOR.fields_by_name
_FIELD_TYPES = {
    _FIELDS["f"]: AttributeProto.FLOAT,
    _FIELDS["i"]: AttributeProto.INT,
    _FIELDS["s"]: AttributeProto.STRING,
    _FIELDS["t"]: AttributeProto.TENSOR,
    _FIELDS["g"]: AttributeProto.GRAPH,
    **{
        _FIELDS[name]: getattr(AttributeProto, name.upper())
        for name in ("floats", "ints", "strings", "tensors", "graphs")
    },
}


def malformed_nodes(forms: Mapping[Site, Form]) -> Iterator[Problem]:
    sound: set[Form] = set()
    for site, form in forms.items():
        if form not in sound and (problems := signature_problems(site, form)):
            yield from problems
        else:
            sound.add(form)
            if site.node.attributes:
                yield from _garbled_attributes(site)
            if form.signature and not _is_too_new(form):
                yield from unmet_demands(site)


def signature_problems(site: Site, form: Form) -> list[Problem]:
    if _is_too_new(form):
        return []
    signature = form.signature
    if signature is None or signature.is_deprecated:
        return list(_absent(site, form, signature))
    structure = [*_counts(site, form, signature), *_attributes(site, form, signature)]
    return structure or list(_forbidden_types(site, form, signature)) or list(_mixed_types(site, form, signature))


def _is_too_new(form: Form) -> bool:
    return not form.domain and form.opset > _NEWEST_OPSET


def _garbled_attributes(site: Site) -> Iterator[Problem]:
    seen = set()
    for attribute in site.node.proto.attribute[:]:
        if (name := attribute.name) in seen:
            yield Problem(site.node, f"it has the attribute '{name}' twice", key=f"repeated-attribute: {name}")
        seen.add(name)
        for field, _ in attribute.ListFields():
            if field in _FIELD_TYPES and attribute.type not in (0, _FIELD_TYPES[field]):
                kind, held = map(AttributeProto.AttributeType.Name, (attribute.type, _FIELD_TYPES[field]))
                message = f"the attribute '{name}' is of type {kind}, but holds a value of type {held}"
                yield Problem(site.node, message, key=f"garbled-attribute: {name}")


def _absent(site: Site, form: Form, removed: Signature | None) -> Iterator[Problem]:
    operator, versions = form.operator, list(standard_versions(form.domain, form.op_type))
    key = f"absent-operator: {form.op_type}"
    if removed:
        message = f"{operator} was removed at opset {removed.since}, and the model has opset {form.opset}"
        yield Problem(site.node, message, "export again, with a newer exporter", key=key)
    elif versions:
        advice = f"export at opset {versions[-1].since} or later; changing only the number is not enough"
        yield Problem(site.node, f"opset {form.opset} has no {operator}", advice, key=key)
    elif not form.domain and f"com.microsoft::{operator}" in registry()["schemas"]:
        advice = "onnxruntime has it in the domain com.microsoft; give the node that domain"
        yield Problem(site.node, f"no opset has {operator}", advice, key=key)
    elif not form.domain:
        advice = "give a custom operator its own domain, and ship its kernel with the model"
        yield Problem(site.node, f"no opset has {operator}", advice, ProblemKind.CUSTOM_OPERATOR, key)
    elif form.domain not in site.body.scope.opsets and form.domain not in registry()["opsets"]:
        yield unimported(site)


def _counts(site: Site, form: Form, signature: Signature) -> Iterator[Problem]:
    sides = (
        ("input", form.inputs, signature.input_counts, signature.input),
        ("output", form.outputs, signature.output_counts, signature.output),
    )
    for side, types, counts, parameter in sides:
        if len(types) not in counts:
            message = f"{_named(form, signature)} has {_between(counts)} {side}{'s' * (counts[-1] != 1)}"
            advice = _other_opsets(
                form, lambda other: len(form.inputs) in other.input_counts and len(form.outputs) in other.output_counts
            )
            key = f"{side}-count: {form.operator} {len(types)}"
            yield Problem(site.node, f"{message}, not {len(types)}", advice or FIX_THE_SOURCE, key=key)
            continue
        for position, name in enumerate(types):
            if name == OMITTED and parameter(position).is_required:
                role = parameter(position).name
                message = f"{_named(form, signature)} needs its {side} '{role}'"
                yield Problem(site.node, message, key=f"omitted: {form.operator} {role}")


def _attributes(site: Site, form: Form, signature: Signature) -> Iterator[Problem]:
    for name, given in form.attributes:
        wanted = signature.attribute_types.get(name)
        if wanted is None and not name.startswith("__") and not _takes_any_attribute(form, signature):
            yield _unknown_attribute(site, form, signature, name)
        elif wanted is not None and given != wanted:
            kinds = [AttributeProto.AttributeType.Name(kind) for kind in (wanted, given)]
            message = f"the attribute '{name}' must be of type {kinds[0]}, not {kinds[1]}"
            yield Problem(site.node, message, key=f"attribute-type: {name} {kinds[1]}")
    for name in signature.required_attributes:
        if name not in dict(form.attributes):
            message = f"{_named(form, signature)} needs the attribute '{name}'"
            yield Problem(site.node, message, key=f"missing-attribute: {name}")


def _takes_any_attribute(form: Form, signature: Signature) -> bool:
    return signature.since in registry()["unchecked_attributes"].get(form.operator, ())


def _unknown_attribute(site: Site, form: Form, signature: Signature, name: str) -> Problem:
    advice = _other_opsets(form, lambda other: name in other.attribute_types)
    if not advice and (similar := get_close_matches(name, signature.attribute_types, 1, 0.8)):
        advice = f"did you mean '{similar[0]}'?"
    message = f"{_named(form, signature)} has no attribute '{name}'"
    key = f"unknown-attribute: {form.op_type} {name}"
    return Problem(site.node, message, advice or FIX_THE_SOURCE, key=key)


def _forbidden_types(site: Site, form: Form, signature: Signature) -> Iterator[Problem]:
    """One problem for all the inputs that have the same wrong type."""
    forbidden: dict[tuple[str, frozenset[str]], list[int]] = {}
    for position, parameter, given in form.typed_inputs(signature):
        if given not in parameter.types:
            forbidden.setdefault((given, parameter.types), []).append(position)
    for (given, allowed), positions in forbidden.items():
        roles = ", ".join(dict.fromkeys(signature.input(position).name for position in positions))
        choices = f", only {_alternatives(allowed)}" if len(allowed) <= _MAX_LISTED_TYPES else ""
        key = f"input-type: {given} {roles}"
        message = f"'{site.input_name(positions[0])}' is {given}, which {_named(form, signature)} does not take"
        message += f" as {roles}{choices}"
        if given == "float16" and "float32" in allowed:
            advice = f"{HALF_CONVERSION}; keep this input in float32"
            yield Problem(site.node, message, advice, ProblemKind.FLOAT16_INPUT, key)
        else:
            elsewhere = _other_opsets(form, lambda other: _takes_types(form, other))
            yield Problem(site.node, message, elsewhere or "cast the input to a type that it takes", key=key)


def _takes_types(form: Form, signature: Signature) -> bool:
    return len(form.inputs) in signature.input_counts and all(
        given in parameter.types for _, parameter, given in form.typed_inputs(signature)
    )


def _mixed_types(site: Site, form: Form, signature: Signature) -> Iterator[Problem]:
    bound: dict[str, tuple[int, str]] = {}
    for position, parameter, given in form.typed_inputs(signature):
        first, expected = bound.setdefault(parameter.variable, (position, given))
        if parameter.variable and given != expected:
            key = f"mixed-types: {expected} {given}"
            message = f"'{site.input_name(first)}' is {expected} and '{site.input_name(position)}' is {given}"
            cause = f"{HALF_CONVERSION}; " if {given, expected} == {"float16", "float32"} else ""
            advice = f"{cause}cast one to the type of the other"
            kind = ProblemKind.MIXED_FLOATS if cause else ProblemKind.MALFORMED
            yield Problem(site.node, f"{message}, but {form.operator} needs them in one type", advice, kind, key=key)
            return


def _other_opsets(form: Form, fits: Callable[[Signature], bool]) -> str | None:
    """Advice that names the nearest opset at which the node would be right."""
    later, end = None, None
    for version in standard_versions(form.domain, form.op_type):
        if not version.is_deprecated and fits(version):
            if version.since > form.opset:
                later = version.since
            elif later is None and end is not None:
                return f"the node is written for opset {end - 1} or earlier; was only the model's opset changed?"
        end = version.since
    return None if later is None else f"that needs opset {later} or later"


def _named(form: Form, signature: Signature) -> str:
    return f"{form.operator} {f'at opset {form.opset}' if signature.is_standard else f'in {runtime_name()}'}"


def _between(counts: range) -> str:
    if len(counts) == 1:
        return str(counts[0])
    return f"at least {counts[0]}" if counts[-1] >= 2**31 - 1 else f"{counts[0]} to {counts[-1]}"


def _alternatives(types: frozenset[str]) -> str:
    *others, last = sorted(types)
    return f"{', '.join(others)} or {last}" if others else last
