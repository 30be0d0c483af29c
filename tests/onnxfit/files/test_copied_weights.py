"""What a copy of external weights holds, who may read it, and when it goes away."""

import os
import shutil
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from onnxfit.errors import FileError
from onnxfit.files import read_model, write_model
from onnxfit.files.copies import KEY
from onnxfit.files.tensors import external_entries, stored_tensors
from tests.support.command import saved
from tests.support.graphs import model, session
from tests.support.weights import weights_everywhere


def stored_at(tensor, location, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))


def source(folder, data=b"abcd", count=4, **entries):
    folder.mkdir(exist_ok=True)
    (folder / "w.bin").write_bytes(data)
    proto = model("float[N] x", "y = Identity(w)")
    stored_at(proto.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[count]), "w.bin", **entries)
    return saved(proto, folder)


def copy(path, output):
    write_model(read_model(path), output)
    return output


def weights(path):
    return onnx.load(path).graph.initializer[0].raw_data


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("entries", [{"length": 4}, {}, {"length": 0}, {"length": 10}, {"checksum": "0"}])
def test_a_tensor_names_no_more_than_its_shape_needs(entries, tmp_path):
    output = copy(source(tmp_path / "in", b"secretabcdsecret", offset=6, **entries), tmp_path / "out/m.onnx")
    assert (tmp_path / "out/w.bin").read_bytes().strip(b"\0") == weights(output) == b"abcd"
    assert session(onnx.load(output)).run(None, {"x": np.ones(1, "f")})[0].tobytes() == b"abcd"


def test_an_empty_tensor_names_nothing(tmp_path):
    assert weights(copy(source(tmp_path / "in", count=0), tmp_path / "out/m.onnx")) == b""
    assert (tmp_path / "out/w.bin").read_bytes() == b""


@pytest.mark.parametrize("entries", [{"count": 5}, {"count": -4}, {"offset": -1}, {"offset": "x"}, {"length": -1}])
def test_a_tensor_that_is_not_in_its_file_is_refused(entries, tmp_path):
    with pytest.raises(FileError, match="cannot copy the tensor 'w'"):
        copy(source(tmp_path / "in", **entries), tmp_path / "out/m.onnx")
    assert names_in(tmp_path) == ["in"]


@pytest.mark.parametrize("seed", range(10))
def test_tensors_in_every_place_keep_their_bytes_and_alignment(seed, tmp_path):
    random, proto = np.random.default_rng(seed), weights_everywhere(8)
    files = {name: random.integers(1, 256, 2000, np.uint8) for name in ("a.bin", "b.bin", "m.onnx.1.data", "m.onnx")}
    named, expected = {name: set() for name in files}, []
    for tensor in (tensor for tensor in stored_tensors(proto) if tensor.raw_data):
        name, start, length = random.choice(list(files)), random.integers(1900), len(tensor.raw_data)
        stored_at(tensor, name, offset=start)
        named[name].update(range(start, start + length))
        expected.append((files[name][start : start + length].tobytes(), start % 64))
    for name, data in files.items():
        data.tofile(tmp_path / name)
    output = copy(saved(proto, tmp_path), tmp_path / "out/m.onnx")
    found = []
    for entries in filter(None, map(external_entries, stored_tensors(read_model(output).proto))):
        data, start = (output.parent / entries["location"]).read_bytes(), int(entries["offset"])
        found.append((data[start : start + int(entries["length"])], start % 64))
    assert found == expected
    copies = [np.fromfile(path, np.uint8) for path in output.parent.iterdir() if path != output]
    assert sum(map(np.count_nonzero, copies)) == sum(map(len, named.values()))


