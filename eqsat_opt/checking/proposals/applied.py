"""The nodes that stand for many ops which are not elementwise, such as TensorFlow's and linalg's products."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from eqsat_opt.checking.dice import Dice, Ints
from eqsat_opt.checking.drafts import Draft
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.proposals.layout import refactored, shape_of_rank
from eqsat_opt.checking.proposals.scalars import expansion_of, operator_name
from eqsat_opt.dialects import FORMS


class _Listing(NamedTuple):
    """An operand that holds these integers."""

    content: Ints


type _Recipe = Callable[[Dice, Ints, int, int], list[Any]]

# The operands' shapes, from the wanted shape and two extents. With no shape rule to reject a wrong guess,
# an op of several operands needs a line here.
_RECIPES: dict[str, _Recipe] = {
    r"reshape": lambda dice, shape, n, k: [refactored(dice, shape), _Listing(shape)],
    r"broadcast_?to": lambda dice, shape, n, k: [
        tuple(dice.choice((1, m)) for m in shape[dice.randint(0, 1) :]),
        _Listing(shape),
    ],
    r"fill": lambda dice, shape, n, k: [_Listing(shape), ()],
    r"transpose": lambda dice, shape, n, k: [shape, _Listing(dice.order(len(shape)))],
    r"all|any|max|mean|min|prod|sum|reduce_\w+|reverse_?v2": lambda dice, shape, n, k: [
        shape,
        _Listing(dice.dims(len(shape))),
    ],
    r"biasadd": lambda dice, shape, n, k: [(k, *shape[:2], n), (n,)],
    r"matmul": lambda dice, shape, n, k: [(n, n), (n, n)],
    r"batch_?matmul\w*": lambda dice, shape, n, k: [(k, n, n), (k, n, n)],
    r"fully_connected": lambda dice, shape, n, k: [(2, n), (k, n), (k,)],
    r"conv2d|depthwiseconv2dnative": lambda dice, shape, n, k: [(1, 3, 4, n), (2, 2, n, k)],
    r"conv_2d": lambda dice, shape, n, k: [(1, 3, 4, n), (k, 2, 2, n), (k,)],
    r"depthwise_conv_2d": lambda dice, shape, n, k: [(1, 3, 4, n), (1, 2, 2, n), (n,)],
    r"transpose_conv": lambda dice, shape, n, k: [_Listing((1, 3, 4, k)), (k, 1, 1, n), (1, 3, 4, n), (k,)],
    r"\w*pool(_2d)?": lambda dice, shape, n, k: [(1, 3, 4, n)],
}
_PRODUCTS = {
    f"linalg.{prefix}{name}": ",".join(batch + letters for letters in labels.split(","))
    for prefix, batch in (("", ""), ("batch_", "b"))
    for name, labels in {
        "matmul": "mk,kn,mn",
        "matmul_transpose_a": "km,kn,mn",
        "matmul_transpose_b": "mk,nk,mn",
        "matvec": "mk,k,m",
        "vecmat": "k,kn,n",
        "dot": "k,k,",
    }.items()
}


def propose(op: Draft) -> None:
    dice, inputs = op.dice, op.builder.book.functions[op.atom.head].inputs
    declared = operator_name(op)
    name = declared.partition("/")[0]
    if name not in FORMS:
        raise Mismatch
    places = [at for at, sort in enumerate(inputs) if sort == "Value"]
    for at, shape in zip(places, _shapes(op, name, len(places)), strict=True):
        if isinstance(shape, _Listing):
            op.listing(at, shape.content)
        elif op.operand(at, shape).shape != tuple(shape) and name in _PRODUCTS:
            raise Mismatch
    if "Values" in inputs:
        op.operands(inputs.index("Values"), [op.want.shape] * dice.randint(1, 3))
    op.attribute(0, lambda: expansion_of(op, declared, op.want.element, op.want).args[0])


def _shapes(op: Draft, name: str, count: int) -> list[Any]:
    dice, n = op.dice, op.dice.extent() or 1
    if name in _PRODUCTS:
        *operands, result = _PRODUCTS[name].split(",")
        extents = dict(zip("k" + result, (n, *shape_of_rank(op, len(result))), strict=True))
        return [[extents[letter] for letter in letters] for letters in (*operands, result)]
    for pattern, recipe in _RECIPES.items():
        if re.fullmatch(pattern, name.partition(".")[2].lower()):
            return recipe(dice, op.want.shape, n, dice.extent() or 1)
    if count > 1:
        raise Mismatch
    return [op.want.shape] * count
