"""A Python loop over the batch, which tracing unrolled for the samples of the example.

The graph then picks samples 0, 1 and so on by constant indices. A larger batch runs, and its other samples are lost.
Picking alone proves nothing, as in `x - x[0]`, so what becomes of the picked samples decides.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order
from onnxfit.analysis.frozen.evidence import Evidence
from shapeinf.dims.expr import Symbol
from shapeinf.graph.order import reads_of
from shapeinf.sites import Body, Site, sizes_of

_READ_ONLY_SHAPES = ("Shape", "Size")
_IMAGE_BATCH_RANK = 4


def unrolled_loops(evidence: Evidence) -> Iterator[FrozenConstant]:
    graph = evidence.analysis.inference.graph
    for dim in in_order(evidence.batches):
        samples = {site: sample for site in graph.sites if (sample := _picked_sample(site, dim)) is not None}
        shapes = {name: sizes_of(graph.tensor(name)) or () for name in evidence.analysis.inputs.values}
        inputs = {name for name, shape in shapes.items() if dim.expr in shape}
        leads_images = any(len(shapes[name]) >= _IMAGE_BATCH_RANK and shapes[name][0] == dim.expr for name in inputs)
        if not samples or not (leads_images or evidence.is_sure_batch(dim)):
            continue
        picks = _loop_steps(graph, dim, inputs, samples)
        taken = {samples[site] for site in picks}
        if picks and taken == set(range(len(taken))):
            first = "sample" if len(taken) == 1 else f"{len(taken)} samples"
            yield FrozenConstant(
                site=min(picks, key=lambda site: site.node.index),
                operand=None,
                value=len(taken),
                dim=dim,
                stands_for=dim.expr,
                effect=f"only the first {first} of the batch {'is' if len(taken) == 1 else 'are'} processed",
                is_trip_count=True,
            )


def _picked_sample(site: Site, dim: Symbol) -> int | None:
    """The one constant place along the dim that a node takes from its input."""
    source: Site | None = site
    if site.operator == "Gather":
        axes, places = [site.attribute("axis")], site.numbers(1)
    elif site.operator == "Slice":
        axes, places = site.numbers(3) or [0], site.numbers(1)
        if not places or site.numbers(2) != [places[0] + 1]:
            return None
    elif site.operator == "SequenceAt" and (source := site.producer()) and source.operator == "SplitToSequence":
        axes, places = [source.attribute("axis")], site.numbers(1)
        if source.input_name(1) and set(source.numbers(1) or [1]) != {1}:
            return None
    else:
        return None
    shape = (source.shape() if source else None) or ()
    is_along_dim = isinstance(axes[0], int) and -len(shape) <= axes[0] < len(shape) and shape[axes[0]] == dim.expr
    return int(places[0]) if is_along_dim and places and len(places) == 1 else None


def _loop_steps(graph: Body, dim: Symbol, inputs: set[str], samples: dict[Site, int]) -> set[Site]:
    """The picks whose results alone make an output, are stacked, or are written back into a batch."""
    whole = set(inputs)  # what every sample goes into
    picked: dict[str, set[Site]] = {}  # what only picked samples go into
    steps: set[Site] = set()
    for site in (site for site in graph.sites if site.operator not in _READ_ONLY_SHAPES):
        reads = reads_of(site.node)
        if site.operator == "RoiAlign" and site.input_name(2) not in whole:
            reads = reads[1:]  # its batch indices say which samples it reads
        picks = {pick for name in reads for pick in picked.get(name, ())}
        if site in samples and site.input_name() in whole:
            picked[site.output_name()] = {site}
        elif not whole.isdisjoint(reads):
            whole.update(filter(None, site.node.outputs))
            steps |= picked.get(site.input_name(2), set()) if _writes_samples(site, dim) else set()
        elif picks:
            picked.update(dict.fromkeys(filter(None, site.node.outputs), picks))
            steps |= picks if _stacks_samples(site, {samples[pick] for pick in picks}) else set()
    return steps.union(*(picked.get(name, ()) for name in graph.output_names))


def _writes_samples(site: Site, dim: Symbol) -> bool:
    """As `out[0] = ...` does."""
    return site.operator == "ScatterND" and (site.shape() or ())[:1] == (dim.expr,) and site.numbers(1) is not None


def _stacks_samples(site: Site, samples: set[int]) -> bool:
    """As `torch.stack` does, with one operand for each sample. A vector is more likely a shape."""
    is_stack = site.operator == "Concat" and site.attribute("axis") == 0 and len(site.output_shape() or ()) > 1
    return is_stack and len(site.node.inputs) == len(samples)
