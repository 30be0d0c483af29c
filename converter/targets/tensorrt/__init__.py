"""TensorRT and TensorRT-RTX, in each of their releases."""

from __future__ import annotations

from converter.graph.editor import CountedChange
from converter.passes.inline_branches import inline_branches
from converter.target import Job, Target
from converter.targets.tensorrt import dtypes, nodes, operators, sampling, sizes
from converter.targets.tensorrt.fixes.retarget_taps import retarget_taps
from converter.targets.tensorrt.fixes.scalar_bounds import scalar_bounds
from converter.targets.tensorrt.releases import Releases
from converter.targets.tensorrt.rows import limitations_of
from converter.tensorrt.annotations import annotate_in_place

_ANNOTATED = CountedChange("node", "annotated", "TensorRT's layer settings go into node metadata")


def named(name: str) -> Target | None:
    if (releases := Releases.named(name)) is None:
        return None
    # Ranks come first, as the other fixes need them. Types come last, as the others write nodes of the old ones.
    limitations = (
        *limitations_of(sizes.ROWS, releases),
        *sampling.limitations(releases),
        operators.limitation(releases),
        *limitations_of([*nodes.ROWS, *dtypes.ROWS], releases),
    )
    return Target(
        releases.name,
        "tensorrt",
        "TensorRT",
        limitations,
        prepare=(_inline_decided_branches, retarget_taps),
        finish=(_annotate,),
        sums_taps=True,
        works_in_strips=False,
        picks_nearest_exactly=True,
        has_layers=True,
        needs_cpu_kernels=False,
    )


def _inline_decided_branches(job: Job) -> None:
    inline_branches(job.editor, is_wanted=lambda site: not job.is_skipped(site.node))
    if job.editor.commit():
        scalar_bounds(job)
        job.editor.note(None)


def _annotate(job: Job) -> None:
    for site in job.sites():
        job.editor.note(_ANNOTATED, annotate_in_place(site, job.editor.names(site.body).new))
