"""The attributes and optional outputs that TensorRT refuses, sampling nodes aside."""

from __future__ import annotations

from functools import partial

from converter.graph.opsets.rules.normalisation import batch_statistics
from converter.graph.opsets.writer import Rewrite
from converter.target import Effect
from converter.targets.rows import always, rewrite
from converter.targets.tensorrt.fixes.definitions import by_definition, without_unread_outputs
from converter.targets.tensorrt.fixes.einsum import in_small_letters
from converter.targets.tensorrt.fixes.pools import largest_of_slices
from converter.targets.tensorrt.fixes.scatter import by_comparison
from converter.targets.tensorrt.rows import Refusal
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size
from shapeinf.sites import Site

LARGEST_K = 3840
"""Of a TopK, at any size that the profile allows."""
_HEAD_SIZES = range(16, 257, 8)
_RECURRENT = ("GRU", "LSTM", "RNN")
_POOLS = ("AveragePool", "LpPool", "MaxPool")


def _has_more_outputs(site: Site) -> bool:
    return len(site.node.outputs) > 1


def _sorts_dynamic_axis(site: Site) -> bool:
    shape, sorted_shape = site.shape(), site.output_shape()
    return bool(shape) and shape == sorted_shape and any(bounds(k).high > LARGEST_K for k in _ks(site))


def _ks(site: Site) -> list[Size]:
    shape, axis = site.output_shape() or (), site.attribute("axis", -1)
    return [shape[axis]] if -len(shape) <= axis < len(shape) else []


def _lacks_attention_kernel(site: Site) -> bool:
    """TensorRT runs Attention only as one fused kernel."""
    sizes = [_head_size(site, position) for position in range(3)]
    known = {size for size in sizes if size is not None}
    return (
        site.dtype() not in ("float16", "bfloat16", None)
        or len(known) > 1
        or not known <= set(_HEAD_SIZES)
        or _has_more_outputs(site)
        or bool(site.attribute("softcap") or site.attribute("softmax_precision"))
        or bool(site.attribute("is_causal") and site.input(3))
    )


def _head_size(site: Site, position: int) -> int | None:
    shape, heads = site.shape(position) or (), site.attribute("kv_num_heads" if position else "q_num_heads")
    if not shape or not isinstance(size := shape[-1], int):
        return None
    return size // heads if len(shape) == 3 and heads else size


