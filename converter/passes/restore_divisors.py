"""Give an average pool the `divisor_override` that the exporter dropped."""

from __future__ import annotations

import math

from converter.change import change_at
from converter.errors import UnreadableError
from converter.graph.builder import Array, Builder
from converter.passes.convert_job import ConvertJob
from converter.sampling.labels import CALL_KEY
from converter.sampling.readers.pool_divisors import pool_without_divisor
from shapeinf.sites import Site


def restore_divisor(job: ConvertJob, site: Site) -> None:
    if (pool := pool_without_divisor(site)) is None or job.is_skipped(site.node):
        return
    if pool.divisor is None:
        raise UnreadableError("the exporter dropped a computed divisor_override; export again with onnxfit.export")
    builder, tensor = Builder(job.opset, job.names_under(site), Array), site.input()
    x = builder.named(site.input_name(), tensor.dtype if tensor else 0)
    # Every window is whole and counts its padding, so each mean is the sum over the kernel's area.
    pads = pool.padding + pool.end_padding
    mean = builder.op("AveragePool", x, kernel_shape=pool.kernel, strides=pool.strides, pads=pads, count_include_pad=1)
    nodes = builder.finish(mean * (math.prod(pool.kernel) / pool.divisor), site.output_name())
    nodes[-1].metadata_props.add(key=CALL_KEY, value=str(pool))
    after = ", ".join(node.op_type for node in nodes if node.op_type != "Constant")
    reason = "it was exported wrongly: the divisor was dropped"
    job.replace(site, nodes, change_at(site, str(pool), after, reason, changes_values=True))
