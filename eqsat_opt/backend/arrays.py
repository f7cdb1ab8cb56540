"""MLIR's element types and literals as NumPy's dtypes and arrays, bit for bit."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import DYNAMIC, Type

type Array = NDArray[Any]
type DType = np.dtype[Any]

_SMALL_FLOATS = """f4E2M1FN f6E2M3FN f6E3M2FN f8E3M4 f8E4M3 f8E4M3B11FNUZ f8E4M3FN f8E4M3FNUZ f8E5M2
    f8E5M2FNUZ f8E8M0FNU"""
_DTYPE_NAMES = {
    "i1": "bool",
    **{
        f"{prefix}{bits}": f"{name}{bits}"
        for prefix, name in (("i", "int"), ("ui", "uint"), ("si", "int"))
        for bits in (2, 4, 8, 16, 32, 64)
    },
    "index": "int64",
    **{name: f"float{name[1]}_{name[2:].lower()}" for name in _SMALL_FLOATS.split()},
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_DTYPES = {element: np.dtype(getattr(ml_dtypes, name, name)) for element, name in _DTYPE_NAMES.items()}
_ELEMENTS = {dtype: element for element, dtype in reversed(_DTYPES.items())}

# Beyond this many elements, mlir-opt too prints a constant as one hexadecimal string.
_MAX_LISTED = 100


def dtype_of(type: Type) -> DType:
    """The dtype of the elements of `type`. Signless integers are held as signed ones."""
    if type.element not in _DTYPES:
        raise Error(f"cannot compute with values of type {type}")
    return _DTYPES[type.element]


def has_dtype(type: Type) -> bool:
    return type.element in _DTYPES


def type_of(array: Array) -> Type:
    """The tensor type of `array`, for messages."""
    return Type.tensor(array.shape, _ELEMENTS.get(array.dtype, str(array.dtype)))


def fits(array: Array, type: Type) -> bool:
    return array.dtype == dtype_of(type) and (
        array.shape == type.shape
        or (
            array.ndim == type.rank
            and all(wanted in (found, DYNAMIC) for found, wanted in zip(array.shape, type.shape, strict=True))
        )
    )


@cache
def kind_of(dtype: DType) -> str:
    """`b`, `i`, `u`, `f` or `c`, like `dtype.kind`, which says `V` for most types of ml_dtypes."""
    return "f" if dtype.name == "bfloat16" else dtype.name[0]


@cache
def width_of(dtype: DType) -> int:
    """The bits in an element, which may be fewer than those that store it."""
    return Type(_ELEMENTS[dtype]).element_bits


def float_info(dtype: DType) -> Any:
    """As `numpy.finfo`, for every float type."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def integer_range(dtype: DType) -> range:
    count = 1 << width_of(dtype)
    return range(-count // 2, count // 2) if kind_of(dtype) == "i" else range(count)


def bits_of(array: Array) -> Array:
    """The bit patterns of real elements, as unsigned integers."""
    bits = np.asarray(array).view(f"u{array.dtype.itemsize}")
    width = width_of(array.dtype)
    return np.asarray(bits & (1 << width) - 1) if width < 8 else bits


def from_bits(bits: Array, dtype: DType) -> Array:
    """The real elements whose patterns are the low bits of the integers `bits`."""
    width = width_of(dtype)
    stored = np.asarray(bits).astype(f"u{dtype.itemsize}", copy=False)
    return np.asarray(stored & (1 << width) - 1 if width < 8 else stored).view(dtype)


def part_dtype(dtype: DType) -> DType:
    """The dtype of the real and imaginary parts."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def array_of(literal: Literal, resources: Sequence[str] = ()) -> Array:
    """The value of `literal`. A `dense_resource` is looked up in `resources`, a module's metadata."""
    dtype, type = dtype_of(literal.type), literal.type
    elements = literal.elements()
    try:
        if elements is None:
            flat = _unpacked(_raw_bytes(literal, resources), dtype, type.size)
        else:
            flat = _parsed(elements, dtype)
        return np.full(type.shape, flat[0], dtype) if flat.size == 1 else flat.reshape(type.shape)
    except (ValueError, OverflowError):
        raise Error(f"this constant does not hold the elements of a {type}") from None


def literal_of(array: Array, type: Type) -> Literal:
    """The literal of `type` that `array_of` reads back as `array`. It is a splat where it can be."""
    flat = np.ascontiguousarray(array, dtype_of(type)).reshape(-1)
    parts = flat.view(part_dtype(flat.dtype))
    patterns = bits_of(parts).reshape(flat.size, 2 if flat.dtype.kind == "c" else 1)
    if (patterns == patterns[:1]).all():
        flat = flat[:1]
    # Versions of MLIR differ in how they pack elements of less than a byte.
    elif flat.size > _MAX_LISTED and width_of(flat.dtype) >= 8:
        return Literal(f'dense<"0x{flat.tobytes().hex().upper()}">', type)
    return Literal.of_elements(_spelled(flat), type)


def _raw_bytes(literal: Literal, resources: Sequence[str]) -> bytes:
    if literal.text.startswith("dense<"):
        return literal.raw_bytes() or b""
    key = literal.text.removeprefix("dense_resource<").removesuffix(">").strip(' "')
    for section in resources:
        # A blob starts with four bytes that state its alignment.
        if blob := re.search(rf'(?<![\w$.]){re.escape(key)}"?\s*:\s*"0x\w{{8}}(\w*)"', section):
            return bytes.fromhex(blob[1])
    raise Error(f"the data of the resource '{key}' is not in this file")


def _unpacked(raw: bytes, dtype: DType, size: int) -> Array:
    stored = np.frombuffer(raw, np.uint8).copy()
    if dtype.kind == "b" and len(raw) == (size + 7) // 8:
        return np.unpackbits(stored, count=size, bitorder="little").astype(dtype)
    return from_bits(stored, dtype) if width_of(dtype) < 8 else stored.view(dtype)


def _parsed(elements: Sequence[str], dtype: DType) -> Array:
    if dtype.kind == "c":
        pairs = (element.strip("()").split(",") for element in elements)
        parts = [part.strip() for real, imaginary in pairs for part in (real, imaginary)]
        return _parsed(parts, part_dtype(dtype)).view(dtype)
    if kind_of(dtype) != "f":
        return _patterns(elements, dtype)
    is_pattern = np.array(["x" in element for element in elements], bool)
    # MLIR too reads a decimal as an f64 first.
    decimals = np.array([0.0 if "x" in element else float(element) for element in elements])
    if dtype.name == "float8_e8m0fnu":
        # It has no zero, and MLIR reads what would round to one as its least element.
        decimals[np.abs(decimals) <= 2.0**-128] = 2.0**-127
    values = rounded(decimals, dtype)
    values[is_pattern] = _patterns([element for element in elements if "x" in element], dtype)
    return values


def _patterns(elements: Sequence[str], dtype: DType) -> Array:
    limit = 1 << width_of(dtype)
    numbers = [
        int(element == "true") if element in ("true", "false") else int(element, 16 if "x" in element else 10)
        for element in elements
    ]
    if not all(-limit // 2 <= number < limit for number in numbers):
        raise ValueError(elements)
    return from_bits(np.array([number % limit for number in numbers], np.uint64), dtype)


def rounded(array: Array, dtype: DType) -> Array:
    """Floats, rounded once to the nearest of `dtype`."""
    with np.errstate(all="ignore"):
        if array.dtype == np.float64 and dtype.itemsize < 4:
            # ml_dtypes passes through f32. Rounding that step to odd keeps it from making a tie.
            single = array.astype(np.float32)
            toward_zero = single.view(np.uint32) - (np.abs(single) > np.abs(array))
            array = np.asarray(toward_zero | (single != array), np.uint32).view(np.float32)
        return array.astype(dtype, copy=False)


def _spelled(flat: Array) -> list[str]:
    kind = kind_of(flat.dtype)
    if kind == "c":
        parts = _spelled(flat.view(part_dtype(flat.dtype)))
        return [f"({real},{imaginary})" for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
    if kind != "f":
        return [str(element).lower() for element in flat.tolist()]
    with np.errstate(invalid="ignore"):
        values = flat.astype(np.float64).tolist()
    return [
        _decimal(value, flat.dtype) if np.isfinite(value) else f"0x{bits:0{2 * flat.itemsize}X}"
        for value, bits in zip(values, bits_of(flat).tolist(), strict=True)
    ]


def _decimal(value: float, dtype: DType) -> str:
    """MLIR's six decimals, or as many more as it takes to read `value` back."""
    texts = (f"{value:.{digits}e}" for digits in range(6, 17))
    return next(text for text in texts if float(rounded(np.array(float(text)), dtype)) == value)
