"""The sizes that the float16 rules name, against runs with float16's rounding."""

import numpy as np
import pytest

import onnxfit
from converter.graph.editor import apply
from converter.passes.half.emulate import emulate_half
from tests.support.graphs import model, session
from tests.support.half_faults import HALF, SINGLE, counting, rms_norm


def messages(proto):
    return [finding.message for finding in onnxfit.lint(proto).findings if finding.rule.startswith("float16")]


@pytest.mark.parametrize(
    ("use", "size"),
    [("w = Abs(p)", 2050), ("c = Constant<value_float=0.5>() h = CastLike(c, p) w = Add(p, h)", 1025)],
)
def test_the_named_size_is_the_first_that_is_wrong(use, size):
    (message,) = messages(counting(HALF, use))
    assert message.endswith(f"stops being exact from n = {size:,}")
    rounding, exact = session(apply(counting(HALF, use), [emulate_half], None)[0]), session(counting(SINGLE, use))
    for length in (size - 1, size):
        feeds = {"x": np.zeros(length, np.float32)}
        assert np.array_equal(rounding.run(None, feeds), exact.run(None, feeds)) == (length < size)


def test_a_finished_grid_is_judged_by_its_image():
    body = "h = Cast<to=10>(grid) y = GridSample(x, h)"
    (message,) = messages(model("float16[1,1,8,W] x, float[1,4,4,2] grid => float16[1,1,4,4] y", body))
    assert message.endswith("from W = 1,025")
    assert not messages(model("float16[1,1,8,W] x, float16[1,4,4,2] h => float16[1,1,4,4] y", "y = GridSample(x, h)"))


def test_fed_integers_count_only_before_a_sine():
    signature = "int64[1,T] ids => float16[1,T] y"
    assert "fed positions" in messages(model(signature, "p = Cast<to=10>(ids) y = Cos(p)"))[0]
    assert not messages(model(signature, "p = Cast<to=10>(ids) y = Neg(p)"))


@pytest.mark.parametrize("options", [{}, {"float16_io": True}, {"dims": {"n": range(1, 1001)}}])
def test_what_convert_writes_is_clean(options):
    assert not messages(onnxfit.convert(counting(SINGLE, "w = Mul(p, p)"), dtype="float16", **options).model)
    assert not messages(onnxfit.convert(counting(SINGLE, "w = Add(p, x)"), dtype="float16", **options).model)


def test_a_norm_that_convert_wrote_is_clean():
    assert not messages(onnxfit.convert(rms_norm(SINGLE), dtype="float16").model)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area"])
def test_what_make_writes_is_clean(mode):
    assert not messages(onnxfit.make("interpolate", {"input": [1, 2, "H", "W"]}, dtype="float16", size=700, mode=mode))


@pytest.mark.parametrize(("shape", "ends"), [("1,T", ["from T = 65,505"]), ("1,T,8", [])])
def test_a_length_that_only_scales_counts_where_inputs_get_so_long(shape, ends):
    body = "s = Shape<start=1, end=2>(x) n = Cast<to=10>(s) y = Div(x, n)"
    found = messages(model(f"float16[{shape}] x => float16[{shape}] y", body))
    assert [message.partition("65,504 ")[2] for message in found] == ends
