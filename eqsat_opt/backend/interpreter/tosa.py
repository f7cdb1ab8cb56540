"""The TOSA dialect, in its versions before and after 1.0. Extents of 1 broadcast, as in NumPy."""

from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, DType, array_of, from_bits, integer_range, kind_of
from eqsat_opt.backend.interpreter import arithmetic, special
from eqsat_opt.backend.interpreter.contractions import matmul
from eqsat_opt.backend.interpreter.conversion import Function, convert, natively, precisely, widened
from eqsat_opt.backend.interpreter.hlo_elementwise import FUNCTIONS
from eqsat_opt.backend.interpreter.site import Meaning, Site, constant, named, plain
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.types import Type

_HLO_NAMES = {
    "abs": "abs",
    "add": "add",
    "bitwise_and logical_and": "and",
    "bitwise_not logical_not": "not",
    "bitwise_or logical_or": "or",
    "bitwise_xor logical_xor": "xor",
    "ceil": "ceil",
    "clz": "count_leading_zeros",
    "cos": "cosine",
    "div int_div intdiv": "divide",
    "exp": "exponential",
    "floor": "floor",
    "log": "log",
    "logical_left_shift": "shift_left",
    "logical_right_shift": "shift_right_logical",
    "pow": "power",
    "rsqrt": "rsqrt",
    "select": "select",
    "sigmoid": "logistic",
    "sin": "sine",
    "sub": "subtract",
    "tanh": "tanh",
}


def _scalar(text: str, default_type: str = "i64") -> Array:
    """The value of an attribute such as `6.0 : f32`."""
    value, _, type = text.partition(":")
    return array_of(Literal(value.strip(), Type.parse(type.strip() or default_type)))


def is_set(site: Site, name: str) -> bool:
    return bool(site[name].startswith(("true", "1")))


def clipped(x: Array, dtype: DType) -> Array:
    limits = integer_range(dtype)
    return convert(np.clip(x, limits.start, min(limits[-1], 2**63 - 1)), dtype)


def extremes(site: Site) -> tuple[Function, Function]:
    if site["nan_mode"] == "IGNORE":
        return natively(arithmetic.minimum_number), natively(arithmetic.maximum_number)
    return FUNCTIONS["minimum"], FUNCTIONS["maximum"]


def _clamp(site: Site, x: Array) -> Any:
    is_float = kind_of(x.dtype) == "f"
    suffix = "val" if site["min_val"] else "fp" if is_float else "int"
    bounds = (_scalar(site[f"{end}_{suffix}"], "f64" if is_float else "i64") for end in ("min", "max"))
    is_wider = suffix == "int"
    low, high = (clipped(bound.astype(np.int64), x.dtype) if is_wider else bound for bound in bounds)
    minimum, maximum = extremes(site)
    return minimum(maximum(x, convert(low, x.dtype)), convert(high, x.dtype))


def _cast(site: Site, x: Array) -> Array:
    rounds = kind_of(x.dtype) == "f" and kind_of(site.dtype) in "iu"
    return convert(np.rint(widened(x)) if rounds else x, site.dtype)


def _multiply(site: Site, x: Array, y: Array, shift: Array | None = None) -> Any:
    if kind_of(x.dtype) == "f":
        return FUNCTIONS["multiply"](convert(x, site.dtype), convert(y, site.dtype))
    count = int((_scalar(site["shift"] or "0") if shift is None else shift).item())
    return from_bits(x.astype(np.int64) * y.astype(np.int64) + (1 << count >> 1) >> count, site.dtype)


def _negate(_: Site, x: Array, *zero_points: Array) -> Any:
    if kind_of(x.dtype) == "f":
        return FUNCTIONS["negate"](x)
    return clipped(sum(int(point.item()) for point in zero_points) - x.astype(np.int64), x.dtype)


def _shift_right(site: Site, x: Array, count: Array) -> Array:
    result = arithmetic.shift_right_arithmetic(x, count)
    if is_set(site, "round"):
        return np.where(count > 0, result + (x >> (count - 1) & 1), result)
    return result


def _matmul(site: Site, lhs: Array, rhs: Array, *zero_points: Array) -> Array:
    if zero_points and kind_of(lhs.dtype) != "f":
        lhs, rhs = (x.astype(np.int64) - point for x, point in zip((lhs, rhs), zero_points, strict=True))
    return matmul(site, lhs, rhs)


def _comparison(relation: np.ufunc) -> Meaning:
    return lambda _, x, y: relation(widened(x), widened(y))


MEANINGS: dict[str, Meaning] = named(
    "tosa",
    {
        **{names: plain(FUNCTIONS[name]) for names, name in _HLO_NAMES.items()},
        "arithmetic_right_shift": _shift_right,
        "cast": _cast,
        "clamp": _clamp,
        "const const_shape": constant,
        "equal": _comparison(np.equal),
        "erf": plain(special.erf),
        "greater": _comparison(np.greater),
        "greater_equal": _comparison(np.greater_equal),
        "identity": lambda _, x: x,
        "matmul": _matmul,
        "maximum": lambda site, x, y: extremes(site)[1](x, y),
        "minimum": lambda site, x, y: extremes(site)[0](x, y),
        "mul": _multiply,
        "negate": _negate,
        "reciprocal": plain(precisely(np.reciprocal)),
        "reshape": lambda site, x, *_: x.reshape(site["new_shape"]),
        "transpose": lambda site, x, *_: x.transpose(site["perms"]),
    },
)
