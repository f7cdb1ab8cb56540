"""Words what the shape rules found: ops whose stated type is wrong, and rules that change a type."""

from collections.abc import Iterator

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.shape_errors import shape_error
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.type_queries import is_resizing_cast
from eqsat_opt.ir.location import Error, diagnostic
from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.types import Type


def contradiction(op: Operation, inferred: Type | None) -> Error | None:
    """The error, if the op is wrong. A foreign op's shape rule only says which ops its rules are about."""
    if op.name not in FORMS or FORMS[op.name].is_loosely_typed or len(op.results) > 1 or is_resizing_cast(op):
        return None
    return shape_error(op, [inferred] if inferred else None)


def check_unions(snapshot: Snapshot, program: Program) -> Iterator[str]:
    """Raises if a rule united types that contradict. Yields a warning for each that made an op of no type."""
    untyped: dict[str, None] = {}
    for left, right, name in snapshot.refused:
        first, second = snapshot.types.get(left), snapshot.types.get(right)
        rule = program.rules.get(name)
        if first and second and not first.is_compatible_with(second):
            problem = f"the rule '{name}' says that a value of type {first} equals one of type {second}"
            raise Error(problem, rule.location if rule else None)
        if not (first and second) and rule and not rule.is_packaged:
            untyped[name] = None
    for name in untyped:
        problem = f"the rule '{name}' made an op whose operands do not fit it; those matches were left out"
        yield diagnostic("warning", problem, program.rules[name].location)
