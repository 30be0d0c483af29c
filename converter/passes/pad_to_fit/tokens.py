"""Telling a sequence of tokens, which must not be padded, from an image or a signal."""

from __future__ import annotations

from onnx import TensorProto

from shapeinf.dims.expr import Symbol
from shapeinf.graph.order import reachable
from shapeinf.inference import Inference
from shapeinf.sites import Body, Site, sizes_of
from shapeinf.values import INDEX_TYPES

_IDS_AT = {"Gather": 1, "GatherBlockQuantized": 1, "OneHot": 0, "EmbedLayerNormalization": 0}


def token_input(inference: Inference, symbol: Symbol) -> str | None:
    """An input that holds tokens along a dim. An integer mask beside a signal holds none."""
    body = inference.graph
    tensors = {name: body.tensor(name) for name in inference.inputs.values}
    carriers = {name: tensor for name, tensor in tensors.items() if tensor and symbol.expr in (sizes_of(tensor) or ())}
    ids = [name for name, tensor in carriers.items() if tensor.dtype in INDEX_TYPES and tensor.rank <= 2]
    for name, tensor in carriers.items():
        if tensor.dtype == TensorProto.STRING or (name in ids and _is_looked_up(body, name)):
            return name
    return ids[0] if ids and len(ids) == len(carriers) else None


def _is_looked_up(body: Body, name: str) -> bool:
    def keeps_ids(site: Site) -> bool:
        is_count = site.op_type.startswith(("Shape", "Size", "Reduce", "CumSum", "Arg"))
        return not is_count and bool((output := site.output()) and output.dtype in INDEX_TYPES)

    def made_of(ids: str) -> list[str]:
        return [site.output_name() for site in body.users(ids) if keeps_ids(site)]

    uses = ((ids, site) for ids in reachable([name], made_of) for site in body.users(ids))
    return any(site.op_type in _IDS_AT and site.input_name(_IDS_AT[site.op_type]) == ids for ids, site in uses)
