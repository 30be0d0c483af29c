"""Freed models against the fixed one run sample by sample, and against PyTorch at other sizes."""

import io
import json
import random
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import onnxfit
from converter.sampling.labels import TRACE_KEY
from tests.support.command import onnxfit_command, saved
from tests.support.generated import generated
from tests.support.graphs import model, operators, run, session

RNG = np.random.default_rng(0)


def assert_batched(fixed, shape=None):
    result = onnxfit.unpin(fixed, batch=True).model
    shape = shape or [dim.dim_value for dim in fixed.graph.input[0].type.tensor_type.shape.dim]
    samples = [RNG.random(shape, np.float32) for _ in range(4)]
    wanted = [session(fixed).run(None, {"x": sample})[0] for sample in samples]
    for optimise in (False, True):
        got = session(result, optimise).run(None, {"x": np.concatenate(samples)})[0]
        axis = next((axis for axis, length in enumerate(wanted[0].shape) if length != got.shape[axis]), None)
        np.testing.assert_allclose(got, np.stack(wanted) if axis is None else np.concatenate(wanted, axis), 1e-4, 1e-4)
    assert "Loop" not in operators(result)


def scrambled(seed):
    """Nodes that move, drop, index and mix a batch of 1, as a simplifier is free to."""
    choices, lines, shape = random.Random(seed), ["t0 = Relu(x)"], [1, 4, 6]

    def ints(values):
        lines.append(f"c{len(lines)} = Constant<value_ints = {list(values)}>()")
        return f"c{len(lines) - 1}"

    def step(x):
        axis, count = choices.randrange(len(shape)), int(np.prod(shape))
        first = choices.choice([length for length in (1, 2, 3, 4) if count % length == 0])
        return choices.choice(
            [
                lambda: f"Reshape({x}, {ints(choices.sample([first, count // first, 1], 3))})",
                lambda: f"Reshape({x}, {ints(choices.choice([[first, -1], [-1]]))})",
                lambda: f"Transpose<perm = {choices.sample(range(len(shape)), len(shape))}>({x})",
                lambda: f"Softmax<axis = {axis}>({x})",
                lambda: f"ReduceSum({x}, {ints([axis])})",
                lambda: f"Concat<axis = {axis}>({x}, k{len(lines)}) ",
                lambda: f"Gather<axis = {axis}>({x}, {ints([0, -1])})",
                lambda: f"Slice({x}, {ints([0])}, {ints([2])}, {ints([axis])})",
                lambda: f"Mul({x}, k{len(lines)})",
                lambda: f"Add({x}, turned{len(lines)})",
                lambda: f"Gather<axis = {axis}>({x}, best{len(lines)})",
                lambda: f"MatMul({x}, turned{len(lines)})",
                lambda: f"Tile({x}, {ints([2] * len(shape))})",
                lambda: f'Einsum<equation = "...i,...j->...j">({x}, {x})',
            ]
        )()

    last = "t0"
    for number in range(1, 7):
        before, place = list(lines), len(lines)
        node = step(last)
        values = ", ".join(map(str, RNG.random(int(np.prod(shape))).round(2)))
        helpers = {
            f"k{place}": f"Constant<value = float{shape} {{{values}}}>()",
            f"turned{place}": f"Transpose({last})",
            f"best{place}": f"ArgMax<axis = 0>({last})",
        }
        lines += [f"{name} = {text}" for name, text in helpers.items() if name in node] + [f"t{number} = {node}"]
        try:
            result = session(model("float[1,4,6] x", " ".join(lines))).run(None, {"x": RNG.random([1, 4, 6], "f")})[0]
        except Exception:  # the step does not suit this shape
            result = None
        if result is None or not 1 < result.size < 400 or ("best" in node and "axis = 0" not in node):
            lines = before
        else:
            last, shape = f"t{number}", list(result.shape)
    return model("float[1,4,6] x", " ".join(lines))


@pytest.mark.parametrize("seed", range(80))
def test_a_batch_is_added_wherever_the_graph_puts_its_axes(seed):
    assert_batched(scrambled(seed))


def test_a_batch_is_added_beside_dynamic_sides():
    graphs = (generated(seed) for seed in range(40))
    plain = [proto for proto in graphs if {"If", "Loop"}.isdisjoint(operators(proto))]
    assert len(plain) > 5
    for proto in plain:
        assert_batched(proto, [1, 2, 8, 12])


@pytest.mark.parametrize(
    "body",
    [
        "i = Constant<value = int64[2,2] {0, 1, 0, 3}>() y = GatherND(x, i)",
        "i = Constant<value = int64[1,2] {0, 1}>() u = GatherND(x, i) v = Neg(u) y = ScatterND(x, i, v)",
        "a = Flatten<axis = 2>(x) y = Gemm<transB = 1, alpha = 0.5>(a, a)",
        "i = ArgMax<axis = 2>(x) d = Constant<value_int = 6>() v = Constant<value_floats = [0.0, 1.0]>()"
        " y = OneHot<axis = 1>(i, d, v)",
        "m = ReduceMax<keepdims = 0>(x) y = Sub(x, m)",
        "s = Constant<value_ints = [3, 4, 6]>() y = Expand(x, s)",
    ],
)
def test_nodes_that_index_or_mix_the_batch_axis(body):
    assert_batched(model("float[1,4,6] x", body))


