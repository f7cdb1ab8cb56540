"""Finds switches that only pay together, because several classes share the new class that they need.

Local search switches one class at a time, so it misses them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import cast

from eqsat_opt.egraph.extraction import Choice, Problem, computable, cost_of, extract, in_use, is_in_time
from eqsat_opt.egraph.options import LEAF, Option, Options
from eqsat_opt.egraph.polishing import polished
from eqsat_opt.egraph.terms import ClassId

_DEPTH = 3
"""How many new classes may lie between a class in use and the one that it shares, counting that one."""
_MOST_TRIED = 3

type _Graph = dict[ClassId, list[Option]]


def with_shared_class(problem: Problem, choice: Choice, deadline: float) -> Choice:
    """A choice that costs less, or else `choice`. It pays for a promising class, and sees who switches."""
    graph = computable(problem)
    leaves = {owner for owner, options in graph.items() if options == [LEAF]}
    gains = _Estimate(problem, graph, choice).gains()
    for shared in sorted(gains, key=lambda shared: -_total(gains[shared]))[:_MOST_TRIED]:
        # The shared class must not be computed from those who are to switch to it.
        at_hand = dict.fromkeys((choice.keys() - gains[shared].keys()) | leaves, -1)
        without = cast(Options, graph | {owner: [] for owner in gains[shared]})
        way = extract(Problem(without, at_hand, {shared: 0}, {}), deadline)
        if way is None:
            continue
        paid = {owner: option for owner, option in way.items() if owner not in choice}
        start = choice | paid
        for owner in graph:
            if owner not in start:
                start[owner] = next(
                    item for item in graph[owner] if all(child in start for child in item.children)
                )
        narrowed = graph | {owner: [option] for owner, option in paid.items()}
        found = in_use(polished(narrowed, start, [*problem.roots, shared], deadline), problem.roots)
        if cost_of(found) < cost_of(choice) and is_in_time(problem, found):
            return found
    return choice


def _total(gains: dict[ClassId, float]) -> float:
    """Those that would lose need not switch, but the best two must."""
    first, second, *others = sorted(gains.values(), reverse=True)
    return first + second + sum(gain for gain in others if gain > 0)


class _Estimate:
    """Each new class costs its share among the classes in use that could come to need it."""

    def __init__(self, problem: Problem, graph: _Graph, choice: Choice) -> None:
        self.problem = problem
        self.graph = graph
        self.choice = choice
        self.sharers: dict[ClassId, set[ClassId]] = defaultdict(set)
        for owner in choice:
            for unused in self._unused_below(owner):
                self.sharers[unused].add(owner)

    def gains(self) -> dict[ClassId, dict[ClassId, float]]:
        """For each new class, those that might switch to share it, and what each would save."""
        gains: dict[ClassId, dict[ClassId, float]] = defaultdict(dict)
        for owner, saving in self._savings().items():
            for option in self.graph[owner]:
                cost, shared = self._share(option, (owner,))
                for new in shared if cost < math.inf else ():
                    gains[new][owner] = max(saving - cost, gains[new].get(owner, -math.inf))
        return {new: each for new, each in gains.items() if len(each) > 1 and _total(each) > 0}

    def _unused_below(self, owner: ClassId) -> Iterator[ClassId]:
        level = {owner}
        for _ in range(_DEPTH):
            level = {child for item in level for option in self.graph[item] for child in option.children}
            level -= self.choice.keys()
            yield from level

    def _savings(self) -> dict[ClassId, float]:
        """What each class in use costs, with its share of the classes below it."""
        uses = Counter(child for option in self.choice.values() for child in option.children)
        savings: dict[ClassId, float] = {}
        for owner, option in self.choice.items():
            below = (child for child in option.children if child not in self.problem.roots)
            savings[owner] = option.cost + sum(savings[child] / uses[child] for child in below)
        return savings

    def _share(self, option: Option, path: tuple[ClassId, ...]) -> tuple[float, list[ClassId]]:
        """What the option would add, and the first shared classes on its way."""
        total, shared = float(option.cost), list[ClassId]()
        for child in option.children:
            if child in path:
                return math.inf, []
            if child not in self.choice:
                count = len(self.sharers[child])
                if count > 1:
                    cost, below = self._whole_cost(child, _DEPTH - len(path)) / count, [child]
                else:
                    ways = self.graph[child] if len(path) < _DEPTH else ()
                    cost, below = min(
                        (self._share(way, (*path, child)) for way in ways), default=(math.inf, [])
                    )
                total, shared = total + cost, shared + below
        return total, shared

    def _whole_cost(self, owner: ClassId, depth: int) -> float:
        if owner in self.choice or depth < 0:
            return 0
        return min(
            option.cost + sum(self._whole_cost(child, depth - 1) for child in option.children)
            for option in self.graph[owner]
        )
