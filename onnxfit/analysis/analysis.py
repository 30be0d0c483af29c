"""Everything that is known about one model at the requested sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import Wording
from onnxfit.assumptions import StoredAssumptions, input_dims, read_assumptions
from onnxfit.files import ModelFile
from shapeinf import Context, DimensionHandle
from shapeinf.cases import split_into_cases
from shapeinf.claims import FalseClaim, false_claims
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.size_sets import SizeSet
from shapeinf.conditions.smt import NoSizes
from shapeinf.conditions.solution import Solution
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, negate
from shapeinf.dims.printing import Printer
from shapeinf.errors import SizeError
from shapeinf.graph.nodes import Address, Node
from shapeinf.inference import Inference, infer_with
from shapeinf.loading import Problem, load_problems
from shapeinf.pairs import Requirement, Status
from shapeinf.values import Tensor, Value

if TYPE_CHECKING:
    from converter.passes.pad_to_fit.plan import Plan

# Parts of an expression that are longer than this get a name.
_LONGEST_PART = 32


class Analysis:
    def __init__(
        self, model: ModelFile, request: SizeRequest, given: Truth = True, known: Inference | None = None
    ) -> None:
        """`known` is an inference of this model, with the request's pins, that need not be made again."""
        self.model, self.request = model, request
        self.given = given
        """For one of a model's cases, the values of its small inputs."""
        self.nodes_to_convert: dict[Address, Node] = {}
        """ATen and plugin nodes, which onnxruntime does not load. Each is judged as its PyTorch call, if it has one."""
        self.inference, self._cases = split_into_cases(
            lambda also_given: known if known and also_given is True else self._infer(also_given)
        )
        self.inputs = self.inference.inputs
        self.solution = Solution(
            self.inference, {self._symbol(name): SizeSet.of_range(sizes) for name, sizes in request.ranges.items()}
        )
        self.printer = Printer(self.inputs.symbols, _LONGEST_PART)
        self.wording = Wording(self.printer)

    def _infer(self, also_given: Truth, fills: Sequence[int] = (1, 0)) -> Inference:
        model, request, given = self.model, self.request, all_of([self.given, also_given])
        return infer_with(
            model.proto,
            None,
            request.shapes,
            request.pinned_dims,
            request.values,
            model.folder,
            given,
            fills,
            self._see_through,
        )

    def _see_through(self, ctx: Context) -> Tensor | None:
        from converter.sampling.call_shapes import output_of_call
        from converter.sampling.readers import reader_for

        if reader_for(ctx.node.proto):
            self.nodes_to_convert.setdefault(ctx.node.address, ctx.node)
        return output_of_call(ctx)

    def for_request(self, request: SizeRequest) -> Analysis:
        """Ranges change only the solution, so the inference serves again if neither request pins anything."""
        pins = any(asked.shapes or asked.pinned_dims or asked.values for asked in (self.request, request))
        is_shared = not (pins or self.inference.trail.forks or self.nodes_to_convert)
        return Analysis(self.model, request, self.given, self.inference if is_shared else None)

    @cached_property
    def cases(self) -> list[Analysis]:
        """One for each way that small inputs steer the model, if those accept different sizes."""
        return [Analysis(self.model, self.request, case) for case in self._cases] if self.given is True else []

    @cached_property
    def common_solution(self) -> Solution:
        """That of the sizes at which every case runs that can, if there are such sizes."""
        needs = [need for case in self.cases if case.example is not None for need in case.solution.on_inputs]
        trail = replace(self.inference.trail, requirements=needs)
        common = Solution(replace(self.inference, trail=trail), self.solution.ranges)
        return common if needs and not isinstance(common.example, NoSizes) else self.solution

    def _symbol(self, name: str) -> Symbol:
        identifier = self.inputs.names.resolve(name)
        if identifier not in self.inputs.symbols:
            raise SizeError(f"dim '{name}' is given both a range and a size")
        return self.inputs.symbols[identifier]

    @cached_property
    def faults(self) -> list[Requirement]:
        """The requirements that fail whatever the free dims are."""
        return [
            requirement for requirement in self.inference.trail.requirements if requirement.status is Status.REFUTED
        ]

    @cached_property
    def assumptions(self) -> StoredAssumptions:
        """Where the model gives PyTorch's values, as far as its exporter recorded that."""
        return read_assumptions(self.model.proto, input_dims(self.inference))

    def sizes_outside(self, truth: Truth) -> Sizes | NoSizes:
        """Sizes that run, within the requested ranges, at which something does not hold."""
        return self.solution.sizes_near(self.solution.usual_sizes, also=negate(truth))

    @cached_property
    def load_problems(self) -> list[Problem]:
        return list(load_problems(self.inference, self.model.folder))

    @cached_property
    def stale_claims(self) -> list[FalseClaim]:
        """The declared shapes and types that the graph contradicts."""
        return false_claims(self.inference, lambda: [] if self.example is None else [*self.solution.other_examples()])

    @cached_property
    def refused_nodes(self) -> set[Address]:
        """Those that onnxruntime does not load. What their shape rules make of them says nothing more."""
        return {problem.node.address for problem in self.load_problems if problem.node and not problem.is_valid}

    @cached_property
    def free(self) -> Analysis:
        """The analysis with no size pinned, which knows the general rules."""
        return Analysis(self.model, self.request.unpinned(), self.given) if self.request.pins_sizes else self

    @cached_property
    def fit_plan(self) -> Plan:
        from converter.passes.pad_to_fit.plan import Plan

        return Plan(self.solution, list(self.inputs.symbols.values()))

    @cached_property
    def pinned_sizes(self) -> Sizes:
        """The pinned sizes, by the symbols of `free`."""
        symbols = self.free.inputs.symbols
        return {
            symbols[name]: sizes[0] for name, sizes in self.inputs.pinned.items() if len(sizes) == 1 and name in symbols
        }

    @cached_property
    def failing_request(self) -> Sizes | None:
        """Sizes within the requested ranges that do not run."""
        return self.solution.counterexample if self.solution.broken_ranges else self.solution.hopeless_corner()

    @cached_property
    def example(self) -> Sizes | None:
        example = self.common_solution.example
        return None if self.faults or self.inputs.conflicts or isinstance(example, NoSizes) else example

    @cached_property
    def counterexample(self) -> Sizes | None:
        if self.faults or self.solution.example is NoSizes.NONE_EXIST:
            return self.failing_request or self.solution.starting_sizes
        if self.failing_request or all(fill == 1 for _, fill in self.inference.unpadded.values()):
            return self.failing_request or self.solution.counterexample
        # A counterexample is only shapes. One that fails for some token ids alone could not be reproduced from it.
        return Solution(self._infer(True, fills=[1]), self.solution.ranges).counterexample

    def input_shapes(self, sizes: Mapping[Symbol, Size] | None = None) -> dict[str, list[int | str | None] | None]:
        return {name: self.shape_of(value, sizes) for name, value in self.inputs.values.items()}

    def shape_of(self, value: Value, sizes: Mapping[Symbol, Size] | None = None) -> list[int | str | None] | None:
        """A shape as reports give it: each dim an int, an expression or None."""
        if not isinstance(value, Tensor) or value.known_shape is None:
            return None
        return [dim.size if isinstance(dim.size, int) else self._shown(dim, sizes) for dim in value.known_shape]

    def _shown(self, dim: DimensionHandle, sizes: Mapping[Symbol, Size] | None) -> int | str | None:
        if not dim.is_known:
            return None
        size = substitute(dim.size, sizes) if sizes else dim.size
        return size if isinstance(size, int) else self.printer(size)
