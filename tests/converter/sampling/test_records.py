"""An expansion carries its call, which is believed only while the nodes are as they were."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from converter.graph.editor import Editor
from converter.pipelines import convert
from converter.sampling.records import KEY, recorded_call
from shapeinf.graph.nodes import nested_nodes, subgraphs
from tests.support.graphs import model, operators, run
from tests.support.pytorch import assert_same, noise

IMAGE = {"input": ["N", 3, "H", "W"]}
CALLS = [
    ("interpolate", IMAGE, {"size": (20, 23)}),
    ("interpolate", IMAGE, {"size": ("W", "H"), "mode": "nearest-exact"}),
    ("interpolate", IMAGE, {"size": (20, 23), "dtype": "uint8"}),
    ("interpolate", IMAGE, {"scale_factor": (1.1, 0.35), "mode": "bicubic"}),
    ("interpolate", {"input": [1, 3, 9, 9]}, {"size": (5, 7), "mode": "area"}),
    ("grid_sample", {**IMAGE, "grid": ["N", 4, 5, 2]}, {"mode": "bicubic", "padding_mode": "border", "opset": 13}),
    ("pad", IMAGE, {"pad": (1, 2, 0, 1), "mode": "circular", "opset": 13}),
    ("affine_grid", {"input": [1, 2, 3]}, {"size": (1, 1, 4, 5), "align_corners": True, "opset": 13}),
]


def read(proto):
    last = Editor(proto).inference.graph.producer(proto.graph.output[0].name)
    return (recorded := recorded_call(last)) and recorded.call


def nearest():
    return onnxfit.make("interpolate", IMAGE, size=(20, 23))


def graphs(proto):
    return [proto.graph, *(graph for node in nested_nodes(proto.graph.node) for _, graph in subgraphs(node))]


def stored(proto):
    return next(entry for entry in proto.graph.node[-1].metadata_props if entry.key == KEY)


@pytest.mark.parametrize(("function", "shapes", "arguments"), CALLS, ids=str)
def test_the_call_is_read_back(function, shapes, arguments):
    made = onnxfit.make(function, shapes, **arguments)
    assert str(read(made)) == made.graph.doc_string


@pytest.mark.parametrize(("function", "shapes", "arguments"), CALLS, ids=str)
def test_convert_needs_no_recogniser_and_keeps_the_opset(function, shapes, arguments, monkeypatch):
    monkeypatch.setattr(convert, "expanded_call", lambda site: None)
    made = onnxfit.make(function, shapes, **arguments)
    converted = onnxfit.convert(made, target="tensorrt").model
    direct = onnxfit.make(function, shapes, target="tensorrt", **{"opset": made.opset_import[0].version, **arguments})
    assert (operators(converted), converted.opset_import) == (operators(direct), made.opset_import)
    assert onnxfit.convert(converted, target="tensorrt").model == converted


@pytest.mark.parametrize("size", ["size = Identity(fed)", "size = Shape<start=2>(like)"])
def test_a_size_that_is_computed_is_found_again(size, monkeypatch):
    monkeypatch.setattr(convert, "expanded_call", lambda site: None)
    body = f'{size} y = org.pytorch.aten.ATen <operator="upsample_nearest2d"> (x, size)'
    signature = "float[1,1,H,W] x, int64[2] fed, float[1,1,A,B] like => float[1,1,?,?] y"
    expanded = onnxfit.convert(model(signature, body, org_pytorch_aten=1)).model
    converted = onnxfit.convert(expanded, target="tensorrt").model
    feeds = {"x": noise((1, 1, 26, 9)), "fed": np.array([22, 5]), "like": noise((1, 1, 22, 5))}
    assert "If" in operators(expanded) and "If" not in operators(converted)
    assert_same(run(converted, **feeds)[0], run(expanded, **feeds)[0])


def test_it_survives_new_names_and_constants_that_become_initializers():
    proto = nearest()
    for graph in graphs(proto):
        for node in graph.node:
            node.input[:] = [name and f"new/{name}" for name in node.input]
            node.output[:] = [f"new/{name}" for name in node.output]
        for declared in (*graph.input, *graph.output, *graph.value_info):
            declared.name = f"new/{declared.name}"
    for node in [node for node in proto.graph.node if node.op_type == "Constant"]:
        proto.graph.initializer.append(
            numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t), node.output[0])
        )
        proto.graph.node.remove(node)
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    assert (read(proto).input.name, read(proto).size) == ("new/input", (20, 23))


def test_a_change_to_any_node_voids_it():
    for place, _ in enumerate(nested_nodes(nearest().graph.node)):
        proto = nearest()
        node = list(nested_nodes(proto.graph.node))[place]
        if node.op_type == "Constant":
            values = numpy_helper.to_array(node.attribute[0].t)
            node.attribute[0].t.CopyFrom(numpy_helper.from_array(np.asarray(values + 1, values.dtype)))
        else:
            node.attribute.add(name="__edited", i=1, type=2)
        assert read(proto) is None, node


def test_an_edited_expansion_keeps_its_values_for_another_target():
    proto = onnxfit.make("pad", IMAGE, pad=(1, 2, 0, 1), mode="circular", opset=13)
    last = next(node for node in reversed(proto.graph.node) if len(set(node.input)) > 1 and node.op_type == "Concat")
    last.input[:] = last.input[::-1]
    x = noise((1, 3, 5, 6))
    assert read(proto) is None
    assert_same(run(onnxfit.convert(proto, target="tensorrt").model, input=x)[0], run(proto, input=x)[0])


def test_a_size_that_the_nodes_rely_on_must_stay():
    proto = onnxfit.make("interpolate", {"input": [1, 3, 9, 9]}, size=(5, 7), mode="area")
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "H"
    assert read(proto) is None


@pytest.mark.parametrize(
    "damage", [{"format": 2}, {"function": "eval"}, {"reads": None}, {"arguments": []}, {"dtype": "float16"}], ids=str
)
def test_an_edited_record_is_ignored(damage):
    proto = nearest()
    stored(proto).value = json.dumps(json.loads(stored(proto).value) | damage)
    assert read(proto) is None


@pytest.mark.parametrize("text", ["", "[", "[]", "1", "[" * 100_000], ids=lambda text: text[:5])
def test_without_a_readable_record_the_form_is_still_recognised(text):
    proto = nearest()
    stored(proto).value = text
    assert "If" in operators(proto) and "If" not in operators(onnxfit.convert(proto, target="tensorrt").model)


def test_an_inexact_lowering_stores_nothing():
    with pytest.warns(onnxfit.InexactWarning):
        made = onnxfit.make("interpolate", IMAGE, size=("W", "H"), native=True)
    assert not any(entry.key == KEY for node in made.graph.node for entry in node.metadata_props)
