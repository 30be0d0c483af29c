import resource
import signal
import subprocess
import sys

import onnx
import pytest

from onnxfit.errors import FileError
from onnxfit.files import read_model, replacing, write_model
from tests.support.weights import weights_everywhere


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old.onnx").write_bytes(b"old")
    return tmp_path / "out/old.onnx"


def test_a_write_that_runs_out_of_room_leaves_only_the_old_file(old, tmp_path):
    proto = weights_everywhere(2000)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    source, limits = read_model(tmp_path / "m.onnx"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "w.bin").stat().st_size, limits[1]))
    try:
        with pytest.raises(FileError, match=r"old\.onnx: File too large"):
            write_model(source, old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(old.parent.iterdir()) == [old] and old.read_bytes() == b"old"


def test_a_kill_leaves_the_old_file(old):
    script = """if True:
        import os, pathlib, sys
        from onnxfit.files import replacing
        with replacing(pathlib.Path(sys.argv[1])) as stream:
            stream.write(bytes(10**6))
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -signal.SIGKILL
    assert old.read_bytes() == b"old"


def test_a_link_and_a_mode_are_kept(old, tmp_path):
    old.chmod(0o600)
    (tmp_path / "link").symlink_to(old)
    with replacing(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (old.read_bytes(), old.stat().st_mode & 0o777, (tmp_path / "link").is_symlink()) == (b"new", 0o600, True)
