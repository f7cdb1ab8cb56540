"""Reads and writes the `mesh` dialect of LLVM 19 and 20, and `shard`, its name since LLVM 22."""

import re

from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.ir.symbols import symbol_name
from eqsat_opt.ir.syntax import STRING, SYMBOL, group_end, split_list
from eqsat_opt.ir.types import DYNAMIC, Type
from eqsat_opt.sharding.annotations import (
    Annotations,
    Pin,
    Symbols,
    check_axes,
    dividing,
    place_in,
    symbol_of,
    text_op,
    type_pin,
    wrong_rank,
)
from eqsat_opt.sharding.plan import Plan
from eqsat_opt.sharding.rewriting import Rewriter
from eqsat_opt.sharding.shardings import Annotation, Mesh, Sharding, Step, Unsupported

SHARDINGS = ("mesh.sharding", "shard.sharding")
_PINS = ("mesh.shard", "shard.shard")
_PARTIAL = re.compile(r"partial\s*=\s*(\w+)\s*\[([^\]]*)\]")
_GENERIC_PARTIAL = re.compile(r"partial_axes\s*=\s*array<i16:([^>]*)>")
_UNMODELLED = re.compile(r"(?:halo_sizes|sharded_dims_\w+)\s*=\s*(?:\[[^\]]|array<i64:)")


def read_mesh(op: Operation, symbols: Symbols) -> Mesh:
    text = symbols.expanded(op.written or "")
    name = re.search(rf"({SYMBOL})|sym_name\s*=\s*({STRING})", text)
    shape = re.search(r"shape\s*=\s*(?:array<i64:)?([-\d?x,\s]+)[)>]", text)
    if name is None or shape is None:
        raise Error("expected a name and a shape, as in @mesh(shape = 2x4)", op.location)
    sizes = tuple(int(size) if size.isdecimal() else DYNAMIC for size in re.findall(r"-?\d+|\?", shape[1]))
    if 0 in sizes:
        raise Error("the axes of a mesh need positive sizes", op.location)
    names = tuple(map(str, range(len(sizes))))
    return Mesh(symbol_name(name[1] or name[2]), op.dialect, names, sizes)


def read_annotations(function: Operation, symbols: Symbols) -> Annotations:
    annotations = Annotations()
    for op in function.walk():
        if op.name in _PINS and op.operands and len(op.results) == 1:
            text = symbols.expanded(op.written or "")
            holder = op.operands[1].definer if len(op.operands) > 1 else op
            if holder is None or (holder is not op and holder.name not in SHARDINGS):
                raise Unsupported("a sharding is not known until the program runs", op.location)
            annotation = _annotation(holder, type_pin(op, text), op, symbols)
            annotations.pins[op] = Pin(annotation, "users" if "annotate_for_users" in text else "definition")
    return annotations


def _annotation(holder: Operation, type: Type, pin: Operation, symbols: Symbols) -> Annotation:
    """`holder` is the op whose text has the sharding."""
    text = symbols.expanded(holder.written or "")
    symbol = re.search(SYMBOL, text)
    if symbol is None:
        raise Error("expected the name of a mesh", holder.location)
    where = place_in(holder, symbol[0])
    mesh = symbols.mesh(symbol[0], where)
    start = re.search(r"(?:split_axes\s*=\s*(?:#\w+\.axisarray|#\w+<axisarray)?\s*|,\s*)(\[)", text)
    dims = split_list(text[start.start(1) + 1 : group_end(text, start.start(1)) - 1]) if start else []
    splits = [_numbers(dim) for dim in dims]
    partial, reducer = _partial(text)
    for axis in (axis for axes in (*splits, partial) for axis in axes if axis not in range(len(mesh.sizes))):
        raise Error(f"unknown axis {axis}; mesh @{mesh.name} has axes 0 to {len(mesh.sizes) - 1}", where)
    check_axes(mesh, (axis for axes in (*splits, partial) for axis in axes), where)
    if not type.is_tensor or _UNMODELLED.search(text):
        raise Unsupported("a sharding has halos or offsets, or its value is no ranked tensor", where)
    # `[[]]` is how the dialect spells a whole value of any rank.
    if len(splits) > type.rank and splits != [[]]:
        raise wrong_rank(len(splits), type, pin.location)
    padded = tuple(dividing(mesh, axes) for axes in (splits + [[]] * type.rank)[: type.rank])
    over = dividing(mesh, sorted(partial))
    return Annotation(mesh, Sharding(padded, over, reducer if over else ""), pin.location)


