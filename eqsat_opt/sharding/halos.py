"""What a device needs of other tiles, when XLA runs a window, slice or pad on a split dimension."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eqsat_opt.ir.operations import Operation
from eqsat_opt.sharding.machine import bytes_held
from eqsat_opt.sharding.shardings import Axes, Mesh, Sharding


class Rim(NamedTuple):
    """If this dimension of an operand is split, each device gets `width` slices.

    A width of the whole extent stands for one tile."""

    operand: int
    dim: int
    width: int

    def widths(self, op: Operation, parts: int) -> tuple[int, ...]:
        extent = op.operands[self.operand].type.shape[self.dim]
        return (_tile(extent, parts) if self.width == extent else self.width,)


class Shift(NamedTuple):
    """Position i of this dimension of the result reads position `start + i * stride` of the operand's."""

    operand: int
    dim: int
    start: int
    stride: int

    def widths(self, op: Operation, parts: int) -> tuple[int, ...]:
        """From before and from after. All devices get as much as the first or the last one needs."""
        has = _tile(op.operands[self.operand].type.shape[self.dim], parts)
        step = self.stride * _tile(op.results[0].type.shape[self.dim], parts)
        offsets = self.start, self.start + (parts - 1) * (step - has)
        return max(0, -min(offsets)), max(0, max(offsets) + step - self.stride + 1 - has)


type Halo = Rim | Shift


def _tile(extent: int, parts: int) -> int:
    return -(-extent // parts)


class Exchange(NamedTuple):
    operand: int
    axes: Axes
    bytes: float
    is_near: bool
    """Whether the next device has it all. XLA sends more than is needed from further away."""


def exchanges(
    op: Operation, halos: Sequence[Halo], operands: dict[int, Sharding], mesh: Mesh
) -> Iterator[Exchange]:
    """A tile grows by each halo, so those of later dimensions bring the corners too."""
    growth = dict.fromkeys(operands, 1.0)
    for halo in sorted(halos, key=lambda halo: halo.dim):
        sharding, type = operands.get(halo.operand), op.operands[halo.operand].type
        if sharding and (axes := sharding.splits[halo.dim]):
            tile = _tile(type.shape[halo.dim], mesh.parts(axes))
            widths = halo.widths(op, mesh.parts(axes))
            held = bytes_held(type, sharding, mesh) * growth[halo.operand]
            growth[halo.operand] *= 1 + sum(widths) / tile
            yield from (Exchange(halo.operand, axes, held * it / tile, it <= tile) for it in widths if it)
