"""An op's text settles its term but for the operands. A model has few texts: each is translated once."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from eqsat_opt.egraph.facts import write_term
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.operations import Operation, Value


class Stencil(NamedTuple):
    term: Term
    text: str
    places: tuple[tuple[int, int | slice], ...]
    """The arguments that are operands, and which of the op's operands each is."""

    @classmethod
    def of(cls, op: Operation, term: Term) -> Self | None:
        """None unless the term holds each operand once, in order, and the op is as it was written."""
        if op.written is None or op.regions or len(set(op.operands)) < len(op.operands):
            return None
        places: list[tuple[int, int | slice]] = []
        found: list[Value] = []
        for position, arg in enumerate(term.args):
            if isinstance(arg, Value):
                places.append((position, len(found)))
                found.append(arg)
            elif type(arg) is tuple and arg and isinstance(arg[0], Value):
                places.append((position, slice(len(found), len(found) + len(arg))))
                found += arg
        return cls(term, write_term(term), tuple(places)) if found == op.operands else None

    def arguments(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        args = list(self.term.args)
        for position, place in self.places:
            args[position] = operands[place] if isinstance(place, int) else tuple(operands[place])
        return tuple(args)
