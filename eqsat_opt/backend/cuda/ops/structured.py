"""`linalg.generic`: an index map, an elementwise op, a reduction, a matrix product or any other loops."""

import math
from collections.abc import Sequence

import numpy as np

from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.builder import NestBuilder, Scalars
from eqsat_opt.backend.cuda.elements import Scalar
from eqsat_opt.backend.cuda.graph import Indices, Operand
from eqsat_opt.backend.cuda.indices import bounds, dims_of, is_computable, is_linear, offset_of
from eqsat_opt.backend.cuda.ops.indexing import updated
from eqsat_opt.backend.cuda.ops.operations import transposed
from eqsat_opt.backend.cuda.ops.products import accumulated, contraction
from eqsat_opt.backend.cuda.ops.reductions import combiners, summed
from eqsat_opt.backend.cuda.ops.sites import Point, Read, Shape, Site, other_dims
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.backend.loops import loop_extents
from eqsat_opt.ir.affine import AffineExpr, Dim, evaluate, substitute
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.types import Type

_MOST_CHECKED_POINTS = 10**7


def generic(site: Site) -> Sequence[Tensor]:
    maps, count = site["indexing_maps"], site["operandSegmentSizes"][0]
    inits = site.operands[count:]
    if not inits or len(inits) != len(site.op.results):
        raise Error("it must give one tensor for each output")
    for map, operand in zip(maps, site.operands, strict=True):
        if len(map.results) != len(operand.shape):
            raise Error(f"{map} does not index {operand.type}")
    extents = loop_extents(maps, [operand.shape for operand in site.operands])
    if not all(extents):
        return inits
    for map, operand in zip(maps, site.operands, strict=True):
        for index, extent in zip(map.results, operand.shape, strict=True):
            _check_range(index, extent, extents)
    orders = [_loops_of(map.results, init.shape) for map, init in zip(maps[count:], inits, strict=True)]
    if None in orders or len({frozenset(order or ()) for order in orders}) > 1:
        return _in_place(site, extents)
    return _Projection(site, extents, [order or [] for order in orders]).results()


def _loops_of(indices: Indices, shape: Shape) -> list[int] | None:
    """The loop of each dimension that is longer than 1, if each has one of its own."""
    moving = [index for index, extent in zip(indices, shape, strict=True) if extent > 1]
    loops = [index.position for index in moving if isinstance(index, Dim)]
    return loops if len(set(loops)) == len(moving) else None


