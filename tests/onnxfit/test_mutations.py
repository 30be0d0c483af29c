"""However a model is damaged, each command gives a report or a message, never a traceback, and no rule crashes."""

from copy import deepcopy

import onnx
import pytest
from click.testing import CliRunner

from onnxfit.cli import main
from tests.support.command import saved
from tests.support.mutations import mutated, valid_models

MODELS = valid_models()


def with_static_batch(proto):
    copy = deepcopy(proto)
    for dim in (dim for value in copy.graph.input for dim in value.type.tensor_type.shape.dim):
        if dim.dim_param == "N":
            dim.dim_value = 1
    return copy


def statuses(proto, folder):
    path, static, output = saved(proto, folder), folder / "static.onnx", folder / "out.onnx"
    onnx.save(with_static_batch(proto), static)
    for command in (
        ["check", path, "--format", "html"],
        ["pin", path, "--dim", "N=2", "-o", output],
        ["lint", path, "--target", "tensorrt"],
        ["convert", path, "--opset", "20", "-o", output],
        ["simplify", path, "-o", output],
        ["fit", path, "-o", output],
        ["unpin", static, "--batch", "-o", output],
    ):
        result = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
        assert result.output, f"{command[0]} says nothing"
        assert "crashed" not in result.output, result.output[-2000:]
        yield result.exit_code


@pytest.mark.parametrize("proto", MODELS)
def test_the_models_are_valid_before_the_damage(proto, tmp_path):
    check, pin, lint, convert, simplify, fit, unpin = statuses(proto, tmp_path)
    assert (check, pin, convert, simplify) == (0, 0, 0, 0)
    assert {lint, fit, unpin} <= {0, 1}


@pytest.mark.parametrize("seed", [*range(120), 654, 684, 756, 875, 1083, 1116, 1404, 5799, 6176, 6573])
def test_a_damaged_model_never_gives_a_traceback(seed, tmp_path):
    assert set(statuses(mutated(MODELS[seed % len(MODELS)], seed), tmp_path)) <= {0, 1, 2}
