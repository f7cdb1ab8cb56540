"""Products, convolutions and reductions."""

import math
from collections.abc import Sequence
from typing import Any

from eqsat_opt.checking import elements
from eqsat_opt.checking.dice import Ints
from eqsat_opt.checking.drafts import Draft, Proposer
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.proposals.layout import places_of, shape_of_rank
from eqsat_opt.checking.proposals.scalars import literal_term
from eqsat_opt.checking.stock import operation
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.operations import Block, Value
from eqsat_opt.ir.types import Type

_WIDER = {"i8": "i32", "i16": "i32", "ui8": "ui32", "f16": "f32", "bf16": "f32", "f32": "f64"}
# How a reduction groups its elements is open, so its body is associative.
_BODIES = {"f": ("add", "add", "maximum", "minimum"), "b": ("and", "or", "xor")}
_INTEGER_BODIES = ("add", "add", "maximum", "minimum", "multiply", "and", "or", "xor")


def _factor_element(op: Draft) -> str:
    """A product may have a wider type than its operands."""
    narrower = [narrow for narrow, wide in _WIDER.items() if wide == op.want.element]
    return op.dice.choice(narrower) if narrower and op.dice.chance(0.2) else op.want.element


def _finish_product(op: Draft, x: Type, y: Type) -> None:
    count = len(op.atom.args)
    # Rules mostly ask for equal precisions, so another product's come first.
    stated = [value for value in op.builder.values.values() if value in elements.PRECISIONS]
    usual = stated[0] if stated else op.dice.choice(("DEFAULT", "DEFAULT", "HIGHEST"))
    for at in (count - 3, count - 2):
        op.attribute(at, lambda: usual if op.dice.chance(0.75) else op.dice.choice(elements.PRECISIONS))
    allowed = (x.element, _WIDER.get(x.element, x.element))
    element = op.attribute(count - 1, lambda: op.want.element if op.want.element in allowed else x.element)
    if (
        x.element != y.element
        or elements.kind(x.element) in "bx"
        or elements.kind(element) != elements.kind(x.element)
    ):
        raise Mismatch


def _dot_side(
    op: Draft, side: int, bound: Ints, batch_count: int, free: Ints, element: str
) -> tuple[Type, Ints]:
    """One operand, whose batching and then contracting dimensions should have the extents `bound`."""
    dice, known = op.dice, op.known_type(side)
    rank = known.rank if known else len(bound) + len(free)
    if known:
        dims = places_of(dice, bound, known.shape)
    elif dice.chance(0.5):
        summed = range(batch_count, len(bound)) if side else range(batch_count + len(free), rank)
        dims = (*range(batch_count), *summed)
    else:
        dims = dice.shuffled(range(rank))[: len(bound)]
    batch = op.attribute(2 + side, lambda: dims[:batch_count])
    rest = [dim for dim in (*dims[batch_count:], *range(rank)) if dim not in batch]
    dims = batch + op.attribute(4 + side, lambda: tuple(dict.fromkeys(rest))[: len(bound) - batch_count])
    extents = dict(zip(dims, bound, strict=True))
    spare = list(free + dice.shape(4))
    shape = [
        extents[dim] if dim in extents else spare.pop(0)
        for dim in range(max(rank, max(dims, default=-1) + 1))
    ]
    return op.operand(side, shape, element), dims


