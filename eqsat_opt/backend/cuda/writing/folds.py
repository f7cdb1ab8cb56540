"""Writes the CUDA C++ of a nest with folds: passes over a row, after which threads add up their parts."""

from collections.abc import Sequence

from eqsat_opt.backend.cuda.indices import PART, STEP, TURN, IndexPool
from eqsat_opt.backend.cuda.nests import Fold, Nest, Total, variables_in
from eqsat_opt.backend.cuda.scheduling.hardware import WARP
from eqsat_opt.backend.cuda.scheduling.passes import Pass, is_inner, moves_along_row
from eqsat_opt.backend.cuda.scheduling.rows import RowSchedule
from eqsat_opt.backend.cuda.writing.lines import Lines, block, loop, subscript, unrolled
from eqsat_opt.backend.cuda.writing.sweeps import SweepWriter


class FoldWriter:
    """A variable that is the same along a row has an array, with an element for each row of the thread."""

    def __init__(self, nest: Nest, schedule: RowSchedule, indices: IndexPool) -> None:
        self._nest, self._schedule, self._indices = nest, schedule, indices
        self._rows, self._along = schedule.sweeps
        self._width = self._rows.walk.width
        self._known: dict[str, str] = {}

    def lines(self) -> Lines:
        lines = [line for each in self._schedule.passes for line in self._pass(each)]
        writes = [write for write in self._nest.writes if not moves_along_row(self._nest, write)]
        return lines + (block("", self._row_writer().lines(writes)) if writes else [])

    def _own(self, name: str) -> str:
        """A variable's element for the row at hand."""
        return f"{name}_row{subscript(PART, self._width)}"

    def _row_writer(self) -> SweepWriter:
        return SweepWriter(self._nest, self._rows, self._indices, self._known, is_total=True)

    def _pass(self, each: Pass) -> Lines:
        """What is the same along the row comes first, then the row, and then the threads meet."""
        nest, walk = self._nest, self._along.walk
        totals = [total for fold in each.folds for total in fold]
        steady = [name for name in nest.named if not is_inner(nest, name)]
        used = nest.needed(each.wanted, {*steady, *self._known}, loads_ahead=True)[1]
        new = [name for name in used if name not in self._known]
        lines = [f"{nest.named[name].c_type} {name}_row[{self._width}];" for name in new]
        lines += [f"{total.element.c_type} {total.name}_row[{self._width}];" for total in totals]
        lines += [f"{nest.named[name].c_type} {name}_kept[{walk.steps}][{walk.width}];" for name in each.kept]
        starts = [f"{self._own(name)} = {name};" for name in new]
        starts += [f"{self._own(total.name)} = {total.initial};" for total in totals]
        wanted = new + [name for total in totals for name in variables_in(total.initial)]
        lines += block("", self._row_writer().lines((), wanted, starts)) if starts else []
        self._known |= {name: self._own(name) for name in new}

        running = {total.running: self._own(total.name) for total in totals}
        kept = {
            name: f"{name}_kept{subscript(STEP, walk.steps)}{subscript(PART, walk.width)}"
            for name in each.kept
        }
        ends = [f"{running[total.running]} = {total.updated};" for total in totals]
        ends += [f"{place} = {name};" for name, place in kept.items()]
        writer = SweepWriter(nest, self._along, self._indices, self._known | running)
        turn = writer.lines(each.writes, each.wanted, ends)
        turns = self._schedule.turns
        lines += ["#pragma unroll 1", *loop(TURN, turns, turn)] if turns > 1 else block("", turn)
        self._known |= kept | {total.name: self._own(total.name) for total in totals}
        return lines + (self._shuffles(each.folds) + self._exchange(each.folds) if each.folds else [])

    def _merge(self, fold: Fold, others: Sequence[str]) -> Lines:
        given = {total.running: self._own(total.name) for total in fold}
        given |= {total.other: other for total, other in zip(fold, others, strict=True)}
        definitions = self._nest.needed([total.merged for total in fold], given)[0]
        lines = [f"const auto {name} = {value};" for name, value in given.items()]
        lines += [self._row_writer().statement(each, ()) for each in definitions]
        return lines + [f"{self._own(total.name)} = {total.merged};" for total in fold]

    def _shuffles(self, folds: Sequence[Fold]) -> Lines:
        """Afterwards, all lanes of a warp that share a row hold the same total."""
        spacing = self._schedule.team.spacing
        end = min(WARP, spacing * self._schedule.team.lanes)
        if end <= spacing:
            return []
        merges = [
            line
            for fold in folds
            for line in self._merge(fold, [f"shuffled({self._own(total.name)}, mask)" for total in fold])
        ]
        header = f"for (int mask = {spacing}; mask < {end}; mask *= 2)"
        return ["#pragma unroll", *block(header, unrolled(PART, self._width, merges))]

    def _exchange(self, folds: Sequence[Fold]) -> Lines:
        """Each warp leaves its totals in shared memory, and every thread adds up those of its rows."""
        team, totals = self._schedule.team, [total for fold in folds for total in fold]
        if not team.slots:
            return []
        warps = team.spacing * team.lanes // team.span
        own, first = f"thread / {team.span}", f"thread / {warps * team.span} * {warps}"

        def slot(total: Total, warp: str) -> str:
            row = f"part * {team.slots} + " if self._width > 1 else ""
            return f"&{total.name}_shared[{row}({warp}) * {team.spacing} + thread % {team.spacing}]"

        size = self._width * team.slots
        arrays = [f"__shared__ {total.element.c_type} {total.name}_shared[{size}];" for total in totals]
        stores = [f"store<1>(&{self._own(total.name)}, {slot(total, own)});" for total in totals]
        loads = [f"load<1>(&{self._own(total.name)}, {slot(total, first)});" for total in totals]
        merges: Lines = []
        for fold in folds:
            merges += self._merge(fold, [f"loaded({slot(total, f'{first} + warp')})" for total in fold])
        loads += ["#pragma unroll", *block(f"for (int warp = 1; warp < {warps}; ++warp)", merges)]
        return [
            *arrays,
            *block(f"if (thread % {team.span} < {team.spacing})", unrolled(PART, self._width, stores)),
            "__syncthreads();",
            *unrolled(PART, self._width, loads),
        ]
