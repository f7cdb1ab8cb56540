"""Lists the cases of an elementwise or affine rule: one for each choice of types, ops and flags.

Inputs and constants stay symbols. A guard that cannot be expressed is dropped, so the cases cover at least
all that the rule matches.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from eqsat_opt.checking import elements
from eqsat_opt.checking.bindings import Bindings
from eqsat_opt.checking.derivation import TYPE_FACTS
from eqsat_opt.checking.primitives import BUILTINS, COMPARISONS, UNIT, Mismatch, Primitives, Unknown
from eqsat_opt.checking.proposals.expressions import PROPOSERS as AFFINE
from eqsat_opt.checking.proposals.scalars import choices_for
from eqsat_opt.checking.queries import Atom, Query, Variable
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.stock import ELEMENTWISE, WITH_PARAMETERS, Stock
from eqsat_opt.checking.undefined import REGROUPING_FLAGS
from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.attribute_kinds import Flags
from eqsat_opt.dialects.forms import Attribute
from eqsat_opt.egraph.calls import attributes_of, expand
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import Term
from eqsat_opt.ir.types import Type

_MOST_UNFOLDINGS = 8
_GUARDS = (*COMPARISONS, "!=", "guard")
_NUMERIC = (
    *_GUARDS,
    *(f"bool-{name}" for name in ("=", *COMPARISONS)),
    *"+ - * / % & | ^ << >> not-i64 abs neg min max log2 and or not to-f64 to-i64".split(),  # noqa: SIM905
)


@dataclass(frozen=True)
class Formula:
    """A primitive applied to numbers of which some are symbols. A symbol's head is its sort."""

    head: str
    args: tuple[Any, ...]


@dataclass(frozen=True)
class _Anything:
    """A shape, or whatever else makes no difference to an element."""


ANYTHING = _Anything()


class Case(NamedTuple):
    """An input is `(Val name element)`, or `(Val name)` for an affine expression."""

    left: Term
    right: Term
    is_directed: bool
    conditions: tuple[Formula, ...]
    values: tuple[Term, ...]
    """All that the query matches."""


def element_of(term: Term) -> str:
    if term.name in ELEMENTWISE:
        name, _, result, _ = term.args[0].args
        operand = element_of(term.args[1 + elements.main_operand(name)])
        return str(result.replace("$", operand).replace("%", operand))
    return str(term.args[1] if term.name == "Val" else term.args[1].args[-1].args[2])


def cases_of(stock: Stock, clause: Clause, most_steps: int) -> list[Case]:
    """Raises Unknown if the rule is beyond this."""
    query = Query(stock.book, merges_ops=False)
    if not REGROUPING_FLAGS.isdisjoint(word.strip('"') for word in clause.words):
        raise Unknown
    found: list[Case] = []
    steps = iter(range(most_steps))
    with suppress(Mismatch):
        query.add_facts(clause)
        query.add_lets(clause.actions, query.scope)
        sides = [
            (
                query.add(union.left, query.scope, True),
                query.add(union.right, query.scope, True),
                union.is_directed,
            )
            for union in clause.unions
        ]
        for depth in (4, 2, 1, 0):
            unfoldings = stock.unfolder(clause.is_fast_math).all(query.settled(), depth)
            if len(queries := list(itertools.islice(unfoldings, _MOST_UNFOLDINGS + 1))) <= _MOST_UNFOLDINGS:
                break
        for unfolded in queries:
            found += _Enumeration(unfolded, stock, steps).cases(sides)
    return list(dict.fromkeys(found))


def _holds_symbols(item: Any) -> bool:
    return (
        any(map(_holds_symbols, item)) if isinstance(item, tuple) else isinstance(item, Formula | _Anything)
    )


