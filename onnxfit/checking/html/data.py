"""What the HTML report's script needs to judge any size, as plain data."""

from __future__ import annotations

from typing import Any

from onnxfit.analysis.wording import shapes_text
from onnxfit.checking.html.case_data import CaseData, named
from onnxfit.checking.html.formulas import FormulaTable
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import tensor_row
from onnxfit.terminal import plain
from shapeinf.graph.nodes import Node


class PageData:
    """The page judges sizes by the check with no size pinned, and opens at the size that was asked for."""

    def __init__(self, asked: Assessment, cost: bool) -> None:
        self._assessment, self._asked = asked, asked.analysis
        self._free = self._asked.free
        self._formulas = FormulaTable()
        self._producers = {
            name: Node(proto, index)
            for index, proto in enumerate(self._free.model.proto.graph.node)
            for name in filter(None, proto.output)
        }
        # The walk stores values in the order in which the nodes run, which need not be the file's.
        names = [name for name in self._asked.inference.graph.values if name in self._producers]
        self._rows = {name: row for row, name in enumerate([*self._asked.inputs.values, *names])}
        general = asked if self._free is self._asked else Assessment(self._free)
        self.cases = [CaseData(case, self._formulas, self._rows, cost) for case in general.cases or [general]]
        """A model that no small input steers has one, without a label."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self._start(),
            "request": None if self._request_fits_boxes() else self._request(),
            "inputs": [[plain(name), shape] for name, shape in self._free.input_shapes().items()],
            "tensors": [self._tensor(name) for name in self._rows],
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
        """A box holds one size from 1 up, and a fixed axis has none."""
        inputs = self._asked.inputs
        return not inputs.conflicts and all(
            len(sizes) == 1 and 0 < sizes[0] < 2**31 for sizes in inputs.pinned.values()
        )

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

    def _tensor(self, name: str) -> list[str]:
        return [*map(plain, (*tensor_row(self._asked, name), self._producers.get(name, "input")))]
