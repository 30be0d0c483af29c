import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model

ROOT = Path(__file__).parents[3]


def dense(batch="N", scale=1.0, activation="Relu", opset=19, hidden=32):
    body = f"h = MatMul(x, w) a = {activation}(h) y = ReduceMax(a, axes)"
    proto = model(f"float[{batch},16] x => float[{batch},1] y", body, opset, constants="int64[1] axes = {1}")
    weights = np.random.default_rng(0).normal(size=(16, hidden)) * scale
    proto.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), "w"))
    return proto


def pair(folder, new):
    return saved(dense(), folder, "old.onnx"), saved(new, folder, "new.onnx")


def test_the_facts():
    report = onnxfit.diff(dense(), dense(activation="Gelu", opset=20, hidden=64)).to_dict()
    assert (report["verdict"], report["new_operators"], report["gone_operators"]) == ("compatible", ["Gelu"], ["Relu"])
    facts = [[report[side][key] for key in ("opsets", "macs", "weight_bytes")] for side in ("old", "new")]
    assert facts == [[{"ai.onnx": 19}, 512, 2056], [{"ai.onnx": 20}, 1024, 4104]]


def test_costs_are_at_a_size_that_both_run():
    report = onnxfit.diff(dense(), dense(batch=4)).to_dict()
    assert report["old"]["cost_at"] == report["new"]["cost_at"] == {"x": [4, 16]}
    assert report["old"]["macs"] == report["new"]["macs"] == 2048


def test_only_compatible_exits_0(tmp_path):
    old, new = pair(tmp_path, dense(batch=1))
    assert "breaking: x = [2, 16] no longer runs" in onnxfit_command("diff", old, new, status=1).stdout
    document = json.loads(onnxfit_command("diff", new, old, "--format", "json").stdout)
    assert document == onnxfit.diff(new, old).to_dict()
    assert (document["format"], document["lost_size"], document["gained_size"]) == (1, None, {"x": [2, 16]})
    assert "cannot read" in onnxfit_command("diff", old, tmp_path / "none.onnx", status=2).stderr
    assert "tensorflow" in onnxfit_command("diff", old, new, "--target", "tensorflow", status=2).stderr


def test_findings_are_for_the_configured_target(tmp_path):
    def padded(mode):
        body = f'y = Pad <mode="{mode}"> (x, pads)'
        return model("float[1,8] x => float[1,10] y", body, constants="int64[4] pads = {0,1,0,1}")

    old, new = saved(padded("edge"), tmp_path, "old.onnx"), saved(padded("wrap"), tmp_path, "new.onnx")
    assert not onnxfit.diff(old, new).to_dict()["new_findings"]
    (tmp_path / "onnxfit.toml").write_text('target = "openvino"')
    assert ["wrap" in finding["message"] for finding in onnxfit.diff(old, new).to_dict()["new_findings"]] == [True]
    assert len(onnxfit.diff(new, old).to_dict()["gone_findings"]) == 1
    assert not onnxfit.diff(new, new).to_dict()["new_findings"]


def test_a_pipe_on_either_side_and_moved_values(tmp_path):
    old, new = pair(tmp_path, dense(scale=1.5))
    for piped, arguments in ((old, ["/dev/stdin", new]), (new, [old, "/dev/stdin"])):
        command = [sys.executable, "-m", "onnxfit", "diff", *arguments, "--verify"]
        output = subprocess.run(command, input=piped.read_bytes(), capture_output=True, check=True).stdout.decode()
        assert re.search(r"output y +largest error [1-9].*cosine 1\n", output)


def test_only_verify_needs_the_weights(tmp_path):
    old, new = pair(tmp_path, dense())
    onnx.save(dense(), new, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    assert onnxfit.diff(old, new).verdict == "compatible"
    assert "not compared" in onnxfit_command("diff", old, new, "--verify").stdout


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_name_stays_text(tmp_path, form):
    new = dense()
    new.graph.output[0].name = new.graph.node[-1].output[0] = "<b>[a](http://b)|`c`\n::error::\x1b[2J @d"
    output = onnxfit_command("diff", *pair(tmp_path, new), "--format", form, status=1).stdout
    assert "\x1b" not in output
    assert "\n::" not in output
    assert form == "text" or (r"\<b\>\[a\](http\://b)\|\`c\`" in output and "@d" not in output)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "models")
    return git(folder, "rev-parse", "HEAD")


def test_the_action_compares_the_changed_models_of_a_shallow_checkout(tmp_path):
    origin, checkout, summary = tmp_path / "origin", tmp_path / "checkout", tmp_path / "summary.md"
    (models := origin / "my models").mkdir(parents=True)
    git(origin, "init")
    for hidden, name in enumerate(["same", "pinned", "old name"], 32):
        saved(dense(hidden=hidden), models, f"{name}.onnx")
    onnx.save(dense(), models / "trained.onnx", save_as_external_data=True, location="old.bin")
    saved(dense(), origin, "elsewhere.onnx")
    base = commit(origin)
    saved(dense(batch=1, hidden=33), models, "pinned.onnx")
    onnx.save(dense(scale=1.5), models / "trained.onnx", save_as_external_data=True, location="new.bin")
    (models / "old.bin").unlink()
    (models / "old name.onnx").rename(models / "new name.onnx")
    saved(model("float[1] a", "b = Abs(a)"), models, "added.onnx")
    saved(dense(batch=1), origin, "elsewhere.onnx")
    commit(origin)
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), checkout)

    settings = {"BASE": base, "MODELS": "'my models'", "OPTIONS": "--verify", "GITHUB_STEP_SUMMARY": str(summary)}
    settings["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = [sys.executable, ROOT / "tools" / "diff_changed_models.py"]
    assert subprocess.run(script, cwd=checkout, env=os.environ | settings, check=False).returncode == 1
    assert [line for line in summary.read_text().splitlines() if line.startswith("#")] == [
        "### my models/added.onnx: added",
        "### my models/new name.onnx: compatible",
        "### my models/pinned.onnx: breaking",
        "### my models/trained.onnx: compatible",
    ]
    assert re.search(r"trained.*output y: largest error [1-9]", summary.read_text(), re.DOTALL)
