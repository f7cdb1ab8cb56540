"""Makes new ops in the dialect and the generation of syntax of the block that they join."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph import generics
from eqsat_opt.ir.affine import Constant, Dim
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Location
from eqsat_opt.ir.operations import Operation, Region, Style, Value
from eqsat_opt.ir.types import DYNAMIC, Type

_INDEX = Type("index")
_HLO = ("stablehlo", "mhlo")
# Each dialect's transpose, and its broadcast. A generic can stand for either.
_TRANSPOSES = {"linalg": "linalg.transpose", "tf": "tf.Transpose"} | {
    name: f"{name}.transpose" for name in (*_HLO, "tosa", "tfl")
}
_BROADCASTS = {"linalg": "linalg.broadcast"} | {name: f"{name}.broadcast_in_dim" for name in _HLO}
_BROADCASTS |= {"tf": "tf.BroadcastTo", "tfl": "tfl.broadcast_to"}
# In these dialects a list of numbers is a constant operand.
_LIST_CONSTANTS = {"tf": "tf.Const", "tfl": "tfl.pseudo_const"}
_RESHAPES = {"tf": "tf.Reshape", "tfl": "tfl.reshape"}


class Speller:
    """Appends to `operations`."""

    def __init__(self, neighbours: Sequence[Operation]) -> None:
        self.operations: list[Operation] = []
        self.location: Location = neighbours[0].location
        self.examples: dict[str, Operation] = {}
        """The first op of each name, and of each dialect."""
        for op in neighbours:
            if op.name not in self.examples and op.is_decoded:
                self.examples.setdefault(op.name, op)
                self.examples.setdefault(op.dialect, op)
        self.constants: dict[tuple[str, Literal], Value] = {}

    def style_of(self, name: str) -> Style:
        if name in FORMS and FORMS[name].is_loosely_typed:
            return self._graph_style(self.examples.get(name))
        if name in self.examples:
            return self.examples[name].style or Style()
        if name not in FORMS:
            return Style(generic=True, properties=False)
        neighbour = self.examples.get(name.partition(".")[0]) or next(iter(self.examples.values()))
        style = neighbour.style if neighbour.name in FORMS else None
        return replace(style, samples={}) if style else Style()

    def _graph_style(self, example: Operation | None) -> Style:
        """Most of TensorFlow's ops have only the generic form, so theirs says nothing of the others'."""
        styles = (op.style for op in self.examples.values() if op.style and op.style.generic)
        is_generic = bool(example and example.style and example.style.generic)
        return Style(is_generic, all(style.properties for style in styles))

    def make(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
    ) -> Operation:
        name = self._in_own_hlo(name, regions)
        results = [Value(type) for type in types]
        style = self.style_of(name)
        return self.add(
            Operation(name, list(operands), results, self.location, attributes or {}, list(regions), style)
        )

    def add(self, op: Operation) -> Operation:
        self.operations.append(op)
        return op

    def transpose(self, operand: Value, permutation: tuple[int, ...], type: Type) -> Operation:
        name = self._name_among(_TRANSPOSES, type)
        if name == generics.NAME:
            indices = tuple(Dim(permutation.index(dim)) for dim in range(type.rank))
            return self._copy(generics.Operand(operand, indices), self.blank(type, operand, permutation))
        operands = [operand]
        if name == "linalg.transpose":
            operands.append(self.blank(type, operand, permutation))
        elif (dialect := name.partition(".")[0]) in _LIST_CONSTANTS:
            operands.append(self._list(dialect, permutation))
        elif name in self.examples and len(self.examples[name].operands) > 1:
            operands.append(self._like(self.examples[name].operands[1], permutation))
        return self.make(name, operands, [type], {FORMS[name].attributes[0].name: permutation})

    def broadcast(self, operand: Value, dims: tuple[int, ...], type: Type) -> Operation:
        name = self._name_among(_BROADCASTS, type)
        if name.endswith("broadcast_in_dim"):
            return self.make(name, [operand], [type], {"broadcast_dimensions": dims, "shape": type.shape})
        if name.partition(".")[0] in _RESHAPES:
            return self._trailing_broadcast(name, operand, dims, type)
        indices = tuple(
            Dim(dim) if extent == type.shape[dim] else Constant(0)
            for dim, extent in zip(dims, operand.type.shape, strict=True)
        )
        if name == generics.NAME or indices != tuple(map(Dim, sorted(dims))):
            return self._copy(generics.Operand(operand, indices), self.blank(type))
        added = tuple(dim for dim in range(type.rank) if dim not in dims)
        return self.make(name, [operand, self.blank(type)], [type], {"dimensions": added})

    def _trailing_broadcast(self, name: str, operand: Value, dims: tuple[int, ...], type: Type) -> Operation:
        """The op `name` lines up the last dimensions, so a transpose and a reshape may have to come first."""
        dialect, extents = name.partition(".")[0], dict(zip(dims, operand.type.shape, strict=True))
        if (wide := [dim for dim in dims if extents[dim] != 1]) != sorted(wide):
            ordered = replace(type, shape=tuple(extents[dim] for dim in sorted(dims)))
            operand = self.transpose(operand, tuple(map(dims.index, sorted(dims))), ordered).results[0]
        placed = replace(type, shape=tuple(extents.get(dim, 1) for dim in range(type.rank)))
        if placed == type or placed.shape[type.rank - len(dims) :] != operand.type.shape:
            reshape = self.make(_RESHAPES[dialect], [operand, self._list(dialect, placed.shape)], [placed])
            if placed == type:
                return reshape
            operand = reshape.results[0]
        return self.make(name, [operand, self._list(dialect, type.shape)], [type])

    def blank(self, type: Type, like: Value | None = None, permutation: Sequence[int] = ()) -> Value:
        """A `tensor.empty`, whose dynamic extents are those of `like` after `permutation`."""
        extents = [
            self._extent(like, dim)
            for dim, extent in zip(permutation, type.shape, strict=False)
            if like and extent == DYNAMIC
        ]
        return self.make("tensor.empty", extents, [type]).results[0]

    def _extent(self, value: Value, dim: int) -> Value:
        if value.definer and value.definer.name == "tensor.empty" and value.definer in self.operations:
            return value.definer.operands[value.type.shape[:dim].count(DYNAMIC)]
        position = self._constant("arith.constant", Literal(str(dim), _INDEX))
        return self.make("tensor.dim", [value, position], [_INDEX]).results[0]

    def _like(self, example: Value, numbers: tuple[int, ...]) -> Value:
        assert example.definer is not None
        type = replace(example.type, shape=(len(numbers),))
        return self._constant(example.definer.name, Literal(f"dense<{list(numbers)}>", type))

    def _list(self, dialect: str, numbers: tuple[int, ...]) -> Value:
        name = _LIST_CONSTANTS[dialect]
        if name not in self.examples and "arith.constant" in self.examples:
            name = "arith.constant"
        literal = Literal.of_elements(list(map(str, numbers)), Type.tensor((len(numbers),), "i32"))
        return self._constant(name, literal)

    def _in_own_hlo(self, name: str, regions: Sequence[Region]) -> str:
        """The e-graph has StableHLO's names for MHLO's ops. An op with a body must match its terminator."""
        twin = name.replace("stablehlo.", "mhlo.", 1)
        if twin == name:
            return name
        terminators = [op.dialect for region in regions for op in region.blocks[0].operations[-1:]]
        present = (*terminators, *(other for other in (name, twin) if other in self.examples), *self.examples)
        first = next((other for other in present if other in (name, twin, *_HLO)), name)
        return twin if first.startswith("mhlo") else name

    def _constant(self, name: str, literal: Literal) -> Value:
        if (name, literal) not in self.constants:
            attributes = {FORMS[name].attributes[0].name: literal}
            self.constants[name, literal] = self.make(name, [], [literal.type], attributes).results[0]
        return self.constants[name, literal]

    def _copy(self, source: generics.Operand, destination: Value) -> Operation:
        return self.add(generics.copy(source, destination, self.location, self.style_of))

    def _name_among(self, names: Mapping[str, str], type: Type) -> str:
        """The op that the block already has, or else that of a dialect which it has."""
        usable = {
            dialect: name for dialect, name in names.items() if dialect == "linalg" or type.element != "index"
        }
        if not self.examples.keys().isdisjoint(_HLO) and "tosa.transpose" not in self.examples:
            usable.pop("tosa", None)
        for present in self.examples:
            if present in usable.values():
                return present
        dialect = next((present for present in self.examples if present in usable), None)
        if dialect == "linalg" and generics.NAME in self.examples:
            return generics.NAME
        return usable.get(dialect or "stablehlo", generics.NAME)
