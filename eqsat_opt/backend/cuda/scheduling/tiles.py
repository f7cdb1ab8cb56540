"""Schedules a nest in tiles, through which some arrays pass in shared memory."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eqsat_opt.backend.cuda.indices import (
    BLOCK,
    FIRST_LOOP,
    PART,
    THREAD,
    ZERO,
    assign,
    counter,
    digits,
    divided,
    terms_of,
    weighted_sum,
)
from eqsat_opt.backend.cuda.nests import Access
from eqsat_opt.backend.cuda.scheduling.banks import Moves, Padding, Positions, choose_padding
from eqsat_opt.backend.cuda.scheduling.hardware import SECTOR_BYTES, WARP, Tuning
from eqsat_opt.backend.cuda.scheduling.layouts import Box, Layout
from eqsat_opt.backend.cuda.scheduling.walks import (
    Delivery,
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
from eqsat_opt.ir.affine import AffineExpr, Binary, Constant, evaluate

_MOST_OTHER_BOXES = 5
_FEWEST_TUNED_POINTS = 1 << 16
_MOST_FURTHER_LOSS = 0.05
_LOSS_PER_INSTRUCTION = 0.04
"""For each byte that is moved."""


def tiled(
    lead: Layout,
    layouts: Mapping[Access, Layout],
    staged: Mapping[Access, Layout],
    boxes: Sequence[tuple[float, Box]],
    tuning: Tuning,
) -> Schedule:
    """In the best of `boxes` that has no bank conflicts and needs no rotation, if one comes close."""
    first, *others = [pair for pair in boxes if pair[0] <= boxes[0][0] + _MOST_FURTHER_LOSS]
    # Runs of whole warps are the likeliest to be free of conflicts.
    others.sort(key=lambda pair: -max(_evenness(pair[1], each) for each in (lead, *staged.values())))
    is_tuned = math.prod(lead.extents) >= _FEWEST_TUNED_POINTS
    tried = []
    for loss, box in [first, *others[:_MOST_OTHER_BOXES]] if is_tuned else [first]:
        tiling = _Tiling(lead, layouts, staged, box, tuning)
        sweep = min(tiling.sweeps(), key=lambda sweep: sweep.cost)
        conflicts, instructions = sweep.cost
        loss += _LOSS_PER_INSTRUCTION * instructions / lead.element_size
        tried.append(((conflicts, loss), tiling.schedule(sweep)))
        if not conflicts and instructions <= 2 * len(staged):
            break
    return min(tried, key=lambda each: each[0])[1]


def _evenness(box: Box, layout: Layout) -> int:
    """The most lanes of a warp whose vectors always lie in one run."""
    run, width = layout.piece(layout.order, box)[0] // layout.element_size, layout.width(layout.order, box)
    return math.gcd(run, WARP * width) // width


@dataclass(frozen=True)
class _Visit:
    """A walk over the `count` points of one tile; `inside` is where in the tile, along each loop."""

    walk: Walk
    count: int
    position: AffineExpr
    inside: Mapping[int, AffineExpr]


class _Tiling:
    def __init__(
        self,
        lead: Layout,
        layouts: Mapping[Access, Layout],
        staged: Mapping[Access, Layout],
        box: Box,
        tuning: Tuning,
    ) -> None:
        self.lead, self.layouts, self.staged, self.box = lead, layouts, staged, box
        self.counts = [-(-extent // size) for extent, size in zip(lead.extents, box, strict=True)]
        self.followers = [
            lead,
            *(each for access, each in layouts.items() if access not in staged and not each.is_broadcast),
        ]
        self.width = min(layout.width(lead.order, box) for layout in self.followers)
        self.threads = thread_count(math.prod(box) // self.width, tuning.threads)

    def schedule(self, sweep: Sweep) -> Schedule:
        """Blocks that run together take tiles that are neighbours in each array, above all in the output."""
        orders = [[loop for loop in each.order if self.counts[loop] > 1] for each in self.layouts.values()]
        nearest = [loop for order in orders for loop in order[:1]]
        along = list(dict.fromkeys([*nearest, *orders[0], *self.lead.order]))
        blocks = math.prod(self.counts)
        places = digits(counter(BLOCK, blocks), [self.counts[loop] for loop in along])
        indices = {
            FIRST_LOOP + loop: place for loop, place in zip(along, places, strict=True) if place != ZERO
        }
        return Schedule(blocks, self.threads, (sweep,), indices, self.box)

    def sweeps(self) -> Iterator[Sweep]:
        order, box = self.lead.order, self.box
        yield self._sweep(self._aligned_visit(self.followers[-1], order, self.width))
        strip = self.lead.strip(box)
        # A warp that takes several strips meets more banks if they are neighbours in the staged array.
        if strip != list(box) and all(
            each.width(order, strip) >= self.width and each.piece(order, strip)[1] == SECTOR_BYTES
            for each in self.followers
        ):
            across = dict.fromkeys([*next(iter(self.staged.values())).order, *order])
            radices = [(loop, strip[loop]) for loop in order]
            radices += [(loop, box[loop] // strip[loop]) for loop in across]
            yield self._sweep(self._visit(radices, self.width))

    def _sweep(self, body: _Visit) -> Sweep:
        deliveries = {
            access: self._stage(access, body)
            if access in self.staged
            else direct(access, layout, body.walk, self.lead.order, self.box)
            for access, layout in self.layouts.items()
        }
        return Sweep(body.walk, deliveries)

    def _aligned_visit(self, layout: Layout, order: Sequence[int], width: int) -> _Visit:
        """A run that starts inside a sector is entered at the next one, and its start is taken last.

        Then only the ends of a run touch part of a sector, and not both ends of every request.
        """
        radices = [(loop, self.box[loop]) for loop in order]
        size = layout.element_size
        run_bytes, alignment = layout.piece(order, self.box)
        if alignment == SECTOR_BYTES or run_bytes % SECTOR_BYTES or run_bytes <= WARP * width * size:
            return self._visit(radices, width)

        def turned(position: AffineExpr) -> AffineExpr:
            run, sector = run_bytes // size, SECTOR_BYTES // size
            number, place = divided(position, run)
            first = self._point(self._inside(weighted_sum([(number, run)]), radices))
            weights, start = terms_of(weighted_sum(zip(first, layout.strides, strict=True), layout.start))
            missing = weighted_sum(
                ((term, -weight % sector) for term, weight in weights.items()), -start % sector
            )
            shifted = weighted_sum([(place, 1), (divided(missing, sector)[1], 1)])
            return weighted_sum([(number, run), (divided(shifted, run)[1], 1)])

        is_even = not layout.pinned and layout.width(order, self.box) >= width
        return self._visit(radices, width, turned if is_even else None)

    def _inside(self, position: AffineExpr, radices: Sequence[tuple[int, int]]) -> dict[int, AffineExpr]:
        inside, places = dict[int, AffineExpr](), [1] * len(self.box)
        for (loop, size), digit in zip(radices, digits(position, [size for _, size in radices]), strict=True):
            inside[loop] = weighted_sum([(inside.get(loop, ZERO), 1), (digit, places[loop])])
            places[loop] *= size
        return inside

    def _point(self, inside: Mapping[int, AffineExpr]) -> tuple[AffineExpr, ...]:
        return tuple(
            weighted_sum([(counter(FIRST_LOOP + loop, tiles), self.box[loop]), (inside.get(loop, ZERO), 1)])
            for loop, tiles in enumerate(self.counts)
        )

    def _visit(
        self,
        radices: Sequence[tuple[int, int]],
        width: int,
        turned: Callable[[AffineExpr], AffineExpr] | None = None,
    ) -> _Visit:
        """Counts with a digit for each loop and size in `radices`, lowest first. A loop may have several."""
        count = math.prod(size for _, size in radices)
        steps = -(-count // (self.threads * width))
        position = position_of(self.threads, steps, width)
        inside = self._inside(turned(position) if turned else position, radices)
        point = self._point(inside)
        # The width divides the runs of the last tile too, so a group's first point speaks for all of it.
        limits = overrun(position, count, steps * self.threads * width)
        for loop in inside:
            limits += overrun(point[loop], self.lead.extents[loop], self.counts[loop] * self.box[loop])
        return _Visit(Walk(steps, width, point, tuple(limits)), count, position, inside)

    def _stage(self, access: Access, body: _Visit) -> Delivery:
        """The tile lies in the array's own order or, if that has conflicts, perhaps in the body's."""
        layout = self.staged[access]
        own = self._aligned_visit(layout, layout.order, layout.width(layout.order, self.box))
        tile = self._tile(own, body, layout.order, layout.element_size)
        if tile.cost.conflicts:
            order = [loop for loop in self.lead.order if loop in layout.order]
            tile = min(tile, self._tile(own, body, order, layout.element_size), key=lambda each: each.cost)
        return Delivery(direct(access, layout, own.walk, layout.order, self.box).memory, tile)

    def _tile(self, own: _Visit, body: _Visit, order: Sequence[int], element_size: int) -> Tile:
        places = [math.prod(self.box[loop] for loop in order[:at]) for at in range(len(order))]
        visits = [
            (visit, weighted_sum(zip((visit.inside[loop] for loop in order), places, strict=True)))
            for visit in (own, body)
        ]
        padding = choose_padding([self._positions(*visit) for visit in visits], element_size, places[1:])
        outer, inner = (
            self._transfer(visit.walk, position, padding, moves)
            for (visit, position), moves in zip(visits, padding.moves, strict=True)
        )
        return Tile(padding.size(own.count), outer, inner, padding.cost)

    def _transfer(self, walk: Walk, position: AffineExpr, padding: Padding, moves: Moves) -> Transfer:
        if not moves.rotation.shift:
            return Transfer(walk, padding.offset(position), moves.width)
        run = Binary("floordiv", counter(THREAD, self.threads), Constant(moves.rotation.lanes))
        turn = weighted_sum([(run, moves.rotation.shift)])
        part = Binary("mod", weighted_sum([(counter(PART, walk.width), 1), (turn, 1)]), Constant(walk.width))
        return Transfer(walk, padding.offset(assign(position, PART, part)), 1, rotation=turn)

    def _positions(self, visit: _Visit, position: AffineExpr) -> Positions:
        step, thread, part = np.indices((visit.walk.steps, self.threads, visit.walk.width), np.int32)
        variables = [0, thread, step, part, 0, *[1] * len(self.box)]
        is_active = evaluate(visit.position, variables) < visit.count
        positions: Positions = np.where(is_active, evaluate(position, variables), -1)
        return positions.reshape(-1, visit.walk.width)
