"""Convolutions and the other ops on windows. They are reductions whose reads have guards."""

from collections.abc import Sequence
from dataclasses import dataclass

from eqsat_opt.backend.cuda.builder import BOOLEAN, NestBuilder, Scalars
from eqsat_opt.backend.cuda.elements import Element, Scalar
from eqsat_opt.backend.cuda.graph import Indices, Operand
from eqsat_opt.backend.cuda.indices import collected, offset_of
from eqsat_opt.backend.cuda.ops.indexing import combine_into, updated
from eqsat_opt.backend.cuda.ops.operations import broadcast, padded_length, read_or, unpadded
from eqsat_opt.backend.cuda.ops.products import sum_type
from eqsat_opt.backend.cuda.ops.reductions import inputs_and_inits, summed
from eqsat_opt.backend.cuda.ops.sites import Lowering, Point, Shape, Site, require_dims
from eqsat_opt.backend.cuda.tables import op_table
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type

_PLACE = Element.named("i64")


@dataclass(frozen=True)
class _Windows:
    site: Site
    shape: Shape
    sizes: Shape
    base_dilations: Shape
    dilations: Shape

    def counts(self) -> list[int]:
        site = self.site
        if min((*site["window_strides"], *self.base_dilations, *self.dilations), default=1) < 1:
            raise Error("its strides and dilations must be positive")
        paddings = zip(
            self.shape, site["padding_low"], site["padding_high"], self.base_dilations, strict=True
        )
        lengths = [padded_length(*padding) for padding in paddings]
        spans = [
            padded_length(size, 0, 0, step) for size, step in zip(self.sizes, self.dilations, strict=True)
        ]
        return [
            (length - span) // stride + 1 if length >= max(span, 1) else 0
            for length, span, stride in zip(lengths, spans, site["window_strides"], strict=True)
        ]

    def element(self, point: Point, window: Indices, inside: Indices) -> tuple[Indices, Indices]:
        """The indices of an element of a window, and the guards for its being no padding."""
        parts = zip(window, self.site["window_strides"], inside, self.dilations, strict=True)
        places = [collected([(first, stride), (offset, step)]) for first, stride, offset, step in parts]
        return unpadded(point, places, self.shape, self.site["padding_low"], self.base_dilations)


def _reduce_window(site: Site) -> Sequence[Tensor]:
    inputs, inits, elements = inputs_and_inits(site)
    body = site.op.body
    rank = len(inputs[0].shape)
    sizes = site["window_dimensions"]
    windows = _Windows(site, inputs[0].shape, sizes, site["base_dilations"], site["window_dilations"])

    def totals(point: Point) -> Scalars:
        builder = point.builder
        starts = [builder.convert(builder.read(x, ()), each) for x, each in zip(inits, elements, strict=True)]

        def update(running: Scalars) -> Scalars:
            place = windows.element(point, point.indices[:rank], point.indices[rank:])
            found = [read_or(point, x, *place, start) for x, start in zip(inputs, starts, strict=True)]
            return builder.run(
                body, dict(zip(body.arguments, [*running, *found], strict=True)), site.captured
            )

        return point.fold(starts, update)

    counts = windows.counts()
    types = [site.type(counts, at) for at in range(len(inputs))]
    return site.reduction(
        "window", types, [*counts, *sizes], range(rank, 2 * rank), [], totals, others=site.operands
    )


