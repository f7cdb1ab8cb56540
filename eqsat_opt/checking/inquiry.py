"""What is known of each rule so far, and how much more work each gets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING

from eqsat_opt.checking.affine import Points
from eqsat_opt.checking.definitions import Definitions
from eqsat_opt.checking.findings import Counterexample
from eqsat_opt.checking.judging import Suggester
from eqsat_opt.checking.programs import Generator
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.terms import Term

if TYPE_CHECKING:
    from eqsat_opt.checking.proofs.prover import Proof, Prover

FEW_PROGRAMS = 12


@dataclass
class Evidence:
    held: int = 0
    elements: set[str] = field(default_factory=set)
    leeways: set[str] = field(default_factory=set)
    counterexample: Counterexample | None = None
    suspects: list[Clause] = field(default_factory=list)
    """The other rules whose facts the counterexample rests on."""
    obstacles: Counter[str] = field(default_factory=Counter)
    """Why claims could not be tried, or do not count."""

    @property
    def is_settled(self) -> bool:
        """Whether further programs could not give a plainer counterexample."""
        return self.counterexample is not None and self.counterexample.is_plain


class Inquiry:
    def __init__(self, stock: Stock, definitions: Definitions, effort: int) -> None:
        """`effort` is the number of programs for each rule."""
        self.stock, self.book = stock, stock.book
        self.definitions = definitions
        self.effort = effort
        self.evidence: dict[Clause, Evidence] = defaultdict(Evidence)
        self.generator = cache(partial(Generator, stock))
        """By the rule, and by whether fast-math is on."""
        self.helpers_of = cache(lambda clause: self.book.suppliers([clause])[1:])
        self.points = Points()
        self.favoured: set[Term] = set()
        """The terms whose claims are always tried."""
        self.proofs: dict[Clause, Proof] = {}
        self.suggest: Suggester | None = None
        self.suggestions: Counter[Clause] = Counter()
        """How many more claims of each rule to put to z3."""

    def prove(self, prover: Prover, clauses: Iterable[Clause]) -> None:
        """Where that fails, z3 gets some of the claims instead, unless the effort is small."""
        self.suggest = prover.suggestion
        for clause in clauses:
            self.proofs[clause] = prover.attempt(clause)
            if not self.proofs[clause].is_complete and self.effort > FEW_PROGRAMS:
                self.suggestions[clause] = self.effort // 2

    def suggester(self, clause: Clause) -> Suggester | None:
        self.suggestions[clause] -= 1
        return self.suggest if self.suggestions[clause] >= 0 else None

    def share(self, clause: Clause, is_fast_math: bool) -> int:
        """How many programs the rule gets. A packaged helper also meets those of the rules it serves."""
        is_main = self.book.is_rewrite(clause) and clause.is_fast_math == is_fast_math
        return self.effort if is_main or not self.book.is_packaged(clause) else self.effort // FEW_PROGRAMS