def _partial(text: str) -> tuple[list[int], str]:
    if found := _PARTIAL.search(text):
        return _numbers(found[2]), found[1]
    axes = _GENERIC_PARTIAL.search(text)
    kind = re.search(r"partial_type\s*=\s*#mesh\W+partial\W+(\w+)", text)
    return _numbers(axes[1]) if axes else [], kind[1] if kind else "sum"


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


def has_inline_shardings(plan: Plan) -> bool:
    """Whether the program is written as in LLVM 19, where a sharding is an attribute."""
    return any(len(op.operands) == 1 for op in plan.annotations.pins)


class Annotator(Rewriter):
    """Annotates every result of an op and every operand. The input's own annotations stay."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.is_inline = has_inline_shardings(plan)
        self.holders: dict[Sharding, Value] = {}
        self.for_users: dict[Value, dict[Sharding, Value]] = {}
        self.annotated = {
            op.operands[0] for op, pin in plan.annotations.pins.items() if pin.binds == "definition"
        }
        self.annotated |= {value for op in plan.annotations.pins for value in op.results}

    def block(self, block: Block) -> None:
        outer, self.holders = self.holders, {}
        super().block(block)
        self.holders = outer

    def input(self, op: Operation, index: int, value: Value) -> Value:
        if value not in self.versions:
            return value
        defined = self.versions[value][self.plan.defined[value]]
        needed, pins = self.plan.needed.get((op, index)), self.plan.annotations.pins
        if needed is None or op in pins:
            return defined
        is_for_users = value.definer in pins and pins[value.definer].binds == "users"
        is_free = op is self.plan.functions[0].body.operations[-1]
        if self._written(needed) == self._written(self.plan.defined[value]) and (is_for_users or is_free):
            return defined
        made = self.for_users.setdefault(value, {})
        if needed not in made:
            made[needed] = self._annotated(defined, needed, " annotate_for_users")
        return made[needed]

    def definition(self, value: Value, made: Value) -> Value:
        if value.definer is None or value in self.annotated:
            return made
        return self._annotated(made, self.plan.defined[value], "")

    def step(self, value: Value, source: Value, step: Step) -> Value:
        """The dialect leaves the steps between two annotations unsaid."""
        return source

    def _written(self, sharding: Sharding) -> Sharding:
        """`shard` has no partial values: an op that makes one reduces it at once."""
        return sharding if self.plan.mesh.dialect == "mesh" else Sharding(sharding.splits)

    def _annotated(self, value: Value, sharding: Sharding, suffix: str) -> Value:
        sharding, mesh = self._written(sharding), self.plan.mesh
        dialect, symbol, type = mesh.dialect, symbol_of(mesh), value.type
        dims = list(map(list, sharding.splits))
        while dims and not dims[-1]:
            dims.pop()
        partial = f"partial = {sharding.reducer} {list(sharding.partial)}" if sharding.partial else ""
        if self.is_inline:
            text = ", ".join(filter(None, [symbol, str(dims or [[]]), partial]))
            return self.add(
                text_op(f"mesh.shard % to <{text}>{suffix} : {type}", [value], [type], self.location)
            )
        if sharding not in self.holders:
            text = f"{dialect}.sharding {symbol} split_axes = {dims or [[]]} {partial}".rstrip()
            holder = Type(f"!{dialect}.sharding")
            self.holders[sharding] = self.add(text_op(f"{text} : {holder}", [], [holder], self.location))
        operands = [value, self.holders[sharding]]
        return self.add(text_op(f"{dialect}.shard % to %{suffix} : {type}", operands, [type], self.location))
