"""The table of modes, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from converter.photos.modes import RELEASES, PhotoMode
from converter.pipelines.modes import ModeRow
from converter.tensorrt import SampleMode
from converter.tensorrt.layers import setting_text
from onnxfit.terminal import bold, columns, paragraphs


def modes_json(
    rows: Sequence[ModeRow], sample_mode: SampleMode | None, photo_modes: Sequence[PhotoMode]
) -> dict[str, Any]:
    return {
        "format": 1,
        "sample_mode": None if sample_mode is None else {"name": sample_mode.cpp, "value": sample_mode.value},
        "modes": [
            {
                "function": row.function,
                "argument": row.argument,
                "mode": row.mode.value,
                "aten": row.mode.aten,
                "onnx": {"operator": row.operator, "attributes": row.attributes, "opset": row.opset},
                "tensorrt": row.layer and row.layer.to_dict(),
            }
            for row in rows
        ],
        "photo_modes": [{"mode": mode.value, "matches": RELEASES[mode.library]} for mode in photo_modes],
    }


def modes_text(rows: Sequence[ModeRow], sample_mode: SampleMode | None, photo_modes: Sequence[PhotoMode]) -> str:
    blocks = []
    if sample_mode is not None:
        meaning = "these PyTorch modes" if rows else "no PyTorch mode: it is for a slice that stays in bounds"
        blocks.append([f"TensorRT's SampleMode {bold(sample_mode.cpp)} ({sample_mode.value}) is used for {meaning}"])
    for (function, argument), group in groupby(rows, lambda row: (row.function, row.argument)):
        cells: list[tuple[str, ...]] = []
        for row in group:
            if row.operator is None or row.layer is None:
                cells.append((row.mode, f"ONNX {row.opset}+", "several nodes", "no node or layer has this mode"))
                continue
            attributes = " ".join(f"{name}={value}" for name, value in row.attributes.items())
            settings = " ".join(f"{name}={setting_text(value)}" for name, value in row.layer.settings.items())
            cells += [
                (row.mode, f"ONNX {row.opset}+", row.operator, attributes),
                ("", "TensorRT", row.layer.kind, settings),
            ]
        blocks.append([bold(f"{function}({argument}=...)"), *columns(cells, "  ")])
    if rows:
        blocks.append(
            ["If this node would differ from PyTorch, `make` and `convert` write several nodes that match it."]
        )
    if photo_modes:
        by_library = groupby(photo_modes, lambda mode: mode.library)
        filters = [(RELEASES[library], ", ".join(mode.filter for mode in modes)) for library, modes in by_library]
        blocks.append([bold("preprocess, on uint8 photos: several nodes, exact to the byte"), *columns(filters, "  ")])
    return paragraphs(blocks)