class _Projection:
    """A generic whose outputs all run along the same loops. It is read with those of the first in front."""

    def __init__(self, site: Site, extents: Shape, orders: Sequence[Sequence[int]]) -> None:
        self.site, self.body, self.rank = site, site.op.body, len(orders[0])
        order = [*orders[0], *other_dims(orders[0], len(extents))]
        self.extents = [extents[loop] for loop in order]
        self.places = [order.index(loop) for loop in range(len(extents))]
        renamed = [Dim(place) for place in self.places]
        operands = zip(self.body.arguments, site.operands, site["indexing_maps"], strict=True)
        self.reads: dict[Value, Read] = {
            name: (x, [substitute(index, renamed) for index in map.results]) for name, x, map in operands
        }
        self.totals = self.body.arguments[-len(orders) :]
        self.inits = site.operands[-len(orders) :]
        self.orders = [[self.places[loop] for loop in each] for each in orders]
        self.types = [Type.tensor(tuple(self.extents[: self.rank]), x.type.element) for x in self.inits]
        used = {value for op in self.body.operations for value in op.operands}
        self.used = [name for name in self.reads if name in used]
        self.is_reduced = math.prod(self.extents[self.rank :]) > 1

    def results(self) -> Sequence[Tensor]:
        found = self._reduction() if self.is_reduced else self._pointwise()
        return [x.reshaped(init.type) for x, init in zip(found, self.inits, strict=True)]

    def _run(
        self, point: Point, arguments: dict[Value, Scalar], wanted: list[Value] | None = None
    ) -> Scalars:
        counts = any(op.name == "linalg.index" for op in self.body.operations)
        indices = [point.indices[place] for place in self.places] if counts else ()
        return point.builder.run(self.body, arguments, self.site.captured, indices, wanted)

    def _pointwise(self) -> Sequence[Tensor]:
        reads, shape = [self.reads[name] for name in self.used], tuple(self.extents)
        if (
            len(self.body.operations) == len(self.inits) == len(reads) == 1
            and reads[0][0].element == self.inits[0].element
        ):
            x, indices = reads[0]
            growth = math.prod(shape) - x.type.size
            kind = "broadcast" if growth > 0 else "slice" if growth else "transpose"
            return [self.site.moved(kind, x, indices, shape)]
        units = list(range(self.rank, len(shape)))
        types = [
            Type.tensor(tuple(shape[loop] for loop in order + units), x.type.element)
            for order, x in zip(self.orders, self.inits, strict=True)
        ]
        is_mixed = any(order != self.orders[0] for order in self.orders)
        return self.site.pointwise(
            "layouts" if is_mixed else "elementwise",
            types,
            reads,
            lambda point, xs: self._run(point, dict(zip(self.used, xs, strict=True))),
            instructions=scalars.instruction_count(self.site.op),
            orders=[order + units for order in self.orders] if is_mixed else None,
        )

    def _reduction(self) -> Sequence[Tensor]:
        """Loops that the op calls parallel keep their order even so, and so does a body that is no sum."""
        kinds = zip(self.places, self.site["iterator_types"], strict=True)
        is_open = all(
            "reduction" in kind for place, kind in kinds if place >= self.rank and self.extents[place] > 1
        )
        found = combiners(self.body, self.totals) if is_open else None
        if found and (product := self._product(*found[0])):
            return [product]
        inputs = [name for name in self.used if name not in self.totals]

        def totals(point: Point) -> Scalars:
            starts = [point.read(*self.reads[name]) for name in self.totals]
            arguments = {name: point.read(*self.reads[name]) for name in inputs}
            if not found:
                return point.fold(
                    starts,
                    lambda running: self._run(
                        point, arguments | dict(zip(self.totals, running, strict=True))
                    ),
                )

            def total(start: Scalar, op: Operation, term: Value) -> Scalar:
                return summed(
                    point, op.name, start, start.element, lambda: self._run(point, arguments, [term])[0]
                )

            return [total(start, *combiner) for start, combiner in zip(starts, found, strict=True)]

        reads = [self.reads[name] for name in (*inputs, *self.totals)]
        reduced = range(self.rank, len(self.extents))
        results = self.site.reduction(
            "reduction" if found else "scan", self.types, self.extents, reduced, reads, totals
        )
        return [
            x if order == self.orders[0] else transposed(self.site, x, order)
            for x, order in zip(results, self.orders, strict=True)
        ]

    def _product(self, combiner: Operation, term: Value) -> Tensor | None:
        """The result, if the body is `total += x * y` with factors that at most widen."""
        multiply = term.definer
        if (
            len(self.inits) > 1
            or combiner.name not in ("arith.addf", "stablehlo.add")
            or not multiply
            or multiply.name not in ("arith.mulf", "stablehlo.multiply")
        ):
            return None
        names = [
            value.definer.operands[0] if value.definer and value.definer.name == "arith.extf" else value
            for value in multiply.operands
        ]
        if not all(name in self.reads for name in names):
            return None
        reads = [self.reads[name] for name in names]
        left, right = (_loops_of(indices, x.shape) for x, indices in reads)
        if left is None or right is None or set(left) == set(right):
            return None
        if any(extent > 1 and loop not in left + right for loop, extent in enumerate(self.extents)):
            return None
        operands = [
            x.reshaped(Type.tensor(tuple(extent for extent in x.shape if extent > 1), x.type.element))
            for x, _ in reads
        ]
        product = contraction(self.site, operands, (left, right, range(self.rank)), self.inits[0].element)
        return accumulated(self.site, self.inits[0].reshaped(product.type), product)


def _in_place(site: Site, extents: Shape) -> Sequence[Tensor]:
    """Some elements are written twice or never. Loops that do not index every output run in order."""
    count, body = site["operandSegmentSizes"][0], site.op.body
    maps = [map.results for map in site["indexing_maps"]]
    serial = [
        loop for loop in range(len(extents)) if any(Dim(loop) not in indices for indices in maps[count:])
    ]

    def write(builder: NestBuilder, results: Sequence[Buffer], point: Indices) -> None:
        offsets = [
            offset_of([builder.loops.value_of(index, point) for index in indices], x.shape)
            for x, indices in zip(site.operands, maps, strict=True)
        ]
        elements = list(map(builder.read_at, site.operands[:count], offsets))
        elements += [
            builder.load(x, at, is_output=True) for x, at in zip(results, offsets[count:], strict=True)
        ]
        values = builder.run(body, dict(zip(body.arguments, elements, strict=True)), site.captured, point)
        for result, offset, value in zip(results, offsets[count:], values, strict=True):
            builder.write(result, offset, value)

    inputs = list(map(Operand, site.operands[:count]))
    return updated(site, site.operands[count:], inputs, extents, write, serial=serial)


def _check_range(index: AffineExpr, extent: int, extents: Shape) -> None:
    ranged = substitute(index, [Dim(loop, size) for loop, size in enumerate(extents)])
    if not is_computable(ranged):
        raise Error(f"the index {index} has a symbol, or a divisor that is not a positive constant")
    low, high = bounds(ranged)
    if (low < 0 or high >= extent) and not all(0 <= end < extent for end in _extremes(index, extents)):
        raise Error(f"the index {index} leaves the range of its dimension, whose extent is {extent}")


def _extremes(index: AffineExpr, extents: Shape) -> tuple[int, int]:
    """The least and the greatest value of `index`."""
    used = dims_of(index)
    # A linear index has its extremes at corners. For one with too many points, those must do.
    is_sampled = is_linear(index) or math.prod(extents[loop] for loop in used) > _MOST_CHECKED_POINTS
    points = [
        (0,) if loop not in used else (0, size - 1) if is_sampled else range(size)
        for loop, size in enumerate(extents)
    ]
    values = np.asarray(evaluate(index, np.ix_(*points)))
    return int(values.min()), int(values.max())
