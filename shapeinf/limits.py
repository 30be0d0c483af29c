"""Limits that keep a small hostile file cheap. All lie well above what real models need."""

MAX_NESTING = 32
"""Levels of graphs, subgraphs and function calls."""

MAX_CALLED_NODES = 250_000
"""Nodes in functions, counted once for each call."""

MAX_CALLED_BYTES = 2**31
"""Bytes of functions with their constants, counted once for each call. protobuf holds no larger model."""

MAX_WALKS = 1000
"""Walks over one subgraph. A Loop takes a few over its body, and nested ones multiply."""

MAX_UNROLLED_TRIPS = 128
"""Trips of a Loop that are followed one by one."""

MAX_UNROLLED_NODES = 20_000
"""Nodes in all those trips together."""

MAX_EXPRESSION_WEIGHT = 2000
"""Symbols and operations in one dim or requirement. A larger one is unknown."""

MAX_EXPRESSION_DEPTH = 64
"""Levels of operations in one dim or requirement, which keeps work on it within Python's recursion limit."""

MAX_RANK = 64
"""Axes of a computed tensor."""

MAX_FOLDED_ELEMENTS = 128
"""Elements of a computed tensor whose values are followed."""

MAX_CONSTANT_ELEMENTS = 2**16
"""Elements of a stored tensor that is read, and then only if a rule asks for it."""

MAX_SWEPT_ELEMENTS = 2**22
"""Elements of a tensor of indices that are tried one by one, and of a stored one that is read for that."""

MAX_ELEMENT_DEPTH = 64
"""Nodes through which one element of a large tensor is followed back."""

MAX_ELEMENT_READS = 2000
"""Elements that are read on the way."""
