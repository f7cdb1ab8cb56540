"""Spells one decoded op, in the generic form or by its custom syntax."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.attribute_groups import Group
from eqsat_opt.dialects.attribute_kinds import Keywords
from eqsat_opt.dialects.clauses import slots
from eqsat_opt.dialects.forms import Attribute, Form, Optional, Part, Step, steps_of
from eqsat_opt.dialects.functions import FUNCTIONS, SHORT_NAMES
from eqsat_opt.dialects.hlo import LIST_NAMES, REDUCERS
from eqsat_opt.dialects.linalg import SEGMENTS, input_count
from eqsat_opt.dialects.signatures import SHORTHANDS, element_of, listed, write_function_type, write_type_list
from eqsat_opt.ir.operations import (
    BINDER_SLOT,
    OPERAND_SLOT,
    REGION_SLOT,
    Block,
    Operation,
    Region,
    Style,
    Value,
)

_UNKNOWN_FORM = Form(None, None)


class OpText(NamedTuple):
    """Text with slots, and what fills them."""

    template: str
    operands: Sequence[Value]
    binders: Sequence[Value]
    regions: Sequence[Region]
    twins: Mapping[Value, Value] = {}
    """Block arguments that go by the name of a binder."""


def op_text(op: Operation, generic: bool) -> OpText:
    form = FORMS.get(op.name, _UNKNOWN_FORM)
    if op.written is not None and not (generic and _can_become_generic(op, form)):
        name = op.written.partition(" ")[0]
        # A generic function gives its body no default dialect.
        written = op.name + op.written.removeprefix(name) if generic and name in SHORT_NAMES else op.written
        if op.name in FUNCTIONS:
            written = written.replace(f"{BINDER_SLOT} :", f"{BINDER_SLOT}:")
        if op.style is None or op.style.generic:
            return OpText(written, op.operands, op.binders, op.regions)
        return _custom_text(written, op, form, op.binders)
    writer = _Writer(op, form)
    can_be_generic = form.has_generic_form or (op.regions and (writer.style.generic or not form.clauses))
    if not _fits_custom_form(op, form) or (can_be_generic and (generic or writer.style.generic)):
        return writer.generic()
    template = op.name + writer.custom(steps_of(form.syntax or ""))
    for clause in form.clauses:
        if clause.mentions:
            return OpText(template, clause.mentions(op), (), ())
    if BINDER_SLOT not in template:
        return _custom_text(template, op, form, ())
    binders = _in_pairs(op.body.arguments) if form.has_part("reducer") else op.body.arguments
    unlabelled = [Region([replace(region.blocks[0], label=None)]) for region in op.regions]
    if not form.has_part("loop-operands"):
        unlabelled[1:] = op.regions[1:]
    return _custom_text(template, op, form, binders)._replace(regions=unlabelled)


def _fits_custom_form(op: Operation, form: Form) -> bool:
    if form.has_part("loop-operands"):
        lists = (op.operands, op.results, *(region.blocks[0].arguments for region in op.regions))
        return len({tuple(value.type for value in values) for values in lists}) == 1
    if form.has_part("one-type"):
        return len({value.type for value in (*op.operands, *op.results)}) == 1
    return form.syntax is not None


def _custom_text(template: str, op: Operation, form: Form, binders: Sequence[Value]) -> OpText:
    if form.has_part("inputs-and-inits"):
        return OpText(template, _in_pairs(op.operands), binders, op.regions)
    if binders and form.has_part("loop-operands"):
        twins = dict(zip(op.regions[1].blocks[0].arguments, binders, strict=True))
        return OpText(template, op.operands, binders, op.regions, twins)
    return OpText(template, op.operands, binders, op.regions)


def _in_pairs(values: Sequence[Value]) -> list[Value]:
    """Each value of the first half, followed by its partner in the second."""
    half = len(values) // 2
    return [value for pair in zip(values[:half], values[half:], strict=True) for value in pair]


def _applied(op: Operation) -> str:
    """The name of the op that stands for a reduction's whole body, if there is one."""
    match op.body.operations:
        case [inner, last] if (
            inner.name.removeprefix(f"{op.dialect}.") in REDUCERS
            and (inner.operands, last.operands) == (op.body.arguments, inner.results)
            and not inner.extra_attributes
            and {str(value.type) for value in (*inner.operands, *inner.results, *op.operands[1:])}
            == {f"tensor<{element_of(op.operands[0].type)}>"}
        ):
            return inner.name
    return ""


def _can_become_generic(op: Operation, form: Form) -> bool:
    if op.style is None or op.style.generic or not form.has_generic_form:
        return False
    # The implied body of a fill or a copy would have to convert its value.
    return not form.has_implied_body or len({element_of(value.type) for value in op.operands}) == 1


