"""The Python interface. A model that is passed in is never changed. Each function imports what it needs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from converter.change import Change
from converter.errors import InvalidCallError
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile, ModelSource, read_model, write_model
from onnxfit.verifying.memory import DEFAULT_BUDGET
from shapeinf.values import NumpyArray

if TYPE_CHECKING:
    from converter.tensorrt.annotations import NodeLayer
    from onnxfit.checking.report import CheckReport
    from onnxfit.diffing.report import DiffReport
    from onnxfit.editing.converting import Converted
    from onnxfit.linting.report import LintReport
    from onnxfit.running.report import RunReport
    from onnxfit.verifying.report import Verification


class InexactWarning(UserWarning):
    """The model that was made can differ from PyTorch, in the way that the message says."""


def _request(shapes: Any, dims: Any = None, values: Any = None) -> SizeRequest:
    for name, given, example in (
        ("shapes", shapes, '{"image": [1, 3, 224, 224]}'),
        ("dims", dims, '{"height": 224}'),
        ("values", values, '{"sr": 16000}'),
    ):
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"{name} must be a dict such as {example}, not {type(given).__name__}")
    for name, shape in (shapes or {}).items():
        if isinstance(shape, str) or not isinstance(shape, Collection) or getattr(shape, "ndim", 1) != 1:
            raise TypeError(f"the shape of '{name}' must be a list such as [1, 3, 64, 64], not {type(shape).__name__}")
    return SizeRequest(shapes or {}, dims or {}, values or {})


def make(
    op: str,
    inputs: Mapping[str, Sequence[int | str | None]],
    *,
    dtype: Any = "float32",
    opset: int | None = None,
    target: str = "onnxruntime",
    native: bool = False,
    inexact: bool = False,
    **kwargs: Any,
) -> ModelProto:
    """A model that computes `torch.nn.functional.<op>(input, **kwargs)`.

    `inputs` gives the shape of "input" (theta, for affine_grid) and, for grid_sample, of "grid".
    A name in a shape is a dynamic dim. `native` asks for one node even where that is not exact. `inexact`
    accepts small differences where the target lacks float64.
    """
    from converter.pipelines.make import build_model
    from converter.targets import target_named
    from onnxfit.editing.gate import through_gate

    made = build_model(op, inputs, kwargs, dtype, opset, target_named(target, inexact), native)
    for note in made.lowered.notes:
        warnings.warn(note, InexactWarning, stacklevel=2)
    return through_gate(made.model)[0].model.proto


class Conversion:
    """A model that onnxfit wrote, with its changes. External weights stay in their files: `save` takes them along."""

    def __init__(self, converted: Converted) -> None:
        model = converted.model
        whole = model.proto if model.converted_locations else model.whole()
        self._converted = replace(converted, model=replace(model, proto=whole))

    @cached_property
    def model(self) -> ModelProto:
        """External weights that became float16 lie in no file yet, so the first use loads them."""
        from onnxfit.files.halving import with_converted_weights

        return with_converted_weights(self._converted.model)

    @property
    def changes(self) -> list[Change]:
        return self._converted.changes

    @property
    def layers(self) -> list[NodeLayer]:
        """For a TensorRT target, the layer settings of each sampling node."""
        return self._converted.layers

    def save(self, path: str | os.PathLike[str]) -> None:
        from onnxfit.files.halving import with_converted_weights

        model = self._converted.model
        if model.converted_locations and "model" in vars(self) and self.model != with_converted_weights(model):
            model = replace(model, proto=self.model)  # the caller has edited it
        for location in write_model(model, Path(path)):
            warnings.warn(f"the weights file '{location}' was not found; {path} still refers to it", stacklevel=2)

    def verify(self) -> Verification:
        """Run the model at each kind of size against PyTorch or its source, as `convert --verify` does."""
        return self._converted.verify()

    def to_dict(self) -> dict[str, Any]:
        """The report as `onnxfit convert --format json` prints it."""
        return self._converted.to_dict()

    def __repr__(self) -> str:
        return f"Conversion(changes={self.changes!r})"


def convert(
    model: ModelSource,
    *,
    opset: int | None = None,
    target: str = "onnxruntime",
    native: bool = False,
    inexact: bool = False,
    dims: Mapping[str, int | range] | None = None,
    upsample_as: str | None = None,
    trust: bool = False,
    dtype: Any = None,
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | Any = None,
    float16_io: bool = False,
    unchecked: bool = False,
) -> Conversion:
    """Replace the nodes that stand for PyTorch's sampling calls by standard ONNX that computes the same.

    `dims` gives the sizes that the result must be exact for, which can keep a call one node. `upsample_as` is
    "bilinear" or "bilinear-align-corners", if an old linear Upsample stood for that.

    A path that ends in .pt2 is a program that `torch.export.save` wrote. One that could run code needs `trust`.

    `dtype="float16"` converts what is safe in float16, and measures the result on `inputs` or on noise. `float16_io`
    converts the inputs and outputs too. `unchecked` goes on even if the model cannot be run.
    """
    from converter.targets import target_named
    from onnxfit.editing.half.converting import in_half
    from onnxfit.editing.half.request import HalfRequest
    from onnxfit.editing.sources import convert_source

    half = HalfRequest.of(dtype, None if inputs is None else partial(_input_sets, inputs), float16_io, unchecked)
    converted = convert_source(model, opset, target_named(target, inexact), native, dims or {}, upsample_as, trust)
    return Conversion(in_half(converted, half) if half else converted)


def _input_sets(inputs: Any, model: ModelFile) -> list[dict[str, NumpyArray]]:
    """From one array, one mapping or several."""
    from onnxfit.running.feeds import as_array, input_arrays

    if hasattr(inputs, "shape"):
        inputs = {"": inputs}
    sets = [inputs] if isinstance(inputs, Mapping) else inputs or ()
    return [input_arrays({name: as_array(x) for name, x in given.items()}, model, "`inputs`") for given in sets]


def export(
    module: Any,
    args: Any = (),
    path: str | os.PathLike[str] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    target: str = "onnxruntime",
    native: bool = False,
    inexact: bool = False,
    optimize: bool = True,
    verify: bool = True,
    guard: bool = True,
    keep_source: bool = False,
    dtype: Any = None,
    float16_io: bool = False,
    **options: Any,
) -> Conversion:
    """Export a `torch.nn.Module` or an ExportedProgram, with every sampling call exact, and write it to `path`.

    `args`, `kwargs`, `dynamic_shapes`, the names, `optimize` and further `options` are those of `torch.onnx.export`.
    `verify` compares the result with the module, and raises ConversionError if they differ. `guard` makes the model
    fail at sizes where tracing made it wrong. `keep_source` leaves folders and lines of code in its metadata.
    `dtype` and `float16_io` are as for `convert`, which then measures on the example.
    """
    from converter.targets import target_named
    from onnxfit.editing.half.converting import in_half
    from onnxfit.editing.half.request import HalfRequest
    from onnxfit.pytorch import require_pytorch

    require_pytorch()
    from onnxfit.editing.exporting import exported
    from onnxfit.pytorch.source import ExportSource

    args = args if isinstance(args, tuple) else (args,)
    options["optimize"] = optimize
    source = ExportSource(module, args, dict(kwargs or {}), dynamic_shapes, input_names, output_names, options)
    source = replace(source, verify=verify, guard=guard, keep_source=keep_source)
    half = HalfRequest.of(dtype, None, float16_io, unchecked=bool(dtype) and not verify)
    converted = exported(source, opset, target_named(target, inexact), native)
    conversion = Conversion(converted := in_half(converted, half) if half else converted)
    for change in conversion.changes:
        for note in change.notes:
            warnings.warn(f"{change.before}: {note}", InexactWarning, stacklevel=2)
    for reason in converted.unresolved:
        warnings.warn(reason, stacklevel=2)
    if path is not None:
        conversion.save(path)
    return conversion


def translation_table(
    *, target: str = "onnxruntime", native: bool = False, inexact: bool = False
) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` with which `torch.onnx.export` writes sampling calls as `export` does."""
    from converter.targets import target_named
    from onnxfit.pytorch import require_pytorch

    require_pytorch()
    from onnxfit.pytorch.table import lowering_table

    return lowering_table(target_named(target, inexact), native, InexactWarning)


