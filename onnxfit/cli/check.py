"""`onnxfit check` and `onnxfit pin`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfit.cli.options import (
    Texts,
    format_option,
    model_argument,
    output_option,
    output_path,
    read_request,
    refuse_overwriting,
    save_model,
    size_options,
)

if TYPE_CHECKING:
    from onnxfit.analysis.analysis import Analysis
    from onnxfit.checking.report import Assessment

_FORMS_BY_SUFFIX = {".json": "json", ".html": "html", ".htm": "html"}


@click.command(short_help="Show which input sizes a model accepts, and why.")
@model_argument
@size_options
@click.option("--minShapes", "least", metavar="x:1x3x64x64,...", help="The min shapes of a trtexec profile to check.")
@click.option("--optShapes", "usual", metavar="x:1x3x64x64,...", help="The opt shapes of that profile.")
@click.option("--maxShapes", "greatest", metavar="x:1x3x64x64,...", help="The max shapes of that profile.")
@click.option("--print-profile", is_flag=True, help="Print a valid trtexec profile, within any --dim ranges.")
@click.option("--cost", is_flag=True, help="Count multiply-adds, weight bytes and peak tensor memory.")
@click.option("--all", "everything", is_flag=True, help="List every tensor, and the exact conditions with their nodes.")
@format_option("text", "json", "html")
@click.option(
    "--report", type=output_path, metavar="FILE", help="Write the report to this file. Its suffix picks the format."
)
@output_option("Save the model with its inferred shapes.")
def check(
    path: Path,
    shapes: Texts,
    dims: Texts,
    values: Texts,
    least: str | None,
    usual: str | None,
    greatest: str | None,
    print_profile: bool,
    cost: bool,
    everything: bool,
    form: str | None,
    report: Path | None,
    output: Path | None,
) -> None:
    """Show which input sizes MODEL accepts, and why the others fail. Needs neither weights nor a runtime.

    \b
    Examples:
      onnxfit check unet.onnx --report report.html
      onnxfit check unet.onnx --dim height=64..1024:32 --dim width=640
    """
    from onnxfit.analysis.analysis import Analysis
    from onnxfit.checking.report import Assessment

    if print_profile and any((least, usual, greatest, cost, everything, form, report, output)):
        raise click.UsageError("--print-profile can be combined only with --shape, --dim and --value")
    if output and not report and _FORMS_BY_SUFFIX.get(output.suffix.lower()) in ("html", form or "text"):
        raise click.UsageError(f"-o writes the model; for the report, give --report {output}")
    refuse_overwriting(report, path)
    if report and output and report.resolve() == output.resolve():
        raise click.UsageError("--report and --output name the same file")
    model, request = read_request(path, shapes, dims, values)
    analysis = Analysis(model, request)
    if print_profile:
        _print_profile(analysis)
        return
    profile = (least, usual, greatest)
    trouble = _profile_trouble(analysis, profile) if any(profile) else None
    assessment = trouble or Assessment(analysis)
    click.echo(_rendered(assessment, None if report else form, everything, cost))
    if report:
        form = form or _FORMS_BY_SUFFIX.get(report.suffix.lower())
        _write_report(_rendered(assessment, form, everything, cost), report)
    if assessment.errors or assessment.fidelity.is_broken_as_asked:
        if output:
            click.echo("no model was written", err=True)
        sys.exit(1)
    if any(profile):
        click.echo(_profile_remark(assessment, is_valid=trouble is None), err=True)
    if output:
        _save_with_shapes(assessment if assessment.analysis is analysis else Assessment(analysis), output)
    # A profile is for TensorRT, to which onnxruntime's faults and the CPU's kernels do not matter.
    sys.exit(int(assessment.fails and not any(profile)))


def _profile_trouble(analysis: Analysis, texts: Sequence[str | None]) -> Assessment | None:
    from converter.targets.tensorrt.shape_tensors import shape_inputs
    from onnxfit.checking.profiles import FLAGS, assess_profile
    from onnxfit.size_syntax import parse_profile

    names, shapers = analysis.model.input_names, shape_inputs(analysis.inference)
    profile = {flag: parse_profile(text, names, shapers) for flag, text in zip(FLAGS, texts, strict=True) if text}
    return assess_profile(analysis, profile)


def _save_with_shapes(assessment: Assessment, path: Path) -> None:
    from onnxfit.editing.pinning import pinned
    from onnxfit.editing.text import change_lines

    written = pinned(assessment)
    for line in change_lines(written.changes):
        click.echo(line, err=True)
    save_model(written.model, path)


def _print_profile(asked: Analysis) -> None:
    from onnxfit.checking.profiles import assess_profile, profile_text, suggest_profile, with_shape_values
    from onnxfit.checking.report import Assessment
    from onnxfit.errors import RefusedError
    from onnxfit.terminal import plain

    assessment = Assessment(with_shape_values(asked))
    fidelity, frozen = assessment.fidelity, ", ".join(assessment.frozen_dims)
    if fidelity.is_broken_as_asked or fidelity.truth is False:
        raise RefusedError(f"an engine would give wrong results, as tracing froze {frozen or 'its sizes'}; see `check`")
    profile, warnings = suggest_profile(assessment.analysis, fidelity.truth)
    if fidelity.is_broken:
        warnings.append(f"tracing froze {frozen}, so the profile keeps to sizes at which the results are right")
    warnings += [
        f"the values of '{name}' set shapes, and the profile allows only these; choose them with --value {name}=..."
        for name in assessment.analysis.request.values
        if name not in asked.request.values
    ]
    if assessment.cases and (trouble := assess_profile(assessment.analysis, profile)) and trouble.cases:
        pins = " ".join(f"--value {name}=..." for name in assessment.steering_inputs)
        raise RefusedError(f"the sizes that run depend on the value of an input; choose the case with {pins}")
    # Where the conditions are not the whole story, pinning the shapes may settle more.
    if assessment.gaps and (trouble := assess_profile(assessment.analysis, profile)):
        doubt = f"{assessment.gaps[0].message}; {assessment.gaps[0].help}"
        if trouble.errors:
            raise RefusedError(f"no valid profile was found: {doubt}")
        warnings.append(f"this profile may not run: {doubt}")
    for warning in warnings:
        click.echo(plain(f"warning: {warning}"), err=True)
    click.echo(plain(profile_text(profile)))


def _profile_remark(assessment: Assessment, is_valid: bool) -> str:
    if not is_valid:
        return "no shape of the profile is known to fail, but part of the model could not be checked"
    between = "; sizes between them must still meet the conditions" if assessment.conditions else ""
    return f"the profile is valid: the model runs at each of its shapes{between}"


def _write_report(text: str, path: Path) -> None:
    from onnxfit.files import replacing
    from onnxfit.terminal import plain

    with replacing(path) as stream:
        stream.write(f"{click.unstyle(text)}\n".encode())
    click.echo(plain(f"wrote {path}"), err=True)


def _rendered(assessment: Assessment, form: str | None, everything: bool, cost: bool) -> str:
    if form == "json":
        from onnxfit.terminal import as_json

        return as_json(assessment.to_dict(cost))
    if form == "html":
        from onnxfit.checking.html.page import check_html

        return check_html(assessment, cost)
    from onnxfit.checking.text import check_text

    text = check_text(assessment, everything)
    if not cost:
        return text
    from onnxfit.checking.cost_text import cost_text

    return f"{text}\n\n{cost_text(assessment, everything)}"
