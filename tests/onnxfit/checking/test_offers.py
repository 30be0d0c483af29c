"""Each size that is offered in place of a failing one runs on onnxruntime."""

import itertools

import numpy as np
import onnxruntime
import pytest

import onnxfit
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.offers import offers_for
from onnxfit.analysis.request import SizeRequest
from onnxfit.files import ModelFile
from tests.support.graphs import model

IMAGE = "float[1,1,H,W] x => float[?,?,?,?] y"
POOL = "p = MaxPool <kernel_shape=[3,5]> (x)"
SQUARE = "t = Transpose <perm=[0,1,3,2]> (x) y = Concat <axis=0> (x, t)"
TILES = model(IMAGE, "y = SpaceToDepth <blocksize=4> (x)")
LINKED = model(IMAGE, f"{POOL} {SQUARE}")
EVEN_AREA = model(IMAGE, f"{POOL} y = Reshape(x, s)", constants="int64[4] s = {1,1,-1,2}")


def runs(proto, sizes):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    try:
        session.run(None, {"x": np.zeros((1, 1, sizes["H"], sizes["W"]), np.float32)})
    except Exception:
        return False
    return True


def advice(proto, **dims):
    return onnxfit.check(proto, dims=dims).to_dict()["findings"][0]["help"]


@pytest.mark.parametrize("proto", [TILES, LINKED, EVEN_AREA], ids=["tiles", "linked", "even-area"])
def test_every_offer_runs(proto):
    analyses = (
        Analysis(ModelFile(proto), SizeRequest(dims={"H": height, "W": width}))
        for height, width in itertools.product([1, 2, 3, 7, 8], repeat=2)
    )
    for analysis in (analysis for analysis in analyses if analysis.faults):
        offers = offers_for(analysis)
        assert offers.nearest
        assert offers.are_proved
        for offer in offers.nearest:
            assert runs(proto, {dim.name: size for dim, size in offer.items()}), (offers.refused, offer)


@pytest.mark.parametrize(
    ("proto", "sizes", "offer"),
    [
        (TILES, (7, 8), "H = 4 or 8"),
        (TILES, (7, 9), "H = 4 or 8, with W = 8 or 12"),
        (LINKED, (7, 9), "H = 9, or W = 7"),
        (LINKED, (1, 9), "H = 9"),
        (LINKED, (1, 2), "H = 4, with W = 4"),
    ],
)
def test_the_offers_in_words(proto, sizes, offer):
    assert advice(proto, H=sizes[0], W=sizes[1]) == f"the nearest sizes that work are {offer}"


def test_the_best_offer_is_first():
    offers = offers_for(Analysis(ModelFile(TILES), SizeRequest(dims={"H": 7, "W": 9})))
    assert list(offers.nearest[0].values()) == [8, 8]


def test_an_offer_is_not_said_to_work_past_an_unknown_operator():
    proto = model(IMAGE, "t = SpaceToDepth <blocksize=4> (x) y = custom.Mystery(t)", custom=1)
    assert advice(proto, H=7, W=8).startswith("try H = 4 or 8; that meets the known conditions")


def test_an_input_with_a_value_keeps_its_shape():
    proto = model("float[N] x, int64[K] s => float[?,?] y", "y = Reshape(x, s)")
    report = onnxfit.check(proto, shapes={"x": [7], "s": [2]}, values={"s": [2, -1]}).to_dict()
    assert report["findings"][0]["help"] == "the nearest sizes that work are N = 6 or 8"
