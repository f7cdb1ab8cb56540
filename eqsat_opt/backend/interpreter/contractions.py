"""Dot products and convolutions, each as one batched matrix product."""

import math
import re
from collections.abc import Sequence

import numpy as np

from eqsat_opt.backend.arrays import Array, dtype_of, from_bits, kind_of
from eqsat_opt.backend.interpreter.arithmetic import multiply
from eqsat_opt.backend.interpreter.conversion import convert, doubled, reduce_precision, widened
from eqsat_opt.backend.interpreter.layout import Extents, aligned, others, pad
from eqsat_opt.backend.interpreter.reductions import windows
from eqsat_opt.backend.interpreter.site import Meaning, Site, hlo
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type

# Up to this many products are summed from first to last, so a folded constant does not depend on the BLAS.
_MAX_IN_ORDER = 1 << 18


def _accumulators(site: Site, operands: Sequence[Array]) -> list[Array]:
    """The operands in the type of the sum: the widest of theirs and the result's, and at least f32."""
    result = widened(np.zeros((), site.dtype))
    inexact = [x.dtype for x in (result, *map(widened, operands)) if x.dtype.kind in "fc"]
    if not inexact:
        # A boolean result tells whether the sum is zero.
        dtype = operands[0].dtype if site.dtype.kind == "b" else site.dtype
        return [widened(convert(x, dtype)) for x in operands]
    dtype = np.result_type(*inexact)
    converted = [convert(x, dtype) for x in operands]
    if site.machine.settings.wide_sums:
        return [x.astype(np.result_type(dtype, np.float64), copy=False) for x in converted]
    return converted


def matmul(site: Site, lhs: Array, rhs: Array) -> Array:
    """The product of two stacks of matrices, in the element type of the op's result."""
    if lhs.shape[:-2] != rhs.shape[:-2] or lhs.shape[-1] != rhs.shape[-2]:
        raise Error(f"matrices of the shapes {list(lhs.shape)} and {list(rhs.shape)} cannot be multiplied")
    lhs, rhs = _accumulators(site, [lhs, rhs])
    kind, product_count = kind_of(lhs.dtype), lhs.size * rhs.shape[-1]
    if kind in "fc" and 0 < product_count <= _MAX_IN_ORDER:
        products = multiply(lhs[..., np.newaxis, :], rhs.mT[..., np.newaxis, :, :])
        # Adding zero stands for the sum's initial value, which turns -0.0 into 0.0.
        return convert(np.add.accumulate(products, -1)[..., -1] + 0, site.dtype)
    if kind in "iu" and product_count > _MAX_IN_ORDER:
        # NumPy multiplies integer matrices with a plain loop. Doubles are far faster, where they are exact.
        left, right = doubled(lhs), doubled(rhs)
        if np.abs(left).max() * np.abs(right).max() * lhs.shape[-1] < 2.0**53:
            return from_bits((left @ right).astype(np.int64), site.dtype)
    return convert(lhs @ rhs, site.dtype)


def merged(x: Array, *groups: Extents) -> Array:
    """`x` with one dimension for each group of its dimensions."""
    order = [dim for group in groups for dim in group]
    return x.transpose(order).reshape([math.prod(x.shape[dim] for dim in group) for group in groups])


def _in_precision(site: Site, side: str, x: Array) -> Array:
    """An operand as the op's algorithm rounds it. Several passes make up for that, so then it stays whole."""
    fields = dict(re.findall(r"(\w+) ?= ?(\w+)", site.op.extra_attributes.get("algorithm", "")))
    if kind_of(x.dtype) != "f" or fields.get("num_primitive_operations") != "1":
        return x
    element = fields[f"{side}_precision_type"]
    if element == "tf32":
        return reduce_precision(widened(x), 8, 10)
    return convert(x, dtype_of(Type(element)))


def _dot_general(site: Site, lhs: Array, rhs: Array) -> Array:
    lhs, rhs = _in_precision(site, "lhs", lhs), _in_precision(site, "rhs", rhs)
    lhs_batch, lhs_summed = site["lhs_batching_dimensions"], site["lhs_contracting_dimensions"]
    rhs_batch, rhs_summed = site["rhs_batching_dimensions"], site["rhs_contracting_dimensions"]
    if [lhs.shape[dim] for dim in lhs_batch + lhs_summed] != [
        rhs.shape[dim] for dim in rhs_batch + rhs_summed
    ]:
        raise Error(f"the paired dimensions of {list(lhs.shape)} and {list(rhs.shape)} differ")
    lhs_free, rhs_free = others(lhs_batch + lhs_summed, lhs.ndim), others(rhs_batch + rhs_summed, rhs.ndim)
    product = matmul(
        site, merged(lhs, lhs_batch, lhs_free, lhs_summed), merged(rhs, rhs_batch, rhs_summed, rhs_free)
    )
    shape = [lhs.shape[dim] for dim in (*lhs_batch, *lhs_free)] + [rhs.shape[dim] for dim in rhs_free]
    return product.reshape(shape)


