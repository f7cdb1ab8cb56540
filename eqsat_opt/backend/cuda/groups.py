"""Makes the kernels of a group. Groups that compute alike, as the layers of a model do, share theirs."""

from collections.abc import Hashable
from functools import cache

from eqsat_opt.backend.cuda.builder import NestBuilder, build_nest
from eqsat_opt.backend.cuda.errors import compiling
from eqsat_opt.backend.cuda.graph import Group, Node, Pointwise, Reduction, Update
from eqsat_opt.backend.cuda.indices import collected, offset_of
from eqsat_opt.backend.cuda.nests import Nest, Parameter
from eqsat_opt.backend.cuda.program import Launch
from eqsat_opt.backend.cuda.scheduling.hardware import MOST_BLOCKS, Tuning
from eqsat_opt.backend.cuda.scheduling.points import scheduled
from eqsat_opt.backend.cuda.scheduling.rows import scheduled_rows
from eqsat_opt.backend.cuda.tensors import Buffer, Splat
from eqsat_opt.backend.cuda.writing.kernels import Kernel
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.types import Type

type _Recipe = list[tuple[Kernel, list[int]]]
"""Kernels, each with the numbers of its buffers. Those of scratch buffers follow the group's own."""


class KernelMaker:
    def __init__(self, identifier: str, tuning: Tuning) -> None:
        self._identifier, self._tuning = identifier, tuning
        self._recipes: dict[Hashable, tuple[_Recipe, list[Type]]] = {}
        self._kernels: dict[Hashable, Kernel] = {}
        self._meaning = cache(_meaning)

    def launches(self, group: Group) -> list[Launch]:
        buffers = list(
            dict.fromkeys(each for node in group.members for each in (*node.buffers, *node.results))
        )
        numbers = {buffer: at for at, buffer in enumerate(buffers)}
        key = (
            tuple(self._signature(node, numbers) for node in group.members),
            tuple(numbers[root.results[0]] for root in group.roots),
        )
        op = group.roots[0].op
        if key not in self._recipes:
            self._recipes[key] = self._recipe(group, numbers)
        recipe, scratch = self._recipes[key]
        if any(kernel.schedule.blocks > MOST_BLOCKS for kernel, _ in recipe):
            raise Error(f"this '{op.name}' needs more blocks than a CUDA grid has", op.location)
        buffers += map(Buffer, scratch)
        return [Launch(kernel, [buffers[number] for number in used], op) for kernel, used in recipe]

    def _signature(self, node: Node, numbers: dict[Buffer, int]) -> Hashable:
        operands = tuple(
            (x.type, x.value.tobytes() if isinstance(x, Splat) else numbers[x.storage])
            for x, _ in node.operands
        )
        indices = tuple(node.indices or ()) if isinstance(node, Pointwise) else ()
        types = tuple(result.type for result in node.results)
        meaning = "" if node.kind == "copy" else self._meaning(node.op)
        return meaning, node.kind, node.detail, indices, operands, types

    def _recipe(self, group: Group, numbers: dict[Buffer, int]) -> tuple[_Recipe, list[Type]]:
        nest, buffers = _nest_of(group)
        places = {parameter.name: numbers[buffer] for parameter, buffer in buffers.items()}
        parts, scratch = (
            scheduled_rows(nest, self._tuning) if nest.folds else ([scheduled(nest, self._tuning)], {})
        )
        places |= {name: len(numbers) + at for at, name in enumerate(scratch)}
        recipe = []
        for part, schedule in parts:
            key = part, schedule.blocks
            if key not in self._kernels:
                self._kernels[key] = Kernel(f"{self._identifier}_kernel{len(self._kernels)}", part, schedule)
            recipe.append((self._kernels[key], [places[array.name] for array in part.arrays]))
        return recipe, list(scratch.values())


def _nest_of(group: Group) -> tuple[Nest, dict[Parameter, Buffer]]:
    first = group.roots[0]
    if isinstance(first, Update):

        def update(builder: NestBuilder) -> None:
            with compiling(first.op):
                first.write(builder)

        return build_nest(first.ranges, first.serial, group.members[:-1], update, first.may_collide)
    rows = next((node.rows for node in group.members if isinstance(node, Reduction)), None)
    ranges = rows or (first.points,)

    def write(builder: NestBuilder) -> None:
        counters = builder.loops.counters
        for root in group.roots:
            offset = offset_of(counters, ranges)
            if rows and root.results[0].type.size == rows.results:
                offset = collected([(counters[0], rows.inner), (counters[2], 1)])
            for at, (result, value) in enumerate(
                zip(root.results, builder.elements(root, offset), strict=True)
            ):
                builder.write(result, _moved(builder, root, at, offset), value)

    return build_nest(ranges, [1] if rows else [], group.members, write)


def _moved(builder: NestBuilder, node: Node, position: int, offset: AffineExpr) -> AffineExpr:
    """Where a result has the element that the first has at `offset`."""
    if not isinstance(node, Pointwise) or node.orders is None:
        return offset
    point = builder.loops.indices(offset, node.results[0].shape)
    return offset_of([point[dim] for dim in node.orders[position]], node.results[position].shape)


def _meaning(op: Operation) -> str:
    """Equal for ops that compute the same from their operands and from what their bodies capture."""
    numbers: dict[Value, int] = {value: at for at, value in enumerate(op.captures())}
    parts: list[object] = [op.name, op.attributes]
    for each in op.walk():
        numbers |= {value: len(numbers) + at for at, value in enumerate(each.inner_definitions())}
        parts.append([value.type for value in each.inner_definitions()])
        if each is not op:
            parts += [each.name, each.attributes, each.extra_attributes, [numbers[x] for x in each.operands]]
    return repr(parts)
