"""`stablehlo.reduce`, and which bodies let threads share a row."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from eqsat_opt.backend.arrays import dtype_of, from_bits
from eqsat_opt.backend.cuda import scalars
from eqsat_opt.backend.cuda.builder import BOOLEAN, NestBuilder, Scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.errors import compiling
from eqsat_opt.backend.cuda.ops.sites import Lowering, Point, Site, other_dims, require_dims, whole
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Splat, Tensor
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.ir.types import Type

# The ops that give the same in any order, up to rounding, with what leaves their other operand as it is:
# a float, and an integer as a function of its sign bit and of whether its type is signed.
_IDENTITIES: dict[str, tuple[float, Callable[[int, bool], int]]] = op_table(
    ("hlo.add arith.addf arith.addi", (-0.0, lambda *_: 0)),
    ("hlo.or hlo.xor arith.ori arith.xori arith.maxui", (0.0, lambda *_: 0)),
    ("hlo.multiply arith.mulf arith.muli", (1.0, lambda *_: 1)),
    ("hlo.and arith.andi arith.minui", (0.0, lambda sign, _: 2 * sign - 1)),
    ("hlo.maximum arith.maximumf arith.maxf", (-math.inf, lambda sign, is_signed: sign * is_signed)),
    ("hlo.minimum arith.minimumf arith.minf", (math.inf, lambda sign, is_signed: sign * (2 - is_signed) - 1)),
    ("arith.maxsi", (0.0, lambda sign, _: sign)),
    ("arith.minsi", (0.0, lambda sign, _: sign - 1)),
    ("arith.maxnumf arith.minnumf", (math.nan, lambda *_: 0)),
)


def combiners(body: Block, totals: Sequence[Value]) -> list[tuple[Operation, Value]] | None:
    """For each total, the op and the term, if the body is `total = op(total, term)` in any order."""
    found = []
    for total, result in zip(totals, body.operations[-1].operands, strict=True):
        op = result.definer
        if op is None or op.name not in _IDENTITIES or len(op.operands) != 2 or total not in op.operands:
            return None
        if any(sum(each.operands.count(value) for each in body.operations) != 1 for value in (total, result)):
            return None
        with compiling(op):
            found.append((op, op.operands[op.operands[0] is total]))
    return found


def summed(
    point: Point, name: str, init: Scalar | None, element: Element, term: Callable[[], Scalar]
) -> Scalar:
    """`init` and all terms, combined in any order by the op called `name`. Halves are summed in f32."""
    builder = point.builder
    wide = Element.named("f32") if element.is_half else element
    scalars.require_numbers(element)
    of_floats, of_integers = _IDENTITIES[name]
    dtype = dtype_of(Type(wide.name))
    bits = np.array(of_integers(1 << wide.bits - 1, wide.is_signed) % 2**64, np.uint64)
    identity = np.array(of_floats, dtype) if wide.is_float else from_bits(bits, dtype)

    def merge(left: Scalars, right: Scalars) -> Scalars:
        return [builder.combine(name, left[0], builder.convert(right[0], wide))]

    (total,) = point.fold([Scalar(wide.literal(identity), wide)], lambda left: merge(left, [term()]), merge)
    return builder.convert(merge([total], [init])[0] if init else total, element)


def _counts_along(value: Value, dim: int) -> bool:
    op = value.definer
    if op and op.is_decoded and op.name.endswith("hlo.broadcast_in_dim"):
        dims = op.attributes["broadcast_dimensions"]
        return dim in dims and _counts_along(op.operands[0], dims.index(dim))
    return op is not None and op.name.endswith("hlo.iota") and op.attributes.get("iota_dimension") == dim


def _picks_a_position(site: Site) -> bool:
    """Whether this is an argmax or the like: it keeps one of two values, and one of their two positions."""
    body, dims = site.op.body, site["dimensions"]
    if len(site.operands) != 4 or len(dims) != 1 or not all(isinstance(x, Splat) for x in site.operands[2:]):
        return False
    positions = site.operands[1]
    selects = [value.definer for value in body.operations[-1].operands]
    return (
        _counts_along(site.op.operands[1], dims[0])
        and positions.element.is_integer
        and positions.shape[dims[0]] <= 1 << positions.element.bits - 1
        and not site.captured
        and all(
            op and op.name.endswith("hlo.select") and set(op.operands[1:]) == set(body.arguments[at::2])
            for at, op in enumerate(selects)
        )
    )


def _by_position(builder: NestBuilder, left: Scalars, right: Scalars) -> Scalars:
    """The earlier pick first, since the body may break ties, such as between two NaNs, by order."""
    is_in_order = builder.define(BOOLEAN, f"{left[1].number} <= {right[1].number}")
    pairs = zip([*left, *right], [*right, *left], strict=True)
    return [builder.choose(is_in_order, one, other) for one, other in pairs]


def inputs_and_inits(site: Site) -> tuple[Sequence[Tensor], Sequence[Tensor], list[Element]]:
    """Those of a reduction over dimensions or windows, and the types that its body computes in."""
    count = len(site.op.results)
    inputs, inits = site.operands[:count], site.operands[count:]
    if not count or len(inits) != count or len({x.shape for x in inputs}) > 1:
        raise Error("it needs inputs of one shape, and an initial value and a result for each")
    if not site.op.regions or len(site.op.body.arguments) != 2 * count:
        raise Error("its body must take two values for each input")
    return inputs, inits, [Element.named(value.type.element) for value in site.op.results]


def _reduce(site: Site) -> Sequence[Tensor]:
    inputs, inits, elements = inputs_and_inits(site)
    reduced = site["dimensions"]
    require_dims(inputs[0], reduced)
    body, shape, count = site.op.body, inputs[0].shape, len(inputs)
    found = combiners(body, body.arguments[:count])
    is_plain = found is not None and [term for _, term in found] == body.arguments[count:]
    is_pick = _picks_a_position(site)

    def totals(point: Point) -> Scalars:
        builder = point.builder

        def element(x: Tensor, at: int) -> Scalar:
            return builder.convert(point.read(*whole(x)), elements[at])

        def run(arguments: Scalars) -> Scalars:
            return builder.run(body, dict(zip(body.arguments, arguments, strict=True)), site.captured)

        def alone(at: int, name: str) -> Scalar:
            return summed(point, name, element(inits[at], at), elements[at], lambda: element(inputs[at], at))

        if found and is_plain:
            return [alone(at, op.name) for at, (op, _) in enumerate(found)]
        return point.fold(
            [element(init, at) for at, init in enumerate(inits)],
            lambda left: run([*left, *(element(x, at) for at, x in enumerate(inputs))]),
            (lambda left, right: run(_by_position(builder, left, right))) if is_pick else None,
        )

    kept = [shape[dim] for dim in other_dims(reduced, len(shape))]
    kind = "reduction" if is_plain or is_pick else "scan"
    types = [site.type(kept, at) for at in range(count)]
    return site.reduction(kind, types, shape, reduced, list(map(whole, inputs)), totals, others=inits)


LOWERINGS: dict[str, Lowering] = op_table(("hlo.reduce", _reduce))
