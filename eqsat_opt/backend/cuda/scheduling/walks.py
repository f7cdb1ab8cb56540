"""What a schedule is made of: which points a thread takes, and how each array gets to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eqsat_opt.backend.cuda.indices import (
    BLOCK,
    PART,
    STEP,
    THREAD,
    ZERO,
    assign,
    at_point,
    counter,
    digits,
    weighted_sum,
)
from eqsat_opt.backend.cuda.nests import Access
from eqsat_opt.backend.cuda.scheduling.banks import Cost
from eqsat_opt.backend.cuda.scheduling.hardware import WARP
from eqsat_opt.backend.cuda.scheduling.layouts import Box, Layout
from eqsat_opt.ir.affine import AffineExpr

type Limit = tuple[AffineExpr, int]
"""An expression, and the bound that it must stay below."""


@dataclass(frozen=True)
class Walk:
    """At each of `steps`, a thread whose `limits` hold takes a group of `width` points."""

    steps: int
    width: int
    point: tuple[AffineExpr, ...]
    """Each loop's value. The variable `PART` counts through the group."""
    limits: tuple[Limit, ...]


@dataclass(frozen=True)
class Transfer:
    """A walk's groups move between registers and memory at `offset`, `width` elements at a time."""

    walk: Walk
    offset: AffineExpr
    width: int
    guards: tuple[AffineExpr, ...] = ()
    is_uniform: bool = False
    """Whether one element serves the whole group."""
    rotation: AffineExpr | None = None
    """How many elements later in its group a thread starts. The offset already says so."""


@dataclass(frozen=True)
class Tile:
    """An array's share of shared memory. The outer transfer faces global memory, the inner one the body."""

    size: int
    outer: Transfer
    inner: Transfer
    cost: Cost


@dataclass(frozen=True)
class Delivery:
    """How one access gets between global memory and the body."""

    memory: Transfer
    tile: Tile | None = None


@dataclass(frozen=True)
class Sweep:
    """The body runs along `walk`."""

    walk: Walk
    deliveries: Mapping[Access, Delivery]

    @property
    def cost(self) -> Cost:
        costs = [delivery.tile.cost for delivery in self.deliveries.values() if delivery.tile]
        return Cost(sum(each.conflicts for each in costs), sum(each.instructions for each in costs))


@dataclass(frozen=True)
class Schedule:
    blocks: int
    threads: int
    sweeps: tuple[Sweep, ...]
    tile_indices: Mapping[int, AffineExpr] = field(default_factory=dict)
    """The variables that say which tile a block has."""
    box: Box | None = None


def thread_count(groups: int, most: int) -> int:
    return min(most, max(1, -(-groups // WARP)) * WARP)


def position_of(threads: int, steps: int, width: int, blocks: int = 1) -> AffineExpr:
    """Numbers the points so that the threads of a warp take neighbouring groups."""
    variables = ((BLOCK, blocks), (STEP, steps), (THREAD, threads), (PART, width))
    places = (steps * threads * width, threads * width, width, 1)
    return weighted_sum(zip((counter(*variable) for variable in variables), places, strict=True))


def overrun(position: AffineExpr, count: int, capacity: int) -> list[Limit]:
    return [(assign(position, PART, ZERO), count)] if count < capacity else []


def row_major(position: AffineExpr, extents: Sequence[int]) -> tuple[AffineExpr, ...]:
    return tuple(reversed(digits(position, extents[::-1])))


def direct(
    access: Access, layout: Layout, walk: Walk, order: Sequence[int], box: Box | None = None
) -> Delivery:
    """Straight between global memory and registers, for a walk whose groups run along `order`."""
    is_uniform = not access.array.is_output and walk.width > 1 and not layout.steady(order) % walk.width
    width = walk.width if is_uniform else min(layout.width(order, box), walk.width)
    offset, *guards = (at_point(expr, walk.point) for expr in access.exprs)
    return Delivery(Transfer(walk, offset, width, tuple(guards), is_uniform))
