"""`pack` and `unpack`, which cut dimensions into tiles and move those innermost."""

from collections.abc import Sequence

import numpy as np

from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter.layout import pad, view
from eqsat_opt.backend.interpreter.site import Meaning, Site, named
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import DYNAMIC


def _layout(site: Site, packed: Array) -> tuple[list[int], Sequence[int]]:
    """The packed dimensions in the order in which they merge, and the shape that they merge into."""
    tiled = site["inner_dims_pos"]
    rank = packed.ndim - len(tiled)
    outer = site["outer_dims_perm"] or range(rank)
    groups = [[outer.index(dim), *([rank + tiled.index(dim)] if dim in tiled else [])] for dim in range(rank)]
    shape = [int(np.prod([packed.shape[dim] for dim in group])) for group in groups]
    return [dim for group in groups for dim in group], shape


def _pack(site: Site, x: Array, *operands: Array) -> Array:
    *others, packed = operands
    order, shape = _layout(site, packed)
    missing = [whole - extent for whole, extent in zip(shape, x.shape, strict=True)]
    if any(missing):
        if len(others) == site["static_inner_tiles"].count(DYNAMIC):
            raise Error("its tiles do not divide its operand, and it has no padding value")
        x = pad(x, others[0], [0] * x.ndim, missing, [0] * x.ndim)
    return x.reshape([packed.shape[dim] for dim in order]).transpose(np.argsort(order).tolist())


def _unpack(site: Site, packed: Array, *operands: Array) -> Array:
    order, shape = _layout(site, packed)
    return view(packed.transpose(order).reshape(shape), [slice(extent) for extent in operands[-1].shape])


MEANINGS: dict[str, Meaning] = named("linalg tensor", {"pack": _pack, "unpack": _unpack})
