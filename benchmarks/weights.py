"""Peak memory and time on models with gigabytes of weights, beside onnx's own inference.

Each command runs in a process of its own, on a file in the page cache. The time is the least CPU time of a few runs.
"bare" is the same graph with its weights in an absent file. Exits 1 if a limit is passed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MOST_MEGABYTES = 250
MOST_TIMES_BARE = 1.5

ONNXFIT = [sys.executable, "-m", "onnxfit"]
_HIDING_RUNTIME = "import runpy, sys; sys.modules['onnxruntime'] = None; runpy.run_module('onnxfit', None, '__main__')"
WITHOUT_RUNTIME = [sys.executable, "-c", _HIDING_RUNTIME]
ONNX = [sys.executable, "-c", "import onnx, sys; onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1]))"]
# By name: where the tensors are, the field that holds their data, and their width.
LAYOUTS = {
    "initializers": ("initializer", "raw_data", 1024),
    "Constant nodes": ("constant", "raw_data", 1024),
    "float_data in a function": ("function", "float_data", 1024),
    "64 KB initializers": ("initializer", "raw_data", 128),
}


def write_chain(path, gigabytes, place, field, width, location=None):
    """A chain of MatMul and Relu nodes. With a location, the weights are external, and their file is not written."""
    import onnx
    from onnx import TensorProto, helper

    from onnxfit.files.wire import header_of

    size = 4 * width * width
    data = header_of(TensorProto.DESCRIPTOR.fields_by_name[field].number, size) + bytes(size)
    count = int(gigabytes * 1e9 / size)
    ends = [helper.make_tensor_value_info(f"x{index}", TensorProto.FLOAT, ["N", width]) for index in (0, count)]
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("local", 1)]
    model = helper.make_model(helper.make_graph([], "chain", ends[:1], ends[1:]), opset_imports=opsets, ir_version=10)
    body, names = model.graph, {"input": ["x0"], "output": [f"x{count}"], "domain": "local"}
    if place == "function":
        model.graph.node.add(op_type="Chain", **names)
        body = model.functions.add(name="Chain", opset_import=opsets, **names)
    for index in range(count):
        if place == "initializer":
            tensor = body.initializer.add()
        else:
            constant = body.node.add(op_type="Constant", output=[f"w{index}"])
            tensor = constant.attribute.add(name="value", type=onnx.AttributeProto.TENSOR).t
        tensor.MergeFrom(TensorProto(name=f"w{index}", dims=[width, width], data_type=TensorProto.FLOAT))
        if location:
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": location, "offset": index * size, "length": size}.items():
                tensor.external_data.add(key=key, value=str(value))
        else:
            tensor.MergeFromString(data)
        body.node.add(op_type="MatMul", input=[f"x{index}", f"w{index}"], output=[f"m{index}"])
        body.node.add(op_type="Relu", input=[f"m{index}"], output=[f"x{index + 1}"])
    onnx.save(model, path)


def build(*arguments):
    """In another process: a child's peak memory starts from that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_chain, *arguments).result()


def measure(command, runs=1):
    """Peak megabytes and CPU seconds."""
    usages = []
    for _ in range(runs):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} ended with status {process.returncode}")
        usages.append(usage)
    unit = 1 if sys.platform == "darwin" else 1024
    return max(each.ru_maxrss for each in usages) * unit / 1e6, min(each.ru_utime + each.ru_stime for each in usages)


def row(model, command, megabytes, seconds, bare=None):
    against = f"{bare:8.2f}{seconds / bare:7.2f}" if bare else ""
    print(f"{model:26}{command:16}{megabytes:8.0f}{seconds:8.2f}{against}", flush=True)
    return megabytes < MOST_MEGABYTES and (not bare or seconds <= MOST_TIMES_BARE * bare)


def reading_rows(name, model, bare, runs):
    for command in ("check", "lint"):
        _, bare_seconds = measure([*ONNXFIT, command, bare], runs)
        yield row(name, command, *measure([*ONNXFIT, command, model], runs), bare_seconds)
    row(name, "onnx inference", *measure([*ONNX, model]))


def writing_rows(name, model):
    output = model.parent / "elsewhere" / model.name
    for command, *options in (["convert", "--opset=21"], ["pin", "--dim=N=1"], ["check"]):
        yield row(name, f"{command} -o", *measure([*ONNXFIT, command, model, *options, "-o", output]))
        shutil.rmtree(output.parent)
    yield half_row(name, model, output)
    shutil.rmtree(output.parent)


def half_row(name, model, output):
    """Without the runs that measure the error, for which onnxruntime holds the whole model."""
    command = [*WITHOUT_RUNTIME, "convert", model, "--dtype=float16", "--unchecked", "-o", output]
    return row(name, "to float16", *measure(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inline", type=float, default=1.5, metavar="GB", help="size of the inline weights")
    parser.add_argument("--external", type=float, default=3, metavar="GB", help="size of the external weights")
    parser.add_argument("--runs", type=int, default=3)
    options, passed = parser.parse_args(), []
    print(f"{'weights':26}{'command':16}{'peak MB':>8}{'CPU s':>8}{'bare s':>8}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        model, bare = Path(folder, "model.onnx"), Path(folder, "bare.onnx")
        for name, layout in LAYOUTS.items():
            build(model, options.inline, *layout)
            build(bare, options.inline, *layout, "absent.data")
            passed += reading_rows(name, model, bare, options.runs)
            if name == "initializers":
                passed += writing_rows(name, model)
        build(model, options.external, *LAYOUTS["initializers"], "model.data")
        with model.with_suffix(".data").open("wb") as weights:
            weights.truncate(int(options.external * 1e9))
        passed += writing_rows("external data", model)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
