"""The configuration and the baseline, also as editors and other systems save them."""

import json
from pathlib import Path

import pytest

from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.lint import IMAGE, aten_nearest, findings, named, report, rules_of, warp
from tests.support.networks import pyramid

CONFIG = """
target = "tensorrt"
fail-on = "warning"
exclude = ["old/"]

[severity]
tensorrt-misread = "note"

[[models]]
files = "nets/unet*.onnx"
dims = { height = "32..64:8" }

[[models]]
files = ["cpu"]
target = "onnxruntime"
"""
FOUND = [("nets/unet.onnx", "size-condition", "warning"), ("nets/warp.onnx", "tensorrt-misread", "note")]


@pytest.fixture
def project(tmp_path, monkeypatch):
    misread = warp('mode="linear"', 20)
    files = {
        "nets/unet.onnx": pyramid(),
        "nets/warp.onnx": misread,
        "cpu/a/warp.onnx": misread,
        "old/a.onnx": aten_nearest(),
    }
    for name, proto in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        saved(proto, tmp_path, name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def seen(*arguments, status=1):
    return [(each["file"], each["rule"], each["severity"]) for each in report(*arguments, status=status)["findings"]]


def in_pyproject(text):
    return "[tool.onnxfit]" + text.replace("[severity", "[tool.onnxfit.severity").replace("[[", "[[tool.onnxfit.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("onnxfit.toml", CONFIG),
        ("pyproject.toml", f'[project]\nname = "x"\n{in_pyproject(CONFIG)}'),
        ("onnxfit.toml", in_pyproject(CONFIG)),
        ("onnxfit.toml", "\ufeff" + CONFIG.replace("\n", "\r\n")),
        ("onnxfit.toml", CONFIG.replace("fail-on", "Fail_On").replace("tensorrt", "TensorRT").replace("note", "NOTE ")),
        ("onnxfit.toml", CONFIG.replace('"nets/unet*.onnx"', "'.\\nets\\unet*.onnx'")),
        ("onnxfit.toml", CONFIG.replace("nets/unet", "**/nets/**/unet")),
        ("onnxfit.toml", CONFIG.replace("nets/unet", "unet")),
        ("onnxfit.toml", CONFIG.replace('dims = { height = "32..64:8" }', 'shapes.image = ["N", 1, 64, -1]')),
        ("onnxfit.toml", CONFIG.replace('dims = { height = "32..64:8" }', 'shapes.image = "1x1x64x?"')),
    ],
)
def test_forms_of_one_configuration(name, text, project):
    (project / name).write_bytes(text.encode())
    assert seen(".") == FOUND


def test_the_configuration_is_found_above_the_models_or_the_working_folder(project, tmp_path_factory, monkeypatch):
    (project / "onnxfit.toml").write_text(CONFIG)
    (project / "nets" / "pyproject.toml").write_text("[project]")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    outside = saved(warp('mode="linear"', 20), elsewhere)
    assert rules_of(report(outside)["findings"]) == ["tensorrt-misread"]
    monkeypatch.chdir(elsewhere)
    assert [each[1:] for each in seen(project / "nets")] == [each[1:] for each in FOUND]
    assert report(outside)["findings"] == []
    assert report(outside, "--config", project / "onnxfit.toml")["findings"]


def test_options_win_over_the_file(project):
    (project / "onnxfit.toml").write_text('ignore = "size-condition"' + CONFIG)
    assert seen("nets", "--fail-on", "note") == FOUND[1:]
    assert seen("nets", "--select", "size-condition, bad-dim-name") == FOUND[:1]
    assert seen("nets", "--ignore", "tensorrt-misread", status=0) == []
    assert seen("cpu", "--target", "tensorrt", status=0) == [("cpu/a/warp.onnx", "tensorrt-misread", "note")]


