import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxfit.size_syntax import parse_request, parse_shapes
from shapeinf import SizeError


@pytest.mark.parametrize(
    "text",
    [
        "1,3,224",
        " 1, 3,\t224\r\n",
        "1 x 3 x 224",
        "1*3*224",
        "1\u00d73\u00d7224",
        "\uff08\uff11\uff0c\uff13\uff0c224\uff09",
        "torch.Size([1, 3, 224])",
        "image=torch.Size([1, 3, 224])",
        "image:[1,3,224]",
        "image[1,3,224]",
        "image: (1, 3, 224)",
        "'image=1,3,224'",
        'image="1,3,224"',
        "'image':1x3x224",
        "image=1,3,224,",
    ],
)
def test_one_shape(text):
    assert parse_shapes([text], ["image"]) == {"image": [1, 3, 224]}


@pytest.mark.parametrize(
    "text, shape",
    [
        ("Nx3xHxW", ["N", 3, "H", "W"]),
        ("bx3xhxw", ["b", 3, "h", "w"]),
        ("-1x3x?", [None, 3, None]),
        ("['batch', None, 1_024]", ["batch", None, 1024]),
        ("exp", ["exp"]),
        ("MAX", ["MAX"]),
        ("ऊँचाई,高さ", ["ऊँचाई", "高さ"]),
        ("Scalar", []),
        ("()", []),
    ],
)
def test_names_and_dynamic_dims(text, shape):
    assert parse_shapes([text], ["x"]) == {"x": shape}


@pytest.mark.parametrize(
    "form", ["{}:1x2,{}:3", "{}=1,2,{}=3", "{}=1,2; {}=3", "{}:[1,2] {}:[3]", "{}[1,2],{}[3]", "'{}':1x2,'{}':3"]
)
@pytest.mark.parametrize("names", [("a", "b"), ("input:0", "input"), ("0", "1"), ("my a", "a"), ("x[0]", "a=b,c")])
def test_several_inputs_in_one_option(form, names):
    assert parse_shapes([form.format(*names)], names) == {names[0]: [1, 2], names[1]: [3]}


def test_a_misspelt_input_keeps_its_name_for_the_message():
    assert list(parse_shapes(["my imag:1x2,msk:0:3"], ["my image", "mask:0"])) == ["my imag", "msk:0"]


@pytest.mark.parametrize(
    "text, dims",
    [
        ("h = 224", {"h": 224}),
        ("h:224", {"h": 224}),
        ("h:8..16:4", {"h": range(8, 17, 4)}),
        ("h=8\u201316", {"h": range(8, 17)}),
        ("h=8\u202616", {"h": range(8, 17)}),
        ("h=1, w=2..3,", {"h": 1, "w": range(2, 4)}),
        ("h=1 w=2", {"h": 1, "w": 2}),
        ("h:1;w:2", {"h": 1, "w": 2}),
        ("batch size=1,past + 1=2", {"batch size": 1, "past + 1": 2}),
        ("dim 0 size=1", {"dim 0 size": 1}),
        ("Min(2, n)=1", {"Min(2, n)": 1}),
    ],
)
def test_dims(text, dims):
    assert parse_request([], [text], [], []).dims == dims


@pytest.mark.parametrize(
    "text, value",
    [
        ("16000", 16000),
        ("x=1.6e4", 16000.0),
        ("x:TRUE", True),
        ("[5]", [5]),
        ("(5,)", [5]),
        ("x=-1,2", [-1, 2]),
        ("x=[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ("[[1 2] [3 4]]", [[1, 2], [3, 4]]),
    ],
)
def test_values(text, value):
    assert repr(parse_request([], [], [text], ["x"]).values) == repr({"x": value})


@pytest.mark.parametrize(
    "shapes, dims, values, cause",
    [
        (["1,3,1,024"], [], [], "not 1,024"),
        ([], [], ["16,000"], "not 1,024"),
        (["batchx3xHxW"], [], [], "with commas"),
        (["1,64..128"], [], [], "--dim NAME=64..128"),
        (["x=1", "x=2"], [], [], "twice"),
        ([], ["224"], [], "needs a name"),
        ([], ["64..128:8"], [], "needs a name"),
        ([], ["h=64:128"], [], "64..1024"),
        ([], [], ["[[1], [2]"], "brackets"),
        ([], [], ["[" * 5000 + "]" * 5000], "not a number"),
    ],
)
def test_what_is_wrong_or_ambiguous_says_why(shapes, dims, values, cause):
    with pytest.raises(SizeError, match=cause):
        parse_request(shapes, dims, values, ["x"])


@given(st.text(min_size=1).filter(lambda name: name == name.strip()), st.lists(st.integers(0, 10**6), min_size=1))
def test_any_input_name_can_be_given(name, shape):
    assert parse_shapes([f"{name}={','.join(map(str, shape))}"], [name, "other"]) == {name: shape}
