"""How an array lies along the loops of a nest."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from eqsat_opt.backend.cuda.indices import strides_of, terms_of
from eqsat_opt.backend.cuda.nests import Access, Nest
from eqsat_opt.backend.cuda.scheduling.hardware import LINE_BYTES, SECTOR_BYTES, VECTOR_BYTES
from eqsat_opt.ir.affine import AffineExpr, Dim

type Box = Sequence[int]
"""How far a tile reaches along each loop."""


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
        """Whether `order` meets short runs, or ones that straddle sectors, while its own does better."""
        run = self.run(order) * self.element_size
        is_short = run < (4 if run % SECTOR_BYTES else 1) * LINE_BYTES
        is_plain = not self.pinned and self.loops == set(self.order)
        return is_plain and is_short and run < self.run(self.order) * self.element_size

    def piece(self, order: Sequence[int], box: Box) -> tuple[int, int]:
        """The bytes of one run within `box`, and the part of a sector that each run is aligned to."""
        run, is_whole, steps = 1, True, [self.start]
        for loop in order:
            if is_whole and abs(self.strides[loop]) == run:
                run, is_whole = run * box[loop], box[loop] == self.extents[loop]
            else:
                is_whole = False
                steps.append(self.strides[loop])
        return run * self.element_size, math.gcd(SECTOR_BYTES, math.gcd(run, *steps) * self.element_size)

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


def layouts_of(nest: Nest) -> dict[Access, Layout]:
    return {access: Layout.of(nest, access) for access in (*nest.writes, *nest.reads)}
