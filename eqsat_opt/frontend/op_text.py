"""Reads one modelled op's text, in the generic form or by its custom syntax."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from eqsat_opt.dialects.clauses import OPERANDS
from eqsat_opt.dialects.forms import Form, Optional, Part, Step, steps_of
from eqsat_opt.dialects.linalg import SEGMENTS
from eqsat_opt.dialects.signatures import (
    SHORTHANDS,
    Types,
    read_function_type,
    read_type,
    read_type_list,
)
from eqsat_opt.frontend.affine import parse_affine
from eqsat_opt.ir.affine import AffineAttribute
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import BINDER_SLOT, OPERAND_SLOT, REGION_SLOT, Style
from eqsat_opt.ir.syntax import BARE_NAME, STRING, group_end, split_list
from eqsat_opt.ir.types import Type

_REGION = rf"{re.escape(REGION_SLOT)}|\{{ ?\}}"
_ENTRY = re.compile(rf"({BARE_NAME}|{STRING}) ?(?:= ?(.+))?", re.DOTALL)


@dataclass
class Reading:
    """What an op's text says."""

    operand_types: Types = ()
    result_types: Types = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    extra_attributes: dict[str, str] = field(default_factory=dict)
    style: Style = field(default_factory=Style)
    argument_locations: list[str] = field(default_factory=list)
    """The debug locations of the arguments that the op's header binds."""
    binder_types: Types = ()
    applied: str = ""
    """The op that a reduction applies, if its body is implied."""
    rest: str = ""
    """The text after the op's last type, which should be empty."""


def read_op(text: str, form: Form, affine: Mapping[str, AffineAttribute]) -> Reading:
    """Raises ValueError if `text`, which starts with the op's name, is in no form that we know."""
    if text.startswith('"'):
        return _Reader(text, form, affine).read(None)
    for syntax in form.other_syntaxes:
        with suppress(ValueError):
            return _Reader(text, form, affine).read(syntax)
    if form.syntax is None:
        raise ValueError(text)
    return _Reader(text, form, affine).read(form.syntax)


def read_dictionary(text: str) -> dict[str, str]:
    """The entries of `{a = 1, b}` as text; a unit attribute's is empty."""
    entries = {}
    for item in split_list(text[1:-1]):
        entry = _ENTRY.fullmatch(item)
        if entry is None:
            raise ValueError(item)
        entries[entry[1]] = entry[2] or ""
    return entries


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@cache
def _literal_pattern(literal: str) -> str:
    return " ?".join(re.escape(word) for word in re.findall(r"\w+|\S", literal))


