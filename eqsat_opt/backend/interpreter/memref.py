"""The memref dialect. A buffer is an array that ops write to, and a view shares its memory."""

from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter import tensor
from eqsat_opt.backend.interpreter.site import Meaning, Site, named
from eqsat_opt.backend.interpreter.tensor import affine_values, checked
from eqsat_opt.ir.location import Error


def _load(_: Site, buffer: Array, *indices: Any) -> Array:
    return np.array(buffer[checked(indices, buffer)])


def _store(_: Site, value: Array, buffer: Array, *indices: Any) -> list[Array]:
    buffer[checked(indices, buffer)] = value
    return []


def _copy(_: Site, source: Array, target: Array) -> list[Array]:
    if source.shape != target.shape:
        raise Error(f"it copies the shape {list(source.shape)} to {list(target.shape)}")
    target[...] = source
    return []


def _view(name: str) -> Meaning:
    def meaning(site: Site, buffer: Array, *others: Array) -> Array:
        view: Array = tensor.MEANINGS[f"tensor.{name}"](site, buffer, *others)
        if view.size and not np.may_share_memory(view, buffer):
            raise Error("the elements that it joins are not adjacent in memory")
        return view

    return meaning


MEANINGS: dict[str, Meaning] = {
    **named(
        "memref",
        {
            "alloc alloca": lambda site, *sizes: np.array(tensor.MEANINGS["tensor.empty"](site, *sizes)),
            **{name: _view(name) for name in ("cast", "collapse_shape", "expand_shape")},
            "copy": _copy,
            "dealloc": lambda *_: [],
            "dim": tensor.MEANINGS["tensor.dim"],
            "load": _load,
            "store": _store,
            "subview": _view("extract_slice"),
        },
    ),
    "affine.load": lambda site, *operands: _load(site, operands[0], *affine_values(site, "map", operands)),
    "affine.store": lambda site, *operands: _store(
        site, *operands[:2], *affine_values(site, "map", operands)
    ),
}
