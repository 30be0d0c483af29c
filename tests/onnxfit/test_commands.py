import json
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from tests.support.command import onnxfit_command as onnxfit
from tests.support.command import saved
from tests.support.graphs import model, ones, run, session
from tests.support.networks import pyramid
from tests.support.pytorch import assert_same, noise, pytorch


@pytest.fixture
def net(tmp_path):
    return saved(pyramid(), tmp_path)


def dims(declared):
    return [
        dim.dim_param or (dim.dim_value if dim.HasField("dim_value") else None)
        for dim in declared.type.tensor_type.shape.dim
    ]


def test_modes_go_both_ways():
    rows = json.loads(onnxfit("modes", "--format", "json").stdout)["modes"]
    circular = next(row for row in rows if row["mode"] == "circular")
    assert len(rows) == 18
    assert circular["onnx"] == {"operator": "Pad", "attributes": {"mode": "wrap"}, "opset": 19}
    assert circular["tensorrt"] == {"layer": "ISliceLayer", "settings": {"sample_mode": {"name": "kWRAP", "value": 1}}}
    back = json.loads(onnxfit("modes", "kREFLECT", "--format", "json").stdout)["modes"]
    assert [row["mode"] for row in back] == ["reflection", "reflect"]
    assert "no PyTorch mode" in onnxfit("modes", "kDEFAULT").stdout
    assert "nearest-exact" in onnxfit("modes", "nearset", status=2).stderr


@pytest.mark.parametrize(
    "arguments, op, kwargs",
    [
        (
            "--mode torch::kBicubic --scale-factor 2 --align-corners",
            "interpolate",
            {"mode": "bicubic", "scale_factor": 2, "align_corners": True},
        ),
        (
            "--mode bilinear --size 3x4 --antialias --align-corners false",
            "interpolate",
            {"mode": "bilinear", "size": (3, 4), "antialias": True},
        ),
        ("--pad -1,2 --value 0.5", "pad", {"pad": (-1, 2), "value": 0.5}),
    ],
)
def test_make_then_run(arguments, op, kwargs, tmp_path):
    x = noise([2, 3, 7, 9])
    np.savez(tmp_path / "in.npz", x)
    onnxfit("make", op, "--shape", "N,3,H,W", *arguments.split(), "-o", tmp_path / "m.onnx")
    assert (
        "as predicted"
        in onnxfit("run", tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz").stdout
    )
    assert_same(np.load(tmp_path / "out.npz")["output"], pytorch(op, {"input": x}, **kwargs))


def test_convert_writes_nothing_when_a_node_cannot_be_converted(tmp_path):
    source = saved(model("float[2] x", "y = org.pytorch.aten.fft(x)", org_pytorch_aten=1), tmp_path)
    assert "cannot convert fft#0" in onnxfit("convert", source, "-o", tmp_path / "out.onnx", status=1).stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "shape",
    [
        "image=1,1,16,24",
        "1x1x16x24",
        "[1, 1, 16, 24]",
        "image:1x1x16x24",
        "'image':1X1X16X24",
        "image = (1, 1, 16, 24,)",
        "torch.Size([1, 1, 16, 24])",
        "1 1 16 24",
    ],
)
def test_shapes_as_people_type_them(net, shape):
    assert json.loads(onnxfit("check", net, "--shape", shape, "--format", "json").stdout)["inputs"] == {
        "image": [1, 1, 16, 24]
    }


@pytest.mark.parametrize(
    "option",
    [
        "--shape=1,1,2.5,4",
        "--shape=1,,3",
        "--dim=height",
        "--dim=height=9..3",
        "--dim=height=1..9:0",
        "--value=image=abc",
    ],
)
def test_a_bad_size_gets_one_line(net, option):
    assert len(onnxfit("check", net, option, status=2).stderr.splitlines()) == 1


def test_the_text_report_fits_a_screen_and_leads_with_the_regular_rule(tmp_path):
    text = onnxfit("check", saved(pyramid(5, "Add"), tmp_path)).stdout
    assert len(text.splitlines()) <= 24
    assert "\n  height % 32 == 0\n" in text and "also run through broadcasting: height 1; width 1" in text
    assert "down3" not in text and "\n  down3 " in onnxfit("check", tmp_path / "model.onnx", "--all").stdout


