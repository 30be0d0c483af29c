"""Each fault is one finding, in words and with advice that fit it."""

import json

import onnxruntime
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model


def findings(proto, **sizes):
    return onnxfit.check(proto, **sizes).to_dict()["findings"]


def test_a_fault_of_many_nodes_is_one_finding(tmp_path):
    layers = " ".join(f"a{n} = Relu(p) b{n} = Add(a{n}, q)" for n in range(6))
    proto = model("float[2] p, float[3] q, float[4] r", f"{layers} y = Add(p, r)")
    repeated, other = findings(proto)
    assert repeated["details"][-4:] == [*(f"also node Add#{n} (Add)" for n in (3, 5, 7)), "and 2 more"]
    assert "2 and 4 differ" in other["message"]
    assert onnxfit_command("lint", saved(proto, tmp_path), status=1).stdout.count("error[shape-mismatch]") == 2


HELD = model("float[1,1,H,W] x, float[1,1,8,6] table", "y = Concat <axis=1> (x, table)")
RESAMPLED = model("float[1,1,H,W] x => float[1,1,H,W] y", "y = Resize(x, , , s)", constants="int64[4] s = {1,1,8,6}")


@pytest.mark.parametrize(
    "proto, words, operator, keys",
    [(HELD, "must be 8 and 6", "Concat", ["H == 8", "W == 6"]), (RESAMPLED, ", and axis 3", "Resize", ["H", "W"])],
)
def test_a_frozen_height_and_width_are_one_finding_that_a_baseline_lists_by_dim(tmp_path, proto, words, operator, keys):
    rule, path, baseline = "frozen-dynamic-dim", saved(proto, tmp_path), tmp_path / "baseline.json"
    (finding,) = (finding for finding in findings(proto) if finding["rule"] == rule)
    assert finding["message"].startswith("H and W are declared dynamic, but") and words in finding["message"]
    entries = [{"rule": rule, "operator": operator, "key": key, "node": f"{operator}#0"} for key in keys]
    for accepted, left in [(entries, 0), (entries[:1], 1)]:
        baseline.write_text(json.dumps({"format": 2, "models": {path.name: accepted}}))
        options = "--select", rule, "--baseline", baseline, "--fail-on", "warning"
        assert onnxfit_command("lint", path, *options, status=left).stdout.count(f"[{rule}]") == left


def test_an_empty_axis_is_not_compared_with_1():
    proto = model("float[S,1,3] x, float[1,6,3] w, float[1,6,2] r", "y = GRU <hidden_size=2> (x, w, r)")
    (finding,) = findings(proto, dims={"S": 0})
    assert finding["message"] == "the sequence must not be empty, but the size is 0 (axis 0)"
    assert finding["details"][0] == "0  from axis 0 of 'x'"


@pytest.mark.parametrize(
    "inputs, body",
    [
        ("float[1,1,8,8] x, float[2,4] rois, int64[2] index", "y = RoiAlign(x, rois, index)"),
        ("float[1,1,8,8] x", "y = GlobalLpPool(x)"),
        ("float[4] x", "y = RandomNormalLike(x)"),
    ],
)
def test_an_opset_that_has_the_kernel_is_advised(inputs, body):
    proto = model(inputs, body, 22)
    finding, *_ = findings(proto)
    assert "`onnxfit convert --opset 21`" in finding["help"]
    onnxruntime.InferenceSession(onnxfit.convert(proto, opset=21).model.SerializeToString())


@pytest.mark.parametrize(
    "proto, words",
    [
        (model("float[N] x", "y = Mod(x, x)"), "onnxruntime loads it, but a node fails whenever it runs"),
        (model("float[1,1,2,2,2,2] x", "y = GlobalMaxPool(x)"), "onnxruntime does not run it on the CPU"),
    ],
)
def test_a_model_that_loads_is_not_said_not_to(tmp_path, proto, words):
    onnxruntime.InferenceSession(proto.SerializeToString())
    status = int(onnxfit.check(proto).fails)
    assert words in onnxfit_command("check", saved(proto, tmp_path), status=status).stdout


def test_a_cause_that_two_rules_share_is_traced_once(tmp_path):
    body = "patches = Conv <strides=[4,4]> (x, w) flat = Flatten(patches) y, i = TopK(flat, k)"
    proto = model("float[1,1,H,W] x, float[1,1,1,1] w", body, constants="int64[1] k = {20}")
    text = onnxfit_command("check", saved(proto, tmp_path)).stdout
    assert text.count("derived from axes 2 and 3 of 'x'") == 1 and "TopK#2 (TopK), as above" in text
