"""Prices the drafts, which makes the problem that extraction solves, and turns its choice into a plan."""

from collections.abc import Hashable, Sequence

import numpy as np

from eqsat_opt.egraph.offers import EITHER
from eqsat_opt.ir.operations import Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.catalogue import Catalogue
from eqsat_opt.sharding.drafts import Draft, Drafter
from eqsat_opt.sharding.halos import Exchange, Halo, exchanges
from eqsat_opt.sharding.machine import Machine
from eqsat_opt.sharding.plan import Plan
from eqsat_opt.sharding.problem import MEETING, PIN, Choice, Port, Problem, Task
from eqsat_opt.sharding.routes import Floats, Indices, Routes
from eqsat_opt.sharding.shardings import Axes, Mesh, Sharding, Strategy, Unsupported
from eqsat_opt.sharding.work import flops_of

_FREE_AXIS = 1e-5
"""Where nothing else decides, a free value is left whole."""
_OTHER_FORM = 1.0
"""What it costs to leave the form that is best on one device, so that it wins a tie."""

type _Table = tuple[list[Strategy], list[Indices], Floats]
"""Strategies, the number of each value's sharding under each, and the share of the work that each leaves."""


class Tables:
    """What the tasks of one mesh share, however often they are made."""

    def __init__(self, catalogue: Catalogue, mesh: Mesh, machine: Machine) -> None:
        self.catalogue = catalogue
        self.mesh = mesh
        self.machine = machine
        self._routes: dict[tuple[Type, int], Routes] = {}
        self._tables: dict[Hashable, _Table] = {}

    def routes(self, type: Type) -> Routes:
        """A new op may add partial shardings to a shape."""
        shardings = self.catalogue.shardings[type.shape]
        if (key := (type, len(shardings))) not in self._routes:
            self._routes[key] = Routes(
                type, shardings, self.catalogue.steps[type.shape], self.mesh, self.machine
            )
        return self._routes[key]

    def table(self, strategies: Sequence[Strategy], types: Sequence[Type]) -> _Table:
        """Leaves out a strategy that has a sharding from or to which no step leads."""
        key = tuple(strategies), *map(self.routes, types)
        if (table := self._tables.get(key)) is None:
            known = [self.routes(type).numbers for type in types]
            rows = {item: list(map(dict.get, known, (*item.operands, *item.results))) for item in strategies}
            rows = {item: row for item, row in rows.items() if None not in row}
            columns = np.array(list(rows.values()), np.intp).reshape(len(rows), len(types)).T
            table = self._tables[key] = list(rows), list(columns), np.array(list(map(self._share, rows)))
        return table

    def _share(self, strategy: Strategy) -> float:
        """The part of an op's work that one device does."""
        if not any(strategy.results):
            return 0.0
        shardings = filter(None, (*strategy.operands, *strategy.results))
        return 1 / self.mesh.parts({axis for it in shardings for axes in it.splits for axis in axes})


class Tasks:
    def __init__(self, plan: Plan, tables: Tables) -> None:
        self.plan = plan
        self.tables = tables
        self.catalogue, self.machine = tables.catalogue, tables.machine
        drafter = Drafter(plan, tables.catalogue, tables.routes)
        self.tensors, self.inputs = drafter.tensors, drafter.inputs
        self.drafts = {self._task(draft): draft for draft in drafter.drafts}
        self.problem = Problem(self.drafts)
        self.exchanges: list[tuple[Value, Axes, float, float]] = []
        """The halos of the plan, each with how often it is sent."""

    def fill_plan(self, choice: Choice) -> None:
        plan = self.plan
        wanted: dict[Value, set[Sharding]] = {}
        for task, draft in self.drafts.items():
            strategy = draft.strategies[choice[task]]
            plan.defined |= {
                value: it for value, it in zip(draft.results, strategy.results, strict=True) if it
            }
            self.exchanges += [
                (self.inputs[draft.op, item.operand], item.axes, item.bytes, draft.runs)
                for item in self._exchanges(draft, strategy)
                if draft.op
            ]
            for use, sharding in zip(draft.uses, strategy.operands, strict=True):
                if sharding:
                    plan.needed[use] = sharding
                    wanted.setdefault(self.inputs[use], set()).add(sharding)
        for value, shardings in wanted.items():
            routes = self.tables.routes(value.type)
            targets = frozenset(routes.numbers[sharding] for sharding in shardings)
            _, steps = routes.tree(routes.numbers[plan.defined[value]], targets)
            plan.routes[value] = {step.target: step for step in steps}

    def _task(self, draft: Draft) -> Task:
        ends = [*(self.inputs[use] for use in draft.uses), *draft.results]
        if self._halos(draft):
            near = [
                item for item in draft.strategies if all(it.is_near for it in self._exchanges(draft, item))
            ]
            draft.strategies = near or draft.strategies
        draft.strategies, columns, shares = self.tables.table(
            draft.strategies, [value.type for value in ends]
        )
        if not draft.strategies:
            where = (draft.op or self.plan.functions[0]).location
            raise Unsupported(f"the rules know no sharding that this {draft.kind} can have", where)
        ports: list[Port | None] = [
            (self.tensors[value], column) if value in self.tensors else None
            for value, column in zip(ends, columns, strict=True)
        ]
        count = len(draft.uses)
        inputs = list(filter(None, ports[:count]))
        outputs = list(filter(None, ports[count:]))
        return Task(draft.kind, self._costs(draft, shares), inputs, outputs)

    def _costs(self, draft: Draft, shares: Floats) -> Floats:
        """Of each strategy, in units of sending one byte."""
        flops = flops_of(draft.op) if draft.op and draft.kind not in (PIN, EITHER) and draft.results else 0
        costs = shares * (draft.runs * flops / self.machine.flops * self.machine.link.bandwidth)
        if draft.kind == MEETING:
            shardings = filter(None, ((*item.operands, *item.results)[0] for item in draft.strategies))
            costs = _FREE_AXIS * np.array([len(it.split_axes) + 2 * len(it.partial) for it in shardings])
        if draft.kind == EITHER:
            costs = np.array([_OTHER_FORM * any(item.operands[1:]) for item in draft.strategies])
        if self._halos(draft):
            seconds = [
                sum(
                    self.machine.sending(it.bytes, it.axes, self.plan.mesh)
                    for it in self._exchanges(draft, item)
                )
                for item in draft.strategies
            ]
            costs = costs + draft.runs * self.machine.link.bandwidth * np.array(seconds)
        return costs

    def _halos(self, draft: Draft) -> Sequence[Halo]:
        return self.catalogue.halos.get(draft.op, ()) if draft.op else ()

    def _exchanges(self, draft: Draft, strategy: Strategy) -> list[Exchange]:
        if not draft.op or not (halos := self._halos(draft)):
            return []
        operands = {at: it for (_, at), it in zip(draft.uses, strategy.operands, strict=True) if it}
        return list(exchanges(draft.op, halos, operands, self.plan.mesh))
