"""Affine expressions, maps and sets over unbounded integers."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Constant:
    value: int

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, slots=True)
class Dim:
    """A dimension. With an `extent` it lies in `range(extent)`, which MLIR's text cannot say."""

    position: int
    extent: int | None = None

    def __str__(self) -> str:
        return f"d{self.position}"


@dataclass(frozen=True, slots=True)
class Symbol:
    position: int

    def __str__(self) -> str:
        return f"s{self.position}"


@dataclass(frozen=True, slots=True)
class Negation:
    operand: "AffineExpr"

    def __str__(self) -> str:
        return f"-{_bracketed(self.operand)}"


@dataclass(frozen=True, slots=True)
class Binary:
    """`operator` is one of `+`, `-`, `*`, `floordiv`, `ceildiv` and `mod`."""

    operator: str
    left: "AffineExpr"
    right: "AffineExpr"

    def __str__(self) -> str:
        if self.operator not in "+-":
            return f"{_bracketed(self.left)} {self.operator} {_bracketed(self.right)}"
        is_sum = isinstance(self.right, Binary) and self.right.operator in "+-"
        return f"{self.left} {self.operator} " + (f"({self.right})" if is_sum else str(self.right))


type AffineExpr = Constant | Dim | Symbol | Negation | Binary

OPERATOR_COSTS = {"+": 1, "-": 1, "*": 2, "floordiv": 8, "ceildiv": 8, "mod": 8}

_MEANINGS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: -(-left // right),
    "mod": operator.mod,
}


def _bracketed(expr: AffineExpr) -> str:
    return f"({expr})" if isinstance(expr, Binary | Negation) else str(expr)


def cost(expr: AffineExpr) -> int:
    """The cost of `expr` as it is written: a repeated part counts each time."""
    match expr:
        case Binary(name, left, right):
            return OPERATOR_COSTS[name] + cost(left) + cost(right)
        case Negation(operand):
            return OPERATOR_COSTS["-"] + cost(operand)
    return 0


def evaluate(expr: AffineExpr, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    """The value of `expr` at a point whose coordinates are integers or NumPy arrays."""
    match expr:
        case Constant(value):
            return value
        case Dim(position):
            return dims[position]
        case Symbol(position):
            return symbols[position]
        case Negation(operand):
            return -evaluate(operand, dims, symbols)
        case Binary(name, left, right):
            return _MEANINGS[name](evaluate(left, dims, symbols), evaluate(right, dims, symbols))


def substitute(
    expr: AffineExpr,
    dims: Sequence[AffineExpr] | Mapping[int, AffineExpr],
    symbols: Sequence[AffineExpr] | Mapping[int, AffineExpr] = (),
) -> AffineExpr:
    """`expr` with dimension `i` replaced by `dims[i]`, and likewise for the symbols if there are any."""
    match expr:
        case Dim(position):
            return dims[position]
        case Symbol(position) if symbols:
            return symbols[position]
        case Negation(operand):
            return Negation(substitute(operand, dims, symbols))
        case Binary(name, left, right):
            return Binary(name, substitute(left, dims, symbols), substitute(right, dims, symbols))
    return expr


def parts_of(expr: AffineExpr) -> Iterator[AffineExpr]:
    """`expr` and all the expressions in it."""
    yield expr
    match expr:
        case Binary(_, left, right):
            yield from parts_of(left)
            yield from parts_of(right)
        case Negation(operand):
            yield from parts_of(operand)


def has_dims(expr: AffineExpr) -> bool:
    match expr:
        case Binary(_, left, right):
            return has_dims(left) or has_dims(right)
        case Negation(operand):
            return has_dims(operand)
    return isinstance(expr, Dim)


@dataclass(frozen=True, slots=True)
class _Space:
    dim_count: int
    symbol_count: int
    results: tuple[AffineExpr, ...]

    @property
    def cost(self) -> int:
        return sum(map(cost, self.results))

    def with_results(self, results: Sequence[AffineExpr]) -> Self:
        return replace(self, results=tuple(results))

    def _variables(self) -> str:
        dims = ", ".join(f"d{index}" for index in range(self.dim_count))
        symbols = ", ".join(f"s{index}" for index in range(self.symbol_count))
        return f"({dims})[{symbols}]" if symbols else f"({dims})"


@dataclass(frozen=True, slots=True)
class AffineMap(_Space):
    @property
    def positions(self) -> tuple[int, ...] | None:
        """The dimension that each result is, or None if one is anything else."""
        positions = tuple(result.position for result in self.results if isinstance(result, Dim))
        return positions if len(positions) == len(self.results) else None

    @property
    def is_identity(self) -> bool:
        return self.positions == tuple(range(self.dim_count))

    def __str__(self) -> str:
        return f"affine_map<{self._variables()} -> ({', '.join(map(str, self.results))})>"


@dataclass(frozen=True, slots=True)
class IntegerSet(_Space):
    """The points where each result is zero (if its entry in `equalities` is true) or not negative."""

    equalities: tuple[bool, ...]

    def __str__(self) -> str:
        constraints = ", ".join(
            f"{result} {'==' if is_equality else '>='} 0"
            for result, is_equality in zip(self.results, self.equalities, strict=True)
        )
        return f"affine_set<{self._variables()} : ({constraints})>"


type AffineAttribute = AffineMap | IntegerSet


def extent_clash(maps: Sequence[AffineMap], shapes: Sequence[Sequence[int]]) -> str | None:
    """The first dimension that the maps index two different extents with, in words."""
    extents: dict[int, int] = {}
    for map, shape in zip(maps, shapes, strict=True):
        for index, extent in zip(map.results, shape, strict=False):
            if isinstance(index, Dim) and extents.setdefault(index.position, extent) != extent:
                return f"{index} the extents {extents[index.position]} and {extent}"
    return None
