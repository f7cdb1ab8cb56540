"""Elementwise functions where NumPy's differ from MLIR's. They take the types that the processor has.

Where an op leaves its result open, as for a division by zero, the result is XLA's.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, from_bits, kind_of, width_of
from eqsat_opt.backend.interpreter.conversion import as_signed, complex_of, convert, doubled, widened


def multiply(x: Array, y: Array) -> Any:
    if x.dtype.kind != "c":
        return x * y
    # NumPy fuses these products in some loops and not in others.
    return complex_of(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def square(x: Array) -> Any:
    if x.dtype.kind != "c":
        return x * x
    return complex_of((x.real - x.imag) * (x.real + x.imag), x.real * x.imag * 2)


def divide(x: Array, y: Array) -> Any:
    """Integer quotients round toward zero."""
    if x.dtype.kind in "fc":
        return x / y
    return np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def ceil_divide(x: Array, y: Array) -> Any:
    return x // y + (x % y != 0)


def remainder(x: Array, y: Array) -> Any:
    """It has the sign of the dividend."""
    return np.fmod(x, y) if x.dtype.kind == "f" else np.where(y == 0, x, np.fmod(x, y))


def _with_ordered_zeros(choose: np.ufunc, merge_signs: np.ufunc) -> Callable[[Array, Array], Any]:
    def chosen(x: Array, y: Array) -> Any:
        result = choose(x, y)
        if x.dtype.kind == "f" and (tied := x == y).any():
            return np.where(tied, merge_signs(bits_of(x), bits_of(y)).view(x.dtype), result)
        return result

    return chosen


# NaN wins in the first two and loses in the others. In all, -0.0 is less than 0.0.
maximum = _with_ordered_zeros(np.maximum, np.bitwise_and)
minimum = _with_ordered_zeros(np.minimum, np.bitwise_or)
maximum_number = _with_ordered_zeros(np.fmax, np.bitwise_and)
minimum_number = _with_ordered_zeros(np.fmin, np.bitwise_or)


def power(x: Array, y: Array) -> Array:
    """Takes any element types. An integer to a negative power is the reciprocal, rounded toward zero."""
    if kind_of(x.dtype) in "fc":
        # Given one exponent for all elements, NumPy takes shortcuts such as sqrt, which differ at -0.0.
        base, exponent = (np.array(part, ndmin=1) for part in np.broadcast_arrays(doubled(x), doubled(y)))
        shape = np.broadcast_shapes(x.shape, y.shape)
        return convert(np.float_power(base, exponent).reshape(shape), x.dtype)
    base, exponent = widened(x), widened(y)
    result = np.power(
        base.astype(np.uint64), np.where(exponent < 0, exponent & 1, exponent).astype(np.uint64)
    )
    return from_bits(np.where((exponent < 0) & (np.abs(base) != 1), 0, result), x.dtype)


def _exact_fma(x: float, y: float, z: float) -> float:
    if not (np.isfinite(x) and np.isfinite(y)):
        return x * y + z
    if not np.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z
    except OverflowError:
        return np.inf if exact > 0 else -np.inf


def fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    """Takes any float type, and rounds once."""
    if x.dtype == np.float64:
        return np.asarray(np.vectorize(_exact_fma, [np.float64])(x, y, z))
    # The product is exact in f64. Rounding the sum to odd keeps the last rounding from seeing a false tie.
    product, addend = doubled(x) * doubled(y), doubled(z)
    total = np.asarray(product + addend)
    part = total - product
    error = (product - (total - part)) + (addend - part)
    is_inexact_even = np.isfinite(total) & (error != 0) & (bits_of(total) & 1 == 0)
    return convert(np.where(is_inexact_even, np.nextafter(total, np.copysign(np.inf, error)), total), x.dtype)


def sign(x: Array) -> Any:
    if x.dtype.kind == "c":
        size = np.abs(doubled(x))
        return np.where(x == 0, 0, complex_of(x.real / size, x.imag / size))
    return np.where(x == 0, x, np.sign(x))


def absolute(x: Array) -> Array:
    """Takes any element type."""
    if x.dtype.kind == "c":
        return convert(np.abs(doubled(x)), x.real.dtype)
    return convert(np.abs(widened(x)), x.dtype)


def round_half_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def reciprocal_sqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def logistic(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def cube_root(x: Array) -> Any:
    return np.power(x, 1 / 3) if x.dtype.kind == "c" else np.cbrt(x)


def atan2(y: Array, x: Array) -> Any:
    if x.dtype.kind == "c":
        return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))
    return np.arctan2(y, x)


def log_plus_one(x: Array) -> Any:
    if x.dtype.kind != "c":
        return np.log1p(x)
    # NumPy's adds 1 first, which loses a small real part.
    near_zero = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    return np.where(np.abs(x) < 0.5, complex_of(near_zero, np.arctan2(x.imag, 1 + x.real)), np.log1p(x))


# The rest work on bit patterns, and take any integer type.


def shift_left(x: Array, count: Array) -> Array:
    return from_bits(bits_of(x) << bits_of(count), x.dtype)


def shift_right_logical(x: Array, count: Array) -> Array:
    return from_bits(bits_of(x) >> bits_of(count), x.dtype)


def shift_right_arithmetic(x: Array, count: Array) -> Array:
    signed = as_signed(x)
    return from_bits(
        signed >> np.minimum(bits_of(count), width_of(x.dtype) - 1).astype(signed.dtype), x.dtype
    )


def multiply_high(x: Array, y: Array) -> Array:
    width = width_of(x.dtype)
    exact = object if width == 64 else f"{kind_of(x.dtype)}8"
    return np.asarray(widened(x).astype(exact) * widened(y).astype(exact) >> width).astype(x.dtype)


def count_ones(x: Array) -> Array:
    return from_bits(np.bitwise_count(bits_of(x)), x.dtype)


def count_leading_zeros(x: Array) -> Array:
    smeared = bits_of(x)
    for distance in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> distance
    return from_bits(width_of(x.dtype) - np.bitwise_count(smeared), x.dtype)


def count_trailing_zeros(x: Array) -> Array:
    bits = bits_of(x)
    return count_ones(from_bits(~bits & (bits - 1), x.dtype))


def total_order_key(x: Array) -> Array:
    """Integers that order floats as -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    if x.dtype.name == "float8_e8m0fnu":
        return bits_of(x)
    signed = as_signed(x)
    key = np.where(signed < 0, signed ^ (1 << width_of(x.dtype) - 1) - 1, signed)
    if x.dtype.name.endswith("fnuz"):
        # Their one NaN has the bits that -0.0 has in other types.
        return np.where(np.isnan(x), np.int16(-256), key)
    return key
