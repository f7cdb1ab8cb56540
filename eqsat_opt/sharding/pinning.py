"""Writes a plan into an sdy program, as constraints that XLA carries out."""

from dataclasses import replace

from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.annotations import text_op
from eqsat_opt.sharding.manual import manual_computation
from eqsat_opt.sharding.plan import Plan
from eqsat_opt.sharding.rewriting import Rewriter
from eqsat_opt.sharding.sdy_meshes import sharding_text
from eqsat_opt.sharding.shardings import Sharding, Step
from eqsat_opt.sharding.signed_zeros import bits_of, gathered_floats

# XLA rewrites the shardings of these ops' operands in a form from which it then finds no all-to-all. So each
# gets a copy of its own.
_RESTATES_OPERANDS = ("stablehlo.convolution", "stablehlo.gather", "stablehlo.scatter")
# XLA gathers the operand of these however it is split, unless it is told to run them on each tile.
_GATHERS_OPERAND = ("chlo.top_k",)


class Pinner(Rewriter):
    """Constrains every value and every step of resharding, which leaves XLA nothing to choose."""

    def __init__(self, plan: Plan, generic: bool) -> None:
        super().__init__(plan)
        self.generic = generic
        self.pinned: dict[Value, Sharding] = {}
        """The values that a closed constraint defines."""
        self.unreduced = {value for value, annotation in plan.annotations if annotation.sharding.partial}
        self.unreduced |= {op.results[0] for op in plan.annotations.pins if op.operands[0] in self.unreduced}
        self.as_bits = gathered_floats(plan) - self.unreduced

    def operation(self, op: Operation) -> list[Value]:
        sharding = self.plan.needed.get((op, 0))
        if sharding and sharding.split_axes and op.name in _GATHERS_OPERAND:
            return self._on_tiles(op, sharding)
        if sharding and not self.as_bits.isdisjoint(op.results):
            return self._on_bits(op, sharding)
        pin = self.plan.annotations.pins.get(op)
        if pin is None or pin.annotation.open_dims or pin.annotation.sharding.partial:
            return super().operation(op)
        # The input's own constraint stands for an equal one that was made just for it.
        last = self.operations[-1] if self.operations else None
        if last and last.results == op.operands and last.results[0] in self.pinned:
            made = last.results[0]
            last.written, last.name, last.location = op.written, op.name, op.location
            last.debug_location, made.name = op.debug_location, op.results[0].name
            return [made]
        self.pinned[op.results[0]] = pin.annotation.sharding
        return super().operation(op)

    def _on_tiles(self, op: Operation, sharding: Sharding) -> list[Value]:
        mesh, (operand,) = self.plan.mesh, op.operands
        tile, *results = (Value(mesh.local_type(value.type, sharding)) for value in (operand, *op.results))
        body = Block([replace(op, operands=[tile], results=results, written=None)], [tile])
        whole = [(value.type, sharding) for value in op.results]
        self.operations.append(
            manual_computation(mesh, [(operand, sharding)], whole, body, results, op.location)
        )
        return self.operations[-1].results

    def _on_bits(self, gather: Operation, sharding: Sharding) -> list[Value]:
        """The result stays in bits until it is used, so that its sum can still become a reduce-scatter."""
        table, starts = gather.operands
        bits = self._constrained(self._bitcast(table, bits_of(table.type)), sharding)
        result = replace(gather.results[0], type=bits_of(gather.results[0].type))
        return [self.add(replace(gather, operands=[bits, starts], results=[result], written=None))]

    def _bitcast(self, value: Value, type: Type) -> Value:
        template = f'"stablehlo.bitcast_convert"(%) : ({value.type}) -> {type}'
        return self.add(text_op(template, [value], [type], self.location))

    def definition(self, value: Value, made: Value) -> Value:
        if value in self.plan.constants or made in self.pinned or not made.type.rank:
            return made
        if value in self.unreduced and self.plan.defined[value].partial:
            return made
        sharding = self.plan.defined[value]
        if sharding.reducer == "scattered":
            sharding = next(iter(self.plan.routes.get(value, ())), sharding)
        # XLA reduces a partial value at once. What follows a reduce-scatter's all-reduce is a slice.
        return self._constrained(made, Sharding(sharding.splits))

    def input(self, op: Operation, index: int, value: Value) -> Value:
        made = super().input(op, index, value)
        if made.type != value.type:
            floats = self._bitcast(made, value.type)
            return self._constrained(floats, self.pinned[made]) if made in self.pinned else floats
        if op.name in _RESTATES_OPERANDS and self.plan.routes.get(value) and made in self.pinned:
            return self._constrained(made, self.pinned[made])
        return made

    def resharded(self, value: Value, sharding: Sharding) -> Value:
        if value in self.plan.constants:
            return self.versions[value][self.plan.defined[value]]
        return super().resharded(value, sharding)

    def step(self, value: Value, source: Value, step: Step) -> Value:
        is_done = self.pinned.get(source) == Sharding(step.target.splits)
        is_done |= step.kind == "all-reduce" and value not in self.unreduced
        return source if is_done else self._constrained(source, step.target)

    def _constrained(self, value: Value, sharding: Sharding) -> Value:
        text, type = sharding_text(self.plan.mesh, sharding), value.type
        template = (
            f'"sdy.sharding_constraint"(%) <{{sharding = #sdy.sharding{text}}}> : ({type}) -> {type}'
            if self.generic
            else f"sdy.sharding_constraint % {text} : {type}"
        )
        result = self.add(text_op(template, [value], [type], self.location))
        self.pinned[result] = sharding
        return result
