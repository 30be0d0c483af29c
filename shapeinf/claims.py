"""The shapes that a file declares, compared with those that its graph computes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from onnx import GraphProto, ValueInfoProto

from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Size, Source, Symbol, sources_of
from shapeinf.inference import Inference
from shapeinf.input_names import is_placeholder
from shapeinf.sites import Body, Site, sizes_of
from shapeinf.values import Tensor

_TERM = re.compile(r"\s*([+-]?)\s*(?:(\d{1,9})\s*\*\s*)?(\d{1,9}|[^\W\d]\w*)\s*")


@dataclass(frozen=True)
class FalseClaim:
    declared: ValueInfoProto
    actual: Tensor


def false_claims(inference: Inference, find_examples: Callable[[], Sequence[Mapping[Symbol, int]]]) -> list[FalseClaim]:
    """Outputs and value_info entries that are untrue at one of the examples, which are sizes that run.

    Finding those takes the solver, so they are asked for only if a declared formula is not the inferred one.
    """

    @cache
    def sweep() -> Sweep:
        examples = find_examples()
        return Sweep({symbol: [sizes[symbol] for sizes in examples] for symbol in inference.inputs.symbols.values()})

    def is_ever_nonzero(size: Size) -> bool:
        return size != 0 if isinstance(size, int) else bool(np.any(sweep()(size)))

    return [claim for body in _graphs(inference.graph) for claim in _false_in(body, inference, is_ever_nonzero)]


def _graphs(graph: Body) -> Iterator[Body]:
    """A graph, and those inside it that any input size can reach."""
    yield graph
    for site in graph.sites:
        if site.bodies and not site.is_function_call and not _branches_on_sizes(site):
            for body in site.bodies.values():
                yield from _graphs(body)


def _branches_on_sizes(site: Site) -> bool:
    """Such a branch may declare what holds only at the sizes that take it."""
    test = site.input() if site.op_type == "If" else None
    if test is None or test.numbers is not None:
        return False
    return not test.from_data or any(Source.INPUT in sources_of(element) for element in test.symbolic_elements)


def _false_in(body: Body, inference: Inference, is_ever_nonzero: Callable[[Size], bool]) -> Iterator[FalseClaim]:
    inputs, graph = inference.inputs, body.proto
    assert isinstance(graph, GraphProto)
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
        for dim, actual in zip(claim.shape.dim[:], tensor.shape, strict=True):
            if not sources_of(actual.size) <= {Source.INPUT}:
                continue
            if dim.HasField("dim_value"):
                claimed: Size = dim.dim_value if dim.dim_value >= 0 else actual.size
            elif is_placeholder(dim.dim_param) or dim.dim_param in contradicted:
                continue
            else:
                claimed = meanings.setdefault(dim.dim_param, actual.size)
            for size in (claimed, _spelt_sum(dim.dim_param, input_sizes)):
                if size is not None and size != actual.size and is_ever_nonzero(size - actual.size):
                    return True
        return False

    verdicts: dict[object, bool] = {}
    for declared in {claim.name: claim for claim in (*graph.value_info[:], *graph.output)}.values():
        value = body.values.get(declared.name)
        if not isinstance(value, Tensor):
            continue
        if (key := (declared.type.SerializeToString(), value.dtype, sizes_of(value))) not in verdicts:
            verdicts[key] = is_false(declared, value)
        if verdicts[key]:
            yield FalseClaim(declared, value)


def _spelt_sum(name: str, sizes: Mapping[str, Size]) -> Size | None:
    """What a name such as `past + 1` or `2*n - m` says, if it is a sum of numbers and of dims with these names."""
    if "+" not in name and "-" not in name:
        return None
    terms = [_TERM.fullmatch(term) for term in re.split(r"(?=[+-])", name)]
    total: Size = 0
    for term in terms:
        if term is None or not (term[3] in sizes or term[3].isdecimal()):
            return None
        sign, times, word = term.groups()
        total += int(sign + (times or "1")) * (sizes[word] if word in sizes else int(word))
    return total if len(terms) > 1 else None
