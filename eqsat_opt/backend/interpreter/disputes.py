"""The operands on which an op's result is left to the target, or on which XLA departs from the specification.

The interpreter gives some answer there, but a constant with that answer could change what a program computes.
"""

import re
from collections.abc import Sequence

import numpy as np

from eqsat_opt.backend.arrays import Array, kind_of
from eqsat_opt.backend.interpreter.conversion import widened
from eqsat_opt.ir.operations import Operation

_DIVISION = re.compile(r"div|\.rem")
_MOVES = """bitcast_convert broadcast_in_dim concatenate dynamic_slice dynamic_update_slice gather pad reshape
    reverse select slice transpose"""
# What these do to a complex number, they do to each of its parts.
_PARTWISE = "add compare conj convert imag negate real reduce return subtract"
_PRODUCTS = "abs dot_general multiply square"
# These have no NaN, or neither a zero nor a sign, and targets differ on what stands for those.
_INCOMPLETE_FLOATS = ("float4", "float6", "float8_e8m0")
# XLA reads only six bits of an integer exponent.
_EXPONENT_LIMIT = 64


def is_disputed(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> bool:
    if _DIVISION.search(op.name) and kind_of(operands[1].dtype) in "biu" and (operands[1] == 0).any():
        return True
    name = _short_name(op)
    if name in _MOVES.split():
        return False
    if results[0].dtype.name.startswith(_INCOMPLETE_FLOATS):
        return True
    if op.dialect not in ("stablehlo", "chlo"):
        return False
    if operands and operands[0].dtype.kind == "c" and _is_disputed_on_complex(op, [*operands, *results]):
        return True
    match name:
        case "power":
            return kind_of(results[0].dtype) in "iu" and bool((widened(operands[1]) >= _EXPONENT_LIMIT).any())
        case "reduce_precision":
            return op.attributes["mantissa_bits"] == 0 and bool(np.isnan(widened(operands[0])).any())
        case "reduce":
            # The initial value may be used any number of times. Beside a single element, XLA leaves it out.
            pairs = zip(operands, results, strict=False)
            return any(x.size == result.size and x.tobytes() != result.tobytes() for x, result in pairs)
    return False


def _short_name(op: Operation) -> str:
    name = op.name.partition(".")[2]
    return name.removeprefix("broadcast_") if op.dialect == "chlo" else name


def _is_disputed_on_complex(op: Operation, values: Sequence[Array]) -> bool:
    """Targets differ on their order, on infinities and NaN, and on the sign of a zero that picks a branch."""
    ops = list(op.walk())
    names = set(map(_short_name, ops)) - set(_PARTWISE.split())
    directions = {inner.attributes.get("comparison_direction") for inner in ops}
    if names & {"clamp", "maximum", "minimum"} or directions & {"LT", "LE", "GT", "GE"}:
        return True
    if names and not all(np.isfinite(x).all() for x in values):
        return True
    has_zero_part = any(not (x.real.all() and x.imag.all()) for x in values if x.dtype.kind == "c")
    return has_zero_part and not names <= set(_PRODUCTS.split())
