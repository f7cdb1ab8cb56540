"""Finds a block's values and ops in the saturated e-graph."""

from collections import defaultdict
from typing import NamedTuple

from eqsat_opt.dialects.linalg import ELEMENTWISE
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.extraction import Problem
from eqsat_opt.egraph.lowering import Scope
from eqsat_opt.egraph.options import Options
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.ir.operations import Operation, Value

_WITH_SPARE_OPERAND = ("tosa.transpose", "tf.Transpose", "tfl.transpose", *ELEMENTWISE)


class GivenOp(NamedTuple):
    op: Operation
    spare: list[Value]
    """The operands that are no part of its term."""
    accesses: list[tuple[ClassId, Node]]
    """A generic's operands as the input has them."""


class BlockReading:
    def __init__(self, scope: Scope, options: Options) -> None:
        self.scope = scope
        self.snapshot = options.snapshot
        self.problem = Problem(options, {}, {}, {})
        self.leaf_values: dict[ClassId, Value] = {}
        self.results: dict[ClassId, list[Value]] = defaultdict(list)
        """The results of the floating ops."""
        self.ops: dict[Node, GivenOp] = {}
        self.needs: dict[int, list[ClassId]] = {}
        """The roots that must be there before the op at each position."""
        operations = scope.block.operations
        positions = {op: position for position, op in enumerate(operations)}
        leaves = [value for value in scope.numbers if value.definer not in scope.terms]
        for position, value in sorted(
            ((positions.get(value.definer, -1) if value.definer else -1, value) for value in leaves),
            key=lambda item: item[0],
        ):
            self.problem.leaves.setdefault(self.class_of(value), position)
            self.leaf_values.setdefault(self.class_of(value), value)
        for position, op in enumerate(operations):
            if op in scope.terms:
                self._add_floating(op, position)
            else:
                self._add_roots([*op.operands, *op.captures()], position)
        self._add_roots([value for value in scope.numbers if value in scope.escaping], len(operations) - 1)

    def class_of(self, value: Value) -> ClassId:
        return self.snapshot.values[self.scope.numbers[value]]

    def _add_roots(self, values: list[Value], position: int) -> None:
        for value in values:
            if value.definer in self.scope.terms:
                self.needs.setdefault(position, []).append(self.class_of(value))
                self.problem.roots.setdefault(self.class_of(value), position)

    def _add_floating(self, op: Operation, position: int) -> None:
        snapshot, term, inputs = self.snapshot, self.scope.terms[op], self.problem.inputs
        if op in self.scope.stencils:
            stencil, numbers = self.scope.stencils[op]
            node = Node(term.name, stencil.arguments([snapshot.values[number] for number in numbers]))
        else:
            node = snapshot.node_of(term, self.scope.numbers)
        accesses = []
        if term.name == generics.NAME:
            parts = [
                snapshot.node_of(access, self.scope.numbers) for access in (*term.args[0], *term.args[1])
            ]
            accesses = [(snapshot.owners[part], part) for part in parts if part in snapshot.owners]
        spare = op.operands[-1:] if op.name in _WITH_SPARE_OPERAND and len(op.operands) > 1 else []
        if op.name not in ELEMENTWISE:
            self._add_roots(spare, position)
        self.ops.setdefault(node, GivenOp(op, spare, accesses))
        owner = snapshot.owners.get(node)
        for key, part in [*accesses, *([(owner, node)] if owner else [])]:
            inputs.setdefault(key, (part, position))
        for index, value in enumerate(op.results):
            self.results[self.class_of(value)].append(value)
            inputs.setdefault(self.class_of(value), (Node("Result", (owner, index)), position))


def has_no_alternative(scope: Scope, snapshot: Snapshot) -> bool:
    """Whether the block is one op that the rules found nothing about, as most bodies of reductions are."""
    if len(scope.terms) > 1:
        return False
    classes = {snapshot.values[number] for number in scope.numbers.values()}
    return len(classes) == len(scope.numbers) and all(
        snapshot.classes.get(snapshot.values[scope.numbers[op.results[0]]])
        == [snapshot.node_of(term, scope.numbers)]
        for op, term in scope.terms.items()
    )
