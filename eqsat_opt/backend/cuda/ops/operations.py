"""Elementwise ops, and those that move elements by an index map that is known in advance."""

import math
from collections.abc import Sequence
from itertools import accumulate, batched

from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.builder import Scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.graph import Indices, Operand, Route, route_of
from eqsat_opt.backend.cuda.indices import ZERO, collected, weighted_sum, within
from eqsat_opt.backend.cuda.ops.sites import Lowering, Point, Shape, Site, other_dims, require_dims
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Tensor
from eqsat_opt.ir.affine import AffineExpr, Dim
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import DYNAMIC, Type

_MOST_PIECES = 12
"""Of one concatenation node. Each holds registers, and a kernel's parameters are limited."""


def _placed(x: Tensor, dims: Sequence[int], shape: Shape) -> Indices:
    """Indexes `x` by the loops `dims`. An extent of 1 stretches."""
    if len(dims) != len(x.shape) or any(
        dim not in range(len(shape)) or extent not in (1, shape[dim])
        for dim, extent in zip(dims, x.shape, strict=True)
    ):
        raise Error(f"{x.type} does not stretch to the shape {list(shape)}")
    return [ZERO if extent == 1 else Dim(dim) for dim, extent in zip(dims, x.shape, strict=True)]


def transposed(site: Site, x: Tensor, permutation: Sequence[int]) -> Tensor:
    indices = [Dim(permutation.index(dim)) for dim in range(len(x.shape))]
    return site.moved("transpose", x, indices, [x.shape[dim] for dim in permutation])


def broadcast(site: Site, x: Tensor, dims: Sequence[int], shape: Shape) -> Tensor:
    return site.moved("broadcast", x, _placed(x, dims, shape), site.type(shape).shape)


def _broadcast_in_front(site: Site) -> Tensor:
    x, sizes = site.operands[0], site["broadcast_sizes"]
    return broadcast(site, x, range(len(sizes), len(sizes) + len(x.shape)), sizes + x.shape)


def _broadcast_into(site: Site) -> Tensor:
    x, init = site.operands
    return broadcast(site, x, other_dims(site["dimensions"], len(init.shape)), init.shape)


def reversed_along(site: Site, flipped: Sequence[int]) -> Tensor:
    x = site.operands[0]
    require_dims(x, flipped)
    indices = [
        weighted_sum([(Dim(dim), -1)], extent - 1) if dim in flipped else Dim(dim)
        for dim, extent in enumerate(x.shape)
    ]
    return site.moved("reverse", x, indices, x.shape)


def sliced(site: Site, x: Tensor, ranges: Sequence[range]) -> Tensor:
    for kept, extent in zip(ranges, x.shape, strict=True):
        if kept and not (0 <= kept[0] < extent and 0 <= kept[-1] < extent):
            raise Error(f"the range {kept.start}:{kept.stop} does not lie in a dimension of {x.type}")
    indices = [weighted_sum([(Dim(dim), kept.step)], kept.start) for dim, kept in enumerate(ranges)]
    return site.moved("slice", x, indices, list(map(len, ranges)))


def _slice(site: Site, *lists: Sequence[int]) -> Tensor:
    starts, limits, strides = lists
    if not len(starts) == len(limits) == len(strides) or min(strides, default=1) < 1:
        raise Error("it needs a start, a limit and a positive stride for each dimension")
    return sliced(site, site.operands[0], list(map(range, starts, limits, strides)))


