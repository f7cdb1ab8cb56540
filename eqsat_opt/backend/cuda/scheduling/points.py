"""Gives the points of a nest without folds to blocks and threads.

Threads follow one array, so its accesses are coalesced. If that would scatter those to another array, the
nest is cut into tiles, and that array passes through shared memory in its own order.
"""

import math
from collections.abc import Mapping

from eqsat_opt.backend.cuda.indices import BLOCK, FIRST_LOOP, THREAD, counter, weighted_sum
from eqsat_opt.backend.cuda.nests import Access, Nest
from eqsat_opt.backend.cuda.scheduling.boxes import ranked_boxes
from eqsat_opt.backend.cuda.scheduling.hardware import MULTIPROCESSORS, VECTOR_BYTES, Tuning
from eqsat_opt.backend.cuda.scheduling.layouts import Layout, layouts_of
from eqsat_opt.backend.cuda.scheduling.tiles import tiled
from eqsat_opt.backend.cuda.scheduling.walks import (
    Schedule,
    Sweep,
    Walk,
    direct,
    overrun,
    position_of,
    row_major,
    thread_count,
)

type Layouts = Mapping[Access, Layout]

_FULL_GRID = 2 * MULTIPROCESSORS


def scheduled(nest: Nest, tuning: Tuning) -> tuple[Nest, Schedule]:
    """The nest comes back with its loops in the order of the threads."""
    if nest.inner or any(write.atomic for write in nest.writes):
        return nest, _one_point_each(nest, tuning)
    layouts = layouts_of(nest)
    size = nest.writes[0].array.element.size
    if not nest.may_collide:
        leads = [
            each for each in layouts.values() if len(each.order) == len(nest.extents) and not each.pinned
        ]
        if lead := min(leads, key=lambda each: _scattered_bytes(layouts, each), default=None):
            nest, size = nest.merged(lead.order[::-1]), lead.element_size
            layouts = layouts_of(nest)
        dense = Layout.dense(nest.extents, size)
        staged = {access: layout for access, layout in layouts.items() if layout.is_scattered_by(dense.order)}
        if staged and (boxes := ranked_boxes(dense, list(staged.values()), _point_bytes(layouts), tuning)):
            return nest, tiled(dense, layouts, staged, boxes, tuning)
    return nest, _streaming(nest, layouts, tuning)


def _scattered_bytes(layouts: Layouts, lead: Layout) -> int:
    return sum(each.element_size for each in layouts.values() if each.is_scattered_by(lead.order))


def _point_bytes(layouts: Layouts) -> int:
    """The bytes that a point reads or, if they are more, writes."""
    full = [access for access, layout in layouts.items() if not layout.is_broadcast]
    return max(
        sum(each.array.element.size for each in full if each.array.is_output == side)
        for side in (False, True)
    )


def _one_point_each(nest: Nest, tuning: Tuning) -> Schedule:
    """A thread for each point of the outer loops."""
    outer = nest.outer_extents
    count = math.prod(outer)
    threads = thread_count(count, tuning.threads)
    blocks = -(-count // threads)
    position = position_of(threads, 1, 1, blocks)
    inner = (counter(FIRST_LOOP + loop, nest.extents[loop]) for loop in sorted(nest.inner))
    walk = Walk(
        1, 1, (*row_major(position, outer), *inner), tuple(overrun(position, count, blocks * threads))
    )
    deliveries = {access: direct(access, layout, walk, ()) for access, layout in layouts_of(nest).items()}
    return Schedule(blocks, threads, (Sweep(walk, deliveries),))


def _streaming(nest: Nest, layouts: Layouts, tuning: Tuning) -> Schedule:
    """The nest as one long row, with a second sweep for an end that is shorter than a vector."""
    order, count = range(len(nest.extents))[::-1], math.prod(nest.extents)
    width = min((layout.width(order) for layout in layouts.values() if not layout.is_broadcast), default=1)
    groups, rest = divmod(count, width)
    threads = thread_count(groups, tuning.threads)
    step_bytes = threads * max(width * _point_bytes(layouts), VECTOR_BYTES // 4)
    steps = max(1, min(tuning.block_bytes // step_bytes, groups // (threads * _FULL_GRID)))
    if nest.may_collide:
        # The simulator then applies colliding writes in order, as the interpreter does.
        steps = 1
    blocks = max(1, -(-groups // (threads * steps)))

    def sweep(walk: Walk) -> Sweep:
        return Sweep(
            walk, {access: direct(access, layout, walk, order) for access, layout in layouts.items()}
        )

    sweeps = []
    if groups:
        position = position_of(threads, steps, width, blocks)
        limits = overrun(position, groups * width, blocks * threads * steps * width)
        sweeps.append(sweep(Walk(steps, width, row_major(position, nest.extents), tuple(limits))))
    if rest:
        thread = counter(THREAD, threads)
        position = weighted_sum([(thread, 1)], count - rest)
        limits = [(thread, rest), *overrun(counter(BLOCK, blocks), 1, blocks)]
        sweeps.append(sweep(Walk(1, 1, row_major(position, nest.extents), tuple(limits))))
    return Schedule(blocks, threads, tuple(sweeps))
