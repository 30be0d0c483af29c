"""Speech and sequence code, exported at one length and compared with PyTorch at another."""

import io
import re
import shlex

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import onnxfit
from converter.passes.unpin.waves import waves_of
from tests.support.graphs import model, run

pytestmark = pytest.mark.filterwarnings("ignore")
KERNEL = torch.randn(4, 4, 3, generator=torch.Generator().manual_seed(0))


class Block(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, lengths):
        return self.function(x, lengths)


def inputs(batch, length):
    x = torch.randn(batch, 4, length, generator=torch.Generator().manual_seed(0))
    return x, length - 1 - 2 * torch.arange(batch)


def exported(function, dynamic_batch=False):
    options = {"dynamo": False, "input_names": ["x", "lengths"], "opset_version": 17}
    axes = {"x": {0: "batch"}, "lengths": {0: "batch"}} if dynamic_batch else None
    torch.onnx.export(Block(function), inputs(2, 20), file := io.BytesIO(), dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue())


def unpinned(source, **options):
    shapes = {"x": ["batch", 4, "length"], "lengths": ["batch"]}
    return onnxfit.unpin(source, shapes={one.name: shapes[one.name] for one in source.graph.input}, **options).model


def assert_right(freed, function, length=37):
    x, lengths = inputs(3, length)
    feeds = {"x": x.numpy(), "lengths": lengths.numpy()}
    got, wanted = run(freed, **{one.name: feeds[one.name] for one in freed.graph.input}), function(x, lengths)
    for mine, theirs in zip(got, wanted if isinstance(wanted, tuple) else [wanted], strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)


def options_in(refusal):
    """For each question, its options as a shell would pass them."""
    lines = (re.findall(r"\(--read (.+?=[\w@-]+'?)\)", line) for line in str(refusal.value).splitlines())
    return [[shlex.split(option)[0].rpartition("=")[::2] for option in line] for line in lines if line]


def positions(x):
    return torch.arange(x.shape[2])


def attended(x, weights):
    return x @ (x.transpose(1, 2) @ x * weights)


def subsampled_mask(x, lengths):
    mask = positions(x).expand(x.shape[0], -1) < lengths[:, None]
    return F.conv1d(F.conv1d(x, KERNEL, stride=2), KERNEL, stride=2) * mask[:, None, 2::2][..., 2::2]


def square_mask(x, lengths):
    mask = (positions(x) < lengths[:, None])[:, None].repeat(1, x.shape[2], 1)
    return attended(x, mask & mask.transpose(1, 2))


def stored_waves(x, _):
    angles = np.arange(int(x.shape[2])) / 100 ** np.array([[0], [0.5]])
    return x + torch.tensor(np.concatenate([np.sin(angles), np.cos(angles)]), dtype=torch.float32)


def chunked_attention(x, _):
    chunks = positions(x) // 4
    return attended(x, (chunks[None] <= chunks[:, None]) & (chunks[None] >= chunks[:, None] - 2))


def padded_to_frames(x, _):
    return F.pad(x, (0, -x.shape[2] % 6)).reshape(x.shape[0], 4, -1, 6).amax(3)


def behind_a_prompt(x, _):
    prompt = KERNEL.flatten(1)[:, :10].expand(x.shape[0], -1, -1)
    return torch.cat([prompt, x], 2).cumsum(2)[..., 10:]


def with_context(x, _):
    padded = F.pad(x, (4, 4))
    return torch.cat([padded[..., shift : shift + x.shape[2]] for shift in (0, 2, 4, 6, 8)], 1)


def overlap_count(x, _):
    kernel = torch.ones(1, 1, 4)
    return F.conv_transpose1d(x[:, :1], kernel, stride=2) / F.conv_transpose1d(
        torch.ones(1, 1, x.shape[2]), kernel, stride=2
    )


def first_frame_set(x, _):
    y = torch.zeros(x.shape[0], 4, x.shape[2])
    y[:, 1:] = x[:, :-1]
    return y + x


