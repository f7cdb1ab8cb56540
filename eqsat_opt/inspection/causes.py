"""Which rules led to each change, by a run whose matches were recorded."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.egraph.trace import AFFINE_USE, Trace, TracedBlock
from eqsat_opt.inspection.changes import BlockNumber, gone_ops
from eqsat_opt.inspection.derivation import Derivation
from eqsat_opt.inspection.expressions import given_maps, nodes_of
from eqsat_opt.inspection.recording import MOVES, Recorder
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.operations import Operation

type _Causes = dict[Hashable, frozenset[str]]

_AFFINE_LEAVES = ("Num", "Dim", "Counter", "Symbol")


def causes_of_changes(recorder: Recorder) -> _Causes:
    """By the keys of `changes_in`."""
    causes: _Causes = {}
    for number, part in enumerate(recorder.trace.rounds):
        if part.options is not None:
            causes |= _in_round(number, part, part.options.snapshot, recorder)
    return causes


def _in_round(round_number: int, trace: Trace, snapshot: Snapshot, recorder: Recorder) -> _Causes:
    matches, owners = recorder.matches(trace, snapshot)
    leaves = {_leaf(owner): owner for block in trace.blocks for owner in block.reading.leaf_values}
    owners |= leaves
    given = list(leaves)
    for block in trace.blocks:
        for op in block.reading.scope.terms:
            owners |= _result_nodes(block, op)
            given += [_node_of(block, op), *_result_nodes(block, op)]
        given += [node for node, _ in block.reading.problem.inputs.values()]
    given += [node for expr in trace.expressions for node in nodes_of(expr, snapshot)]
    derivation = Derivation(matches, owners, given)
    seeds: dict[Hashable, set[int]] = {
        ((round_number, number), position): found
        for number, block in enumerate(trace.blocks)
        for position, found in _matches_by_op(block, derivation)
    }
    seeds |= {
        (round_number, at): found for at, found in enumerate(_matches_by_move(trace, snapshot, derivation))
    }
    rules = derivation.rules_behind(set().union(*seeds.values()))
    causes: _Causes = {
        key: frozenset().union(*(rules[number] for number in found)) for key, found in seeds.items()
    }
    for number, block in enumerate(trace.blocks):
        _pass_on_to_dropped_ops((round_number, number), block, causes)
    for _, before, after in given_maps(trace):
        changed = [old for old, new in zip(before.results, after.results, strict=True) if old != new]
        causes[before] = frozenset(rule for expr in changed for rule in _rules_on(expr, snapshot, derivation))
    return causes


def _leaf(owner: ClassId) -> Node:
    return Node("Val", (owner,))


def _node_of(block: TracedBlock, op: Operation) -> Node:
    scope = block.reading.scope
    return block.reading.snapshot.node_of(scope.terms[op], scope.numbers)


def _result_nodes(block: TracedBlock, op: Operation) -> dict[Node, ClassId]:
    reading, node = block.reading, _node_of(block, op)
    classes = [reading.class_of(value) for value in op.results]
    owner = reading.snapshot.owners.get(node)
    if owner is None or owner in classes:
        return {node: classes[0]}
    return {Node("Result", (owner, index)): result for index, result in enumerate(classes)}


def _matches_by_op(block: TracedBlock, derivation: Derivation) -> Iterator[tuple[int, set[int]]]:
    made = _makers_by_class(block, derivation)
    for op, position in gone_ops(block).items():
        found: set[int] = set()
        for node, owner in _result_nodes(block, op).items():
            chosen = (block.choice[owner].node or _leaf(owner)) if owner in block.choice else None
            found |= derivation.between(node, chosen)
            found |= made.get(owner, set())
            if node.name == "Result" and node.args[0] in block.choice:
                found |= derivation.between(_node_of(block, op), block.choice[node.args[0]].node)
        yield position, found


def _makers_by_class(block: TracedBlock, derivation: Derivation) -> dict[ClassId, set[int]]:
    """The matches that made each chosen node, and those below it down to the values of the input."""
    reading, made = block.reading, dict[ClassId, set[int]]()
    for owner, option in block.choice.items():
        nodes = [option.node]
        is_read = option.node is not None and option.node.name == "Read"
        if is_read and block.raised and option.children[0] not in block.raised.values:
            nodes += [node for node in reading.snapshot.classes[owner] if node.name == "Fused"]
        own = {derivation.makers[node] for node in nodes if node in derivation.makers}
        below = (made[child] for child in option.children if child not in reading.results)
        made[owner] = own.union(*below)
    return made


def _matches_by_move(trace: Trace, snapshot: Snapshot, derivation: Derivation) -> Iterator[set[int]]:
    """The maps of affine ops are simplified together, so each owes that to every identity that matched."""
    requests: dict[tuple[str, Operation | None], set[int]] = defaultdict(set)
    for fact, maker in derivation.makers.items():
        if fact.name == "at-most":
            requests[AFFINE_USE, None].add(maker)
        elif fact.name in MOVES and fact.args[0] in range(len(trace.structure)):
            requests[fact.name, trace.structure[fact.args[0]]].add(maker)
    for owner, uniters in derivation.uniters.items():
        if owner not in snapshot.types and owner not in snapshot.result_types:
            requests[AFFINE_USE, None].update(number for number, _ in uniters)
    for move in trace.moves:
        yield set().union(*(requests[name, move.about] for name in move.requests))


def _pass_on_to_dropped_ops(number: BlockNumber, block: TracedBlock, causes: _Causes) -> None:
    """An op that is no longer needed owes that to the rules that changed its users."""
    gone = gone_ops(block)
    for user in reversed(gone):
        for value in user.operands:
            if value.definer in gone and block.raised and value not in block.raised.replacements:
                causes[number, gone[value.definer]] |= causes[number, gone[user]]


def _rules_on(expr: AffineExpr, snapshot: Snapshot, derivation: Derivation) -> Iterable[str]:
    """Those that matched the expression or what rules made of it, since a normal form owes to them all."""
    reached = set(nodes_of(expr, snapshot))
    pending, rules = list(reached), set()
    opened: dict[ClassId, bool] = defaultdict(bool)
    while pending:
        node = pending.pop()
        owner = derivation.owners.get(node)
        if owner is None or node.name in _AFFINE_LEAVES:
            continue
        for number, union in derivation.uniters.get(owner, ()):
            if union.sides[0] == node or (union.sides[0] is None and not opened[owner]):
                match = derivation.matches[number]
                rules.add(match.rule)
                pending += [new for new in match.writes if new not in reached]
                reached.update(match.writes)
        opened[owner] = True
    return rules
