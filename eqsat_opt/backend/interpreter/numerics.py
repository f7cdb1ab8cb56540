"""Fourier transforms, triangular matrices and batch normalization, all computed in double precision."""

import contextlib
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter.conversion import convert, doubled
from eqsat_opt.backend.interpreter.layout import aligned, others
from eqsat_opt.backend.interpreter.site import Meaning, Site, hlo


def _fft(site: Site, x: Array) -> Array:
    lengths, kind = site["fft_length"], site["fft_type"]
    if x.size == 0 or (kind == "IRFFT" and not lengths[-1]):
        last = lengths[-1] // 2 + 1 if kind == "RFFT" and lengths[-1] else lengths[-1]
        return np.zeros((*x.shape[:-1], last), site.dtype)
    transform = getattr(np.fft, f"{kind.lower()}n")
    # Between complex signals, the lengths only count the dimensions.
    sizes = lengths if "R" in kind else None
    return convert(transform(doubled(x), sizes, range(-len(lengths), 0)), site.dtype)


def _cholesky(site: Site, x: Array) -> Array:
    """Reads one triangle only. As in XLA, a matrix that is not positive definite gives NaN."""
    matrices = doubled(x) if site["lower"] else doubled(x).mT
    factors = np.tril(np.full_like(matrices, np.nan))
    for batch in np.ndindex(x.shape[:-2]):
        with contextlib.suppress(np.linalg.LinAlgError):
            factors[batch] = np.linalg.cholesky(matrices[batch])
    return convert(factors if site["lower"] else factors.mT, x.dtype)


def _triangular_solve(site: Site, a: Array, b: Array) -> Array:
    matrix = doubled(a).conj() if site["transpose_a"] == "ADJOINT" else doubled(a)
    # x·A = b is Aᵀ·xᵀ = bᵀ.
    is_transposed = (site["transpose_a"] != "NO_TRANSPOSE") == site["left_side"]
    matrix = matrix.mT if is_transposed else matrix
    rows = np.array(doubled(b) if site["left_side"] else doubled(b).mT)
    count, is_lower = matrix.shape[-1], site["lower"] != is_transposed
    for row in range(count) if is_lower else reversed(range(count)):
        solved = slice(row) if is_lower else slice(row + 1, count)
        rows[..., row, :] -= (matrix[..., row, solved, np.newaxis] * rows[..., solved, :]).sum(-2)
        if not site["unit_diagonal"]:
            rows[..., row, :] /= matrix[..., row, row, np.newaxis]
    return convert(rows if site["left_side"] else rows.mT, b.dtype)


def _per_feature(site: Site, x: Array, *vectors: Array) -> list[Array]:
    return [aligned(doubled(vector), [site["feature_index"]], x.ndim) for vector in vectors]


def _deviation(site: Site, variance: Array) -> Any:
    return np.sqrt(variance + site.number("epsilon", "f32"))


def _batch_norm_inference(site: Site, x: Array, *vectors: Array) -> Array:
    scale, offset, mean, variance = _per_feature(site, x, *vectors)
    return convert((doubled(x) - mean) / _deviation(site, variance) * scale + offset, x.dtype)


def _batch_norm_training(site: Site, x: Array, scale: Array, offset: Array) -> list[Array]:
    dims = tuple(others([site["feature_index"]], x.ndim))
    mean, variance = doubled(x).mean(dims), doubled(x).var(dims)
    output = _batch_norm_inference(site, x, scale, offset, mean, variance)
    return [output, convert(mean, x.dtype), convert(variance, x.dtype)]


def _batch_norm_grad(site: Site, x: Array, *operands: Array) -> list[Array]:
    (scale, mean, variance), gradient = _per_feature(site, x, *operands[:3]), doubled(operands[3])
    dims, deviation = tuple(others([site["feature_index"]], x.ndim)), _deviation(site, variance)
    normalized = (doubled(x) - mean) / deviation
    weighted = gradient * normalized
    centred = gradient - gradient.mean(dims, keepdims=True) - normalized * weighted.mean(dims, keepdims=True)
    results = scale / deviation * centred, weighted.sum(dims), gradient.sum(dims)
    return [convert(result, x.dtype) for result in results]


MEANINGS: dict[str, Meaning] = hlo(
    {
        "batch_norm_grad": _batch_norm_grad,
        "batch_norm_inference": _batch_norm_inference,
        "batch_norm_training": _batch_norm_training,
        "cholesky": _cholesky,
        "fft": _fft,
        "triangular_solve": _triangular_solve,
    }
)
