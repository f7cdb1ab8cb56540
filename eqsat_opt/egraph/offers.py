"""Writes the other forms that the e-graph has for a value beside it, for the planner to weigh.

The program that is cheapest on one device need not be the cheapest on a mesh. Forms that differ only in
transposes and extents of 1 count as one, since those send nothing under any sharding.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from eqsat_opt.egraph.costs import FORBIDDEN
from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.options import Option, Options
from eqsat_opt.egraph.raising import raise_anew
from eqsat_opt.egraph.saturated import ExtractedBlock
from eqsat_opt.egraph.terms import ClassId
from eqsat_opt.ir.operations import Operation, Value

EITHER = "eqsat.either"
"""An op whose operands are all equal to its result. A plan uses one of them, and the op is not written."""

_MOST_SEARCHED = 300
"""Classes, to complete the forms of one value."""
_MOST_VARIANTS = 4
"""Of one op, whose operands can each be read in several ways."""


class _Form(NamedTuple):
    """One op that computes a class, perhaps with a transpose after it."""

    nodes: Choice
    """Children first."""
    operands: tuple[ClassId, ...]
    essence: Hashable
    """What is left when transposes and the order of operands are ignored."""

    @property
    def cost(self) -> int:
        return 1 + sum(option.cost for option in self.nodes.values())


class Offers:
    """For one block."""

    def __init__(self, extracted: ExtractedBlock) -> None:
        self.extracted = extracted
        self.block = extracted.reading.scope.block
        self.options: Options = extracted.reading.problem.options
        self.families: dict[ClassId, ClassId] = {}
        self.forms = cache(lambda owner: sorted(self._forms(owner), key=lambda form: form.cost))

    def has_other_forms(self, value: Value) -> bool:
        owner = self.extracted.classes.get(value)
        return owner is not None and bool(self._other_forms(owner, self._present(owner), {}))

    def add_forms(self, value: Value, outer: set[Value], most: int) -> list[Operation]:
        """Adds up to `most` forms after the op of `value`, and returns their ops, of which the last is an
        `EITHER`. They use what comes earlier in the block, and the `outer` values."""
        definer, classes = value.definer, self.extracted.classes
        assert definer is not None
        operations, owner = self.block.operations, classes[value]
        position = operations.index(definer)
        earlier = [item for item in classes if item in outer]
        earlier += [item for op in operations[:position] for item in op.results if item in classes]
        made = {classes[item]: item for item in earlier if classes[item] != owner}
        chosen = self._choose(owner, made, most)
        if not chosen[owner]:
            return []
        added: list[Operation] = []
        equals = [value, *(self._write(form, chosen, made, added) for form in chosen[owner])]
        added.append(Operation(EITHER, equals, [Value(value.type)], definer.location))
        for op in added:
            op.location, op.debug_location = definer.location, definer.debug_location
        classes[added[-1].results[0]] = owner
        operations[position + 1 : position + 1] = added
        return added

    def _choose(self, root: ClassId, made: Mapping[ClassId, Value], most: int) -> dict[ClassId, list[_Form]]:
        """The forms of `root`, and of the new classes that they need, nearest first. They form no cycle."""
        cheapest = self._cheapest(root, made)
        chosen: dict[ClassId, list[_Form]] = {root: []}
        queue = [root]
        for owner in queue:
            seen = self._present(root) if owner == root else {cheapest[owner].essence}
            for form in self._other_forms(owner, seen, made):
                if form.essence in seen or not all(it in made or it in cheapest for it in form.operands):
                    continue
                needed = list(form.operands)
                for item in needed:
                    below = () if item in made else chosen.get(item) or [cheapest[item]]
                    needed += {it: None for inner in below for it in inner.operands if it not in needed}
                if owner in needed:
                    continue
                if sum(map(len, chosen.values())) >= most:
                    return chosen
                seen.add(form.essence)
                chosen[owner].append(form)
                new = [item for item in dict.fromkeys(needed) if item not in made and item not in chosen]
                chosen |= {item: [cheapest[item]] for item in new}
                queue += new
        return chosen

    def _cheapest(self, root: ClassId, made: Mapping[ClassId, Value]) -> dict[ClassId, _Form]:
        """For the classes near `root` that can be computed from what is made, and without `root`."""
        near = [root]
        seen = {root}
        for owner in islice(near, _MOST_SEARCHED):
            new = {it: None for form in self.forms(owner) for it in form.operands if it not in made}
            near += [item for item in new if item not in seen]
            seen.update(new)
        costs = dict.fromkeys(made, 0)
        cheapest: dict[ClassId, _Form] = {}
        is_changing = True
        while is_changing:
            is_changing = False
            for owner in reversed(near[1:_MOST_SEARCHED]):
                for form in self.forms(owner):
                    if all(item in costs for item in form.operands):
                        cost = form.cost + sum(costs[item] for item in form.operands)
                        if owner not in costs or cost < costs[owner]:
                            costs[owner], cheapest[owner], is_changing = cost, form, True
        return cheapest

    def _write(
        self,
        form: _Form,
        chosen: Mapping[ClassId, list[_Form]],
        made: dict[ClassId, Value],
        added: list[Operation],
    ) -> Value:
        for item in form.operands:
            if item not in made:
                equals = [self._write(inner, chosen, made, added) for inner in chosen[item]]
                if len(equals) > 1:
                    added.append(Operation(EITHER, equals, [Value(equals[0].type)], added[-1].location))
                made[item] = added[-1].results[0] if len(equals) > 1 else equals[0]
                self.extracted.classes[made[item]] = item
        operands = {item: made[item] for item in form.operands}
        operations, values = raise_anew(self.extracted.reading, form.nodes, operands)
        added += operations
        for value in (value for op in operations for value in op.results):
            value.name = None
        self.extracted.classes |= {value: owner for owner, value in values.items()}
        return values[next(reversed(form.nodes))]

    def _present(self, owner: ClassId) -> set[Hashable]:
        """The essence of the op that was extracted, and of the one that it only transposes."""
        choice = self.extracted.choice
        return {
            form.essence
            for form in self.forms(owner)
            if all(choice.get(key) == option for key, option in form.nodes.items())
        }

    def _other_forms(self, owner: ClassId, seen: set[Hashable], made: Mapping[ClassId, Value]) -> list[_Form]:
        """A bare transpose of a class yet to be computed is left out: the other forms spell it out."""
        return [
            form
            for form in self.forms(owner)
            if form.essence not in seen
            and (form.essence or form.operands[0] in made or not self._has_op(form.operands[0]))
        ]

    def _has_op(self, owner: ClassId) -> bool:
        return len(self._layouts(owner)) < len(self.options[owner])

    def _forms(self, owner: ClassId) -> Iterator[_Form]:
        yield from self._ops(owner)
        for option in self._layouts(owner):
            (source,) = option.children
            if source != owner and option.cost < FORBIDDEN:
                for inner in self._ops(source):
                    yield inner._replace(nodes={**inner.nodes, owner: option})
                yield _Form({owner: option}, (source,), None)

    def _ops(self, owner: ClassId) -> Iterator[_Form]:
        """An op may take several nodes: a projection, the op, and a generic's accesses."""
        for option in self.options[owner]:
            if self._is_layout(owner, option) or option.node is None or option.cost >= FORBIDDEN:
                continue
            parts = [child for child in option.children if child not in self.options.types]
            variants = product(*map(self._ops, parts))
            for inner in islice(variants, None if option.node.name == "Result" else _MOST_VARIANTS):
                operands = [child for child in option.children if child not in parts]
                operands += [item for part in inner for item in part.operands]
                nodes = {key: item for part in inner for key, item in part.nodes.items()} | {owner: option}
                names = [
                    item.call.name if item.call else item.node and item.node.name for item in nodes.values()
                ]
                essence = (*names, *sorted(map(self._family, operands)))
                yield _Form(nodes, tuple(dict.fromkeys(operands)), essence)

    def _family(self, owner: ClassId) -> ClassId:
        """Stands for all the classes that are transposes of each other."""
        if owner not in self.families:
            members = [owner]
            for member in members:
                sources = {item.children[0]: None for item in self._layouts(member)}
                members += [item for item in sources if item not in members]
            first = next((self.families[item] for item in members if item in self.families), owner)
            self.families |= dict.fromkeys(members, first)
        return self.families[owner]

    def _is_layout(self, owner: ClassId, option: Option) -> bool:
        """A transpose, or an op that only adds or drops extents of 1."""
        if option.node is None or option.node.name not in ("Transpose", "Broadcast", "stablehlo.reshape"):
            return False
        shapes = (self.options.types[item].shape for item in (owner, *option.children))
        result, operand = ([extent for extent in shape if extent != 1] for shape in shapes)
        return option.node.name == "Transpose" or result == operand

    def _layouts(self, owner: ClassId) -> list[Option]:
        return [option for option in self.options[owner] if self._is_layout(owner, option)]
