"""Finds the functions that have annotations, plans each, and writes the plan into it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.limits import StopReason
from eqsat_opt.egraph.rules.strategy_rules import has_sharding_rules
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.supervisor import Overrun
from eqsat_opt.ir.location import Error, diagnostic
from eqsat_opt.ir.operations import Block, Module, Operation
from eqsat_opt.plan_report import Collective, PlanReport
from eqsat_opt.sharding import mesh as mesh_dialect
from eqsat_opt.sharding import sdy, sdy_meshes
from eqsat_opt.sharding.annotations import Symbols, type_results
from eqsat_opt.sharding.axes import search_for, with_sub_axes
from eqsat_opt.sharding.call_trees import call_trees
from eqsat_opt.sharding.catalogue import Catalogue
from eqsat_opt.sharding.choosing import Outcome, choose
from eqsat_opt.sharding.deriver import Deriver
from eqsat_opt.sharding.forms import FormSearch
from eqsat_opt.sharding.machine import Machine, bytes_sent
from eqsat_opt.sharding.partition import partition
from eqsat_opt.sharding.pinning import Pinner
from eqsat_opt.sharding.plan import Plan
from eqsat_opt.sharding.questions import Questions
from eqsat_opt.sharding.settings import ShardingSettings
from eqsat_opt.sharding.shardings import Unsupported
from eqsat_opt.sharding.tasks import Tables, Tasks
from eqsat_opt.statistics import timed

_ILP_SHARE = 0.5
"""Of the time limit."""


class _Attempt(NamedTuple):
    make_tasks: Callable[[], Tasks]
    """From the functions as they then are."""
    tasks: Tasks
    outcome: Outcome


class Planner:
    """It goes on from where the engine has finished, with its rules, limits and statistics."""

    def __init__(self, engine: Engine, settings: ShardingSettings, print_generic: bool) -> None:
        self.program, self.limits, self.statistics = engine.program, engine.limits, engine.statistics
        self.saturated = engine.saturated or Saturated()
        self.settings = settings
        self.print_generic = print_generic
        self.deriver = Deriver(engine, self.saturated)
        self.machine = Machine.read(self.settings.machine) if self.settings.machine else Machine()

    def shard(self, module: Module) -> None:
        """Changes `module` in place."""
        regions = [module.body, *(op.regions[0] for op in module.body.walk() if _is_module(op))]
        for block in (block for region in regions for block in region.blocks):
            symbols = _symbols(module, block)
            called = {op.attributes.get("callee") for top in block.operations for op in top.walk()}
            for functions in call_trees(block):
                self._shard_tree(functions, symbols, functions[0].attributes["sym_name"] in called)

    def _shard_tree(self, functions: list[Operation], symbols: Symbols, is_called: bool) -> None:
        try:
            if plan := self._read(functions, symbols):
                if is_called and self.settings.partition:
                    raise Unsupported("it is called from outside the plan", functions[0].location)
                plan = self._plan(plan)
                with timed(self.statistics, "shard"):
                    self._write(plan)
        except Unsupported as unsupported:
            problem = f"@{functions[0].attributes['sym_name']} cannot be planned: {unsupported.reason}"
            if self.settings.is_demanded or self.machine.memory < float("inf"):
                raise Error(problem, unsupported.where) from None
            self.statistics.warnings.append(diagnostic("warning", problem, unsupported.where))

    def _read(self, functions: list[Operation], symbols: Symbols) -> Plan | None:
        """A plan that has only the annotations, or None if the functions are to be left alone."""
        annotations = sdy.read_annotations(functions, symbols, self.settings.partition)
        for function in functions:
            try:
                annotations.update(mesh_dialect.read_annotations(function, symbols))
            except Unsupported:
                if self.settings.is_demanded:
                    raise
        stated = [annotation for _, annotation in annotations]
        if not stated or not (stated[0].mesh.dialect == "sdy" or self.settings.is_demanded):
            return None
        mesh = stated[0].mesh
        if not has_sharding_rules(self.program.vocabulary):
            if self.settings.is_demanded:
                raise Error("the rule files do not include sharding.egg", functions[0].location)
            return None
        plan = Plan(mesh, functions, annotations, self.settings.partition)
        _prepare(plan)
        self.machine.require_axes(symbols.meshes.values())
        return plan

    def _plan(self, plan: Plan) -> Plan:
        """The plan that comes back may have other ops, and sub-axes."""
        extract = self.settings.extract
        deadline = time.monotonic() + _ILP_SHARE * self.limits.time_limit
        best = self._attempt(plan, deadline)
        if finer := with_sub_axes(plan):
            with suppress(Unsupported):
                best = min(best, self._attempt(finer, deadline), key=lambda attempt: attempt.outcome.cost)
        make_tasks, tasks, outcome = best
        if extract != "greedy":
            with timed(self.statistics, "forms"):
                forms = FormSearch(self.saturated, make_tasks, is_thorough=extract == "ilp")
                tasks, outcome = forms.improved(tasks, outcome, deadline)
            if time.monotonic() >= deadline:
                self.statistics.stop_reason = str(StopReason.TIME_LIMIT)
        tasks.fill_plan(outcome.choice)
        self.statistics.plans.append(self._report(tasks.plan, tasks, outcome))
        return tasks.plan

    def _attempt(self, plan: Plan, deadline: float) -> _Attempt:
        search, where = search_for(plan), plan.functions[0].location
        questions = Questions(self.program, self.saturated, plan, search, self._abilities(plan))
        tables = Tables(Catalogue(search.axes), plan.mesh, self.machine)

        def make_tasks() -> Tasks:
            try:
                self.deriver.derive(questions, tables.catalogue)
            except Overrun as overrun:
                raise Unsupported(f"deriving its strategies reached the {overrun.reason}", where) from None
            return Tasks(Plan(plan.mesh, plan.functions, plan.annotations, plan.is_partitioned), tables)

        with timed(self.statistics, "strategies"):
            tasks = make_tasks()
        with timed(self.statistics, "plan"):
            outcome = choose(tasks.problem, self.settings.extract, self.machine.memory, deadline, where)
        return _Attempt(make_tasks, tasks, outcome)

    def _abilities(self, plan: Plan) -> list[str]:
        dialect, partitions = plan.mesh.dialect, self.settings.partition
        holds = {
            "left-to-xla": dialect == "sdy" and not partitions,
            "partitioned-here": partitions,
            "may-stay-partial": dialect == "mesh" or partitions,
            "may-permute": dialect == "sdy",
        }
        return [ability for ability in holds if holds[ability]]

    def _write(self, plan: Plan) -> None:
        if self.settings.partition:
            partition(plan)
        elif plan.mesh.dialect == "sdy":
            Pinner(plan, self.print_generic).rewrite()
        else:
            mesh_dialect.Annotator(plan).rewrite()

    def _report(self, plan: Plan, tasks: Tasks, outcome: Outcome) -> PlanReport:
        entry, mesh = plan.functions[0], plan.mesh
        report = PlanReport(
            entry.attributes["sym_name"],
            outcome.method,
            outcome.cost / self.machine.link.bandwidth,
            outcome.gap,
            len(tasks.problem.tasks),
            outcome.decisions,
            round(outcome.peak_memory),
        )
        sent = [
            (step.kind, value, step.axes, bytes_sent(step, value.type, mesh), tensor.runs)
            for value, tensor in tasks.tensors.items()
            for step in plan.routes.get(value, {}).values()
            if step.kind != "slice"
        ]
        for kind, value, axes, size, runs in (*sent, *(("halo exchange", *item) for item in tasks.exchanges)):
            names = [name + part for name, part in mesh.named(axes)]
            where = (value.definer or entry).location
            report.collectives.append(
                Collective(kind, names, str(value.type), str(where), round(size), round(runs))
            )
        report.bytes = sum(item.bytes * item.times for item in report.collectives)
        report.replicated = [f"{op.name} at {op.location}" for op in plan.without_rules]
        return report


def _prepare(plan: Plan) -> None:
    """Refuses what cannot be planned, drops the pins that no plan reaches, and fills in missing types."""
    for _, annotation in plan.annotations:
        if annotation.mesh != plan.mesh:
            raise Unsupported("it uses more than one mesh", annotation.location)
    if any(len(function.regions[0].blocks) > 1 for function in plan.functions):
        raise Unsupported("it has more than one block", plan.functions[0].location)
    reached = set(plan.operations())
    for op in [op for op in plan.annotations.pins if op not in reached]:
        if plan.is_partitioned:
            raise Unsupported("an annotation stands inside an op whose regions are not planned", op.location)
        del plan.annotations.pins[op]
    for op in reached:
        type_results(op)


def _is_module(op: Operation) -> bool:
    return op.name == "builtin.module" and bool(op.regions)


def _symbols(module: Module, block: Block) -> Symbols:
    aliases = Symbols(module, {})
    readers = {
        "sdy.mesh": sdy_meshes.read_mesh,
        "mesh.mesh": mesh_dialect.read_mesh,
        "shard.grid": mesh_dialect.read_mesh,
    }
    meshes = [readers[op.name](op, aliases) for op in block.operations if op.name in readers]
    return Symbols(module, {mesh.name: mesh for mesh in meshes})
