"""Runs rules that only derive facts, in Python and on a few rows: fixed tables, and the type of one op."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from eqsat_opt.checking.bindings import Bindings, Table
from eqsat_opt.checking.primitives import Mismatch, Primitives, Unknown
from eqsat_opt.checking.queries import Query, entry_of
from eqsat_opt.checking.rulebook import Clause, Rulebook, able_to_fire, reached
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.terms import CLASS_SORTS, Term

TYPE_FACTS = ("type-of", "shape", "rank", "element-type")
_MOST_ROWS = 2000
# The table of the op's terms that are no nodes, such as its operator and its operands' types.
_DATA = ""

type Fact = tuple[str, tuple[Any, ...], Any]


def type_facts(type: Term) -> dict[str, Any]:
    _, shape, element = type.args
    return dict(zip(TYPE_FACTS, (type, shape, len(shape), element), strict=True))


class Derivation:
    def __init__(self, book: Rulebook) -> None:
        self.book = book
        self.primitives = Primitives(book.primitives)
        self._plans: dict[Clause, tuple[Query, list[tuple[str, list[Any], Any]]]] = {}
        self._types: dict[Term, dict[int | None, Term]] = {}
        self._typing = cache(self._typing_rules)
        self.fixed = self._fixed_tables()
        """The tables that no input adds to, with all their rows."""

    def types(self, op: Term, facts: Sequence[Fact]) -> dict[int | None, Term]:
        """The type of an op, under None, or those of its results. Its operands are `(Val n type)`."""
        if op not in self._types:
            self._types[op] = self._inferred(op, facts)
        return self._types[op]

    def _inferred(self, op: Term, facts: Sequence[Fact]) -> dict[int | None, Term]:
        tables: dict[str, Table] = defaultdict(dict, self.fixed)
        for head, args, result in facts:
            tables[head][args] = result
        is_value = self.book.sort_of(op) == "Value"
        for term in _terms_in(op if is_value else tuple(Term("Result", (op, at)) for at in range(3))):
            if term.name == "Val":
                for name, value in type_facts(term.args[1]).items():
                    tables[name][term,] = value
            elif self.book.is_node(term.name):
                tables[term.name][term.args] = term
            else:
                tables[_DATA][term,] = term
        for clause in _while_growing(self._typing(frozenset(tables)), tables):
            with suppress(Unknown):
                self._run(clause, tables)
            if (op,) in tables["type-of"]:
                return {None: tables["type-of"][op,]}
        return {at: type for (_, at), type in tables["result-type"].items()}

    def _typing_rules(self, present: frozenset[str]) -> list[Clause]:
        """The shape rules and their helpers that can fire on those tables."""
        book = self.book
        shape_rules = [clause for name in (*TYPE_FACTS, "result-type") for clause in book.writers[name]]
        helpers = reached(
            shape_rules, lambda clause: (other for name in clause.reads for other in book.writers[name])
        )
        datatypes = {
            name for name in book.functions if book.kind(name) == "constructor" and not book.is_node(name)
        }
        wanted = [
            item for item in book.clauses if item in helpers and item.reads and item.name != "type-parts"
        ]
        return able_to_fire(wanted, datatypes | present)

    def _fixed_tables(self) -> dict[str, Table]:
        book = self.book
        names = {name for name in book.functions if book.is_table(name) and book.writers[name]}
        names -= {name for name in names if not CLASS_SORTS.isdisjoint(book.functions[name].inputs)}
        while True:
            while unsettled := {
                name
                for name in names
                for clause in book.writers[name]
                if clause.is_fast_math or not clause.reads <= names
            }:
                names -= unsettled
            tables: dict[str, Table] = {name: {} for name in names}
            if not (unknown := self._fill(tables)):
                return tables
            names -= unknown

    def _fill(self, tables: dict[str, Table]) -> frozenset[str]:
        """The tables whose rows cannot be told here."""
        clauses = [clause for clause in self.book.clauses if not clause.writes.isdisjoint(tables)]
        for clause in _while_growing(clauses, tables):
            try:
                self._run(clause, tables)
            except Unknown:
                return clause.writes
        return frozenset()

    def _run(self, clause: Clause, tables: dict[str, Table]) -> None:
        for head, args, result in list(self._conclusions(clause, tables)):
            if head in tables or isinstance(tables, defaultdict):
                table = tables[head]
                if table.setdefault(args, result) != result or len(table) > _MOST_ROWS:
                    raise Unknown

    def _conclusions(self, clause: Clause, tables: dict[str, Table]) -> Iterator[Fact]:
        with suppress(Mismatch):
            query, conclusions = self._plan(clause)
            bindings = Bindings(
                query,
                self.primitives,
                {
                    name: tables.get(name, {})
                    for name in clause.reads
                    if self.book.is_table(name) or self.book.is_node(name)
                },
            )
            bindings.start()
            for _ in _solutions(bindings, tables.get(_DATA, {})):
                for head, args, result in conclusions:
                    row = tuple(map(bindings.get, args))
                    if not bindings.is_exact or None in row:
                        raise Unknown
                    yield head, row, bindings.get(result)

    def _plan(self, clause: Clause) -> tuple[Query, list[tuple[str, list[Any], Any]]]:
        if clause not in self._plans:
            query = Query.of(self.book, clause)
            query.add_lets(clause.actions, query.scope)
            entries = [
                (entry_of(action).head, [query.add(part, query.scope, True) for part in parts])
                for action in clause.actions
                if isinstance(action, Group) and entry_of(action).head in clause.writes
                for parts in [[*entry_of(action)[1:], action[2] if action.head == "set" else Group()]]
            ]
            query.settled()
            self._plans[clause] = (
                query,
                [(head, [*map(query.find, row[:-1])], query.find(row[-1])) for head, row in entries],
            )
        return self._plans[clause]


def _solutions(bindings: Bindings, data: Table) -> Iterator[None]:
    """A term that no table leads to is sought among the data, as egglog seeks it among all that it holds."""
    for _ in bindings.solutions():
        unbound = (
            atom
            for atom in bindings.query.atoms
            if bindings.get(atom.result) is None and bindings.book.kind(atom.head) == "constructor"
        )
        if (atom := next(unbound, None)) is None:
            yield
            continue
        for term in data.values():
            if term.name == atom.head:
                for _ in bindings.trying([atom.result], [term]):
                    yield from _solutions(bindings, data)


def _while_growing(clauses: Sequence[Clause], tables: dict[str, Table]) -> Iterator[Clause]:
    """Each clause, and again whenever a table that it reads has grown."""
    sizes: dict[Clause, int] = {}
    is_growing = True
    while is_growing:
        is_growing = False
        for clause in clauses:
            if sizes.get(clause) != (size := sum([len(tables.get(name, ())) for name in clause.reads])):
                sizes[clause], is_growing = size, True
                yield clause


def _terms_in(item: Any) -> Iterator[Term]:
    if isinstance(item, Term):
        yield item
    if isinstance(item, tuple):
        for part in item.args if isinstance(item, Term) else item:
            yield from _terms_in(part)
