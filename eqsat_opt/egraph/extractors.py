"""The extractors that a user chooses among: local search alone, the ILP after it, or a Python function."""

import time
from dataclasses import dataclass

from eqsat_opt.egraph.extraction import Choice, Problem, extract, reachable
from eqsat_opt.egraph.gym import GymExtractor, choice_by
from eqsat_opt.egraph.limits import Extract
from eqsat_opt.egraph.sharing import with_shared_class

# These count options and not seconds, so that the result is repeatable.
_SMALL_FOR_AUTO, _BUDGET_FOR_AUTO, _SMALL_FOR_ILP = 400, 2000, 1000
_QUICK_TO_SOLVE = 100
"""With 350 options, the solver can take six seconds."""
_ILP_SHARE = 0.8
"""Of the time that is left when extraction starts. The rest is for local search in the later blocks."""


@dataclass
class Extractor:
    method: Extract | GymExtractor = "auto"
    ran_out_of_time: bool = False
    _ilp_deadline: float | None = None
    _ilp_seconds: float = 0.0
    _budget: int = _BUDGET_FOR_AUTO

    def choices(self, problem: Problem, deadline: float) -> list[Choice]:
        """The choices to weigh, of which the first wins a tie. The ILP takes no time from local search."""
        if callable(self.method):
            return choice_by(self.method, problem)
        now = time.monotonic()
        self._ilp_deadline = self._ilp_deadline or now + _ILP_SHARE * (deadline - now)
        greedy = extract(problem, deadline + self._ilp_seconds)
        self.ran_out_of_time |= time.monotonic() > deadline + self._ilp_seconds
        if greedy is None:
            return []
        if self.method == "greedy" or (self.method == "auto" and len(greedy) > _SMALL_FOR_AUTO):
            return [greedy]
        started = time.monotonic()
        better = self._improvements(problem, greedy, self._ilp_deadline)
        self._ilp_seconds += time.monotonic() - started
        return [greedy, *better]

    def _improvements(self, problem: Problem, greedy: Choice, deadline: float) -> list[Choice]:
        """`auto` starts the solver only where a cheap try has shown that local search is stuck."""
        options = reachable(problem)
        size = sum(map(len, options.values()))
        if size == len(options) or (self.method == "auto" and size > _SMALL_FOR_AUTO):
            return []
        start = with_shared_class(problem, greedy, deadline) if size <= _SMALL_FOR_AUTO else greedy
        found = [] if start is greedy else [start]
        if self.method == "ilp" or (found and size <= min(self._budget, _QUICK_TO_SOLVE)):
            from eqsat_opt.egraph.ilp import improved  # Importing the solver takes a quarter of a second.

            self._budget -= size
            solved = improved(problem, start, size <= _SMALL_FOR_ILP, deadline)
            found += [] if solved is start else [solved]
        self.ran_out_of_time |= time.monotonic() > deadline
        return found
