"""A model that stores a tensor in every place and every field that can hold one."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tests.support.graphs import model


def weights_everywhere(count):
    def raw(name):
        return numpy_helper.from_array(np.arange(count, dtype=np.float32) + len(name), name)

    def constant(name):
        return helper.make_node("Constant", [], [name], value=raw(name))

    def graph(name):
        return helper.make_graph([constant(name)], name, [], [], [raw(f"{name}_initializer")])

    proto = model("float[N] x", "y = Relu(x)")
    kinds = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT64)
    proto.graph.initializer.extend(helper.make_tensor(f"t{kind}", kind, [count], range(count)) for kind in kinds)
    proto.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [count], [b"word"] * count))
    described = proto.graph.initializer.add(doc_string="after the data", data_location=TensorProto.DEFAULT)
    described.MergeFrom(raw("described"))
    described.metadata_props.add(key="a", value="b")
    sparse = helper.make_sparse_tensor(raw("sparse"), numpy_helper.from_array(np.arange(count)), [count])
    proto.graph.sparse_initializer.append(sparse)
    holder = helper.make_node(
        "Holder", [], ["h"], g=graph("g"), gs=[graph("gs")], ts=[raw("ts")], s=sparse, ss=[sparse], f=[1.0] * count
    )
    proto.graph.node.extend([constant("c"), holder])
    default = AttributeProto(name="default", type=AttributeProto.TENSOR, t=raw("default"))
    proto.functions.add(name="f", node=[constant("in_function")], attribute_proto=[default])
    proto.training_info.add(initialization=graph("start"), algorithm=graph("step"))
    return proto
