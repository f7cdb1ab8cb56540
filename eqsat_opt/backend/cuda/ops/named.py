"""The named ops of linalg, tensor and TOSA, in terms of the general ones."""

import math
from collections.abc import Sequence
from dataclasses import replace

from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.elements import Element
from eqsat_opt.backend.cuda.ops.operations import (
    broadcast,
    concatenated,
    padded,
    reshaped,
    reversed_along,
    sliced,
    transposed,
)
from eqsat_opt.backend.cuda.ops.reductions import summed
from eqsat_opt.backend.cuda.ops.sites import Lowering, Site, loops, other_dims, require_dims, scalar_op, whole
from eqsat_opt.backend.cuda.ops.structured import generic
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Splat, Tensor
from eqsat_opt.dialects import nests
from eqsat_opt.dialects.tensor import PADDING
from eqsat_opt.ir.affine import AffineMap, Dim
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation, Region, Value
from eqsat_opt.ir.types import DYNAMIC, Type

_COMBINERS = {
    "sum": "stablehlo.add",
    "max": "stablehlo.maximum",
    "min": "stablehlo.minimum",
    "max_unsigned": "arith.maxui",
    "min_unsigned": "arith.minui",
}
_TOSA_COMBINERS = {"all": "and", "any": "or", "max": "maximum", "min": "minimum", "sum": "add"}


def _as_generic(
    site: Site, operands: Sequence[Tensor], maps: Sequence[AffineMap], body: Block
) -> Sequence[Tensor]:
    """The loops that the last map leaves out are reductions."""
    op, count = site.op, len(site.op.results)
    kinds = ["parallel" if dim in maps[-1].results else "reduction" for dim in loops(maps[0].dim_count)]
    attributes = {
        "indexing_maps": maps,
        "iterator_types": kinds,
        "operandSegmentSizes": (len(operands) - count, count),
    }
    results = [Value(value.type) for value in op.results]
    spelled = Operation(op.name, [], results, op.location, attributes, [Region([body])], op.style)
    return generic(replace(site, op=spelled, operands=operands))


def _projection(rank: int, dims: Sequence[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(Dim, dims)))


def _nest(site: Site) -> Sequence[Tensor]:
    nest, (*factors, init) = nests.NESTS[site.op.name], site.operands
    element, type = init.element, Type(init.type.element)
    if "unsigned" in nest.combine and factors[0].element != element:
        raise Error("its operand must have the element type of its result")
    # Halves widen inside the body, so that cuBLAS can take them as they are.
    factors = [x if x.element.is_half and element.name == "f32" else _cast(site, x, element) for x in factors]
    arguments = [Value(Type(x.type.element)) for x in (*factors, init)]
    ops: list[Operation] = []

    def apply(name: str, *operands: Value) -> Value:
        ops.append(scalar_op(site.op, name, operands, type))
        return ops[-1].results[0]

    terms = [x if x.type == type else apply("arith.extf", x) for x in arguments[: 1 + nest.multiplies]]
    combine = nest.combine.removesuffix("_unsigned") if element.is_float else nest.combine
    total = apply(
        _COMBINERS[combine], arguments[2], apply("stablehlo.multiply", *terms) if terms[1:] else terms[0]
    )
    body = Block([*ops, scalar_op(site.op, "linalg.yield", [total])], arguments)
    return _as_generic(site, [*factors, init], nests.indexing_maps(site.op), body)


def _cast(site: Site, x: Tensor, element: Element) -> Tensor:
    if x.element == element:
        return x
    types = [x.type.with_element(element.name)]
    return site.pointwise(
        "elementwise", types, [whole(x)], lambda point, xs: [point.builder.cast(xs[0], element)]
    )[0]


def _map(site: Site) -> Sequence[Tensor]:
    """Before LLVM 22, the body has no argument for the destination."""
    body, init = site.op.body, site.operands[-1]
    arguments = [*body.arguments, Value(Type(init.type.element))][: len(site.operands)]
    maps = [_projection(len(init.shape), range(len(init.shape)))] * len(arguments)
    return _as_generic(site, site.operands, maps, Block(body.operations, arguments))


def _reduce(site: Site) -> Sequence[Tensor]:
    count, rank = len(site.operands) // 2, len(site.operands[0].shape)
    every, kept = _projection(rank, range(rank)), _projection(rank, other_dims(site["dimensions"], rank))
    return _as_generic(site, site.operands, [every] * count + [kept] * count, site.op.body)


def _total(site: Site, name: str, x: Tensor, dim: int) -> Tensor:
    require_dims(x, [dim])
    types = [Type.tensor(x.shape[:dim] + x.shape[dim + 1 :], x.type.element)]
    return site.reduction(
        "reduction",
        types,
        x.shape,
        [dim],
        [whole(x)],
        lambda point: [summed(point, name, None, x.element, lambda: point.read(*whole(x)))],
        detail=name,
    )[0]


def _softmax(site: Site) -> Tensor:
    x, dim = site.operands[0], site["dimension"]

    def applied(name: str, *operands: Tensor) -> Tensor:
        reads = [
            (each, [Dim(at) for at in other_dims([dim] * (each.shape != x.shape), len(x.shape))])
            for each in operands
        ]
        return site.pointwise(
            "elementwise",
            [operands[0].type],
            reads,
            lambda point, xs: [point.builder.combine(name, *xs)],
            instructions=6,
            detail=name,
        )[0]

    wide = site.converted(x, Element.named("f32")) if x.element.is_half else x
    shifted = applied("stablehlo.subtract", wide, _total(site, "stablehlo.maximum", wide, dim))
    powers = applied("stablehlo.exponential", shifted)
    return site.converted(
        applied("stablehlo.divide", powers, _total(site, "stablehlo.add", powers, dim)), x.element
    )


