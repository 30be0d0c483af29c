import subprocess
import sys

import pytest

import shapeinf
from converter.targets.providers import CUDA, WEBGPU, SamplingNode
from tests.support.graphs import model


@pytest.mark.parametrize(
    ("provider", "form", "opset"),
    [
        (WEBGPU, SamplingNode("GridSample", 22, "float32", 4), 19),
        (WEBGPU, SamplingNode("GridSample", 20, "float32", 5), 19),
        (WEBGPU, SamplingNode("Pad", 25, "float32", 4, "wrap"), 23),
        (WEBGPU, SamplingNode("Resize", 19, "float32", 4, "linear", antialias=True), 17),
        (WEBGPU, SamplingNode("Upsample", 9), 11),
        (WEBGPU, SamplingNode("Resize", 19, "uint8", 4), None),
        (CUDA, SamplingNode("AffineGrid", 22), 19),
        (CUDA, SamplingNode("GridSample", 20, "float16", 4), 15),
        (CUDA, SamplingNode("Resize", 20, "float32", 4), 18),
        (CUDA, SamplingNode("Pad", 18, "int64", 1), None),
    ],
)
def test_the_opset_that_moves_a_node(provider, form, opset):
    assert (f"--opset {opset}`" if opset else "opset does not help") in provider.limitation(form).help


def test_what_is_not_known_is_no_limitation():
    assert WEBGPU.limitation(SamplingNode("Resize", 19)) is CUDA.limitation(SamplingNode("GridSample", 19)) is None


def test_a_kernel_is_missing_only_before_its_release():
    form = SamplingNode("GridSample", 20, "float32", 4)
    assert CUDA.limitation(form, (1, 24)).reason == "CUDA has no GridSample at opset 20 before onnxruntime 1.25"
    assert CUDA.limitation(form, (1, 25)) is None


def test_a_node_is_read_from_what_inference_found():
    proto = model("float[2,3] x, int64[4] p", 'h = Cast <to=10> (x) y = Pad <mode="wrap"> (h, p)', 21)
    forms = [SamplingNode.of(site) for site in shapeinf.infer(proto).sites()]
    assert forms == [None, SamplingNode("Pad", 21, "float16", 2, "wrap")]


def test_it_works_without_onnxruntime():
    code = "import sys; sys.modules['onnxruntime'] = None; import converter.targets.providers"
    subprocess.run([sys.executable, "-c", code], check=True)
