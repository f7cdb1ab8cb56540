"""The costs that rule files and Python callers give to nodes, in place of the built-in ones."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.costs import FORBIDDEN
from eqsat_opt.egraph.lowering import Scope
from eqsat_opt.egraph.options import Option, Options
from eqsat_opt.egraph.program_costs import Prices
from eqsat_opt.egraph.rules.cost_statements import CostStatements
from eqsat_opt.egraph.snapshot import Snapshot
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.ir.location import Error, diagnostic
from eqsat_opt.ir.operations import Module, Operation, Value
from eqsat_opt.ir.types import Type

_WITHOUT_DIALECT = {
    "Transpose": ("stablehlo.transpose", "permutation"),
    "Broadcast": ("stablehlo.broadcast_in_dim", "broadcast_dimensions"),
}


class Candidate(NamedTuple):
    """An op that extraction could choose, as a cost model sees it."""

    name: str
    operands: tuple[Type, ...]
    results: tuple[Type, ...]
    attributes: Mapping[str, Any]
    cost: float
    """By the built-in model and the rule files. It is infinite for a forbidden op."""


type CostModel = Callable[[Candidate], float]


class PricedOptions(Options):
    """Notes in `prices` each op whose cost is not the built-in one, so that totals agree with these."""

    def __init__(
        self,
        snapshot: Snapshot,
        calls: Calls,
        stated: CostStatements,
        model: CostModel | None,
        prices: Prices,
    ) -> None:
        super().__init__(snapshot, calls)
        self.stated = stated
        self.model = model
        self.prices = prices
        self.is_custom = bool(model or stated.tables or stated.forbidden or stated.factors)
        self.changed: dict[Node, int] = {}
        self.set_costs: dict[Node, int] = {}
        self.forbidden: set[Node] = set()
        for table, name in stated.tables.items():
            for (*args, position), cost in sorted(snapshot.tables[table], key=lambda row: row[0][-1]):
                node, statement = Node(name, tuple(args)), stated.statements[position]
                if statement.head == "forbid":
                    self.forbidden.add(node)
                elif cost < 0:
                    raise Error(
                        f"a cost must be zero or more, and this one came to {cost}", statement.location
                    )
                else:
                    self.set_costs[node] = cost

    def note_input(self, scope: Scope) -> None:
        snapshot = self.snapshot
        for op, term in scope.terms.items():
            node = snapshot.node_of(term, scope.numbers)
            owner = snapshot.owners.get(node)
            if owner is None and len(op.results) == 1:
                owner = snapshot.values[scope.numbers[op.results[0]]]
            if owner is not None and self._option(owner, node):
                self._note(op, node)

    def note_result(self, choice: Mapping[ClassId, Option], values: Mapping[ClassId, Value]) -> None:
        for owner, value in values.items() if self.changed else ():
            node = choice[owner].node
            node = choice[node.args[0]].node if node and node.name == "Result" else node
            if node and value.definer:
                self._note(value.definer, node)

    def _note(self, op: Operation, node: Node) -> None:
        if node in self.changed:
            is_forbidden, self.prices.stated[op] = divmod(self.changed[node], FORBIDDEN)
            self.prices.forbidden.update([op] if is_forbidden else [])

    def _option(self, owner: ClassId, node: Node) -> Option | None:
        option = super()._option(owner, node)
        if option is None or not self.is_custom:
            return option
        names = self._names(option)
        factor = max(
            (self.stated.factors.get(name, 0) for name in names & self.stated.factors.keys()), default=1
        )
        cost = self.set_costs.get(node, factor * option.cost)
        dialects = {option.call.name.partition(".")[0]} if option.call else set()
        is_forbidden = node in self.forbidden or not self.stated.forbidden.isdisjoint(names | dialects)
        if self.model and names:
            candidate = self._candidate(owner, node, option, math.inf if is_forbidden else cost)
            answer = _checked(self.model(candidate), candidate.name)
            cost, is_forbidden = (cost, True) if answer is None else (answer, False)
        cost = min(cost, FORBIDDEN - 1) + is_forbidden * FORBIDDEN
        if cost == option.cost:
            return option
        self.changed[node] = cost
        return option._replace(cost=cost)

    def _names(self, option: Option) -> set[str]:
        """The ops that the node stands for: a transpose is that of any dialect, a part of an op none."""
        assert option.node is not None
        name = option.node.name
        if name in _WITHOUT_DIALECT:
            return {
                op
                for op, function in self.calls.functions.items()
                if function.expansion and function.expansion[0] == name
            }
        return {option.call.name} if option.call else {name} if "." in name else set()

    def _candidate(self, owner: ClassId, node: Node, option: Option, cost: float) -> Candidate:
        operands: Sequence[ClassId]
        if option.call:
            name, operands = option.call.name, option.call.operands
            attributes = {**option.call.attributes, **option.call.extra_attributes}
        elif node.name in _WITHOUT_DIALECT:
            name, attribute = _WITHOUT_DIALECT[node.name]
            operands, attributes = node.args[:1], {attribute: node.args[1]}
        else:
            name, attributes = node.name, {}
            operands = [self[access][0].children[0] for access in (*node.args[0], *node.args[1])]
        plain = {key: value for key, value in attributes.items() if not isinstance(value, Term)}
        types = tuple(self.types[operand] for operand in operands)
        return Candidate(name, types, tuple(self.result_types(owner)), plain, cost)


def _checked(cost: object, name: str) -> int | None:
    """The cost as a whole number, or None if the op is forbidden."""
    if not isinstance(cost, Real) or not (cost == 0 or float(cost) >= 1):
        raise ValueError(
            f"the cost model gave {cost!r} for {name}; costs are rounded to whole numbers, "
            "so it must give 0, a number from 1 up, or math.inf"
        )
    return None if math.isinf(cost) else round(float(cost))


def forbidden_warnings(modules: Iterable[Module], forbidden: Collection[Operation]) -> list[str]:
    """One for each kind of forbidden op that is left."""
    first: dict[str, Operation] = {}
    for op in (op for module in modules for op in module.body.walk()) if forbidden else ():
        if op in forbidden:
            first.setdefault(op.name, op)
    return [
        diagnostic(
            "warning", f"'{name}' is forbidden, but the rules found no way to do without it", op.location
        )
        for name, op in first.items()
    ]
