"""Lets a plan use other forms of the program, of those that the e-graph holds.

A choice of forms weakens the ILP's relaxation. So a plan is first made for the form that is best on one
device. In rounds, the other forms of the values where it loses most are then written beside them, small ILPs
decide those parts anew, and the forms that they leave idle are removed.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from eqsat_opt.egraph.dead_code import remove_dead
from eqsat_opt.egraph.offers import EITHER, Offers
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.sharding.branching import cheaper
from eqsat_opt.sharding.choosing import Outcome
from eqsat_opt.sharding.grouping import grouped, ungrouped
from eqsat_opt.sharding.plan import Plan, blocks_of, is_entered
from eqsat_opt.sharding.problem import Choice, Problem, Task
from eqsat_opt.sharding.shardings import Strategy, Unsupported
from eqsat_opt.sharding.tasks import Tasks

_FEW_TASKS = 40
"""A program this small is decided anew as a whole."""
_OPS_IN_A_ROUND = 60
_FORMS_OF_A_VALUE = 16
_THOROUGH = 4
"""Times as many."""
_REACH = 3
"""Another form of a value can mend a loss this many ops before it."""
_LEAST_SHARE = 0.002
"""Of a plan's cost, that must be lost near a value for its forms to be tried."""

type _Known = Mapping[Hashable, Strategy]


class FormSearch:
    def __init__(self, saturated: Saturated, make_tasks: Callable[[], Tasks], is_thorough: bool) -> None:
        """`make_tasks` reads the functions as they then are. A thorough search goes on after a vain round."""
        self.homes = saturated.homes
        self.offers = cache(Offers)
        self.make_tasks = make_tasks
        self.is_thorough = is_thorough

    def improved(self, tasks: Tasks, outcome: Outcome, deadline: float) -> tuple[Tasks, Outcome]:
        """Values that look alike, as in repeated layers, are tried only if the first of them gains."""
        kinds = self._candidates(tasks, outcome)
        waiting = [values[0] for values in kinds]
        repeats = {values[0]: values[1:] for values in kinds}
        while waiting and time.monotonic() < deadline:
            added = self._add_forms(tasks, waiting)
            trial = _Trial(tasks.plan, [op for ops in added for op in ops])
            known = self._decide(added, _strategies(tasks, outcome.choice), deadline) if added else {}
            if changed := trial.settle(known):
                tasks = self.make_tasks()
                problem, choice = tasks.problem, _choice(tasks, known)
                choice |= _improvement(problem, choice, _unknown(tasks, known), math.inf)
                outcome = replace(
                    outcome, choice=choice, cost=problem.cost(choice), peak_memory=problem.peak_memory(choice)
                )
                waiting[:0] = [item for value in changed for item in repeats.get(value, ())]
            elif not self.is_thorough:
                break
        return tasks, outcome

    def _candidates(self, tasks: Tasks, outcome: Outcome) -> list[list[Value]]:
        """The values that have other forms and a loss nearby, by kind, with the greatest loss first."""
        problem, losses = tasks.problem, _losses(tasks, outcome.choice)
        # An annotation on a definition fixes how that op computes.
        fixed = {
            op.operands[0] for op, pin in tasks.plan.annotations.pins.items() if pin.binds == "definition"
        }
        kinds: dict[Hashable, list[Value]] = defaultdict(list)
        totals: dict[Hashable, float] = defaultdict(float)
        for task, draft in tasks.drafts.items():
            if draft.op in self.homes:
                loss = sum(losses[item] for item in _upstream(problem, [task], _REACH))
                types = (value.type for value in (*draft.op.operands, *draft.results))
                kind = draft.kind, round(loss), *types
                for value in draft.results if loss else ():
                    if value not in fixed and self.offers(self.homes[draft.op]).has_other_forms(value):
                        kinds[kind].append(value)
                        totals[kind] += loss
        worthwhile = [kind for kind in kinds if totals[kind] > _LEAST_SHARE * outcome.cost]
        return [kinds[kind] for kind in sorted(worthwhile, key=lambda kind: -totals[kind])]

    def _add_forms(self, tasks: Tasks, waiting: list[Value]) -> list[list[Operation]]:
        """The new ops for each of as many of the waiting values as a round can take."""
        factor = _THOROUGH if self.is_thorough or len(tasks.drafts) <= _FEW_TASKS else 1
        scopes = dict(_scopes(tasks.plan))
        added: list[list[Operation]] = []
        while waiting and sum(map(len, added)) < factor * _OPS_IN_A_ROUND:
            value = waiting.pop(0)
            if value in tasks.tensors and value.definer:
                home = self.homes[value.definer]
                offers = self.offers(home)
                if new := offers.add_forms(value, scopes[offers.block], factor * _FORMS_OF_A_VALUE):
                    self.homes |= dict.fromkeys(new, home)
                    added.append(new)
        return added

    def _decide(self, added: list[list[Operation]], known: _Known, deadline: float) -> _Known:
        """Each task's strategy; nothing if the new forms gain nothing."""
        try:
            tasks = self.make_tasks()
        except Unsupported:
            return {}
        problem, choice = tasks.problem, _choice(tasks, known)
        cost = problem.cost(choice)
        of_op = {draft.op: task for task, draft in tasks.drafts.items()}
        parts = [_around(problem, [of_op[op] for op in ops if op in of_op]) for ops in added]
        for free in [problem.tasks] if len(known) <= _FEW_TASKS else parts:
            choice |= _improvement(problem, choice, free, deadline)
        is_better = problem.cost(choice) < cost and problem.peak_memory(choice) <= tasks.machine.memory
        return _strategies(tasks, choice) if is_better else {}


