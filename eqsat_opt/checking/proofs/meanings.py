"""The elementwise ops on z3's bit-vectors and floats. A test holds them to the interpreter."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import z3

from eqsat_opt.checking import elements, undefined
from eqsat_opt.ir.types import Type

type Meaning = Callable[..., Any]

_FORMATS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}


def sort_of(element: str, context: z3.Context) -> Any:
    if element in _FORMATS:
        return z3.FPSort(*_FORMATS[element], context)
    return z3.BitVecSort(Type(element).element_bits, context)


def _bit(condition: Any) -> Any:
    return z3.If(condition, z3.BitVecVal(1, 1, condition.ctx), z3.BitVecVal(0, 1, condition.ctx))


def _like(x: Any, number: float) -> Any:
    return z3.FPVal(number, fps=x.sort(), ctx=x.ctx) if z3.is_fp(x) else z3.BitVecVal(number, x.size(), x.ctx)


def _resized(x: Any, width: int, is_signed: bool) -> Any:
    if width <= x.size():
        return z3.Extract(width - 1, 0, x)
    return (z3.SignExt if is_signed else z3.ZeroExt)(width - x.size(), x)


def _extreme(is_maximum: bool, nan_wins: bool) -> Meaning:
    def meaning(x: Any, y: Any) -> Any:
        is_less = z3.Or(x < y, z3.And(z3.fpIsNegative(x), z3.fpIsPositive(y)))
        chosen = z3.If(is_less, y, x) if is_maximum else z3.If(is_less, x, y)
        return z3.If(z3.fpIsNaN(x), x if nan_wins else y, z3.If(z3.fpIsNaN(y), y if nan_wins else x, chosen))

    return meaning


def _rounding(mode: Meaning) -> Meaning:
    return lambda x: z3.fpRoundToIntegral(mode(x.ctx), x, x.ctx)


def _first_bit(x: Any, places: Sequence[int]) -> Any:
    """How many of the places come before the first whose bit is set."""
    counted = reversed(list(enumerate(places)))
    return reduce(
        lambda rest, at: z3.If(z3.Extract(at[1], at[1], x) == 1, _like(x, at[0]), rest),
        counted,
        _like(x, x.size()),
    )


def _rounded_quotient(step: int) -> Meaning:
    """Toward the infinity that has the step's sign."""

    def meaning(x: Any, y: Any) -> Any:
        is_negative = (x < 0) != (y < 0)
        return z3.If(
            z3.And(z3.SRem(x, y) != 0, is_negative if step < 0 else z3.Not(is_negative)), x / y + step, x / y
        )

    return meaning


def _table(rows: Mapping[str, Meaning]) -> dict[str, Meaning]:
    return {name: meaning for names, meaning in rows.items() for name in names.split()}


