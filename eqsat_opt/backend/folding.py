"""The interpreter, on literals."""

from collections.abc import Sequence

from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation


def evaluate_literals(op: Operation, operands: Sequence[Literal]) -> list[Literal] | None:
    """None if the op cannot run, or if targets differ on its result."""
    # NumPy is imported here, since most small files fold nothing.
    from eqsat_opt.backend import arrays, interpreter
    from eqsat_opt.backend.interpreter.disputes import is_disputed

    try:
        values = [arrays.array_of(literal) for literal in operands]
        results = interpreter.evaluate(op, values)
        if is_disputed(op, values, results):
            return None
        return [
            arrays.literal_of(array, value.type) for array, value in zip(results, op.results, strict=True)
        ]
    except Error:
        return None
