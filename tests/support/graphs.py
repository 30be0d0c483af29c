"""Small models, written in onnx's text syntax, and onnxruntime sessions that run them as written."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

ort.set_default_logger_severity(4)


def model(signature, body, opset=19, *, constants="", functions="", **domains):
    """`model("float[N,3] x", "y = Relu(x)")`. Without "=>", the outputs are those of the last node, untyped.

    Other domains are keywords with "_" for ".": `com_microsoft=1`.
    """
    inputs, arrow, outputs = signature.partition("=>")
    versions = {"": opset, **{name.replace("_", "."): version for name, version in domains.items()}}
    imports = ", ".join(f'"{name}": {version}' for name, version in versions.items())
    header = f"<ir_version: 10, opset_import: [{imports}]> test ({inputs}) => ({outputs})"
    proto = onnx.parser.parse_model(f"{header} {f'<{constants}>' if constants else ''} {{ {body} }} {functions}")
    if not arrow:
        proto.graph.output.extend(
            helper.make_empty_tensor_value_info(name) for name in proto.graph.node[-1].output if name
        )
    return proto


def session(proto, optimise=False):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_reuse = False
    return ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])


def run(proto, **feeds):
    return session(proto, optimise=True).run(None, feeds)


def ones(proto, shapes):
    types = {each.name: each.type.tensor_type.elem_type for each in proto.graph.input}
    return {name: np.ones(shape, helper.tensor_dtype_to_np_dtype(types[name])) for name, shape in shapes.items()}


def operators(proto):
    return [node.op_type for node in proto.graph.node if node.op_type != "Constant"]
