"""From PyTorch: `export`, .pt2 files and the translation table, against PyTorch itself."""

import json
import math
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import onnxfit
from onnxfit.pytorch import exporting
from tests.support.command import onnxfit_command
from tests.support.graphs import operators, run
from tests.support.modules import IMAGE, IMAGES, NETWORKS, Function, assert_runs_like, assert_settled
from tests.support.pytorch import assert_same, noise

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

EXAMPLE = torch.from_numpy(noise(IMAGES[0][0]))
SIDES = ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)


def exported(function, **options):
    module = Function(function).eval()
    return module, onnxfit.export(module, EXAMPLE, **{"dynamic_shapes": (IMAGE,), **options})


def saved_program(module, args, path, dynamic_shapes=None):
    torch.export.save(torch.export.export(module, args, dynamic_shapes=dynamic_shapes), path)
    return path


def dims_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("name", "opset", "written"),
    [("unet", 11, 11), ("transformer", 16, 16), ("warp", None, 19), ("trilinear", None, 20)],
)
def test_a_module_matches_pytorch_at_three_sizes(name, opset, written, tmp_path):
    network = NETWORKS[name]
    module, args = network.build()
    conversion = onnxfit.export(module, args, tmp_path / "model.onnx", dynamic_shapes=network.dims, opset=opset)
    proto = onnx.load(tmp_path / "model.onnx")
    assert proto == conversion.model
    assert list(proto.opset_import) == [onnx.helper.make_opsetid("", written)]
    assert proto.ir_version == onnx.helper.find_min_ir_version_for(proto.opset_import)
    for value in proto.graph.input:
        assert {axis: dim for axis, dim in enumerate(dims_of(value)) if isinstance(dim, str)} == network.dims[
            value.name
        ]
    assert_runs_like(proto, module, network.sizes)
    assert_settled(proto)
    assert conversion.verify().verdict == "match"


@pytest.mark.parametrize(("name", "opset"), [("unet", 22), ("transformer", 20), ("warp", 13), ("trilinear", 18)])
def test_a_saved_program_matches_pytorch_at_three_sizes(name, opset, tmp_path):
    network = NETWORKS[name]
    module, args = network.build()
    dynamic = {name: dict.fromkeys(axes, Dim.DYNAMIC) for name, axes in network.dims.items()}
    program = saved_program(module, args, tmp_path / "model.PT2", dynamic)
    output = tmp_path / "model.onnx"
    result = onnxfit_command("convert", program, "-o", output, "--opset", opset, "--verify", "--format", "json")
    report, proto = json.loads(result.stdout), onnx.load(output)
    assert {change["reason"] for change in report["changes"]} == {"it is a sampling call"}
    assert report["verification"]["verdict"] == "match"
    assert len({str(run["inputs"]) for run in report["verification"]["runs"]}) > 2
    assert proto.opset_import[0].version == opset
    assert dims_of(proto.graph.input[0])[0] == f"{proto.graph.input[0].name}_0"
    assert_runs_like(proto, module, network.sizes)
    assert_settled(proto)


def calls_that_the_exporter_gets_wrong(x):
    return (
        F.interpolate(x, size=(4, 4), mode="area"),
        F.interpolate(x, scale_factor=(0.7, 2.3), mode="nearest-exact"),
        F.interpolate(x, scale_factor=0.5, mode="bicubic", antialias=True),
        F.interpolate(x, size=(5, 9), mode="lanczos", antialias=True),
        F.pad(x, (-1, 2, 0, -x.shape[2] % 8), mode="circular"),
        F.adaptive_avg_pool2d(x[0], (3, None)),
        F.grid_sample(x[:, None], x.permute(0, 2, 3, 1)[:, None] * 1.3, align_corners=False),
    )


@pytest.mark.parametrize(("opset", "optimize"), [(18, False), (20, True)])
def test_the_table_serves_the_exporter_itself(opset, optimize):
    module = Function(calls_that_the_exporter_gets_wrong).eval()
    options = {"opset_version": opset, "optimize": optimize, "verbose": False}
    table = onnxfit.translation_table()
    program = torch.onnx.export(module, (EXAMPLE,), dynamic_shapes=(IMAGE,), custom_translation_table=table, **options)
    assert_runs_like(program.model_proto, module, IMAGES)
    assert onnxfit.convert(program.model_proto).changes == []


