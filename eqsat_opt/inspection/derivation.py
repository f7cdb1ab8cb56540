"""Works back from a node to the matches that made it, and from two equal nodes to those that united them.

Rows are read from the final e-graph, in which classes have merged since. So this is a close guess and no
proof, and the explanation checks it by running the rules again.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from eqsat_opt.egraph.terms import ClassId, Node
from eqsat_opt.inspection.recording import Fact, Match, Union

_HELPERS_FOLLOWED = 2


class Derivation:
    """Matches go by their numbers."""

    def __init__(
        self, matches: Sequence[Match], owners: Mapping[Node, ClassId], given: Sequence[Node]
    ) -> None:
        """`given` has the input's nodes, oldest first."""
        self.owners = owners
        self.given = set(given)
        self.nodes: dict[ClassId, list[Node]] = defaultdict(list)
        self.results: dict[ClassId, list[Node]] = defaultdict(list)
        for node, owner in owners.items():
            self.nodes[owner].append(node)
            if node.name == "Result":
                self.results[node.args[0]].append(node)
        spelled = {fact for match in matches for fact in match.writes}
        self.matches = [self._completed(match, spelled) for match in matches]
        self.makers: dict[Fact, int] = {}
        self.order = list(self._in_order())
        self.roots: dict[ClassId, Node] = {}
        """The oldest node of each class, for which a variable is taken to stand."""
        for node in (*given, *self.makers):
            if node in owners:
                self.roots.setdefault(owners[node], node)
        self.uniters: dict[ClassId, list[tuple[int, Union]]] = defaultdict(list)
        for number in self.order:
            for union in self.matches[number].unions:
                self.uniters[union.owner].append((number, union))
        self.trees: dict[ClassId, dict[Node, frozenset[int]]] = {}

    def between(self, first: Node, second: Node | None = None) -> frozenset[int]:
        """The matches that put two nodes in one class; by default the second is the oldest there."""
        owner = self.owners.get(first)
        second = second or (None if owner is None else self.roots.get(owner))
        if owner is None or second is None or first == second:
            return frozenset()
        paths = self._tree(owner)
        if first in paths and second in paths:
            return paths[first] ^ paths[second]
        unsure = {
            self.matches[number].rule: number for number, union in self.uniters[owner] if None in union.sides
        }
        return paths.get(first, frozenset()).union(paths.get(second, ()), unsure.values())

    def rules_behind(self, numbers: Iterable[int]) -> dict[int, frozenset[str]]:
        """For each of the matches, its rule and the rules of all that it rests on."""
        premises: dict[int, set[int]] = {}
        pending = list(numbers)
        while pending:
            if (number := pending.pop()) not in premises:
                premises[number] = self._premises(self.matches[number])
                pending += premises[number]
        rules = {
            number: frozenset([self.matches[number].rule]) for number in self.order if number in premises
        }
        has_grown = True
        while has_grown:
            has_grown = False
            for number, known in rules.items():
                rules[number] = known.union(*(rules[premise] for premise in premises[number]))
                has_grown |= len(rules[number]) > len(known)
        return rules

    def _premises(self, match: Match) -> set[int]:
        """A part that the match made may since have been found equal to an older value."""
        sides = {side for union in match.unions for side in union.sides}
        parts = (node for node in match.writes if node not in sides and node not in self.given)
        made = {self.makers[fact] for fact in match.reads if fact in self.makers}
        return made.union(*map(self.between, parts))

    def _completed(self, match: Match, spelled: set[Fact]) -> Match:
        """Fills in the nodes that a fold or a primitive added."""
        unions = []
        for union in match.unions:
            if union.adds is None:
                unions.append(union)
                continue
            starts: list[Node | None] = [*self.results.get(union.owner, ())]
            for start in starts or [union.sides[0]]:
                owner = self.owners[start] if start else union.owner
                nodes = (node for node in self.nodes[owner] if node.name.startswith(union.adds))
                added = [node for node in nodes if union.adds or not (node in spelled or node in self.given)]
                unions += [Union(owner, (start, node), None) for node in added]
                match = match._replace(writes=[*match.writes, *added])
        return match._replace(unions=unions)

    def _in_order(self) -> Iterator[int]:
        """Each match comes after the first that made each fact that it reads."""
        made = {fact for match in self.matches for fact in match.writes} - self.given
        readers: dict[Fact, list[int]] = defaultdict(list)
        missing = []
        for number, match in enumerate(self.matches):
            awaited = [fact for fact in match.reads if fact in made]
            missing.append(len(awaited))
            for fact in awaited:
                readers[fact].append(number)
        ready = deque(number for number, count in enumerate(missing) if not count)
        stuck = (number for number, count in enumerate(missing) if count > 0)
        while (number := ready.popleft() if ready else next(stuck, -1)) >= 0:
            missing[number] = 0
            yield number
            for fact in self.matches[number].writes:
                if fact in made and fact not in self.makers:
                    self.makers[fact] = number
                    for reader in readers[fact]:
                        missing[reader] -= 1
                        ready += [] if missing[reader] else [reader]

    def _tree(self, owner: ClassId) -> dict[Node, frozenset[int]]:
        """The matches on the way from the oldest node to each other, by the unions that joined something."""
        if owner not in self.trees:
            root = self.roots.get(owner)
            edges: dict[Node | None, list[tuple[Node | None, int]]] = defaultdict(list)
            groups: dict[Node | None, set[Node | None]] = {}
            for number, union in self.uniters[owner]:
                left, right = union.sides
                left = left or self._read_in(self.matches[number], owner, right, _HELPERS_FOLLOWED) or root
                right = right or root
                first, second = sorted((groups.setdefault(end, {end}) for end in (left, right)), key=len)
                if first is not second:
                    second |= first
                    groups |= dict.fromkeys(first, second)
                    edges[left].append((right, number))
                    edges[right].append((left, number))
            paths = {root: frozenset[int]()}
            for node in (queue := [root]):
                for other, number in edges[node]:
                    if other not in paths:
                        paths[other] = paths[node] | {number}
                        queue.append(other)
            self.trees[owner] = {node: path for node, path in paths.items() if node}
        return self.trees[owner]

    def _read_in(self, match: Match, owner: ClassId, other: Node | None, depth: int) -> Node | None:
        """The node of the class that the match is about, where a helper's fact stands in for the pattern."""
        nodes = (fact for fact in match.reads if self.owners.get(fact) == owner and fact != other)
        helpers = (fact for fact in match.reads if depth and fact not in self.owners and fact in self.makers)
        behind = (self._read_in(self.matches[self.makers[fact]], owner, other, depth - 1) for fact in helpers)
        return next(nodes, None) or next(filter(None, behind), None)
