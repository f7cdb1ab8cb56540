"""Matrix products. cuBLAS gets those of floats; the others are reductions."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from eqsat_opt.backend.cuda.builder import Scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.graph import Node, Operand
from eqsat_opt.backend.cuda.ops.operations import transposed
from eqsat_opt.backend.cuda.ops.reductions import summed
from eqsat_opt.backend.cuda.ops.sites import Lowering, Point, Site, other_dims, require_dims, whole
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor
from eqsat_opt.ir.affine import Dim
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type

type Labels = Sequence[Hashable]
"""A name for each dimension, as in an einsum."""

_LARGEST_SIDE = 2**31 - 1


@dataclass(eq=False, kw_only=True)
class Product(Node):
    """Its loops run over the batch, the rows, the columns and the sum. The result has the first three."""

    extents: Sequence[int]
    dims: Sequence[Sequence[int]]
    """The loop of each dimension of each operand."""
    allows_tf32: bool


def sum_type(*elements: Element) -> Element:
    """What products are summed in: the widest float but at least f32, or else the last of `elements`."""
    floats = [element.name for element in elements if element.is_float]
    return Element.named("f64" if "f64" in floats else "f32") if floats else elements[-1]


def contraction(
    site: Site,
    operands: Sequence[Tensor],
    labels: Sequence[Labels],
    element: Element,
    allows_tf32: bool = False,
) -> Tensor:
    """`labels` are those of the two operands and of the result."""
    (lhs, rhs), (left, right, out) = operands, labels
    sizes = dict(zip([*left, *right], lhs.shape + rhs.shape, strict=True))
    if [sizes[label] for label in left] != list(lhs.shape):
        raise Error(f"the paired dimensions of {lhs.type} and {rhs.type} differ")
    batch, rows, columns = (
        [label for label in out if (label in left, label in right) == sides]
        for sides in ((True, True), (True, False), (False, True))
    )
    kept = batch + rows + columns
    terms = [label for label in sizes if label not in out]
    _, m, n, k = counts = [math.prod(map(sizes.__getitem__, part)) for part in (batch, rows, columns, terms)]
    wide = sum_type(lhs.element, rhs.element, element)
    is_for_library = (
        wide.is_float
        and k > 1
        and m * n > 1
        and all(0 < count <= _LARGEST_SIDE for count in counts)
        and all(len(set(side)) == len(side) and set(terms) <= set(side) for side in (left, right))
        and all(x.element.is_float or x.element.is_integer for x in operands)
    )
    order = (kept if is_for_library else list(out)) + terms
    extents = [sizes[label] for label in order]
    dims = [list(map(order.index, side)) for side in (left, right)]
    if not is_for_library:
        return _summed_products(site, operands, extents, dims, len(out), element)
    is_half = lhs.element == rhs.element and lhs.element.is_half and element in (lhs.element, wide)
    result = Buffer(Type.tensor(tuple(extents[: len(out)]), (element if is_half else wide).name))
    node = Product(
        op=site.op,
        kind="product",
        operands=[Operand(x if is_half else site.converted(x, wide)) for x in operands],
        results=[result],
        extents=extents,
        dims=dims,
        allows_tf32=allows_tf32 and lhs.element.is_float and rhs.element.is_float and element.is_float,
    )
    site.add(node)
    arranged = result if kept == list(out) else transposed(site, result, list(map(kept.index, out)))
    return site.converted(arranged, element)


def _summed_products(
    site: Site,
    operands: Sequence[Tensor],
    extents: Sequence[int],
    dims: Sequence[Sequence[int]],
    rank: int,
    element: Element,
) -> Tensor:
    reads = [(x, list(map(Dim, side))) for x, side in zip(operands, dims, strict=True)]
    wide = sum_type(*(x.element for x in operands), element)

    def totals(point: Point) -> Scalars:
        def term() -> Scalar:
            factors = [point.builder.convert(point.read(*read), wide) for read in reads]
            return point.builder.combine("stablehlo.multiply", *factors)

        return [point.builder.convert(summed(point, "stablehlo.add", wide.zero, wide, term), element)]

    types = [Type.tensor(tuple(extents[:rank]), element.name)]
    return site.reduction("reduction", types, extents, range(rank, len(extents)), reads, totals)[0]


def accumulated(site: Site, init: Tensor, product: Tensor) -> Tensor:
    """What linalg makes of a product: it adds it to the destination."""
    if product.shape != init.shape:
        raise Error(f"its destination {init.type} does not have the shape {list(product.shape)}")
    if isinstance(init, Splat) and not any(init.value.tobytes()):
        return product
    return site.pointwise(
        "elementwise",
        [init.type],
        [whole(init), whole(product)],
        lambda point, xs: [point.builder.combine("stablehlo.add", *xs)],
    )[0]


def _hlo_product(site: Site, *labels: Labels) -> Tensor:
    """As in XLA, DEFAULT and HIGH allow TF32. An algorithm must name it, for a single product."""
    if algorithm := site.op.extra_attributes.get("algorithm"):
        allows_tf32 = algorithm.count("tf32") == 2 and bool(re.search(r"operations\s*=\s*1\b", algorithm))
    else:
        allows_tf32 = all(
            site.op.attributes.get(f"{side}_precision") in ("DEFAULT", "HIGH") for side in ("lhs", "rhs")
        )
    return contraction(site, site.operands, labels, Element.named(site.type(()).element), allows_tf32)


def _dot_general(site: Site) -> Tensor:
    labels, free = [], []
    for side, x in zip(("lhs", "rhs"), site.operands, strict=True):
        paired = site[f"{side}_batching_dimensions"] + site[f"{side}_contracting_dimensions"]
        require_dims(x, paired)
        labels.append([paired.index(dim) if dim in paired else (side, dim) for dim in range(len(x.shape))])
        free += [(side, dim) for dim in other_dims(paired, len(x.shape))]
    return _hlo_product(site, *labels, [*range(len(site["lhs_batching_dimensions"])), *free])


def _dot(site: Site) -> Tensor:
    lhs, rhs = site.operands
    left, right = "mk"[2 - len(lhs.shape) :], "kn"[: len(rhs.shape)]
    return _hlo_product(site, left, right, left[:-1] + right[1:])


def _einsum(site: Site) -> Tensor:
    if not (parts := re.fullmatch(r"(\w*),(\w*)->(\w*)", site["einsum_config"].replace(" ", ""))):
        raise Error("it must name every dimension of its operands and of its result")
    return _hlo_product(site, *parts.groups())


def _tosa_matmul(site: Site) -> Tensor:
    if not all(isinstance(x, Splat) and x.value == 0 for x in site.operands[2:]):
        raise Error("its zero points must be constant zeros")
    return contraction(site, site.operands[:2], ("bmk", "bkn", "bmn"), Element.named(site.type(()).element))


LOWERINGS: dict[str, Lowering] = op_table(
    ("hlo.dot_general", _dot_general),
    ("hlo.dot", _dot),
    ("hlo.einsum", _einsum),
    ("tosa.matmul", _tosa_matmul),
)
