"""Puts each case of a rule to z3 or sympy. What z3 finds is only a program to test."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import dtype_of, from_bits, literal_of
from eqsat_opt.checking import elements
from eqsat_opt.checking.primitives import Unknown
from eqsat_opt.checking.programs import Program
from eqsat_opt.checking.proofs.cases import ANYTHING, Case, Formula, cases_of, element_of
from eqsat_opt.checking.proofs.solving import Answer, Problem
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import Input, Stock, is_on_elements
from eqsat_opt.egraph.claims import Claim
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_term
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type

_MOST_CASES, _MOST_FAILURES = 600, 3
# Guards on shapes were dropped, so what z3 finds is tried in several.
_SHAPES = ((), (2,), (2, 2), (2, 3), (2, 2, 2))
_MOVES = (
    "Transpose",
    "Broadcast",
    "stablehlo.reshape",
    "stablehlo.reverse",
    "stablehlo.slice",
    "linalg.transpose",
)


@dataclass
class Proof:
    proved: set[str] = field(default_factory=set)
    """The element types in all of whose cases the rule holds; "" for affine expressions."""
    is_complete: bool = False
    over_reals: bool = False
    programs: list[Program] = field(default_factory=list)


class Prover:
    def __init__(self, stock: Stock, effort: int) -> None:
        self.stock = stock
        self.work = 10_000 * min(effort, 120)
        self.too_hard: Counter[int] = Counter()
        self.asked: set[Case] = set()
        self.steps = min(effort**2 * 12, 6000)
        """How many choices to try while listing a rule's cases."""
        self.most_programs = min(effort // 2, 12)
        self.patience = 1 + effort // 200
        """How many cases of each kind may prove too hard before the wider ones are left."""

    def suggestion(self, claim: Claim, types: Mapping[Term, Type]) -> dict[Term, int] | None:
        """Elements on which one claim may fail, if each input holds one of them everywhere."""
        inputs: dict[Term, Term] = {}

        def on_splats(term: Term) -> Term:
            if term.name in _MOVES:
                return on_splats(term.args[0])
            if term not in types or types[term].element not in elements.ELEMENTS:
                raise Unknown
            if term.name == "Val":
                return inputs.setdefault(term, Term("Val", (len(inputs), types[term].element)))
            if term.name == "Constant" and term.args[1].name == "Splat":
                return Term(
                    "Constant",
                    ("", Term("Splat", (term.args[1].args[0], type_term(Type(types[term].element))))),
                )
            if not is_on_elements(term) or not self.stock.call(term):
                raise Unknown
            return Term(term.name, (term.args[0], *map(on_splats, term.args[1:])))

        with suppress(Unknown, Error):
            left, right = on_splats(claim.left), on_splats(claim.right)
            case = Case(left, right, claim.is_directed, (), (left,))
            if left != right and case not in self.asked and self.too_hard[claim.rule] < self.patience:
                self.asked.add(case)
                answer = (problem := Problem(self.stock, case, False)).solve(self.work // 2)
                self.too_hard[claim.rule] += answer is Answer.TOO_HARD
                if answer is Answer.MAY_FAIL:
                    return {term: problem.number(symbol) for term, symbol in inputs.items()}
        return None

    def attempt(self, clause: Clause) -> Proof:
        sorts = {union.sort for union in clause.unions}
        try:
            cases = cases_of(self.stock, clause, self.steps) if sorts in ({"Value"}, {"Expr"}) else []
        except Unknown:
            return Proof()
        return _Attempt(self, clause, "Expr" in sorts).proof(cases)


class _Attempt:
    def __init__(self, prover: Prover, clause: Clause, is_affine: bool) -> None:
        self.prover, self.stock, self.clause, self.is_affine = prover, prover.stock, clause, is_affine
        self.result = Proof()
        self.too_hard = {False: 0, True: 0}
        self.failures = 0
        self.witnesses: set[frozenset[str]] = set()
        self.over_reals: dict[str, bool] = {}

    def proof(self, cases: list[Case]) -> Proof:
        listed = sorted(
            ((self._elements(case), case) for case in cases), key=lambda item: sum(map(_width, item[0]))
        )
        open_types: set[str] = set()
        for number, (types, case) in enumerate(listed):
            holds = number < _MOST_CASES and self.failures < _MOST_FAILURES and self._holds(case, types)
            if holds is not None:
                (self.result.proved if holds else open_types).update(types)
        self.result.proved -= self.result.proved if self.failures else open_types
        self.result.is_complete = bool(self.result.proved) and not open_types
        return self.result

    def _elements(self, case: Case) -> frozenset[str]:
        """A condition's type counts only if there is no other."""
        if self.is_affine:
            return frozenset([""])
        found = frozenset(element_of(term) for term in (*case.values, case.left))
        return found - {"i1"} or found

    def _holds(self, case: Case, types: frozenset[str]) -> bool | None:
        """None if the guards rule the case out."""
        has_floats = any(elements.kind(element) == "f" for element in types)
        if has_floats and self.clause.is_fast_math:
            return self._holds_over_reals(case, types)
        if self.too_hard[has_floats] >= self.prover.patience:
            return False
        try:
            problem = Problem(self.stock, case, self.is_affine)
        except (Unknown, Error):
            return False
        answer = problem.solve(self.prover.work)
        self.too_hard[has_floats] += answer is Answer.TOO_HARD
        self.failures += answer is Answer.MAY_FAIL
        # Random constants may never meet the guards.
        needs_witness = answer is not Answer.MAY_FAIL and case.conditions and types not in self.witnesses
        if needs_witness and problem.solve(self.prover.work, wants_failure=False) is Answer.HOLDS:
            return None
        if problem.model is not None:
            self.witnesses.add(types)
            has_room = not self.is_affine and len(self.result.programs) < self.prover.most_programs
            shapes = _SHAPES if has_room else _SHAPES[:1]
            self.result.programs += [self._program(problem, shape) for shape in shapes]
        return answer is Answer.HOLDS

    def _holds_over_reals(self, case: Case, types: frozenset[str]) -> bool:
        from eqsat_opt.checking.proofs.reals import holds_over_reals

        key = repr(case[:2])
        for element in types:
            key = key.replace(repr(element), "")
        if key not in self.over_reals:
            self.over_reals[key] = holds_over_reals(self.stock, case)
        self.result.over_reals |= self.over_reals[key]
        return self.over_reals[key]

    def _program(self, problem: Problem, shape: tuple[int, ...]) -> Program:
        names = [word.strip('"') for word in self.clause.words if word.startswith(('"arith.', '"math.'))]
        container = "" if names and not shape else "tensor"
        owner = f"{self.clause.name} {len(self.result.programs)}"

        def concrete(item: Any) -> Any:
            if isinstance(item, Formula):
                return problem.number(item)
            if not isinstance(item, Term):
                return item
            if self.is_affine and item.name in ("Val", "Dim", "Symbol", "Counter"):
                return Term("Num", (problem.number(item),))
            if self.is_affine or item.name not in ("Val", "Constant"):
                return Term(item.name, tuple(map(concrete, item.args)))
            type = Type(element_of(item), shape, container)
            if item.name == "Val":
                term = self.stock.input(Input(item.args[0].split()[0], type, type, f"{owner} {item.args[0]}"))
                self.stock.hints[term] = problem.number(item)
                return term
            op, scalar = item.args[0], item.args[1].args[0]
            op = op if op is not ANYTHING else "arith.constant" if names else "stablehlo.constant"
            if scalar.name != "Any":
                return Term("Constant", (op, Term("Splat", (concrete(scalar), type_term(type)))))
            array = from_bits(np.full(shape, problem.number(item), np.uint64), dtype_of(type))
            return Term("Constant", (op, self.stock.calls.literals.term(literal_of(array, type))))

        return tuple(map(concrete, problem.case.values))


def _width(element: str) -> int:
    return Type(element).element_bits
