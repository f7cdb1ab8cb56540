"""Tells the names that an op's header defines for its regions from those that it uses, in any dialect."""

import re
from enum import Enum, auto
from functools import lru_cache

from lark import Token

from eqsat_opt.frontend.statements import RawOperation, RawRegion
from eqsat_opt.ir.syntax import SYMBOL, group_end

_FUNCTION_HEADER = re.compile(rf"(?:\s|//.*|\w+\s)*+{SYMBOL}\s*\(")
_DIALECT_BODY = re.compile(r"[#!][\w$.\-]+<")
_EMPTY_BRACES = re.compile(r"\{\s*\}")
# `%i = %lower`, `(%i, %j) = (...)` and `(%i, %j) in (...)`.
_BINDS_AFTER = re.compile(r"\s*=(?!=)|[\s,%\w$.\-]*\)\s*(?:=|in\b)")
_USES_BEFORE = re.compile(
    r"(?:=|\b(?:to|step)|\b(?:ins|outs)\s*\([^()]*|^|(?:=|\b(?:to|step))\s*\([^()]*)\s*$"
)


class Known(Enum):
    """Where else a value of the same name is defined."""

    NOWHERE = auto()
    BEFORE = auto()
    LATER_IN_BLOCK = auto()
    IN_LATER_BLOCK = auto()


def is_binder(name: re.Match[str], raw: RawOperation, known: Known) -> bool:
    """Whether the op defines this name, as `scf.for %i = ...` does."""
    if raw.name.startswith('"'):
        return False
    if raw.name.endswith("func") and not raw.name.endswith("_func"):
        return _has_signature(raw)
    if known is Known.BEFORE:
        return False
    text = name.string
    after = text[name.end() :]
    # MLIR prints an argument as `%name: type`, and a use as `%name : type`.
    is_typed = (after if known is Known.IN_LATER_BLOCK else after.lstrip()).startswith(":")
    if not any(isinstance(piece, RawRegion) or _EMPTY_BRACES.search(piece) for piece in raw.pieces):
        return raw.results is None and _has_signature(raw) and known is Known.NOWHERE and is_typed
    if _BINDS_AFTER.match(after):
        return True
    is_use = _USES_BEFORE.search(text[max(0, name.start() - 200) : name.start()])
    return not is_use and (known is Known.NOWHERE or is_typed)


def _has_signature(raw: RawOperation) -> bool:
    first = raw.pieces[0]
    return isinstance(first, Token) and _FUNCTION_HEADER.match(first) is not None


def is_in_dialect_body(name: re.Match[str]) -> bool:
    """The body of a dialect's attribute or type may use `%` as it likes."""
    return any(name.start() in body for body in _dialect_bodies(name.string))


@lru_cache(maxsize=1)
def _dialect_bodies(text: str) -> list[range]:
    """Those that hold a `%`. It is asked for each of a function's arguments, which may be thousands."""
    spans = ((body.end(), group_end(text, body.end() - 1)) for body in _DIALECT_BODY.finditer(text))
    return [range(start, end) for start, end in spans if "%" in text[start:end]]
