"""Sets `tac.device` by the costs that rules/optional/choose-devices.egg derives, with an ILP."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import highspy

from eqsat_opt.backend.arrays import array_of
from eqsat_opt.egraph.costs import bytes_of
from eqsat_opt.egraph.facts import Facts, write_term
from eqsat_opt.egraph.highs import new_solver, run_alone
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.saturation import saturate
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.type_queries import structure_of
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error, diagnostic
from eqsat_opt.ir.operations import Module, Operation, Value
from eqsat_opt.ir.syntax import STRING, split_list
from eqsat_opt.ir.types import Type

type Costs = Mapping[Operation, Mapping[str, float]]

_TABLES = ("device-cost", "transfer-cost")
_COSTS = r'"?per_device_costs"? ?= ?(\{[^{}]*\}|#\w+)'
_DEVICE = rf'"?tac\.device"? ?= ?({STRING})'
_SKIPS = r'"?(tac\.skip_target_annotation)\b"?'
_ENTRY = re.compile(r'"?([^"=]+?)"? ?= ?(-?[\w.+\-]+)(?: ?: ?(\w+))?')


def choose_devices(
    modules: Sequence[Module], program: Program, limits: Limits, warnings: list[str]
) -> dict[Module, Error]:
    """Changes the modules in place. Returns the error of each whose costs cannot be read."""
    errors: dict[Module, Error] = {}
    listed: dict[Operation, dict[str, float]] = {}
    for module in modules:
        try:
            listed |= {op: _listed_costs(op, module) for op in module.body.walk() if _find(_COSTS, op)}
        except Error as error:
            errors[module] = error
    if not listed:
        return errors
    ops = [op for module in modules for op in module.body.walk() if op in listed or _find(_DEVICE, op)]
    costs, transfers = _derived_costs(ops, listed, program, limits)
    for op in listed:
        if op not in costs and not _find(_SKIPS, op):
            warnings.append(diagnostic("warning", f"no device supports this '{op.name}'", op.location))
    fixed = {op: {device: 0.0} for op in ops if (device := _device(op))}
    for op, device in _cheapest(fixed | costs, transfers, limits.time_limit).items():
        if device != _device(op):
            _set_device(op, device)
    return errors


def _find(pattern: str, op: Operation) -> re.Match[str] | None:
    """Any op may have these attributes, also one that is only text. A function's are not about an op."""
    matches = re.finditer(rf"(?<![\w.]){pattern}|{STRING}", op.written or "") if op.results else ()
    return next((match for match in matches if match[1]), None)


def _device(op: Operation) -> str | None:
    found = _find(_DEVICE, op)
    return found[1][1:-1] if found else None


def _listed_costs(op: Operation, module: Module) -> dict[str, float]:
    found = _find(_COSTS, op)
    assert found is not None
    costs = {}
    for item in split_list(module.aliases.get(found[1], found[1])[1:-1]):
        try:
            entry = _ENTRY.fullmatch(item)
            cost = float(array_of(Literal(entry[2], Type(entry[3] or "f64")))) if entry else math.nan
        except Error:
            cost = math.nan
        if entry is None or math.isnan(cost):
            raise Error(f"expected a device and a number in per_device_costs, not '{item}'", op.location)
        costs[entry[1]] = cost if math.isfinite(cost) else -1.0
    return costs


def _derived_costs(
    ops: Sequence[Operation], listed: Costs, program: Program, limits: Limits
) -> tuple[dict[Operation, dict[str, float]], dict[Value, float]]:
    values, facts = [value for op in ops for value in op.results], Facts()
    for number, op in enumerate(ops):
        facts.add(write_term(Term("set", (Term("skips-annotation", (number,)), bool(_find(_SKIPS, op))))))
        for device, cost in listed.get(op, {}).items():
            facts.add(f"(listed-cost {number} {write_term(device)} {cost:f})")
    for number, value in enumerate(values):
        facts.add(f"(value-bytes {number} {min(_bytes(value.type), 2**62)})")
    with Supervisor() as supervisor:
        saturation = saturate(supervisor, program, facts.text(), limits)
        tables = supervisor.read(_TABLES, program.vocabulary.sorts) if saturation.iterations else None
    costs: dict[Operation, dict[str, float]] = defaultdict(dict)
    for (number, device), cost in sorted(tables["device-cost"]) if tables else ():
        costs[ops[number]][device] = cost
    return costs, {values[number]: cost for (number,), cost in (tables["transfer-cost"] if tables else ())}


def _bytes(type: Type) -> int:
    """A quantized element counts as the integer that stores it."""
    if type.is_modelled or not type.element.startswith("tensor"):
        return bytes_of(type)
    _, shape, element = structure_of(type).args
    return bytes_of(Type.tensor(shape, element))


def _cheapest(costs: Costs, transfers: Mapping[Value, float], seconds: float) -> dict[Operation, str]:
    solver = new_solver(time_limit=float(seconds), mip_rel_gap=0.0, mip_abs_gap=0.0)
    # On a tie, an op stays where it is.
    runs = {
        op: {device: solver.addBinary(cost + 1e-5 * (device != _device(op))) for device, cost in each.items()}
        for op, each in costs.items()
    }
    copies = {}
    for op, devices in runs.items():
        solver.addConstr(solver.qsum(devices.values()) == 1)
        for operand in op.operands:
            sources = runs.get(operand.definer, {}) if operand.definer else {}
            for device, is_here in devices.items() if sources else ():
                if (operand, device) not in copies:
                    copies[operand, device] = solver.addVariable(0, 1, transfers.get(operand, 0.0))
                solver.addConstr(copies[operand, device] + sources.get(device, 0) >= is_here)
    run_alone(solver)
    if solver.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
        # Time ran out, so the transfers go unweighed.
        return {op: min(each, key=each.__getitem__) for op, each in costs.items()}
    chosen = solver.getSolution().col_value
    return {op: max(devices, key=lambda name: chosen[devices[name].index]) for op, devices in runs.items()}


def _set_device(op: Operation, device: str) -> None:
    assert op.written is not None
    entry = f'tac.device = "{device}"'
    if old := _find(_DEVICE, op):
        op.written = op.written[: old.start()] + entry + op.written[old.end() :]
    elif costs := _find(_COSTS, op):
        op.written = f"{op.written[: costs.end()]}, {entry}{op.written[costs.end() :]}"
    op.extra_attributes = {**op.extra_attributes, "tac.device": f'"{device}"'}
