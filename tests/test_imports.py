"""Imports run one way between the packages, form no cycle inside one, and are not made before they are needed."""

import ast
import graphlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import saved
from tests.support.networks import pyramid

ROOT = Path(__file__).parent.parent
LAYERS = ["shapeinf", "converter", "onnxfit"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def imported_by(module):
    """Imports inside functions count too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(member if member in MODULES else node.module for member in members)
    return found


IMPORTS = {module: imported_by(module) for module in MODULES}


def test_no_package_imports_from_one_above_it():
    for module, imported in IMPORTS.items():
        above = LAYERS[LAYERS.index(module.partition(".")[0]) + 1 :]
        assert not [name for name in imported if name.partition(".")[0] in above], module


def test_no_modules_import_each_other_in_a_cycle():
    order = graphlib.TopologicalSorter({module: imported & MODULES.keys() for module, imported in IMPORTS.items()})
    assert set(order.static_order()) == MODULES.keys()


def part_of(folder, module):
    """The folder or file directly under `folder` that holds the module."""
    return module.removeprefix(folder).removeprefix(".").partition(".")[0]


def is_inside(folder, module):
    return f"{module}.".startswith(f"{folder}.")


@pytest.mark.parametrize("package", LAYERS)
def test_no_folders_import_each_other_in_a_cycle(package):
    for folder in (name for name, path in MODULES.items() if path.stem == "__init__" and is_inside(package, name)):
        order = graphlib.TopologicalSorter()
        for module in (name for name in MODULES if is_inside(folder, name)):
            parts = {part_of(folder, name) for name in IMPORTS[module] if is_inside(folder, name)}
            order.add(part_of(folder, module), *parts - {part_of(folder, module)})
        assert list(order.static_order())


def test_imports_run_one_way_between_the_converters_folders():
    levels = {
        "target": 0,
        "graph": 0,
        "sampling": 1,
        "tensorrt": 2,
        "photos": 2,
        "passes": 3,
        "pipelines": 4,
        "targets": 5,
    }
    for module, imported in IMPORTS.items():
        if (level := levels.get(part_of("converter", module))) is not None:
            assert not [name for name in imported if levels.get(part_of("converter", name), 0) > level], module


@pytest.mark.parametrize("package", ["converter", "onnxfit"])
def test_the_engine_is_private_to_shapeinf(package):
    importers = [module for module in MODULES if any(is_inside("shapeinf.engine", name) for name in IMPORTS[module])]
    assert not [module for module in importers if is_inside(package, module)]


def test_only_onnxfit_knows_a_terminal_or_a_runtime():
    lower = (imported for module, imported in IMPORTS.items() if not module.startswith("onnxfit"))
    assert {name.partition(".")[0] for names in lower for name in names}.isdisjoint(
        {"click", "rich", "onnxruntime", "torch"}
    )


WRITING = {
    "onnx_graphsurgeon",
    "jinja2",
    "filelock",
    "converter.pipelines",
    "converter.passes.unpin",
    "converter.targets.tensorrt",
    "onnxfit.editing",
    "onnxfit.running",
}
BEYOND_SHAPES = {"converter.graph.editor", "converter.sampling.calls", "converter.target", "onnxfit.linting"}


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        ("-m onnxfit --help", {"numpy", "onnx", "z3", "onnx_graphsurgeon"}),
        ("-m onnxfit modes", {"z3"}),
        ("-m onnxfit check model.onnx", WRITING | BEYOND_SHAPES),
        ("-c \"import onnxfit; onnxfit.check('model.onnx').to_dict()\"", WRITING | BEYOND_SHAPES | {"click"}),
        ("-m onnxfit lint model.onnx", WRITING),
        ("-c \"import onnxfit; onnxfit.lint('model.onnx').to_dict()\"", WRITING),
        ("-m onnxfit convert model.onnx -o out.onnx", {"z3", "jinja2"}),
    ],
)
def test_a_command_loads_only_what_it_needs(arguments, unneeded, tmp_path):
    saved(pyramid(), tmp_path)
    command = [sys.executable, "-X", "importtime", *shlex.split(arguments)]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "onnxfit.errors" in loaded
    assert not loaded & {"onnxruntime", "torch", *unneeded}
