"""Pads a tile in shared memory so that the lanes of a warp meet different banks.

Padding is searched for, not derived: candidates are tried on the positions that the threads will use. Where
no padding is enough, lanes may also start at different elements of their groups.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eqsat_opt.backend.cuda.indices import collected, divided
from eqsat_opt.backend.cuda.scheduling.hardware import VECTOR_BYTES, WARP
from eqsat_opt.ir.affine import AffineExpr

_BANK_BYTES = 4
_ROW_BYTES = WARP * _BANK_BYTES
_MOST_GROWTH = 1 / 3
_MOST_CHECKED = 12
_NO_GAP = (1, 0)

type Numbers = NDArray[np.int32]
type Positions = Numbers
"""A row for each thread at each step, holding its group's positions in the tile; negative if it idles."""


class Gap(NamedTuple):
    """`length` unused elements after every `period`."""

    period: int
    length: int


class Rotation(NamedTuple):
    """Each further run of `lanes` lanes starts `shift` elements later in its group, and wraps round."""

    lanes: int = WARP
    shift: int = 0


class Moves(NamedTuple):
    """How a visit moves its groups: `width` elements at a time."""

    width: int
    rotation: Rotation


class Cost(NamedTuple):
    conflicts: float
    """The share of lanes that must wait, summed over the visits."""
    instructions: float
    """For each element."""


