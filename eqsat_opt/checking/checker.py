"""From evidence and proofs to one verdict for each rule."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from eqsat_opt.checking.definitions import Definitions
from eqsat_opt.checking.notation import counterexample_lines
from eqsat_opt.checking.rulebook import Clause, Rulebook
from eqsat_opt.checking.stock import Stock
from eqsat_opt.checking.testing import Evidence, Tester
from eqsat_opt.checking.verdicts import Status, Verdict
from eqsat_opt.egraph.supervisor import Supervisor


class Checker:
    def __init__(self, supervisor: Supervisor, book: Rulebook, effort: int) -> None:
        self.book = book
        self.stock = Stock(book)
        self.definitions = Definitions(book)
        self.tester = Tester(supervisor, self.stock, self.definitions, effort)

    def verdicts(self, subjects: Sequence[Clause]) -> list[Verdict]:
        """The two directions of a birewrite share one."""
        testable = [clause for clause in subjects if not self._reason_to_skip(clause)]
        for is_fast_math in (False, True):
            self._gather([clause for clause in testable if self._applies(clause, is_fast_math)], is_fast_math)
        return [
            self._verdict(list(directions))
            for _, directions in groupby(subjects, lambda clause: self.book.location_of(clause))
        ]

    def _applies(self, clause: Clause, is_fast_math: bool) -> bool:
        """An exact rule is tried with --fast-math too, if it reads facts that only hold there."""
        if not is_fast_math:
            return not clause.is_fast_math
        return any(item.is_fast_math for item in self.book.suppliers(self.book.users([clause]))) and (
            clause.is_fast_math
            or any(item.is_fast_math for item in self.book.suppliers([clause]))
            or not clause.unions
        )

    def _gather(self, clauses: Sequence[Clause], is_fast_math: bool) -> None:
        tester = self.tester
        shares = {clause: tester.share(clause, is_fast_math) for clause in clauses}
        for factor in (1, 4):
            programs = {
                clause: tester.generator(clause, is_fast_math).programs(factor * share)
                for clause, share in shares.items()
            }
            if any(programs.values()):
                tester.test(programs, is_fast_math)
            shares = {
                clause: share
                for clause, share in shares.items()
                if tester.evidence[clause].held < share / 4 and not tester.evidence[clause].counterexample
            }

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
        evidence = [self.tester.evidence[clause] for clause in directions]
        for item in evidence:
            if item.counterexample:
                lines = counterexample_lines(self.stock, item.counterexample)
                return Status.REFUTED, "\n".join([*lines, *self._reliance(item.suspects)])
        for clause, item in zip(directions, evidence, strict=True):
            if reason := self._reason_to_skip(clause) or self._shortfall(item):
                return Status.UNCHECKED, reason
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

    def _scope(self, clause: Clause, evidence: Sequence[Evidence]) -> str:
        count = sum(item.held for item in evidence)
        elements = listed_elements({element for item in evidence for element in item.elements})
        parts = [f"on {count} case{'s' * (count > 1)}" + (f" of {elements}" if elements else "")]
        parts += sorted({f"floats {leeway}" for item in evidence for leeway in item.leeways if leeway})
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
