"""What a row of a dialect's table says about an op's text."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from eqsat_opt.dialects.attribute_groups import Group
from eqsat_opt.dialects.attribute_kinds import Kind
from eqsat_opt.dialects.clauses import Clause
from eqsat_opt.dialects.signatures import element_of
from eqsat_opt.ir.types import Type

REQUIRED: Any = object()


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    default: Any = REQUIRED
    old_name: str | None = None
    of_result: Callable[[Type], Any] | None = None
    """Set for a part of the last result's type that the operands do not determine. It has no text."""
    was_operand: bool = False
    """Whether some versions pass it as a last, constant operand."""
    default_from: Callable[[Mapping[str, Any], Sequence[Type]], Any] | None = None
    """A default that depends on the other attributes or on the operands' types."""
    is_always_spelled: bool = False

    def default_in(self, attributes: Mapping[str, Any], operands: Sequence[Type]) -> Any:
        return self.default_from(attributes, operands) if self.default_from else self.default


RESULT_SHAPE = Attribute("shape", Kind(), of_result=lambda type: type.shape)
RESULT_ELEMENT = Attribute("element", Kind(), of_result=lambda type: element_of(type).element)
RESULT_COUNT = Attribute("results", Kind(), of_result=lambda _: 0)
"""The number of results. The decoder counts them."""


@dataclass(frozen=True)
class Form:
    """The text of an op.

    `syntax` is the custom form, or None if there is only the generic one. In it, `[...]` is optional,
    `{name}` is an attribute, a group, a clause, a shorthand of signatures.py or one of the parts below, and
    the rest stands for itself.

        {operands}  {operand}  {operand-type}  {region}  {ins}  {outs}  {results}
        {attr-dict}            the attributes that have no other place
        {attributes}  {attrs}  more of them, after `attributes` or `attrs =`
        {arguments}            a function's arguments and results
        {loop-operands}        `%argument = %operand, ...`, for every region
        {inputs-and-inits}     `(%input init: %init), ...`
        {applied}  {reducer}   a reduction's body as the name of an op, or with its arguments in pairs
        {algorithm}            a dot's algorithm, which joins the attributes that we do not model
    """

    syntax: str | None
    operand_count: int | None
    """None if it varies."""
    attributes: tuple[Attribute, ...] = ()
    """In the order in which the op's constructor takes them."""
    is_pure: bool = True
    has_generic_form: bool = True
    """False where we know too little of the op to turn its custom form into the generic one."""
    has_implied_body: bool = False
    """Whether the generic form spells out a region that just yields its first argument."""
    groups: tuple[Group, ...] = ()
    other_syntaxes: tuple[str, ...] = ()
    """Custom forms that are read but never written."""
    clauses: tuple[Clause, ...] = ()
    terminator: str = ""
    """The op that the custom form may leave out at the end of a region."""
    ignored: str = "(?!)"
    """A pattern for the `name = value` of attributes that say nothing. Only an op that stays keeps them."""
    is_loosely_typed: bool = False
    """Whether it is pure on unranked tensors too, and may state any result type."""

    def has_part(self, name: str) -> bool:
        return f"{{{name}}}" in (self.syntax or "")

    def group(self, name: str) -> Group | None:
        return next((group for group in self.groups if group.name == name), None)

    def clause(self, name: str) -> Clause | None:
        return next((clause for clause in self.clauses if clause.name == name), None)

    def is_grouped(self, name: str) -> bool:
        """Whether a dictionary holds this attribute inside a group."""
        return any(name in group.members and not group.is_inline_only for group in self.groups)

    def attribute(self, name: str) -> Attribute | None:
        return next((item for item in self.attributes if name in (item.name, item.old_name)), None)


@dataclass(frozen=True)
class Part:
    name: str


@dataclass(frozen=True)
class Optional:
    steps: "tuple[Step, ...]"


type Step = str | Part | Optional


@cache
def steps_of(syntax: str) -> tuple[Step, ...]:
    """A backslash makes a bracket stand for itself."""
    steps: list[Step] = []
    for optional, part, literal in re.findall(r"\[(.*?)\]|\{(.*?)\}|((?:\\.|[^\[{\\])+)", syntax):
        steps.append(
            Optional(steps_of(optional)) if optional else Part(part) if part else literal.replace("\\", "")
        )
    return tuple(steps)


def rows(dialect: str, names: str, form: Form) -> dict[str, Form]:
    """Gives each of the space-separated `names` the same form."""
    return {f"{dialect}.{name}": form for name in names.split()}
