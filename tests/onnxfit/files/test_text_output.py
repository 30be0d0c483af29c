"""A model is written only under a name that gives the same model back."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxfit
from onnxfit.errors import FileError
from onnxfit.files import ModelFile, read_model, write_model
from onnxfit.files.sameness import first_difference
from onnxfit.files.wire import header_of
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.weights import weights_everywhere


def holding(values=(1.0,), dtype=np.float32):
    proto = model("float[N] x => float[N] y", "y = Relu(x)")
    proto.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), "w"))
    return proto


def add_sparse(proto):
    values, indices = numpy_helper.from_array(np.ones(1, "f"), "s"), numpy_helper.from_array(np.array([2]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))


LOSSES = {
    "int4": lambda proto: proto.graph.initializer.append(numpy_helper.from_array(np.ones(2, ml_dtypes.int4), "q")),
    "sparse": add_sparse,
    "node metadata": lambda proto: proto.graph.node[0].metadata_props.add(key="a", value="b"),
    "tensor metadata": lambda proto: proto.graph.initializer[0].metadata_props.add(key="a", value="b"),
    "doc string": lambda proto: setattr(proto.graph.node[0], "doc_string", "net.py(3)"),
    "denotation": lambda proto: setattr(proto.graph.input[0].type, "denotation", "IMAGE"),
    "training": lambda proto: proto.training_info.add(),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_what_onnxtxt_would_lose_is_refused_and_json_keeps_it(loss, tmp_path):
    LOSSES[loss](proto := holding())
    (tmp_path / "m.onnxtxt").write_text("old")
    with pytest.raises(FileError, match="onnxtxt format cannot hold"):
        write_model(ModelFile(proto), tmp_path / "m.onnxtxt")
    assert (tmp_path / "m.onnxtxt").read_text() == "old"
    write_model(ModelFile(proto), tmp_path / "m.json")
    assert read_model(tmp_path / "m.json").proto == proto


@pytest.mark.parametrize("suffix", [".onnxtxt", ".json", ".textproto"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_every_number_reads_back(dtype, suffix, tmp_path):
    values = np.array([*np.random.default_rng(0).normal(size=50), -0.0, np.inf, -np.inf, np.nan], dtype)
    write_model(ModelFile(holding(values, dtype)), path := tmp_path / f"m{suffix}")
    assert numpy_helper.to_array(read_model(path).proto.graph.initializer[0]).tobytes() == values.tobytes()


@pytest.mark.parametrize("suffix", [".onnxtxt", ".json", ".textproto"])
def test_no_text_holds_the_fields_of_a_newer_onnx(suffix, tmp_path):
    proto = onnx.load_from_string(holding().SerializeToString() + header_of(999, 1) + b"x")
    with pytest.raises(FileError, match="a field of a newer ONNX"):
        write_model(ModelFile(proto), tmp_path / f"m{suffix}")


def test_a_value_and_the_sign_of_zero_are_differences():
    for other in (holding([1e-45]), holding([-0.0])):
        assert first_difference(holding([0.0]), other) == "graph.initializer[0] (the values of 'w')"


def test_a_refused_text_copies_no_weights(tmp_path):
    onnx.save(weights_everywhere(300), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    with pytest.raises(FileError, match="cannot hold"):
        write_model(read_model(tmp_path / "m.onnx"), tmp_path / "out/m.onnxtxt")
    assert not (tmp_path / "out").exists()


def test_the_command_names_what_would_be_lost(tmp_path):
    LOSSES["node metadata"](proto := holding())
    result = onnxfit_command("convert", saved(proto, tmp_path), "-o", tmp_path / "m.onnxtxt", status=2)
    assert "graph.node[0].metadata_props" in result.stderr


@pytest.mark.parametrize("name", ["m.ort", "m.with_runtime_opt.ORT"])
def test_the_suffix_ort_is_refused_before_the_model_is_read(name, tmp_path):
    for command in ("check", "convert", "fit", "pin", "simplify", "unpin"):
        assert ".ort format" in onnxfit_command(command, "absent.onnx", "-o", tmp_path / name, status=2).stderr
    assert ".ort format" in onnxfit_command("make", "pad", "--shape", "1,2", "-o", tmp_path / name, status=2).stderr
    with pytest.raises(FileError, match=r"\.ort format"):
        onnxfit.convert(holding()).save(tmp_path / name)
    assert not any(tmp_path.iterdir())
