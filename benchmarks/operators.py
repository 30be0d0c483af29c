"""Exports the samples with which PyTorch tests its operators that move, pad, pool or resample, and counts the outcomes.

python -m benchmarks.operators [--samples N] [--seed N] [--only TEXT]
"""

from __future__ import annotations

import argparse
import logging
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
from onnx import ModelProto
from onnxscript._framework_apis import torch_2_11
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import onnxfit

FAMILIES = (
    *("avg_pool", "max_pool", "max_unpool", "conv1d", "conv2d", "conv3d", "conv_transpose", "local_response_norm"),
    *("interpolate", "upsample", "grid_sample", "functional.pad", "shuffle", "unfold", "as_strided", "roll", "rot90"),
    *("stft", "rfft"),
)
# These draw lots, read memory outside their input, or test a gradient.
LEFT_OUT = ("fractional", "partial_views", "grad")
OUTCOMES = ("right", "refused", "wrong")


class SampleModule(torch.nn.Module):
    """Takes the sample's tensors as inputs, and keeps its other arguments."""

    def __init__(self, operator: Callable[..., Any], sample: Any) -> None:
        super().__init__()
        self.operator, self.call = operator, ((sample.input, *sample.args), sample.kwargs)

    def example(self) -> tuple[torch.Tensor, ...]:
        return tuple(leaf.clone() for leaf in tree_leaves(self.call) if isinstance(leaf, torch.Tensor))

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        remaining = list(inputs)
        args, kwargs = tree_map_only(torch.Tensor, lambda _: remaining.pop(0), self.call)
        outputs = tree_leaves(self.operator(*args, **kwargs))
        return [torch.view_as_real(output) if output.is_complex() else output for output in outputs]


def modules(count: int, seed: int, only: str) -> Iterator[tuple[str, SampleModule]]:
    for info in op_db:
        name = info.full_name
        is_wanted = only in name and any(part in name for part in FAMILIES) and not any(p in name for p in LEFT_OUT)
        if is_wanted and info.supports_dtype(torch.float32, "cpu"):
            samples = [SampleModule(info.op, sample).eval() for sample in info.sample_inputs("cpu", torch.float32)]
            usable = [module for module in samples if all(x.numel() and not x.is_complex() for x in module.example())]
            yield from ((name, module) for module in random.Random(seed).sample(usable, min(count, len(usable))))


def by_onnxfit(module: SampleModule, names: list[str]) -> ModelProto:
    return onnxfit.export(module, module.example(), input_names=names).model


def by_pytorch(module: SampleModule, names: list[str]) -> Any:
    program: Any = torch.onnx.export(module, module.example(), input_names=names, verbose=False)
    return program.model_proto


def outcome(export: Callable[[SampleModule, list[str]], ModelProto], module: SampleModule) -> str:
    feeds = {f"input{place}": x.numpy() for place, x in enumerate(module.example())}
    try:
        model = export(module, list(feeds))
    except (onnxfit.ConversionError, torch.onnx.OnnxExporterError):
        return "refused"
    wanted = module(*module.example())
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        found = session.run(None, {value.name: feeds[value.name] for value in session.get_inputs()})
        for ours, theirs in zip(found, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-3, atol=1e-2, strict=True)
    except Exception:  # onnxruntime's errors have no common base
        return "wrong"
    return "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3, help="of each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="part of an operator's name")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    onnxruntime.set_default_logger_severity(4)
    exporters = {"onnxfit.export": by_onnxfit, "torch.onnx.export": by_pytorch}
    counts, operators = Counter[tuple[str, str]](), set()
    # The exporter would collect its operators anew for each sample, which takes longer than the export.
    with patch.object(torch_2_11, "get_torchlib_ops", cache(torch_2_11.get_torchlib_ops)):
        for name, module in modules(args.samples, args.seed, args.only):
            operators.add(name)
            for exporter, export in exporters.items():
                counts[exporter, result := outcome(export, module)] += 1
                if result != "right":
                    print(f"{exporter}: {result}: {name}", flush=True)
    print(f"{len(operators)} operators")
    for exporter in exporters:
        print(f"{exporter}: {', '.join(f'{counts[exporter, result]} {result}' for result in OUTCOMES)}")


if __name__ == "__main__":
    main()
