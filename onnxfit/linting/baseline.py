"""The findings that a team has accepted. They are known by their keys, since names and words change."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from onnxfit.errors import FileError
from onnxfit.files import locked, replacing
from onnxfit.findings import Finding
from onnxfit.linting.baseline_texts import TextEntry
from onnxfit.linting.config import relative_name
from onnxfit.linting.config_file import read_text

FORMAT = 2


class Entry(NamedTuple):
    rule: str
    operator: str
    key: str
    node: str
    """Only a hint: of several findings that are alike, it tells which were there before."""

    @classmethod
    def of(cls, finding: Finding) -> Entry:
        operator, node = (finding.node.operator, finding.node.path) if finding.node else ("", "")
        return cls(finding.rule, operator, finding.key, node)

    @classmethod
    def all_of(cls, findings: Iterable[Finding]) -> list[Entry]:
        """The entries that accept these findings: one for each, or one for each of its parts."""
        entries = []
        for finding in findings:
            entries += [cls(finding.rule, *part) for part in finding.parts] or [cls.of(finding)]
        return entries

    def accepts(self, rule: str, operator: str, key: str) -> bool:
        return (self.rule, self.operator, self.key) == (rule, operator, key)


StoredEntry: TypeAlias = Entry | TextEntry
"""An entry of format 1 stays as it is, even in a file of format 2, until its model is linted for an update."""


def not_accepted(findings: Sequence[Finding], entries: Iterable[StoredEntry]) -> list[Finding]:
    """The findings that are left when each entry has taken one away, or one of its parts."""
    by_node: dict[str, list[StoredEntry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: isinstance(entry, TextEntry) and entry.is_vague):
        by_node[entry.node].append(entry)
    parts = [(place, part) for place, finding in enumerate(findings) for part in Entry.all_of([finding])]
    moved = [(place, part) for place, part in parts if not _take(by_node[part.node], part)]
    unused = [entry for listed in by_node.values() for entry in listed]
    left = {place for place, part in moved if not _take(unused, part)}
    return [findings[place] for place in sorted(left)]


def _take(entries: list[StoredEntry], part: Entry) -> bool:
    """Remove the first entry that accepts it, if there is one."""
    for place, entry in enumerate(entries):
        if entry.accepts(part.rule, part.operator, part.key):
            del entries[place]
            return True
    return False


@dataclass(frozen=True)
class Baseline:
    path: Path
    models: Mapping[str, Sequence[StoredEntry]]
    """By each model's path from the baseline's folder."""

    @classmethod
    def read(cls, path: Path) -> Baseline:
        try:
            document = json.loads(read_text(path))
            if document["format"] not in (1, FORMAT):
                raise FileError(
                    f"{path} has format {document['format']!r}, and this onnxfit reads up to format {FORMAT}"
                )
            models = {name: list(map(_parsed, entries)) for name, entries in document["models"].items()}
            if not all(isinstance(text, str) for entries in models.values() for entry in entries for text in entry):
                raise TypeError
        except json.JSONDecodeError as error:
            raise FileError(f"cannot read {path}: it is not valid JSON: {error}") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise FileError(f"cannot read {path}: it is not a baseline that --update-baseline wrote") from error
        return cls(path, models)

    def entries(self, model: Path) -> Sequence[StoredEntry]:
        return self.models.get(relative_name(model, self.path.parent), ())

    def write(self, updates: Mapping[Path, Iterable[StoredEntry]]) -> None:
        """Replace some models' entries. What other processes have changed since this was read stays."""
        with locked(self.path):
            models = dict(Baseline.read(self.path).models) if self.path.exists() else {}
            for model, entries in updates.items():
                name = relative_name(model, self.path.parent)
                models[name] = _merged(self.entries(model), list(entries), models.get(name, ()))
            listed = {name: [entry._asdict() for entry in sorted(models[name])] for name in sorted(models)}
            document = {"format": FORMAT, "models": {name: entries for name, entries in listed.items() if entries}}
            with replacing(self.path) as stream:
                stream.write(f"{json.dumps(document, indent=2)}\n".encode())


def _parsed(fields: Mapping[str, str]) -> StoredEntry:
    return TextEntry(**fields) if "topic" in fields else Entry(**fields)


def _merged(
    old: Sequence[StoredEntry], ours: Sequence[StoredEntry], theirs: Sequence[StoredEntry]
) -> list[StoredEntry]:
    """Our entries for the rules in which we changed something, and theirs for the rest."""
    changed = {entry.rule for entry in (Counter(old) - Counter(ours)) + (Counter(ours) - Counter(old))}
    return [entry for entry in ours if entry.rule in changed] + [entry for entry in theirs if entry.rule not in changed]
