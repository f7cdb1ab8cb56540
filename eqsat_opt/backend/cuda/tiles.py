"""Schedules a nest in tiles, through which some arrays pass in shared memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eqsat_opt.backend.cuda.banks import Positions, choose_padding
from eqsat_opt.backend.cuda.indices import BLOCK, FIRST_LOOP, ZERO, counter, digits, weighted_sum
from eqsat_opt.backend.cuda.layouts import Box, Layout, Tuning
from eqsat_opt.backend.cuda.nests import Access
from eqsat_opt.backend.cuda.walks import (
    Route,
    Schedule,
    Sweep,
    Tile,
    Transfer,
    Walk,
    direct,
    overrun,
    position_of,
    thread_count,
)
from eqsat_opt.ir.affine import AffineExpr, Constant, evaluate


def tiled(
    lead: Layout, layouts: Mapping[Access, Layout], staged: Mapping[Access, Layout], box: Box, tuning: Tuning
) -> Schedule:
    order = lead.order
    widths = {access: layout.width(order, box) for access, layout in layouts.items() if access not in staged}
    width = min(
        [lead.width(order, box), *(own for each, own in widths.items() if not layouts[each].is_broadcast)]
    )
    tiling = _Tiling(lead.extents, box, thread_count(math.prod(box) // width, tuning.threads))

    def sweep(body: _Visit) -> Sweep:
        routes = {
            access: tiling.stage(access, staged[access], body)
            if access in staged
            else direct(access, layouts[access], body.walk, order, box)
            for access in layouts
        }
        return Sweep(body.walk, routes)

    best = sweep(tiling.visit([(loop, box[loop]) for loop in order], width))
    strip = lead.strip(box)
    keeps_vectors = all(layouts[each].width(order, strip) >= min(width, own) for each, own in widths.items())
    if best.conflicts and keeps_vectors:
        # A warp that takes several strips meets more banks if they are neighbours in the staged array.
        across = dict.fromkeys([*next(iter(staged.values())).order, *order])
        radices = [(loop, strip[loop]) for loop in order] + [
            (loop, box[loop] // strip[loop]) for loop in across
        ]
        best = min(best, sweep(tiling.visit(radices, width)), key=lambda each: each.passes)
    blocks = math.prod(tiling.counts)
    # Blocks that run together write neighbouring tiles.
    written = next(layout for access, layout in layouts.items() if access.array.is_output)
    along = list(dict.fromkeys([*written.order, *order]))
    places = digits(counter(BLOCK, blocks), [tiling.counts[loop] for loop in along])
    indices = sorted(zip((FIRST_LOOP + loop for loop in along), places, strict=True))
    tile_indices = {position: index for position, index in indices if not isinstance(index, Constant)}
    return Schedule(blocks, tiling.threads, (best,), tile_indices, box)


@dataclass(frozen=True)
class _Visit:
    """A walk over the `count` points of one tile; `inside` is where in the tile, along each loop."""

    walk: Walk
    count: int
    position: AffineExpr
    inside: Mapping[int, AffineExpr]


@dataclass(frozen=True)
class _Tiling:
    extents: Sequence[int]
    box: Box
    threads: int

    @property
    def counts(self) -> list[int]:
        return [-(-extent // size) for extent, size in zip(self.extents, self.box, strict=True)]

    def visit(self, radices: Sequence[tuple[int, int]], width: int) -> _Visit:
        """Counts with a digit for each loop and size in `radices`, lowest first. A loop may have several."""
        sizes = [size for _, size in radices]
        count = math.prod(sizes)
        steps = -(-count // (self.threads * width))
        position = position_of(self.threads, steps, width)
        inside, places = dict[int, AffineExpr](), [1] * len(self.box)
        for (loop, size), digit in zip(radices, digits(position, sizes), strict=True):
            inside[loop] = weighted_sum([(inside.get(loop, ZERO), 1), (digit, places[loop])])
            places[loop] *= size
        point = tuple(
            weighted_sum([(counter(FIRST_LOOP + loop, tiles), self.box[loop]), (inside.get(loop, ZERO), 1)])
            for loop, tiles in enumerate(self.counts)
        )
        # The width divides the runs of the last tile too, so a group's first point speaks for all of it.
        limits = overrun(position, count, steps * self.threads * width)
        for loop in inside:
            limits += overrun(point[loop], self.extents[loop], self.counts[loop] * self.box[loop])
        return _Visit(Walk(steps, width, point, tuple(limits)), count, position, inside)

    def stage(self, access: Access, layout: Layout, body: _Visit) -> Route:
        order = layout.order
        own = self.visit([(loop, self.box[loop]) for loop in order], layout.width(order, self.box))
        places = [math.prod(self.box[loop] for loop in order[:at]) for at in range(len(order))]
        position = weighted_sum(zip((body.inside[loop] for loop in order), places, strict=True))
        visits = [self._positions(own, own.position), self._positions(body, position)]
        padding = choose_padding(visits, layout.element_size, places[1:])
        outer = Transfer(own.walk, padding.offset(own.position), padding.widths[0])
        inner = Transfer(body.walk, padding.offset(position), padding.widths[1])
        tile = Tile(padding.size(own.count), outer, inner, padding.cost)
        return Route(direct(access, layout, own.walk, order, self.box).memory, tile)

    def _positions(self, visit: _Visit, position: AffineExpr) -> Positions:
        step, thread, part = np.indices((visit.walk.steps, self.threads, visit.walk.width), np.int32)
        variables = [0, thread, step, part]
        is_active = evaluate(visit.position, variables) < visit.count
        return np.where(is_active, evaluate(position, variables), -1).reshape(-1, visit.walk.width)
