"""Reads from an op what its constructor does not tell the rules: its loops, and how its body accumulates."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.ir.affine import Dim
from eqsat_opt.ir.operations import Operation, Value

_ZERO = re.compile(r"dense<(?:false|0x0+|[-+0.eE(), ]+)>")


class Loops(NamedTuple):
    extents: tuple[int, ...]
    """0 for a loop that must stay whole."""
    operands: tuple[tuple[int, ...], ...]
    result: tuple[int, ...]
    """The loop of each dimension, or -1."""


def combiner_of(op: Operation) -> str:
    """The name of the op by which the body combines its accumulator, used only there, with something else."""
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
    if op.name != "linalg.generic" or not op.is_decoded or len(op.results) != 1:
        return None
    maps = op.attributes["indexing_maps"]
    loops = [tuple(expr.position if isinstance(expr, Dim) else -1 for expr in map.results) for map in maps]
    if -1 in loops[-1] or any(inner.name == "linalg.index" for inner in op.walk()):
        return None
    extents = [0] * maps[0].dim_count
    for value, dims in zip(op.operands, loops, strict=True):
        for loop, extent in zip(dims, value.type.shape, strict=False):
            if loop >= 0:
                extents[loop] = extent
    for map, dims in zip(maps, loops, strict=True):
        compound = [expr for expr in map.results if not isinstance(expr, Dim)]
        for loop in (*_dims_in(compound), *(loop for loop in dims if loop >= 0 and dims.count(loop) > 1)):
            extents[loop] = 0
    return Loops(tuple(extents), tuple(loops), loops[-1])


def _dims_in(exprs: Iterable[Any]) -> Iterator[int]:
    for expr in exprs:
        if isinstance(expr, Dim):
            yield expr.position
        else:
            yield from _dims_in(
                getattr(expr, part) for part in ("left", "right", "operand") if hasattr(expr, part)
            )
