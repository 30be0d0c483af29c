"""Reads the report's expressions as a user's program would."""

import contextlib
import math

import numpy as np

FUNCTIONS = {"min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil, "sqrt": math.sqrt}


def evaluate(expression, sizes, definitions=None):
    names = {**FUNCTIONS, "f32": lambda x: float(np.float32(x)), "__builtins__": {}, **sizes}
    for name, definition in (definitions or {}).items():
        with contextlib.suppress(ZeroDivisionError, NameError):
            names[name] = eval(definition, names)
    return eval(expression, names) if isinstance(expression, str) else expression
