"""Improves a choice of nodes with an integer linear program that HiGHS solves.

One program over a large cyclic e-graph loses to local search. So a large block is taken a window at a time:
a stretch of the classes in use is chosen anew, while those before and after it stay as they are.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

import highspy
import numpy as np

from eqsat_opt.egraph.costs import finite_costs
from eqsat_opt.egraph.extraction import Choice, Problem, children_first, cost_of, in_use, ready_positions
from eqsat_opt.egraph.highs import new_solver, run_alone
from eqsat_opt.egraph.options import LEAF, Option
from eqsat_opt.egraph.terms import ClassId

_MOST_OPTIONS = 1200
_WINDOW = 48
"""How many classes in use a window has, where the whole block has too many options."""
_MOST_BRANCHES = 300
"""A limit on work and not on time, so that the result is repeatable."""
_LARGEST_COST = 1e9
"""Costs are scaled to stay below this, which suits the solver's tolerances."""

type _Graph = dict[ClassId, list[Option]]


def improved(problem: Problem, choice: Choice, is_small: bool, deadline: float) -> Choice:
    """A choice that costs less, or else `choice` itself."""
    width = len(choice) if is_small else _WINDOW
    layout, start = _Layout(problem, choice), 0
    while time.monotonic() < deadline:
        window = layout.order[start : start + width]
        better = _solved(layout, window, start, deadline)
        if better and cost_of(candidate := in_use(choice | better, problem.roots)) < cost_of(choice):
            choice, layout = candidate, _Layout(problem, candidate)
        if is_small or start + width >= len(layout.order):
            break
        start += width // 2
    return choice


class _Layout:
    """The classes in use, children first and otherwise as the input has them."""

    def __init__(self, problem: Problem, choice: Choice) -> None:
        self.problem = problem
        self.choice = choice
        given = sorted(choice.keys() & problem.inputs, key=lambda owner: (problem.inputs[owner][1], owner))
        ordered = children_first(choice, [*given, *problem.roots], set())
        # What needs nothing comes first, so that every window may use it.
        self.order = sorted(ordered, key=lambda owner: bool(choice[owner].children))
        self.places = {owner: place for place, owner in enumerate(self.order)}
        self.ready = ready_positions(problem, choice)
        self.users: dict[ClassId, list[ClassId]] = defaultdict(list)
        self.due: dict[ClassId, float] = defaultdict(lambda: math.inf, problem.roots)
        """The position of the op that cannot do without the class."""
        for owner in reversed(self.order):
            for child in choice[owner].children:
                self.users[child].append(owner)
                self.due[child] = min(self.due[child], self.due[owner])


def _solved(layout: _Layout, window: list[ClassId], start: int, deadline: float) -> Choice | None:
    end = start + len(window)
    graph = _graph(layout, window, end)
    if all(len(graph[owner]) == 1 for owner in window):
        return None
    roots = [
        owner
        for owner in window
        if owner in layout.problem.roots or any(layout.places[user] >= end for user in layout.users[owner])
    ]
    model = _Model(graph, roots)
    model.forbid_cycles()
    model.keep_in_time(layout, roots)
    return model.solve(layout.choice, deadline)


def _graph(layout: _Layout, window: list[ClassId], end: int) -> _Graph:
    """The options of the window's classes, and of the unused classes nearest to them."""
    ceiling = sum(layout.choice[owner].cost for owner in window)
    graph: _Graph = {}
    queue, count = list(window), 0
    seen = set(window)
    for owner in queue:
        if count > _MOST_OPTIONS and owner not in layout.choice:
            break
        graph[owner] = [
            option
            for option in layout.problem.options_of(owner)
            if option.cost <= ceiling
            and all(child != owner and layout.places.get(child, -1) < end for child in option.children)
        ]
        count += len(graph[owner])
        for child in (child for option in graph[owner] for child in option.children):
            if child not in seen and child not in layout.choice:
                seen.add(child)
                queue.append(child)
    beyond = seen - graph.keys()
    return {
        owner: [option for option in options if beyond.isdisjoint(option.children)]
        for owner, options in graph.items()
    }


