"""Builds one random program that a query matches, from its root down to its inputs."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eqsat_opt.checking import elements
from eqsat_opt.checking.bindings import Bindings
from eqsat_opt.checking.derivation import TYPE_FACTS, type_facts
from eqsat_opt.checking.dice import Dice, Ints
from eqsat_opt.checking.primitives import UNIT, Mismatch, Unknown
from eqsat_opt.checking.queries import Atom, Query, Variable
from eqsat_opt.checking.stock import ELEMENTWISE, Input, Stock
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import CLASS_SORTS, Term
from eqsat_opt.egraph.value_types import type_from, type_term
from eqsat_opt.ir.types import DYNAMIC, Type

_TRIES = 30
_MOST_ELEMENTS = 6000
_STOCK_FACTS = ("applies", "yielded-argument", "argument-type", "yield-type", "dense-integers")

type Proposer = Callable[["Draft"], None]


class Misfit(Mismatch):
    """An op's operands do not fit it."""


class Builder(Bindings):
    """Its methods raise Mismatch when a choice turns out to be wrong; the caller then starts afresh."""

    def __init__(
        self, query: Query, stock: Stock, dice: Dice, owner: str, proposers: Mapping[str, Proposer]
    ) -> None:
        super().__init__(query, stock.derivation.primitives, stock.derivation.fixed)
        self.stock = stock
        self.dice = dice
        self.owner = owner
        self.proposers = proposers
        self.element = dice.choice(dice.elements)
        """The element type that the program has wherever nothing asks for another."""
        self.is_lenient = False
        """Whether to pass over guards, which may yet hold once extents are dynamic."""
        self.blur = 0.0
        """The chance that an input leaves an extent dynamic."""
        self.patience = _TRIES
        self.names: set[str] = set()
        self.building: set[Variable] = set()

    def program(self, want: Type) -> tuple[Term, ...]:
        """The terms of the query's values and expressions."""
        query = self.query
        self.start()
        variables = [item for item in query.mentions if query.sort_of(item) in CLASS_SORTS]
        for variable in sorted(variables, key=self._lateness):
            if self._lateness(variable) < 3:
                self.build(variable, want)
        while (atom := next(self.open_lookups(), None)) and self.rows(atom):
            self._choose_row(atom)
        if atom and any(self.get(arg) is not None for arg in atom.args):
            raise Mismatch
        return tuple(self.values[item] for item in variables if item in self.values and self._is_given(item))

    def rows(self, atom: Atom) -> list[tuple[Any, ...]]:
        key = (atom.head, *map(self.get, (*atom.args, atom.result)))
        if key not in self.stock.rows:
            self.stock.rows[key] = super().rows(atom)
        return self.stock.rows[key]

    def _choose_row(self, atom: Atom) -> None:
        open_arg = next(at for at, arg in enumerate(atom.args) if self.get(arg) is None)
        self.need(atom.args[open_arg], lambda: self.dice.choice(self.rows(atom))[open_arg])

    def _is_given(self, variable: Variable) -> bool:
        definitions = self.query.definitions(variable)
        return not definitions or not all(atom.is_made for atom in definitions)

    def _lateness(self, variable: Variable) -> int:
        """Roots come first. What an action computes is not built at all."""
        if not self._is_given(variable):
            return 3
        is_operand = any(
            not atom.is_made
            and (
                atom.head == "vec-get"
                if atom.result is variable
                else self.book.is_node(atom.head) or atom.head == "vec-of"
            )
            for atom in self.query.mentions[variable]
        )
        return 2 if not self.query.definitions(variable) else int(is_operand)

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
            return self._node(Term(head, args))
        try:
            return super().apply(head, args)
        except Mismatch:
            if self.is_lenient:
                raise Unknown from None
            raise

    def equate(self, first: Any, second: Any) -> None:
        if not (self.is_lenient and type(first) is tuple):
            super().equate(first, second)

    def _node(self, term: Term) -> Term:
        if self.book.functions[term.name].output == "Value" and term not in self.stock.types:
            call = self.stock.call(term) if term.name in ELEMENTWISE else None
            if call and not elements.is_valid(
                call.name, [*map(self.type_of, call.operands)], call.attributes
            ):
                raise Misfit
        if self.book.functions[term.name].output == "Value" and self.type_of(term).size > _MOST_ELEMENTS:
            raise Mismatch
        return term

    def type_of(self, term: Any) -> Type:
        if (type := self.stock.type_of(term)) is None:
            raise Misfit
        return type

    # ---- Attributes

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
        for atom in self.query.definitions(arg)[:1]:
            parts = value.args if isinstance(value, Term) else value
            is_alike = (value.name if isinstance(value, Term) else "vec-of") == atom.head
            for at, part in enumerate(atom.args):
                if self.get(part) is None:
                    self.suggest(
                        part, parts[at] if is_alike and at < len(parts) else self._any_part(atom, at)
                    )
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
            if atom.head in self.tables:
                listed = [row[(*atom.args, atom.result).index(arg)] for row in self.rows(atom)]
            elif (
                atom.head in ("vec-contains", "set-contains")
                and atom.args[1] is arg
                and self.get(atom.args[0])
            ):
                listed = sorted(self.get(atom.args[0]))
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

    # ---- Values

    def build(self, arg: Any, want: Type, content: Ints | None = None, is_index: bool = False) -> Any:
        """The term of `arg`, which has the type `want` if the query allows that."""
        if self.get(arg) is None:
            if arg in self.building:
                raise Mismatch
            self.building.add(arg)
            want = self._adapted(arg, want)
            definitions = self.query.definitions(arg)
            if definitions:
                self.fill(definitions[0], want, content)
            elif self.query.sort_of(arg) == "Expr":
                # It is built as any operand would be.
                self.fill(Atom("Verbatim", (arg,), Variable()), want)
            elif head := self._head_for(arg):
                self.bind(arg, self.fresh(head, want, content))
            else:
                self._input(arg, want, content, is_index)
        if (term := self.get(arg)) is None:
            raise Mismatch
        return term

    def fill(self, atom: Atom, want: Type, content: Ints | None = None) -> None:
        draft = Draft(self, atom, want, content)
        try:
            (
                self.proposers.get(atom.head)
                or self.proposers["shorthand" * (atom.head in self.book.shared_nodes)]
            )(draft)
        except (IndexError, ZeroDivisionError, ValueError):
            # The rule has fixed attributes that do not fit what was chosen.
            raise Mismatch from None
        for at, sort in enumerate(self.book.functions[atom.head].inputs):
            if sort in CLASS_SORTS:
                self.build(atom.args[at], want)
            else:
                self.need(atom.args[at], partial(self.any_of, sort))

    def fresh(self, head: str, want: Type, content: Ints | None = None) -> Term:
        """An op that the query says nothing about."""
        atom = Atom(head, tuple(Variable() for _ in self.book.functions[head].inputs), Variable())
        self.fill(atom, want, content)
        term = self._node(Term(head, tuple(map(self.get, atom.args))))
        if self.book.functions[head].output == "Results" and want.is_tensor:
            self._node(Term("Result", (term, 0)))
        return term

    def _head_for(self, variable: Variable) -> str | None:
        """The op for a variable that the query matches against none, or None for an input."""
        sort, mentions = self.query.sort_of(variable), self.query.mentions.get(variable, [])
        if sort in ("Results", "Access"):
            return "Read" if sort == "Access" else self.dice.choice(("stablehlo.reduce", "linalg.generic"))
        for atom in mentions:
            if atom.head == "input-result" and (function := self.book.functions.get(self.get(atom.args[0]))):
                expansion = function.expansion
                head = expansion.head if isinstance(expansion, Group) else self.get(atom.args[0])
                return head if function.output == "Value" else "Result"
        is_judged = any(self.book.is_table(atom.head) and atom.head not in TYPE_FACTS for atom in mentions)
        if is_judged and len(self.building) < 12 and self.dice.chance(0.3):
            return self.dice.choice(
                ("Constant", "Constant", "Unary", "Binary", "Transpose", "Broadcast", "stablehlo.reshape")
            )
        return None

    def _adapted(self, variable: Variable, want: Type) -> Type:
        for atom in self.query.mentions.get(variable, ()):
            if atom.head not in TYPE_FACTS or atom.result is variable:
                continue
            parts = {atom.head: atom.result}
            if atom.head == "type-of" and (known := self.get(atom.result)):
                return type_from(known) if type_from(known).is_static else want
            for definition in self.query.definitions(atom.result)[:1] if atom.head == "type-of" else ():
                parts = dict(zip(("container", "shape", "element-type"), definition.args, strict=False))
            for name, arg in parts.items():
                want = self._with_part(want, name, arg)
        return want

    def _with_part(self, want: Type, name: str, arg: Any) -> Type:
        known = self.get(arg)
        if name == "element-type":
            options = [known] if known else self.options(arg)
            return (
                want
                if not options or want.element in options
                else want.with_element(self.dice.choice(options))
            )
        if (
            known is None
            or self.is_lenient
            or name == "type-of"
            or (name == "shape" and min(known, default=0) < 0)
        ):
            return want
        if name == "container":
            return Type(want.element, want.shape if known else (), known)
        shape = known if name == "shape" else (want.shape + self.dice.shape(min(known, 9)))[:known]
        return Type(want.element, shape, want.container or ("tensor" if shape else ""))

    def _input(self, variable: Variable, want: Type, content: Ints | None, is_index: bool) -> None:
        taken = self.names | {item.name for item in self.query.mentions}
        name = variable.name.lstrip("_") or next(
            (item for item in string.ascii_letters if item not in taken), "v"
        )
        self.names.add(name)
        wants = iter([want])

        def propose() -> Term:
            type = next(wants, None) or self._varied(want)
            if min(type.shape, default=0) < 0 or type.size > _MOST_ELEMENTS:
                raise Mismatch
            shape = tuple(DYNAMIC if self.dice.chance(self.blur) else extent for extent in type.shape)
            return self.stock.input(
                Input(name, type, replace(type, shape=shape), self.owner, content, is_index)
            )

        self.need(variable, propose)

    def _varied(self, want: Type) -> Type:
        dice = self.dice
        if dice.chance(0.3) or not want.container:
            return want.with_element(dice.choice(dice.elements))
        shape = [dice.choice((extent, extent, dice.extent(), abs(dice.integer()))) for extent in want.shape]
        return replace(want, shape=tuple(shape) if dice.chance(0.8) else dice.shape())


