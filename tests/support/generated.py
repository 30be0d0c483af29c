"""Seeded random graphs in the style of an export: tensor operators whose arguments are computed from shapes."""

import random

import numpy as np

from tests.support.graphs import model, session

HOME = {"H": 8, "W": 12}
SIZES = [HOME, *({"H": h, "W": w} for h, w in [(1, 1), (2, 5), (3, 4), (7, 6), (9, 3), (12, 12), (16, 9)])]
EMPTY_SIZES = [{"H": h, "W": w} for h, w in [(0, 0), (0, 1), (1, 0), (0, 12), (8, 0)]]


class _Graph:
    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.opset = self.random.choice([13, 17, 19])
        self.tensors = ["x"]

    def node(self, operator, *inputs):
        self.count += 1
        self.lines.append(f"t{self.count} = {operator}({', '.join(inputs)})")
        return f"t{self.count}"

    def ints(self, *values):
        return self.node(f"Constant<value_ints = {list(values)}>")

    def joined(self, *parts):
        return self.node("Concat<axis = 0>", *parts)

    def dim(self, tensor, axis):
        return self.node("Gather", self.node("Shape", tensor), self.ints(axis))

    def size(self, depth=2):
        if not depth or self.random.random() < 0.3:
            return self.dim(self.random.choice(self.tensors), self.random.choice([1, 2, 3]))
        operator = self.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "float"])
        if operator == "float":
            scale = self.node(f"Constant<value_float = {self.random.choice([0.5, 0.7, 1.5])}>")
            return self.node("Cast<to = 7>", self.node("Mul", self.node("Cast<to = 1>", self.size(depth - 1)), scale))
        other = self.size(0) if self.random.random() < 0.3 else self.ints(self.random.randint(1, 4))
        return self.node(operator, self.size(depth - 1), other)

    def step(self, x):
        return self.random.choice(
            [self.sliced, self.padded, self.reshaped, self.resized, self.pooled, self.twice, self.branched, self.looped]
        )(x)

    def sliced(self, x):
        return self.node(
            "Slice", x, self.ints(self.random.randint(0, 1)), self.size(), self.ints(self.random.choice([2, 3]))
        )

    def padded(self, x):
        return self.node("Pad", x, self.joined(self.ints(0, 0, 0, 1, 0, 0), self.size(), self.ints(0)))

    def reshaped(self, x):
        last = self.random.choice([self.ints(-1), self.node("Mul", self.dim(x, 2), self.dim(x, 3))])
        flat = self.node("Reshape", x, self.joined(self.dim(x, 0), self.dim(x, 1), last))
        return self.node("Reshape", self.node("Softmax", flat), self.node("Shape", x))

    def resized(self, x):
        sizes = self.joined(self.dim(x, 0), self.dim(x, 1), self.size(), self.size(1))
        return self.node("Resize", x, '""', '""', sizes)

    def pooled(self, x):
        return self.node("MaxPool<kernel_shape = [2, 2], strides = [3, 2], pads = [1, 0, 1, 0], ceil_mode = 1>", x)

    def twice(self, x):
        self.node("Tile", x, self.ints(1, 1, 2, 1))  # dead
        return self.node("Add", self.node("Sin", x), self.node("Identity", self.node("Sin", x)))

    def subgraph(self, x, inputs="", first=""):
        outer, self.lines = (self.lines, list(self.tensors)), [first]
        result = self.step(x)
        text, (self.lines, self.tensors) = " ".join(self.lines), outer
        self.count += 1
        flag = "bool going, " if inputs else ""
        return f"g{self.count} ({inputs}) => ({flag}float[?,?,?,?] {result}) {{ {text} }}"

    def branched(self, x):
        test = self.node(self.random.choice(["Less", "Equal"]), self.size(1), self.ints(self.random.randint(1, 9)))
        return self.node(f"If<then_branch = {self.subgraph(x)}, else_branch = {self.subgraph(x)}>", test)

    def looped(self, x):
        if "going" in "".join(self.lines):
            return self.twice(x)
        body = self.subgraph("state", "int64 i, bool go, float[?,?,?,?] state", "going = Identity(go)")
        return self.node(f"Loop<body = {body}>", self.node("Constant<value_int = 2>"), '""', x)

    def proto(self):
        return model(f"float[1,2,H,W] x => float[?,?,?,?] {self.tensors[-1]}", " ".join(self.lines), self.opset)


def generated(seed):
    """A model that runs at the HOME sizes."""
    graph = _Graph(seed)
    while len(graph.tensors) < 5:
        lines, tensors = list(graph.lines), list(graph.tensors)
        step = graph.step(graph.tensors[-1])  # a subgraph replaces the list of tensors
        graph.tensors.append(step)
        result = outcome(graph.proto(), HOME)
        if result is None or not 0 < result.size < 5000:
            graph.lines, graph.tensors = lines, tensors
    return graph.proto()


def outcome(proto, sizes, optimise=False):
    """The output, or None if onnxruntime refuses the model or the sizes."""
    x = np.random.default_rng(0).random([1, 2, sizes["H"], sizes["W"]], np.float32)
    try:
        return session(proto, optimise).run(None, {"x": x})[0]
    except Exception:  # onnxruntime's errors share no base class
        return None
