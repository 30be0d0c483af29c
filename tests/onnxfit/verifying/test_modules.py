"""`onnxfit.verify` on files from the TorchScript exporter, against their modules."""

import io
import json

import onnx
import pytest
import torch
import torch.nn.functional as F

import onnxfit
from tests.support.command import onnxfit_command, saved

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGE = {0: "batch", 2: "height", 3: "width"}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def traced(module, args, axes):
    stream = io.BytesIO()
    torch.onnx.export(module, args, stream, dynamo=False, input_names=list(axes), dynamic_axes=axes, opset_version=17)
    return onnx.load_from_string(stream.getvalue())


def verified(function, shape=(1, 3, 16, 16), **options):
    torch.manual_seed(0)
    module, args = Function(function).eval(), (torch.rand(shape),)
    return onnxfit.verify(traced(module, args, {"x": IMAGE}), module, args, **options)


def pad_if_odd(x):
    return F.avg_pool2d(F.pad(x, (0, 0, 0, 1)) if x.shape[2] % 2 else x, 2)


def pad_to_patches(x):
    return F.avg_pool2d(F.pad(x, (0, -x.shape[3] % 4)) if x.shape[3] % 4 else x, 4)


@pytest.mark.parametrize(
    ("function", "when"),
    [
        (pad_if_odd, "height is odd"),
        (pad_to_patches, "width is not a multiple of 4"),
        (lambda x: -x if x.shape[2] > x.shape[3] else x.relu(), "height > width"),
        (lambda x: x / int(x.shape[0]), "batch is above 1"),
        (lambda x: x.sum(2) / int(x.shape[2]), "height is not 16"),
        (lambda x: x.reshape(1, 3, x.shape[2] * int(x.shape[0]), x.shape[3]), "batch is above 1"),
    ],
)
def test_a_mismatch_says_which_sizes_are_wrong(function, when):
    verification = verified(function)
    assert (verification.verdict, verification.wrong_when) == ("mismatch", when)


@pytest.mark.parametrize("is_rare", [lambda s: s[2] > 300, lambda s: s[2] < 3, lambda s: s[0] > 4])
def test_a_branch_for_extreme_sizes_is_found(is_rare):
    assert verified(lambda x: -x if is_rare(x.shape) else x.relu()).verdict == "mismatch"


def test_a_blank_example_still_shows_the_first_difference():
    module, args = Function(pad_if_odd), (torch.zeros(1, 3, 16, 16),)
    assert onnxfit.verify(traced(module, args, {"x": IMAGE}), module, args).parting.node.endswith("(AveragePool)")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.interpolate(x, (37, 53), mode="bilinear"),
        lambda x: F.interpolate(F.interpolate(x, scale_factor=4.0), (x.shape[2] + 1, 7), mode="bicubic"),
        lambda x: (x - 0.5).sum((0, 1, 2, 3)),
        lambda x: (F.instance_norm(x), {"none": None, "width": x.shape[3]}),
        lambda x: x.flatten(1).softmax(1),
        lambda x: x[:, 0, 0].argsort(1),
        lambda x: (F.interpolate(x, (45, 45), mode="bicubic") * 255).round(),
        lambda x: (x.mean((2, 3)) @ torch.linspace(-9, 9, 30).reshape(3, 10) + 0.3).relu(),
    ],
)
def test_rounding_is_no_mismatch(function):
    assert verified(function).verdict == "match"


def test_a_small_difference_counts_where_the_example_has_none():
    verification = verified(lambda x: x + 4e-4 * int(x.shape[0]) / 2)
    assert verification.wrong_when == "batch is above 1"
    wrong = next(run for run in verification.runs if run.is_wrong)
    assert "where the example was off by 0" in wrong.comparisons[0].difference.fault


def test_the_first_difference_names_the_node_the_module_and_the_line():
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), Function(pad_if_odd), torch.nn.Conv2d(4, 4, 1)).eval()
    args = (torch.rand(1, 3, 16, 16),)
    parting = onnxfit.verify(traced(module, args, {"x": IMAGE}), module, args).parting
    assert parting.node.endswith("(AveragePool)")
    assert parting.reference == f"avg_pool2d in module 1, at {__file__}:{pad_if_odd.__code__.co_firstlineno + 1}"


