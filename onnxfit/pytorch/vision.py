"""torchvision's geometry without its branches on sizes, its `int` and its `range`, all of which freeze a size.

Each function here stands in for one of torchvision's while a module is traced, and is given that one first.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, sym_max, sym_min

from onnxfit.pytorch.patches import Function, standing_in, with_globals
from onnxfit.pytorch.sizes import is_dynamic

_V1, _TENSORS, _V2 = (
    f"torchvision.transforms.{name}" for name in ("functional", "_functional_tensor", "v2.functional._geometry")
)


@contextmanager
def dynamic_torchvision() -> Iterator[None]:
    stand_ins: dict[tuple[str, str], Function] = {
        (_V1, "center_crop"): _center_crop,
        (_V2, "center_crop_image"): _center_crop,
        (_V1, "_compute_resized_output_size"): _resized_size,
        (_TENSORS, "_pad_symmetric"): _pad_symmetric,
        (_TENSORS, "_compute_affine_output_size"): _turned_size,
        (_V2, "_compute_affine_output_size"): _turned_size,
        (_V2, "rotate_image"): _rotate,
    }
    with ExitStack() as patches:
        for (module, name), stand_in in stand_ins.items():
            if function := getattr(sys.modules.get(module), name, None):
                patches.enter_context(standing_in(function, stand_in))
        yield


def _center_crop(original: Function, image: Any = None, output_size: Any = None, *, img: Any = None) -> Any:
    image = img if image is None else image  # v1's name for it
    if not isinstance(image, Tensor) or not is_dynamic(*image.shape[-2:]):
        return original(image, output_size)
    sides = output_size if isinstance(output_size, Sequence) else [torch.sym_int(output_size)]
    for axis, side in zip((-2, -1), [*sides, *sides] if len(sides) == 1 else sides, strict=True):
        length = image.shape[axis]
        spare, missing = sym_max(length - side, 0), sym_max(side - length, 0)
        half_to_even = (spare + spare // 2 % 2) // 2
        places = torch.arange(side, device=image.device) + (half_to_even - missing // 2)
        inside = places.clamp(0, length - 1)
        is_padding = places != inside
        image = image.index_select(axis, inside).masked_fill(is_padding[:, None] if axis == -2 else is_padding, 0)
    return image


def _resized_size(
    original: Function, sides: Sequence[int], size: Any, max_size: int | None = None, *others: Any, **named: Any
) -> Any:
    if not is_dynamic(*sides) or (size is not None and len(size) != 1):
        return original(sides, size, max_size, *others, **named)
    original((1, 1), size, max_size, *others, **named)  # for its checks of the arguments
    if size is not None:
        sides = [size[0] * side // sym_min(*sides) for side in sides]
    if max_size is None:
        return sides
    long = sym_max(*sides)
    return [side * (max_size if size is None else sym_min(long, max_size)) // long for side in sides]


def _pad_symmetric(original: Function, image: Tensor, padding: Sequence[int]) -> Any:
    if not is_dynamic(*image.shape[-2:], *padding):
        return original(image, padding)
    for axis, (before, after) in ((-1, padding[:2]), (-2, padding[2:])):
        # Negative padding crops, and the mirrors stand at the ends of what is left.
        length = image.shape[axis]
        first, end = sym_max(-before, 0), length - sym_max(-after, 0)
        places = torch.arange(-before, length + after, device=image.device)
        places = torch.where(places < first, 2 * first - 1 - places, places)
        image = image.index_select(axis, torch.where(places >= end, 2 * end - 1 - places, places))
    return image


def _rotate(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Without a centre, v2 asks whether the image is square, and a square example would tie its sides together."""
    call = inspect.signature(original).bind(*args, **kwargs)
    given = call.arguments
    height, width = given["image"].shape[-2:]
    if is_dynamic(height, width) and given.get("center") is None and not given.get("expand") and given["angle"] % 180:
        given["center"] = [width * 0.5, height * 0.5]
    return original(*call.args, **call.kwargs)


def _turned_size(original: Function, matrix: Sequence[float], w: int, h: int) -> Any:
    """When traced, v2 takes a formula of its own, which rounds otherwise than the one that it runs."""
    eager = original.__globals__.get("_compute_affine_output_size_tensor", original)
    return with_globals(eager, int=_size_in)(matrix, w, h)


def _size_in(tensor: Tensor) -> Any:
    size = tensor.long().item()
    torch._check(size > 0)
    return size
