"""TensorFlow's and TFLite's reductions, normalizations and matrix products. Floats add up in doubles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from eqsat_opt.backend.arrays import Array, integer_range, kind_of
from eqsat_opt.backend.interpreter.conversion import convert, doubled, widened
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported
from eqsat_opt.backend.interpreter.tf_elementwise import activated, result_dtype
from eqsat_opt.ir.location import Error


def wide(x: Array) -> Array:
    """In the type to add up in. Integers wrap the same way in a wider type."""
    return np.asarray(doubled(x) if kind_of(x.dtype) in "fc" else x.astype(np.int64), order="C")


def _reduction(reduce: Callable[..., Any]) -> Meaning:
    def meaning(site: Site, x: Array, axes: Array) -> Array:
        dims = tuple({normalize_axis_index(axis, x.ndim) for axis in axes.ravel().tolist()})
        return convert(np.asarray(reduce(x, axis=dims, keepdims=site["keep_dims"])), x.dtype)

    return meaning


def _extreme(reduce: Callable[..., Any], end: int) -> Meaning:
    def extreme(x: Array, **where: Any) -> Any:
        limits: Any = (-np.inf, np.inf) if kind_of(x.dtype) == "f" else integer_range(x.dtype)
        return reduce(widened(x), initial=limits[end], **where)

    return _reduction(extreme)


def _mean(x: Array, axis: tuple[int, ...], keepdims: Any) -> Any:
    total, count = wide(x).sum(axis, keepdims=keepdims), math.prod(x.shape[dim] for dim in axis)
    if kind_of(x.dtype) in "fc":
        return total / count
    return (total - np.fmod(total, count or 1)) // (count or 1)


def _position(find: Callable[..., Any]) -> Meaning:
    return lambda site, x, axis: convert(np.asarray(find(widened(x), axis.item())), result_dtype(site))


def _cumulative_sum(site: Site, x: Array, axis: Array) -> Array:
    order = slice(None, None, -1 if site["reverse"] else 1)
    terms = np.moveaxis(wide(x), axis.item(), 0)[order]
    if site["exclusive"]:
        terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
    return convert(np.moveaxis(terms.cumsum(0)[order], 0, axis.item()), x.dtype)


def _top(site: Site, x: Array, count: Array) -> list[Array]:
    """Of equal elements, the first comes first."""
    if not 0 <= count.item() <= x.shape[-1]:
        raise Error(f"it cannot take {count.item()} of {x.shape[-1]} elements")
    backwards = np.argsort(widened(x)[..., ::-1], stable=True)[..., ::-1]
    positions = (x.shape[-1] - 1 - backwards)[..., : count.item()]
    return [np.take_along_axis(x, positions, -1), convert(positions, result_dtype(site, 1))]


def _log_softmax(x: Array) -> Any:
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _softmax(site: Site, x: Array) -> Array:
    beta = site.number("beta", "f32") if "beta" in site.op.attributes else 1
    return convert(np.exp(_log_softmax(beta * wide(x))), x.dtype)


def _l2_normalization(_: Site, x: Array) -> Array:
    norm = np.sqrt(np.square(wide(x)).sum(-1, keepdims=True))
    return convert(wide(x) / np.maximum(norm, 1e-6), x.dtype)


def _response_normalization(radius_name: str) -> Meaning:
    def meaning(site: Site, x: Array) -> Array:
        alpha, beta, bias = (site.number(name, "f32") for name in ("alpha", "beta", "bias"))
        squares, radius = np.square(wide(x)), site[radius_name]
        sums = [squares[..., max(0, at - radius) : at + radius + 1].sum(-1) for at in range(x.shape[-1])]
        return convert(wide(x) / (bias + alpha * np.stack(sums, -1)) ** beta, x.dtype)

    return meaning


def _batch_norm(site: Site, x: Array, *parameters: Array) -> list[Array]:
    """The results after the first serve only training. They hand back the statistics."""
    if site["is_training"]:
        raise Unsupported("the interpreter implements it only for inference")
    shape = (-1,) + (1,) * (x.ndim - 2 if site["data_format"].startswith("NC") else 0)
    scale, offset, mean, variance = (wide(parameter).reshape(shape) for parameter in parameters)
    y = (wide(x) - mean) / np.sqrt(variance + site.number("epsilon", "f32")) * scale + offset
    return [convert(y, x.dtype), *(parameters[2:] * 3)[: len(site.op.results) - 1]]


def _matrix_product(left: str, right: str, conjugates: bool) -> Meaning:
    def meaning(site: Site, x: Array, y: Array) -> Array:
        if min(x.ndim, y.ndim) < 2:
            raise Error("its operands are no matrices")
        factors = [
            wide((np.conj(matrix.mT) if conjugates else matrix.mT) if site[switch] else matrix)
            for matrix, switch in ((x, left), (y, right))
        ]
        return convert(np.matmul(*factors), result_dtype(site))

    return meaning


def _fully_connected(site: Site, x: Array, weights: Array, bias: Array | None) -> Array:
    if site["weights_format"] != "DEFAULT":
        raise Unsupported("its weights are shuffled")
    rows = wide(x) if site["keep_num_dims"] else wide(x).reshape(-1, weights.shape[1])
    return convert(rows @ wide(weights.T) + (0 if bias is None else wide(bias)), result_dtype(site))


def _einsum(site: Site, *operands: Array) -> Array:
    return convert(
        np.asarray(np.einsum(bytes(site["equation"]).decode(), *map(wide, operands))), operands[0].dtype
    )


MEANINGS: dict[str, Meaning] = {
    "tf.All tfl.reduce_all": _reduction(np.all),
    "tf.Any tfl.reduce_any": _reduction(np.any),
    "tf.ArgMax tfl.arg_max": _position(np.argmax),
    "tf.ArgMin tfl.arg_min": _position(np.argmin),
    "tf.BatchMatMul tf.BatchMatMulV2 tf.BatchMatMulV3 tfl.batch_matmul": _matrix_product(
        "adj_x", "adj_y", True
    ),
    "tf.Cumsum tfl.cumsum": _cumulative_sum,
    "tf.Einsum": _einsum,
    "tf.FusedBatchNorm tf.FusedBatchNormV2 tf.FusedBatchNormV3": _batch_norm,
    "tf.LogSoftmax tfl.log_softmax": lambda _, x: convert(_log_softmax(wide(x)), x.dtype),
    "tf.LRN": _response_normalization("depth_radius"),
    "tf.MatMul": _matrix_product("transpose_a", "transpose_b", False),
    "tf.Max tfl.reduce_max": _extreme(np.max, 0),
    "tf.Mean tfl.mean": _reduction(_mean),
    "tf.Min tfl.reduce_min": _extreme(np.min, -1),
    "tf.Prod tfl.reduce_prod": _reduction(lambda x, **where: wide(x).prod(**where)),
    "tf.Softmax tfl.softmax": _softmax,
    "tf.Sum tfl.sum": _reduction(lambda x, **where: wide(x).sum(**where)),
    "tf.TopKV2 tfl.topk_v2": _top,
    "tfl.fully_connected": activated(_fully_connected),
    "tfl.l2_normalization": activated(_l2_normalization),
    "tfl.local_response_normalization": _response_normalization("radius"),
}
