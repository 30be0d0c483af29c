"""Times the commands that edit a model, on folders of models. The weight files are not needed.

python -m benchmarks.editing FOLDER [FOLDER ...] [--command NAME]

Each model gets a new process, so nothing is remembered from another. A figure is the CPU time of the Python function,
with reading the file and without imports. A refusal is timed too. `unpin` frees the batch, so give it models of fixed
size; without their weight files, so that it does not verify.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import onnx_graphsurgeon  # noqa: F401  (this and z3 are otherwise imported by the first edit that needs them)
import z3  # noqa: F401

import onnxfit
from onnxfit.editing import fitting, simplifying, unpinning  # noqa: F401  (so are these)

COMMANDS: dict[str, Callable[[Path], onnxfit.Conversion]] = {
    "simplify": onnxfit.simplify,
    "unpin": partial(onnxfit.unpin, batch=True),
    "fit": onnxfit.fit,
}
_OUTCOMES = ("changed", "unchanged", "refused")


def timed(command: str, path: Path) -> tuple[float, str]:
    start = time.process_time()
    try:
        outcome = "changed" if COMMANDS[command](path).changes else "unchanged"
    except onnxfit.ConversionError:
        outcome = "refused"
    return time.process_time() - start, outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--command", choices=COMMANDS, action="append")
    arguments = parser.parse_args()
    paths = [path for folder in arguments.folders for path in sorted(folder.glob("*.onnx"))]
    if not paths:
        parser.error("the folders hold no .onnx file")
    # Every process is a fork of this one, which has the imports and has edited nothing.
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for command in arguments.command or COMMANDS:
            seconds, outcomes = zip(*pool.map(partial(timed, command), paths, chunksize=1), strict=True)
            counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in _OUTCOMES)
            longest, slowest = max(zip(seconds, paths, strict=True))
            median = statistics.median(seconds)
            print(f"{command}: {counts}; median {median:.2f} s, at most {longest:.2f} s ({slowest.stem})")


if __name__ == "__main__":
    main()
