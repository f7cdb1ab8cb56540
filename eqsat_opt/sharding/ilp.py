"""Chooses all the strategies at once, as an integer linear program that HiGHS solves.

Each task has a binary variable for each strategy. Each use of a value is a unit of flow through the graph
of its shardings, from the one that it is made in to the one that is needed. A step is paid for once, however
many uses flow through it. The relaxation of this model is nearly always integral.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import highspy
import numpy as np

from eqsat_opt.egraph.highs import new_solver, run_alone
from eqsat_opt.sharding.problem import Choice, Problem, Task, Tensor
from eqsat_opt.sharding.routes import Floats, Indices
from eqsat_opt.sharding.ties import Link, Links, tied_to_fit

_FEW_FLOWS = 20_000
MOST_FLOWS = 36_000
"""Beyond this many variables, repeated tasks share their decisions."""
_FEW_VARIABLES = 5_000
_ACCEPTED_GAP = 0.002
"""For models with more than a few variables."""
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
    model.costs = [np.zeros_like(costs) for costs in model.costs]
    model.add_memory(known_memory, None)
    return model.solve(1.0, deadline)


class Model:
    def __init__(self, problem: Problem, ceiling: float, most_flows: int) -> None:
        """No strategy or step that costs more than `ceiling` can be part of the cheapest choice."""
        self.problem = problem
        self.ceiling = ceiling * (1 + 1e-9)
        self.tied, self.links = tied_to_fit(problem, lambda links: _flow_count(links) <= most_flows)
        self.costs: list[Floats] = []
        self.uppers: list[Floats] = []
        self.entries: list[tuple[Any, Any, Any]] = []
        self.row_bounds: list[tuple[Floats, Floats]] = []
        self.column_count = self.row_count = 0
        totals: dict[Task, Floats] = {}
        for task, first in self.tied.items():
            totals[first] = totals.get(first, 0) + task.costs
        self.picks = {task: self._columns(costs) for task, costs in totals.items()}
        self.pick_count = self.column_count
        for columns in self.picks.values():
            self._add(self._rows(1, 1, 1)[0], columns, 1)

    def add_flows(self, is_wanted: Callable[[Link, Tensor], bool] | None = None) -> None:
        for link, tensors in self.links.items():
            if is_wanted is None or is_wanted(link, tensors[0]):
                self._add_link(link, tensors)

    def add_memory(self, unit: float, cap: float | None) -> None:
        """What is held at each position is what was held before, plus what is born, less what has died."""
        count = max(tensor.dies for tensor in self.problem.producers) + 1
        held = self._columns(np.zeros(count), math.inf if cap is None else cap / unit)
        rows = np.append(self._rows(count, 0, 0), -1)
        self._add(rows[:-1], held, -1)
        self._add(rows[1:-1], held[:-1], 1)
        if cap is None:
            below = self._rows(count, 0, math.inf)
            self._add(below, self._columns(np.array([unit]), math.inf)[0], 1)
            self._add(below, held, -1)

        def hold(columns: Indices, sizes: Floats, start: int, end: int) -> None:
            self._add(rows[start], columns, sizes / unit)
            if end + 1 < count:
                self._add(rows[end + 1], columns, -sizes / unit)

        for (producer, slot, users), tensors in self.links.items():
            sizes, made = tensors[0].routes.held, producer.outputs[slot][1]
            copies = self._columns(np.zeros(len(sizes) if users else 0))
            for user, at in users:
                needs = self._rows(len(sizes), 0, math.inf)
                self._add(needs, copies, 1)
                self._add(needs[made], self.picks[producer], 1)
                self._add(needs[user.inputs[at][1]], self.picks[user], -1)
            for tensor in tensors:
                hold(self.picks[producer], sizes[made], tensor.born, tensor.dies)
                if users:
                    hold(copies, sizes, tensor.first_use, tensor.last_use)

    def solve(self, scale: float, deadline: float) -> Solution:
        """The relaxation comes first, then the strategies that it uses, and only then all of them."""
        solver = self.solver(scale)
        values, cost = run(solver, deadline)
        if values is None:
            is_infeasible = solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible
            return Solution(None, math.inf if is_infeasible else 0.0, len(self.picks))
        bound, picks = cost, np.arange(self.pick_count, dtype=np.int32)
        if np.abs(values[picks] - values[picks].round()).max() > 1e-6:
            gap = _ACCEPTED_GAP if self.column_count > _FEW_VARIABLES else 0.0
            solver.setOptionValue("mip_rel_gap", gap)
            solver.changeColsIntegrality(len(picks), picks, np.ones(len(picks), np.uint8))
            uppers = np.concatenate(self.uppers)[picks]
            solver.changeColsBounds(len(picks), picks, 0 * uppers, uppers * (values[picks] > 1e-6))
            values, cost = run(solver, deadline)
            if cost > bound * (1 + gap) + 1e-9:
                solver.changeColsBounds(len(picks), picks, 0 * uppers, uppers)
                if values is not None:
                    solver.setSolution(len(values), np.arange(len(values), dtype=np.int32), values)
                better, least = run(solver, deadline)
                values = better if least < cost else values
                is_infeasible = solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible
                bound = math.inf if is_infeasible else max(bound, solver.getInfo().mip_dual_bound)
        if values is None:
            return Solution(None, bound / scale, len(self.picks))
        return Solution(self.choice(values), bound / scale, len(self.picks))

    def choice(self, values: Floats) -> Choice:
        numbers = {task: int(np.argmax(values[columns])) for task, columns in self.picks.items()}
        return {task: numbers[first] for task, first in self.tied.items()}

    def _add_link(self, link: Link, tensors: list[Tensor]) -> None:
        producer, slot, users = link
        routes, runs = tensors[0].routes, sum(tensor.runs for tensor in tensors)
        edges = [_edges(link, user, tensors[0]) for user in users]
        edges = [items[runs * routes.costs[items] <= self.ceiling] for items in edges]
        paid = np.zeros(len(routes.costs), np.intp)
        if len(users) > 1:
            shared = np.unique(np.concatenate(edges))
            paid[shared] = self._columns(runs * routes.costs[shared])
        for (user, at), items in zip(users, edges, strict=True):
            flows = self._columns(runs * routes.costs[items] * (len(users) == 1))
            balance = self._rows(len(routes.shardings), 0, 0)
            self._add(balance[producer.outputs[slot][1]], self.picks[producer], 1)
            self._add(balance[user.inputs[at][1]], self.picks[user], -1)
            self._add(balance[routes.heads[items]], flows, 1)
            self._add(balance[routes.tails[items]], flows, -1)
            if len(users) > 1:
                is_dear = routes.costs[items] > 1e-2
                covered = self._rows(int(is_dear.sum()), 0, math.inf)
                self._add(covered, paid[items[is_dear]], 1)
                self._add(covered, flows[is_dear], -1)

    def _columns(self, costs: Floats, upper: float = 1.0) -> Indices:
        is_usable = costs <= self.ceiling
        self.costs.append(np.where(is_usable, costs, 0))
        self.uppers.append(np.where(is_usable, upper, 0))
        self.column_count += len(costs)
        return np.arange(self.column_count - len(costs), self.column_count)

    def _rows(self, count: int, lower: float, upper: float) -> Indices:
        self.row_bounds.append((np.full(count, float(lower)), np.full(count, float(upper))))
        self.row_count += count
        return np.arange(self.row_count - count, self.row_count)

    def _add(self, rows: Any, columns: Any, coefficients: Any) -> None:
        row, column, coefficient = np.broadcast_arrays(rows, columns, coefficients)
        self.entries.append((row, column, coefficient))

    def solver(self, scale: float) -> Any:
        rows, columns, coefficients = (np.concatenate(part) for part in zip(*self.entries, strict=True))
        cells, positions = np.unique(columns * self.row_count + rows, return_inverse=True)
        sums = np.bincount(positions, coefficients)
        cells, sums = cells[np.abs(sums) > 1e-9], sums[np.abs(sums) > 1e-9]
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = self.column_count, self.row_count
        model.col_cost_ = np.concatenate(self.costs) * scale
        model.col_lower_, model.col_upper_ = np.zeros(self.column_count), np.concatenate(self.uppers)
        model.row_lower_, model.row_upper_ = (
            np.concatenate(side) for side in zip(*self.row_bounds, strict=True)
        )
        model.a_matrix_.start_ = np.searchsorted(cells, np.arange(self.column_count + 1) * self.row_count)
        model.a_matrix_.index_, model.a_matrix_.value_ = cells % self.row_count, sums
        solver = new_solver()
        solver.passModel(model)
        return solver


def run(solver: Any, deadline: float) -> tuple[Floats | None, float]:
    """The values of the variables and their cost, or None and infinity."""
    solver.setOptionValue("time_limit", max(0.0, deadline - time.monotonic()))
    run_alone(solver)
    info = solver.getInfo()
    is_finished = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    # A relaxation that was cut short is of no use.
    has_choice = info.mip_node_count >= 0 and info.primal_solution_status == highspy.kSolutionStatusFeasible
    if not is_finished and not has_choice:
        return None, math.inf
    return np.array(solver.getSolution().col_value), info.objective_function_value


def _edges(link: Link, use: tuple[Task, int], tensor: Tensor) -> Indices:
    made, needed = link[0].outputs[link[1]][1], use[0].inputs[use[1]][1]
    return tensor.routes.useful_edges(frozenset(made.tolist()), frozenset(needed.tolist()))


def _flow_count(links: Links) -> int:
    return sum(len(_edges(link, use, tensors[0])) for link, tensors in links.items() for use in link[2])


def _may_fail(link: Link, tensor: Tensor) -> bool:
    """Whether some sharding that the value is needed in cannot be reached from some that it is made in."""
    distances = tensor.routes.distance[link[0].outputs[link[1]][1]]
    return any(np.isinf(distances[:, user.inputs[at][1]]).any() for user, at in link[2])
