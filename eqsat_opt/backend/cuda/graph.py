"""A function as a graph of ops on static tensors, with its calls inlined. Fusion works on this."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from eqsat_opt.backend.cuda.elements import Scalar
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.ir.affine import AffineExpr, Dim
from eqsat_opt.ir.operations import Operation

if TYPE_CHECKING:
    from eqsat_opt.backend.cuda.builder import NestBuilder

type Indices = Sequence[AffineExpr]

LAUNCH_BYTES = 8 << 20
"""What an H100 moves in the time that a launch takes."""


class Route(NamedTuple):
    """How the offset at which an op reads an operand follows from the offset of its own element."""

    key: Hashable
    """Equal for routes that give the same offsets."""
    leading: int = 1
    """The product of the outermost extents whose indices are the same in both."""
    trailing: int = 1
    """That of the innermost ones."""


class Operand(NamedTuple):
    tensor: Tensor
    route: Route | None = Route("anywhere")
    """None if the op reads it at the offset of its own element."""


class Rows(NamedTuple):
    """The points of a reduction as an array of three dimensions. It sums along the middle one."""

    outer: int
    length: int
    inner: int

    @property
    def results(self) -> int:
        return self.outer * self.inner


@dataclass(eq=False, kw_only=True)
class Node:
    op: Operation
    kind: str
    """What rules/fusion.egg calls it."""
    operands: Sequence[Operand]
    results: Sequence[Buffer]
    instructions: int = 1
    """Roughly, for each point."""
    detail: Hashable = None
    """Tells apart the nodes that one op became, where their types do not."""

    @property
    def points(self) -> int:
        return self.results[0].type.size

    @cached_property
    def buffers(self) -> list[Buffer]:
        """The memory behind the operands."""
        return [each.tensor.storage for each in self.operands if isinstance(each.tensor, Buffer)]


@dataclass(eq=False, kw_only=True)
class Pointwise(Node):
    """Any of its elements can be computed alone."""

    elements: Callable[[NestBuilder, AffineExpr], Sequence[Scalar]]
    """Of each result, at an offset in the first."""
    indices: Indices | None = None
    """For an op that only moves elements: where in its operand the element at (d0, d1, ...) is."""
    orders: Sequence[Sequence[int]] | None = None
    """If the results differ in layout: for each, the dimensions of the first that its own run along."""


@dataclass(eq=False, kw_only=True)
class Reduction(Node):
    rows: Rows
    totals: Callable[[NestBuilder, AffineExpr, AffineExpr], Sequence[Scalar]]
    """The results at an offset, given the position along the row."""

    @property
    def points(self) -> int:
        return math.prod(self.rows)


@dataclass(eq=False, kw_only=True)
class Update(Node):
    """Its results start as its first operands, and a nest changes some of their elements."""

    ranges: Sequence[int]
    write: Callable[[NestBuilder], None]
    serial: Collection[int] = ()
    """The ranges that one thread must visit in order."""
    may_collide: bool = False

    @property
    def points(self) -> int:
        return math.prod(self.ranges)


@dataclass(eq=False, kw_only=True)
class Control(Node):
    """Its last operands are those that its graphs use from outside."""

    graphs: Sequence[Graph]


@dataclass(eq=False, kw_only=True)
class While(Control):
    """The graphs are the condition and the body. Both read `state`, which starts as the first operands."""

    state: Sequence[Buffer]
    trips: int | None


@dataclass(eq=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    """Each comes after those whose results it reads."""
    outputs: Sequence[Tensor] = ()

    def producers(self) -> dict[Buffer, Node]:
        return {result: node for node in self.nodes for result in node.results}

    def walk(self) -> Iterator[Graph]:
        yield self
        for node in self.nodes:
            for graph in node.graphs if isinstance(node, Control) else ():
                yield from graph.walk()


@dataclass(frozen=True, eq=False)
class Group:
    """One kernel, or one node that is no kernel of ours."""

    roots: Sequence[Node]
    """Those whose results it stores."""
    members: Sequence[Node]
    """All that it computes, in the order of the graph. Another group may compute them too."""


def route_of(shape: Sequence[int], operand: Sequence[int], indices: Indices) -> Route | None:
    """For an op of `shape` that reads an array of the shape `operand` at `indices`."""
    own = [(Dim(dim), extent) for dim, extent in enumerate(shape) if extent > 1]
    read = [(index, extent) for index, extent in zip(indices, operand, strict=True) if extent > 1]
    if own == read:
        return None

    def shared(direction: int) -> int:
        product = 1
        for mine, theirs in zip(own[::direction], read[::direction], strict=False):
            if mine != theirs:
                break
            product *= mine[1]
        return product

    return Route((tuple(own), tuple(read)), shared(1), shared(-1))