def _dot_general(op: Draft) -> None:
    dice, shape = op.dice, op.want.shape
    batch_count = op.length(min(dice.choice((0, 0, 0, 1, 1, 2)), len(shape)), 2, 3)
    summed = dice.shape(op.length(dice.choice((1, 1, 1, 1, 2, 0)), 4, 5))
    split = dice.choice(
        ((len(shape) + batch_count) // 2, dice.randint(min(batch_count, len(shape)), len(shape)))
    )
    first = int(op.known(0) is None and op.known(1) is not None)
    bound = shape_of_rank(op, batch_count) + summed
    frees = (shape[batch_count:split], shape[split:])
    x, dims = _dot_side(op, first, bound, batch_count, frees[first], _factor_element(op))
    own = x.rank - len(dims)
    free = shape[batch_count : len(shape) - own] if first else shape[batch_count + own :]
    y, _ = _dot_side(op, 1 - first, tuple(x.shape[dim] for dim in dims), batch_count, free, x.element)
    _finish_product(op, x, y)


def _dot(op: Draft) -> None:
    shape = op.want.shape[:2]
    split = 1 if len(shape) == 2 else op.dice.randint(0, len(shape))
    known = op.known_type(1)
    x = op.operand(
        0,
        (*shape[:split], known.shape[0] if known else op.dice.extent()),
        known.element if known else _factor_element(op),
    )
    y = op.operand(1, (x.shape[-1], *shape[split:]), x.element)
    if max(x.rank, y.rank) > 2:
        raise Mismatch
    _finish_product(op, x, y)


def _each(op: Draft, name: str, count: int, *others: int, neutral: int = 0) -> Ints:
    """An attribute with a number for each dimension."""

    def propose() -> Ints:
        return tuple(op.dice.small(*others, neutral=neutral) for _ in range(count))

    values: Ints = op.attribute(op.place_of(name), propose)
    return values


def _layout(op: Draft, at: int, order: Ints) -> Ints:
    """Two dimension numbers and a list of the spatial ones."""
    return (op.settle(at, order[0]), op.settle(at + 1, order[1]), *op.settle(at + 2, order[2:]))


def _convolution(op: Draft) -> None:
    dice = op.dice
    spatial = op.length(min(max(op.want.rank - 2, 1), 2), 2, 10)
    firsts = ("input_batch", "kernel_input_feature", "output_batch")
    layouts = [_layout(op, op.place_of(f"{name}_dimension"), dice.order(spatial + 2)) for name in firsts]
    groups = op.attribute(op.place_of("feature_group_count"), lambda: dice.small(1, 2, neutral=1))
    op.settle(op.place_of("batch_group_count"), 1)

    def laid_out(extents: Sequence[int], layout: Ints) -> list[int]:
        return [extents[layout.index(dim)] for dim in range(len(layout))]

    batch, features, outputs, *space = (extent or 1 for extent in dice.shape(3 + spatial))
    x = op.operand(0, laid_out((batch, features * groups, *space), layouts[0]), _factor_element(op))
    taps = [dice.randint(1, min(2, x.shape[dim])) for dim in layouts[0][2:]]
    k = op.operand(
        1, laid_out((x.shape[layouts[0][1]] // groups, outputs * groups, *taps), layouts[1]), x.element
    )
    _each(op, "window_strides", spatial, 2, neutral=1)
    _each(op, "padding_low", spatial, 1)
    _each(op, "padding_high", spatial, 1)
    _each(op, "lhs_dilation", spatial, 1, 2, neutral=1)
    _each(op, "rhs_dilation", spatial, 1, 2, neutral=1)
    _each(op, "window_reversal", spatial, 0, 1)
    _finish_product(op, x, k)


def _body(op: Draft, name: str, element: str, result: str | None = None, **attributes: Any) -> Term:
    arguments = [Value(Type.tensor((), element)) for _ in range(2)]
    applied = operation(f"stablehlo.{name}", arguments, [Type.tensor((), result or element)], attributes)
    applied.written = str(attributes)
    return op.builder.stock.body(
        Block([applied, operation("stablehlo.return", applied.results, [])], arguments)
    )


def _last_nonzero(op: Draft, element: str) -> Term:
    """A body that does not commute. Its neutral element is zero."""
    type = Type.tensor((), element)
    x, y = Value(type), Value(type)
    zero = operation("stablehlo.xor", [y, y], [type])
    attributes = {"comparison_direction": "EQ"}
    is_zero = operation("stablehlo.compare", [y, *zero.results], [type.with_element("i1")], attributes)
    chosen = operation("stablehlo.select", [*is_zero.results, x, y], [type])
    zero.written = is_zero.written = chosen.written = ""
    last = operation("stablehlo.return", chosen.results, [])
    return op.builder.stock.body(Block([zero, is_zero, chosen, last], [x, y]))


def _reducer(op: Draft, at: int, element: str) -> str:
    """Proposes a body, and returns the name of its last op."""
    kind = elements.kind(element)
    if kind in "xc":
        raise Mismatch

    def propose() -> Term:
        if op.atom.head == "stablehlo.reduce" and kind in "iu" and op.dice.chance(0.2):
            return _last_nonzero(op, element)
        return _body(op, op.dice.choice(_BODIES.get(kind, _INTEGER_BODIES)), element)

    block = op.builder.stock.calls.bodies[op.attribute(at, propose)].block
    if block.arguments[0].type.element != element:
        raise Mismatch
    return block.operations[-2].name.partition(".")[2]


def _initial(op: Draft, item: Any, name: str, element: str) -> Any:
    """Mostly the body's neutral element."""
    builder, type = op.builder, Type.tensor((), element)
    neutral = {"multiply": 1, "maximum": -math.inf, "minimum": math.inf}.get(name, 0)
    is_free = builder.get(item) is None and not builder.query.definitions(item)
    if name == "select" and not is_free:
        # The initial value may come in anywhere, so such a body must have a neutral one.
        raise Mismatch
    is_neutral = name == "select" or op.dice.chance(0.5)
    if is_free and is_neutral and (elements.is_inexact(element) or math.isfinite(neutral)):
        constant = Term("Constant", ("stablehlo.constant", literal_term(builder, [neutral], type)))
        builder.type_of(constant)
        builder.bind(item, constant)
    return builder.build(item, type)


def _reduction(op: Draft, shape: Sequence[int]) -> Type:
    (x,) = op.operands(0, [tuple(shape)])
    name = _reducer(op, len(op.atom.args) - 1, x.element)
    op.list_of(1, 1, lambda _, item: _initial(op, item, name, x.element))
    return x


def _reduce(op: Draft) -> None:
    dice, kept = op.dice, list(op.want.shape)
    count = op.length(dice.choice((1, 1, 1, 2, 0)), 2)
    rank = len(kept) + count
    dims = op.known(2) or dice.dims(rank, count)
    x = _reduction(op, [dice.extent() if dim in dims else kept.pop(0) for dim in range(rank)])
    proposals = [dims] * (x.rank == rank)
    op.attribute(2, lambda: proposals.pop() if proposals else dice.dims(x.rank))


def _windows(op: Draft, at: int, x: Type) -> Ints:
    window: Ints = op.attribute(at, lambda: tuple(op.dice.randint(1, max(1, min(3, n))) for n in x.shape))
    return window


def _reduce_window(op: Draft) -> None:
    x = _reduction(op, [extent + op.dice.small(1, 2) for extent in op.want.shape])
    _windows(op, 2, x)
    _each(op, "window_strides", x.rank, 2, neutral=1)
    _each(op, "base_dilations", x.rank, 1, 1, 2, neutral=1)
    _each(op, "window_dilations", x.rank, 1, 1, 2, neutral=1)
    _each(op, "padding_low", x.rank, 0, 1, 2)
    _each(op, "padding_high", x.rank, 0, 1)


def _select_and_scatter(op: Draft) -> None:
    x = op.operand(0, op.want.shape)
    window, strides = _windows(op, 3, x), _each(op, "window_strides", x.rank, 2, neutral=1)
    low = _each(op, "padding_low", x.rank, 0, 1)
    high = _each(op, "padding_high", x.rank, 0, 1)
    sizes = zip(x.shape, low, high, window, strides, strict=True)
    op.operand(
        1,
        [max(0, (n + before + after - span) // step + 1) for n, before, after, span, step in sizes],
        x.element,
    )
    op.attribute(7, lambda: _body(op, "compare", x.element, "i1", comparison_direction="GE"))
    _initial(op, op.atom.args[2], _reducer(op, 8, x.element), x.element)


def _result(op: Draft) -> None:
    builder, results = op.builder, op.atom.args[0]
    is_free = op.known(0) is None and results not in builder.query.mentions
    if is_free:
        builder.bind(results, builder.fresh(op.dice.choice(("stablehlo.reduce", "linalg.generic")), op.want))
    term = builder.build(results, op.want)
    count = len(term.args[1]) if term.name == "linalg.generic" else 1
    op.attribute(1, lambda: op.dice.randrange(count))


PROPOSERS: dict[str, Proposer] = {
    "Result": _result,
    "stablehlo.convolution": _convolution,
    "stablehlo.dot": _dot,
    "stablehlo.dot_general": _dot_general,
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.select_and_scatter": _select_and_scatter,
}
