"""What the HTML report's script needs to judge any size, as plain data."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import shapes_text
from onnxfit.checking.html.case_data import CaseData, named
from onnxfit.checking.html.formulas import FormulaTable
from onnxfit.checking.html.tensors import listed_tensors
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import value_row
from onnxfit.terminal import plain
from shapeinf.dims.expr import Expr
from shapeinf.sites import sizes_of

_MAX_CACHES = 3


class PageData:
    """The page judges sizes by the check with no size pinned, and opens at the size that was asked for."""

    def __init__(self, asked: Assessment, cost: bool) -> None:
        self._assessment, self._asked = asked, asked.analysis
        self._free = self._asked.free
        self._formulas = FormulaTable()
        self._rows = listed_tensors(self._free.inference.graph)
        general = asked if self._free is self._asked else Assessment(self._free)
        cases = general.cases or [general]
        cases = cases + [_with_empty(case.analysis, dims) for dims in self._empty_dims() for case in cases]
        self.cases = [CaseData(case, self._formulas, self._rows, cost) for case in cases]
        """A model that no small input steers has one, without a label. Those for a size of 0 come last."""

    def _empty_dims(self) -> list[frozenset[str]]:
        """The dims that the boxes take as 0. Formulas hold from 1 up, so each choice costs an inference."""
        asked = frozenset(name for name, sizes in self._asked.inputs.pinned.items() if sizes == [0])
        caches = (frozenset([dim]) for dim in islice(_cache_dims(self._free), _MAX_CACHES))
        return [dims for dims in dict.fromkeys([asked, *caches]) if dims and dims <= self._free.inputs.symbols.keys()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self._start(),
            "request": None if self._request_fits_boxes() else self._request(),
            "inputs": [[plain(name), shape] for name, shape in self._free.input_shapes().items()],
            "tensors": list(self._tensors()),
            "cases": [case.to_dict() for case in self.cases],
            "formulas": self._formulas.rows,
        }

    def _start(self) -> dict[str, str]:
        asked = self._asked
        examples = (case.analysis.example for case in self._assessment.cases)
        example = next(filter(None, examples), asked.example)
        start = named(self._free.solution.starting_sizes) | named(asked.failing_request or example)
        pinned = {name: ", ".join(map(str, sizes)) for name, sizes in asked.inputs.pinned.items()}
        return {name: pinned.get(name, size) for name, size in start.items() if name in self._free.inputs.symbols}

    def _request_fits_boxes(self) -> bool:
        """A box holds one size, and a fixed axis has none."""
        inputs = self._asked.inputs
        return not inputs.conflicts and all(len(sizes) == 1 and sizes[0] < 2**31 for sizes in inputs.pinned.values())

    def _request(self) -> dict[str, str]:
        """The check's own answer, for a size that the page cannot judge."""
        verdict, asked = self._assessment.verdict, self._asked
        return {
            "kind": verdict if verdict != "conditional" else "unknown" if self._assessment.cases else "ok",
            "detail": plain(
                self._assessment.findings[0].message
                if verdict == "error"
                else shapes_text(asked.input_shapes(asked.example))
            ),
        }

    def _tensors(self) -> Iterator[list[Any]]:
        as_asked = listed_tensors(self._asked.inference.graph)
        for key, tensor in self._rows.items():
            value = as_asked.get(key, tensor).body.values[tensor.name]
            yield [*map(plain, (*value_row(self._asked, tensor.name, value), tensor.maker)), tensor.needs is not None]


def _with_empty(analysis: Analysis, dims: Collection[str]) -> Assessment:
    request = replace(analysis.request, dims=dict.fromkeys(sorted(dims), 0))
    return Assessment(Analysis(analysis.model, request, analysis.given))


def _cache_dims(analysis: Analysis) -> Iterator[str]:
    """Those along which an input is joined to more, or that an output adds to another. A cache starts out empty."""
    inference, lengths = analysis.inference, set[object]()
    for site in inference.sites("Concat"):
        shapes = (site.shape(place) for place, name in enumerate(site.node.inputs) if name in analysis.inputs.values)
        lengths.update(shape[site.attribute("axis", 1) % len(shape)] for shape in shapes if shape)
    for name in inference.graph.output_names:
        sums = (size for size in sizes_of(inference.graph.tensor(name)) or () if isinstance(size, Expr))
        lengths.update(
            factors[0].expr for size in sums if size.terms[1:] for factors, _ in size.terms if not factors[1:]
        )
    return (name for name, symbol in analysis.inputs.symbols.items() if symbol.expr in lengths)
