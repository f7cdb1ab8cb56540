"""Writes the CUDA C++ of a nest with folds: passes over a row, after which threads add up their parts."""

from collections.abc import Sequence

from eqsat_opt.backend.cuda.banks import WARP
from eqsat_opt.backend.cuda.indices import PART, STEP, TURN, IndexPool
from eqsat_opt.backend.cuda.nests import Fold, Nest, variables_in
from eqsat_opt.backend.cuda.rows import Pass, RowSchedule, is_inner, moves_along_row
from eqsat_opt.backend.cuda.sweeps import Lines, SweepWriter, block, loop, subscript, unrolled


class FoldWriter:
    """A variable that is the same along a row has an array, with an element for each row of the thread."""

    def __init__(self, nest: Nest, schedule: RowSchedule, indices: IndexPool) -> None:
        self._nest, self._schedule, self._indices = nest, schedule, indices
        self._rows, self._along = schedule.sweeps
        self._width = self._rows.walk.width
        self._row = subscript(PART, self._width)
        self._known: dict[str, str] = {}

    def lines(self) -> Lines:
        lines = [line for each in self._schedule.passes for line in self._pass(each)]
        writes = [write for write in self._nest.writes if not moves_along_row(self._nest, write)]
        return lines + (block("", self._row_writer().lines(writes)) if writes else [])

    def _row_writer(self) -> SweepWriter:
        return SweepWriter(self._nest, self._rows, self._indices, self._known, is_total=True)

    def _pass(self, each: Pass) -> Lines:
        nest, walk = self._nest, self._along.walk
        totals = [total for fold in each.folds for total in fold]
        steady = [name for name in nest.named if not is_inner(nest, name)]
        used = nest.needed(each.wanted, {*steady, *self._known}, loads_ahead=True)[1]
        new = [name for name in used if name not in self._known]
        lines = [f"{nest.named[name].c_type} {name}_row[{self._width}];" for name in new]
        lines += [f"{total.element.c_type} {total.name}_row[{self._width}];" for total in totals]
        lines += [f"{nest.named[name].c_type} {name}_kept[{walk.steps}][{walk.width}];" for name in each.kept]
        starts = [f"{name}_row{self._row} = {name};" for name in new]
        starts += [f"{total.name}_row{self._row} = {total.initial};" for total in totals]
        wanted = new + [name for total in totals for name in variables_in(total.initial)]
        lines += block("", self._row_writer().lines((), wanted, starts)) if starts else []
        self._known |= {name: f"{name}_row{self._row}" for name in new}

        running = {total.running: f"{total.name}_row{self._row}" for total in totals}
        kept = {
            name: f"{name}_kept{subscript(STEP, walk.steps)}{subscript(PART, walk.width)}"
            for name in each.kept
        }
        ends = [f"{running[total.running]} = {total.updated};" for total in totals]
        ends += [f"{place} = {name};" for name, place in kept.items()]
        writer = SweepWriter(nest, self._along, self._indices, self._known | running)
        turn, turns = writer.lines(each.writes, each.wanted, ends), self._schedule.turns
        lines += ["#pragma unroll 1", *loop(TURN, turns, turn)] if turns > 1 else block("", turn)
        self._known |= kept | {total.name: f"{total.name}_row{self._row}" for total in totals}
        return lines + (self._shuffles(each.folds) + self._exchange(each.folds) if each.folds else [])

    def _merge(self, fold: Fold, others: Sequence[str]) -> Lines:
        given = {total.running: f"{total.name}_row{self._row}" for total in fold}
        given |= {total.other: other for total, other in zip(fold, others, strict=True)}
        definitions = self._nest.needed([total.merged for total in fold], given)[0]
        lines = [f"const auto {name} = {value};" for name, value in given.items()]
        lines += [self._row_writer().statement(each, ()) for each in definitions]
        return lines + [f"{total.name}_row{self._row} = {total.merged};" for total in fold]

    def _shuffles(self, folds: Sequence[Fold]) -> Lines:
        """Afterwards, all lanes of a warp that share a row hold the same total."""
        spacing = self._schedule.spacing
        end = min(WARP, spacing * self._schedule.lanes)
        if end <= spacing:
            return []
        merges = [
            line
            for fold in folds
            for line in self._merge(fold, [f"shuffled({total.name}_row{self._row}, mask)" for total in fold])
        ]
        header = f"for (int mask = {spacing}; mask < {end}; mask *= 2)"
        return ["#pragma unroll", *block(header, unrolled(PART, self._width, merges))]

    def _exchange(self, folds: Sequence[Fold]) -> Lines:
        """Each warp leaves its totals in shared memory, and every thread adds up those of its rows."""
        threads, spacing = self._schedule.threads, self._schedule.spacing
        span, team = max(WARP, spacing), spacing * self._schedule.lanes
        if team <= span:
            return []
        totals, size = [total for fold in folds for total in fold], threads // span * spacing
        offset = f"part * {size} + " if self._width > 1 else ""
        own, first = f"thread / {span}", f"thread / {team} * {team // span}"

        def slot(name: str, warp: str) -> str:
            return f"&{name}_shared[{offset}({warp}) * {spacing} + thread % {spacing}]"

        lines = [
            f"__shared__ {each.element.c_type} {each.name}_shared[{self._width * size}];" for each in totals
        ]
        stores = [f"store<1>(&{each.name}_row{self._row}, {slot(each.name, own)});" for each in totals]
        lines += block(f"if (thread % {span} < {spacing})", unrolled(PART, self._width, stores))
        loads = [f"load<1>(&{each.name}_row{self._row}, {slot(each.name, first)});" for each in totals]
        merges = [
            line
            for fold in folds
            for line in self._merge(fold, [f"loaded({slot(each.name, f'{first} + warp')})" for each in fold])
        ]
        loads += ["#pragma unroll", *block(f"for (int warp = 1; warp < {team // span}; ++warp)", merges)]
        return [*lines, "__syncthreads();", *unrolled(PART, self._width, loads)]
