"""The values of an input at a new size: like the example's if there is one, and different in each sample."""

from __future__ import annotations

import math

import numpy as np

from shapeinf.values import NumpyArray

# A sample with more values than this is data, such as an image. One with fewer may be a matrix or a box.
_FEW = 32
_JITTER = 0.05


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def _padded_rows(like: NumpyArray) -> NumpyArray:
    """Each row has more padding than the one before, and at least half of it is kept."""
    rows, length = like.shape
    kept = length - np.arange(rows)[:, None] % (length // 2 + 1)
    return np.asarray(np.arange(length) < kept, like.dtype)


def without_example(name: str, noise: NumpyArray, seed: int) -> NumpyArray:
    """After the first run floats span -1.25..1.25, so that a grid points to every side of its image and beyond it."""
    if is_mask(name):
        return _padded_rows(noise) if noise.ndim == 2 else noise
    if noise.dtype == np.uint8 and noise.ndim > 1:
        return np.random.default_rng(seed).integers(256, size=noise.shape, dtype=np.uint8)
    is_data = noise.dtype.kind == "f" and (noise.ndim > 2 or noise.size > _FEW)
    return (noise - 0.5) * 2.5 if is_data and seed else noise


def like_example(name: str, example: NumpyArray, noise: NumpyArray, batch_axis: int | None, seed: int) -> NumpyArray:
    """An array of the shape of `noise`, which stands in for an example that is only a blank."""
    if example.ndim != noise.ndim or not example.size:
        return noise
    if is_mask(name):
        if example.ndim == 2 and example.shape != noise.shape and (example == 1).all():
            return _padded_rows(noise)
        # Repeating its ends keeps a mask's start, and with that something to attend to.
        return _cropped(example, noise.shape)
    is_blank = (example == example.flat[0]).all()
    if is_blank and example.ndim > 1 and (example.size > _FEW or example.shape[1:] != noise.shape[1:]):
        return noise
    if example.shape == noise.shape:
        return example
    rng = np.random.default_rng(seed)
    changed = [axis for axis in range(noise.ndim) if example.shape[axis] != noise.shape[axis]]
    if batch_axis is not None and changed == [batch_axis]:
        return _more_samples(example, batch_axis, noise.shape[batch_axis], rng)
    return _drawn(example, changed, noise.shape, rng)


def _cropped(array: NumpyArray, shape: tuple[int, ...]) -> NumpyArray:
    return array[np.ix_(*(np.minimum(np.arange(new), old - 1) for new, old in zip(shape, array.shape, strict=True)))]


def _more_samples(example: NumpyArray, axis: int, count: int, rng: np.random.Generator) -> NumpyArray:
    given = np.moveaxis(example, axis, 0)
    samples = [given[0]][:count]
    for place in range(1, count):
        sample = given[place % len(given)]
        is_repeated = any(np.array_equal(sample, other) for other in samples[: len(given)])
        samples.append(_varied(sample, rng) if is_repeated else sample)
    return np.stack(samples, axis) if samples else np.take(example, [], axis)


def _varied(sample: NumpyArray, rng: np.random.Generator) -> NumpyArray:
    """Data is shuffled and dimmed. A few numbers move only a little, so that a homography stays one."""
    is_float = sample.dtype.kind == "f"
    if sample.ndim and (sample.size > _FEW or not is_float):
        sample = rng.permutation(sample, axis=int(np.argmax(sample.shape)))
        return (sample * rng.uniform(0.4, 0.9)).astype(sample.dtype) if is_float else sample
    return np.asarray(sample * (1 - _JITTER * rng.random(sample.shape)), sample.dtype) if is_float else sample


def _drawn(example: NumpyArray, axes: list[int], shape: tuple[int, ...], rng: np.random.Generator) -> NumpyArray:
    """The example's pixels, tokens or boxes in a random order. Each stays whole, and a repeated one moves a little."""
    front = list(range(len(axes)))
    moved = np.moveaxis(example, axes, front)
    pool = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    lengths = [shape[axis] for axis in axes]
    drawn = pool[np.resize(rng.permutation(len(pool)), math.prod(lengths))]
    if example.dtype.kind == "f" and (example != np.round(example)).any():
        drawn[len(pool) :] *= 1 - _JITTER * rng.random(drawn[len(pool) :].shape, np.float32)
    drawn = rng.permutation(drawn).reshape(*lengths, *pool.shape[1:])
    return np.ascontiguousarray(np.moveaxis(drawn, front, axes))
