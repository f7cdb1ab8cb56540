"""Loops and branches: the scf and cf dialects."""

import re
from dataclasses import replace

from eqsat_opt.dialects.attribute_kinds import Integers, Kind, String, Unit
from eqsat_opt.dialects.clauses import (
    CARRIED,
    OPERANDS,
    YIELDED,
    Clause,
    Cursor,
    add_operands,
    slots,
    take_bindings,
    take_results,
    take_type,
    types_of,
    write_bindings,
)
from eqsat_opt.dialects.forms import Attribute, Form
from eqsat_opt.dialects.signatures import BOOLEAN, INDEX, listed, read_function_type, write_function_type
from eqsat_opt.ir.operations import BINDER_SLOT, OPERAND_SLOT, REGION_SLOT, Operation
from eqsat_opt.ir.syntax import SUFFIX_NAME, split_list
from eqsat_opt.ir.types import Type

YIELD = Form("{attr-dict}[ {operands} : {operand-types}]", None, is_pure=False)

_REGION = rf"{re.escape(REGION_SLOT)}|\{{ ?\}}"


def _read_counter(cursor: Cursor) -> None:
    cursor.reading.attributes["unsignedCmp"] = bool(cursor.accept("unsigned"))
    cursor.expect(rf"{BINDER_SLOT} ?= ?{OPERAND_SLOT} to {OPERAND_SLOT} step {OPERAND_SLOT}")
    CARRIED.read(cursor)
    type = take_type(cursor) if cursor.accept(":") else INDEX
    cursor.reading.operand_types = [type] * 3 + [*cursor.reading.operand_types]
    cursor.reading.binder_types = [type, *cursor.reading.result_types]


def _write_counter(op: Operation) -> str:
    bounds = f"{BINDER_SLOT} = {OPERAND_SLOT} to {OPERAND_SLOT} step {OPERAND_SLOT}"
    type = op.operands[0].type
    sign = "unsigned " if op.attributes["unsignedCmp"] else ""
    return sign + bounds + CARRIED.write(op) + ("" if type == INDEX else f" : {type}")


def _read_branches(cursor: Cursor) -> None:
    cursor.expect(_REGION)
    if cursor.accept("else"):
        cursor.expect(_REGION)


def _read_state(cursor: Cursor) -> None:
    if cursor.text.startswith("("):
        take_bindings(cursor)
    cursor.expect(":")
    reading = cursor.reading
    (reading.operand_types, reading.result_types), cursor.text = read_function_type(cursor.text)
    reading.binder_types = reading.operand_types


def _write_state(op: Operation) -> str:
    bindings = f" {write_bindings(len(op.operands))}" if op.operands else ""
    return f"{bindings} : {write_function_type(types_of(op.operands), types_of(op.results))}"


def _operand_of_type(type: Type) -> Clause:
    def read(cursor: Cursor) -> None:
        cursor.expect(OPERAND_SLOT)
        add_operands(cursor, [type])

    return Clause("selector", read, lambda _: OPERAND_SLOT)


def _take_typed_operands(cursor: Cursor) -> None:
    if cursor.expect(OPERANDS):
        cursor.expect(":")
        add_operands(cursor, [take_type(cursor)])
        while cursor.accept(","):
            add_operands(cursor, [take_type(cursor)])


def _write_forwarded(op: Operation) -> str:
    values = op.operands[1:]
    return f" {slots(len(values))} : {listed(types_of(values))}" if values else ""


def _read_grid(cursor: Cursor) -> None:
    values = rf"\( ?{OPERANDS} ?\)"
    rank = cursor.expect(rf"\([{BINDER_SLOT}, ]*\) ?= ?{values} ?to ?{values} ?step ?{values}").count(
        BINDER_SLOT
    )
    if cursor.accept("init"):
        cursor.expect(values)
    take_results(cursor)
    reading = cursor.reading
    reading.operand_types, reading.binder_types = [*[INDEX] * 3 * rank, *reading.result_types], [INDEX] * rank


def _write_grid(op: Operation) -> str:
    rank = len(op.body.arguments)
    counters, values = ", ".join([BINDER_SLOT] * rank), f"({slots(rank)})"
    initial = f" init ({slots(len(op.results))})" if op.results else ""
    return f"({counters}) = {values} to {values} step {values}{initial}{YIELDED.write(op)}"


def _read_reductions(cursor: Cursor) -> None:
    if cursor.accept(r"\("):
        _take_typed_operands(cursor)
        cursor.expect(rf"\) ?(?:{re.escape(REGION_SLOT)} ?,? ?)+")


