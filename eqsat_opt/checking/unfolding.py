"""Replaces the helper relations of a query by the rules that derive them, until it speaks of ops alone."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from eqsat_opt.checking.derivation import TYPE_FACTS
from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.queries import Atom, Query
from eqsat_opt.egraph.terms import CLASS_SORTS

_NATIVE = (*TYPE_FACTS, "map-dims", "result-type")
_MOST_ATOMS = 70


def _goals(query: Query, fixed: Collection[str]) -> list[Atom]:
    book = query.book
    return [
        atom
        for atom in query.atoms
        if book.writers.get(atom.head) and atom.head not in fixed and atom.head not in _NATIVE
    ]


def _is_possible(query: Query) -> bool:
    """One value is not two different ops of the input."""
    return all(
        len({atom.head for atom in query.definitions(variable) if not atom.is_made}) < 2
        for variable in query.mentions
    )


def some_unfolding(query: Query, fixed: Collection[str], dice: Dice, is_fast_math: bool) -> Query:
    """One way for the query to hold. An atom that is left may still come to hold by luck."""
    most_depth = dice.choice((0, 1, 2, 2, 3, 3, 4, 5, 7))
    passed: set[str] = set()
    while len(query.atoms) < _MOST_ATOMS:
        goals = [goal for goal in _goals(query, fixed) if goal.depth < most_depth and goal.head not in passed]
        if not goals:
            break
        goal = min(goals, key=lambda goal: goal.depth)
        sorts = query.book.functions[goal.head].inputs
        is_about_ops = not {"Values", "Region", *CLASS_SORTS}.isdisjoint(sorts)
        choices = [
            (clause, action)
            for clause, action in (
                query.unfoldings(goal, is_fast_math) if is_about_ops or dice.chance(0.3) else ()
            )
            if not any(map(query.book.is_opaque, clause.reads))
        ]
        # A rule that reads fewer helpers ends a recursion sooner.
        eagerness = dice.random() * goal.depth
        for clause, action in sorted(
            choices,
            key=lambda choice: dice.random() + eagerness * 0.2 * _helper_count(query, choice[0].reads, fixed),
        ):
            with suppress(Mismatch):
                if _is_possible(unfolded := query.unfold(goal, clause, action)):
                    query = unfolded
                    break
        else:
            passed.add(goal.head)
    return query


def _helper_count(query: Query, names: Collection[str], fixed: Collection[str]) -> int:
    return sum(
        bool(query.book.writers.get(name)) and name not in fixed and name not in _NATIVE for name in names
    )


def all_unfoldings(
    query: Query, fixed: Collection[str], is_fast_math: bool, most_depth: int
) -> Iterator[Query]:
    """Queries of which one holds whenever `query` does. What lies deeper than `most_depth` stays an atom."""
    book = query.book
    for goal in _goals(query, fixed):
        writers = book.writers[goal.head]
        # A function's merge may give a value that none of its rules does.
        if (
            goal.depth < most_depth
            and book.kind(goal.head) == "relation"
            and not any(w.is_core for w in writers)
        ):
            for clause, action in query.unfoldings(goal, is_fast_math):
                with suppress(Mismatch):
                    yield from all_unfoldings(
                        query.unfold(goal, clause, action), fixed, is_fast_math, most_depth
                    )
            return
    yield query