def test_a_large_tensor_is_streamed_and_stays_on_its_page(tmp_path):
    path = source(tmp_path / "in", bytes(2**25), 2**24, offset=3 * 2**16 + 4096)
    tracemalloc.start()
    output = copy(path, tmp_path / "out/m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23 and external_entries(read_model(output).proto.graph.initializer[0])["offset"] == "4096"


@pytest.mark.parametrize(
    "given, for_model, for_weights",
    [(0o600, 0o600, 0o600), (0o640, 0o640, 0o640), (0o444, 0o644, 0o444), (0o4777, 0o644, 0o644)],
)
def test_permissions_go_along(given, for_model, for_weights, tmp_path, umask):
    path = source(tmp_path / "in")
    for file in path.parent.iterdir():
        file.chmod(given)
    output = copy(path, tmp_path / "out/m.onnx")
    assert [file.stat().st_mode & 0o7777 for file in (output, output.with_name("w.bin"))] == [for_model, for_weights]


def test_weights_that_became_private_replace_their_public_copy(tmp_path, umask):
    output = copy(path := source(tmp_path / "in"), tmp_path / "out/m.onnx")
    path.with_name("w.bin").chmod(0o600)
    copy(path, output)
    assert [file.stat().st_mode & 0o777 for file in output.parent.iterdir() if file != output] == [0o600]


def test_overwriting_leaves_only_the_weights_in_use(tmp_path):
    output = tmp_path / "out/m.onnx"
    for data in (b"1111", b"2222", b"2222", b"3333", b"4444"):
        assert weights(copy(source(tmp_path / "in", data), output)) == data and len(names_in(output.parent)) == 2
        assert weights(copy(output, output)) == data
    copy(saved(model("float[N] x", "y = Relu(x)"), tmp_path), output)
    assert names_in(output.parent) == ["m.onnx"]


def test_both_folders_of_a_link_are_tidied(tmp_path):
    (link := tmp_path / "link.onnx").symlink_to(target := tmp_path / "store/m.onnx")
    for data in (b"1111", b"2222"):
        copy(source(tmp_path / "in", data), link)
    assert weights(link) == weights(target) == b"2222" and not list(tmp_path.glob("[ws]*/w.bin"))
    assert not (tmp_path / "w.bin").exists()


def used_from_above(output):
    proto = read_model(output).proto
    proto.graph.initializer[0].external_data[0].value = "out/w.bin"
    saved(proto, output.parent.parent)


KEEPERS = {
    "a backup": lambda output: shutil.copy(output, output.with_name("m.bak")),
    "a hard link": lambda output: os.link(output, output.with_name("old")),
    "a text model": lambda output: copy(output, output.with_name("m.json")),
    "a model above": used_from_above,
    "an unreadable model": lambda output: output.with_name("n.onnx").write_text("version https://git-lfs"),
    "a change": lambda output: output.with_name("w.bin").write_bytes(b"mine"),
    "read-only": lambda output: output.with_name("w.bin").chmod(0o444),
    "the user's own": lambda output: source(output.parent).replace(output),
}


@pytest.mark.parametrize("keeper", KEEPERS)
def test_a_file_that_is_not_ours_alone_stays(keeper, tmp_path):
    output = copy(source(tmp_path / "in"), tmp_path / "out/m.onnx")
    KEEPERS[keeper](output)
    before = output.with_name("w.bin").read_bytes()
    assert weights(copy(source(tmp_path / "in", b"2222"), output)) == b"2222"
    assert output.with_name("w.bin").read_bytes() == before


def test_a_file_that_was_there_before_is_shared_but_never_ours(tmp_path):
    source(tmp_path / "out").unlink()
    for data in (b"abcd", b"2222"):
        copy(source(tmp_path / "in", data), tmp_path / "out/m.onnx")
    assert names_in(tmp_path / "out") == ["m.onnx", "m.onnx.1.data", "w.bin"]


@pytest.mark.parametrize("listed", ['{"w.bin": "0"}', '{"w.bin": 1}', "[]", "{", "[" * 5000])
def test_a_wrong_list_of_copies_removes_nothing(listed, tmp_path):
    proto = read_model(output := source(tmp_path / "out")).proto
    proto.metadata_props.add(key=KEY, value=listed)
    copy(source(tmp_path / "in", b"2222"), saved(proto, output.parent))
    assert output.with_name("w.bin").read_bytes() == b"abcd"


def test_a_failed_overwrite_keeps_the_old_weights(tmp_path):
    output = copy(source(tmp_path / "in"), tmp_path / "out/m.onnx")
    output.chmod(0o444)
    with pytest.raises(FileError, match="read-only"):
        copy(source(tmp_path / "in", b"2222"), output)
    assert weights(output) == b"abcd" and names_in(output.parent) == ["m.onnx", "w.bin"]
