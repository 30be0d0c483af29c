"""`pin` and `simplify` hold for whatever can be fed: an empty tensor, a flag, or a value in place of a default."""

import random

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support.graphs import model, operators, run, session

INTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] free = {-1}"
CHOICE = """If(test) <then_branch = a () => (float[?] p) {p = Constant<value_floats = [1.0]>()},
                      else_branch = b () => (float[?] q) {q = Constant<value_floats = [2.0, 3.0]>()}>"""
EDITS = {
    "simplify": lambda proto: onnxfit.simplify(proto),
    "pin": lambda proto: onnxfit.pin(proto, dims={"W": 3}),
    "pin --simplify": lambda proto: onnxfit.pin(proto, dims={"W": 3}, simplify=True),
}
each_edit = pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)


def attempt(runner, **feeds):
    try:
        return runner.run(None, feeds)
    except Exception:  # onnxruntime's errors share no base class
        return None


def assert_same(source, result, feeds):
    """Returns how many of the feeds the source ran."""
    reference = session(source)
    ran = [(feed, wanted) for feed in feeds if (wanted := attempt(reference, **feed)) is not None]
    for runner in (session(result), session(result, optimise=True)):
        for feed, wanted in ran:
            for got, value in zip(runner.run(None, feed), wanted, strict=True):
                np.testing.assert_array_equal(got, value, strict=True)
    return len(ran)


def rows(*counts):
    return [{"x": np.arange(3 * count, dtype="f").reshape(count, 3)} for count in counts]


@each_edit
@pytest.mark.parametrize(
    "body",
    [
        f"test = Greater(n, zero) y = {CHOICE}",
        f"test = Less(n, one) y = {CHOICE}",
        f"k = Size(x) test = Equal(k, zero) y = {CHOICE}",
        f"test = Cast<to = 9>(n) y = {CHOICE}",
        f"k = ReduceProd(s) test = GreaterOrEqual(k, one) y = {CHOICE}",
        "test = Equal(n, zero) y = Where(test, four, n)",
        "y = Max(n, one)",
        "y = Min(n, one)",
        "y = Sign(n)",
        "low = Squeeze(one) y = Clip(n, low)",
        "k = Sub(n, one) y = Div(k, two)",
        "first = Slice(x, zero, one) y = Shape(first)",
        "last = Slice(x, free, n) t = Shape(last) y = ConstantOfShape(t)",
        "t = Concat<axis = 0>(n, one, w) r = Reshape(x, t) y = ReduceSum<keepdims = 0>(r)",
        "k = Mul(n, w) t = Concat<axis = 0>(k, one) y = Reshape<allowzero = 1>(x, t)",
        "t = Concat<axis = 0>(w, n) y = Reshape<allowzero = 1>(x, t)",
        "at = NonZero(x) k = Size(at) y = Min(k, one)",
        """k = Squeeze(n) y = Loop(k, "", four) <body = g (int64 i, bool go, int64[1] v) => (bool on, int64[1] u) {
               on = Identity(go) u = Identity(two) }> z = Add(y, n)""",
    ],
)
def test_a_dim_can_be_empty(edit, body):
    source = model("float[N,W] x", f"s = Shape(x) n = Gather(s, zero) w = Gather(s, one) {body}", constants=INTS)
    assert assert_same(source, edit(source).model, rows(0, 1, 2, 5)) == 4


def size_arithmetic(seed):
    """Integers computed from the shape of x, and from those of tensors that are cut or reshaped by them."""
    chance, numbers, tensors = random.Random(seed), ["n", "w"], ["x"]
    lines = ["s = Shape(x) n = Gather(s, zero) w = Gather(s, one)"]
    for step in range(7):
        name, tensor = f"v{step}", chance.choice(tensors)
        a, b = chance.choice(numbers), chance.choice([*numbers, "zero", "one", "one", "two", "free"])
        measured = f"{name}s = Shape({name}t) {name} = Gather({name}s, {chance.choice(['zero', 'one'])})"
        line = chance.choice(
            [
                f"{name} = {chance.choice(['Add', 'Sub', 'Mul', 'Min', 'Max'])}({a}, {b})",
                f"{name} = {chance.choice(['Div', 'Mod'])}({a}, two)",
                f"{name}c = {chance.choice(['Less', 'Equal', 'Greater'])}({a}, {b}) {name} = Where({name}c, four, {a})",
                f"{name}t = Slice({tensor}, {b}, {a}, {chance.choice(['zero', 'one'])}) {measured}",
                f"{name}r = Concat<axis = 0>({a}, {b}) {name}t = Reshape({tensor}, {name}r) {measured}",
                f"{name}t = Concat<axis = 0>({tensor}, {tensor}) {measured}",
            ]
        )
        lines.append(line)
        numbers.append(name)
        tensors += [f"{name}t"] * (measured in line)
    return model("float[N,W] x", f"{' '.join(lines)} y = Concat<axis = 0>({', '.join(numbers)})", constants=INTS)


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in (0, 40, 80)], ids=str)
def test_generated_size_arithmetic_at_empty_sizes(seeds):
    empty = [{"x": np.ones(shape, "f")} for shape in [(0, 0), (1, 0), (4, 0), (0, 1), (0, 3)]]
    compared = 0
    for source in map(size_arithmetic, seeds):
        if attempt(session(source), **rows(1)[0]) is not None:
            compared += assert_same(source, onnxfit.simplify(source).model, empty)
            for edit in EDITS.values():
                assert_same(source, edit(source).model, rows(0, 1, 2))
    assert compared > len(seeds)


