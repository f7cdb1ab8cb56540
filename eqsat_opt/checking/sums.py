"""The sums of floats whose order an op leaves open."""

import math
from collections.abc import Sequence

from eqsat_opt.checking import elements
from eqsat_opt.checking.evaluation import Evaluator
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.terms import Term

_PRODUCTS = (
    "dot",
    "conv",
    "mat",
    "connected",
    "einsum",
    "fft",
    "cholesky",
    "solve",
    "batch_norm",
    "sum",
    "mean",
    "pool",
)
_MANY = 99


def is_order_open(evaluator: Evaluator, left: Sequence[Term], both: Sequence[Term]) -> bool:
    """Whether the left side has such a sum, and the order of some sum can change the result.

    Two terms give one result in either order. So short sums are compared bit for bit, which shows a rule that
    regroups the other ops around them.
    """
    counts = {node: _term_count(evaluator, node) for node in both}
    return any(counts[node] for node in left) and max(counts.values()) > 2


def _term_count(evaluator: Evaluator, node: Term) -> int:
    type = evaluator.types.get(node) or evaluator.types.get(Term("Result", (node, 0)))
    if type is None or not elements.is_inexact(type.element):
        return 0
    if node.name == generics.NAME:
        return _MANY * ("reduction" in node.args[2])
    if (call := evaluator.call(node)) is None or not call.operands:
        return 0
    name, x = call.name.partition(".")[2].lower(), evaluator.types.get(call.operands[0])
    if call.bodies:
        ops = [op.name for body in call.bodies for op in evaluator.stock.calls.bodies[body].block.operations]
        if not any(op.endswith((".add", ".multiply")) for op in ops):
            return 0
    elif not any(word in name for word in _PRODUCTS):
        return 0
    if x is None or not x.is_static or name not in ("dot", "dot_general", "reduce"):
        return _MANY
    dims = call.attributes.get("dimensions", call.attributes.get("lhs_contracting_dimensions", (-1,)))
    count: int = math.prod(x.shape[dim] for dim in dims)
    if name == "reduce":
        init = call.operands[-1]
        return count + int(init.name != "Constant" or init.args[1].args[0] != Term("Float", (0.0,)))
    # Narrow products are summed in a wider type, which rounds them once and not twice.
    return count if count < 2 or (x.element == type.element and x.element_bits >= 32) else _MANY
