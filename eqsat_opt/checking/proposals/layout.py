"""The ops that move elements."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from eqsat_opt.checking.dice import Dice, Ints
from eqsat_opt.checking.drafts import Draft, Proposer
from eqsat_opt.ir.types import Type

type _Setter = Callable[[int, Callable[[], Ints]], Ints]
"""Fills a place of an op from proposals, as an attribute or as an operand that lists the numbers."""


def shape_of_rank(op: Draft, rank: int) -> Ints:
    """The wanted shape, cut or filled to a rank."""
    return (op.want.shape + op.dice.shape(rank))[:rank]


def places_of(dice: Dice, extents: Sequence[int], among: Sequence[int]) -> Ints:
    """Distinct places in `among`, at which it has the `extents` as far as that can be."""
    free = list(dice.order(len(among)))
    places = []
    for extent in extents:
        places.append(next((at for at in free if among[at] == extent), free[0]))
        free.remove(places[-1])
    return tuple(places)


def _first_then[T](first: T, others: Callable[[], T]) -> Callable[[], T]:
    pending = [first]
    return lambda: pending.pop() if pending else others()


def transpose(op: Draft, at: int = 1) -> Ints:
    dice, shape = op.dice, shape_of_rank(op, op.length(op.want.rank, at))
    order = op.known(at) or dice.order(len(shape))
    x = op.operand(0, [shape[order.index(dim)] for dim in range(len(shape))]).shape
    fitting = (
        order
        if len(x) != len(shape) or tuple(x[dim] for dim in order) == shape
        else places_of(dice, shape, x)
    )
    permutation: Ints = op.attribute(
        at, _first_then(fitting if len(x) == len(shape) else dice.order(len(x)), lambda: dice.order(len(x)))
    )
    return tuple(x[dim] for dim in permutation)


def _broadcast(op: Draft, dims_at: int = 1, shape_at: int = 2) -> Ints:
    dice, shape = op.dice, op.known(shape_at) or op.want.shape
    dims = op.known(dims_at) or dice.dims(len(shape), op.length(dice.count(len(shape)), dims_at))
    wanted = tuple(1 if dice.chance(0.2) else shape[dim] for dim in dims)
    x = op.operand(0, wanted).shape
    rank = max(len(shape), len(x))
    dims = op.attribute(
        dims_at,
        _first_then(
            dims if x == wanted else places_of(dice, x, shape_of_rank(op, rank)),
            lambda: dice.dims(rank, len(x)),
        ),
    )

    def grown(base: Ints) -> Ints:
        placed = {dim: extent for dim, extent in zip(dims, x, strict=True) if extent != 1}
        return tuple(placed.get(dim, extent) for dim, extent in enumerate(base))

    result: Ints = op.attribute(
        shape_at, _first_then(grown((shape + dice.shape(rank))[:rank]), lambda: grown(dice.shape(rank)))
    )
    return result


def refactored(dice: Dice, shape: Ints) -> Ints:
    """A shape with as many elements, mostly by splitting and merging neighbours."""
    if dice.chance(0.1):
        return dice.choice((shape, dice.shuffled(shape)))
    factors = [factor for extent in shape for factor in dice.shuffled(_factors(extent))]
    extents = [1] * dice.chance(0.15)
    for factor in dice.shuffled(factors) if dice.chance(0.15) else factors:
        extents += [factor * extents.pop() if extents and dice.chance(0.45) else factor]
        extents += [1] * dice.chance(0.1)
    return tuple(extents)


def _factors(number: int) -> list[int]:
    factor = next((factor for factor in range(2, number + 1) if number % factor == 0), None)
    return [factor, *_factors(number // factor)] if factor else [0] * (number == 0)


def _reshape(op: Draft, at: int = 1) -> Ints:
    shape = op.known(at) or op.want.shape
    x = op.operand(0, refactored(op.dice, shape)).shape
    others = partial(refactored, op.dice, x)
    result: Ints = op.attribute(
        at, _first_then(shape, others) if math.prod(x) == math.prod(shape) else others
    )
    return result


def _reverse(op: Draft) -> None:
    rank = op.operand(0, op.want.shape).rank
    op.attribute(1, lambda: op.dice.dims(rank))


def _leading_broadcast(op: Draft) -> None:
    sizes = op.attribute(1, lambda: op.want.shape[: op.dice.randint(0, op.want.rank)])
    op.operand(0, op.want.shape[len(sizes) :])


def _iota(op: Draft, at: int = 0) -> Ints:
    shape: Ints = op.attribute(at + 1, _first_then(op.want.shape, op.dice.shape))
    op.attribute(at, lambda: op.dice.randrange(len(shape)))
    op.attribute(
        at + 2, lambda: op.want.element.replace("index", "i32") if op.want.element != "i1" else "i32"
    )
    return shape


def _ranges(op: Draft, attribute: _Setter, rank: int) -> Ints:
    """Proposes the starts, strides and limits of a slice, and returns its shape."""
    dice, sizes = op.dice, shape_of_rank(op, rank)
    steps = tuple(dice.small(1, 2, 3, neutral=1) for _ in sizes)
    spans = [max(0, (size - 1) * step + 1) for size, step in zip(sizes, steps, strict=True)]
    x = op.operand(0, [span + dice.small(1, 2, 3, span) for span in spans]).shape
    spans = (spans + list(x))[: len(x)]

    def any_start(extent: int, span: int) -> int:
        return dice.small(dice.randint(0, max(0, extent - span)), dice.randint(0, extent // 2))

    def any_strides() -> Ints:
        return tuple(dice.small(2, neutral=1) for _ in x)

    def fitting_limit(extent: int, start: int, span: int, stride: int) -> int:
        return min(extent, start + span + dice.randrange(stride))

    def any_limit(extent: int, start: int) -> int:
        return dice.small(dice.randint(start, extent), neutral=extent)

    starts = attribute(1, lambda: tuple(map(any_start, x, spans)))
    strides = attribute(3, _first_then((steps + (1,) * len(x))[: len(x)], any_strides))
    fitted = tuple(map(fitting_limit, x, starts, spans, strides))
    limits = attribute(2, _first_then(fitted, lambda: tuple(map(any_limit, x, starts))))
    return tuple(len(range(*bounds)) for bounds in zip(starts, limits, strides, strict=True))


def _slice(op: Draft) -> None:
    _ranges(op, op.attribute, op.length(op.want.rank, 1, 2, 3))


def _listed(op: Draft, at: int, propose: Callable[[], Ints]) -> Ints:
    op.listing(at, content := propose())
    return content


def _real_dynamic_slice(op: Draft) -> None:
    shape = _ranges(op, partial(_listed, op), op.want.rank)
    op.attribute(4, lambda: shape)


def _paddings(op: Draft, attribute: _Setter, rank: int) -> Ints:
    dice, sizes = op.dice, shape_of_rank(op, rank)
    x = op.operand(0, [max(min(size, 1), size - dice.small(1, 1, 2, -1)) for size in sizes])
    op.operand(1, (), x.element)
    interior = attribute(4, lambda: tuple(dice.small(0, 1, 2) for _ in x.shape))
    low = attribute(2, lambda: tuple(dice.small(1, 1, 2, -1) for _ in x.shape))
    before = [first + n + max(n - 1, 0) * gap for first, n, gap in zip(low, x.shape, interior, strict=True)]

    def any_high() -> Ints:
        return tuple(dice.small(1, 1, 2, -1) for _ in x.shape)

    fitted = tuple(size - n for size, n in zip(sizes, before, strict=False))
    is_near = len(fitted) == x.rank and (min(fitted, default=0) >= 0 or dice.chance(0.4))
    high = attribute(3, _first_then(fitted, any_high) if is_near else any_high)
    return tuple(size + extra for size, extra in zip(before, high, strict=True))


def _pad(op: Draft) -> None:
    _paddings(op, op.attribute, op.length(op.want.rank, 2, 3, 4))


def _dynamic_pad(op: Draft) -> None:
    shape = _paddings(op, partial(_listed, op), op.want.rank)
    op.attribute(5, lambda: shape)


def _starts(op: Draft, at: int, rank: int) -> None:
    """Each start is an input or a constant."""
    builder, type = op.builder, Type.tensor((), "i32")

    def build(_: int, item: object) -> object:
        is_free = builder.get(item) is None and item not in builder.query.mentions
        return (
            builder.fresh("Constant", type)
            if is_free and is_constant
            else builder.build(item, type, is_index=True)
        )

    is_constant = op.dice.chance(0.5)
    op.list_of(at, rank, build)


def _dynamic_slice(op: Draft) -> None:
    dice, sizes = op.dice, op.known(2) or op.want.shape
    x = op.operand(0, [size + dice.small(1, 2, 3) for size in sizes]).shape
    _starts(op, 1, len(x))
    fitted = tuple(map(min, sizes + x, x))
    op.attribute(2, _first_then(fitted, lambda: tuple(dice.randint(0, n) for n in x)))


def _dynamic_update_slice(op: Draft) -> None:
    x = op.operand(0, op.want.shape)
    op.operand(
        1,
        [max(min(n, 1), n - op.dice.small(1, 2)) if op.dice.chance(0.95) else 0 for n in x.shape],
        x.element,
    )
    _starts(op, 2, x.rank)


def _concatenate(op: Draft) -> None:
    dice, builder = op.dice, op.builder
    if not op.want.rank:
        op.want = Type.tensor(dice.shape(1), op.want.element)
    count, like = op.length(dice.choice((1, 2, 2, 2, 3, 3, 4)), 0), [op.want]
    dim = op.attribute(1, lambda: dice.randrange(op.want.rank))
    cuts = sorted(dice.randint(0, op.want.shape[dim]) for _ in range(count - 1))
    sizes = [end - start for start, end in zip([0, *cuts], [*cuts, op.want.shape[dim]], strict=True)]
    sizes = sizes if all(sizes) or dice.chance(0.2) else [dice.extent() for _ in sizes]

    def build(place: int, item: object) -> object:
        shape = (*like[-1].shape[:dim], sizes[place], *like[-1].shape[dim + 1 :])
        term = builder.build(item, Type.tensor(shape, like[-1].element))
        like.append(builder.type_of(term))
        return term

    op.list_of(0, count, build)


def _gather(op: Draft, is_dynamic: bool = False) -> None:
    """Without batching dimensions."""
    dice = op.dice
    x = op.operand(0, [extent or 1 for extent in dice.shape(max(1, dice.rank()))]).shape
    mapped = dice.dims(len(x), dice.randint(1, len(x)))
    collapsed = tuple(sorted(dim for dim in mapped if dice.chance(0.5)))
    sizes = tuple(1 if dim in collapsed else dice.randint(1, n) for dim, n in enumerate(x))
    batch = dice.shape(dice.choice((0, 0, 1, 2)))
    op.operand(1, (*batch, len(mapped)), "i32", is_index=True)
    kept = [size for dim, size in enumerate(sizes) if dim not in collapsed]
    offsets = tuple(sorted(dice.dims(len(kept) + len(batch), len(kept))))
    values = [offsets, collapsed, (), (), mapped, len(batch), sizes, False]
    if is_dynamic:
        op.listing(2, sizes)
        rest = list(batch)
        shape = tuple(
            kept[offsets.index(dim)] if dim in offsets else rest.pop(0)
            for dim in range(len(kept) + len(batch))
        )
        values = [*values[:6], False, shape]
    for at, value in enumerate(values, 2 + is_dynamic):
        op.settle(at, value)


def _dynamic_broadcast(op: Draft) -> None:
    shape = _broadcast(op, 2, 5)
    op.listing(1, shape)
    x, dims = op.operand(0, ()).shape, op.known(2)
    op.attribute(3, tuple)
    op.attribute(
        4, lambda: tuple(at for at, dim in enumerate(dims) if x[at] == shape[dim] and op.dice.chance(0.7))
    )


def _dimension_size(op: Draft) -> None:
    rank = op.operand(0, op.dice.shape(), op.builder.element).rank
    op.attribute(1, lambda: op.dice.randrange(rank))


PROPOSERS: dict[str, Proposer] = {
    "Transpose": transpose,
    "BlankLike": transpose,
    "Broadcast": _broadcast,
    "stablehlo.broadcast": _leading_broadcast,
    "stablehlo.concatenate": _concatenate,
    "stablehlo.dynamic_broadcast_in_dim": _dynamic_broadcast,
    "stablehlo.dynamic_gather": partial(_gather, is_dynamic=True),
    "stablehlo.dynamic_iota": lambda op: op.listing(0, _iota(op, 1)),
    "stablehlo.dynamic_pad": _dynamic_pad,
    "stablehlo.dynamic_reshape": lambda op: op.listing(1, _reshape(op, 2)),
    "stablehlo.dynamic_slice": _dynamic_slice,
    "stablehlo.dynamic_update_slice": _dynamic_update_slice,
    "stablehlo.gather": _gather,
    "stablehlo.get_dimension_size": _dimension_size,
    "stablehlo.iota": _iota,
    "stablehlo.pad": _pad,
    "stablehlo.real_dynamic_slice": _real_dynamic_slice,
    "stablehlo.reshape": _reshape,
    "stablehlo.reverse": _reverse,
    "stablehlo.slice": _slice,
}
