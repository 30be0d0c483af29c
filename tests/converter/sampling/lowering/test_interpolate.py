import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import onnxfit
from converter import InvalidCallError
from converter.sampling.lowering.nearest import SAFE_FACTORS
from tests.support.graphs import operators, run, session
from tests.support.pytorch import assert_same, matches_pytorch, noise, pytorch

RANKS = {"linear": [1], "bilinear": [2], "bicubic": [2], "trilinear": [3], "lanczos": [2]}
MODES = ["nearest", "nearest-exact", "area", *RANKS]
SCALES = [0.5, 2.0, 3.0, 1.0, 1.5, 0.7, 2.3, 1.1, 1.25, 2.04, 1 / 3]


@st.composite
def calls(draw, mode):
    axes = draw(st.sampled_from(RANKS.get(mode, [1, 2, 3])))
    lengths = st.lists(st.integers(1, 9 if axes == 3 else 70), min_size=axes, max_size=axes)
    kwargs = {"mode": mode}
    if draw(st.booleans()):
        kwargs["size"] = draw(lengths)
    else:
        kwargs["scale_factor"] = draw(st.lists(st.sampled_from(SCALES), min_size=axes, max_size=axes))
        kwargs["recompute_scale_factor"] = draw(st.sampled_from([None, None, True]))
    if mode == "lanczos":
        kwargs["antialias"] = True
    elif mode in RANKS:
        kwargs |= {"align_corners": draw(st.booleans()), "antialias": axes == 2 and draw(st.booleans())}
    dtype = draw(st.sampled_from(["float32", "float32", "float16", "float64", "uint8"]))
    return noise([2, 2, *draw(lengths)], dtype), kwargs


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=60)
@given(data=st.data(), dynamic=st.booleans(), opset=st.sampled_from([None, 11, 13, 22]))
def test_any_call_matches_pytorch(mode, data, dynamic, opset):
    x, kwargs = data.draw(calls(mode))
    try:
        wanted = pytorch("interpolate", {"input": x}, **kwargs)
    except (RuntimeError, NotImplementedError):
        wanted = np.empty(0)
    # PyTorch's antialias is itself wrong for an output one pixel wide.
    assume(wanted.size and not (kwargs.get("antialias") and wanted.shape[-1] == 1))
    matches_pytorch("interpolate", {"input": x}, dynamic=dynamic, opset=opset, **kwargs)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "shape, kwargs",
    [
        ([1, 1, 3, 224], {"size": [3, 256]}),
        ([1, 1, 2, 720], {"scale_factor": [1.0, 0.7]}),
        ([1, 1, 4, 50], {"scale_factor": 2.3, "mode": "bilinear"}),
        ([1, 1, 10, 10], {"scale_factor": 0.7, "mode": "bicubic", "antialias": True}),
        ([1, 1, 7, 9], {"scale_factor": 1.1, "mode": "bicubic"}),
        ([1, 1, 7, 90], {"scale_factor": 1.1, "mode": "bilinear"}),
        ([1, 1, 7, 9], {"scale_factor": 1.1}),
        ([1, 1, 5, 5], {"size": 1, "mode": "bilinear"}),
    ],
)
def test_calls_that_a_plain_resize_gets_wrong(shape, kwargs, dynamic):
    matches_pytorch("interpolate", {"input": noise(shape)}, dynamic=dynamic, **kwargs)


