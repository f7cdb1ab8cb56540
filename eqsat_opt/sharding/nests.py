"""Reads from an op what its constructor does not tell the rules: its loops, and how its body accumulates."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eqsat_opt.dialects.linalg import input_count
from eqsat_opt.dialects.nests import NESTS, indexing_maps
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.ir.affine import AffineMap, Dim, parts_of
from eqsat_opt.ir.operations import Operation, Value

_COMBINERS = {"sum": "arith.addf", "max": "arith.maximumf", "min": "arith.minimumf"}
_ZERO = re.compile(r"dense<(?:false|0x0+|[-+0.eE(), ]+)>")


class Loops(NamedTuple):
    sizes: tuple[int, ...]
    extents: tuple[int, ...]
    """Likewise, with 0 for a loop that must stay whole."""
    operands: tuple[tuple[int, ...], ...]
    result: tuple[int, ...]
    """The loop of each dimension, or -1."""


def combiner_of(op: Operation) -> str:
    """The name of the op by which the body combines its accumulator, used only there, with something else."""
    if op.name in NESTS:
        return _COMBINERS.get(NESTS[op.name].combine, "")
    if len(op.regions) != 1 or len(op.results) != 1 or not op.is_decoded or len(op.regions[0].blocks) != 1:
        return ""
    body = op.body
    if not body.operations or len(body.operations[-1].operands) != 1 or len(body.arguments) < 2:
        return ""
    last = body.operations[-1].operands[0].definer
    if last is None or last not in body.operations or len(last.operands) != 2:
        return ""
    if op.name.endswith("hlo.reduce") and last.name.endswith(".add") and not _is_zero(op.operands[1]):
        # Each device would add the initial value again.
        return ""
    if op.name != "linalg.generic":
        return last.name if set(last.operands) == set(body.arguments) else ""
    uses = [
        inner for inner in op.regions[0].walk() for value in inner.operands if value is body.arguments[-1]
    ]
    return last.name if uses == [last] else ""


def _is_zero(value: Value) -> bool:
    literal = constant_of(value)
    return literal is not None and _ZERO.fullmatch(literal.text) is not None


def loops_of(op: Operation) -> Loops | None:
    """Those of a linalg op whose results are all indexed alike."""
    maps = _indexing_maps(op) if op.dialect == "linalg" and op.is_decoded else ()
    if not maps or any(inner.name == "linalg.index" for inner in op.walk()):
        return None
    loops = [tuple(expr.position if isinstance(expr, Dim) else -1 for expr in map.results) for map in maps]
    if -1 in loops[-1] or len(set(loops[-len(op.results) :])) > 1:
        return None
    extents = [0] * maps[0].dim_count
    for value, dims in zip(op.operands, loops, strict=True):
        for loop, extent in zip(dims, value.type.shape, strict=False):
            if loop >= 0:
                extents[loop] = extent
    sizes = tuple(extents)
    for map, dims in zip(maps, loops, strict=True):
        # A loop that is part of a sum, as a window's is, or that walks a diagonal has no tile of its own.
        parts = [part for expr in map.results if not isinstance(expr, Dim) for part in parts_of(expr)]
        compound = [part.position for part in parts if isinstance(part, Dim)]
        for loop in (*compound, *(loop for loop in dims if loop >= 0 and dims.count(loop) > 1)):
            extents[loop] = 0
    return Loops(sizes, tuple(extents), tuple(loops), loops[-1])


def _indexing_maps(op: Operation) -> Sequence[AffineMap]:
    if op.name in NESTS:
        return indexing_maps(op)
    if op.name not in ("linalg.reduce", "linalg.map"):
        return tuple(op.attributes.get("indexing_maps", ()))
    rank = op.operands[0].type.rank
    reduced = op.attributes.get("dimensions", ())
    count = input_count(op)
    every = AffineMap(rank, 0, tuple(map(Dim, range(rank))))
    kept = AffineMap(rank, 0, tuple(Dim(dim) for dim in range(rank) if dim not in reduced))
    return [every] * count + [kept] * (len(op.operands) - count)
