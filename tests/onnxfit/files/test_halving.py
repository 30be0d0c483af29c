"""`convert --dtype float16` on weights that lie in files."""

import json
import tempfile
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxfit
from onnxfit.errors import FileError
from onnxfit.files.halving import WeightsInFiles
from tests.support.command import onnxfit_command
from tests.support.graphs import model

HALF = ("--dtype", "float16")
LAYOUTS = {
    "inline": {},
    "one file": {"save_as_external_data": True, "location": "w.data", "size_threshold": 99, "convert_attribute": True},
    "a file each": {"save_as_external_data": True, "all_tensors_to_one_file": False},
}


def network(width=48):
    """With raw data, float data, a Constant, a tensor that float16 cannot hold, and integers."""
    nodes = "h = MatMul(x, a) i = MatMul(h, b) j = MatMul(i, c) k = Reshape(j, shape) y = Mul(k, huge)"
    proto, random = model(f"float[N,{width}] x", nodes), np.random.default_rng(0)
    a, b, c = random.normal(0, width**-0.5, (3, width, width)).astype(np.float32)
    arrays = {"a": a, "shape": np.array([-1, 1, width]), "huge": np.full((width, width), 1e6, np.float32)}
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    proto.graph.initializer.append(helper.make_tensor("b", TensorProto.FLOAT, b.shape, b))
    proto.graph.node.insert(0, helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(c, "c")))
    return proto


def tensors(proto):
    constants = (attribute.t for node in proto.graph.node if node.op_type == "Constant" for attribute in node.attribute)
    return {tensor.name: tensor for tensor in (*proto.graph.initializer, *constants)}


def contents(proto):
    return {
        name: (tensor.data_type, numpy_helper.to_array(tensor).tobytes()) for name, tensor in tensors(proto).items()
    }


def external(path):
    return {name for name, tensor in tensors(onnx.load(path, load_external_data=False)).items() if tensor.data_location}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def in_memory():
    conversion = onnxfit.convert(network(), dtype="float16")
    halves = {name for name, tensor in tensors(conversion.model).items() if tensor.data_type == TensorProto.FLOAT16}
    assert halves == {"a", "b", "c"}
    return conversion


