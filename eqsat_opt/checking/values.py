"""The elements that a claim is tried on."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from eqsat_opt.backend.arrays import Array, DType, bits_of, float_info, from_bits, kind_of, width_of
from eqsat_opt.backend.interpreter.conversion import complex_of, convert, widened
from eqsat_opt.backend.samples import Draw, sample

type Numbers = tuple[float, ...]

_MOST_COMBINATIONS, _RANDOM_LANES = 1 << 13, 1 << 10


@lru_cache(maxsize=512)
def notable(dtype: DType, named: Numbers = ()) -> Array:
    """The values at which identities break, the simplest first. `named` are a claim's own numbers."""
    kind = kind_of(dtype)
    if kind == "c":
        return np.array([0, 1, 1j, -1, 2 - 1j], dtype)
    if kind == "f":
        info = float_info(dtype)
        finite = [value for value in named if math.isfinite(value)]
        edges = [
            float(info.max),
            float(info.smallest_subnormal),
            float(info.smallest_normal),
            2 / float(info.eps),
        ]
        sizes = [1, 2, 0, 0.5, 3, math.inf, *finite, 0.1, 1.5, 2.5, 100, 1 + float(info.eps), *edges]
        values = convert(np.array([0, *(sign * float(size) for size in sizes for sign in (1, -1))]), dtype)
        beside = bits_of(convert(np.array(finite, np.float64), dtype))
        values = np.concatenate(
            [values[:13], convert(np.array([math.nan]), dtype), values[13:], from_bits(beside + 1, dtype)]
        )
    else:
        width = width_of(dtype)
        half = 1 << width - 1
        whole = [int(value) for value in named if math.isfinite(value)]
        near = [number for value in whole for number in (value, -value, value + 1, value - 1)]
        edges = [half, half - 1, half + 1, half >> 1, width, width - 1, 127, 128, 255, 256, 1 << width // 2]
        values = from_bits(
            np.array(
                [number % 2**64 for number in (0, 1, -1, 2, -2, 3, -3, *edges[:2], *near, *edges[2:], 5, 7)],
                np.uint64,
            ),
            dtype,
        )
    _, firsts = np.unique(bits_of(values), return_index=True)
    return values[np.sort(firsts)]


def mixed(shape: tuple[int, ...], dtype: DType, named: Numbers, generator: np.random.Generator) -> Array:
    """Notable values among arbitrary ones."""
    arbitrary = sample(Draw.EXTREME if generator.random() < 0.5 else Draw.NORMAL, shape, dtype, generator)
    return np.where(generator.random(shape) < 0.6, generator.choice(notable(dtype, named), shape), arbitrary)


def distinct(shape: tuple[int, ...], dtype: DType, start: int, generator: np.random.Generator) -> Array:
    """No two are alike, so that a misplaced one shows."""
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    return convert(np.arange(start + 1, start + 1 + math.prod(shape)).reshape(shape), dtype)


def ordinary(
    shape: tuple[int, ...], dtype: DType, generator: np.random.Generator, is_positive: bool = False
) -> Array:
    """Floats of which none is special, and none overflows in a few ops."""
    if dtype.kind == "c":
        return complex_of(*(ordinary(shape, np.dtype(np.float32), generator) for _ in range(2))).astype(dtype)
    sizes = 2.0 ** generator.uniform(-4, 3, shape)
    return convert(np.asarray(sizes if is_positive else sizes * generator.choice((1, -1), shape)), dtype)


def whole(shape: tuple[int, ...], dtype: DType, others: Numbers, generator: np.random.Generator) -> Array:
    """Small whole numbers, whose sums are exact in any order, and a few of the others."""
    values = generator.choice([0.0, -0.0, 1, -1, 2, -2, 3, -3, 1, 2], shape)
    if others:
        values = np.where(generator.random(shape) < 0.2, generator.choice(others, shape), values)
    return convert(np.asarray(values), dtype)


def lanes(dtypes: Sequence[DType], named: Numbers, generator: np.random.Generator) -> list[Array]:
    """A row for each input: all combinations of the most notable values, and then random ones."""
    if sum(map(width_of, dtypes)) <= 16 and all(kind_of(dtype) != "f" for dtype in dtypes):
        choices = [from_bits(np.arange(1 << width_of(dtype)), dtype) for dtype in dtypes]
    else:
        each = int(_MOST_COMBINATIONS ** (1 / max(len(dtypes), 1)))
        choices = [notable(dtype, named)[: max(each, 1)] for dtype in dtypes]
    rows = [grid.ravel() for grid in np.meshgrid(*choices, indexing="ij")]
    shape = (_RANDOM_LANES,)
    return [
        np.concatenate(
            [
                row,
                mixed(shape, dtype, named, generator),
                sample(Draw.NORMAL, shape, dtype, generator),
                _patterns(dtype, generator),
            ]
        )
        for row, dtype in zip(rows, dtypes, strict=True)
    ]


def _patterns(dtype: DType, generator: np.random.Generator) -> Array:
    values = from_bits(generator.integers(2**64, size=_RANDOM_LANES, dtype=np.uint64), dtype)
    # Ops need not keep the payload of a NaN.
    return np.where(np.isnan(widened(values)), np.zeros((), dtype), values)


def simpler(array: Array) -> "itertools.chain[Array]":
    """Copies of the array with simpler elements: all at once, and then one at a time."""
    options = notable(array.dtype)

    def with_element(at: int, value: Array) -> Array:
        copy = np.array(array)
        copy.flat[at] = value
        return copy

    def before(value: Array) -> Array:
        return options[
            : next((at for at, item in enumerate(options) if item.tobytes() == value.tobytes()), len(options))
        ]

    return itertools.chain(
        (
            np.full(array.shape, value, array.dtype)
            for value in options[:2]
            if array.size > 1 and len({item.tobytes() for item in array.flat}) > 1
        ),
        (
            with_element(at, value)
            for at in range(min(array.size, 24))
            for value in before(array.flat[at])[: 40 if array.size < 3 else 3]
        ),
    )
