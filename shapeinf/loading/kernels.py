"""Valid nodes that onnxruntime's CPU provider cannot run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from shapeinf.loading.expansion import expansion
from shapeinf.loading.forms import Form
from shapeinf.loading.operators import signature_problems
from shapeinf.loading.problem import CAST_AROUND, Problem, no_kernel, no_kernel_on
from shapeinf.loading.registry import registry
from shapeinf.loading.signatures import Signature
from shapeinf.sites import Site

_ALSO_IN_FLOAT64 = ("com.microsoft::FastGelu", "com.microsoft::QuickGelu")
"""onnxruntime defines these through standard operators, which its registry does not show."""


def missing_kernels(forms: Mapping[Site, Form]) -> Iterator[Problem]:
    missing: dict[Form, Problem | None] = {}
    for site, form in forms.items():
        if form not in missing:
            missing[form] = _missing(site, form)
        if problem := missing[form]:
            yield replace(problem, node=site.node)


def _missing(site: Site, form: Form) -> Problem | None:
    signature = form.signature
    is_too_new = form.opset > registry()["opsets"].get(form.domain, form.opset)
    if signature is None or is_too_new or form.operator == "Constant":
        return None
    given = _bound_types(form, signature)
    kernels = list(_kernels(form.operator, signature.since))
    if any(_takes(kernel, given) for kernel in kernels):
        return None
    if form.operator in _ALSO_IN_FLOAT64 and form.inputs[0] == "float64":
        return None
    if form.domain in registry()["opsets"] and (parts := expansion(site)) is not None:
        return _missing_part(form, parts)
    # onnxruntime puts casts around a float16 node, and runs it in float32.
    widened = {name: "float32" if dtype == "float16" else dtype for name, dtype in given.items()}
    if not kernels:
        return _missing_version(form, signature.since, widened)
    if "float16" in form.inputs and any(_takes(kernel, widened) for kernel in kernels):
        return None
    return no_kernel_on(form.operator, (given[name] for kernel in kernels for name in kernel if name in given))


def _missing_version(form: Form, since: int, types: Mapping[str, str]) -> Problem:
    """The operator has no kernel as its opset defines it. A later or the previous definition may have one."""
    operator, what = form.operator, f"{form.operator} at opset {form.opset}"
    if newer := [first for first, _, _ in registry()["kernels"].get(operator, ()) if first > since]:
        problem = no_kernel(f"opset: {operator} {form.opset}", what, f"move to opset {min(newer)} or later")
        return replace(problem, better_opset=None if form.domain else min(newer))
    key, previous = f"operator: {operator}", replace(form, opset=since - 1).signature
    if previous and any(_takes(kernel, types) for kernel in _kernels(operator, previous.since)):
        problem = no_kernel(key, what, f"move to opset {since - 1}")
        return replace(problem, better_opset=None if form.domain else since - 1)
    return no_kernel(key, operator, "export without this operator")


def _missing_part(form: Form, parts: list[Site]) -> Problem | None:
    """Where an operator has no kernel, onnxruntime runs the nodes that define it."""
    types = dict.fromkeys(filter(None, form.inputs))
    whole = no_kernel_on(form.operator, types)
    forms = {part: Form.of(part) for part in parts}
    if refused := next((part for part in parts if signature_problems(part, forms[part])), None):
        if form.operator in registry()["kernels"]:
            return whole
        message = f"{form.operator} on {' and '.join(types)} is defined through {refused.operator}"
        return Problem(None, f"{message}, which does not take that", CAST_AROUND, key=whole.key)
    if problem := next(missing_kernels(forms), None):
        return replace(whole, message=f"{problem.message}, which {form.operator} is defined through")
    return None


def _bound_types(form: Form, signature: Signature) -> dict[str, str]:
    """A kernel's constraints name either a type variable or a parameter."""
    typed = [*form.typed_inputs(signature), *form.typed_outputs(signature)]
    variables = {parameter.variable for parameter in (*signature.inputs, *signature.outputs)}
    by_name = {parameter.name: dtype for _, parameter, dtype in typed if parameter.name not in variables}
    return by_name | {parameter.variable: dtype for _, parameter, dtype in reversed(typed)}


def _kernels(operator: str, since: int) -> Iterator[dict[str, frozenset[str]]]:
    for first, last, constraints in registry()["kernels"].get(operator, ()):
        if first <= since <= last:
            yield {name: registry()["types"][types] for name, types in constraints.items()}


def _takes(kernel: Mapping[str, frozenset[str]], given: Mapping[str, str]) -> bool:
    return all(given[name] in types for name, types in kernel.items() if name in given)
