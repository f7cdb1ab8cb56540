"""What became of each op and each affine map of the input, and what that saved."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

from eqsat_opt.egraph.program_costs import Prices, operations_cost
from eqsat_opt.egraph.trace import Trace, TracedBlock
from eqsat_opt.inspection.expressions import given_maps
from eqsat_opt.inspection.places import Places, name_of
from eqsat_opt.ir.location import Location
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.statistics import Change

type BlockNumber = tuple[int, int]
"""Its round, and its place in that."""


class _Found(NamedTuple):
    location: Location
    key: Hashable
    title: str
    outcome: str
    saving: int | None


def changes_in(trace: Trace) -> list[tuple[Hashable, Change]]:
    """In the order of the input. Each has a key that is the same in any run on that input."""
    prices = trace.options.prices if trace.options is not None else Prices({})
    found: list[_Found] = []
    for number, part in enumerate(trace.rounds):
        for at, block in enumerate(part.blocks):
            found += _in_block((number, at), block, prices)
    for number, part in enumerate(trace.rounds):
        found += _moves(number, part, trace, prices)
    found += _outside_the_rules(trace, prices)
    for where, before, after in given_maps(trace):
        if after != before:
            found.append(_Found(where, before, str(before), f"became {after}", before.cost - after.cost))
    places = Places()
    found.sort(key=lambda item: (item.location.source.first_line, item.location.offset))
    return [
        (key, Change(places.text(where), op, outcome, saving)) for where, key, op, outcome, saving in found
    ]


def gone_ops(block: TracedBlock) -> dict[Operation, int]:
    """With their positions."""
    kept = set(block.raised.operations if block.raised else block.given)
    return {op: position for position, op in enumerate(block.given) if op not in kept}


def _in_block(number: BlockNumber, block: TracedBlock, prices: Prices) -> Iterator[_Found]:
    if block.raised is None:
        return
    replacements, gone = block.raised.replacements, gone_ops(block)
    unpaid = set(block.raised.operations).difference(block.given)
    successors: dict[Operation, list[Operation]] = {}
    for op in gone:
        values = [replacements[value] for value in op.results if value in replacements]
        successors[op] = list(dict.fromkeys(value.definer for value in values if value.definer in unpaid))
        unpaid.difference_update(successors[op])
    made = {op: _with_new_operands(successors[op], unpaid) for op in gone}
    savings = {op: operations_cost([op], prices) - operations_cost(made[op], prices) for op in gone}
    leaders = _leaders(gone, replacements)
    for op, leader in leaders.items():
        savings[leader] += savings.pop(op)
    for op, position in gone.items():
        values = [replacements[value] for value in op.results if value in replacements]
        if made[op]:
            outcome = f"became {', '.join(new.name for new in reversed(made[op]))}"
        elif values:
            outcome = f"was replaced by {', '.join(_given_name(value, block) for value in values)}"
        elif op not in leaders:
            outcome = "is not needed"
        else:
            is_fused = any(block.reading.class_of(value) in block.choice for value in op.results)
            outcome = f"{'was fused into' if is_fused else 'went with'} {name_of(leaders[op].results[0])}"
        yield _Found(op.location, (number, position), _title(op), outcome, savings.get(op))


def _leaders(gone: Collection[Operation], replacements: Mapping[Value, Value]) -> dict[Operation, Operation]:
    """For each op that nothing stands in for, the changed op that last needed it."""
    leaders: dict[Operation, Operation] = {}
    for user in reversed(list(gone)):
        for op in (value.definer for value in (*user.operands, *user.captures())):
            if op and op in gone and replacements.keys().isdisjoint(op.results):
                leaders.setdefault(op, leaders.get(user, user))
    return leaders


def _with_new_operands(ops: list[Operation], unpaid: set[Operation]) -> list[Operation]:
    """A new op that several need is charged to the first."""
    made = list(ops)
    for op in made:
        for value in op.operands:
            if value.definer in unpaid:
                unpaid.remove(value.definer)
                made.append(value.definer)
    return made


def _given_name(value: Value, block: TracedBlock) -> str:
    assert block.raised is not None
    if value.name:
        return name_of(value)
    return name_of(next(old for old, new in block.raised.replacements.items() if new is value))


def _moves(number: int, part: Trace, whole: Trace, prices: Prices) -> Iterator[_Found]:
    """An op counts once wherever it stands, so only one that goes saves anything."""
    changed_later = {op for each in whole.rounds[number + 1 :] for op in _gone_in(each)}
    listed = {move.op for move in part.moves}
    for position, move in enumerate(part.moves):
        inside = (op for op in move.op.walk() if op is move.op or op not in listed) if move.is_gone else ()
        lost = [
            op for op in inside if op not in whole.survivors and op not in changed_later and not op.regions
        ]
        saving = operations_cost(lost, prices) if move.is_gone else None
        yield _Found(move.op.location, (number, position), _title(move.op), move.outcome, saving)


def _gone_in(part: Trace) -> Iterator[Operation]:
    yield from (op for block in part.blocks for op in gone_ops(block))
    yield from (move.op for move in part.moves if move.is_gone)


def _outside_the_rules(trace: Trace, prices: Prices) -> Iterator[_Found]:
    explained = {op for part in trace.rounds for op in _gone_in(part)}
    for op, parent in trace.parents.items():
        if op in trace.survivors or op in explained or not (parent is None or parent in trace.survivors):
            continue
        if op.name == "func.call":
            yield _Found(op.location, op, _title(op), "was inlined", 0)
        elif op.name != "func.func":
            yield _Found(op.location, op, _title(op), "is not needed", operations_cost([op], prices))


def _title(op: Operation) -> str:
    return f"{name_of(op.results[0])} = {op.name}" if op.results and op.results[0].name else op.name
