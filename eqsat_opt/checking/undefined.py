"""Where an op of arith, math or TOSA has no result. StableHLO's ops always have one: the interpreter's."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, kind_of, width_of
from eqsat_opt.backend.interpreter.conversion import as_signed, doubled

SIGNED_DIVISION = re.compile(r"arith\.(\w*div|rem)si|tosa\.\w*div")
UNSIGNED_DIVISION = re.compile(r"arith\.(\w*div|rem)ui")
SHIFT = re.compile(r"arith\.sh\w+|tosa\.\w+_shift")
OVERFLOWING: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.shli": operator.lshift,
    "arith.trunci": operator.pos,
}
REGROUPING_FLAGS = frozenset({"reassoc", "arcp", "contract", "afn"})


def flags_of(attributes: Mapping[str, Any]) -> frozenset[str]:
    return frozenset().union(*(value for value in attributes.values() if isinstance(value, frozenset)))


def traps(name: str, operands: Sequence[Array]) -> Any:
    """Where running the op is undefined behaviour, even if nothing uses its result."""
    if UNSIGNED_DIVISION.fullmatch(name):
        return bits_of(operands[1]) == 0
    if SIGNED_DIVISION.fullmatch(name):
        x, y = map(as_signed, operands)
        return (y == 0) | ((y == -1) & (x == -(1 << width_of(operands[0].dtype) - 1)))
    return False


def poisons(name: str, flags: frozenset[str], operands: Sequence[Array], result: Array) -> Any:
    """Where the op's result is poison."""
    found: Any = False
    if SHIFT.fullmatch(name):
        found = bits_of(operands[1]) >= width_of(result.dtype)
    if name in ("arith.fptosi", "arith.fptoui"):
        whole, count = np.trunc(doubled(operands[0])), 2.0 ** width_of(result.dtype)
        lowest = -count / 2 if name.endswith("si") else 0
        found = ~((whole >= lowest) & (whole < lowest + count))
    for flag, read in (("nsw", as_signed), ("nuw", bits_of)):
        if flag in flags:
            numbers = [np.atleast_1d(read(x)).astype(object) for x in operands]
            if name == "arith.shli":
                numbers[1] = np.atleast_1d(np.minimum(bits_of(operands[1]), 64)).astype(object)
            found = found | (OVERFLOWING[name](*numbers) != read(result).astype(object)).reshape(result.shape)
    for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)):
        for x in (*operands, result) if flag in flags else ():
            found = found | (kind_of(x.dtype) == "f" and test(doubled(x)))
    return found
