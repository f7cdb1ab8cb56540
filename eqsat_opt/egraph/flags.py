"""Which ops must give up `nsw` and `nuw`.

With them an overflow is poison, which spreads to whatever uses the result. So an op keeps them only if
everything that it reaches afterwards was reached by it before.
"""

from collections.abc import Iterable
from typing import NamedTuple

from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.operations import Value

OVERFLOW = "overflowFlags"


class _Poison(NamedTuple):
    """Sets of ops, as bits."""

    certain: int = 0
    possible: int = 0
    """Those too that pass through the arm of a select."""


def _joined(own: int, operands: Iterable[_Poison], is_select: bool) -> _Poison:
    certain = possible = own
    for position, operand in enumerate(operands):
        certain |= 0 if is_select and position else operand.certain
        possible |= operand.possible
    return _Poison(certain, possible)


def overexposed(reading: BlockReading, choice: Choice) -> set[ClassId]:
    """The classes whose chosen op may not promise that it does not overflow."""
    flagged = {
        owner: option.node
        for owner, option in choice.items()
        if option.call and option.call.attributes.get(OVERFLOW)
    }
    if not flagged:
        return set()
    bits: dict[Node | None, int] = {node: 1 << position for position, node in enumerate(flagged.values())}
    scope, before = reading.scope, dict[Value, _Poison]()
    for op, term in scope.terms.items():
        own = bits.get(reading.snapshot.node_of(term, scope.numbers), 0) if OVERFLOW in op.attributes else 0
        operands = (before.get(value, _Poison()) for value in (*op.operands, *op.captures()))
        before |= dict.fromkeys(op.results, _joined(own, operands, op.name == "arith.select"))
    after: dict[ClassId, _Poison] = {}
    for owner, option in choice.items():
        given = reading.ops.get(option.node) if option.node else None
        is_select = given is not None and given.op.name == "arith.select"
        after[owner] = _joined(bits.get(option.node, 0), map(after.__getitem__, option.children), is_select)
    pinned = (op for op in scope.block.operations if op not in scope.terms)
    lost = 0
    for value in (*scope.escaping, *(value for op in pinned for value in (*op.operands, *op.captures()))):
        if value in before:
            old, new = before[value], after[reading.class_of(value)]
            lost |= new.certain & ~old.certain | new.possible & ~old.possible
    return {owner for owner, node in flagged.items() if bits[node] & lost}
