"""Shapes, dims and values as people type them, or paste them from PyTorch, trtexec, Polygraphy and OpenVINO."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence
from typing import TypeAlias, TypeVar

from onnxfit.analysis.request import SizeRequest
from shapeinf.errors import SizeError
from shapeinf.input_names import is_placeholder

Numbers: TypeAlias = "bool | int | float | list[Numbers]"
_Value = TypeVar("_Value")

# What a word processor or a Chinese or Japanese keyboard makes of the punctuation.
_ASCII = str.maketrans(dict(zip("×，、（）［］–−‘’“”…", [*"x,,()[]--''\"\"", ".."], strict=True)))  # noqa: RUF001
_QUOTES = "'\""
_SIZE = r"\d(?:_?\d){0,17}"
_FACTOR = r"(?:\d+|-1|\?|[A-WYZ]+|[a-wyz])"
_CROSSED = re.compile(rf"{_FACTOR}(?:\s*[xX*]\s*{_FACTOR})+")
_RANGE = re.compile(rf"({_SIZE})\s*(?:\.{{2,3}}|-)\s*({_SIZE})(?:\s*:\s*({_SIZE}))?")
_ANY_NAME = r"""'[^']+'|"[^"]+"|[^\s,;=:\[\]()]+(?::\d+(?=\s*[=:\[]))?"""
_MAX_VALUE_RANK = 8


def split_list(text: str) -> list[str]:
    """The entries of `1,2`, `[1, 2]`, `(1, 2,)`, `torch.Size([1, 2])`, `1 2` or `1x2`."""
    inner = " ".join(text.translate(_ASCII).split()).strip(_QUOTES)
    inner = inner.removeprefix("torch.Size").strip("[]() ").removesuffix(",")
    if re.search(r"\d,0\d\d\b", inner):
        raise SizeError(f"'{text}' is ambiguous: commas separate the dims, so write 1024 and not 1,024")
    if _CROSSED.fullmatch(inner) and not re.fullmatch(r"[a-z]+|[A-Z]+", inner):  # "exp" and "MAX" are names
        return re.split(r" ?[xX*] ?", inner)
    return re.split(r" ?, ?| ", inner) if inner else []


def parse_shape(text: str) -> list[int | str | None]:
    """Ints, names, and None for a dim that is left dynamic."""
    shape: list[int | str | None] = []
    for entry in [] if text.strip().lower() == "scalar" else (part.strip(_QUOTES) for part in split_list(text)):
        if re.fullmatch(_SIZE, entry):
            shape.append(int(entry))
        elif entry in ("-1", "?", "*") or (entry.isalpha() and is_placeholder(entry)):
            shape.append(None)
        elif re.search(r"x\d+x", entry):
            raise SizeError(f"'{text}' is ambiguous: an x can be part of a name, so separate the dims with commas")
        elif entry.replace(".", "_").isidentifier():
            shape.append(entry)
        elif _RANGE.fullmatch(entry):
            raise SizeError(f"'{text}' holds a range; put a name in its place, and add --dim NAME={entry}")
        else:
            raise SizeError(
                f"'{text}' is not a shape: '{entry}' is neither a size nor a name. Write it like 1,3,224,224"
            )
    return shape


def parse_size(text: str) -> int | range:
    """`224`, `64..1024` or `64..1024:32`. Both ends belong to a range."""
    bare = text.translate(_ASCII).strip().strip(_QUOTES)
    if re.fullmatch(_SIZE, bare):
        return int(bare)
    match = _RANGE.fullmatch(bare)
    if not match or int(match[3] or 1) == 0:
        raise SizeError(f"'{text}' is not a size or a range; write it like 224, 64..1024 or 64..1024:32")
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def parse_number(text: str) -> bool | int | float:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    try:
        return int(word) if re.fullmatch(r"[-+]?\d[\d_]*", word) else float(word)
    except ValueError:
        raise SizeError(f"'{text}' is not a number") from None


