"""The symbols that ops refer to, also where an op is only text."""

import re

from eqsat_opt.ir.operations import Operation
from eqsat_opt.ir.syntax import SYMBOL


def symbol_name(spelled: str) -> str:
    """`main`, for `@main`, `@"main"` or `"main"`."""
    return spelled.removeprefix("@").strip('"')


def symbols_in(text: str) -> list[str]:
    return list(map(symbol_name, re.findall(SYMBOL, text))) if "@" in text else []


def mentioned_symbols(op: Operation) -> list[str]:
    """Without those in its regions. A function in its custom form mentions its own name."""
    if op.written is not None:
        return symbols_in(op.written)
    callees = [op.attributes["callee"]] if "callee" in op.attributes else []
    texts = (
        item for item in (*op.attributes.values(), *op.extra_attributes.values()) if isinstance(item, str)
    )
    return [*callees, *symbols_in(" ".join(texts))]
