"""The bodies of the reductions and sorts that the rules make, since a rule cannot build a body."""

from eqsat_opt.ir.location import Location
from eqsat_opt.ir.operations import Block, Operation, Style, Value
from eqsat_opt.ir.types import Type


def reducers_for(element: str, location: Location) -> dict[str, Block]:
    """By the name under which rules/legalize/reductions.egg asks for each."""
    scalar = Type.tensor((), element)
    names = ("and", "or") if element == "i1" else ("add", "multiply")
    bodies = {name: _reducer(name, scalar, location) for name in (*names, "maximum", "minimum")}
    return bodies | {"descending": _comparator(scalar, location)}


def _reducer(name: str, scalar: Type, location: Location) -> Block:
    op = Operation(
        f"stablehlo.{name}", [Value(scalar), Value(scalar)], [Value(scalar)], location, style=Style()
    )
    return _body(op, [])


def _comparator(scalar: Type, location: Location) -> Block:
    """For a sort of elements with their positions."""
    order = {
        "comparison_direction": "GT",
        "compare_type": "TOTALORDER" if "f" in scalar.element else "NOTYPE",
    }
    operands, result = [Value(scalar), Value(scalar)], Value(scalar.with_element("i1"))
    op = Operation("stablehlo.compare", operands, [result], location, order, style=Style())
    return _body(op, [Value(scalar.with_element("i32")) for _ in operands])


def _body(op: Operation, unused: list[Value]) -> Block:
    end = Operation("stablehlo.return", list(op.results), [], op.location, style=Style())
    return Block([op, end], [*op.operands, *unused])