def test_ordinary_calls_are_one_marked_node_each():
    def ordinary(x):
        larger = F.interpolate(F.pad(x, (1, 1, 1, 1), value=-math.inf), scale_factor=2)
        return larger, F.adaptive_avg_pool2d(x, 1)

    module, conversion = exported(ordinary)
    assert operators(conversion.model) == ["Pad", "Resize", "GlobalAveragePool"]
    marks = [entry.value for node in conversion.model.graph.node for entry in node.metadata_props if "fit" in entry.key]
    assert marks == ["aten.pad.default", "aten.upsample_nearest2d.vec", "aten.adaptive_avg_pool2d.default"]
    assert_runs_like(conversion.model, module, IMAGES)


def test_sizes_are_computed_as_python_does():
    def sized(x):
        height, width = x.shape[2:]
        sizes = (math.floor(height * 0.7), math.ceil(width * 1.1), round(height / 4), torch.sym_int(height * 0.7))
        return torch.ones(sizes)

    # 90 * 0.7 and 50 * 1.1 are whole in float32, but not in Python.
    module, conversion = exported(sized)
    assert_runs_like(conversion.model, module, [[(1, 3, 90, 50)], [(1, 3, 10, 30)]])


def test_a_scale_is_taken_as_it_is_given():
    """float32's 0.7 is less than 0.7, so it takes 10 to 6."""
    module, conversion = exported(lambda x: F.interpolate(x, scale_factor=(float(np.float32(0.7)), 0.7)))
    assert_runs_like(conversion.model, module, [[(1, 3, 10, 10)]])
    assert conversion.changes[0].notes == ()


def test_affine_grid_keeps_a_dynamic_size():
    module, conversion = exported(lambda x: F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=False))
    assert_runs_like(conversion.model, module, IMAGES)
    assert [change.notes for change in conversion.changes] == [()]


def test_calls_in_branches_and_in_bfloat16():
    def chosen(x):
        picked = torch.cond(
            x[0, 0, 0, 0] > 0, lambda x: F.interpolate(x, (5, 7), mode="area"), lambda x: F.interpolate(x, (5, 7)), (x,)
        )
        return picked, F.interpolate(x.bfloat16(), scale_factor=2).float()

    module, conversion = exported(chosen, dynamic_shapes=None)
    for x in (EXAMPLE, -EXAMPLE):
        for got, wanted in zip(run(conversion.model, x=x.numpy()), module(x), strict=True):
            assert_same(got, wanted.numpy())


def test_a_tensorrt_target_lists_its_layers():
    def warped(x):
        return F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=True)

    module, conversion = exported(warped, target="tensorrt")
    layers = {layer["node"]: layer for layer in conversion.to_dict()["layers"]}
    assert "kFILL" in json.dumps(layers["grid_sampler"])
    assert_runs_like(conversion.model, module, IMAGES)
    assert_settled(conversion.model, "tensorrt")


class Arguments(torch.nn.Module):
    def forward(self, is_doubled, pair, *, count):
        return {"sum": pair["a"] * (1 + is_doubled) + pair["b"], "none": None, "rows": pair["a"][:count]}


def test_arguments_of_every_kind_keep_their_names_and_can_be_verified():
    rows = 4 * Dim("groups", max=3)
    conversion = onnxfit.export(
        Arguments().eval(),
        (True, {"a": torch.rand(12, 5), "b": torch.rand(5)}),
        kwargs={"count": 3},
        dynamic_shapes={"is_doubled": None, "pair": {"a": {0: rows}, "b": None}, "count": Dim.DYNAMIC},
        input_names=["a", "b", "count"],
        output_names=["sum", "rows"],
    )
    assert [dims_of(value) for value in conversion.model.graph.input] == [["4*groups", 5], [5], []]
    report = conversion.verify().to_dict()
    assert report["verdict"] == "match"
    assert {run["inputs"]["a"][0] for run in report["runs"]} == {12, 4}
    assert [each["name"] for each in report["runs"][0]["comparisons"]] == ["sum", "rows"]


def test_large_weights_go_into_a_file_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "LARGEST_INLINE_WEIGHTS", 1000)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.Upsample(scale_factor=1.5)).eval()
    conversion = onnxfit.export(module, EXAMPLE, tmp_path / "model.onnx")
    assert conversion.verify().verdict == "match"
    del conversion
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".data", ".onnx"]
    assert_runs_like(onnx.load(tmp_path / "model.onnx"), module, IMAGES[:1])


def frozen_by_int(x):
    return F.interpolate(x, (int(x.shape[2] * 0.7), 8), mode="bilinear")