def check(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    dims: Mapping[str, int | range] | None = None,
    values: Mapping[str, Any] | None = None,
    cost: bool = False,
) -> CheckReport:
    """Work out every tensor's shape, and say which input sizes the model accepts.

    `shapes` pins inputs' shapes, `dims` pins named dims or gives them a range, and `values` pins small inputs.
    `cost` adds multiply-adds, weight bytes and the peak of live tensor bytes to the report.
    """
    from onnxfit.analysis.analysis import Analysis
    from onnxfit.checking.report import Assessment, CheckReport

    request = _request(shapes, dims, values)
    return CheckReport(Assessment(Analysis(read_model(model), request)), cost)


def preprocess(
    model: ModelSource,
    pipeline: Any = None,
    *,
    library: str | None = None,
    size: int | Sequence[int] | None = None,
    stride: int | None = None,
    resize: int | Sequence[int] | None = None,
    mode: str | None = None,
    crop: int | Sequence[int] | None = None,
    channels: str | None = None,
    scale: float | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    input: str | None = None,
    target: str = "onnxruntime",
    bgr: bool = False,
    photos: str | os.PathLike[str] | None = None,
    dtype: Any = None,
    inexact: bool = False,
) -> Conversion:
    """Put a library's pipeline in front of the model, which then takes uint8 RGB of [batch, height, width, 3].

    `pipeline` is the path of a Hugging Face preprocessor_config.json or a timm config.json, a torchvision transform or
    a processor, or "letterbox". `library` says whether a Hugging Face config means "torchvision" or "pillow".
    `size` and `stride` are the letterbox's. Without a pipeline, `resize` and the keywords up to `std` give the steps.
    `photos` is a folder on which `verify()` compares, and on which `dtype="float16"` is measured.
    `inexact` accepts small differences where the target cannot be exact.
    """
    from converter.photos.model_input import ImageInput
    from converter.targets import target_named
    from onnxfit.editing.half.converting import in_half
    from onnxfit.editing.half.request import HalfRequest
    from onnxfit.preprocessing.fitting import preprocessed
    from onnxfit.preprocessing.readers import read_pipeline
    from onnxfit.preprocessing.reading import Asked
    from onnxfit.running.photos import photos_in

    source = read_model(model)
    image = ImageInput.of(source.proto.graph, input)
    steps = {
        "resize": resize,
        "mode": mode,
        "crop": crop,
        "channels": channels,
        "scale": scale,
        "mean": mean,
        "std": std,
    }
    options = {"size": size, "stride": stride, **steps}
    reading = read_pipeline(pipeline, Asked(image, library, options, source.proto.metadata_props))
    half, files = HalfRequest.of(dtype), photos_in(Path(photos)) if photos else []
    result = preprocessed(source, reading, image, target_named(target, inexact), bgr, files)
    return Conversion(in_half(result, half) if half else result)


