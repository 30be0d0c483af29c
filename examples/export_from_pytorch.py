"""Export a module whose pooling PyTorch's own exporter freezes at the traced size, and verify it."""

import sys
from pathlib import Path

import torch
from torch import nn

import onnxfit

network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(4), nn.Upsample(scale_factor=2)).eval()

conversion = onnxfit.export(
    network,
    (torch.rand(1, 3, 34, 34),),
    Path(sys.argv[1] if sys.argv[1:] else ".") / "pooled.onnx",
    dynamic_shapes=({2: "height", 3: "width"},),
)
for change in conversion.changes:
    print(change.before, "->", change.after)
print("against PyTorch:", conversion.verify().verdict)
