"""Values for a query's variables. Each is checked against the query, and what follows is bound too."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eqsat_opt.checking.primitives import Mismatch, Primitives, Unknown
from eqsat_opt.checking.queries import Atom, Query, Variable
from eqsat_opt.egraph.terms import Term

type Table = dict[tuple[Any, ...], Any]


class Bindings:
    """`bind` raises Mismatch if the query cannot hold. What only egglog can evaluate is passed over."""

    def __init__(self, query: Query, primitives: Primitives, tables: Mapping[str, Table]) -> None:
        self.query = query
        self.book = query.book
        self.primitives = primitives
        self.tables = tables
        self.values: dict[Any, Any] = {}
        self.is_exact = True
        """Whether no atom was passed over."""

    def start(self) -> None:
        for atom in self.query.atoms:
            if not any(isinstance(arg, Variable) for arg in atom.args):
                self._visit(atom)

    def get(self, arg: Any) -> Any:
        """None for a variable that has no value yet."""
        return self.values.get(arg) if type(arg) is Variable else arg

    def bind(self, arg: Any, value: Any, source: Atom | None = None) -> None:
        """`source` is the atom that computed the value."""
        known = self.get(arg)
        if known is not None:
            self.equate(known, value)
            return
        self.values[arg] = value
        for atom in self.query.mentions.get(arg, ()):
            if atom is not source:
                self._visit(atom)

    def equate(self, first: Any, second: Any) -> None:
        if first != second:
            raise Mismatch

    def undo(self, count: int) -> None:
        """Goes back to when there were that many values."""
        while len(self.values) > count:
            self.values.popitem()

    def apply(self, head: str, args: tuple[Any, ...]) -> Any:
        if head in self.tables:
            if args not in self.tables[head]:
                raise Mismatch
            return self.tables[head][args]
        if self.book.kind(head) == "constructor":
            return Term(head, args)
        try:
            return self.primitives[head](*args)
        except (ArithmeticError, ValueError):
            raise Mismatch from None
        except TypeError:
            # egglog overloads its names for more sorts than these.
            raise Unknown from None

    def _visit(self, atom: Atom) -> None:
        if atom.head == "Val":
            return
        values = self.values
        args = tuple([values.get(arg) if type(arg) is Variable else arg for arg in atom.args])
        if None not in args:
            try:
                result = self.apply(atom.head, args)
            except Unknown:
                self.is_exact = False
            else:
                self.bind(atom.result, result, atom)
        elif (result := self.get(atom.result)) is not None:
            self._take_apart(atom, result)

    def _take_apart(self, atom: Atom, result: Any) -> None:
        if atom.head == "vec-of" and isinstance(result, tuple):
            result = Term("vec-of", result)
        elif self.book.kind(atom.head) != "constructor" or not isinstance(result, Term):
            return
        if result.name != atom.head or len(result.args) != len(atom.args):
            raise Mismatch
        for arg, part in zip(atom.args, result.args, strict=True):
            self.bind(arg, part)

    def rows(self, atom: Atom) -> list[tuple[Any, ...]]:
        """The rows of the atom's table, each with its result, that fit the plain values which it has."""
        rows = [(*args, result) for args, result in self.tables[atom.head].items()]
        for at, value in enumerate(map(self.get, (*atom.args, atom.result))):
            if self.is_plain(value):
                rows = [row for row in rows if row[at] == value]
        return rows

    def is_plain(self, value: Any) -> bool:
        return value is not None

    def open_lookups(self) -> Iterator[Atom]:
        for atom in self.query.atoms:
            if atom.head in self.tables and None in map(self.get, atom.args):
                yield atom

    def solutions(self) -> Iterator[None]:
        """Yields once for each way to match the tables."""
        atom, rows = self._next_choice()
        if atom is None:
            yield
            return
        for row in rows:
            for _ in self.trying((*atom.args, atom.result), row):
                yield from self.solutions()

    def trying(self, args: Sequence[Any], values: Sequence[Any]) -> Iterator[None]:
        """Yields once if the query allows these values, and then takes them back."""
        count = len(self.values)
        try:
            for arg, value in zip(args, values, strict=True):
                self.bind(arg, value)
        except Mismatch:
            pass
        else:
            yield
        self.undo(count)

    def _next_choice(self) -> tuple[Atom | None, list[tuple[Any, ...]]]:
        if atom := min(self.open_lookups(), key=lambda atom: len(self.tables[atom.head]), default=None):
            return atom, self.rows(atom)
        for atom in self.query.atoms:
            is_open = atom.head == "vec-get" and self.get(atom.args[1]) is None
            if is_open and isinstance(items := self.get(atom.args[0]), tuple):
                return atom, [(items, at, item) for at, item in enumerate(items)]
        return None, []
