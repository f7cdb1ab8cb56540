"""egglog's arithmetic on symbols, for z3."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import z3

from eqsat_opt.checking.primitives import COMPARISONS, Unknown
from eqsat_opt.checking.proofs.cases import Formula

_ARITHMETIC: dict[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: dict[str, Callable[..., Any]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "not-i64": operator.invert,
}


class Numbers(dict[Formula, Any]):
    """An i64 is a bit-vector, or else an unbounded integer. `conditions` say that no primitive fails."""

    def __init__(self, context: z3.Context, are_bits: bool) -> None:
        self.context = context
        self.integer = z3.BitVecSort(64, context) if are_bits else z3.IntSort(context)
        self.double = z3.Float64(context)
        self.conditions: list[Any] = []

    def of(self, item: Any) -> Any:
        if isinstance(item, Formula):
            return self[item]
        if isinstance(item, bool):
            return z3.BoolVal(item, self.context)
        if isinstance(item, float):
            return z3.FPVal(item + 0.0, fps=self.double, ctx=self.context)
        if isinstance(item, int):
            return self.integer.cast(item)
        raise Unknown

    def __missing__(self, formula: Formula) -> Any:
        self[formula] = self._translated(formula)
        return self[formula]

    def _translated(self, formula: Formula) -> Any:
        head, args = formula.head, formula.args
        if head in ("i64", "f64"):
            symbol = z3.Const(args[0], self.integer if head == "i64" else self.double)
            if head == "f64":
                self.conditions.append(
                    z3.Not(
                        z3.Or(z3.fpIsNaN(symbol), z3.fpIsInf(symbol), symbol == z3.fpMinusZero(self.double))
                    )
                )
            return symbol
        if head == "vec-get":
            at, items = self.of(args[1]), [self.of(item) for item in args[0]]
            self.conditions += [at >= 0, at < len(items)]
            return reduce(
                lambda rest, place: z3.If(at == place, items[place], rest), range(len(items)), items[0]
            )
        numbers = [self.of(arg) for arg in args]
        if head in ("guard", "!=", *COMPARISONS):
            self.conditions.append(numbers[0] if head == "guard" else self._relation(head, *numbers))
            return None
        if head.startswith("bool-"):
            return self._relation(head.removeprefix("bool-"), *numbers)
        return self._function(head, *numbers)

    def _relation(self, name: str, x: Any, y: Any) -> Any:
        if name in COMPARISONS:
            return COMPARISONS[name](x, y)
        is_equal = z3.fpEQ(x, y, self.context) if z3.is_fp(x) else x == y
        return is_equal if name == "=" else z3.Not(is_equal)

    def _function(self, name: str, x: Any, *rest: Any) -> Any:
        if name in ("and", "or", "not"):
            return getattr(z3, name.title())(x, *rest)
        if name in ("min", "max"):
            return z3.If(x < rest[0] if name == "min" else x > rest[0], x, rest[0])
        if name in ("abs", "neg"):
            return z3.If(x < 0, -x, x) if name == "abs" else -x
        if z3.is_fp(x):
            return self._on_floats(name, x, *rest)
        if name in ("/", "%"):
            self.conditions.append(rest[0] != 0)
            quotient = x / rest[0] if z3.is_bv(x) else z3.If(x < 0, -(-x / rest[0]), x / rest[0])
            return quotient if name == "/" else z3.SRem(x, rest[0]) if z3.is_bv(x) else x - quotient * rest[0]
        if name in _ARITHMETIC:
            result = _ARITHMETIC[name](x, *rest)
            if z3.is_bv(x) and name != "*":
                self.conditions.append(
                    z3.SignExt(1, result) == _ARITHMETIC[name](z3.SignExt(1, x), z3.SignExt(1, rest[0]))
                )
            return result
        if not z3.is_bv(x):
            raise Unknown
        return self._on_bits(name, x, *rest)

    def _on_bits(self, name: str, x: Any, *rest: Any) -> Any:
        if name in _BITWISE:
            return _BITWISE[name](x, *rest)
        if name in ("<<", ">>"):
            self.conditions.append(z3.ULT(rest[0], 64))
            return x << rest[0] if name == "<<" else x >> rest[0]
        if name == "log2":
            self.conditions.append(x > 0)
            return reduce(lambda lower, bit: z3.If(x >= 1 << bit, self.of(bit), lower), range(63), self.of(0))
        if name == "to-f64":
            return z3.fpSignedToFP(z3.RNE(self.context), x, self.double, self.context)
        raise Unknown

    def _on_floats(self, name: str, x: Any, *rest: Any) -> Any:
        if name in _ARITHMETIC:
            return _ARITHMETIC[name](x, *rest)
        if name == "/":
            self.conditions.append(z3.Not(z3.fpIsZero(rest[0])))
            return x / rest[0]
        if name == "to-i64" and z3.is_bv_sort(self.integer):
            # Beyond its range the result is left open, which covers what egglog gives.
            return z3.fpToSBV(z3.RTZ(self.context), x, self.integer, self.context)
        raise Unknown
