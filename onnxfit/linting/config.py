"""What to lint for, and how that varies from model to model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from converter.target import Target
from converter.targets import PROVIDERS, target_named
from onnxfit.analysis.request import SizeRequest
from onnxfit.findings import Finding, Severity
from onnxfit.rules.catalogue import LINT_RULES


@dataclass(frozen=True)
class ModelSettings:
    """One `[[models]]` table."""

    files: Sequence[str] = ()
    target: Target | None = None
    device: str | None = None
    ignore: frozenset[str] = frozenset()
    ignore_nodes: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each pattern, the rules to ignore."""
    shapes: Mapping[str, Sequence[int | str | None]] = field(default_factory=dict)
    dims: Mapping[str, int | range] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def request(self) -> SizeRequest | None:
        return SizeRequest(self.shapes, self.dims, self.values) if self.shapes or self.dims or self.values else None

    def hides(self, finding: Finding) -> bool:
        names = (finding.node.path, finding.node.name) if finding.node else ()
        patterns = [pattern for pattern, rules in self.ignore_nodes.items() if finding.rule in rules]
        return any(_matches(name, pattern) for pattern in patterns for name in names)


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    target: Target = field(default_factory=Target)
    device: str = "cpu"
    select: frozenset[str] = frozenset(LINT_RULES)
    ignore: frozenset[str] = frozenset()
    severity: Mapping[str, Severity] = field(default_factory=dict)
    fail_on: Severity = Severity.ERROR
    baseline: Path | None = None
    exclude: Sequence[str] = ()
    models: Sequence[ModelSettings] = ()

    def for_model(self, model: Path) -> Config:
        """The settings with only the tables that match a file. A later one's target or device wins."""
        config = replace(self, models=[settings for settings in self.models if self.covers(settings.files, model)])
        for settings in config.models:
            target, device = settings.target or config.target, settings.device or config.device
            config = replace(config, target=target, device=device, ignore=config.ignore | settings.ignore)
        if config.device == "tensorrt" and config.target.runtime != config.device:
            return replace(config, target=target_named(PROVIDERS[config.device]))
        return config

    @property
    def rules(self) -> list[str]:
        chosen = self.select - self.ignore
        return [name for name, rule in LINT_RULES.items() if name in chosen and rule.applies(self.target, self.device)]

    def covers(self, patterns: Iterable[str], model: Path) -> bool:
        """Whether a pattern matches the file's name, its path from the configuration, or a folder on that path."""
        path = PurePosixPath(relative_name(model, self.path.parent if self.path else Path()))
        names = [path.name, str(path), *map(str, path.parents[:-1])]
        forms = (form for pattern in patterns for form in (pattern, pattern.replace("**/", "")))
        return any(_matches(name, form) for form in forms for name in names)


def relative_name(file: Path, folder: Path) -> str:
    """A file's name as it is the same on every machine. The file itself may be a link to anywhere."""
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))  # names hold brackets more often than patterns want them
