"""Writes the CUDA C++ of one sweep: its loads, the statements at each point, and its stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eqsat_opt.backend.cuda.indices import (
    PART,
    STEP,
    IndexPool,
    assign,
    at_point,
    counter,
    weighted_sum,
)
from eqsat_opt.backend.cuda.nests import Access, Counter, Definition, Nest, uses
from eqsat_opt.backend.cuda.scheduling.walks import Sweep, Transfer, Walk
from eqsat_opt.backend.cuda.writing.lines import Lines, block, subscript, unrolled
from eqsat_opt.ir.affine import AffineExpr


@dataclass(frozen=True)
class SweepWriter:
    nest: Nest
    sweep: Sweep
    indices: IndexPool
    known: Mapping[str, str] = field(default_factory=dict)
    """Where the variables are that the sweep need not compute."""
    is_total: bool = False
    """Whether the statements also run at points beyond the limits, where all that is loaded is zero."""

    def lines(self, writes: Sequence[Access], wanted: Sequence[str] = (), then: Sequence[str] = ()) -> Lines:
        """Every load from global memory comes first, so that all are in flight together.

        At each point, `then` runs once the variables `wanted` are there.
        """
        deliveries = self.sweep.deliveries
        definitions, given = self.nest.needed(
            [*wanted, *(each.name for each in writes)], self.known, loads_ahead=True
        )
        reads = [each for each in definitions if isinstance(each, Access)]
        lines = [
            f"__shared__ __align__(16) {access.c_type} {access.name}_tile[{tile.size}];"
            for access in (*reads, *writes)
            if (tile := deliveries[access].tile)
        ]
        filling, draining = list[str](), list[str]()
        for access in reads:
            name, memory = access.name, deliveries[access].memory
            walk = memory.walk
            loaded = f"{name}_loaded{subscript(STEP, walk.steps)}"
            width = 1 if memory.is_uniform else walk.width
            start = " = {}" if memory.guards or (self.is_total and walk.limits) else ""
            lines.append(f"{access.c_type} {name}_loaded[{walk.steps}][{width}]{start};")
            lines += self._steps(walk, self._global_move(access, loaded))
            if tile := deliveries[access].tile:
                filling += self._steps(walk, self._move("store", loaded, f"{name}_tile", tile.outer))
        for access in writes:
            if tile := deliveries[access].tile:
                group = f"{access.name}_drained"
                move = [f"{access.c_type} {group}[{tile.outer.walk.width}];"]
                move += self._move("load", group, f"{access.name}_tile", tile.outer)
                draining += self._steps(tile.outer.walk, move + self._global_move(access, group))
        lines += [*filling, "__syncthreads();"] if filling else []
        bindings = [f"const auto {name} = {self.known[name]};" for name in given]
        group_lines = self._group(definitions, writes, bindings, then)
        lines += group_lines if self.is_total else self._steps(self.sweep.walk, group_lines)
        return lines + (["__syncthreads();", *draining] if draining else [])

    def _group(
        self,
        definitions: Sequence[Definition],
        writes: Sequence[Access],
        bindings: Lines,
        then: Sequence[str],
    ) -> Lines:
        """Runs the statements on the points that a thread takes at one step."""
        walk, deliveries = self.sweep.walk, self.sweep.deliveries
        part = subscript(PART, walk.width)
        before, body, after = list[str](), list(bindings), list[str]()
        for each in definitions:
            if not isinstance(each, Access):
                body.append(self.statement(each, walk.point))
                continue
            delivery = deliveries[each]
            step = f"{each.name}_loaded{subscript(STEP, walk.steps)}"
            element = step + ("[0]" if delivery.memory.is_uniform else part)
            if delivery.tile:
                element = f"{each.name}_group{part}"
                before.append(f"{each.c_type} {each.name}_group[{walk.width}];")
                before += self._move("load", f"{each.name}_group", f"{each.name}_tile", delivery.tile.inner)
            body.append(f"const {each.c_type} {each.name} = {element};")
        for access in writes:
            name, delivery = access.name, deliveries[access]
            if access.old:
                before += block(
                    f"const auto {name}_group = [&](const {access.c_type} {access.old})",
                    [*body, f"return {name};"],
                )
                return [*before[:-1], "};", *self._global_move(access, f"{name}_group")]
            before.append(f"{access.c_type} {name}_group[{walk.width}];")
            body.append(f"{name}_group{part} = {name};")
            if delivery.tile:
                after += self._move("store", f"{name}_group", f"{name}_tile", delivery.tile.inner)
            else:
                store = self._global_move(access, f"{name}_group")
                after += self._steps(delivery.memory.walk, store) if self.is_total else store
        return [*before, *unrolled(PART, walk.width, [*body, *then]), *after]

    def statement(self, definition: Definition, point: Sequence[AffineExpr]) -> str:
        if isinstance(definition, Access):
            place = f"&{definition.array.name}[{self.indices.text(at_point(definition.offset, point))}]"
            tests = self._tests([at_point(guard, point) for guard in definition.guards])
            value = f"{tests} ? loaded({place}) : {definition.c_type}{{}}" if tests else f"loaded({place})"
        elif isinstance(definition, Counter):
            value = self.indices.text(at_point(definition.value, point))
        else:
            value = definition.text
        return f"const {definition.c_type} {definition.name} = {value};"

    def _tests(self, guards: Sequence[AffineExpr]) -> str:
        return " && ".join(f"{self.indices.text(guard)} >= 0" for guard in guards)

    def _steps(self, walk: Walk, lines: Lines) -> Lines:
        if walk.limits:
            tests = (f"{self.indices.text(index)} < {bound}" for index, bound in walk.limits)
            lines = block(f"if ({' && '.join(tests)})", lines)
        return unrolled(STEP, walk.steps, lines)

    def _global_move(self, access: Access, registers: str) -> Lines:
        """An index that is data is computed right here, once for each vector."""
        verb = "load" if access.array.is_output else "fetch"
        if access in self.nest.writes:
            verb = f"atomic_{access.atomic}" if access.atomic else "store"
        transfer = self.sweep.deliveries[access].memory
        totals = {name: place for name, place in self.known.items() if name not in self.nest.named}
        definitions, given = self.nest.needed(uses(access), totals)
        point = (
            [assign(index, PART, _first_part(transfer)) for index in transfer.walk.point]
            if definitions
            else []
        )
        lines = [f"const auto {name} = {totals[name]};" for name in given]
        lines += [self.statement(each, point) for each in definitions]
        return self._move(verb, registers, access.array.name, transfer, lines)

    def _move(
        self, verb: str, group: str, memory: str, transfer: Transfer, before: Sequence[str] = ()
    ) -> Lines:
        parts, first = transfer.walk.width // transfer.width, _first_part(transfer)
        offset = self.indices.text(assign(transfer.offset, PART, first))
        registers = f"{group} + {self.indices.text(first)}" if parts > 1 else group
        line = f"{verb}<{1 if transfer.is_uniform else transfer.width}>({registers}, &{memory}[{offset}]);"
        if transfer.guards:
            line = f"if ({self._tests([assign(guard, PART, first) for guard in transfer.guards])}) {line}"
        lines = unrolled(
            PART, parts, block("", [*before, line]) if before and parts == 1 else [*before, line]
        )
        if transfer.rotation is None:
            return lines
        turn = f"rotate<{parts}>({group}, {'-' * (verb == 'load')}({self.indices.text(transfer.rotation)}));"
        return [*lines, turn] if verb == "load" else [turn, *lines]


def _first_part(transfer: Transfer) -> AffineExpr:
    return weighted_sum([(counter(PART, transfer.walk.width // transfer.width), transfer.width)])
