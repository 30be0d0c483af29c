"""The rewrites, for what schemas alone cannot tell. Importing a module registers its own."""

from converter.rewriting.opsets.rules import (  # noqa: F401
    activations,
    arguments,
    einsum,
    indexing,
    normalisation,
    quantisation,
    resampling,
    shaping,
    types,
    windows,
)
