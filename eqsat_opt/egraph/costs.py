"""The cost model: what an op costs, from the bytes that it moves and the arithmetic that it does."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.nests import NESTS, Nest
from eqsat_opt.ir.operations import Block
from eqsat_opt.ir.types import DYNAMIC, Type

# In bytes. It is high enough that an op is not computed twice to save a few transposes of its result.
FLOP = 32
# What extraction takes a dynamic extent to be. For a formula, an extent may also be a sympy symbol.
ASSUMED_EXTENT = 64
# Added to the cost of a forbidden op, so that extraction first takes as few of those as it can.
FORBIDDEN = 1 << 128
# A larger constant costs more than a transpose of it, so that no second copy is written out.
_SMALL_CONSTANT = 256
# A reshape moves nothing, whatever its size. It costs more than a splat and less than any transpose.
_RESHAPE = 2

_FLOPS_PER_ELEMENT = {
    name: flops
    for flops, names in {
        0: """bitcast bitcast_convert broadcast broadcast_in_dim collapse_shape concatenate copy
            dynamic_slice dynamic_update_slice expand_shape fill gather identity iota pad reshape reverse
            slice transpose""",
        2: "mul mulf muli multiply square",
        8: """cbrt ceildivsi ceildivui div divf divide divsi divui floordivsi int_div intdiv reciprocal
            remainder remf remsi remui rsqrt sqrt""",
        16: """acos acosh asin asinh atan atan2 atanh cos cosh cosine erf erfc exp exp2 expm1 exponential
            exponential_minus_one log log10 log1p log2 log_plus_one logistic sigmoid sin sine sinh tan
            tanh""",
        32: "bessel_i1e digamma erf_inv fpowi ipowi lgamma polygamma pow power powf zeta",
    }.items()
    for name in names.split()
}
_READS_ONLY_ITS_RESULT = ("slice", "dynamic_slice", "gather")
FREE = ("tensor.empty", "linalg.index")


@lru_cache(maxsize=4096)
def size_of(type: Type) -> int:
    return math.prod(_extents(type))


@lru_cache(maxsize=4096)
def bytes_of(type: Type) -> int:
    return size_of(type) * max(1, type.element_bits // 8) if type.is_modelled else 1


def _extents(type: Type) -> list[int]:
    """An extent of 0 counts as 1, so that an empty tensor's ops still rank as the others' do."""
    return [ASSUMED_EXTENT if extent == DYNAMIC else extent or 1 for extent in type.shape]


def _size_along(type: Type, dims: Collection[int]) -> int:
    return math.prod(extent for dim, extent in enumerate(_extents(type)) if dim in dims)


def constant_cost(type: Type, is_splat: bool) -> int:
    return 1 if is_splat or size_of(type) <= _SMALL_CONSTANT else 3 * bytes_of(type)


def call_cost(
    name: str, attributes: Mapping[str, Any], operands: Sequence[Type], results: Sequence[Type]
) -> int:
    """The cost of any op but a constant or a generic."""
    dialect, _, kind = name.partition(".")
    if name == "tensor.dim":
        return 1
    if kind == "reshape":
        return _RESHAPE
    if name in NESTS:
        return 1 + sum(map(bytes_of, (*operands, *results))) + FLOP * _nest_flops(NESTS[name], operands)
    if dialect == "linalg":
        operands = operands[: (FORMS[name].operand_count or 1) - 1 if name in FORMS else None]
    read = results if kind in _READS_ONLY_ITS_RESULT else operands
    indices = operands[1:] if kind == "gather" else ()
    moved = sum(map(bytes_of, (*read, *indices, *results)))
    is_transpose_in_disguise = kind == "broadcast_in_dim" and Counter(operands[0].shape) == Counter(
        results[0].shape
    )
    return 1 + is_transpose_in_disguise + moved + FLOP * _flops(kind, attributes, operands, results)


def _flops(
    kind: str, attributes: Mapping[str, Any], operands: Sequence[Type], results: Sequence[Type]
) -> int:
    size = size_of(results[0])
    if "lhs_contracting_dimensions" in attributes:
        return 2 * size * _size_along(operands[0], attributes["lhs_contracting_dimensions"])
    if "kernel_output_feature_dimension" in attributes:
        features = attributes["kernel_output_feature_dimension"]
        return (
            2 * size * _size_along(operands[1], [dim for dim in range(operands[1].rank) if dim != features])
        )
    if kind in ("dot", "matmul") and operands:
        return 2 * size * _size_along(operands[0], [operands[0].rank - 1])
    if kind == "reduce" and operands:
        return size_of(operands[0])
    return size * math.prod(attributes.get("window_dimensions", ())) * _FLOPS_PER_ELEMENT.get(kind, 1)


def _nest_flops(nest: Nest, operands: Sequence[Type]) -> int:
    """A capital stands for a position in the input, which is no loop."""
    loops = {
        letter: extent
        for letters, type in zip((nest.lhs, nest.rhs, nest.output), operands, strict=False)
        for letter, extent in zip(letters, _extents(type), strict=False)
        if letter.islower()
    }
    return (1 + nest.multiplies) * math.prod(loops.values())


def body_flops(body: Block) -> int:
    """For one point of a generic."""
    return sum(
        _FLOPS_PER_ELEMENT.get(op.name.partition(".")[2], 1)
        for op in body.operations[:-1]
        if op.operands and op.name not in FREE
    )


def generic_cost(operands: Sequence[tuple[Type, Sequence[int | None]]], flops: int) -> int:
    """Each operand comes with the loop that indexes each of its dimensions, if one does."""
    loops = {
        loop: extent
        for type, dims in operands
        for loop, extent in zip(dims, _extents(type), strict=False)
        if loop is not None
    }
    return 1 + sum(bytes_of(type) for type, _ in operands) + FLOP * flops * math.prod(loops.values())


def finite_costs(costs: Sequence[int]) -> list[int]:
    """For a solver that works in floats: a forbidden op costs only just more than all the others together."""
    penalty = 1 + sum(cost % FORBIDDEN for cost in costs)
    return [cost % FORBIDDEN + penalty * (cost >= FORBIDDEN) for cost in costs]
