"""Writes a plan as the program that each device runs, with explicit collectives."""

import re
from dataclasses import replace

from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.dead_code import remove_dead
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.operations import Block, Operation, Style, Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding import local_ops, sdy
from eqsat_opt.sharding import mesh as mesh_dialect
from eqsat_opt.sharding.collectives import Collectives, HloCollectives, MeshCollectives
from eqsat_opt.sharding.manual import manual_computation
from eqsat_opt.sharding.plan import CALL, GROUP, MANUAL, Plan, is_entered
from eqsat_opt.sharding.rewriting import Rewriter
from eqsat_opt.sharding.shardings import Sharding, Step, Unsupported, is_shardable
from eqsat_opt.sharding.signed_zeros import bits_of, gathered_floats
from eqsat_opt.sharding.stripping import drop_sharding, retype

_EFFECTS = ("rng", "infeed", "outfeed", "send", "recv")
_SIDE_EFFECT = re.compile(r"has_side_effect\s*=\s*true")
_CHANNEL = re.compile(r"\bhandle\s*=\s*(\d+)")


def partition(plan: Plan) -> None:
    entry = plan.functions[0]
    whole_results = [value.type for value in entry.body.operations[-1].operands]
    outer_arguments = [replace(value) for value in entry.body.arguments]
    is_manual = plan.mesh.dialect == "sdy"
    if is_manual and not all(map(is_shardable, (*whole_results, *(value.type for value in outer_arguments)))):
        raise Unsupported("an argument or a result is no ranked tensor", entry.location)
    last = entry.body.operations[-1]
    ends = [
        *map(plan.defined.get, entry.body.arguments),
        *(it for (op, _), it in plan.needed.items() if op is last),
    ]
    if is_manual and any(sharding and sharding.partial for sharding in ends):
        raise Unsupported("an argument or a result is unreduced", entry.location)
    _Partitioner(plan).rewrite()
    # A manual computation keeps the entry's signature as it is.
    for function in plan.functions[1:] if is_manual else plan.functions:
        retype(function)
    if is_manual:
        _wrap(plan, outer_arguments, [Value(type) for type in whole_results])


