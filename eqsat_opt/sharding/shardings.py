"""Meshes, shardings, and the steps between shardings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from eqsat_opt.ir.location import Location
from eqsat_opt.ir.types import DYNAMIC, Type

ASSUMED_AXIS_SIZE = 2
"""What a plan takes a dynamic size to be."""

type Shape = tuple[int, ...]

type Axes = tuple[int, ...]
"""Positions among a mesh's axes, major first."""


class Unsupported(Exception):
    """The input is valid, but uses something that cannot be planned."""

    def __init__(self, reason: str, where: Location) -> None:
        self.reason = reason
        self.where = where


class Sharding(NamedTuple):
    splits: tuple[Axes, ...]
    partial: Axes = ()
    """In increasing order. The value is the combination of the parts that the devices along these hold."""
    reducer: str = ""
    """How they combine, as rules/sharding/shardings.egg says."""

    @staticmethod
    def whole(rank: int) -> "Sharding":
        return Sharding(((),) * rank)

    @property
    def split_axes(self) -> Axes:
        return tuple(axis for axes in self.splits for axis in axes)


class Step(NamedTuple):
    """A collective, or a local slice."""

    kind: str
    axes: Axes
    source: Sharding
    target: Sharding

    @property
    def split_dim(self) -> int:
        """The dimension that gains the axes."""
        return _grown_dim(self.source, self.target)

    @property
    def joined_dim(self) -> int:
        """The dimension that loses the axes."""
        return _grown_dim(self.target, self.source)


def _grown_dim(before: Sharding, after: Sharding) -> int:
    pairs = zip(before.splits, after.splits, strict=True)
    return next(dim for dim, (old, new) in enumerate(pairs) if len(new) > len(old))


class Strategy(NamedTuple):
    """How an op is divided. None stands for a value that is not used, or not made."""

    operands: tuple[Sharding | None, ...]
    results: tuple[Sharding | None, ...]


@dataclass(frozen=True)
class Mesh:
    name: str
    dialect: str
    axis_names: tuple[str, ...]
    """Sub-axes have the name of the axis that they are cut from."""
    sizes: tuple[int, ...]
    device_ids: tuple[int, ...] = ()
    """If it lists its devices in an order of its own."""

    def named(self, axes: Axes) -> list[tuple[str, str]]:
        """Each axis's name and, for a sub-axis, a suffix such as `:(2)4`. Neighbours are joined."""
        names = []
        for (name, _), items in groupby(enumerate(axes), lambda it: (self.axis_names[it[1]], it[1] - it[0])):
            run, first = [axis for _, axis in items], self.axis_names.index(name)
            is_whole = len(run) == self.axis_names.count(name)
            names.append(
                (name, "" if is_whole else f":({self.parts(range(first, run[0]))}){self.parts(run)}")
            )
        return names

    def parts(self, axes: Iterable[int]) -> int:
        return math.prod(
            ASSUMED_AXIS_SIZE if self.sizes[axis] == DYNAMIC else self.sizes[axis] for axis in axes
        )

    def is_dynamic(self, axes: Iterable[int]) -> bool:
        return any(self.sizes[axis] == DYNAMIC for axis in axes)

    def local_type(self, type: Type, sharding: Sharding) -> Type:
        """The type of one device's tile."""
        extents = (
            DYNAMIC if extent == DYNAMIC or self.is_dynamic(axes) else -(-extent // self.parts(axes))
            for extent, axes in zip(type.shape, sharding.splits, strict=True)
        )
        return replace(type, shape=tuple(extents))


@dataclass(frozen=True)
class Annotation:
    """What the input demands of a value."""

    mesh: Mesh
    sharding: Sharding
    location: Location
    open_dims: frozenset[int] = frozenset()
    """The dimensions that may take more axes."""
    replicated: frozenset[int] = frozenset()
    """The axes that they may not take."""

    def allows(self, sharding: Sharding) -> bool:
        pairs = enumerate(zip(self.sharding.splits, sharding.splits, strict=True))
        return (
            all(
                axes == (given[: len(axes)] if dim in self.open_dims else given)
                for dim, (axes, given) in pairs
            )
            and sharding[1:] == self.sharding[1:]
            and self.replicated.isdisjoint(sharding.split_axes)
        )


def is_shardable(type: Type) -> bool:
    return type.is_tensor and not type.bounds
