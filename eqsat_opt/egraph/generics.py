"""`linalg.generic` into the e-graph and out of it. Each operand is an access: a value with its map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqsat_opt.dialects.linalg import SEGMENTS
from eqsat_opt.egraph.affine import to_term
from eqsat_opt.egraph.bodies import Bodies
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.affine import AffineExpr, AffineMap, Dim, substitute
from eqsat_opt.ir.cloning import clone_operations
from eqsat_opt.ir.location import Location
from eqsat_opt.ir.operations import Block, Operation, Region, Style, Value
from eqsat_opt.ir.types import DYNAMIC, Type

NAME = "linalg.generic"


def term(op: Operation, bodies: Bodies) -> Term | None:
    maps: Sequence[AffineMap] = op.attributes["indexing_maps"]
    iterators = op.attributes["iterator_types"]
    input_count, output_count = op.attributes[SEGMENTS.name]
    if output_count != len(op.results) or any(map.symbol_count for map in maps):
        return None
    spans_loops = [
        map.positions is not None and sorted(map.positions) == [*range(len(iterators))] for map in maps
    ]
    loops = Term("Covered", (loop_extents(op),)) if any(spans_loops[input_count:]) else Term("Uncovered")
    used = {value for inner in op.regions[0].walk() for value in inner.operands}
    accesses = []
    for position, (operand, map) in enumerate(zip(op.operands, maps, strict=True)):
        results = tuple(to_term(expr) for expr in map.results)
        if position < input_count:
            accesses.append(Term("Read", (operand, results, loops)))
            continue
        overwrites = (
            spans_loops[position]
            and set(iterators) <= {"parallel"}
            and op.body.arguments[position] not in used
        )
        accesses.append(Term("Overwrite" if overwrites else "Write", (operand, results)))
    has_indices = any(inner.name == "linalg.index" for inner in op.body.operations)
    reads, writes = tuple(accesses[:input_count]), tuple(accesses[input_count:])
    return Term(
        NAME, (reads, writes, iterators, bodies.term(op.body, loop_extents(op) if has_indices else ()))
    )


def loop_extents(op: Operation) -> tuple[int, ...]:
    extents = [DYNAMIC] * len(op.attributes["iterator_types"])
    for operand, map in zip(op.operands, op.attributes["indexing_maps"], strict=True):
        for expr, extent in zip(map.results, operand.type.shape, strict=False):
            if isinstance(expr, Dim):
                extents[expr.position] = max(extents[expr.position], extent)
    return tuple(extents)


class Operand(NamedTuple):
    value: Value
    indices: tuple[AffineExpr, ...]


@dataclass
class GenericBuilder:
    """Assembles one generic from the bodies that run in it, producers first."""

    iterators: tuple[str, ...]
    inputs: dict[Operand, Value] = field(default_factory=dict)
    outputs: list[tuple[Operand, Value]] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    terminator: Operation | None = None

    def read(self, operand: Operand, argument: Value) -> Value:
        """The block argument that holds the operand's element. It is modelled on `argument`."""
        return self.inputs.setdefault(operand, Value(argument.type, argument.name))

    def write(self, operand: Operand, argument: Value) -> Value:
        self.outputs.append((operand, Value(argument.type, argument.name)))
        return self.outputs[-1][1]

    def run(self, body: Block, bindings: Mapping[Value, Value], loops: Sequence[int]) -> list[Value]:
        """Adds a copy of `body`, whose loop `i` is our loop `loops[i]`, and returns what it yields."""
        *ops, self.terminator = clone_operations(body.operations, dict(bindings))
        for op in ops:
            if op.name == "linalg.index" and loops[op.attributes["dim"]] != op.attributes["dim"]:
                op.attributes, op.written = {"dim": loops[op.attributes["dim"]]}, None
        self.operations += ops
        return self.terminator.operands

    def finish(self, location: Location, style: Style) -> Operation:
        assert self.terminator is not None
        operands, arguments = zip(*self.inputs.items(), *self.outputs, strict=True)
        attributes = {
            "indexing_maps": tuple(AffineMap(len(self.iterators), 0, item.indices) for item in operands),
            "iterator_types": self.iterators,
            SEGMENTS.name: (len(self.inputs), len(self.outputs)),
        }
        body = Block([*self.operations, self.terminator], list(arguments))
        results = [Value(operand.value.type) for operand, _ in self.outputs]
        values = [operand.value for operand in operands]
        return Operation(NAME, values, results, location, attributes, [Region([body])], style)


def in_loops(indices: Sequence[AffineExpr], loops: Sequence[int]) -> tuple[AffineExpr, ...]:
    dims = [Dim(loop) for loop in loops]
    return tuple(substitute(expr, dims) for expr in indices)


def copy(
    source: Operand, destination: Value, location: Location, style_of: Callable[[str], Style]
) -> Operation:
    """The generic that fills `destination` from `source`."""
    loops = range(destination.type.rank)
    builder = GenericBuilder(("parallel",) * len(loops))
    element = builder.read(source, Value(Type(source.value.type.element), "in"))
    builder.write(Operand(destination, tuple(map(Dim, loops))), Value(element.type, "out"))
    builder.terminator = Operation("linalg.yield", [element], [], location, style=style_of("linalg.yield"))
    return builder.finish(location, style_of(NAME))
