"""The affine dialect. The operands of a map are its dimensions and then its symbols."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace

from eqsat_opt.dialects.attribute_kinds import Integer, Kind, Map
from eqsat_opt.dialects.clauses import CARRIED, OPERANDS, YIELDED, Clause, Cursor, add_operands, slots
from eqsat_opt.dialects.control import BRANCHES, YIELD
from eqsat_opt.dialects.forms import Attribute, Form, rows
from eqsat_opt.dialects.linalg import SEGMENTS
from eqsat_opt.dialects.signatures import INDEX
from eqsat_opt.dialects.tensor import LOADED, STORED
from eqsat_opt.ir.affine import AffineAttribute, AffineMap, Constant, IntegerSet, Symbol
from eqsat_opt.ir.operations import BINDER_SLOT, OPERAND_SLOT, Operation, Value
from eqsat_opt.ir.syntax import AFFINE, ALIAS

SUBSCRIPT = re.compile(rf"(symbol ?\( ?{OPERAND_SLOT} ?\))|{OPERAND_SLOT}")
"""An operand between the brackets of a load or a store."""

ACCESSES = ("affine.load", "affine.store")

_VARIABLE = re.compile(r"\b([ds])(\d+)")
_BOUNDS = {"lowerBoundMap": "max", "upperBoundMap": "min"}
_ONE_SYMBOL = AffineMap(0, 1, (Symbol(0),))
# The attributes that take operands, in the order of those, and how many other operands come first.
_APPLIED = {
    **dict.fromkeys(("affine.apply", "affine.max", "affine.min"), (0, ("map",))),
    "affine.load": (1, ("map",)),
    "affine.store": (2, ("map",)),
    "affine.for": (0, tuple(_BOUNDS)),
    "affine.if": (0, ("condition",)),
}


def operand_spans(op: Operation) -> dict[str, slice]:
    """Where the operands of each map or set of a decoded op are."""
    start, names = _APPLIED.get(op.name, (0, ())) if op.is_decoded else (0, ())
    spans = {}
    for name in names:
        attribute = op.attributes[name]
        spans[name] = slice(start, start := start + attribute.dim_count + attribute.symbol_count)
    return spans


def reapply(op: Operation, name: str, attribute: AffineAttribute, operands: list[Value]) -> None:
    """Gives `op` another map or set, with its operands."""
    op.operands[operand_spans(op)[name]] = operands
    attributes = {**op.attributes, name: attribute}
    op.attributes, op.written = attributes, None
    if SEGMENTS.name in attributes:
        counts = (span.stop - span.start for span in operand_spans(op).values())
        attributes[SEGMENTS.name] = (*counts, len(op.results))


class _Set(Kind):
    def read(self, text: str, affine: Mapping[str, AffineAttribute]) -> IntegerSet:
        found = affine.get(text)
        if not isinstance(found, IntegerSet):
            raise ValueError(text)
        return found


def _take_applied(cursor: Cursor, kind: Kind) -> AffineAttribute:
    """`#map(%d)[%s]`"""
    attribute: AffineAttribute = kind.read(cursor.expect(f"{ALIAS}|{AFFINE}"), cursor.affine)
    dims = cursor.expect(rf"\( ?{OPERANDS} ?\)").count(OPERAND_SLOT)
    symbols = (cursor.accept(rf"\[ ?{OPERANDS} ?\]") or "").count(OPERAND_SLOT)
    if (dims, symbols) != (attribute.dim_count, attribute.symbol_count):
        raise ValueError(cursor.text)
    add_operands(cursor, [INDEX] * (dims + symbols))
    return attribute


def _write_applied(attribute: AffineAttribute) -> str:
    symbols = f"[{slots(attribute.symbol_count)}]" if attribute.symbol_count else ""
    return f"{attribute}({slots(attribute.dim_count)}){symbols}"


def _read_map(cursor: Cursor) -> None:
    cursor.reading.attributes["map"] = _take_applied(cursor, Map())
    cursor.reading.result_types = [INDEX]


def _read_condition(cursor: Cursor) -> None:
    cursor.reading.attributes["condition"] = _take_applied(cursor, _Set())


def _take_bound(cursor: Cursor, keyword: str) -> AffineAttribute:
    cursor.accept(rf"{keyword}\b")
    if number := cursor.accept(r"-?\d{1,18}\b"):
        return AffineMap(0, 0, (Constant(int(number)),))
    if cursor.accept(OPERAND_SLOT):
        add_operands(cursor, [INDEX])
        return _ONE_SYMBOL
    return _take_applied(cursor, Map())


def _write_bound(map: AffineMap, keyword: str) -> str:
    match map:
        case AffineMap(0, 0, (Constant(value),)):
            return str(value)
    if map == _ONE_SYMBOL:
        return OPERAND_SLOT
    return (f"{keyword} " if len(map.results) > 1 else "") + _write_applied(map)


def _read_counter(cursor: Cursor) -> None:
    reading, counts = cursor.reading, []
    for before, (name, keyword) in zip((rf"{BINDER_SLOT} ?=", "to"), _BOUNDS.items(), strict=True):
        cursor.expect(before)
        bound = reading.attributes[name] = _take_bound(cursor, keyword)
        counts.append(bound.dim_count + bound.symbol_count)
    reading.attributes["step"] = int(cursor.expect(r"\d{1,18}\b")) if cursor.accept("step") else 1
    CARRIED.read(cursor)
    reading.attributes[SEGMENTS.name] = (*counts, len(reading.result_types))
    reading.binder_types = [INDEX, *reading.result_types]


def _write_counter(op: Operation) -> str:
    lower, upper = (_write_bound(op.attributes[name], keyword) for name, keyword in _BOUNDS.items())
    step = f" step {op.attributes['step']}" if op.attributes["step"] != 1 else ""
    return f"{BINDER_SLOT} = {lower} to {upper}{step}{CARRIED.write(op)}"


def _read_subscripts(cursor: Cursor) -> None:
    """Each mention of a value is a variable of its own here. The decoder merges those of one value."""
    variables: dict[str, list[str]] = {"d": [], "s": []}

    def variable(match: re.Match[str]) -> str:
        kind = "s" if match[1] else "d"
        variables[kind].append(f"{kind}{len(variables[kind])}")
        return variables[kind][-1]

    results = SUBSCRIPT.sub(variable, cursor.group("[")[1:-1])
    dims, symbols = (", ".join(names) for names in variables.values())
    cursor.reading.attributes["map"] = cursor.parsed(f"affine_map<({dims})[{symbols}] -> ({results})>")


def _write_subscripts(op: Operation) -> str:
    text = ", ".join(map(str, op.attributes["map"].results))
    spellings = {"d": OPERAND_SLOT, "s": f"symbol({OPERAND_SLOT})"}
    return f"[{_VARIABLE.sub(lambda match: spellings[match[1]], text)}]"


def _mentioned_operands(op: Operation) -> list[Value]:
    """The operands of a load or a store, as often and in the order that its custom form names them."""
    map, start = op.attributes["map"], operand_spans(op)["map"].start
    mentions = _VARIABLE.findall(" ".join(str(result) for result in map.results))
    offsets = {"d": start, "s": start + map.dim_count}
    positions = (offsets[kind] + int(number) for kind, number in mentions)
    return [op.operands[position] for position in itertools.chain(range(start), positions)]


_MAP = Attribute("map", Map())
_ACCESS = Form(
    " {operand}{subscripts}{attr-dict} : {loaded}",
    None,
    (_MAP,),
    is_pure=False,
    clauses=(
        Clause("subscripts", _read_subscripts, _write_subscripts, ("map",), _mentioned_operands),
        LOADED,
        STORED,
    ),
)

FORMS = {
    **rows(
        "affine",
        "apply max min",
        Form(
            " {applied-map}{attr-dict}",
            None,
            (_MAP,),
            clauses=(
                Clause("applied-map", _read_map, lambda op: _write_applied(op.attributes["map"]), ("map",)),
            ),
        ),
    ),
    "affine.load": _ACCESS,
    "affine.store": replace(_ACCESS, syntax=" {operand}, {operand}{subscripts}{attr-dict} : {stored}"),
    "affine.for": Form(
        " {counter} {region}{attr-dict}",
        None,
        (*(Attribute(name, Map()) for name in _BOUNDS), Attribute("step", Integer("index")), SEGMENTS),
        is_pure=False,
        clauses=(Clause("counter", _read_counter, _write_counter, (*_BOUNDS, "step")),),
        terminator="affine.yield",
    ),
    # Versions differ in where the generic form has the condition.
    "affine.if": Form(
        " {applied-set}{yielded} {branches}{attr-dict}",
        None,
        (Attribute("condition", _Set()),),
        is_pure=False,
        has_generic_form=False,
        clauses=(
            Clause(
                "applied-set",
                _read_condition,
                lambda op: _write_applied(op.attributes["condition"]),
                ("condition",),
            ),
            YIELDED,
            BRANCHES,
        ),
        terminator="affine.yield",
    ),
    "affine.yield": YIELD,
}
