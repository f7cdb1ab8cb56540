"""Checks the types of the ops that lowering does not: those that stay pinned, or have a list of results."""

from collections.abc import Iterable, Sequence

from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.egraph.facts import Facts
from eqsat_opt.egraph.shape_errors import is_checkable, shape_error
from eqsat_opt.egraph.terms import Row
from eqsat_opt.egraph.type_queries import TypeQueries, is_resizing_cast
from eqsat_opt.egraph.value_types import has_term
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Operation


class TypeChecks:
    def __init__(self, calls: Calls, facts: Facts, modules: Sequence[Module]) -> None:
        self.queries = TypeQueries(calls, facts)
        self.ops = {module: [op for op in _distinct(module) if _needs_check(op, calls)] for module in modules}
        for op in (op for ops in self.ops.values() for op in ops):
            self.queries.ask(op)

    def errors(self, rows: Iterable[Row]) -> dict[Module, Error]:
        """The first error of each module that has one."""
        inferred = self.queries.answers(rows)
        errors: dict[Module, Error] = {}
        for module, ops in self.ops.items():
            for op in ops:
                if op in inferred and (error := shape_error(op, inferred[op])):
                    errors.setdefault(module, error)
        return errors


def _distinct(module: Module) -> Iterable[Operation]:
    """Leaves out the ops that read as an earlier one does."""
    first: dict[str | Operation, Operation] = {}
    for op in module.body.walk():
        first.setdefault(op.whole_text or op, op)
    return first.values()


def _needs_check(op: Operation, calls: Calls) -> bool:
    function = calls.constructor_of(op)
    if function is None:
        return False
    is_lowered = (
        function.output == "Value"
        and is_pure(op)
        and not is_resizing_cast(op)
        and all(has_term(value.type) for value in (*op.operands, *op.results))
    )
    return not is_lowered and is_checkable(op)
