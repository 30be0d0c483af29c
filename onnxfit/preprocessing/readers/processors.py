"""transformers' image processors: the defaults that live in each class, and where it departs from the usual steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from converter.photos.sizes import (
    DetrSides,
    Fixed,
    LeastChange,
    Multiples,
    NearestMultiples,
    Rounding,
    ShortSide,
    SizeRule,
    Then,
    Within,
)
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import IMAGENET_MEAN, IMAGENET_STD

_FORMS = (
    ("height", "width"),
    ("shortest_edge",),
    ("shortest_edge", "longest_edge"),
    ("longest_edge",),
    ("max_height", "max_width"),
)
_EXACT, _SHORT, _SHORT_AND_LONG, _LONG, _BOUNDS = _FORMS


def _size(settings: Settings, key: str, *forms: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Which of the forms a size has, and its numbers. In old configs it is a number or a pair."""
    if isinstance(settings.values.get(key), Mapping):
        size = settings.part(key)
        given = set(filter(size.has, size.values))
        form = next((form for form in forms if set(form) == given), ())
        lengths = tuple(map(size.length, form))
    elif len(lengths := settings.lengths(key, 1, 2)) == 2 or key != "size" or settings.flag("default_to_square"):
        form, lengths = _EXACT, settings.sides(key)
    else:
        form = _SHORT
    if form not in forms:
        raise settings.wrong(key, f"given by {', or by '.join(' and '.join(form) for form in forms)}")
    return form, lengths


def fixed_size(settings: Settings, key: str) -> Fixed:
    return Fixed(*_size(settings, key, _EXACT)[1])


def _usual(
    settings: Settings, forms: tuple[tuple[str, ...], ...] = (_EXACT, _SHORT, _SHORT_AND_LONG, _BOUNDS)
) -> SizeRule:
    form, lengths = _size(settings, "size", *forms)
    first, last = lengths[0], lengths[-1]
    rules: dict[tuple[str, ...], SizeRule] = {
        _EXACT: Fixed(first, last),
        _SHORT: ShortSide(first),
        _SHORT_AND_LONG: DetrSides(first, last),
        _BOUNDS: Within(first, last, Rounding.DOWN),
    }
    return rules[form]


def _detr(settings: Settings) -> SizeRule:
    if isinstance(settings.values.get("size"), int):
        return DetrSides(settings.length("size"), settings.length("max_size"))
    return _rt_detr(settings)


def _rt_detr(settings: Settings) -> SizeRule:
    return _usual(settings, (_EXACT, _SHORT_AND_LONG, _BOUNDS))


def _yolos(settings: Settings) -> SizeRule:
    rule = _detr(settings)
    if isinstance(rule, DetrSides):
        return Then(replace(rule, keeps_portraits=False), Multiples(16, rounds_up=False))
    return rule


def _maskformer(settings: Settings) -> SizeRule:
    if not settings.has("size"):
        longest = settings.length("max_size") if settings.has("max_size") else 1333
        settings = Settings({**settings.values, "size": 800, "max_size": longest}, settings.source)
    [multiple] = settings.lengths("size_divisor", 1, least=0)
    return Then(_detr(settings), Multiples(multiple)) if multiple > 1 else _detr(settings)


def _convnext(settings: Settings) -> SizeRule:
    [length] = _size(settings, "size", _SHORT)[1]
    return ShortSide(settings.before_crop(length, "crop_pct")) if length < 384 else Fixed(length, length)


def convnext_crop(settings: Settings) -> Fixed | None:
    [length] = _size(settings, "size", _SHORT)[1]
    return Fixed(length, length) if length < 384 else None


def _levit(settings: Settings) -> SizeRule:
    rule = _usual(settings, (_EXACT, _SHORT))
    return ShortSide(int(256 / 224 * rule.length)) if isinstance(rule, ShortSide) else rule


def _poolformer(settings: Settings) -> SizeRule:
    if not settings.has("crop_pct"):
        return _usual(settings)
    lengths = _size(settings, "size", _EXACT, _SHORT)[1]
    height, width = (settings.before_crop(length, "crop_pct") for length in (lengths[0], lengths[-1]))
    return ShortSide(height) if lengths[0] == lengths[-1] else Fixed(height, width)


def _dpt(settings: Settings) -> SizeRule:
    size, multiple = fixed_size(settings, "size"), settings.length("ensure_multiple_of")
    if settings.flag("keep_aspect_ratio"):
        return LeastChange(size.height, size.width, multiple)
    return (
        NearestMultiples(size.height, size.width, multiple) if size.height % multiple or size.width % multiple else size
    )


def _glpn(settings: Settings) -> SizeRule:
    return Multiples(settings.length("size_divisor"), rounds_up=False)


def _sam(settings: Settings) -> SizeRule:
    [length] = _size(settings, "size", _LONG)[1]
    return Within(length, length, Rounding.HALF_UP)


def _textnet(settings: Settings) -> SizeRule:
    return Then(_usual(settings, (_SHORT,)), Multiples(settings.length("size_divisor")))


@dataclass(frozen=True)
class Processor:
    defaults: Mapping[str, Any]
    size: Callable[[Settings], SizeRule] = _usual
    ignores: str = ""
    """The switches that it does not look at. After a colon comes the library, if only one of them is meant."""
    model_types: str = ""
    """Those in a config.json that stand for it."""
    has_pillow: bool = True


