"""Tries claims about affine expressions on many points, in unbounded integers."""

import operator
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eqsat_opt.checking.evaluation import NoMeaning
from eqsat_opt.checking.findings import Counterexample, Finding, Holds
from eqsat_opt.checking.proposals.expressions import DIVISIONS, POSITIVE_SYMBOLS
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term

VARIABLES = {"Dim": "d", "Counter": "d", "Symbol": "s"}
MEANINGS: dict[str, Callable[..., Any]] = {
    "Neg": operator.neg,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CeilDiv": lambda x, d: -(-x // d),
    "Mod": operator.mod,
    "Verbatim": operator.pos,
    "Spelled": operator.pos,
}
_POINTS = 300


class Points(dict[Term, tuple[Any, Any]]):
    """An expression's value at each point, and whether it has one. All claims share the points."""

    def __missing__(self, term: Term) -> tuple[Any, Any]:
        found = self[term] = self._evaluated(term)
        return found

    def _evaluated(self, term: Term) -> tuple[Any, Any]:
        is_defined = np.ones(_POINTS, bool)
        if term.name in VARIABLES or term.name == "Num":
            return np.array(list(_coordinates(term)), object), is_defined
        if term.name not in MEANINGS:
            raise NoMeaning(f"'{term.name}' is no affine operator")
        values = [self[operand][0] for operand in term.args]
        for operand in term.args:
            is_defined = is_defined & self[operand][1]
        if term.name in DIVISIONS:
            may_be_negative = term.name != "Mod" and not any(_variables(term.args[1]))
            is_defined &= values[1] != 0 if may_be_negative else values[1] > 0
            values[1] = np.where(is_defined, values[1], 1)
        return MEANINGS[term.name](*values), is_defined

    def may_hold(self, claim: Claim) -> bool:
        try:
            return isinstance(self.judge(claim), Holds)
        except NoMeaning:
            return True

    def judge(self, claim: Claim) -> Finding:
        (left, is_asked), (right, is_defined) = self[claim.left], self[claim.right]
        if not claim.is_directed:
            is_asked = is_asked & is_defined
        if not is_asked.any():
            raise NoMeaning("its left side was never defined")
        failing = np.flatnonzero(is_asked & (~is_defined | (left != right)))
        if not failing.size:
            return Holds(frozenset())
        variables = list(dict.fromkeys([*_variables(claim.left), *_variables(claim.right)]))
        at = min(
            failing, key=lambda at: (not is_defined[at], sum(abs(self[item][0][at]) for item in variables))
        )
        size = sum(abs(node.args[0]) if node.name == "Num" else 9 for node in _nodes(claim.left))
        return Counterexample(
            claim,
            (not is_defined[at], not variables, size),
            inputs={item: str(self[item][0][at]) for item in variables},
            results=(str(left[at]), str(right[at]) if is_defined[at] else "undefined"),
        )


def _coordinates(term: Term) -> Iterator[int]:
    dice = random.Random(str(term))
    for at in range(_POINTS):
        reach = (2, 5, 13, 40, 300, 10**6)[at * 6 // _POINTS]
        if term.name == "Num":
            yield term.args[0]
        elif term.name == "Counter":
            yield dice.randrange(max(term.args[1], 1))
        else:
            yield dice.randint(
                1 if term.name == "Symbol" and term.args[0] < POSITIVE_SYMBOLS else -reach, reach
            )


def _nodes(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.args:
        if isinstance(operand, Term):
            yield from _nodes(operand)


def _variables(term: Term) -> Iterator[Term]:
    return (node for node in _nodes(term) if node.name in VARIABLES)
