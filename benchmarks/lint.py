"""How lint's time grows with a model's size. Every tenth node has a finding that --fix can mend."""

import argparse
import tempfile
import time
from pathlib import Path

import onnx
from click.testing import CliRunner

from onnxfit.cli import main

HEADER = """<ir_version: 10, opset_import: ["": 20]>
chain (float[N,1,H,W] x0, float[N,8,8,2] grid) => (float[N,1,8,8] x{last}) <float[4] scales = {{1, 1, 2, 2}}>"""
BLOCK = [
    'GridSample <mode="linear"> ({}, grid)',
    "Resize ({}, , scales)",
    "MaxPool <kernel_shape=[2,2], strides=[2,2], ceil_mode=1> ({})",
    *["Relu ({})"] * 7,
]


def chain(count):
    nodes = (f"x{index + 1} = {BLOCK[index % len(BLOCK)].format(f'x{index}')}" for index in range(count))
    return onnx.parser.parse_model(f"{HEADER.format(last=count)} {{ {' '.join(nodes)} }}")


def cpu_seconds(path, *options):
    start = time.process_time()
    result = CliRunner().invoke(main, ["lint", str(path), *options], catch_exceptions=False)
    assert result.exit_code < 2, result.output
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[1000, 10_000, 100_000])
    runs = [(), ("--target", "tensorrt", "--device", "webgpu"), ("--target", "tensorrt", "--diff")]
    print("CPU seconds:", *(" ".join(("lint", *options)) for options in runs), sep=" | ")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chain.onnx")
        onnx.save(chain(10), path)
        cpu_seconds(path, *runs[-1])  # imports are not timed
        for count in parser.parse_args().nodes:
            onnx.save(chain(count), path)
            print(f"{count} nodes", *(f"{cpu_seconds(path, *options):.2f}" for options in runs), sep=" | ", flush=True)
