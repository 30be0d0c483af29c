"""Differential tests of operators with so many dims that random sizes would all be refused."""

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


def contrib(signature, body, constants=""):
    """A model in which "ms." stands for the com.microsoft domain, with a scale `s` and a zero point `z` to hand."""
    constants = ", ".join(filter(None, ["float s = {0.5}, uint8 z = {0}", constants]))
    return model(signature, body.replace("ms.", "com.microsoft."), 21, constants=constants, com_microsoft=1)


def agrees_around(proto, *, feeds=None, **sizes):
    """Start from sizes that run, and change one dim at a time.

    An int is tried with its neighbours. A list gives all the sizes to try, beginning with the one that runs.
    """
    tried = {name: [size, size - 1, size + 1] if isinstance(size, int) else size for name, size in sizes.items()}
    start = {name: each[:1] for name, each in tried.items()}
    for name, each in tried.items():
        agrees_with_onnxruntime(proto, feeds=feeds, **start | {name: each})
