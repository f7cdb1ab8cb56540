"""Which axes of a mesh a plan tries, and on which dimensions.

A value's shardings grow exponentially with the axes, so on a large mesh the annotations guide the search.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from eqsat_opt.ir.operations import Operation
from eqsat_opt.sharding.annotations import dividing
from eqsat_opt.sharding.plan import Plan
from eqsat_opt.sharding.sdy_meshes import cut_mesh, on_mesh
from eqsat_opt.sharding.shardings import Axes, Shape, Unsupported

_FEW_AXES = 3
_MOST_AXES = 6
"""`axis-set` in shardings.egg reads this many digits."""
_MANY_SHARDINGS = 100
_MOST_SHARDINGS = 700
"""Of one value."""


class Search(NamedTuple):
    axes: list[Axes]
    """The rules take each group for one axis."""
    extents: list[set[int]]
    """Those that each group may split. It is empty if all may split any."""


def search_for(plan: Plan) -> Search:
    axes = _grouped_axes(plan)
    shapes = {value.type.shape for value, _ in plan.annotations}
    shapes |= {value.type.shape for op in plan.operations() for value in op.results}
    every = [{extent for shape in shapes for extent in shape if extent != 1}] * len(axes)
    if len(axes) < _FEW_AXES or _most_shardings(shapes, every) <= _MANY_SHARDINGS:
        return Search(axes, [])
    extents = [_annotated_extents(plan, group[0]) for group in axes]
    if len(axes) > _MOST_AXES or _most_shardings(shapes, extents) > _MOST_SHARDINGS:
        reason = f"its {len(axes)} mesh axes give a value too many shardings to weigh"
        raise Unsupported(reason, plan.functions[0].location)
    return Search(axes, extents)


def with_sub_axes(plan: Plan) -> Plan | None:
    """The plan on a mesh with one axis cut in two, if a reshape may leave that axis a dimension too short.

    Two heads of keys on four devices are such a case."""
    mesh, axes = plan.mesh, dividing(plan.mesh, range(len(plan.mesh.sizes)))
    if mesh.dialect != "sdy" or len(axes) >= _FEW_AXES:
        return None
    leads = dict.fromkeys(lead for op in plan.operations() for lead in _leads(op))
    for axis in axes:
        size, extents = mesh.sizes[axis], _stated_extents(plan, axis)
        for whole, lead in leads:
            if whole in extents and 1 < (major := math.gcd(lead, size)) < size:
                finer = cut_mesh(mesh, [major * mesh.parts(range(axis))])
                annotations = plan.annotations.mapped(partial(on_mesh, finer))
                return Plan(finer, plan.functions, annotations, plan.is_partitioned)
    return None


def _leads(op: Operation) -> Iterator[tuple[int, int]]:
    """Each extent that a reshape splits into several, with the first of those."""
    if op.name == "stablehlo.reshape" and op.is_decoded:
        before, after = (
            {math.prod(shape[:dim]): extent for dim, extent in enumerate(shape) if extent > 1}
            for shape in (op.operands[0].type.shape, op.results[0].type.shape)
        )
        yield from (
            (whole, after[start]) for start, whole in before.items() if after.get(start, whole) < whole
        )


def _most_shardings(shapes: Collection[Shape], extents: Sequence[set[int]]) -> int:
    return max(math.prod(1 + sum(extent in own for extent in shape) for own in extents) for shape in shapes)


def _stated_extents(plan: Plan, axis: int) -> set[int]:
    return {
        extent
        for value, annotation in plan.annotations
        for extent, axes in zip(value.type.shape, annotation.sharding.splits, strict=True)
        if axis in axes
    }


def _annotated_extents(plan: Plan, axis: int) -> set[int]:
    """Those that an annotation splits along the axis, and what reshapes and slices make of them."""
    stated = _stated_extents(plan, axis)
    changes = {
        (frozenset(op.operands[0].type.shape), frozenset(op.results[0].type.shape))
        for op in plan.operations()
        if op.operands and op.results and not op.name.endswith(("dot_general", "gather", "matmul"))
    }
    pairs = [(one - other, other - one) for pair in changes for one, other in (pair, pair[::-1])]
    while new := {extent for gone, made in pairs if gone & stated for extent in made} - stated - {1}:
        stated |= new
    return stated


def _grouped_axes(plan: Plan) -> list[Axes]:
    """All the axes of a small mesh. Of a larger one, those that the annotations use, with those joined that
    they only use together."""
    axes = dividing(plan.mesh, range(len(plan.mesh.sizes)))
    if len(axes) <= _FEW_AXES:
        return [(axis,) for axis in axes]
    shardings = {annotation.sharding for _, annotation in plan.annotations}
    runs = {run for it in shardings for run in (*it.splits, *((axis,) for axis in it.partial))}
    pairs = {pair for run in runs for pair in pairwise(run)}
    joined = {
        first: second
        for first, second in pairs
        if all((first, second) in pairwise(run) for run in runs if first in run or second in run)
    }
    groups = [[axis] for axis in sorted({axis for run in runs for axis in run} - set(joined.values()))]
    for group in groups:
        while group[-1] in joined:
            group.append(joined[group[-1]])
    return list(map(tuple, groups))
