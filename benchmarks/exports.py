"""What the default comparison adds to `onnxfit.export`, on real models. It needs transformers, timm and torchvision.

python -m benchmarks.exports [NAME ...]

Each export gets a new process. Times are CPU times without imports or loading; memory is the peak of the process.
"""

from __future__ import annotations

import resource
import sys
import time
import warnings
from multiprocessing import get_context

import torch

import onnxfit
from onnxfit.editing import exporting

IMAGE = {0: "batch", 2: "height", 3: "width"}


class Tensors(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, *keys: str | int) -> None:
        super().__init__()
        self.network, self.keys = network, keys

    def forward(self, *images: torch.Tensor) -> list[torch.Tensor]:
        outputs = self.network(*images)
        return [outputs[key] for key in self.keys]


def build(name: str) -> tuple[torch.nn.Module, tuple, tuple]:
    import timm
    import torchvision
    import transformers as hf

    image = torch.rand(2, 3, 224, 252)
    if name == "ResNet-18":
        return timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True), (image,), (IMAGE,)
    if name == "DINOv2-small":
        return Tensors(hf.AutoModel.from_pretrained("facebook/dinov2-small"), 0), (image,), ((IMAGE,),)
    if name == "DETR":
        detector = hf.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
        return Tensors(detector, "logits", "pred_boxes"), (image,), ((IMAGE,),)
    if name == "Whisper-tiny":
        encoder = hf.AutoModel.from_pretrained("openai/whisper-tiny").encoder
        return Tensors(encoder, 0), (torch.randn(2, 80, 3000),), (({0: "batch"},),)
    frames = (torch.rand(2, 3, 128, 160), torch.rand(2, 3, 128, 160))
    return Tensors(torchvision.models.optical_flow.raft_small(), -1), frames, ((IMAGE, IMAGE),)


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(name: str) -> str:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    module, args, dims = build(name)
    compare, marks = exporting._compared, []

    def timed(*arguments: object) -> object:
        marks.append((time.process_time(), peak_gib()))
        result = compare(*arguments)
        marks.append((time.process_time(), peak_gib()))
        return result

    exporting._compared = timed
    started = time.process_time()
    changes = onnxfit.export(module.eval(), args, dynamic_shapes=dims).changes
    (before, memory_before), (after, memory_after) = marks
    alone, guards = time.process_time() - started - (after - before), sum(one.after == "guarded" for one in changes)
    notes = "".join(f"\n  {note}" for change in changes for note in change.notes)
    return (
        f"{name:13} export {alone:5.1f} s, comparison {after - before:5.1f} s ({(after - before) / alone:.0%}), "
        f"{memory_before:.1f} -> {memory_after:.1f} GiB, {guards} guards{notes}"
    )


def main() -> None:
    for name in sys.argv[1:] or ("ResNet-18", "DINOv2-small", "DETR", "Whisper-tiny", "RAFT"):
        with get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, (name,)), flush=True)


if __name__ == "__main__":
    main()
