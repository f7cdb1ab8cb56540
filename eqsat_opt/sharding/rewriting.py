"""Walks a plan's functions, and gives each op its operands in the shardings that it needs."""

from abc import ABC, abstractmethod

from eqsat_opt.egraph.dead_code import remove_dead
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.sharding.plan import Plan, blocks_of, inputs_of, is_entered, planned_ops
from eqsat_opt.sharding.shardings import Sharding, Step


class Rewriter(ABC):
    """Each kind of output says what to write at a definition, for an op, and for a step of resharding."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.versions: dict[Value, dict[Sharding, Value]] = {}
        self.operations: list[Operation] = []
        self.location = plan.functions[0].location

    def rewrite(self) -> None:
        for function in self.plan.functions:
            self.block(function.body)
            remove_dead(
                function.regions[0], lambda op: any(value in self.plan.constants for value in op.results)
            )

    def operation(self, op: Operation) -> list[Value]:
        """Writes the op, whose operands are in place, and returns what stands for its results."""
        self.operations.append(op)
        return op.results

    @abstractmethod
    def definition(self, value: Value, made: Value) -> Value:
        """What users get for the input's `value`, which has been computed as `made`."""

    @abstractmethod
    def step(self, value: Value, source: Value, step: Step) -> Value: ...

    def resharded(self, value: Value, sharding: Sharding) -> Value:
        versions = self.versions[value]
        if sharding not in versions:
            step = self.plan.routes[value][sharding]
            versions[sharding] = self.step(value, self.resharded(value, step.source), step)
        return versions[sharding]

    def input(self, op: Operation, index: int, value: Value) -> Value:
        sharding = self.plan.needed.get((op, index))
        return value if sharding is None else self.resharded(value, sharding)

    def add(self, op: Operation) -> Value:
        self.operations.append(op)
        return op.results[0]

    def block(self, block: Block) -> None:
        outer, self.operations = self.operations, []
        self._define(list(block.arguments), block.arguments)
        for op in block.operations:
            self._op(op)
        block.operations, self.operations = self.operations, outer

    def _op(self, op: Operation) -> None:
        self.location = op.location
        inputs = inputs_of(op)
        new = [self.input(op, index, value) for index, value in enumerate(inputs)]
        count = len(op.operands)
        op.operands = new[:count]
        if is_entered(op):
            self._hoist(op)
            for block in blocks_of(op):
                self.block(block)
        else:
            for region in op.regions:
                region.replace_uses(dict(zip(inputs[count:], new[count:], strict=True)))
        self.location = op.location
        self._define(list(op.results), self.operation(op))

    def _hoist(self, op: Operation) -> None:
        """A value from outside a loop is resharded once, before it."""
        for inner in planned_ops(op):
            for index, value in enumerate(inputs_of(inner)):
                if value in self.versions:
                    self.input(inner, index, value)

    def _define(self, values: list[Value], made: list[Value]) -> None:
        for value, new in zip(values, made, strict=True):
            if value in self.plan.defined:
                self.versions[value] = {self.plan.defined[value]: self.definition(value, new)}