@pytest.fixture(params=LAYOUTS)
def source(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("shapeinf.graph.storage._BLOCK", 1024)
    onnx.save(network(), path := tmp_path / "model.onnx", **LAYOUTS[request.param])
    return path


@pytest.mark.parametrize("name", ["half.onnx", "elsewhere/half.onnx", "model.onnx"])
def test_a_file_gives_what_a_proto_gives_and_keeps_its_layout(source, name, in_memory):
    before, were_external, output = files_in(source.parent), external(source), source.parent / name
    report = json.loads(onnxfit_command("convert", source, *HALF, "-o", output, "--format", "json").stdout)
    assert report["float16"]["error"] == in_memory.to_dict()["float16"]["error"] > 0
    assert external(output) == were_external
    before.pop(output, None)
    assert before.items() <= files_in(source.parent).items()
    assert not list(source.parent.rglob("*onnxfit-*"))
    assert contents(onnx.load(output)) == contents(in_memory.model)


def test_the_result_does_not_need_the_sources_files(source, in_memory):
    old = files_in(source.parent)
    onnxfit_command("convert", source, *HALF, "-o", output := source.with_name("half.onnx"), "--verify")
    for path in old:
        path.unlink()
    if len(old) <= 2:
        assert contents(onnx.load(output)) == contents(in_memory.model)
    assert sum(map(len, files_in(source.parent).values())) < 0.75 * sum(map(len, old.values()))
    assert not list(source.parent.rglob("*onnxfit-*"))


def test_python_gives_the_weights_and_saves_them(source, in_memory):
    conversion, output = onnxfit.convert(source, dtype="float16"), source.with_name("half.onnx")
    assert all(contents_ == contents(in_memory.model)[name] for name, contents_ in loaded(conversion.model).items())
    assert {"a", "b", "c"} <= loaded(conversion.model).keys()
    conversion.save(output)
    assert external(output) == external(source) and contents(onnx.load(output)) == contents(in_memory.model)
    conversion.model.doc_string = "edited"
    conversion.save(output)
    assert onnx.load(output).doc_string == "edited" and contents(onnx.load(output)) == contents(in_memory.model)


def loaded(proto):
    inline = [tensor for tensor in tensors(proto).values() if not tensor.data_location]
    return contents(onnx.ModelProto(graph={"initializer": inline}))


def test_missing_weights_stay_float32_and_the_report_says_so(tmp_path):
    onnx.save(network(), source := tmp_path / "model.onnx", save_as_external_data=True, location="w.data")
    (tmp_path / "w.data").unlink()
    text = onnxfit_command("convert", source, *HALF, "--unchecked", "-o", output := tmp_path / "half.onnx").output
    assert "kept in float32 behind a Cast" in text and "weights file is missing" in text
    result = onnx.load(output, load_external_data=False)
    assert tensors(result)["a"] == tensors(onnx.load(source, load_external_data=False))["a"]
    assert [node.op_type for node in result.graph.node if "a" in node.input] == ["Cast"]


def test_weights_that_change_before_they_are_saved_are_refused(tmp_path):
    onnx.save(network(), source := tmp_path / "model.onnx", **LAYOUTS["one file"])
    conversion = onnxfit.convert(source, dtype="float16")
    with (tmp_path / "w.data").open("ab") as stream:
        stream.write(b"more")
    before = files_in(tmp_path)
    with pytest.raises(FileError, match="has changed"):
        conversion.save(tmp_path / "half.onnx")
    assert files_in(tmp_path) == before


def test_a_damaged_tensor_that_nothing_reads_is_left_alone():
    proto = network()
    proto.graph.initializer.add(name="unread", dims=[5], data_type=TensorProto.FLOAT, raw_data=b"abc")
    assert tensors(onnxfit.convert(proto, dtype="float16").model)["unread"] == tensors(proto)["unread"]


def test_each_tensor_is_measured_and_converted_once(source, monkeypatch):
    calls = []
    for name in ("_measured", "_converted"):
        method = getattr(WeightsInFiles, name)
        monkeypatch.setattr(WeightsInFiles, name, lambda self, t, m=method: calls.append((m, t.name)) or m(self, t))
    onnxfit.convert(source, dtype="float16", dims={"N": range(1, 9)})
    assert len(calls) == len(set(calls)) == 4 + 3


def test_branches_with_one_name_keep_their_own_weights():
    branch = "{0} () => (float[N,2] {0}y) <float[2,2] w = {{{1}, 0, 0, 1}}> {{ {0}y = MatMul(x, w) }}"
    nodes = f"y = If<then_branch = {branch.format('t', 2)}, else_branch = {branch.format('e', 3)}>(c)"
    result = onnxfit.convert(model("float[N,2] x, bool c", nodes), dtype="float16").model
    (node,) = (node for node in result.graph.node if node.op_type == "If")
    weights = [numpy_helper.to_array(attribute.g.initializer[0]) for attribute in node.attribute]
    assert [(array.dtype, array[0, 0]) for array in weights] == [(np.float16, 2), (np.float16, 3)]


def test_no_tensor_is_held_whole(tmp_path):
    proto, size = model("float[N,2048] x", "y = MatMul(x, w)"), 2048**2 * 4
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((2048, 2048), np.float32), "w"))
    onnx.save(proto, source := tmp_path / "model.onnx", **LAYOUTS["one file"])
    conversion = onnxfit.convert(source, dtype="float16")
    tracemalloc.start()
    conversion.save(tmp_path / "half.onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 4 and (tmp_path / "half.onnx.1.data").stat().st_size == size / 2
