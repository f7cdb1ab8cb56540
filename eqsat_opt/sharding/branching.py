"""Solves the ILP of a few ops that have several forms, by branching on the forms.

Once each value has one form, the relaxation is nearly always integral. HiGHS does not know that, and takes
seconds where this takes a few warm starts of its simplex.
"""

from collections.abc import Iterator

import numpy as np

from eqsat_opt.egraph.offers import EITHER
from eqsat_opt.sharding.ilp import MOST_FLOWS, TOLERANCE, Model, scale_for
from eqsat_opt.sharding.linear import Solver
from eqsat_opt.sharding.problem import Choice, Problem
from eqsat_opt.sharding.routes import Floats, Indices

_LEAST_RELAXATIONS, _MOST_RELAXATIONS = 8, 60
_EFFORT = 150_000
"""Variables, over all the relaxations."""
_LEAST_GAIN = 1e-3


def cheaper(problem: Problem, known_cost: float, deadline: float) -> Choice | None:
    """The best choice found that beats the known cost."""
    model, scale = Model(problem, known_cost, MOST_FLOWS), scale_for(known_cost)
    model.add_flows()
    solver = Solver(model.program, model.pick_count, scale, deadline)
    best, limit = None, known_cost * scale * (1 - _LEAST_GAIN)
    pending = [np.ones(model.pick_count, bool)]
    for _ in range(min(_MOST_RELAXATIONS, max(_LEAST_RELAXATIONS, _EFFORT // model.program.column_count))):
        if not pending:
            break
        solver.allow(is_allowed := pending.pop())
        values, cost = solver.run()
        if values is None or cost >= limit:
            continue
        branches = list(_branches(model, values))
        if not branches:
            best, limit = model.choice(values), cost * (1 - _LEAST_GAIN)
        pending += [is_allowed & ~np.isin(solver.picks, barred) for barred in branches]
    return best


def _branches(model: Model, values: Floats) -> Iterator[Indices]:
    """The strategies that each branch bars, the most promising last. There are none at a whole choice."""
    undecided = {task: at for task, at in reversed(model.picks.items()) if values[at].max() < 1 - TOLERANCE}
    for task, columns in undecided.items():
        if task.kind == EITHER:
            uses = [column != tensor.routes.numbers[None] for tensor, column in (*task.inputs, *task.outputs)]
            forms = np.unique(uses, axis=1, return_inverse=True)[1].ravel()
            shares = np.bincount(forms, values[columns])
            if shares.max() < 1 - TOLERANCE:
                yield from (columns[forms != form] for form in np.argsort(shares, kind="stable"))
                return
    if undecided:
        columns = max(undecided.values(), key=lambda columns: values[columns].max())
        yield np.delete(columns, np.argmax(values[columns]))
