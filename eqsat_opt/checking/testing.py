"""Generates programs for rules in waves, fires the rules on them, and has what they claim weighed."""

from collections.abc import Mapping, Sequence

from eqsat_opt.checking.evaluation import MISFIT
from eqsat_opt.checking.firing import Firing
from eqsat_opt.checking.inquiry import FEW_PROGRAMS, Inquiry
from eqsat_opt.checking.programs import Program
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.weighing import Weighing
from eqsat_opt.egraph.supervisor import EgglogError, Overrun, Supervisor
from eqsat_opt.egraph.terms import Term

_PILOT = 16
"""Most false rules fail on so many small programs, and then need no more."""
_ATTEMPTS, _ATTEMPTS_IN_A_RETRY = 8, 3
"""For each program that is wanted."""
_RETRY, _LAST_RETRY = 4, 12
"""How many times its share of programs a rule gets whose evidence is thin."""

type _Programs = Mapping[Clause, Sequence[Program]]


class Tester:
    def __init__(self, supervisor: Supervisor, inquiry: Inquiry, is_fast_math: bool) -> None:
        self.supervisor = supervisor
        self.inquiry, self.book = inquiry, inquiry.book
        self.is_fast_math = is_fast_math

    def test(self, clauses: Sequence[Clause]) -> None:
        evidence = self.inquiry.evidence
        shares = {clause: self._share(clause) for clause in clauses if self._applies(clause)}
        has_pilot = self.inquiry.effort > 2 * _PILOT
        first = {clause: min(share, _PILOT) if has_pilot else share for clause, share in shares.items()}
        self._fire(self._with_suggestions(self._programs(first)))
        self._fire(self._programs({clause: shares[clause] - first[clause] for clause in shares}))

        def is_thin(clause: Clause) -> bool:
            # A rule whose new ops seldom fit may be false where they do, as with equal extents.
            seldom_fits = has_pilot and 2 * evidence[clause].obstacles[MISFIT] > evidence[clause].held
            return seldom_fits or _RETRY * evidence[clause].held < shares[clause]

        thin = list(filter(is_thin, shares))
        self._fire(self._programs({clause: _RETRY * shares[clause] for clause in thin}, _ATTEMPTS_IN_A_RETRY))
        if not has_pilot:
            unmet = [clause for clause in thin if not evidence[clause].held and self.book.is_rewrite(clause)]
            counts = {clause: _LAST_RETRY * shares[clause] for clause in unmet}
            self._fire(self._programs(counts, _ATTEMPTS_IN_A_RETRY))

    def _applies(self, clause: Clause) -> bool:
        """An exact rule is tried with --fast-math too, if it works together with a rule that needs that."""
        if not self.is_fast_math:
            return not clause.is_fast_math
        served = [clause] if clause.unions else self.book.users([clause])
        return any(item.is_fast_math for item in self.book.suppliers(served))

    def _share(self, clause: Clause) -> int:
        """A rule that is proved needs programs only for shapes, and to see that it fires."""
        share, proof = self.inquiry.share(clause, self.is_fast_math), self.inquiry.proofs.get(clause)
        return max(share // 3, min(share, FEW_PROGRAMS)) if proof and proof.is_complete else share

    def _programs(self, counts: Mapping[Clause, int], attempts: int = _ATTEMPTS) -> _Programs:
        return {
            clause: self.inquiry.generator(clause, self.is_fast_math).programs(count, attempts * count)
            for clause, count in counts.items()
            if not self.inquiry.evidence[clause].is_settled
        }

    def _with_suggestions(self, programs: _Programs) -> _Programs:
        """z3's programs join the first ones. Their claims are always tried, as are those of the smallest."""
        joined = {}
        for clause, some in programs.items():
            suggested = self.inquiry.proofs[clause].programs if clause in self.inquiry.proofs else []
            self.inquiry.favoured.update(*some[:2], *suggested)
            joined[clause] = [*some, *suggested]
        return joined

    def _fire(self, programs: _Programs) -> None:
        """A rule that breaks the run is singled out, so that the others still get their evidence."""
        subjects = list(programs)
        try:
            if any(programs.values()):
                self._weigh(subjects, [program for some in programs.values() for program in some])
        except (EgglogError, Overrun) as error:
            if len(subjects) > 1:
                for half in (subjects[::2], subjects[1::2]):
                    self._fire({clause: programs[clause] for clause in half})
                return
            problem = (
                "they did not end" if isinstance(error, Overrun) else str(error).splitlines()[-1].strip()
            )
            obstacles = self.inquiry.evidence[subjects[0]].obstacles
            obstacles[f"the rules failed on its samples: {problem}"] += self.inquiry.effort

    def _weigh(self, subjects: Sequence[Clause], programs: Sequence[Program]) -> None:
        inquiry = self.inquiry
        firing = Firing(self.supervisor, inquiry.stock, self._taking_part(subjects), programs)
        matched: dict[Clause, set[Term]] = {subject: set() for subject in subjects}
        for record in firing.records(inquiry.points.may_hold, bool(inquiry.definitions.clauses)):
            weighing = Weighing(inquiry, firing, record, self.is_fast_math)
            weighing.weigh(subjects)
            for subject in subjects:
                matched[subject] |= weighing.matched_by(subject)
        for subject in subjects:
            inquiry.generator(subject, self.is_fast_math).note_matches(matched[subject])

    def _taking_part(self, subjects: Sequence[Clause]) -> list[Clause]:
        """The subjects, the rules that use their facts, and all whose facts those need."""
        book = self.book
        clauses = book.suppliers([*book.users(subjects), *self.inquiry.definitions.clauses])
        if any(map(book.uses_normal_forms, clauses)):
            affine = [item for item in book.clauses if any(union.sort == "Expr" for union in item.unions)]
            clauses = book.suppliers([*clauses, *affine])
        kept = {item for item in clauses if self.is_fast_math or not item.is_fast_math}
        return [item for item in book.clauses if item in kept]
