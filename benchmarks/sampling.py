"""Time what onnxfit writes for a call, beside PyTorch's exporter and eager PyTorch, on one thread.

Where the exporter's float32 model is right, it is the one to match. Elsewhere eager PyTorch is.
"""

import logging
import os
import statistics
import time
import warnings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
import torch
import torch.nn.functional as F

import onnxfit

REPEATS = 25
PHOTO, VOLUME = {"input": (1, 3, 1080, 1920)}, {"input": (1, 8, 32, 64, 64), "grid": (1, 32, 64, 64, 3)}
SMOOTH = {"size": (224, 224), "mode": "bicubic", "antialias": True}
LARGE, SMALL, FEATURES = {"input": (1, 3, 3000, 4000)}, {"input": (1, 3, 480, 640)}, {"input": (1, 64, 224, 224)}
AREA, ENLARGED = {"size": (224, 224), "mode": "area"}, {"size": (800, 1066), "mode": "bilinear"}
# On axes this long, float32 coordinates alone move noise by a few 1e-4.
TOLERANCE = {"float32": 1e-3, "float16": 4e-3, "uint8": 0}
CASES = [
    ("nearest, 1x256x80x80 by 2", "interpolate", {"input": (1, 256, 80, 80)}, {"scale_factor": 2}, None),
    ("nearest, 1x64x224x224 to 256x256", "interpolate", FEATURES, {"size": (256, 256)}, None),
    ("the same to 448x449", "interpolate", FEATURES, {"size": (448, 449)}, None),
    (
        "bilinear, 1x32x360x360 by 0.7",
        "interpolate",
        {"input": (1, 32, 360, 360)},
        {"scale_factor": 0.7, "mode": "bilinear"},
        None,
    ),
    ("area, 1x3x1080x1920 to 224x224", "interpolate", PHOTO, AREA, None),
    ("bicubic antialias, the same sizes", "interpolate", PHOTO, SMOOTH, None),
    ("the same at opset 17", "interpolate", PHOTO, SMOOTH, 17),
    ("grid_sample, 1x8x32x64x64", "grid_sample", VOLUME, {"align_corners": False}, None),
    ("the same at opset 19", "grid_sample", VOLUME, {"align_corners": False}, 19),
    ("lanczos, 1x3x1080x1920 to 224x224", "interpolate", PHOTO, SMOOTH | {"mode": "lanczos"}, None),
    ("uint8 bicubic antialias, the same sizes", "interpolate", PHOTO, SMOOTH, None, "uint8"),
    ("uint8 lanczos, the same sizes", "interpolate", PHOTO, SMOOTH | {"mode": "lanczos"}, None, "uint8"),
    ("uint8 bilinear, the same sizes", "interpolate", PHOTO, {"size": (224, 224), "mode": "bilinear"}, None, "uint8"),
    ("uint8 nearest, the same sizes", "interpolate", PHOTO, {"size": (224, 224)}, None, "uint8"),
    ("uint8 bicubic antialias, 1x3x3000x4000 to 224x224", "interpolate", LARGE, SMOOTH, None, "uint8"),
    ("uint8 bilinear, 1x3x480x640 to 800x1066", "interpolate", SMALL, ENLARGED, None, "uint8"),
    ("float16 nearest, 1x64x224x224 to 256x256", "interpolate", FEATURES, {"size": (256, 256)}, None, "float16"),
    ("float16 bilinear, 1x3x480x640 to 800x1066", "interpolate", SMALL, ENLARGED, None, "float16"),
    ("float16 area, 1x3x1080x1920 to 224x224", "interpolate", PHOTO, AREA, None, "float16"),
]


class Call(torch.nn.Module):
    def __init__(self, op, arguments):
        super().__init__()
        self.function, self.arguments = getattr(F, op), arguments

    def forward(self, *tensors):
        return self.function(*tensors, **self.arguments)


def runner(model, arrays):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feeds = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    return lambda: session.run(None, feeds)[0]


def matches(got, wanted):
    return got.shape == wanted.shape and np.allclose(got, wanted, rtol=0, atol=TOLERANCE[wanted.dtype.name])


def milliseconds(functions):
    """Median CPU times. The functions take turns, so that a busy moment slows them alike."""
    times = [[] for _ in functions]
    for _ in range(REPEATS):
        for function, own in zip(functions, times, strict=True):
            start = time.process_time()
            function()
            own.append(1000 * (time.process_time() - start))
    return list(map(statistics.median, times))


def measure(label, op, shapes, arguments, opset, dtype="float32"):
    low, high = (0, 256) if dtype == "uint8" else (-1, 1)
    arrays = [np.random.default_rng(0).uniform(low, high, shape).astype(dtype) for shape in shapes.values()]
    module, tensors = Call(op, arguments).eval(), tuple(map(torch.from_numpy, arrays))
    wanted = module(*tensors).numpy()
    dynamic = {name: [*shape[:2], *(f"{name}{n}" for n in range(len(shape) - 2))] for name, shape in shapes.items()}
    declared = (shapes, shapes | {"input": dynamic["input"]})
    ours = [runner(onnxfit.make(op, inputs, dtype=dtype, opset=opset, **arguments), arrays) for inputs in declared]
    assert all(matches(each(), wanted) for each in ours), label
    peer, rival = "eager", lambda: module(*tensors)
    if opset is None and dtype == "float32" and arguments.get("mode") != "lanczos":
        exported = runner(torch.onnx.export(module, tensors, verbose=False).model_proto, arrays)
        if matches(exported(), wanted):
            peer, rival = "exporter", exported
    *own, theirs = milliseconds([*ours, rival])
    ratios = " | ".join(f"{each:.1f} ms, {each / theirs:.2f}" for each in own)
    print(f"| {label} | {peer}, {theirs:.1f} ms | {ratios} |", flush=True)


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| Call | Against | Static: time, ratio | Dynamic: time, ratio |\n|---|---|---|---|")
    for case in CASES:
        measure(*case)


if __name__ == "__main__":
    main()
