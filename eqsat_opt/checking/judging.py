"""Searches for inputs on which a claim about values fails."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array
from eqsat_opt.checking import values
from eqsat_opt.checking.comparison import Comparison
from eqsat_opt.checking.draws import GENERIC_DRAWS, Draws
from eqsat_opt.checking.evaluation import Evaluator, NoMeaning
from eqsat_opt.checking.findings import Finding, Holds
from eqsat_opt.checking.leeway import Leeway, leeway_of
from eqsat_opt.checking.shrinking import counterexample
from eqsat_opt.checking.sides import Inputs, Sides
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.types import Type

type Suggester = Callable[[Claim, Mapping[Term, Type]], Mapping[Term, int] | None]
"""Gives the bits of one element for each input, on which the claim may fail."""


class Judge:
    def __init__(self, evaluator: Evaluator, is_fast_math: bool, draw_count: int) -> None:
        self.evaluator = evaluator
        self.is_fast_math = is_fast_math
        self.draw_count = draw_count
        self.generator = np.random.default_rng(0)
        self.pointwise: dict[Any, list[Array] | None] = {}
        """For each elementwise claim, whatever its shapes, the scalars on which it fails."""

    @np.errstate(all="ignore")
    def judge(self, claim: Claim, named: values.Numbers, suggest: Suggester | None) -> Finding:
        """`named` are the numbers in its rule. Raises NoMeaning if it cannot be tried."""
        sides = Sides(self.evaluator, claim)
        comparison = Comparison(sides, leeway_of(sides, self.is_fast_math))
        draws = Draws(comparison, named, self.generator)
        if flaw := sides.flaw():
            return counterexample(comparison, draws.arrays(0), flaw)
        # Sampled values come first, since they are simpler than z3's.
        inputs = self._in_lanes(comparison, draws) if sides.is_pointwise else self._sampled(comparison, draws)
        if inputs is None:
            inputs = self._suggested(comparison, draws, suggest)
        if inputs is not None:
            is_strict = self.is_fast_math and comparison.leeway is not Leeway.REALS
            remark = "fast-math frees only floats: integers still wrap and round" if is_strict else ""
            return counterexample(comparison, inputs, remark=remark)
        if not comparison.was_defined:
            raise NoMeaning(comparison.obstacle)
        if comparison.leeway is not Leeway.REALS and (flaw := sides.lost_precision()):
            return counterexample(comparison, draws.arrays(0), flaw)
        return Holds(sides.element_types, comparison.leeway.value)

    def _sampled(self, comparison: Comparison, draws: Draws) -> Inputs | None:
        for number in range(self.draw_count if comparison.sides.inputs else 1):
            if comparison.fails(inputs := draws.arrays(number), is_generic=number < GENERIC_DRAWS):
                return inputs
        return None

    def _in_lanes(self, comparison: Comparison, draws: Draws) -> Inputs | None:
        sides, claim = comparison.sides, comparison.sides.claim
        key = comparison.leeway, claim.is_directed, sides.outline(claim.left), sides.outline(claim.right)
        if key not in self.pointwise:
            scalars = _failing_scalars(comparison, draws)
            if scalars is None and not comparison.was_defined:
                return None
            self.pointwise[key] = scalars
        comparison.was_defined = True
        scalars = self.pointwise[key]
        return inputs if scalars is not None and comparison.fails(inputs := draws.filled(scalars)) else None

    def _suggested(self, comparison: Comparison, draws: Draws, suggest: Suggester | None) -> Inputs | None:
        sides = comparison.sides
        hints: Mapping[Term, int] | None = None
        if sides.inputs.keys() <= sides.stock.hints.keys():
            hints = sides.stock.hints
        elif suggest and comparison.leeway is Leeway.NONE:
            hints = suggest(sides.claim, self.evaluator.types)
        return inputs if hints and comparison.fails(inputs := draws.hinted(hints)) else None


def _failing_scalars(comparison: Comparison, draws: Draws) -> list[Array] | None:
    for number, rows in enumerate(draws.lanes()):
        failing = comparison.failures(rows, is_generic=number < GENERIC_DRAWS, in_lanes=True)
        if np.any(failing):
            return [np.asarray(row[np.argmax(failing)]) for row in rows.values()]
    return None
