"""Constants, elementwise ops, and the ops that have no proposer of their own."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import dtype_of, has_dtype, integer_range, literal_of
from eqsat_opt.backend.interpreter import can_evaluate
from eqsat_opt.backend.interpreter.conversion import convert
from eqsat_opt.checking import elements
from eqsat_opt.checking.choosing import Chooser
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.drafts import Draft, Proposer
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.rulebook import Rulebook
from eqsat_opt.checking.stock import ELEMENTWISE
from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.attribute_kinds import Boolean, Flags, NumberedKeyword
from eqsat_opt.dialects.forms import REQUIRED, Attribute
from eqsat_opt.egraph.calls import attributes_of, expand
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_from, type_term
from eqsat_opt.ir.types import Type

_CHOICES: dict[str, tuple[Any, ...]] = {
    "comparison_direction": ("EQ", "NE", "LT", "LE", "GT", "GE"),
    "nan_mode": ("PROPAGATE", "PROPAGATE", "IGNORE"),
    "fused_activation_function": ("NONE", "NONE", "RELU", "RELU6"),
    "padding": ("SAME", "VALID"),
    "round": ("false", "true"),
    "exponent_bits": (2, 5, 8, 11),
    "mantissa_bits": (1, 2, 7, 10, 23),
}
_ORDERS = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED"}


def choices_for(attribute: Attribute) -> tuple[Any, ...]:
    """The values of an attribute that is one of a few words."""
    return (
        attribute.kind.names
        if isinstance(attribute.kind, NumberedKeyword)
        else _CHOICES.get(attribute.name, ())
    )


def _attribute(dice: Dice, attribute: Attribute, operand: str, want: Type) -> Any:
    """None if nothing is known of it."""
    if choices := choices_for(attribute):
        return dice.choice(choices)
    if isinstance(attribute.kind, Flags):
        named = [word for word in dice.words if word in attribute.kind.names]
        flags = [flag for flag in attribute.kind.names if dice.chance(0.8 if flag in named else 0.3)]
        has_any = dice.chance(0.7 if named else 0.3)
        return frozenset(dice.choice((flags, named or flags, attribute.kind.names)) if has_any else ())
    if isinstance(attribute.kind, Boolean):
        return dice.chance(0.3)
    match attribute.name:
        case "compare_type":
            order = _ORDERS.get(elements.kind(operand)) or dice.choice(("FLOAT", "FLOAT", "TOTALORDER"))
            return dice.choice(("NOTYPE", order))
        case "min_val" | "max_val":
            bound = dice.randint(0, 6) * (-1 if attribute.name == "min_val" else 1)
            return f"{float(bound) if elements.is_inexact(operand) else bound} : {operand}"
    if attribute.of_result:
        return attribute.of_result(want)
    return None if attribute.default is REQUIRED else attribute.default


@cache
def _operators(book: Rulebook, head: str, element: str, dialect: str | tuple[str, ...]) -> list[str]:
    """The ops that a node stands for: those of the dialect that take the type, if there are any."""
    names = [
        name
        for name, function in book.functions.items()
        if isinstance(function.expansion, Group) and function.expansion.head == head
        if can_evaluate(name.partition("/")[0])
    ]
    names = [name for name in names if elements.takes(name.partition("/")[0], element)] or names
    return [name for name in names if name.startswith(dialect)] or names


def operator_name(op: Draft) -> str:
    """The op of a node that stands for many."""
    builder = op.builder
    if operator := op.known(0):
        return str(operator if isinstance(operator, str) else operator.args[0])

    def propose() -> str:
        # StableHLO is what most rules meet.
        dialect = op.dice.choice(("stablehlo", "stablehlo", "")) if op.want.container else ("arith", "math")
        return op.dice.choice(_operators(builder.book, op.atom.head, op.want.element, dialect))

    if pattern := builder.query.definition(op.atom.args[0]):
        return str(builder.need(pattern.args[0], propose))
    is_named = builder.book.functions[op.atom.head].inputs[0] == "String"
    return str(op.attribute(0, propose)) if is_named else propose()


def expansion_of(op: Draft, declared: str, operand: str, result: Type) -> Term:
    """The node of an op with random attributes, and no operands."""
    function = op.builder.book.functions.get(declared)
    name = declared.partition("/")[0]
    if function is None or function.expansion is None or name not in FORMS:
        raise Mismatch
    attributes = attributes_of(name)

    def argument(sort: str) -> Any:
        if sort in ("Value", "Values"):
            return None
        value = _attribute(op.dice, next(attributes), operand, result)
        return (
            {"i64": 1, "Ints": (1, 1, 1, 1)}.get(sort) or op.builder.any_of(sort) if value is None else value
        )

    term: Term = expand(function.expansion, declared, [argument(sort) for sort in function.inputs])
    return term


def _elementwise(op: Draft) -> None:
    builder, dice, want = op.builder, op.dice, op.want
    declared = operator_name(op)
    name, count = declared.partition("/")[0], len(op.atom.args) - 1
    element = _operand_element(op, name, expansion_of(op, declared, want.element, want).args[0].args[2])

    def operator() -> Any:
        is_reachable = not elements.is_cast(name) or elements.casts(name, element, want.element)
        result = want if is_reachable else want.with_element(dice.choice(dice.elements))
        return expansion_of(op, declared, element, result).args[0]

    agreement = op.attribute(0, operator).args[1]
    main = want.with_element(element)
    # An operand that is an op may not reach the wanted type, and the others then follow it.
    places = sorted(
        range(count),
        key=lambda at: (op.known(1 + at) is None, not builder.query.definitions(op.atom.args[1 + at])),
    )
    for at in places:
        wanted = _operand_type(dice, name, agreement, at, main)
        if _is_parameter(agreement, at):
            builder.build(op.atom.args[1 + at], wanted, content=(0,))
            continue
        found = builder.type_of(builder.build(op.atom.args[1 + at], wanted))
        if wanted.shape == main.shape and (found.rank or agreement not in ("select", "clamp")):
            main = replace(main, shape=found.shape, container=found.container)
        if wanted.element == main.element and at >= elements.main_operand(name):
            main = main.with_element(found.element)


def _operand_element(op: Draft, name: str, result: str) -> str:
    dice, wanted = op.dice, op.want.element
    if known := op.known_type(1 + elements.main_operand(name)):
        return known.element
    if elements.is_cast(name):
        fitting = [element for element in dice.elements if elements.casts(name, element, wanted)]
        if fitting:
            return (
                op.builder.element
                if op.builder.element in fitting and dice.chance(0.3)
                else dice.choice(fitting)
            )
    preferred = op.builder.element if result == "i1" else wanted
    if result == "%" and elements.COMPLEX in dice.elements and dice.chance(0.5):
        preferred = elements.COMPLEX
    if elements.takes(name, preferred) and not (elements.kind(preferred) == "c" and "complex" in result):
        return preferred
    return dice.choice([element for element in dice.elements if elements.takes(name, element)])


def _is_parameter(agreement: str, at: int) -> bool:
    return (agreement == "first" and at > 0) or (agreement == "stretched two" and at == 2)


def _operand_type(dice: Dice, name: str, agreement: str, at: int, main: Type) -> Type:
    if _is_parameter(agreement, at):
        return Type.tensor((1,), main.element if agreement == "first" else "i8")
    type = main.with_element("i1") if at < elements.main_operand(name) else main
    if agreement == "same shape" and at:
        return type.with_element("i32")
    if (agreement, at) in (("select", 0), ("clamp", 0), ("clamp", 2)) and dice.chance(0.25):
        return replace(type, shape=(), container="" if name.startswith("arith") else type.container)
    if agreement.startswith(("stretched", "trailing", "placed")) and dice.chance(0.3):
        kept = type.shape[0 if agreement.startswith("stretched") else dice.randint(0, type.rank) :]
        return replace(type, shape=tuple(dice.choice((1, extent, extent)) for extent in kept))
    return type


def _element_value(builder: Chooser, element: str) -> Any:
    dice = builder.dice
    if elements.is_inexact(element):
        return dice.choice((-0.0, math.inf, -math.inf, math.nan)) if dice.chance(0.2) else dice.real()
    # Guards often compare a constant with another, or with a number that they name.
    limits = integer_range(dtype_of(Type(element)))
    known = [value for value in builder.values.values() if type(value) is int and value in limits]
    return dice.choice(known) if known and dice.chance(0.25) else dice.integer_of(element)


def literal_term(builder: Chooser, values: list[Any], type: Type) -> Term:
    """One value makes a splat."""
    exact = np.array(values, dtype_of(type) if not elements.is_inexact(type.element) else np.float64)
    array = np.resize(convert(exact, dtype_of(type)), type.shape if len(values) > 1 else ())
    literal = literal_of(array, type if len(values) > 1 else replace(type, shape=()))
    term = builder.stock.calls.literals.term(replace(literal, type=type))
    builder.stock.note_constants()
    return term


def _constant(op: Draft) -> None:
    builder, dice, type = op.builder, op.dice, op.want
    form = None
    if atom := builder.query.definition(op.atom.args[1]):
        form = atom.head
        type = type_from(builder.need(atom.args[-1], lambda: type_term(op.want)))
    if not has_dtype(type) or not type.is_static:
        raise Mismatch
    is_arith = (
        not type.container
        or type.element == "index"
        or any(word.startswith(("arith.", "math.")) for word in dice.words)
    )
    op.attribute(0, lambda: "arith.constant" if is_arith else "stablehlo.constant")

    def literal() -> Term:
        if op.content and len(op.content) == type.size:
            return literal_term(builder, list(op.content), type)
        is_dense = form == "Dense" or (form is None and dice.chance(0.3))
        count = type.size if is_dense and 0 < type.size <= 100 else 1
        return literal_term(builder, [_element_value(builder, type.element) for _ in range(count)], type)

    term = op.attribute(1, literal)
    scalar = term.args[0]
    if not builder.stock.calls.literals.is_valid(term) or (
        term.name == "Splat" and scalar.name == "Int" and scalar.args[0] not in integer_range(dtype_of(type))
    ):
        raise Mismatch


def any_op(op: Draft) -> None:
    """Operands get the wanted type, and attributes whatever their names and sorts suggest."""
    function = op.builder.book.functions[op.atom.head]
    name = op.atom.head.partition("/")[0]
    attributes = iter(attributes_of(name) if name in FORMS else ())
    for at, sort in enumerate(function.inputs):
        if sort == "Value":
            op.builder.build(op.atom.args[at], op.want)
        elif sort == "Values":
            op.operands(at, [op.want.shape] * op.length(op.dice.randint(1, 2), at))
        elif sort == "ValueType":
            op.attribute(at, lambda: type_term(op.want))
        elif attribute := next(attributes, None):
            op.attribute(at, partial(_any_attribute, op, attribute, sort))


def _any_attribute(op: Draft, attribute: Attribute, sort: str) -> Any:
    value = _attribute(op.dice, attribute, op.want.element, op.want)
    rank = op.want.rank
    if value is not None and (sort == "String" or op.dice.chance(0.5)):
        return value
    if sort == "Ints" and op.dice.chance(0.7):
        return op.dice.choice((op.dice.order(rank), op.dice.dims(rank), op.want.shape))
    return op.dice.randint(-1, rank) if sort == "i64" else op.builder.any_of(sort)


PROPOSERS: dict[str, Proposer] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "Constant": _constant,
}