def _has_two_activations(site: Site) -> bool:
    names = site.attributes.get("activations") or []
    return site.attribute("direction") == "bidirectional" and names[: len(names) // 2] != names[len(names) // 2 :]


def _follows_recurrent_node(site: Site) -> bool:
    return any(site in other.downstream() for other in site.body.sites if other.operator in _RECURRENT)


def _reduces(site: Site) -> bool:
    return bool(site.attribute("reduction", "none") != "none")


def _without_unread_outputs(site: Site) -> Rewrite:
    return partial(without_unread_outputs, site)


ROWS = [
    Refusal(
        "large-k",
        ("TopK",),
        f"TopK with k above {LARGEST_K}",
        lambda site: any(bounds(k).low > LARGEST_K for k in _ks(site)),
        "lower k, or sort outside the engine",
    ),
    Refusal(
        "long-sort",
        ("TopK",),
        f"a sort if the profile lets its axis be longer than {LARGEST_K}",
        lambda site: _sorts_dynamic_axis(site) and not any(bounds(k).low > LARGEST_K for k in _ks(site)),
        "`onnxfit check --print-profile` keeps within that",
        effect=Effect.MAY_BE_REFUSED,
    ),
    Refusal(
        "pool-indices",
        ("MaxPool",),
        "MaxPool's indices",
        _has_more_outputs,
        "pool with return_indices=False",
        fix=rewrite(_without_unread_outputs),
    ),
    Refusal(
        "pool-dilations",
        _POOLS,
        "{operator} with dilations",
        lambda site: set(site.attribute("dilations") or ()) - {1},
        "pool with dilation=1",
        fix=rewrite(always(largest_of_slices)),
    ),
    Refusal(
        "dilated-deconvolution",
        ("ConvTranspose",),
        "ConvTranspose with both strides and dilations",
        lambda site: all(set(site.attribute(name) or ()) - {1} for name in ("strides", "dilations")),
        "spread the kernel with zeros, and use dilation=1",
        only_rtx=True,
    ),
    Refusal(
        "pool-norm",
        ("LpNormalization", "LpPool"),
        "{operator} with p other than 1 or 2",
        lambda site: site.attribute("p") not in (1, 2),
        "write it as a power, a sum and a root",
    ),
    Refusal(
        "statistics",
        ("LayerNormalization",),
        "LayerNormalization's mean and deviation",
        _has_more_outputs,
        "leave them out",
        fix=rewrite(_without_unread_outputs, always(by_definition)),
    ),
    Refusal(
        "training",
        ("BatchNormalization",),
        "BatchNormalization in training mode",
        lambda site: site.attribute("training_mode") or any(site.node.outputs[1:]),
        "compute the batch's mean and variance with other nodes, unless stored statistics were meant",
        fix=rewrite(always(batch_statistics)),
    ),
    Refusal(
        "training",
        ("Dropout",),
        "Dropout in training mode",
        lambda site: any(site.numbers(2) or ()),
        "export in eval mode; F.dropout also needs training=self.training, as it ignores the mode",
    ),
    Refusal(
        "einsum-capitals",
        ("Einsum",),
        "Einsum with capital letters",
        lambda site: any(map(str.isupper, str(site.attribute("equation")))),
        "use lowercase letters",
        fix=rewrite(always(in_small_letters)),
    ),
    Refusal(
        "gemm-rank",
        ("Gemm",),
        "Gemm on other ranks than 2",
        lambda site: len(site.shape() or "..") != 2,
        "export at opset 23",
    ),
    Refusal(
        "vector-by-batch",
        ("MatMul",),
        "MatMul of a vector by a batch of matrices",
        lambda site: len(site.shape() or ()) == 1 and len(site.shape(1) or ()) > 2,
        "unsqueeze the vector to one row",
    ),
    Refusal(
        "float-modulo",
        ("Mod",),
        "Mod on floats without fmod",
        lambda site: "float" in (site.dtype() or "") and not site.attribute("fmod"),
        "write it as x - floor(x / y) * y",
    ),
    Refusal(
        "scatter-reduction",
        ("ScatterND",),
        "ScatterND with a reduction",
        _reduces,
        "use scatter_add or scatter_reduce along one axis, in place of index_put with accumulate",
        since=(10, 0),
    ),
    # 10.7 is the last that is reported to refuse it. The parser was corrected after 10.8 came out.
    Refusal(
        "idle-reduction",
        ("ScatterND",),
        "ScatterND that has the attribute 'reduction', even as 'none'",
        lambda site: "reduction" in site.attribute_protos and not _reduces(site),
        "leave the attribute out",
        fix=rewrite(always(lambda w, op: op.with_attributes(reduction=None))),
        since=(10, 0),
        fixed_in=(10, 9),
    ),
    Refusal(
        "ignored-reduction",
        ("ScatterElements", "ScatterND"),
        "the reduction of {operator}, and overwrites the elements",
        _reduces,
        "use TensorRT 10.0 or later",
        fix=rewrite(by_comparison),
        effect=Effect.MISREAD,
        fixed_in=(10, 0),
    ),
    Refusal(
        "elements-reduction",
        ("ScatterElements",),
        "ScatterElements with a reduction",
        _reduces,
        "multiply by a one-hot matrix instead",
        only_rtx=True,
    ),
    Refusal(
        "cache-layout",
        ("TensorScatter",),
        "TensorScatter unless it is linear and on rank 4",
        lambda site: site.attribute("mode") != "linear" or len(site.shape() or "....") != 4,
        "keep the cache as [batch, heads, length, size], and do not let it wrap around",
    ),
    Refusal(
        "complex-signal",
        ("STFT",),
        "STFT on a complex signal",
        lambda site: (site.shape() or ())[2:] == (2,),
        "transform the real and the imaginary part separately",
    ),
    Refusal(
        "recurrent-gates",
        _RECURRENT,
        "{operator} with coupled gates, or with other activations in each direction",
        lambda site: site.attribute("input_forget") or _has_two_activations(site),
        "use a plain cell, or one node for each direction",
    ),
    # TensorRT-RTX 1.5 and 1.7 stop with an internal error, as on an Elu between two RNNs.
    Refusal(
        "recurrent-elu",
        ("Elu",),
        "some graphs with an Elu after a recurrent node",
        _follows_recurrent_node,
        "write it as where(x < 0, exp(x) - 1, x)",
        fix=rewrite(always(by_definition)),
        effect=Effect.MAY_BE_REFUSED,
    ),
    Refusal(
        "attention",
        ("Attention",),
        "Attention for which it has no fused kernel",
        _lacks_attention_kernel,
        "export at opset 22 or lower, which decomposes it into MatMul and Softmax",
        fix=rewrite(always(by_definition)),
    ),
]