class Draft:
    """One op that is being built. Its arguments are known by their places in its constructor."""

    def __init__(self, builder: Builder, atom: Atom, want: Type, content: Ints | None) -> None:
        self.builder = builder
        self.dice = builder.dice
        self.atom = atom
        self.want = want
        self.content = content

    def known(self, at: int) -> Any:
        return self.builder.get(self.atom.args[at])

    def known_type(self, at: int) -> Type | None:
        return None if self.known(at) is None else self.builder.type_of(self.known(at))

    def length(self, default: int, *places: int) -> int:
        """That of the first of these lists that the rule fixes."""
        for at in places:
            if self.known(at) is not None:
                return len(self.known(at))
            for atom in self.builder.query.mentions.get(self.atom.args[at], ()):
                if atom.head == "vec-of" and atom.result is self.atom.args[at]:
                    return len(atom.args)
                if atom.head == "vec-length" and self.builder.get(atom.result) is not None:
                    return int(self.builder.get(atom.result))
        return default

    def operand(
        self, at: int, shape: Sequence[int], element: str | None = None, is_index: bool = False
    ) -> Type:
        want = Type.tensor(tuple(shape), element or self.want.element)
        return self.builder.type_of(self.builder.build(self.atom.args[at], want, None, is_index))

    def listing(self, at: int, content: Sequence[int]) -> None:
        """An operand that holds just these integers."""
        self.builder.build(self.atom.args[at], Type.tensor((len(content),), "i32"), tuple(content))

    def attribute(self, at: int, propose: Callable[[], Any]) -> Any:
        return self.builder.need(self.atom.args[at], propose)

    def settle(self, at: int, value: Any) -> Any:
        """An attribute for which there is only one proposal."""
        self.builder.suggest(self.atom.args[at], value)
        return self.known(at)

    def list_of(self, at: int, count: int, build: Callable[[int, Any], Any]) -> list[Any]:
        """A list of operands, each made by `build` from its place and its variable."""
        builder, arg = self.builder, self.atom.args[at]
        if self.known(at) is not None:
            return list(self.known(at))
        items = [Variable() for _ in range(count)]
        for atom in builder.query.definitions(arg)[:1]:
            items = list(atom.args)
        getters = [
            atom
            for atom in builder.query.mentions.get(arg, ())
            if atom.head == "vec-get" and atom.args[0] is arg
        ]
        while getters:
            getter = max(getters, key=lambda atom: builder.get(atom.args[1]) is not None)
            getters.remove(getter)
            place = builder.need(getter.args[1], lambda: self.dice.randrange(count))
            if place >= 0 and not builder.query.definitions(items[place]):
                items[place] = getter.result
        terms = [build(place, item) for place, item in enumerate(items)]
        builder.bind(arg, tuple(terms))
        return terms

    def operands(
        self, at: int, shapes: Sequence[Ints], element: str | None = None, is_index: bool = False
    ) -> list[Type]:
        def build(place: int, item: Any) -> Any:
            return self.builder.build(
                item, Type.tensor(shapes[place], element or self.want.element), None, is_index
            )

        return [self.builder.type_of(term) for term in self.list_of(at, len(shapes), build)]
