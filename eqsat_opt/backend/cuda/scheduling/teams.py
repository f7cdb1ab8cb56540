"""How the threads of a block share its rows.

`lanes` threads share a row. Where rows lie side by side in memory, as in a sum over columns, `spacing`
threads take neighbouring rows first, and vectors run across rows instead of along them.
"""

import math
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from eqsat_opt.backend.cuda.nests import Nest
from eqsat_opt.backend.cuda.scheduling.hardware import (
    LINE_BYTES,
    MULTIPROCESSORS,
    SHARED_BYTES,
    VECTOR_BYTES,
    WARP,
    Tuning,
)
from eqsat_opt.backend.cuda.scheduling.layouts import Layout, layouts_of
from eqsat_opt.backend.cuda.scheduling.passes import (
    is_ordered,
    moves_along_row,
    passes_of,
    row_counts,
    with_kept_values,
    words_of,
)

FEW_BLOCKS, ENOUGH_BLOCKS = 3 * MULTIPROCESSORS, 8 * MULTIPROCESSORS
_MOST_THREADS = 512
"""Each then has 128 registers."""
_USUAL_WORDS, _MOST_WORDS = 48, 72
"""Of registers, for the elements of a row that a thread holds at once."""


class Team(NamedTuple):
    run: int
    """How many rows lie side by side. Vectors run across them if that is above 1."""
    width: int
    """Of a vector."""
    spacing: int
    lanes: int
    groups: int
    """How many such teams a block has."""
    steps: int
    """How many vectors a thread loads in one turn."""
    keeps: bool
    """Whether one turn covers a row, which then stays in registers from pass to pass."""

    @property
    def threads(self) -> int:
        return self.groups * self.lanes * self.spacing

    @property
    def across(self) -> int:
        """How many rows a thread takes."""
        return self.width if self.run > 1 else 1

    @property
    def along(self) -> int:
        """How many points of a row a thread takes in one step."""
        return self.width // self.across

    @property
    def reach(self) -> int:
        """How far along a row one turn gets."""
        return self.steps * self.lanes * self.along

    @property
    def span(self) -> int:
        """The threads that meet by shuffles, or else that all have different rows."""
        return max(WARP, self.spacing)

    @property
    def slots(self) -> int:
        """How many parts of a total meet in shared memory, for each row of a thread."""
        return self.threads // self.span * self.spacing if self.lanes * self.spacing > self.span else 0


def oriented(nest: Nest) -> tuple[Nest, int]:
    """The loops in the order of the arrays that move most bytes, and how many rows lie side by side there."""
    along, across = list[tuple[int, Layout]](), list[tuple[int, Layout]]()
    for access, layout in layouts_of(nest).items():
        if layout.order and not layout.loops <= nest.inner and moves_along_row(nest, access):
            weight = layout.element_size * (1 + access.array.is_output) * (1 if layout.is_broadcast else 2)
            (along if layout.order[0] in nest.inner else across).append((weight, layout))
    if not along and not across:
        return nest, 1
    votes = max(across, along, key=lambda votes: sum(weight for weight, _ in votes))
    _, lead = max(votes, key=lambda vote: vote[0])
    order = [loop for loop in range(len(nest.extents)) if loop not in lead.order] + lead.order[::-1]
    outer = [loop for loop in order if loop not in nest.inner]
    inner = [loop for loop in order if loop in nest.inner]
    # An argmax may break ties by the order in which it meets its elements.
    if is_ordered(nest) or any(len(fold) > 1 for fold in nest.folds):
        inner.sort()
    run = math.prod(nest.extents[loop] for loop in takewhile(outer.__contains__, lead.order))
    return nest.merged(outer + inner), run


def vector_loops(nest: Nest, run: int, skipped: int = 0) -> tuple[list[int], list[int]]:
    """The loops with those first that vectors run along, and the box that no vector leaves."""
    loops = range(len(nest.extents))[::-1]
    along = [loop for loop in loops[skipped:] if (loop in nest.inner) == (run == 1)]
    box = [1] * len(loops)
    left = run if run > 1 else row_counts(nest)[1]
    for loop in along:
        box[loop] = math.gcd(left, nest.extents[loop])
        left //= box[loop]
    return along + [loop for loop in loops if loop not in along], box


def team_for(nest: Nest, run: int, tuning: Tuning) -> Team:
    """With fewer threads if their totals would not fit in shared memory. One warp needs none."""
    total_bytes = sum(total.element.size for total in nest.totals)
    most_threads = _MOST_THREADS if len(passes_of(nest)) > 1 else tuning.threads
    team = _team(nest, run, tuning, most_threads)
    while team.slots * team.across * total_bytes > SHARED_BYTES:
        most_threads = team.threads // 2
        team = _team(nest, run, replace(tuning, threads=min(tuning.threads, most_threads)), most_threads)
    return team


def _team(nest: Nest, run: int, tuning: Tuning, most_threads: int) -> Team:
    rows, length = row_counts(nest)
    passes, layouts = passes_of(nest), layouts_of(nest)
    _, words = with_kept_values(nest, passes)
    along = [layout for access, layout in layouts.items() if moves_along_row(nest, access)]
    full = [layout for layout in along if not layout.is_broadcast]

    # The vectors, and the steps of a turn, are as many as the registers allow.
    width = min((layout.width(*vector_loops(nest, run)) for layout in full), default=1)
    row_words = sum(words_of(total.element.c_type) for total in nest.totals) + len(layouts) - len(along)
    while width > 1 and width * max(words, row_words if run > 1 else 0) > _USUAL_WORDS:
        width //= 2
    vector_bytes = width * max((layout.element_size for layout in full), default=4)
    steps = max(1, min(tuning.vectors * VECTOR_BYTES // vector_bytes, _USUAL_WORDS // (width * words)))

    # A few rows take more threads each. Neighbouring threads read at least a line together.
    columns = -(-run // width) if run > 1 else 1
    units = length if run > 1 else length // width
    line = min(WARP, LINE_BYTES // vector_bytes)
    spacing = min(_power_of_two(columns), line)
    wanted = units if rows * units < ENOUGH_BLOCKS * tuning.threads else -(-units // steps)
    lanes = max(_power_of_two(wanted), min(line // spacing, _power_of_two(units)))
    lanes = 1 if is_ordered(nest) else min(lanes, most_threads // spacing)

    needed = -(-units // lanes)
    keeps = needed <= steps or (len(passes) > 1 and needed * width * words <= _MOST_WORDS)
    if is_ordered(nest) and any(layout.pinned for layout in along):
        # An index may depend on the running total, so nothing can be loaded ahead.
        width, columns, steps, keeps = 1, run, 1, False

    # Spare threads take further rows, and a block has at least a whole warp.
    spacing = min(_power_of_two(columns), max(spacing, tuning.threads // lanes))
    size = lanes * spacing
    groups = max(min(_power_of_two(rows // run), tuning.threads // size), WARP // size, 1)
    return Team(run, width, spacing, lanes, groups, needed if keeps else steps, keeps)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
