"""The tensor dialect, and the ops of the affine dialect that compute its indices."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, from_bits, type_of, width_of
from eqsat_opt.backend.interpreter.conversion import convert
from eqsat_opt.backend.interpreter.layout import aligned, view
from eqsat_opt.backend.interpreter.site import Meaning, Site, constant, named
from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.dialects.tensor import PADDING, SLICE, as_tensor
from eqsat_opt.ir.affine import evaluate
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import DYNAMIC


def checked(indices: Sequence[Any], x: Array) -> tuple[Any, ...]:
    """`indices` as a subscript of `x`. NumPy would count negative ones from the end."""
    for index, extent in zip(indices, x.shape, strict=True):
        if np.any((index < 0) | (index >= extent)) if np.ndim(index) else not 0 <= int(index) < extent:
            raise Error(f"an index lies outside its {type_of(x)}")
    return tuple(indices)


def _filled_in(shape: Sequence[int], sizes: Sequence[Array]) -> list[int]:
    given = iter(sizes)
    return [int(next(given, DYNAMIC)) if extent == DYNAMIC else extent for extent in shape]


def _declared_shape(site: Site, sizes: Sequence[Array]) -> list[int]:
    return _filled_in(as_tensor(site.op.results[0].type).shape, sizes)


def _lists(site: Site, names: Sequence[str], operands: Sequence[Array]) -> list[list[int]]:
    given = iter(operands)
    return [[int(next(given)) if item == DYNAMIC else item for item in site[name]] for name in names]


def _window(site: Site, x: Array, operands: Sequence[Array]) -> Array:
    """The view of `x` that the op's offsets, sizes and strides select."""
    ranges = []
    for extent, offset, size, stride in zip(x.shape, *_lists(site, SLICE, operands), strict=True):
        last = offset + (size - 1) * stride
        if size < 0 or (size and not (0 <= offset < extent and 0 <= last < extent)):
            raise Error(f"its slice lies outside its {type_of(x)}")
        if size > 1 and not stride:
            raise Error("its stride is 0")
        stop = last + 1 if stride >= 0 else last - 1 if last else None
        ranges.append(slice(offset, stop, stride or 1) if size else slice(0))
    return view(x, ranges)


def _extract_slice(site: Site, x: Array, *operands: Array) -> Array:
    """The result may leave out dimensions of size 1."""
    kept, dropped = list(as_tensor(site.op.results[0].type).shape), []
    for dim, size in enumerate(site["static_sizes"]):
        if kept[:1] == [size]:
            del kept[0]
        else:
            dropped.append(dim)
    return _window(site, x, operands).squeeze(tuple(dropped))


def _insert_slice(site: Site, piece: Array, x: Array, *operands: Array) -> Array:
    result = np.array(x)
    window = _window(site, result, operands)
    window[...] = piece.reshape(window.shape)
    return result


def _insert(_: Site, element: Array, x: Array, *indices: Array) -> Array:
    result = np.array(x)
    result[checked(indices, x)] = element
    return result


def _generated(site: Site, shape: Sequence[int]) -> Array:
    """What the op's body yields at each index."""
    indices = [aligned(np.arange(extent), [dim], len(shape)) for dim, extent in enumerate(shape)]
    return np.broadcast_to(site.scalar_region()(*indices)[0], shape)


def _pad(site: Site, x: Array, *operands: Array) -> Array:
    lows, highs = _lists(site, PADDING, operands)
    if min(lows + highs, default=0) < 0:
        raise Error("its padding is negative")
    result = np.array(_generated(site, [sum(parts) for parts in zip(lows, x.shape, highs, strict=True)]))
    view(result, [slice(low, low + extent) for low, extent in zip(lows, x.shape, strict=True)])[...] = x
    return result


def _reinterpret(site: Site, x: Array) -> Array:
    """The same bits, with the first element in the lowest."""
    bits = bits_of(x)[..., np.newaxis].astype(np.uint64) >> np.arange(width_of(x.dtype), dtype=np.uint64) & 1
    places = np.arange(width_of(site.dtype), dtype=np.uint64)
    return from_bits((bits.reshape(*site.shape, -1) << places).sum(-1), site.dtype)


def _empty(site: Site, *sizes: Array) -> Array:
    filler = convert(np.array(site.machine.settings.filler), site.dtype)
    return np.broadcast_to(filler, _declared_shape(site, sizes))


def _collapse_shape(site: Site, x: Array) -> Array:
    extents = iter(x.shape)
    return x.reshape([math.prod(itertools.islice(extents, length)) for length in site["reassociation"]])


def _expand_shape(site: Site, x: Array, *sizes: Array) -> Array:
    shape = _filled_in(site["static_output_shape"] or as_tensor(site.op.results[0].type).shape, sizes)
    extents = iter(shape)
    groups = [list(itertools.islice(extents, length)) for length in site["reassociation"]]
    # Without an output shape, a group's one dynamic extent takes what the others leave.
    inferred = [
        whole // -math.prod(group) if extent == DYNAMIC else extent
        for whole, group in zip(x.shape, groups, strict=True)
        for extent in group
    ]
    return x.reshape(inferred or shape)


def affine_values(site: Site, name: str, operands: Sequence[Array]) -> list[Any]:
    """The results of the op's map or set `name`, in Python's integers, which do not wrap."""
    point = [x.astype(object) if x.ndim else int(x) for x in operands[operand_spans(site.op)[name]]]
    dims, symbols = point[: site[name].dim_count], point[site[name].dim_count :]
    return [evaluate(result, dims, symbols) for result in site[name].results]


def _affine(combine: Callable[[Any, Any], Any]) -> Meaning:
    return lambda site, *operands: np.asarray(reduce(combine, affine_values(site, "map", operands)), np.int64)


LANEWISE: dict[str, Meaning] = {
    **named("affine", {"apply min": _affine(np.minimum), "max": _affine(np.maximum)}),
    "tensor.extract": lambda _, x, *indices: x[checked(indices, x)],
}

MEANINGS: dict[str, Meaning] = named(
    "tensor",
    {
        "cast": lambda _, x: x,
        "collapse_shape": _collapse_shape,
        "concat": lambda site, *pieces: np.concatenate(pieces, site["dim"]),
        "dim": lambda _, x, dim: np.array(x.shape, np.int64)[checked([dim], np.array(x.shape, np.int64))],
        "empty": _empty,
        "expand_shape": _expand_shape,
        "from_elements": lambda site, *elements: np.array(elements, site.dtype).reshape(site.shape),
        "extract_slice": _extract_slice,
        "generate": lambda site, *sizes: _generated(site, _declared_shape(site, sizes)),
        "insert": _insert,
        "insert_slice": _insert_slice,
        "pad": _pad,
        "reshape": lambda _, x, shape: x.reshape(shape.tolist()),
        "splat": lambda site, x, *sizes: np.broadcast_to(x, _declared_shape(site, sizes)),
    },
) | named(
    "flow.tensor",
    {"bitcast": _reinterpret, "dynamic_constant": constant, "tie_shape": lambda _, x, *sizes: x},
)
