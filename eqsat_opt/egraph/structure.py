"""Tells the rules about loops and branches, in the words of core/structure.egg."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.affine_operands import AffineOperands
from eqsat_opt.egraph.affine_uses import AffineUses, Place
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.egraph.value_types import has_term
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Value
from eqsat_opt.ir.regions import is_open
from eqsat_opt.ir.types import DYNAMIC

COUNTED_LOOPS = ("scf.for", "affine.for")
EFFECTS = ("none", "memory", "unknown")

_VALUE = f"(Val {NUMBER})"
_CONDITIONALS = ("scf.if", "stablehlo.if", "tosa.cond_if")
_MEMORY_DIALECTS = ("affine", "linalg", "memref")

type Numbering = Callable[[Block, Value], int]
"""The number of a value in the e-graph, as a block sees it."""


def effects_of(op: Operation) -> str:
    """The strongest of `EFFECTS` that the op may have. A loop that may never end has unknown ones."""
    if is_pure(op):
        return "none"
    is_followed = is_open(op) and not op.name.endswith(("while", "parallel"))
    if not (is_followed or (op.is_decoded and op.dialect in _MEMORY_DIALECTS)):
        return "unknown"
    inner = (item for region in op.regions for block in region.blocks for item in block.operations[:-1])
    own = "none" if is_followed else "memory"
    return max([own, *map(effects_of, inner)], key=EFFECTS.index)


def switch_cases(op: Operation) -> tuple[int, ...]:
    """The values that choose a region other than the default."""
    return tuple(op.attributes.get("cases", range(len(op.regions) - 1)))


@dataclass
class Structure:
    facts: Facts
    number: Numbering
    numbered: Callable[[Block], Mapping[Value, int]]
    """The values that a block has in the e-graph so far."""
    ops: list[Operation] = field(default_factory=list)
    """The loops and branches, by number."""
    homes: dict[Value, Place] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.operands = AffineOperands()
        self.affine = AffineUses(self.facts, self.number, self.homes)

    def numbers(self) -> dict[Value, int]:
        """Each value's number in the block that defines it, if it has one."""
        blocks = {home.block for home in self.homes.values()}
        pairs = ((block, *item) for block in blocks for item in self.numbered(block).items())
        return {
            value: number
            for block, value, number in pairs
            if value in self.homes and self.homes[value].block is block
        }

    def add_module(self, module: Module) -> None:
        if not any(is_open(op) or op.dialect in ("affine", "linalg") for op in module.body.walk()):
            return
        places = dict(self._places(module.body, None, []))
        self.operands.add(list(places))
        mapped = {value for op in places if op.dialect == "affine" for value in op.operands}
        for op in places if mapped else ():
            for value in mapped.intersection(op.operands):
                self.affine.users[value].append(op)
        unknown = {value for op in places if op.name in FUNCTIONS and op.regions for value in _arguments(op)}
        unknown |= {value for op in places if not op.is_decoded for value in op.results}
        for op, place in places.items():
            if op.dialect == "affine":
                is_alone = len(set(op.operands) & unknown) == len(op.operands) and mapped.isdisjoint(
                    op.results
                )
                self.affine.add(op, place, is_alone and (is_pure(op) or op.name == "affine.if"))
            if is_open(op) and _is_well_formed(op):
                self._add_op(op)
            elif op.name == generics.NAME and op.is_decoded:
                self._add_indices(op)
        self.affine.finish(self.operands.counters)
        for block in module.body.blocks:
            self._link(block, [])

    def _places(
        self, region: Region, realm: Block | None, binders: Sequence[Value]
    ) -> Iterator[tuple[Operation, Place]]:
        """In the order of the text. It also notes the home of each value."""
        for block in region.blocks:
            place = Place(block, realm or block)
            self.homes |= dict.fromkeys((*binders, *block.arguments), place)
            for op in block.operations:
                self.homes |= dict.fromkeys(op.results, place)
                yield op, place
                # An opaque op's header names the arguments of its first region.
                for inner in op.regions:
                    own = op.binders if inner is op.regions[0] else []
                    yield from self._places(inner, place.realm if is_open(op) else None, own)

    def _add(self, relation: str, *arguments: int | str | tuple[Block, Value]) -> None:
        """A string stands for itself."""
        pairs = [item for item in arguments if isinstance(item, tuple)]
        if all(has_term(value.type) for _, value in pairs):
            texts = [
                item if isinstance(item, str) else NUMBER if isinstance(item, int) else _VALUE
                for item in arguments
            ]
            numbers = [
                item if isinstance(item, int) else self.number(*item)
                for item in arguments
                if not isinstance(item, str)
            ]
            self.facts.add(f"({relation} {' '.join(texts)})", *numbers)

    def _at_home(self, values: Sequence[Value]) -> list[tuple[Block, Value]]:
        return [(self.homes[value].block, value) for value in values]

    def _link(self, block: Block, outer: list[tuple[Block, Operation]]) -> None:
        """What is known of a value reaches into loops and branches, and into no other region."""
        for op in block.operations:
            for inner in (inner for region in op.regions for inner in region.blocks):
                self._link(inner, [*outer, (block, op)] if is_open(op) else [])
        for _, op in outer:
            if _is_signed_loop(op) and _is_well_formed(op) and op.body.arguments[0] in self.numbered(block):
                self._add(
                    "counter-between", *((block, value) for value in (op.body.arguments[0], *op.operands[:2]))
                )
        for value in self.numbered(block):
            home = self.homes.get(value)
            is_linked = home and any(home.block is other for other, _ in outer)
            if home and is_linked:
                self._add("same-value", (block, value), (home.block, value))
            if (
                value.definer
                and value.definer.name == "tensor.empty"
                and (is_linked or (home and home.block is block))
            ):
                self._add("undefined", (block, value))

    def _add_indices(self, op: Operation) -> None:
        extents = generics.loop_extents(op)
        for inner in op.body.operations:
            dim = inner.attributes["dim"] if inner.name == "linalg.index" and inner.is_decoded else -1
            if dim in range(len(extents)) and extents[dim] != DYNAMIC:
                self._add("counts-below", *self._at_home(inner.results), str(extents[dim]))

    def _add_op(self, op: Operation) -> None:
        number, operands = len(self.ops), self._at_home(op.operands)
        self.ops.append(op)
        name = as_stablehlo(op.name)
        self._add("structure", number, write_term(name), write_term(effects_of(op)))
        for inner in (
            inner for region in op.regions for block in region.blocks for inner in block.operations
        ):
            if effects_of(inner) == "none":
                self._add("pure-op", write_term(inner.name))
        counter = self._at_home(op.body.arguments[:1])
        if _is_signed_loop(op):
            self._add("counts", number, *counter, *operands[:3])
        elif op.name == "scf.parallel":
            rank = len(op.body.arguments)
            for dim, argument in enumerate(self._at_home(op.body.arguments)):
                self._add("counts-along", argument, *operands[dim : 3 * rank : rank])
        elif op.name == "affine.for":
            self.affine.add_loop(op, number)
        elif op.name == "affine.if":
            self.affine.add_condition(op, number)
        elif name in _CONDITIONALS:
            self._add("branches-on", number, operands[0])
        elif name in ("scf.index_switch", "stablehlo.case"):
            self._add("switches-on", number, operands[0], write_term(switch_cases(op)))
        elif op.name == "scf.while":
            self._add("repeats-while", number, (op.body, op.body.operations[-1].operands[0]))
        self._add_results(op, number)

    def _add_results(self, op: Operation, number: int) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        for position, result in enumerate(self._at_home(op.results)):
            if op.name in COUNTED_LOOPS:
                initial = op.operands[position - len(op.results)]
                values = initial, op.body.arguments[position + 1], op.body.operations[-1].operands[position]
                self._add("carries", number, position, *((op.body, value) for value in values))
            elif op.name in ("scf.if", "affine.if"):
                yielded = ((block, block.operations[-1].operands[position]) for block in blocks)
                self._add("yields", number, position, result, *yielded)