def pin(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    dims: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    simplify: bool = False,
) -> Conversion:
    """Fix some or all dynamic dims, given as for `check`. A size that cannot run raises ConversionError."""
    from onnxfit.editing.pinning import assess_pins, pinned

    request = _request(shapes, dims, values)
    return Conversion(pinned(assess_pins(read_model(model), request), simplify))


def fit(
    model: ModelSource,
    *,
    dims: Iterable[str] | None = None,
    mode: str | Mapping[str, str] = "replicate",
    fill: float | Mapping[str, float] = 0,
    coordinates: Mapping[str, str] | None = None,
    keep: Iterable[str] = (),
    target: str = "onnxruntime",
) -> Conversion:
    """Pad the inputs at their ends to the next size that runs, and crop the outputs back, inside the graph.

    `dims` names the dims to pad, if not all. `mode` and `fill` can be given by input, and a mask gets the value that
    means "not there". `coordinates` gives the format of each input or output that is relative to the image, and `keep`
    names those that are taken as the padded model has them. What padding cannot cure raises ConversionError.
    """
    from converter.passes.pad_to_fit.choices import Choices
    from converter.targets import target_named
    from onnxfit.editing.fitting import fitted

    names, kept = ([given] if isinstance(given, str) else list(given or ()) for given in (dims, keep))
    choices = Choices.of(mode, fill, coordinates, kept)
    return Conversion(fitted(read_model(model), names, choices, target_named(target)))


def simplify(model: ModelSource) -> Conversion:
    """Write each size once from its formula, fold constants, and drop equal and dead nodes. The model stays dynamic."""
    from onnxfit.editing.simplifying import simplified

    return Conversion(simplified(read_model(model)))


