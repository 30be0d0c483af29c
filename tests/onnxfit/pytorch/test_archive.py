"""A .pt2 file runs no code: ordinary programs load, and each route to code is refused."""

import collections
import io
import json
import zipfile

import pytest
import torch
import torch.nn.functional as F

from onnxfit.errors import FileError
from onnxfit.pytorch.archive import read_program

AUTO = torch.export.Dim.AUTO
TOUCH = "open('marker','w').close()"
PROGRAM = "models/model.json"
EXAMPLES = "data/sample_inputs/model.pt"


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({"a-b": torch.nn.Conv2d(2, 2, 3)})
        self.register_buffer("shift", torch.ones(1), persistent=False)
        self.table = torch.arange(2.0)

    def forward(self, x, extras, *, target, mode):
        if x.shape[2] > x.shape[3] * 0.5:
            x = x + extras["low.res"]
        with torch.no_grad():
            y = F.interpolate(self.layers["a-b"](x), scale_factor=1.5) + self.shift
        target = torch.cond(y.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (target,))
        _, z = torch.while_loop(lambda i, z: i < 2, lambda i, z: (i + 1, z * 2), (torch.tensor(0), target))
        found = x[x > 0.5].clamp(max=float("inf"))
        torch._check(found.shape[0] > 0)
        return {"y": torch.einsum("nchw,c->nhw", y, self.table), "rest": [z, found.max()]}


def inputs(height=8, width=9):
    return (torch.rand(1, 2, height, width), {"low.res": torch.ones(1)}), {"target": torch.ones(2), "mode": "a b"}


@pytest.fixture(scope="module")
def members():
    shapes = {"x": {2: AUTO, 3: AUTO}, "extras": {"low.res": None}, "target": None, "mode": None}
    program = torch.export.export(Net(), *inputs(), dynamic_shapes=shapes)
    torch.export.save(program, stream := io.BytesIO(), extra_files={"notes.txt": "hello"})
    with zipfile.ZipFile(stream) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "model.pt2"