class _Trial:
    """The functions of a plan while they hold several forms of some values."""

    def __init__(self, plan: Plan, added: list[Operation]) -> None:
        self.regions = [function.regions[0] for function in plan.functions]
        self.added = set(added)
        self.eithers = [op for op in added if op.name == EITHER]
        stand_ins = {op.operands[0]: op.results[0] for op in self.eithers}
        for op in (op for region in self.regions for op in region.walk() if op.name != EITHER):
            op.operands = [stand_ins.get(value, value) for value in op.operands]

    def settle(self, known: _Known) -> list[Value]:
        """Keeps one form of each value, and returns the values whose form is new.

        Without a new form, the functions are as they were."""
        chosen = {op.results[0]: op.operands[0] for op in self.eithers}
        changed = []
        for op in filter(known.__contains__, self.eithers):
            for value, sharding in zip(op.operands[1:], known[op].operands[1:], strict=True):
                if sharding:
                    chosen[op.results[0]] = value
                    changed.append(op.operands[0])
        idle = {op for op, strategy in known.items() if strategy.results and not any(strategy.results)}
        removable = self.added | idle if changed else self.added
        for region in self.regions:
            region.replace_uses(chosen)
            remove_dead(region, removable.__contains__)
        return changed


def _losses(tasks: Tasks, choice: Choice) -> dict[Task, float]:
    """What each task computes beyond an equal share, and what it costs to reshard its values."""
    problem, mesh = tasks.problem, tasks.plan.mesh
    devices = mesh.parts(range(len(mesh.sizes)))
    resharding = {
        tensor: tensor.runs * tensor.routes.tree(*problem.ends(tensor, choice))[0] for tensor in problem.users
    }
    return {
        task: max(0.0, task.costs[choice[task]] - task.costs.max() / devices)
        + sum(resharding[tensor] for tensor, _ in task.outputs)
        for task in problem.tasks
    }


def _upstream(problem: Problem, start: Collection[Task], steps: int) -> Collection[Task]:
    found, front = dict.fromkeys(start), start
    for _ in range(steps):
        front = {problem.producers[tensor].task: None for task in front for tensor, _ in task.inputs}
        found |= front
    return found


def _around(problem: Problem, new: Collection[Task]) -> Collection[Task]:
    """The tasks next to the new ones, and those further up that another form can make idle or needs."""
    users = [user for task in new for tensor, _ in task.outputs for user, _ in problem.users[tensor]]
    optional = [task for task in _upstream(problem, new, 2 * _REACH) if _is_optional(task)]
    return list(dict.fromkeys([*_upstream(problem, new, 1), *optional, *users]))


def _is_optional(task: Task) -> bool:
    """Its last strategy is then that of not running."""
    return any(tensor.routes.shardings[column[-1]] is None for tensor, column in task.outputs)


def _strategies(tasks: Tasks, choice: Choice) -> _Known:
    return {draft.key: draft.strategies[choice[task]] for task, draft in tasks.drafts.items()}


def _unknown(tasks: Tasks, known: _Known) -> list[Task]:
    return [task for task, draft in tasks.drafts.items() if known.get(draft.key) not in draft.strategies]


def _choice(tasks: Tasks, known: _Known) -> Choice:
    """The known strategies. New ops are idle, and each value that was there keeps its first form."""
    choice = {task: len(task.costs) - 1 for task in _unknown(tasks, known)}
    for task, draft in tasks.drafts.items():
        if task not in choice:
            choice[task] = draft.strategies.index(known[draft.key])
        elif draft.op and draft.kind == EITHER and draft.op.operands[0].definer in known:
            tensor, columns = task.inputs[0]
            producer = tasks.problem.producers[tensor]
            choice[task] = columns.tolist().index(producer.made[choice[producer.task]])
    return choice


def _improvement(problem: Problem, choice: Choice, free: Collection[Task], deadline: float) -> Choice:
    """Better strategies for the `free` tasks while all others keep theirs, if there are any."""
    tensors = {tensor: None for task in free for tensor, _ in (*task.inputs, *task.outputs)}
    beside = {task for tensor in tensors for task, _ in (problem.producers[tensor], *problem.users[tensor])}
    copies = {}
    for task in filter(beside.__contains__, problem.tasks):
        copy = task.narrowed(np.arange(len(task.costs)) if task in free else np.array([choice[task]]))
        copy.inputs = [port for port in copy.inputs if port[0] in tensors]
        copy.outputs = [port for port in copy.outputs if port[0] in tensors]
        copies[copy] = choice[task] if task in free else 0
    if not copies:
        return {}
    part = Problem(copies)
    cost, joined = part.cost(copies), grouped(part)
    found = cheaper(joined, cost, deadline)
    return ungrouped(ungrouped(found)) if found and joined.cost(found) < cost else {}


def _scopes(plan: Plan) -> Iterator[tuple[Block, set[Value]]]:
    """Each block, with its arguments and what it sees from outside."""

    def inside(block: Block, outer: set[Value]) -> Iterator[tuple[Block, set[Value]]]:
        visible = outer | set(block.arguments)
        yield block, set(visible)
        for op in block.operations:
            for inner in blocks_of(op) if is_entered(op) else ():
                yield from inside(inner, visible)
            visible.update(op.results)

    for function in plan.functions:
        yield from inside(function.body, set())
