"""Chooses all the strategies at once, as an integer linear program that HiGHS solves.

Each task has a binary variable for each strategy. Each use of a value is a unit of flow through the graph
of its shardings, from the one that it is made in to the one that is needed. A step is paid for once, however
many uses flow through it. The relaxation of this model is nearly always integral.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eqsat_opt.sharding.linear import LinearProgram, Solver
from eqsat_opt.sharding.problem import Choice, End, Problem, Task, Tensor
from eqsat_opt.sharding.routes import Floats, Indices
from eqsat_opt.sharding.ties import Link, Links, tied_to_fit

_FEW_FLOWS = 20_000
MOST_FLOWS = 36_000
"""Beyond this many variables, repeated tasks share their decisions."""
_FEW_VARIABLES = 5_000
_ACCEPTED_GAP = 0.002
"""For models with more than a few variables."""
TOLERANCE = 1e-6
_TYPICAL = 1e6
"""Costs are scaled so that a plan comes to about this, which suits the solver's tolerances."""


class Solution(NamedTuple):
    choice: Choice | None
    """None if there is none, or none was found in time."""
    bound: float
    """No choice in the model costs less. It is infinite if there is no choice."""
    decisions: int


def is_small(problem: Problem) -> bool:
    """Whether the whole model takes only a few seconds."""
    return _flow_count(tied_to_fit(problem, lambda _: True)[1]) <= _FEW_FLOWS


def cheapest(
    problem: Problem, known_cost: float, memory: float, deadline: float, effort: int = 1
) -> Solution:
    """`known_cost` is that of some choice, even one that takes too much `memory`.

    The model may be `effort` times as large as usual.
    """
    model = Model(problem, known_cost if math.isinf(memory) else math.inf, effort * MOST_FLOWS)
    model.add_flows()
    if math.isfinite(memory):
        model.add_memory(memory, memory)
    return model.solve(scale_for(known_cost), deadline)


def scale_for(known_cost: float) -> float:
    return _TYPICAL / known_cost if 0 < known_cost < math.inf else 1.0


def smallest(problem: Problem, known_memory: float, deadline: float) -> Solution:
    """The choice with the least peak memory."""
    model = Model(problem, math.inf, MOST_FLOWS)
    model.add_flows(_may_fail)
    model.program.costs = [np.zeros_like(costs) for costs in model.program.costs]
    model.add_memory(known_memory, None)
    return model.solve(1.0, deadline)