class _Enumeration(Bindings):
    def __init__(self, query: Query, stock: Stock, steps: Iterator[int]) -> None:
        builtins = {name: partial(self._primitive, name) for name in BUILTINS}
        super().__init__(query, Primitives(stock.book.primitives, builtins), stock.derivation.fixed)
        self.stock, self.steps = stock, steps
        self.nodes = [atom for atom in query.atoms if self._is_expressed(atom) and not atom.is_made]

    def _is_expressed(self, atom: Atom) -> bool:
        """Any other op of the input is taken for an input."""
        if atom.head == "Constant":
            return atom.is_made or any(item.head == "Splat" for item in self.query.definitions(atom.args[1]))
        return atom.head in ELEMENTWISE or atom.head in AFFINE

    def cases(self, sides: list[tuple[Any, Any, bool]]) -> Iterator[Case]:
        try:
            self.start()
        except Mismatch:
            return
        for _ in self.solutions():
            for _ in self._choices():
                conditions = tuple(key for key in self.values if isinstance(key, Formula))
                given = [
                    item for item in self.values if isinstance(item, Variable) and self._is_matched(item)
                ]
                for left, right, is_directed in sides:
                    terms = [self.get(self.query.find(side)) for side in (left, right)]
                    if None in terms:
                        raise Unknown
                    yield Case(terms[0], terms[1], is_directed, conditions, tuple(map(self.get, given)))

    def _is_matched(self, variable: Variable) -> bool:
        is_computed = any(atom.is_made for atom in self.query.definitions(variable))
        return self.query.sort_of(variable) in ("Value", "Expr") and (
            not is_computed or any(atom.result is variable for atom in self.nodes)
        )

    # ---- Choices

    def _choices(self) -> Iterator[None]:
        variable, options = self._next()
        if variable is None:
            yield
            return
        for option in options:
            if next(self.steps, None) is None:
                raise Unknown
            for _ in self.trying([variable], [option]):
                yield from self._choices()

    def _next(self) -> tuple[Variable | None, list[Any]]:
        """Ops come before their operands, so that a wrong type is seen at once."""
        for atom in self.nodes:
            for arg in atom.args:
                if choice := self._choice_for(arg, atom):
                    return choice
        for variable in self.query.mentions:
            if self._is_matched(variable) and (choice := self._choice_for(variable, None)):
                return choice
        return None, []

    def _choice_for(self, arg: Any, user: Atom | None) -> tuple[Variable, list[Any]] | None:
        if self.get(arg) is not None:
            return None
        sort = self.query.sort_of(arg)
        name = f"{arg.name.lstrip('_') or 'v'} {len(self.values)}"
        if sort in ("Value", "Expr"):
            if any(atom.result is arg for atom in self.nodes):
                return None
            types = [(element,) for element in elements.ELEMENTS] if sort == "Value" else [()]
            return arg, [Term("Val", (name, *type)) for type in types]
        if sort == "Operator":
            return arg, self._operators(arg, user)
        if sort == "ValueType":
            return arg, [Term("Type", (ANYTHING, ANYTHING, element)) for element in elements.ELEMENTS]
        if atom := self.query.definition(arg):
            return next(filter(None, (self._choice_for(part, atom) for part in reversed(atom.args))), None)
        if sort == "Scalar":
            return arg, [Term("Any", (name,))]
        if sort == "String" and user and user.head == "Text":
            raise Unknown
        return arg, [Formula(sort, (name,)) if sort in ("i64", "f64") else ANYTHING]

    def _operators(self, variable: Variable, user: Atom | None) -> list[Any]:
        declared = next((self.get(atom.args[0]) for atom in self.query.definitions(variable)), None)
        function = self.book.functions.get(declared or "")
        name = str(declared).partition("/")[0]
        if function is None or not isinstance(function.expansion, Group) or name not in FORMS or user is None:
            raise Unknown
        choices = [self._attributes(attribute, variable) for attribute in attributes_of(name)]
        operands = [None] * (len(user.args) - 1)
        return [
            expand(function.expansion[1], str(declared), [*operands, *values])
            for values in itertools.product(*choices)
        ]

    def _attributes(self, attribute: Attribute, operator: Variable) -> tuple[Any, ...]:
        if isinstance(attribute.kind, Flags):
            # Flags that nothing looks at only leave the left side undefined more often.
            names = [
                name for name in attribute.kind.names if name not in REGROUPING_FLAGS
            ] * self._are_flags_used(operator)
            return tuple(
                frozenset(itertools.compress(names, bits))
                for bits in itertools.product((0, 1), repeat=len(names))
            )
        if attribute.name == "compare_type":
            return ("NOTYPE", *elements.ORDERS)
        if choices := elements.ELEMENTS if attribute.name == "element" else choices_for(attribute):
            return tuple(dict.fromkeys(choices))
        raise Unknown

    def _are_flags_used(self, variable: Any) -> bool:
        definitions = self.query.definitions(variable)
        if len(self.query.mentions.get(variable, ())) > 1 + len(definitions):
            return True
        return (
            self._are_flags_used(definitions[0].args[-1]) if definitions else self.get(variable) is not None
        )

    # ---- Evaluation

    def is_plain(self, value: Any) -> bool:
        return value is not None and not _holds_symbols(value)

    def _require(self, condition: Formula) -> None:
        self.values.setdefault(condition, True)

    def equate(self, first: Any, second: Any) -> None:
        if first == second or first is ANYTHING or second is ANYTHING:
            return
        if isinstance(first, Formula) or isinstance(second, Formula):
            self._require(Formula("guard", (Formula("bool-=", (first, second)),)))
        elif isinstance(first, Term) and self.book.is_node(first.name):
            if first.name not in AFFINE and len(first.args) > 1 and element_of(first) != element_of(second):
                raise Mismatch
            self._require(Formula("same", (first, second)))
        elif isinstance(first, Term) and "Any" in (first.name, second.name):
            pass
        elif isinstance(first, Term) and first.name == second.name:
            for mine, theirs in zip(first.args, second.args, strict=True):
                self.equate(mine, theirs)
        elif isinstance(first, Term) or not _holds_symbols((first, second)):
            raise Mismatch

    def _take_apart(self, atom: Atom, result: Any) -> None:
        # A value may be many ops, and a symbol may be any element.
        if not self.book.is_node(atom.head) and not (isinstance(result, Term) and result.name == "Any"):
            super()._take_apart(atom, result)

    def apply(self, head: str, args: tuple[Any, ...]) -> Any:
        if head in TYPE_FACTS:
            element = element_of(args[0])
            return {"type-of": Term("Type", (ANYTHING, ANYTHING, element)), "element-type": element}.get(
                head, ANYTHING
            )
        if self.book.is_node(head):
            return self._node(Term(head, args))
        if head in self.tables and _holds_symbols(args):
            raise Unknown
        return super().apply(head, args)

    def _node(self, term: Term) -> Term:
        if term.name == "Constant" and isinstance(term.args[1], Term) and term.args[1].name == "Splat":
            scalar, type = term.args[1].args
            if not (isinstance(scalar, Term) and isinstance(type, Term) and isinstance(type.args[2], str)):
                raise Unknown
            # Such a constant is in no input, and is never written.
            if type.args[2] not in elements.ELEMENTS or (
                scalar.name in ("Float", "NegativeZero") and not elements.is_inexact(type.args[2])
            ):
                raise Mismatch
        elif term.name in ELEMENTWISE:
            self._require_valid(term)
        elif term.name not in AFFINE:
            raise Unknown
        return term

    def _require_valid(self, term: Term) -> None:
        call = None if _holds_symbols(term.args[0]) else self.stock.call(term)
        if call is None or term.args[0].args[1] in (*WITH_PARAMETERS, "same shape"):
            raise Unknown
        types = [Type.tensor((), element_of(operand)) for operand in call.operands]
        main = elements.main_operand(call.name)
        is_alike = len(set(types[main:])) == 1 and all(type.element == "i1" for type in types[:main])
        if (
            not is_alike
            or not elements.is_valid(call.name, types, call.attributes)
            or element_of(term) not in elements.ELEMENTS
        ):
            raise Mismatch

    def _primitive(self, name: str, *args: Any) -> Any:
        if name == "vec-of" or (
            name == "vec-get" and isinstance(args[0], tuple) and isinstance(args[1], int)
        ):
            return BUILTINS[name](*args)
        if any(isinstance(arg, Term) and self.book.is_node(arg.name) for arg in args):
            raise Unknown
        if not _holds_symbols(args):
            return BUILTINS[name](*args)
        numbers = (*args[0], args[1]) if name == "vec-get" and isinstance(args[0], tuple) else args
        if name not in (*_NUMERIC, "vec-get") or not all(
            isinstance(item, Formula | int | float) for item in numbers
        ):
            raise Unknown
        # Where it fails, as on an overflow, the rule does not fire.
        self._require(formula := Formula(name, args))
        return UNIT if name in _GUARDS else formula
