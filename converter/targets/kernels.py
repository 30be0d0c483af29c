"""The limitations that follow from a table of a GPU provider's sampling kernels."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from converter.change import change_at
from converter.sampling.spec import SAMPLING_OPERATORS
from converter.target import Edit, Effect, Form, Job, Limitation, Release, Violation
from converter.targets.rows import Fix, expand, on_form
from shapeinf.sites import Site

OPERATORS = (*SAMPLING_OPERATORS, "Upsample")
_EVERY_OPSET = range(2**63)
_NARROW_FLOATS = ("float16", "bfloat16")
_NARROW_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16")
_USUAL_NODE = "the provider runs such a node on a float32 input of rank 4"
_NEWER = "install a newer onnxruntime-gpu"


@dataclass(frozen=True)
class Kernel:
    dtypes: Container[str]
    opsets: range = _EVERY_OPSET
    later_opsets: tuple[int, Release] | None = None
    """The opset from which older releases have no kernel, and the first release that has."""
    later_dtypes: Mapping[str, Release] = field(default_factory=dict)
    ranks: Container[int] | None = None
    antialias: bool = True
    cubic_dtypes: Container[str] | None = None


@dataclass(frozen=True)
class Kernels:
    """A dtype or rank that is not known stands in no kernel's way."""

    label: str
    by_operator: Mapping[str, Kernel]
    gathered_dtypes: Container[str]
    """Those on which the provider runs an expansion."""
    release: Release = (1, 24)
    """The oldest onnxruntime that counts."""

    @property
    def last_opsets(self) -> dict[str, int]:
        return {name: kernel.opsets[-1] for name, kernel in self.by_operator.items() if kernel.opsets != _EVERY_OPSET}

    def limitations(self) -> Iterator[Limitation]:
        """A node has one of these at most."""
        yield on_form(Form.AFFINE_GRID, Effect.REFUSED, f"{self.label} has no AffineGrid", "make its size constant")
        yield self._row("operator", Effect.REFUSED, None, "`onnxfit convert` replaces it by a Resize")
        if not self.by_operator["Resize"].antialias:
            row = self._row("antialias", Effect.FAILS, expand, "resize without antialias")
            yield replace(row, text=f"{self.label} has no Resize with antialias", form=Form.ANTIALIAS)
        yield self._row("type", Effect.REFUSED, lambda found: _in_float32(found) or self._expanded(found))
        yield self._row("opset", Effect.REFUSED, self._expanded)
        yield self._row("cubic-type", Effect.FAILS, _in_float32)
        yield self._row("rank", Effect.FAILS, lambda found: expand(found) if found.site.op_type == "Resize" else None)
        yield self._row("later-type", Effect.ONCE_REFUSED, _in_float32, _NEWER)
        yield self._row("later-opset", Effect.ONCE_REFUSED, None, self._older_opset)

    def if_it_runs(self, row: Limitation) -> Limitation:
        """For a fault in a kernel's values, which spares the nodes that never reach it."""

        def affects(site: Site) -> object:
            return self._lack(site)[0] in ("", "later-type", "later-opset") and row.affects(site)

        return replace(row, affects=affects)

    def _row(
        self, name: str, effect: Effect, fix: Fix | None, advice: str | Callable[[Site], str] = _USUAL_NODE
    ) -> Limitation:
        def text(site: Site) -> str:
            return f"{self.label} has no {site.operator} {self._lack(site)[1]}".rstrip()

        operators = [operator for operator in OPERATORS if operator != "AffineGrid"]
        return Limitation(name, effect, text, advice, operators, lambda site: self._lack(site)[0] == name, fix)

    def _lack(self, site: Site) -> tuple[str, str]:
        """The name of the node's limitation, and which variant of the operator is missing. Empty if it has none."""
        if not site.node.inputs:
            return "", ""
        if (kernel := self.by_operator.get(site.operator)) is None:
            return "operator", ""
        dtype, shape = site.dtype(), site.shape()
        if site.opset not in kernel.opsets:
            return "opset", f"at opset {site.opset}"
        if dtype and dtype not in kernel.dtypes:
            return "type", f"for {dtype}"
        if site.attributes.get("antialias") and not kernel.antialias:
            return "antialias", ""
        if site.attributes.get("mode") == "cubic" and dtype and dtype not in (kernel.cubic_dtypes or kernel.dtypes):
            return "cubic-type", f"in mode cubic for {dtype}"
        if shape is not None and kernel.ranks is not None and len(shape) not in kernel.ranks:
            return "rank", f"for rank {len(shape)}"
        if dtype and self.release < (first := kernel.later_dtypes.get(dtype, self.release)):
            return "later-type", f"for {dtype} {before(first)}"
        if kernel.later_opsets and site.opset >= kernel.later_opsets[0] and self.release < kernel.later_opsets[1]:
            return "later-opset", f"at opset {site.opset} {before(kernel.later_opsets[1])}"
        return "", ""

    def _expanded(self, violation: Violation) -> Edit | None:
        """Only if that puts the work on the device. An integer Resize that interpolates would come out one off."""
        site = violation.site
        is_exact = site.op_type != "Resize" or _only_copies(site)
        return expand(violation) if is_exact and site.dtype() in self.gathered_dtypes else _in_float32(violation)

    def _older_opset(self, site: Site) -> str:
        later = self.by_operator[site.operator].later_opsets
        assert later is not None
        return f"write the model at opset {later[0] - 1} with `onnxfit convert --opset {later[0] - 1}`, or {_NEWER}"


def before(release: Release) -> str:
    return "before onnxruntime {}.{}".format(*release)


def _only_copies(site: Site) -> bool:
    return site.op_type == "Pad" or site.attributes.get("mode", "nearest" * (site.op_type == "Resize")) == "nearest"


def _in_float32(violation: Violation) -> Edit | None:
    """Casts around the node, where they lose nothing. The CPU also computes narrow floats in float32."""
    site, dtype = violation.site, violation.site.dtype()
    is_exact = dtype in _NARROW_FLOATS or (dtype in _NARROW_INTEGERS and _only_copies(site))
    return Edit(partial(_widen, violation)) if is_exact and site.op_type in SAMPLING_OPERATORS else None


def _widen(violation: Violation, job: Job) -> None:
    site = violation.site
    inputs = [job.editor.input(site, place) if site.input(place) else None for place in range(len(site.node.inputs))]
    x = job.editor.input(site)
    narrow = (x.dtype.name, *_NARROW_FLOATS)
    wide = [value.to(np.float32) if value and value.dtype.name in narrow else value for value in inputs]
    y = x.builder.op(site.op_type, *wide, **site.attributes).to(x.dtype)
    job.editor.replace(site, [y], change_at(site, site.op_type, f"{site.op_type} in float32", violation.reason))
