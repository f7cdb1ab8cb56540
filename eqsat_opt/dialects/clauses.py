"""Pieces of custom syntax that a form's template cannot spell, each with its reader and its writer."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from eqsat_opt.dialects.signatures import Shorthand, Types, listed, read_type, read_type_list
from eqsat_opt.ir.affine import AffineAttribute
from eqsat_opt.ir.operations import BINDER_SLOT, OPERAND_SLOT, Operation, Value
from eqsat_opt.ir.syntax import split_list
from eqsat_opt.ir.types import Type

OPERANDS = rf"(?:{OPERAND_SLOT}(?: ?, ?{OPERAND_SLOT})*+)?"


class Findings(Protocol):
    """What has been read of an op so far."""

    operand_types: Types
    result_types: Types
    attributes: dict[str, Any]
    extra_attributes: dict[str, str]
    binder_types: Types
    applied: str


class Cursor(Protocol):
    """Each method takes something off the front of `text`, and raises ValueError if that is not there."""

    text: str
    affine: Mapping[str, AffineAttribute]
    operand_count: int

    @property
    def reading(self) -> Findings: ...
    def accept(self, pattern: str) -> str | None: ...
    def expect(self, pattern: str) -> str: ...
    def group(self, opener: str) -> str: ...
    def parsed(self, text: str) -> AffineAttribute: ...


@dataclass(frozen=True)
class Clause:
    """A template names it as `{name}`."""

    name: str
    read: Callable[[Cursor], None]
    write: Callable[[Operation], str]
    attributes: tuple[str, ...] = ()
    """Those that it spells."""
    mentions: Callable[[Operation], list[Value]] | None = None
    """The op's operands in the order of the text, if that is not their own."""


def slots(count: int) -> str:
    return ", ".join([OPERAND_SLOT] * count)


def types_of(values: list[Value]) -> list[Type]:
    return [value.type for value in values]


def add_operands(cursor: Cursor, types: Types) -> None:
    cursor.reading.operand_types = [*cursor.reading.operand_types, *types]


def take_type(cursor: Cursor) -> Type:
    type, cursor.text = read_type(cursor.text)
    return type


def take_results(cursor: Cursor) -> None:
    """`-> T` or `-> (T, U)`, if it is there."""
    if cursor.accept("->"):
        cursor.reading.result_types, cursor.text = read_type_list(cursor.text)


def take_bindings(cursor: Cursor) -> int:
    """The number of pairs in `(%argument = %operand, ...)`."""
    return cursor.expect(rf"\( ?(?:{BINDER_SLOT} ?= ?{OPERAND_SLOT} ?,? ?)*\)").count(BINDER_SLOT)


def write_bindings(count: int) -> str:
    return f"({', '.join([f'{BINDER_SLOT} = {OPERAND_SLOT}'] * count)})"


def signature(
    name: str, expand: Callable[[Types, int], tuple[Types, Types]], write: Callable[[Types, Types], str]
) -> Clause:
    """The types at the end of an op, as a `Shorthand` reads and writes them."""
    shorthand = Shorthand(expand, write)

    def read(cursor: Cursor) -> None:
        types, cursor.text = shorthand.read(cursor.text, cursor.operand_count)
        cursor.reading.operand_types, cursor.reading.result_types = types

    return Clause(name, read, lambda op: write(types_of(op.operands), types_of(op.results)))


def _read_carried(cursor: Cursor) -> None:
    if cursor.accept("iter_args"):
        count = take_bindings(cursor)
        take_results(cursor)
        if count != len(cursor.reading.result_types):
            raise ValueError(cursor.text)
        add_operands(cursor, cursor.reading.result_types)


def _write_carried(op: Operation) -> str:
    return f" iter_args{write_bindings(len(op.results))}{YIELDED.write(op)}" if op.results else ""


def _read_body_arguments(cursor: Cursor) -> None:
    items = [re.fullmatch(rf"{BINDER_SLOT} ?: ?(.+)", item) for item in split_list(cursor.group("(")[1:-1])]
    if not all(items):
        raise ValueError(cursor.text)
    cursor.reading.binder_types = [read_type(item[1])[0] for item in items if item]


CARRIED = Clause("carried", _read_carried, _write_carried)
"""`iter_args(%argument = %operand, ...) -> (T, ...)`"""

YIELDED = Clause(
    "yielded", take_results, lambda op: f" -> ({listed(types_of(op.results))})" if op.results else ""
)

BODY_ARGUMENTS = Clause(
    "body-arguments",
    _read_body_arguments,
    lambda op: f"({', '.join(f'{BINDER_SLOT}: {value.type}' for value in op.body.arguments)})",
)
