"""`fit` keeps each value on its pixel, pads masks as absent, and rescales relative coordinates."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import onnxfit
from converter.passes.pad_to_fit import plan
from converter.passes.pad_to_fit.layouts import Layouts
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run

SIDES = {2: "H", 3: "W"}
GRU = torch.nn.GRU(2, 2).requires_grad_(False)


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def traced(function, axes=None, opset=17, **inputs):
    inputs, file = inputs or {"x": torch.rand(1, 2, 16, 24)}, io.BytesIO()
    options = {"input_names": list(inputs), "output_names": ["y"], "dynamic_axes": axes or {"x": SIDES}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Calls(function), tuple(inputs.values()), file, opset_version=opset, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def by_four(x):
    """Changes nothing, and needs sides that are multiples of 4."""
    return functional.pixel_shuffle(functional.pixel_unshuffle(x, 4), 4)


def in_shifted_windows(x):
    n, c, h, w = x.shape
    windows = x.roll((-2, -2), (2, 3)).reshape(n, c, h // 4, 4, w // 4, 4).permute(0, 2, 4, 3, 5, 1).reshape(-1, 16, c)
    merged = windows.relu().reshape(n, h // 4, w // 4, 4, 4, c).permute(0, 5, 1, 3, 2, 4).reshape(n, c, h, w)
    return merged.roll((2, 2), (2, 3))


def flips_in_one_batch(x):
    both = by_four(torch.cat([x, x.flip(3)]))
    return (both[:1] + both[1:].flip(3)) / 2


def pads_itself(x, share):
    amount = (8 - x.shape[3] % 8) % 8
    return functional.pad(x, (amount // share, amount - amount // share))


def assigns(x):
    y = torch.zeros_like(x)
    y[:, :1] = by_four(x)[:, :1].flip(3)
    return y


def spread_out(x):
    """Twice as large, and one more. The extra row and column take nothing from the next pixel."""
    return functional.conv_transpose2d(x, functional.pad(torch.ones(2, 1, 2, 2), (1, 0, 1, 0)), stride=2)


def agrees(result, wanted, **feeds):
    (got,) = run(result.model, **{name: np.asarray(value) for name, value in feeds.items()})
    assert got.shape == tuple(wanted.shape)
    np.testing.assert_allclose(got, wanted, atol=1e-4)


FOLLOWED = {
    "flip": (lambda x: by_four(x).flip(3), lambda x: x.flip(3)),
    "flip first": (lambda x: by_four(x.flip(2, 3)), lambda x: x.flip(2, 3)),
    "quarter turn": (lambda x: by_four(x).flip(3).transpose(2, 3), lambda x: x.rot90(1, (2, 3))),
    "flip by indices": (lambda x: by_four(x)[..., x.shape[3] - 1 - torch.arange(x.shape[3])], lambda x: x.flip(3)),
    "flip by assignment": (assigns, lambda x: x.flip(3) * torch.tensor([1, 0]).view(2, 1, 1)),
    "flip and enlarge": (
        lambda x: functional.interpolate(by_four(x).flip(3), scale_factor=2.0),
        lambda x: functional.interpolate(x.flip(3), scale_factor=2.0),
    ),
    "flip average": (lambda x: (by_four(x) + by_four(x.flip(3)).flip(3)) / 2, lambda x: x),
    "flip average in a batch": (flips_in_one_batch, lambda x: x),
    "shifted windows": (in_shifted_windows, lambda x: x),
    "pad at the start": (lambda x: pads_itself(x, 1), lambda x: x),
    "pad at both ends": (lambda x: pads_itself(x, 2), lambda x: x),
    "pad twice and flip": (lambda x: pads_itself(by_four(x), 1).flip(3), lambda x: x.flip(3)),
    "pad that is sliced off": (lambda x: by_four(functional.pad(x, (4, 0)))[..., 4:], lambda x: x),
    "border at the start": (lambda x: functional.pad(by_four(x), (3, 0)), lambda x: functional.pad(x, (3, 0))),
    "sliced start, flipped": (lambda x: by_four(x)[..., 2:].flip(3), lambda x: x[..., 2:].flip(3)),
    "sliced end": (lambda x: by_four(x)[..., :-2], lambda x: x[..., :-2]),
    "roll that is undone": (lambda x: by_four(x.roll((1, 3), (2, 3))).roll((-1, -3), (2, 3)), lambda x: x),
    "stride, then flip": (lambda x: by_four(x)[..., ::2].flip(3), lambda x: x[..., ::2].flip(3)),
    "overhang": (lambda x: spread_out(by_four(x)), spread_out),
    "first column": (lambda x: by_four(x)[..., 0], lambda x: x[..., 0]),
    "maximum of a flip": (lambda x: by_four(x).flip(3).amax((2, 3)), lambda x: x.amax((2, 3))),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_the_crop_holds_the_real_data(name):
    function, wanted = FOLLOWED[name]
    result = onnxfit.fit(traced(function))
    for sides in [(13, 18), (8, 16), (3, 9)]:
        x = torch.rand(1, 2, *sides, generator=torch.Generator().manual_seed(0))
        agrees(result, wanted(x), x=x)


def test_a_square_image_has_two_sides():
    source = traced(lambda x: by_four(x).flip(3).transpose(2, 3), {"x": {2: "S", 3: "S"}}, x=torch.rand(1, 2, 8, 8))
    x = torch.rand(1, 2, 7, 7)
    agrees(onnxfit.fit(source), x.rot90(1, (2, 3)), x=x)


REFUSED = {
    "roll": (lambda x: x.roll(3, 3), "no crop of axis 3"),
    "border at the end": (lambda x: functional.pad(x, (0, 3)), "behind the padding"),
    "swapped blocks": (lambda x: x.reshape(1, 2, x.shape[2], -1, 2, 4).flip(4).flatten(3), "no crop of axis 3"),
    "last column": (lambda x: x[..., -1], "move with the padded length"),
    "minus the last column": (lambda x: x - x[..., -1:], "move with the padded length"),
    "right half": (lambda x: x[..., x.shape[3] // 2 :], "no crop of axis 3"),
    "plus its mirror image": (lambda x: (x * x.flip(3)).mean((2, 3)), "opposite ways"),
    "beside its mirror image": (lambda x: torch.cat([x, x.flip(3)], 1), "no crop of axis 3"),
    "flattened flip": (lambda x: x.flip(3).flatten(2), "lies before real values"),
    "index in a flip": (lambda x: x.flip(3).argmax(3), "from the padded end"),
    "fixed size": (lambda x: functional.interpolate(x, (8, 8)), "move with the padded length"),
    "border before a Relu": (lambda x: functional.pad(x, (2, 2)).relu(), "behind the padding"),
    "column of its own": (lambda x: torch.cat([x, x[..., :1] * 0], 3).softmax(1), "behind the padding"),
    "side by side": (lambda x: x.repeat(1, 1, 1, 2), "among real values"),
    "flip, then stride": (lambda x: x.flip(3)[..., ::2], "stride from the padded end"),
    "flat index as a float": (lambda x: x.flatten(2).argmax(2) + 0.5, "flat indices"),
    "indices of a pool": (lambda x: functional.max_pool2d(x, 1, return_indices=True)[1], "flat indices"),
    "mirrored prediction": (lambda x: x.shape[3] - x.amax((2, 3)), "the fed or the padded one"),
    "last state": (lambda x: GRU(x[0].transpose(0, 2))[1], "last state"),
    "points from a Sigmoid": (lambda x: x.amax((2, 3))[:, None].sigmoid(), "--coordinates y=xy"),
    "sort": (lambda x: x.sort(3)[0], "TopK"),
    "flipped positions": (lambda x: x + torch.arange(x.shape[3]).flip(0), "counts positions from the end"),
    "a countdown": (lambda x: x * torch.arange(x.shape[3], 0, -1), "counts positions from the end"),
    "flat index": (lambda x: x.flatten(2).argmax(2), "flat indices"),
    "width": (lambda x: x.shape[3] + torch.zeros(1, dtype=torch.int64), "holds a size"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_padding_would_spoil_is_refused_and_not_offered(name, tmp_path):
    function, message = REFUSED[name]
    source = traced(lambda x: function(by_four(x)))
    with pytest.raises(onnxfit.ConversionError, match=message):
        onnxfit.fit(source)
    assert "onnxfit fit" not in onnxfit_command("check", saved(source, tmp_path)).output


@pytest.mark.parametrize("name", ["flip", "pad at the start"])
def test_verify_finds_a_crop_at_the_wrong_end(name, monkeypatch):
    source = traced(FOLLOWED[name][0])
    assert onnxfit.fit(source).verify().verdict == "match"
    monkeypatch.setattr(plan, "layouts", lambda *_: Layouts())
    assert onnxfit.fit(source).verify().verdict == "mismatch"


def in_fours(x):
    return x.reshape(-1, 4).reshape(1, -1)


def attended(x, scores):
    return (in_fours(x) * scores.softmax(1)).sum(1)


MASKS = {
    "weights": (lambda x, m: in_fours(x * m).sum(1) / m.sum(1).clamp(min=1), torch.ones),
    "integers": (lambda x, m: attended(x, x + (1 - m.float()) * -1e4), lambda *n: torch.ones(n, dtype=torch.int64)),
    "true hides": (lambda x, m: attended(x, x.masked_fill(m, -1e4)), lambda *n: torch.zeros(n, dtype=torch.bool)),
    "true shows": (lambda x, m: attended(x, x.masked_fill(~m, -1e4)), lambda *n: torch.ones(n, dtype=torch.bool)),
    "zero hides": (lambda x, m: attended(x, x.masked_fill(m == 0, -1e4)), torch.ones),
    "scaled sum": (lambda x, m: attended(x, (x * 2 + m * 2) / 2), torch.zeros),
    "one hides": (lambda x, m: attended(x, x - m * 1e9), torch.zeros),
    "logarithm": (lambda x, m: attended(x, x + m.log()), torch.ones),
    "filled with itself": (lambda x, m: attended(x, x + (1 - m).masked_fill((1 - m).bool(), -1e9)), torch.ones),
    "filled zeros": (
        lambda x, m: attended(x, x + torch.zeros_like(x).masked_fill(m, -1e9)),
        lambda *n: torch.zeros(n, dtype=torch.bool),
    ),
    "either of two": (
        lambda x, m: attended(x, x.masked_fill(m | (x < 0), -1e4)),
        lambda *n: torch.zeros(n, dtype=torch.bool),
    ),
    "shares": (lambda x, m: in_fours(x * (m / m.sum())).sum(1), torch.ones),
    "as an index": (lambda x, m: in_fours(x)[m].mean()[None], lambda *n: torch.ones(n, dtype=torch.bool)),
    "additive": (lambda x, m: attended(x, x * 2 + m), torch.zeros),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_hides_the_padding(name):
    function, present = MASKS[name]
    source = traced(function, {"x": {1: "T"}, "m": {1: "T"}}, x=torch.rand(1, 8), m=present(1, 8))
    x = torch.tensor([[0.0, 1, 0, 1, 2]])
    wanted = (x * x.softmax(1)).sum(1) if name != "additive" else (x * (2 * x).softmax(1)).sum(1)
    wanted = x.mean(1) if name in ("weights", "shares", "as an index") else wanted
    result = onnxfit.fit(source, mode="reflect")
    agrees(result, wanted, x=x, m=present(1, 5))
    assert result.verify().verdict == "match"


def test_a_mask_of_pairs_leaves_no_query_without_a_key():
    def attend_twice(x, m):
        for _ in range(2):
            x = (x.T @ x).masked_fill(~m, -torch.inf).softmax(1).matmul(x.T).T
        return x

    def inputs(count):
        return {"x": torch.rand(1, count), "m": torch.ones(count, count, dtype=torch.bool).tril()}

    source = traced(lambda x, m: attend_twice(in_fours(x), m), {"x": {1: "T"}, "m": {0: "T", 1: "T"}}, **inputs(8))
    result, feeds = onnxfit.fit(source), inputs(5)
    agrees(result, attend_twice(**feeds), **feeds)
    assert result.verify().verdict == "match"


def test_a_mask_that_blends_two_images_is_padded_like_them():
    def blend(x, mask):
        return functional.max_pool2d(x * mask + (1 - mask) * x.square(), 3, 1, 1)

    axes, x, mask = {"x": SIDES, "mask": SIDES}, torch.rand(1, 2, 5, 6), torch.zeros(1, 1, 5, 6)
    source = traced(
        lambda x, mask: blend(by_four(x), mask), axes, x=torch.rand(1, 2, 8, 8), mask=torch.ones(1, 1, 8, 8)
    )
    for values in mask, 1 - mask:
        agrees(onnxfit.fit(source), blend(x, values), x=x, mask=values)


def test_a_mask_that_is_counted_to_find_the_last_frame_holds_no_tokens():
    inputs = {"x": torch.rand(1, 8), "m": torch.ones(1, 8, dtype=torch.int64)}
    source = traced(lambda x, m: in_fours(x)[0, m.sum(1) - 1], {"x": {1: "T"}, "m": {1: "T"}}, **inputs)
    agrees(onnxfit.fit(source, mode="constant"), np.array([4]), x=torch.arange(5.0)[None], m=inputs["m"][:, :5])


def test_a_mask_that_the_graph_does_not_explain_goes_by_its_name_or_by_an_option(tmp_path):
    def choosing(name):
        body = f"n = Neg(x) z = Where({name}, x, n) r = Reshape(z, fours) y = ReduceSum<keepdims = 0>(r)"
        return model(f"float[T] x, bool[T] {name}", body, constants="int64[2] fours = {-1, 4}")

    x, flags = np.ones(3, np.float32), np.ones(3, bool)
    agrees(onnxfit.fit(choosing("valid")), np.array(2), x=x, valid=flags)
    agrees(onnxfit.fit(choosing("padding_mask")), np.array(4), x=x, padding_mask=flags)
    agrees(onnxfit.fit(choosing("valid"), mode={"valid": "replicate"}, fill={"x": 5}), np.array(8), x=x, valid=flags)
    command = "fit", saved(choosing("m"), tmp_path), "-o", tmp_path / "out.onnx"
    assert "--fill m=0 or --fill m=1" in onnxfit_command(*command, status=1).output
    onnxfit_command(*command, "--fill", "m=1", "--mode", "x=constant")
    assert run(onnx.load(command[-1]), x=x, m=flags)[0] == 3


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("fed", ["grid", "points", "theta"])
def test_a_fed_grid_keeps_its_pixels(fed, corners):
    def sample(x, g):
        grid = functional.affine_grid(g, x.shape, corners) if fed == "theta" else g
        return functional.grid_sample(x, grid, padding_mode="border", align_corners=corners)

    def inputs(*sides):
        shape = {"grid": (1, *sides, 2), "points": (1, 1, 5, 2), "theta": (1, 2, 3)}[fed]
        return {"x": torch.rand(1, 2, *sides), "g": torch.rand(shape) * 2 - 1}

    axes = {"x": SIDES, "g": {1: "H", 2: "W"} if fed == "grid" else {}}
    result, feeds = onnxfit.fit(traced(lambda x, g: sample(by_four(x), g), axes, 20, **inputs(8, 12))), inputs(5, 10)
    agrees(result, sample(*feeds.values()), **feeds)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: x.argmax(3) / x.shape[3] + at[0],
        lambda x, at: x.argmax(2) / (x.shape[2] - 1) + at[0],
        lambda x, at: (x.argmax(3) - x.shape[3] / 2) / (x.shape[3] / 2) + at[0],
        lambda x, at: x.shape[3] - 1 - x.argmax(3) + at[0],
        lambda x, at: x.argmax(3) / x.shape[3] * x.shape[3] + at[0],
        lambda x, at: x / x.shape[3] + at[0],
        lambda x, at: x.flatten(2).argmax(2) // x.shape[3] + at[0],
        lambda x, at: x.flatten(2).argmax(2) % x.shape[3] / x.shape[3] + at[0],
        lambda x, at: (at * 20).clamp(max=x.shape[3]) + x.amax(),
        lambda x, at: x * (torch.arange(x.shape[3]) >= x.shape[3] - at[0] * 8),
        lambda x, at: x.flatten(2)[..., ((at[0] * 6).floor() * x.shape[3] + (at[1] * x.shape[3]).floor()).long()],
        lambda x, at: x[0, 0, 0, (at * x.shape[3]).long()],
    ],
)
def test_a_length_is_the_fed_one_unless_it_counts_the_rows_of_a_flat_index(function):
    source = traced(lambda x, at: function(by_four(x), at), x=torch.rand(1, 2, 8, 12), at=torch.rand(2))
    x, at = torch.rand(1, 2, 5, 9), torch.tensor([0.5, 0.7])
    agrees(onnxfit.fit(source), function(x, at), x=x, at=at)


def test_a_sum_is_still_divided_by_the_padded_length():
    x = torch.ones(1, 2, 4, 5)
    agrees(onnxfit.fit(traced(lambda x: by_four(x).sum(3) / x.shape[3])), x.mean(3), x=x)


def warped(x, theta):
    return functional.grid_sample(x, functional.affine_grid(theta, x.shape, False), "bilinear", "border", False)


def test_a_constant_theta_refers_to_the_fed_size():
    theta, x = torch.tensor([[[0.5, 0, 0.1], [0, 0.5, -0.2]]]), torch.rand(1, 2, 5, 10)
    agrees(onnxfit.fit(traced(lambda x: warped(by_four(x), theta), opset=20)), warped(x, theta), x=x)


WITH_ANOTHER_INPUT = {
    "flat indices": (lambda x, g: x.flatten(2)[..., g.long().flatten()], "flattened axis"),
    "indices into a flip": (lambda x, g: x.flip(3)[..., g.long().flatten()], "from the padded end"),
    "stretched guide": (lambda x, g: x + functional.interpolate(g, x.shape[2:]), "stretches one input"),
    "predicted theta": (lambda x, g: warped(x, x[:, :, 0, :3].sin()), "as a whole"),
    "boxes times a fed size": (lambda x, g: x[:, :, 0, :4].sigmoid() * g.flatten(), "looks like coordinates"),
}


@pytest.mark.parametrize("name", WITH_ANOTHER_INPUT)
def test_what_refers_to_the_fed_size_and_cannot_be_rescaled_is_asked_about(name):
    function, message = WITH_ANOTHER_INPUT[name]
    source = traced(lambda x, g: function(by_four(x), g), opset=20, x=torch.rand(1, 2, 8, 8), g=torch.rand(1, 1, 2, 2))
    with pytest.raises(onnxfit.ConversionError, match=f"{message}.*--keep y"):
        onnxfit.fit(source)
    assert onnxfit.check(onnxfit.fit(source, keep="y").model).verdict == "ok"


def test_boxes_that_may_be_relative_are_asked_about_and_then_rescaled():
    source = traced(lambda x: by_four(x).amax((2, 3))[:, None].sigmoid(), x=torch.rand(1, 4, 8, 8))
    with pytest.raises(onnxfit.ConversionError, match="--coordinates y=cxcywh"):
        onnxfit.fit(source)
    x = torch.rand(1, 4, 5, 10)
    boxes = x.amax((2, 3))[:, None].sigmoid()
    agrees(onnxfit.fit(source, keep=["y"]), boxes, x=x)
    result = onnxfit.fit(source, coordinates={"y": "cxcywh"})
    agrees(result, boxes * torch.tensor([12 / 10, 8 / 5] * 2), x=x)
    assert result.verify().verdict == "match"


def test_fed_points_that_are_said_to_be_relative_are_rescaled():
    source = traced(lambda x, p: p + by_four(x).amax(), x=torch.rand(1, 2, 8, 8), p=torch.rand(3, 3))
    x, points = torch.zeros(1, 2, 5, 10), torch.rand(3, 3)
    agrees(onnxfit.fit(source, coordinates={"p": "yx"}), points * torch.tensor([5 / 8, 10 / 12, 1]), x=x, p=points)


def in_rows_of_four(body):
    constants = "int64[2] fours = {-1, 4}, int64[1] back = {-1}, int64[1] first = {-99999}, int64[1] axis = {0}"
    body = f"r = Reshape(x, fours) f = Reshape(r, back) {body}"
    return model("float[T] x", body, constants=f"{constants}, int64 once = {{1}}, float zero = {{0}}")


def test_branches_are_followed_and_must_agree():
    flip = "Slice(f, back, first, axis, back)"
    body = """s = ReduceSum<keepdims = 0>(f) c = Greater(s, zero)
              y = If(c) <then_branch = a () => (float[?] p) {{ p = {} }},
                         else_branch = b () => (float[?] q) {{ q = {} }}>"""
    x = np.arange(6, dtype=np.float32)
    agrees(onnxfit.fit(in_rows_of_four(body.format(flip, flip))), x[::-1], x=x)
    with pytest.raises(onnxfit.ConversionError, match=r"\(If\).*padding of T first"):
        onnxfit.fit(in_rows_of_four(body.format(flip, "Neg(f)")))


def looped(step, trips="once"):
    return in_rows_of_four(
        f"""n = Size(f) y = Loop({trips}, , f) <body = b (int64 i, bool go, float[?] v) => (bool on, float[?] w) {{
            on = Identity(go) w = {step} }}>"""
    )


def test_a_loop_is_followed_if_each_trip_leaves_the_padding_in_place():
    x = np.arange(6, dtype=np.float32)
    agrees(onnxfit.fit(looped("Add(v, f)")), 2 * x, x=x)
    with pytest.raises(onnxfit.ConversionError, match=r"\(Loop\).*opposite ways"):
        onnxfit.fit(looped("Slice(v, back, first, axis, back)"))
    with pytest.raises(onnxfit.ConversionError, match=r"\(Loop\).*not followed"):
        onnxfit.fit(looped("Add(v, f)", trips="n"))
