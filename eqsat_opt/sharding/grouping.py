"""Lets the ops that can only follow their neighbours share one decision."""

import numpy as np

from eqsat_opt.sharding.problem import MEETING, Choice, Problem, Task, Tensor
from eqsat_opt.sharding.routes import Indices


def grouped(problem: Problem) -> Problem:
    """Joins chains of ops between which resharding gains nothing, since their values are equally large."""
    groups: dict[Task, Task] = {}
    for task in problem.tasks:
        groups[task] = group = _alone(task)
        if _is_flexible(task):
            sources = (groups.get(problem.producers[tensor].task) for tensor, _ in task.inputs)
            for source in dict.fromkeys(filter(None, sources)):
                if _is_flexible(source) and _absorb(source, group, most_new_inputs=0):
                    groups[task] = source
                    break
    for group in reversed(dict.fromkeys(groups.values())):
        users = {groups[user] for tensor, _ in group.outputs for user, _ in problem.users[tensor]} - {group}
        if len(users) == 1 and _is_flexible(group):
            (user,) = users
            if _is_flexible(user) and _absorb(user, group, most_new_inputs=1):
                groups |= {member: user for member, _ in group.members}
    return Problem(dict.fromkeys(groups.values()))


def ungrouped(choice: Choice) -> Choice:
    return {member: int(picks[number]) for group, number in choice.items() for member, picks in group.members}


def _alone(task: Task) -> Task:
    inputs = list({(tensor, column.tobytes()): (tensor, column) for tensor, column in task.inputs}.values())
    return Task(task.kind, task.costs, inputs, list(task.outputs), [(task, np.arange(len(task.costs)))])


def _is_flexible(task: Task) -> bool:
    """Whether it computes values that are all equally large, and the sharding of one settles the others."""
    if not task.inputs or not task.outputs or task.kind == MEETING or len(task.costs) < 2:
        return False
    first, column = task.outputs[0]
    return len(set(column.tolist())) == len(column) and all(
        np.array_equal(tensor.routes.held[other], first.routes.held[column])
        for tensor, other in (*task.inputs, task.outputs[-1])
    )


def _absorb(group: Task, other: Task, most_new_inputs: int) -> bool:
    """Adds `other` to `group`, if each strategy of either agrees with exactly one of the other's."""
    own: dict[Tensor, Indices] = dict([*group.inputs, *group.outputs])
    shared = [(own[tensor], column) for tensor, column in (*other.inputs, *other.outputs) if tensor in own]
    new = [(tensor, column) for tensor, column in other.inputs if tensor not in own]
    if not shared or len(new) > most_new_inputs or len(group.costs) != len(other.costs):
        return False
    if len(own) < len(group.inputs) + len(group.outputs):
        return False
    order = np.empty(len(group.costs), np.intp)
    order[np.argsort(shared[0][0])] = np.argsort(shared[0][1])
    if not all(np.array_equal(mine, theirs[order]) for mine, theirs in shared):
        return False
    made = {tensor for tensor, _ in other.outputs}
    group.costs = group.costs + other.costs[order]
    group.inputs = [port for port in group.inputs if port[0] not in made]
    group.inputs += [(tensor, column[order]) for tensor, column in new]
    group.outputs += [(tensor, column[order]) for tensor, column in other.outputs]
    group.members += [(member, picks[order]) for member, picks in other.members]
    return True
