"""How much an op computes, and how often a loop runs it."""

import math

from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.costs import size_of
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.sharding.nests import loops_of

_ASSUMED_TRIPS = 10


def flops_of(op: Operation) -> float:
    """An op that is no product counts one for each element that it writes or reduces."""
    result, attributes = size_of(op.results[0].type), op.attributes
    types = [value.type for value in op.operands]
    kind = op.name.partition(".")[2]
    if "lhs_contracting_dimensions" in attributes:
        summed = (abs(types[0].shape[dim]) for dim in attributes["lhs_contracting_dimensions"])
        return 2.0 * result * math.prod(summed)
    if "kernel_output_feature_dimension" in attributes:
        features: int = types[1].shape[attributes["kernel_output_feature_dimension"]]
        return 2.0 * result * size_of(types[1]) / max(1, features)
    if loops := loops_of(op):
        return abs(math.prod(loops.sizes)) * (max(1.0, len(op.body.operations) - 1) if op.regions else 2.0)
    if kind in ("dot", "matmul") and types[0].rank:
        return 2.0 * result * abs(types[0].shape[-1])
    return max(result, *map(size_of, types)) if kind.startswith(("reduce", "scatter")) and types else result


def trip_count(loop: Operation) -> int:
    """It is known for an `scf.for` with constant bounds, and a `while` that tests `counter < constant`."""
    bounds: list[int | None] = [None]
    if loop.name == "scf.for":
        bounds = list(map(_integer, loop.operands[:3]))
    elif loop.name.endswith("hlo.while"):
        test = loop.body.operations[-1].operands[0].definer
        if test and test.attributes.get("comparison_direction") == "LT":
            bounds = [0, _integer(test.operands[1]), 1]
    known = [bound for bound in bounds if bound is not None]
    return max(1, len(range(*known))) if len(known) == 3 and known[2] else _ASSUMED_TRIPS


def _integer(value: Value) -> int | None:
    literal = constant_of(value)
    digits = literal.text.removeprefix("dense<").removesuffix(">") if literal else ""
    return int(digits) if digits.isdecimal() else None
