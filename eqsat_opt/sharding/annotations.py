"""What the input says about shardings, in whichever dialect."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from eqsat_opt.dialects.attribute_kinds import SymbolName
from eqsat_opt.ir.location import Error, Location
from eqsat_opt.ir.operations import OPERAND_SLOT, UNKNOWN_TYPE, Module, Operation, Value
from eqsat_opt.ir.symbols import symbol_name
from eqsat_opt.ir.syntax import ALIAS
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.shardings import Annotation, Axes, Mesh


class Pin(NamedTuple):
    """An op that returns its operand with a sharding."""

    annotation: Annotation
    binds: Literal["definition", "users", "nothing"] = "nothing"
    """Whether the op that defines the operand, or the ops that use the result, must compute in it too."""


@dataclass
class Annotations:
    pins: dict[Operation, Pin] = field(default_factory=dict)
    values: dict[Value, Annotation] = field(default_factory=dict)
    """For arguments, and for the results of ops that are divided already."""
    uses: dict[tuple[Operation, int], Annotation] = field(default_factory=dict)
    """For what a function returns, and for the operands of ops that are divided already."""
    groups: list[list[Operation]] = field(default_factory=list)
    """The operands of the ops in each list have one sharding."""

    def __iter__(self) -> Iterator[tuple[Value, Annotation]]:
        yield from ((op.operands[0], pin.annotation) for op, pin in self.pins.items())
        yield from self.values.items()
        yield from ((op.operands[index], annotation) for (op, index), annotation in self.uses.items())

    def mapped(self, change: Callable[[Annotation], Annotation]) -> "Annotations":
        return Annotations(
            {op: pin._replace(annotation=change(pin.annotation)) for op, pin in self.pins.items()},
            {value: change(item) for value, item in self.values.items()},
            {use: change(item) for use, item in self.uses.items()},
            self.groups,
        )

    def update(self, other: "Annotations") -> None:
        self.pins |= other.pins
        self.values |= other.values
        self.uses |= other.uses


@dataclass(frozen=True)
class Symbols:
    """What the annotations of one module can refer to."""

    module: Module
    meshes: Mapping[str, Mesh]

    def expanded(self, text: str) -> str:
        return re.sub(ALIAS, lambda alias: self.module.aliases.get(alias[0], alias[0]), text)

    def mesh(self, symbol: str, where: Location) -> Mesh:
        name = symbol_name(symbol)
        if name not in self.meshes:
            known = ", ".join(f"@{name}" for name in self.meshes) or "none"
            raise Error(f"unknown mesh @{name}; the module has {known}", where)
        return self.meshes[name]


def place_in(op: Operation, text: str) -> Location:
    """Where `text` stands in the op's source, or else the op."""
    source, start = op.location
    found = source.text.find(text, start, start + 2 * len(op.written or "") + 200)
    return Location(source, found) if found >= 0 else op.location


def check_axes(mesh: Mesh, axes: Iterable[int], where: Location) -> None:
    seen = set()
    for axis in axes:
        if axis in seen:
            raise Error(f"axis {axis} of mesh @{mesh.name} is used twice", where)
        seen.add(axis)


def wrong_rank(count: int, type: Type, where: Location) -> Error:
    dims = "1 dimension" if count == 1 else f"{count} dimensions"
    return Error(f"the sharding has {dims}, but {type} has rank {type.rank}", where)


def dividing(mesh: Mesh, axes: Iterable[int]) -> Axes:
    """An axis of size 1 divides nothing."""
    return tuple(axis for axis in axes if mesh.sizes[axis] != 1)


def type_pin(op: Operation, text: str) -> Type:
    """The reader gives no types to an op that it does not model, but a pin's text ends with its type."""
    stated = re.search(r"(?::|->)\s*(tensor<[^:]*>)\s*$", text)
    for value in (op.operands[0], op.results[0]):
        if value.type == UNKNOWN_TYPE:
            value.type = Type.parse(stated[1]) if stated else op.operands[0].type
    return op.operands[0].type


def type_results(op: Operation) -> None:
    """Likewise for a linalg, TOSA or generic op, whose text ends in its one result type."""
    is_plain = op.dialect in ("linalg", "tosa") or (op.written or "").startswith('"')
    stated = re.search(r"->\s*(tensor<[^:]*>)\s*$", op.written or "")
    if is_plain and stated and len(op.results) == 1 and op.results[0].type == UNKNOWN_TYPE:
        op.results[0].type = Type.parse(stated[1])


def text_op(template: str, operands: Sequence[Value], types: Sequence[Type], where: Location) -> Operation:
    """An op that we do not model, from its text with `%` for each operand."""
    name = template.partition(" ")[0].partition("(")[0].strip('"')
    results = [Value(type) for type in types]
    return Operation(name, list(operands), results, where, written=template.replace("%", OPERAND_SLOT))


def symbol_of(mesh: Mesh) -> str:
    return SymbolName().write_inline(mesh.name)
