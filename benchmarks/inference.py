"""Times `shapeinf.infer` with the load checks, and the whole `onnxfit.check`, beside onnx-shape-inference.

pip install onnx-shape-inference
python -m benchmarks.inference FOLDER [--rounds N]

Each round gives each tool a new process, in which it meets each model once, so nothing is remembered from an
earlier run of the same model. A figure is the least CPU time of the rounds. Imports and reading the file are left
out for all, and for the peer also building its own representation of the graph. Where the peer gives up, only
the time until then counts for it.
"""

from __future__ import annotations

import argparse
import gc
import logging
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import onnx

_WARM_UP = '<ir_version: 10, opset_import: ["": 19]> warm (float[N] x) => (float[N] y) { y = Relu(x) }'


def peer(model: onnx.ModelProto) -> Callable[[], object]:
    import onnx_ir
    from onnx_shape_inference import ShapeInferenceError, infer_symbolic_shapes

    logging.disable()
    graph = onnx_ir.from_proto(model)

    def work() -> None:
        with suppress(ValueError, ShapeInferenceError):
            infer_symbolic_shapes(graph)

    return work


def infer(model: onnx.ModelProto) -> Callable[[], object]:
    import shapeinf
    from shapeinf.loading import load_problems

    return lambda: load_problems(shapeinf.infer(model))


def check(model: onnx.ModelProto) -> Callable[[], object]:
    import numpy.random  # noqa: F401  (otherwise imported by the first model that needs it)
    import z3  # noqa: F401

    import onnxfit

    return lambda: onnxfit.check(model).to_dict()


TOOLS = (peer, infer, check)


def seconds_for_each(tool: Callable[[onnx.ModelProto], Callable[[], object]], paths: list[Path]) -> list[float]:
    tool(onnx.parser.parse_model(_WARM_UP))()
    seconds = []
    for path in paths:
        work = tool(onnx.load(path, load_external_data=False))
        gc.collect()
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.onnx"))
    if not paths:
        parser.error(f"{arguments.folder} holds no .onnx file")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rounds = [[pool.submit(seconds_for_each, t, paths).result() for t in TOOLS] for _ in range(arguments.rounds)]
    peers, infers, checks = (list(map(min, zip(*times, strict=True))) for times in zip(*rounds, strict=True))

    print(f"{'CPU seconds':32}{'peer':>8}{'infer':>8}{'check':>8}")
    rows = zip((path.stem for path in paths), peers, infers, checks, strict=True)
    for name, *seconds in (*rows, ("all", sum(peers), sum(infers), sum(checks))):
        print(f"{name:32}" + "".join(f"{each:8.3f}" for each in seconds))
    print(f"\ninfer with the load checks is {sum(peers) / sum(infers):.1f} times as fast as the peer")
    print(f"check is {sum(peers) / sum(checks):.1f} times as fast, and takes at most {max(checks):.2f} s for a model")


if __name__ == "__main__":
    main()
