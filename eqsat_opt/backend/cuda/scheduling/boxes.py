"""Ranks the tiles that suit several layouts at once, by a rough estimate of the bandwidth that each loses."""

import itertools
import math
from collections.abc import Iterator, Sequence

from eqsat_opt.backend.cuda.scheduling.hardware import (
    LINE_BYTES,
    SECTOR_BYTES,
    SHARED_BYTES,
    VECTOR_BYTES,
    WARP,
    Tuning,
)
from eqsat_opt.backend.cuda.scheduling.layouts import Box, Layout

_LARGEST_TILE_BYTES = SHARED_BYTES * 3 // 4 - 1024
"""Padding adds up to a third, and each array of a tile is aligned."""
_MOST_STEPS = 32
"""Every step is unrolled and holds registers."""
_MOST_BOXES = 1500


def ranked_boxes(
    lead: Layout, staged: Sequence[Layout], point_bytes: int, tuning: Tuning
) -> list[tuple[float, Box]]:
    """Each with its loss, the least first. A box holds one run of each layout."""
    layouts = list({tuple(layout.order): layout for layout in (lead, *staged)}.values())
    most_points = min(
        _LARGEST_TILE_BYTES // sum(each.element_size for each in staged),
        4 * tuning.block_bytes // point_bytes,
    )
    choices = [list(_runs(layout, most_points)) for layout in layouts]
    while math.prod(map(len, choices)) > _MOST_BOXES:
        longest = max(choices, key=len)
        del longest[1::2]
    boxes = {tuple(map(max, zip(*runs, strict=True))) for runs in itertools.product(*choices)}
    losses = (
        (_loss(box, [lead, *staged], point_bytes, tuning), box)
        for box in boxes
        if math.prod(box) <= most_points
    )
    return sorted(pair for pair in losses if math.isfinite(pair[0]))


def _runs(layout: Layout, most_points: int) -> Iterator[Box]:
    """Boxes that take some loops whole, and part of the next. Each holds a sector, or else all there is."""
    box, covered = [1] * len(layout.extents), 1
    whole = math.prod(layout.extents[loop] for loop in layout.order)
    least_points = min(whole, SECTOR_BYTES / layout.element_size)
    for loop in layout.order:
        extent = layout.extents[loop]
        sizes = {extent, 96, *(1 << power for power in range(1, extent.bit_length()))}
        sizes |= {size for size in range(2, min(extent, 160)) if not extent % size}
        for size in sorted(sizes):
            if size <= extent and least_points <= size * covered <= most_points:
                yield (*box[:loop], size, *box[loop + 1 :])
        box[loop], covered = extent, covered * extent


def _loss(box: Box, layouts: Sequence[Layout], point_bytes: int, tuning: Tuning) -> float:
    extents, loss = layouts[0].extents, 0.0
    for layout in layouts:
        width = layout.width(layout.order, box)
        run, alignment = layout.piece(layout.order, box)
        vector = width * layout.element_size
        if math.prod(box[loop] for loop in layout.order) > tuning.threads * _MOST_STEPS * width:
            return math.inf
        # A run that starts inside a sector touches one more. So does each request, unless it can be aligned.
        loss += (SECTOR_BYTES - alignment) / (min(run, WARP * vector) if run % SECTOR_BYTES else run) / 2
        shortness = max(0, math.log2(tuning.run_bytes / run))
        loss += 0.03 * shortness**2 + 0.01 * math.log2(VECTOR_BYTES / vector)
        # A request that ends in another run than it starts in has awkward indices, and often conflicts.
        line = min(WARP * vector, LINE_BYTES)
        loss += 0.004 * math.log2(line / math.gcd(run, line))
    blocks = math.prod(-(-extent // size) for extent, size in zip(extents, box, strict=True))
    used = math.prod(extents) / blocks
    return (
        loss
        + 0.1 * (1 - used / math.prod(box))
        + 0.02 * math.log2(used * point_bytes / tuning.block_bytes) ** 2
    )
