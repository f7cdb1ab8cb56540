"""The arith and math dialects. Their integers are signless: each op says how it reads them."""

from typing import Any

import ml_dtypes
import numpy as np

from eqsat_opt.backend.arrays import Array, DType, bits_of, float_info, from_bits, width_of
from eqsat_opt.backend.interpreter import arithmetic, special
from eqsat_opt.backend.interpreter.conversion import (
    Function,
    as_signed,
    bitcast,
    convert,
    natively,
    precisely,
    signedly,
    unsignedly,
    widened,
)
from eqsat_opt.backend.interpreter.site import Meaning, Site, constant, named, plain
from eqsat_opt.ir.location import Error

_RELATIONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": lambda x, y: (x < y) | (x > y),
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
}


def _compare_integers(site: Site, x: Array, y: Array) -> Any:
    read = as_signed if site["predicate"].startswith("s") else bits_of
    return _RELATIONS[site["predicate"][-2:]](read(x), read(y))


def _compare_floats(site: Site, x: Array, y: Array) -> Any:
    predicate, x, y = site["predicate"], widened(x), widened(y)
    unordered = np.isnan(x) | np.isnan(y)
    if predicate in ("false", "true"):
        return np.full(unordered.shape, predicate == "true")
    if predicate in ("ord", "uno"):
        return unordered == (predicate == "uno")
    return np.where(unordered, predicate.startswith("u"), _RELATIONS[predicate[1:]](x, y))


def _float_to_integer(site: Site, x: Array) -> Array:
    prefix = "uint" if site.op.name.endswith("ui") else "int"
    name = f"{prefix}{max(width_of(site.dtype), 2)}"
    return from_bits(bits_of(convert(x, np.dtype(getattr(ml_dtypes, name, name)))), site.dtype)


def _is_normal(x: Array) -> Any:
    size = np.abs(widened(x))
    return np.isfinite(size) & (size >= float(float_info(x.dtype).smallest_normal))


def _division(name: str, function: Function) -> Meaning:
    """A scalar division that would trap is an error. In a tensor it gives what StableHLO's does."""

    def meaning(_: Site, x: Array, y: Array) -> Any:
        if not (x.ndim or y.ndim):
            lowest = -1 << width_of(x.dtype) - 1
            if not y or (name.endswith("divsi") and as_signed(x) == lowest and as_signed(y) == -1):
                raise Error("it divides by zero" if not y else "its quotient overflows")
        return function(x, y)

    return meaning


def _wide_product(read: Function) -> Meaning:
    def meaning(_: Site, x: Array, y: Array) -> list[Array]:
        product = read(x).astype(object) * read(y).astype(object)
        halves = (product, product >> width_of(x.dtype))
        return [from_bits(np.array(half % 2**64, np.uint64), x.dtype) for half in halves]

    return meaning


def _sum_and_carry(_: Site, x: Array, y: Array) -> list[Array]:
    total = np.asarray(unsignedly(np.add)(x, y))
    return [total, bits_of(total) < bits_of(x)]


def _power_of_two(scale: Array, dtype: DType) -> Array:
    """A scale passes through f8E8M0FNU, which keeps only its exponent."""
    if scale.dtype != ml_dtypes.float8_e8m0fnu:
        exponent = bits_of(convert(scale, np.dtype(np.float32))) >> 23
        scale = from_bits(exponent, np.dtype(ml_dtypes.float8_e8m0fnu))
    return convert(scale, dtype)


def _scaled_up(site: Site, x: Array, scale: Array) -> Any:
    return natively(np.multiply)(convert(x, site.dtype), _power_of_two(scale, site.dtype))


def _scaled_down(site: Site, x: Array, scale: Array) -> Array:
    return convert(natively(np.divide)(x, _power_of_two(scale, x.dtype)), site.dtype)


