"""Carries out what the rules ask of loops and branches, in the words of core/structure.egg."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Hashable, MutableMapping

from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.dialects.linalg import SEGMENTS
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.egraph import affine_rewriting
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.structure import COUNTED_LOOPS, Structure, effects_of, switch_cases
from eqsat_opt.ir.affine import Constant, Dim, Symbol, cost
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.operations import Block, Operation, Region, Value
from eqsat_opt.ir.regions import is_open, last_of

REQUESTS = (
    *affine_rewriting.TABLES,
    "runs-once",
    "never-runs",
    "forwards",
    "removable",
    "hoists",
    "op-kind",
    "op-kind-at",
    "reusable",
    "look-again",
)

type _Seen = MutableMapping[Hashable, Operation]


class Restructuring:
    """It must be made before the blocks are rebuilt, and `apply` runs after that."""

    def __init__(self, structure: Structure, snapshot: Snapshot) -> None:
        rows = {name: sorted(args for args, _ in snapshot.tables[name]) for name in REQUESTS}
        # An op with an attribute that we do not model is never rewritten.
        ops = {number: op for number, op in enumerate(structure.ops) if not op.extra_attributes}
        self.runs: dict[Operation, int | None] = {
            ops[n]: region for n, region in rows["runs-once"] if n in ops
        }
        self.runs |= {ops[n]: None for (n,) in rows["never-runs"] if n in ops}
        self.removable = {ops[n] for (n,) in rows["removable"] if n in ops}
        self.forwards: dict[Operation, dict[int, str]] = defaultdict(dict)
        for number, position, source in rows["forwards"]:
            if number in ops:
                self.forwards[ops[number]].setdefault(position, source)
        self.hoists = {(ops[n], kind) for n, kind in rows["hoists"] if n in ops}
        self.reusable = {kind for (kind,) in rows["reusable"]}
        self.kinds: dict[str | Operation, set[str]] = defaultdict(set)
        for name, kind in rows["op-kind"]:
            self.kinds[name].add(kind)
        places = defaultdict(list)
        for owner, name, kind in rows["op-kind-at"]:
            places[owner, name].append(kind)
        for value, number in structure.numbers().items() if places else ():
            if value.definer:
                self.kinds[value.definer].update(
                    places.get((snapshot.values[number], value.definer.name), ())
                )
        self.has_work = bool(structure.ops or structure.affine.uses)
        self.affine_operands = structure.operands
        self.looks_again = bool(rows["look-again"])
        maps = affine_rewriting.AffineRewriting(structure.affine, snapshot)
        self.simplified = maps.apply()
        self.composes_more = structure.affine.is_cut_short and maps.has_composed
        self.replacements: dict[Value, Value] = {}
        self.watched: set[Value] = set()
        """The values that an op uses which the rules may know."""
        self.has_changed = False

    def apply(self, region: Region) -> bool:
        """Whether the rules may now see more than they did."""
        self.has_changed, self.replacements = self.composes_more, {}
        if self.has_work:
            users = (op for op in region.walk() if op.is_decoded and op.dialect != "func")
            self.watched = {value for op in users for value in op.operands}
            self._region(region, ChainMap())
            region.replace_uses({value: self._resolved(value) for value in self.replacements})
        self.affine_operands.mend(region)
        return self.has_changed

    def _resolved(self, value: Value) -> Value:
        return last_of(value, self.replacements)

    def _replace(self, old: list[Value], new: list[Value]) -> None:
        self.replacements |= zip(old, new, strict=True)
        self.has_changed = True

    def _region(self, region: Region, seen: ChainMap[Hashable, Operation]) -> None:
        for block in region.blocks:
            if block.is_ordered:
                given, block.operations, own = block.operations, [], seen.new_child()
                for op in given:
                    self._visit(op, block, own)

    def _visit(self, op: Operation, block: Block, seen: ChainMap[Hashable, Operation]) -> None:
        """Appends what is left of `op` to `block`."""
        op.operands = [self._resolved(value) for value in op.operands]
        if op in self.runs and (self.runs[op] is None or _has_plain_start(op)):
            for inner in self._dissolved(op, self.runs[op]):
                self._visit(inner, block, seen)
            return
        if op in self.simplified and self._is_gone_as_trivial(op):
            return
        if op in self.forwards:
            self._forward(op)
        for region in op.regions:
            self._region(region, seen if is_open(op) else ChainMap())
        for inner in self._hoisted(op) if op.regions else ():
            self._place(inner, block, seen)
        self._place(op, block, seen)

    def _kinds_of(self, op: Operation) -> set[str]:
        kinds = self.kinds.get(op.name, set()) | self.kinds.get(op, set())
        return (
            kinds if kinds and op.results and not op.extra_attributes and effects_of(op) == "none" else set()
        )

    def _place(self, op: Operation, block: Block, seen: _Seen) -> None:
        op.operands = [self._resolved(value) for value in op.operands]
        if not op.regions and self._kinds_of(op) & self.reusable:
            key = op.name, *op.operands, *op.attributes.items(), *(value.type for value in op.results)
            if (first := seen.setdefault(key, op)) is not op:
                self.replacements |= zip(op.results, first.results, strict=True)
                self.has_changed |= bool(op.operands)
                return
        block.operations.append(op)

    def _hoisted(self, loop: Operation) -> list[Operation]:
        """Takes out the ops that may leave, and that use nothing which stays."""
        hoisted = []
        for block in (block for region in loop.regions for block in region.blocks) if is_open(loop) else ():
            inside, given, block.operations = set(block.arguments), block.operations, []
            for op in given:
                if any((loop, kind) in self.hoists for kind in self._kinds_of(op)) and inside.isdisjoint(
                    map(self._resolved, (*op.operands, *op.captures()))
                ):
                    hoisted.append(op)
                    self.has_changed |= bool(op.operands)
                else:
                    block.operations.append(op)
                    inside.update(op.results)
        return hoisted

    def _dissolved(self, op: Operation, position: int | None) -> list[Operation]:
        """The ops that stand for `op`, if one of its regions runs once, or none does."""
        initial = op.operands[len(op.operands) - len(op.results) :]
        if position is not None and op.name == "scf.index_switch" and op.style and op.style.generic:
            position = (position + 1) % (len(switch_cases(op)) + 1)
        if position is None or not op.regions[position].blocks:
            self._replace(op.results, initial)
            return []
        body = op.regions[position].blocks[0]
        *ops, terminator = body.operations
        arguments = op.operands[len(op.operands) - len(body.arguments) :]
        if op.name == "scf.for":
            arguments = [op.operands[0], *initial]
        elif op.name == "affine.for":
            map, operands = op.attributes["lowerBoundMap"], op.operands[operand_spans(op)["lowerBoundMap"]]
            start = Operation(
                "affine.apply", operands, [Value(INDEX)], op.location, {"map": map}, style=op.style
            )
            ops.insert(0, start)
            arguments = [*ops[0].results, *initial]
            self.simplified.add(ops[0])
        self._replace(body.arguments, arguments)
        self._replace(op.results, terminator.operands[len(terminator.operands) - len(op.results) :])
        return ops

    def _is_gone_as_trivial(self, op: Operation) -> bool:
        """Spells an op whose map has one result as that operand, as a constant, or as an `affine.apply`."""
        if not is_pure(op):
            return False
        map = op.attributes["map"]
        if len(map.results) != 1 or (op.name == "affine.apply" and cost(map.results[0])):
            return False
        self.has_changed |= op.results[0] in self.watched
        match map.results[0]:
            case Dim(position) | Symbol(position) as variable:
                offset = map.dim_count if isinstance(variable, Symbol) else 0
                self.replacements[op.results[0]] = op.operands[offset + position]
                return True
            case Constant(value):
                op.name, op.operands = "arith.constant", []
                op.attributes = {"value": Literal(str(value), INDEX)}
            case _:
                op.name = "affine.apply"
        op.written = None
        return False

    def _forward(self, op: Operation) -> None:
        inside = {value for inner in op.walk() for value in inner.inner_definitions()}
        dropped = []
        for position, source in self.forwards[op].items():
            if source == "initial":
                initial = op.operands[position - len(op.results)]
                self._replace([op.results[position], op.body.arguments[position + 1]], [initial] * 2)
                dropped.append(position)
            elif (yielded := self._resolved(op.body.operations[-1].operands[position])) not in inside:
                # A loop keeps the place, since its body may use the argument. That is no news a second time.
                self.replacements[op.results[position]] = yielded
                dropped += [] if op.name in COUNTED_LOOPS else [position]
        if dropped:
            _drop_results(op, dropped)
            self.has_changed = True


def _has_plain_start(op: Operation) -> bool:
    """An `affine.max` cannot stand in for a counter, since subscripts may not use it."""
    return op.name != "affine.for" or len(op.attributes["lowerBoundMap"].results) == 1


def _drop_results(op: Operation, positions: Collection[int]) -> None:
    """With all that a loop or a branch carries for them."""
    count = len(op.results)

    def kept(values: list[Value]) -> list[Value]:
        return [value for at, value in enumerate(values, count - len(values)) if at not in positions]

    for block in (block for region in op.regions for block in region.blocks):
        terminator = block.operations[-1]
        terminator.operands = kept(terminator.operands)
        terminator.written = None if terminator.operands or (op.style and op.style.generic) else ""
    if op.name in COUNTED_LOOPS:
        op.operands, op.body.arguments, op.binders = kept(op.operands), kept(op.body.arguments), []
    op.results, op.written = kept(op.results), None
    if SEGMENTS.name in op.attributes:
        op.attributes = {**op.attributes, SEGMENTS.name: (*op.attributes[SEGMENTS.name][:2], len(op.results))}
    if any(value.pack_index is not None for value in op.results):
        for position, value in enumerate(op.results):
            value.name, value.pack_index = op.results[0].name, position if len(op.results) > 1 else None
