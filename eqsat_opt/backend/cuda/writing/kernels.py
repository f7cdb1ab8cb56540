"""Writes a scheduled nest as a CUDA kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from eqsat_opt.backend.cuda.indices import FIRST_LOOP, IndexPool, variable_name
from eqsat_opt.backend.cuda.nests import Nest
from eqsat_opt.backend.cuda.scheduling.rows import RowSchedule
from eqsat_opt.backend.cuda.scheduling.walks import Schedule
from eqsat_opt.backend.cuda.writing.folds import FoldWriter
from eqsat_opt.backend.cuda.writing.lines import Lines, block, loop
from eqsat_opt.backend.cuda.writing.sweeps import SweepWriter


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    nest: Nest
    schedule: Schedule


def kernel_source(kernel: Kernel, indices: IndexPool) -> str:
    nest, schedule = kernel.nest, kernel.schedule
    parameters = ", ".join(f"{array.c_type} __restrict__ {array.name}" for array in nest.arrays)
    # Division of a signed number takes extra instructions unless the compiler knows its sign.
    lines = [
        "const int block = blockIdx.x, thread = threadIdx.x;",
        "__builtin_assume(block >= 0);",
        "__builtin_assume(thread >= 0);",
    ]
    lines += [
        f"const int {variable_name(position)} = {indices.text(index)};"
        for position, index in schedule.tile_indices.items()
    ]
    if isinstance(schedule, RowSchedule):
        lines += FoldWriter(nest, schedule, indices).lines()
        how = f", {schedule.team.lanes} threads to a row"
    else:
        lines += _sweeps(nest, schedule, indices)
        how = f", in tiles of {_times(schedule.box)}" if schedule.box else ""
    comment = f"// {_times(nest.extents)} points{how}: <<<{schedule.blocks}, {schedule.threads}>>>"
    header = f'extern "C" __global__ void __launch_bounds__({schedule.threads})\n{kernel.name}({parameters})'
    return "\n".join([comment, *block(header, lines)]) + "\n"


def _sweeps(nest: Nest, schedule: Schedule, indices: IndexPool) -> Lines:
    lines = []
    for sweep in schedule.sweeps:
        statements = SweepWriter(nest, sweep, indices).lines(nest.writes)
        for inner in sorted(nest.inner, reverse=True):
            statements = loop(FIRST_LOOP + inner, nest.extents[inner], statements)
        lines += block("", statements) if len(schedule.sweeps) > 1 else statements
    return lines


def _times(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes)) or "1"
