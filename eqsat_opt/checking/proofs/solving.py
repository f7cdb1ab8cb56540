"""Asks z3 for inputs on which the two sides of a case differ."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import z3

from eqsat_opt.backend.arrays import array_of, bits_of, dtype_of, integer_range
from eqsat_opt.checking import affine, elements, undefined
from eqsat_opt.checking.primitives import Unknown
from eqsat_opt.checking.proofs import meanings
from eqsat_opt.checking.proofs.cases import Case, Formula, element_of
from eqsat_opt.checking.proofs.numbers import Numbers
from eqsat_opt.checking.proposals.expressions import DIVISIONS
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.types import Type

# Work is counted and not timed, so verdicts are the same on any machine. This only ends a hang.
_MOST_MILLISECONDS = 120_000


class Answer(Enum):
    HOLDS = auto()
    MAY_FAIL = auto()
    TOO_HARD = auto()


class _Value(NamedTuple):
    value: Any
    poison: list[Any]
    trap: list[Any]


class Problem(dict[Term, _Value]):
    """One case, in z3's terms. Raises Unknown if it cannot be put in them."""

    def __init__(self, stock: Stock, case: Case, is_affine: bool) -> None:
        self.stock, self.case, self.is_affine = stock, case, is_affine
        self.context = z3.main_ctx()
        self.numbers = Numbers(self.context, are_bits=not is_affine)
        self.conditions = self.numbers.conditions
        self.flags: frozenset[str] = frozenset()
        self.model: Any = None
        self.is_matching = True
        for term in case.values:
            self[term]
        for condition in case.conditions:
            if condition.head == "same":
                self.conditions.append(self[condition.args[0]].value == self[condition.args[1]].value)
            else:
                self.numbers.of(condition)
        self.is_matching = False
        self.failure = self._failure()

    def _failure(self) -> Any:
        left, right = self[self.case.left], self[self.case.right]
        if left.value.sort() != right.value.sort():
            raise Unknown
        is_same = left.value == right.value
        if "nsz" in self.flags and z3.is_fp(left.value):
            is_same = z3.Or(is_same, z3.fpEQ(left.value, right.value))
        lost = [*right.poison, *right.trap]
        unasked = [*left.poison, *left.trap, *(() if self.case.is_directed else lost)]
        return z3.And(z3.Or(z3.Not(is_same), *lost), *map(z3.Not, unasked))

    def solve(self, work: int, wants_failure: bool = True) -> Answer:
        """Without `wants_failure`, MAY_FAIL just says that the guards can be met."""
        goal = z3.simplify(self.failure) if wants_failure else z3.BoolVal(True)
        if z3.is_false(goal):
            return Answer.HOLDS
        solver = z3.Solver()
        solver.set(rlimit=work, timeout=_MOST_MILLISECONDS)
        solver.add(goal, *self.conditions)
        answer = solver.check()
        self.model = solver.model() if answer == z3.sat else None
        if answer == z3.unknown:
            # z3 takes Ctrl-C for itself.
            if solver.reason_unknown() == "interrupted from keyboard":
                raise KeyboardInterrupt
            return Answer.TOO_HARD
        return Answer.HOLDS if self.model is None else Answer.MAY_FAIL

    def number(self, item: Formula | Term) -> Any:
        """A symbol's number in the model, or the bits of a value."""
        found = self.model.eval(self.numbers[item] if isinstance(item, Formula) else self[item].value, True)
        if z3.is_fp(found):
            if found.isNaN():
                return (1 << found.ebits() + 1) - 1 << found.sbits() - 2
            bits = z3.simplify(z3.fpToIEEEBV(found)).as_long()
            return float(np.array(bits, np.uint64).view(np.float64)) if isinstance(item, Formula) else bits
        return found.as_signed_long() if z3.is_bv(found) and isinstance(item, Formula) else found.as_long()

    def __missing__(self, term: Term) -> _Value:
        self[term] = self._expression(term) if self.is_affine else self._value(term)
        return self[term]

    def _value(self, term: Term) -> _Value:
        if term.name == "Val":
            return _Value(z3.Const(str(term.args), meanings.sort_of(term.args[1], self.context)), [], [])
        if term.name == "Constant":
            return _Value(self._constant(term.args[1].args[0], element_of(term)), [], [])
        call = self.stock.call(term)
        assert call is not None
        given = [self[operand] for operand in call.operands]
        operands = [item.value for item in given]
        main = elements.main_operand(call.name)
        flags, target = undefined.flags_of(call.attributes), element_of(term)
        self.flags |= flags if self.is_matching else set()
        result = meanings.result_of(
            call.name, call.attributes, operands, element_of(call.operands[main]), target
        )
        if result is None:
            settings = [value for value in call.attributes.values() if not isinstance(value, frozenset)]
            name = f"{call.name} {settings} {element_of(call.operands[main])}"
            sorts = [*(x.sort() for x in operands), meanings.sort_of(target, self.context)]
            result = z3.Function(name, *sorts)(*operands)
        poison = [*self._inherited(given, main), *meanings.poisons(call.name, flags, operands, result)]
        return _Value(
            result, poison, [*(item for x in given for item in x.trap), *meanings.traps(call.name, operands)]
        )

    def _inherited(self, given: list[_Value], is_selection: int) -> Iterator[Any]:
        for at, operand in enumerate(given):
            for poison in operand.poison:
                yield z3.And(poison, given[0].value == at % 2) if is_selection and at else poison

    def _constant(self, scalar: Term, element: str) -> Any:
        sort = meanings.sort_of(element, self.context)
        is_float = elements.is_inexact(element)
        if scalar.name == "Any":
            return z3.Const(f"{scalar.args[0]} {element}", sort)
        if scalar.name in ("Text", "NegativeZero"):
            text = scalar.args[0] if scalar.args else "-0.0"
            bits = z3.BitVecVal(
                int(bits_of(array_of(Literal(text, Type(element))))), Type(element).element_bits
            )
            return z3.fpBVToFP(bits, sort) if is_float else bits
        number = self.numbers.of(scalar.args[0])
        if z3.is_fp(number):
            return z3.simplify(z3.fpFPToFP(z3.RNE(), number, sort))
        if self.is_matching:
            # An input's constant is in its type's range, and a float's is no Int.
            limits = range(0) if is_float else integer_range(dtype_of(Type(element)))
            self.conditions += [number >= limits.start, number <= min(limits.stop, 2**63) - 1]
        return z3.fpSignedToFP(z3.RNE(), number, sort) if is_float else z3.Extract(sort.size() - 1, 0, number)

    def _expression(self, term: Term) -> _Value:
        if term.name == "Num":
            return _Value(self.numbers.of(term.args[0]), [], [])
        if term.name not in affine.MEANINGS:
            variable = z3.Int(str(term))
            if term.name == "Counter":
                self.conditions += [variable >= 0, variable < self.numbers.of(term.args[1])]
            return _Value(variable, [], [])
        given = [self[operand] for operand in term.args]
        trap = [item for operand in given for item in operand.trap]
        if term.name not in DIVISIONS:
            return _Value(affine.MEANINGS[term.name](*(item.value for item in given)), [], trap)
        x, d = (item.value for item in given)
        is_positive = term.name == "Mod" or term.args[1].name in affine.VARIABLES
        sign = -1 if term.name == "CeilDiv" else 1
        quotient = sign * (sign * x / d if is_positive else z3.If(d > 0, sign * x / d, -sign * x / -d))
        return _Value(
            x % d if term.name == "Mod" else quotient, [], [*trap, d <= 0 if is_positive else d == 0]
        )