def _pad(site: Site) -> Sequence[Tensor]:
    *_, last = site.op.body.operations
    if last.operands[0] not in site.captured:
        raise Error("its padding must be one value from outside its body")
    lows, highs = site.extents(PADDING, 1)
    return padded(site, site.operands[0], site.captured[last.operands[0]], lows, highs, [0] * len(lows))


def _generate(site: Site) -> Sequence[Tensor]:
    body = site.op.body
    return site.pointwise(
        "elementwise",
        [site.sized_type()],
        [],
        lambda point, _: point.builder.run(
            body,
            dict(zip(body.arguments, map(point.builder.counter, point.indices), strict=True)),
            site.captured,
        ),
        instructions=scalars.instruction_count(site.op),
    )


def _tiling(site: Site, packed: Tensor) -> tuple[list[int], list[int]]:
    """The packed dimensions in the order in which they merge, and the shape that they merge into."""
    tiled = site["inner_dims_pos"]
    rank = len(packed.shape) - len(tiled)
    outer = site["outer_dims_perm"] or range(rank)
    groups = [
        [outer.index(dim), *[rank + at for at, each in enumerate(tiled) if each == dim]]
        for dim in range(rank)
    ]
    shape = [math.prod(packed.shape[dim] for dim in group) for group in groups]
    return [dim for group in groups for dim in group], shape


def _pack(site: Site) -> Tensor:
    x, *others, packed = site.operands
    order, shape = _tiling(site, packed)
    if list(x.shape) != shape:
        if len(others) == site["static_inner_tiles"].count(DYNAMIC):
            raise Error("its tiles do not divide its operand, and it has no padding value")
        missing = [full - extent for full, extent in zip(shape, x.shape, strict=True)]
        (x,) = padded(site, x, others[0], [0] * len(shape), missing, [0] * len(shape))
    split = x.reshaped(site.type([packed.shape[dim] for dim in order]))
    return transposed(site, split, [order.index(dim) for dim in range(len(order))])


def _unpack(site: Site) -> Tensor:
    packed, *_, init = site.operands
    order, shape = _tiling(site, packed)
    merged = transposed(site, packed, order).reshaped(site.type(shape))
    return merged if merged.shape == init.shape else sliced(site, merged, list(map(range, init.shape)))


def _tosa_reduce(site: Site) -> Tensor:
    x, axis = site.operands[0], site["axis"]
    name = _TOSA_COMBINERS.get(site.op.name.removeprefix("tosa.reduce_"), "multiply")
    ignores_nan = x.element.is_float and site.op.attributes.get("nan_mode") == "IGNORE"
    total = _total(site, f"arith.{name[:3]}numf" if ignores_nan else f"stablehlo.{name}", x, axis)
    return total.reshaped(site.type([1 if dim == axis else extent for dim, extent in enumerate(x.shape)]))


def _tosa_slice(site: Site) -> Tensor:
    x = site.operands[0]
    starts, sizes = (site.known(1), site.known(2)) if site.operands[1:] else (site["start"], site["size"])
    parts = zip(starts, sizes, x.shape, strict=True)
    return sliced(
        site, x, [range(start, extent if size < 0 else start + size) for start, size, extent in parts]
    )


def _tosa_pad(site: Site) -> Sequence[Tensor]:
    x, padding = site.operands[0], site.known(1)
    value = site.operands[2].reshaped(site.type(())) if site.operands[2:] else Splat.zeros(site.type(()))
    return padded(site, x, value, padding[::2], padding[1::2], [0] * len(x.shape))


def _tosa_tile(site: Site) -> Tensor:
    x = site.operands[0]
    pairs = list(zip(site.known(1) if site.operands[1:] else site["multiples"], x.shape, strict=True))
    repeated = broadcast(site, x, range(1, 2 * len(pairs), 2), [extent for pair in pairs for extent in pair])
    return repeated.reshaped(site.type(list(map(math.prod, pairs))))


LOWERINGS: dict[str, Lowering] = dict.fromkeys(nests.NESTS, _nest) | op_table(
    ("linalg.generic", generic),
    ("linalg.map", _map),
    ("linalg.reduce", _reduce),
    ("linalg.softmax", _softmax),
    ("linalg.pack tensor.pack", _pack),
    ("linalg.unpack tensor.unpack", _unpack),
    ("tensor.concat", lambda site: concatenated(site, site.operands, site["dim"])),
    ("tensor.generate", _generate),
    ("tensor.pad", _pad),
    ("tensor.reshape", lambda site: reshaped(site, site.known(1))),
    ("tensor.splat", lambda site: broadcast(site, site.operands[0], (), site.op.results[0].type.shape)),
    ("tosa.concat", lambda site: concatenated(site, site.operands, site["axis"])),
    ("tosa.pad", _tosa_pad),
    (" ".join(f"tosa.reduce_{name}" for name in (*_TOSA_COMBINERS, "prod", "product")), _tosa_reduce),
    ("tosa.reverse", lambda site: reversed_along(site, [site["axis"]])),
    ("tosa.slice", _tosa_slice),
    ("tosa.tile", _tosa_tile),
)