DECIDED = {
    "a mask that is subsampled": subsampled_mask,
    "a mask that is repeated": square_mask,
    "stored sines and cosines": stored_waves,
    "positions that wrap later": lambda x, _: x + positions(x) % 24,
    "signed distances": lambda x, _: attended(x, (positions(x)[None] - positions(x)[:, None]).clamp(-24, 24)),
    "chunked attention": chunked_attention,
    "padded to whole frames": padded_to_frames,
    "behind a prompt": behind_a_prompt,
    "frames with their context": with_context,
    "windows": lambda x, _: x.unfold(2, 4, 2),
    "a count of overlaps": overlap_count,
    "zeros for each sample": first_frame_set,
    "a large number in a mask": lambda x, _: (x[..., ::2].transpose(1, 2) @ x[..., ::2] > 0) * -1e4,
}
ASKED = {
    "a length as an output": lambda x, _: (F.conv1d(x, KERNEL, stride=2), torch.full([len(x)], (x.shape[2] - 1) // 2)),
    "lengths that are clamped": lambda x, lengths: (lengths.clamp(max=x.shape[2] - 2), F.conv1d(x, KERNEL)),
    "a cache": lambda x, _: torch.cat([x[..., :1].repeat(1, 1, 3), x, x[..., :3]], 2)[..., -6:],
    "whole frames": lambda x, _: x[..., : x.shape[2] // 6 * 6].reshape(x.shape[0], 4, -1, 6),
    "cut back to the input": lambda x, _: x[..., ::2].repeat_interleave(2, 2)[..., : x.shape[2]],
    "padded back to the input": lambda x, _: F.pad(
        y := F.max_pool1d(x, 2).repeat_interleave(2, 2), (0, x.shape[2] - y.shape[2])
    ),
    "the middle of a longer signal": lambda x, _: F.pad(x[..., ::2].repeat_interleave(2, 2), (3, 3))[
        ..., 3 : 3 + x.shape[2]
    ],
    "both ends": lambda x, _: x[..., x.shape[2] - 5 :] + x[..., :5],
    "a band": lambda x, _: attended(x, (positions(x)[None] - positions(x)[:, None]).abs() <= 6),
}


@pytest.mark.parametrize("function", DECIDED.values(), ids=DECIDED)
def test_what_the_graph_decides(function):
    assert_right(unpinned(exported(function)), function)


@pytest.mark.parametrize("function", ASKED.values(), ids=ASKED)
def test_the_first_option_of_each_question_is_right_as_typed(function):
    source, read = exported(function), {}
    with pytest.raises(onnxfit.ConversionError, match="--guess") as refusal:
        unpinned(source)
    for (node, key), *_ in options_in(refusal):
        read.setdefault(node, []).append(key)
    assert_right(unpinned(source, read=read), function)


def test_a_reading_is_not_ruled_out_by_what_unpin_cannot_write():
    source = exported(lambda x, _: F.pad(x.flatten(1), (0, 2))[:, : 4 * x.shape[2]].cumsum(1)[:, 2:])
    with pytest.raises(onnxfit.ConversionError, match=r"position 80 of 82 .* or the length of"):
        unpinned(source)


COMPUTED = {
    "positions from an offset": lambda x, _: x + torch.arange(x.shape[2] // 2, x.shape[2] // 2 + x.shape[2]),
    "two sizes that were equal": lambda x, _: (x[..., : x.shape[2] // 2], x[..., : x.shape[2] - 10]),
    "the size of an output": lambda x, _: (y := x[..., ::2], x / y.shape[2]),
    "a mask that is subsampled": subsampled_mask,
}


@pytest.mark.parametrize("function", COMPUTED.values(), ids=COMPUTED)
def test_beside_a_dynamic_batch_the_file_says_how_sizes_were_computed(function):
    assert_right(unpinned(exported(function, dynamic_batch=True)), function)


def test_an_operand_with_a_dynamic_dim_and_a_fixed_one_is_read():
    body = "s = Shape<end = 2>(x) t = Concat<axis = 0>(s, n) p = MaxPool<kernel_shape = [2], strides = [2]>(x)"
    source = model("float[batch,4,20] x", f'{body} y = Resize(p, "", "", t)', constants="int64[1] n = {20}")
    with pytest.raises(onnxfit.ConversionError, match="the size 20 can be the size of 'x'"):
        unpinned(source)


def test_each_side_of_a_square_has_its_own_option():
    constants = "int64[2] a = {0, 0}, int64[2] b = {10, 10}"
    source, shapes = model("float[16,16] x", "y = Slice(x, a, b)", constants=constants), {"x": ["h", "w"]}
    source.graph.node[-1].name = "crop (top left)"
    with pytest.raises(onnxfit.ConversionError) as refusal:
        onnxfit.unpin(source, shapes=shapes)
    ((node, from_end), *_), (_, (_, constant), *_) = options_in(refusal)
    result = onnxfit.unpin(source, shapes=shapes, read={node: [from_end, constant]})
    assert result.to_dict()["outputs"]["y"][0] != 10 and run(result.model, x=np.ones((20, 30), "f"))[0].shape == (
        14,
        10,
    )


def test_on_a_square_a_guess_takes_boxes_to_have_x_first():
    source = model(
        "float[4,16,16] x", "m = ReduceMax<keepdims = 0>(x) y = Mul(m, s)", constants="float[2] s = {16, 16}"
    )
    result = onnxfit.unpin(source, shapes={"x": [4, "h", "w"]}, guess=True)
    assert run(result.model, x=np.ones((4, 20, 30), "f"))[0].tolist() == [30, 20]


def test_a_node_without_a_name_keeps_its_number_when_a_dead_one_goes():
    source = model("float[20] x => float[20] y", "dead = Neg(x) y = Div(x, n)", constants="float n = {20}")
    with pytest.raises(onnxfit.ConversionError, match="Div#1=size"):
        onnxfit.unpin(source, shapes={"x": ["length"]})
    assert (
        run(onnxfit.unpin(source, shapes={"x": ["length"]}, read={"Div#1": "size"}).model, x=np.ones(4, "f"))[0][0]
        == 0.25
    )
    with pytest.raises(onnxfit.SizeError, match="no node 'Div#0'"):
        onnxfit.unpin(source, shapes={"x": ["length"]}, read={"Div#0": "size"})


def test_a_quantised_number_is_read():
    constants = "uint8 codes = {200}, float scale = {0.1}"
    source = model("float[1,20] x", "n = DequantizeLinear(codes, scale) y = Mul(x, n)", constants=constants)
    with pytest.raises(onnxfit.ConversionError, match="the number 20 can be length"):
        onnxfit.unpin(source, shapes={"x": [1, "length"]})


@pytest.mark.parametrize(("width", "length"), [(8, 15), (64, 20), (384, 1500)])
@pytest.mark.parametrize("wave", [torch.sin, torch.cos])
def test_waves_hold_far_past_their_table(wave, width, length):
    table = wave(torch.arange(3000.0)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)).numpy()
    np.testing.assert_allclose(waves_of(table[:length]).at(np.arange(3000)[:, None]), table, atol=1e-3)
    assert waves_of(table[1:length]) is None and waves_of(table[:length].round(3)) is None