# By the name without its dialect.
_ON_FLOATS = _table(
    {
        "add addf": operator.add,
        "subtract subf sub": operator.sub,
        "multiply mulf mul": operator.mul,
        "divide divf div": operator.truediv,
        "negate negf": operator.neg,
        "abs absf": lambda x: z3.fpAbs(x, x.ctx),
        "sqrt": lambda x: z3.fpSqrt(z3.RNE(x.ctx), x, x.ctx),
        "fma": lambda x, y, z: z3.fpFMA(z3.RNE(x.ctx), x, y, z, x.ctx),
        "floor": _rounding(z3.RTN),
        "ceil": _rounding(z3.RTP),
        "trunc": _rounding(z3.RTZ),
        "round round_nearest_afz": _rounding(z3.RNA),
        "roundeven round_nearest_even": _rounding(z3.RNE),
        "maximum maximumf maxf max": _extreme(True, True),
        "minimum minimumf minf min": _extreme(False, True),
        "maxnumf": _extreme(True, False),
        "minnumf": _extreme(False, False),
        "sign": lambda x: z3.If(
            z3.Or(z3.fpIsNaN(x), z3.fpIsZero(x)), x, z3.If(z3.fpIsNegative(x), _like(x, -1.0), _like(x, 1.0))
        ),
        "is_finite isfinite": lambda x: _bit(z3.Not(z3.Or(z3.fpIsNaN(x), z3.fpIsInf(x)))),
        "isnan": lambda x: _bit(z3.fpIsNaN(x)),
        "isinf is_inf": lambda x: _bit(z3.fpIsInf(x)),
        "identity real": operator.pos,
    }
)
_ON_INTEGERS = _table(
    {
        "add addi": operator.add,
        "subtract subi sub": operator.sub,
        "multiply muli": operator.mul,
        "and andi bitwise_and logical_and": operator.and_,
        "or ori bitwise_or logical_or": operator.or_,
        "xor xori bitwise_xor logical_xor": operator.xor,
        "not bitwise_not logical_not": operator.invert,
        "negate": operator.neg,
        "abs absi": lambda x: z3.If(x < 0, -x, x),
        "sign": lambda x: z3.If(x < 0, _like(x, -1), z3.If(x == 0, x, _like(x, 1))),
        "shift_left shli logical_left_shift": operator.lshift,
        "shift_right_arithmetic shrsi": operator.rshift,
        "shift_right_logical shrui logical_right_shift": z3.LShR,
        "divide divsi div int_div intdiv": lambda x, y: z3.If(y == 0, _like(x, -1), x / y),
        "divui": z3.UDiv,
        "remainder remsi": z3.SRem,
        "remui": z3.URem,
        "floordivsi": _rounded_quotient(-1),
        "ceildivsi": _rounded_quotient(1),
        "ceildivui": lambda x, y: z3.If(z3.URem(x, y) == 0, z3.UDiv(x, y), z3.UDiv(x, y) + 1),
        "maximum maxsi max": lambda x, y: z3.If(x < y, y, x),
        "minimum minsi min": lambda x, y: z3.If(x < y, x, y),
        "maxui": lambda x, y: z3.If(z3.ULT(x, y), y, x),
        "minui": lambda x, y: z3.If(z3.ULT(x, y), x, y),
        "popcnt ctpop": lambda x: z3.Sum(
            [z3.ZeroExt(x.size() - 1, z3.Extract(at, at, x)) for at in range(x.size())]
        ),
        "count_leading_zeros ctlz clz": lambda x: _first_bit(x, range(x.size())[::-1]),
        "cttz": lambda x: _first_bit(x, range(x.size())),
        "identity": operator.pos,
    }
)
_UNSIGNED = {"divide": "divui", "remainder": "remui", "maximum": "maxui", "minimum": "minui"}
_BOOLEAN = {**_UNSIGNED, "add": "or"}
_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_UNSIGNED_ORDERINGS = {"lt": z3.ULT, "le": z3.ULE, "gt": z3.UGT, "ge": z3.UGE}
_TOSA_RELATIONS = {"tosa.equal": "eq", "tosa.greater": "gt", "tosa.greater_equal": "ge"}


def _related(relation: str, x: Any, y: Any, is_signed: bool) -> Any:
    if relation in _ORDERINGS:
        return (_ORDERINGS if is_signed or z3.is_fp(x) else _UNSIGNED_ORDERINGS)[relation](x, y)
    is_equal = z3.fpEQ(x, y, x.ctx) if z3.is_fp(x) else x == y
    return is_equal if relation == "eq" else z3.Not(is_equal)


def _float_predicate(predicate: str, x: Any, y: Any) -> Any:
    is_unordered = z3.Or(z3.fpIsNaN(x), z3.fpIsNaN(y))
    if predicate in ("true", "false", "ord", "uno"):
        return {"uno": is_unordered, "ord": z3.Not(is_unordered)}.get(
            predicate, z3.BoolVal(predicate == "true", x.ctx)
        )
    return z3.If(is_unordered, predicate[0] == "u", _related(predicate[1:], x, y, True), x.ctx)


def _integer_limits(x: Any, width: int, is_signed: bool) -> tuple[Any, Any]:
    """Whether a float is too low and too high for the integers."""
    whole = z3.fpFPToFP(z3.RNE(x.ctx), _rounding(z3.RTZ)(x), z3.Float64(x.ctx), x.ctx)
    stop = 2.0 ** (width - is_signed)
    return whole < _like(whole, -stop if is_signed else 0.0), whole >= _like(whole, stop)


