"""Replace what is constant by its value, unless that would take much more room than computing it."""

from __future__ import annotations

from collections.abc import Callable

from onnx import TensorProto, helper

from converter.graph.editor import CountedChange, Editor
from converter.graph.failing import is_failing_graph
from converter.graph.folding import FOLDS, folded
from shapeinf.limits import MAX_CONSTANT_ELEMENTS
from shapeinf.sites import Body, Site
from shapeinf.values import NumpyArray, Tensor

_FOLDED = CountedChange("node", "constants", "their results do not depend on the inputs")
_SMALL_BYTES = 16_384
_PLAIN_TYPES = frozenset(range(TensorProto.FLOAT, TensorProto.UINT64 + 1)) - {TensorProto.STRING}


def fold_constants(editor: Editor, is_wanted: Callable[[Site], bool] = lambda _: True) -> None:
    values: dict[Tensor, NumpyArray] = {}
    constants = {
        site: results
        for site in editor.sites()
        if _may_fold(site) and is_wanted(site) and (results := _results(site, values))
    }
    for body in editor.inference.graph.walk():
        _store(editor, body, constants, values)


def _may_fold(site: Site) -> bool:
    first = site.output()
    if first is None or (first.from_data and not first.has_formula) or site.operator in ("Constant", "Identity"):
        return False
    return not (site.bodies or site.body.guard is False or is_failing_graph(site.body))


def _results(site: Site, values: dict[Tensor, NumpyArray]) -> list[NumpyArray] | None:
    """Inference knows the small values, also those that come from sizes. Larger ones are computed here."""
    results = []
    for position in range(len(site.node.outputs)):
        output = site.output(position)
        if output is None or output.dtype not in _PLAIN_TYPES or output.known_shape is None:
            return None
        if not output.shape.holds_at_most(MAX_CONSTANT_ELEMENTS):
            return None
        value = output.numbers if output.numbers is not None else _computed(site, output, values)
        if value is None or value.shape != output.shape.static:
            return None
        values[output] = value = value.astype(helper.tensor_dtype_to_np_dtype(output.dtype))
        results.append(value)
    return results


def _computed(site: Site, output: Tensor, values: dict[Tensor, NumpyArray]) -> NumpyArray | None:
    tensors = [site.input(position) for position in range(len(site.node.inputs))]
    given = [tensor for tensor in tensors if tensor is not None]
    if site.operator not in FOLDS or any(tensor.from_data or tensor.dtype not in _PLAIN_TYPES for tensor in given):
        return None
    if any(values.get(tensor, tensor.numbers) is None for tensor in given):
        return None
    arrays = (None if tensor is None else values.get(tensor, tensor.numbers) for tensor in tensors)
    return folded(site.operator, arrays, site.attributes)


def _store(
    editor: Editor, body: Body, constants: dict[Site, list[NumpyArray]], values: dict[Tensor, NumpyArray]
) -> None:
    """Only the values that other nodes read become constants. The nodes that led to them then have no reader."""
    staying = {site for site in body.sites if site not in constants}
    for site in reversed(body.sites):
        if site in staying:
            continue
        names = site.node.outputs
        if not any(name in body.output_names or staying.intersection(body.users(name)) for name in names):
            editor.note(_FOLDED)
        elif sum(value.nbytes for value in constants[site]) <= max(_SMALL_BYTES, _freed_bytes(site, values)):
            builder = editor.builder(body)
            editor.replace(site, [builder.array(value, value.dtype) for value in constants[site]], _FOLDED)
        else:
            staying.add(site)


def _freed_bytes(site: Site, values: dict[Tensor, NumpyArray]) -> int:
    """The size of the stored constant that only this node reads, if there is one."""
    tensor = site.input()
    if tensor is None or tensor in values or tensor.numbers is None or not site.body.defines(site.input_name()):
        return 0
    return tensor.numbers.nbytes if site.body.users(site.input_name()) == [site] else 0
