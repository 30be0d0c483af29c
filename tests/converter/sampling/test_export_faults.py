"""What PyTorch's own exporter gets wrong is repaired from the record that it leaves. One export serves many calls."""

import warnings
from functools import cache, partial

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxfit
from converter.sampling.readers.fx_records import RECORD_KEY, ResultOf, parse_record
from tests.support.graphs import run
from tests.support.pytorch import assert_same, noise

TRACED, OTHER = (2, 2, 14, 50), (3, 2, 45, 90)
GRID = np.round(noise((3, 9, 9, 2), spread=3) * 14) / 14


def interpolate(**arguments):
    return partial(F.interpolate, **arguments)


def sample(*modes):
    return lambda x: F.grid_sample(x, torch.from_numpy(GRID[:1]).expand(x.shape[0], -1, -1, -1), *modes)


# Each call, and whether the exporter gets it wrong with static shapes, and with dynamic ones.
CALLS = {
    "doubled": (interpolate(scale_factor=2), False, False),
    "halved": (interpolate(scale_factor=0.5, mode="bicubic"), False, False),
    "sized": (interpolate(size=(5, 77), mode="bilinear", align_corners=True), False, False),
    "smooth_sized": (interpolate(size=(5, 7), mode="bicubic", antialias=True), False, False),
    "smooth_halved": (interpolate(scale_factor=0.5, mode="bilinear", antialias=True), False, True),
    "smooth_scaled": (interpolate(scale_factor=0.6, mode="bicubic", antialias=True), True, True),
    "smooth_corners": (interpolate(size=(5, 7), mode="bilinear", antialias=True, align_corners=True), True, True),
    "one_too_long": (interpolate(scale_factor=(2.0, 2.3), mode="bilinear"), True, True),
    "recomputed": (interpolate(scale_factor=0.7, mode="bilinear", recompute_scale_factor=True), False, True),
    "kept_axis": (interpolate(scale_factor=(1.05, 2.0), mode="bilinear"), True, True),
    "ties": (interpolate(size=(16, 50)), True, True),
    "warped": (sample("bilinear", "reflection", False), False, False),
    "reflected_ties": (sample("nearest", "reflection", False), True, True),
    "padded": (partial(F.pad, pad=(1, 2, 3, 1), mode="reflect"), False, False),
    "cropped": (partial(F.pad, pad=(0, 0, -10, 6), mode="reflect"), True, True),
}


class Calls(torch.nn.Module):
    def forward(self, x):
        return tuple(call(x) for call, _, _ in CALLS.values())


@cache
def _exported(dynamic):
    shapes = [dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)] if dynamic else None
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(TRACED),)
        program = torch.onnx.export(
            Calls().eval(), example, dynamic_shapes=shapes, output_names=list(CALLS), verbose=False
        )
    return program.model_proto.SerializeToString()


def exported(dynamic=False):
    return onnx.load_from_string(_exported(dynamic))


def writer_of(model, output):
    return next(node for node in model.graph.node if output in node.output)


def repaired_outputs(model, **options):
    nodes = {change.node for change in onnxfit.convert(model, **options).changes if change.changes_values}
    return {name for name in CALLS if writer_of(model, name).name in nodes}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("options", [{}, {"opset": 13}, {"target": "tensorrt"}], ids=str)
def test_a_repaired_export_matches_pytorch(dynamic, options):
    converted = onnxfit.convert(exported(dynamic), **options).model
    onnx.checker.check_model(converted, full_check=True)
    for shape in (TRACED, OTHER) if dynamic else (TRACED,):
        x = noise(shape)
        for got, wanted in zip(run(converted, x=x), Calls()(torch.from_numpy(x)), strict=True):
            assert_same(got, wanted.numpy())
    again = onnxfit.convert(converted, **options)
    assert (again.changes, again.model) == ([], converted)


@pytest.mark.parametrize("dynamic", [False, True])
def test_only_wrong_nodes_are_touched(dynamic):
    source = exported(dynamic)
    wrong = {name for name, (_, *is_wrong) in CALLS.items() if is_wrong[dynamic]}
    assert repaired_outputs(source) == wrong
    converted = onnxfit.convert(source).model
    assert all(writer_of(converted, name) == writer_of(source, name) for name in CALLS.keys() - wrong)


def test_the_report_says_what_was_wrong():
    reasons = {change.node: change.reason for change in onnxfit.convert(exported()).changes}
    assert "length 115, where PyTorch gives 114" in reasons[writer_of(exported(), "one_too_long").name]
    assert "where PyTorch uses scale_factor" in reasons[writer_of(exported(), "smooth_scaled").name]


@pytest.mark.parametrize(
    ("output", "attribute", "value"),
    [
        ("ties", "mode", "linear"),
        ("ties", "nearest_mode", "round_prefer_floor"),
        ("smooth_scaled", "antialias", 0),
        ("one_too_long", "coordinate_transformation_mode", "asymmetric"),
        ("reflected_ties", "padding_mode", "border"),
        ("cropped", "mode", "constant"),
    ],
)
def test_a_record_that_no_longer_fits_an_edited_node_is_ignored(output, attribute, value):
    model = exported()
    stored = next(each for each in writer_of(model, output).attribute if each.name == attribute)
    stored.CopyFrom(onnx.helper.make_attribute(attribute, value))
    assert output not in repaired_outputs(model)


def test_a_record_of_other_sizes_is_ignored():
    model = exported()
    for output, old, new in (("ties", "[16, 50]", "[17, 50]"), ("one_too_long", "2.3", "2.4")):
        record = next(each for each in writer_of(model, output).metadata_props if each.key == RECORD_KEY)
        record.value = record.value.replace(old, new)
    assert repaired_outputs(model).isdisjoint({"ties", "one_too_long"})


def test_a_node_without_a_record_keeps_its_onnx_meaning():
    model = exported()
    for node in model.graph.node:
        node.ClearField("metadata_props")
    assert onnxfit.convert(model).model == model


def test_native_keeps_a_node_that_no_one_node_can_mend_and_says_so():
    model = exported()
    [change] = [c for c in onnxfit.convert(model, native=True).changes if c.node == writer_of(model, "ties").name]
    assert (change.after, change.changes_values) == ("kept", False)
    assert "other pixels" in change.notes[0]


def record(arguments):
    return f"%y : [num_users=1] = call_function[target=torch.ops.aten.pad.default](args = ({arguments}), kwargs = {{}})"


def test_a_record_is_parsed():
    parsed = parse_record(record("%x, [-1, %n], reflect, None, 1e-05, True, []"))
    assert parsed.arguments == (ResultOf("x"), (-1, ResultOf("n")), "reflect", None, 1e-05, True, ())


@pytest.mark.parametrize("arguments", ["__import__('os')", "1 + 1", "[[1]]", "9" * 5000, "%x, [1"])
def test_anything_else_is_not_a_record(arguments):
    assert parse_record(record(arguments)) is None


@settings(max_examples=30)
@given(
    st.lists(
        st.sampled_from(
            ["%x", "None", "True", "0", "-3", "2.3", "1e999", "nan", "[]", "[16, 50]", "[0.0, -inf]", "[%a, None]"]
        ),
        max_size=5,
    )
)
def test_no_arguments_upset_a_conversion(arguments):
    model = exported()
    for node in model.graph.node:
        for entry in (each for each in node.metadata_props if each.key == RECORD_KEY):
            entry.value = (
                f"{entry.value.partition('(args')[0]}(args = ({', '.join(['%x', *arguments])}), kwargs = {{}})"
            )
    assert repaired_outputs(model) <= {"ties", "cropped"}
