"""Store the inputs that TensorRT's parser must read, such as an STFT's window or a reduction's axes."""

from __future__ import annotations

from onnx import helper

from converter.graph.folding import FOLDS
from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer
from shapeinf.sites import Body, Site
from shapeinf.values import NumpyArray

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()  # noqa: SIM905
_FOLDED_BY_PARSER = ("Cast", "Concat", "Constant", "Identity", "Reshape", "Squeeze", "Unsqueeze")

STORED_INPUTS: dict[str, tuple[int, ...]] = {
    **{f"Reduce{kind}": (1,) for kind in _REDUCTIONS},
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (2,)),
    "Dropout": (2,),
    "STFT": (1, 2, 3),
}
"""The inputs that the parser reads itself. It computes next to nothing, so they must be stored."""


def is_stored(site: Site, position: int) -> bool:
    if (tensor := site.input(position)) is None:
        return True
    if (producer := site.producer(position)) is None:
        return not tensor.from_data or not _is_fed(site.body, site.input_name(position))
    places = range(len(producer.node.inputs))
    return producer.operator in _FOLDED_BY_PARSER and all(is_stored(producer, place) for place in places)


def _is_fed(body: Body, name: str) -> bool:
    while body.outer is not None and not body.defines(name):
        body = body.outer
    return name in body.input_names


def with_stored_inputs(site: Site, w: Writer, op: Operation) -> Rewritten:
    inputs = list(op.inputs)
    for position in STORED_INPUTS[op.op_type]:
        if not is_stored(site, position):
            inputs[position] = w.constant(_value(site, position), op.input(position).required_dtype())
    return op.with_inputs(*inputs)


def _value(site: Site, position: int) -> NumpyArray:
    tensor, producer = site.input(position), site.producer(position)
    if tensor is not None and (numbers := (tensor.whole or tensor).numbers) is not None:
        return numbers
    if tensor is None or tensor.from_data or producer is None or producer.operator not in FOLDS:
        raise OpsetError("its input is not constant")
    inputs = (_value(producer, place) if name else None for place, name in enumerate(producer.node.inputs))
    value: NumpyArray = FOLDS[producer.operator](*inputs, **producer.attributes)
    return value.astype(helper.tensor_dtype_to_np_dtype(tensor.dtype))