class Forward(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def exported(module, x):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(), (x,), file, dynamo=False, input_names=["x"], opset_version=17, do_constant_folding=False
        )
    return onnx.load_from_string(file.getvalue())


def decoder(self, x):
    skip = self.conv(x)
    small = F.max_pool2d(skip, 2)
    return torch.cat([F.interpolate(small, size=[int(n) for n in skip.shape[2:]], mode="bilinear"), skip], 1)


def causal(self, ids):
    batch, length = map(int, ids.shape)
    x = self.tokens(ids) + self.places(torch.arange(length))
    heads = x.view(batch, length, 2, 8).transpose(1, 2)
    scores = heads @ heads.transpose(2, 3) / 8**0.5 + torch.full([length, length], -1e9).triu(1)
    return (scores.softmax(-1) @ heads).transpose(1, 2).reshape(batch, length, 16)[:, length - 1]


def patches(self, x):
    tokens = torch.cat([self.token.expand(int(x.shape[0]), -1, -1), self.conv(x).flatten(2).transpose(1, 2)], 1)
    return tokens[:, 1:].transpose(1, 2).reshape([int(n) for n in self.conv(x).shape]) + tokens[:, 0, :, None, None]


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "module",
    [
        Forward(decoder, conv=nn.Conv2d(8, 8, 3, padding=1)),
        Forward(patches, conv=nn.Conv2d(8, 4, 2, 2), token=nn.Parameter(torch.rand(1, 1, 4))),
        Forward(lambda _, x: F.pixel_unshuffle(x, 2).view(int(x.shape[0]), 4, 8, -1).softmax(2)),
    ],
    ids=["decoder", "patches", "shuffle"],
)
def test_freed_sides_give_pytorchs_values(module, batch):
    result = onnxfit.unpin(exported(module, torch.rand(batch, 8, 8, 8)), shapes={"x": ["batch", 8, "h", "w"]})
    x = torch.rand(3, 8, 10, 14)
    np.testing.assert_allclose(run(result.model, x=x.numpy())[0], module(x).detach(), atol=1e-5)
    assert result.verify().verdict == "partial"


@pytest.mark.parametrize("batch", [1, 2])
def test_positions_and_a_causal_mask_are_generated_again(batch):
    module = Forward(causal, tokens=nn.Embedding(10, 16), places=nn.Embedding(32, 16))
    result = onnxfit.unpin(
        exported(module, torch.ones(batch, 8, dtype=int)), shapes={"x": ["batch", "length"]}, read={"/Gather": "end"}
    )
    ids = torch.randint(10, (3, 13))
    np.testing.assert_allclose(run(result.model, x=ids.numpy())[0], module(ids).detach(), atol=1e-5)
    assert [condition["expression"] for condition in result.to_dict()["conditions"]] == ["length <= 32"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda self, x: x + self.table, "the constant 'table'"),
        (lambda _, x: F.adaptive_avg_pool2d(x, (2, None)) + F.adaptive_avg_pool2d(x, (1, None)), "adaptive pool"),
        (lambda self, x: self.linear(x.flatten(1)), "take exactly 192 features"),
        (lambda _, x: F.max_pool2d(x, [5, 1]).permute(0, 2, 3, 1).reshape(1, -1, 3), "length 1"),
    ],
)
def test_what_the_exporter_kept_only_the_result_of_is_refused(function, cause):
    module = Forward(function, table=nn.Parameter(torch.rand(8, 8)), linear=nn.Linear(192, 2))
    with pytest.raises(onnxfit.ConversionError, match=f"{cause}.*still unpin batch.* alone"):
        onnxfit.unpin(exported(module, torch.rand(1, 3, 8, 8)), shapes={"x": ["batch", 3, "h", "w"]})


class AdaptiveNet(nn.Module):
    """Its name, and its two pools of one tensor, look like a pyramid's."""

    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(2)

    def forward(self, x):
        return self.pool(x), F.avg_pool2d(x, 4, 4) + F.adaptive_avg_pool2d(x, 1)


