"""Gives onnxfit and the tools that people use today the same jobs, and prints a table for each job.

pip install onnxslim onnxsim onnx-shape-inference
python -m benchmarks.peers export
python -m benchmarks.peers shapes FOLDER      # dynamic models, with their weights
python -m benchmarks.peers simplify FOLDER    # dynamic models, with their weights
python -m benchmarks.peers batch FOLDER       # models with a fixed batch, with their weights

Each tool runs with its default settings, except that symbolic_shape_infer may merge dims, without which it often stops.
"""

import argparse
import contextlib
import io
import logging
import os
import re
import tempfile
import time
import warnings
from collections import Counter
from copy import deepcopy
from functools import partial
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime as ort

import onnxfit
from shapeinf.graph.nodes import nested_graphs, nested_nodes
from shapeinf.input_names import fed_inputs

RIGHT, FAILS, WRONG = "Right", "Fails with an error", "Wrong, with no error"


def run(model, arrays):
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {entry.name: array for entry, array in zip(session.get_inputs(), arrays, strict=True)})


def quietly(work, *arguments):
    """None if the tool gives up."""
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        return work(*arguments)
    return None


def outcome(got, wanted):
    if got is None:
        return FAILS
    pairs = zip(got, wanted, strict=True)
    return RIGHT if all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-4) for a, b in pairs) else WRONG


def print_table(columns, rows):
    for row in [["Tool", *columns], ["---"] * (len(columns) + 1), *rows]:
        print(f"| {' | '.join(map(str, row))} |")


def print_outcomes(counts):
    columns = [RIGHT, FAILS, WRONG]
    print_table(columns, [[tool, *(count[column] for column in columns)] for tool, count in counts.items()])


def export(_):
    """One call of interpolate, grid_sample, pad or affine_grid at a time, against eager PyTorch."""
    import torch

    from benchmarks.sampling import Call
    from tools.mode_cases import mode_cases

    def legacy(module, tensors):
        torch.onnx.export(module, tensors, file := io.BytesIO(), dynamo=False)
        return onnx.load_from_string(file.getvalue())

    tools = {
        "`torch.onnx.export`": lambda module, tensors: torch.onnx.export(module, tensors, verbose=False).model_proto,
        "the same with `dynamo=False`": legacy,
        "`onnxfit.export`": lambda module, tensors: onnxfit.export(module, tensors).model,
    }
    counts = {tool: Counter() for tool in tools}
    for case in mode_cases()[::2]:
        arrays = list(case.feeds().values())
        module, tensors = Call(case.function, case.arguments).eval(), tuple(map(torch.from_numpy, arrays))
        if case.dtype == "float32":
            wanted = [module(*tensors).numpy()]
            for tool, exporter in tools.items():
                model = quietly(exporter, module, tensors)
                counts[tool][outcome(model and quietly(run, model, arrays), wanted)] += 1
    print_outcomes(counts)


def shapes(models):
    """The dims of the main graph's tensors that a tool gives as a number, or as a formula of the input dims."""
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    tools = {
        "`onnx.shape_inference`": lambda model: onnx.shape_inference.infer_shapes(model, data_prop=True),
        "onnxruntime's `symbolic_shape_infer`": partial(SymbolicShapeInference.infer_shapes, auto_merge=True),
        "onnx-shape-inference": lambda model: onnx_ir.to_proto(infer_symbolic_shapes(onnx_ir.from_proto(model))),
    }
    resolved, given_up, total = Counter(), Counter(), 0
    for model in map(undeclared, models):
        report = onnxfit.check(model).to_dict()
        names = {dim for shape in report["inputs"].values() for dim in shape if isinstance(dim, str)}
        for name, definition in report["definitions"].items():
            names |= {name} if follows_from(definition, names) else set()
        tensors = {name: tensor["shape"] or [] for name, tensor in report["tensors"].items()}
        total += sum(map(len, tensors.values()))
        resolved["onnxfit"] += sum(follows_from(dim, names) for shape in tensors.values() for dim in shape)
        for tool, infer in tools.items():
            if (result := quietly(infer, deepcopy(model))) is None:
                given_up[tool] += 1
                continue
            declared = {value.name: value for value in (*result.graph.value_info, *result.graph.output)}
            dims = [dim for name in declared.keys() & tensors.keys() for dim in dims_of(declared[name])]
            resolved[tool] += sum(dim.HasField("dim_value") or follows_from(dim.dim_param, names) for dim in dims)
    rows = [[tool, f"{resolved[tool] / total:.0%}", given_up[tool]] for tool in (*tools, "onnxfit")]
    print_table([f"Of {total:,} dims", f"Gives up, of {len(models)} models"], rows)


def dims_of(value):
    return value.type.tensor_type.shape.dim