def write(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(f"model/{name}", data)
    return path


def assert_refused(path, reason):
    with pytest.raises(FileError, match="--trust") as caught:
        read_program(path)
    assert reason in str(caught.value)
    assert not (path.parent / "marker").exists()


def edited(members, old, new, name=PROGRAM):
    assert old.encode() in members[name]
    return members | {name: members[name].replace(old.encode(), new.encode())}


def with_guard(members, guard):
    return members | {PROGRAM: json.dumps(json.loads(members[PROGRAM]) | {"guards_code": [guard]})}


class Marker:
    def __reduce__(self):
        return exec, (TOUCH,)


def pickled(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def test_an_ordinary_program_gives_what_pytorch_loads_and_keeps_its_guards(members, path):
    module = read_program(write(path, members)).module()
    args, kwargs = inputs(11, 12)
    torch.testing.assert_close(module(*args, **kwargs), torch.export.load(path).module()(*args, **kwargs))
    with pytest.raises(AssertionError, match="Guard failed"):
        module(*inputs(8, 40)[0], **kwargs)


def test_outputs_of_a_class_that_is_not_imported_become_a_dict(members, path):
    old = r'"out_spec": "[1, {\"type\": \"builtins.dict'
    module = read_program(write(path, edited(members, old, old.replace("builtins.dict", "absent.Output")))).module()
    args, kwargs = inputs()
    assert list(module(*args, **kwargs)) == ["y", "rest"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"expr_str": "', f'"expr_str": "{TOUCH} or ', "a size"),
        ("Symbol('s", "Abs('s", "a size"),
        ("Symbol('s", "Symbol('print(1)+s", "a size"),
        ("Integer(2)", "Integer(2).func", "a size"),
        ("Integer(2)", "Pow(Integer(9), Pow(Integer(9), Integer(9)))", "a size"),
        ("torch.ops.aten.sin.default", "torch.os.getcwd", "torch.os.getcwd"),
        ("torch.ops.aten.sin.default", "torch.load", "torch.load"),
        ("torch.ops.aten.sin.default", "_operator.attrgetter", "attrgetter"),
        ("aten.sin.default", "aten.from_file.default", "from_file"),
        ("aten.sin.default", "aten._print.default", "_print"),
        ("aten.sin.default", "aten.save.default", "aten.save"),
        ("aten.sin.default", "aten.sin.__class__", "__class__"),
        ("higher_order.cond", "higher_order.print", "print"),
        ('"x"', f'"x={TOUCH}"', "a name"),
        ('"true_graph_0"', '"a.b()"', "a name"),
        ('"forward_arg_names": ["x"', f'"forward_arg_names": ["x={TOUCH}"', "a name"),
        (r"\\\"mode", r"\\\"mode:x", "a name"),
        ("low.res", "low'res", "key"),
        ('"a b"', f"\"'+str({TOUCH})+'\"", "a quote"),
        ('"as_string": "a b"', f'"as_int": "\'+str({TOUCH})+\'"', "a name"),
        ('"layers.a-b.bias"', r'"layers.a\"b.bias"', "a quote"),
        ('"layers.a-b.bias"', '"layers.forward.__globals__"', "named after"),
        ('"custom_obj_values": {}', '"custom_obj_values": {"a": {}}', "a custom object"),
        (r"builtins.dict", "collections.defaultdict", "defaultdict"),
        (r"\\\"low.res\\\"", r"{\\\"__enum__\\\": true, \\\"fqn\\\": \\\"this:s\\\"}", "plain keys"),
    ],
)
def test_code_in_the_program_is_refused(members, path, old, new, reason):
    assert_refused(write(path, edited(members, old, new)), reason)


@pytest.mark.parametrize(
    "guard",
    [
        f"{TOUCH} is None",
        "torch.save(1, 'marker')",
        "L['x'].numpy().tofile('marker')",
        "L['x'].__class__",
        "max([1], key=print)",
        "(torch := 1)",
        "1 # comment",
        f"1\n{TOUCH}",
        "L['\"'] == 1",
        "9**9**9",
    ],
)
def test_code_in_a_guard_is_refused(members, path, guard):
    assert_refused(write(path, with_guard(members, guard)), "a guard")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (EXAMPLES, "a pickle"),
        ("data/weights/model.pt", "pickled format"),
        ("data/constants/opaque_obj_0", "a pickled object"),
        ("data/constants/custom_obj_0", "a pickled object"),
        ("data/aotinductor/model/kernel.so", "compiled code"),
        ("models/other.json", "no part of an ordinary program"),
        ("MODELS/model.json", "no part of an ordinary program"),
    ],
)
def test_other_files_are_refused(members, path, name, reason):
    assert_refused(write(path, members | {name: pickled(((Marker(),), {}))}), reason)


def test_a_pickled_weight_is_refused(members, path):
    listed = edited(members, '"use_pickle": false', '"use_pickle": true', "data/weights/model_weights_config.json")
    assert_refused(write(path, listed | {"data/weights/weight_0": pickled(Marker())}), "a pickled weight")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "reason"),
    [(f"model/{PROGRAM}", "two files"), ("version", "outside"), ("serialized_exported_program.json", "PyTorch 2.7")],
)
def test_a_second_program_is_refused(members, path, name, reason):
    with zipfile.ZipFile(write(path, members), "a") as archive:
        archive.writestr(name, with_guard(members, TOUCH)[PROGRAM])
    assert_refused(path, reason)


def test_an_archive_in_front_of_the_vetted_one_is_not_loaded(members, path):
    hidden = write(path, with_guard(members, f"{TOUCH} is None")).read_bytes()
    path.write_bytes(hidden + write(path, members).read_bytes())
    args, kwargs = inputs()
    assert list(read_program(path).module()(*args, **kwargs)) == ["y", "rest"]
    assert not (path.parent / "marker").exists()


def test_the_keys_of_example_inputs_are_vetted(members, path):
    examples = ((collections.OrderedDict({'"': 1}),), {})
    assert_refused(write(path, members | {EXAMPLES: pickled(examples)}), "key")


def test_trust_loads_the_rest(members, path):
    args, kwargs = inputs()
    read_program(write(path, with_guard(members, f"{TOUCH} is None")), trust=True).module()(*args, **kwargs)
    assert (path.parent / "marker").exists()