def _dictionary(entries: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{name} = {text}' if text else name for name, text in sorted(entries.items()))}}}"


class _Writer:
    def __init__(self, op: Operation, form: Form) -> None:
        self.op = op
        self.form = form
        self.style = op.style or Style()
        self.operand_types = [value.type for value in op.operands]
        self.result_types = [value.type for value in op.results]

    def generic(self) -> OpText:
        op = self.op
        inherent, extra = self.entries(in_custom_form=False), dict(op.extra_attributes)
        inherent |= {name: extra.pop(name) for name in self.style.samples if name in extra}
        if not self.style.properties:
            inherent, extra = {}, inherent | extra
        regions = op.regions or self.missing_regions()
        parts = [
            f'"{op.name}"({slots(len(op.operands))})',
            f"<{_dictionary(inherent)}>" if inherent else "",
            f"({', '.join([REGION_SLOT] * len(regions))})" if regions else "",
            _dictionary(extra) if extra else "",
            f": {write_function_type(self.operand_types, self.result_types)}",
        ]
        return OpText(" ".join(filter(None, parts)), op.operands, (), regions)

    def missing_regions(self) -> list[Region]:
        """The regions that the custom form leaves out."""
        if self.form.has_implied_body:
            arguments = [Value(element_of(type)) for type in self.operand_types]
            terminator = Operation("linalg.yield", arguments[:1], [], self.op.location, style=self.style)
            return [Region([Block([terminator], arguments)])]
        if self.op.name == "builtin.module":
            return [Region([Block([], label="^bb0")])]
        return [Region([])] if self.form.has_part("region") else []

    def entries(self, in_custom_form: bool) -> dict[str, str]:
        """The modelled attributes that stand in a dictionary."""
        placed = self.placed() if in_custom_form else set()
        entries = {
            group.name: group.write(self.op.attributes)
            for group in self.form.groups
            if not group.is_inline_only and placed.isdisjoint(group.members) and self.is_group_spelled(group)
        }
        for attribute in self.form.attributes:
            if (
                attribute.name not in placed
                and not self.form.is_grouped(attribute.name)
                and self.is_spelled(attribute)
            ):
                value = self.op.attributes[attribute.name]
                name = attribute.old_name if attribute.old_name in self.style.samples else attribute.name
                assert name is not None
                if in_custom_form and isinstance(attribute.kind, Keywords):
                    entries[name] = attribute.kind.write_inline(value)
                else:
                    entries[name] = attribute.kind.write(value, self.sample(name))
        return entries

    def sample(self, name: str) -> str:
        """How the input spelled this attribute, or else another list of the same generation of StableHLO."""
        samples = self.style.samples
        if name in samples or name not in LIST_NAMES or self.op.dialect != "stablehlo":
            return samples.get(name, "")
        return next((text for other, text in samples.items() if other in LIST_NAMES), "")

    def placed(self) -> set[str]:
        """The attributes that have a place of their own in the custom form."""
        form = self.form
        return {
            SEGMENTS.name,
            *(name for clause in form.clauses for name in clause.attributes),
            *(attribute.name for attribute in form.attributes if form.has_part(attribute.name)),
            *(member for group in form.groups if form.has_part(group.name) for member in group.members),
        }

    def is_group_spelled(self, group: Group) -> bool:
        members = (attribute for attribute in self.form.attributes if attribute.name in group.members)
        return group.is_required or any(map(self.is_spelled, members))

    def is_spelled(self, attribute: Attribute) -> bool:
        is_operand = attribute.was_operand and len(self.op.operands) != self.form.operand_count
        default = attribute.default_in(self.op.attributes, self.operand_types)
        is_default = self.op.attributes[attribute.name] == default and not attribute.is_always_spelled
        return not (attribute.of_result or is_operand or is_default)

    def is_present(self, part: str) -> bool:
        if group := self.form.group(part):
            return self.is_group_spelled(group)
        attribute = self.form.attribute(part)
        return self.is_spelled(attribute) if attribute else bool(self.part(part))

    def custom(self, steps: tuple[Step, ...]) -> str:
        pieces = []
        for step in steps:
            match step:
                case str():
                    pieces.append(step)
                case Part(name):
                    pieces.append(self.part(name))
                case Optional(inner) if all(
                    self.is_present(part.name) for part in inner if isinstance(part, Part)
                ):
                    pieces.append(self.custom(inner))
        return "".join(pieces)

    def part(self, name: str) -> str:
        operand_count = len(self.op.operands)
        match name:
            case "operands":
                return slots(operand_count - (self.form.syntax or "").count("{operand}"))
            case "operand":
                return OPERAND_SLOT
            case "region":
                return REGION_SLOT
            case "attr-dict":
                entries = self.entries(in_custom_form=True) | dict(self.op.extra_attributes)
                return f" {_dictionary(entries)}" if entries else ""
            case "attributes":
                return f" attributes{entries_text}" if (entries_text := self.part("attr-dict")) else ""
            case "attrs" | "algorithm":
                return ""
            case "operand-type":
                return str(self.operand_types[0])
            case "loop-operands":
                return ", ".join([f"{BINDER_SLOT} = {OPERAND_SLOT}"] * operand_count)
            case "inputs-and-inits":
                return ", ".join([f"({OPERAND_SLOT} init: {OPERAND_SLOT})"] * (operand_count // 2))
            case "applied":
                return _applied(self.op)
            case "reducer":
                return "" if _applied(self.op) else self.reducer()
            case _ if clause := self.form.clause(name):
                return clause.write(self.op)
            case _ if group := self.form.group(name):
                return group.write_inline(self.op.attributes)
            case "ins" | "outs":
                count = input_count(self.op)
                types = self.operand_types[:count] if name == "ins" else self.operand_types[count:]
                return f" {name}({slots(len(types))} : {listed(types)})" if types else ""
            case "results":
                return f" -> {write_type_list(self.result_types)}" if self.result_types else ""
            case _ if name in SHORTHANDS:
                return SHORTHANDS[name].write(self.operand_types, self.result_types)
        attribute = self.form.attribute(name)
        assert attribute is not None, f"{self.op.name} is never made by a rule"
        return attribute.kind.write_inline(self.op.attributes[name])

    def reducer(self) -> str:
        arguments = [f"{BINDER_SLOT}: {value.type}" for value in _in_pairs(self.op.body.arguments)]
        pairs = (
            f"({first}, {second})" for first, second in zip(arguments[::2], arguments[1::2], strict=True)
        )
        return f"{' '.join(pairs)} {REGION_SLOT}"
