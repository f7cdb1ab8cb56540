"""The ops of TOSA that move, reduce or slide over elements. Images are in the order NHWC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, integer_range, kind_of
from eqsat_opt.backend.interpreter.contractions import matmul
from eqsat_opt.backend.interpreter.conversion import Function, convert, doubled, widened
from eqsat_opt.backend.interpreter.hlo_elementwise import FUNCTIONS
from eqsat_opt.backend.interpreter.layout import pad, view
from eqsat_opt.backend.interpreter.reductions import folded, stacked, windows
from eqsat_opt.backend.interpreter.site import Meaning, Site, named
from eqsat_opt.backend.interpreter.tensor import checked
from eqsat_opt.backend.interpreter.tosa import clipped, extremes, is_set
from eqsat_opt.ir.location import Error


def _combined(combine: Function, x: Array, dims: Sequence[int]) -> Array:
    stack = stacked(x, dims)
    return folded(lambda total, row: [np.asarray(combine(total, row))], [stack[0, ...]], [stack[1:]])[0]


def _reduce(combine: Function, site: Site, x: Array) -> Array:
    return np.expand_dims(_combined(combine, x, [site["axis"]]), site["axis"])


def _reduction(name: str) -> Meaning:
    return lambda site, x: _reduce(FUNCTIONS[name], site, x)


def _argmax(site: Site, x: Array) -> Array:
    values = widened(x)
    if site["nan_mode"] == "IGNORE" and kind_of(x.dtype) == "f":
        values = np.where(np.isnan(values), -np.inf, values)
    return np.asarray(values.argmax(site["axis"]), site.dtype)


def _pad(_: Site, x: Array, padding: Array, value: Array | None = None) -> Array:
    lows, highs = padding.reshape(-1, 2).T.tolist()
    return pad(x, np.zeros((), x.dtype) if value is None else value.reshape(()), lows, highs, [0] * x.ndim)


def _slice(site: Site, x: Array, *lists: Array) -> Array:
    starts, sizes = (item.tolist() for item in lists) if lists else (site["start"], site["size"])
    return view(
        x, [slice(at, None if size < 0 else at + size) for at, size in zip(starts, sizes, strict=True)]
    )


def _rows(values: Array, indices: Array) -> tuple[Any, ...]:
    return checked([np.arange(len(values))[:, np.newaxis], indices, 0], values)[:2]


def _scatter(_: Site, values: Array, indices: Array, updates: Array) -> Array:
    result = np.array(values)
    result[_rows(values, indices)] = updates
    return result


def _table(_: Site, x: Array, table: Array) -> Array:
    """An i16 interpolates between entries, with 7 bits of fraction."""
    if x.dtype == np.int8:
        return np.asarray(table[x.astype(np.int32) + 128])
    place, entries = x.astype(np.int32) + 32768, table.astype(np.int32)
    low, high = entries[place >> 7], entries[(place >> 7) + 1]
    return np.asarray((low << 7) + (high - low) * (place & 127))


def _windows(site: Site, x: Array, sizes: Sequence[int], filler: Any) -> Array:
    """Indexed by the batch, the place of a window, the place within it, and the channel."""
    padding, rank = site["pad"], len(sizes)
    dilations = site.op.attributes.get("dilation", [1] * rank)
    padded = pad(x, np.array(filler, x.dtype), [0, *padding[::2], 0], [0, *padding[1::2], 0], [0] * x.ndim)
    found = windows(padded, [1, *sizes, 1], [1, *site["stride"], 1], [1, *dilations, 1])
    return np.moveaxis(found.squeeze((x.ndim, -1)), x.ndim - 1, -1)


def _max_pool(site: Site, x: Array) -> Array:
    lowest = -np.inf if kind_of(x.dtype) == "f" else integer_range(x.dtype).start
    return _combined(extremes(site)[1], _windows(site, x, site["kernel"], lowest), [3, 4])


def _average_pool(site: Site, x: Array, *zero_points: Array) -> Array:
    """Padding does not count."""
    counts = _windows(site, np.ones_like(x, np.int64), site["kernel"], 0).sum((3, 4))
    if kind_of(x.dtype) == "f":
        return convert(_windows(site, doubled(x), site["kernel"], 0).sum((3, 4)) / counts, x.dtype)
    before, after = (point.item() for point in zero_points) if zero_points else (0, 0)
    totals = _windows(site, x.astype(np.int64) - before, site["kernel"], 0).sum((3, 4))
    # The specification divides by multiplying with a reciprocal of 31 bits.
    bits = np.ceil(np.log2(counts)).astype(np.int64)
    reciprocals = (((1 << 30) + 1) << bits) // counts
    return clipped((totals * reciprocals + (1 << 29 + bits) >> 30 + bits) + after, x.dtype)


def _centred(operands: Sequence[Array], zero_points: Sequence[Array]) -> Sequence[Array]:
    if not zero_points or kind_of(operands[0].dtype) == "f":
        return operands
    return [x.astype(np.int64) - point.item() for x, point in zip(operands, zero_points, strict=True)]


def _dense(site: Site, rows: Array, weights: Array, bias: Array) -> Any:
    """Each of `weights` meets the last dimensions of `rows`."""
    product = matmul(site, rows.reshape(-1, weights[0].size), weights.reshape(len(weights), -1).T)
    return FUNCTIONS["add"](product.reshape(*rows.shape[: 1 - weights.ndim], -1), convert(bias, site.dtype))


def _convolution(site: Site, x: Array, weights: Array, bias: Array, *zero_points: Array) -> Any:
    x, weights = _centred([x, weights], zero_points)
    return _dense(site, _windows(site, x, weights.shape[1:-1], 0), weights, bias)


def _depthwise_convolution(site: Site, x: Array, weights: Array, bias: Array, *zero_points: Array) -> Any:
    x, weights = _centred([x, weights], zero_points)
    patches, (height, width, channels, _) = _windows(site, x, weights.shape[:2], 0), weights.shape
    rows = np.moveaxis(patches.reshape(-1, height * width, channels), -1, 0)
    product = matmul(site, rows, np.moveaxis(weights.reshape(height * width, channels, -1), 1, 0))
    return FUNCTIONS["add"](product.swapaxes(0, 1).reshape(*patches.shape[:3], -1), convert(bias, site.dtype))


def _rescale(site: Site, x: Array, *operands: Array) -> Array:
    """Before version 1.0, the operands after the first were attributes."""

    def widest(array: Array, is_unsigned: bool) -> Array:
        return np.asarray(array.view(f"u{array.itemsize}") if is_unsigned else array, np.int64)

    given = operands or [np.array(site[name]) for name in ("multiplier", "shift", "input_zp", "output_zp")]
    multiplier, shift = (array.astype(np.int64) for array in given[:2])
    if (shift < 2).any() or (shift > 62).any():
        raise Error("its shift is not between 2 and 62")
    value = (
        widest(x, is_set(site, "input_unsigned")) - widest(given[2], is_set(site, "input_unsigned")).item()
    )
    rounding = 1 << shift - 1
    if is_set(site, "double_round") or "DOUBLE_ROUND" in site["rounding_mode"]:
        rounding = rounding + np.where(shift > 31, np.where(value < 0, -(1 << 30), 1 << 30), 0)
    scaled = (value * multiplier + rounding >> shift) + widest(
        given[3], is_set(site, "output_unsigned")
    ).item()
    stored = np.dtype(f"u{site.dtype.itemsize}") if is_set(site, "output_unsigned") else site.dtype
    return clipped(scaled, stored).view(site.dtype)


MEANINGS: dict[str, Meaning] = named(
    "tosa",
    {
        "argmax": _argmax,
        "avg_pool2d": _average_pool,
        "concat": lambda site, *pieces: np.concatenate(pieces, site["axis"]),
        "conv2d conv3d": _convolution,
        "depthwise_conv2d": _depthwise_convolution,
        "fully_connected": _dense,
        "gather": lambda _, values, indices: values[_rows(values, indices)],
        "max_pool2d": _max_pool,
        "pad": _pad,
        "reduce_all": _reduction("and"),
        "reduce_any": _reduction("or"),
        "reduce_max": lambda site, x: _reduce(extremes(site)[1], site, x),
        "reduce_min": lambda site, x: _reduce(extremes(site)[0], site, x),
        "reduce_prod reduce_product": _reduction("multiply"),
        "reduce_sum": _reduction("add"),
        "rescale": _rescale,
        "reverse": lambda site, x: np.flip(x, site["axis"]),
        "scatter": _scatter,
        "slice": _slice,
        "table": _table,
        "tile": lambda site, x, *multiples: np.tile(x, multiples[0] if multiples else site["multiples"]),
    },
)
