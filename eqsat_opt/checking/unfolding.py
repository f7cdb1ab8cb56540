"""Replaces the helper relations of a query by the rules that derive them, until it speaks of ops alone."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from eqsat_opt.checking.derivation import TYPE_FACTS, Derivation
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.queries import Query, entry_of
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.egraph.rules.sexpr import Group

# What a generated program says of itself.
_KNOWN = (*TYPE_FACTS, "map-dims", "result-type", "operand-at")
_STATED = ("input-result", "input-operand", "affine-input", "applies", "yielded-argument", "dense-integers")


class Way(NamedTuple):
    """An action that adds to a table, and the fewest rules that lead to it from a generated program."""

    clause: Clause
    action: Group
    length: float


class Unfolder:
    def __init__(self, derivation: Derivation, is_fast_math: bool) -> None:
        self.book = book = derivation.book
        self.is_fast_math = is_fast_math
        derived = {name for name, writers in book.writers.items() if writers}
        self.helpers = derived.difference(derivation.fixed, _KNOWN)
        self.lengths = dict.fromkeys((*derivation.fixed, *_KNOWN, *_STATED), 0.0)
        """For each table, the fewest rules that derive a row from a generated program."""
        is_shorter = True
        while is_shorter:
            before = dict(self.lengths)
            for clause in book.clauses:
                for name in clause.writes & self.helpers:
                    self.lengths[name] = min(self._length(clause), self.lengths.get(name, math.inf))
            is_shorter = self.lengths != before
        self.ways = {name: self._ways_to(name) for name in self.helpers}

    def _ways_to(self, table: str) -> list[Way]:
        ways = (Way(clause, action, self._length(clause)) for clause, action in self._derivations(table))
        return [way for way in ways if way.length < math.inf]

    def _derivations(self, table: str) -> Iterator[tuple[Clause, Group]]:
        """The actions that could add a row."""
        for clause in self.book.writers[table]:
            for action in clause.actions if self.is_fast_math or not clause.is_fast_math else ():
                if isinstance(action, Group) and entry_of(action).head == table:
                    yield clause, action

    def _length(self, clause: Clause) -> float:
        book = self.book
        if (clause.is_fast_math and not self.is_fast_math) or any(map(book.is_opaque, clause.reads)):
            return math.inf
        return 1 + sum(self.lengths.get(name, math.inf) for name in clause.reads if book.is_table(name))

    def all(self, query: Query, most_depth: int) -> Iterator[Query]:
        """Queries of which one holds whenever `query` does. What lies deeper than `most_depth` stays."""
        for goal in query.atoms:
            # A function's merge may give a value that none of its rules does.
            is_relation = goal.head in self.helpers and self.book.kind(goal.head) == "relation"
            if (
                is_relation
                and goal.depth < most_depth
                and not any(item.is_core for item in self.book.writers[goal.head])
            ):
                for clause, action in self._derivations(goal.head):
                    with suppress(Mismatch):
                        yield from self.all(query.unfold(goal, clause, action), most_depth)
                return
        yield query