_DIVISIONS: dict[str, Function] = {
    "ceildivsi": signedly(arithmetic.ceil_divide),
    "ceildivui": unsignedly(arithmetic.ceil_divide),
    "divsi": signedly(arithmetic.divide),
    "divui": unsignedly(arithmetic.divide),
    "floordivsi": signedly(np.floor_divide),
    "remsi": signedly(arithmetic.remainder),
    "remui": unsignedly(arithmetic.remainder),
}

_ARITH: dict[str, Function] = {
    "addf": natively(np.add),
    "addi": unsignedly(np.add),
    "andi": unsignedly(np.bitwise_and),
    "divf": natively(np.divide),
    "maxf maximumf": natively(arithmetic.maximum),
    "maxnumf": natively(arithmetic.maximum_number),
    "maxsi": signedly(np.maximum),
    "maxui": unsignedly(np.maximum),
    "minf minimumf": natively(arithmetic.minimum),
    "minnumf": natively(arithmetic.minimum_number),
    "minsi": signedly(np.minimum),
    "minui": unsignedly(np.minimum),
    "mulf": natively(np.multiply),
    "muli": unsignedly(np.multiply),
    "negf": natively(np.negative),
    "ori": unsignedly(np.bitwise_or),
    "remf": natively(np.fmod),
    "select": np.where,
    "shli": arithmetic.shift_left,
    "shrsi": arithmetic.shift_right_arithmetic,
    "shrui": arithmetic.shift_right_logical,
    "subf": natively(np.subtract),
    "subi": unsignedly(np.subtract),
    "xori": unsignedly(np.bitwise_xor),
}

_AS_IN_NUMPY = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh exp exp2 expm1 floor log
    log10 log1p log2 sin sinh sqrt tan tanh trunc"""
_MATH: dict[str, Function] = {
    **{name: precisely(getattr(np, name)) for name in _AS_IN_NUMPY.split()},
    "absf": natively(np.abs),
    "absi": signedly(np.abs),
    "ctlz": arithmetic.count_leading_zeros,
    "ctpop": arithmetic.count_ones,
    "cttz": arithmetic.count_trailing_zeros,
    "erf": special.erf,
    "erfc": special.erfc,
    "fma": arithmetic.fused_multiply_add,
    "fpowi": lambda x, y: arithmetic.power(x, as_signed(y)),
    "ipowi": signedly(arithmetic.power),
    "isfinite": lambda x: np.isfinite(widened(x)),
    "isinf": lambda x: np.isinf(widened(x)),
    "isnan": lambda x: np.isnan(widened(x)),
    "isnormal": _is_normal,
    "powf": arithmetic.power,
    "round": natively(arithmetic.round_half_away),
    "roundeven": natively(np.rint),
    "rsqrt": precisely(arithmetic.reciprocal_sqrt),
}

LANEWISE: dict[str, Meaning] = {
    **named("arith", {names: plain(function) for names, function in _ARITH.items()}),
    **named("arith", {name: _division(name, function) for name, function in _DIVISIONS.items()}),
    **named("math", {names: plain(function) for names, function in _MATH.items()}),
    **named(
        "arith",
        {
            "addui_extended": _sum_and_carry,
            "bitcast": lambda site, x: bitcast(x, site.dtype),
            "cmpf": _compare_floats,
            "cmpi": _compare_integers,
            "constant": constant,
            "extf truncf": lambda site, x: convert(x, site.dtype),
            "extsi index_cast trunci": lambda site, x: from_bits(as_signed(x), site.dtype),
            "extui index_castui": lambda site, x: from_bits(bits_of(x), site.dtype),
            "fptosi fptoui": _float_to_integer,
            "mulsi_extended": _wide_product(as_signed),
            "mului_extended": _wide_product(bits_of),
            "scaling_extf": _scaled_up,
            "scaling_truncf": _scaled_down,
            "sitofp": lambda site, x: convert(as_signed(x), site.dtype),
            "uitofp": lambda site, x: convert(bits_of(x), site.dtype),
        },
    ),
}
