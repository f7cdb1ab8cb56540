"""Chooses values for a query's variables at random, and takes back those that its guards refuse."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from eqsat_opt.checking import elements
from eqsat_opt.checking.bindings import Bindings
from eqsat_opt.checking.derivation import TYPE_FACTS, type_facts
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.primitives import UNIT, Mismatch, Unknown
from eqsat_opt.checking.queries import Atom, Query, Variable
from eqsat_opt.checking.stock import ELEMENTWISE, Stock
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.value_types import type_term
from eqsat_opt.ir.types import Type

_TRIES = 30
MOST_ELEMENTS = 6000
_STOCK_FACTS = ("applies", "yielded-argument", "argument-type", "yield-type", "dense-integers")


class Misfit(Mismatch):
    """An op's operands do not fit it."""


class Chooser(Bindings):
    """Its methods raise Mismatch when a choice turns out to be wrong; the caller then starts afresh."""

    def __init__(self, query: Query, stock: Stock, dice: Dice) -> None:
        super().__init__(query, stock.derivation.primitives, stock.derivation.fixed)
        self.stock = stock
        self.dice = dice
        self.element = dice.choice(dice.elements)
        """The element type that the program has wherever nothing asks for another."""
        self.is_lenient = False
        """Whether to pass over guards, which may yet hold once extents are dynamic."""
        self.patience = _TRIES

    def need(self, arg: Any, propose: Callable[[], Any]) -> Any:
        """The value of `arg`. If it has none, proposals are tried until the guards accept one."""
        count = len(self.values)
        for attempt in range(_TRIES if self.get(arg) is None else 0):
            try:
                self.suggest(arg, self._borrowed(arg, propose()) if attempt % 3 == 2 else propose())
                break
            except Mismatch as mismatch:
                self.undo(count)
                self.patience -= 10 if isinstance(mismatch, Misfit) else 1
                if self.patience < 0:
                    raise
        if (value := self.get(arg)) is None:
            raise Mismatch
        return value

    def _borrowed(self, arg: Variable, default: Any) -> Any:
        """A guard that is hard to meet often asks for another attribute's value, or one that it names."""
        sort = self.query.sort_of(arg)
        if sort not in ("i64", "Ints"):
            return default
        alike = [value for other, value in self.values.items() if self.query.sort_of(other) == sort]
        return self.dice.choice([default, *alike, *([self.dice.integer()] if sort == "i64" else [])])

    def suggest(self, arg: Any, value: Any) -> None:
        """Binds `arg` to `value`, apart from the parts that the query settles."""
        if self.get(arg) is not None:
            return
        if atom := self.query.definition(arg):
            head, parts = value if isinstance(value, Term) else ("vec-of", value)
            for at, part in enumerate(atom.args):
                if self.get(part) is None:
                    is_given = head == atom.head and at < len(parts)
                    self.suggest(part, parts[at] if is_given else self._any_part(atom, at))
            return
        options = self.options(arg)
        self.bind(arg, value if options is None or value in options else self.dice.choice(options))

    def _any_part(self, atom: Atom, at: int) -> Any:
        function = self.book.functions.get(atom.head)
        return self.any_of(function.inputs[at] if function else "i64")

    def options(self, arg: Any) -> Sequence[Any] | None:
        """The values that a table or a list leaves, or None if there is none."""
        found: list[Any] | None = None
        for atom in self.query.mentions.get(arg, ()) if isinstance(arg, Variable) else ():
            is_member = atom.head in ("vec-contains", "set-contains") and atom.args[1] is arg
            if atom.head in self.tables:
                column = (*atom.args, atom.result).index(arg)
                listed = [row[column] for row in self.rows(atom)]
            elif is_member and (items := self.get(atom.args[0])):
                listed = sorted(items)
            else:
                continue
            found = listed if found is None else sorted(set(found).intersection(listed))
            if not found:
                raise Mismatch
        return found

    def any_of(self, sort: str) -> Any:
        dice = self.dice
        match self.book.vocabulary.sorts.get(sort, sort):
            case "i64":
                return dice.integer()
            case "f64":
                return dice.real()
            case "bool":
                return dice.chance(0.5)
            case "String":
                return dice.choice([self.element, *dice.words])
            case ("Vec", "i64"):
                return dice.choice((dice.shape(), dice.order(dice.rank()), dice.dims(dice.rank())))
            case ("Set", _):
                return frozenset()
        raise Mismatch

    def rows(self, atom: Atom) -> list[tuple[Any, ...]]:
        key = (atom.head, *map(self.get, (*atom.args, atom.result)))
        if key not in self.stock.rows:
            self.stock.rows[key] = super().rows(atom)
        return self.stock.rows[key]

    def match_tables(self) -> None:
        """Gives a row to each lookup that is still open."""
        while (atom := next(self.open_lookups(), None)) and (rows := self.rows(atom)):
            at = next(at for at, arg in enumerate(atom.args) if self.get(arg) is None)
            self.need(atom.args[at], partial(self._cell, rows, at))
        if atom and any(self.get(arg) is not None for arg in atom.args):
            raise Mismatch

    def _cell(self, rows: Sequence[tuple[Any, ...]], column: int) -> Any:
        return self.dice.choice(rows)[column]

    def apply(self, head: str, args: tuple[Any, ...]) -> Any:
        if head in TYPE_FACTS:
            return type_facts(type_term(self.type_of(args[0])))[head]
        if head in _STOCK_FACTS:
            if (head, args) not in self.stock.facts:
                raise Mismatch
            return UNIT if head == "applies" else self.stock.facts[head, args]
        if head == "map-dims" and all(result.name == "Dim" for result in args[0]):
            return tuple(result.args[0] for result in args[0])
        if self.book.is_node(head):
            return self.checked(Term(head, args))
        try:
            return super().apply(head, args)
        except Mismatch:
            if self.is_lenient:
                raise Unknown from None
            raise

    def equate(self, first: Any, second: Any) -> None:
        if not (self.is_lenient and type(first) is tuple):
            super().equate(first, second)

    def checked(self, node: Term) -> Term:
        """The node, if its operands fit it and its result is not too large."""
        if self.book.sort_of(node) != "Value":
            return node
        call = self.stock.call(node) if node.name in ELEMENTWISE and node not in self.stock.types else None
        if call and not elements.is_valid(call.name, [*map(self.type_of, call.operands)], call.attributes):
            raise Misfit
        if self.type_of(node).size > MOST_ELEMENTS:
            raise Mismatch
        return node

    def type_of(self, term: Any) -> Type:
        if (type := self.stock.type_of(term)) is None:
            raise Misfit
        return type
