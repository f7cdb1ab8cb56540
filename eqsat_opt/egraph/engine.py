"""The middle of the pipeline: lower, saturate, extract, raise."""

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eqsat_opt.egraph.affine_attributes import replace_affine
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.dead_code import is_pure, remove_dead
from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.extractors import Extractor
from eqsat_opt.egraph.folding import Evaluator, Folder
from eqsat_opt.egraph.inlining import inline_as_asked
from eqsat_opt.egraph.limits import Limits, StopReason
from eqsat_opt.egraph.lowering import LoweredModule, Lowering, Scope
from eqsat_opt.egraph.poison import harmless_choices
from eqsat_opt.egraph.pricing import CostModel, PricedOptions, forbidden_warnings
from eqsat_opt.egraph.program_costs import Prices, module_cost, symbolic_cost
from eqsat_opt.egraph.raising import Raised, raise_block
from eqsat_opt.egraph.reading import BlockReading, has_no_alternative
from eqsat_opt.egraph.restructuring import REQUESTS, Restructuring
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.rules.selection import only
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.saturation import saturate
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.supervisor import Overrun, Supervisor
from eqsat_opt.egraph.trace import Trace, TracedBlock, outline
from eqsat_opt.egraph.type_checks import TypeChecks
from eqsat_opt.egraph.type_errors import check_unions, contradiction
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Region, Value
from eqsat_opt.ir.regions import replace_for_good
from eqsat_opt.statistics import Statistics, timed

_POLISHING_SHARE = 0.1
"""Of the time limit."""
_MOST_ROUNDS = 8

_log = logging.getLogger(__name__)


