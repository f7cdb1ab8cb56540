"""Modules, functions, calls and globals: the builtin and func dialects, and IREE's util."""

import re

from eqsat_opt.dialects.attribute_kinds import (
    Definition,
    Elements,
    FunctionType,
    Kind,
    SymbolName,
    TypeText,
    Visibility,
)
from eqsat_opt.dialects.forms import Attribute, Form
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.types import Type


class _InitialValue(Elements):
    """`#util.byte_pattern<n>` fills each byte with `n`."""

    def read_inline(self, text: str) -> Literal:
        pattern = re.fullmatch(r"#util\.byte_pattern<(\d{1,3})> ?:(.+)", text)
        if pattern is None:
            return super().read_inline(text)
        element = f"{int(pattern[1]):02X}" * (Type.parse(pattern[2].strip()).element_bits // 8)
        return super().read_inline(f'dense<"0x{element}"> :{pattern[2]}')


_NAME = Attribute("sym_name", Definition())
_VISIBILITY = Attribute("sym_visibility", Visibility('"{}"'), "")
_FUNCTION_SYNTAX = "[ {sym_visibility}] {sym_name}{arguments}{attributes}[ {region}]"
_FUNCTION_ATTRIBUTES = (
    Attribute("arg_attrs", Kind(), ""),
    Attribute("function_type", FunctionType()),
    Attribute("res_attrs", Kind(), ""),
    _NAME,
    _VISIBILITY,
)
_RETURN = Form("{attr-dict} {operands}[ : {operand-types}]", None, is_pure=False)
_CALL_SYNTAX = " {callee}({operands}){attr-dict} : {functional-type}"
_CALLEE = Attribute("callee", SymbolName())
_GLOBAL = Attribute("global", SymbolName())


def _util(syntax: str, operand_count: int | None, *attributes: Attribute) -> Form:
    return Form(syntax, operand_count, attributes, is_pure=False, has_generic_form=False)


FORMS = {
    "builtin.module": Form(
        "[ {sym_name}]{attributes} {region}", 0, (Attribute("sym_name", Definition(), ""),), is_pure=False
    ),
    "func.func": Form(_FUNCTION_SYNTAX, 0, _FUNCTION_ATTRIBUTES, is_pure=False),
    "func.return": _RETURN,
    "func.call": Form(_CALL_SYNTAX, None, (_CALLEE,), is_pure=False),
    "util.func": _util(_FUNCTION_SYNTAX, 0, *_FUNCTION_ATTRIBUTES),
    "util.return": _RETURN,
    "util.call": _util(_CALL_SYNTAX, None, _CALLEE),
    "util.global": _util(
        "[ {sym_visibility}][ mutable] {sym_name}{attr-dict}[ = {initial_value}][ : {type}]",
        0,
        _NAME,
        _VISIBILITY,
        Attribute("initial_value", _InitialValue(), None),
        Attribute("type", TypeText(), ""),
    ),
    "util.global.address": _util("[ immutable] {global}{attr-dict} : {result-type}", 0, _GLOBAL),
    "util.global.load": _util("[ immutable] {global}{attr-dict} : {result-type}", 0, _GLOBAL),
    "util.global.load.indirect": _util("[ immutable] {operands}{attr-dict} : {arrow-type}", 1),
    "util.optimization_barrier": _util("{attr-dict} {operands} : {same-types}", None),
    "util.unfoldable_constant": _util("{attr-dict} {value}", 0, Attribute("value", Elements())),
}

# Inside a function, and at the top of a file, these may stand without their dialect.
SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
    "call_indirect": "func.call_indirect",
    "constant": "func.constant",
}
FUNCTIONS = ("func.func", "util.func")
