"""The rewrites, for what schemas alone cannot tell. Importing a module registers its own."""

from converter.graph.opsets.rules import (  # noqa: F401
    activations,
    arguments,
    containers,
    deformable,
    einsum,
    experimental,
    indexing,
    normalisation,
    pooling,
    quantisation,
    resampling,
    shaping,
    signals,
    types,
)
