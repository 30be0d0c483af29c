"""Hold the table of CUDA kernels against real onnxruntime-gpu wheels, on Linux with no GPU.

    python -m tools.cuda_placement 1.24 1.26 1.32

Each release is installed into a folder of its own, and started over stub libraries. That shows where onnxruntime places
a node, and whether its kernel accepts the input. It shows NO VALUES, since no GPU code runs: `make gpu-check` does.
The exit status is 1 if a release departs from the table.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from onnx import defs

from converter.graph.opset_range import OLDEST_OPSET
from converter.target import Effect
from converter.targets.cuda import KERNELS
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.devices import Device, start
from onnxfit.running.sessions import Providers, Session, import_onnxruntime, installed_release
from tools.cuda_stubs import build_stubs
from tools.single_nodes import SamplingNode, missing_kernel, one_node

_DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "int32", "int64", "bool")
_ONNX_NAMES = {"float32": "float", "float64": "double"}
_TAKEN, _LEFT, _FAILS = "taken", "not taken", "taken, and then fails"


def forms() -> Iterator[SamplingNode]:
    """Each version of each operator on each type, and then the ranks and the modes."""
    for schema in defs.get_all_schemas_with_history():
        oldest = 9 if schema.name == "Upsample" else OLDEST_OPSET
        if schema.name in KERNELS.by_operator and schema.since_version >= oldest and not schema.deprecated:
            allowed = schema.type_constraints[0].allowed_type_strs
            dtypes = (dtype for dtype in _DTYPES if f"tensor({_ONNX_NAMES.get(dtype, dtype)})" in allowed)
            yield from (SamplingNode(schema.name, schema.since_version, dtype, 4) for dtype in dtypes)
    for operator, rank in product(("Resize", "Pad"), range(1, 10)):
        yield SamplingNode(operator, 18, "float32", rank)
    for mode, antialias in product(("linear", "cubic"), (False, True)):
        yield SamplingNode("Resize", 18, "float32", 4, mode, antialias)
    yield SamplingNode("GridSample", 20, "float32", 5)
    yield SamplingNode("Pad", 19, "float32", 4, "wrap")


def observed(form: SamplingNode, providers: Providers) -> str:
    model = one_node(form)
    model.graph.node[0].name = "judged"
    try:
        session = Session(ModelFile(model), providers=providers)
    except RefusedError:
        return _LEFT  # and the CPU has no kernel either
    if ("judged", Device.CUDA.provider) not in session.assignment():
        return _LEFT
    shapes = {fed.name: [dim.dim_value for dim in fed.type.tensor_type.shape.dim] for fed in model.graph.input}
    try:
        if form.dtype != "bfloat16":  # which cannot be fed from numpy
            session.run({name: np.zeros(shape, form.dtype) for name, shape in shapes.items()})
    except RefusedError:
        return _FAILS
    return _TAKEN


def measure() -> int:
    """In a process that has one release and its stubs on its paths."""
    providers, counts, departures = start(Device.CUDA), Counter[str](), []
    kernels = replace(KERNELS, release=installed_release())
    for form in forms():
        limitation, outcome = missing_kernel(form, kernels), observed(form, providers)
        counts[outcome] += 1
        if outcome != (_TAKEN if limitation is None else _FAILS if limitation.effect is Effect.FAILS else _LEFT):
            departures.append(f"  {form}: {outcome}")
    summary = "; ".join(f"{count} {outcome}" for outcome, count in counts.items())
    print(
        f"{import_onnxruntime().__version__}: {summary}. {len(departures)} depart from the table.",
        *departures,
        sep="\n",
    )
    return int(bool(departures))


def measure_release(release: str, folder: Path) -> int:
    if not (folder / "onnxruntime").is_dir():
        options = ["--quiet", "--no-deps", "--no-compile", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, f"onnxruntime-gpu=={release}.*"], check=True)
    build_stubs(folder / "onnxruntime", folder / "stubs")
    paths = {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder / "stubs")}
    code = "from tools.cuda_placement import measure; raise SystemExit(measure())"
    return subprocess.run([sys.executable, "-c", code], env=os.environ | paths, check=False).returncode


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("releases", nargs="+", metavar="RELEASE", help="such as 1.26")
    options.add_argument("--folder", type=Path, default=Path("build/onnxruntime-gpu"), help="where they are installed")
    chosen = options.parse_args()
    statuses = [measure_release(release, chosen.folder.resolve() / release) for release in chosen.releases]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
