"""Finds a block's values and ops in the saturated e-graph."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from eqsat_opt.dialects.linalg import ELEMENTWISE
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.extraction import Problem
from eqsat_opt.egraph.lowering import Scope
from eqsat_opt.egraph.options import Options
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.ir.operations import Operation, Value

_WITH_SPARE_OPERAND = {"tosa.transpose", "tf.Transpose", "tfl.transpose", *ELEMENTWISE}


class GivenOp(NamedTuple):
    op: Operation
    spare: Sequence[Value]
    """The operands that are no part of its term."""
    accesses: Sequence[tuple[ClassId, Node]]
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

    def _add_roots(self, values: Sequence[Value], position: int) -> None:
        for value in values:
            if value.definer in self.scope.terms:
                self.needs.setdefault(position, []).append(self.class_of(value))
                self.problem.roots.setdefault(self.class_of(value), position)

    def _add_floating(self, op: Operation, position: int) -> None:
        snapshot, scope, inputs = self.snapshot, self.scope, self.problem.inputs
        if op in scope.stencils:
            stencil, numbers = scope.stencils[op]
            node = Node(stencil.term.name, stencil.arguments([snapshot.values[item] for item in numbers]))
        else:
            node = snapshot.node_of(scope.terms[op], scope.numbers)
        spare = op.operands[-1:] if op.name in _WITH_SPARE_OPERAND and len(op.operands) > 1 else ()
        if spare and op.name not in ELEMENTWISE:
            self._add_roots(spare, position)
        accesses = self._add_accesses(scope.terms[op], position) if node.name == generics.NAME else ()
        if node not in self.ops:
            self.ops[node] = GivenOp(op, spare, accesses)
        owner = snapshot.owners.get(node)
        if owner and owner not in inputs:
            inputs[owner] = node, position
        for index, value in enumerate(op.results):
            result = snapshot.values[scope.numbers[value]]
            self.results[result].append(value)
            if result not in inputs:
                inputs[result] = Node("Result", (owner, index)), position

    def _add_accesses(self, generic: Term, position: int) -> list[tuple[ClassId, Node]]:
        snapshot, (reads, writes, *_) = self.snapshot, generic.args
        nodes = (snapshot.node_of(access, self.scope.numbers) for access in (*reads, *writes))
        accesses = [(snapshot.owners[node], node) for node in nodes if node in snapshot.owners]
        for owner, node in accesses:
            self.problem.inputs.setdefault(owner, (node, position))
        return accesses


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
