"""A function as the host sees it: buffers, and steps to queue in order."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from eqsat_opt.backend.cuda.gemm import Gemm
from eqsat_opt.backend.cuda.tensors import Buffer
from eqsat_opt.backend.cuda.writing.kernels import Kernel
from eqsat_opt.ir.operations import Operation

_ALIGNMENT = 256
"""Of a temporary. That is cudaMalloc's, which cuBLAS's fastest kernels like."""


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    buffers: Sequence[Buffer]
    op: Operation


@dataclass(frozen=True)
class Multiply:
    gemm: Gemm
    buffers: Sequence[Buffer]
    """A, B and C."""
    allows_tf32: bool


@dataclass(frozen=True)
class Loop:
    """It repeats `trips` times or, without that, as long as `condition` leaves its one buffer true."""

    trips: int | None
    condition: Sequence["Step"]
    buffers: Sequence[Buffer]
    body: Sequence["Step"]
    swaps: Sequence[tuple[Buffer, Buffer]]
    """These change places after each trip."""


@dataclass(frozen=True)
class Branch:
    """Its one buffer says which case to run. The last is also for any other number."""

    buffers: Sequence[Buffer]
    cases: Sequence[Sequence["Step"]]


type Step = Launch | Multiply | Loop | Branch


@dataclass(frozen=True)
class Program:
    """Each result is a buffer of its own, and inputs are never written."""

    name: str
    identifier: str
    """Stands for `name` in C++ and Python."""
    inputs: Sequence[Buffer]
    results: Sequence[Buffer]
    steps: Sequence[Step]

    @cached_property
    def launches(self) -> list[Launch]:
        return [step for step in walk(self.steps) if isinstance(step, Launch)]

    @property
    def kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(launch.kernel for launch in self.launches))

    @property
    def multiplies(self) -> list[Multiply]:
        return [step for step in walk(self.steps) if isinstance(step, Multiply)]

    @cached_property
    def constants(self) -> list[Buffer]:
        return [buffer for buffer in self._lifetimes if buffer.data is not None]

    @cached_property
    def swapped(self) -> list[Buffer]:
        loops = (step for step in walk(self.steps) if isinstance(step, Loop))
        return [buffer for loop in loops for pair in loop.swaps for buffer in pair]

    @cached_property
    def names(self) -> dict[Buffer, str]:
        """Of all but the temporaries that keep their place."""
        groups = {
            "input": self.inputs,
            "result": self.results,
            "state": self.swapped,
            f"{self.identifier}_constant": self.constants,
        }
        return {
            buffer: f"{kind}{at}" for kind, buffers in groups.items() for at, buffer in enumerate(buffers)
        }

    @cached_property
    def offsets(self) -> Mapping[Buffer, int]:
        """Where each temporary lies in the workspace: in the first gap between those alive with it."""
        others, offsets = {*self.inputs, *self.results, *self.constants}, {}
        alive: list[tuple[int, int, int]] = []
        for buffer, (first, last) in sorted(self._lifetimes.items(), key=lambda item: item[1][0]):
            if buffer not in others:
                alive = [each for each in alive if each[2] >= first]
                size, offset = -(-buffer.byte_count // _ALIGNMENT) * _ALIGNMENT, 0
                for start, end, _ in alive:
                    if start - offset >= size:
                        break
                    offset = end
                bisect.insort(alive, (offset, offset + size, last))
                offsets[buffer] = offset
        return offsets

    @property
    def workspace_bytes(self) -> int:
        return max((offset + buffer.byte_count for buffer, offset in self.offsets.items()), default=0)

    @cached_property
    def _lifetimes(self) -> dict[Buffer, tuple[int, int]]:
        """The first and the last step that need each buffer's memory."""
        steps, spans = list(walk(self.steps)), dict[Buffer, tuple[int, int]]()
        for at, step in enumerate(steps):
            for buffer in step.buffers:
                spans[buffer] = spans.get(buffer, (at, at))[0], at
        loops = [(at, step) for at, step in enumerate(steps) if isinstance(step, Loop)]
        for start, loop in loops:
            end = start + sum(1 for _ in walk([*loop.condition, *loop.body]))
            for buffer, (first, last) in spans.items():
                if first <= start <= last:
                    spans[buffer] = first, max(last, end)
        # After a loop, its state may be in either place.
        for _, loop in loops:
            for pair in loop.swaps:
                firsts, lasts = zip(*(spans[buffer] for buffer in pair), strict=True)
                spans.update(dict.fromkeys(pair, (min(firsts), max(lasts))))
        return spans


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from walk([*step.condition, *step.body])
        elif isinstance(step, Branch):
            yield from walk([each for case in step.cases for each in case])
