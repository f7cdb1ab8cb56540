"""The symbols that ops refer to, also where an op is only text."""

import re

from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.syntax import SYMBOL

# One in a string counts too, and does not hide the next: `"a@", @f`.
_MENTION = re.compile(rf"(?=({SYMBOL}))")
_ESCAPE = re.compile(rb'\\(["\\nt]|[0-9A-Fa-f]{2})')
_SHORT = {b'"': b'"', b"\\": b"\\", b"n": b"\n", b"t": b"\t"}


def symbol_name(spelled: str) -> str:
    """`main`, for `@main`, `@"main"`, `@"\\6Dain"` or `"main"`. Only the escapes that are needed stay."""
    name = spelled.removeprefix("@").removeprefix('"').removesuffix('"')
    if "\\" not in name:
        return name
    escaped = name.encode(errors="surrogateescape")
    raw = _ESCAPE.sub(lambda match: _SHORT.get(match[1]) or bytes.fromhex(match[1].decode()), escaped)
    return "".join(map(_spelled, raw.decode(errors="surrogateescape")))


def _spelled(character: str) -> str:
    if character.isprintable() and character != '"':
        return character.replace("\\", "\\\\")
    return "".join(f"\\{byte:02X}" for byte in character.encode(errors="surrogateescape"))


def symbols_in(text: str) -> list[str]:
    return list(map(symbol_name, _MENTION.findall(text))) if "@" in text else []


def mentioned_symbols(op: Operation) -> list[str]:
    """Without those in its regions. A function in its custom form mentions its own name."""
    if op.written is not None:
        return symbols_in(op.written)
    callees = [op.attributes["callee"]] if "callee" in op.attributes else []
    texts = (
        item for item in (*op.attributes.values(), *op.extra_attributes.values()) if isinstance(item, str)
    )
    return [*callees, *symbols_in(" ".join(texts))]
