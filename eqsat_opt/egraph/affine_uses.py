"""The maps and sets that affine ops apply, as expressions over the values that they are applied to.

Each value has one variable, or the expression of its `affine.apply`, so rules can compose and can use ranges.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from itertools import permutations
from typing import NamedTuple

from eqsat_opt.dialects.affine import operand_spans
from eqsat_opt.egraph.affine import CONSTRUCTORS, to_term
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.egraph.facts import NUMBER, Facts, write_term
from eqsat_opt.ir.affine import (
    AffineAttribute,
    AffineExpr,
    Binary,
    Constant,
    Dim,
    Negation,
    Symbol,
    parts_of,
)
from eqsat_opt.ir.operations import Block, Operation, Value

# Variables are numbered from here, which keeps them apart from those of the file's maps.
FIRST_VARIABLE = 10_000
# A longer composition is left for the next round, as it can double with each link.
_MOST_PARTS = 100
_EXTREMES = {
    "affine.min": "Least",
    "affine.max": "Greatest",
    "upperBoundMap": "Least",
    "lowerBoundMap": "Greatest",
}


class _Text(NamedTuple):
    """An expression for a fact's template."""

    template: str
    numbers: tuple[int, ...] = ()


def _call(name: str, *arguments: _Text) -> _Text:
    template = f"({name} {' '.join(item.template for item in arguments)})"
    return _Text(template, tuple(number for item in arguments for number in item.numbers))


def _number(number: int) -> _Text:
    return _Text(NUMBER, (number,))


class Place(NamedTuple):
    """Where an op or a value stands."""

    block: Block
    realm: Block
    """The outermost block that only loops and branches lie between."""


class Use(NamedTuple):
    """A map or a set of an op, by the name of its attribute."""

    op: Operation
    name: str
    realm: Block
    first: int
    """The number of its first result."""
    texts: list[_Text]
    is_plain: bool