@pytest.mark.parametrize(
    "shape, kwargs, operator",
    [
        (["N", 3, "H", "W"], {"scale_factor": 2}, "Resize"),
        (["N", 3, "H", "W"], {"scale_factor": 3, "mode": "nearest-exact"}, "Resize"),
        (["N", 3, "H", "W"], {"scale_factor": 0.5, "mode": "bicubic", "antialias": True}, "Resize"),
        (["N", 3, "H", "W"], {"scale_factor": 1.5, "mode": "bilinear"}, "Resize"),
        ([1, 3, 360, 360], {"scale_factor": 0.7, "mode": "bilinear"}, "Resize"),
        ([1, 3, 7, 9], {"size": [10, 20], "mode": "bilinear", "align_corners": True}, "Resize"),
        ([1, 3, 8, 12], {"size": 4, "mode": "area"}, "AveragePool"),
        (["N", 3, "H", "W"], {"size": 1, "mode": "area"}, "GlobalAveragePool"),
    ],
)
def test_ordinary_calls_are_one_node(shape, kwargs, operator):
    assert operators(onnxfit.make("interpolate", {"input": shape}, **kwargs)) == [operator]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_computed_sizes_are_right_on_the_fast_way_and_the_slow(mode):
    runner = session(onnxfit.make("interpolate", {"input": [1, "M", "L"]}, size=["M"], mode=mode))
    for length, size in [(224, 256), (4, 47), (9, 3), *((301, 301 * factor) for factor in range(1, SAFE_FACTORS + 2))]:
        x = np.broadcast_to(np.arange(length, dtype=np.float32), (1, size, length)) if size < 700 else None
        if x is None:
            x, model = (
                noise([1, 1, length]),
                onnxfit.make("interpolate", {"input": [1, 1, "L"]}, scale_factor=size // length, mode=mode),
            )
            assert_same(run(model, input=x)[0], pytorch("interpolate", {"input": x}, size=size, mode=mode))
        else:
            assert_same(
                runner.run(None, {"input": x.copy()})[0],
                pytorch("interpolate", {"input": x.copy()}, size=size, mode=mode),
            )


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "kwargs", [{"mode": "area"}, {"mode": "bilinear", "antialias": True, "align_corners": True}, {}]
)
def test_one_bad_value_spreads_no_further_than_in_pytorch(kwargs, dynamic, poison):
    x = noise([1, 1, 23, 31])
    x[0, 0, 11, 13] = poison
    matches_pytorch("interpolate", {"input": x}, dynamic=dynamic, size=[7, 9], **kwargs)


@pytest.mark.parametrize("antialias", [False, True])
def test_a_nan_stays_in_its_row_where_the_height_stays(antialias):
    x = noise([1, 1, 5, 12], "float64")
    x[0, 0, 2, 5] = np.nan
    matches_pytorch("interpolate", {"input": x}, dynamic=True, size=[5, 7], mode="bilinear", antialias=antialias)


@pytest.mark.parametrize("kwargs, reason", [({"scale_factor": 1e30}, "below"), ({"size": 10**11}, "too long")])
def test_an_absurd_size_is_refused(kwargs, reason):
    with pytest.raises(InvalidCallError, match=reason):
        onnxfit.make("interpolate", {"input": [1, 1, 3]}, **kwargs)


def test_native_gives_one_node_and_says_how_it_differs():
    with pytest.warns(onnxfit.InexactWarning, match="pixel next to"):
        model = onnxfit.make("interpolate", {"input": [1, 1, 3, 224]}, size=[3, 256], native=True)
    assert operators(model) == ["Resize"]


@pytest.mark.parametrize(
    "kwargs, reason", [({}, "needs antialias"), ({"antialias": True, "align_corners": True}, "align_corners")]
)
def test_lanczos_refuses_what_pytorch_refuses(kwargs, reason):
    with pytest.raises(ValueError, match="Lanczos"):
        pytorch("interpolate", {"input": noise([1, 1, 8, 8])}, size=4, mode="lanczos", **kwargs)
    with pytest.raises(InvalidCallError, match=reason):
        onnxfit.make("interpolate", {"input": [1, 1, 8, 8]}, size=4, mode="lanczos", **kwargs)


def test_native_lanczos_says_that_it_is_bicubic():
    with pytest.warns(onnxfit.InexactWarning, match="this is bicubic"):
        model = onnxfit.make(
            "interpolate", {"input": [1, 1, 8, 8]}, size=4, mode="lanczos", antialias=True, native=True
        )
    assert operators(model) == ["Resize"]
