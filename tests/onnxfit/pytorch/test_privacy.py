"""Neither a stripped model nor an HTML report holds a folder, a line of code or a comment."""

import json
from unittest.mock import ANY

import onnx
import pytest
from onnx import helper

from converter.sampling.labels import TRACE_KEY, ends_in_adaptive_pool
from converter.sampling.readers.fx_records import RECORD_KEY, record_of
from onnxfit import assumptions
from onnxfit.findings import source_of
from onnxfit.pytorch.privacy import strip_source
from tests.support import graphs
from tests.support.command import onnxfit_command
from tests.support.lint import wrongly_exported

FOLDERS = ["/srv/secret/", "C:\\secret\\"]


def trace(folder, code="y = secret(x)  # secret"):
    inner = f'File "{folder}torch{folder[-1]}functional.py", line 7, in relu\n    {code}'
    return f'File "{folder}net.py", line 12, in forward\n    {code}\n  {inner}'


def assume_tall(model, folder):
    holds = ["<=", ["dim", "x", 1], ["dim", "x", 0]]
    record = {"holds": holds, "cause": "tracing", "source": f"{folder}net.py:30", "code": "if secret:"}
    helper.set_model_props(model, {assumptions.KEY: json.dumps({"format": 1, "assumptions": [record]})})


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_part_is_stripped(folder):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[H,W] x, bool c) => (float[H,W] y) <float[1] w = {1}, float[H,W] t> {
            t = local.f(x)
            y = If(c) <then_branch = a () => (float[H,W] p) {p = Add(t, w)},
                       else_branch = b () => (float[H,W] q) {q = Constant <value = float[1,1] {1}> ()}>
        }
        <domain: "local", opset_import: ["": 18]> f (a) => (b) {b = Relu(a)}"""
    )
    graph, function = model.graph, model.functions[0]
    branches = [attribute.g for attribute in graph.node[1].attribute]
    nodes = [*graph.node, *function.node, *(branch.node[0] for branch in branches)]
    values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer, nodes[-1].attribute[0].t]
    assume_tall(model, folder)
    for part in (model, graph, function, *branches, *nodes, *values):
        part.doc_string = "secret"
        part.metadata_props.add(key="unknown", value="secret")
    for node in nodes:
        node.metadata_props.add(key=TRACE_KEY, value=trace(folder))
        node.metadata_props.add(key="pkg.torch.onnx.class_hierarchy", value=repr([f"{folder}net.py.Net"]))
        node.metadata_props.add(
            key=RECORD_KEY, value="%a : [n] = call_function[target=f](args = (a secret,), kwargs = {})"
        )
    strip_source(model)
    assert b"secret" not in model.SerializeToString()
    assert {source_of(node) for node in nodes} == {"net.py:12"}
    assert json.loads(model.metadata_props[0].value)["assumptions"][0]["source"] == "net.py:30"


def test_the_record_of_a_call_stays():
    model = wrongly_exported()
    strip_source(model)
    assert record_of(model.graph.node[-1]).aten_name == "upsample_nearest2d"


@pytest.mark.parametrize(("code", "is_adaptive"), [("F.adaptive_max_pool2d(secret, 2)", True), ("secret(x)", False)])
def test_a_pool_still_says_whether_it_was_adaptive(code, is_adaptive):
    model = graphs.model("float[1,1,4,4] x => float[1,1,3,3] y", "y = MaxPool <kernel_shape=[2,2]> (x)")
    helper.set_metadata_props(model.graph.node[0], {TRACE_KEY: trace(FOLDERS[0], code)})
    strip_source(model)
    assert b"secret" not in model.SerializeToString()
    assert ends_in_adaptive_pool(model.graph.node[0].metadata_props[0].value) == is_adaptive


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize(("shape", "shown"), [("4,3", "net.py:12"), ("4,4", "tracing assumed it")])
def test_the_html_report_repeats_no_source(folder, shape, shown, tmp_path):
    model = graphs.model("float[H,W] x, float[4,W] z => float[H,W] y", "y = MatMul(x, z)")
    helper.set_metadata_props(model.graph.node[0], {TRACE_KEY: trace(folder)})
    assume_tall(model, folder)
    onnx.save(model, tmp_path / "model.onnx")
    sizes = ["--shape", f"x={shape}"] * (shape == "4,3")
    onnxfit_command("check", tmp_path / "model.onnx", *sizes, "--report", tmp_path / "page.html", status=ANY)
    page = (tmp_path / "page.html").read_text()
    assert shown in page
    assert "secret" not in page
