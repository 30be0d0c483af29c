"""Where a model's nodes ran, from onnxruntime's own record, and what is known beforehand to go wrong there."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

from converter.target import Effect
from converter.targets import target_named
from converter.targets.providers import (
    LINKED_TENSORRT,
    PROVIDERS,
    Limitation,
    SamplingNode,
    cuda_misreading,
    webgpu_misreading,
)
from onnxfit.analysis.analysis import Analysis
from onnxfit.files import ModelFile
from onnxfit.findings import Finding, Severity
from onnxfit.rules.deployment import cpu_fallback, cuda_misread, tensorrt_misread, webgpu_misread
from onnxfit.running.devices import Device, provider_label
from shapeinf.graph.nodes import counterpart
from shapeinf.sites import Site

_CONVERT_FOR_TENSORRT = "`onnxfit convert --target tensorrt` writes it in a form that TensorRT reads correctly"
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
        self._model, self._device = analysis.model, device
        provider = PROVIDERS[device.name.lower()]
        forms = ((site, SamplingNode.of(site)) for site in analysis.inference.sites())
        self._limitations = {site: provider.limitation(form) for site, form in forms if form}
        self._sites = list(self._limitations)

    def warnings(self) -> list[Finding]:
        """The nodes that the device takes, and then fails on or gets wrong."""
        return _merged(finding for site in self._sites for finding in self._harms(site))

    def _harms(self, site: Site) -> Iterator[Finding]:
        is_offered = self._device is not Device.TENSORRT or self._tensorrt_reasons(site, Effect.REFUSED)
        if is_offered and (limitation := self._limitations[site]) and limitation.harm is Effect.FAILS:
            message = f"{limitation.reason}, but takes the node and then fails"
            yield cpu_fallback.finding(site.node, message, limitation.help, key="fails")
        if self._device is Device.WEBGPU and (misreading := webgpu_misreading(site)):
            yield webgpu_misread.finding(site.node, misreading.reason, self._advice(misreading), key="misread")
        if is_offered and self._device is not Device.WEBGPU and (misreading := cuda_misreading(site)):
            yield cuda_misread.finding(site.node, misreading.reason, self._advice(misreading), key="misread")
        for reason in self._tensorrt_reasons(site, Effect.MISREAD):
            # An error would say that the model is not run.
            yield tensorrt_misread.finding(
                site.node, reason, _CONVERT_FOR_TENSORRT, key="misread", severity=Severity.WARNING
            )

    def _advice(self, misreading: Limitation) -> str:
        command = f"onnxfit lint --device {self._device.name.lower()} --fix"
        return f"{misreading.help}; `{command}` does that" if misreading.is_fixable else misreading.help

    def _tensorrt_reasons(self, site: Site, harm: Effect) -> list[str]:
        found = target_named(LINKED_TENSORRT).review(site) if self._device is Device.TENSORRT else ()
        return [limitation.reason for limitation in found if limitation.effect is harm]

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
                    [number for number in numbers if self._limitations[self._sites[number]]] or numbers, provider
                )
        cpu_fallbacks = (self._fallback(self._sites[number], left_to[number]) for number in sorted(left_to))
        counts = Counter(provider for _, provider in record)
        return Assignment(counts, _merged(cpu_fallbacks), bool(counts) and self._device.provider not in counts)

    def _fallback(self, site: Site, provider: str) -> Finding:
        reason = f"{self._device.label} did not take it"
        advice = "if it only works on shapes, that costs nothing; onnxruntime's verbose log tells why"
        if refusals := self._tensorrt_reasons(site, Effect.REFUSED):
            reason, advice = refusals[0], _CONVERT_FOR_TENSORRT
        elif (limitation := self._limitations[site]) and provider == Device.CPU.provider:
            reason, advice = limitation.reason, limitation.help
        message = f"{site.node.operator} was left to {provider_label(provider)}: {reason}"
        return cpu_fallback.finding(site.node, message, advice, key="assigned")


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for all the nodes of which the same is said."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.message, finding.help].append(finding)
    return [replace(first, details=tuple(f"also {other.node}" for other in rest)) for first, *rest in groups.values()]
