"""Replaces the helper relations of a query by the rules that derive them, until it speaks of ops alone."""

import math
from collections.abc import Iterator
from contextlib import suppress

from eqsat_opt.checking.derivation import TYPE_FACTS, Derivation
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.queries import Atom, Query
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.egraph.terms import CLASS_SORTS

_MOST_ATOMS = 120
_TERM_SORTS = {"Values", "Region", "Flags", *CLASS_SORTS}
# What a generated program says of itself.
_KNOWN = (*TYPE_FACTS, "map-dims", "result-type", "operand-at")
_STATED = ("input-result", "input-operand", "affine-input", "applies", "yielded-argument", "dense-integers")


class Unfolder:
    def __init__(self, derivation: Derivation, is_fast_math: bool) -> None:
        self.book = book = derivation.book
        self.is_fast_math = is_fast_math
        self.helpers = {name for name, writers in book.writers.items() if writers} - {
            *derivation.fixed,
            *_KNOWN,
        }
        self.lengths = dict.fromkeys((*derivation.fixed, *_KNOWN, *_STATED), 0.0)
        """For each table, the fewest rules that derive a row from a generated program."""
        is_shorter = True
        while is_shorter:
            before = dict(self.lengths)
            for clause in book.clauses:
                for name in clause.writes & self.helpers:
                    self.lengths[name] = min(self._length(clause), self.lengths.get(name, math.inf))
            is_shorter = self.lengths != before

    def _length(self, clause: Clause) -> float:
        book = self.book
        if (clause.is_fast_math and not self.is_fast_math) or any(map(book.is_opaque, clause.reads)):
            return math.inf
        return 1 + sum(self.lengths.get(name, math.inf) for name in clause.reads if book.is_table(name))

    def some(self, query: Query, dice: Dice) -> Query:
        """One way for the query to hold. An atom that is left may still come to hold by luck."""
        most_depth, detours = dice.choice((0, 1, 2, 9, 9, 9, 9)), dice.choice((0, 1, 1, 2, 3))
        passed: set[str] = set()
        while len(query.atoms) < _MOST_ATOMS:
            goals = [atom for atom in query.atoms if atom.head in self.helpers and atom.head not in passed]
            goal = min(goals, key=lambda goal: goal.depth, default=None)
            if goal is None or goal.depth >= most_depth:
                break
            # Most steps take a shortest way, so that a recursion ends.
            is_detour = detours > 0 and dice.chance(0.5)
            detours -= is_detour
            if unfolded := self._step(query, goal, dice, is_detour):
                query = unfolded
            else:
                passed.add(goal.head)
        return query

    def _step(self, query: Query, goal: Atom, dice: Dice, is_detour: bool) -> Query | None:
        if _TERM_SORTS.isdisjoint(self.book.functions[goal.head].inputs) and dice.chance(0.8):
            return None
        choices = [
            item for item in query.unfoldings(goal, self.is_fast_math) if self._length(item[0]) < math.inf
        ]
        for clause, action in sorted(
            choices, key=lambda item: dice.random() + (not is_detour) * self._length(item[0])
        ):
            with suppress(Mismatch):
                if _is_possible(unfolded := query.unfold(goal, clause, action)):
                    return unfolded
        return None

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
                for clause, action in query.unfoldings(goal, self.is_fast_math):
                    with suppress(Mismatch):
                        yield from self.all(query.unfold(goal, clause, action), most_depth)
                return
        yield query


def _is_possible(query: Query) -> bool:
    """One value is not two different ops of the input."""
    heads = ({atom.head for atom in query.definitions(item) if not atom.is_made} for item in query.mentions)
    return all(len(found) < 2 for found in heads)
