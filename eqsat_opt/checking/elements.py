"""Which element types each op takes. The shape rules do not say, and the interpreter takes more than MLIR."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from eqsat_opt.ir.types import Type

ELEMENTS = (
    *("f32", "i32", "i8", "f16", "ui8", "i1", "f64", "i64"),
    *("bf16", "ui32", "i16", "index", "ui64", "ui16"),
)
"""The likeliest first."""
COMPLEX = "complex<f32>"

# b is i1, i any other signless integer, u an unsigned one, x index, f a float and c a complex number.
# The first line whose pattern fits an op's whole name gives the kinds of its operands.
_KINDS = {
    r"stablehlo\.(add|multiply|maximum|minimum|compare|select|clamp|convert)": "biufc",
    r"stablehlo\.(subtract|negate|divide|power)": "iufc",
    r"stablehlo\.(remainder|bitcast_convert)": "iuf",
    r"stablehlo\.(abs|sign)": "ifc",
    r"stablehlo\.(and|or|xor|not)": "biu",
    r"stablehlo\.(shift_\w+|popcnt|count_leading_zeros)": "iu",
    r"stablehlo\.(ceil|floor|round_\w+|is_finite|reduce_precision|fma|complex)": "f",
    r"stablehlo\.\w+|chlo\.(conj|square)": "fc",
    r"arith\.select": "bixf",
    r"arith\.bitcast": "if",
    r"arith\.(\w+f|fpto\w+)": "f",
    r"arith\.(ext.i|trunci|.itofp)": "bi",
    r"arith\.\w+|math\.(absi|ctlz|ctpop|cttz|ipowi)": "bix",
    r"tosa\.logical_(and|or|xor|not)": "b",
    r"tosa\.(bitwise_\w+|clz|\w+_shift|\w*div)": "i",
    r"tosa\.(select|cast|identity)": "bif",
    r"tosa\.(abs|add|sub|mul|negate|m..imum|equal|greater\w*|clamp)|linalg\.(add|sub|mul|div|max|min)": "if",
    r"(?i)tfl?\.(logical_?\w+)": "b",
    r"(?i)tfl?\.(bitwise_?\w+|invert)": "i",
    r"(?i)tfl?\.(cast|select_?v2|identity|(not_?)?equal)": "bif",
    r"(?i)tfl?\.(abs|add(v2)?|sub|mul|neg|sign|square|m..imum|(less|greater)\w*|\w+_?like|relu6?)": "if",
    r".*": "f",
}
# What a cast gives, and how the width of its result compares with that of its operand.
_CASTS = {
    r"stablehlo\.convert": ("biufc", "<=>"),
    r"stablehlo\.bitcast_convert": ("iuf", "="),
    r"arith\.bitcast": ("if", "="),
    r"arith\.ext.i": ("i", ">"),
    r"arith\.trunci": ("bi", "<"),
    r"arith\.extf": ("f", ">"),
    r"arith\.truncf": ("f", "<"),
    r"arith\.fpto.i": ("i", "<=>"),
    r"arith\..itofp": ("f", "<=>"),
    r"arith\.index_cast\w*": ("bix", "<=>"),
    r"tosa\.cast|tf\.Cast|tfl\.cast": ("bif", "<=>"),
}
PRECISIONS = ("DEFAULT", "HIGH", "HIGHEST")
ORDERS = {"FLOAT": "fc", "TOTALORDER": "f", "SIGNED": "i", "UNSIGNED": "bu"}


@cache
def kind(element: str) -> str:
    return {"i1": "b", "index": "x", "bf16": "f", "tf32": "f"}.get(element, element[:1].replace("s", "i"))


def is_inexact(element: str) -> bool:
    return kind(element) in "fc"


@cache
def _entry(name: str) -> tuple[str, tuple[str, str] | None]:
    name = name.replace("chlo.broadcast_", "stablehlo.")
    kinds = next(kinds for pattern, kinds in _KINDS.items() if re.fullmatch(pattern, name))
    return kinds, next((cast for pattern, cast in _CASTS.items() if re.fullmatch(pattern, name)), None)


def takes(name: str, element: str) -> bool:
    """Whether the elementwise op computes on that type. A condition or an exponent may have another."""
    return kind(element) in _entry(name)[0]


def is_cast(name: str) -> bool:
    return _entry(name)[1] is not None


def casts(name: str, source: str, target: str) -> bool:
    kinds, widths = _entry(name)[1] or ("", "")
    old, new = Type(source).element_bits, Type(target).element_bits
    if "index_cast" in name and (source == "index") == (target == "index"):
        return False
    return takes(name, source) and kind(target) in kinds and "<=>"[(new >= old) + (new > old)] in widths


def main_operand(name: str) -> int:
    return int("select" in name.lower())


def is_valid(name: str, operands: Sequence[Type], attributes: Mapping[str, Any]) -> bool:
    """Whether MLIR accepts the elementwise op on these types."""
    element = operands[main_operand(name)].element
    if not name.startswith(("arith.", "math.")) and not all(type.is_tensor for type in operands):
        return False
    if name == "math.fpowi" and kind(operands[1].element) != "i":
        return False
    if is_cast(name):
        return casts(name, element, attributes["element"])
    if kind(element) not in ORDERS.get(attributes.get("compare_type", ""), kind(element)):
        return False
    return takes(name, element) and not (name.endswith("hlo.complex") and element not in ("f32", "f64"))