def test_a_size_that_tracing_froze_is_told_and_found():
    with pytest.warns(onnxfit.InexactWarning, match=r"only where floor\(0.7 \* height\) == 16, .* math\.floor"):
        _, conversion = exported(frozen_by_int, guard=False)
    first, *others = conversion.verify().runs
    assert not first.is_wrong
    assert any("16, 8], not [" in str(run.comparisons[0].difference.fault) for run in others)


def test_a_program_is_verified_only_where_it_holds(tmp_path):
    program = saved_program(Function(frozen_by_int), (EXAMPLE,), tmp_path / "model.pt2", SIDES)
    text = onnxfit_command("convert", program, "-o", tmp_path / "model.onnx", "--verify").stdout
    assert "fails unless floor(0.7 * x_2) == 16" in text
    assert text.splitlines()[-1].startswith("match")


def test_a_decomposed_program_is_told():
    module = Function(lambda x: (F.interpolate(x, (5, 5), mode="nearest-exact"), F.adaptive_avg_pool2d(x, 5)))
    program = torch.export.export(module, (EXAMPLE,)).run_decompositions()
    with pytest.warns(onnxfit.InexactWarning, match="interpolate: run_decompositions") as warned:
        conversion = onnxfit.export(program)
    assert len(warned.list) == 1
    assert_runs_like(conversion.model, module, IMAGES[:1])


def test_training_mode_is_told_and_verifying_leaves_the_module_alone():
    module = torch.nn.BatchNorm2d(3)
    with pytest.warns(onnxfit.InexactWarning, match=r"call eval\(\)"):
        onnxfit.export(module, EXAMPLE, verify=False).verify()
    with pytest.raises(onnxfit.ConversionError, match=r"call eval\(\)"):
        onnxfit.export(module, EXAMPLE)
    assert module.training
    assert module.num_batches_tracked == 0


def test_batch_norm_that_asks_for_training_normalises_by_the_batch():
    class Adapting(torch.nn.BatchNorm2d):
        def forward(self, x):
            y = F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training=True)
            return y, self.running_mean + 0, self.running_var + 0

    x = torch.rand(2, 3, 2, 2) * 5
    result = onnxfit.export(Adapting(3).eval(), (x,), verify=False).model
    for got, wanted in zip(run(result, x=x.numpy()), Adapting(3)(x), strict=True):
        torch.testing.assert_close(torch.tensor(got), wanted.detach())


def test_what_cannot_be_exported_gets_one_line_and_no_file(tmp_path, capfd):
    with pytest.raises(onnxfit.ConversionError, match=r"^cannot convert the program: .*3D input.*$"):
        exported(lambda x: F.interpolate(x, 4, mode="linear"), path=tmp_path / "model.onnx")
    with pytest.raises(TypeError, match="not builtin_function"):
        onnxfit.export(torch.relu, EXAMPLE)
    with pytest.raises(onnxfit.InvalidCallError, match="the opset must be from 11"):
        exported(torch.relu, opset=9)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "it is a folder"),
        (lambda path: path.write_bytes(b"PK\x03\x04"), "it is truncated"),
        (lambda path: torch.save({}, path), "save the program with torch.export.save"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "holds no exported program"),
    ],
)
def test_a_file_that_is_no_program(write, cause, tmp_path):
    write(tmp_path / "model.pt2")
    result = onnxfit_command("convert", tmp_path / "model.pt2", "-o", tmp_path / "model.onnx", status=2)
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_only_convert_opens_a_program_and_only_by_its_suffix(tmp_path, monkeypatch):
    program = saved_program(Function(torch.relu), (EXAMPLE,), tmp_path / "model.pt2")
    (tmp_path / "renamed.onnx").write_bytes(program.read_bytes())
    monkeypatch.setattr(torch.export, "load", pytest.fail)
    for command in ("check", "run"):
        onnxfit_command(command, program, status=2)
    onnxfit_command("convert", tmp_path / "renamed.onnx", "-o", tmp_path / "model.onnx", status=2)
    assert "name the model .onnx" in onnxfit_command("convert", program, "-o", program, status=2).stderr


def test_without_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for use in (onnxfit.translation_table, lambda: onnxfit.export(None), lambda: onnxfit.convert("model.pt2")):
        with pytest.raises(onnxfit.SetupError, match="`torch` extra"):
            use()


def test_pytorch_is_imported_only_when_used():
    script = "import onnxfit, sys; onnxfit.convert(onnxfit.make('pad', {'input': [2]}, pad=[1, 1])); onnxfit.export"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True)