@pytest.mark.parametrize(
    ("setting", "left"),
    [
        ('ignore = ["unportable-node"]', []),
        ('ignore-nodes = ["/head[0]/*"]', ["/tail_1"]),
        ('ignore-nodes = { "*_1" = ["unportable-node"], "*_0" = ["bad-dim-name"] }', ["/head[0]/a_0"]),
    ],
)
def test_ignoring_in_some_models(setting, left, tmp_path):
    proto = model(IMAGE, "a = mmcv.A(x) y = mmcv.A(a)", mmcv=1)
    proto.graph.node[0].name, proto.graph.node[1].name = "/head[0]/a_0", "/tail_1"
    assert [each["node"] for each in findings(proto, tmp_path, config=f'[[models]]\nfiles = "*"\n{setting}')] == left
    assert len(findings(proto, tmp_path, config=f'[[models]]\nfiles = "other.onnx"\n{setting}')) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('taget = "tensorrt"', "'taget' is not a key here; did you mean 'target'?"),
        ('target = "metal"', "target: 'metal' is not a target"),
        ("target = 10", "target: 10 is not a string"),
        ('fail-on = "warning"\nfail_on = "error"', "'fail-on' is given twice"),
        ('ignore = ["size-conditions"]', "ignore: 'size-conditions' is not a rule; did you mean 'size-condition'?"),
        ('severity.bad-dim-name = "off"', "severity.bad-dim-name: 'off' is not a severity; choose from error,"),
        ('[models]\nfiles = "*"', "write each entry as [[models]]"),
        ("[[models]]\ndims.H = 1", "models.1: it needs `files`"),
        ('[[models]]\nfiles = "*"\ndim.H = 1', "models.1: 'dim' is not a key here; did you mean 'dims'?"),
        ('[[models]]\nfiles = "*"\ndims.H = [32, 64]', "models.1.dims.H: '[32, 64]' is not a size or a range"),
        ('[[models]]\nfiles = "*"\ndims.H = "64..32"', "models.1.dims.H: the range for '64..32' is empty"),
        ('[[models]]\nfiles = "*"\ndims.depth = 1', "has no input dim 'depth'; its dynamic dims are N, H, W"),
        ('[[models]]\nfiles = "*"\nshapes = "1x1x8x8"', "models.1.shapes: '1x1x8x8' is not a table"),
        ("target = tensorrt", "not valid TOML"),
        ('baseline = "absent.json"', "absent.json: No such file"),
        ("ignore = []".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_configuration_gets_one_message(text, message, tmp_path):
    (tmp_path / "onnxfit.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = onnxfit_command("lint", saved(model(IMAGE, "y = Relu(x)"), tmp_path), status=2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--select", "shape"], "'shape' is not a rule"),
        (["--target", "metal"], "'metal' is not a target"),
        (["--device", "cdua"], "did you mean 'cuda'"),
        (["--update-baseline"], "needs --baseline"),
        (["--unsafe-fixes"], "needs --fix"),
        (["--diff", "--format", "json"], "takes neither"),
    ],
)
def test_bad_options(options, message, project):
    assert message in onnxfit_command("lint", ".", *options, status=2).stderr


def export(folder, prefix, foreign=2, levels=3):
    """A network with size conditions, a false output shape and some foreign nodes, under new names."""
    proto = pyramid(levels)
    proto.opset_import.add(domain="mmcv", version=1)
    for number in range(foreign):
        proto.graph.node.add(op_type="A", domain="mmcv", input=["image"], output=[f"{prefix}{number}"])
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    return saved(named(proto, prefix), folder)


def test_a_baseline_survives_new_node_names_and_shows_what_is_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baseline = ("--baseline", tmp_path / "ci" / "accepted.json")
    result = onnxfit_command("lint", export(tmp_path, "old"), *baseline, "--update-baseline")
    assert result.stdout == "no findings in 1 file; 4 accepted by the baseline\n"
    export(tmp_path, "new")
    assert report("model.onnx", *baseline)["findings"] == []
    assert [each["node"] for each in report(export(tmp_path, "old", 3), *baseline)["findings"]] == ["old_12"]
    assert rules_of(report(export(tmp_path, "new", levels=4), *baseline)["findings"]) == ["size-condition"]
    assert len(report(saved(aten_nearest(), tmp_path, "other.onnx"), *baseline)["findings"]) == 1


def test_an_update_keeps_the_files_and_rules_that_did_not_run(project):
    (project / "onnxfit.toml").write_text('baseline = "accepted.json"')
    onnxfit_command("lint", ".", "--target", "tensorrt", "--update-baseline")
    path = project / "accepted.json"
    first = path.read_text()
    onnxfit_command("lint", "nets", "--update-baseline")
    assert path.read_text() == first
    saved(warp(), project, "old/a.onnx")
    onnxfit_command("lint", "old", "--target", "tensorrt", "--update-baseline")
    assert list(json.loads(path.read_text())["models"]) == ["cpu/a/warp.onnx", "nets/unet.onnx", "nets/warp.onnx"]
    path.write_bytes(("\ufeff" + first.replace("\n", "\r\n")).encode())
    assert report(".", "--target", "tensorrt")["findings"] == []


def test_accepted_findings_are_not_fixed(project):
    before = (project / "old/a.onnx").read_bytes()
    onnxfit_command("lint", "old", "--baseline", "b.json", "--update-baseline")
    onnxfit_command("lint", "old", "--baseline", "b.json", "--fix")
    assert (project / "old/a.onnx").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 3}', "has format 3"),
        ('{"format": 1, "findings": []}', "not a baseline"),
        ('{"format": 1, "models": {"a": [{"rule": []}]}}', "not a baseline"),
        ("[]", "not a baseline"),
        ("<<<<<<< HEAD", "not valid JSON"),
    ],
)
def test_a_file_that_is_no_baseline_is_not_overwritten(text, message, project):
    (project / "b.json").write_text(text)
    assert message in onnxfit_command("lint", ".", "--baseline", "b.json", "--update-baseline", status=2).stderr
    assert (project / "b.json").read_text() == text


def test_the_manuals_configuration_proves_its_sizes(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "linting.md").read_text()
    (tmp_path / "onnxfit.toml").write_text(manual.split("```toml")[1].split("```")[0])
    assert "size-condition" in rules_of(report(saved(pyramid(), tmp_path, "other.onnx"))["findings"])
    assert "size-condition" not in rules_of(report(saved(pyramid(), tmp_path, "unet.onnx"))["findings"])
