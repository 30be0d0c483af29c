"""`[[models]]` tables that match no file."""

import json
from pathlib import Path

import pytest

from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.lint import report

RULE = "unmatched-models-table"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("nets/new.onnx", "skipped/kept.onnx", ".cache/hidden.onnx", "nets/text.json"):
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        saved(model("float[n] x => float[n] y", "y = Relu(x)"), path.parent, path.name)
    monkeypatch.chdir(tmp_path / "project")


def configure(files="old.onnx", settings=""):
    table = f'[[models]]\nfiles = {json.dumps(files)}\ndims = {{ n = "1..8" }}\n'
    Path("onnxfit.toml").write_text(f'exclude = ["skipped"]\n{settings}\n{table}')


@pytest.mark.parametrize("files", ["old.onnx", "nets/old*", "gone/*.onnx", ["a.onnx", "b.onnx"], "hidden.onnx"])
def test_a_table_for_no_file_is_an_error_in_the_configuration(files):
    configure(files)
    (finding,) = report(".", status=1)["findings"]
    assert (finding["file"], finding["rule"], finding["severity"]) == ("onnxfit.toml", RULE, "error")


@pytest.mark.parametrize("files", ["new.onnx", "nets", ["old.onnx", "n*"], "kept.onnx", ".cache/*", "nets/text.json"])
def test_a_table_for_any_model_is_none(files):
    configure(files)
    assert onnxfit_command("lint", ".").stdout == "no findings in 1 file\n"


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "junit"])
def test_every_format_reports_it(form):
    configure()
    output = onnxfit_command("lint", ".", "--format", form, status=1).stdout
    assert all(part in output for part in (RULE, "onnxfit.toml", "old.onnx"))


@pytest.mark.parametrize("path, status", [("nets", 0), ("nets/new.onnx", 0), ("..", 1), ("../project", 1)])
def test_only_a_search_of_the_whole_folder_can_tell(path, status):
    configure()
    assert len(report(path, status=status)["findings"]) == status


@pytest.mark.parametrize("settings", [f'ignore = ["{RULE}"]', f'severity = {{ {RULE} = "warning" }}'])
def test_it_is_configured_like_any_rule(settings):
    configure(settings=settings)
    assert (RULE in onnxfit_command("lint", ".").stdout) == ("severity" in settings)


def test_a_baseline_accepts_it_until_it_is_fixed():
    configure(settings='baseline = "accepted.json"')
    onnxfit_command("lint", ".", "--update-baseline")
    assert "1 accepted" in onnxfit_command("lint", ".").stdout
    configure("new.onnx", 'baseline = "accepted.json"')
    onnxfit_command("lint", ".", "--update-baseline")
    assert json.loads(Path("accepted.json").read_text())["models"] == {}
