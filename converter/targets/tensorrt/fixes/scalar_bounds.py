"""Give Range scalars. onnxruntime takes a vector of one, but only while a branch hides its shape."""

from __future__ import annotations

import numpy as np

from converter.graph.editor import CountedChange
from converter.target import Job

_RESHAPED = CountedChange("Range bound", "scalar", "onnxruntime would refuse a vector there, now that the If is gone")


def scalar_bounds(job: Job) -> None:
    editor = job.editor
    for site in job.sites("Range"):
        builder = editor.builder(site.body)
        for position in (place for place in range(3) if site.shape(place) == (1,)):
            scalar = builder.op("Reshape", editor.input(site, position), builder.array([], np.int64))
            editor.set_input(site, position, scalar, _RESHAPED)
