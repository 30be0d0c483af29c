"""Give one type to the inputs that a conversion to float16 left half converted, as behind a stale Cast or dtype.

No operand is rounded to make it fit: a length, a sum of squares or a mask's -1e9 may not fit in float16.
"""

from __future__ import annotations

from copy import deepcopy

from onnx import NodeProto, TensorProto, helper

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from shapeinf.loading.declarations import mistyped
from shapeinf.loading.forms import Form
from shapeinf.sites import Site

HALF, FULL = TensorProto.FLOAT16, TensorProto.FLOAT
_MAX_ROUNDS = 8
"""A new type crosses the border of a subgraph or a function only with the next inference."""
_STALE = CountedChange("stale Cast", "bypassed", "it gave float32 to a node whose other inputs are float16")
_MIXED = CountedChange("half-converted node", "computed in float32", "its inputs mixed float16 and float32")
_OUTPUT = CountedChange("output", "cast", "it keeps the type that it is declared with")


def match_float_types(editor: Editor) -> None:
    rounds = 0
    while rounds < _MAX_ROUNDS and editor.run(_match_nodes):
        rounds += 1
    if rounds:
        editor.run(_keep_output_types, _declare_constants)


def _match_nodes(editor: Editor) -> None:
    matcher = _Matcher(editor)
    for site in editor.inference.graph.nested_sites():
        matcher.visit(site)


class _Matcher:
    """Visits the nodes in the order in which they run, and knows the types that they have after its edits."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._types: dict[tuple[Site | None, str], int] = {}

    def visit(self, site: Site) -> None:
        if site.is_function_call or not site.node.inputs or (signature := Form.of(site).signature) is None:
            return
        alike: dict[str, list[int]] = {}
        for position in range(len(site.node.inputs)):
            if signature.inputs and self._type(site, position) in (HALF, FULL):
                alike.setdefault(signature.input(position).variable, []).append(position)
        node, before, after = deepcopy(site.node.proto), list[NodeProto](), list[NodeProto]()
        why = None
        for variable, inputs in alike.items():
            if not variable:
                continue
            outputs = [place for place, name in enumerate(node.output) if name]
            outputs = [place for place in outputs if signature.output(place).variable == variable]
            halves, fulls = ([place for place in inputs if self._type(site, place) == kind] for kind in (HALF, FULL))
            result = HALF if halves and (not fulls or _stays_half(site, halves, inputs, outputs)) else FULL
            self._types |= {(site, node.output[place]): result for place in outputs}
            if not (halves and fulls):
                continue
            sources = {place: self._before_widening(site, place) for place in fulls}
            if result == HALF and all(sources.values()):
                why = why or _STALE
                for place, source in sources.items():
                    node.input[place] = source
                continue
            why, names = _MIXED, self._editor.names(site.body)
            for place in halves:
                node.input[place] = names.new(f"{site.input_name(place)}_float32")
                before.append(helper.make_node("Cast", [site.input_name(place)], [node.input[place]], to=FULL))
            for place in outputs if result == HALF else ():
                node.output[place] = names.new(f"{site.output_name(place)}_float32")
                after.append(helper.make_node("Cast", [node.output[place]], [site.output_name(place)], to=HALF))
        if why:
            self._editor.replace_by_nodes(site, [*before, node, *after], why)

    def _type(self, site: Site, position: int) -> int:
        tensor = site.input(position)
        return self._types.get((site.producer(position), site.input_name(position)), tensor.dtype if tensor else 0)

    def _before_widening(self, site: Site, position: int) -> str:
        """The float16 value that an input was cast from, if there is one."""
        cast = site.producer(position)
        return cast.input_name() if cast and cast.operator == "Cast" and self._type(cast, 0) == HALF else ""


def _stays_half(site: Site, halves: list[int], inputs: list[int], outputs: list[int]) -> bool:
    """Whether the result is float16. Arithmetic on lengths is not, nor a float32 value with a mere epsilon added."""
    if any(site.body.declared(site.output_name(place)).elem_type == FULL for place in outputs):
        return False
    tensors = {place: tensor for place in inputs if (tensor := site.input(place))}
    data = {place for place, tensor in tensors.items() if tensor.from_data is not False}
    return bool(data) and any(place in data or set(site.shape(place) or ()) - {1} for place in halves)


def _keep_output_types(editor: Editor) -> None:
    graph = editor.inference.graph
    for declared, dtype, _ in mistyped(graph):
        claim = declared.type.tensor_type.elem_type
        if {claim, dtype} == {HALF, FULL} and declared.name in graph.output_names and graph.producer(declared.name):
            editor.wrap_output(graph, declared.name, _in_other_type, _OUTPUT)


def _declare_constants(editor: Editor) -> None:
    """onnxruntime ignores a constant's declared type, so it is no load problem. onnx's inference believes it."""
    for body in editor.inference.graph.walk():
        for name in body.constant_names:
            declared, tensor = body.declared(name), body.tensor(name)
            if tensor and {declared.elem_type, tensor.dtype} == {HALF, FULL}:
                declared.elem_type = tensor.dtype
                editor.note(None)


def _in_other_type(value: Array) -> Array:
    return value.to("float32" if value.dtype == "float16" else "float16")
