"""onnxruntime's CUDA provider.

`tools/cuda_placement.py` measures the kernels, over stub libraries that compute no values. The wrong values are
users' reports: microsoft/onnxruntime 12815 and 25264.
"""

from __future__ import annotations

from converter.target import Effect, Form, Target
from converter.targets.channels_last import channels_last
from converter.targets.kernels import Kernel, Kernels, before
from converter.targets.rows import on_form
from shapeinf.sites import Site

_FLOATS = ("float32", "float16", "float64")
_RESIZED = (*_FLOATS, "int32", "uint8")

KERNELS = Kernels(
    "CUDA",
    {
        "GridSample": Kernel(("float32",), later_opsets=(20, (1, 25))),
        "Pad": Kernel(
            (*_FLOATS, "bfloat16", "bool"),
            later_opsets=(19, (1, 25)),
            later_dtypes={"bfloat16": (1, 32)},
            ranks=range(1, 9),
        ),
        "Resize": Kernel(_RESIZED, later_opsets=(19, (1, 25)), ranks=range(1, 6)),
        "Upsample": Kernel(_RESIZED),
    },
    gathered_dtypes=(*_FLOATS, "int32", "int64"),
)


def _on_channels_last(site: Site) -> str:
    if site.attributes.get("antialias"):
        return f"CUDA fails on an antialiased Resize with channels last {before((1, 27))}"
    return f"CUDA gives wrong values for a linear or cubic {site.operator} with channels last"


_VALUES = (
    channels_last(_on_channels_last),
    on_form(Form.CUBIC_ANTIALIAS, Effect.MISREAD, "CUDA gives wrong values for a cubic Resize with antialias"),
    *(
        on_form(form, Effect.UNVERIFIED, f"{form.value} is not verified on CUDA")
        for form in (Form.NEAREST_TIE, Form.POSSIBLE_TIE)
    ),
)

TARGET = Target(
    "cuda",
    "cuda",
    KERNELS.label,
    (*KERNELS.limitations(), *map(KERNELS.if_it_runs, _VALUES)),
    fallback=Target(),
    default_opset=18,  # the last at which every release has Resize and Pad
    sums_taps=True,  # a MatMul would be rounded to TF32
    works_in_strips=False,
    needs_cpu_kernels=False,
)
