"""Format 1 of the baseline, which knew a finding by its words. This table is the only place that remembers them.

It is closed: a new finding needs no row, and nor does a reworded one.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

_TENSORRT = {
    r"TensorRT(?:-RTX| before \S+)? has no .*": "operator",
    r".*GridSample's mode '(linear|cubic)'.*": r"\1-name",
    r".*GridSample on rank 5": "grid-sample-3d",
    r".*GridSample unless its input and grid .*": "grid-sample-types",
    r"kREFLECT .*": "edge-reflection",
    r".* refuses AffineGrid": "affine-grid",
    r".*Resize with antialias.*": "antialias",
    r".*Resize with keep_aspect_ratio_policy.*": "aspect-ratio",
    r".*Resize with this coordinate_transformation_mode": "coordinates",
    r".*Resize's axes with run-time scales.*": "partial-axes",
    r".*Resize's axes.*": "resize-axes",
    r".*Resize with an empty sizes tensor .*": "empty-sizes",
    r".*linear Resize beyond .*": "outer-axes",
    r".*Resize on bool and .*": "resize-types",
    r"Resize by a scale that can give a fractional length .*": "fractional-length",
    r".*Pad with mode wrap": "wrap",
    r".*a wrapping Pad that also crops.*": "cropped-wrap",
    r".*Pad's axes computed at run time": "computed-pad-axes",
    r".*Pad's axes": "pad-axes",
    r".* refuses Pad on uint8": "pad-types",
    r"float64, computed there .*": "float64",
    r".* the If that onnxfit writes .*": "own-if",
    r".* an If whose branches give different ranks.*": "*branch-ranks",
    r".*Squeeze without axes .*": "squeeze-all",
    r".* a tensor of more than 8 axes": "rank",
    r".* is not a stored constant": "computed-input",
    r".* whose axes are not constant": "run-time-axes",
    r".* from an input of floats": "sized-by-floats",
    r".* is computed from data, .*": "sized-by-data",
    r".*EyeLike on a dynamic shape": "dynamic-eye",
    r".*TopK with k above 3840": "large-k",
    r".* a sort if the profile .*": "long-sort",
    r".*MaxPool's indices": "pool-indices",
    r".* with both strides and dilations": "dilated-deconvolution",
    r".* with dilations": "pool-dilations",
    r".* with p other than 1 or 2": "pool-norm",
    r".* mean and deviation": "statistics",
    r".* in training mode": "training",
    r".*Einsum with capital letters": "einsum-capitals",
    r".*Gemm on other ranks than 2": "gemm-rank",
    r".*MatMul of a vector .*": "vector-by-batch",
    r".*Mod on floats without fmod": "float-modulo",
    r".*ScatterND with a reduction": "scatter-reduction",
    r".*ScatterElements with a reduction": "elements-reduction",
    r".*TensorScatter unless .*": "cache-layout",
    r".*STFT on a complex signal": "complex-signal",
    r".* with coupled gates, .*": "recurrent-gates",
    r".*Attention for which .*": "attention",
    r".*DequantizeLinear on int32, .*": "plain-integers",
    r".* with a zero point other than 0": "zero-point",
    r".*Clip on int8 without constant bounds": "int8-clip",
    r".* uint8 anywhere but .*": "inner-bytes",
    r".* sequences and optionals": "container",
    r".* refuses \w+ tensors": "type",
    r".* refuses \w+ on \w+": "operator-type",
}
_KEYS = {
    "ambiguous-output-size": {
        r"the output size depends on .*": "rounded-scale",
        r".* the extent of roi, .*": "roi",
        r"with ceil_mode, .*": "ceil-mode",
        r"with auto_pad (\w+), .*": r"auto-pad: \1",
        r"some tools add output_padding .*": "output-padding",
        r"with auto_pad and a kernel .*": "short-kernel",
        r"a backward Slice .*": "backward-slice",
    },
    "assumed-sizes": {r".*? values only where (.*)": r"\1", r"the model's fixed sizes .*": "fixed-sizes"},
    "bad-dim-name": {r"a dim has the size (.*)": r"\1", r".*? ('.*'), which .*": r"\1"},
    "cpu-fallback": {
        r".* has no AffineGrid, .*": "affine-grid",
        r".* at opset \d+ in older releases, .*": "later-opset",
        r".* in older releases, .*": "later-type",
        r".* at opset \d+, .*": "opset",
        r".* in mode cubic for .*": "cubic-type|antialias",
        r".* with antialias, .*": "antialias",
        r".* for rank \d+, .*": "rank",
        r".* has no \w+ for .*": "type",
        r".*": "operator",
    },
    "cuda-misread": {r".*": "channels-last"},
    "damaged-assumptions": {r".*": "unreadable"},
    "differs-from-pytorch": {
        r"it does not compute the (.*) that it was exported from: .*": r"call: \1",
        r"no mode .*: it picks pixels by (\w+) .*": r"no-mode: nearest \1",
        r"no mode .*: its coordinates are (\w+), .*": r"no-mode: * \1",
        r"no mode .*": "no-mode: *",
        r"axis (\d+) shrinks to length 1, .*": r"first-pixel: \1",
    },
    "false-declared-shape": {r"(.*)": r"\1"},
    "frozen-dynamic-dim": {r"(.*) is declared dynamic, but must be (\d+)": r"\1 == \2", r"(.*) is declared .*": r"\1"},
    "invalid-for-opset": {r".* takes rank 4, not (\d+)": r"rank: \1", r".*? has no (\w+) '(.*)'": r"\1: \2"},
    # It reported what is now `nonstandard-model` too, and began by quoting onnx's checker without names and numbers.
    "invalid-model": {
        r"the graph": "graph",
        r"(?:No )?Op registered for (\S+) .*": r"absent-operator: \1",
        r"No opset import for domain .*": "unimported-domain",
        r"Unrecognized attribute: (.*) for operator (\S+).*": r"unknown-attribute: \2 \1",
        r"Required attribute  is missing.*": "missing-attribute: *",
        r"Field  of .* is required (?:but missing|to be non-empty).*": "undeclared|untyped-input: *|unnamed-subgraph",
        r"Nodes in a graph must be topologically sorted.*": "unsorted",
        r"Node(?: | with schema)?": "*put-count: *|omitted: *",
        r"Node .* is marked single but has an empty string.*": "omitted: *",
        r"Mismatched attribute type .*": "attribute-type: *",
        r"Attribute  appeared multiple times.*": "repeated-attribute: *",
        r"the (?:data of (?:a|the) )?tensor.*": "tensor-data",
        r"declared as (\S+), but is (\S+)": r"declared-type: \1 \2",
        r"the shape of a default": "default-shape",
        r"the input '(.*)' declares no type": r"untyped-input: \1",
        r"the model has no IR version|The model does not have an ir_version .*": "no-ir-version",
        r"the model has no outputs": "no-outputs",
        r"the function '(.*)' is defined \d+ times": r"repeated-function: \1",
        r"it has (\d+) (input|output)s, but its function .*": r"\2-count: * \1",
        r"it has the attribute '(.*)' twice": r"repeated-attribute: \1",
        r"the attribute '(.*)' is of type .*": r"garbled-attribute: \1",
        r"type field and data field mismatch in attribute (.*)\.": r"garbled-attribute: \1",
        r"the attribute '(.*)' must be of type \w+, not (\w+)": r"attribute-type: \1 \2",
        r"(\S+) (?:at opset|in onnxruntime) .* (input|output)s?, not (\d+)": r"\2-count: \1 \3",
        r"(\S+) .* needs its (?:input|output) '(.*)'": r"omitted: \1 \2",
        r"(\S+) as (\w+(?:, \w+)*)": r"input-type: \1 \2",
        r"its inputs must have one type, not (\S+) and (\S+)": r"mixed-types: \1 \2",
        r"(\S+) on .* is defined through .*": r"types: \1 *",
        r"one of its subgraphs has no name": "unnamed-subgraph",
        r"an outer value is returned|Graph output  is not an output of any node.*": "outer-output",
        r"it writes '.*|Graph must be in single static assignment .*": "shadowed-name|graph",
        r"its body must have .*": "body-outputs",
        r"its body declares .*": "slice-rank",
        r"it has \d+ outputs, and its branches .*": "branch-outputs",
        r"(\S+) in one branch and (\S+) in the other": r"branch-types: \1 \2",
        r"(.*)": r"setting|checker: \1",
    },
    "no-cpu-kernel": {
        r".*, which (\S+) is defined through": r"types: \1 *",
        r"(\S+) at opset (\d+)": r"opset: \1 \2",
        r"(\S+) on (\S+)": r"types: \1 \2",
        r"(\S+) on (\S+) and .*?(\S+)": r"types: \1 \2 *\3",
        r"(\S+)": r"operator: \1",
    },
    "shape-mismatch": {
        r"input '(.*)' has rank (\d+), not (\d+)": r"rank: \1 \2 != \3",
        r"axis (\d+) of input '(.*)' is fixed at (\d+), (?:not|so it cannot be the dim) (.*)": r"axis: \2[\1] \3 != \4",
        r"(.*?\]): .*": r"unmet: \1",
        r".*": "unmet",
    },
    "size-condition": {r".*? runs only where (.*)": r"\1"},
    "tensorrt-misread": _TENSORRT,
    "tensorrt-refused": _TENSORRT,
    "unchecked-operator": {r".*": "no-shape-rule"},
    "undecided": {r".*": "required-sizes"},
    "unknown-opset": {
        r"(opset \d+) is newer .*": r"onnx: \1",
        r".* does not load (.*); a later release may": r"onnxruntime: \1",
    },
    "unportable-node": {r"(.*) is (?:deprecated|not standard ONNX)": r"\1"},
    "webgpu-misread": {
        r".* with channels last": "channels-last",
        r".* whose scale changes no size, .*": "idle-scale",
        r".* can pick a neighbouring pixel .*": "*-tie",
        r".* a wrapping Pad that also crops": "cropped-wrap",
    },
}
"""For each rule, the keys that a text stands for, by its first match. `*` is anything, and `|` separates choices."""


class TextEntry(NamedTuple):
    rule: str
    operator: str
    topic: str
    node: str

    @property
    def is_vague(self) -> bool:
        """Whether its text stands for more than one key."""
        return re.search(r"(?<!\\)[*|]", _keys(self.rule, self.topic).pattern) is not None

    def accepts(self, rule: str, operator: str, key: str) -> bool:
        is_same_rule = self.rule == ("invalid-model" if rule == "nonstandard-model" else rule)
        # onnx's checker did not always say which node it meant.
        is_same_operator = self.operator == operator or (self.rule == "invalid-model" and not self.operator)
        return is_same_rule and is_same_operator and _keys(self.rule, self.topic).fullmatch(key) is not None


@cache
def _keys(rule: str, text: str) -> re.Pattern[str]:
    for pattern, template in _KEYS.get(rule, {}).items():
        if match := re.fullmatch(pattern, text, re.DOTALL):
            choices = ([re.escape(match.expand(part)) for part in choice.split("*")] for choice in template.split("|"))
            return re.compile("|".join(map(".*".join, choices)), re.DOTALL)
    return re.compile(re.escape(text))
