"""What the terms of the generated programs refer to: their inputs, constants, bodies and types."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from eqsat_opt.backend.arrays import Array, array_of, dtype_of, has_dtype, type_of
from eqsat_opt.backend.interpreter.machine import Machine
from eqsat_opt.backend.interpreter.meanings import MEANINGS
from eqsat_opt.backend.interpreter.site import Site
from eqsat_opt.checking.derivation import Derivation, Fact
from eqsat_opt.checking.rulebook import Rulebook
from eqsat_opt.checking.unfolding import Unfolder
from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.forms import REQUIRED
from eqsat_opt.egraph.bodies import body_facts
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.terms import Node, Term
from eqsat_opt.egraph.value_types import type_from, type_term
from eqsat_opt.ir.location import Error, Location, Source
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Style, Value
from eqsat_opt.ir.types import Type

ELEMENTWISE = ("Unary", "Binary", "Ternary")
WITH_PARAMETERS = ("first", "stretched two")
"""The agreements of the elementwise ops whose last operands are no data."""
_GIVEN_TYPES = ("takes-given-type", "take-given-types")
NOWHERE = Location(Source("<check>", ""), 0)


# The files of one run share these.
_derivation_of = lru_cache(maxsize=1)(Derivation)
_unfolder_of = lru_cache(maxsize=2)(Unfolder)


class Call(NamedTuple):
    """A term, read as an op."""

    name: str
    operands: tuple[Any, ...]
    attributes: Mapping[str, Any]
    bodies: tuple[Term, ...] = ()


class Input(NamedTuple):
    name: str
    type: Type
    declared: Type
    """It may leave extents dynamic."""
    owner: str
    """The rule whose programs read it."""
    content: tuple[int, ...] | None = None
    """Its only valid elements, as for a list of extents."""
    is_index: bool = False


class Stock:
    def __init__(self, book: Rulebook) -> None:
        self.book = book
        self.derivation = _derivation_of(book)
        self.unfolder = partial(_unfolder_of, self.derivation)
        """By whether fast-math is on."""
        self.calls = Calls(book.vocabulary)
        self.inputs: list[Input] = []
        self.types: dict[Term, Type] = {}
        """With every extent static."""
        self.facts: dict[tuple[str, tuple[Any, ...]], Any] = {}
        """About bodies and constants. A relation's row has None."""
        self.hints: dict[Term, int] = {}
        """The bits of the element that z3 suggests for an input."""
        self.rows: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
        """The answers to lookups in the fixed tables."""
        self._operator = cache(self._call_on_places)
        self._numbers: dict[Input, int] = {}
        self._body_facts: dict[Term, list[Fact]] = {}

    def input(self, item: Input) -> Term:
        term = Term("Val", (self._numbers.setdefault(item, len(self.inputs)),))
        if term.args[0] == len(self.inputs):
            self.inputs.append(item)
            self.types[term] = item.type
        return term

    def type_of(self, term: Term) -> Type | None:
        """None if the shape rules give none."""
        if term not in self.types:
            if (
                type := self._uniform_type(term) or self._inferred_type(term) or self._observed_type(term)
            ) is None:
                return None
            self.types[term] = type
        return self.types[term]

    def _inferred_type(self, term: Term) -> Type | None:
        op, position = term.args if term.name == "Result" else (term, None)
        facts: list[Fact] = []
        type = self.derivation.types(Term(op.name, self._outline(op.args, [], facts)), facts).get(position)
        return type and type_from(type)

    def takes_given_type(self, head: str) -> bool:
        """Whether the op has no shape rule, and gets its type from the input."""
        return any(head in clause.reads for name in _GIVEN_TYPES for clause in self.book.writers[name])

    def _observed_type(self, term: Term) -> Type | None:
        op, position = term.args if term.name == "Result" else (term, 0)
        call = self.call(op) if self.takes_given_type(op.name) else None
        types = [self.type_of(operand) for operand in call.operands] if call else []
        if call is None or not all(type and has_dtype(type) for type in types):
            return None
        arrays = [self._stand_in(operand) for operand in call.operands]
        unranked = Type(f"tensor<*x{call.attributes.get('element', types[0] and types[0].element)}>")
        site = operation(call.name, [Value(type) for type in types if type], [unranked], call.attributes)
        try:
            found = MEANINGS[call.name](Site(site, Machine(Module(NOWHERE.source, Region([]))), {}), *arrays)
            result = np.asarray((found if isinstance(found, list) else [found])[position])
        except (Error, ArithmeticError, LookupError, TypeError, ValueError):
            return None
        # An index is held as an i64.
        like = next((type for type in types if type and dtype_of(type) == result.dtype), type_of(result))
        return Type.tensor(result.shape, like.element)

    def _stand_in(self, term: Term) -> Array:
        """Its own elements, if they are known."""
        type = self.types[term]
        if term.name == "Constant" and self.calls.literals.is_valid(term.args[1]):
            return array_of(self.calls.literals.literal(term.args[1]))
        content = self.inputs[term.args[0]].content if term.name == "Val" else None
        return np.resize(np.array(content or (1,), dtype_of(type)), type.shape)

    def _uniform_type(self, term: Term) -> Type | None:
        """A short cut: an elementwise op on operands of one shape is typed as it is on scalars."""
        types = [self.types.get(item) for item in term.args[1:]] if term.name in ELEMENTWISE else []
        if not types or not all(type and types[0] and type.shape == types[0].shape for type in types):
            return None
        operands = (
            Term("Val", (at, type_term(Type(type.element, (), type.container))))
            for at, type in enumerate(types)
            if type
        )
        scalar = self.derivation.types(Term(term.name, (term.args[0], *operands)), ()).get(None)
        return scalar and types[0] and types[0].with_element(scalar.args[2])

    def _outline(self, item: Any, operands: list[Term], facts: list[Fact]) -> Any:
        """The item with only the type of each value in it."""
        if isinstance(item, Term) and item in self.types:
            operands.append(item)
            return Term("Val", (len(operands), type_term(self.types[item])))
        if isinstance(item, Term):
            facts += self._body_facts.get(item, ())
            return Term(item.name, self._outline(item.args, operands, facts))
        return (
            tuple(self._outline(part, operands, facts) for part in item) if isinstance(item, tuple) else item
        )

    def body(self, block: Block) -> Term:
        term = self.calls.bodies.term(block)
        if term not in self._body_facts:
            self._body_facts[term] = [(*entry, value) for entry, value in body_facts(term, block)]
            self.facts |= {(head, args): value for head, args, value in self._body_facts[term]}
        return term

    def note_constants(self) -> None:
        self.facts |= {tuple(fact.args[0]): fact.args[1] for fact in self.calls.literals.new_facts()}

    def call(self, term: Term) -> Call | None:
        """None if the term cannot be written as an op."""
        if term.name == "Transpose":
            return Call("stablehlo.transpose", term.args[:1], {"permutation": term.args[1]})
        if term.name == "Broadcast":
            attributes = {"broadcast_dimensions": term.args[1], "shape": term.args[2]}
            return Call("stablehlo.broadcast_in_dim", term.args[:1], attributes)
        if term.name in ELEMENTWISE:
            call = self._operator(term.name, term.args[0], len(term.args) - 1)
            return call and call._replace(operands=tuple(term.args[1 + at] for at in call.operands))
        return self._call(term)

    def _call_on_places(self, head: str, operator: Term, count: int) -> Call | None:
        return self._call(Term(head, (operator, *range(count))))

    def _call(self, term: Term) -> Call | None:
        call = self.calls.call(Node(*term))
        return call and Call(call.name, call.operands, call.attributes, call.bodies)

    def nodes_in(self, item: Any, seen: set[Term] | None = None) -> Iterator[Term]:
        """The terms in `item` that are values, ops or expressions, each after its operands."""
        seen = set() if seen is None else seen
        if not isinstance(item, Term):
            for part in item if isinstance(item, tuple) else ():
                yield from self.nodes_in(part, seen)
        elif item not in seen and self.book.is_node(item.name):
            seen.add(item)
            yield from self.nodes_in(item.args, seen)
            yield item


def is_on_elements(node: Term) -> bool:
    """Whether it is an elementwise op all of whose operands are data."""
    return node.name in ELEMENTWISE and node.args[0].args[1] not in WITH_PARAMETERS


def operation(
    name: str,
    operands: Sequence[Value],
    results: Sequence[Type],
    attributes: Mapping[str, Any] | None = None,
    blocks: Sequence[Block] = (),
) -> Operation:
    defaults = {item.name: item.default for item in FORMS[name].attributes if item.default is not REQUIRED}
    regions = [Region([block]) for block in blocks]
    values = [Value(type) for type in results]
    return Operation(
        name, list(operands), values, NOWHERE, defaults | dict(attributes or {}), regions, Style()
    )
