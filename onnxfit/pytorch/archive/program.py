"""The program's JSON. Every string in it must be a plain word, unless its field has another rule here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxfit.pytorch.archive.expressions import vet_guard, vet_size
from onnxfit.pytorch.archive.names import vet_attribute_path, vet_name, vet_quoted
from onnxfit.pytorch.archive.refusal import UntrustedError
from onnxfit.pytorch.archive.targets import vet_target
from onnxfit.pytorch.archive.trees import plain_outputs, vetted_inputs

_RULES: dict[str, Callable[[str], None]] = {
    "expr_str": vet_size,
    "guards_code": vet_guard,
    **dict.fromkeys(("target", "as_operator"), vet_target),
    **dict.fromkeys(("parameter_name", "buffer_name", "tensor_constant_name"), vet_attribute_path),
    **dict.fromkeys(("as_string", "as_strings", "fqn", "torch_version", "as_float", "as_floats"), vet_quoted),
}
_TREES = {"in_spec": vetted_inputs, "out_spec": plain_outputs}
_BY_NAME = ("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values", "as_string_to_argument")
"""Their keys are the program's own names, not fields."""
_CUSTOM_OBJECTS = ("custom_obj", "as_custom_obj", "custom_obj_values")
_KEPT_METADATA = ("stack_trace", "nn_module_stack", "torch_fn")
"""PyTorch keeps these as text. It looks up the names in others."""
_STRING_OPERAND = ("nodes", "inputs", "arg", "as_string")
"""torch.fx escapes this one."""


def vetted(value: Any, fields: tuple[str, ...] = ("",)) -> Any:
    """A copy that is safe to load. `fields` lead to the value."""
    field = fields[-1]
    if field in _CUSTOM_OBJECTS and value:
        raise UntrustedError("a custom object")
    match value:
        case list():
            return [vetted(entry, fields) for entry in value]
        case dict() if field == "metadata":
            return {key: str(value[key]) for key in _KEPT_METADATA if key in value}
        case dict() if field == "treespec_namedtuple_fields":
            return {}
        case dict() if field == "range_constraints":
            # The keys are only compared with the sizes' own text.
            return {key: vetted(entry) for key, entry in value.items()}
        case dict():
            for key in value:
                vet_name(key)
            return {key: vetted(entry, (*fields, "" if field in _BY_NAME else key)) for key, entry in value.items()}
        case str() if field in _TREES:
            return _TREES[field](value)
        case str() if fields[-len(_STRING_OPERAND) :] != _STRING_OPERAND:
            _RULES.get(field, vet_name)(value)
    return value
