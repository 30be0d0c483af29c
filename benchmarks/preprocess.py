"""Real models on real photos: behind `onnxfit.preprocess`, and behind a copy of their pipeline that uses OpenCV.

python -m benchmarks.preprocess [NAME ...]

It needs transformers, timm, torchvision and scikit-image, whose photos it takes. Both are compared with the same ONNX
model behind the Python pipeline.
"""

from __future__ import annotations

import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download

import onnxfit
from benchmarks.exports import Tensors
from converter.photos.model_input import ImageInput
from converter.photos.modes import PhotoMode
from converter.photos.steps import Resize
from converter.pipelines.preprocess import preprocess_model
from converter.target import Target
from onnxfit.files import ModelFile, read_model
from onnxfit.preprocessing.readers import read_pipeline
from onnxfit.preprocessing.reading import Asked
from onnxfit.running.photos import read_photo
from onnxfit.running.sessions import Session

MODELS = {
    "ResNet-18": "timm/resnet18.a1_in1k",
    "ViT": "google/vit-base-patch16-224",
    "DINOv2-small": "facebook/dinov2-small",
    "DETR": "facebook/detr-resnet-50",
}
PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "retina.jpg", "rocket.jpg")


def build(name: str) -> tuple[torch.nn.Module, str, Callable[[Any], torch.Tensor]]:
    """The network, the file of its pipeline, and that pipeline."""
    import timm
    import transformers as hf

    repository = MODELS[name]
    if name == "ResNet-18":
        network = timm.create_model(f"hf-hub:{repository}", pretrained=True)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        return network, hf_hub_download(repository, "config.json"), lambda image: transform(image)[None]
    kind = {"ViT": hf.AutoModelForImageClassification, "DETR": hf.AutoModelForObjectDetection}.get(name, hf.AutoModel)
    network, processor = kind.from_pretrained(repository), hf.AutoImageProcessor.from_pretrained(repository)
    file = hf_hub_download(repository, "preprocessor_config.json")
    return Tensors(network, 0), file, lambda image: processor(image, return_tensors="pt")["pixel_values"]


def with_opencv(source: ModelFile, file: str) -> ModelFile:
    """The right sizes, crop and normalising, but `cv2.resize` with its default mode."""
    image = ImageInput.of(source.proto.graph, None)
    pipeline = read_pipeline(file, Asked(image)).pipeline
    steps = (
        replace(step, mode=PhotoMode.OPENCV_LINEAR) if isinstance(step, Resize) else step for step in pipeline.steps
    )
    proto, _ = preprocess_model(source.proto, source.folder, replace(pipeline, steps=tuple(steps)), image, Target())
    return replace(source, proto=proto)


def measure(name: str, folder: Path) -> str:
    import skimage
    from PIL import Image

    network, file, pipeline = build(name)
    axes = {"x": {2: "height", 3: "width"}} if name == "DETR" else None
    example, path = (torch.rand(1, 3, 224, 224),), folder / "model.onnx"
    torch.onnx.export(network.eval(), example, path, dynamo=False, input_names=["x"], dynamic_axes=axes)
    onnxfit.preprocess(path, file).save(folder / "photo.onnx")
    source = read_model(path)
    sessions = [Session(model) for model in (source, read_model(folder / "photo.onnx"), with_opencv(source, file))]
    changes = []
    for photo in (read_photo(Path(skimage.__file__).with_name("data") / each) for each in PHOTOS):
        (wanted,) = sessions[0].run({"x": pipeline(Image.fromarray(photo)).numpy()}).values()
        outputs = (next(iter(session.run({"photo": photo[None]}).values())) for session in sessions[1:])
        changes.append([np.abs(output - wanted).max() for output in outputs])
    ours, copied = np.max(changes, 0)
    return f"{name:13} largest change of an output: onnxfit {ours:.2g}, with OpenCV's resize {copied:.2g}"


def main() -> None:
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
