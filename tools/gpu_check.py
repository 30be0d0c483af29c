"""Run the mode cases on each of onnxruntime's GPU providers that starts, and compare them with the CPU.

Prints a Markdown table for each provider as soon as it is done. The exit status is 1 if a case goes wrong that `run`
had not warned of, and 2 if no provider starts. It needs neither PyTorch nor z3 nor the network.
"""

from __future__ import annotations

import argparse
import enum
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnx import ModelProto, parser

from converter.targets.providers import LINKED_TENSORRT
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import counted
from onnxfit.errors import RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.running.checked_run import plan_run
from onnxfit.running.device_run import DeviceRun
from onnxfit.running.devices import Device, is_emulated, start
from onnxfit.running.sessions import import_onnxruntime
from shapeinf.values import NumpyArray
from tools.mode_cases import mode_cases

GPUS = {device.name.lower(): device for device in Device if device is not Device.CPU}
# Nodes of other exporters, which the rules say that some provider gets wrong. A real GPU confirms or refutes that.
_SUSPECTS = [
    (20, "float[1,2,5,6] x, float[1,4,4,2] g", "", 'GridSample <mode="linear"> (x, g)'),
    (19, "float[1,4,5,8] x", "<int64[8] pads = {0,0,0,3, 0,0,0,-1}>", 'Pad <mode="wrap"> (x, pads)'),
    *(
        (18, "float[1,4,5,8] nhwc", "<float[4] scales = {1,2,2,1}>", f'Resize <mode="{mode}"> (nhwc, , scales)')
        for mode in ("nearest", "linear", "cubic")
    ),
]


class Outcome(enum.Enum):
    AGREES = "Agree"
    LEFT = "Agree, but left to another provider"
    FORETOLD = "Wrong, with a warning"
    UNFORESEEN = "Wrong, with none"


@dataclass(frozen=True)
class Trial:
    group: str
    label: str
    model: ModelProto
    feeds: dict[str, NumpyArray]


def trials(device: Device, every: int = 1) -> Iterator[Trial]:
    """The suspects come last, since a kernel that goes out of bounds can spoil all later runs."""
    target = LINKED_TENSORRT.name if device is Device.TENSORRT else "onnxruntime"
    for case in mode_cases()[::every]:
        yield Trial(case.group, str(case), case.model(target), case.feeds())
    for opset, inputs, constants, node in _SUSPECTS:
        text = f'<ir_version: 9, opset_import: ["": {opset}]> g ({inputs}) => (float[?,?,?,?] y) {constants}'
        yield Trial(
            "other exporters' nodes", f"{node}, opset {opset}", parser.parse_model(f"{text} {{y = {node}}}"), {}
        )


def judge(trial: Trial, device: Device) -> tuple[Outcome, str | None]:
    """With what there is to tell: a fault, a warning, or both."""
    run = DeviceRun(plan_run(ModelFile(trial.model), SizeRequest(), trial.feeds, 0), device)
    warning = next((finding.message for finding in run.device_warnings()), None)
    try:
        result = run.run(compare=True)
        fault = next((difference.fault for difference in result.differences.values() if difference.fault), None)
    except (RefusedError, SetupError) as error:
        fault = str(error)
    if fault:
        return (Outcome.FORETOLD, warning) if warning else (Outcome.UNFORESEEN, f"**No warning**, but {fault}")
    if result.left_device_idle or (result.assignment and result.assignment.cpu_fallbacks):
        return Outcome.LEFT, None
    return Outcome.AGREES, warning and f"**Agrees**, despite the warning that {warning}"


def table(counts: dict[str, Counter[Outcome]]) -> list[str]:
    rows = [
        ["Call", "Cases", *(outcome.value for outcome in Outcome)],
        ["---"] * (len(Outcome) + 2),
        *(
            [group, str(count.total()), *(str(count[outcome]) for outcome in Outcome)]
            for group, count in {**counts, "all": sum(counts.values(), Counter())}.items()
        ),
    ]
    return [f"| {' | '.join(row)} |" for row in rows]


def check(device: Device, every: int) -> bool:
    """Prints the device's table, and tells whether nothing unforeseen happened."""
    driver = ", on a software driver" * is_emulated(start(device, tf32=False))
    counts, labels = defaultdict(Counter), defaultdict(list)
    for trial in trials(device, every):
        outcome, remark = judge(trial, device)
        counts[trial.group][outcome] += 1
        labels[remark].append(trial.label)
        print("F" if outcome is Outcome.UNFORESEEN else ".", end="", file=sys.stderr, flush=True)
    remarks = [
        f"- {remark}: {counted(len(cases), 'case')}, such as `{cases[0]}`" for remark, cases in labels.items() if remark
    ]
    title = f"\n{device.label}, onnxruntime {import_onnxruntime().__version__}{driver}:"
    print(title, "", *table(counts), "", *remarks, sep="\n", flush=True)
    return not any(count[Outcome.UNFORESEEN] for count in counts.values())


def main(arguments: Sequence[str] | None = None) -> int:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--device", choices=GPUS, action="append", help="only this one; may be repeated")
    options.add_argument(
        "--every", type=int, default=1, metavar="N", help="only each Nth case: TensorRT builds an engine for each"
    )
    chosen = options.parse_args(arguments)
    if chosen.every < 1:
        options.error("--every must be 1 or more")
    import_onnxruntime().set_default_logger_severity(4)
    verdicts = []
    for name in chosen.device or GPUS:
        try:
            verdicts.append(check(GPUS[name], chosen.every))
        except SetupError as error:
            print(error, file=sys.stderr)
    return int(not all(verdicts)) if verdicts else 2


if __name__ == "__main__":
    sys.exit(main())
