"""Reads a file into a module: finds its structure, resolves SSA names, then decodes the modelled ops."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedToken
from lark.lexer import Lexer

from eqsat_opt.frontend.affine import parse_affine
from eqsat_opt.frontend.bounds import check_bounds
from eqsat_opt.frontend.decoder import Decoder
from eqsat_opt.frontend.grammars import lalr_parser
from eqsat_opt.frontend.names import NameResolver
from eqsat_opt.frontend.scanner import Scanner, without_comments
from eqsat_opt.frontend.statements import RawBlock, RawOperation, RawRegion, in_tokens
from eqsat_opt.frontend.verifier import verify
from eqsat_opt.ir.location import Error, Location, Source
from eqsat_opt.ir.operations import Module, Region
from eqsat_opt.ir.payloads import restored

_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*(?:\n|\Z)", re.MULTILINE)


def split_cases(source: Source) -> list[Source]:
    """The parts of a file between its `// -----` lines."""
    cases = []
    line = source.first_line
    for text in _SPLIT_MARKER.split(source.text):
        cases.append(replace(source, text=text, first_line=line))
        line += text.count("\n") + 1
    return cases


def parse(source: Source) -> Module:
    check_bounds(source)
    scanner = Scanner(source)
    statements = _read_structure(scanner)
    module = Module(source, Region([]))
    for spelling, offset in scanner.affine.items():
        module.affine[without_comments(spelling)] = parse_affine(spelling, Location(source, offset))
    for statement in statements:
        if isinstance(statement, Token):
            module.metadata.append(restored(statement.value, source.payloads))
        elif not isinstance(statement, RawOperation):
            _define_alias(module, *statement)
    for name, offset in scanner.alias_uses.items():
        if name not in module.aliases and name not in module.affine:
            raise Error(f"undefined alias '{name}'", Location(source, offset))
    operations = [statement for statement in statements if isinstance(statement, RawOperation)]
    module.body = NameResolver(source).resolve(RawRegion([RawBlock(None, [*operations])]))
    Decoder(module).decode_all()
    _verify_each_kind(module)
    return module


def _verify_each_kind(module: Module) -> None:
    """Ops with the same text share their attributes, and are equally valid unless they spell out regions."""
    seen = set()
    for op in module.body.walk():
        if id(op.attributes) not in seen or (op.regions and not op.whole_text):
            seen.add(id(op.attributes))
            verify(op)


def _define_alias(module: Module, name: Token, meaning: Token) -> None:
    if name in module.aliases or name in module.affine:
        raise Error(f"redefinition of alias '{name}'", Location(module.source, name.start_pos or 0))
    text = without_comments(meaning.value).strip()
    if text in module.affine:
        module.affine[name.value] = module.affine[text]
    else:
        module.aliases[name.value] = text


def _read_structure(scanner: Scanner) -> list[RawOperation | Token | tuple[Token, Token]]:
    parser = _parser().parse_interactive()
    token = Token("$END", "", 0)
    try:
        for token in scanner.tokens():
            parser.feed_token(token)
        statements: Any = parser.feed_token(Token("$END", "", token.start_pos))
    except UnexpectedToken as error:
        start = token.start_pos or 0
        leading = re.match(r"(?:\s|//.*)*", token)
        where = Location(scanner.source, start + (leading.end() if leading else 0))
        expected = "an operation" if "NAME" in error.expected else "an attribute or a type"
        raise Error(f"expected {expected}", where) from None
    return [in_tokens(item) if isinstance(item, re.Match) else item for item in statements]


class _FedByScanner(Lexer):
    """Stands in for lark's own lexer, which could not find where an op ends."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: object) -> Any:
        return iter(())


class _Statements(Transformer[Token, Any]):
    def start(self, parts: list[Any]) -> list[Any]:
        return [item for part in parts for item in (part if isinstance(part, list) else [part])]

    entry = start

    def alias(self, parts: list[Token]) -> tuple[Token, ...]:
        return tuple(parts)

    def operation(self, parts: list[Any]) -> RawOperation:
        return RawOperation(parts[0], parts[1], parts[2:-1], parts[-1])

    def plain_operations(self, parts: list[Token]) -> Any:
        return parts[0].value

    def block(self, parts: list[Any]) -> RawBlock:
        return RawBlock(parts[0], self.entry(parts[1:]))

    def region(self, parts: list[Any]) -> RawRegion:
        entry, *labelled = parts
        return RawRegion([RawBlock(None, entry), *labelled] if entry or not labelled else labelled)


@cache
def _parser() -> Lark:
    return lalr_parser("structure.lark", lexer=_FedByScanner, transformer=_Statements())
