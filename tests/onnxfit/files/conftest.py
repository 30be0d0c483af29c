import pytest


@pytest.fixture(autouse=True)
def scan_small_files_too(monkeypatch):
    monkeypatch.setattr("onnxfit.files.reading.LEAST_SCANNED", 0)
