"""Schedules a nest with folds. Its outer loops count rows, and its inner ones run along a row.

`lanes` threads share a row. Where rows lie side by side in memory, as in a sum over columns, `spacing`
threads take neighbouring rows first, and vectors run across rows instead of along them. A fold that needs
another's total takes a further pass over the row, which stays in registers if it fits.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from eqsat_opt.backend.cuda.banks import VECTOR_BYTES, WARP
from eqsat_opt.backend.cuda.indices import (
    BLOCK,
    PART,
    STEP,
    THREAD,
    TURN,
    ZERO,
    counter,
    digits,
    offset_of,
    weighted_sum,
)
from eqsat_opt.backend.cuda.layouts import LINE_BYTES, Layout, Tuning
from eqsat_opt.backend.cuda.nests import Access, Fold, Nest, Parameter, variables_in
from eqsat_opt.backend.cuda.schedule import layouts_of
from eqsat_opt.backend.cuda.walks import Limit, Route, Schedule, Sweep, Walk, direct, overrun, row_major
from eqsat_opt.ir.affine import AffineExpr, Dim
from eqsat_opt.ir.types import Type

_MOST_THREADS = 512
"""Each then has 128 registers."""
_USUAL_WORDS, _MOST_WORDS = 48, 72
"""Of registers, for the elements of a row that a thread holds at once."""
_FEW_BLOCKS, _ENOUGH_BLOCKS = 396, 1056
"""Three and eight for each multiprocessor of an H100."""


@dataclass(frozen=True)
class Pass:
    folds: Sequence[Fold]
    writes: Sequence[Access]
    kept: Sequence[str] = ()
    """The variables that it leaves in registers for later passes."""

    @property
    def wanted(self) -> list[str]:
        return [
            *(total.updated for fold in self.folds for total in fold),
            *(each.name for each in self.writes),
        ]


@dataclass(frozen=True, kw_only=True)
class RowSchedule(Schedule):
    """Its two sweeps are over the rows alone, and along them. A pass repeats the second `turns` times."""

    passes: Sequence[Pass]
    turns: int
    lanes: int
    spacing: int


class _Shape(NamedTuple):
    """How the threads of a block share their rows. Vectors run across `run` rows, if that is above 1."""

    run: int
    width: int
    spacing: int
    lanes: int
    groups: int
    steps: int
    keeps: bool

    @property
    def reach(self) -> int:
        """How far along a row one turn gets."""
        return self.steps * self.lanes * (1 if self.run > 1 else self.width)


def scheduled_rows(nest: Nest, tuning: Tuning) -> tuple[list[tuple[Nest, Schedule]], Mapping[str, Type]]:
    """One kernel, or two and the arrays between them if there are too few rows to fill the GPU."""
    nest, run = _oriented(nest)
    shape = _shape(nest, run, tuning)
    schedule = _schedule(nest, shape)
    if len(schedule.passes) > 1 or _is_ordered(nest) or schedule.blocks >= _FEW_BLOCKS or schedule.turns < 4:
        return [(nest, schedule)], {}
    turns = max(2, schedule.turns * schedule.blocks // _ENOUGH_BLOCKS)
    pieces = -(-schedule.turns // turns)
    first, second, scratch = _split(nest, pieces)
    second, run = _oriented(second.merged())
    return [
        (first, _schedule(first, shape, pieces)),
        (second, _schedule(second, _shape(second, run, tuning))),
    ], scratch


def is_inner(nest: Nest, name: str) -> bool:
    return not nest.inner.isdisjoint(nest.loops_of(name))


def moves_along_row(nest: Nest, access: Access) -> bool:
    return not nest.inner.isdisjoint(nest.loops_in(*access.exprs))


def _is_ordered(nest: Nest) -> bool:
    return any(not fold[0].merged for fold in nest.folds)


def _counts(nest: Nest) -> tuple[int, int]:
    """Of rows, and of the points in one."""
    length = math.prod(nest.extents[loop] for loop in nest.inner)
    return math.prod(nest.extents) // length, length


def _oriented(nest: Nest) -> tuple[Nest, int]:
    """The loops in the order of the arrays that move most bytes, and how many rows lie side by side there."""
    votes: dict[bool, list[tuple[int, Layout]]] = {False: [], True: []}
    for access, layout in layouts_of(nest).items():
        if layout.order and not layout.loops <= nest.inner and moves_along_row(nest, access):
            weight = layout.element_size * (1 + access.array.is_output) * (1 if layout.is_broadcast else 2)
            votes[layout.order[0] not in nest.inner].append((weight, layout))
    is_across = sum(weight for weight, _ in votes[True]) >= max(1, sum(weight for weight, _ in votes[False]))
    if not votes[is_across]:
        return nest, 1
    lead = max(votes[is_across], key=lambda vote: vote[0])[1]
    order = [loop for loop in range(len(nest.extents)) if loop not in lead.order] + lead.order[::-1]
    outer = [loop for loop in order if loop not in nest.inner]
    inner = (
        sorted(nest.inner)
        if _is_ordered(nest) or len(nest.folds[0]) > 1
        else [loop for loop in order if loop in nest.inner]
    )
    run = 1
    for loop in lead.order if is_across else ():
        if loop in nest.inner:
            break
        run *= nest.extents[loop]
    return nest.merged(outer + inner), run


def _passes(nest: Nest) -> list[Pass]:
    """Each fold and each write along the row comes in the first pass that has the totals which it needs."""
    stages: dict[str, int] = {}

    def stage(names: Sequence[str]) -> int:
        return max((stages[name] for name in nest.needed(names, stages)[1]), default=0)

    folds = []
    for fold in nest.folds:
        folds.append(
            stage([name for total in fold for name in (total.updated, *variables_in(total.initial))])
        )
        stages |= {total.name: folds[-1] + 1 for total in fold}
    writes = {each: stage([each.name]) for each in nest.writes if moves_along_row(nest, each)}
    return [
        Pass(
            [fold for fold, own in zip(nest.folds, folds, strict=True) if own == at],
            [write for write, own in writes.items() if own == at],
        )
        for at in range(max([*folds, *writes.values()]) + 1)
    ]


def _keeping(nest: Nest, passes: Sequence[Pass]) -> tuple[list[Pass], int]:
    """The passes if no value of a row is loaded or computed twice, and the most words a point then holds."""
    births: dict[str, int] = {}
    deaths: dict[str, int] = {}
    for at, each in enumerate(passes):
        definitions, reused = nest.needed(each.wanted, births, loads_ahead=True)
        deaths |= dict.fromkeys(reused, at)
        for definition in definitions:
            # What is the same in every row, such as a scale, comes from the cache again.
            loops = nest.loops_of(definition.name)
            is_shared = loops <= nest.inner and len(nest.inner) < len(nest.extents)
            if is_inner(nest, definition.name) and not is_shared and not definition.name.startswith("c"):
                births[definition.name] = at
    held = [
        [name for name, last in deaths.items() if births[name] < at <= last]
        + [
            read.name
            for read in nest.needed(each.wanted, deaths)[0]
            if isinstance(read, Access) and is_inner(nest, read.name)
        ]
        + [name for name in deaths if births[name] == at]
        for at, each in enumerate(passes)
    ]
    kept = [
        replace(each, kept=[name for name in deaths if births[name] == at]) for at, each in enumerate(passes)
    ]
    return kept, max(1, *(sum(_words(nest.named[name].c_type) for name in names) for names in held))


def _words(c_type: str) -> int:
    return {"double": 2, "u64": 2, "long long": 2, "u128": 4}.get(c_type, 1)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _vector_loops(nest: Nest, run: int, skipped: int = 0) -> tuple[list[int], list[int]]:
    """The loops with those first that vectors run along, and the box that no vector leaves."""
    loops = range(len(nest.extents))[::-1]
    along = [loop for loop in loops[skipped:] if (loop in nest.inner) == (run == 1)]
    box, left = [1] * len(loops), run if run > 1 else _counts(nest)[1]
    for loop in along:
        box[loop] = math.gcd(left, nest.extents[loop])
        left //= box[loop]
    return along + [loop for loop in loops if loop not in along], box


def _shape(nest: Nest, run: int, tuning: Tuning) -> _Shape:
    (rows, length), passes = _counts(nest), _passes(nest)
    words, layouts = _keeping(nest, passes)[1], layouts_of(nest)
    along = [layout for access, layout in layouts.items() if moves_along_row(nest, access)]
    order, box = _vector_loops(nest, run)
    full = [layout for layout in along if not layout.is_broadcast]
    width = min((layout.width(order, box) for layout in full), default=1)
    per_row = (
        sum(_words(total.element.c_type) for fold in nest.folds for total in fold) + len(layouts) - len(along)
    )
    while width > 1 and width * max(words, per_row * (run > 1)) > _USUAL_WORDS:
        width //= 2
    size = max((layout.element_size for layout in full), default=4)
    steps = max(1, min(tuning.vectors * VECTOR_BYTES // (width * size), _USUAL_WORDS // (width * words)))
    line = min(WARP, LINE_BYTES // (width * size))
    across, units = (-(-run // width), length) if run > 1 else (1, length // width)
    spacing = min(_power_of_two(across), line)
    most = 1 if _is_ordered(nest) else (_MOST_THREADS if len(passes) > 1 else tuning.threads) // spacing
    # A few rows take more threads each. The threads of a row read at least a line together.
    wanted = units if rows * units < _ENOUGH_BLOCKS * tuning.threads else -(-units // steps)
    lanes = min(most, max(_power_of_two(wanted), min(line // spacing, _power_of_two(units))))
    needed = -(-units // lanes)
    keeps = needed <= steps or (len(passes) > 1 and needed * width * words <= _MOST_WORDS)
    if _is_ordered(nest) and any(each.pinned for each in along):
        # An index may depend on the running total, so nothing can be loaded ahead.
        width, across, steps, keeps = 1, run, 1, False
    spacing = min(_power_of_two(across), max(spacing, tuning.threads // lanes))
    groups = max(
        min(_power_of_two(rows // run), tuning.threads // (lanes * spacing)), WARP // (lanes * spacing), 1
    )
    return _Shape(run, width, spacing, lanes, groups, needed if keeps else steps, keeps)


def _schedule(nest: Nest, shape: _Shape, pieces: int = 1) -> RowSchedule:
    """With `pieces`, so many blocks share a row, and the nest has a last loop that counts them."""
    run, width, spacing, lanes, groups, steps, keeps = shape
    rows, length = _counts(nest)
    rows //= pieces
    threads, turns = groups * lanes * spacing, -(-length // (shape.reach * pieces))
    across, along = (width, 1) if run > 1 else (1, width)
    counts = [-(-run // (spacing * across)), pieces, -(-rows // run // groups)]
    blocks, part = math.prod(counts), counter(PART, width)
    column, lane, group = digits(counter(THREAD, threads), [spacing, lanes, groups])
    strip, piece, band = digits(counter(BLOCK, blocks), counts)
    slab = weighted_sum([(band, groups), (group, 1)])
    beside = weighted_sum([(strip, spacing * across), (column, across), (part if run > 1 else ZERO, 1)])
    place = weighted_sum(
        [
            (piece, turns * shape.reach),
            (counter(TURN, turns), shape.reach),
            (counter(STEP, steps), lanes * along),
            (lane, along),
            (ZERO if run > 1 else part, 1),
        ]
    )
    limits = overrun(slab, rows // run, counts[2] * groups) + overrun(
        beside, run, counts[0] * spacing * across
    )
    outer_count = len(nest.extents) - len(nest.inner)
    last = [piece] * (pieces > 1)
    outer = row_major(weighted_sum([(slab, run), (beside, 1)]), nest.extents[: outer_count - len(last)])
    inner = row_major(place, [nest.extents[loop] for loop in sorted(nest.inner)])
    row_walk = Walk(1, across, (*outer, *[ZERO] * len(inner), *last), tuple(limits))
    walk = Walk(
        steps,
        width,
        (*outer, *inner, *last),
        (*limits, *overrun(place, length, pieces * turns * shape.reach)),
    )
    passes = _keeping(nest, _passes(nest))[0] if keeps else _passes(nest)
    sweeps = _sweeps(nest, _vector_loops(nest, run, len(last)), row_walk, walk, overrun(lane, 1, lanes))
    return RowSchedule(blocks, threads, sweeps, passes=passes, turns=turns, lanes=lanes, spacing=spacing)


def _sweeps(
    nest: Nest, vectors: tuple[list[int], list[int]], row_walk: Walk, walk: Walk, first_lane: Sequence[Limit]
) -> tuple[Sweep, Sweep]:
    order, box = vectors
    storing = replace(row_walk, limits=(*row_walk.limits, *first_lane))
    routes: dict[bool, dict[Access, Route]] = {False: {}, True: {}}
    for access, layout in layouts_of(nest).items():
        is_along = moves_along_row(nest, access)
        own = walk if is_along else storing if access.array.is_output else row_walk
        routes[is_along][access] = direct(access, layout, own, order, box)
    return Sweep(row_walk, routes[False]), Sweep(walk, routes[True])


def _split(nest: Nest, pieces: int) -> tuple[Nest, Nest, dict[str, Type]]:
    """A nest that stores the total of each piece of a row, one that finishes from those, and the arrays."""
    rows, outer = _counts(nest)[0], nest.extents[: len(nest.extents) - len(nest.inner)]
    row = offset_of([Dim(loop, extent) for loop, extent in enumerate(outer)], outer)
    totals = {f"part{at}": total for at, total in enumerate(total for fold in nest.folds for total in fold)}

    def accesses(loop: int, is_output: bool) -> list[Access]:
        offset: AffineExpr = weighted_sum([(Dim(loop, pieces), rows), (row, 1)])
        return [
            Access(
                total.name if is_output else total.other, Parameter(name, total.element, is_output), offset
            )
            for name, total in totals.items()
        ]

    stores, loads = accesses(len(nest.extents), True), accesses(len(outer), False)
    along = [write for write in nest.writes if moves_along_row(nest, write)]
    first = replace(
        nest,
        extents=(*nest.extents, pieces),
        arrays=(*nest.arrays, *(each.array for each in stores)),
        writes=(*along, *stores),
    )
    second = Nest(
        (*outer, pieces),
        (*(each.array for each in loads), *nest.arrays),
        (*loads, *nest.definitions),
        tuple(write for write in nest.writes if write not in along),
        frozenset({len(outer)}),
        tuple(tuple(replace(total, updated=total.merged) for total in fold) for fold in nest.folds),
    )
    return (
        first.pruned(),
        second.pruned(),
        {name: Type.tensor((pieces, rows), total.element.name) for name, total in totals.items()},
    )
