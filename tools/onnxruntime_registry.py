"""Writes shapeinf/loading/onnxruntime.json from the installed onnxruntime: `python -m tools.onnxruntime_registry`."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import ModelProto, TensorProto, defs, helper
from onnxruntime.capi import _pybind_state as state

from shapeinf.loading.registry import TABLE
from shapeinf.loading.signatures import respelled

RELEASE = onnxruntime.__version__.rpartition(".")[0]
_OPEN_ENDED = 2**31 - 1
_DOMAINS_WITHOUT_SCHEMAS = {"ai.onnx.training", "com.microsoft.experimental", "org.pytorch.aten"}
_PROBE = "no_such_attribute"


class TypeSets(dict[str, int]):
    """Numbers each set of types, since a few of them make up most of the table."""

    def number(self, types: Iterable[str]) -> int:
        return self.setdefault(" ".join(sorted(set(map(respelled, types)))), len(self))


def table_text() -> str:
    schemas = [schema for schema in state.get_all_operator_schema() if "internal" not in schema.domain]
    schemas.sort(key=lambda schema: (schema.domain, schema.name, schema.since_version))
    type_sets = TypeSets()
    opsets: dict[str, int] = {}
    own, unchecked = defaultdict(list), defaultdict(list)
    for schema in schemas:
        opsets[schema.domain] = max(opsets.get(schema.domain, 1), schema.since_version)
        if _is_own(schema):
            own[_operator(schema.domain, schema.name)].append(_schema_row(schema, type_sets))
        if _takes_any_attribute(schema):
            unchecked[_operator(schema.domain, schema.name)].append(schema.since_version)
    kernels = _kernel_rows(type_sets)
    parts = {
        "release": json.dumps(RELEASE),
        "ir_version": json.dumps(_newest_ir_version()),
        "opsets": json.dumps(opsets),
        "newest_imports": json.dumps(_newest_imports()),
        "unchecked_attributes": _line_by_line(unchecked),
        "schemas": _line_by_line(own),
        "kernels": _line_by_line(kernels),
        "types": json.dumps(list(type_sets), indent=0),
    }
    return "{\n" + ",\n".join(f'"{name}": {text}' for name, text in parts.items()) + "\n}\n"


def _operator(domain: str, name: str) -> str:
    return f"{domain}::{name}" if domain else name


def _line_by_line(rows: dict[str, Any]) -> str:
    return "{\n" + ",\n".join(f'"{key}":{json.dumps(row, separators=(",", ":"))}' for key, row in rows.items()) + "\n}"


def _is_own(schema: Any) -> bool:
    """Whether onnx lacks it, or has withdrawn it while onnxruntime has not."""
    if not defs.has(schema.name, schema.since_version, schema.domain):
        return True
    standard = defs.get_schema(schema.name, schema.since_version, schema.domain)
    return (standard.since_version, standard.deprecated) != (schema.since_version, schema.deprecated)


def _schema_row(schema: Any, type_sets: TypeSets) -> dict[str, Any]:
    def parameter(formal: Any) -> list[str | int]:
        variable = "" if formal.option.name == "Variadic" and not formal.isHomogeneous else formal.typeStr
        return [formal.name, variable, type_sets.number(formal.types), int(formal.option.name == "Single")]

    attributes = dict(sorted(schema.attributes.items()))
    optional = {"required": [name for name in attributes if attributes[name].required], "deprecated": schema.deprecated}
    return {
        "since": schema.since_version,
        "counts": [schema.min_input, schema.max_input, schema.min_output, schema.max_output],
        "inputs": list(map(parameter, schema.inputs)),
        "outputs": list(map(parameter, schema.outputs)),
        "attributes": {name: int(attribute.type) for name, attribute in attributes.items()},
        **{key: value for key, value in optional.items() if value},
    }


def _takes_any_attribute(schema: Any) -> bool:
    """The registry does not show this, so onnxruntime is given a node with an attribute that no operator has."""
    if schema.deprecated or schema.name == "Constant":
        return False
    inputs = ["x"] * schema.min_input
    outputs = [f"y{position}" for position in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **{_PROBE: 1})
    graph = helper.make_graph([node], "probe", [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)], [])
    imports = [helper.make_opsetid(schema.domain, schema.since_version)]
    return _PROBE not in _refusal(helper.make_model(graph, opset_imports=imports, ir_version=10))


def _newest_ir_version() -> int:
    """It is found only in the message that refuses a newer one."""
    model = helper.make_model(
        helper.make_graph([], "probe", [], []), ir_version=_OPEN_ENDED, opset_imports=[helper.make_opsetid("", 13)]
    )
    return int(_refusal(model).rpartition("max supported IR version:")[2])


def _newest_imports() -> dict[str, int]:
    """Each domain whose version onnxruntime limits, even in a model that has no node of it."""
    domains = {schema.domain for schema in (*state.get_all_operator_schema(), *defs.get_all_schemas())}
    newest = {}
    for domain in sorted(domains | _DOMAINS_WITHOUT_SCHEMAS):
        model = helper.make_model(
            helper.make_graph([], "probe", [], []), ir_version=10, opset_imports=[helper.make_opsetid(domain, 999)]
        )
        if limit := re.search(r"is till opset (\d+)", _refusal(model)):
            newest[domain] = int(limit[1])
    return newest


def _refusal(model: ModelProto) -> str:
    try:
        onnxruntime.InferenceSession(model.SerializeToString())
    except Exception as error:  # onnxruntime's errors share no base class
        return str(error)
    return ""


def _kernel_rows(type_sets: TypeSets) -> dict[str, list[Any]]:
    """The first and last version that each kernel serves, and its types. Those that differ in one type are joined."""
    joined: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for kernel in state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            first, last = kernel.version_range
            (name, types), *others = sorted(kernel.type_constraints.items()) or [("", [])]
            rest = tuple((other, tuple(sorted(allowed))) for other, allowed in others)
            # A kernel without a last version serves only the schema that it was written for.
            key = (_operator(kernel.domain, kernel.op_name), first, first if last == _OPEN_ENDED else last, name, rest)
            joined[key].update(types)
    rows: dict[str, list[Any]] = defaultdict(list)
    for (operator, first, last, name, rest), types in sorted(joined.items()):
        constraints = {key: type_sets.number(allowed) for key, allowed in ((name, types), *rest) if key}
        if rows[operator] and rows[operator][-1][1:] == [first - 1, constraints]:
            rows[operator][-1][1] = last
        else:
            rows[operator].append([first, last, constraints])
    return rows


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    Path(str(TABLE)).write_text(table_text())
