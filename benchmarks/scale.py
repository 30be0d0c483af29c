"""How the time and memory of each command grow when a graph has ten times the nodes.

python -m benchmarks.scale [--nodes N] [--graphs NAME ...] [--commands NAME ...]

Each command runs in a new process, from reading the file to printing its JSON report. Time is CPU time, and memory
is the rise of the peak resident size. A tiny model goes first, so neither includes imports. Needs Linux or macOS.
"""

from __future__ import annotations

import argparse
import io
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

COMMANDS = ("check", "lint", "convert", "simplify", "unpin")
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_HEADER = """
    <ir_version: 10, opset_import: ["": 19, "org.pytorch.aten": 1]>
    scale (float[N,2,H,W] x0, float[N,H,W,2] grid) => (float[N,?,H,W] y)
    <float[2,2,1,1] weights = {1, 0, 0, 1}, int64[2] flat = {0, -1}, int64[4] pads = {1, 1, 1, 1},
     float[4] doubled = {1, 1, 2, 2}, int64 zero = {0}, bool no = {0}>
"""


def chain(nodes: int) -> Iterator[str]:
    """Each node reads the one before, so the graph is as deep as it is large."""
    for i in range(nodes // 5):
        yield f"a{i} = Conv(x{i}, weights)"
        yield f"b{i} = Relu(a{i})"
        yield f"s{i} = Shape(b{i})"
        yield f"c{i} = Reshape(b{i}, flat)"
        yield f"x{i + 1} = Reshape(c{i}, s{i})"
    yield f"y = Identity(x{nodes // 5})"


def backward_chain(nodes: int) -> Iterator[str]:
    """The chain, stored last node first."""
    return reversed(list(chain(nodes)))


def wide(nodes: int) -> Iterator[str]:
    """Branches that all read the input and meet in one node."""
    for i in range(nodes // 2):
        yield f"a{i} = Conv(x0, weights)"
        yield f"b{i} = Relu(a{i})"
    yield f"y = Concat<axis=1>({', '.join(f'b{i}' for i in range(nodes // 2))})"


def residual(nodes: int) -> Iterator[str]:
    """Blocks that each have their own weights and numbers, with a pool, an attention and a gate."""
    for i in range(nodes // 16):
        yield f"w{i} = Constant<value = float[2,2,1,1] {{1, 0, 0, {i}}}>()"
        yield f"k{i} = Constant<value = float {{{0.3001 + i * 1e-6}}}>()"
        yield f"a{i} = Conv(x{i}, w{i})"
        yield f"b{i} = Sigmoid(a{i})"
        yield f"c{i} = Mul(a{i}, b{i})"
        yield f"d{i} = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c{i})"
        yield f"e{i} = Mul(d{i}, k{i})"
        yield f"f{i} = Transpose<perm=[0,1,3,2]>(e{i})"
        yield f"g{i} = MatMul(e{i}, f{i})"
        yield f"h{i} = Softmax(g{i})"
        yield f"i{i} = MatMul(h{i}, e{i})"
        yield f"j{i} = Concat<axis=1>(i{i}, e{i})"
        yield f"l{i}, m{i} = Split<axis=1, num_outputs=2>(j{i})"
        yield f"n{i} = GlobalAveragePool(l{i})"
        yield f"o{i} = Mul(m{i}, n{i})"
        yield f"x{i + 1} = Add(o{i}, x{i})"
    yield f"y = Identity(x{nodes // 16})"


def sampling(nodes: int) -> Iterator[str]:
    """A chain in which one node in ten samples: three ATen nodes to convert for each Resize."""
    for i in range(nodes // 40):
        yield f"s{i} = Shape<start=2>(x{i})"
        yield f'a{i} = Resize<mode="linear">(x{i}, "", doubled)'
        yield f"b{i} = org.pytorch.aten.reflection_pad2d(a{i}, pads)"
        yield f"c{i} = org.pytorch.aten.upsample_bilinear2d(b{i}, s{i}, no)"
        yield f"d{i}_0 = org.pytorch.aten.grid_sampler_2d(c{i}, grid, zero, zero, no)"
        yield from (f"d{i}_{step + 1} = Relu(d{i}_{step})" for step in range(34))
        yield f"x{i + 1} = Add(d{i}_34, x{i})"
    yield f"y = Identity(x{nodes // 40})"


GRAPHS = {each.__name__: each for each in (chain, backward_chain, wide, residual, sampling)}


def write(graph: str, nodes: int, path: Path, is_fixed: bool = False) -> None:
    header = _HEADER.replace("N,", "1,").replace("H,W", "8,12") if is_fixed else _HEADER
    onnx.save(onnx.parser.parse_model(f"{header} {{ {' '.join(GRAPHS[graph](nodes))} }}"), path)


def run(command: str, path: Path) -> None:
    from onnxfit.cli import main

    output = ["-o", str(path.with_suffix(".out.onnx"))] if command not in ("check", "lint") else []
    if command == "unpin":  # from fixed sizes, and with no runtime, so that it does not verify
        sys.modules["onnxruntime"] = None  # type: ignore[assignment]
        output += ["--shape", "x0=N,2,H,W", "--shape", "grid=N,H,W,2"]
    with redirect_stdout(io.StringIO()) as report, redirect_stderr(io.StringIO()) as errors, suppress(SystemExit):
        main([command, str(path), *output, "--format", "json"], standalone_mode=False)
    if not report.getvalue():
        raise RuntimeError(f"{command} gave no report for {path.name}: {errors.getvalue()}")


def cost(command: str, tiny: Path, path: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    run(command, tiny)
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    run(command, path)
    return time.process_time() - seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) * _RSS_UNIT / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=10_000, help="the size of the smaller graphs")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    arguments = parser.parse_args()
    print(f"From {arguments.nodes:,} to {10 * arguments.nodes:,} nodes")
    print(f"{'':26}{'seconds':>16}{'growth':>8}{'megabytes':>16}{'growth':>8}")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for graph in arguments.graphs:
            sizes = (40, arguments.nodes, 10 * arguments.nodes)
            tiny, *paths = (Path(folder, f"{graph}_{nodes}.onnx") for nodes in sizes)
            for command in arguments.commands:
                if command == "unpin" and graph == "sampling":
                    continue  # its ATen nodes would have to be converted first
                for nodes, path in zip(sizes, (tiny, *paths), strict=True):
                    pool.submit(write, graph, nodes, path, command == "unpin").result()
                costs = zip(*(pool.submit(cost, command, tiny, path).result() for path in paths), strict=True)
                figures = "".join(f"{small:8.1f}{large:8.1f}{large / max(small, 0.01):8.1f}" for small, large in costs)
                print(f"{graph:16}{command:10}{figures}", flush=True)


if __name__ == "__main__":
    main()
