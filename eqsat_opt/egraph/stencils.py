"""What the e-graph is told of an op, with the operands left open. Ops that read alike share it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.egraph.facts import NUMBER, Bundle, write_term
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_term
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.types import Type

_UNNAMED = ("Unary", "Binary", "Ternary", "Constant", "Transpose")
"""The nodes that `input-result` and `input-operand` say nothing about."""


class Stencil(NamedTuple):
    term: Term
    facts: Bundle
    """About the numbers of the op's results, and then of the values in its term."""
    places: tuple[tuple[int, int | slice], ...] | None
    """The arguments that are operands, and which of the op's operands each is.

    None unless the term holds each operand once, in order, so that it fits the other ops with this text.
    """

    @classmethod
    def of(cls, op: Operation, term: Term, has_projections: bool) -> Self:
        return cls(term, tuple(_facts(op, term, has_projections)), _places(op, term))

    def arguments(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        args = list(self.term.args)
        for position, place in self.places or ():
            args[position] = operands[place] if isinstance(place, int) else tuple(operands[place])
        return tuple(args)


def _facts(op: Operation, term: Term, has_projections: bool) -> Iterator[tuple[str, tuple[int, ...]]]:
    text, name = write_term(term), None if term.name in _UNNAMED else write_term(as_stablehlo(op.name))
    operands = range(len(op.results), len(op.results) + text.count(NUMBER))
    for position, result in enumerate(op.results):
        projected = f"(Result {text} {position})" if has_projections else text
        yield type_fact(result.type), (position,)
        yield f"(stated {NUMBER} {projected})", (position, *operands)
        if name:
            yield f"(input-result {name} (Val {NUMBER}))", (position,)
    for position in operands if name else ():
        yield f"(input-operand {name} (Val {NUMBER}))", (position,)


def _places(op: Operation, term: Term) -> tuple[tuple[int, int | slice], ...] | None:
    if not op.whole_text or len(set(op.operands)) < len(op.operands):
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
    return tuple(places) if found == op.operands else None


@lru_cache(maxsize=4096)
def type_fact(type: Type) -> str:
    return f"(set (type-of (Val {NUMBER})) {write_term(type_term(type))})"
