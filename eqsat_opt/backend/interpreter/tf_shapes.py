"""TensorFlow's and TFLite's ops that make, move or pick elements."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from eqsat_opt.backend.arrays import Array, kind_of
from eqsat_opt.backend.interpreter.conversion import convert, widened
from eqsat_opt.backend.interpreter.site import Meaning, Site
from eqsat_opt.backend.interpreter.tf_elementwise import activated, result_dtype
from eqsat_opt.dialects.tensorflow import MASKS
from eqsat_opt.ir.location import Error


def _numbers(array: Array) -> list[int]:
    return [int(item) for item in array.ravel()]


def _require_within(indices: Array, sizes: Any) -> None:
    if ((indices < 0) | (indices >= sizes)).any():
        raise Error("an index is out of range")


def _range(_: Site, start: Array, limit: Array, step: Array) -> Array:
    first, last, delta = (widened(x).reshape(()) for x in (start, limit, step))
    if delta == 0 or (float(last) - float(first)) * float(delta) < 0:
        raise Error("its steps never reach its limit")
    is_float = kind_of(start.dtype) == "f"
    count = math.ceil((last - first) / delta) if is_float else len(range(int(first), int(last), int(delta)))
    return convert(first + np.arange(count).astype(first.dtype) * delta, start.dtype)


def _slice(_: Site, x: Array, begin: Array, size: Array) -> Any:
    parts: list[Any] = []
    for start, count, extent in zip(_numbers(begin), _numbers(size), x.shape, strict=True):
        parts.append(slice(start, extent if count == -1 else start + count))
        if not 0 <= start <= parts[-1].stop <= extent:
            raise Error("the slice is out of range")
    return x[tuple(parts)]


def _strided_slice(site: Site, x: Array, *lists: Array) -> Any:
    """The op is Python's indexing, with each item spread over the lists and the masks."""
    items: list[Any] = []
    for at, (begin, end, stride) in enumerate(zip(*map(_numbers, lists), strict=True)):
        no_begin, is_ellipsis, no_end, is_new, shrinks = (site[mask] >> at & 1 for mask in MASKS)
        part = slice(None if no_begin else begin, None if no_end else end, stride)
        items.append(... if is_ellipsis else None if is_new else begin if shrinks else part)
    return x[*items]


def _pad(_: Site, x: Array, paddings: Array, value: Array | None = None) -> Array:
    if paddings.shape != (x.ndim, 2) or (paddings < 0).any():
        raise Error("it needs two paddings, of zero or more, for each dimension")
    filler = np.zeros((), x.dtype) if value is None else value.reshape(())
    padded = np.full(paddings.sum(1) + np.array(x.shape, int), filler)
    padded[*(slice(low, low + size) for low, size in zip(paddings[:, 0], x.shape, strict=True))] = x
    return padded


def _mirror_pad(site: Site, x: Array, paddings: Array) -> Array:
    _require_within(paddings, np.array(x.shape)[:, None] + (site["mode"] == "SYMMETRIC"))
    return np.pad(x, paddings.tolist(), "symmetric" if site["mode"] == "SYMMETRIC" else "reflect")


def _split_by_sizes(_: Site, x: Array, sizes: Array, axis: Array) -> list[Array]:
    rest = x.shape[axis.item()] - sizes[sizes != -1].sum()
    return np.split(x, np.where(sizes == -1, rest, sizes).cumsum()[:-1], axis.item())


def _gather(x: Array, indices: Array, axis: int, batch_rank: int = 0) -> Any:
    axis, batch_rank = (
        normalize_axis_index(axis, x.ndim),
        batch_rank + (indices.ndim if batch_rank < 0 else 0),
    )
    _require_within(indices, x.shape[axis])
    if not batch_rank:
        return x.take(indices, axis)
    return np.stack([_gather(*pair, axis - 1, batch_rank - 1) for pair in zip(x, indices, strict=True)])


def _gather_points(_: Site, x: Array, indices: Array) -> Any:
    _require_within(indices, x.shape[: indices.shape[-1]])
    return x[*np.moveaxis(indices, -1, 0)]


def _one_hot(site: Site, indices: Array, depth: Array, on: Array, off: Array) -> Array:
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth.item()), on, off), -1, site["axis"])


def _band(_: Site, x: Array, below: Array, above: Array) -> Array:
    """A negative count keeps all the diagonals on that side."""
    kept = np.ones(x.shape[-2:], bool)
    kept = kept if below < 0 else np.triu(kept, -below.item())
    kept = kept if above < 0 else np.tril(kept, above.item())
    return np.where(kept, x, np.zeros((), x.dtype))


def _update_slice(_: Site, x: Array, update: Array, starts: Array) -> Array:
    lows, updated = np.clip(starts, 0, np.subtract(x.shape, update.shape)).astype(int), x.copy()
    updated[*(slice(low, low + size) for low, size in zip(lows, update.shape, strict=True))] = update
    return updated


