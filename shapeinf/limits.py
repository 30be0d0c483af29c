"""Limits that keep a small hostile file cheap. All lie well above what real models need."""

MAX_NESTING = 32
"""Levels of subgraphs and function calls."""

MAX_EXPRESSION_WEIGHT = 600
"""Symbols and operations in one dim. A larger dim is unknown."""

MAX_RANK = 64
"""Axes of a tensor whose rank comes from the length of another."""

MAX_FOLDED_ELEMENTS = 128
"""Elements of a computed tensor whose values are followed."""

MAX_CONSTANT_ELEMENTS = 2**16
"""Elements of a stored tensor that is read, and then only if a rule asks for it."""