class _Model:
    """A binary variable for each option. A child that is not in the graph is there already, at no cost."""

    def __init__(self, graph: _Graph, roots: list[ClassId]) -> None:
        self.options = [(owner, option) for owner, options in graph.items() for option in options]
        self.picks: dict[ClassId, list[int]] = {owner: [] for owner in graph}
        self.edges: dict[tuple[ClassId, ClassId], list[int]] = defaultdict(list)
        """The options of a class that need a child."""
        for column, (owner, option) in enumerate(self.options):
            self.picks[owner].append(column)
            for child in option.children:
                self.edges[owner, child].append(column)
        self.solver = new_solver(mip_rel_gap=0.0, mip_max_nodes=_MOST_BRANCHES)
        costs = np.array(finite_costs([option.cost for _, option in self.options]), float)
        columns = np.arange(len(costs), dtype=np.int32)
        self.solver.addVars(len(costs), np.zeros(len(costs)), np.ones(len(costs)))
        self.solver.changeColsCost(len(costs), columns, costs / max(1.0, costs.max() / _LARGEST_COST))
        self.solver.changeColsIntegrality(len(costs), columns, np.ones(len(costs), np.uint8))
        for owner, picks in self.picks.items():
            self._require(dict.fromkeys(picks, 1), owner in roots, 1)
        for (_, child), needing in self.edges.items():
            if child in graph:
                self._require(dict.fromkeys(self.picks[child], 1) | dict.fromkeys(needing, -1), 0)

    def forbid_cycles(self) -> None:
        """Each class that could lie on a cycle gets a level, above those of its children."""
        for members in _cyclic_components(list(self.picks), self.edges):
            size = len(members)
            levels = {owner: self._variable(0, size - 1) for owner in members}
            for (owner, child), needing in self.edges.items():
                if owner in levels and child in levels:
                    self._require(
                        {levels[owner]: 1, levels[child]: -1} | dict.fromkeys(needing, -size), 1 - size
                    )
            self._require_a_way_in(members)
        # Levels say little about fractions, so the commonest cycles are also ruled out by name.
        conversions = [
            (owner, option.children[0]) for owner, option in self.options if len(option.children) == 1
        ]
        for members in _cyclic_components(list(self.picks), conversions):
            self._require_a_way_in(members)
        for owner, child in self.edges:
            if owner < child and (child, owner) in self.edges:
                self._require_a_way_in([owner, child])

    def _require_a_way_in(self, members: list[ClassId]) -> None:
        """If one of the classes is used, one of them is computed from none of them."""
        inside = set(members)
        ways = [
            at
            for owner in members
            for at in self.picks[owner]
            if inside.isdisjoint(self.options[at][1].children)
        ]
        for owner in members:
            row = dict.fromkeys(ways, 1)
            self._require(row | {at: row.get(at, 0) - 1 for at in self.picks[owner]}, 0)

    def keep_in_time(self, layout: _Layout, roots: list[ClassId]) -> None:
        """A root may not wait for a leaf that is defined after its first use."""
        fixed = {child: layout.ready[child] for _, child in self.edges if child not in self.picks}
        fixed |= {owner: layout.problem.leaves[owner] for owner, option in self.options if option is LEAF}
        last = max(fixed.values(), default=-1)
        if last < min((layout.due[owner] for owner in roots), default=math.inf):
            return
        ready = {
            owner: self._variable(fixed.get(owner, -1), layout.due[owner] - 1 if owner in roots else last)
            for owner in {**self.picks, **fixed}
        }
        for (owner, child), needing in self.edges.items():
            self._require({ready[owner]: 1, ready[child]: -1} | dict.fromkeys(needing, -last - 1), -last - 1)

    def solve(self, start: Choice, deadline: float) -> Choice | None:
        picked = np.array([start.get(owner) is option for owner, option in self.options], float)
        self.solver.setSolution(len(picked), np.arange(len(picked), dtype=np.int32), picked)
        self.solver.setOptionValue("time_limit", max(0.0, deadline - time.monotonic()))
        run_alone(self.solver)
        if self.solver.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return None
        values = self.solver.getSolution().col_value
        return dict(pair for pair, value in zip(self.options, values, strict=False) if value > 0.5)

    def _variable(self, lower: float, upper: float) -> int:
        self.solver.addVar(lower, upper)
        return self.solver.getNumCol() - 1

    def _require(self, terms: Mapping[int, float], lower: float, upper: float = math.inf) -> None:
        self.solver.addRow(
            lower, upper, len(terms), np.array([*terms], np.int32), np.array([*terms.values()], float)
        )


def _cyclic_components(
    owners: list[ClassId], edges: Iterable[tuple[ClassId, ClassId]]
) -> list[list[ClassId]]:
    """The strongly connected components of more than one class."""
    numbers = {owner: number for number, owner in enumerate(owners)}
    reach = [1 << number for number in range(len(owners))]
    pairs = [(numbers[owner], numbers[child]) for owner, child in edges if child in numbers]
    before = None
    while reach != before:
        before = list(reach)
        for owner, child in (*pairs, *reversed(pairs)):
            reach[owner] |= reach[child]
    # Two classes reach each other exactly if they reach the same classes.
    components: dict[int, list[ClassId]] = defaultdict(list)
    for owner, reached in zip(owners, reach, strict=True):
        components[reached].append(owner)
    return [members for members in components.values() if len(members) > 1]
