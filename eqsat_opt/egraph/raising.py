"""Turns a choice of nodes back into a block. A chosen op of the input keeps its text and its place."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from eqsat_opt.dialects.linalg import ELEMENTWISE
from eqsat_opt.egraph import generics, poison
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.calls import Call
from eqsat_opt.egraph.extraction import Choice, children_first, ready_positions
from eqsat_opt.egraph.fusion import place_generics
from eqsat_opt.egraph.options import ACCESSES
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.spelling import Speller
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.ir.cloning import clone_block
from eqsat_opt.ir.operations import Operation, Region, Value


class Raised(NamedTuple):
    operations: list[Operation]
    replacements: dict[Value, Value]
    """For the values of the ops that are gone."""
    values: dict[ClassId, Value]


def raise_block(reading: BlockReading, choice: Choice, speller: Speller | None = None) -> Raised:
    """It changes nothing."""
    raiser = _Raiser(reading, choice, speller)
    raiser.walk()
    replacements = {
        value: raiser.values[owner]
        for owner, values in reading.results.items()
        for value in values
        if raiser.values.get(owner, value) is not value
    }
    return Raised(raiser.speller.operations, replacements, raiser.values)


def raise_anew(
    reading: BlockReading, choice: Choice, operands: dict[ClassId, Value]
) -> tuple[list[Operation], dict[ClassId, Value]]:
    """New ops for all of `choice`, which starts from `operands`, and the value of each class."""
    raiser = _Raiser(reading, choice)
    raiser.given, raiser.values, raiser.done = {}, dict(operands), set(operands)
    raiser._materialize(choice)
    return raiser.speller.operations, raiser.values


class _Raiser:
    def __init__(self, reading: BlockReading, choice: Choice, speller: Speller | None = None) -> None:
        self.reading = reading
        self.choice = choice
        self.given = reading.ops
        self.overexposed: set[ClassId] = set()
        self.options = reading.problem.options
        self.calls = self.options.calls
        # A constant from outside the block may be the only example of its op.
        constants = [
            leaf.definer for leaf in reading.leaf_values.values() if leaf.definer and constant_of(leaf)
        ]
        self.speller = speller or Speller([*reading.scope.block.operations, *constants])
        self.placements = place_generics(choice, reading.problem.roots, self.options)
        self.members: dict[ClassId, list[ClassId]] = defaultdict(list)
        """The generics whose bodies run in each kernel, producers first."""
        for generic in reversed(self.placements):
            self.members[self.placements[generic].kernel].append(generic)
        self.values: dict[ClassId, Value] = {}
        self.ops: dict[ClassId, Operation] = {}
        self.done: set[ClassId] = set()
        self.pending = set(reading.scope.block.operations)

    def walk(self) -> None:
        reading = self.reading
        ready = ready_positions(reading.problem, self.choice)
        self.overexposed = poison.overexposed(reading, self.choice)
        for position, op in enumerate(reading.scope.block.operations):
            self.speller.location = op.location
            if position in reading.needs:
                self._materialize(reading.needs[position])
            if op not in reading.scope.terms:
                self.pending.remove(self.speller.add(op))
                continue
            for owner in map(reading.class_of, op.results):
                if owner not in self.done and ready.get(owner, position) < position:
                    self._materialize([owner])

    def _materialize(self, owners: Iterable[ClassId]) -> None:
        for owner in children_first(self.choice, owners, self.done):
            node = self.choice[owner].node
            if node is None:
                self.values[owner] = self.reading.leaf_values[owner]
            elif node.name == "Result":
                if op := self.ops.get(node.args[0]):
                    self._define(owner, op.results[node.args[1]])
            elif node.name == "Refining":
                self._define(owner, self.values[node.args[0]])
            elif node.name in ("Blank", "BlankLike"):
                like = (self.values[node.args[0]], node.args[1]) if node.name == "BlankLike" else ()
                self.values[owner] = self.speller.blank(self.options.types[owner], *like)
            elif node.name not in ACCESSES and (owner in self.members or owner not in self.placements):
                op = self.ops[owner] = self._kept(owner, node) or self._made(owner, node)
                if owner in self.options.types:
                    self._define(owner, op.results[0])

    def _define(self, owner: ClassId, value: Value) -> None:
        """A new op takes the name and the location of the input's op for the same value."""
        self.values[owner] = value
        op = value.definer
        if op and op not in self.reading.scope.terms and owner in self.reading.results:
            first = self.reading.results[owner][0]
            assert first.definer is not None
            value.name = first.name if first.pack_index is None and len(op.results) == 1 else None
            op.location, op.debug_location = first.definer.location, first.definer.debug_location

    def _kept(self, owner: ClassId, node: Node) -> Operation | None:
        given = self.given.get(node)
        call = self.choice[owner].call
        if given is None or (call and call.attributes and self._shared_flags(owner, call) != call.attributes):
            return None
        op, spare, accesses = given
        if owner in self.members and (
            len(self.members[owner]) > 1 or any(self.choice[key].node != item for key, item in accesses)
        ):
            return None
        return self.speller.add(op) if all(map(self._is_defined, spare)) else None

    def _is_defined(self, value: Value) -> bool:
        if value.definer in self.reading.scope.terms:
            return self.reading.class_of(value) in self.values
        return value.definer not in self.pending

    def _made(self, owner: ClassId, node: Node) -> Operation:
        types = self.options.result_types(owner)
        if node.name == "Transpose":
            return self.speller.transpose(self.values[node.args[0]], node.args[1], types[0])
        if node.name == "Broadcast":
            return self.speller.broadcast(self.values[node.args[0]], node.args[1], types[0])
        if node.name == generics.NAME:
            return self.speller.add(self._kernel(owner, node))
        call = self.choice[owner].call
        assert call is not None
        attributes = {
            name: self.calls.literals.literal(value) if isinstance(value, Term) else value
            for name, value in self._shared_flags(owner, call).items()
        }
        regions = [
            Region([clone_block(self.calls.bodies[body].block, self._captures(body))]) for body in call.bodies
        ]
        operands = [self.values[item] for item in call.operands]
        if call.name in ELEMENTWISE:
            operands.append(self.speller.blank(types[0], operands[0], range(types[0].rank)))
        op = self.speller.make(call.name, operands, types, attributes, regions)
        op.extra_attributes = call.extra_attributes
        return op

    def _shared_flags(self, owner: ClassId, call: Call) -> dict[str, Any]:
        """The op stands in for all the input's ops of its class, so it promises only what they all did."""
        attributes = dict(call.attributes)
        for name, promised in call.attributes.items():
            if isinstance(promised, frozenset) and promised:
                ops = [value.definer for value in self.reading.results.get(owner, ()) if value.definer]
                kept = promised - poison.FLAGS if owner in self.overexposed else promised
                attributes[name] = kept.intersection(*(op.attributes.get(name, ()) for op in ops))
        return attributes

    def _captures(self, body: Term) -> dict[Value, Value]:
        values = (self.values[owner] for owner in body.args[1])
        return dict(zip(self.calls.bodies[body].captures, values, strict=True))

    def _kernel(self, kernel: ClassId, node: Node) -> Operation:
        builder = generics.GenericBuilder(node.args[2])
        elements: dict[ClassId, Value] = {}
        for generic in self.members[kernel]:
            reads, writes, _, body = self._node(generic).args
            block, loops = self.calls.bodies[body].block, self.placements[generic].loops
            bindings = self._captures(body)
            for access, argument in zip((*reads, *writes), block.arguments, strict=True):
                source, indices, *_ = self._node(access).args
                if source not in self.values:
                    bindings[argument] = elements[self._node(source).args[0]]
                    continue
                exprs = [self.options.snapshot.indices[index] for index in indices]
                operand = generics.Operand(self.values[source], generics.in_loops(exprs, loops))
                if access in reads:
                    bindings[argument] = builder.read(operand, argument)
                elif generic == kernel:
                    bindings[argument] = builder.write(operand, argument)
            elements[generic] = builder.run(block, bindings, loops)[0]
        return builder.finish(self.speller.location, self.speller.style_of(generics.NAME))

    def _node(self, owner: ClassId) -> Node:
        node = self.choice[owner].node
        assert node is not None
        return node