def _select_and_scatter(site: Site) -> Sequence[Tensor]:
    """First the place that each window selects, which is never padding, and then a scatter to those."""
    (x, source, init), sizes = site.operands, site["window_dimensions"]
    select, combine = (region.blocks[0] for region in site.op.regions)
    rank = len(x.shape)
    windows = _Windows(site, x.shape, sizes, [1] * rank, [1] * rank)
    element = Element.named(site.type(()).element)
    if tuple(windows.counts()) != source.shape:
        raise Error(f"its source of type {source.type} does not have an element for each window")

    def selected(point: Point) -> Scalars:
        builder = point.builder

        def update(best: Scalars) -> Scalars:
            indices, guards = windows.element(point, point.indices[:rank], point.indices[rank:])
            with builder.where(*guards) as is_inside:
                value = builder.read(x, indices)
            place = builder.convert(builder.counter(offset_of(indices, x.shape)), _PLACE)
            (stays,) = builder.run(
                select, dict(zip(select.arguments, (best[0], value), strict=True)), site.captured
            )
            wins = builder.define(BOOLEAN, f"{is_inside} && ({best[1].signed} < 0 || !{stays})")
            return [builder.choose(wins, value, best[0]), builder.choose(wins, place, best[1])]

        return point.fold([x.element.zero, Scalar("u64(-1)", _PLACE)], update)[1:]

    def write(builder: NestBuilder, results: Sequence[Buffer], point: Indices) -> None:
        place = builder.clamped(builder.read(places, point), -1, x.type.size - 1)
        update = builder.convert(builder.read(source, point), element)
        with builder.where(place):
            combine_into(builder, site, combine, results[0], place, update)

    types = [Type.tensor(source.shape, _PLACE.name)]
    extents = [*source.shape, *sizes]
    (places,) = site.reduction("window", types, extents, range(rank, 2 * rank), [], selected, others=[x])
    filled = broadcast(site, site.converted(init, element), (), x.shape)
    others = [Operand(places, None), Operand(source, None)]
    return updated(site, [filled], others, source.shape, write, may_collide=True)


def _layout(site: Site, *names: str) -> list[int]:
    """The two dimensions that are named, and then the spatial ones."""
    return [*(site[f"{name}_dimension"] for name in names[:2]), *site[f"{names[2]}_spatial_dimensions"]]


def _arranged[Item](items: Sequence[Item], dims: Sequence[int]) -> list[Item]:
    return [items[dims.index(dim)] for dim in range(len(dims))]


def _convolution(site: Site) -> Sequence[Tensor]:
    x, kernel = site.operands
    input_dims = _layout(site, "input_batch", "input_feature", "input")
    kernel_dims = _layout(site, "kernel_output_feature", "kernel_input_feature", "kernel")
    output_dims = _layout(site, "output_batch", "output_feature", "output")
    require_dims(x, input_dims)
    require_dims(kernel, kernel_dims)
    batch, features, *spatial = (x.shape[dim] for dim in input_dims)
    outputs, depth, *sizes = (kernel.shape[dim] for dim in kernel_dims)
    batch_groups = site["batch_group_count"]
    feature_groups = site["feature_group_count"]
    groups = batch_groups * feature_groups
    if min(batch_groups, feature_groups) != 1 or features != depth * feature_groups or outputs % groups:
        raise Error(f"{x.type} and {kernel.type} do not make {groups} groups")
    windows = _Windows(site, spatial, sizes, site["lhs_dilation"], site["rhs_dilation"])
    type = site.type(_arranged([batch // batch_groups, outputs, *windows.counts()], output_dims))
    element = Element.named(type.element)
    wide = sum_type(x.element, kernel.element, element)

    def term(point: Point) -> Scalar:
        builder = point.builder
        image, output, *window = (point.indices[dim] for dim in output_dims)
        *taps, feature = point.indices[type.rank :]
        group: AffineExpr = builder.loops.divided(output, outputs // groups)[0]
        inside = [
            collected([(tap, -1)], size - 1) if is_reversed else tap
            for tap, size, is_reversed in zip(taps, sizes, site["window_reversal"], strict=True)
        ]
        places, guards = windows.element(point, window, inside)
        image = collected([(image, 1), (group, batch // batch_groups * (batch_groups > 1))])
        channel = collected([(feature, 1), (group, depth * (feature_groups > 1))])
        value = read_or(point, x, _arranged([image, channel, *places], input_dims), guards, wide.zero)
        weight = builder.read(kernel, _arranged([output, feature, *taps], kernel_dims))
        return builder.combine("stablehlo.multiply", value, builder.convert(weight, wide))

    def totals(point: Point) -> Scalars:
        total = summed(point, "stablehlo.add", wide.zero, wide, lambda: term(point))
        return [point.builder.convert(total, element)]

    extents = [*type.shape, *sizes, depth]
    return site.reduction(
        "window", [type], extents, range(type.rank, len(extents)), [], totals, others=site.operands
    )


LOWERINGS: dict[str, Lowering] = op_table(
    ("hlo.reduce_window", _reduce_window),
    ("hlo.select_and_scatter", _select_and_scatter),
    ("hlo.convolution", _convolution),
)
