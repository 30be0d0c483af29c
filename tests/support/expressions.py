"""Reads the report's expressions as a user's program would."""

import contextlib
import math

import numpy as np

FUNCTIONS = {"min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil, "sqrt": math.sqrt}


def f16(number):
    return float(np.float16(number)) if abs(number) < 65520 else math.copysign(65536, number)


def evaluate(expression, sizes, definitions=None):
    names = {
        **FUNCTIONS,
        "f16": f16,
        "f32": lambda x: float(np.float32(x)),
        "__builtins__": {},
        **sizes,
    }
    for name, definition in (definitions or {}).items():
        with contextlib.suppress(ZeroDivisionError, NameError):
            names[name] = eval(definition, names)
    return eval(expression, names) if isinstance(expression, str) else expression
