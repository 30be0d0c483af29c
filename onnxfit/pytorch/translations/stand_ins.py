"""Functions on signals that fail before a translation can see them, written from operators that do trace."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from onnxfit.pytorch.patches import Function, redirecting


def dynamic_signals() -> AbstractContextManager[Any]:
    stand_ins = {torch.istft: _istft, Tensor.istft: _istft, torch.max_pool1d: _max_pool1d, F.max_pool1d: _max_pool1d}

    def redirect(function: Function, *_: Any) -> Function:
        return next((stand_in for original, stand_in in stand_ins.items() if function is original), function)

    return redirecting(redirect)


def _max_pool1d(*args: Any, return_indices: bool = False, **kwargs: Any) -> Any:
    """PyTorch's own freezes the length, unless it gives the indices too."""
    return F.max_pool1d_with_indices(*args, **kwargs)[0]


def _istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Tensor:
    """PyTorch's own freezes `length`, and is exported only with a batch axis and an even `n_fft`."""
    if return_complex:
        settings = (center, normalized, onesided, length, return_complex)
        return torch.istft(input, n_fft, hop_length, win_length, window, *settings)
    step, start = hop_length or n_fft // 4, n_fft // 2 if center else 0
    spectra = torch.view_as_complex(torch.view_as_real(input).transpose(-2, -3).narrow(-2, 0, n_fft // 2 + 1))
    frames = torch.fft.irfft(spectra, n_fft, norm="ortho" if normalized else None)
    window = frames.new_ones(win_length or n_fft) if window is None else window
    missing = n_fft - window.shape[0]
    window = torch.constant_pad_nd(window, (missing // 2, missing - missing // 2))
    signal = _overlap_add(frames * window, step) / _overlap_add((window * window).expand(frames.shape[-2:]), step)
    if length is None:
        return signal.narrow(-1, start, signal.shape[-1] - 2 * start)
    return torch.constant_pad_nd(signal, (0, length)).narrow(-1, start, length)


def _overlap_add(frames: Tensor, step: int) -> Tensor:
    *batch, count, size = frames.shape
    signal: Tensor = torch.ops.aten.unfold_backward(frames, (*batch, (count - 1) * step + size), len(batch), size, step)
    return signal
