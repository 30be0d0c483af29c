"""The values of a config, each checked as it is read."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from converter import InvalidCallError
from onnxfit.errors import FileError, cause_of

LONGEST_SIDE = 16384
_LARGEST_NUMBER = 1e9


@dataclass(frozen=True)
class Settings:
    values: Mapping[str, Any]
    source: str
    """What messages call them, such as the file's path."""

    @classmethod
    def read(cls, path: Path) -> Settings:
        try:
            values = json.loads(path.read_bytes())
        except OSError as error:
            raise FileError(f"cannot read {path}: {cause_of(error)}") from error
        except (ValueError, RecursionError) as error:
            raise FileError(f"cannot read {path}: it is not JSON ({error})") from error
        if not isinstance(values, dict):
            raise FileError(f"cannot read {path}: it holds no settings")
        return cls(values, str(path))

    def over(self, defaults: Mapping[str, Any]) -> Settings:
        return Settings({**defaults, **self.values}, self.source)

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def refusal(self, reason: str) -> InvalidCallError:
        return InvalidCallError(f"{self.source}: {reason}")

    def wrong(self, key: str, wanted: str) -> InvalidCallError:
        found = reprlib.repr(self.values[key]) if self.has(key) else "missing"
        return self.refusal(f"{key} is {found}, and must be {wanted}")

    def part(self, key: str) -> Settings:
        if not isinstance(values := self.values.get(key), Mapping):
            raise self.wrong(key, "a table of settings")
        return Settings(values, f"{self.source}, {key}")

    def flag(self, key: str) -> bool:
        if self.values.get(key) not in (True, False, None):
            raise self.wrong(key, "true or false")
        return bool(self.values.get(key))

    def text(self, key: str) -> str:
        if not isinstance(value := self.values.get(key), str):
            raise self.wrong(key, "a name")
        return value

    def choice(self, key: str, choices: Sequence[Any]) -> Any:
        if (value := self.values.get(key)) not in choices:
            raise self.wrong(key, f"one of {', '.join(map(str, choices))}")
        return value

    def lengths(self, key: str, *counts: int, least: int = 1) -> tuple[int, ...]:
        values = _listed(self.values.get(key))
        if len(values) not in counts or not all(
            _is_number(value) and isinstance(value, Integral) and least <= int(value) <= LONGEST_SIDE
            for value in values
        ):
            raise self.wrong(key, f"{_counted(counts, 'whole number')} from {least} to {LONGEST_SIDE}")
        return tuple(map(int, values))

    def length(self, key: str) -> int:
        return self.lengths(key, 1)[0]

    def sides(self, key: str) -> tuple[int, int]:
        """One number means a square."""
        lengths = self.lengths(key, 1, 2)
        return lengths[0], lengths[-1]

    def numbers(self, key: str, *counts: int) -> tuple[float, ...]:
        values = _listed(self.values.get(key))
        if len(values) not in counts or not all(map(_is_number, values)):
            raise self.wrong(key, _counted(counts, "number"))
        return tuple(map(float, values))

    def factors(self, key: str, *counts: int) -> tuple[float, ...]:
        """Numbers that can be divided by."""
        if min(values := self.numbers(key, *counts)) < 1 / _LARGEST_NUMBER:
            raise self.wrong(key, "above 0")
        return values

    def before_crop(self, length: int, key: str) -> int:
        """The length of which a crop keeps the fraction under `key`."""
        if not 1 <= (whole := int(length / self.factors(key, 1)[0])) <= LONGEST_SIDE:
            raise self.wrong(key, "the fraction of a side that the crop keeps")
        return whole


def _listed(value: Any) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(abs(value) <= _LARGEST_NUMBER)


def _counted(counts: Sequence[int], thing: str) -> str:
    return f"a {thing}" if set(counts) == {1} else f"{' or '.join(map(str, counts))} {thing}s"
