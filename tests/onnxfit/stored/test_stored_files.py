"""What users stored keeps opening, and reports keep their fields.

Commits 18de688 and c2c75ac wrote the JSON files here that bear their names. `models.zip` holds the tests' small models
of that day with their configuration, and in `written/` some that c2c75ac converted. Never write these files again.
"""

import json
import zipfile
from pathlib import Path

import onnx
import pytest

import onnxfit
from onnxfit.linting.baseline import Baseline
from tests.support.command import onnxfit_command
from tests.support.graphs import operators
from tests.support.lint import report

HERE = Path(__file__).parent
BASELINES = ["baseline_18de688.json", "baseline_c2c75ac.json", "baseline_format_2.json"]
REPORTS = json.loads((HERE / "reports_c2c75ac.json").read_text())
CONFIGURATION = """
target = "tensorrt"
device = "cuda"
fail-on = "note"
select = ["shape-mismatch", "size-condition", "tensorrt-refused", "unportable-node", "cpu-fallback"]
ignore = ["cpu-fallback"]
exclude = ["aten.onnx"]
baseline = "empty.json"
severity = { size-condition = "error" }

[[models]]
files = "pyramid.onnx"
dims = { height = "32..64:4" }
shapes = { image = [1, 1, "height", -1] }
values = {}

[[models]]
files = ["annotated.onnx", "topk.onnx"]
target = "tensorrt-10.3"
device = "cpu"
ignore = ["size-condition"]
ignore-nodes = { "/decoder/*" = ["tensorrt-refused"] }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(HERE / "models.zip") as archive:
        archive.extractall(folder)
    for name in BASELINES:
        (folder / "linted" / name).write_bytes((HERE / name).read_bytes())
    return folder


@pytest.fixture(scope="module")
def today(folder):
    path = folder / "linted" / "today.json"
    onnxfit_command(
        "lint", path.parent, "--config", path.with_name("onnxfit.toml"), "--baseline", path, "--update-baseline"
    )
    return Baseline.read(path).models


@pytest.mark.parametrize("name", BASELINES)
def test_each_entry_of_a_stored_baseline_accepts_a_finding(name, folder, today):
    idle = [
        (model, entry)
        for model, entries in Baseline.read(folder / "linted" / name).models.items()
        for entry in entries
        if not any(entry.accepts(found.rule, found.operator, found.key) for found in today.get(model, ()))
    ]
    assert idle == []


def test_an_update_keeps_the_old_entries_of_files_that_did_not_run(folder):
    source, path = folder / "linted" / BASELINES[1], folder / "linted" / "updated.json"
    path.write_bytes(source.read_bytes())
    options = "--config", path.with_name("onnxfit.toml"), "--baseline", path
    first, second = (path.with_name(name) for name in ("b_aten.onnx", "load_p40_0.onnx"))
    onnxfit_command("lint", first, *options, "--update-baseline")
    old, new = json.loads(source.read_text()), json.loads(path.read_text())
    assert new["format"] == 2 and [entry["key"] for entry in new["models"].pop(first.name)] == [
        "aten::upsample_nearest2d"
    ]
    assert new["models"] == {name: entries for name, entries in old["models"].items() if name != first.name}
    assert report(first, second, *options)["findings"] == []


def fields(document, path=""):
    """The path and the type of each value in it that is not null."""
    if isinstance(document, dict):
        return {
            field for key, value in document.items() for field in {f"{path}.{key}", *fields(value, f"{path}.{key}")}
        }
    if isinstance(document, list):
        return {field for value in document for field in fields(value, f"{path}[]")}
    return set() if document is None else {f"{path}: {type(document).__name__}"}


@pytest.mark.parametrize("command", sorted(REPORTS.keys() - {"run"}))
def test_a_report_keeps_its_fields(command, folder, monkeypatch):
    monkeypatch.chdir(folder / "written")
    stored = REPORTS[command]
    document = json.loads(onnxfit_command(*command.split(), "--format", "json", status=stored["status"]).stdout)
    assert document["format"] == 1 and fields(stored["report"]) - fields(document) == set()


def test_the_report_of_a_run_keeps_its_fields(folder):
    document = onnxfit.run(folder / "written" / "warp.onnx", shapes={"x": [1, 1, 4, 4]}).to_dict()
    assert document["format"] == 1 and fields(REPORTS["run"]["report"]) - fields(document) == set()


def test_every_setting_of_the_configuration_still_opens(folder, monkeypatch):
    monkeypatch.chdir(folder / "written")
    Path("every_setting.toml").write_text(CONFIGURATION)
    Path("empty.json").write_text('{"format": 1, "models": {}}')
    found = report("aten.onnx", "pyramid.onnx", "topk.onnx", "--config", "every_setting.toml")["findings"]
    assert {(finding["file"], finding["rule"], finding["severity"]) for finding in found} == {
        ("pyramid.onnx", "shape-mismatch", "error"),
        ("pyramid.onnx", "size-condition", "error"),
        ("topk.onnx", "tensorrt-refused", "error"),
    }


def test_stored_assumptions_are_read(folder):
    path = folder / "written" / "ranged.onnx"
    verdicts = [onnxfit.check(path, dims={"H": height, "W": 8}).verdict for height in (16, 17)]
    assert verdicts == ["ok", "frozen"]


def test_a_repaired_call_is_not_repaired_again(folder):
    path = folder / "written" / "repaired.onnx"
    assert "onnxfit.call" in {entry.key for node in onnx.load(path).graph.node for entry in node.metadata_props}
    assert onnxfit.convert(path).changes == []


def test_layer_settings_keep_their_keys_and_values(folder):
    stored = onnx.load(folder / "written" / "annotated.onnx")
    again = onnxfit.convert(folder / "written" / "warp.onnx", target="tensorrt").model
    settings = [
        {(entry.key, entry.value) for node in proto.graph.node for entry in node.metadata_props}
        for proto in (stored, again)
    ]
    assert ("tensorrt.sample_mode", "kFILL") in settings[0] <= settings[1]
    assert onnxfit.convert(stored, target="tensorrt").changes == []


def test_an_expansion_without_a_record_is_still_recognised(folder):
    stored = onnx.load(folder / "written" / "expanded.onnx")
    assert "If" in operators(stored) and "If" not in operators(onnxfit.convert(stored, target="tensorrt").model)
