"""Shardy's meshes and their axes.

A mesh writes each device's position in a mixed radix, so an axis or a sub-axis is a span of its digits. A
plan is made for one mesh whose axes are cut wherever an annotation, of any mesh, starts or ends a span.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, groupby, pairwise
from typing import NamedTuple

from eqsat_opt.ir.location import Error, Location
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.symbols import symbol_name
from eqsat_opt.ir.syntax import STRING, SYMBOL
from eqsat_opt.sharding.annotations import Symbols, symbol_of
from eqsat_opt.sharding.shardings import Annotation, Axes, Mesh, Sharding, Unsupported

_AXIS = re.compile(rf"({STRING})\s*(?::\s*\((\d+)\)(\d+))?")


class Span(NamedTuple):
    """The axes before it make `start` parts, and with it they make `end`."""

    start: int
    end: int


type Spans = tuple[Span, ...]


class Stated(NamedTuple):
    """An annotation as it was written."""

    mesh: Mesh | None
    """None if it names no axes, as the empty mesh does."""
    dims: tuple[Spans, ...]
    location: Location
    open_dims: frozenset[int]
    replicated: Spans = ()
    unreduced: Spans = ()


def read_mesh(op: Operation, symbols: Symbols) -> Mesh:
    text = symbols.expanded(op.written or "")
    name = re.search(rf"sdy.mesh\s+({SYMBOL})|sym_name\s*=\s*({STRING})", text)
    if name is None:
        raise Error("expected the name of the mesh", op.location)
    return replace(inline_mesh(text, op.location), name=symbol_name(name[1] or name[2]))


def inline_mesh(text: str, where: Location) -> Mesh:
    """It has no name."""
    axes = re.findall(rf"({STRING})\s*=\s*(\d+)", text)
    names = tuple(name.strip('"') for name, _ in axes)
    sizes = tuple(int(size) for _, size in axes)
    if len(set(names)) < len(names) or 0 in sizes:
        raise Error("the axes of a mesh need distinct names and positive sizes", where)
    listed = re.search(r"device_ids\s*=\s*\[([^\]]*)\]", text)
    ids = tuple(map(int, re.findall(r"\d+", listed[1]))) if listed else ()
    if ids and sizes and sorted(ids) != list(range(math.prod(sizes))):
        raise Error(f"device_ids must list each of the mesh's {math.prod(sizes)} devices once", where)
    return Mesh("", "sdy", names, sizes, ids)


def read_axes(texts: Iterable[str], mesh: Mesh, where: Location) -> list[Spans]:
    """The axes that each text lists. Those of size 1 are left out."""
    found = [[(item[1], _span(item, mesh, where)) for item in _AXIS.finditer(text)] for text in texts]
    for (name, one), (other_name, other) in combinations((item for items in found for item in items), 2):
        if name == other_name and (one == other or max(one.start, other.start) < min(one.end, other.end)):
            raise Error(f"axis {name} of {_described(mesh)} is used twice", where)
    return [tuple(span for _, span in items if span.start < span.end) for items in found]


def _span(axis: re.Match[str], mesh: Mesh, where: Location) -> Span:
    if axis[1][1:-1] not in mesh.axis_names:
        known = ", ".join(f'"{known}"' for known in mesh.axis_names) or "none"
        raise Error(f"unknown axis {axis[1]}; {_described(mesh)} has {known}", where)
    at = mesh.axis_names.index(axis[1][1:-1])
    before, size = int(axis[2] or 1), int(axis[3] or mesh.sizes[at])
    if not before * size or mesh.sizes[at] % (before * size):
        raise Error(f"{axis[0]} is no part of an axis of size {mesh.sizes[at]}", where)
    start = mesh.parts(range(at)) * before
    return Span(start, start * size)


def _described(mesh: Mesh) -> str:
    return f"mesh @{mesh.name}" if mesh.name else "the mesh"


def common_mesh(annotations: Sequence[Stated]) -> Mesh:
    """The first mesh that is named, with its axes cut so that each span is a run of them."""
    first, *_ = meshes = [item.mesh for item in annotations if item.mesh]
    cuts = {first.parts(range(at)) for at in range(len(first.sizes) + 1)}
    for item, mesh in zip((item for item in annotations if item.mesh), meshes, strict=True):
        if (math.prod(mesh.sizes), mesh.device_ids) != (math.prod(first.sizes), first.device_ids):
            raise Unsupported(
                "its meshes have different devices, or list them in different orders", item.location
            )
        cuts.update(
            cut for spans in (*item.dims, item.replicated, item.unreduced) for span in spans for cut in span
        )
        if any(later % earlier for earlier, later in pairwise(sorted(cuts))):
            raise Unsupported("its axes divide the devices in ways that do not nest", item.location)
    return cut_mesh(first, cuts)


def cut_mesh(mesh: Mesh, cuts: Iterable[int]) -> Mesh:
    axes = []
    for at, name in enumerate(mesh.axis_names):
        start, end = mesh.parts(range(at)), mesh.parts(range(at + 1))
        inside = sorted(cut for cut in cuts if start < cut < end)
        axes += [(name, later // earlier) for earlier, later in pairwise([start, *inside, end])]
    names, sizes = zip(*axes, strict=True)
    return replace(mesh, axis_names=names, sizes=sizes)


def resolved(mesh: Mesh, stated: Stated) -> Annotation:
    def axes(spans: Spans) -> Axes:
        return tuple(
            axis
            for span in spans
            for axis, size in enumerate(mesh.sizes)
            if size > 1 and span.start <= mesh.parts(range(axis)) < span.end
        )

    partial = tuple(sorted(axes(stated.unreduced)))
    sharding = Sharding(tuple(map(axes, stated.dims)), partial, "sum" if partial else "")
    return Annotation(mesh, sharding, stated.location, stated.open_dims, frozenset(axes(stated.replicated)))


def on_mesh(finer: Mesh, annotation: Annotation) -> Annotation:
    mesh, sharding = annotation.mesh, annotation.sharding

    def spans(axes: Iterable[int]) -> Spans:
        return tuple(Span(mesh.parts(range(axis)), mesh.parts(range(axis + 1))) for axis in axes)

    dims = tuple(map(spans, sharding.splits))
    others = map(spans, (annotation.replicated, sharding.partial))
    return resolved(finer, Stated(mesh, dims, annotation.location, annotation.open_dims, *others))


def sharding_text(mesh: Mesh, sharding: Sharding) -> str:
    dims = (", ".join(f'"{name}"{part}' for name, part in mesh.named(axes)) for axes in sharding.splits)
    return f"<{_reference(mesh)}, [{', '.join(f'{{{dim}}}' for dim in dims)}]>"


def _reference(mesh: Mesh) -> str:
    if mesh.name:
        return symbol_of(mesh)
    runs = groupby(range(len(mesh.sizes)), mesh.axis_names.__getitem__)
    axes = ", ".join(f'"{name}"={mesh.parts(run)}' for name, run in runs)
    return f"mesh<[{axes}]{f', device_ids={list(mesh.device_ids)}' if mesh.device_ids else ''}>"
