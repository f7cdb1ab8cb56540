"""What the rules know: how ops can be divided over a mesh, and how values can be resharded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from eqsat_opt.egraph.terms import Row, Term
from eqsat_opt.ir.operations import Operation
from eqsat_opt.sharding.halos import Halo, Rim, Shift
from eqsat_opt.sharding.shardings import Axes, Shape, Sharding, Step, Strategy

TABLES = (
    "asked",
    "StandIn",
    "strategy-gives",
    "strategy-needs",
    "may-be-sharded",
    "reshards",
    "reads-halo",
    "reads-shifted",
)


class Catalogue:
    def __init__(self, axes: Sequence[Axes]) -> None:
        """The rules take each group of `axes` for one axis."""
        self.axes = axes
        self.strategies: dict[Operation, tuple[Strategy, ...]] = {}
        """Empty for an op that no rule speaks of."""
        self.halos: dict[Operation, list[Halo]] = {}
        self.foreign: set[Operation] = set()
        """The ops that a rule file declares to be pure."""
        self.shardings: dict[Shape, list[Sharding]] = defaultdict(list)
        self.steps: dict[Shape, list[Step]] = defaultdict(list)
        self._decoded: dict[Term, Sharding] = {}
        self._answers: dict[int, tuple[tuple[Strategy, ...], list[Halo]]] = {}

    def read(self, tables: Mapping[str, list[Row]], asked: Mapping[int, Operation]) -> None:
        """`asked` has an op for each question."""
        self._read_resharding(tables)
        owners: dict[int, Any] = dict(args for args, _ in tables["asked"])
        positions = {owner: position for (_, position), owner in tables["StandIn"]}
        needs: dict[Any, dict[int, Sharding]] = defaultdict(dict)
        for (owner, strategy, operand, term), _ in tables["strategy-needs"]:
            if operand in positions:
                needs[owner, strategy][positions[operand]] = self._sharding(term)
        gives: dict[Any, list[tuple[dict[int, Sharding], Sharding]]] = defaultdict(list)
        for (owner, strategy, term), _ in tables["strategy-gives"]:
            gives[owner].append((needs[owner, strategy], self._sharding(term)))
        halos: dict[Any, list[Halo]] = defaultdict(list)
        for (owner, operand, widths), _ in tables["reads-halo"]:
            halos[owner] += [
                Rim(positions[operand], dim, width) for dim, width in enumerate(widths) if width > 0
            ]
        for (owner, operand, starts, strides), _ in tables["reads-shifted"]:
            pairs = enumerate(zip(starts, strides, strict=True))
            halos[owner] += [Shift(positions[operand], dim, start, stride) for dim, (start, stride) in pairs]
        for number in asked.keys() - self._answers.keys():
            op, owner = asked[number], owners[number]
            wholes = [Sharding.whole(value.type.rank) for value in op.operands]
            strategies = {
                Strategy(tuple(map(needed.get, range(len(wholes)), wholes)), (result,) * len(op.results))
                for needed, result in gives[owner]
            }
            self._answers[number] = tuple(sorted(strategies)), halos[owner]

    def assign(self, numbers: Mapping[Operation, int]) -> None:
        for op, number in numbers.items():
            self.strategies[op], self.halos[op] = self._answers[number]

    def _read_resharding(self, tables: Mapping[str, list[Row]]) -> None:
        self.shardings.clear()
        self.steps.clear()
        for (shape, term), _ in tables["may-be-sharded"]:
            self.shardings[shape].append(self._sharding(term))
        for (shape, source, target, kind, digits), _ in tables["reshards"]:
            before, after = self._sharding(source), self._sharding(target)
            self.steps[shape].append(Step(kind, self._axes(digits) or _moved(before, after), before, after))
        for shape, shardings in self.shardings.items():
            shardings.sort()
            self.steps[shape].sort()

    def _axes(self, digits: int) -> Axes:
        return tuple(axis for digit in str(digits) for axis in self.axes[int(digit) - 1]) if digits else ()

    def _sharding(self, term: Term) -> Sharding:
        if term not in self._decoded:
            splits, over, reducer = term.args
            groups = (group for digit, group in enumerate(self.axes, 1) if over >> digit & 1)
            partial = tuple(sorted(axis for group in groups for axis in group))
            self._decoded[term] = Sharding(tuple(map(self._axes, splits)), partial, reducer)
        return self._decoded[term]


def _moved(before: Sharding, after: Sharding) -> Axes:
    """The axes along which a permute sends tiles."""
    pairs = zip(before.splits, after.splits, strict=True)
    return tuple(sorted({axis for old, new in pairs if old != new for axis in (*old, *new)}))