def _converted(name: str, x: Any, source: str, target: str) -> Any:
    context, sort = x.ctx, sort_of(target, x.ctx)
    if "bitcast" in name:
        bits = z3.fpToIEEEBV(x, context) if z3.is_fp(x) else x
        return z3.fpBVToFP(bits, sort, context) if elements.is_inexact(target) else bits
    is_arith = name.startswith("arith.")
    if elements.kind(target) == "b" and not is_arith:
        return _bit(z3.Not(z3.fpIsZero(x)) if z3.is_fp(x) else x != 0)
    if not z3.is_fp(x):
        is_signed = "ui" not in name if is_arith else elements.kind(source) == "i"
        if not elements.is_inexact(target):
            return _resized(x, sort.size(), is_signed)
        return (z3.fpSignedToFP if is_signed else z3.fpUnsignedToFP)(z3.RNE(context), x, sort, context)
    if elements.is_inexact(target):
        return z3.fpFPToFP(z3.RNE(context), x, sort, context)
    x = _rounding(z3.RNE)(x) if name == "tosa.cast" else x
    is_signed = "ui" not in name if is_arith else elements.kind(target) == "i"
    is_low, is_high = _integer_limits(x, sort.size(), is_signed)
    lowest = sort.cast(is_signed << sort.size() - 1)
    inside = (z3.fpToSBV if is_signed else z3.fpToUBV)(z3.RTZ(context), x, sort, context)
    return z3.If(z3.fpIsNaN(x), sort.cast(0), z3.If(is_low, lowest, z3.If(is_high, ~lowest, inside)))


def result_of(
    name: str, attributes: Mapping[str, Any], operands: Sequence[Any], source: str, target: str
) -> Any:
    """None for an op that z3 lacks, such as tanh. `source` and `target` are the element types."""
    dialect, _, short = name.partition(".")
    kind, x = elements.kind(source), operands[0]
    if (
        dialect not in ("stablehlo", "arith", "math", "tosa", "linalg")
        or attributes.get("nan_mode") == "IGNORE"
    ):
        return None
    if short == "select":
        return z3.If(x == 1, operands[1], operands[2])
    if elements.is_cast(name):
        return _converted(name, x, source, target)
    if name == "arith.cmpf":
        return _bit(_float_predicate(attributes["predicate"], *operands))
    if name == "arith.cmpi":
        return _bit(_related(attributes["predicate"][-2:], x, operands[1], attributes["predicate"][0] == "s"))
    if attributes.get("compare_type") == "TOTALORDER":
        # z3 has one NaN, so the order is left open.
        key = z3.Function("total order", x.sort(), z3.IntSort(x.ctx))
        return _bit(_related(attributes["comparison_direction"].lower(), key(x), key(operands[1]), True))
    if name in _TOSA_RELATIONS or short == "compare":
        relation = _TOSA_RELATIONS.get(name) or attributes["comparison_direction"].lower()
        return _bit(_related(relation, x, operands[1], kind == "i"))
    if name == "stablehlo.clamp":
        raised = result_of("stablehlo.maximum", {}, operands[:2], source, target)
        return result_of("stablehlo.minimum", {}, [raised, operands[2]], source, target)
    if dialect == "stablehlo":
        short = {"u": _UNSIGNED, "b": _BOOLEAN}.get(kind, {}).get(short, short)
    meaning = (_ON_FLOATS if kind == "f" else _ON_INTEGERS).get(short)
    # TOSA's negation of an integer saturates.
    return (
        None
        if meaning is None or source != target != "i1" or (name, kind) == ("tosa.negate", "i")
        else meaning(*operands)
    )


def traps(name: str, operands: Sequence[Any]) -> list[Any]:
    """As in undefined.py: the op has undefined behaviour if one of these holds."""
    if undefined.UNSIGNED_DIVISION.fullmatch(name):
        return [operands[1] == 0]
    if undefined.SIGNED_DIVISION.fullmatch(name):
        x, y = operands
        return [y == 0, z3.And(y == -1, x == 1 << x.size() - 1)]
    return []


def poisons(name: str, flags: frozenset[str], operands: Sequence[Any], result: Any) -> list[Any]:
    found = []
    if undefined.SHIFT.fullmatch(name):
        found.append(z3.UGE(z3.ZeroExt(7, operands[1]), result.size()))
    if re.fullmatch(r"arith\.fpto.i", name):
        found += [z3.fpIsNaN(operands[0]), *_integer_limits(operands[0], result.size(), name.endswith("si"))]
    for flag in sorted(flags & {"nsw", "nuw"}):
        width = 2 * operands[0].size()
        wide = [
            _resized(x, width, flag == "nsw" and not (at and name == "arith.shli"))
            for at, x in enumerate(operands)
        ]
        found.append(undefined.OVERFLOWING[name](*wide) != _resized(result, width, flag == "nsw"))
    for flag, test in (("nnan", z3.fpIsNaN), ("ninf", z3.fpIsInf)):
        found += [test(x) for x in (*operands, result) if flag in flags and z3.is_fp(x)]
    return found
