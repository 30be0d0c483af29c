"""Names and strings that torch.fx pastes, unescaped, into the Python that it generates."""

from __future__ import annotations

import re
from functools import cache

import torch

from onnxfit.pytorch.archive.refusal import UntrustedError


def vet_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w*", name):
        raise UntrustedError("a name that is not a plain word", name)


def vet_quoted(text: str) -> None:
    if not text.isprintable() or re.search(r"""['"\\]""", text):
        raise UntrustedError("a quote, backslash or control character in a name or a string input", text)


def vet_key(key: object) -> object:
    """Of a dict among the inputs. Guards spell it between brackets, and are then edited as text."""
    if type(key) is not int and not (type(key) is str and re.fullmatch(r"[\w .:/+-]*", key)):
        raise UntrustedError("an input whose key is not plain text", key)
    return key


def vet_attribute_path(path: str) -> None:
    """Such as `layer1.0.weight`. It must not lead from a module into Python's own objects."""
    vet_quoted(path)
    steps = path.split(".")
    of_root, of_any_module = _taken_attributes()
    if steps[0] in of_root or any(step in of_any_module or re.fullmatch(r"__\w+__", step) for step in steps):
        raise UntrustedError("a weight that is named after a part of Python or PyTorch", path)


@cache
def _taken_attributes() -> tuple[set[str], set[str]]:
    module = torch.nn.Module()
    return set(dir(torch.fx.GraphModule(module, torch.fx.Graph()))), set(dir(module))
