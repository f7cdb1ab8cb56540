"""The linalg dialect. An op computes new arrays, and on memrefs then stores them in its outputs."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, from_bits, kind_of
from eqsat_opt.backend.interpreter import arithmetic, special
from eqsat_opt.backend.interpreter.contractions import matmul, merged
from eqsat_opt.backend.interpreter.conversion import (
    Function,
    as_signed,
    convert,
    doubled,
    precisely,
    signedly,
    unsignedly,
)
from eqsat_opt.backend.interpreter.hlo_elementwise import FUNCTIONS
from eqsat_opt.backend.interpreter.layout import aligned, broadcast_in_dim, others, view
from eqsat_opt.backend.interpreter.reductions import folded, stacked
from eqsat_opt.backend.interpreter.site import Meaning, Site, named
from eqsat_opt.backend.interpreter.tensor import checked
from eqsat_opt.backend.loops import loop_extents
from eqsat_opt.dialects.linalg import SEGMENTS, input_count
from eqsat_opt.dialects.nests import NESTS, indexing_maps
from eqsat_opt.ir.affine import AffineMap, Dim, evaluate
from eqsat_opt.ir.operations import Block, Operation, Region, Value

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
        slice(index.flat[0], index.flat[0] + index.size) if dim in positions else slice(None)
        for dim, index in enumerate(indices)
    ]
    return aligned(x, positions, len(indices)), (*ranges, ...)


def _run_at(site: Site, body: Block, operands: Sequence[Array], indices: Sequence[Array]) -> list[Array]:
    """What `body` yields at `indices`, each of which is one index or a run of them."""
    in_lanes = site.machine.is_lanewise(site.op.body)
    windows = (_window(x, map, indices) for x, map in zip(operands, site["indexing_maps"], strict=True))
    elements = [np.asarray(x[subscript]) for x, subscript in windows]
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


def _scan_ahead(site: Site, operands: Sequence[Array], loops: list[Array], dim: int) -> None:
    """Runs the one reduction loop. A search seldom changes its outputs, so steps are tried many at a time.

    They all see the same outputs, and are right up to the first that changes one.
    """
    count, maps = input_count(site.op), site["indexing_maps"]
    totals = [_window(x, map, loops)[0] for x, map in zip(operands[count:], maps[count:], strict=True)]
    start, length = 0, 1
    while start < loops[dim].size:
        steps = view(loops[dim], [*[slice(None)] * dim, slice(start, start + length)])
        indices = [*loops[:dim], steps, *loops[dim + 1 :]]
        shape = np.broadcast_shapes(*(index.shape for index in indices))
        results = [np.broadcast_to(x, shape) for x in _run_at(site, site.op.body, operands, indices)]
        last = 0
        if steps.size > 1:
            differs = [bits_of(new) != bits_of(old) for new, old in zip(results, totals, strict=True)]
            changes = np.any(differs, (0, *(1 + other for other in others([dim], len(loops)))))
            last = int(changes.argmax()) if changes.any() else steps.size - 1
        for total, result in zip(totals, [x.take([last], dim) for x in results], strict=True):
            total[...] = result
        is_real = all(total.dtype.kind != "c" for total in totals)
        start, length = start + last + 1, 2 * (last + 1) if is_real else 1


def _generic(site: Site, *operands: Array) -> list[Array]:
    """Loops that index every output run at once. The others keep their order, so sums round as written."""
    body, count = site.op.body, input_count(site.op)
    extents = loop_extents(site["indexing_maps"], [operand.shape for operand in operands])
    output_maps = site["indexing_maps"][count:]
    outputs = [np.array(operand) for operand in operands[count:]]
    if 0 in extents:
        return outputs
    operands, in_lanes = (*operands[:count], *outputs), site.machine.is_lanewise(body)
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
    if in_lanes and is_projection and len(ordered) == 1:
        _scan_ahead(site, operands, loops, ordered[0])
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
            x, subscript = _window(output, output_map, indices)
            x[subscript] = result
    return outputs


def _cast(x: Array, like: Array) -> Array:
    """Named ops read integers as signed when they change an element type, and truncate into `i1`."""
    if kind_of(x.dtype) in "bi":
        x = as_signed(x) & 1 if like.dtype == bool else as_signed(x)
    return convert(np.asarray(x), like.dtype)


def _cast_unsigned(x: Array, like: Array) -> Array:
    if "f" not in (kind_of(x.dtype), kind_of(like.dtype)):
        return from_bits(bits_of(x), like.dtype)
    if kind_of(like.dtype) != "f":
        return from_bits(convert(x, np.dtype(np.uint64)), like.dtype)
    return convert(x if kind_of(x.dtype) == "f" else bits_of(x), like.dtype)


def _extreme(name: str, reading: Callable[[Function], Function]) -> Function:
    """Integers are signless, so a true `i1` is less than a false one unless it is read as unsigned."""
    return lambda x, y: (FUNCTIONS[name] if kind_of(x.dtype) == "f" else reading(getattr(np, name)))(x, y)


def _as_generic(
    site: Site, body: Block, maps: Sequence[Sequence[int]], operands: Sequence[Array]
) -> list[Array]:
    """`maps` has the loop of each dimension of each operand."""
    loop_count, count = max(map(len, maps)), input_count(site.op)
    attributes = {
        "indexing_maps": [AffineMap(loop_count, 0, tuple(map(Dim, dims))) for dims in maps],
        SEGMENTS.name: (count, len(operands) - count),
    }
    op = Operation("linalg.generic", [], [], site.op.location, attributes, [Region([body])])
    return _generic(Site(op, site.machine, site.environment), *operands)


def _map(site: Site, *operands: Array) -> list[Array]:
    """Before LLVM 22, the body has no argument for the destination."""
    body = site.op.body
    if len(body.arguments) < len(operands):
        body = Block(body.operations, [*body.arguments, Value()])
    return _as_generic(site, body, [range(operand.ndim) for operand in operands], operands)


def _reduce(site: Site, *operands: Array) -> list[Array]:
    count, rank = len(operands) // 2, operands[0].ndim
    maps = [*[range(rank)] * count, *[others(site["dimensions"], rank)] * count]
    return _as_generic(site, site.op.body, maps, operands)


def _only(extents: Sequence[int], dims: Sequence[int]) -> list[int]:
    return [extent if dim in dims else 1 for dim, extent in enumerate(extents)]


def _without_repeats(x: Array, dims: Sequence[int]) -> Array:
    """`x` with an extent of 1 at each of `dims` along which it is a broadcast."""
    return view(x, [slice(1 if dim in dims and not stride else None) for dim, stride in enumerate(x.strides)])


def _nest(site: Site, lhs: Array, rhs: Array, init: Array) -> Array:
    """A named product, convolution or pooling, in the order of its loops unless it is large or exact."""
    nest, maps = NESTS[site.op.name], indexing_maps(site.op)
    extents = loop_extents(maps, [lhs.shape, rhs.shape, init.shape])
    if 0 in extents:
        return init
    loops = [aligned(np.arange(extent), [dim], len(extents)) for dim, extent in enumerate(extents)]
    cast = _cast_unsigned if nest.combine.endswith("unsigned") else _cast
    windows = (_window(cast(x, init), map, loops) for x, map in zip((lhs, rhs), maps, strict=False))
    lhs, rhs = (x[subscript] for x, subscript in windows)
    kept = maps[2].positions or ()
    summed = others(kept, len(extents))
    lhs, rhs = (_without_repeats(x, kept) for x in (lhs, rhs))
    work = math.prod(np.broadcast_shapes(lhs.shape, rhs.shape))
    keeps_order = kind_of(init.dtype) == "f" and work <= _MAX_TERMS and not site.machine.settings.wide_sums
    if keeps_order or not nest.multiplies:
        terms = np.asarray(FUNCTIONS["multiply"](lhs, rhs)) if nest.multiplies else lhs
        stack = stacked(np.broadcast_to(terms, np.maximum(terms.shape, _only(extents, summed))), summed)
        total = _without_repeats(aligned(init, kept, len(extents)).squeeze(tuple(summed)), range(init.ndim))
        for row in stack:
            total = np.asarray(_COMBINERS[nest.combine](total, row))
        return np.broadcast_to(total.transpose([sorted(kept).index(dim) for dim in kept]), init.shape)
    batch = [dim for dim in kept if lhs.shape[dim] == rhs.shape[dim]]
    rows = [dim for dim in kept if lhs.shape[dim] > rhs.shape[dim]]
    columns = [dim for dim in kept if lhs.shape[dim] < rhs.shape[dim]]

    def matrices(x: Array, *groups: list[int]) -> Array:
        dims = [dim for group in groups for dim in group]
        whole = np.broadcast_to(x, _only(extents, dims))
        return merged(whole, *groups[:-1], groups[-1] + others(dims, len(extents)))

    product = matmul(site, matrices(lhs, batch, rows, summed), matrices(rhs, batch, summed, columns))
    order = batch + rows + columns
    product = product.reshape([extents[dim] for dim in order]).transpose([order.index(dim) for dim in kept])
    return np.asarray(FUNCTIONS["add"](init, product))


def _softmax(site: Site, x: Array, _: Array) -> Array:
    powers = np.exp(doubled(x) - doubled(x).max(site["dimension"], keepdims=True, initial=-np.inf))
    return convert(powers / powers.sum(site["dimension"], keepdims=True), x.dtype)


def _storing(meaning: Meaning) -> Meaning:
    def stored(site: Site, *operands: Array) -> Any:
        results = meaning(site, *operands)
        if site.op.results:
            return results
        outputs = operands[input_count(site.op) :]
        for output, result in zip(outputs, results if isinstance(results, list) else [results], strict=True):
            output[...] = result
        return []

    return stored


def _elementwise(function: Function) -> Meaning:
    return lambda _, *operands: function(*operands[:-1])


_COMBINERS: dict[str, Function] = {
    "sum": FUNCTIONS["add"],
    "max": _extreme("maximum", signedly),
    "min": _extreme("minimum", signedly),
    "max_unsigned": _extreme("maximum", unsignedly),
    "min_unsigned": _extreme("minimum", unsignedly),
}

_ELEMENTWISE = {name: name for name in "abs add ceil floor log rsqrt sqrt tanh".split()} | {  # noqa: SIM905
    "div": "divide",
    "exp": "exponential",
    "mul": "multiply",
    "negf": "negate",
    "powf": "power",
    "round": "round_nearest_afz",
    "select": "select",
    "sub": "subtract",
}

LANEWISE: dict[str, Meaning] = {"linalg.index": lambda site: site.environment[_INDICES][site["dim"]]}

_ON_TENSORS: dict[str, Meaning] = dict.fromkeys(NESTS, _nest) | named(
    "linalg",
    {
        **{name: _elementwise(FUNCTIONS[function]) for name, function in _ELEMENTWISE.items()},
        "broadcast": lambda site, x, init: broadcast_in_dim(
            x, others(site["dimensions"], init.ndim), init.shape
        ),
        "copy fill": lambda _, x, init: np.broadcast_to(_cast(x, init), init.shape),
        "div_unsigned": _elementwise(unsignedly(arithmetic.divide)),
        "erf": _elementwise(special.erf),
        "generic": _generic,
        "map": _map,
        **{name: _elementwise(_COMBINERS[name]) for name in ("max", "min")},
        "reciprocal": _elementwise(precisely(np.reciprocal)),
        "reduce": _reduce,
        "softmax": _softmax,
        "square": _elementwise(lambda x: FUNCTIONS["multiply"](x, x)),
        "transpose": lambda site, x, _: x.transpose(site["permutation"]),
    },
)

MEANINGS: dict[str, Meaning] = {name: _storing(meaning) for name, meaning in _ON_TENSORS.items()}
