"""Walks a plan's functions, and lists the decisions that they call for."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import compress, product

from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.costs import size_of
from eqsat_opt.egraph.dead_code import is_pure
from eqsat_opt.egraph.offers import EITHER
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.catalogue import Catalogue
from eqsat_opt.sharding.plan import (
    CALL,
    GROUP,
    LOOPS,
    MANUAL,
    SDY_CONSTANT,
    Plan,
    Use,
    blocks_of,
    flows_of,
    inputs_of,
    is_entered,
)
from eqsat_opt.sharding.problem import MEETING, PIN, Tensor
from eqsat_opt.sharding.routes import Routes
from eqsat_opt.sharding.shardings import Sharding, Strategy, Unsupported, is_shardable
from eqsat_opt.sharding.work import trip_count


@dataclass
class Draft:
    """A task, still in terms of the input."""

    kind: str
    uses: list[Use]
    results: list[Value]
    strategies: Sequence[Strategy]
    op: Operation | None = None
    """The op that it computes, if it is more than a place where values meet."""
    runs: float = 1

    @property
    def key(self) -> Hashable:
        """It stays the same while other ops come and go."""
        return self.op or (*self.uses, *self.results)

    def narrow_use(self, slot: int, allows: Callable[[Sharding], bool]) -> bool:
        """Keeps the strategies whose sharding of one operand is allowed, unless there are none."""
        return self._narrow([item.operands[slot] for item in self.strategies], allows)

    def narrow_result(self, slot: int, allows: Callable[[Sharding], bool]) -> bool:
        return self._narrow([item.results[slot] for item in self.strategies], allows)

    def _narrow(self, shardings: list[Sharding | None], allows: Callable[[Sharding], bool]) -> bool:
        kept = list(compress(self.strategies, (it is None or allows(it) for it in shardings)))
        self.strategies = kept or self.strategies
        return bool(kept)


class Drafter:
    def __init__(self, plan: Plan, catalogue: Catalogue, routes: Callable[[Type], Routes]) -> None:
        self.plan = plan
        self.catalogue = catalogue
        self._routes = routes
        self.callees = {function.attributes["sym_name"]: function for function in plan.functions[1:]}
        self.calls: dict[Operation, list[Operation]] = {function: [] for function in plan.functions}
        self.runs: Counter[Operation] = Counter(plan.functions[:1])
        self.tensors: dict[Value, Tensor] = {}
        self.inputs: dict[Use, Value] = {}
        self.drafts: list[Draft] = []
        self.position = 0
        for function in plan.functions:
            self._function(function)
        for group in plan.annotations.groups:
            self._meet([(op, 0) for op in group if (op, 0) in self.inputs], [])
        self._bind_pins()
        self._make_optional()

    def _function(self, function: Operation) -> None:
        """Callers come first, so their calls are known."""
        body, calls, runs = function.body, self.calls[function], self.runs[function]
        for index, argument in enumerate(body.arguments):
            self._define([argument], runs)
            self._meet([(call, index) for call in calls], [argument])
        self._block(body, runs)
        last = body.operations[-1]
        for index in range(len(last.operands)):
            self._meet([(last, index)], [call.results[index] for call in calls])
        if not calls:
            for tensor in filter(None, map(self.tensors.get, body.arguments)):
                tensor.dies = self.position

    def _block(self, block: Block, runs: float) -> None:
        for op in block.operations:
            self.position += 1
            self._use(op)
            if op is block.operations[-1]:
                break
            if is_entered(op):
                self._control(op, runs)
            elif op.name == CALL and (callee := self.callees.get(op.attributes.get("callee"))):
                self.calls[callee].append(op)
                self.runs[callee] += round(runs)
                self._define(op.results, runs)
            elif flows := flows_of(op):
                self._define(op.results, runs)
                for flow in flows:
                    self._meet(*flow)
            elif op.name != GROUP and not self._is_constant(op):
                self._define(op.results, runs)
                self._operation(op, runs)

    def _control(self, op: Operation, runs: float) -> None:
        blocks, flows, start = blocks_of(op), flows_of(op), self.position
        inner_runs = runs * trip_count(op) if op.name in LOOPS else runs
        self._define(op.results, runs)
        self._define([argument for block in blocks for argument in block.arguments], inner_runs)
        entering = [flow for flow in flows if flow.values[0].definer is None]
        for flow in entering:
            self._meet(*flow)
        for block in blocks:
            self._block(block, inner_runs)
        for flow in flows:
            if flow not in entering:
                self._meet(*flow)
        # What is left is a condition or an index.
        handed_on = {use for flow in flows for use in flow.uses}
        for user in (op, *(block.operations[-1] for block in blocks if block.operations)):
            for use in product([user], range(len(user.operands))):
                if use not in handed_on:
                    self._meet([use], [])
        for tensor in filter(None, map(self.tensors.get, op.results)):
            tensor.born = tensor.dies = self.position
        for tensor in filter(None, map(self.tensors.get, op.captures())):
            tensor.first_use = min(tensor.first_use, start)
            tensor.last_use = self.position
            tensor.dies = self.position

    def _define(self, values: Sequence[Value], runs: float) -> None:
        for value in values:
            if is_shardable(value.type):
                self.tensors[value] = Tensor(
                    value, self._routes(value.type), runs, self.position, self.position
                )

    def _use(self, op: Operation) -> None:
        for index, value in enumerate(inputs_of(op)):
            if value in self.tensors or value in self.plan.constants:
                self.inputs[op, index] = value
            if tensor := self.tensors.get(value):
                tensor.first_use = tensor.first_use or self.position
                tensor.dies = tensor.last_use = self.position

    def _is_constant(self, op: Operation) -> bool:
        """Every device can compute a mask or a splat for itself, so those need no decision."""
        strategies = self.catalogue.strategies.get(op, ())
        plain = [item for item in strategies if not any(it and it.partial for it in item.operands)]
        is_cheap = not op.operands or (
            plain and not any(it and it.partial for item in plain for it in item.results)
        )
        if op.name == EITHER and op.operands[0] in self.plan.constants:
            self.plan.constants[op.results[0]] = self.plan.constants[op.operands[0]]
            return True
        is_simple = (is_pure(op) or op.name == SDY_CONSTANT) and not op.regions and len(op.results) == 1
        if not (is_cheap and is_simple):
            return False
        result = op.results[0]
        is_derived = all(value in self.plan.constants or constant_of(value) for value in op.operands)
        if not is_derived or not is_shardable(result.type) or result in self.plan.annotations.values:
            return False
        self.plan.constants[result] = {item.results[0]: item.operands for item in plain if item.results[0]}
        self.plan.defined[result] = Sharding.whole(result.type.rank)
        self.plan.needed |= {
            (op, index): self.plan.defined[value]
            for index, value in enumerate(op.operands)
            if value in self.plan.defined
        }
        return True

    # ---- Strategies

    def _meet(self, uses: list[Use], results: list[Value], op: Operation | None = None) -> None:
        """Values that have one sharding, of any kind that their annotations allow."""
        annotations = self.plan.annotations
        values = [*(inputs_of(user)[index] for user, index in uses), *results]
        if not values or not all(is_shardable(value.type) for value in values):
            return
        if len({value.type.shape for value in values}) > 1:
            where = uses[0][0].location
            raise Unsupported("a value changes its shape on the way through a loop or a branch", where)
        demands = [*map(annotations.uses.get, uses), *map(annotations.values.get, results)]
        if op:
            demands.append(annotations.pins[op].annotation)
        # Only in the mesh dialect can an argument, a result or a pinned value be partial unasked.
        may_be_partial = self.plan.mesh.dialect == "mesh" and (op is not None or len(values) == 1)
        may_be_partial |= any(demand.sharding.partial for demand in demands if demand)
        may_be_partial &= self.plan.constants.keys().isdisjoint(values)
        shardings = [
            sharding
            for sharding in self._routes(values[0].type).shardings
            if sharding and (may_be_partial or not sharding.partial)
            if all(demand.allows(sharding) for demand in demands if demand)
        ]
        if not shardings:
            where = next(demand.location for demand in demands if demand)
            raise Unsupported("no sharding that the rules know meets this annotation", where)
        strategies = [Strategy((it,) * len(uses), (it,) * len(results)) for it in shardings]
        self.drafts.append(Draft(PIN if op else MEETING, uses, results, strategies, op))

    def _operation(self, op: Operation, runs: float) -> None:
        uses = [(op, index) for index in range(len(inputs_of(op))) if (op, index) in self.inputs]
        results = [value for value in op.results if value in self.tensors]
        if op in self.plan.annotations.pins:
            self._meet([(op, 0)], op.results, op)
        elif op.name == MANUAL and not self.plan.is_partitioned:
            # Shardy carries what the open dimensions take into the body.
            for use in uses:
                self._meet([use], [])
            for value in results:
                self._meet([], [value])
        else:
            draft = Draft(op.name, uses, results, self._strategies(op, uses, results), op, runs)
            for slot, use in enumerate(uses):
                if self.inputs[use] in self.plan.constants:
                    draft.narrow_use(slot, lambda sharding: not sharding.partial)
            for slot, value in enumerate(results):
                annotation = self.plan.annotations.values.get(value)
                if annotation and not draft.narrow_result(slot, annotation.allows):
                    draft.strategies = [self._as_stated(op, uses, results)]
            self.drafts.append(draft)

    def _strategies(self, op: Operation, uses: list[Use], results: list[Value]) -> Sequence[Strategy]:
        if op.name == EITHER:
            shardings = filter(None, self._routes(op.results[0].type).shardings)
            return [
                Strategy(tuple(sharding if index == chosen else None for _, index in uses), (sharding,))
                for chosen, sharding in product(range(len(uses)), shardings)
            ]
        strategies = self.catalogue.strategies.get(op, ())
        if not strategies or len(results) < len(op.results):
            return [self._as_stated(op, uses, results)]
        # The rules speak of every operand. What a body captures stays whole.
        captured = tuple(Sharding.whole(value.type.rank) for value in inputs_of(op)[len(op.operands) :])
        if len(uses) == len(op.operands) and not captured:
            return strategies
        return [
            Strategy(tuple((item.operands + captured)[index] for _, index in uses), item.results)
            for item in strategies
        ]

    def _as_stated(self, op: Operation, uses: list[Use], results: list[Value]) -> Strategy:
        annotations = self.plan.annotations
        ends = [
            *((self.inputs[use], annotations.uses.get(use)) for use in uses),
            *((value, annotations.values.get(value)) for value in results),
        ]
        if any(size_of(value.type) > 1 for value, _ in ends) and op.name != MANUAL:
            self.plan.without_rules.append(op)
        shardings = tuple(
            stated.sharding if stated else Sharding.whole(value.type.rank) for value, stated in ends
        )
        if self.plan.is_partitioned and op.name != MANUAL:
            shardings = tuple(Sharding.whole(value.type.rank) for value, _ in ends)
        return Strategy(shardings[: len(uses)], shardings[len(uses) :])

    def _bind_pins(self) -> None:
        """Where an op cannot compute in the sharding that is pinned, the value is resharded beside it."""
        definers = {value: (draft, slot) for draft in self.drafts for slot, value in enumerate(draft.results)}
        for op, pin in self.plan.annotations.pins.items():
            if pin.binds == "definition" and op.operands[0] in definers:
                draft, slot = definers[op.operands[0]]
                draft.narrow_result(slot, pin.annotation.allows)
        for draft in self.drafts:
            for slot, use in enumerate(draft.uses):
                definer = self.inputs[use].definer
                found = self.plan.annotations.pins.get(definer) if definer else None
                if found and found.binds == "users":
                    draft.narrow_use(slot, found.annotation.allows)

    def _make_optional(self) -> None:
        """An op that only one of several equal programs needs gets the strategy of not running."""
        if all(draft.kind != EITHER for draft in self.drafts):
            return
        removable = {
            id(draft)
            for draft in self.drafts
            if draft.op and (draft.kind == EITHER or is_pure(draft.op) or draft.op in self.catalogue.foreign)
        }
        needed = {
            self.inputs[use] for draft in self.drafts if id(draft) not in removable for use in draft.uses
        }
        for draft in reversed(self.drafts):
            if id(draft) in removable and needed.isdisjoint(draft.results):
                idle = Strategy((None,) * len(draft.uses), (None,) * len(draft.results))
                draft.strategies = [*draft.strategies, idle]
            elif draft.kind != EITHER:
                needed.update(self.inputs[use] for use in draft.uses)
