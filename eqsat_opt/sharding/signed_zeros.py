"""Finds the partial sums that must be added up as bits.

Of a gather whose rows are split, one device has each row and the others have zeros. The gather is exact,
but XLA's sum of those parts would turn -0.0 into 0.0.
"""

import re

from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.ir.operations import Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.plan import Plan

# The floats that have -0.0, and an integer of their width that XLA can reduce.
_SIGNED = re.compile(r"b?f16|f32|f64|f8E\dM[1-9](?:FN)?")
_MOVES = ("stablehlo.dynamic_slice", "stablehlo.reshape", "stablehlo.slice", "stablehlo.transpose")


def gathered_floats(plan: Plan) -> set[Value]:
    """The partial results of such gathers, and of the ops that only move their parts."""
    found = set()
    for op in plan.operations():
        name = as_stablehlo(op.name)
        if name == "stablehlo.gather" or (name in _MOVES and op.operands[0] in found):
            result = op.results[0]
            defined = plan.defined.get(result)
            if defined and defined.partial and _SIGNED.fullmatch(result.type.element):
                found.add(result)
    return found


def bits_of(type: Type) -> Type:
    return type.with_element(f"i{type.element_bits}")
