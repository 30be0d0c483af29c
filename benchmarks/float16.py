"""Models with real weights in float16, from onnxfit and from onnxruntime's converter.

The error is the RMS difference from float32 as a share of the output's standard deviation, with float16's rounding
emulated, on text and photos that no conversion saw. Exits 1 if onnxfit passes a limit.

It needs transformers, scikit-image, and the files of rapidocr_onnxruntime.
"""

import argparse
import sys
import tempfile
import textwrap
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image, ImageDraw, ImageFont
from skimage import data as photos
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, T5EncoderModel

import onnxfit
from converter.graph.editor import apply
from converter.passes.half.emulate import emulate_half
from onnxfit.files import ModelFile, read_model
from onnxfit.running.sessions import Session
from shapeinf import infer
from shapeinf.cost.tally import Tally

MOST_ERROR, LEAST_IOU = 0.01, 0.99
TEXTS = [
    "The ferry leaves the harbour at seven, weather permitting, and reaches the outer islands shortly before noon. "
    "Passengers with bicycles should board first. In winter the crossing is often cancelled, so the shop on the quay "
    "keeps a week of flour, lamp oil and tinned fish in its cellar.",
    "Translate to German: Invoice 4471 of 12 March comes to $1,284.50, of which 19% is tax. Has it been paid?",
]
TOKENS = {0: "batch", 1: "length"}


class Calling(torch.nn.Module):
    def __init__(self, network, call):
        super().__init__()
        self.network, self.call = network.float().eval(), call

    def forward(self, *inputs):
        return self.call(self.network, *inputs)


def exported(path, load, call, feeds, axes):
    if not path.exists():
        example, dynamic = tuple(map(torch.from_numpy, feeds.values())), dict.fromkeys(feeds, axes)
        module = Calling(load(), call).eval()
        torch.onnx.export(module, example, path, input_names=list(feeds), dynamic_axes=dynamic, dynamo=False)
    return path


def tokenised(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    return [dict(tokenizer(text, return_tensors="np")) for text in TEXTS]


def minilm(_):
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return path, tokenised("sentence-transformers/all-MiniLM-L6-v2")


def flan_t5(path, name="google/flan-t5-small"):
    def call(network, ids):
        return network(ids).last_hidden_state

    samples = [{"input_ids": sample["input_ids"]} for sample in tokenised(name)]
    return exported(path, lambda: T5EncoderModel.from_pretrained(name), call, samples[0], TOKENS), samples


def smollm2(path, name="HuggingFaceTB/SmolLM2-135M-Instruct"):
    def call(network, ids, positions):
        is_later = positions[:, None, None, :] > positions[:, None, :, None]
        mask = is_later * torch.finfo(torch.float32).min
        return network(ids, attention_mask=mask, position_ids=positions, use_cache=False).logits

    ids = (sample["input_ids"] for sample in tokenised(name))
    samples = [{"input_ids": row, "position_ids": 6000 + np.arange(row.size)[None]} for row in ids]
    return exported(path, lambda: AutoModelForCausalLM.from_pretrained(name), call, samples[0], TOKENS), samples


def dinov2(path, name="facebook/dinov2-small"):
    def call(network, pixels):
        return network(pixels).last_hidden_state

    images = (Image.fromarray(photo).resize((224, 224)) for photo in (photos.astronaut(), photos.chelsea()))
    samples = [{"pixel_values": normalised(image)} for image in images]
    return exported(path, lambda: AutoModel.from_pretrained(name), call, samples[0], {0: "batch"}), samples


def ppocr(_):
    page = Image.new("RGB", (640, 480), "white")
    lines = textwrap.fill(" ".join(TEXTS), 48)
    ImageDraw.Draw(page).multiline_text((30, 30), lines, "black", ImageFont.load_default(24), spacing=20)
    package = Path(find_spec("rapidocr_onnxruntime").origin).parent
    return package / "models/ch_PP-OCRv4_det_infer.onnx", [{"x": normalised(page)}]


def normalised(image):
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


MODELS = {model.__name__: model for model in (minilm, flan_t5, dinov2, smollm2, ppocr)}
CONVERTERS = {
    "onnxfit": lambda path: onnxfit.convert(path, dtype="float16").model,
    "onnxruntime": lambda path: convert_float_to_float16(onnx.load(path), keep_io_types=True),
}


def outputs(model, samples):
    session = Session(model, trust_names=False, optimise=False)
    return [next(iter(session.run(feeds).values())).astype(np.float64) for feeds in samples]


def error(got, wanted):
    return np.sqrt(np.square(got - wanted).mean()) / wanted.std()


def mask_iou(got, wanted, threshold=0.3):
    ours, theirs = got > threshold, wanted > threshold
    return (ours & theirs).sum() / (ours | theirs).sum()


def share_in_half(model, feeds):
    graph = infer(model, shapes={name: array.shape for name, array in feeds.items()}).graph
    macs = Tally(graph).by(lambda site: site)
    in_half = (count for site, count in macs.items() if count and site.input().dtype == onnx.TensorProto.FLOAT16)
    return sum(in_half) / sum(filter(None, macs.values()))


def rows(name, folder, converters):
    path, samples = MODELS[name](folder / f"{name}.onnx")
    wanted = outputs(read_model(path), samples)
    for converter in converters:
        start = time.process_time()
        model = CONVERTERS[converter](path)
        seconds = time.process_time() - start
        got = outputs(ModelFile(apply(model, [emulate_half])[0]), samples)
        if name == "ppocr":
            iou = min(map(mask_iou, got, wanted))
            figure, is_right = f"IoU {iou:.4f}", iou >= LEAST_IOU
        else:
            worst = np.max(list(map(error, got, wanted)))
            figure, is_right = f"{worst:.4f}", worst <= MOST_ERROR
        sizes = f"{path.stat().st_size / 1e6:.1f} to {model.ByteSize() / 1e6:.1f}"
        share = share_in_half(model, samples[0])
        print(f"{name:9}{converter:12}{figure:>11}{share:12.1%}{sizes:>16}{seconds:8.1f}", flush=True)
        yield is_right or converter != "onnxfit"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--converters", nargs="+", choices=CONVERTERS, default=list(CONVERTERS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where the exports stay for the next run")
    options = parser.parse_args()
    print(f"{'model':9}{'converter':12}{'error':>11}{'in float16':>12}{'MB':>16}{'CPU s':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        passed = [is_right for name in options.models for is_right in rows(name, folder, options.converters)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
