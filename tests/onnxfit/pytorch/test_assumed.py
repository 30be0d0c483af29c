"""What tracing assumed: from the module, into the file, and through later edits."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import onnxfit
from onnxfit.assumptions import input_dims, read_assumptions
from shapeinf import infer
from tests.support.graphs import run
from tests.support.modules import Function

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::onnxfit.InexactWarning")

FREE = {0: "batch", 2: "height", 3: "width"}


def exported(function, dims=FREE, shape=(2, 1, 8, 12), **options):
    module = Function(function).eval()
    return onnxfit.export(module, torch.ones(shape), dynamic_shapes=(dims,), input_names=["x"], **options)


def outcome(model, function, shape):
    x = torch.randn(shape)
    try:
        (got,) = run(model, x=x.numpy())
    except Exception as error:
        return "fails" if "the model is only right where" in str(error) else str(error)
    return "right" if got.shape == function(x).shape and np.allclose(got, function(x), atol=1e-5) else "wrong"


def findings(model, **request):
    return [found for found in onnxfit.check(model, **request).to_dict()["findings"] if "assum" in found["rule"]]


def notes(conversion):
    return " ".join(note for change in conversion.changes for note in change.notes)


def turn_if_tall(x):
    if x.shape[2] > x.shape[3]:
        x = x.transpose(2, 3)
    return x.flatten(2)


def many_decisions(x):
    _, _, height, width = x.shape
    decisions = [
        bool(height % 3),
        bool(width * 0.4 < height),
        int(height * 0.3),
        bool(math.ceil(width / 5) > 1),
    ]
    return x + sum(decision * 10**place for place, decision in enumerate(decisions))


def test_the_assumptions_hold_exactly_where_the_model_equals_pytorch():
    model, outcomes = exported(many_decisions, guard=False).model, set()
    for height, width in itertools.product(range(5, 12), range(3, 24)):
        x = np.zeros((1, 1, height, width), np.float32)
        stored = read_assumptions(model, input_dims(infer(model, shapes={"x": x.shape})))
        outcomes.add(is_right := np.array_equal(run(model, x=x)[0], many_decisions(x)))
        assert all(assumption.truth for assumption in stored.entries) == is_right, x.shape
    assert outcomes == {True, False}


def test_a_branch_is_reported_from_the_file_with_its_line_and_outlives_edits():
    model = exported(turn_if_tall, guard=False, keep_source=True).model
    (found,) = findings(model)
    assert found["message"] == "the model gives PyTorch's values only where width >= height"
    assert found["source"] == f"{__file__}:{turn_if_tall.__code__.co_firstlineno + 1}"
    assert findings(model, dims={"height": 4, "width": 4}) == []
    assert findings(model, dims={"height": range(1, 5), "width": range(4, 9)}) == []
    assert "the requested sizes break this" in findings(model, dims={"height": 5, "width": 4})[0]["message"]
    assert findings(onnxfit.simplify(model).model) == [found]
    assert findings(onnxfit.pin(model, dims={"width": 9}).model)[0]["message"].endswith("height <= 9")
    with pytest.raises(onnxfit.ConversionError, match="only where width >= height"):
        onnxfit.pin(model, dims={"height": 5, "width": 4})
    fixed = onnxfit.pin(model, dims={"height": 8, "width": 12}).model
    assert findings(fixed) == []
    freed = onnxfit.unpin(fixed, shapes={"x": ["batch", 1, "h", "w"]})
    assert "only where w >= h" in notes(freed)
    assert findings(freed.model)[0]["message"].endswith("w >= h")


def test_fit_restates_assumptions_for_the_padded_sizes():
    def blocks(x):
        x = x + bool(x.shape[2] % 2) + bool(x.shape[2] > 10)
        return x.unflatten(2, (-1, 4)).cumsum(3).flatten(2, 3)

    fitted = onnxfit.fit(exported(blocks, guard=False).model)
    assert [found["message"].rpartition("where ")[2] for found in findings(fitted.model)] == ["height <= 8"]
    assert "dropped" in [change.after for change in fitted.changes]


def test_what_operators_ask_and_what_the_declared_range_settles_is_not_told():
    def network(x):
        return F.max_pool2d(F.conv2d(x, torch.ones(2, 1, 3, 3)), 2).flatten(2).transpose(1, 2)

    conversion = exported(network)
    assert (conversion.changes, findings(conversion.model)) == ([], [])
    assert exported(lambda x: x + bool(x.shape[2] > 3), {2: Dim("height", min=4)}).changes == []


def test_a_derived_dim_is_spoken_of_as_the_input_has_it():
    model = exported(lambda x: x + bool(x.shape[2] % 8), {2: 4 * Dim("blocks")}, guard=False).model
    for height, count in ((16, 0), (12, 1)):
        assert len(findings(model, shapes={"x": [2, 1, height, 12]})) == count


def by_rows(x):
    return torch.stack([x[row] for row in range(len(x))])


def test_a_frozen_dim_names_its_line():
    line = f"test_assumed.py:{by_rows.__code__.co_firstlineno + 1} "
    assert line in notes(exported(by_rows, {0: Dim("batch")}))
    with pytest.raises(onnxfit.ConversionError, match=f"axis 0 became 2 at .*{line}"):
        exported(by_rows)


@pytest.mark.parametrize("dims", [FREE, {2: Dim.AUTO, 3: Dim.AUTO}])
@pytest.mark.parametrize("times", [1, 2])
def test_dims_that_tracing_tied_are_guarded(dims, times):
    def tied(x):
        return x + bool(x.shape[3] == times * x.shape[2])

    model = exported(tied, dims, (2, 1, 8, 8 * times)).model
    assert [outcome(model, tied, (2, 1, 5, width)) for width in (5 * times, 7)] == ["right", "fails"]


def test_a_guard_is_a_condition_and_outlives_edits():
    model = exported(many_decisions).model
    assert onnxfit.check(model).verdict == "conditional"
    edited = [onnxfit.simplify(model).model, onnxfit.convert(model, opset=11, target="tensorrt").model]
    outcomes = set()
    for height, width in itertools.product(range(6, 11), (3, 6, 12, 23)):
        shape = (1, 1, height, width)
        wanted = "fails" if onnxfit.check(model, shapes={"x": shape}).verdict == "error" else "right"
        assert {outcome(one, many_decisions, shape) for one in (model, *edited)} == {wanted}
        outcomes.add(wanted)
    assert outcomes == {"right", "fails"}
    assert onnxfit.check(exported(turn_if_tall).model).to_dict()["summary"] == ["width >= height"]


def pad_to_even(x):
    return F.pad(x, (0, 0, 0, x.shape[2] % 2)) if x.shape[2] % 2 else x


def sorts_its_sides(x):
    _ = sorted(x.shape[2:])
    return x * 2


@pytest.mark.parametrize("function", [pad_to_even, sorts_its_sides])
def test_a_branch_that_makes_no_difference_is_dropped(function):
    conversion = exported(function, shape=(2, 1, 7, 12))
    assert [change.after for change in conversion.changes if not change.call] == ["dropped"]
    assert onnxfit.check(conversion.model).verdict == "ok"
    assert outcome(conversion.model, function, (1, 1, 20, 4)) == "right"
    assert outcome(exported(function, shape=(2, 1, 7, 12), verify=False).model, function, (1, 1, 20, 4)) == "fails"


def refuses_tall(x):
    if x.shape[2] > x.shape[3]:
        raise ValueError("too tall")
    return x * 2


@pytest.mark.parametrize(
    "function",
    [
        refuses_tall,
        lambda x: x.clamp(max=5) if x.shape[2] > x.shape[3] else x + 0,
        lambda x: x[:, :, :2000] + 0 if x.shape[2] > x.shape[3] else x + 0,
        lambda x: x + bool(x.shape[2] ** 1.5 > 40),
    ],
)
def test_a_side_that_differs_only_now_and_then_is_guarded(function):
    assert outcome(exported(function).model, function, (1, 1, 20, 4)) == "fails"


def test_a_declared_range_gets_no_guard():
    model = exported(lambda x: x + bool(x.shape[2] > 3), {2: Dim("height", min=4)}).model
    assert not [node for node in model.graph.node if "only right where" in node.name]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.int64, torch.float16])
def test_a_guard_suits_any_type(dtype):
    x = torch.randint(200, (2, 1, 8, 12)).to(dtype)
    model = onnxfit.export(Function(turn_if_tall).eval(), x, dynamic_shapes=(FREE,), input_names=["x"]).model
    assert np.array_equal(run(model, x=x.numpy())[0], turn_if_tall(x))
    with pytest.raises(Exception, match="only right where width >= height"):
        run(model, x=x.mT.numpy().copy())


def test_a_branch_on_an_integer_argument_is_guarded():
    class Scaled(torch.nn.Module):
        def forward(self, x, count):
            return x * count if count > 3 else x

    model = onnxfit.export(Scaled(), (torch.ones(3), 5), dynamic_shapes=(None, Dim.DYNAMIC)).model
    assert run(model, x=np.ones(3, "f"), count=np.array(7))[0].tolist() == [7] * 3
    with pytest.raises(Exception, match="only right where count >= 4"):
        run(model, x=np.ones(3, "f"), count=np.array(2))
