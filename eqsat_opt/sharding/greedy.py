"""A quick choice: each task takes what suits its neighbours best, in sweeps forward and backward."""

import numpy as np

from eqsat_opt.sharding.problem import Choice, Problem, Task, Tensor
from eqsat_opt.sharding.routes import Floats

_SWEEPS = 4
_IMPOSSIBLE = 1e30


def greedy_choice(problem: Problem) -> Choice:
    choice = {task: 0 for task in problem.tasks if len(task.costs) == 1}
    found = []
    for sweep in range(_SWEEPS):
        for task in problem.tasks[:: -1 if sweep % 2 else 1]:
            choice[task] = int(np.argmin(_local_costs(problem, task, choice)))
        found.append(dict(choice))
    return min(found, key=problem.cost)


def _local_costs(problem: Problem, task: Task, choice: Choice) -> Floats:
    """Of each strategy, with the resharding to and from the neighbours that have chosen."""
    costs = task.costs.copy()

    def needed_by_others(tensor: Tensor) -> list[int]:
        users = (user for user in problem.users[tensor] if user.task in choice)
        return [user.needed[choice[user.task]] for user in users if user.task is not task]

    for tensor, column in task.inputs:
        producer = problem.producers[tensor]
        if producer.task in choice:
            present = [producer.made[choice[producer.task]], *needed_by_others(tensor)]
            nearest = tensor.routes.distance[present].min(axis=0)
            costs += tensor.runs * np.minimum(nearest[column], _IMPOSSIBLE)
    for tensor, column in task.outputs:
        users = problem.users[tensor]
        needed = {user.needed[choice[user.task]] for user in users if user.task in choice}
        to_users = tensor.routes.distance[:, list(needed)].sum(axis=1)
        costs += tensor.runs * np.minimum(to_users[column], _IMPOSSIBLE)
        # A value that is wanted cannot stay unmade, and a partial one will have to be reduced.
        if any(user.task not in choice for user in users):
            costs += tensor.runs * np.minimum(tensor.routes.to_complete[column], _IMPOSSIBLE)
    return costs
