"""An op while it is being built, as its proposer sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from eqsat_opt.checking.dice import Ints
from eqsat_opt.checking.queries import Atom, Variable
from eqsat_opt.egraph.calls import attributes_of
from eqsat_opt.ir.types import Type

if TYPE_CHECKING:
    from eqsat_opt.checking.building import Builder

type Proposer = Callable[[Draft], object]


class Draft:
    """One op that is being built. Its arguments are known by their places in its constructor."""

    def __init__(self, builder: Builder, atom: Atom, want: Type, content: Ints | None) -> None:
        self.builder = builder
        self.dice = builder.dice
        self.atom = atom
        self.want = want
        self.content = content

    def place_of(self, attribute: str) -> int:
        inputs = self.builder.book.functions[self.atom.head].inputs
        names = [item.name for item in attributes_of(self.atom.head)]
        return sum(sort in ("Value", "Values") for sort in inputs) + names.index(attribute)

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
        return self.builder.type_of(self.builder.build(self.atom.args[at], want, is_index=is_index))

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
        if self.known(at) is not None:
            return list(self.known(at))
        terms = [build(place, item) for place, item in enumerate(self._items(self.atom.args[at], count))]
        self.builder.bind(self.atom.args[at], tuple(terms))
        return terms

    def _items(self, listed: Variable, count: int) -> list[Any]:
        """A variable for each place of a list. Those that the query takes from it find theirs."""
        builder, query = self.builder, self.builder.query
        definition = query.definition(listed)
        items = list(definition.args) if definition else [Variable() for _ in range(count)]
        getters = [
            atom
            for atom in query.mentions.get(listed, ())
            if atom.head == "vec-get" and atom.args[0] is listed
        ]
        while getters:
            getter = max(getters, key=lambda atom: builder.get(atom.args[1]) is not None)
            getters.remove(getter)
            place = builder.need(getter.args[1], lambda: self.dice.randrange(count))
            if place >= 0 and not query.definition(items[place]):
                items[place] = getter.result
        return items

    def operands(
        self, at: int, shapes: Sequence[Ints], element: str | None = None, is_index: bool = False
    ) -> list[Type]:
        def build(place: int, item: Any) -> Any:
            want = Type.tensor(shapes[place], element or self.want.element)
            return self.builder.build(item, want, is_index=is_index)

        return [self.builder.type_of(term) for term in self.list_of(at, len(shapes), build)]
