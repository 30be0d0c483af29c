"""Shapes, dims and values as people type them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from onnxfit.checking.request import SizeRequest
from shapeinf.engine.inputs import is_placeholder
from shapeinf.errors import SizeError

_Value = TypeVar("_Value")
_NUMBER = r"\d{1,18}"
_CROSSED = re.compile(r"(\d+|-1|\?|[A-WYZ]+)(\s*[xX×*]\s*(\d+|-1|\?|[A-WYZ]+))+")  # noqa: RUF001
_TRTEXEC_ENTRY = r"""\s*('[^']+'|"[^"]+"|[^,=\[(]+):\s*(scalar|\d+(?:x\d+)*)\s*"""
_RANGE = re.compile(rf"({_NUMBER})\s*(?:\.{{2,3}}|-)\s*({_NUMBER})(?:\s*:\s*({_NUMBER}))?")


def split_list(text: str) -> list[str]:
    """The entries of `1,2`, `[1, 2]`, `(1, 2,)`, `torch.Size([1, 2])`, `1 2` or `1x2`."""
    inner = text.strip().removeprefix("torch.Size").strip("[]() \t").removesuffix(",")
    if _CROSSED.fullmatch(inner):
        return re.split(r"\s*[xX×*]\s*", inner)  # noqa: RUF001
    return re.split(r"\s*,\s*|\s+", inner) if inner else []


def parse_shape(text: str) -> list[int | str | None]:
    """Ints, names, and None for a dim that is left dynamic."""
    shape: list[int | str | None] = []
    for entry in [] if text.strip() == "scalar" else (each.strip("'\"") for each in split_list(text)):
        if re.fullmatch(_NUMBER, entry):
            shape.append(int(entry))
        elif entry in ("-1", "?", "*") or (entry.isalpha() and is_placeholder(entry)):
            shape.append(None)
        elif re.fullmatch(r"[^\W\d][\w.]*", entry):
            shape.append(entry)
        else:
            raise SizeError(
                f"'{text}' is not a shape: '{entry}' is neither a size nor a name. Write it like 1,3,224,224"
            )
    return shape


def parse_size(text: str) -> int | range:
    """`224`, `64..1024` or `64..1024:32`. Both ends belong to a range."""
    if re.fullmatch(_NUMBER, text.strip()):
        return int(text)
    match = _RANGE.fullmatch(text.strip())
    if not match or int(match[3] or 1) == 0:
        raise SizeError(f"'{text}' is not a size or a range; write it like 224, 64..1024 or 64..1024:32")
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def parse_number(text: str) -> bool | int | float:
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    try:
        return int(text) if re.fullmatch(r"\s*[-+]?\d[\d_]*\s*", text) else float(text)
    except ValueError:
        raise SizeError(f"'{text}' is not a number") from None


def parse_shapes(texts: Iterable[str], inputs: Sequence[str]) -> dict[str, list[int | str | None]]:
    entries: list[tuple[str, str]] = []
    for text in texts:
        if re.fullmatch(rf"{_TRTEXEC_ENTRY}(,{_TRTEXEC_ENTRY})+", text):
            entries += [(name.strip("'\""), shape) for name, shape in re.findall(_TRTEXEC_ENTRY, text)]
        else:
            entries.append(_named(text, inputs, "--shape"))
    return _once((name, parse_shape(shape)) for name, shape in entries)


def parse_request(
    shapes: Iterable[str], dims: Iterable[str], values: Iterable[str], inputs: Sequence[str]
) -> SizeRequest:
    sizes = []
    for entry in (entry for text in dims for entry in (text.split(",") if text.count("=") > 1 else [text])):
        name, equals, size = entry.rpartition("=")
        if not equals:
            raise SizeError(f"--dim needs a name and a size, like height=224, not '{entry}'")
        sizes.append((name.strip(), parse_size(size)))
    numbers = []
    for name, text in (_named(text, inputs, "--value") for text in values):
        listed = [parse_number(each) for each in split_list(text)]
        numbers.append((name, listed[0] if len(listed) == 1 and "[" not in text else listed))
    return SizeRequest(parse_shapes(shapes, inputs), _once(sizes), _once(numbers))


def _named(text: str, inputs: Sequence[str], option: str) -> tuple[str, str]:
    name, separator, rest = text.rpartition("=" if "=" in text else ":")
    if separator:
        return (name if name in inputs else name.strip().strip("'\"")), rest
    if len(inputs) != 1:
        raise SizeError(
            f"say which input '{text}' is for, like {option} NAME={text}; the inputs are: {', '.join(inputs)}"
        )
    return inputs[0], text


def _once(entries: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    found: dict[str, _Value] = {}
    for name, value in entries:
        if found.setdefault(name, value) != value:
            raise SizeError(f"'{name}' is given twice, and differently")
    return found
