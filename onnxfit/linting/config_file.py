"""Reading the configuration, from `[tool.onnxfit]` in pyproject.toml or from onnxfit.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from converter import InvalidCallError
from converter.targets import PROVIDERS, target_named
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import FileError, cause_of
from onnxfit.findings import Severity
from onnxfit.linting.config import Config, ModelSettings
from onnxfit.rules.catalogue import LINT_RULES
from onnxfit.size_syntax import parse_shape, parse_size
from shapeinf import SizeError
from shapeinf.backports import tomllib

SettingReader: TypeAlias = Callable[[Any], Any]


class SettingError(ValueError):
    """A key or a value is not one that lint takes. `keys` leads to it."""

    def __init__(self, message: str, keys: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.keys = keys


def find_config(paths: Sequence[Path]) -> Config:
    """The nearest configuration at or above the folder that holds all the paths, or else the working folder."""
    shared = Path(os.path.commonpath([os.path.abspath(path) for path in paths]))  # noqa: PTH100  (links stay)
    for folder in dict.fromkeys((shared, *shared.parents, Path.cwd(), *Path.cwd().parents)):
        for path in (folder / "onnxfit.toml", folder / "pyproject.toml"):
            if path.is_file() and (table := _section(path)) is not None:
                return _config(path, table)
    return Config()


def read_config(path: Path) -> Config:
    if (table := _section(path)) is None:
        raise FileError(f"{path} has no [tool.onnxfit] table")
    return _config(path, table)


def with_options(config: Config, options: Mapping[str, Any]) -> Config:
    """The configuration under those of `OPTIONS` that are given."""
    changes = _fields({key: value for key, value in options.items() if value}, OPTIONS)
    # A rule that is asked for by name runs, although the file's top level ignores it.
    changes["ignore"] = config.ignore - changes.get("select", set()) | changes.get("ignore", set())
    for_all: dict[str, Any] = {name: None for name in ("target", "device") if name in changes}
    return replace(config, models=[replace(settings, **for_all) for settings in config.models], **changes)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error
    except UnicodeDecodeError as error:
        raise FileError(f"cannot read {path}: it is not UTF-8; save it in that encoding") from error


def _section(path: Path) -> Any:
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = "; write paths with /, or in single quotes" if re.search("Unescaped|hex value", str(error)) else ""
        raise FileError(f"cannot read {path}: it is not valid TOML: {error}{hint}") from error
    tools = document.get("tool")
    section = tools.get("onnxfit") if isinstance(tools, dict) else None
    return section if path.name == "pyproject.toml" or (section is not None and len(document) == 1) else document


def _config(path: Path, table: Any) -> Config:
    readers: dict[str, SettingReader] = {
        **OPTIONS,
        "severity": lambda value: {
            chosen(name, LINT_RULES, "rule"): severity for name, severity in _table(value, _severity).items()
        },
        "baseline": lambda value: path.parent / os.path.expanduser(_slashed(_text(value))),  # noqa: PTH111
        "exclude": _patterns,
        "models": _models,
    }
    try:
        return Config(path, **_fields(table, readers))
    except SettingError as error:
        raise FileError(": ".join(filter(None, (str(path), ".".join(error.keys), str(error))))) from error


def _models(value: Any) -> list[ModelSettings]:
    if not isinstance(value, list):
        raise SettingError("write each entry as [[models]], or [[tool.onnxfit.models]], with `files` inside it")
    return list(_table({str(number): table for number, table in enumerate(value, 1)}, _model).values())


def _model(table: Any) -> ModelSettings:
    readers: dict[str, SettingReader] = {
        "files": _patterns,
        **_SHARED_KEYS,
        "ignore-nodes": _ignored_nodes,
        "shapes": lambda value: _table(value, _shape),
        "dims": lambda value: _table(value, _size),
        "values": lambda value: _table(value, lambda item: item),
    }
    settings = ModelSettings(**_fields(table, readers))
    if not settings.files:
        raise SettingError('it needs `files`, such as "*.onnx"')
    return settings


def _ignored_nodes(value: Any) -> dict[str, frozenset[str]]:
    return (
        _table(value, _rule_names) if isinstance(value, dict) else dict.fromkeys(_texts(value), frozenset(LINT_RULES))
    )


def _shape(value: Any) -> list[int | str | None]:
    return parse_shape(",".join(map(str, value)) if isinstance(value, list) else str(value))


def _size(value: Any) -> int | range:
    size = parse_size(str(value))
    return SizeRequest(dims={str(value): size}).ranges.get(str(value), size)


def _severity(value: Any) -> Severity:
    return Severity(chosen(_text(value), Severity, "severity"))


def _patterns(value: Any) -> list[str]:
    return [PurePosixPath(_slashed(pattern)).as_posix() for pattern in _texts(value)]


def _slashed(path: str) -> str:
    return path.strip().replace("\\", "/")


def _rule_names(value: Any) -> frozenset[str]:
    return frozenset(
        chosen(name, LINT_RULES, "rule") for text in _texts(value) for name in text.replace(",", " ").split()
    )


def chosen(given: str, choices: Iterable[str], what: str) -> str:
    """The choice that is meant, in any letter case and with _ for -."""
    name, names = given.strip().lower().replace("_", "-"), list(map(str, choices))
    if name in names:
        return name
    close = get_close_matches(name, names, 1)
    raise SettingError(
        f"'{given}' is not a {what}; " + (f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}")
    )


def _texts(value: Any) -> list[str]:
    return list(map(_text, value if isinstance(value, list | tuple | set | frozenset) else [value]))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise SettingError(f"{value!r} is not a string")
    return value


def _fields(table: Any, readers: Mapping[str, SettingReader]) -> dict[str, Any]:
    """A table with fixed keys, as a dataclass's arguments."""
    fields: dict[str, Any] = {}
    for given, value in _table(table, lambda item: item).items():
        key = chosen(given, readers, "key here")
        if key in fields:
            raise SettingError(f"'{key}' is given twice")
        fields |= _table({key: value}, readers[key])
    return {key.replace("-", "_"): value for key, value in fields.items()}


def _table(table: Any, read: SettingReader) -> dict[str, Any]:
    """A table with each value read. An error learns the key that it arose under."""
    if not isinstance(table, dict):
        raise SettingError(f"{table!r} is not a table")
    found = {}
    for key, value in table.items():
        try:
            found[key] = read(value)
        except (SettingError, SizeError, InvalidCallError) as error:
            raise SettingError(str(error), (key, *getattr(error, "keys", ()))) from error
    return found


_SHARED_KEYS: dict[str, SettingReader] = {
    "target": lambda value: target_named(_text(value)),
    "device": lambda value: chosen(_text(value), ("cpu", *PROVIDERS), "device"),
    "ignore": _rule_names,
}
OPTIONS: dict[str, SettingReader] = {**_SHARED_KEYS, "select": _rule_names, "fail-on": _severity}
"""The keys that the command line has too."""
