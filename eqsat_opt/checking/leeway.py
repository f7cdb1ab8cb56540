"""How far the floats of a claim's two sides may differ."""

import math
import re
from enum import Enum

from eqsat_opt.checking import elements, undefined
from eqsat_opt.checking.evaluation import Evaluator
from eqsat_opt.checking.sides import Sides
from eqsat_opt.egraph import generics
from eqsat_opt.egraph.terms import Term

_PRODUCTS = re.compile("dot|conv|mat|connected|einsum|fft|cholesky|solve|batch_norm|sum|mean|pool")
_MANY = 99


class Leeway(Enum):
    NONE = ""
    SUM_ORDER = "up to the order of sums"
    COMPLEX = "on finite complex numbers"
    REALS = "over the reals"


def leeway_of(sides: Sides, is_fast_math: bool) -> Leeway:
    if sides.kinds & {"f", "c"} and (is_fast_math or _may_regroup(sides)):
        return Leeway.REALS
    if "c" in sides.kinds:
        return Leeway.COMPLEX
    return Leeway.SUM_ORDER if _is_order_open(sides) else Leeway.NONE


def can_run_in_doubles(sides: Sides) -> bool:
    """Whether no op depends on the width of its floats."""
    return not (
        "c" in sides.kinds
        or any(node.name == generics.NAME for node in sides.nodes)
        or any(
            call.bodies or "bitcast" in call.name or "precision" in call.name for call in sides.calls.values()
        )
    )


def _may_regroup(sides: Sides) -> bool:
    """Whether each float op that the rule replaces has a flag that lets it round in another way."""
    flags = [call.attributes["fastmath"] for call in sides.replaced if "fastmath" in call.attributes]
    return bool(flags) and all(item & undefined.REGROUPING_FLAGS for item in flags)


def _is_order_open(sides: Sides) -> bool:
    """Whether the left side has a sum whose order an op leaves open, and some sum's order can matter.

    Two terms give one result in either order. So short sums are compared bit for bit, which shows a rule that
    regroups the other ops around them.
    """
    counts = {node: _term_count(sides.evaluator, node) for node in sides.nodes}
    return any(counts[node] for node in sides.left_nodes) and max(counts.values()) > 2


def _term_count(evaluator: Evaluator, node: Term) -> int:
    type = evaluator.types.get(node) or evaluator.types.get(Term("Result", (node, 0)))
    if type is None or not elements.is_inexact(type.element):
        return 0
    if node.name == generics.NAME:
        return _MANY * ("reduction" in node.args[2])
    if (call := evaluator.call(node)) is None or not call.operands:
        return 0
    name = call.name.partition(".")[2].lower()
    x = evaluator.types.get(call.operands[0])
    if call.bodies:
        ops = [op.name for body in call.bodies for op in evaluator.stock.calls.bodies[body].block.operations]
        if not any(op.endswith((".add", ".multiply")) for op in ops):
            return 0
    elif not _PRODUCTS.search(name):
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