def test_pools_that_are_recorded_as_plain_keep_their_kernels():
    module, x = AdaptiveNet().eval(), torch.rand(1, 3, 24, 20)
    fixed = torch.onnx.export(module, (torch.rand(1, 3, 16, 16),), verbose=False).model_proto
    result = onnxfit.unpin(fixed, shapes={"x": [1, 3, "h", "w"]})
    for got, wanted in zip(run(result.model, x=x.numpy()), module(x), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "code",
    [
        "F.avg_pool2d(x, 4) + F.adaptive_avg_pool2d(x, 4)",
        "F.avg_pool2d(x, 2) + adaptive(x)",
        "F.avg_pool2d(x, 4 * adaptive_factor)",
        "F.interpolate(x, size=4, mode='area')",
    ],
)
def test_a_pool_whose_record_leaves_its_kernel_in_doubt_is_refused(code):
    proto = model("float[1,1,16,16] x", "y = AveragePool<kernel_shape=[4,4], strides=[4,4]>(x)")
    proto.graph.node[0].metadata_props.add(key=TRACE_KEY, value=f'File "net.py", line 3, in forward\n    {code}')
    with pytest.raises(onnxfit.ConversionError, match="adaptive pool"):
        onnxfit.unpin(proto, shapes={"x": [1, 1, "h", "w"]})


RESIZE = model(
    "float[1,1,4,4] x => float[1,1,8,8] y", '[up] y = Resize(x, "", "", s)', constants="int64[4] s = {1, 1, 8, 8}"
)


@pytest.mark.parametrize(("keep", "sides"), [(["--read", "up=multiple"], "2 * h, 2 * w"), (["--keep", "up"], "8, 8")])
def test_the_user_picks_a_reading(keep, sides, tmp_path):
    path = saved(RESIZE, tmp_path)
    text = onnxfit_command("unpin", path, "--shape", "1,1,h,w", *keep, "-o", tmp_path / "out.onnx").output
    assert f"[1, 1, {sides}]" in text and "up: the size 8x8 -> " in text


def test_a_later_node_can_rule_a_reading_out():
    body = '[up] r = Resize(x, "", "", s) f = Flatten(r) w = ConstantOfShape(k) y = MatMul(f, w)'
    proto = model("float[1,1,4,4] x", body, constants="int64[4] s = {1, 1, 8, 8}, int64[2] k = {64, 2}")
    changes = onnxfit.unpin(proto, shapes={"x": [1, 1, "h", "w"]}).changes
    assert [change.after for change in changes if change.node] == ["a constant"]


def test_another_fixed_size():
    result = onnxfit.unpin(RESIZE, shapes={"x": [4, 1, 5, 6]}, guess=True).model
    assert onnxfit.check(result).to_dict()["outputs"] == {"y": [4, 1, 10, 12]}
    assert [dim.dim_value for dim in result.graph.input[0].type.tensor_type.shape.dim] == [4, 1, 5, 6]


def test_a_frozen_batch_is_freed_and_is_lints_unsafe_fix(tmp_path):
    proto = model("float[batch,6] x", "y = Reshape(x, s)", constants="int64[3] s = {2, 2, 3}")
    assert onnxfit.check(onnxfit.unpin(proto, batch=True).model).to_dict()["outputs"] == {"y": ["batch", 2, 3]}
    path = saved(proto, tmp_path)
    onnxfit_command("lint", path, "--fix", "--unsafe-fixes")
    assert onnxfit.check(path).verdict == "ok"


def test_a_result_that_mixes_the_samples_is_not_written(tmp_path):
    path = saved(model("float[2,3] x", "y = Concat<axis = 0>(x, x)"), tmp_path)
    result = onnxfit_command("unpin", path, "--batch", "-o", tmp_path / "out.onnx", status=1)
    assert "would differ from the fixed model" in result.stderr and not (tmp_path / "out.onnx").exists()
    assert "if the batch is on another axis" in result.stderr


def test_without_the_weights_the_report_says_that_nothing_was_checked(tmp_path):
    proto = exported(nn.Sequential(nn.Flatten(), nn.Linear(600, 2)), torch.rand(1, 20, 30))
    onnx.save(proto, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    arguments = ["unpin", tmp_path / "in.onnx", "--batch", "-o", tmp_path / "out.onnx"]
    report = json.loads(onnxfit_command(*arguments, "--format", "json").stdout)
    assert report["verification"]["verdict"] == "unknown" and "not checked" in report["changes"][0]["notes"][0]
    assert "could not be checked" in onnxfit_command(*arguments, "--verify", status=1).stderr


@pytest.mark.parametrize(
    ("shapes", "error", "words"),
    [
        ({"x": ["n", 1, "n", 4]}, onnxfit.SizeError, "names axes of different sizes, 1 and 4"),
        ({"x": [1, "channels", 4, 4]}, onnxfit.ConversionError, "acts along channels"),
        ({"z": [1]}, onnxfit.SizeError, "no input 'z'"),
        ({"x": [1, 1]}, onnxfit.SizeError, "has rank 4, not 2"),
        ({}, onnxfit.SizeError, "say which axes to make dynamic"),
    ],
)
def test_a_request_that_makes_no_sense(shapes, error, words):
    with pytest.raises(error, match=words):
        onnxfit.unpin(RESIZE, shapes=shapes)


def test_an_input_that_is_the_output_is_freed():
    fixed = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]> g (float[1,4] x) => (float[1,4] x) {}')
    assert_batched(fixed)