def unpin(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    batch: bool = False,
    keep: Collection[str] = (),
    read: Mapping[str, str | Collection[str]] | None = None,
    guess: bool = False,
) -> Conversion:
    """Make fixed axes dynamic. In `shapes` a name frees an axis, and another int gives it that fixed size.

    What cannot be made dynamic raises ConversionError, and so does a constant with several readings. `read` then gives
    the key of the right one by node, `keep` names the nodes whose constants stay, and `guess` takes the likeliest.
    """
    from converter.passes.unpin.readings import CONSTANT, Answers
    from onnxfit.editing.unpinning import unpinned

    picks = [(node, CONSTANT) for node in _listed(keep)]
    picks += [(node, key) for node, keys in (read or {}).items() for key in _listed(keys)]
    return Conversion(unpinned(read_model(model), _request(shapes).shapes, batch, Answers.of(picks, guess)))


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def verify(
    model: ModelSource,
    reference: Any,
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | Any = None,
    dims: Mapping[str, int | range] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    values: Mapping[str, Any] | None = None,
    also: Mapping[str, int] | Sequence[Mapping[str, int]] = (),
    memory: float = DEFAULT_BUDGET,
    tolerance: float | None = None,
    trust: bool = False,
) -> Verification:
    """Compare a model from any exporter with its reference, at each kind of size that the model accepts.

    `reference` is a `torch.nn.Module` with its example `args` and `kwargs`, a program, or another ONNX model.
    Every run keeps to `dims`, `shapes` and `values`, given as for `check`. `inputs` adds runs on arrays of your own,
    and `also` at sizes of your own. `memory` is the bytes that one run's tensors may take.
    `tolerance` is the share by which a value may be off, for a model that is meant to differ, such as an int8 one.
    `trust` loads a .pt2 file even if that can run code.
    """
    from onnxfit.verifying.exports import verify_model
    from onnxfit.verifying.trials import Scope

    file = read_model(model)
    scope = Scope(
        _request(shapes, dims, values),
        more_sizes=[also] if isinstance(also, Mapping) else also,
        more_inputs=_input_sets(inputs, file),
        memory=memory,
        tolerance=tolerance,
    )
    args = args if isinstance(args, tuple) else (args,)
    return verify_model(file, reference, args, kwargs or {}, scope, trust)


def lint(
    model: ModelSource,
    *,
    target: str | None = None,
    device: str | None = None,
    select: Collection[str] | None = None,
    ignore: Collection[str] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> LintReport:
    """Find a model's faults, as `onnxfit lint` does. A file's configuration and baseline are found as there."""
    from onnxfit.linting.baseline import Baseline
    from onnxfit.linting.config import Config
    from onnxfit.linting.config_file import SettingError, find_config, read_config, with_options
    from onnxfit.linting.report import LintReport
    from onnxfit.linting.runner import IN_MEMORY, LintJob, lint_file

    read = read_model(model)
    settings = read_config(Path(config)) if config else find_config([read.path]) if read.path else Config()
    try:
        settings = with_options(settings, {"target": target, "device": device, "select": select, "ignore": ignore})
    except SettingError as error:
        raise InvalidCallError(str(error)) from error
    path = read.path or IN_MEMORY
    accepted = Baseline.read(settings.baseline).entries(path) if settings.baseline and read.path else ()
    return LintReport(lint_file(LintJob(path, settings.for_model(path), accepted), read), settings.fail_on)


def diff(
    old: ModelSource,
    new: ModelSource,
    *,
    verify: bool = False,
    target: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> DiffReport:
    """Say whether `new` can replace `old`: it takes the same inputs, at every size, and gives the same output shapes.

    `verify` adds how far the values moved. `target` and `config` choose the findings to compare, as for `lint`.
    """
    from onnxfit.diffing.comparing import compare

    return compare(read_model(old), read_model(new), target, Path(config) if config else None, verify)


def run(
    model: ModelSource,
    inputs: Mapping[str, Any] | Any = None,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    dims: Mapping[str, int | range] | None = None,
    values: Mapping[str, Any] | None = None,
    device: str = "cpu",
) -> RunReport:
    """Check the inputs' sizes, and run the model on onnxruntime. A size that would fail raises RefusedError.

    `inputs` has arrays by name, or is the array of a model's only input. Inputs that it lacks are random.
    """
    from onnxfit.linting.config_file import SettingError, chosen
    from onnxfit.running.checked_run import CheckFailed, plan_run
    from onnxfit.running.device_run import DeviceRun
    from onnxfit.running.devices import Device
    from onnxfit.running.feeds import as_array, input_arrays
    from onnxfit.running.report import RunReport

    try:
        chosen_device = Device[chosen(str(device), map(str.lower, Device.__members__), "device").upper()]
    except SettingError as error:
        raise InvalidCallError(str(error)) from error
    read, named = read_model(model), {} if inputs is None else inputs if isinstance(inputs, Mapping) else {"": inputs}
    given = input_arrays({name: as_array(array) for name, array in named.items()}, read, "`inputs`")
    try:
        device_run = DeviceRun(plan_run(read, _request(shapes, dims, values), given, seed=0), chosen_device)
    except CheckFailed as failure:
        raise RefusedError(str(failure)) from None
    return RunReport(device_run, device_run.run())