def _block_rearrangement(to_depth: bool) -> Meaning:
    def meaning(site: Site, x: Array) -> Array:
        moves = (1, -1) if site.op.attributes.get("data_format") == "NCHW" else (0, 0)
        x, block = np.moveaxis(x, *moves), site["block_size"]
        count, height, width, depth = x.shape
        if to_depth:
            parts = x.reshape(count, height // block, block, width // block, block, depth).swapaxes(2, 3)
            y = parts.reshape(count, height // block, width // block, depth * block**2)
        else:
            parts = x.reshape(count, height, width, block, block, depth // block**2).swapaxes(2, 3)
            y = parts.reshape(count, height * block, width * block, depth // block**2)
        return np.moveaxis(y, *moves[::-1])

    return meaning


def _phases(block: Array) -> list[tuple[slice, ...]]:
    """For each place in a block, the elements of a tensor that lie there."""
    steps = _numbers(block)
    return [(slice(None), *map(slice, place, [None] * len(steps), steps)) for place in np.ndindex(*steps)]


def _space_to_batch(site: Site, x: Array, block: Array, paddings: Array) -> Array:
    padded = _pad(site, x, np.pad(paddings, ((1, x.ndim - 1 - block.size), (0, 0))))
    return np.concatenate([padded[phase] for phase in _phases(block)])


def _batch_to_space(_: Site, x: Array, block: Array, crops: Array) -> Array:
    parts = np.split(x, math.prod(_numbers(block)))
    y: Array = np.empty(np.multiply(parts[0].shape, [1, *block, *[1] * (x.ndim - 1 - block.size)]), x.dtype)
    for phase, part in zip(_phases(block), parts, strict=True):
        y[phase] = part
    kept = [slice(low, size - high) for (low, high), size in zip(crops, y.shape[1:], strict=False)]
    return y[*[slice(None), *kept]]


def _tile(_: Site, x: Array, multiples: Array) -> Array:
    if multiples.shape != (x.ndim,):
        raise Error("it needs a multiple for each dimension")
    return np.tile(x, _numbers(multiples))


MEANINGS: dict[str, Meaning] = {
    "tf.BatchToSpaceND tfl.batch_to_space_nd": _batch_to_space,
    "tf.BroadcastTo tfl.broadcast_to": lambda _, x, shape: np.broadcast_to(x, _numbers(shape)),
    "tf.ConcatV2": lambda _, *operands: np.concatenate(operands[:-1], operands[-1].item()),
    "tf.DepthToSpace tfl.depth_to_space": _block_rearrangement(to_depth=False),
    "tf.ExpandDims tfl.expand_dims": lambda _, x, axis: np.expand_dims(x, axis.item()),
    "tf.Fill tfl.fill": lambda _, shape, value: np.broadcast_to(value.reshape(()), _numbers(shape)),
    "tf.Gather": lambda _, x, indices: _gather(x, indices, 0),
    "tf.GatherNd tfl.gather_nd": _gather_points,
    "tf.GatherV2": lambda site, x, indices, axis: _gather(x, indices, axis.item(), site["batch_dims"]),
    "tf.MatrixBandPart": _band,
    "tf.MirrorPad tfl.mirror_pad": _mirror_pad,
    "tf.OneHot tfl.one_hot": _one_hot,
    "tf.Pack tfl.pack": lambda site, *operands: np.stack(operands, site["axis"]),
    "tf.Pad tf.PadV2 tfl.pad tfl.padv2": _pad,
    "tf.Range tfl.range": _range,
    "tf.Rank tfl.rank": lambda site, x: np.array(x.ndim, result_dtype(site)),
    "tf.Reshape tfl.reshape": lambda _, x, shape: x.reshape(_numbers(shape)),
    "tf.ReverseV2 tfl.reverse_v2": lambda _, x, axes: np.flip(x, tuple(_numbers(axes))),
    "tf.Shape tfl.shape": lambda site, x: np.array(x.shape, result_dtype(site)),
    "tf.Size": lambda site, x: np.array(x.size, result_dtype(site)),
    "tf.Slice tfl.slice": _slice,
    "tf.SpaceToBatchND tfl.space_to_batch_nd": _space_to_batch,
    "tf.SpaceToDepth tfl.space_to_depth": _block_rearrangement(to_depth=True),
    "tf.Split tfl.split": lambda site, axis, x: np.split(x, len(site.op.results), axis.item()),
    "tf.SplitV tfl.split_v": _split_by_sizes,
    "tf.Squeeze tfl.squeeze": lambda site, x: x.squeeze(site["squeeze_dims"] or None),
    "tf.StridedSlice tfl.strided_slice": _strided_slice,
    "tf.Tile tfl.tile": _tile,
    "tf.Transpose tfl.transpose": lambda _, x, permutation: x.transpose(_numbers(permutation)),
    "tf.Unpack tfl.unpack": lambda site, x: list(np.moveaxis(x, site["axis"], 0)),
    "tf.XlaDynamicUpdateSlice tfl.dynamic_update_slice": _update_slice,
    "tfl.concatenation": activated(lambda site, *operands: np.concatenate(operands, site["axis"])),
    "tfl.embedding_lookup": lambda _, indices, table: _gather(table, indices, 0),
    "tfl.gather": lambda site, x, indices: _gather(x, indices, site["axis"], site["batch_dims"]),
}