@dataclass
class Engine:
    """It runs once, and replaces the supervisor's e-graph."""

    supervisor: Supervisor
    program: Program
    limits: Limits = field(default_factory=Limits)
    statistics: Statistics = field(default_factory=Statistics)
    evaluate: Evaluator | None = None
    reports_formulas: bool = False
    """Whether to state costs with dynamic extents as formulas, for which sympy must be imported."""
    saturated: Saturated | None = None
    """If given, it keeps what is needed to go on in the same e-graph."""
    cost_model: CostModel | None = None
    extractor: Extractor = field(default_factory=Extractor)
    only_rules: Collection[str] | None = None
    trace: Trace | None = None

    def optimize(self, modules: Sequence[Module]) -> dict[Module, Error]:
        """Changes the modules in place. Returns the first error of each that is not valid."""
        prices = Prices(Calls(self.program.vocabulary).cost_factors)
        if self.trace:
            self.trace.begin(modules)
        with timed(self.statistics, "lower"):
            self.statistics.cost_before = sum(module_cost(module, prices) for module in modules)
            if self.reports_formulas:
                self.statistics.symbolic_cost_before = symbolic_cost(modules, prices)
            for module in modules:
                inline_as_asked(module, self.program)
        errors: dict[Module, Error] = {}
        pending = self._round(modules, prices, errors)
        trace = self.trace
        for _ in range(_MOST_ROUNDS - 1):
            if not pending or self.statistics.stop_reason != StopReason.SATURATED:
                break
            self.trace = trace.next_round() if trace else None
            if self.saturated:
                self.saturated, pending = Saturated(), [module for module in modules if module not in errors]
            pending = self._round(pending, prices, errors)
        if trace:
            self.trace = trace
            trace.end(modules)
        self.statistics.warnings += forbidden_warnings(modules, prices.forbidden)
        self.statistics.cost_after = sum(module_cost(module, prices) for module in modules)
        if self.statistics.symbolic_cost_before:
            self.statistics.symbolic_cost_after = symbolic_cost(modules, prices) or str(
                self.statistics.cost_after
            )
        return errors

    def _round(self, modules: Sequence[Module], prices: Prices, errors: dict[Module, Error]) -> list[Module]:
        """Returns the modules in which the rules may now see more, as when a branch has joined its block."""
        lowering, is_first = Lowering(self.program.vocabulary), not self.statistics.iterations
        _log.debug("loading the e-graph")
        with timed(self.statistics, "lower"):
            checks = TypeChecks(lowering.calls, lowering.facts, modules if is_first else ())
            lowered = [lowering.add_module(module) for module in modules]
        snapshot = self._saturate(lowering)
        if snapshot is None:
            return []
        errors |= _pin_unconfirmed(lowering, lowered, snapshot) | checks.errors(snapshot.inferred)
        options = PricedOptions(snapshot, lowering.calls, self.program.costs, self.cost_model, prices)
        if self.trace:
            self.trace.options, self.trace.structure = options, lowering.structure.ops
        if options.is_custom:
            self._price_input(lowered, options, is_first)
        deadline = time.monotonic() + max(0.5, _POLISHING_SHARE * self.limits.time_limit, self._time_left())
        with timed(self.statistics, "raise"):
            restructuring = Restructuring(lowering.structure, snapshot)
        valid = (item for item in lowered if item.module not in errors)
        return [item.module for item in valid if self._rebuild(item, options, restructuring, deadline)]

    def simplify(self, exprs: Sequence[AffineExpr]) -> list[AffineExpr]:
        lowering = Lowering(self.program.vocabulary)
        for expr in exprs:
            lowering.add_expression(expr)
        snapshot = self._saturate(lowering)
        return [snapshot.simplified[expr] if snapshot else expr for expr in exprs]

    def _saturate(self, lowering: Lowering) -> Snapshot | None:
        statistics, trace = self.statistics, self.trace or Trace(tables=[])
        program = self.program if self.only_rules is None else only(self.program, self.only_rules)
        with timed(statistics, "saturate"):
            folder = Folder(self.program.vocabulary, lowering.calls, self.evaluate) if self.evaluate else None
            trace.program, trace.facts, trace.expressions = (
                program,
                lowering.facts.text(),
                lowering.expressions,
            )
            program = trace.adapt(program, trace) if trace.adapt else program
            iterations = self.limits.iterations - max(0, len(statistics.iterations) - 1)
            limits = replace(self.limits, iterations=iterations, time_limit=self._time_left())
            trace.saturation = saturation = saturate(self.supervisor, program, trace.facts, limits, folder)
        statistics.stop_reason = str(saturation.stop_reason)
        # The loading of a later round is no iteration.
        statistics.iterations += saturation.iterations[bool(statistics.iterations) :]
        statistics.matches |= {
            name: statistics.matches.get(name, 0) + saturation.matches[name]
            for name, rule in self.program.rules.items()
            if not rule.is_core
        }
        if not saturation.iterations:
            return None
        _log.debug("extracting from %s nodes", f"{saturation.iterations[-1].nodes:,}")
        with timed(statistics, "extract"):
            try:
                also = [*program.costs.tables, *trace.tables, *REQUESTS]
                snapshot = Snapshot(self.supervisor, program.vocabulary, lowering.expressions, also)
            except Overrun as overrun:
                statistics.stop_reason = str(overrun.reason)
                return None
        if self.saturated:
            self.saturated.script = saturation.script
        statistics.warnings += [
            text for text in check_unions(snapshot, self.program) if text not in statistics.warnings
        ]
        return snapshot

    def _price_input(self, lowered: Sequence[LoweredModule], options: PricedOptions, is_first: bool) -> None:
        """Only the e-graph knows what the rule files take the input's ops to cost."""
        statistics, prices, modules = self.statistics, options.prices, [item.module for item in lowered]
        built_in = sum(module_cost(module, prices) for module in modules)
        for scope in (scope for item in lowered for scope in item.scopes):
            options.note_input(scope)
        if is_first:
            statistics.cost_before += sum(module_cost(module, prices) for module in modules) - built_in
        if prices.stated:
            statistics.symbolic_cost_before = None

    def _time_left(self) -> float:
        return max(0.0, self.limits.time_limit - self.statistics.phases.get("saturate", 0.0))

    def _rebuild(
        self, lowered: LoweredModule, options: PricedOptions, restructuring: Restructuring, deadline: float
    ) -> bool:
        """Whether another round is worthwhile."""
        given = [scope.block.operations for scope in lowered.scopes]
        gone: dict[Value, Value] = {}
        for scope in lowered.scopes:
            replacements = self._rebuild_block(scope, options, restructuring, deadline)
            gone |= replacements if scope.escaping else {}
        # A block was loaded with the values of the others as they were, and its new ops use those.
        replace_for_good(lowered.module.body, gone)
        is_rewritten = given != [scope.block.operations for scope in lowered.scopes]
        with timed(self.statistics, "raise"):
            before = outline(lowered.module) if self.trace else {}
            is_restructured = restructuring.apply(lowered.module.body)
            remove_dead(
                lowered.module.body,
                lambda op: op in restructuring.removable or (op not in lowered.unused and is_pure(op)),
            )
            replace_affine(lowered.module, options.snapshot.simplified)
            if self.trace:
                self.trace.add_moves(before, outline(lowered.module), restructuring)
        return is_restructured or (is_rewritten and restructuring.looks_again)

    def _rebuild_block(
        self, scope: Scope, options: PricedOptions, restructuring: Restructuring, deadline: float
    ) -> dict[Value, Value]:
        """Returns what stands for the values that are gone."""
        if not (self.trace or self.saturated or options.is_custom) and has_no_alternative(
            scope, options.snapshot
        ):
            return {}
        with timed(self.statistics, "extract"):
            reading = BlockReading(scope, options)
            choices = harmless_choices(reading, lambda problem: self.extractor.choices(problem, deadline))
        if self.extractor.ran_out_of_time and self.statistics.stop_reason == StopReason.SATURATED:
            self.statistics.stop_reason = str(StopReason.TIME_LIMIT)
        if not choices:
            return {}
        with timed(self.statistics, "raise"):
            choice, raised, is_cheaper = _cheapest(reading, choices, options)
            operations, replacements, values = raised
            is_cheaper &= restructuring.affine_operands.allows(replacements)
            if self.trace:
                given = scope.block.operations
                self.trace.blocks.append(TracedBlock(reading, choice, given, raised if is_cheaper else None))
            if self.saturated:
                self.saturated.add_block(reading, choice, values, replacements if is_cheaper else {})
            if is_cheaper:
                scope.block.operations = operations
                Region([scope.block]).replace_uses(replacements)
        return replacements if is_cheaper else {}


