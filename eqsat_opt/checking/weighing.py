"""Tries the claims of one record, and credits each finding to the rules that it rests on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from eqsat_opt.checking.evaluation import Evaluator, NoMeaning
from eqsat_opt.checking.findings import Counterexample, Finding, Holds
from eqsat_opt.checking.firing import Firing
from eqsat_opt.checking.inquiry import FEW_PROGRAMS, Inquiry
from eqsat_opt.checking.judging import Judge
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.egraph.claims import Claim, Record
from eqsat_opt.egraph.terms import Term


class Weighing:
    def __init__(self, inquiry: Inquiry, firing: Firing, record: Record, is_fast_math: bool) -> None:
        self.inquiry, self.book = inquiry, inquiry.book
        self.firing = firing
        self.fired = record.fired
        self.matches = {firing.clauses[number]: set(terms) for number, terms in record.matches.items()}
        self.claims: dict[Clause, list[Claim]] = defaultdict(list)
        for claim in record.claims:
            if claim.left != claim.right or self.book.sort_of(claim.left) != "Expr":
                self.claims[firing.clauses[claim.rule]].append(claim)
        evaluator = Evaluator(inquiry.stock, record.types)
        self.meanings = inquiry.definitions.meanings(self.claims, evaluator)
        self.judge = Judge(evaluator, is_fast_math, draw_count=4 if inquiry.effort < 100 else 8)
        self.findings: dict[Claim, Finding | str] = {}
        """A text says why the claim could not be tried."""
        self.parts = cache(lambda claim: set(inquiry.stock.nodes_in((claim.left, claim.right))))

    def weigh(self, subjects: Iterable[Clause]) -> None:
        for subject in sorted(subjects, key=lambda clause: not self.book.is_rewrite(clause)):
            evidence = self.inquiry.evidence[subject]
            for claim in self._chosen(subject):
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

    def matched_by(self, subject: Clause) -> set[Term]:
        return {claim.left for claim in self.claims.get(subject, ())}.union(self.matches.get(subject, ()))

    def _chosen(self, subject: Clause) -> Iterable[Claim]:
        """The claims that cost nothing more or are favoured, and then others up to the rule's share."""
        claims, share = self._claims_of(subject), self.inquiry.share(subject, self.judge.is_fast_math)
        # The claims of other rules are not all this one's doing, so it takes more of them.
        limit = share * (2 if subject.unions or share < FEW_PROGRAMS else 5)
        favoured = self.inquiry.favoured if subject.unions else ()
        sure = [claim for claim in claims if claim in self.findings or claim.left in favoured]
        return dict.fromkeys([*sure, *_spread(claims, limit - len(sure))])

    def _claims_of(self, subject: Clause) -> list[Claim]:
        """Its own, and those of other rules about the terms that it derived facts about."""
        own = self.claims.get(subject, [])
        if subject.name not in self.fired:
            return own
        if self.firing.unites_expressions and not own:
            # What a rule says of normal forms shows only in what is claimed later.
            return [claim for claims in self.claims.values() for claim in claims]
        users = [user for user in self.book.readers_of(subject) if user is not subject]
        theirs = [claim for user in users for claim in self.claims.get(user, ()) if claim.left != claim.right]
        if not self.book.is_about_terms(subject):
            return own + theirs
        matched = self.matches.get(subject, set())
        near = [claim for claim in theirs if claim.left in matched]
        return own + (near or [claim for claim in theirs if not matched.isdisjoint(self.parts(claim))])

    def _finding(self, claim: Claim) -> Finding | str:
        try:
            if self.book.sort_of(claim.left) == "Expr":
                return self.inquiry.points.judge(claim)
            clause = self.firing.clauses[claim.rule]
            named = self.inquiry.generator(clause, self.judge.is_fast_math).dice.named
            return self.judge.judge(self.meanings.applied(claim), named, self.inquiry.suggester(clause))
        except NoMeaning as obstacle:
            return str(obstacle)

    def _blame(self, found: Counterexample, subject: Clause) -> None:
        claim = found.claim._replace(left=self.meanings.original.get(found.claim.left, found.claim.left))
        maker, parts = self.firing.clauses[claim.rule], self.parts(claim)
        helpers = self.inquiry.helpers_of(maker)
        suspects = [item for item in helpers if not parts.isdisjoint(self.matches.get(item, ()))]
        culprit = maker
        # A rule that matches no op only carries out what another has found.
        is_packaged = self.book.is_packaged
        if not self.book.matches_ops(maker) or (is_packaged(maker) and not is_packaged(subject)):
            culprit = self._likeliest(suspects, claim) or maker
        evidence = self.inquiry.evidence[culprit]
        if evidence.counterexample is None or found.size < evidence.counterexample.size:
            evidence.counterexample = found
            evidence.suspects = [item for item in (maker, *suspects) if item is not culprit]
        if culprit is not subject:
            self.inquiry.evidence[subject].suspects.append(culprit)

    def _likeliest(self, suspects: Sequence[Clause], claim: Claim) -> Clause | None:
        """A user's rule before a packaged one, and one about the claim's own op before one about a part."""
        book = self.book

        def innocence(clause: Clause) -> tuple[bool, ...]:
            return (
                book.is_packaged(clause),
                claim.left not in self.matches[clause],
                not book.matches_ops(clause),
            )

        open_to_doubt = (
            item for item in suspects if item.ruleset != "analysis" or not book.is_packaged(item)
        )
        return min(open_to_doubt, key=innocence, default=None)


def _spread[T](items: Sequence[T], count: int) -> Sequence[T]:
    return items if len(items) <= count else [items[at * len(items) // count] for at in range(count)]
