"""What `verify` says of TorchScript exports of ten architectures. It needs transformers and scipy.

python -m benchmarks.architectures [NAME ...]

Each is a tiny configuration with random weights, exported at opset 17 and batch 2 with all lengths dynamic.
"""

from __future__ import annotations

import io
import sys
import time
import warnings
from collections.abc import Callable

import onnx
import torch
import transformers as hf

import onnxfit

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
DETR = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
STAGES = {"depths": [1] * 4, "hidden_sizes": [8, 16, 32, 64]}


def backbone(first: int) -> hf.ResNetConfig:
    return hf.ResNetConfig(embedding_size=8, out_indices=list(range(first, 5)), **STAGES)


def swin() -> hf.SwinConfig:
    return hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4])


def image() -> tuple[torch.Tensor, dict[int, str]]:
    return torch.rand(2, 3, 64, 96), {0: "batch", 2: "height", 3: "width"}


def tokens(length: int) -> tuple[torch.Tensor, dict[int, str]]:
    return torch.randint(3, 100, (2, length)), {0: "batch", 1: "sequence"}


ARCHITECTURES: dict[str, Callable[[], tuple]] = {
    "Mask2Former": lambda: (
        hf.Mask2FormerConfig(
            backbone_config=swin(), feature_size=32, mask_feature_size=32, hidden_dim=32, encoder_layers=1,
            decoder_layers=2, encoder_feedforward_dim=32, dim_feedforward=32, num_queries=5,
        ),
        *image(),
    ),
    "Deformable DETR": lambda: (hf.DeformableDetrConfig(backbone_config=backbone(2), num_queries=5, **DETR), *image()),
    "FocalNet": lambda: (hf.FocalNetConfig(embed_dim=8, depths=[1, 1], hidden_sizes=[8, 16]), *image()),
    "SwinV2": lambda: (hf.Swinv2Config(embed_dim=8, depths=[1], num_heads=[2], window_size=4), *image()),
    "Funnel": lambda: (
        hf.FunnelConfig(vocab_size=100, block_sizes=[1, 1], d_model=32, n_head=2, d_head=16, d_inner=32,
                        architectures=["FunnelModel"]),
        *tokens(12),
    ),
    "Longformer": lambda: (hf.LongformerConfig(vocab_size=100, attention_window=8, **SMALL), *tokens(20)),
    "ConvNeXt": lambda: (hf.ConvNextConfig(**STAGES), *image()),
    "DETR": lambda: (hf.DetrConfig(backbone_config=backbone(1), num_queries=5, **DETR), *image()),
    "SegFormer": lambda: (hf.SegformerConfig(num_attention_heads=[1, 1, 2, 2], **STAGES), *image()),
    "HuBERT": lambda: (
        hf.HubertConfig(conv_dim=[16] * 7, **SMALL), torch.randn(2, 4000), {0: "batch", 1: "samples"}
    ),
}  # fmt: skip


class MainOutput(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = self.network(x)
        return outputs.get("last_hidden_state", outputs[0])


def main() -> None:
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ARCHITECTURES:
        torch.manual_seed(0)
        config, example, axes = ARCHITECTURES[name]()
        module, file = MainOutput(hf.AutoModel.from_config(config)).eval(), io.BytesIO()
        options = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "opset_version": 17, "dynamo": False}
        torch.onnx.export(module, (example,), file, **options)
        started = time.process_time()
        found = onnxfit.verify(onnx.load_from_string(file.getvalue()), module, example)
        seconds = time.process_time() - started
        print(f"{name:16} {found.verdict:9} {len(found.runs):3} runs {seconds:5.1f} s  {found.wrong_when or ''}")


if __name__ == "__main__":
    main()
