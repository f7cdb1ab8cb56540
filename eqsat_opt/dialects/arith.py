"""The arith and math dialects."""

import re

from eqsat_opt.dialects.attribute_kinds import Elements, Flags, NumberedKeyword
from eqsat_opt.dialects.clauses import Clause, Cursor, signature
from eqsat_opt.dialects.forms import RESULT_ELEMENT, Attribute, Form, rows
from eqsat_opt.dialects.signatures import listed
from eqsat_opt.ir.literal import Literal

_OVERFLOW = Attribute("overflowFlags", Flags("#arith.overflow", ("nsw", "nuw")), frozenset())
_FAST_MATH = Attribute(
    "fastmath",
    Flags("#arith.fastmath", ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"), "fast"),
    frozenset(),
)
_FLAG_SYNTAX = {_OVERFLOW: "[ overflow{overflowFlags}]", _FAST_MATH: "[ fastmath{fastmath}]"}
_HALVES = signature("halves", lambda types, _: ([*types] * 2,) * 2, lambda operands, _: str(operands[0]))
_SUM_AND_CARRY = signature(
    "sum-and-carry", lambda types, _: ([types[0]] * 2, types), lambda _, results: listed(results)
)
_SCALED = signature(
    "scaled",
    lambda types, _: (types[:2], types[2:]),
    lambda operands, results: f"{listed(operands)} to {results[0]}",
)


class _Value(Elements):
    """A number without a type is an i64 or an f64."""

    _NUMBER = r"-?\d[\w.+\-]*"
    inline_pattern = f"{Elements.inline_pattern}|{_NUMBER}"

    def read_inline(self, text: str) -> Literal:
        if re.fullmatch(self._NUMBER, text):
            text += " : f64" if "." in text else " : i64"
        return super().read_inline(text)


def _form(operand_count: int, *attributes: Attribute, types: str = "same-type") -> Form:
    flags = "".join(_FLAG_SYNTAX.get(attribute, "") for attribute in attributes)
    predicate = " {predicate}," if attributes and attributes[0].name == "predicate" else ""
    return Form(f"{predicate} {{operands}}{flags}{{attr-dict}} : {{{types}}}", operand_count, attributes)


def _read_exact(cursor: Cursor) -> None:
    if cursor.accept(r"exact\b"):
        cursor.reading.extra_attributes["isExact"] = ""


# No rule knows the poison that it adds, so it is an attribute that we do not model.
_EXACT = Clause("exact", _read_exact, lambda _: "")


def _predicate(names: str) -> Attribute:
    return Attribute("predicate", NumberedKeyword(tuple(names.split())))


FORMS = {
    "arith.constant": Form("{attr-dict} {value}", 0, (Attribute("value", _Value()),)),
    **rows("arith", "addi muli shli subi", _form(2, _OVERFLOW)),
    **rows(
        "arith", "andi ceildivsi ceildivui floordivsi maxsi maxui minsi minui ori remsi remui xori", _form(2)
    ),
    **rows(
        "arith",
        "divsi divui shrsi shrui",
        Form(" {operands}{exact}{attr-dict} : {same-type}", 2, clauses=(_EXACT,)),
    ),
    **rows(
        "arith", "addf divf maxf maximumf maxnumf minf minimumf minnumf mulf remf subf", _form(2, _FAST_MATH)
    ),
    **rows(
        "arith",
        "mulsi_extended mului_extended",
        Form(" {operands}{attr-dict} : {halves}", 2, clauses=(_HALVES,)),
    ),
    "arith.addui_extended": Form(" {operands}{attr-dict} : {sum-and-carry}", 2, clauses=(_SUM_AND_CARRY,)),
    "arith.negf": _form(1, _FAST_MATH),
    "arith.cmpi": _form(2, _predicate("eq ne slt sle sgt sge ult ule ugt uge"), types="test-type"),
    "arith.cmpf": _form(
        2,
        _predicate("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"),
        _FAST_MATH,
        types="test-type",
    ),
    "arith.select": _form(3, types="scalar-select-type"),
    **rows(
        "arith",
        "bitcast extsi extui fptosi fptoui index_cast index_castui sitofp uitofp",
        _form(1, RESULT_ELEMENT, types="cast-type"),
    ),
    **rows("arith", "extf truncf", _form(1, RESULT_ELEMENT, _FAST_MATH, types="cast-type")),
    **rows(
        "arith",
        "scaling_extf scaling_truncf",
        Form(" {operands}{attr-dict} : {scaled}", 2, clauses=(_SCALED,)),
    ),
    "arith.trunci": _form(1, RESULT_ELEMENT, _OVERFLOW, types="cast-type"),
    **rows(
        "math",
        """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10
        log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc""",
        _form(1, _FAST_MATH),
    ),
    **rows("math", "absi ctlz ctpop cttz", _form(1)),
    **rows("math", "isfinite isinf isnan isnormal", _form(1, _FAST_MATH, types="test-type")),
    **rows("math", "atan2 copysign powf", _form(2, _FAST_MATH)),
    "math.ipowi": _form(2),
    "math.fpowi": _form(2, _FAST_MATH, types="first-type"),
    "math.fma": _form(3, _FAST_MATH),
}