def _cheapest(
    reading: BlockReading, choices: Sequence[Choice], options: PricedOptions
) -> tuple[Choice, Raised, bool]:
    """By the ops that are written, since fusion comes after the choice. And whether it is to be taken."""
    old, weight = set(reading.scope.block.operations), options.prices.weight
    best: tuple[Choice, Raised, bool] | None = None
    for choice in choices:
        raised = raise_block(reading, choice)
        options.note_result(choice, raised.values)
        new = set(raised.operations)
        gained, lost = weight(new - old), weight(old - new)
        if best is None or gained < lost:
            best, old = (choice, raised, gained <= lost), new if gained <= lost else old
    assert best is not None
    return best


def _pin_unconfirmed(
    lowering: Lowering, lowered: Sequence[LoweredModule], snapshot: Snapshot
) -> dict[Module, Error]:
    """An op whose stated type is not the inferred one stays as it is, unless the two contradict."""
    errors: dict[Module, Error] = {}
    for number, owner in sorted(snapshot.unconfirmed.items()):
        if number in lowering.statements:
            module, op = lowering.statements[number]
            if error := contradiction(op, snapshot.types.get(owner)):
                errors.setdefault(module, error)
    for scope in (scope for item in lowered for scope in item.scopes) if snapshot.unconfirmed else ():
        scope.terms = {
            op: term
            for op, term in scope.terms.items()
            if not any(scope.numbers[value] in snapshot.unconfirmed for value in op.results)
        }
    return errors
