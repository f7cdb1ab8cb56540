"""Runs the rules of a target, and rebuilds each block from the ops that they do not forbid."""

import time
from collections.abc import Sequence
from dataclasses import replace

from eqsat_opt.backend.folding import evaluate_literals
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.costs import FORBIDDEN
from eqsat_opt.egraph.extraction import computable, extract
from eqsat_opt.egraph.folding import Folder
from eqsat_opt.egraph.limits import Limits, StopReason
from eqsat_opt.egraph.lowering import Scope
from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.pricing import PricedOptions
from eqsat_opt.egraph.program_costs import Prices
from eqsat_opt.egraph.raising import raise_block
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.rules.files import RulePaths, packaged_folder, read_sources
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.saturation import saturate
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.spelling import Speller
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Operation, Region, Style, Value
from eqsat_opt.ir.regions import replace_for_good, used_values
from eqsat_opt.legalization import refinement
from eqsat_opt.legalization.loading import Loader, refusal
from eqsat_opt.legalization.preparation import prepare
from eqsat_opt.statistics import Statistics

# A type travels one rule an iteration, and an op takes no more rules than this.
_ITERATIONS_PER_VALUE = 40


def legalize(
    modules: Sequence[Module], target: str, rules: RulePaths | None, limits: Limits, statistics: Statistics
) -> dict[Module, Error]:
    """Changes the modules in place. Returns the first error of each that holds an op which must stay."""
    program = load_program([packaged_folder() / "legalize" / f"{target}.egg", *_own_rules(rules)])
    loader = Loader(Calls(program.vocabulary))
    errors: dict[Module, Error] = {}
    scopes: dict[Module, list[Scope]] = {}
    for module in modules:
        try:
            prepare(module, program)
            scopes[module] = loader.add_module(module)
        except Error as error:
            errors[module] = error
    if not any(scopes.values()):
        return errors
    options, stop_reason = _saturated(program, loader, limits, statistics)
    for module, blocks in scopes.items():
        functions = refinement.entry_points(module)
        gone: dict[Value, Value] = {}
        try:
            for scope in blocks:
                reading = BlockReading(scope, options)
                _require_legal(reading, stop_reason)
                gone |= _rebuild(reading, functions.get(scope.block), time.monotonic() + limits.time_limit)
        except Error as error:
            errors[module] = error
        replace_for_good(module.body, gone)
    return errors


def _own_rules(rules: RulePaths | None) -> RulePaths:
    """The default rules only optimize, and run afterwards. Any other file may know how to legalize an op."""
    defaults = {source.text for source in read_sources(None)}
    given = zip(rules or (), read_sources(rules or ()), strict=True)
    return [path for path, source in given if source.text not in defaults]


class _LegalOptions(PricedOptions):
    def _option(self, owner: ClassId, node: Node) -> Option | None:
        option = super()._option(owner, node)
        is_ranked = all(type.is_tensor for type in self.result_types(owner))
        return option if option and option.cost < FORBIDDEN and is_ranked else None


def _evaluate_legal(op: Operation, operands: Sequence[Literal]) -> list[Literal] | None:
    """A source op and its term may round differently. Folding both would make two constants equal."""
    return evaluate_literals(op, operands) if op.dialect == "stablehlo" else None


def _saturated(
    program: Program, loader: Loader, limits: Limits, statistics: Statistics
) -> tuple[_LegalOptions, StopReason]:
    """Half a legalization is of no use, so only the limits on time and memory hold."""
    limits = replace(
        limits,
        iterations=max(Limits.iterations, _ITERATIONS_PER_VALUE * loader.value_count),
        node_limit=max(Limits.node_limit, limits.node_limit),
    )
    with Supervisor() as supervisor:
        folder = Folder(program.vocabulary, loader.calls, _evaluate_legal)
        saturation = saturate(supervisor, program, loader.facts.text(), limits, folder)
        if not saturation.iterations:
            raise Error(f"cannot legalize to StableHLO within the limits ({saturation.stop_reason})")
        snapshot = Snapshot(supervisor, program.vocabulary, {}, program.costs.tables)
    statistics.matches |= {
        name: saturation.matches[name] for name, rule in program.rules.items() if not rule.is_core
    }
    prices = Prices(loader.calls.cost_factors)
    return _LegalOptions(snapshot, loader.calls, program.costs, None, prices), saturation.stop_reason


def _require_legal(reading: BlockReading, stop_reason: StopReason) -> None:
    """Raises at the first op that has no legal form, or whose legal form has another type."""
    scope, types = reading.scope, reading.snapshot.types
    used = used_values(Region([scope.block])) | scope.escaping
    results = [
        (op, value)
        for op in scope.terms
        for value in op.results
        if value in used and (op.name != "tfl.no_value" or reading.class_of(value) in reading.problem.roots)
    ]
    legal = computable(replace(reading.problem, roots={reading.class_of(value): 0 for _, value in results}))
    for op, value in results:
        owner = reading.class_of(value)
        if owner not in legal:
            raise refusal(op, _obstacle(op, owner, reading, stop_reason))
        if not refinement.can_be(value.type, types[owner]):
            raise refusal(op, f"it gives {types[owner]}, but declares {value.type}")


def _obstacle(op: Operation, owner: ClassId, reading: BlockReading, stop_reason: StopReason) -> str:
    snapshot = reading.snapshot
    if stop_reason != StopReason.SATURATED:
        return f"the rules stopped early ({stop_reason})"
    operands = [snapshot.types.get(reading.class_of(value), value.type) for value in op.operands]
    for type in (*operands, *(value.type for value in op.results)):
        if "quant." in type.element:
            return "no rule covers quantized types"
    for type in operands:
        if not type.is_tensor and type.element != "none":
            return f"StableHLO has no type for its operand of type {type}"
    for left, right, _ in snapshot.refused:
        if left == owner and left in snapshot.types and right in snapshot.types:
            return f"it gives {snapshot.types[right]}, but declares {snapshot.types[left]}"
    listed = ", ".join(map(str, operands))
    return (
        f"no rule covers it on ({listed}); axes, paddings and strides must be constants that fit the operands"
    )


def _rebuild(reading: BlockReading, function: Operation | None, deadline: float) -> dict[Value, Value]:
    """Returns what stands for the values that are gone, if other blocks may use them."""
    scope = reading.scope
    choice = extract(reading.problem, deadline)
    assert choice is not None
    # An example of the target's own, so that nothing is spelled as its neighbours are.
    example = Operation("stablehlo.return", [], [], scope.block.operations[0].location, style=Style())
    scope.block.operations, replacements, _ = raise_block(reading, choice, Speller([example]))
    region = scope.region if scope.escaping else Region([scope.block])
    replacements = refinement.replace_uses(scope.block, region, replacements, function)
    return replacements if scope.escaping else {}
