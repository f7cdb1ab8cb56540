"""An op with its operands, and the ways to turn it into nodes."""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.builder import Advance, Merge, NestBuilder, Scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.graph import Indices, Node, Operand, Pointwise, Reduction, Rows, route_of
from eqsat_opt.backend.cuda.indices import ZERO
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor, Values
from eqsat_opt.ir.affine import AffineExpr, Dim, substitute
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation, Style, Value
from eqsat_opt.ir.types import DYNAMIC, Type

type Shape = Sequence[int]
type Read = tuple[Tensor, Indices]
"""A tensor, and where an op reads it at the point (d0, d1, ...)."""
type Lowering = Callable[[Site], Tensor | Sequence[Tensor]]


class _Traits(TypedDict, total=False):
    """The optional fields of a `Pointwise`."""

    instructions: int
    detail: Hashable
    indices: Indices | None
    orders: Sequence[Sequence[int]] | None


@dataclass
class Point:
    """One point of an op's loops, in the kernel that is being built."""

    builder: NestBuilder
    locate: Callable[[], Indices]
    length: int = 1
    """Of the row that the op folds over."""

    @cached_property
    def indices(self) -> Indices:
        return self.locate()

    def read(self, tensor: Tensor, indices: Indices) -> Scalar:
        if isinstance(tensor, Splat) or tensor.type.size == 1:
            return self.builder.read_at(tensor, ZERO)
        return self.builder.read(
            tensor, [self.builder.loops.value_of(each, self.indices) for each in indices]
        )

    def fold(self, initial: Scalars, update: Advance, merge: Merge | None = None) -> Scalars:
        if self.length > 1:
            return self.builder.fold(initial, update, merge)
        return update(initial) if self.length else initial


