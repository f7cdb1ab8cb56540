"""A file's structure as the grammar finds it, before any name means anything."""

import re
from typing import NamedTuple

from lark import Token


class RawOperation(NamedTuple):
    results: Token | None
    name: Token
    pieces: "list[Token | RawRegion]"
    debug_location: Token | None


type PlainOperation = re.Match[str]
"""The name of its one result, its own name and the rest, which has no string, comment, alias or region.

Most ops of a model are plain, and need no tokens.
"""


def in_tokens(op: "RawOperation | PlainOperation") -> RawOperation:
    if isinstance(op, RawOperation):
        return op
    results, name = Token("RESULTS", f"%{op[1]}", op.start()), Token("NAME", op[2], op.start(2))
    return RawOperation(results, name, [Token("TEXT", op[3], op.start(3))], None)


class RawBlock(NamedTuple):
    label: Token | None
    operations: list[RawOperation | PlainOperation]


class RawRegion(NamedTuple):
    blocks: list[RawBlock]
