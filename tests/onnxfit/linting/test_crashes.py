"""A rule that raises is reported, never passes, and costs no other finding."""

import json
from dataclasses import replace

import pytest

from onnxfit.rules.catalogue import LINT_RULES
from shapeinf.rules import reshaping
from tests.onnxfit.test_mutations import MODELS, statuses
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.lint import IMAGE, aten_nearest, report, rules_of

FLATTENED = model("float[N,6] x => float[?] y", "y = Reshape(x, s)", constants="int64[1] s = {-1}")


def crash(*_):
    raise KeyError("boom")


@pytest.fixture
def broken_lint_rule(monkeypatch):
    monkeypatch.setitem(LINT_RULES, "bad-dim-name", replace(LINT_RULES["bad-dim-name"], check=crash))


@pytest.fixture
def broken_shape_rule(monkeypatch):
    monkeypatch.setattr(reshaping, "_without_shared", crash)


@pytest.fixture(params=["broken_lint_rule", "broken_shape_rule"])
def broken_rule(request):
    request.getfixturevalue(request.param)


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "junit"])
def test_every_format_shows_a_crash(form, broken_rule, tmp_path):
    result = onnxfit_command("lint", saved(FLATTENED, tmp_path), "--format", form, status=2)
    assert "crashed (KeyError: 'boom')" in (result.output if form == "text" else result.stdout)


def test_a_complaint_of_the_checker_hides_neither_a_crash_nor_a_real_error(broken_lint_rule, tmp_path):
    proto = model("float[N,3] x, float[N,4] z => float[?,?] y", "a = Relu <slope=1> (x) y = Add(x, z)")
    document = report(saved(proto, tmp_path), status=2)
    assert {"invalid-model", "shape-mismatch"} <= set(rules_of(document["findings"]))
    assert "the lint rule bad-dim-name crashed" in document["failures"][0]["message"]


def test_what_a_rule_found_before_it_crashed_is_kept(monkeypatch, tmp_path):
    def finds_then_crashes(subject):
        yield LINT_RULES["bad-dim-name"].finding(None, "found", "none", key="found")
        crash()

    monkeypatch.setitem(LINT_RULES, "bad-dim-name", replace(LINT_RULES["bad-dim-name"], check=finds_then_crashes))
    assert rules_of(report(saved(FLATTENED, tmp_path), status=2)["findings"]) == ["bad-dim-name"]


def test_a_crash_leaves_the_model_and_the_baseline_alone(broken_lint_rule, tmp_path):
    path, baseline = saved(aten_nearest(), tmp_path), tmp_path / "accepted.json"
    before = path.read_bytes()
    assert "nothing in it was fixed" in onnxfit_command("lint", path, "--fix", status=2).stderr
    onnxfit_command("lint", path, "--baseline", baseline, "--update-baseline", status=2)
    assert (path.read_bytes(), json.loads(baseline.read_text())["models"]) == (before, {})


def test_a_fix_whose_result_crashes_a_rule_is_not_written(monkeypatch, tmp_path):
    def crashes_on_resize(subject):
        return crash() if subject.analysis.inference.sites("Resize") else ()

    monkeypatch.setitem(LINT_RULES, "bad-dim-name", replace(LINT_RULES["bad-dim-name"], check=crashes_on_resize))
    path = saved(aten_nearest(), tmp_path)
    before = path.read_bytes()
    assert rules_of(report(path, "--fix", status=2)["findings"]) == ["unportable-node"]
    assert path.read_bytes() == before


def test_sizes_that_do_not_suit_a_model_cost_no_finding(tmp_path):
    (tmp_path / "onnxfit.toml").write_text('[[models]]\nfiles = "*.onnx"\ndims.depth = 2')
    document = report(saved(model(IMAGE, "y = Relu <slope=1> (x)"), tmp_path), status=2)
    assert "invalid-model" in rules_of(document["findings"])
    assert "no input dim 'depth'" in document["failures"][0]["message"]


@pytest.mark.parametrize(("extra", "verdict"), [("", "unknown"), ("b = Concat <axis=0> (x, s)", "error")])
def test_check_shows_a_crashed_shape_rule_also_beside_an_error(extra, verdict, broken_shape_rule, tmp_path):
    proto = model("float[N,6] x => float[?] y", f"{extra} y = Reshape(x, s)", constants="int64[1] s = {-1}")
    result = onnxfit_command("check", saved(proto, tmp_path), "--format", "json", status=int(verdict == "error"))
    document = json.loads(result.stdout)
    assert (document["verdict"], "crashed-rule" in rules_of(document["findings"])) == (verdict, True)


def test_the_mutation_test_fails_on_a_crash(broken_rule, tmp_path):
    with pytest.raises(AssertionError, match="boom"):
        list(statuses(MODELS[0], tmp_path))
