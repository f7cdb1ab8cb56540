"""Chooses one node for each class that a block needs.

Classes are first settled cheapest first by tree cost, which cannot form a cycle. Tree cost counts a shared
value once for each use, so `polishing` then improves the choice by the true cost.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from eqsat_opt.egraph.options import LEAF, Option, Options
from eqsat_opt.egraph.polishing import polished
from eqsat_opt.egraph.terms import ClassId, Node

type Choice = dict[ClassId, Option]

_MOST_CLASSES_POLISHED_TWICE = 5000
_NOT_GIVEN = (None, math.inf)


@dataclass
class Problem:
    """Positions count the block's ops; what comes from outside is at -1."""

    options: Options
    leaves: dict[ClassId, int]
    """Where each leaf is defined."""
    roots: dict[ClassId, int]
    """Where each root is first used."""
    inputs: dict[ClassId, tuple[Node, int]]
    """The first node that the input has for a class, and where."""

    def options_of(self, owner: ClassId) -> list[Option]:
        """In the order in which they win a tie."""
        given, position = self.inputs.get(owner, _NOT_GIVEN)
        if owner in self.leaves and self.leaves[owner] < position:
            return [LEAF]
        options = self.options[owner]
        if len(options) > 1 and given and options[0].node != given:
            options = sorted(options, key=lambda option: option.node != given)
        return options


def extract(problem: Problem, deadline: float) -> Choice | None:
    """The choice for each class in use, children first; None if the rules left no way to compute a root."""
    options = reachable(problem)
    settled = _settle(problem, options)
    if not all(root in settled for root in problem.roots):
        return None
    choices = [in_use(settled, problem.roots)]
    if any(len(choices) > 1 for choices in options.values()):
        options = _among(options, settled)
        given = _settle(problem, {owner: _as_given(problem, owner, options[owner]) for owner in settled})
        starts = [given, settled] if len(given) == len(settled) and given != settled else [settled]
        choices[:0] = [in_use(start, problem.roots) for start in starts[:-1]]
        if len(settled) > _MOST_CLASSES_POLISHED_TWICE:
            starts = [starts[choices.index(min(choices, key=cost_of))]]
        choices += [
            in_use(polished(options, start, problem.roots, deadline), problem.roots) for start in starts
        ]
    return next((choice for choice in sorted(choices, key=cost_of) if is_in_time(problem, choice)), None)


def reachable(problem: Problem) -> dict[ClassId, list[Option]]:
    options: dict[ClassId, list[Option]] = {}
    pending = list(problem.roots)
    while pending:
        owner = pending.pop()
        if owner not in options:
            options[owner] = problem.options_of(owner)
            for option in options[owner]:
                pending += option.children
    return options


def computable(problem: Problem) -> dict[ClassId, list[Option]]:
    """The options that can be computed from the leaves."""
    options = reachable(problem)
    return _among(options, _settle(problem, options))


def _among(options: Mapping[ClassId, list[Option]], settled: Choice) -> dict[ClassId, list[Option]]:
    if len(settled) == len(options):
        return {owner: options[owner] for owner in settled}
    return {
        owner: [option for option in options[owner] if all(child in settled for child in option.children)]
        for owner in settled
    }


def _as_given(problem: Problem, owner: ClassId, options: list[Option]) -> list[Option]:
    is_given = len(options) > 1 and options[0].node == problem.inputs.get(owner, _NOT_GIVEN)[0]
    return options[:1] if is_given else options


def _settle(problem: Problem, options: Mapping[ClassId, list[Option]]) -> Choice:
    """Children come first. An option may not wait for a leaf that comes after the input had the class."""
    users: dict[ClassId, list[list[int]]] = defaultdict(list)
    owners, inputs = list(options), problem.inputs
    queue = []
    for number, (owner, choices) in enumerate(options.items()):
        for preference, option in enumerate(choices):
            waiting = [len(children := option.children), preference, number, option.cost, -1]
            for child in children:
                users[child].append(waiting)
            if not children:
                position = problem.leaves[owner] if option is LEAF else -1
                queue.append((option.cost, preference, number, position))
    heapq.heapify(queue)
    choice: Choice = {}
    while queue:
        tree_cost, preference, number, position = heapq.heappop(queue)
        owner = owners[number]
        if owner in choice or (position >= 0 and owner in inputs and position > inputs[owner][1]):
            continue
        choice[owner] = options[owner][preference]
        for waiting in users.get(owner, ()):
            missing, preference, number, total, ready = waiting
            if missing > 1:
                waiting[:] = missing - 1, preference, number, total + tree_cost, max(ready, position)
            elif owners[number] not in choice:
                heapq.heappush(queue, (total + tree_cost, preference, number, max(ready, position)))
    return choice


def children_first(
    choice: Mapping[ClassId, Option], roots: Iterable[ClassId], done: set[ClassId]
) -> Iterator[ClassId]:
    """The classes that `roots` need, apart from those in `done`, which it adds to."""
    for root in roots:
        if root in done:
            continue
        done.add(root)
        stack = [(root, iter(choice[root].children))]
        while stack:
            for child in stack[-1][1]:
                if child not in done:
                    done.add(child)
                    stack.append((child, iter(choice[child].children)))
                    break
            else:
                yield stack.pop()[0]


def in_use(choice: Choice, roots: Iterable[ClassId]) -> Choice:
    return {owner: choice[owner] for owner in children_first(choice, roots, set())}


def ready_positions(problem: Problem, choice: Choice) -> dict[ClassId, int]:
    """The position of the last leaf that each class waits for."""
    ready: dict[ClassId, int] = {}
    for owner, option in choice.items():
        ready[owner] = (
            problem.leaves[owner]
            if option is LEAF
            else max(map(ready.__getitem__, option.children), default=-1)
        )
    return ready


def is_in_time(problem: Problem, choice: Choice) -> bool:
    if max(problem.leaves.values(), default=-1) < min(problem.roots.values(), default=0):
        return True
    ready = ready_positions(problem, choice)
    return all(ready[root] < position for root, position in problem.roots.items())


def cost_of(choice: Choice) -> int:
    return sum(option.cost for option in choice.values())
