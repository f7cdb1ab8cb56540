"""Gathers evidence on rules: generates programs, fires the rules on them, and tries what they claim."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from eqsat_opt.checking.affine import Points
from eqsat_opt.checking.comparison import Judge, Suggester
from eqsat_opt.checking.definitions import Definitions
from eqsat_opt.checking.evaluation import Evaluator, NoMeaning
from eqsat_opt.checking.findings import Counterexample, Finding, Holds
from eqsat_opt.checking.firing import Firing
from eqsat_opt.checking.programs import Generator, Program
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import Stock
from eqsat_opt.egraph.claims import Claim, Record
from eqsat_opt.egraph.supervisor import EgglogError, Overrun, Supervisor
from eqsat_opt.egraph.terms import Term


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


class Tester:
    def __init__(self, supervisor: Supervisor, stock: Stock, definitions: Definitions, effort: int) -> None:
        """`effort` is the number of programs for each rule."""
        self.supervisor, self.stock, self.book = supervisor, stock, stock.book
        self.definitions = definitions
        self.effort = effort
        self.evidence: dict[Clause, Evidence] = defaultdict(Evidence)
        self.generator = cache(lambda clause, is_fast_math: Generator(stock, clause, is_fast_math))
        self.suppliers = cache(lambda clause: self.book.suppliers([clause])[1:])
        self.points = Points()
        self.favoured: set[Term] = set()
        """The terms whose claims are always tried."""
        self.suggest: Suggester | None = None
        self.suggestions: Counter[Clause] = Counter()
        """How many more claims of each rule to put to z3."""

    def suggester(self, clause: Clause) -> Suggester | None:
        self.suggestions[clause] -= 1
        return self.suggest if self.suggestions[clause] >= 0 else None

    def share(self, clause: Clause, is_fast_math: bool) -> int:
        """How many programs the rule gets. A packaged helper also meets those of the rules it serves."""
        is_main = self.book.is_rewrite(clause) and clause.is_fast_math == is_fast_math
        return self.effort if is_main or not self.book.is_packaged(clause) else self.effort // 12

    def test(self, programs: Mapping[Clause, Sequence[Program]], is_fast_math: bool) -> None:
        """A rule that breaks the run is singled out, so that the others still get their evidence."""
        try:
            self._test(programs, is_fast_math)
        except (EgglogError, Overrun) as error:
            subjects = list(programs)
            if len(subjects) == 1:
                problem = (
                    "they did not end" if isinstance(error, Overrun) else str(error).splitlines()[-1].strip()
                )
                self.evidence[subjects[0]].obstacles[f"the rules failed on its samples: {problem}"] += (
                    self.effort
                )
            for half in (subjects[::2], subjects[1::2]) if len(subjects) > 1 else ():
                self.test({clause: programs[clause] for clause in half}, is_fast_math)

    def _test(self, programs: Mapping[Clause, Sequence[Program]], is_fast_math: bool) -> None:
        book = self.book
        clauses = book.suppliers([*book.users(programs), *self.definitions.clauses])
        needs_unions = any(_makes_own_expressions(self, clause) for clause in clauses)
        if needs_unions:
            clauses = book.suppliers(
                [
                    *clauses,
                    *(item for item in book.clauses if any(union.sort == "Expr" for union in item.unions)),
                ]
            )
        kept = set(clauses)
        clauses = [item for item in book.clauses if item in kept and (is_fast_math or not item.is_fast_math)]
        firing = Firing(
            self.supervisor,
            self.stock,
            clauses,
            [item for some in programs.values() for item in some],
            needs_unions,
        )
        is_deep = bool(self.definitions.clauses) or any(
            item.writes and not book.only_derives(item) for item in clauses
        )
        for record in firing.records(is_deep, self._is_sound if needs_unions else None):
            _Weighing(self, firing.clauses, record, is_fast_math, needs_unions).weigh(programs)

    def _is_sound(self, claim: Claim) -> bool:
        try:
            return self.book.functions[claim.left.name].output != "Expr" or isinstance(
                self.points.judge(claim), Holds
            )
        except NoMeaning:
            return True


def _makes_own_expressions(tester: Tester, clause: Clause) -> bool:
    """Whether it is machinery that learns of an expression by uniting it with a normal form."""
    functions = tester.book.functions
    return any(
        tester.book.is_node(name)
        and functions[name].output == "Expr"
        and not set(functions[name].inputs) <= {"Expr", "i64"}
        for name in clause.reads | clause.makes
    )


class _Weighing:
    """Credits the claims of one record to the rules that they rest on."""

    def __init__(
        self, tester: Tester, clauses: Sequence[Clause], record: Record, is_fast_math: bool, has_unions: bool
    ) -> None:
        self.tester, self.clauses, self.stock = tester, clauses, tester.stock
        self.matches = {clauses[number]: set(terms) for number, terms in record.matches.items()}
        self.claims: dict[Clause, list[Claim]] = defaultdict(list)
        for claim in record.claims:
            if claim.left != claim.right or self.stock.book.functions[claim.left.name].output != "Expr":
                self.claims[clauses[claim.rule]].append(claim)
        self.fired, self.has_unions = record.fired, has_unions
        self.expressions = [claim for claims in self.claims.values() for claim in claims if has_unions]
        self.evaluator = Evaluator(self.stock, record.types)
        self.meanings = tester.definitions.meanings(self.claims, self.evaluator)
        self.judge = Judge(self.evaluator, is_fast_math, 4 if tester.effort < 100 else 8)
        self.findings: dict[Claim, Finding | str] = {}
        self.parts = cache(lambda claim: set(self.stock.nodes_in((claim.left, claim.right))))

    def weigh(self, subjects: Iterable[Clause]) -> None:
        book = self.stock.book
        for subject in sorted(subjects, key=lambda clause: not book.is_rewrite(clause)):
            evidence, claims = self.tester.evidence[subject], self._claims_of(subject)
            share = self.tester.share(subject, self.judge.is_fast_math)
            # The claims of other rules are not all this one's doing, so it takes more of them.
            limit = share * (2 if subject.unions or share < 12 else 5)
            favoured = self.tester.favoured if subject.unions else ()
            tried = [claim for claim in claims if claim in self.findings or claim.left in favoured]
            for claim in dict.fromkeys([*tried, *_spread(claims, limit - len(tried))]):
                if claim not in self.findings:
                    self.findings[claim] = self._finding(claim)
                match self.findings[claim]:
                    case Holds(elements, leeway):
                        evidence.held += 1
                        evidence.elements |= elements
                        evidence.leeways.add(leeway)
                    case Counterexample() as found:
                        self._blame(found, subject)
                    case obstacle:
                        evidence.obstacles[obstacle] += 1

    def _finding(self, claim: Claim) -> Finding | str:
        try:
            if self.stock.book.functions[claim.left.name].output == "Expr":
                return self.tester.points.judge(claim)
            clause = self.clauses[claim.rule]
            dice = self.tester.generator(clause, self.judge.is_fast_math).dice
            named = (*dice.floats, *dice.integers[::4])
            return self.judge.judge(self.meanings.applied(claim), named, self.tester.suggester(clause))
        except NoMeaning as obstacle:
            return str(obstacle)

    def _claims_of(self, subject: Clause) -> list[Claim]:
        """Its own, and those of other rules about the terms that it derived facts about."""
        own = self.claims.get(subject, [])
        if subject.name not in self.fired:
            return own
        if self.has_unions and not own:
            # What a rule says of normal forms shows only in what is claimed later.
            return self.expressions
        users = [user for user in self.stock.book.readers_of(subject) if user is not subject]
        theirs = [claim for user in users for claim in self.claims.get(user, ()) if claim.left != claim.right]
        if not self.stock.book.is_about_terms(subject):
            return own + theirs
        matched = self.matches.get(subject, set())
        return own + (
            [claim for claim in theirs if claim.left in matched]
            or [claim for claim in theirs if not matched.isdisjoint(self.parts(claim))]
        )

    def _blame(self, found: Counterexample, subject: Clause) -> None:
        claim, book = found.claim, self.stock.book
        claim = claim._replace(left=self.meanings.original.get(claim.left, claim.left))
        maker = self.clauses[claim.rule]
        suspects = [
            item
            for item in self.tester.suppliers(maker)
            if not self.matches.get(item, set()).isdisjoint(self.parts(claim))
        ]
        # A rule that matches no op only carries out what another has found.
        culprit = maker
        if not any(map(book.is_node, maker.reads)) or book.is_packaged(maker) > book.is_packaged(subject):
            culprit = min(
                (item for item in suspects if item.ruleset != "analysis" or not book.is_packaged(item)),
                key=lambda item: (
                    book.is_packaged(item),
                    claim.left not in self.matches[item],
                    not any(map(book.is_node, item.reads)),
                ),
                default=maker,
            )
        evidence = self.tester.evidence[culprit]
        if evidence.counterexample is None or found.size < evidence.counterexample.size:
            evidence.counterexample = found
            evidence.suspects = [item for item in (maker, *suspects) if item is not culprit]
        if culprit is not subject:
            self.tester.evidence[subject].suspects.append(culprit)


def _spread[T](items: Sequence[T], count: int) -> Sequence[T]:
    return items if len(items) <= count else [items[at * len(items) // count] for at in range(count)]
