"""Times whole commands on one model, imports included, beside `python -c "import onnx"`.

python -m benchmarks.startup MODEL [--rounds N]

The commands take turns, and a figure is the least CPU time of the rounds. Bytecode is cached, as after an install.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def cpu_seconds(arguments: list[str], cache: str) -> float:
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="one in which check and lint find no error")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    model = str(arguments.model)
    commands = {
        "import onnx": ["-c", "import onnx"],
        "onnxfit check": ["-m", "onnxfit", "check", model],
        "onnxfit check --format json": ["-m", "onnxfit", "check", model, "--format", "json"],
        "onnxfit.check": ["-c", "import sys, onnxfit; onnxfit.check(sys.argv[1])", model],
        "onnxfit lint": ["-m", "onnxfit", "lint", model],
    }
    with tempfile.TemporaryDirectory() as cache:  # the first round fills it
        rounds = [[cpu_seconds(command, cache) for command in commands.values()] for _ in range(arguments.rounds + 1)]
    least = [min(times) for times in zip(*rounds[1:], strict=True)]
    for name, seconds in zip(commands, least, strict=True):
        print(f"{name:32}{seconds:8.3f} s{seconds / least[0]:8.2f}")


if __name__ == "__main__":
    main()
