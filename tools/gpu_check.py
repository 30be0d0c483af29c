"""Run the mode cases, as written for each of onnxruntime's GPU providers that starts, and compare them with the CPU.

Prints a Markdown table for each provider as soon as it is done. The exit status is 1 if a case goes wrong or leaves the
device, and 2 if no provider starts. It needs neither PyTorch nor z3 nor the network.
"""

from __future__ import annotations

import argparse
import enum
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto, parser

from converter.pipelines.convert import convert_model
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import counted
from onnxfit.errors import RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.running.checked_run import CheckFailed, plan_run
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
    (18, "float[1,2,8,8] x", "<float[4] s = {1,1,0.5,0.5}>", 'Resize <mode="cubic", antialias=1> (x, , s)'),
    *(
        (18, "float[1,4,5,8] nhwc", "<float[4] scales = {1,2,2,1}>", f'Resize <mode="{mode}"> (nhwc, , scales)')
        for mode in ("nearest", "linear", "cubic")
    ),
]


class Outcome(enum.Enum):
    AGREES = "Agree"
    LEFT = "Agree, but left to another provider"
    WRONG = "Wrong"


@dataclass(frozen=True)
class Trial:
    group: str
    label: str
    model: ModelProto
    feeds: dict[str, NumpyArray]


def trials(device: Device, every: int = 1) -> Iterator[Trial]:
    for case in mode_cases()[::every]:
        yield Trial(case.group, str(case), case.model(device.target.name), case.feeds())
    for trial in suspects():
        yield replace(trial, model=convert_model(trial.model, None, device.target, False, None)[0])


def suspects() -> Iterator[Trial]:
    for opset, inputs, constants, node in _SUSPECTS:
        text = f'<ir_version: 9, opset_import: ["": {opset}]> g ({inputs}) => (float[?,?,?,?] y) {constants}'
        model = parser.parse_model(f"{text} {{y = {node}}}")
        yield Trial("other exporters' nodes", f"{node}, opset {opset}", model, {})


def judge(trial: Trial, device: Device) -> tuple[Outcome, str | None]:
    """The model runs as it is, without the fixes of `run`. The text says what went wrong."""
    try:
        plan = plan_run(ModelFile(trial.model), SizeRequest(), trial.feeds, 0)
        result = DeviceRun(plan, device, fixes=False).run(compare=True)
    except (CheckFailed, RefusedError, SetupError) as error:
        return Outcome.WRONG, str(error)
    if fault := next((difference.fault for difference in result.differences.values() if difference.fault), None):
        return Outcome.WRONG, fault
    if fallbacks := result.assignment and result.assignment.cpu_fallbacks:
        return Outcome.LEFT, fallbacks[0].message
    return (Outcome.LEFT, "no node ran on the device") if result.left_device_idle else (Outcome.AGREES, None)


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
    """Prints the device's table, and tells whether every case agreed there."""
    driver = ", on a software driver" * is_emulated(start(device, tf32=False))
    counts, labels = defaultdict(Counter), defaultdict(list)
    for trial in trials(device, every):
        outcome, remark = judge(trial, device)
        counts[trial.group][outcome] += 1
        labels[remark].append(trial.label)
        print("." if outcome is Outcome.AGREES else "F", end="", file=sys.stderr, flush=True)
    remarks = [
        f"- {remark}: {counted(len(cases), 'case')}, such as `{cases[0]}`" for remark, cases in labels.items() if remark
    ]
    title = f"\n{device.label}, onnxruntime {import_onnxruntime().__version__}{driver}:"
    print(title, "", *table(counts), "", *remarks, sep="\n", flush=True)
    # These come last, since a kernel that goes out of bounds can spoil all later runs.
    print("\nOther exporters' nodes before they are converted:\n")
    for trial in suspects():
        print(f"- `{trial.label}`: {judge(trial, device)[1] or 'it agrees'}", flush=True)
    return all(count[Outcome.AGREES] == count.total() for count in counts.values())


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