class Model:
    def __init__(self, problem: Problem, ceiling: float, most_flows: int) -> None:
        """No strategy or step that costs more than `ceiling` can be part of the cheapest choice."""
        self.problem = problem
        self.program = LinearProgram(ceiling * (1 + 1e-9))
        self.tied, self.links = tied_to_fit(problem, lambda links: _flow_count(links) <= most_flows)
        totals: dict[Task, Floats] = {}
        for task, first in self.tied.items():
            totals[first] = totals.get(first, 0) + task.costs
        self.picks = {task: self.program.columns(costs) for task, costs in totals.items()}
        self.pick_count = self.program.column_count
        for columns in self.picks.values():
            self.program.add(self.program.rows(1, 1, 1)[0], columns, 1)

    def add_flows(self, is_wanted: Callable[[Link, Tensor], bool] | None = None) -> None:
        for link, tensors in self.links.items():
            if is_wanted is None or is_wanted(link, tensors[0]):
                self._add_link(link, tensors)

    def add_memory(self, unit: float, cap: float | None) -> None:
        """What is held at each position is what was held before, plus what is born, less what has died."""
        count = max(tensor.dies for tensor in self.problem.producers) + 1
        held = self.program.columns(np.zeros(count), math.inf if cap is None else cap / unit)
        rows = np.append(self.program.rows(count, 0, 0), -1)
        self.program.add(rows[:-1], held, -1)
        self.program.add(rows[1:-1], held[:-1], 1)
        if cap is None:
            below = self.program.rows(count, 0)
            self.program.add(below, self.program.columns(np.array([unit]), math.inf)[0], 1)
            self.program.add(below, held, -1)

        def hold(columns: Indices, sizes: Floats, start: int, end: int) -> None:
            self.program.add(rows[start], columns, sizes / unit)
            if end + 1 < count:
                self.program.add(rows[end + 1], columns, -sizes / unit)

        for (producer, users), tensors in self.links.items():
            sizes, made = tensors[0].routes.held, producer.made
            copies = self.program.columns(np.zeros(len(sizes) if users else 0))
            for user in users:
                needs = self.program.rows(len(sizes), 0)
                self.program.add(needs, copies, 1)
                self.program.add(needs[made], self.picks[producer.task], 1)
                self.program.add(needs[user.needed], self.picks[user.task], -1)
            for tensor in tensors:
                hold(self.picks[producer.task], sizes[made], tensor.born, tensor.dies)
                if users:
                    hold(copies, sizes, tensor.first_use, tensor.last_use)

    def solve(self, scale: float, deadline: float) -> Solution:
        solver = Solver(self.program, self.pick_count, scale, deadline)
        values, bound = solver.run()
        if values is None:
            bound = math.inf if solver.is_infeasible else 0.0
        elif np.abs(values - values.round())[: self.pick_count].max() > TOLERANCE:
            values, bound = self._made_whole(solver, values, bound)
        return Solution(None if values is None else self.choice(values), bound / scale, len(self.picks))

    def _made_whole(self, solver: Solver, relaxed: Floats, bound: float) -> tuple[Floats | None, float]:
        """First among the strategies that the relaxation uses, and among all only if that falls short."""
        gap = _ACCEPTED_GAP if self.program.column_count > _FEW_VARIABLES else 0.0
        solver.make_picks_whole(gap)
        solver.allow(relaxed[: self.pick_count] > TOLERANCE)
        values, cost = solver.run()
        if cost <= bound * (1 + gap) + 1e-9:
            return values, bound
        solver.allow()
        better, least = solver.run(start=values)
        return better if least < cost else values, max(bound, solver.bound)

    def choice(self, values: Floats) -> Choice:
        numbers = {task: int(np.argmax(values[columns])) for task, columns in self.picks.items()}
        return {task: numbers[first] for task, first in self.tied.items()}

    def _add_link(self, link: Link, tensors: list[Tensor]) -> None:
        producer, users = link
        routes, runs = tensors[0].routes, sum(tensor.runs for tensor in tensors)
        edges = [_edges(link, user, tensors[0]) for user in users]
        edges = [items[runs * routes.costs[items] <= self.program.ceiling] for items in edges]
        paid = np.zeros(len(routes.costs), np.intp)
        if len(users) > 1:
            shared = np.unique(np.concatenate(edges))
            paid[shared] = self.program.columns(runs * routes.costs[shared])
        for user, items in zip(users, edges, strict=True):
            flows = self.program.columns(runs * routes.costs[items] * (len(users) == 1))
            balance = self.program.rows(len(routes.shardings), 0, 0)
            self.program.add(balance[producer.made], self.picks[producer.task], 1)
            self.program.add(balance[user.needed], self.picks[user.task], -1)
            self.program.add(balance[routes.heads[items]], flows, 1)
            self.program.add(balance[routes.tails[items]], flows, -1)
            if len(users) > 1:
                is_dear = routes.costs[items] > 1e-2
                covered = self.program.rows(int(is_dear.sum()), 0)
                self.program.add(covered, paid[items[is_dear]], 1)
                self.program.add(covered, flows[is_dear], -1)


def _edges(link: Link, user: End, tensor: Tensor) -> Indices:
    return tensor.routes.useful_edges(frozenset(link.producer.made.tolist()), frozenset(user.needed.tolist()))


def _flow_count(links: Links) -> int:
    return sum(len(_edges(link, use, tensors[0])) for link, tensors in links.items() for use in link.users)


def _may_fail(link: Link, tensor: Tensor) -> bool:
    """Whether some sharding that the value is needed in cannot be reached from some that it is made in."""
    distances = tensor.routes.distance[link.producer.made]
    return any(np.isinf(distances[:, user.needed]).any() for user in link.users)
