"""What a constant of a static graph can stand for, and who decides."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from shapeinf.sites import Site, SiteError

CONSTANT = "constant"
"""The key of the reading that leaves a node as it is written."""

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Topic: TypeAlias = tuple[Site, str]


@dataclass(frozen=True)
class Reading(Generic[T_co]):
    key: str
    """What the user types to pick it."""
    text: str
    value: T_co


def as_constant(value: T) -> Reading[T]:
    return Reading(CONSTANT, "a constant", value)


def numbered(key: str, options: Iterable[tuple[str, T]]) -> list[Reading[T]]:
    """Readings of one kind, from their texts and values."""
    return [Reading(f"{key}{place if place > 1 else ''}", *option) for place, option in enumerate(options, 1)]


@dataclass(frozen=True)
class Question:
    site: Site
    what: str
    readings: Sequence[Reading[Any]]
    """The likeliest first."""
    changes_shapes: bool = True
    """If not, no later node can rule a reading out."""
    number: int = 1
    """Among the questions about its node."""
    is_alone: bool = True

    @property
    def topic(self) -> Topic:
        return self.site, self.what

    @property
    def kind(self) -> tuple[str, ...]:
        """Questions of one kind often come from one line of code, and so have one answer."""
        return self.what, *(reading.key for reading in self.readings)

    def own_key(self, reading: Reading[Any]) -> str:
        """A plain key answers every question about the node that offers it, and this only one."""
        return f"{reading.key}@{self.number}"

    def __str__(self) -> str:
        options = (f"{reading.text} ({self._option(reading)})" for reading in self.readings)
        return f"{self.what} can be {', or '.join(options)}"

    def _option(self, reading: Reading[Any]) -> str:
        key = reading.key if self.is_alone else self.own_key(reading)
        return f"--read {shlex.quote(f'{self.site.node.name}={key}')}"


@dataclass(frozen=True)
class Answers:
    read: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By node, the keys of the readings to take."""
    guess: bool = False

    @staticmethod
    def of(picks: Iterable[tuple[str, str]], guess: bool) -> Answers:
        read: dict[str, list[str]] = {}
        for node, key in picks:
            read.setdefault(node, []).append(key)
        return Answers(read, guess)


class Doubt(SiteError):
    """A refusal of what may well be right, but cannot be read or written. It rules out no earlier reading."""


class OpenQuestions(Exception):
    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