_BILINEAR, _BICUBIC = 2, 3
_BASE = {"do_resize": True, "do_rescale": True, "rescale_factor": 1 / 255, "default_to_square": True}
_HALVES = _BASE | {"do_normalize": True, "image_mean": 0.5, "image_std": 0.5, "resample": _BICUBIC}
_IMAGENET = _HALVES | {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_OPENAI = _HALVES | {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_LINEAR = {"resample": _BILINEAR}
_SHORT_224 = {"size": 224, "default_to_square": False}
_CROPPED = _SHORT_224 | {"do_center_crop": True, "crop_size": 224}
_MOBILENET = _HALVES | _LINEAR | _CROPPED | {"size": 256}
_DETR = _IMAGENET | _LINEAR | {"size": 800, "max_size": 1333, "do_pad": True}
_MASKFORMER = _IMAGENET | _LINEAR | {"size_divisor": 32}
_SAM = {"size": {"longest_edge": 1024}, "do_pad": True, "pad_size": 1024}

PROCESSORS = {
    "Beit": Processor(_HALVES | {"size": 224, "crop_size": 224}, ignores="do_pad", model_types="beit data2vec-vision"),
    "Bit": Processor(_OPENAI | _CROPPED, model_types="bit dinov2 focalnet hiera pixio"),
    "Blip": Processor(_OPENAI | {"size": 384}, model_types="blip blip-2 instructblip"),
    "ChineseCLIP": Processor(_OPENAI | _CROPPED, model_types="chinese_clip"),
    "CLIP": Processor(_OPENAI | _CROPPED, model_types="aimv2 altclip clip florence2 git groupvit kosmos-2 metaclip_2"),
    "ConditionalDetr": Processor(_DETR, _detr, "do_center_crop", "conditional_detr"),
    "ConvNext": Processor(
        _HALVES | _SHORT_224 | {"size": 384, "crop_pct": 0.875},
        _convnext,
        "do_pad",
        "convnext convnextv2 cvt regnet resnet",
    ),
    "DeformableDetr": Processor(_DETR, _detr, "do_center_crop", "deformable_detr lw_detr"),
    "DeiT": Processor(_HALVES | {"size": 256, "do_center_crop": True, "crop_size": 224}, model_types="deit"),
    "Detr": Processor(_DETR, _detr, "do_center_crop", "detr omdet-turbo table-transformer"),
    "DPT": Processor(
        _HALVES | {"size": 384, "ensure_multiple_of": 1}, _dpt, "do_center_crop:pillow", "depth_anything dpt"
    ),
    "EfficientNet": Processor(
        _HALVES | {"size": 346, "crop_size": 289, "include_top": True},
        ignores="do_pad",
        model_types="align efficientnet",
    ),
    "GLPN": Processor(_BASE | _LINEAR | {"size_divisor": 32}, _glpn, "do_center_crop do_pad", "glpn"),
    "GroundingDino": Processor(_DETR, _detr, "do_center_crop", "grounding-dino mm-grounding-dino"),
    "Levit": Processor(_IMAGENET | _CROPPED, _levit, model_types="levit"),
    "Mask2Former": Processor(_MASKFORMER, _maskformer, "do_center_crop", "mask2former"),
    "MaskFormer": Processor(_MASKFORMER, _maskformer, "do_center_crop", "maskformer"),
    "MobileNetV1": Processor(_MOBILENET, model_types="mobilenet_v1"),
    "MobileNetV2": Processor(_MOBILENET, ignores="do_pad", model_types="mobilenet_v2"),
    "MobileViT": Processor(
        _BASE | _CROPPED | {"resample": _BICUBIC, "crop_size": 256, "do_flip_channel_order": True},
        ignores="do_normalize do_pad",
        model_types="mobilevit mobilevitv2",
    ),
    "OwlViT": Processor(_OPENAI | {"size": 768, "crop_size": 768}, model_types="owlvit"),
    "PoolFormer": Processor(_IMAGENET | _CROPPED | {"crop_pct": 0.9}, _poolformer, model_types="poolformer"),
    "Pvt": Processor(_IMAGENET | {"size": 224}, model_types="pvt pvt_v2"),
    "RTDetr": Processor(
        _IMAGENET | _LINEAR | _SHORT_224 | {"size": (640, 640), "do_normalize": False},
        _rt_detr,
        "do_center_crop",
        "deimv2 rt_detr",
    ),
    "Sam": Processor(_IMAGENET | _LINEAR | _SAM, _sam, model_types="sam sam_hq"),
    "Sam2": Processor(_IMAGENET | _LINEAR | {"size": 1024}, model_types="edgetam sam2 sam2_video", has_pillow=False),
    "Sam3": Processor(_HALVES | _LINEAR | {"size": 1008}, model_types="sam3 sam3_tracker sam3_video", has_pillow=False),
    "Segformer": Processor(
        _IMAGENET | _LINEAR | {"size": 512}, ignores="do_center_crop do_pad", model_types="segformer upernet"
    ),
    "Siglip": Processor(_HALVES | _SHORT_224 | {"size": (224, 224)}, model_types="colpali paligemma siglip"),
    "Swin2SR": Processor(
        _BASE | {"do_pad": True}, ignores="do_resize do_center_crop do_normalize", model_types="swin2sr"
    ),
    "TextNet": Processor(
        _IMAGENET | _LINEAR | _SHORT_224 | {"size": 640, "crop_size": 224, "size_divisor": 32},
        _textnet,
        "do_pad",
        "textnet",
    ),
    "ViT": Processor(
        _HALVES | _LINEAR | {"size": 224},
        model_types="clipseg dinat ijepa mgp-str swiftformer swin swinv2 trocr vit vit_mae vit_msn",
    ),
    "Yolos": Processor(_DETR, _yolos, "do_center_crop", "yolos"),
}
"""By the name of the class, less ImageProcessor."""

RESIZE_FLOATS = ("DINOv3ViT", "Owlv2", "RfDetr")
"""Those that rescale first, so that no resize of bytes gives their values."""
