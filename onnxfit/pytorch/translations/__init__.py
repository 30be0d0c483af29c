"""Exact translations of the operators that the exporter gets wrong or refuses, one family to a file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from onnxfit.pytorch.translations.convolution import convolution_table
from onnxfit.pytorch.translations.copying import copy_table
from onnxfit.pytorch.translations.max_pooling import max_pool_table
from onnxfit.pytorch.translations.moving import moving_table
from onnxfit.pytorch.translations.normalisation import normalisation_table
from onnxfit.pytorch.translations.overlap_add import overlap_add_table
from onnxfit.pytorch.translations.pooling import pool_table
from onnxfit.pytorch.translations.rounding import rounding_table
from onnxfit.pytorch.translations.strides import strides_table

Table: TypeAlias = dict[Any, Callable[..., Any]]

_FAMILIES = (
    convolution_table,
    copy_table,
    max_pool_table,
    moving_table,
    normalisation_table,
    overlap_add_table,
    pool_table,
    rounding_table,
    strides_table,
)


def exact_table() -> Table:
    return {operator: translation for family in _FAMILIES for operator, translation in family().items()}
