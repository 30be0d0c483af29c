"""Compare `preprocess` with the real pipelines, bit for bit. Needs transformers, timm, torchvision and ultralytics.

python tools/compare_pipelines.py [WORD ...]    # only the cases whose names hold one of the words
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from timm.data import create_transform
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import v2

from converter import InvalidCallError
from converter.graph.names import Names
from converter.photos.lowering import lower_steps
from converter.photos.model_input import ImageInput
from converter.photos.modes import PhotoMode
from converter.photos.steps import Pipeline
from converter.sampling.lowering.builder import SamplingBuilder
from converter.target import Target
from onnxfit.preprocessing.readers import read_pipeline
from onnxfit.preprocessing.readers.processors import PROCESSORS
from onnxfit.preprocessing.reading import Asked

Case = tuple[str, Any, str | None, dict[str, Any]]
"""A name, a pipeline, a library and options."""

PHOTOS = [(45, 61), (203, 77), (49, 49), (120, 333), (66, 32)]
IMAGE = ImageInput("x", np.dtype(np.float32), "NCHW", dict.fromkeys("NCHW"))
MEAN, STD = [0.4, 0.5, 0.3], [0.2, 0.3, 0.25]
EVERY_STEP = {"do_center_crop": True, "crop_size": {"height": 37, "width": 30}, "do_pad": True, "pad_size": 56}
EVERY_STEP |= {"do_normalize": True, "image_mean": MEAN, "image_std": STD}
VARIANTS: list[dict[str, Any]] = [
    {},
    {"size": 35, "max_size": 50, "resample": 0, "do_normalize": False},
    {"size": {"shortest_edge": 32, "longest_edge": 65}, "do_rescale": False, "size_divisor": 7},
    {"size": {"max_height": 33, "max_width": 40}, "resample": 1, "rescale_factor": 1 / 127.5, "rescale_offset": True},
    {"size": {"height": 28, "width": 36}, "ensure_multiple_of": 8, "size_divisor": 5, **EVERY_STEP},
    {"size": {"shortest_edge": 33}, **EVERY_STEP},
    {"size": [28, 28], "keep_aspect_ratio": True, "ensure_multiple_of": 7, "use_square_size": True},
]


def processors() -> Iterator[Case]:
    for name, processor in PROCESSORS.items():
        for library in ("torchvision", "pillow")[: 1 + processor.has_pillow]:
            for index, variant in enumerate(VARIANTS):
                config = {"image_processor_type": f"{name}ImageProcessor", **variant}
                yield f"transformers {name} {library} {index}", config, library, {}
            real = getattr(transformers, f"{name}ImageProcessor" + "Pil" * (library == "pillow"))
            yield f"transformers {name} {library} in hand", real(), None, {}


def timm_configs() -> Iterator[Case]:
    for mode in ("center", "squash", "border"):
        for size in ([3, 24, 24], [3, 21, 34], [1, 24, 24]):
            config = {
                "input_size": size,
                "crop_mode": mode,
                "crop_pct": 0.9,
                "mean": MEAN[: size[0]],
                "std": STD[: size[0]],
            }
            yield f"timm {mode} {size}", {"pretrained_cfg": config}, None, {}
        yield f"timm {mode} in hand", create_transform((3, 21, 34), crop_mode=mode), None, {}


def transforms() -> Iterator[Case]:
    modes, to_floats, normalise = v2.InterpolationMode, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)
    lists = [
        [v1.Resize(30, max_size=40), v1.CenterCrop(27), v1.ToTensor(), v1.Normalize(MEAN, STD)],
        [v1.Grayscale(3), v1.Resize((20, 31), modes.BOX), v1.Pad((2, 3), 9), v1.ToTensor()],
        [v1.Resize(20, modes.NEAREST_EXACT), v1.Grayscale(), v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)],
        [v1.ToPILImage(), v1.Resize(25, 3), v1.ToTensor(), v1.CenterCrop(28), v1.Normalize(MEAN, STD)],
        [v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Resize(33, modes.NEAREST), v1.CenterCrop(40)],
        [v2.ToImage(), v2.Resize(30, modes.BICUBIC), v2.CenterCrop((27, 20)), to_floats, normalise],
        [v2.Resize(None, max_size=41), v2.ToImage(), to_floats, normalise, v2.Pad((0, 0, 3, 4), 0.5)],
        [v2.Resize((31, 22)), v2.ToDtype(torch.float32), normalise, v2.ToPureTensor()],
        [v2.Resize(31, modes.LANCZOS), v2.ConvertImageDtype()],
        [v2.ToImage(), to_floats, v2.Resize(31, modes.NEAREST_EXACT)],
    ]
    for index, steps in enumerate(lists):
        yield f"torchvision {index}", v1.Compose(steps), None, {}
    yield "torchvision sequential", torch.nn.Sequential(v2.Resize(30), v2.Compose([to_floats, normalise])), None, {}
    yield "torchvision on a tensor", v2.Compose([v2.Resize(30), v2.ToImage(), to_floats]), "torchvision", {}
    for weights in ("ResNet18_Weights", "FCN_ResNet50_Weights", "SSD300_VGG16_Weights"):
        yield f"torchvision {weights}", models.get_weight(f"{weights}.DEFAULT").transforms(), None, {}


def others() -> Iterator[Case]:
    yield "letterbox", "letterbox", None, {"size": (32, 48)}
    yield "letterbox with a stride", "letterbox", None, {"size": 64, "stride": 8}
    for mode in PhotoMode:
        yield f"options {mode}", None, None, {"resize": 30, "mode": mode, "crop": (27, 33), "mean": MEAN}


def session_of(pipeline: Pipeline) -> onnxruntime.InferenceSession:
    """The steps alone, without the passes that `preprocess` runs after them, as there are hundreds of cases."""
    builder = SamplingBuilder(18, Target(), Names().new)
    photo = builder.named("photo", onnx.TensorProto.UINT8)
    pixels = lower_steps(photo, (photo.length(1), photo.length(2)), pipeline.steps).pixels.transpose([0, 3, 1, 2])
    inputs = [onnx.helper.make_tensor_value_info("photo", onnx.TensorProto.UINT8, [1, "height", "width", 3])]
    graph = onnx.helper.make_graph(
        builder.nodes_for([pixels]), "steps", inputs, [onnx.ValueInfoProto(name=pixels.name)]
    )
    model = onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def outcome(pipeline: Any, library: str | None, options: dict[str, Any]) -> str:
    try:
        reading = read_pipeline(pipeline, Asked(IMAGE, library, options))
    except InvalidCallError as error:
        return f"refused: {error}"
    session, random = session_of(reading.pipeline), np.random.default_rng(0)
    for size in PHOTOS:
        photo = random.integers(0, 256, (*size, 3), np.uint8)
        try:
            wanted = reading.original()(photo)
        except (ValueError, TypeError, RuntimeError) as error:
            return f"the library fails: {error}"
        if not np.array_equal(found := session.run(None, {"photo": photo[None]})[0][0], wanted):
            return f"DIFFERENT at {size}: {found.shape} and {wanted.shape}"
    return "equal"


def main() -> None:
    counts: dict[str, int] = {}
    for name, *case in (*processors(), *timm_configs(), *transforms(), *others()):
        if any(word in name for word in sys.argv[1:] or [""]):
            result = outcome(*case)
            kind = result.partition(":")[0].partition(" at ")[0]
            counts[kind] = counts.get(kind, 0) + 1
            if result != "equal":
                print(f"{name}: {result}", flush=True)
    print(counts)
    sys.exit("DIFFERENT" in counts)


if __name__ == "__main__":
    main()