def parse_value(text: str) -> Numbers:
    """A number, or a list of them, which may be nested as in `[[1, 2], [3, 4]]`."""
    bare = text.translate(_ASCII).strip().strip(_QUOTES)
    if not re.match(r"\[\s*\[", bare):
        listed: list[Numbers] = [parse_number(word) for word in split_list(bare)]
        return listed[0] if len(listed) == 1 and not re.search(r"\[|,\s*\)", bare) else listed
    lists: list[list[Numbers]] = [[]]
    for token in re.findall(r"[\[\]]|[^\s,\[\]]+", bare):
        if token == "[" and len(lists) <= _MAX_VALUE_RANK:
            lists.append([])
        else:
            entry = lists.pop() if token == "]" and len(lists) > 1 else parse_number(token)
            lists[-1].append(entry)
    if len(lists) > 1 or len(lists[0]) > 1:
        raise SizeError(f"the brackets in '{text}' do not match")
    return lists[0][0]


def parse_shapes(texts: Iterable[str], inputs: Sequence[str]) -> dict[str, list[int | str | None]]:
    return _once((name, parse_shape(shape)) for text in texts for name, shape in _by_input(text, inputs, "--shape"))


def parse_profile(text: str, inputs: Sequence[str], shape_inputs: Container[str]) -> dict[str, list[int | str | None]]:
    """One of trtexec's three options. A shape input's entry holds its values, which may be negative."""
    entries = _by_input(text, inputs, "--shape")
    return _once(
        (name, _parse_integers(entry) if name in shape_inputs else parse_shape(entry)) for name, entry in entries
    )


def _parse_integers(text: str) -> list[int | str | None]:
    words = split_list(re.sub(r"[xX*]", ",", text.translate(_ASCII)))
    if not all(re.fullmatch(rf"-?{_SIZE}", word) for word in words):
        raise SizeError(f"'{text}' is for an input that holds a shape, so it must list whole numbers, like 64x64")
    return [int(word) for word in words]


def parse_request(
    shapes: Iterable[str], dims: Iterable[str], values: Iterable[str], inputs: Sequence[str]
) -> SizeRequest:
    return SizeRequest(
        parse_shapes(shapes, inputs),
        _once((name, parse_size(size)) for text in dims for name, size in _by_dim(text)),
        _once((name, parse_value(value)) for text in values for name, value in _by_input(text, inputs, "--value")),
    )


def _unquoted(text: str) -> str:
    """cmd.exe, and a list of arguments in a script, leave the quotes on."""
    text = text.strip()
    quoted = re.fullmatch(r"""'([^']*)'|"([^"]*)\"""", text)
    return text[1:-1] if quoted else text


def _by_input(text: str, inputs: Sequence[str], option: str) -> list[tuple[str, str]]:
    """The entries of `a=1,2`, `a:1x2,b:3`, `a:[1,2] b:[3]` or `a[1,2];b[3]`. An input's name can hold any of these."""
    text = _unquoted(text)
    names = "|".join([*map(re.escape, sorted(filter(None, inputs), key=len, reverse=True)), _ANY_NAME])
    heads = list(re.finditer(rf"(?:^|[,;\s])({names})\s*(?:[=:]|(?=\[))", text))
    if not heads:
        if len(inputs) != 1:
            raise SizeError(
                f"say which input '{text}' is for, like {option} NAME={text}; the inputs are: {', '.join(inputs)}"
            )
        return [(inputs[0], text)]
    given = [text[: heads[0].end(1)], *(head[1] for head in heads[1:])]
    ends = [*(head.start() for head in heads[1:]), len(text)]
    return [
        (name if name in inputs else _unquoted(name), text[head.end() : end].rstrip(",; "))
        for name, head, end in zip(given, heads, ends, strict=True)
    ]


def _by_dim(text: str) -> list[tuple[str, str]]:
    """The entries of `a=1`, `a:1`, `a=1,b=2` or `a=1 b=2`."""
    text = _unquoted(text).rstrip(",; ")
    sign = "=" if "=" in text else ":"
    entries = re.findall(rf"([^{sign}]+){sign}(.*?)(?:[,;\s]+(?=[^\W\d].*{sign})|\Z)", text, re.DOTALL)
    if not entries or (sign == ":" and text[0].isdigit()):
        raise SizeError(f"--dim needs a name and a size, like height=224, not '{text}'")
    return [(_unquoted(name), size) for name, size in entries]


def _once(entries: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    found: dict[str, _Value] = {}
    for name, value in entries:
        if name in found and found[name] != value:
            raise SizeError(f"'{name}' is given twice, with different values")
        found[name] = value
    return found