def test_a_request_limits_the_runs_and_the_user_can_add_some():
    assert verified(pad_if_odd, dims={"height": range(20, 65, 2)}).verdict == "match"
    assert verified(pad_if_odd, dims={"height": 17}).verdict == "mismatch"

    def rare(x):
        return -x if x.shape[2] == 77 else x.relu()

    assert verified(rare).verdict == "match"
    assert verified(rare, also={"height": 77}).verdict == "mismatch"
    assert verified(rare, inputs={"x": torch.rand(1, 3, 77, 5)}).verdict == "mismatch"


def test_sizes_that_the_module_refuses_are_skipped():
    def only_even(x):
        assert x.shape[2] % 2 == 0, "the height must be even"
        return x.relu()

    verification = verified(only_even)
    assert verification.verdict == "match"
    assert [(kind.what, "must be even" in kind.why) for kind in verification.skipped] == [("height is odd", True)]


def test_a_homography_stays_one_and_its_samples_differ():
    seen = []

    def warp(points, homography):
        seen.append(homography)
        moved = points @ homography
        return moved[..., :2] / moved[..., 2:]

    module, args = Function(warp), (1 + torch.rand(1, 20, 3), torch.eye(3)[None])
    model = traced(module, args, {"points": {0: "batch", 1: "count"}, "homography": {0: "batch"}})
    assert onnxfit.verify(model, module, args).verdict == "match"
    assert all(torch.allclose(matrices, torch.eye(3), atol=0.05) for matrices in seen)
    assert all(len(matrices.unique(dim=0)) == len(matrices) for matrices in seen)
    assert max(map(len, seen)) > 1


def test_training_mode_is_named_where_the_example_differs():
    module, args = torch.nn.BatchNorm2d(3), (torch.rand(2, 3, 4, 4),)
    model = traced(module, args, {"x": IMAGE})
    with pytest.warns(UserWarning, match=r"call eval\(\)"):
        assert onnxfit.verify(model, module, args).verdict == "mismatch"
    assert onnxfit.verify(model, module.eval(), args).verdict == "match"


def test_an_output_of_the_module_that_the_model_lacks_is_a_mismatch():
    args = (torch.rand(2, 4),)
    model = traced(Function(torch.relu), args, {"x": {}})
    model.graph.output[0].name = model.graph.node[-1].output[0] = "boxes"
    assert onnxfit.verify(model, Function(lambda x: {"boxes": x.relu()}), args).verdict == "match"
    for function in (lambda x: {"scores": -x, "boxes": x.relu()}, lambda x: (x.relu(), -x)):
        comparisons = onnxfit.verify(model, Function(function), args).runs[0].comparisons
        assert [one.difference.fault for one in comparisons] == [None, "the model lacks this output"]


class Picky(torch.nn.Module):
    def forward(self, unused, x, *, bias):
        return x + bias


def test_arguments_that_the_exporter_dropped_or_took_by_keyword():
    module, args, kwargs = Picky(), (torch.rand(2, 4), torch.rand(2, 4)), {"bias": torch.rand(4)}
    model = traced(Function(torch.add), (args[1], kwargs["bias"]), {"x": {0: "batch"}, "b": {}})
    assert onnxfit.verify(model, module, args, kwargs=kwargs).verdict == "match"
    model.graph.input[0].name = model.graph.node[0].input[0] = "nameless"
    with pytest.raises(onnxfit.SizeError, match="more than one argument could be the input 'nameless'"):
        onnxfit.verify(model, module, args, kwargs=kwargs)
    with pytest.raises(onnxfit.SizeError, match="no argument for the input 'b'"):
        onnxfit.verify(model, module, args[1])


def test_a_program_is_a_reference_for_another_exporters_file(tmp_path):
    module, args = Function(lambda x: x.sum(2) / x.shape[2]), (torch.rand(2, 3, 8, 8),)
    program = torch.export.export(module, args, dynamic_shapes=(({2: torch.export.Dim("height", max=40)},),))
    torch.export.save(program, tmp_path / "mean.pt2")
    for function, status in ((module.function, 0), (lambda x: x.sum(2) / 8, 1)):
        path = saved(traced(Function(function), args, {"x": {2: "height"}}), tmp_path)
        result = onnxfit_command("verify", path, tmp_path / "mean.pt2", "--format", "json", status=status)
        assert max(run["inputs"]["x"][2] for run in json.loads(result.stdout)["runs"]) == 40
