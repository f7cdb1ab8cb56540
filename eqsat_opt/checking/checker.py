"""From evidence and proofs to one verdict for each rule."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from itertools import groupby
from typing import TYPE_CHECKING

from eqsat_opt.checking.definitions import Definitions
from eqsat_opt.checking.elements import is_inexact
from eqsat_opt.checking.evaluation import MISFIT
from eqsat_opt.checking.inquiry import Evidence, Inquiry
from eqsat_opt.checking.notation import counterexample_lines
from eqsat_opt.checking.rulebook import Clause, Rulebook
from eqsat_opt.checking.stock import Stock
from eqsat_opt.checking.testing import Tester
from eqsat_opt.checking.verdicts import Status, Verdict
from eqsat_opt.egraph.supervisor import Supervisor

if TYPE_CHECKING:
    from eqsat_opt.checking.proofs.prover import Prover


def has_solver() -> bool:
    return find_spec("z3") is not None


def _prover(stock: Stock, effort: int) -> "Prover | None":
    if not has_solver():
        return None
    from eqsat_opt.checking.proofs.prover import Prover

    return Prover(stock, effort)


class Checker:
    def __init__(self, supervisor: Supervisor, book: Rulebook, effort: int) -> None:
        self.book = book
        self.stock = Stock(book)
        self.definitions = Definitions(book)
        self.prover = _prover(self.stock, effort)
        self.supervisor = supervisor
        self.inquiry = Inquiry(self.stock, self.definitions, effort)

    def verdicts(self, subjects: Sequence[Clause]) -> list[Verdict]:
        """The two directions of a birewrite share one."""
        testable = [clause for clause in subjects if not self._reason_to_skip(clause)]
        if self.prover:
            self.inquiry.prove(self.prover, [clause for clause in testable if clause.unions])
        for is_fast_math in (False, True):
            Tester(self.supervisor, self.inquiry, is_fast_math).test(testable)
        return [
            self._verdict(list(directions))
            for _, directions in groupby(subjects, lambda clause: self.book.location_of(clause))
        ]

    def _reason_to_skip(self, clause: Clause) -> str | None:
        if missing := self.definitions.missing_from(clause):
            return f"'{missing[0]}' is a foreign op with no known meaning: no rule rewrites it into known ops"
        if clause in self.definitions.clauses:
            return f"it is taken as the definition of '{self.definitions.clauses[clause]}'"
        if not any(user.unions for user in self.book.users([clause])):
            if not clause.writes.isdisjoint(("fold", "fold-results")):
                return "it only asks the interpreter for a value"
            return "it unites no values or expressions, and no rule that does so reads its facts"
        return None

    def _verdict(self, directions: Sequence[Clause]) -> Verdict:
        first = directions[0]
        status, detail = self._judgement(directions)
        return Verdict(
            self.book.given_name(first),
            self.book.location_of(first),
            status,
            detail,
            self.book.is_rewrite(first),
        )

    def _judgement(self, directions: Sequence[Clause]) -> tuple[Status, str]:
        evidence = [self.inquiry.evidence[clause] for clause in directions]
        for item in evidence:
            if item.counterexample:
                lines = counterexample_lines(self.stock, item.counterexample)
                return Status.REFUTED, "\n".join([*lines, *self._reliance(item.suspects)])
        for clause, item in zip(directions, evidence, strict=True):
            if reason := self._reason_to_skip(clause) or self._shortfall(item):
                return Status.UNCHECKED, reason
        if scope := self._proved_scope(directions, evidence):
            return Status.PROVED, scope
        return Status.TESTED, self._scope(directions[0], evidence)

    def _shortfall(self, evidence: Evidence) -> str | None:
        if evidence.suspects:
            return (
                f"its facts lead to a false result, which is shown for {self._names(evidence.suspects[:1])}"
            )
        if evidence.held:
            return None
        return (
            evidence.obstacles.most_common(1)[0][0]
            if evidence.obstacles
            else "no sample met its pattern and guards"
        )

    def _reliance(self, suspects: Sequence[Clause]) -> list[str]:
        own = [clause for clause in suspects if not self.book.is_packaged(clause)] or suspects
        return [f"the fault may also lie in a rule that took part: {self._names(own[:6])}"] if own else []

    def _names(self, clauses: Iterable[Clause]) -> str:
        return ", ".join(f"'{clause.name}'" for clause in clauses)

    def _proved_scope(self, directions: Sequence[Clause], evidence: Sequence[Evidence]) -> str | None:
        if not all(clause in self.inquiry.proofs for clause in directions):
            return None
        proofs = [self.inquiry.proofs[clause] for clause in directions]
        proved = set.intersection(*(proof.proved for proof in proofs))
        if "" in proved:
            return "for all integers"
        sampled = {element for item in evidence for element in item.elements}
        if proved.isdisjoint(sampled - {"i1"} or sampled):
            return None
        reals = {element for element in proved if is_inexact(element) and proofs[0].over_reals}
        parts = ["over the reals"] if reals else []
        parts += [f"for {listed_elements(proved - reals)}"] if proved - reals else []
        rest = sampled - proved - ({"i1"} if proved - {"i1"} else set())
        return ", and ".join(parts) + (f"; only sampled for {listed_elements(rest)}" if rest else "")

    def _scope(self, clause: Clause, evidence: Sequence[Evidence]) -> str:
        count = sum(item.held for item in evidence)
        elements = listed_elements({element for item in evidence for element in item.elements})
        parts = [f"on {count} case{'s' * (count > 1)}" + (f" of {elements}" if elements else "")]
        parts += sorted({f"floats {leeway}" for item in evidence for leeway in item.leeways if leeway})
        if clause.unions and (misfits := sum(item.obstacles[MISFIT] for item in evidence)):
            parts.append(f"in {misfits} more, {MISFIT}")
        if not clause.unions:
            parts.append("through the rules that use its facts")
        if definitions := self.definitions.used_by(clause):
            parts.append(f"with the meaning that {self._names(definitions)} gives")
        return "; ".join(parts)


def listed_elements(elements: Iterable[str]) -> str:
    def place(element: str) -> tuple[str, int, str]:
        letters = element.rstrip("0123456789")
        return letters.replace("bf", "f").replace("index", "j"), int(element[len(letters) :] or 0), element

    return " ".join(sorted(elements, key=place))
