"""The main job: convert a model that onnxruntime cannot load, see which sizes it accepts, and run it.

Usage: python convert_check_run.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

# A small encoder and decoder, as PyTorch's exporter leaves one that uses nearest-exact.
NETWORK = """
<ir_version: 8, opset_import: ["": 17, "org.pytorch.aten": 1]>
segmenter (float[batch, 3, height, width] image) => (float[batch, 11, height, width] mask)
<float[2] scales = {4, 4}> {
    [down1] half = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, w1)
    [down2] quarter = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (half, w2)
    [up] full = org.pytorch.aten.ATen <operator = "_upsample_nearest_exact2d"> (quarter, "", scales)
    [skip] mask = Concat <axis = 1> (image, full)
}
"""


def onnxfit(arguments, folder, status=0):
    print(f"\n$ onnxfit {arguments}", flush=True)
    done = subprocess.run([sys.executable, "-m", "onnxfit", *arguments.split()], cwd=folder, check=False)
    if done.returncode != status:
        sys.exit(f"expected exit status {status}, got {done.returncode}")


def main(folder):
    model, rng = onnx.parser.parse_model(NETWORK), np.random.default_rng(0)
    for name, shape in (("w1", (8, 3, 3, 3)), ("w2", (8, 8, 3, 3))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random(shape, np.float32), name))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "exported.onnx")

    onnxfit("convert exported.onnx -o model.onnx", folder)
    onnxfit("check model.onnx", folder)
    onnxfit("run model.onnx --shape 1x3x250x256", folder, status=1)
    onnxfit("run model.onnx --shape 1x3x252x256", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
