"""What the kernels of classical models and encoders demand of the tables in their attributes.

A table is named by the start of its attributes' names: `keys_` is `keys_floats`, `keys_tensor` and the like.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from shapeinf.loading.demands import chosen_from, demand, entries
from shapeinf.sites import Site


class Tables(NamedTuple):
    filled: Sequence[str] = ()
    """Each must have entries."""
    single: Sequence[str] = ()
    """Each must be given in one form only."""
    parallel: Sequence[Sequence[str]] = ()
    """Those of a group must have one length."""
    choices: dict[str, Collection[Any]] = {}  # noqa: RUF012


_TRANSFORM: dict[str, Collection[Any]] = {"post_transform": ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT")}
_KERNEL = {**_TRANSFORM, "kernel_type": ("LINEAR", "POLY", "RBF", "SIGMOID")}
_BRANCHES = ("nodes_featureids", "nodes_modes", "nodes_truenodeids", "nodes_falsenodeids")
_NODES = (*_BRANCHES, "nodes_nodeids", "nodes_treeids", "nodes_values")
_LEAVES = ("ids", "nodeids", "treeids", "weights")
_NODE_MODES = ("LEAF", *(f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")))
_TABLES = {
    f"ai.onnx.ml::{op_type}": tables
    for op_type, tables in {
        "CategoryMapper": Tables(parallel=[("cats_int64s", "cats_strings")]),
        "Imputer": Tables(["imputed_value_"], ["imputed_value_"]),
        "LabelEncoder": Tables(single=["keys_", "values_"], parallel=[("keys_", "values_")]),
        "LinearClassifier": Tables(["intercepts"], ["classlabels_"], choices=_TRANSFORM),
        "LinearRegressor": Tables(choices=_TRANSFORM),
        "Normalizer": Tables(choices={"norm": ("MAX", "L1", "L2")}),
        "OneHotEncoder": Tables(["cats_"], ["cats_"]),
        "SVMClassifier": Tables(["classlabels_", "coefficients", "rho"], [], [("prob_a", "prob_b")], _KERNEL),
        "SVMRegressor": Tables(["coefficients", "rho"], choices=_KERNEL),
        "Scaler": Tables(parallel=[("scale", "offset")]),
        "TreeEnsemble": Tables(
            parallel=[
                (*_BRANCHES, "nodes_splits", "nodes_trueleafs", "nodes_falseleafs"),
                ("leaf_targetids", "leaf_weights"),
            ],
            choices={"aggregate_function": range(4), "post_transform": range(5)},
        ),
        "TreeEnsembleClassifier": Tables(
            ["classlabels_"], parallel=[_NODES, [f"class_{name}" for name in _LEAVES]], choices=_TRANSFORM
        ),
        "TreeEnsembleRegressor": Tables(
            parallel=[_NODES, [f"target_{name}" for name in _LEAVES]],
            choices={**_TRANSFORM, "aggregate_function": ("AVERAGE", "SUM", "MIN", "MAX")},
        ),
        "ZipMap": Tables(["classlabels_"], ["classlabels_"]),
    }.items()
} | {"TfIdfVectorizer": Tables(["pool_", "ngram_counts", "ngram_indexes"])}


@demand(*_TABLES)
def _tables(site: Site) -> Iterator[str]:
    tables = _TABLES[site.operator]
    yield from chosen_from(site, tables.choices)
    yield from (f"{_shown(table)} must not be empty" for table in tables.filled if not entries(site, table))
    for table in tables.single:
        if len(forms := [name for name in site.attribute_protos if name.startswith(table) and entries(site, name)]) > 1:
            yield f"it can have only one of {' and '.join(forms)}"
    for group in tables.parallel:
        lengths = {_shown(table): entries(site, table) for table in group}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            yield f"these lists must have the same number of entries: {listed}"


def _shown(table: str) -> str:
    return f"{table}*" if table.endswith("_") else table


def _within(name: str, values: Sequence[int], count: int) -> Iterator[str]:
    if (outlier := next((value for value in values if not 0 <= value < count), None)) is not None:
        yield f"each of {name} must be at least 0 and below {count}, not {outlier}"


@demand("ai.onnx.ml::LinearClassifier")
def _linear_classes(site: Site) -> Iterator[str]:
    classes, labels, weights = (entries(site, table) for table in ("intercepts", "classlabels_", "coefficients"))
    if weights % classes:
        yield f"its {weights} coefficients do not divide among {classes} classes"
    if labels not in (0, 2) if classes == 1 else labels < classes:
        yield f"it needs {max(classes, 2)} class labels, not {labels}"


@demand("ai.onnx.ml::SVMClassifier", "ai.onnx.ml::SVMRegressor")
def _kernel_parameters(site: Site) -> Iterator[str]:
    if (count := entries(site, "kernel_params")) not in (0, 3):
        yield f"kernel_params must have 3 entries, not {count}"


@demand("ai.onnx.ml::SVMClassifier")
def _support_vectors(site: Site) -> Iterator[str]:
    per_class, classes = site.attribute("vectors_per_class", []), entries(site, "classlabels_")
    if (vectors := sum(per_class)) <= 0:
        return
    if len(per_class) != classes:
        yield f"vectors_per_class must have an entry for each of {classes} classes, not {len(per_class)}"
    elif entries(site, "support_vectors") % vectors:
        yield f"support_vectors does not divide into {vectors} vectors"
    for table, needed in (("coefficients", vectors * (classes - 1)), ("rho", classes * (classes - 1) // 2)):
        if entries(site, table) < needed:
            yield f"{table} must have {needed} entries, not {entries(site, table)}"


@demand("ai.onnx.ml::TreeEnsembleClassifier", "ai.onnx.ml::TreeEnsembleRegressor")
def _linked_trees(site: Site) -> Iterator[str]:
    def rows(*names: str) -> Iterator[Any]:
        return zip(*(site.attribute(name, []) for name in names), strict=True)

    is_classifier = site.op_type == "TreeEnsembleClassifier"
    leaves = "class" if is_classifier else "target"
    targets = entries(site, "classlabels_") if is_classifier else site.attribute("n_targets", 1)
    yield from _within(f"{leaves}_ids", site.attribute(f"{leaves}_ids", []), targets)
    if not is_classifier and entries(site, "base_values") not in (0, targets):
        yield f"base_values must have an entry for each of {targets} targets"
    nodes = set(rows("nodes_treeids", "nodes_nodeids"))
    for tree, node, feature, mode, *children in rows("nodes_treeids", "nodes_nodeids", *_BRANCHES):
        if mode not in _NODE_MODES:
            yield f"onnxruntime has no node mode '{mode}', only {', '.join(_NODE_MODES)}"
            return
        if mode != "LEAF" and (feature < 0 or any(child == node or (tree, child) not in nodes for child in children)):
            yield f"node {node} of tree {tree} must test a feature, and lead to other nodes of its tree"
            return
    if strays := set(rows(f"{leaves}_treeids", f"{leaves}_nodeids")) - nodes:
        tree, node = min(strays)
        yield f"it has a weight for node {node} of tree {tree}, which does not exist"


@demand("ai.onnx.ml::TreeEnsemble")
def _indexed_trees(site: Site) -> Iterator[str]:
    counts = entries(site, "nodes_modes"), entries(site, "leaf_targetids")
    yield from _within("leaf_targetids", site.attribute("leaf_targetids"), site.attribute("n_targets", 2**31))
    yield from _within("nodes_featureids", site.attribute("nodes_featureids"), 2**31)
    yield from _within("tree_roots", site.attribute("tree_roots"), counts[0])
    for side in ("true", "false"):
        links = list(zip(site.attribute(f"nodes_{side}nodeids"), site.attribute(f"nodes_{side}leafs"), strict=True))
        for to_leaves, count in enumerate(counts):
            children = [child for child, is_leaf in links if bool(is_leaf) == to_leaves]
            yield from _within(f"nodes_{side}nodeids", children, count)


@demand("TfIdfVectorizer")
def _grams(site: Site) -> Iterator[str]:
    starts, pool = site.attribute("ngram_counts"), site.attribute("pool_strings") or site.attribute("pool_int64s")
    if site.attribute("max_gram_length") > len(starts):
        yield f"max_gram_length must be at most {len(starts)}, the length of ngram_counts"
    if "weights" in site.attribute_protos and entries(site, "weights") != entries(site, "ngram_indexes"):
        yield "weights and ngram_indexes must have the same number of entries"
    for length, (start, end) in enumerate(pairwise([*starts, len(pool)]), 1):
        if not 0 <= start <= end or (end - start) % length:
            yield f"ngram_counts must cut whole {length}-grams from the pool"
            return
