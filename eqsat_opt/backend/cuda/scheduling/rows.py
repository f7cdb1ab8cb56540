"""Schedules a nest with folds. Its outer loops count rows, and its inner ones run along a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from eqsat_opt.backend.cuda.indices import (
    BLOCK,
    PART,
    STEP,
    THREAD,
    TURN,
    ZERO,
    counter,
    digits,
    weighted_sum,
)
from eqsat_opt.backend.cuda.nests import Access, Nest
from eqsat_opt.backend.cuda.scheduling.hardware import Tuning
from eqsat_opt.backend.cuda.scheduling.layouts import layouts_of
from eqsat_opt.backend.cuda.scheduling.passes import (
    Pass,
    is_ordered,
    moves_along_row,
    passes_of,
    row_counts,
    with_kept_values,
)
from eqsat_opt.backend.cuda.scheduling.pieces import in_pieces
from eqsat_opt.backend.cuda.scheduling.teams import (
    ENOUGH_BLOCKS,
    FEW_BLOCKS,
    Team,
    oriented,
    team_for,
    vector_loops,
)
from eqsat_opt.backend.cuda.scheduling.walks import (
    Delivery,
    Schedule,
    Sweep,
    Walk,
    direct,
    overrun,
    row_major,
)
from eqsat_opt.ir.types import Type


@dataclass(frozen=True, kw_only=True)
class RowSchedule(Schedule):
    """Its two sweeps are over the rows alone, and along them. A pass repeats the second `turns` times."""

    passes: Sequence[Pass]
    turns: int
    team: Team


def scheduled_rows(nest: Nest, tuning: Tuning) -> tuple[list[tuple[Nest, Schedule]], Mapping[str, Type]]:
    """One kernel, or two and the arrays between them if there are too few rows to fill the GPU."""
    nest, run = oriented(nest)
    team = team_for(nest, run, tuning)
    schedule = _schedule(nest, team)
    if len(schedule.passes) > 1 or is_ordered(nest) or schedule.blocks >= FEW_BLOCKS or schedule.turns < 4:
        return [(nest, schedule)], {}
    turns = max(2, schedule.turns * schedule.blocks // ENOUGH_BLOCKS)
    pieces = -(-schedule.turns // turns)
    first, second, scratch = in_pieces(nest, pieces)
    second, run = oriented(second.merged())
    schedules = _schedule(first, team, pieces), _schedule(second, team_for(second, run, tuning))
    return list(zip((first, second), schedules, strict=True)), scratch


def _schedule(nest: Nest, team: Team, pieces: int = 1) -> RowSchedule:
    """With `pieces`, so many blocks share a row, and the nest has a last loop that counts them."""
    rows, length = row_counts(nest)
    slabs = rows // pieces // team.run
    strip_rows = team.spacing * team.across
    strips, bands = -(-team.run // strip_rows), -(-slabs // team.groups)
    blocks, turns = strips * pieces * bands, -(-length // (team.reach * pieces))
    column, lane, group = digits(counter(THREAD, team.threads), [team.spacing, team.lanes, team.groups])
    strip, piece, band = digits(counter(BLOCK, blocks), [strips, pieces, bands])

    # A slab is a run of rows that lie side by side.
    slab = weighted_sum([(band, team.groups), (group, 1)])
    beside = weighted_sum([(strip, strip_rows), (column, team.across), (counter(PART, team.across), 1)])
    place = weighted_sum(
        [
            (piece, turns * team.reach),
            (counter(TURN, turns), team.reach),
            (counter(STEP, team.steps), team.lanes * team.along),
            (lane, team.along),
            (counter(PART, team.along), 1),
        ]
    )
    row_limits = (*overrun(slab, slabs, bands * team.groups), *overrun(beside, team.run, strips * strip_rows))
    limits = (*row_limits, *overrun(place, length, pieces * turns * team.reach))

    last = [piece] if pieces > 1 else []
    outer = row_major(weighted_sum([(slab, team.run), (beside, 1)]), nest.extents[: min(nest.inner)])
    inner = row_major(place, [nest.extents[loop] for loop in sorted(nest.inner)])
    over_rows = Walk(1, team.across, (*outer, *[ZERO] * len(inner), *last), row_limits)
    along_rows = Walk(team.steps, team.width, (*outer, *inner, *last), limits)
    first_lanes = replace(over_rows, limits=(*row_limits, *overrun(lane, 1, team.lanes)))

    order, box = vector_loops(nest, team.run, skipped=len(last))
    per_row, per_point = dict[Access, Delivery](), dict[Access, Delivery]()
    for access, layout in layouts_of(nest).items():
        if moves_along_row(nest, access):
            per_point[access] = direct(access, layout, along_rows, order, box)
        else:
            per_row[access] = direct(
                access, layout, first_lanes if access.array.is_output else over_rows, order, box
            )
    sweeps = Sweep(over_rows, per_row), Sweep(along_rows, per_point)
    passes = with_kept_values(nest, passes_of(nest))[0] if team.keeps else passes_of(nest)
    return RowSchedule(blocks, team.threads, sweeps, passes=passes, turns=turns, team=team)
