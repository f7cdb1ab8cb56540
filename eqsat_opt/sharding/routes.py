"""The cheapest ways to reshard a value, along the steps that the rules derived."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.machine import Machine, bytes_held
from eqsat_opt.sharding.shardings import Mesh, Sharding, Step

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]

_SLICE_COST = 1e-4
"""A slice sends nothing, but of two equal plans the one with fewer steps should win."""
_MOST_EXACT_TARGETS = 5


class Routes:
    """The graph of one type's shardings, by number. The last is None: a value that is not needed.

    Costs are times, in units of sending one byte.
    """

    def __init__(
        self, type: Type, shardings: Sequence[Sharding], steps: Sequence[Step], mesh: Mesh, machine: Machine
    ) -> None:
        found = dict.fromkeys([*shardings, *(end for step in steps for end in (step.source, step.target))])
        self.shardings: list[Sharding | None] = [*found, None]
        self.numbers = {sharding: number for number, sharding in enumerate(self.shardings)}
        self.held = np.array([bytes_held(type, sharding, mesh) for sharding in self.shardings])
        count = len(self.shardings)
        self.direct = np.full((count, count), np.inf)
        self.steps: dict[tuple[int, int], Step] = {}
        for step in steps:
            ends = self.numbers[step.source], self.numbers[step.target]
            cost = machine.seconds(step, type, mesh) * machine.link.bandwidth + _SLICE_COST
            if cost < self.direct[ends]:
                self.direct[ends], self.steps[ends] = cost, step
        self.direct[:-1, -1] = 0
        self.distance = self.direct.copy()
        np.fill_diagonal(self.distance, 0)
        for middle in range(count):
            np.minimum(
                self.distance, self.distance[:, middle, None] + self.distance[middle], out=self.distance
            )
        self.tails, self.heads = np.nonzero(np.isfinite(self.direct) & (self.direct <= self.distance))
        self.costs: Floats = self.direct[self.tails, self.heads]
        complete = [number for number, it in enumerate(self.shardings) if it and not it.partial]
        self.to_complete: Floats = self.distance[:, complete].min(axis=1)
        """From each sharding to the nearest that is not partial."""
        self.tree = cache(self._tree)
        self.useful_edges = cache(self._useful_edges)

    def _useful_edges(self, sources: frozenset[int], targets: frozenset[int]) -> Indices:
        """Those that lie on a cheapest path from one of the sources, and on one to one of the targets."""
        out = self.distance[sorted(sources)]
        back = self.distance[:, sorted(targets)].T
        is_out = _is_tight(out[:, self.tails] + self.costs, out[:, self.heads])
        is_back = _is_tight(back[:, self.heads] + self.costs, back[:, self.tails])
        return np.flatnonzero(is_out.any(axis=0) & is_back.any(axis=0))

    def _tree(self, source: int, targets: frozenset[int]) -> tuple[float, list[Step]]:
        """The cheapest steps that reach all the targets, each after the one that it starts from."""
        wanted = tuple(sorted(targets - {source, len(self.shardings) - 1}))
        if any(np.isinf(self.distance[source, target]) for target in wanted):
            return np.inf, []
        reached = {source: 0.0}
        steps = []
        exact, rest = wanted[:_MOST_EXACT_TARGETS], wanted[_MOST_EXACT_TARGETS:]
        for start, end in [*self._branches(source, exact), *((None, target) for target in rest)]:
            at = min(reached, key=lambda known: self.distance[known, end]) if start is None else start
            while at != end:
                after = int(np.argmin(self.direct[at] + self.distance[:, end]))
                if after not in reached:
                    reached[after] = self.direct[at, after]
                    steps.append(self.steps[at, after])
                at = after
        return float(sum(reached.values())), steps

    def _branches(self, source: int, targets: tuple[int, ...]) -> list[tuple[int, int]]:
        """The paths of a Steiner tree, by dynamic programming over the subsets of the targets."""
        costs: dict[tuple[int, ...], Floats] = {(target,): self.distance[:, target] for target in targets}
        for size in range(2, len(targets) + 1):
            for subset in combinations(targets, size):
                forked = np.min([costs[one] + costs[other] for one, other in _halves(subset)], axis=0)
                costs[subset] = np.min(self.distance + forked, axis=1)

        def paths(start: int, subset: tuple[int, ...]) -> list[tuple[int, int]]:
            if len(subset) < 2:
                return [(start, target) for target in subset]
            halves = _halves(subset)
            totals = np.array([self.distance[start] + costs[one] + costs[other] for one, other in halves])
            half, fork = divmod(int(np.argmin(totals)), len(self.shardings))
            return [(start, fork), *(path for part in halves[half] for path in paths(fork, part))]

        return paths(source, targets)


def _is_tight(through: Floats, least: Floats) -> NDArray[np.bool_]:
    return np.isfinite(through) & (through <= least * (1 + 1e-12))


def _halves(items: Collection[int]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    return [
        (part, tuple(item for item in items if item not in part))
        for size in range(1, len(items) // 2 + 1)
        for part in combinations(items, size)
    ]
