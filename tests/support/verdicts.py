"""What a check report says of a size, and what onnxruntime does there."""

import math

import numpy as np

from tests.support.expressions import f16

_FUNCTIONS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "f16": f16,
    "f32": lambda x: float(np.float32(x)),
}


def accepts(report, **sizes):
    """Whether the sizes meet the conditions of a report, or of one of its cases."""
    names = _FUNCTIONS | sizes
    for name, expression in report["definitions"].items():
        names[name] = eval(expression, names)
    return report["verdict"] != "error" and all(eval(each["expression"], names) for each in report["conditions"])


def runs(runner, feeds):
    try:
        runner.run(None, feeds)
    except Exception:  # onnxruntime's errors share no base class
        return False
    return True