class AffineUses:
    """Ops are added in the order of the text. In another realm, a value is a variable with no range."""

    def __init__(
        self, facts: Facts, number: Callable[[Block, Value], int], homes: Mapping[Value, Place]
    ) -> None:
        self.facts, self.number, self.homes = facts, number, homes
        self.uses: dict[tuple[Operation, str], Use] = {}
        self.result_count = 0
        self.positions: dict[tuple[Value, Block], int] = {}
        self.unstated: dict[tuple[Value, Block], Block] = {}
        self.sizes: dict[tuple[Value, Block], int] = {}
        """How many parts each composed `affine.apply` has."""
        self.users: dict[Value, list[Operation]] = defaultdict(list)
        self.is_cut_short = False
        self.dims: set[Value] = set()
        """The values that some op takes as dimensions."""

    def add(self, op: Operation, place: Place, is_plain: bool) -> None:
        """A plain op is linked to no other, so its map is that of the file, and is simplified only once."""
        for name, span in operand_spans(op).items():
            attribute, operands = op.attributes[name], op.operands[span]
            self.dims.update(operands[: attribute.dim_count])
            if op.extra_attributes or not _has_known_divisors(attribute, operands):
                continue
            texts = [
                _Text(write_term(to_term(expr))) if is_plain else self._text(expr, attribute, operands, place)
                for expr in attribute.results
            ]
            self.uses[op, name] = Use(op, name, place.realm, self.result_count, texts, is_plain)
            for text in texts:
                self._state("affine-use", _number(self.result_count), text)
                self.result_count += 1
            for a, b in permutations(texts, 2) if extreme_of(op, name) else ():
                self._state("affine-rivals", a, b)
            if is_pure(op) and (whole := self._whole(op, name)):
                self._state("affine-result", self._value(op.results[0]), whole)
            if op.name == "affine.apply" and len(texts) == 1 and not is_plain:
                self._offer_composition(op, place, texts[0])

    def add_loop(self, op: Operation, number: int) -> None:
        lower, upper = (self._whole(op, name) for name in operand_spans(op))
        if lower and upper and op.attributes["step"] > 0:
            counter, step = self._value(op.body.arguments[0]), _Text(str(op.attributes["step"]))
            self._state("affine-counts", _number(number), counter, lower, upper, step)

    def add_condition(self, op: Operation, number: int) -> None:
        if use := self.uses.get((op, "condition")):
            self._state("constraint-count", _number(number), _number(len(use.texts)))
            for position, is_equality in enumerate(op.attributes["condition"].equalities):
                kind = _Text(write_term(is_equality))
                self._state("constraint", _number(number), _number(position), use.texts[position], kind)

    def finish(self, counters: Collection[Value]) -> None:
        """Only now is it known which values are symbols wherever they are used."""
        for (value, realm), block in self.unstated.items():
            position = self.positions[value, realm]
            is_dim = value in self.dims or value in counters
            variable = _call("Dim" if is_dim else "Symbol", _number(FIRST_VARIABLE + position))
            known = self._value(value, None if self.homes[value].realm is realm else block)
            self._state("affine-variable", _call("Operand", _number(position)), variable, known)
        self.unstated.clear()

    def _offer_composition(self, op: Operation, place: Place, text: _Text) -> None:
        map, key = op.attributes["map"], (op.results[0], place.realm)
        operands = [_operand_of(part, map, op.operands) for part in variables_in(map.results[0])]
        size = sum(1 for _ in parts_of(map.results[0])) + sum(
            self.sizes.get((x, place.realm), 0) for x in operands
        )
        self.is_cut_short |= size > _MOST_PARTS
        if size <= _MOST_PARTS and key not in self.positions:
            self.sizes[key], self.positions[key] = size, len(self.positions)
            self._state("affine-applies", self._operand(op.results[0], place), text)

    def _state(self, relation: str, *arguments: _Text) -> None:
        template, numbers = _call(relation, *arguments)
        self.facts.add(template, *numbers)

    def _value(self, value: Value, block: Block | None = None) -> _Text:
        return _call("Val", _number(self.number(block or self.homes[value].block, value)))

    def _operand(self, value: Value, place: Place) -> _Text:
        key = value, place.realm
        if key not in self.positions:
            self.positions[key], self.unstated[key] = len(self.positions), place.block
        return _call("Operand", _number(self.positions[key]))

    def _whole(self, op: Operation, name: str) -> _Text | None:
        """The one result of a map, or the least or the greatest of several."""
        use = self.uses.get((op, name))
        if use is None or not (len(use.texts) == 1 or (use.texts and extreme_of(op, name))):
            return None
        return reduce(lambda a, b: _call(extreme_of(op, name), a, b), use.texts)

    def _text(
        self, expr: AffineExpr, attribute: AffineAttribute, operands: Sequence[Value], place: Place
    ) -> _Text:
        match expr:
            case Constant(value):
                return _Text(f"(Num {value})")
            case Negation(operand):
                return _call("Neg", self._text(operand, attribute, operands, place))
            case Binary(operator, left, right):
                sides = (self._text(side, attribute, operands, place) for side in (left, right))
                return _call(CONSTRUCTORS[operator], *sides)
        return self._operand(_operand_of(expr, attribute, operands), place)


def extreme_of(op: Operation, name: str) -> str:
    """The constructor for what the op takes of the map's results, if it takes the least or the greatest."""
    return _EXTREMES.get(op.name) or _EXTREMES.get(name, "")


def _operand_of(variable: Dim | Symbol, attribute: AffineAttribute, operands: Sequence[Value]) -> Value:
    return operands[variable.position + (attribute.dim_count if isinstance(variable, Symbol) else 0)]


def variables_in(expr: AffineExpr) -> Iterator[Dim | Symbol]:
    return (part for part in parts_of(expr) if isinstance(part, Dim | Symbol))


def _has_known_divisors(attribute: AffineAttribute, operands: Sequence[Value]) -> bool:
    """The rules take a symbolic divisor to be positive, which its range might contradict."""

    def is_positive(divisor: AffineExpr) -> bool:
        if isinstance(divisor, Symbol):
            literal = constant_of(_operand_of(divisor, attribute, operands))
            return literal is not None and literal.text.isdecimal() and 0 < int(literal.text[:20]) < 2**63
        return isinstance(divisor, Constant) and divisor.value > 0

    return all(is_positive(part.right) for expr in attribute.results for part in divisions_in(expr))


def divisions_in(expr: AffineExpr) -> list[Binary]:
    return [part for part in parts_of(expr) if isinstance(part, Binary) and part.operator.isalpha()]
