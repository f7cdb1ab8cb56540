"""The StableHLO ops that move elements without computing on them, and their dynamic forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, DType, type_of
from eqsat_opt.backend.interpreter.conversion import convert
from eqsat_opt.backend.interpreter.site import Meaning, Site, hlo
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import DYNAMIC

type Extents = Sequence[int]


def aligned(x: Array, dims: Extents, rank: int) -> Array:
    """A view of `x` with its dimension `i` at `dims[i]`, and extents of 1 at the other places."""
    shape = [1] * rank
    for dim, extent in zip(dims, x.shape, strict=True):
        shape[dim] = extent
    return x.transpose(sorted(range(len(dims)), key=dims.__getitem__)).reshape(shape)


def others(dims: Extents, rank: int) -> list[int]:
    return [dim for dim in range(rank) if dim not in dims]


def view(x: Array, ranges: Sequence[slice]) -> Array:
    """`x[ranges]`, except that a scalar array stays a view too."""
    return x[tuple(ranges)] if ranges else x


def broadcast_in_dim(x: Array, dims: Extents, shape: Extents) -> Array:
    return np.broadcast_to(aligned(x, dims, len(shape)), shape)


def _broadcast_in_dim(site: Site, x: Array) -> Array:
    """A bounded dimension of the result has the extent of the operand's."""
    dims = site["broadcast_dimensions"]
    given = dict(zip(dims, x.shape, strict=True))
    shape = [given[dim] if extent == DYNAMIC else extent for dim, extent in enumerate(site["shape"])]
    return broadcast_in_dim(x, dims, shape)


def _padded_extent(extent: int, low: int, high: int, interior: int) -> int:
    return max(0, low + extent + max(extent - 1, 0) * interior + high)


def pad(x: Array, value: Array, lows: Extents, highs: Extents, interiors: Extents) -> Array:
    """Negative padding crops, after the interior padding is in."""
    shape, sources, targets = [], [], []
    for extent, low, high, interior in zip(x.shape, lows, highs, interiors, strict=True):
        if interior < 0:
            raise Error(f"its interior padding {list(interiors)} is negative")
        step = interior + 1
        shape.append(_padded_extent(extent, low, high, interior))
        first = max(0, -(low // step))
        count = max(0, min(extent, -((low - shape[-1]) // step)) - first)
        sources.append(slice(first, first + count))
        targets.append(slice(low + first * step, low + (first + count) * step, step))
    if not (any(lows) or any(highs) or any(interiors)):
        return x
    result = np.full(shape, value, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


def _dynamic_pad(site: Site, x: Array, value: Array, *paddings: Extents) -> Array:
    site.machine.allowed(list(map(_padded_extent, x.shape, *paddings)))
    return pad(x, value, *paddings)


def _slice(x: Array, starts: Extents, limits: Extents, strides: Extents) -> Array:
    ranges = list(zip(starts, limits, strides, strict=True))
    for (start, limit, stride), extent in zip(ranges, x.shape, strict=True):
        if not (0 <= start <= limit <= extent and stride > 0):
            raise Error(f"the range {start}:{limit}:{stride} does not lie in a dimension of {type_of(x)}")
    return view(x, [slice(*bounds) for bounds in ranges])


def _clamped_window(x: Array, starts: Sequence[Array], sizes: Extents) -> Array:
    firsts = [
        max(0, min(start.item(), extent - size))
        for start, extent, size in zip(starts, x.shape, sizes, strict=True)
    ]
    return _slice(x, firsts, [first + size for first, size in zip(firsts, sizes, strict=True)], [1] * x.ndim)


def _dynamic_update_slice(_: Site, x: Array, update: Array, *starts: Array) -> Array:
    result = np.array(x)
    _clamped_window(result, starts, update.shape)[...] = update
    return result


def _iota(dim: int, shape: Extents, dtype: DType) -> Array:
    return broadcast_in_dim(convert(np.arange(shape[dim]), dtype), [dim], shape)


def _reshape(x: Array, shape: Extents) -> Array:
    if min(shape, default=0) < 0:
        raise Error(f"the shape {list(shape)} has a negative extent")
    return x.reshape(shape)


def _set_dimension_size(site: Site, x: Array, size: Array) -> Array:
    """An array holds only the elements in use, so those that growing uncovers are zeros."""
    type, resized = site.op.operands[0].type, site["dimension"]
    bound = max(type.shape[resized], type.bounds[resized] if type.bounds else DYNAMIC)
    if size < 0 or (bound != DYNAMIC and size > bound):
        raise Error(f"the size {size} does not lie within the dimension of {type}")
    unchanged = [0] * x.ndim
    growth = [size.item() - extent if dim == resized else 0 for dim, extent in enumerate(x.shape)]
    return _dynamic_pad(site, x, np.zeros((), x.dtype), unchanged, growth, unchanged)


def _lists(*vectors: Array) -> list[Any]:
    return [vector.tolist() for vector in vectors]


MEANINGS: dict[str, Meaning] = hlo(
    {
        "broadcast": lambda site, x: np.broadcast_to(x, site["broadcast_sizes"] + x.shape),
        "broadcast_in_dim": _broadcast_in_dim,
        "concatenate": lambda site, *pieces: np.concatenate(pieces, site["dimension"]),
        "dynamic_broadcast_in_dim": lambda site, x, shape: broadcast_in_dim(
            x, site["broadcast_dimensions"], site.machine.allowed(shape.tolist())
        ),
        "dynamic_iota": lambda site, shape: _iota(
            site["iota_dimension"], site.machine.allowed(shape.tolist()), site.dtype
        ),
        "dynamic_pad": lambda site, x, value, *paddings: _dynamic_pad(site, x, value, *_lists(*paddings)),
        "dynamic_reshape": lambda _, x, shape: _reshape(x, shape.tolist()),
        "dynamic_slice": lambda site, x, *starts: _clamped_window(x, starts, site["slice_sizes"]),
        "dynamic_update_slice": _dynamic_update_slice,
        "get_dimension_size": lambda site, x: np.array(x.shape[site["dimension"]], np.int32),
        "iota": lambda site: _iota(site["iota_dimension"], site.shape, site.dtype),
        "pad": lambda site, x, value: pad(
            x, value, site["edge_padding_low"], site["edge_padding_high"], site["interior_padding"]
        ),
        "real_dynamic_slice": lambda _, x, *ranges: _slice(x, *_lists(*ranges)),
        "reshape": lambda site, x: x.reshape(site.op.results[0].type.shape),
        "reverse": lambda site, x: np.flip(x, site["dimensions"]),
        "set_dimension_size": _set_dimension_size,
        "slice": lambda site, x: _slice(x, site["start_indices"], site["limit_indices"], site["strides"]),
        "transpose": lambda site, x: x.transpose(site["permutation"]),
    }
)
