"""Asks core's shape rules about single ops, whose effects, attributes or types no rule need model."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.facts import Facts, write_term
from eqsat_opt.egraph.terms import Row, Term
from eqsat_opt.egraph.value_types import type_from, type_term
from eqsat_opt.ir.operations import Operation, Region
from eqsat_opt.ir.syntax import split_list
from eqsat_opt.ir.types import Type

TABLE = "inferred-type"
TOKEN = Type("!stablehlo.token")

_TENSOR = re.compile(r"tensor<((?:(?:\d{1,18}|\?)x)*+)([^*].*)>")
_QUANTIZED = re.compile(r"!quant\.uniform<[^:<]*(?:<[^>]*>)? ?: ?(\w+)")


def members_of(type: Type) -> list[Type] | None:
    """None unless `type` is a tuple."""
    is_tuple = type.element.startswith("tuple<")
    return [Type.parse(item) for item in split_list(type.element[len("tuple<") : -1])] if is_tuple else None


@lru_cache(maxsize=4096)
def structure_of(type: Type) -> Term:
    """Like `type_term`, but it looks into tuples and all ranked tensors. An encoding joins the container."""
    if (members := members_of(type)) is not None:
        return Term("Tuple", (tuple(map(structure_of, members)),))
    if tensor := _TENSOR.fullmatch(type.element):
        element, *encoding = split_list(tensor[2])
        shape = Type.parse(f"tensor<{tensor[1]}i1>").shape
        return Term("Type", (", ".join(["tensor", *encoding]), shape, element))
    return type_term(type)


def type_with(structure: Term) -> Type:
    if structure.name == "Tuple":
        return type_from(structure)
    container, extents, element = structure.args
    container, comma, encoding = container.partition(",")
    text = str(type_from(Term("Type", (container, extents, element))))
    return Type.parse(f"{text[:-1]},{encoding}>" if comma else text)


class TypeQueries:
    """Ops that read alike share a question."""

    def __init__(self, calls: Calls, facts: Facts) -> None:
        self.calls = calls
        self.facts = facts
        self.numbers: dict[Operation, int] = {}
        self.terms: dict[Operation, Term] = {}
        self.questions: dict[object, int] = {}
        self.bodies: dict[tuple[Type, ...], Term] = {}

    def ask(self, op: Operation, *, alone: bool = False) -> None:
        """Does nothing if no shape rule is about `op`. With `alone`, no other op shares its question."""
        function = self.calls.constructor_of(op)
        types = [value.type for value in op.operands]
        if function is None or op.name not in FORMS or not all(type.element.isprintable() for type in types):
            return
        if FORMS[op.name].is_loosely_typed:
            return
        operands = [Term("Placeholder", (at, structure_of(type))) for at, type in enumerate(types)]
        term = _resizing_cast(op, operands) or self.calls.outline(
            op, operands, list(map(self._body, op.regions))
        )
        if term is None or term.name == "Unconstrained":
            return
        count = len(self.questions)
        number = self.questions.setdefault(op if alone else term, count)
        self.numbers[op], self.terms[op] = number, term
        if number == count:
            self.state(
                Term("asked-results" if function.output == "Results" else "asked-value", (number, term))
            )
            for quantized in filter(None, (_QUANTIZED.search(type.element) for type in types)):
                element = structure_of(Type(quantized.string)).args[-1]
                self.state(Term("set", (Term("expressed-type", (element,)), quantized[1])))

    def state(self, fact: Term) -> None:
        self.facts.add(write_term(fact))

    def answers(self, rows: Iterable[Row]) -> dict[Operation, list[Type] | None]:
        """Each op's result types, from the rows of `TABLE`; None if the rules refuse its operands."""
        found: dict[int, dict[int, Type]] = defaultdict(dict)
        for (number, position), structure in rows:
            found[number][position] = type_with(structure)
        return {op: _in_order(found[number], op) for op, number in self.numbers.items()}

    def _body(self, region: Region) -> Term:
        """A stand-in that only yields the same types. Its negative number keeps it from being extracted."""
        operations = region.blocks[0].operations if region.blocks else []
        types = tuple(value.type for op in operations[-1:] for value in op.operands)
        if types not in self.bodies:
            body = self.bodies[types] = Term("Body", (-1 - len(self.bodies), ()))
            for position, type in enumerate(types):
                if type.element.isprintable():
                    self.state(Term("set", (Term("yield-type", (body, position)), structure_of(type))))
        return self.bodies[types]


def is_resizing_cast(op: Operation) -> bool:
    is_cast = op.name.endswith("hlo.bitcast_convert") and op.is_decoded
    return is_cast and op.operands[0].type.element_bits != op.results[0].type.element_bits


def _resizing_cast(op: Operation, operands: list[Term]) -> Term | None:
    if not is_resizing_cast(op):
        return None
    source, target = op.operands[0].type, op.results[0].type
    return Term("ResizingCast", (*operands, source.element_bits, target.element_bits, target.element))


def _in_order(types: dict[int, Type], op: Operation) -> list[Type] | None:
    if sorted(types) != list(range(len(types))) or (op.results and not types):
        return None
    return [types[position] for position in range(len(types))]