@each_edit
@pytest.mark.parametrize(
    ("declared", "default", "body", "other"),
    [
        ("float[1]", "float[1] k = {2}", "m = Neg(k) y = Mul(x, m)", np.array([5], "f")),
        ("bool", "bool k = {1}", f"test = Identity(k) y = {CHOICE}", np.array(False)),
        ("int64[2]", "int64[2] k = {-1, 3}", "r = Reshape(x, k) y = Shape(r)", np.array([1, -1])),
        ("float[N]", "float[1] k = {2}", "y = Shape(k)", np.ones(2, "f")),
        ("float[K]", "float[1] k = {2}", "y = Size(k)", np.ones(0, "f")),
        ("float[1]", "float[1] k = {2}", "y = Neg(x)", np.ones(1, "f")),
    ],
)
def test_an_optional_input_stays_optional(edit, declared, default, body, other):
    source = model(f"float[N,W] x, {declared} k", body, constants=default)
    result = edit(source).model
    assert result.graph.input[1] == source.graph.input[1]
    assert assert_same(source, result, [*rows(2), {**rows(2)[0], "k": other}]) == 2


PAIRS = "r = Reshape(x, pairs)"
SELECTED = {
    "an If": f"""y = If(flag) <then_branch = a () => (float[?,?] r) {{ {PAIRS} }},
                               else_branch = b () => (float[?,?] q) {{ q = Neg(x) }}>""",
    "a scalar": f"""y = If(flag) <then_branch = a () => (float p) {{ {PAIRS} p = ReduceMax<keepdims = 0>(r) }},
                                  else_branch = b () => (float q) {{ q = ReduceMin<keepdims = 0>(x) }}>""",
    "a sequence": f"""all = If(flag) <then_branch = a () => (seq(float[?,?]) p) {{ {PAIRS} p = SequenceConstruct(r) }},
                                      else_branch = b () => (seq(float[?,?]) q) {{ q = SequenceConstruct(x, x) }}>
                      y = ConcatFromSequence<axis = 0>(all)""",
    "a Loop": f"""y = Loop(twice, flag, x) <body = g (int64 i, bool go, float[?,?] v) => (bool on, float[?,?] r) {{
                      on = Identity(go) {PAIRS} }}>""",
    "a function": "y = local.choose(x, flag, pairs)",
}


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("body", SELECTED.values(), ids=SELECTED)
def test_a_branch_that_cannot_run_at_the_pinned_size_goes_on_failing(body, simplify):
    function = f"""<domain: "local", opset_import: ["": 19]> choose (x, flag, pairs) => (y) {{ {SELECTED["an If"]} }}"""
    constants = "int64[2] pairs = {-1, 2}, int64 twice = {2}"
    source = model("float[N,W] x, bool flag", body, constants=constants, functions=function, local=1)
    result = onnxfit.pin(source, dims={"N": 1, "W": 3}, simplify=simplify).model
    assert assert_same(source, result, [{**rows(1)[0], "flag": np.array(flag)} for flag in (False, True)]) == 1
    for optimise in (False, True):
        with pytest.raises(Exception, match="cannot_run_at_this_size"):
            session(result, optimise).run(None, {**rows(1)[0], "flag": np.array(True)})
    assert onnxfit.simplify(onnxfit.simplify(result).model).changes == []


@each_edit
@pytest.mark.parametrize(
    "body",
    [
        "t = Shape(r) y = ConstantOfShape(t)",
        "y = Size(r)",
        """k = Size(x) test = Equal(k, six) y = If(test) <then_branch = a () => (float[?,?] p) {p = Neg(x)},
                                                          else_branch = b () => (float[?,?] q) {q = Neg(r)}>""",
    ],
)
def test_a_node_that_refuses_sizes_stays_if_an_output_depends_on_it(edit, body):
    source = model("float[N,W] x", f"r = Reshape(x, grid) {body}", constants="int64[2] grid = {3, 2}, int64 six = {6}")
    result = edit(source).model
    assert assert_same(source, result, rows(2, 4)) == 1
    assert attempt(session(result), **rows(4)[0]) is None


def test_a_constant_output_at_an_opset_whose_constants_are_floats():
    result = onnxfit.simplify(model("float[2,3] x => int64[2] y", "y = Shape(x)", 8)).model
    onnx.checker.check_model(result, full_check=True)
    assert operators(result) == ["Identity"] and run(result, **rows(2)[0])[0].tolist() == [2, 3]
    assert onnxfit.simplify(result).changes == []


@pytest.mark.parametrize("options", [{"opset": 21}, {"target": "tensorrt"}], ids=str)
def test_convert_keeps_a_branch_that_runs_only_on_an_empty_input(options):
    body = """s = Shape(x) n = Gather(s, zero) test = Equal(n, zero)
              y = If(test) <then_branch = a () => (float[?] p) {e = Reshape<allowzero = 1>(x, zero) p = Pad(e, ends)},
                            else_branch = b () => (float[?] q) {q = Reshape(x, free)}>"""
    source = model("float[N,3] x => float[?] y", body, constants=f"{INTS}, int64[2] ends = {{1, 1}}")
    assert assert_same(source, onnxfit.convert(source, **options).model, rows(0, 2)) == 2


def test_an_output_keeps_the_name_of_its_batch():
    body = "s = Shape(x) n = Gather(s, one) t = Concat<axis = 0>(n, one, four) y = Reshape(x, t)"
    result = onnxfit.pin(model("float[W,N] x => float[N,?,?] y", body, constants=INTS), dims={"W": 4}).model
    assert [dim.dim_param or dim.dim_value for dim in result.graph.output[0].type.tensor_type.shape.dim] == ["N", 1, 4]
