"""Steps that write the StableHLO ops that move elements, and their dynamic forms."""

import math

import numpy as np

from tests.fuzzing.drafts import is_static, require
from tests.tensors import Bounded, Dynamic, array, dense, kind, without

# ---- Views, which make an operand of a given shape


def transposed_view(d, shape, element):
    dims = d.shuffled(range(len(shape)))
    return d.operand([shape[dim] for dim in dims], element).transpose(*np.argsort(dims).tolist())


def reshaped_view(d, shape, element):
    require(is_static(shape))
    return d.operand(d.refactored(shape), element).reshape(*shape)


def broadcast_view(d, shape, element):
    require(is_static(shape))
    dims = d.habit([(), (0,), (0,), (1,), (0, 1), (1, 0), (2, 0), (1, 2)])
    require(max(dims, default=-1) < len(shape))
    return d.operand([shape[dim] if d.chance(0.85) else 1 for dim in dims], element).broadcast(dims, shape)


def iota_view(d, shape, element):
    require(is_static(shape) and kind(element) != "b")
    return d.generic(
        "stablehlo.iota", [], [(shape, element)], f"iota_dimension = {d.pick(range(len(shape)))} : i64"
    )


VIEWS = transposed_view, reshaped_view, broadcast_view, broadcast_view, iota_view

# ---- Layouts


def transposed(d, x):
    return x.transpose(*d.shuffled(range(x.rank)))


def reshaped(d, x):
    back = [y.shape for y in x.operands if math.prod(y.shape) == math.prod(x.shape)] * d.chance(0.3)
    return x.reshape(*map(int, d.pick(back) if back else d.refactored(x.shape)))


def _grown(d, x):
    shape = d.extents(x.rank + d.rng.randrange(2))
    dims = d.shuffled(range(len(shape)))[: x.rank]
    dims = sorted(dims) if d.chance(0.7) else dims
    for dim, extent in zip(dims, x.shape, strict=True):
        shape[dim] = shape[dim] if extent == 1 else extent
    return dims, [*map(int, shape)]


def spread(d, x):
    if d.chance(0.85):
        return x.broadcast(*_grown(d, x))
    sizes = [*map(int, d.extents(d.rng.randrange(3)))]
    return x.emit("broadcast", [x], f"broadcast_sizes = {array(sizes)}", [*sizes, *x.shape])


def renewed(d, x):
    """Starts again from a constant or a view, so that the next steps have one to work on."""
    return d.constant(x.shape, x.element) if d.chance(0.6) else d.pick(VIEWS)(d, x.shape, x.element)


# ---- Parts


