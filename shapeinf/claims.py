"""The shapes that a file declares, compared with those that its graph computes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ValueInfoProto

from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Size, Source, Symbol, sources_of
from shapeinf.inference import Inference
from shapeinf.input_names import is_placeholder
from shapeinf.sites import Body, sizes_of
from shapeinf.values import Tensor

_TERM = re.compile(r"\s*([+-]?)\s*(?:(\d{1,9})\s*\*\s*)?(\d{1,9}|[^\W\d]\w*)\s*")


@dataclass(frozen=True)
class FalseClaim:
    declared: ValueInfoProto
    actual: Tensor


def false_claims(body: Body, inference: Inference, examples: Sequence[Mapping[Symbol, int]]) -> Iterator[FalseClaim]:
    """Outputs and value_info entries that are untrue at one of the `examples`, which are sizes that run."""
    inputs, graph = inference.inputs, body.proto
    assert isinstance(graph, GraphProto)
    sweep = Sweep({symbol: [sizes[symbol] for sizes in examples] for symbol in inputs.symbols.values()})
    # A name stands for an input's dim, or else for the first dim that is declared with it.
    meanings: dict[str, Size] = {}
    for name, identifier in inputs.names.identifiers.items():
        if identifier in inputs.symbols:
            meanings[name] = inputs.symbols[identifier].expr
        elif len(sizes := inputs.pinned.get(identifier, [])) == 1:
            meanings[name] = sizes[0]
    contradicted = inputs.names.identifiers.keys() - meanings.keys()
    input_sizes = dict(meanings)

    def is_false(declared: ValueInfoProto, tensor: Tensor) -> bool:
        claim = declared.type.tensor_type
        if claim.elem_type and tensor.dtype and claim.elem_type != tensor.dtype:
            return True
        if not claim.HasField("shape") or tensor.known_shape is None:
            return False
        if len(claim.shape.dim) != tensor.rank:
            return True
        for dim, actual in zip(claim.shape.dim, tensor.shape, strict=True):
            if not sources_of(actual.size) <= {Source.INPUT}:
                continue
            if dim.HasField("dim_value"):
                claimed: Size = dim.dim_value if dim.dim_value >= 0 else actual.size
            elif is_placeholder(dim.dim_param) or dim.dim_param in contradicted:
                continue
            else:
                claimed = meanings.setdefault(dim.dim_param, actual.size)
            for size in (claimed, _spelt_sum(dim.dim_param, input_sizes)):
                if size is not None and size != actual.size and np.any(sweep(size - actual.size)):
                    return True
        return False

    verdicts: dict[object, bool] = {}
    for declared in {claim.name: claim for claim in (*graph.value_info, *graph.output)}.values():
        value = body.values.get(declared.name)
        if not isinstance(value, Tensor):
            continue
        if (key := (declared.type.SerializeToString(), value.dtype, sizes_of(value))) not in verdicts:
            verdicts[key] = is_false(declared, value)
        if verdicts[key]:
            yield FalseClaim(declared, value)


def _spelt_sum(name: str, sizes: Mapping[str, Size]) -> Size | None:
    """What a name such as `past + 1` or `2*n - m` says, if it is a sum of numbers and of dims with these names."""
    terms = [_TERM.fullmatch(term) for term in re.split(r"(?=[+-])", name)]
    total: Size = 0
    for term in terms:
        if term is None or not (term[3] in sizes or term[3].isdecimal()):
            return None
        sign, times, word = term.groups()
        total += int(sign + (times or "1")) * (sizes[word] if word in sizes else int(word))
    return total if len(terms) > 1 else None
