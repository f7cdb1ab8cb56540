"""Resolves SSA names, which turns raw statements into operations that are all still opaque."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from lark import Token

from eqsat_opt.dialects.functions import FUNCTIONS, SHORT_NAMES
from eqsat_opt.frontend.binders import Known, is_binder, is_in_dialect_body
from eqsat_opt.frontend.scanner import without_comments
from eqsat_opt.frontend.statements import PlainOperation, RawBlock, RawOperation, RawRegion, in_tokens
from eqsat_opt.ir.location import Error, Location, Source
from eqsat_opt.ir.operations import BINDER_SLOT, OPERAND_SLOT, REGION_SLOT, Block, Operation, Region, Value
from eqsat_opt.ir.regions import mark_circular_blocks
from eqsat_opt.ir.syntax import STRING, SUFFIX_NAME, split_list
from eqsat_opt.ir.types import Type

MAX_RESULTS = 1_000_000

_NAME = re.compile(rf"{STRING}|//.*|%({SUFFIX_NAME})(?:\s*#(\d{{1,9}}))?", re.ASCII)
_PLAIN_NAME = re.compile(rf"%({SUFFIX_NAME})", re.ASCII)
_RESULT = re.compile(rf"%({SUFFIX_NAME})(?: ?: ?(0x[\dA-Fa-f]+|\d+))?", re.ASCII)
_ARGUMENT = re.compile(rf"%({SUFFIX_NAME}) ?: ?(.+?)(?: ?\b(loc ?\(.*\)))?", re.ASCII)
_SUCCESSOR = re.compile(rf"\^{SUFFIX_NAME}", re.ASCII)


@dataclass(slots=True)
class _Definition:
    values: list[Value]
    block: Block | None
    is_reached: bool = False


@dataclass
class _Scope:
    owner: str
    raw: Sequence[RawBlock] = ()
    definitions: dict[str, _Definition] = field(default_factory=dict)
    block: Block | None = None
    """The block of this scope that is being read."""


class NameResolver:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.scopes: list[_Scope] = []
        self.tidied: dict[str, str] = {}

    def resolve(self, raw: RawRegion, owner: str = "builtin.module") -> Region:
        """All the names of a region are declared first, since a use may come before its definition."""
        scope = _Scope(owner, raw.blocks)
        self.scopes.append(scope)
        blocks = [self._declare_block(raw_block, scope) for raw_block in raw.blocks]
        results = [
            [self._declare_results(raw_op, block, scope) for raw_op in raw_block.operations]
            for raw_block, block in zip(raw.blocks, blocks, strict=True)
        ]
        for raw_block, block, declared in zip(raw.blocks, blocks, results, strict=True):
            scope.block = block
            for raw_op, definitions in zip(raw_block.operations, declared, strict=True):
                op = None if isinstance(raw_op, RawOperation) else self._plain(raw_op, definitions[0].values)
                if op is None:
                    values = [value for definition in definitions for value in definition.values]
                    op = self._operation(in_tokens(raw_op), values, owner)
                block.operations.append(op)
                for definition in definitions:
                    definition.is_reached = True
        self.scopes.pop()
        if len(blocks) > 1:
            mark_circular_blocks(Region(blocks))
        return Region(blocks)

    def _declare_block(self, raw: RawBlock, scope: _Scope) -> Block:
        if raw.label is None:
            return Block([])
        block = Block([], label=_label_of(raw))
        for argument in split_list(raw.label.partition("(")[2][:-1]):
            match = _ARGUMENT.fullmatch(argument)
            if match is None:
                raise self._error(
                    f"expected '%name: type' for a block argument, found '{argument}'", raw.label
                )
            block.arguments.append(Value(Type.parse(match[2]), match[1], debug_location=match[3] or ""))
            self._declare(match[1], _Definition(block.arguments[-1:], block, True), scope, raw.label)
        return block

    def _declare_results(
        self, raw: RawOperation | PlainOperation, block: Block, scope: _Scope
    ) -> list[_Definition]:
        if not isinstance(raw, RawOperation) and (name := raw[1]) not in scope.definitions:
            definition = scope.definitions[name] = _Definition([Value(name=name)], block)
            return [definition]
        raw = in_tokens(raw)
        if raw.results is None:
            return []
        definitions = []
        for name, digits in _RESULT.findall(raw.results):
            count = int(digits[:20], 16 if "x" in digits else 10) if digits else 1
            if not 0 < count <= MAX_RESULTS:
                raise self._error(f"an op has 1 to {MAX_RESULTS:,} results under one name", raw.results)
            indices = range(count) if count > 1 else [None]
            definitions.append(_Definition([Value(name=name, pack_index=index) for index in indices], block))
            self._declare(name, definitions[-1], scope, raw.results)
        return definitions

    def _declare(self, name: str, definition: _Definition, scope: _Scope, token: Token) -> None:
        if name in scope.definitions:
            raise self._error(f"redefinition of SSA value '%{name}'", token)
        scope.definitions[name] = definition

    def _plain(self, raw: PlainOperation, results: list[Value]) -> Operation | None:
        """None unless the op only uses values that come before it."""
        name, pieces = raw[2], _PLAIN_NAME.split(raw[3])
        if name.endswith("func"):
            return None
        operands, near = [], self.scopes[-1].definitions
        for used in pieces[1::2]:
            definition = near.get(used) or (found[1] if (found := self._find(used)) else None)
            if definition is None or not definition.is_reached:
                return None
            operands.append(definition.values[0])
        text = name + OPERAND_SLOT.join(pieces[::2])
        if text not in self.tidied:
            self.tidied[text] = _tidied(text)
        location = Location(self.source, raw.start(2))
        return Operation(name, operands, results[:], location, written=self.tidied[text])

    def _operation(self, raw: RawOperation, results: list[Value], owner: str) -> Operation:
        name = raw.name.value.strip('"')
        if name in SHORT_NAMES and (owner == "func.func" or SHORT_NAMES[name].startswith("builtin.")):
            name = name if raw.name.startswith('"') else SHORT_NAMES[name]
        elif owner == "util.func" and name in ("return", "call"):
            name = f"util.{name}"
        op = Operation(name, [], results, Location(self.source, raw.name.start_pos or 0))
        op.debug_location = raw.debug_location.value if raw.debug_location else ""
        header = _Scope(name)
        self.scopes.append(header)
        written = [raw.name.value]
        for piece in raw.pieces:
            if isinstance(piece, RawRegion):
                op.regions.append(self.resolve(piece, name))
                written.append(REGION_SLOT)
            else:
                written.append(self._with_slots(piece, raw, op))
        self.scopes.pop()
        op.written = _tidied("".join(written))
        return op

    def _with_slots(self, piece: Token, raw: RawOperation, op: Operation) -> str:
        """The piece's text with a slot for each name, whose value joins the op's operands or binders."""
        if "%" not in piece:
            return str(piece.value)
        header, scope = self.scopes[-1], self.scopes[-2]
        is_function = raw.name.endswith("func")

        def slot(match: re.Match[str]) -> str:
            name = match[1]
            if name is None:
                return match[0]
            near = None if is_function or match[2] or header.definitions else scope.definitions.get(name)
            if near and near.is_reached:
                op.operands.append(near.values[0])
                return OPERAND_SLOT
            known = self._known(name)
            if known is Known.NOWHERE and is_in_dialect_body(match):
                return match[0]
            if name not in header.definitions and is_binder(match, raw, known):
                header.definitions[name] = _Definition([Value(name=name)], None, True)
            if name in header.definitions:
                op.binders.append(header.definitions[name].values[0])
                return BINDER_SLOT
            op.operands.append(self._use(name, int(match[2] or 0), (piece.start_pos or 0) + match.start()))
            return OPERAND_SLOT

        return _NAME.sub(slot, piece.value)

    def _known(self, name: str) -> Known:
        found = self._find(name)
        if found is None:
            return Known.NOWHERE
        scope, definition = found
        if definition.is_reached:
            return Known.BEFORE
        return Known.LATER_IN_BLOCK if definition.block is scope.block else Known.IN_LATER_BLOCK

    def _find(self, name: str) -> tuple[_Scope, _Definition] | None:
        """The innermost definition that has been reached, or else the innermost one that comes later."""
        later = None
        for scope in reversed(self.scopes):
            if definition := scope.definitions.get(name):
                if definition.is_reached:
                    return scope, definition
                later = later or (scope, definition)
        return later

    def _use(self, name: str, index: int, offset: int) -> Value:
        where = Location(self.source, offset)
        found = self._find(name)
        if found is None:
            raise Error(f"use of undefined value '%{name}'", where)
        scope, definition = found
        if index >= len(definition.values):
            raise Error(f"'%{name}' has no result #{index}", where)
        if not definition.is_reached and definition.block and definition.block is scope.block:
            if scope.owner in FUNCTIONS and definition.block.label in _reachable_labels(scope.raw):
                raise Error(f"'%{name}' is used before it is defined", where)
            definition.block.is_ordered = False
        return definition.values[index]

    def _error(self, message: str, token: Token) -> Error:
        return Error(message, Location(self.source, token.start_pos or 0))


def _tidied(text: str) -> str:
    return without_comments(text.rstrip()).rstrip()


def _label_of(block: RawBlock) -> str | None:
    return None if block.label is None else block.label.partition("(")[0].strip()


def _reachable_labels(blocks: Sequence[RawBlock]) -> set[str | None]:
    """In any other block, MLIR lets a use come before its definition."""
    last_ops = {_label_of(block): list(map(in_tokens, block.operations[-1:])) for block in blocks}
    reached: set[str | None] = set()
    pending = [_label_of(blocks[0])]
    while pending:
        if (label := pending.pop()) not in reached:
            reached.add(label)
            texts = (
                piece for op in last_ops.get(label, ()) for piece in op.pieces if isinstance(piece, Token)
            )
            pending += _SUCCESSOR.findall(" ".join(texts))
    return reached
