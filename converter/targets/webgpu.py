"""onnxruntime's WebGPU provider. The rows were measured with its plugin 0.4, and the tests measure them again."""

from __future__ import annotations

from converter.target import Effect, Form, Target
from converter.targets.channels_last import channels_last
from converter.targets.kernels import Kernel, Kernels
from converter.targets.rows import on_form
from converter.targets.webgpu_convs import CONV_LIMITATIONS

_TYPES = ("float32", "float16", "int32", "uint32")

KERNELS = Kernels(
    "WebGPU",
    {
        "GridSample": Kernel(("float32", "float16"), range(16, 20)),
        "Pad": Kernel(_TYPES, range(1, 24)),
        "Resize": Kernel(_TYPES, ranks=range(2, 6), antialias=False, cubic_dtypes=("float32",)),
    },
    gathered_dtypes=_TYPES,
)

_TIE = "WebGPU can pick a neighbouring pixel in a nearest Resize at {}, as GPUs divide inexactly"
_COPY = "WebGPU resamples a Resize {} scale changes no size, where the CPU copies its input"
_POWER_OF_TWO = "resize by a power of two, or check that the difference is harmless"

_VALUES = (
    channels_last("WebGPU gives wrong values for a linear or cubic Resize with channels last"),
    on_form(Form.IDLE_SCALE, Effect.MISREAD, _COPY.format("whose"), "remove the node"),
    on_form(Form.POSSIBLE_IDLE_SCALE, Effect.MAY_BE_MISREAD, _COPY.format("of an input so small that its")),
    on_form(Form.NEAREST_TIE, Effect.MISREAD, _TIE.format("this scale"), _POWER_OF_TWO),
    on_form(Form.POSSIBLE_TIE, Effect.MAY_BE_MISREAD, _TIE.format("some sizes"), _POWER_OF_TWO),
    on_form(Form.CROPPED_WRAP, Effect.MISREAD, "WebGPU gives wrong values for a wrapping Pad that also crops"),
)

TARGET = Target(
    "webgpu",
    "webgpu",
    KERNELS.label,
    (*CONV_LIMITATIONS, *KERNELS.limitations(), *map(KERNELS.if_it_runs, _VALUES)),
    fallback=Target(),
    last_opsets=KERNELS.last_opsets,
    sums_taps=True,
    works_in_strips=False,
    needs_cpu_kernels=False,
)
