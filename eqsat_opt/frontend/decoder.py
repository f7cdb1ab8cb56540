"""Gives the modelled ops their attributes and types. An op in a form that we do not know stays opaque."""

import re
from typing import Any

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.forms import REQUIRED, RESULT_COUNT, Form
from eqsat_opt.frontend.bodies import bind_body_arguments, has_known_body
from eqsat_opt.frontend.op_text import Reading, read_op
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import OPERAND_SLOT, UNKNOWN_TYPE, Module, Operation, Region, Value
from eqsat_opt.ir.payloads import restored
from eqsat_opt.ir.syntax import ALIAS, STRING
from eqsat_opt.ir.types import Type

# What a file's generic ops of unknown dialects are read as.
FOREIGN_FORM = Form(None, None, is_pure=False)

_ALIAS_USE = re.compile(rf"{STRING}|({ALIAS})", re.ASCII)
_DANGLING_COMMA = re.compile(rf"{STRING}|({OPERAND_SLOT} ?, ?[:),]|{OPERAND_SLOT} {OPERAND_SLOT})")
_MAX_EXPANSION = 1 << 20
_MAX_RANK = 1000


class Decoder:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.readings: dict[tuple[str, str], Reading | None] = {}
        self.attributes: dict[tuple[str, str], dict[str, Any]] = {}
        """Shared by the ops with that name and text."""
        self.expansions: dict[str, str] = {}
        # An alias refers only to earlier ones, except that locations may refer forward.
        for name, text in module.aliases.items():
            expanded = self._expand(text)
            if len(expanded) <= len(text) + _MAX_EXPANSION and not text.startswith("loc"):
                self.expansions[name] = expanded

    def decode_all(self) -> None:
        self._decode_region(self.module.body, "builtin.module")

    def _decode_region(self, region: Region, owner: str) -> None:
        for block in region.blocks:
            if self.expansions:
                for argument in block.arguments:
                    argument.type = Type.parse(self._expand(str(argument.type)))
            for op in block.operations:
                self.decode(op, owner)
                for inner in op.regions:
                    self._decode_region(inner, op.name)

    def decode(self, op: Operation, owner: str) -> None:
        if op.written is None:
            return
        is_generic = op.written.startswith('"')
        form = FORMS.get(op.name, FOREIGN_FORM if is_generic and not op.regions else None)
        if form is None:
            return
        key = (op.name, op.written)
        if key not in self.readings:
            try:
                self.readings[key] = self._read(op.written, form)
            except ValueError:
                self.readings[key] = None
        reading = self.readings[key]
        if reading is None:
            _reject_if_malformed(op, form)
        elif reading.rest:
            if (
                owner == "func.func"
                and re.match(r"\w", reading.rest)
                and ":" in op.written.removesuffix(reading.rest)
            ):
                raise Error(f"unexpected '{reading.rest.split()[0]}' after this {op.name}", op.location)
        elif len(reading.operand_types) != len(op.operands):
            problem = f"{len(op.operands)} operands, but types for {len(reading.operand_types)}"
            raise Error(f"this {op.name} has {problem}", op.location)
        elif op.results and len(reading.result_types) != len(op.results):
            problem = f"{len(reading.result_types)} results, but names for {len(op.results)}"
            raise Error(f"this {op.name} has {problem}", op.location)
        elif len(reading.result_types) == len(op.results):
            attributes = (
                self.attributes[key] if key in self.attributes else _complete_attributes(op, form, reading)
            )
            if attributes is not None and has_known_body(op, form, reading):
                _adopt(op, form, reading, attributes)
                if key not in self.attributes and not any(item.was_operand for item in form.attributes):
                    self.attributes[key] = attributes

    def _read(self, text: str, form: Form) -> Reading:
        reading = read_op(self._expand(text), form, self.module.affine)
        for name, value in reading.attributes.items():
            if isinstance(value, Literal):
                reading.attributes[name] = Literal(
                    restored(value.text, self.module.source.payloads), value.type
                )
        return reading

    def _expand(self, text: str) -> str:
        if not self.expansions:
            return text
        return _ALIAS_USE.sub(lambda match: self.expansions.get(match[1], match[0]), text)


def _reject_if_malformed(op: Operation, form: Form) -> None:
    """Some text is wrong in every version of an op."""
    text = op.written or ""
    if any(match[1] for match in _DANGLING_COMMA.finditer(text)):
        raise Error(f"expected a list of operands, separated by commas, in this {op.name}", op.location)
    needs_types = text.startswith('"') or (form.is_pure and op.operands and not op.regions)
    if needs_types and not re.search(r": ?[\w(!]", text):
        raise Error(f"expected ':' and the types of this {op.name}", op.location)


def _adopt(op: Operation, form: Form, reading: Reading, attributes: dict[str, Any]) -> None:
    op.attributes, op.extra_attributes, op.style = attributes, reading.extra_attributes, reading.style
    if form.has_part("inputs-and-inits") and not op.style.generic:
        op.operands = op.operands[::2] + op.operands[1::2]
    for operand, type in zip(op.operands, reading.operand_types, strict=True):
        _state_type(operand, type, op)
    for result, type in zip(op.results, reading.result_types, strict=True):
        _state_type(result, type, op)
    if op.binders or reading.applied or form.clauses:
        bind_body_arguments(op, form, reading)


def _complete_attributes(op: Operation, form: Form, reading: Reading) -> dict[str, Any] | None:
    """All of the form's attributes, or None if one is missing."""
    attributes = dict(reading.attributes)
    operand_count = len(op.operands)
    for attribute in form.attributes:
        # An empty list asks for the default that depends on the op.
        if attribute.name in attributes and not (attribute.default_from and attributes[attribute.name] == ()):
            continue
        if attribute is RESULT_COUNT:
            attributes[attribute.name] = len(reading.result_types)
        elif attribute.of_result and reading.result_types:
            attributes[attribute.name] = attribute.of_result(reading.result_types[-1])
        elif attribute.was_operand and (values := _constant_integers(op.operands[-1:])) is not None:
            attributes[attribute.name] = values
            operand_count -= 1
        elif (default := attribute.default_in(attributes, reading.operand_types)) is not REQUIRED:
            attributes[attribute.name] = default
        else:
            return None
    if form.operand_count not in (None, operand_count):
        # An attribute that we do not know may bring operands, as the scales of a dot_general do.
        if form.is_loosely_typed or reading.extra_attributes:
            return None
        raise Error(f"{op.name} takes {form.operand_count} operands, not {operand_count}", op.location)
    return {attribute.name: attributes[attribute.name] for attribute in form.attributes}


def _constant_integers(operands: list[Value]) -> tuple[int, ...] | None:
    definer = operands[0].definer if operands else None
    if definer is None or definer.operands or definer.name not in FORMS or not FORMS[definer.name].is_pure:
        return None
    literal = next(iter(definer.attributes.values()), None)
    if not isinstance(literal, Literal) or literal.type.rank != 1:
        return None
    return literal.integers(_MAX_RANK) or None


def _state_type(value: Value, type: Type, op: Operation) -> None:
    if value.type is type or value.type is UNKNOWN_TYPE:
        value.type = type
        return
    if value.type != type and value.type.is_modelled and type.is_modelled:
        raise Error(
            f"'%{value.name}' has type {value.type}, but this {op.name} gives it type {type}", op.location
        )
    if not value.type.element or type.is_modelled:
        value.type = type
