"""Index arithmetic: built as affine expressions, simplified by the rules, and printed as C++."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from eqsat_opt.backend.cuda import Simplifier
from eqsat_opt.ir.affine import (
    AffineExpr,
    Binary,
    Constant,
    Dim,
    Negation,
    Symbol,
    cost,
    evaluate,
    has_dims,
    substitute,
)
from eqsat_opt.ir.location import Error

ZERO = Constant(0)

# A kernel's variables, as the positions of dimensions. Loop `n` of its nest has `FIRST_LOOP + n`.
BLOCK, THREAD, STEP, PART, TURN, FIRST_LOOP = range(6)
_NAMES = ("block", "thread", "step", "part", "turn")
FIRST_SYMBOL = 80
"""From here on, a dimension is an index that the kernel computes from data. No nest has so many loops."""

# The rules take long over more, and the CUDA compiler then shares and folds what it can.
_DEAREST_ASKED, _MOST_ASKED = 64, 48

_INT = range(-(2**31), 2**31)
_FLOORING_HELPERS = {"floordiv": "floor_div", "ceildiv": "ceil_div", "mod": "floor_mod"}


def counter(position: int, extent: int) -> AffineExpr:
    return Dim(position, extent) if extent > 1 else ZERO


def weighted_sum(terms: Iterable[tuple[AffineExpr, int]], constant: int = 0) -> AffineExpr:
    total: AffineExpr | None = None
    for term, weight in terms:
        if isinstance(term, Constant):
            constant += term.value * weight
        elif weight:
            scaled = term if weight == 1 else Binary("*", term, Constant(weight))
            total = scaled if total is None else Binary("+", total, scaled)
    if total is None:
        return Constant(constant)
    return Binary("+", total, Constant(constant)) if constant else total


def digits(index: AffineExpr, radices: Sequence[int]) -> list[AffineExpr]:
    """The digits of `index`, lowest first. The highest that varies does not wrap, so it shows an overrun."""
    highest = max((at for at, radix in enumerate(radices) if radix > 1), default=None)
    result = []
    for at, radix in enumerate(radices):
        index, digit = (ZERO, index) if at == highest else divided(index, radix)
        result.append(digit)
    return result


def divided(expr: AffineExpr, divisor: int) -> tuple[AffineExpr, AffineExpr]:
    """The quotient, rounded down, and the remainder. Only the terms that can carry are really divided."""
    weights, constant = terms_of(expr)
    whole = [(term, weight // divisor) for term, weight in weights.items() if not weight % divisor]
    others = [(term, weight) for term, weight in weights.items() if weight % divisor]
    rest = collected(others, constant % divisor)
    low, high = (end // divisor for end in bounds(rest))
    if low == high:
        return collected(whole, constant // divisor + low), collected([(rest, 1)], -low * divisor)
    # The lightest terms may only fill the gaps between the multiples of the others.
    others.sort(key=lambda term: -abs(term[1]))
    for count in range(1, len(others) + 1):
        unit = math.gcd(divisor, *(weight for _, weight in others[:count]))
        filling = weighted_sum(others[count:], constant % unit)
        if bounds(filling)[0] >= 0 and bounds(filling)[1] < unit:
            break
    units = collected(((term, weight // unit) for term, weight in others[:count]), constant % divisor // unit)
    quotient, remainder = (Binary(name, units, Constant(divisor // unit)) for name in ("floordiv", "mod"))
    left_over = collected([(remainder, unit), (filling, 1)])
    return collected([*whole, (quotient, 1)], constant // divisor), left_over


def dims_of(expr: AffineExpr) -> dict[int, Dim]:
    match expr:
        case Binary(_, left, right):
            return dims_of(left) | dims_of(right)
        case Negation(operand):
            return dims_of(operand)
        case Dim(position):
            return {position: expr}
    return {}


def assign(expr: AffineExpr, position: int, value: AffineExpr) -> AffineExpr:
    """`expr` with one variable replaced."""
    return substitute(expr, {**dims_of(expr), position: value})


def at_point(expr: AffineExpr, point: Sequence[AffineExpr]) -> AffineExpr:
    """`expr` with its loops replaced. Its symbols stay."""
    return substitute(expr, {**dims_of(expr), **dict(enumerate(point))})


def terms_of(expr: AffineExpr) -> tuple[dict[AffineExpr, int], int]:
    """`expr` as a sum: the weight of each variable, quotient and remainder in it, and a constant."""
    weights: dict[AffineExpr, int] = {}
    constant, pending = 0, [(expr, 1)]
    while pending:
        part, weight = pending.pop()
        match part:
            case Constant(value):
                constant += value * weight
            case Negation(operand):
                pending.append((operand, -weight))
            case Binary("+" | "-" as operator, left, right):
                pending += [(right, weight if operator == "+" else -weight), (left, weight)]
            case Binary("*", left, right):
                factor, other = (right, left) if has_dims(left) else (left, right)
                pending.append((other, weight * evaluate(factor, ())))
            case _:
                weights[part] = weights.get(part, 0) + weight
    return {term: weight for term, weight in weights.items() if weight}, constant


def collected(terms: Iterable[tuple[AffineExpr, int]], constant: int = 0) -> AffineExpr:
    """A weighted sum with like terms added up and the heaviest first, so equal sums are spelled alike."""
    weights, constant = terms_of(weighted_sum(terms, constant))
    # An index that was cut into digits is often put together again.
    for term, weight in weights.items():
        if isinstance(term, Binary) and term.operator == "mod" and isinstance(term.right, Constant):
            quotient = Binary("floordiv", term.left, term.right)
            if weights.get(quotient) == weight * term.right.value:
                others = [pair for pair in weights.items() if pair[0] not in (term, quotient)]
                return collected([*others, (term.left, weight)], constant)
    return weighted_sum(sorted(weights.items(), key=lambda term: -abs(term[1])), constant)


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def offset_of(indices: Sequence[AffineExpr], shape: Sequence[int]) -> AffineExpr:
    """Where an element lies in a row-major array."""
    if len(indices) != len(shape):
        raise Error(f"it reads a tensor of rank {len(shape)} with {len(indices)} indices")
    places = zip(indices, strides_of(shape), shape, strict=True)
    return collected((index, stride) for index, stride, extent in places if extent > 1)


def within(index: AffineExpr, extent: int) -> list[AffineExpr]:
    """Two guards, of which neither is negative if `index` lies in `range(extent)`."""
    return [collected([(index, 1)]), collected([(index, -1)], extent - 1)]


def is_linear(expr: AffineExpr) -> bool:
    return all(isinstance(term, Dim) for term in terms_of(expr)[0])


def is_computable(expr: AffineExpr) -> bool:
    """Whether `expr` has no symbol, multiplies only by constants and divides only by positive ones."""
    match expr:
        case Binary(operator, left, right) if is_computable(left) and is_computable(right):
            if operator in _FLOORING_HELPERS:
                return not dims_of(right) and bounds(right)[0] > 0
            return operator != "*" or not (dims_of(left) and dims_of(right))
        case Negation(operand):
            return is_computable(operand)
    return isinstance(expr, Constant | Dim)


def bounds(expr: AffineExpr) -> tuple[int, int]:
    """No value of `expr` is below the first or above the second. Its dimensions all have extents."""
    printed = _print(expr)
    return printed.low, printed.high


def computed(expr: AffineExpr, dims: Sequence[str], symbols: Sequence[str]) -> str:
    """`expr` in 64 bits, for variables whose ranges are not known."""
    match expr:
        case Constant(value):
            return f"({value}LL)"
        case Dim(position):
            return dims[position]
        case Symbol(position):
            return symbols[position]
        case Negation(operand):
            return f"(-{computed(operand, dims, symbols)})"
    left, right = (computed(side, dims, symbols) for side in (expr.left, expr.right))
    helper = _FLOORING_HELPERS.get(expr.operator)
    return f"{helper}({left}, {right})" if helper else f"({left} {expr.operator} {right})"


def variable_name(position: int) -> str:
    if position >= FIRST_SYMBOL:
        return f"s{position - FIRST_SYMBOL}"
    return _NAMES[position] if position < FIRST_LOOP else f"i{position - FIRST_LOOP}"


def counter_type(extent: int) -> str:
    return "int" if extent in _INT else "long long"


@dataclass(frozen=True)
class _Printed:
    text: str
    low: int
    high: int
    is_wide: bool
    """Whether its C++ type has 64 bits."""
    is_compound: bool = False

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


def _print(expr: AffineExpr) -> _Printed:
    match expr:
        case Constant(value):
            return _Printed(str(value), value, value, abs(value) not in _INT, value < 0)
        case Dim(position, int(extent)):
            return _Printed(variable_name(position), 0, extent - 1, extent not in _INT)
        case Negation(operand):
            return _print(Binary("-", ZERO, operand))
        case Binary(operator, left, right):
            return _print_binary(operator, _print(left), _print(right), left, right)
    raise ValueError(f"the index {expr} has no known range")


def _print_binary(name: str, left: _Printed, right: _Printed, *operands: AffineExpr) -> _Printed:
    low, high = _binary_bounds(name, left, right)
    is_wide = left.is_wide or right.is_wide
    if name == "ceildiv" or (name in _FLOORING_HELPERS and left.low < 0):
        type = "long long" if is_wide else "int"
        return _Printed(f"{_FLOORING_HELPERS[name]}<{type}>({left.text}, {right.text})", low, high, is_wide)
    # 64-bit arithmetic takes several instructions, so it starts only at the operation that needs it.
    overflows = not is_wide and not (low in _INT and high in _INT)
    first = f"(long long){left.operand}" if overflows else left.operand if name not in "+-" else left.text
    is_product = isinstance(operands[1], Binary) and operands[1].operator not in "+-"
    second = right.text if name in "+-" and is_product else right.operand
    symbol = {"floordiv": "/", "mod": "%"}.get(name, name)
    return _Printed(f"{first} {symbol} {second}", low, high, is_wide or overflows, is_compound=True)


def _binary_bounds(name: str, left: _Printed, right: _Printed) -> tuple[int, int]:
    match name:
        case "+":
            return left.low + right.low, left.high + right.high
        case "-":
            return left.low - right.high, left.high - right.low
        case "*":
            products = [one * other for one in (left.low, left.high) for other in (right.low, right.high)]
            return min(products), max(products)
        case "floordiv":
            return left.low // right.low, left.high // right.low
        case "ceildiv":
            return -(-left.low // right.low), -(-left.high // right.low)
    if left.low // right.low == left.high // right.low:
        return left.low % right.low, left.high % right.low
    return 0, right.low - 1


class IndexPool:
    """Stands in for expressions in generated text, so one call of the rules simplifies all that divide."""

    def __init__(self) -> None:
        self._numbers: dict[AffineExpr, int] = {}

    def text(self, expr: AffineExpr) -> str:
        """Text that will be `expr`, without brackets around it."""
        expr = collected([(expr, 1)])
        if is_linear(expr):
            return _print(expr).text
        return f"\0{self._numbers.setdefault(expr, len(self._numbers))}\0"

    def resolve(self, text: str, simplify: Simplifier) -> str:
        given = list(self._numbers)
        asked = sorted((expr for expr in given if cost(expr) <= _DEAREST_ASKED), key=cost)[:_MOST_ASKED]
        answers = dict(zip(asked, simplify(asked) if asked else [], strict=True))
        # The extents are taken from the input: they decide how wide the arithmetic must be.
        printed = [_print(substitute(answers.get(expr, expr), dims_of(expr))).text for expr in given]
        return re.sub(r"\0(\d+)\0", lambda match: printed[int(match[1])], text)