def _range(d, extent):
    if d.chance(0.35) or not extent:
        return slice(None)
    start = d.rng.randrange(extent // 2 + 1)
    return slice(start, d.rng.randint(start + d.chance(0.95), extent), d.pick([1, 1, 1, 2, 3, 4]))


def _edge(d, extent):
    gap = d.pick([0, 0, 0, 1, 2, 3])
    span = extent + max(extent - 1, 0) * gap
    low = d.rng.randint(-min(span, 2), 3)
    return (low, d.rng.randint(-min(span + min(low, 0), 2), 3), gap) if d.chance(0.6) else (0, 0, 0)


def _filler(d, x):
    return d.operand((), x.element, near=[*x.operands[1:2]] * 2)


def sliced(d, x):
    return x[tuple(_range(d, extent) for extent in x.shape)]


def padded(d, x):
    return x.pad(_filler(d, x), *(_edge(d, extent) for extent in x.shape))


def flipped(d, x):
    return (
        x.reverse(*d.habit([(0,), (0,), (1,), (0, 1), (2, 0), ()]))
        if x.rank > 2
        else x.reverse(*d.some_dims(x))
    )


def joined(d, x):
    dim = d.habit(range(x.rank))

    def piece():
        resized = [*x.shape[:dim], d.pick([0, *d.sizes]), *x.shape[dim + 1 :]]
        return d.partner(x) if d.chance(0.5) else d.operand(resized, x.element)

    first, *others = d.shuffled([x, *(piece() for _ in range(d.pick([0, 1, 1, 1, 2, 3])))])
    return first.join(*others, dim=dim)


def rejoined(d, x):
    """Neighbouring slices, or nearly so."""
    dim = d.dim(x)
    cut, stride = d.rng.randint(0, x.shape[dim]), d.pick([1, 1, 2])
    parts = slice(0, cut, stride), slice(min(x.shape[dim], cut + d.rng.randrange(2)), None, stride)
    first, second = (x[tuple(part if at == dim else slice(None) for at in range(x.rank))] for part in parts)
    return first.join(second, dim=dim)


def _starts(d, x):
    """Often those of the op before."""
    earlier = [y for y in x.operands if y.type == "tensor<i32>"][-x.rank :]
    if x.rank and len(earlier) == x.rank and d.chance(0.6):
        return earlier
    return [d.operand((), "i32") if d.chance(0.4) else d.rng.randint(-1, 4) for _ in x.shape]


def _box(d, x):
    earlier = [y.shape for y in x.operands[1:2] if y.rank == x.rank and all(np.less_equal(y.shape, x.shape))]
    if earlier and d.chance(0.6):
        return [*map(int, earlier[0])]
    return [d.rng.randint(min(n, d.chance(0.95)), n) for n in x.shape]


def read(d, x):
    return x.read(_starts(d, x), _box(d, x))


def written(d, x):
    starts = [x.scalar(start, "i32") for start in _starts(d, x)]
    if d.chance(0.3):
        return d.operand([n + d.rng.randrange(3) for n in x.shape], x.element).write(x, starts)
    return x.write(x.read(starts, _box(d, x)) if d.chance(0.2) else d.operand(_box(d, x), x.element), starts)


def _indexing(d, x):
    """Indices into x, the sizes of a slice, the dimensions that it keeps and drops, and the indexed ones."""
    indexed = d.some_dims(x)
    require(indexed and 0 not in x.shape)
    sizes = [d.pick([1, d.rng.randint(1, n)]) for n in x.shape]
    dropped = [dim for dim in sorted(indexed) if sizes[dim] == 1 and d.chance(0.7)]
    batch = [*map(int, d.extents(d.pick([0, 0, 1, 2])))]
    kept = without(sizes, dropped)
    window = sorted(d.shuffled(range(len(batch) + len(kept)))[: len(kept)])
    rest = iter(batch), iter(kept)
    shape = [next(rest[dim in window]) for dim in range(len(batch) + len(kept))]
    return d.operand([*batch, len(indexed)], d.pick("i32 i64 ui8")), sizes, window, dropped, indexed, shape


def gathered(d, x):
    indices, sizes, window, dropped, indexed, shape = _indexing(d, x)
    numbers = f"offset_dims = {window}, collapsed_slice_dims = {dropped}, start_index_map = {indexed}"
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = {indices.rank - 1}>"
    if d.chance(0.15):
        return x.emit("dynamic_gather", [x, indices, _listed(d, sizes)], attributes, shape)
    return x.emit("gather", [x, indices], f"{attributes}, slice_sizes = {array(sizes)}", shape)


def scattered(d, x):
    """The order of updates is open, so the body commutes. XLA drops a whole window that is partly outside."""
    indices, sizes, window, dropped, indexed, shape = _indexing(d, x)
    require(all(sizes[dim] == 1 for dim in indexed) and kind(x.element) != "c")
    numbers = f"update_window_dims = {window}, inserted_window_dims = {dropped}, scatter_dims_to_operand_dims = {indexed}"
    attributes = (
        f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}, index_vector_dim = {indices.rank - 1}>"
    )
    return x.emit(
        "scatter",
        [x, indices, d.operand(shape, x.element)],
        attributes,
        region=x.body(d.habit("add maximum")),
    )


