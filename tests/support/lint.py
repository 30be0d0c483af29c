"""Models that onnx's checker accepts, and what lint says of them."""

import json
from unittest.mock import ANY

from onnx import helper

from tests.support import graphs
from tests.support.command import onnxfit_command, saved

IMAGE = "float[N,1,H,W] x => float[?,?,?,?] y"
WARP = "float[N,1,H,W] x, float[N,4,4,2] grid => float[?,?,?,?] y"
NEAREST = 'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'


def resize(attributes="", scale=2, opset=19, signature=IMAGE):
    body = f"y = Resize{f' <{attributes}>' if attributes else ''} ({'x, s' if opset < 11 else 'x, , s'})"
    return graphs.model(signature, body, opset, constants=f"float[4] s = {{1, 1, {scale}, {scale}}}")


def warp(attributes="align_corners=0", opset=19, signature=WARP):
    return graphs.model(signature, f"y = GridSample <{attributes}> (x, grid)", opset)


def aten_nearest():
    return graphs.model(
        "float[N,1,4,4] x => float[N,1,8,8] y",
        'y = org.pytorch.aten.ATen <operator="upsample_nearest2d"> (x, size)',
        constants="int64[2] size = {8, 8}",
        org_pytorch_aten=1,
    )


def wrongly_exported():
    """Nearest from 224 to 256, as the dynamo exporter writes and records it."""
    proto = graphs.model(
        "float[1,1,224,224] x => float[1,1,256,256] y",
        f"y = Resize <{NEAREST}> (x, , , sizes)",
        constants="int64[4] sizes = {1, 1, 256, 256}",
    )
    record = (
        "%up : [num_users=1] = call_function[target=torch.ops.aten.upsample_nearest2d.vec]"
        "(args = (%x, [256, 256], None), kwargs = {})"
    )
    trace = 'File "net.py", line 12, in forward\n    return F.interpolate(x, 256)'
    notes = {"pkg.torch.onnx.fx_node": record, "pkg.torch.onnx.stack_trace": trace}
    helper.set_metadata_props(proto.graph.node[0], notes)
    return proto


def named(proto, prefix="node"):
    for index, node in enumerate(proto.graph.node):
        node.name = f"{prefix}_{index}"
    return proto


def report(*arguments, status=None):
    """The JSON report. Unless a status is given, it must be the one that the severities call for."""
    result = onnxfit_command("lint", "--format", "json", *arguments, status=ANY if status is None else status)
    document = json.loads(result.stdout)
    if status is None:
        assert result.exit_code == any(each["severity"] == "error" for each in document["findings"]), result.output
    return document


def findings(proto, folder, *options, config=None):
    if config is not None:
        (folder / "onnxfit.toml").write_text(config)
    return report(saved(proto, folder), *options)["findings"]


def rules_of(found):
    return [each["rule"] for each in found]
