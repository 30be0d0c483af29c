"""Rewrite the standard sampling nodes that the opset lacks a feature for, or that the target mishandles."""

from __future__ import annotations

from converter.change import change_at
from converter.errors import UnreadableError
from converter.graph.opset_range import OLDEST_OPSET
from converter.passes.convert_job import ConvertJob
from converter.sampling.expansion import Expansion
from converter.target import Target
from shapeinf.sites import Site


def expand_sampling(job: ConvertJob, site: Site) -> None:
    target = Target() if job.is_skipped(site.node) else job.target
    if site.opset < OLDEST_OPSET or (expansion := Expansion.of(site, job.opset, target, job.native)) is None:
        return
    try:
        lowered = expansion.lower(job.names_under(site))
    except UnreadableError as error:
        if expansion.is_precaution:
            return  # the node may well be read right, and the report warns of it
        raise UnreadableError(f"{expansion.reason}, and {error}") from error
    job.replace(site, lowered.nodes, change_at(site, site.op_type, lowered.summary, expansion.reason, lowered.notes))
