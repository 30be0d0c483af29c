"""Declared shapes are judged by their formulas, and by example sizes only where those differ."""

import onnx
import pytest

from shapeinf import infer
from shapeinf.claims import false_claims


def claims_about(declared, operation, sizes):
    header = '<ir_version: 10, opset_import: ["": 19]>'
    inference = infer(
        onnx.parser.parse_model(f"{header} g (float[N,3] x) => (float[{declared}] y) {{ y = {operation} }}")
    )
    asked = []

    def examples():
        asked.append(True)
        return [{inference.inputs.symbols["N"]: size} for size in sizes]

    return [claim.declared.name for claim in false_claims(inference, examples)], len(asked)


@pytest.mark.parametrize(
    ("declared", "operation", "sizes", "expected"),
    [
        ("N,3", "Relu(x)", [1, 2], ([], 0)),
        ("N,4", "Relu(x)", [1, 2], (["y"], 0)),
        ("N,3", "Concat<axis=0>(x, x)", [1, 2], (["y"], 1)),
        ("1,3", "Relu(x)", [1, 2], (["y"], 1)),
        ("1,3", "Relu(x)", [1], ([], 1)),
    ],
)
def test_examples_are_sought_only_where_the_formulas_leave_it_open(declared, operation, sizes, expected):
    assert claims_about(declared, operation, sizes) == expected
