"""The linalg dialect, on tensors."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, kind_of
from eqsat_opt.backend.interpreter.contractions import matmul
from eqsat_opt.backend.interpreter.conversion import as_signed, convert
from eqsat_opt.backend.interpreter.hlo_elementwise import FUNCTIONS
from eqsat_opt.backend.interpreter.layout import aligned, broadcast_in_dim, others
from eqsat_opt.backend.interpreter.reductions import folded, stacked
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported, named
from eqsat_opt.backend.interpreter.tensor import checked
from eqsat_opt.backend.loops import loop_extents
from eqsat_opt.ir.affine import AffineMap, Dim, evaluate
from eqsat_opt.ir.operations import Block, Operation

# The key under which the environment holds the indices of the innermost `linalg.generic`.
_INDICES = "linalg.index"

# How a reduction may combine its terms without a loop in Python: in order, or in any order.
_ACCUMULATORS: dict[str, np.ufunc] = {"arith.addf": np.add, "arith.mulf": np.multiply}
_ASSOCIATIVE = (
    """addi andi maxf maximumf maxnumf maxsi maxui minf minimumf minnumf minsi minui muli ori xori"""
)
_MAX_TERMS = 1 << 25


def _window(x: Array, map: AffineMap, indices: Sequence[Array]) -> tuple[Array, tuple[Any, ...]]:
    """A view of `x` and a subscript of it, which select the elements at the loops' `indices`."""
    positions = map.positions
    if positions is None or len(set(positions)) < len(positions):
        # With a dimension for each loop, as the other windows have, even where every index is a scalar.
        places = [np.array(evaluate(result, indices), ndmin=len(indices)) for result in map.results]
        return x, checked(places, x)
    ranges = [
        slice(index.item(), index.item() + 1) if dim in positions and index.ndim == 0 else slice(None)
        for dim, index in enumerate(indices)
    ]
    return aligned(x, positions, len(indices)), (*ranges, ...)


def _run_at(site: Site, body: Block, operands: Sequence[Array], indices: Sequence[Array]) -> list[Array]:
    """What `body` yields at `indices`, each of which is one index or a whole loop's."""
    in_lanes = site.machine.is_lanewise(site.op.body)
    windows = (_window(x, map, indices) for x, map in zip(operands, site["indexing_maps"], strict=True))
    elements = [np.asarray(view[subscript]) for view, subscript in windows]
    arguments = elements if in_lanes else [element.reshape(()) for element in elements]
    outer_indices, site.environment[_INDICES] = site.environment.get(_INDICES), indices
    results = site.machine.run_block(body, arguments, site.environment, in_lanes)
    site.environment[_INDICES] = outer_indices
    return results


def _combiner(body: Block) -> Operation | None:
    """The op by which a body ends with `yield combine(output, term)`, if nothing else reads the output."""
    *rest, last = body.operations
    readers = [op for op in body.operations for operand in op.operands if operand is body.arguments[-1]]
    if not rest or readers != rest[-1:] or last.operands != rest[-1].results:
        return None
    name = rest[-1].name
    return rest[-1] if name in _ACCUMULATORS or name.removeprefix("arith.") in _ASSOCIATIVE.split() else None


def _combined(site: Site, combiner: Operation, total: Array, terms: Array) -> Array:
    if combiner.name in _ACCUMULATORS:
        return _ACCUMULATORS[combiner.name].accumulate(np.concatenate([total[np.newaxis], terms]))[-1, ...]
    return folded(lambda *pair: site.machine.apply(combiner, pair, {}, in_lanes=True), [total], [terms])[0]


def _generic(site: Site, *operands: Array) -> list[Array]:
    """Loops that index every output run at once. The others keep their order, so sums round as written."""
    body, input_count = site.op.body, site["operandSegmentSizes"][0]
    extents = loop_extents(site["indexing_maps"], [operand.shape for operand in operands])
    output_maps = site["indexing_maps"][input_count:]
    outputs = [np.array(operand) for operand in operands[input_count:]]
    if 0 in extents:
        return outputs
    operands, in_lanes = (*operands[:input_count], *outputs), site.machine.is_lanewise(body)
    loops = [aligned(np.arange(extent), [dim], len(extents)) for dim, extent in enumerate(extents)]
    ordered = [
        dim
        for dim in range(len(extents))
        if not (in_lanes and all(Dim(dim) in map.results for map in output_maps))
    ]
    is_projection = all(
        map.positions is not None and len(map.results) + len(ordered) == len(extents) for map in output_maps
    )
    if (
        in_lanes
        and ordered
        and is_projection
        and math.prod(extents) <= _MAX_TERMS
        and (combiner := _combiner(body))
    ):
        *rest, _, last = body.operations
        term = [operand for operand in combiner.operands if operand is not body.arguments[-1]]
        (terms,) = _run_at(
            site, Block([*rest, replace(last, operands=term)], body.arguments), operands, loops
        )
        total = _window(outputs[0], output_maps[0], loops)[0].squeeze(tuple(ordered))
        total[...] = _combined(site, combiner, total, stacked(np.broadcast_to(terms, extents), ordered))
        return outputs
    steps = [
        [np.asarray(index) for index in loop.flat] if dim in ordered else [loop]
        for dim, loop in enumerate(loops)
    ]
    for indices in itertools.product(*steps):
        results = _run_at(site, body, operands, indices)
        # One result may be a view of the output that another overwrites.
        results = [np.array(result) for result in results] if len(results) > 1 else results
        for output, output_map, result in zip(outputs, output_maps, results, strict=True):
            view, subscript = _window(output, output_map, indices)
            view[subscript] = result
    return outputs


def _cast(x: Array, like: Array) -> Array:
    """Named ops read integers as signed when they change an element type, and truncate into `i1`."""
    if kind_of(x.dtype) in "bi":
        x = as_signed(x) & 1 if like.dtype == bool else as_signed(x)
    return convert(np.asarray(x), like.dtype)


def _matmul(site: Site, lhs: Array, rhs: Array, init: Array) -> Any:
    if site["indexing_maps"]:
        raise Unsupported("its indexing maps are not understood")
    return FUNCTIONS["add"](init, matmul(site, _cast(lhs, init), _cast(rhs, init)))


def _elementwise(function: str) -> Meaning:
    return lambda _, *operands: FUNCTIONS[function](*operands[:-1])


_ELEMENTWISE = {name: name for name in "abs add ceil floor log rsqrt sqrt tanh".split()} | {  # noqa: SIM905
    "div": "divide",
    "exp": "exponential",
    "max": "maximum",
    "min": "minimum",
    "mul": "multiply",
    "negf": "negate",
    "powf": "power",
    "sub": "subtract",
}

LANEWISE: dict[str, Meaning] = {"linalg.index": lambda site: site.environment[_INDICES][site["dim"]]}

MEANINGS: dict[str, Meaning] = named(
    "linalg",
    {
        **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
        "broadcast": lambda site, x, init: broadcast_in_dim(
            x, others(site["dimensions"], init.ndim), init.shape
        ),
        "copy fill": lambda _, x, init: np.broadcast_to(_cast(x, init), init.shape),
        "generic": _generic,
        "matmul": _matmul,
        "transpose": lambda site, x, _: x.transpose(site["permutation"]),
    },
)
