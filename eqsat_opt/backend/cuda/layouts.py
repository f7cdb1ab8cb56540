"""How an array lies along the loops of a nest, and which tile suits several such layouts at once."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from eqsat_opt.backend.cuda.banks import VECTOR_BYTES
from eqsat_opt.backend.cuda.indices import strides_of, terms_of
from eqsat_opt.backend.cuda.nests import Access, Nest
from eqsat_opt.ir.affine import AffineExpr, Dim

LINE_BYTES = 128

# With its padding, this stays below the 48 KB that a kernel may declare.
_LARGEST_TILE_BYTES = 32 * 1024
# Every step is unrolled and holds registers.
_MOST_STEPS = 32

type Box = Sequence[int]
"""How far a tile reaches along each loop."""


@dataclass(frozen=True)
class Tuning:
    """What tile sizes follow from, beside the shapes. The benchmark can sweep it."""

    threads: int = 256
    vectors: int = 4
    """How many loads of 16 bytes a thread issues before it first waits, to cover the latency of memory."""
    run_bytes: int = LINE_BYTES
    """How much of each array a tile holds in one piece, at least."""

    @property
    def block_bytes(self) -> int:
        return self.threads * self.vectors * VECTOR_BYTES


@dataclass(frozen=True)
class Layout:
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    element_size: int
    pinned: frozenset[int] = frozenset()
    """The loops that also move it by something other than a stride: a quotient, or data."""
    multiple: int = 0
    """Of all such moves."""
    guards: tuple["Layout", ...] = ()

    @staticmethod
    def of(nest: Nest, access: Access) -> "Layout":
        def layout(expr: AffineExpr) -> Layout:
            weights, start = terms_of(expr)
            strides = tuple(weights.pop(Dim(loop, extent), 0) for loop, extent in enumerate(nest.extents))
            size = access.array.element.size
            return Layout(
                nest.extents, strides, start, size, nest.loops_in(*weights), math.gcd(*weights.values())
            )

        return replace(layout(access.offset), guards=tuple(map(layout, access.guards)))

    @staticmethod
    def dense(extents: tuple[int, ...], element_size: int) -> "Layout":
        return Layout(extents, tuple(strides_of(extents)), 0, element_size)

    @property
    def loops(self) -> frozenset[int]:
        """All that the access depends on."""
        return self.pinned.union(self.order, *(guard.loops for guard in self.guards))

    @property
    def order(self) -> list[int]:
        """The loops that move through the array, the one with the shortest stride first."""
        moving = [loop for loop in reversed(range(len(self.extents))) if self.strides[loop]]
        return sorted(moving, key=lambda loop: abs(self.strides[loop]))

    @property
    def is_broadcast(self) -> bool:
        return len(self.pinned.union(self.order)) < len(self.extents)

    def steady(self, order: Sequence[int], loops: Collection[int] | None = None) -> int:
        """How many points of `order` pass before the access or one of `loops` changes; 0 for never."""
        loops, count = self.loops if loops is None else loops, 1
        for loop in order:
            if loop in loops:
                return count
            count *= self.extents[loop]
        return 0

    def run(self, order: Sequence[int]) -> int:
        """How many adjacent elements one meets by counting through the loops in `order`."""
        run = 1
        for loop in order:
            if self.strides[loop] not in (0, run):
                break
            run *= self.extents[loop] if self.strides[loop] else 1
        return run

    def is_scattered_by(self, order: Sequence[int]) -> bool:
        """Whether `order` meets less than a cache line at a time, while the array's own order meets more."""
        run = self.run(order)
        is_plain = not self.pinned and self.loops == set(self.order)
        return is_plain and run * self.element_size < LINE_BYTES and run < self.run(self.order)

    def width(self, order: Sequence[int], box: Box | None = None) -> int:
        """The longest aligned vector that can be moved at every multiple of its length, in every tile.

        Without a box, the nest is one long row, and whatever is left at its end is the caller's concern.
        """
        run, is_adjacent = 1, True
        multiples = [
            VECTOR_BYTES // self.element_size,
            self.start,
            self.multiple,
            self.steady(order, self.pinned),
        ]
        multiples += [guard._unchanged_sign(order, box) for guard in self.guards]
        for loop in order:
            is_adjacent = is_adjacent and self.strides[loop] == run
            if not is_adjacent:
                multiples += [run, self.strides[loop]]
            elif box is not None and box[loop] < self.extents[loop]:
                multiples.append(run * self.extents[loop])
                run, is_adjacent = run * box[loop], False
            else:
                run *= self.extents[loop]
        return math.gcd(*multiples, 0 if box is None else run)

    def _unchanged_sign(self, order: Sequence[int], box: Box | None) -> int:
        """The longest vector throughout which this guard either holds or fails."""
        opposite = replace(self, strides=tuple(-stride for stride in self.strides), start=-self.start - 1)
        return max(
            math.gcd(self.steady(order), VECTOR_BYTES), self.width(order, box), opposite.width(order, box)
        )

    def strip(self, box: Box) -> Box:
        """The smallest part of `box` that tiles it and holds a run of a cache line, or all of its run."""
        strip, wanted = [1] * len(box), LINE_BYTES // self.element_size
        for loop in self.order:
            strip[loop] = next((size for size in range(wanted, box[loop]) if not box[loop] % size), box[loop])
            wanted = -(-wanted // strip[loop])
            if strip[loop] < self.extents[loop]:
                break
        return strip


def choose_box(lead: Layout, staged: Sequence[Layout], point_bytes: int, tuning: Tuning) -> Box | None:
    """A tile in which every layout has long runs, or None if there is none that fits.

    The runs of `lead` stay one cache line long where they can. A warp then covers eight vectors of four
    rows, which is what lets a staged tile be both filled by vectors and read without bank conflicts.
    """
    extents = lead.extents
    for run_bytes in (tuning.run_bytes, LINE_BYTES, LINE_BYTES // 2, LINE_BYTES // 4):
        box = [1] * len(extents)
        for layout in (lead, *staged):
            _cover(box, layout, run_bytes // layout.element_size)
        if _fits(box, lead, staged, tuning.threads):
            break
    else:
        return None
    for loop in (*staged[0].order, *lead.order):
        while box[loop] < extents[loop]:
            larger = [*box[:loop], min(2 * box[loop], extents[loop]), *box[loop + 1 :]]
            if math.prod(larger) * point_bytes > tuning.block_bytes or not _fits(
                larger, lead, staged, tuning.threads
            ):
                return box
            box = larger
    return box


def _cover(box: list[int], layout: Layout, count: int) -> None:
    """Grows `box` until it holds a run of `count` elements, which eight lanes can share evenly."""
    covered, group = 1, max(1, count // 8)
    for loop in layout.order:
        needed = max(1 << ((count - 1) // covered).bit_length(), group // math.gcd(covered, group))
        extent = layout.extents[loop]
        # A second tile that is mostly empty is worse than one that is somewhat larger.
        box[loop] = max(box[loop], extent if 2 * extent <= 3 * needed else needed)
        covered *= box[loop]
        if box[loop] < extent:
            return


def _fits(box: Box, lead: Layout, staged: Sequence[Layout], threads: int) -> bool:
    def count(layout: Layout) -> int:
        return math.prod(box[loop] for loop in layout.order)

    return sum(count(layout) * layout.element_size for layout in staged) <= _LARGEST_TILE_BYTES and all(
        count(layout) <= threads * _MOST_STEPS * layout.width(layout.order, box) for layout in (lead, *staged)
    )
