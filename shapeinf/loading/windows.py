"""What convolutions and pools demand of their lists, beyond what their shape rules need."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.loading.demands import demand, microsoft
from shapeinf.sites import Site

_CONVOLUTIONS = ("Conv", "ConvInteger", "ConvTranspose", "QLinearConv", *microsoft("FusedConv", "QLinearConv"))
_POOLS = ("AveragePool", "LpPool", "MaxPool", *microsoft("NhwcMaxPool", "QLinearAveragePool"))
_ENTRIES_PER_AXIS = {"dilations": 1, "strides": 1, "pads": 2, "output_padding": 1, "output_shape": 1}


def _pads_itself(site: Site) -> bool:
    return site.attribute("auto_pad") not in (None, "", "NOTSET")


@demand(*_CONVOLUTIONS, *_POOLS)
def _known_padding(site: Site) -> Iterator[str]:
    if _pads_itself(site) and site.attribute("auto_pad") not in ("VALID", "SAME_UPPER", "SAME_LOWER"):
        yield f"'{site.attribute('auto_pad')}' is not an auto_pad setting"


@demand(*_CONVOLUTIONS)
def _one_padding(site: Site) -> Iterator[str]:
    if "pads" in site.attribute_protos and _pads_itself(site):
        yield f"a convolution cannot have both pads and the auto_pad '{site.attribute('auto_pad')}'"


@demand(*_CONVOLUTIONS, *_POOLS, "DeformConv", "MaxUnpool")
def _list_lengths(site: Site) -> Iterator[str]:
    """onnx's inference counts the entries even of a list that the kernel would ignore."""
    if (shape := site.shape()) is None or len(shape) < 3:
        return
    for name in site.attribute_protos:
        if name in _ENTRIES_PER_AXIS:
            needed, given = _ENTRIES_PER_AXIS[name] * (len(shape) - 2), len(site.attribute(name))
            is_ignored = name == "pads" and _pads_itself(site)
            is_whole_shape = name == "output_shape" and given == len(shape)
            if given != needed and (not given or is_ignored or name == "output_shape") and not is_whole_shape:
                yield f"{name} must have {needed} entries, not {given}"


@demand(*_POOLS)
def _pads_within_kernel(site: Site) -> Iterator[str]:
    """Without auto_pad, the shape rule says so."""
    kernel, pads = site.attribute("kernel_shape"), site.attribute("pads", [])
    if _pads_itself(site) and any(pad >= length > 0 for pad, length in zip(pads, kernel * 2, strict=False)):
        yield "each pad must be smaller than the kernel"


@demand("MaxUnpool")
def _kernel_lengths(site: Site) -> Iterator[str]:
    if min(site.attribute("kernel_shape"), default=1) < 1:
        yield "kernel_shape must be at least 1"