def _write_reductions(op: Operation) -> str:
    operands = f"({slots(len(op.operands))} : {listed(types_of(op.operands))})"
    return f"{operands} {', '.join([REGION_SLOT] * len(op.regions))}" if op.operands else ""


def _read_cases(cursor: Cursor) -> None:
    if cursor.accept("->"):
        types = [take_type(cursor)]
        while cursor.accept(","):
            types.append(take_type(cursor))
        cursor.reading.result_types = types
    cases = []
    while cursor.accept("case"):
        cases.append(int(cursor.expect(r"-?\d{1,18}")))
        cursor.expect(_REGION)
    cursor.expect(rf"default ?(?:{_REGION})")
    cursor.reading.attributes["cases"] = tuple(cases)


def _write_cases(op: Operation) -> str:
    results = f" -> {listed(types_of(op.results))}" if op.results else ""
    cases = "".join(f" case {case} {REGION_SLOT}" for case in op.attributes["cases"])
    return f"{results}{cases} default {REGION_SLOT}"


def _read_successors(cursor: Cursor) -> None:
    successors: list[tuple[str, int]] = []
    while not successors or cursor.accept(","):
        label = cursor.expect(rf"\^{SUFFIX_NAME}")
        types = split_list(cursor.group("(")[1:-1].partition(":")[2]) if cursor.text.startswith("(") else []
        add_operands(cursor, [Type.parse(type) for type in types])
        successors.append((label, len(types)))
    cursor.reading.attributes["successors"] = tuple(successors)


def _write_successors(op: Operation) -> str:
    types = iter(types_of(op.operands[op.name == "cf.cond_br" :]))
    return ", ".join(
        label + (f"({slots(count)} : {listed([next(types) for _ in range(count)])})" if count else "")
        for label, count in op.attributes["successors"]
    )


BRANCHES = Clause(
    "branches",
    _read_branches,
    lambda op: REGION_SLOT + (f" else {REGION_SLOT}" if op.regions[1].blocks else ""),
)
_CONDITION = _operand_of_type(BOOLEAN)

WHILE = Form(
    "{state} {region} do {region}{attributes}",
    None,
    is_pure=False,
    clauses=(Clause("state", _read_state, _write_state),),
)

# Each is a label and the number of operands that go there.
_BRANCH = Form(
    " {successors}{attr-dict}",
    None,
    (Attribute("successors", Kind()),),
    is_pure=False,
    has_generic_form=False,
    clauses=(Clause("successors", _read_successors, _write_successors, ("successors",)), _CONDITION),
)

FORMS = {
    "scf.for": Form(
        " {counter} {region}{attr-dict}",
        None,
        (Attribute("unsignedCmp", Unit(), False),),
        is_pure=False,
        clauses=(Clause("counter", _read_counter, _write_counter, ("unsignedCmp",)),),
        terminator="scf.yield",
    ),
    "scf.if": Form(
        " {selector}{yielded} {branches}{attr-dict}",
        1,
        is_pure=False,
        clauses=(_CONDITION, YIELDED, BRANCHES),
        terminator="scf.yield",
    ),
    # The default region comes last in the custom form, and first in the generic one.
    "scf.index_switch": Form(
        " {selector}{attr-dict}{cases}",
        1,
        (Attribute("cases", Integers()),),
        is_pure=False,
        has_generic_form=False,
        clauses=(_operand_of_type(INDEX), Clause("cases", _read_cases, _write_cases, ("cases",))),
        terminator="scf.yield",
    ),
    "scf.while": WHILE,
    "scf.condition": Form(
        "({selector}){attr-dict}{forwarded}",
        None,
        is_pure=False,
        clauses=(_CONDITION, Clause("forwarded", _take_typed_operands, _write_forwarded)),
    ),
    "scf.execute_region": Form("{yielded} {region}{attr-dict}", 0, is_pure=False, clauses=(YIELDED,)),
    "scf.parallel": Form(
        " {grid} {region}{attr-dict}",
        None,
        is_pure=False,
        has_generic_form=False,
        clauses=(Clause("grid", _read_grid, _write_grid),),
    ),
    "scf.reduce": Form(
        "{reductions}{attr-dict}",
        None,
        is_pure=False,
        clauses=(Clause("reductions", _read_reductions, _write_reductions),),
    ),
    "scf.reduce.return": YIELD,
    "scf.yield": YIELD,
    "cf.assert": Form(
        " {selector}, {msg}{attr-dict}",
        1,
        (Attribute("msg", String()),),
        is_pure=False,
        clauses=(_CONDITION,),
    ),
    "cf.br": _BRANCH,
    "cf.cond_br": replace(_BRANCH, syntax=" {selector}, {successors}{attr-dict}"),
}