class _Reader:
    """Each method takes something off the front of `text`."""

    def __init__(self, text: str, form: Form, affine: Mapping[str, AffineAttribute]) -> None:
        self.text = text
        self.form = form
        self.affine = affine
        self.operand_count = text.count(OPERAND_SLOT)
        self.reading = Reading()
        self.samples: dict[str, str] = {}

    def read(self, syntax: str | None) -> Reading:
        if syntax is None:
            self.generic()
        else:
            self.expect(BARE_NAME)
            self.custom(steps_of(syntax))
        self.reading.rest = self.text
        return self.reading

    def accept(self, pattern: str) -> str | None:
        match = _compiled(pattern).match(self.text)
        if match is None:
            return None
        self.text = self.text[match.end() :].lstrip()
        return match[0].rstrip()

    def expect(self, pattern: str) -> str:
        found = self.accept(pattern)
        if found is None:
            raise ValueError(self.text)
        return found

    def group(self, opener: str) -> str:
        if not self.text.startswith(opener):
            raise ValueError(self.text)
        end = group_end(self.text, 0)
        found, self.text = self.text[:end], self.text[end:].lstrip()
        return found

    def generic(self) -> None:
        self.expect(rf"{STRING} ?\( ?{OPERANDS} ?\)")
        has_properties = self.text.startswith("<")
        if has_properties:
            self.dictionary(self.group("<")[1:-1].strip())
            self.samples |= dict.fromkeys(self.reading.extra_attributes, "")
        self.accept(rf"\( ?(?:{_REGION})(?: ?, ?(?:{_REGION}))* ?\)")
        if self.text.startswith("{"):
            self.dictionary(self.group("{"))
        self.expect(":")
        (self.reading.operand_types, self.reading.result_types), self.text = read_function_type(self.text)
        self.reading.style = Style(True, has_properties or not self.samples, self.samples)

    def custom(self, steps: tuple[Step, ...]) -> None:
        for step in steps:
            match step:
                case str():
                    self.expect(_literal_pattern(step))
                case Part(name):
                    self.part(name)
                case Optional(inner):
                    before = self.text
                    try:
                        self.custom(inner)
                    except ValueError:
                        self.text = before
        self.reading.style = Style(samples=self.samples)

    def part(self, name: str) -> None:
        reading = self.reading
        match name:
            case "operands":
                self.expect(OPERANDS)
            case "operand":
                self.expect(OPERAND_SLOT)
            case "region":
                self.expect(_REGION)
            case "attr-dict":
                if self.text.startswith("<{"):
                    self.dictionary(self.group("<")[1:-1])
                if self.text.startswith("{"):
                    self.dictionary(self.group("{"))
            case "attributes" | "attrs":
                if self.accept("attributes|attrs ?="):
                    self.dictionary(self.group("{"))
            case "ins" | "outs":
                self.segment(name)
            case "results":
                reading.result_types = self.arrow_types()
            case "arguments":
                self.arguments()
            case "operand-type":
                type, self.text = read_type(self.text)
                reading.operand_types = (type,)
            case "loop-operands":
                self.expect(rf"(?:{BINDER_SLOT} ?= ?{OPERAND_SLOT} ?,? ?)*")
            case "inputs-and-inits":
                self.expect(rf"(?:\( ?{OPERAND_SLOT} init ?: ?{OPERAND_SLOT} ?\) ?,? ?)+")
            case "applied":
                reading.applied = self.expect(BARE_NAME)
            case "reducer":
                self.reducer()
            case "algorithm":
                reading.extra_attributes[name] = f"#stablehlo.dot_algorithm{self.group('<')}"
            case _ if clause := self.form.clause(name):
                clause.read(self)
            case _ if group := self.form.group(name):
                reading.attributes |= group.read_inline(self.expect(group.inline_pattern))
            case _ if name in SHORTHANDS:
                signature, self.text = SHORTHANDS[name].read(self.text, self.operand_count)
                reading.operand_types, reading.result_types = signature
            case _:
                self.inline_attribute(name)

    def inline_attribute(self, name: str) -> None:
        attribute = self.form.attribute(name)
        assert attribute is not None, f"no attribute {name} in {self.form.syntax}"
        value = attribute.kind.read_inline(self.expect(attribute.kind.inline_pattern))
        self.reading.attributes[name] = value
        if name == "value" and isinstance(value, Literal):
            types = (value.type,)
            self.reading.operand_types, self.reading.result_types = (
                (types, ()) if self.operand_count else ((), types)
            )

    def parsed(self, text: str) -> AffineAttribute:
        try:
            return parse_affine(text)
        except Error:
            raise ValueError(text) from None

    def reducer(self) -> None:
        types: list[Type] = []
        while self.text.startswith("("):
            types += self.decorated_types(self.group("("), "arg_attrs")
        self.expect(re.escape(REGION_SLOT))
        self.reading.binder_types = types

    def dictionary(self, text: str) -> None:
        for name, value in read_dictionary(text).items():
            key = name.strip('"')
            group, attribute = self.form.group(key), self.form.attribute(key)
            if group and not group.is_inline_only:
                self.reading.attributes |= group.read(value)
            elif attribute and not attribute.of_result and not self.form.is_grouped(key):
                self.reading.attributes[attribute.name] = attribute.kind.read(value, self.affine)
            elif not _compiled(self.form.ignored).fullmatch(f"{key} = {value}"):
                self.reading.extra_attributes[name] = value
                continue
            self.samples[key] = value[:80]

    def segment(self, keyword: str) -> None:
        """`ins(%a, %b : T, U)` or `outs(...)`. An output that is a tensor comes back as a result."""
        types: list[Type] = []
        if self.accept(keyword):
            types = [Type.parse(item) for item in split_list(self.group("(")[1:-1].partition(":")[2])]
        reading = self.reading
        if keyword == "outs":
            reading.result_types = [type for type in types if str(type).startswith("tensor")]
            if SEGMENTS in self.form.attributes:
                reading.attributes[SEGMENTS.name] = (len(reading.operand_types), len(types))
        reading.operand_types = [*reading.operand_types, *types]

    def arrow_types(self) -> Types:
        types: list[Type] = []
        while self.accept("," if types else "->"):
            more, self.text = read_type_list(self.text)
            types += more
        return types

    def arguments(self) -> None:
        """A function's `(%a: T {attributes} loc(...), ...) -> (U {attributes}, ...)`."""
        arguments = self.decorated_types(self.group("("), "arg_attrs")
        results: Types = []
        if self.accept("->"):
            if self.text.startswith("("):
                results = self.decorated_types(self.group("("), "res_attrs")
            else:
                results, self.text = read_type_list(self.text)
        self.reading.attributes["function_type"] = (arguments, results)

    def decorated_types(self, text: str, attribute_name: str) -> Types:
        types, dictionaries = [], []
        for item in split_list(text[1:-1]):
            type, rest = read_type(re.sub(rf"^{BINDER_SLOT} ?: ?", "", item))
            end = group_end(rest, 0) if rest.startswith("{") else 0
            location = rest[end:].strip()
            if location and not location.startswith("loc"):
                raise ValueError(item)
            types.append(type)
            dictionaries.append(rest[:end] or "{}")
            if attribute_name == "arg_attrs":
                self.reading.argument_locations.append(location)
        if set(dictionaries) - {"{}"}:
            self.reading.attributes[attribute_name] = f"[{', '.join(dictionaries)}]"
        return types
