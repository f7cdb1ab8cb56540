"""Reads the annotations of Shardy's dialect."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from eqsat_opt.ir.location import Error, Location
from eqsat_opt.ir.operations import UNKNOWN_TYPE, Block, Operation, Value
from eqsat_opt.ir.syntax import SYMBOL, group_end, split_list
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.annotations import Annotations, Pin, Symbols, place_in, type_pin, wrong_rank
from eqsat_opt.sharding.plan import GROUP, MANUAL, SDY_CONSTANT
from eqsat_opt.sharding.sdy_meshes import Stated, common_mesh, inline_mesh, read_axes, resolved
from eqsat_opt.sharding.shardings import Unsupported, is_shardable

PINS = ("sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier")
_SHARDING = re.compile(rf"<\s*({SYMBOL}|mesh(?=<))")


def read_annotations(functions: Sequence[Operation], symbols: Symbols, is_partitioned: bool) -> Annotations:
    """Raises `Unsupported` only once all have been checked, and only if some name a mesh to plan for."""
    reader = _Reader(symbols, is_partitioned)
    for function in functions:
        reader.signature(function)
        for block in function.regions[0].blocks:
            reader.block(block)
    stated = [*reader.values.values(), *reader.uses.values(), *reader.pins.values()]
    if not any(item.mesh for item in stated):
        return Annotations()
    if reader.unsupported:
        raise reader.unsupported[0]
    resolve = partial(resolved, common_mesh(stated))
    return Annotations(
        {op: Pin(resolve(item)) for op, item in reader.pins.items()},
        {value: resolve(item) for value, item in reader.values.items()},
        {use: resolve(item) for use, item in reader.uses.items()},
        list(reader.groups.values()),
    )


class _Reader:
    def __init__(self, symbols: Symbols, is_partitioned: bool) -> None:
        self.symbols = symbols
        self.is_partitioned = is_partitioned
        self.pins: dict[Operation, Stated] = {}
        self.values: dict[Value, Stated] = {}
        self.uses: dict[tuple[Operation, int], Stated] = {}
        self.groups: dict[str, list[Operation]] = {}
        self.unsupported: list[Unsupported] = []

    def signature(self, function: Operation) -> None:
        body = function.body
        returned = body.operations[-1].operands if len(function.regions[0].blocks) == 1 else []
        for name, values in (("arg_attrs", body.arguments), ("res_attrs", returned)):
            entries = split_list(self.symbols.expanded(function.attributes[name])[1:-1])
            for index, (value, entry) in enumerate(zip(values, entries, strict=False)):
                self._refuse_older(entry, function)
                text = entry.partition("#sdy.sharding")[2]
                for stated in filter(None, self._shardings(text, [value.type], function)):
                    if name == "arg_attrs":
                        self.values[value] = stated
                    else:
                        self.uses[body.operations[-1], index] = stated

    def block(self, block: Block) -> None:
        for op in block.operations:
            text = op.written or ""
            text = self.symbols.expanded(text) if "#" in text else text
            self._refuse_older(text, op)
            if op.name == MANUAL:
                self._manual(op, text)
                continue
            if op.name in PINS and len(op.operands) == len(op.results) == 1:
                type = type_pin(op, text)
                if is_shardable(type):
                    anything = Stated(None, ((),) * type.rank, op.location, frozenset(range(type.rank)))
                    self.pins[op] = next(self._shardings(text, [type], op), None) or anything
            elif op.name == GROUP and (group := re.search(r"group_id\s*=\s*(\d+)", text)):
                self.groups.setdefault(group[1], []).append(op)
            elif op.dialect == "sdy" and op.name != SDY_CONSTANT:
                self.unsupported.append(Unsupported(f"it has an {op.name}", op.location))
            else:
                self._results(op, text)
            for inner in (inner for region in op.regions for inner in region.blocks):
                self.block(inner)

    def _refuse_older(self, text: str, op: Operation) -> None:
        if re.search(r'mhlo\.sharding\s*=\s*"(?!\{replicated\}")', text):
            self.unsupported.append(Unsupported("it has an mhlo.sharding", op.location))

    def _results(self, op: Operation, text: str) -> None:
        if op.name == SDY_CONSTANT and op.results and op.results[0].type == UNKNOWN_TYPE:
            op.results[0].type = Type.parse(text[text.rfind("tensor<") :].strip())
        if per_value := text.partition("#sdy.sharding_per_value<")[2]:
            found = self._shardings(per_value, [value.type for value in op.results], op)
            self.values |= {value: item for value, item in zip(op.results, found, strict=False) if item}

    def _manual(self, op: Operation, text: str) -> None:
        signature = re.search(r":\s*\(([^()]*)\)\s*->\s*\(?([^()]*)\)?\s*$", text)
        for side, values in enumerate((op.operands, op.results) if signature else (), 1):
            for value, type in zip(values, split_list(signature[side] if signature else ""), strict=False):
                value.type = Type.parse(type)
        for name, values in (("in_shardings", op.operands), ("out_shardings", op.results)):
            found = self._shardings(text.partition(name)[2], [value.type for value in values], op)
            for index, given in enumerate(found):
                stated = _along_manual_axes(given, text) if given and self.is_partitioned else given
                if stated and name == "in_shardings":
                    self.uses[op, index] = stated
                elif stated:
                    self.values[values[index]] = stated

    def _shardings(self, text: str, types: list[Type], op: Operation) -> Iterator[Stated | None]:
        """One for each type, from the start of `text`. None says nothing about a value."""
        for type, found in zip(types, _SHARDING.finditer(text), strict=False):
            written = text[found.start() : group_end(text, found.start())]
            yield self._stated(written, type, place_in(op, written))

    def _stated(self, text: str, type: Type, where: Location) -> Stated | None:
        symbol, *parts = split_list(text[1:-1])
        mesh = self.symbols.mesh(symbol, where) if symbol.startswith("@") else inline_mesh(symbol, where)
        if not parts or not parts[0].startswith("["):
            raise Error('expected the axes of each dimension, as in [{"x"}, {}]', where)
        dims = split_list(parts[0][1:-1])
        # XLA brings the operands of an op on a single device there by itself.
        if not type.is_tensor or (not mesh.sizes and mesh.device_ids):
            return None
        if len(dims) != type.rank:
            raise wrong_rank(len(dims), type, where)
        if not is_shardable(type):
            self.unsupported.append(Unsupported("a value has bounds", where))
        lists = read_axes([*dims, *parts[1:]], mesh, where)
        named = {
            part.partition("=")[0].strip(): axes
            for part, axes in zip(parts[1:], lists[len(dims) :], strict=True)
        }
        return Stated(
            mesh if mesh.sizes else None,
            # An empty tensor has nothing to split.
            tuple(() if 0 in type.shape else axes for axes in lists[: len(dims)]),
            where,
            frozenset(dim for dim, item in enumerate(dims) if re.search(r"\?\s*\}", item)),
            named.get("replicated", ()),
            named.get("unreduced", ()),
        )


def _along_manual_axes(stated: Stated, text: str) -> Stated:
    """The body of a manual computation sees its tiles whole along all other axes."""
    listed = re.search(r"manual_axes\s*=[^{]*(\{[^}]*\})", text)
    (own,) = read_axes([listed[1]], stated.mesh, stated.location) if listed and stated.mesh else [()]
    *dims, unreduced = (
        tuple(span for span in spans if any(it.start <= span.start < it.end for it in own))
        for spans in (*stated.dims, stated.unreduced)
    )
    return Stated(stated.mesh, tuple(dims), stated.location, frozenset(), unreduced=unreduced)
