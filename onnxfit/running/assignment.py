"""Where a model's nodes ran, from onnxruntime's own record."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace

from converter.target import Effect, Violation
from converter.targets.kernels import OPERATORS
from onnxfit.analysis.analysis import Analysis
from onnxfit.files import ModelFile
from onnxfit.findings import Finding, Severity
from onnxfit.rules.deployment import cpu_fallback, finding_of
from onnxfit.running.devices import Device, provider_label
from shapeinf.graph.nodes import counterpart
from shapeinf.sites import Site

_TAG = re.compile(r"\[sampling node (\d+)\]")


@dataclass(frozen=True)
class Assignment:
    counts: Counter[str]
    """Nodes by provider, after onnxruntime has folded some and added others."""
    cpu_fallbacks: list[Finding]
    """The sampling nodes that the device left to another provider."""
    left_device_idle: bool
    """Whether there were nodes to run, and the device took none."""


class SamplingNodes:
    """A model's sampling nodes, subgraphs and functions included, as they fare on a GPU."""

    def __init__(self, analysis: Analysis, device: Device) -> None:
        self._model, self._device, self._target = analysis.model, device, device.target
        self._sites = list(analysis.inference.sites(*OPERATORS))

    def _refusals(self, site: Site) -> list[Violation]:
        found = self._target.review(site)
        return [violation for violation in found if violation.effect in (Effect.REFUSED, Effect.ONCE_REFUSED)]

    def tagged_model(self) -> ModelFile:
        """The record knows nodes by name alone, which may be empty or shared, and which inlining adds to."""
        model = replace(self._model, proto=deepcopy(self._model.proto))
        for number, site in enumerate(self._sites):
            node = counterpart(model.proto, site.node)
            node.name = f"{node.name or site.node.name} [sampling node {number}]"
        return model

    def assignment(self, record: list[tuple[str, str]]) -> Assignment:
        """`record` is that of a session on `tagged_model`."""
        left_to: dict[int, str] = {}
        for name, provider in record:
            if provider != self._device.provider:
                # A node in a function has a tag for each call, and the calls may differ in type.
                numbers = [int(number) for number in _TAG.findall(name)]
                left_to |= dict.fromkeys(
                    [number for number in numbers if self._refusals(self._sites[number])] or numbers, provider
                )
        cpu_fallbacks = (self._fallback(self._sites[number], left_to[number]) for number in sorted(left_to))
        counts = Counter(provider for _, provider in record)
        return Assignment(counts, merged(cpu_fallbacks), bool(counts) and self._device.provider not in counts)

    def _fallback(self, site: Site, provider: str) -> Finding:
        reason = f"{self._device.label} did not take it"
        advice = "if it only works on shapes, that costs nothing; onnxruntime's verbose log tells why"
        if refusals := self._refusals(site):
            reason, advice = refusals[0].reason, finding_of(refusals[0], Severity.WARNING).help
        message = f"{site.node.operator} was left to {provider_label(provider)}: {reason}"
        return cpu_fallback.finding(site.node, message, advice, key="assigned")


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for all the nodes of which the same is said."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.message, finding.help].append(finding)
    return [replace(first, details=tuple(f"also {other.node}" for other in rest)) for first, *rest in groups.values()]