def reshaped(site: Site, shape: Shape) -> Tensor:
    """Row-major memory stays as it is, so there is no node. One extent may be left open."""
    x = site.operands[0]
    if list(shape).count(DYNAMIC) == 1 and (known := -math.prod(shape)):
        shape = [x.type.size // known if extent == DYNAMIC else extent for extent in shape]
    type = site.type(shape)
    if (type.size, type.element) != (x.type.size, x.type.element):
        raise Error(f"{x.type} does not have the elements of {site.op.results[0].type}")
    return x.reshaped(type)


def _collapse_shape(site: Site) -> Tensor:
    extents = iter(site.operands[0].shape)
    return reshaped(site, [math.prod([next(extents, 1) for _ in range(n)]) for n in site["reassociation"]])


def _iota(site: Site, shape: Shape) -> Sequence[Tensor]:
    type, dim = site.type(shape), range(len(shape))[site["iota_dimension"]]

    def element(point: Point, _: Scalars) -> Scalars:
        return [point.builder.convert(point.builder.counter(point.indices[dim]), Element.named(type.element))]

    return site.pointwise("iota", [type], [], element)


def _shifted_route(shape: Shape, x: Tensor, changed: Sequence[bool], key: object) -> Route | None:
    route = route_of(shape, x.shape, [ZERO if moves else Dim(dim) for dim, moves in enumerate(changed)])
    return route and route._replace(key=(route.key, key))


def padded_length(extent: int, low: int, high: int, step: int) -> int:
    return low + max(0, (extent - 1) * step + 1) + high


def unpadded(
    point: Point, places: Indices, shape: Shape, lows: Sequence[int], steps: Sequence[int]
) -> tuple[list[AffineExpr], list[AffineExpr]]:
    """The element of `shape` that lies at `places` once it is padded, and the guards for there being one."""
    indices, guards = [], []
    for place, extent, low, step in zip(places, shape, lows, steps, strict=True):
        index, gap = point.builder.loops.divided(collected([(place, 1)], -low), step)
        indices.append(index)
        guards += [*within(index, extent), collected([(gap, -1)])]
    return indices, guards


def read_or(point: Point, x: Tensor, indices: Indices, guards: Indices, otherwise: Scalar) -> Scalar:
    if not x.type.size:
        return otherwise
    with point.builder.where(*guards) as is_inside:
        element = point.builder.convert(point.builder.read(x, indices), otherwise.element)
    return point.builder.choose(is_inside, element, otherwise)


def padded(
    site: Site, x: Tensor, value: Tensor, lows: Shape, highs: Shape, interiors: Shape
) -> Sequence[Tensor]:
    if min(interiors, default=0) < 0:
        raise Error(f"its interior padding {list(interiors)} is negative")
    steps = [interior + 1 for interior in interiors]
    paddings = tuple(zip(lows, highs, steps, strict=True))
    shape = [padded_length(extent, *padding) for extent, padding in zip(x.shape, paddings, strict=True)]

    def element(point: Point, filler: Scalars) -> Scalars:
        return [read_or(point, x, *unpadded(point, point.indices, x.shape, lows, steps), filler[0])]

    route = _shifted_route(shape, x, [padding != (0, 0, 1) for padding in paddings], paddings)
    others = [Operand(x, route)]
    return site.pointwise(
        "pad", [site.type(shape)], [(value, ())], element, instructions=3, others=others, detail=paddings
    )


def concatenated(site: Site, pieces: Sequence[Tensor], dim: int) -> Tensor:
    first = pieces[0]
    require_dims(first, [dim])
    if len({(x.shape[:dim], x.shape[dim + 1 :], x.element) for x in pieces}) > 1:
        raise Error(f"its operands differ in more than dimension {dim}")
    pieces = [x for x in pieces if x.shape[dim]] or [first]
    if len(pieces) == 1:
        return pieces[0]
    if len(pieces) > _MOST_PIECES:
        return concatenated(
            site, [concatenated(site, each, dim) for each in batched(pieces, _MOST_PIECES)], dim
        )
    *starts, length = accumulate((x.shape[dim] for x in pieces), initial=0)
    shape = (*first.shape[:dim], length, *first.shape[dim + 1 :])

    def element(point: Point, _: Scalars) -> Scalars:
        found = None
        for x, start in zip(pieces, starts, strict=True):
            indices = list(point.indices)
            indices[dim] = collected([(indices[dim], 1)], -start)
            with point.builder.where(*within(indices[dim], x.shape[dim])) as is_inside:
                piece = point.builder.read(x, indices)
            found = piece if found is None else point.builder.choose(is_inside, piece, found)
        return [found] if found else []

    changed = [other == dim for other in range(len(shape))]
    others = [Operand(x, _shifted_route(shape, x, changed, at)) for x, at in zip(pieces, starts, strict=True)]
    types = [Type.tensor(shape, first.type.element)]
    return site.pointwise("concatenate", types, [], element, instructions=2 * len(pieces), others=others)[0]


def _from_elements(site: Site) -> Tensor:
    type = site.type(site.op.results[0].type.shape)
    row = concatenated(site, [x.reshaped(Type.tensor((1,), x.type.element)) for x in site.operands], 0)
    if row.type.size != type.size:
        raise Error(f"it needs an operand for each element of {type}")
    return row.reshaped(type)


def _cast_into(site: Site) -> Sequence[Tensor]:
    """`linalg.copy`, and `linalg.fill`."""
    x, init = site.operands
    if not x.shape and x.element == init.element:
        return [broadcast(site, x, (), init.shape)]
    read = x, _placed(x, range(len(x.shape)), init.shape)
    return site.pointwise(
        "elementwise", [init.type], [read], lambda point, xs: [point.builder.cast(xs[0], init.element)]
    )


def elementwise(site: Site) -> Sequence[Tensor]:
    """Extents of 1 stretch, as in TOSA, and so does an operand of lower rank, such as a scalar condition."""
    op = site.op
    operands = site.operands[:-1] if op.dialect == "linalg" else site.operands
    rank = max((len(x.shape) for x in operands), default=0)
    stated = op.attributes.get("broadcast_dimensions")
    placements = [
        stated if stated and len(x.shape) < rank else range(rank - len(x.shape), rank) for x in operands
    ]
    extents = {
        dim: extent
        for x, dims in zip(operands, placements, strict=True)
        for dim, extent in zip(dims, x.shape, strict=False)
        if extent != 1
    }
    shape = [extents.get(dim, 1) for dim in range(rank)]
    reads = [(x, _placed(x, dims, shape)) for x, dims in zip(operands, placements, strict=True)]
    # TOSA's shifts and zero points have rank 1 even where the operands and the result have rank 0.
    is_scalar = math.prod(shape) == 1 and not any(value.type.rank for value in op.results)
    types = [site.type(() if is_scalar else shape)]
    count = scalars.instruction_count(op)
    return site.pointwise(
        "elementwise", types, reads, lambda point, xs: [point.builder.apply(op, xs)], instructions=count
    )


def _map(site: Site) -> Sequence[Tensor]:
    shape, body = site.operands[0].shape, site.op.body
    return site.pointwise(
        "elementwise",
        [site.type(shape)],
        [(x, _placed(x, range(len(shape)), shape)) for x in site.operands],
        lambda point, xs: point.builder.run(body, dict(zip(body.arguments, xs, strict=True)), site.captured),
        instructions=scalars.instruction_count(site.op),
    )


LOWERINGS: dict[str, Lowering] = op_table(
    (
        "hlo.transpose tosa.transpose linalg.transpose",
        lambda site: transposed(site, site.operands[0], *site.op.attributes.values()),
    ),
    (
        "hlo.broadcast_in_dim",
        lambda site: broadcast(site, site.operands[0], site["broadcast_dimensions"], site["shape"]),
    ),
    ("hlo.broadcast", _broadcast_in_front),
    ("linalg.broadcast", _broadcast_into),
    ("hlo.reverse", lambda site: reversed_along(site, site["dimensions"])),
    ("hlo.slice", lambda site: _slice(site, *site.op.attributes.values())),
    ("hlo.real_dynamic_slice", lambda site: _slice(site, *map(site.known, (1, 2, 3)))),
    ("hlo.dynamic_reshape", lambda site: reshaped(site, site.known(1))),
    ("hlo.dynamic_iota", lambda site: _iota(site, site.known(0))),
    (
        "hlo.dynamic_broadcast_in_dim",
        lambda site: broadcast(site, site.operands[0], site["broadcast_dimensions"], site.known(1)),
    ),
    (
        "hlo.dynamic_pad",
        lambda site: padded(site, site.operands[0], site.operands[1], *map(site.known, (2, 3, 4))),
    ),
    (
        "hlo.reshape tosa.reshape tensor.expand_shape",
        lambda site: reshaped(site, site.op.results[0].type.shape),
    ),
    ("tensor.collapse_shape", _collapse_shape),
    ("tensor.cast", lambda site: reshaped(site, site.operands[0].shape)),
    ("hlo.iota", lambda site: _iota(site, site["shape"])),
    ("hlo.pad", lambda site: padded(site, site.operands[0], site.operands[1], *site.op.attributes.values())),
    ("hlo.concatenate", lambda site: concatenated(site, site.operands, site["dimension"])),
    ("tensor.from_elements", _from_elements),
    ("linalg.fill linalg.copy", _cast_into),
    ("hlo.map", _map),
)
