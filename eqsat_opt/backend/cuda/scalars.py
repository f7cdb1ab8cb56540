"""What each elementwise op computes, as a C++ expression. The functions it calls are in prelude.cuh.

Where an op leaves its result open, as for a division by zero, the result is the interpreter's.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from eqsat_opt.backend.arrays import array_of
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.indices import computed
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.types import Type

type Attributes = Mapping[str, Any]
type Meaning = str | Callable[..., str]
"""A template over the operands, or a function of the attributes, the result's element and the operands."""


_RELATIONS = {"eq": "==", "ne": "!=", "ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


def _contractible(exact: str, operator: str) -> Meaning:
    """The compiler may fuse a plain product into a plain sum, but never through the exact helpers."""

    def meaning(attributes: Attributes, _: Element, x: Scalar, y: Scalar) -> str:
        may_fuse = "contract" in attributes.get("fastmath", ())
        return f"{x.number} {operator} {y.number}" if may_fuse else f"{exact}({x.number}, {y.number})"

    return meaning


def _extreme(name: str, attributes: Attributes, element: Element) -> str:
    if not element.is_float:
        return {"maximum": "larger", "minimum": "smaller"}[name]
    return f"{name}_number" if attributes.get("nan_mode") == "IGNORE" else name


def _maximum(attributes: Attributes, result: Element, x: Scalar, y: Scalar) -> str:
    return f"{_extreme('maximum', attributes, result)}({x.number}, {y.number})"


def _minimum(attributes: Attributes, result: Element, x: Scalar, y: Scalar) -> str:
    return f"{_extreme('minimum', attributes, result)}({x.number}, {y.number})"


def _clamp(attributes: Attributes, result: Element, low: Scalar, x: Scalar, high: Scalar) -> str:
    raised = _maximum(attributes, result, x, low)
    return f"{_extreme('minimum', attributes, result)}({raised}, {high.number})"


def _compare_floats(attributes: Attributes, _: Element, x: Scalar, y: Scalar) -> str:
    predicate: str = attributes["predicate"]
    unordered = f"(isnan({x.number}) || isnan({y.number}))"
    fixed = {"false": "false", "true": "true", "ord": f"!{unordered}", "uno": unordered}
    if predicate in fixed:
        return fixed[predicate]
    relation = f"{x.number} {_RELATIONS[predicate[1:]]} {y.number}"
    return f"{unordered} || {relation}" if predicate[0] == "u" else f"!{unordered} && {relation}"


def _compare_integers(attributes: Attributes, _: Element, x: Scalar, y: Scalar) -> str:
    predicate = attributes["predicate"]
    left, right = (x.signed, y.signed) if predicate[0] == "s" else (x.unsigned, y.unsigned)
    return f"{left} {_RELATIONS[predicate[-2:]]} {right}"


def _compare_by_type(attributes: Attributes, _: Element, *operands: Scalar) -> str:
    element = operands[0].element
    relation = _RELATIONS.get(attributes["comparison_direction"].lower())
    if relation is None:
        raise Error(f"{attributes['comparison_direction']} is no comparison")
    if element.is_float and attributes["compare_type"] == "TOTALORDER":
        return f" {relation} ".join(f"total_order({x})" for x in operands)
    return f" {relation} ".join(x.number for x in operands)


def _limits(element: Element, is_signed: bool) -> tuple[int, int]:
    half = 1 << element.bits - 1
    return (-half, half - 1) if is_signed else (0, 2 * half - 1)


def _saturated(number: str, result: Element, is_signed: bool) -> str:
    high = _limits(result, is_signed)[1]
    return f"saturated<{result.wide_type(is_signed)}, {high:#x}>({number})"


def _convert(_: Attributes, result: Element, x: Scalar, number: str | None = None) -> str:
    if result.name == "i1":
        return f"{x.number} != 0"
    if x.element.is_float and result.is_integer:
        return _saturated(number or x.number, result, result.is_signed)
    return x.number


def _fma(_: Attributes, result: Element, *operands: Scalar) -> str:
    return f"{'odd_fma' if result.is_half else 'fma'}({', '.join(x.number for x in operands)})"


def _is_normal(_: Attributes, __: Element, x: Scalar) -> str:
    smallest = {"f16": "0x1p-14f", "f64": "0x1p-1022"}.get(x.element.name, "0x1p-126f")
    return f"isfinite({x.number}) && fabs({x.number}) >= {smallest}"


def _reduce_precision(attributes: Attributes, result: Element, x: Scalar) -> str:
    own_mantissa = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[result.name]
    exponent = min(attributes["exponent_bits"], result.bits - 1 - own_mantissa)
    mantissa = min(attributes["mantissa_bits"], own_mantissa)
    if exponent < 1 or mantissa < 0:
        raise Error("its format has no exponent or a negative mantissa")
    reduced = f"reduce_precision<{own_mantissa}, {exponent}, {mantissa}>({x})"
    return Scalar(reduced, result).number


def _attribute_value(text: str, default_type: str) -> Any:
    """The number in an attribute such as `6.0 : f32`."""
    value, _, type = text.partition(":")
    return array_of(Literal(value.strip(), Type.parse(type.strip() or default_type)))


def _tosa_clamp(attributes: Attributes, result: Element, x: Scalar) -> str:
    suffix = "val" if attributes["min_val"] else "fp" if result.is_float else "int"

    def bound(text: str) -> Scalar:
        if result.is_float:
            double = Element.named("f64").literal(_attribute_value(text, "f64").astype("float64"))
            return Scalar(f"{result.c_type}({result.narrowed(double)})", result)
        value = int(_attribute_value(text, "i64"))
        low, high = _limits(result, result.is_signed)
        value = min(max(value, low), high) if suffix == "int" else value
        return Scalar(f"{result.c_type}({value % (1 << result.bits):#x})", result)

    return _clamp(
        attributes, result, bound(attributes[f"min_{suffix}"]), x, bound(attributes[f"max_{suffix}"])
    )


def _tosa_multiply(
    attributes: Attributes, _: Element, x: Scalar, y: Scalar, shift: Scalar | None = None
) -> str:
    count = shift.unsigned if shift else int(_attribute_value(attributes["shift"] or "0", "i64"))
    product = f"u64({x.number}) * u64({y.number})"
    return f"rounding_shift((long long)({product}), {count})" if count else product


def _tosa_negate(_: Attributes, result: Element, x: Scalar, *zero_points: Scalar) -> str:
    total = " + ".join(f"u64({point.number})" for point in zero_points) or "0"
    low, high = _limits(result, result.is_signed)
    negated = f"(long long)({total} - u64({x.number}))"
    return negated if result.size == 8 else f"smaller(larger({negated}, {low}LL), {high}LL)"


def _tosa_shift_right(attributes: Attributes, result: Element, x: Scalar, count: Scalar) -> str:
    if attributes["round"].startswith(("true", "1")):
        return f"rounding_shift({x.signed}, {count.unsigned})"
    return f"shift_right({x.signed}, {count.unsigned})"


def _affine(choose: str) -> Meaning:
    def meaning(attributes: Attributes, _: Element, *operands: Scalar) -> str:
        map = attributes["map"]
        if len(operands) != map.dim_count + map.symbol_count or not map.results:
            raise Error("it needs a result, and an operand for each dimension and symbol of its map")
        variables = [operand.signed for operand in operands]
        results = (computed(result, variables, variables[map.dim_count :]) for result in map.results)
        return reduce(lambda best, next: f"{choose}({best}, {next})", results)

    return meaning


_AS_IN_C = """math.acos math.acosh math.asin math.asinh math.atan math.atanh math.cbrt math.ceil math.cos
    math.cosh math.erf math.erfc math.exp math.exp2 math.expm1 math.floor math.isfinite math.isinf math.isnan
    math.log math.log10 math.log1p math.log2 math.round math.sin math.sinh math.sqrt math.tan math.tanh
    math.trunc hlo.cbrt hlo.ceil hlo.floor hlo.log hlo.sqrt hlo.tan hlo.tanh chlo.acos chlo.acosh chlo.asin
    chlo.asinh chlo.atan chlo.atanh chlo.cosh chlo.erf chlo.erfc chlo.lgamma chlo.sinh chlo.tan tosa.ceil
    tosa.cos tosa.erf tosa.exp tosa.floor tosa.log tosa.sin tosa.tanh hlo.exp2 hlo.log2"""

_ON_NUMBERS: dict[str, Meaning] = op_table(
    ("hlo.clamp", _clamp),
    ("hlo.compare", _compare_by_type),
    ("hlo.convert arith.extf arith.truncf", _convert),
    ("hlo.maximum tosa.maximum arith.maximumf arith.maxf", _maximum),
    ("hlo.minimum tosa.minimum arith.minimumf arith.minf", _minimum),
    ("hlo.real chlo.conj", "{0.number}"),
    ("tosa.cast", lambda attributes, result, x: _convert(attributes, result, x, f"rint({x.number})")),
    ("tosa.clamp", _tosa_clamp),
    ("tosa.equal", "{0.number} == {1.number}"),
    ("tosa.greater", "{0.number} > {1.number}"),
    ("tosa.greater_equal", "{0.number} >= {1.number}"),
)

_ON_FLOATS: dict[str, Meaning] = op_table(
    *_ON_NUMBERS.items(),
    *((name, name.partition(".")[2] + "({0.number})") for name in _AS_IN_C.split()),
    ("arith.addf hlo.add tosa.add", _contractible("add", "+")),
    ("arith.subf hlo.subtract tosa.sub", _contractible("subtract", "-")),
    ("arith.mulf hlo.multiply", _contractible("multiply", "*")),
    ("tosa.mul", "multiply({0.number}, {1.number})"),
    ("chlo.square", "multiply({0.number}, {0.number})"),
    ("arith.divf hlo.divide", "divide({0.number}, {1.number})"),
    ("arith.remf hlo.remainder", "fmod({0.number}, {1.number})"),
    ("arith.maxnumf", "maximum_number({0.number}, {1.number})"),
    ("arith.minnumf", "minimum_number({0.number}, {1.number})"),
    ("arith.cmpf", _compare_floats),
    ("arith.fptosi", lambda _, result, x: _saturated(x.number, result, is_signed=True)),
    ("arith.fptoui", lambda _, result, x: _saturated(x.number, result, is_signed=False)),
    ("math.atan2 hlo.atan2", "atan2({0.number}, {1.number})"),
    ("math.powf hlo.power tosa.pow", "pow({0.number}, {1.number})"),
    ("math.fpowi", "pow(double({0.number}), double({1.signed}))"),
    ("math.fma hlo.fma", _fma),
    ("math.roundeven hlo.round_nearest_even", "rint({0.number})"),
    ("hlo.round_nearest_afz", "round({0.number})"),
    ("math.rsqrt hlo.rsqrt tosa.rsqrt", "1 / sqrt({0.number})"),
    ("tosa.reciprocal", "1 / {0.number}"),
    ("hlo.logistic tosa.sigmoid", "logistic({0.number})"),
    ("hlo.cosine", "cos({0.number})"),
    ("hlo.sine", "sin({0.number})"),
    ("hlo.exponential", "exp({0.number})"),
    ("hlo.exponential_minus_one", "expm1({0.number})"),
    ("hlo.log_plus_one", "log1p({0.number})"),
    ("hlo.sign", "{0.number} > 0 ? 1 : {0.number} < 0 ? -1 : {0.number}"),
    ("hlo.imag", "0.0f"),
    ("hlo.reduce_precision", _reduce_precision),
    ("hlo.is_finite", "isfinite({0.number})"),
    ("math.isnormal", _is_normal),
    ("chlo.is_inf", "isinf({0.number})"),
    ("chlo.is_neg_inf", "isinf({0.number}) && {0.number} < 0"),
    ("chlo.is_pos_inf", "isinf({0.number}) && {0.number} > 0"),
)

_ON_INTEGERS: dict[str, Meaning] = op_table(
    *_ON_NUMBERS.items(),
    ("arith.addi tosa.add", "{0.unsigned} + {1.unsigned}"),
    # To StableHLO, the sum of two booleans is their disjunction.
    ("hlo.add", lambda _, result, x, y: f"{x.unsigned} {'|' if result.bits == 1 else '+'} {y.unsigned}"),
    ("arith.subi hlo.subtract tosa.sub", "{0.unsigned} - {1.unsigned}"),
    ("arith.muli hlo.multiply", "{0.unsigned} * {1.unsigned}"),
    ("chlo.square", "{0.unsigned} * {0.unsigned}"),
    ("tosa.mul", _tosa_multiply),
    ("hlo.negate", "0 - {0.unsigned}"),
    ("tosa.negate", _tosa_negate),
    ("math.absi", "magnitude({0.signed})"),
    ("hlo.abs tosa.abs", "magnitude({0.number})"),
    ("hlo.sign", "{0.number} > 0 ? 1 : {0.number} == 0 ? 0 : -1"),
    ("arith.divsi", "quotient({0.signed}, {1.signed})"),
    ("arith.divui", "quotient({0.unsigned}, {1.unsigned})"),
    ("hlo.divide tosa.div tosa.int_div tosa.intdiv", "quotient({0.number}, {1.number})"),
    ("arith.remsi", "leftover({0.signed}, {1.signed})"),
    ("arith.remui", "leftover({0.unsigned}, {1.unsigned})"),
    ("hlo.remainder", "leftover({0.number}, {1.number})"),
    ("arith.floordivsi", "floor_div({0.signed}, {1.signed})"),
    ("arith.ceildivsi", "ceil_div({0.signed}, {1.signed})"),
    ("arith.ceildivui", "ceil_div({0.unsigned}, {1.unsigned})"),
    ("math.ipowi", "power({0.signed}, {1.signed})"),
    ("hlo.power tosa.pow", "power({0.number}, {1.number})"),
    ("arith.maxsi", "larger({0.signed}, {1.signed})"),
    ("arith.maxui", "larger({0.unsigned}, {1.unsigned})"),
    ("arith.minsi", "smaller({0.signed}, {1.signed})"),
    ("arith.minui", "smaller({0.unsigned}, {1.unsigned})"),
    ("arith.andi hlo.and tosa.bitwise_and tosa.logical_and", "{0} & {1}"),
    ("arith.ori hlo.or tosa.bitwise_or tosa.logical_or", "{0} | {1}"),
    ("arith.xori hlo.xor tosa.bitwise_xor tosa.logical_xor", "{0} ^ {1}"),
    ("hlo.not tosa.bitwise_not tosa.logical_not", "~{0.unsigned}"),
    ("arith.shli hlo.shift_left tosa.logical_left_shift", "shift_left({0.unsigned}, {1.unsigned})"),
    (
        "arith.shrui hlo.shift_right_logical tosa.logical_right_shift",
        "shift_right({0.unsigned}, {1.unsigned})",
    ),
    ("arith.shrsi hlo.shift_right_arithmetic", "shift_right({0.signed}, {1.unsigned})"),
    ("tosa.arithmetic_right_shift", _tosa_shift_right),
    ("math.ctpop hlo.popcnt", "__popcll({0.unsigned})"),
    ("math.ctlz hlo.count_leading_zeros tosa.clz", "__clzll({0.unsigned}) - (64 - {0.element.bits})"),
    ("math.cttz", "{0.unsigned} ? __ffsll({0.unsigned}) - 1 : {0.element.bits}"),
    ("arith.cmpi", _compare_integers),
    ("affine.apply affine.min", _affine("smaller")),
    ("affine.max", _affine("larger")),
    ("arith.extsi arith.index_cast arith.sitofp", "{0.signed}"),
    ("arith.extui arith.index_castui arith.trunci arith.uitofp", "{0.unsigned}"),
)


def _bitcast(_: Attributes, result: Element, x: Scalar) -> str:
    if x.element.bits != result.bits:
        raise Error("it changes the width of an element")
    return f"bit_cast<{result.c_type}>({x})"


_ON_BITS: dict[str, Meaning] = op_table(
    ("arith.bitcast hlo.bitcast_convert", _bitcast),
    ("arith.select hlo.select tosa.select", "{0.unsigned} ? {1} : {2}"),
    ("tosa.identity", "{0}"),
)
# Only the sign bit changes, also in a NaN, which the GPU's own negation may replace.
_ON_SIGNS: dict[str, Meaning] = op_table(
    ("arith.negf hlo.negate tosa.negate", "with_sign({0}, !has_sign({0}))"),
    ("math.absf hlo.abs tosa.abs", "with_sign({0}, false)"),
    ("math.copysign", "with_sign({0}, has_sign({1}))"),
)


_COSTLY = (
    (24, re.compile(r"pow|sin|cos|tan|erf|gamma|log1p|plus_one|minus_one|expm1|cbrt|rem|logistic|sigmoid")),
    (8, re.compile(r"exp|log(?!ical)|sqrt|div|reciprocal")),
)
_LINALG_OPS = """abs add ceil floor log rsqrt select sqrt tanh div=stablehlo.divide div_unsigned=arith.divui
    erf=math.erf exp=math.exp max=stablehlo.maximum min=stablehlo.minimum mul=stablehlo.multiply
    negf=arith.negf powf=math.powf reciprocal=tosa.reciprocal round=math.round square=chlo.square
    sub=stablehlo.subtract"""
_LINALG_NAMES = {
    f"linalg.{name}": meaning or f"stablehlo.{name}"
    for name, _, meaning in (entry.partition("=") for entry in _LINALG_OPS.split())
}


def _plain_name(name: str) -> str:
    """CHLO's broadcasting ops and linalg's named ones compute what others do."""
    return _LINALG_NAMES.get(name) or name.replace("chlo.broadcast_", "stablehlo.")


def is_elementwise(name: str) -> bool:
    return any(_plain_name(name) in meanings for meanings in (_ON_BITS, _ON_SIGNS, _ON_FLOATS, _ON_INTEGERS))


def expression(name: str, attributes: Attributes, operands: Sequence[Scalar], result: Element) -> str:
    """C++ that initializes the element that the op called `name` gives."""

    def spelled(meaning: Meaning) -> str:
        try:
            return (
                meaning.format(*operands)
                if isinstance(meaning, str)
                else meaning(attributes, result, *operands)
            )
        except (IndexError, TypeError):
            raise Error(f"it cannot take {len(operands)} operands") from None

    name, first = _plain_name(name), operands[0].element if operands else result
    if meaning := _ON_BITS.get(name) or (first.is_float and _ON_SIGNS.get(name)):
        return spelled(meaning)
    require_numbers(*(operand.element for operand in operands), result)
    if meaning := (_ON_FLOATS if first.is_float else _ON_INTEGERS).get(name):
        return result.narrowed(spelled(meaning))
    raise Error(f"it is not defined on {first.name}")


def named_cast(x: Scalar, result: Element) -> str:
    """How linalg's named ops change an element type: to them, `i1` is a signed integer like any other."""
    require_numbers(x.element, result)
    if x.element.is_float and result.is_integer:
        return result.narrowed(_saturated(x.number, result, result.is_signed or result.bits == 1))
    return result.narrowed(x.signed if x.element.bits == 1 else x.number)


def conversion(x: Scalar, result: Element) -> str:
    require_numbers(x.element, result)
    return result.narrowed(_convert({}, result, x))


def instruction_count(op: Operation) -> int:
    """Roughly what an elementwise op, or the body of an op, takes on a GPU."""
    if op.regions:
        return sum(map(instruction_count, op.body.operations[:-1]))
    return next((count for count, pattern in _COSTLY if pattern.search(op.name)), 1)


def require_numbers(*elements: Element) -> None:
    for element in elements:
        if not (element.is_float or element.is_integer):
            raise Error(f"kernels can move elements of type {element.name}, but not compute with them")
