import onnx
from click.testing import CliRunner

from onnxfit.cli import main


def onnxfit_command(*arguments, status=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def saved(proto, folder, name="model.onnx"):
    onnx.save(proto, folder / name)
    return folder / name
