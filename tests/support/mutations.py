"""Valid models, and seeded damage to them: any field of any message, and what a faulty exporter gets wrong."""

import random

import numpy as np
import onnx
from google.protobuf.descriptor import FieldDescriptor
from onnx import numpy_helper

from tests.support.graphs import model

_NUMBERS = [0, 1, -1, 2, 3, -2, 4, 7, 9, 11, 16, 64, 1000, 2**31 - 1, -(2**31)]
_LONG_NUMBERS = [*_NUMBERS, 10**12, 2**62, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.3, 2.0, 1e-30, 1e30, float("inf"), float("nan")]
_OPERATORS = sorted({each.name for each in onnx.defs.get_all_schemas() if not each.domain})


def valid_models():
    return [
        model(
            "float[N,1,H,W] x => float[N,?] y",
            """
            a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, weights)  b = MaxPool<kernel_shape=[3,3]>(a)
            c = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">(b, "", scales)
            d = Pad<mode="reflect">(c, pads)  e = Concat<axis=1>(d, x)
            s = Shape(e)  n = Slice(s, zero, one)  t = Concat<axis=0>(n, rest)  y = Reshape(e, t)
            """,
            constants="""float[1,1,2,2] weights = {1,1,1,1}, float[4] scales = {1,1,2,2},
                int64[8] pads = {0,0,1,1,0,0,1,1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}""",
        ),
        model(
            "float[N,2,H,W] x, float[N,2,3] theta => float[N,2,?,?] y",
            """
            size = Shape(x)  no = Constant<value=bool {0}>()  mode = Constant<value_int=0>()
            grid = org.pytorch.aten.affine_grid_generator(theta, size, no)
            a = org.pytorch.aten.grid_sampler(x, grid, mode, mode, no)  b = org.pytorch.aten.reflection_pad2d(a, pads)
            c = ATen<operator="upsample_bicubic2d">(b, sizes, no)  y = GridSample<mode="bilinear">(c, grid)
            """,
            17,
            constants="int64[4] pads = {1,1,1,1}, int64[2] sizes = {5,7}",
            org_pytorch_aten=1,
        ),
        model(
            "float[N,T] x, bool flag => float[?,?] y",
            """
            n = Size(x)  long = Greater(n, four)  scaled = local.scale<by=2.0>(x)
            a = If(long) <
                then_branch = yes () => (float[?,?] p) { p = Transpose<perm=[1,0]>(scaled) },
                else_branch = no () => (float[?,?] q) { q = Tile(x, twice) }>
            y = Loop(four, flag, a) <body = step (int64 i, bool on, float[?,?] v) => (bool more, float[?,?] w) {
                more = Identity(on)  w = Concat<axis=0>(v, a) }>
            """,
            constants="int64 four = {4}, int64[2] twice = {2,1}",
            functions="""<domain: "local", opset_import: ["": 19]>
                scale <by> (v) => (w) { k = Constant<value_float: float = @by>()  w = Mul(v, k) }""",
            local=1,
        ),
        model(
            "float[N,1,T] x => float[?,?,?] y",
            """
            a = Upsample<mode="nearest">(x, scales)  s = Shape(a)  t = Gather(s, last)  f = Cast<to=1>(t)
            r = Sqrt(f)  k = Cast<to=7>(r)  b = Slice<starts=[1], ends=[-1], axes=[2]>(a)  u = Unsqueeze<axes=[0]>(k)
            c = ConstantOfShape(u)  d, e = Split<axis=2>(b)  g = Softmax(d)  y = Add(g, c)
            """,
            9,
            constants="float[3] scales = {1,1,1.5}, int64 last = {2}",
        ),
    ]


def mutated(proto, seed):
    copy, chance = onnx.ModelProto(), random.Random(seed)
    copy.CopyFrom(proto)
    for _ in range(chance.choice([1, 1, 2, 3])):
        chance.choice([_any_field, _any_field, _operator, _wiring, _numbers])(list(_messages(copy)), chance)
    return copy


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in value if field.is_repeated else [value]:
                yield from _messages(each)


def _any_field(messages, chance):
    message = chance.choice(messages)
    used = [field for field, _ in message.ListFields()]
    field = chance.choice(used if used and chance.random() < 0.8 else list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    if field.is_repeated and value and chance.random() < 0.4:
        del value[chance.randrange(len(value))]
    elif field.is_repeated and field.message_type:
        value.append(chance.choice(value)) if value else value.add()
    elif field.is_repeated:
        value.insert(chance.randint(0, len(value)), _scalar(field, messages, chance))
    elif field.message_type or chance.random() < 0.2:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, _scalar(field, messages, chance))


def _scalar(field, messages, chance):
    if field.enum_type:
        return chance.choice(list(field.enum_type.values_by_number))
    texts = ["", "?", "linear", "two\nlines", *_value_names(messages)[:8]]
    return chance.choice(
        {
            FieldDescriptor.TYPE_STRING: texts,
            FieldDescriptor.TYPE_BYTES: [b"", b"\xff\xfe", b"cubic", b"wrap", bytes(8)],
            FieldDescriptor.TYPE_FLOAT: _FLOATS,
            FieldDescriptor.TYPE_DOUBLE: _FLOATS,
            FieldDescriptor.TYPE_INT32: _NUMBERS,
            FieldDescriptor.TYPE_INT64: _LONG_NUMBERS,
        }.get(field.type, [0, 1])
    )


def _nodes(messages):
    return [each for each in messages if isinstance(each, onnx.NodeProto)] or [onnx.NodeProto()]


def _value_names(messages):
    return [name for node in _nodes(messages) for name in (*node.input, *node.output)]


def _operator(messages, chance):
    chance.choice(_nodes(messages)).op_type = chance.choice(_OPERATORS)


def _wiring(messages, chance):
    if inputs := chance.choice(_nodes(messages)).input:
        inputs[chance.randrange(len(inputs))] = chance.choice(_value_names(messages))


def _numbers(messages, chance):
    tensors = [each for each in messages if isinstance(each, onnx.TensorProto)]
    if tensors:
        tensor = chance.choice(tensors)
        pool, dtype = (_FLOATS, np.float32) if tensor.data_type == tensor.FLOAT else (_LONG_NUMBERS, np.int64)
        shape = [min(abs(dim), 8) for dim in tensor.dims[:4]]
        values = chance.choices([*pool, *[1] * len(pool)], k=int(np.prod(shape)))
        tensor.CopyFrom(numpy_helper.from_array(np.array(values, dtype).reshape(shape), tensor.name))
