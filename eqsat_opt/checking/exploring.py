"""Picks ways for a query's helpers to hold, and favours those whose programs make the rule fire."""

from collections import Counter
from dataclasses import dataclass

from eqsat_opt.checking.dice import Dice
from eqsat_opt.checking.primitives import Mismatch
from eqsat_opt.checking.queries import Atom, Query
from eqsat_opt.checking.rulebook import Clause
from eqsat_opt.checking.unfolding import Unfolder, Way
from eqsat_opt.egraph.terms import CLASS_SORTS

_MOST_ATOMS = 120
_USUAL_UNFOLDINGS = 5
_TERM_SORTS = {"Values", "Region", "Flags", *CLASS_SORTS}
_LENGTH_OF_A_FAILURE = 0.5
"""Each time in a row that a helper's rule gives no program, it counts as so many rules longer."""


@dataclass
class _Results:
    """Of one unfolding."""

    failures: int = 0
    """How often in a row it has given no program."""
    hits: int = 0
    misses: int = 0
    """On how many of its programs the rule has fired, and has not."""

    @property
    def weight(self) -> float:
        return (0.7**self.failures + 0.01) * (self.hits + 0.3) / (self.hits + self.misses + 1)


class Explorer:
    def __init__(self, unfolder: Unfolder, query: Query, dice: Dice) -> None:
        self.unfolder = unfolder
        self.query = query
        self.dice = dice
        self.results: dict[Query, _Results] = {}
        self.failures: Counter[Clause] = Counter()
        self.steps: dict[tuple[Query, Atom, int], Query | None] = {}

    def next(self) -> Query:
        """A new unfolding, or one that has been fruitful."""
        fruitful = sum(results.hits > 0 for results in self.results.values())
        if self.dice.chance(_USUAL_UNFOLDINGS / (_USUAL_UNFOLDINGS + len(self.results) + 2 * fruitful)):
            unfolding = self._random_unfolding()
            self.results.setdefault(unfolding, _Results())
            return unfolding
        return self.dice.choices(list(self.results), [results.weight for results in self.results.values()])[0]

    def note_attempt(self, unfolding: Query, gave_program: bool) -> None:
        results = self.results[unfolding]
        results.failures = 0 if gave_program else results.failures + 1
        for clause in set(unfolding.helpers):
            self.failures[clause] = 0 if gave_program else self.failures[clause] + 1

    def note_firing(self, unfolding: Query, has_fired: bool) -> None:
        self.results[unfolding].hits += has_fired
        self.results[unfolding].misses += not has_fired

    def _random_unfolding(self) -> Query:
        """An atom that is left may still come to hold by luck."""
        query, dice = self.query, self.dice
        most_depth, detours = dice.choice((0, 1, 2, 9, 9, 9, 9, 9, 9, 9)), dice.choice((0, 1, 1, 2, 3))
        tables = set(self.unfolder.helpers)
        while len(query.atoms) < _MOST_ATOMS:
            goals = (atom for atom in query.atoms if atom.head in tables)
            goal = min(goals, key=lambda goal: goal.depth, default=None)
            if goal is None or goal.depth >= most_depth:
                break
            # Most steps take a shortest way, so that a recursion ends.
            is_detour = detours > 0 and dice.chance(0.5)
            detours -= is_detour
            if unfolded := self._step(query, goal, is_detour):
                query = unfolded
            else:
                tables.remove(goal.head)
        return query

    def _step(self, query: Query, goal: Atom, is_detour: bool) -> Query | None:
        if _TERM_SORTS.isdisjoint(query.book.functions[goal.head].inputs) and self.dice.chance(0.8):
            return None

        def length(way: Way) -> float:
            return 0 if is_detour else way.length + _LENGTH_OF_A_FAILURE * self.failures[way.clause]

        for way in sorted(self.unfolder.ways[goal.head], key=lambda way: length(way) + self.dice.random()):
            if (key := (query, goal, id(way))) not in self.steps:
                self.steps[key] = _unfolded(query, goal, way)
            if unfolded := self.steps[key]:
                return unfolded
        return None


def _unfolded(query: Query, goal: Atom, way: Way) -> Query | None:
    """None if that contradicts the query, as it does if one value would be two different ops of the input."""
    try:
        query = query.unfold(goal, way.clause, way.action)
    except Mismatch:
        return None
    heads = ({atom.head for atom in query.definitions(item) if not atom.is_made} for item in query.mentions)
    return query if all(len(found) < 2 for found in heads) else None
