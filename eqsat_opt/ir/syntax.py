"""The lexical pieces of MLIR that types, attributes and ops share."""

import re

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
BARE_NAME = r"[A-Za-z_][\w$.]*+"
SUFFIX_NAME = r"(?:\d++|[A-Za-z_$.\-][\w$.\-]*+)"
SYMBOL = rf"@(?:{STRING}|{BARE_NAME})"
# An alias has no dot in its name and no body; `#dialect.name` and `#dialect<...>` are not aliases.
# Nor is the `#1` of `%name#1`. But one may follow a letter, as in `tensor<4x!element>`.
ALIAS = r"[#!](?<![\w$.\-]#(?=\d))[A-Za-z_$\-\d][\w$\-]*+(?![.<])"
# In a set, `) >` may also begin `(...) >= 0`.
AFFINE = r"affine_(?:map|set)\s*<[^{}\"]*?\)\s*>(?!\s*=)"

_NESTING = re.compile(rf"{STRING}|{AFFINE}|->|[<(\[{{}}\])>,]")


def group_end(text: str, start: int) -> int:
    """The offset after the bracket that closes the one at `start`."""
    depth = 0
    for token in _NESTING.finditer(text, start):
        if token[0] in ("<", "(", "[", "{"):
            depth += 1
        elif token[0] in (">", ")", "]", "}"):
            depth -= 1
            if depth == 0:
                return token.end()
    return len(text)


def split_list(text: str) -> list[str]:
    """The items of a comma-separated list, whose own brackets and strings may hold commas."""
    items = []
    start = position = 0
    while token := _NESTING.search(text, position):
        position = group_end(text, token.start()) if token[0] in ("<", "(", "[", "{") else token.end()
        if token[0] == ",":
            items.append(text[start : token.start()].strip())
            start = position
    last = text[start:].strip()
    return [*items, last] if items or last else []
