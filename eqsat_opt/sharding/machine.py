"""The hardware, and what computing and communicating cost on it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat_opt.egraph.costs import bytes_of
from eqsat_opt.frontend.tables import place_of, read_table
from eqsat_opt.ir.location import Error, Source
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.shardings import Axes, Mesh, Sharding, Step

_BANDWIDTH = 1e11


class Link(NamedTuple):
    bandwidth: float = _BANDWIDTH
    """In bytes a second."""
    latency: float = 1000 / _BANDWIDTH
    """The seconds that it takes to start a collective."""


@dataclass(frozen=True)
class Machine:
    """By default 1,000 flops take as long as sending a byte, and starting a collective as 1,000 bytes."""

    flops: float = 1000 * _BANDWIDTH
    """Of one device, in a second."""
    memory: float = math.inf
    """The bytes that one device may hold."""
    link: Link = field(default_factory=Link)
    axes: Mapping[str, Link] = field(default_factory=dict)
    """The axes whose link is another one."""
    source: Source | None = None

    @staticmethod
    def read(source: Source) -> "Machine":
        table = read_table(source)
        axes = table.pop("axes", {})
        if not isinstance(axes, dict) or not all(isinstance(entry, dict) for entry in axes.values()):
            raise Error("expected a table [axes.NAME] for each mesh axis", place_of(source, "axes"))
        numbers = _numbers(source, table, ("flops", "memory", *Link._fields))
        link = Link(**{name: numbers.pop(name) for name in Link._fields if name in numbers})
        links = {name: link._replace(**_numbers(source, entry, Link._fields)) for name, entry in axes.items()}
        return Machine(
            numbers.get("flops", Machine.flops), numbers.get("memory", math.inf), link, links, source
        )

    def require_axes(self, meshes: Iterable[Mesh]) -> None:
        known = {name for mesh in meshes for name in mesh.axis_names}
        for name in self.axes:
            if self.source and name not in known:
                raise Error(f"no mesh has an axis '{name}'", place_of(self.source, name))

    def seconds(self, step: Step, type: Type, mesh: Mesh) -> float:
        return 0.0 if step.kind == "slice" else self.sending(bytes_sent(step, type, mesh), step.axes, mesh)

    def sending(self, size: float, axes: Axes, mesh: Mesh) -> float:
        """A collective goes at the pace of its slowest axis."""
        links = [self.axes.get(mesh.axis_names[axis], self.link) for axis in axes] or [self.link]
        bandwidth = min(link.bandwidth for link in links)
        return max(link.latency for link in links) + size / bandwidth


def bytes_held(type: Type, sharding: Sharding | None, mesh: Mesh) -> float:
    """Uneven tiles are padded."""
    if sharding is None:
        return 0.0
    pairs = zip(type.shape, map(mesh.parts, sharding.splits), strict=True)
    return bytes_of(type) * math.prod(
        -(-extent // parts) / extent if extent > 0 else 1 / parts for extent, parts in pairs
    )


def bytes_sent(step: Step, type: Type, mesh: Mesh) -> float:
    """By one device, in a ring."""
    parts = mesh.parts(step.axes)
    others = (parts - 1) / parts
    shares = {"slice": 0, "all-gather": parts - 1, "all-reduce": 2 * others, "collective-permute": 1}
    return shares.get(step.kind, others) * bytes_held(type, step.source, mesh)


def _numbers(source: Source, table: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, float]:
    for key, value in table.items():
        if key not in keys:
            raise Error(f"unknown key '{key}'; expected one of {', '.join(keys)}", place_of(source, key))
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        if not is_number or value < 0 or (value == 0 and key != "latency"):
            raise Error(f"'{key}' must be a positive number, not {value!r}", place_of(source, key))
    return {key: float(value) for key, value in table.items()}