def _is_well_formed(op: Operation) -> bool:
    """Whether it has the values that we take it to have. Nothing else has checked that."""
    blocks, count = [block for region in op.regions for block in region.blocks], len(op.results)
    if op.name == "scf.parallel":
        return len(op.operands) == 3 * len(op.body.arguments) + count
    if op.name.endswith("while"):
        passed = len(op.body.operations[-1].operands)
        return len(op.body.arguments) == len(op.operands) and (op.dialect != "scf" or passed == 1 + count)
    if op.name in COUNTED_LOOPS:
        bounds = 3 if op.name == "scf.for" else operand_spans(op)["upperBoundMap"].stop
        is_complete = len(op.operands) == bounds + count and len(op.body.arguments) == 1 + count
    else:
        regions = len(switch_cases(op)) + 1 if op.name.endswith(("case", "switch")) else 2
        has_all = len(op.regions) == regions and (len(blocks) == regions or not count)
        is_complete = has_all and not any(block.arguments for block in blocks)
    return is_complete and all(len(block.operations[-1].operands) == count for block in blocks)


def _is_signed_loop(op: Operation) -> bool:
    return op.name == "scf.for" and not op.attributes["unsignedCmp"]


def _arguments(op: Operation) -> list[Value]:
    return [value for block in op.regions[0].blocks[:1] for value in block.arguments]