def test_a_report_file_takes_its_format_from_its_name(net, tmp_path):
    onnxfit("check", net, "--dim", "height=64..1024:8", "--dim", "width=64", "--report", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "ok"
    onnxfit("check", net, "--report", net, status=2)


def test_a_printed_profile_is_valid_and_a_bad_one_is_refused(net):
    flags = onnxfit("check", net, "--print-profile", "--dim", "height=30..500").stdout.split()
    assert flags == ["--minShapes=image:1x1x32x8", "--optShapes=image:1x1x224x224", "--maxShapes=image:4x1x496x896"]
    assert "profile is valid" in onnxfit("check", net, *flags).stderr
    assert (
        "--maxShapes does not run"
        in onnxfit("check", net, *flags[:2], "--maxShapes=image:4x1x500x896", status=1).stdout
    )
    assert "larger in --minShapes" in onnxfit("check", net, "--minShapes=image:9x1x8x8", flags[1], status=2).stderr


def test_check_writes_fresh_shapes(tmp_path):
    source = saved(model("float[N,?] x => float[1,4] y", "a = Concat <axis=0> (x, x) y = Relu(a)"), tmp_path)
    onnxfit("check", source, "-o", tmp_path / "out.onnx")
    written = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert dims(written.graph.value_info[0]) == dims(written.graph.output[0]) == ["2 * N", "x_1"]
    assert run(written, **ones(written, {"x": [3, 2]}))[0].shape == (6, 2)


def test_a_dim_that_onnx_would_contradict_is_shielded(tmp_path):
    source = saved(
        model("float[2,W] x => float[?,?] y", "y = Resize(x, , s)", constants="float[2] s = {2, 0.7}"), tmp_path
    )
    onnxfit("pin", source, "--dim", "W=10", "-o", tmp_path / "out.onnx")
    written = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert dims(written.graph.output[0]) == [4, 7]
    assert session(written).run(None, ones(written, {"x": [2, 10]}))[0].shape == (4, 7)


def test_pin_fixes_some_dims_and_refuses_a_size_that_cannot_run(net, tmp_path):
    assert "32 or 40" in onnxfit("pin", net, "--dim", "height=33", "-o", tmp_path / "out.onnx", status=1).stdout
    assert not (tmp_path / "out.onnx").exists()
    onnxfit("pin", net, "--dim", "height=32", "--dim", "width=8", "-o", tmp_path / "out.onnx")
    written = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert (dims(written.graph.input[0]), dims(written.graph.output[0])) == (["batch", 1, 32, 8], ["batch", 4, 32, 8])


def test_run_refuses_before_it_makes_a_session(net, monkeypatch):
    monkeypatch.delattr("onnxruntime.InferenceSession")
    assert "node join2" in onnxfit("run", net, "--shape", "1x1x33x32", status=1).stdout


def test_run_takes_the_example_and_is_seeded(net, tmp_path):
    outputs = []
    for seed in (1, 1, 2):
        assert "[1, 1, 224, 224]" in onnxfit("run", net, "--seed", seed, "-o", tmp_path / "out.npz").stdout
        outputs.append(np.load(tmp_path / "out.npz")["join0"])
    assert np.array_equal(outputs[0], outputs[1]) and not np.array_equal(outputs[0], outputs[2])


def test_run_with_one_name_for_two_sizes(tmp_path):
    body = "a = Relu(p) s = ReduceSum(a) b = Relu(q) c = Mul(b, s) y = Relu(c)"
    text = onnxfit(
        "run", saved(model("float[N] p, float[N] q => float[N] y", body), tmp_path), "--shape", "p:2,q:5"
    ).stdout
    assert "dim-name-conflict" in text and "[5]  as predicted" in text


def test_run_reads_external_weights_and_names_absent_ones(tmp_path):
    onnx.save(pyramid(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    onnxfit("run", tmp_path / "m.onnx")
    (tmp_path / "w.bin").unlink()
    assert "'w.bin' is missing; put it in the folder of" in onnxfit("run", tmp_path / "m.onnx", status=2).stderr


@pytest.mark.parametrize("options", ["-o report.html", "--format json -o report.json", "--report -", "--report new/"])
def test_a_report_is_not_written_where_it_cannot_be_meant(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = saved(model("float[2] x", "y = Relu(x)"), tmp_path)
    onnxfit("check", path, *options.split(), status=2)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_an_interrupt_or_a_full_disk_is_not_blamed_on_the_model(error, status, monkeypatch):
    monkeypatch.setattr("onnxfit.rules.manual.rule_table", Mock(side_effect=error))
    onnxfit("rules", status=status)
