"""Pure regions. The e-graph knows one by its number and the values that it uses from outside."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import has_term, type_term
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.operations import Block, Operation, Value


class Body(NamedTuple):
    block: Block
    captures: tuple[Value, ...]


def constant_of(value: Value) -> Literal | None:
    """The literal, if a plain constant op defines `value`."""
    op = value.definer
    if (
        op is None
        or op.extra_attributes
        or not op.name.endswith((".constant", ".const", ".Const", ".pseudo_const"))
    ):
        return None
    literal = next(iter(op.attributes.values()), None)
    return literal if isinstance(literal, Literal) else None


class Bodies:
    """Regions that read alike, of ops in one block, share a number."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.bodies: list[Body] = []

    def start_block(self) -> None:
        self.numbers.clear()

    def __getitem__(self, term: Term) -> Body:
        body: Body = self.bodies[term.args[0]]
        return body

    def is_valid(self, term: Term) -> bool:
        number, captures = term.args
        return number in range(len(self.bodies)) and len(captures) == len(self[term].captures)

    def term(self, block: Block, extents: tuple[int, ...] = ()) -> Term:
        """`extents` are those of the loops that the body knows the range of."""
        ops = [inner for op in block.operations for inner in op.walk()]
        defined = [
            *block.arguments,
            *(value for op in ops for value in (*op.inner_definitions(), *op.results)),
        ]
        positions = {value: position for position, value in enumerate(defined)}
        captures = tuple(
            dict.fromkeys(value for op in ops for value in op.operands if value not in positions)
        )
        positions |= {value: -1 - position for position, value in enumerate(captures)}
        key = (
            extents,
            tuple(value.type for value in (*defined, *captures)),
            # A body is optimized with what it knows of the constants that it captures.
            tuple(map(constant_of, captures)),
            tuple((op.name, op.written, tuple(positions[value] for value in op.operands)) for op in ops),
            id(block) if any(op.regions or (op.written is None and op.attributes) for op in ops) else None,
        )
        number = self.numbers.setdefault(key, len(self.bodies))
        if number == len(self.bodies):
            self.bodies.append(Body(block, captures))
        return Term("Body", (number, captures))


def body_facts(term: Term, block: Block) -> Iterator[tuple[Term, object]]:
    """Each is a function's entry with its value, or a relation's row with None."""
    *ops, terminator = block.operations
    for name, values in (("argument-type", block.arguments), ("yield-type", terminator.operands)):
        for position, value in enumerate(values):
            if has_term(value.type):
                yield Term(name, (term, position)), type_term(value.type)
    yielded = terminator.operands[0] if len(terminator.operands) == 1 else None
    yield (
        Term("yielded-argument", (term,)),
        block.arguments.index(yielded) if yielded in block.arguments else -1,
    )
    if len(ops) == 1 and _just_applies(ops[0], block):
        yield Term("applies", (term, as_stablehlo(ops[0].name))), None


def _just_applies(op: Operation, block: Block) -> bool:
    return (
        op.operands == block.arguments
        and op.results == block.operations[-1].operands
        and not op.regions
        and not any(op.attributes.values())
    )