def undeclared(model):
    """With plain names for the input dims, and without the shapes that the exporter stored."""
    model, names = deepcopy(model), {}
    for value in fed_inputs(model.graph):
        for axis, dim in enumerate(dims_of(value)):
            if dim.dim_value < 1:
                key = dim.dim_param if dim.dim_param.strip("?") else (value.name, axis)
                dim.dim_param = names.setdefault(key, f"input_dim{len(names)}")
    for graph in nested_graphs(model.graph):
        graph.ClearField("value_info")
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def follows_from(dim, names):
    variables = re.findall(r"\b[A-Za-z_]\w*\b(?!\()", str(dim))
    return dim not in (None, "") and {*variables} <= names | {"if", "else", "and", "or", "not"}


def simplify(models):
    import onnx_graphsurgeon  # noqa: F401  (otherwise imported by the first model that needs it)
    import onnxsim
    import onnxslim

    tools = {
        "as exported": lambda model: model,
        "onnxslim": onnxslim.slim,
        "onnxsim": lambda model: onnxsim.simplify(model)[0],
        "`onnxfit.simplify`": lambda model: onnxfit.simplify(model).model,
    }
    rows = []
    for tool, work in tools.items():
        quietly(work, deepcopy(models[0]))  # for what it imports late
        nodes = size_nodes = seconds = 0
        for model in map(deepcopy, models):
            start = time.process_time()
            result = quietly(work, model) or model
            seconds += time.process_time() - start
            nodes += sum(node.op_type != "Constant" for node in nested_nodes(result.graph.node))
            size_nodes += size_node_count(result)
        rows.append([tool, f"{nodes:,}", f"{size_nodes:,}", f"{seconds:.1f} s"])
    print_table(["Nodes", "Nodes that only compute sizes", "CPU time"], rows)


def size_node_count(model):
    """Those that the inputs reach only through a Shape or a Size."""
    from_values, from_sizes, count = {value.name for value in fed_inputs(model.graph)}, set(), 0
    for node in nested_nodes(model.graph.node):
        if node.op_type in ("If", "Loop", "Scan"):
            from_values.update(node.output, (value.name for held in node.attribute for value in held.g.input))
        elif node.op_type not in ("Shape", "Size") and not from_values.isdisjoint(node.input):
            from_values.update(node.output)
        elif node.op_type in ("Shape", "Size") or not from_sizes.isdisjoint(node.input):
            from_sizes.update(node.output)
            count += 1
    return count


def batch(models):
    """Three times the exported batch, against the fixed model run three times."""
    import onnxsim
    import onnxslim

    def renamed(model, _):
        for value in (*fed_inputs(model.graph), *model.graph.output):
            dims_of(value)[0].dim_param = "batch"
        model.graph.ClearField("value_info")
        return model

    def slimmed(model, sizes):
        return onnxslim.slim(model, input_shapes=[f"{name}:{','.join(map(str, sizes[name]))}" for name in sizes])

    tools = {
        "editing the input's first dim": renamed,
        "onnxslim, given the new shape": slimmed,
        "onnxsim, given the new shape": lambda model, sizes: onnxsim.simplify(model, overwrite_input_shapes=sizes)[0],
        "`onnxfit.unpin`": lambda model, _: onnxfit.unpin(model, batch=True).model,
    }
    counts, rng = {tool: Counter() for tool in tools}, np.random.default_rng(0)
    for model in models:
        samples = [[random_input(value, rng) for value in fed_inputs(model.graph)] for _ in range(3)]
        arrays = list(map(np.concatenate, zip(*samples, strict=True)))
        singles = list(zip(*(run(model, sample) for sample in samples), strict=True))
        sizes = {value.name: list(array.shape) for value, array in zip(fed_inputs(model.graph), arrays, strict=True)}
        for tool, edit in tools.items():
            edited = quietly(edit, deepcopy(model), sizes)
            got = edited and quietly(run, edited, arrays)
            counts[tool][outcome(got, got and list(map(joined_like, got, singles)))] += 1
    print_outcomes(counts)


def joined_like(batched, parts):
    """A recurrent state has its batch on the second axis."""
    grown = (axis for axis, (a, b) in enumerate(zip(batched.shape, parts[0].shape, strict=False)) if a != b)
    return np.concatenate(parts, next(grown, 0))


def random_input(value, rng):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    shape = [dim.dim_value for dim in dims_of(value)]
    return (rng.random(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)).astype(dtype)


def main():
    jobs = {job.__name__: job for job in (export, shapes, simplify, batch)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", nargs="?", type=Path)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.onnx")) if arguments.folder else []
    if not paths and arguments.job != "export":
        parser.error("this job needs a folder that holds .onnx files")
    models = [onnx.load(path) for path in paths]
    warnings.simplefilter("ignore")
    logging.disable()
    ort.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # onnxruntime's tool leaves a file
        jobs[arguments.job](models)


if __name__ == "__main__":
    main()