def _ragged_dot(site: Site, lhs: Array, rhs: Array, sizes: Array) -> Array:
    """A product for each group, which is a run of the ragged dimension. What lies in no group is zero."""
    (ragged,) = site["lhs_ragged_dimensions"]
    batch, summed = site["lhs_batching_dimensions"], site["lhs_contracting_dimensions"]
    if ragged in batch:
        return _dot_general(site, lhs, rhs)
    ends = np.cumsum(widened(sizes), -1, np.int64)
    starts = ends - widened(sizes).astype(np.int64)

    def members(group: int, dims: Extents, extent: int, rank: int) -> Array:
        """A mask along the last of `dims`. The sizes may vary along the others."""
        places = np.arange(extent)
        mask = (starts[..., group, np.newaxis] <= places) & (places < ends[..., group, np.newaxis])
        return aligned(mask, dims[-mask.ndim :], rank)

    groups, extent = range(sizes.shape[-1]), lhs.shape[ragged]
    rhs_paired = site["rhs_batching_dimensions"] + site["rhs_contracting_dimensions"]
    if ragged in summed:
        count = len(batch) + summed.index(ragged) + 1

        def masked(x: Array, paired: Extents, group: int) -> Array:
            return np.where(members(group, paired[:count], extent, x.ndim), x, np.zeros((), x.dtype))

        return np.stack(
            [
                _dot_general(site, masked(lhs, batch + summed, at), masked(rhs, rhs_paired, at))
                for at in groups
            ]
        )
    (group_dim,) = site["rhs_group_dimensions"]
    place = len(batch) + others(batch + summed, lhs.ndim).index(ragged)
    rhs_free, result = others(rhs_paired, rhs.ndim), np.zeros((), site.dtype)
    for group in groups:
        # The group's dimension stays, with an extent of 1, so that the others keep their numbers.
        product = _dot_general(site, lhs, rhs.take([group], group_dim))
        product = product.squeeze(rhs_free.index(group_dim) - len(rhs_free))
        result = np.where(members(group, range(place + 1), extent, product.ndim), product, result)
    return result


def _dot(site: Site, lhs: Array, rhs: Array) -> Array:
    left, right = merged(lhs, range(lhs.ndim - 1), [-1]), merged(rhs, [0], range(1, rhs.ndim))
    return matmul(site, left, right).reshape(lhs.shape[:-1] + rhs.shape[1:])


def _einsum(site: Site, *operands: Array) -> Array:
    return convert(np.asarray(np.einsum(site["einsum_config"], *_accumulators(site, operands))), site.dtype)


def _patches(site: Site, lhs: Array, sizes: Extents, lows: Extents, highs: Extents) -> Array:
    """The input's windows, indexed by batch, place, place within the window, and feature."""
    spatial = site["input_spatial_dimensions"]
    x = lhs.transpose(site["input_batch_dimension"], *spatial, site["input_feature_dimension"])
    holes = [dilation - 1 for dilation in site["lhs_dilation"]]
    x = pad(x, np.zeros((), x.dtype), [0, *lows, 0], [0, *highs, 0], [0, *holes, 0])
    view = windows(x, [1, *sizes, 1], [1, *site["window_strides"], 1], [1, *site["rhs_dilation"], 1])
    view = np.moveaxis(view.squeeze((x.ndim, -1)), x.ndim - 1, -1)
    reversed_dims = [1 + len(spatial) + dim for dim, flag in enumerate(site["window_reversal"]) if flag]
    return np.flip(view, tuple(reversed_dims))


def _convolution(site: Site, lhs: Array, rhs: Array, lows: Extents, highs: Extents) -> Array:
    features = site["kernel_input_feature_dimension"], site["kernel_output_feature_dimension"]
    kernel = rhs.transpose(*site["kernel_spatial_dimensions"], *features)
    *sizes, inputs, outputs = kernel.shape
    patches = _patches(site, lhs, sizes, lows, highs)
    batch_groups, feature_groups = site["batch_group_count"], site["feature_group_count"]
    groups, depth = batch_groups * feature_groups, math.prod(sizes) * inputs
    places = (len(patches) // batch_groups, *patches.shape[1 : 1 + len(sizes)])
    # At most one of the two group counts is above 1, and the outputs are split by that one.
    split = patches.reshape(batch_groups, math.prod(places), math.prod(sizes), feature_groups, inputs)
    rows = np.moveaxis(split, 3, 0).reshape(groups, math.prod(places), depth)
    product = matmul(site, rows, kernel.reshape(depth, groups, outputs // groups).swapaxes(0, 1))
    result = product.swapaxes(0, 1).reshape(*places, outputs)
    layout = (
        site["output_batch_dimension"],
        *site["output_spatial_dimensions"],
        site["output_feature_dimension"],
    )
    return result.transpose(np.argsort(layout))


MEANINGS: dict[str, Meaning] = {"chlo.ragged_dot": _ragged_dot} | hlo(
    {
        "convolution": lambda site, x, y: _convolution(site, x, y, site["padding_low"], site["padding_high"]),
        "dot": _dot,
        "dot_general": _dot_general,
        "dynamic_conv": lambda site, x, y, padding: _convolution(site, x, y, *padding.T.tolist()),
        "einsum unary_einsum": _einsum,
    }
)