def index_selected(d, x):
    dim = d.dim(x)
    picks = x.constant([d.pick(range(x.shape[dim])) for _ in range(2)], "i32")
    shape = [*x.shape[:dim], 2, *x.shape[dim + 1 :]]
    return x.emit("torch_index_select", [x, picks], f"dim = {dim} : i64, batch_dims = 0 : i64", shape)


# ---- Extents as operands


def _listed(d, numbers):
    """A list of integers, which the rules can sometimes not see through."""
    numbers = tuple(map(int, numbers))
    if (earlier := d.lists.get(numbers)) in d.values and d.chance(0.7):
        return earlier
    listed = d.constant([len(numbers)], "i64", literal=dense(numbers, "i64"))
    d.lists[numbers] = listed.op("optimization_barrier") if d.chance(0.3) else listed
    return d.lists[numbers]


def _loosened(d, shape):
    return [Dynamic(n) if d.chance(0.3) else int(n) for n in shape]


def dynamically_shaped(d, x):
    require(x.rank)
    match d.habit("reshape same broadcast stay iota pad slice"):
        case "reshape" | "same" as how:
            shape = x.shape if how == "same" else _loosened(d, d.refactored(x.shape))
            return x.emit("dynamic_reshape", [x, _listed(d, shape)], shape=shape)
        case "broadcast" | "stay" as how:
            dims, shape = _grown(d, x) if how == "broadcast" else (range(x.rank), x.shape)
            attributes = f"broadcast_dimensions = {array(dims)}"
            attributes += f", known_nonexpanding_dimensions = {array(dims)}" * (
                how == "stay" and d.chance(0.5)
            )
            shape = _loosened(d, shape) if how == "broadcast" else shape
            return x.emit("dynamic_broadcast_in_dim", [x, _listed(d, shape)], attributes, shape)
        case "iota":
            require(kind(x.element) != "b")
            return x.emit(
                "dynamic_iota",
                [_listed(d, x.shape)],
                f"iota_dimension = {d.dim(x)} : i64",
                _loosened(d, x.shape),
            )
        case "pad":
            edges = [_edge(d, extent) for extent in x.shape]
            shape = [a + n + max(n - 1, 0) * gap + b for n, (a, b, gap) in zip(x.shape, edges, strict=True)]
            lists = [_listed(d, numbers) for numbers in zip(*edges, strict=True)]
            return x.emit("dynamic_pad", [x, _filler(d, x), *lists], shape=_loosened(d, shape))
    ranges = [_range(d, extent).indices(extent) for extent in x.shape]
    lists = [_listed(d, numbers) for numbers in zip(*ranges, strict=True)]
    return x.emit(
        "real_dynamic_slice", [x, *lists], shape=_loosened(d, [len(range(*ends)) for ends in ranges])
    )


def measured(d, x):
    dim = d.dim(x)
    if x.shape[dim] == Bounded.bound or d.chance(0.6):
        size = x.emit("get_dimension_size", [x], f"dimension = {dim} : i64", (), "i32")
        return size if d.chance(0.3) else x + size.to(x.element).broadcast([], map(int, x.shape))
    size = d.rng.randint(0, Bounded.bound)
    shape = [*map(int, x.shape)]
    whole = d.operand([*shape[:dim], Bounded.bound, *shape[dim + 1 :]], x.element)
    shape[dim] = Bounded(size)
    return x.emit("set_dimension_size", [whole, x.constant(size, "i32")], f"dimension = {dim} : i64", shape)


def weighted(d, x):
    """Part of a constant that is large enough to be set aside while the text is worked on."""
    require(x.element in ("f32", "i32") and d.chance(0.3))
    numbers = np.random.default_rng(d.rng.randrange(2)).integers(-(10**6), 10**6, (96, 96))
    raw = f'dense<"0x{numbers.astype(x.element.replace("f", "float").replace("i", "int")).tobytes().hex()}">'
    weights = d.constant(
        numbers.shape, x.element, literal=raw if d.chance(0.7) else dense(numbers, x.element)
    )
    weights = weights.transpose(1, 0) if d.chance(0.7) else weights
    return weights.read([d.argument(element="i32"), 5], [3, 4])
