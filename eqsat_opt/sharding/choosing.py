"""Extraction for shardings: the greedy choice, improved by the ILP, within the cap on memory."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from eqsat_opt.egraph.limits import Extract
from eqsat_opt.ir.location import Error, Location
from eqsat_opt.sharding import ilp
from eqsat_opt.sharding.greedy import greedy_choice
from eqsat_opt.sharding.grouping import grouped, ungrouped
from eqsat_opt.sharding.problem import Choice, Problem
from eqsat_opt.sharding.shardings import Unsupported
from eqsat_opt.sharding.shortlist import Shortlist
from eqsat_opt.sharding.ties import tied_to_fit

_FEW_TASKS = 40
_SHORTLIST = 8
_SHORTLIST_UNDER_CAP = 3
"""A cap makes the ILP much harder."""
_MOST_LINKS = 700
"""Beyond this many values, repeated tasks share one shortlist."""
_EFFORT_WITHOUT_CAP = 3
_LEAST_SECONDS_TO_FIT = 5
"""A plan that breaks the cap cannot be written, so the search for one that fits may pass the deadline."""


@dataclass
class Outcome:
    choice: Choice
    cost: float
    peak_memory: float
    method: str
    decisions: int
    gap: float | None = None
    """The share of the cost by which a choice in the last ILP's model may be cheaper."""


def choose(tasks: Problem, extract: Extract, memory: float, deadline: float, where: Location) -> Outcome:
    """The greedy choice knows nothing of memory, so a cap that it breaks calls for the ILP in any case."""
    problem = grouped(tasks)
    best = _outcome(problem, greedy_choice(problem), "greedy", len(problem.tasks))
    if problem.producers and (extract != "greedy" or math.isinf(best.cost)):
        is_small = ilp.is_small(problem)
        if not is_small:
            best = _among_shortlist(problem, [best], math.inf, deadline)
        if is_small or extract == "ilp" or math.isinf(best.cost):
            solution = ilp.cheapest(problem, best.cost, math.inf, deadline, _EFFORT_WITHOUT_CAP)
            best = _improved(problem, best, solution, "ilp")
    if math.isinf(best.cost):
        raise Unsupported("no ops and collectives lead from some of its annotations to the others", where)
    if best.peak_memory > memory:
        extended = max(deadline, time.monotonic() + _LEAST_SECONDS_TO_FIT)
        least = _smallest(problem, best, memory, extended, where)
        best = _among_shortlist(problem, [best, least], memory, deadline)
        if len(problem.tasks) <= _FEW_TASKS or extract == "ilp":
            best = _improved(problem, best, ilp.cheapest(problem, best.cost, memory, deadline), "ilp", memory)
    best.choice = ungrouped(best.choice)
    return best


def _outcome(problem: Problem, choice: Choice, method: str, decisions: int) -> Outcome:
    return Outcome(choice, problem.cost(choice), problem.peak_memory(choice), method, decisions)


def _improved(
    problem: Problem, known: Outcome, solution: ilp.Solution, method: str, memory: float = math.inf
) -> Outcome:
    if solution.choice is None:
        return known
    found = _outcome(problem, solution.choice, method, solution.decisions)
    best = found if found.cost <= known.cost * (1 + 1e-9) and found.peak_memory <= memory else known
    best.gap = max(0.0, 1 - solution.bound / best.cost) if best.cost else 0.0
    return best


def _among_shortlist(problem: Problem, known: Sequence[Outcome], memory: float, deadline: float) -> Outcome:
    """The first of the known outcomes is the cheapest, and the last fits in memory."""
    tied, links = tied_to_fit(problem, lambda links: len(links) <= _MOST_LINKS)
    count = _SHORTLIST if math.isinf(memory) else _SHORTLIST_UNDER_CAP
    shortlist = Shortlist(tied, links, ceiling=min(10 * known[0].cost, 1e18))
    guess = shortlist.search(deadline)
    narrowed = shortlist.narrowed(count, [item.choice for item in known])
    solution = ilp.cheapest(narrowed, known[0].cost, memory, deadline)
    choice = solution.choice and ungrouped(solution.choice)
    fallback = _outcome(problem, guess, "message passing", len(set(tied.values())))
    if fallback.cost >= known[-1].cost or fallback.peak_memory > memory:
        fallback = known[-1]
    return _improved(problem, fallback, solution._replace(choice=choice), "ilp on a shortlist", memory)


def _smallest(problem: Problem, known: Outcome, memory: float, deadline: float, where: Location) -> Outcome:
    """The choice that needs the least memory, if that is within the cap."""
    solution = ilp.smallest(problem, known.peak_memory, deadline)
    choice = min(filter(None, (solution.choice, known.choice)), key=problem.peak_memory)
    best = _outcome(problem, choice, "least memory", solution.decisions)
    if best.peak_memory > memory:
        claim = "the least that a plan needs" if time.monotonic() < deadline else "the least found in time"
        least = math.ceil(best.peak_memory)
        raise Error(f"no plan fits in {memory:.0f} bytes a device; {claim} is {least} bytes", where)
    return best