class _Partitioner(Rewriter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.whole = {value: value.type for value in plan.defined}
        self.given = {op: list(op.operands) for op in plan.operations()}
        self.as_bits = gathered_floats(plan) if plan.mesh.dialect == "sdy" else set()
        self.out: Collectives = (
            HloCollectives(self, _last_channel(plan))
            if plan.mesh.dialect == "sdy"
            else MeshCollectives(self, is_llvm_19=mesh_dialect.has_inline_shardings(plan))
        )

    def block(self, block: Block) -> None:
        """A tile of a constant that is made inside a block is gone after it."""
        outer = {value: dict(self.versions[value]) for value in self.plan.constants if value in self.versions}
        super().block(block)
        self.versions |= outer

    def operation(self, op: Operation) -> list[Value]:
        if op in self.plan.annotations.pins:
            return op.operands[:1]
        if op.name in (*mesh_dialect.SHARDINGS, GROUP):
            return op.results
        if op.name == MANUAL:
            return self._inlined(op)
        if op.dialect in ("mesh", "shard"):
            raise Unsupported(f"it has a {op.name}, which is divided already", op.location)
        if op.name.partition(".")[2] in _EFFECTS or _SIDE_EFFECT.search(op.written or ""):
            raise Unsupported(f"each device would run this {op.name} for itself", op.location)
        drop_sharding(op)
        if op.name == CALL and op.is_decoded:
            op.written = None
        shardings = [
            *(self.plan.needed.get((op, index)) for index in range(len(op.operands))),
            *map(self.plan.defined.get, op.results),
        ]
        if not any(it and it.split_axes for it in shardings):
            return super().operation(op)
        return self._divided(op, shardings)

    def _inlined(self, manual: Operation) -> list[Value]:
        """Its body is the program of one device already. Along its other axes, all compute the same."""
        region = manual.regions[0]
        if any(op.name == CALL or op.name == MANUAL for op in region.walk()):
            raise Unsupported(f"it has a call or another {MANUAL} inside one", manual.location)
        replacements = dict(zip(manual.binders or manual.body.arguments, manual.operands, strict=True))
        for op in region.walk():
            if op.name in sdy.PINS:
                replacements[op.results[0]] = replacements.get(op.operands[0], op.operands[0])
            drop_sharding(op)
        region.replace_uses(replacements)
        remove_dead(region, lambda op: op.name in (*sdy.PINS, GROUP))
        self.operations += manual.body.operations[:-1]
        return manual.body.operations[-1].operands

    def _divided(self, op: Operation, shardings: list[Sharding | None]) -> list[Value]:
        for value in filter(self.plan.defined.__contains__, op.results):
            self.definition(value, value)
        if is_entered(op) or op.name == CALL or not op.results:
            op.written = None
            return super().operation(op)
        whole = [self.whole.get(value, value.type) for value in self.given[op]]
        local_ops.fit_attributes(op, whole, self.out)
        first, result = shardings[0], shardings[-1]
        if result:
            local_ops.start_sum_once(op, result, self.out)
        is_here = local_ops.shift_indices(op, first, whole[0], self.out) if first else None
        results = super().operation(op)
        return [local_ops.zero_elsewhere(op, is_here, self.out)] if is_here else results

    def definition(self, value: Value, made: Value) -> Value:
        made.type = self._local_type(value, self.plan.defined[value])
        return made

    def step(self, value: Value, source: Value, step: Step) -> Value:
        type = self._local_type(value, step.target)
        if value not in self.as_bits or not step.source.partial:
            return self.out.step(source, step, type)
        # The other devices hold -0.0, whose bits are the least integer.
        largest = step._replace(source=step.source._replace(reducer="max"))
        bits = self.out.hlo("bitcast_convert", [source], bits_of(source.type))
        return self.out.hlo("bitcast_convert", [self.out.step(bits, largest, bits_of(type))], type)

    def resharded(self, value: Value, sharding: Sharding) -> Value:
        versions = self.versions[value]
        if value in self.plan.constants and sharding not in versions:
            versions[sharding] = self._recomputed(value, sharding) or self._sliced(value, sharding)
        return super().resharded(value, sharding)

    def _recomputed(self, value: Value, sharding: Sharding) -> Value | None:
        """A tile of a constant, computed without the rest of it."""
        op, type = value.definer, self._local_type(value, sharding)
        assert op is not None
        literal, needs = constant_of(value), self.plan.constants[value].get(sharding)
        is_splat = literal is not None and literal.splat is not None
        if not type.is_static or not (is_splat or needs is not None or op.name == "tensor.empty"):
            return None
        operands = [
            self.resharded(given, need) if need and given in self.plan.constants else operand
            for given, operand, need in zip(self.given[op], op.operands, needs or (), strict=False)
        ]
        tile = replace(op, operands=operands, results=[Value(type)])
        if literal:
            tile.attributes = dict.fromkeys(op.attributes, Literal(literal.text, type))
        local_ops.fit_attributes(tile, [], self.out)
        return self.add(tile)

    def _sliced(self, value: Value, sharding: Sharding) -> Value:
        current = self.plan.defined[value]
        tile = self.versions[value][current]
        for dim, axes in enumerate(sharding.splits):
            if axes:
                finer = Sharding((*sharding.splits[: dim + 1], *current.splits[dim + 1 :]))
                tile = self.step(value, tile, Step("slice", axes, current, finer))
                current = finer
        return tile

    def _local_type(self, value: Value, sharding: Sharding) -> Type:
        mesh, type = self.plan.mesh, self.whole[value]
        for dim, (extent, axes) in enumerate(zip(type.shape, sharding.splits, strict=True)):
            if axes and (extent < 0 or (not mesh.is_dynamic(axes) and extent % mesh.parts(axes))):
                stated = (it.location for _, it in self.plan.annotations if it.sharding == sharding)
                reason = f"dimension {dim} of {type} does not split evenly into {mesh.parts(axes)} parts"
                raise Unsupported(reason, next(stated, self.location))
        return mesh.local_type(type, sharding)


def _last_channel(plan: Plan) -> int:
    texts = (op.written or "" for function in plan.functions for op in function.walk())
    return max((int(handle) for text in texts for handle in _CHANNEL.findall(text)), default=0)


def _wrap(plan: Plan, arguments: list[Value], results: list[Value]) -> None:
    """Moves the entry's body into a manual computation."""
    entry = plan.functions[0]
    body, last = entry.body, entry.body.operations[-1]
    manual = manual_computation(
        plan.mesh,
        [(outer, plan.defined[inner]) for outer, inner in zip(arguments, body.arguments, strict=True)],
        [(value.type, plan.needed[last, index]) for index, value in enumerate(results)],
        Block(body.operations[:-1], body.arguments),
        last.operands,
        entry.location,
    )
    body.operations = [
        manual,
        Operation(last.name, manual.results, [], last.location, style=last.style or Style()),
    ]
    body.arguments, entry.binders = arguments, arguments if entry.binders else []