@dataclass(frozen=True)
class Padding:
    gaps: tuple[Gap, ...]
    moves: tuple[Moves, ...]
    """Of each visit."""
    cost: Cost

    def offset(self, position: AffineExpr) -> AffineExpr:
        skipped = ((divided(position, period)[0], length) for period, length in self.gaps)
        return collected([(position, 1), *skipped])

    def size(self, count: int) -> int:
        return count + sum((count - 1) // period * length for period, length in self.gaps)


def choose_padding(visits: Sequence[Positions], element_size: int, row_lengths: Sequence[int]) -> Padding:
    """The cheapest padding without conflicts or, if none is found, a simple one with few."""
    options = [list(_options(positions, element_size)) for positions in visits]
    simple, others = _candidates(tuple(row_lengths), element_size, int(visits[0].max()) + 1)
    found = _without_conflicts(simple, options) or _without_conflicts(others, options)
    return found or min(
        (_least_bad(gaps, options) for gaps in simple[:_MOST_CHECKED]), key=lambda each: each.cost
    )


@lru_cache(maxsize=64)
def _candidates(row_lengths: tuple[int, ...], element_size: int, count: int) -> tuple[Numbers, Numbers]:
    """A row for each padding, with the period and the length of two gaps: the likeliest, and the others."""
    unit, line = max(1, _BANK_BYTES // element_size), _ROW_BYTES // element_size
    periods = sorted(
        {row << shift for row in (*row_lengths, line) for shift in range(5) if 1 < row << shift < count}
    )
    gaps = [
        (period, length)
        for period in periods
        for length in range(unit, line, unit)
        if length <= period * _MOST_GROWTH
    ]
    likely = [gap for gap in gaps if gap[1] in (unit, VECTOR_BYTES // element_size)]
    pairs = [
        (*one, *other)
        for one in likely
        for other in gaps
        if other[0] / one[0] in (2, 4, 8, 16) and (other[1] // unit).bit_count() < 3
    ]

    def table(rows: Sequence[tuple[int, ...]]) -> Numbers:
        growths = sorted((row[1] / row[0] + row[3] / row[2], row) for row in rows)
        return np.array([row for growth, row in growths if growth <= _MOST_GROWTH], np.int32).reshape(-1, 4)

    simple = [(*gap, *_NO_GAP) for gap in (_NO_GAP, *likely)]
    return table(simple), table([*((*gap, *_NO_GAP) for gap in gaps), *pairs])


def _without_conflicts(candidates: Numbers, options: Sequence[Sequence["_Option"]]) -> Padding | None:
    """A few requests rule out most candidates. The cheapest of the rest are tried on all."""
    totals, picks = np.zeros(len(candidates)), list[Numbers]()
    for own in options:
        costs = np.full(len(candidates), np.inf)
        pick = np.zeros(len(candidates), np.int32)
        for at, option in enumerate(own):
            left = np.flatnonzero(np.isfinite(totals) & np.isinf(costs) & option.fits(candidates))
            for batch in (slice(1), slice(1, 4), slice(4, 24)):
                left = left[option.conflicts(candidates[left], batch) == 0] if len(left) else left
            costs[left], pick[left] = option.instructions, at
        totals += costs
        picks.append(pick)
    for best in np.argsort(totals, kind="stable")[:_MOST_CHECKED]:
        chosen = [own[pick[best]] for own, pick in zip(options, picks, strict=True)]
        if np.isfinite(totals[best]) and not any(
            each.conflicts(candidates[best, None], slice(None)) for each in chosen
        ):
            return _padding(candidates[best], chosen, 0)
    return None


@dataclass(frozen=True)
class _Option:
    moves: Moves
    element_size: int
    requests: Numbers
    """The positions that are served together: half a warp for 8 bytes a lane, and a quarter for 16."""

    @property
    def instructions(self) -> float:
        return 1 / self.moves.width + 2 * bool(self.moves.rotation.shift)

    def fits(self, candidates: Numbers) -> NDArray[np.bool_]:
        """Whether the gaps keep each vector whole and aligned."""
        used = candidates * np.repeat(candidates[:, 1::2] > 0, 2, axis=1)
        return np.asarray(~(used % self.moves.width).any(axis=1))

    def conflicts(self, candidates: Numbers, batch: slice) -> NDArray[np.int64]:
        """For each candidate, how many lanes of these requests find their bank taken by another address."""
        requests, lanes = self.requests[batch], self.requests.shape[1]
        period, length, outer_period, outer_length = (column[:, None, None] for column in candidates.T)
        offsets = requests + requests // period * length + requests // outer_period * outer_length
        units = (offsets * self.element_size >> (_ROW_BYTES // lanes).bit_length() - 1).reshape(-1, lanes)
        slots = (units & lanes - 1) + np.arange(0, units.size, lanes)[:, None]
        banks = np.empty(units.size, np.int32)
        banks[slots] = units
        return np.asarray((banks[slots] != units).reshape(len(candidates), requests.size).sum(axis=1))


def _options(positions: Positions, element_size: int) -> Iterator[_Option]:
    """The cheapest first."""
    group, widest = positions.shape[1], _width(positions, element_size)
    plain = [Moves(widest >> halvings, Rotation()) for halvings in range(widest.bit_length())]
    shifts = [
        1 << power
        for power in range((group - 1).bit_length())
        if 1 << power <= _BANK_BYTES // element_size or not power
    ]
    rotated = [
        Moves(1, Rotation(lanes, shift))
        for shift in shifts
        for lanes in dict.fromkeys((min(WARP, _ROW_BYTES // element_size) * shift // group, 8, 16))
        if 0 < lanes < WARP
    ]
    for moves in plain + rotated:
        turns = np.arange(len(positions))[:, None] // moves.rotation.lanes * moves.rotation.shift
        firsts = np.take_along_axis(positions, (np.arange(0, group, moves.width) + turns) % group, axis=1)
        lanes = _ROW_BYTES // max(_BANK_BYTES, moves.width * element_size)
        requests = firsts.T.reshape(-1, lanes)
        # An idle lane asks for what another does, which is free. A shuffle makes the first requests typical.
        highest = requests.max(axis=1, keepdims=True)
        requests = np.where(requests < 0, highest, requests)[highest[:, 0] >= 0]
        yield _Option(moves, element_size, requests[np.argsort(np.arange(len(requests)) * 40503 % 65521)])


def _width(positions: Positions, element_size: int) -> int:
    """The most elements, adjacent and aligned, that each part of every group holds."""
    active = positions[positions[:, 0] >= 0]
    width = min(positions.shape[1], VECTOR_BYTES // element_size)
    while width > 1:
        parts = active.reshape(-1, width)
        if not (parts[:, 0] % width).any() and (np.diff(parts) == 1).all():
            break
        width //= 2
    return int(width)


def _least_bad(gaps: Numbers, options: Sequence[Sequence[_Option]]) -> Padding:
    chosen = [next(option for option in own if option.fits(gaps[None])[0]) for own in options]
    shares = (each.conflicts(gaps[None], slice(None))[0] / each.requests.size for each in chosen)
    return _padding(gaps, chosen, math.fsum(shares))


def _padding(row: Numbers, options: Sequence[_Option], conflicts: float) -> Padding:
    gaps = tuple(Gap(period, length) for period, length in row.reshape(2, 2).tolist() if length)
    cost = Cost(conflicts, sum(option.instructions for option in options))
    return Padding(gaps, tuple(option.moves for option in options), cost)