@dataclass(frozen=True)
class Site:
    op: Operation
    operands: Sequence[Tensor]
    captured: Values
    """What the op's regions use from outside."""
    nodes: list[Node]
    known: Callable[[int], list[int]] = lambda _: []
    """The elements of the operand at a position, which must be known before the program runs."""

    def __getitem__(self, name: str) -> Any:
        return self.op.attributes[name]

    def type(self, shape: Shape, position: int = 0) -> Type:
        """That of a result, made static."""
        if min(shape, default=0) < 0:
            raise Error("kernels need static shapes, but its result has none")
        return replace(self.op.results[position].type, shape=tuple(shape), bounds=())

    def sized_type(self) -> Type:
        """That of the result, whose dynamic extents are the operands."""
        type, sizes = self.op.results[0].type, itertools.count()
        if len(self.operands) != type.shape.count(DYNAMIC):
            raise Error(f"it needs one size for each dynamic extent of {type}")
        return self.type([self.known(next(sizes))[0] if n == DYNAMIC else n for n in type.shape])

    def extents(self, names: Sequence[str], first: int) -> list[list[int]]:
        """Attributes that list numbers, of which the dynamic ones are the operands from `first` on."""
        positions = itertools.count(first)
        return [[self.known(next(positions))[0] if n == DYNAMIC else n for n in self[name]] for name in names]

    def add(self, node: Node) -> Sequence[Buffer]:
        """An empty tensor needs no node."""
        if node.results[0].type.size:
            node.operands = [*node.operands, *map(Operand, self.captured.values())]
            self.nodes.append(node)
        return node.results

    def moved(self, kind: str, x: Tensor, indices: Indices, shape: Shape) -> Tensor:
        """The tensor of `shape` whose element at (d0, d1, ...) is that of `x` at `indices`."""
        type = Type.tensor(tuple(shape), x.type.element)
        if isinstance(x, Splat):
            return x.reshaped(type)
        (result,) = self.pointwise(
            kind, [type], [(x, indices)], lambda _, xs: xs, instructions=0, indices=indices
        )
        return result

    def converted(self, x: Tensor, element: Element) -> Tensor:
        if x.element == element:
            return x
        (result,) = self.pointwise(
            "elementwise",
            [x.type.with_element(element.name)],
            [whole(x)],
            lambda point, xs: [point.builder.convert(xs[0], element)],
            detail="converted",
        )
        return result

    def pointwise(
        self,
        kind: str,
        types: Sequence[Type],
        reads: Sequence[Read],
        compute: Callable[[Point, Scalars], Scalars],
        others: Sequence[Operand] = (),
        **traits: Unpack[_Traits],
    ) -> Sequence[Buffer]:
        """`compute` gets an element for each of `reads`, and may itself read `others`."""
        shape = types[0].shape
        operands = [Operand(x, route_of(shape, x.shape, indices)) for x, indices in reads]

        def elements(builder: NestBuilder, offset: AffineExpr) -> Scalars:
            point = Point(builder, lambda: builder.loops.indices(offset, shape))
            found = []
            for (x, route), (_, indices) in zip(operands, reads, strict=True):
                found.append(point.read(x, indices) if route else builder.read_at(x, offset))
            return compute(point, found)

        node = Pointwise(
            op=self.op,
            kind=kind,
            operands=[*operands, *others],
            results=list(map(Buffer, types)),
            elements=elements,
            **traits,
        )
        return self.add(node)

    def reduction(
        self,
        kind: str,
        types: Sequence[Type],
        extents: Shape,
        reduced: Collection[int],
        reads: Sequence[Read],
        totals: Callable[[Point], Scalars],
        *,
        others: Sequence[Tensor] = (),
        detail: Hashable = None,
    ) -> Sequence[Buffer]:
        """The results run along the loops that are not `reduced`. `totals` does all the reading."""
        kept = [loop for loop in range(len(extents)) if loop not in reduced]
        last = max((loop for loop in reduced if extents[loop] != 1), default=len(extents))
        parts = (
            [loop for loop in kept if loop < last],
            sorted(reduced),
            [loop for loop in kept if loop > last],
        )
        rows = Rows(*(math.prod(extents[loop] for loop in part) for part in parts))
        order = [loop for part in parts for loop in part]
        renamed = [Dim(order.index(loop)) for loop in range(len(extents))]
        shape = [extents[loop] for loop in order]
        operands = [
            Operand(x, route_of(shape, x.shape, [substitute(index, renamed) for index in indices]))
            for x, indices in reads
        ]

        def at(builder: NestBuilder, row: AffineExpr, position: AffineExpr = ZERO) -> Scalars:
            def locate() -> Indices:
                found = builder.loops.indices(row, [extents[loop] for loop in kept])
                found += builder.loops.indices(position, [max(1, extents[loop]) for loop in parts[1]])
                return [found[(kept + parts[1]).index(loop)] for loop in range(len(extents))]

            return totals(Point(builder, locate, rows.length))

        shared: dict[str, Any] = {
            "op": self.op,
            "operands": [*operands, *map(Operand, others)],
            "results": list(map(Buffer, types)),
            "instructions": scalars.instruction_count(self.op),
            "detail": detail,
        }
        if rows.length > 1:
            return self.add(Reduction(kind=kind, rows=rows, totals=at, **shared))
        return self.add(Pointwise(kind="elementwise", elements=at, **shared))


def scalar_op(origin: Operation, name: str, operands: Sequence[Value], *results: Type) -> Operation:
    """A part of what `origin` means."""
    return Operation(name, list(operands), list(map(Value, results)), origin.location, style=Style())


def loops(count: int) -> list[Dim]:
    return list(map(Dim, range(count)))


def whole(x: Tensor) -> Read:
    return x, loops(len(x.shape))


def other_dims(dims: Collection[int], rank: int) -> list[int]:
    return [dim for dim in range(rank) if dim not in dims]


def require_dims(x: Tensor, dims: Sequence[int]) -> None:
    if len(set(dims)) < len(dims) or any(dim not in range(len(x.shape)) for dim in dims):
        raise Error(f"{list(dims)} are not distinct dimensions of {x.type}")
