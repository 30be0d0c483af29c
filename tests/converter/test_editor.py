"""Editor: each kind of edit, and what a commit does with them."""

from copy import deepcopy

import numpy as np
import onnx

from converter.change import Change
from converter.graph.editor import CountedChange, Editor
from tests.support.graphs import model, operators, run

X = np.array([1, 2], "f")
CHAIN = "a = Neg(x) b = Mul(a, k) y = Add(a, b)"


def editor_of(body=CHAIN, **more):
    return Editor(model("float[N] x => float[N] y", body, constants="float k = {3}", **more))


def site_of(editor, operator):
    (site,) = editor.sites(operator)
    return site


def finished(editor):
    result, _ = editor.finish()
    onnx.checker.check_model(result, full_check=True)
    return operators(result), run(result, x=X)[0].tolist()


def test_an_edit_waits_for_the_commit_and_spares_the_source():
    source = model("float[N] x => float[N] y", "a = Neg(x) y = Abs(a)")
    editor, original = Editor(source), deepcopy(source)
    site = site_of(editor, "Neg")
    editor.replace(site, [editor.input(site)], None)
    assert editor.model == original and [site.op_type for site in editor.sites()] == ["Abs"]
    assert editor.commit() and not editor.commit()
    assert site_of(editor, "Abs").input_name() == "x" and source == original


def test_an_attribute_is_set_replaced_and_removed():
    editor = editor_of("a = Neg(x) y = LeakyRelu(a)")
    for alpha, slope in ((0.5, 0.5), (2.0, 2), (None, 0.01)):
        editor.set_attribute(site_of(editor, "LeakyRelu"), "alpha", alpha)
        assert editor.commit()
        np.testing.assert_allclose(finished(editor)[1], -slope * X)


def test_a_declared_dim_reaches_the_outputs():
    editor = Editor(model("float[2] x", "y = Neg(x)"))
    editor.declare_dim("x", 0, "length")
    assert editor.commit()
    assert site_of(editor, "Neg").output_shape() == (editor.inference.inputs.symbols["length"].expr,)


def test_what_only_fed_a_replaced_node_goes_with_it():
    editor = editor_of()
    site = site_of(editor, "Add")
    editor.replace(site, [abs(editor.input(site))], None)
    assert finished(editor) == (["Neg", "Abs"], [1, 2]) and not editor.model.graph.initializer


def test_an_output_keeps_its_name_when_an_input_replaces_it():
    editor = editor_of()
    site = site_of(editor, "Add")
    editor.replace(site, [editor.value(site.body, "x")], None)
    assert finished(editor) == (["Identity"], [1, 2])


def test_set_input_changes_one_reader_and_redirect_changes_all():
    one, every = editor_of(), editor_of()
    site = site_of(one, "Mul")
    one.set_input(site, 0, abs(one.input(site)), None)
    site = site_of(every, "Mul")
    every.redirect(site.body, "a", abs(every.input(site)), None)
    assert finished(one)[1] == [2, 4] and finished(every)[1] == [4, 8]


def test_follow_hands_the_readers_on_and_wrap_output_does_not():
    body = "y = Neg(x) z = Mul(y, k)"
    followed, wrapped = (
        Editor(model("float[N] x => float[N] y, float[N] z", body, constants="float k = {3}")) for _ in "12"
    )
    followed.follow(site_of(followed, "Neg"), 0, abs, None)
    wrapped.wrap_output(wrapped.inference.graph, "y", abs, None)
    assert np.array(run(followed.finish()[0], x=X)).tolist() == [[1, 2], [3, 6]]
    assert np.array(run(wrapped.finish()[0], x=X)).tolist() == [[1, 2], [-3, -6]]


def test_branches_that_share_names_are_inlined_with_the_edits_inside_them():
    branches = """<then_branch = p () => (float[N] r) { t = {}({}) r = Mul(t, k) },
                   else_branch = q () => (float[N] r) { r = Identity(x) }>"""
    first, second = (branches.replace("{}({})", call) for call in ("Neg(x)", "Abs(a)"))
    editor = editor_of(f"c = Constant<value = bool {{1}}>() a = If(c) {first} y = If(c) {second}")
    inner = site_of(editor, "Abs")
    editor.replace(inner, [editor.input(inner) + 1], None)
    for site in editor.sites("If"):
        editor.inline(site, "then_branch", None)
    assert finished(editor) == (["Neg", "Mul", "Add", "Mul"], [-6, -15])


def test_one_call_of_a_function_is_edited_without_the_other():
    function = '<domain: "local", opset_import: ["": 19]> flip (v) => (w) { w = Neg(v) }'
    editor = editor_of("a = local.flip(x) y = local.flip(a)", functions=function, local=1)
    _, second = editor.sites("Neg")
    editor.replace(second, [editor.input(second) * 2], None)
    assert finished(editor)[1] == [-2, -4] and len(editor.model.functions) == 2


def test_routine_edits_are_counted_in_one_line():
    editor, change, routine = (
        editor_of(),
        Change(None, "this", "that", "why not"),
        CountedChange("node", "removed", "idle"),
    )
    editor.note(routine, 2)
    editor.note(change)
    editor.note(routine)
    assert editor.finish()[1] == [change, Change(None, "3 nodes", "removed", "idle")]
