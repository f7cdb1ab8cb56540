"""Writes terms as a rule file would."""

from collections.abc import Mapping
from typing import Any

from eqsat_opt.checking.affine import VARIABLES
from eqsat_opt.checking.findings import Counterexample
from eqsat_opt.checking.stock import ELEMENTWISE, Stock
from eqsat_opt.egraph.facts import write_term
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_from


def counterexample_lines(stock: Stock, found: Counterexample) -> list[str]:
    found = found.shrunk() if found.shrunk else found
    names: dict[Term, str] = {}
    for term in found.inputs:
        name = (
            f"{VARIABLES[term.name]}{term.args[0]}"
            if term.name in VARIABLES
            else stock.inputs[term.args[0]].name
        )
        names[term] = name + "'" * sum(other.rstrip("'") == name for other in names.values())
    sides = zip((found.claim.left, found.claim.right), found.results, strict=True)
    return [
        "counterexample:",
        *(f"  {names[term]} = {text}" for term, text in found.inputs.items()),
        *(
            line
            for label, (side, result) in zip(("left ", "right"), sides, strict=True)
            for line in (f"  {label}  {_written(stock, names, side)}", f"       = {result}")
        ),
        *([f"  {found.remark}"] if found.remark else []),
    ]


def _written(stock: Stock, names: Mapping[Term, str], item: Any) -> str:
    def applied(head: str, *args: Any) -> str:
        return f"({' '.join([head, *(_written(stock, names, arg) for arg in args)])})"

    if not isinstance(item, Term):
        return applied("vec-of", *item) if isinstance(item, tuple) and item else write_term(item)
    if item in names:
        return names[item]
    if item.name == "Type":
        return str(type_from(item))
    if item.name == "Constant":
        return applied(*item.args)
    if item.name == "Dense" and stock.calls.literals.is_valid(item):
        return str(stock.calls.literals.literal(item))
    if item.name == "Body" and stock.calls.bodies.is_valid(item):
        return f"{{{', '.join(op.name for op in stock.calls.bodies[item].block.operations[:-1])}}}"
    if item.name in ELEMENTWISE and (call := stock.call(item)):
        attributes = [
            value
            for value in call.attributes.values()
            if isinstance(value, str | int) or (value and isinstance(value, frozenset))
        ]
        return applied(call.name, *call.operands, *attributes)
    return applied(item.name, *item.args)
