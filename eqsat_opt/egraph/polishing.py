"""Local search on a choice of nodes, with each value counted once however many ops use it."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.terms import ClassId

# How many new ops deep an estimate looks before it trusts the tree cost's choice.
_LOOKAHEAD = 2
# In a class with more options, as associativity makes, an estimate looks no deeper.
_MOST_OPTIONS_EXPLORED = 24
_MOST_USERS_MOVED = 16
_MOST_OPTIONS_TRIED = 4
_MOST_CLASSES_SEARCHED = 200
_LEVEL_GAP = 1 << 10


class _Abandoned(Exception):
    """A move would close a cycle, or it takes too long to tell."""


def polished(
    options: Mapping[ClassId, list[Option]],
    start: Mapping[ClassId, Option],
    roots: Collection[ClassId],
    deadline: float,
) -> dict[ClassId, Option]:
    """`start` has a choice for every class, children first."""
    search = _Search(options, start, roots)
    pending = [owner for owner in reversed(search.choice) if search.uses[owner]]
    while pending:
        for owner in pending:
            if time.monotonic() > deadline:
                return search.choice
            if search.uses[owner] and not search.improve(owner):
                search.improve_around(owner)
        pending = search.take_disturbed()
    return search.choice


class _Search:
    """The choice is always free of cycles, also among the classes that are not in use."""

    def __init__(
        self,
        options: Mapping[ClassId, list[Option]],
        start: Mapping[ClassId, Option],
        roots: Collection[ClassId],
    ) -> None:
        self.options = options
        self.choice = dict(start)
        self.roots = roots
        self.parents: dict[ClassId, dict[ClassId, None]] = defaultdict(dict)
        self.levels: dict[ClassId, int] = {}
        """Higher for a class than for its children, which keeps the search for cycles short."""
        for owner, option in start.items():
            self.levels[owner] = _LEVEL_GAP + self._adopt(owner, option)
        self.results: dict[ClassId, list[ClassId]] = defaultdict(list)
        for owner, choices in options.items():
            for option in choices:
                if option.node and option.node.name == "Result":
                    self.results[option.children[0]].append(owner)
        self.uses = dict.fromkeys(start, 0)
        self.cost = 0
        self._acquire(roots)
        self.journal: list[tuple[ClassId, Option]] = []
        self.disturbed: dict[ClassId, None] = {}

    def improve(self, owner: ClassId) -> bool:
        """Tries the class's other options."""
        before = self.cost
        for option in self._ranked(owner, None):
            if self._attempt(owner, option) and self._keep_if_below(before):
                return True
        return False

    def improve_around(self, owner: ClassId) -> bool:
        """Tries to move users off the class: all of them, or one, from whose value the class is then made."""
        users = self._users(owner)
        if len(users) > _MOST_USERS_MOVED:
            return False
        before = self.cost
        movable = [user for user in users if len(self.options[user]) > 1]
        for user in movable:
            for option in self._ranked(user, owner)[:2]:
                if self._attempt(user, option, owner):
                    self._reconsider([owner, *users, *self._users(user), *self._siblings(option)], user)
                    if self._keep_if_below(before):
                        return True
        if owner in self.roots or len(users) < 2 or len(movable) < len(users):
            return False
        for user in users:
            if self.uses[user] and not any(
                self._attempt(user, option, owner) for option in self._ranked(user, owner)
            ):
                break
        return self._keep_if_below(before)

    def take_disturbed(self) -> list[ClassId]:
        """The classes near those that have changed since the last call."""
        near = dict(self.disturbed)
        for _ in range(2):
            for owner in list(near):
                near |= dict.fromkeys([*self._users(owner), *self.choice[owner].children])
        self.disturbed = {}
        return sorted((owner for owner in near if self.uses[owner]), key=lambda owner: -self.levels[owner])

    def _users(self, owner: ClassId) -> list[ClassId]:
        return [parent for parent in self.parents[owner] if self.uses[parent]]

    def _siblings(self, option: Option) -> list[ClassId]:
        """The other results of an op, which may follow the first to it."""
        return self.results[option.children[0]] if option.node and option.node.name == "Result" else []

    def _reconsider(self, owners: list[ClassId], fixed: ClassId) -> None:
        for owner in owners:
            if owner == fixed or not self.uses[owner]:
                continue
            for option in self._ranked(owner, None):
                mark, before = len(self.journal), self.cost
                if self._attempt(owner, option) and self.cost < before:
                    break
                self._undo(mark)

    def _keep_if_below(self, cost: int) -> bool:
        if self.cost >= cost:
            self._undo(0)
            return False
        for owner, previous in self.journal:
            self.disturbed |= dict.fromkeys([owner, *previous.children])
        self.journal.clear()
        return True

    # ---- Estimates

    def _ranked(self, owner: ClassId, avoided: ClassId | None) -> list[Option]:
        """The class's most promising other options, which do not use `avoided` directly."""
        if len(self.options[owner]) == 1:
            return []
        banned = (owner, avoided)
        depth = self._depth_in(owner, _LOOKAHEAD)
        estimates = [
            (self._estimate(option, banned, depth), option)
            for option in self.options[owner]
            if option is not self.choice[owner]
        ]
        estimates.sort(key=lambda item: item[0])
        return [option for estimate, option in estimates[:_MOST_OPTIONS_TRIED] if estimate < math.inf]

    def _depth_in(self, owner: ClassId, depth: int) -> int:
        return depth if len(self.options[owner]) <= _MOST_OPTIONS_EXPLORED else 0

    def _estimate(self, option: Option, banned: tuple[ClassId | None, ...], depth: int) -> float:
        """What `option` would add to the classes in use. The free parts of an op take no depth."""
        total: float = option.cost
        depth -= option.cost > 1
        for child in option.children:
            if child in banned:
                return math.inf
            if not self.uses[child]:
                total += self._best(child, banned, depth)[0]
        return total

    def _best(self, owner: ClassId, banned: tuple[ClassId | None, ...], depth: int) -> tuple[float, Option]:
        best = self.choice[owner]
        if depth < 0 or len(banned) > 12:
            return 4 * best.cost + 1, best
        lowest, depth = math.inf, self._depth_in(owner, depth)
        for option in self.options[owner]:
            if (
                option.cost < lowest
                and (estimate := self._estimate(option, (*banned, owner), depth)) < lowest
            ):
                lowest, best = estimate, option
        return lowest, best

    # ---- Moves

    def _attempt(self, owner: ClassId, option: Option, *avoided: ClassId) -> bool:
        """Switches the class to `option` and what it newly needs to the cheapest, or changes nothing."""
        mark = len(self.journal)
        try:
            self._prepare(option, (owner, *avoided), _LOOKAHEAD)
            self._check_acyclic(owner, option)
            self.journal.append((owner, self.choice[owner]))
            self._switch(owner, option)
        except _Abandoned:
            self._undo(mark)
            return False
        return True

    def _prepare(self, option: Option, banned: tuple[ClassId, ...], depth: int) -> None:
        depth -= option.cost > 1
        for child in option.children:
            if self.uses[child] or depth < 0 or child in banned:
                continue
            best = self._best(child, banned, depth)[1]
            self._prepare(best, (*banned, child), depth)
            if best is not self.choice[child]:
                self._check_acyclic(child, best)
                self.journal.append((child, self.choice[child]))
                self._switch(child, best)

    def _check_acyclic(self, owner: ClassId, option: Option) -> None:
        level = self.levels[owner]
        pending, seen = list(option.children), set(option.children)
        while pending:
            current = pending.pop()
            if current == owner or len(seen) > _MOST_CLASSES_SEARCHED:
                raise _Abandoned
            if self.levels[current] > level:
                below = [child for child in self.choice[current].children if child not in seen]
                seen.update(below)
                pending += below

    def _undo(self, mark: int) -> None:
        while len(self.journal) > mark:
            self._switch(*self.journal.pop())

    def _switch(self, owner: ClassId, option: Option) -> None:
        previous, self.choice[owner] = self.choice[owner], option
        for child in previous.children:
            del self.parents[child][owner]
        if (highest := self._adopt(owner, option)) >= self.levels[owner]:
            self._lift(owner, highest + 1)
        if self.uses[owner]:
            self.cost += option.cost - previous.cost
            self._acquire(option.children)
            self._release(previous.children)

    def _adopt(self, owner: ClassId, option: Option) -> int:
        """Makes the class a parent of the option's children, and returns their highest level."""
        highest = 0
        for child in option.children:
            self.parents[child][owner] = None
            if self.levels[child] > highest:
                highest = self.levels[child]
        return highest

    def _lift(self, owner: ClassId, level: int) -> None:
        pending = [(owner, level)]
        while pending:
            owner, level = pending.pop()
            if self.levels[owner] < level:
                self.levels[owner] = level
                pending += [(parent, level + 1) for parent in self.parents[owner]]

    def _acquire(self, owners: Collection[ClassId]) -> None:
        pending = list(owners)
        while pending:
            owner = pending.pop()
            self.uses[owner] += 1
            if self.uses[owner] == 1:
                self.cost += self.choice[owner].cost
                pending += self.choice[owner].children

    def _release(self, owners: Collection[ClassId]) -> None:
        pending = list(owners)
        while pending:
            owner = pending.pop()
            self.uses[owner] -= 1
            if not self.uses[owner]:
                self.cost -= self.choice[owner].cost
                pending += self.choice[owner].children
