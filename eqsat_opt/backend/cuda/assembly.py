"""Orders the groups of a function, and decides which values share memory."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from eqsat_opt.backend.cuda.gemm import LibraryCall
from eqsat_opt.backend.cuda.graph import Control, Graph, Group, Node, Operand, Pointwise, Update, While
from eqsat_opt.backend.cuda.groups import KernelMaker
from eqsat_opt.backend.cuda.lowering import Function
from eqsat_opt.backend.cuda.program import Branch, Loop, Multiply, Program, Step
from eqsat_opt.backend.cuda.scheduling.hardware import Tuning
from eqsat_opt.backend.cuda.tensors import Buffer, Tensor
from eqsat_opt.ir.operations import Operation


def assemble(
    function: Function, name: str, identifier: str, groups: Mapping[Graph, Sequence[Group]], tuning: Tuning
) -> Program:
    assembler = _Assembler(groups, KernelMaker(identifier, tuning))
    results = [Buffer(x.type) for x in function.graph.outputs]
    block = _Block(assembler, function.graph)
    block.deliver(function.graph.outputs, results, function.op)
    return Program(name, identifier, function.inputs, results, assembler.settled(block.steps))


class _Assembler:
    def __init__(self, groups: Mapping[Graph, Sequence[Group]], maker: KernelMaker) -> None:
        self.groups, self.maker = groups, maker
        self.homes: dict[Buffer, Buffer] = {}
        """The buffer whose memory another one uses."""

    def home(self, buffer: Buffer) -> Buffer:
        buffer = buffer.storage
        while buffer in self.homes:
            buffer = self.homes[buffer]
        return buffer

    def settled(self, steps: Sequence[Step]) -> list[Step]:
        """`steps` with each buffer replaced by its home."""
        found: list[Step] = []
        for step in steps:
            if isinstance(step, Loop):
                step = replace(step, condition=self.settled(step.condition), body=self.settled(step.body))
            elif isinstance(step, Branch):
                step = replace(step, cases=list(map(self.settled, step.cases)))
            found.append(replace(step, buffers=list(map(self.home, step.buffers))))
        return found


class _Block:
    """The steps of one graph. It may overwrite `state` once it has read it."""

    def __init__(self, assembler: _Assembler, graph: Graph, state: Collection[Buffer] = ()) -> None:
        self.assembler = assembler
        self.steps: list[Step] = []
        self._movable: set[Buffer] = set()
        """The homes that this block made, and that may still be given another's memory."""
        self._fixed = set(state)
        """The other homes that it may overwrite."""
        groups = _ordered(graph, assembler.groups[graph])
        self._last_reads = {buffer: group for group in groups for buffer in _loads(group)}
        self._outputs = {x.storage for x in graph.outputs if isinstance(x, Buffer)}
        for group in groups:
            self._add(group)

    def deliver(self, outputs: Sequence[Tensor], targets: Sequence[Buffer], op: Operation) -> None:
        """An output is computed straight into its target where it can be, and otherwise copied."""
        for output, target in zip(outputs, targets, strict=True):
            if isinstance(output, Buffer) and (home := self.assembler.home(output)) in self._movable:
                self._movable.remove(home)
                self.assembler.homes[home] = target
            else:
                self._copy(output, target, op)

    def _add(self, group: Group) -> None:
        node = group.roots[0]
        if not isinstance(node, While | Update):
            self._movable.update(result for root in group.roots for result in root.results)
        match node:
            case While():
                self._loop(node, group)
            case Update():
                self._update(node, group)
            case LibraryCall():
                factors = [self._stored(x, node.op) for x, _ in node.operands]
                if node.gemm.is_swapped:
                    factors.reverse()
                self.steps.append(Multiply(node.gemm, [*factors, *node.results], node.allows_tf32))
            case Control():
                cases = [self._inner(graph, node.results, node.op) for graph in node.graphs]
                self.steps.append(Branch(node.buffers[:1], cases))
            case _:
                self.steps += self.assembler.maker.launches(group)

    def _update(self, node: Update, group: Group) -> None:
        launches = self.assembler.maker.launches(group)
        read = [buffer for launch in launches for buffer in launch.buffers]
        for result, (x, _) in zip(node.results, node.operands, strict=False):
            is_alone = isinstance(x, Buffer) and x.storage not in read and node.buffers.count(x.storage) == 1
            self._start(result, x, group, is_alone, self._fixed)
        self.steps += launches

    def _inner(self, graph: Graph, targets: Sequence[Buffer], op: Operation) -> list[Step]:
        block = _Block(self.assembler, graph)
        block.deliver(graph.outputs, targets, op)
        return block.steps

    def _loop(self, node: While, group: Group) -> None:
        """The body reads each value from one buffer and writes it to another, or updates it in place."""
        home, (condition, body) = self.assembler.home, node.graphs
        for state, result, (x, _) in zip(node.state, node.results, node.operands, strict=False):
            self._start(state, x, group, isinstance(x, Buffer) and node.buffers.count(x.storage) == 1, ())
            self.assembler.homes[result] = state
        block = _Block(self.assembler, body, list(map(home, node.state)))
        changed = [
            (home(state), x)
            for state, x in zip(node.state, body.outputs, strict=True)
            if state.type.size and not (isinstance(x, Buffer) and home(x) is home(state))
        ]
        swaps = [(state, Buffer(state.type)) for state, _ in changed]
        block.deliver([x for _, x in changed], [spare for _, spare in swaps], node.op)
        self._movable.difference_update(state for state, _ in swaps)
        self._fixed.update(state for state, _ in swaps)
        flags = [Buffer(x.type) for x in condition.outputs if node.trips is None]
        test = self._inner(condition, flags, node.op) if flags else []
        self.steps.append(Loop(node.trips, test, flags, block.steps, swaps))

    def _start(
        self, buffer: Buffer, x: Tensor, group: Group, is_alone: bool, fixed: Collection[Buffer]
    ) -> None:
        """Gives `buffer` the value of `x`, by taking over its memory if `group` is the last to need that."""
        if is_alone and isinstance(x, Buffer) and self._last_reads[x.storage] is group:
            home = self.assembler.home(x)
            if x.storage not in self._outputs and (home in self._movable or home in fixed):
                self.assembler.homes[buffer] = home
                return
        self._copy(x, buffer, group.roots[0].op)
        self._movable.add(buffer)

    def _stored(self, x: Tensor, op: Operation) -> Buffer:
        if isinstance(x, Buffer):
            return x
        self._copy(x, filled := Buffer(x.type), op)
        return filled

    def _copy(self, x: Tensor, target: Buffer, op: Operation) -> None:
        if x.type.size:
            copy = Pointwise(
                op=op,
                kind="copy",
                operands=[Operand(x, None)],
                results=[target],
                elements=lambda builder, offset: [builder.read_at(x, offset)],
            )
            self.steps += self.assembler.maker.launches(Group([copy], [copy]))


def _loads(group: Group) -> list[Buffer]:
    """A member's result is computed again, unless it is what an update starts from."""
    computed = {result for node in group.members for result in node.results}
    loads = [buffer for node in group.members for buffer in node.buffers if buffer not in computed]
    if isinstance(root := group.roots[0], Update):
        loads += [x.storage for x, _ in root.operands[: len(root.results)] if isinstance(x, Buffer)]
    return loads


def _ordered(graph: Graph, groups: Sequence[Group]) -> list[Group]:
    """Each after those that it loads from, and otherwise as in the graph."""
    places: dict[Node, int] = {node: at for at, node in enumerate(graph.nodes)}
    groups = sorted(groups, key=lambda group: max(map(places.__getitem__, group.roots)))
    writers = {
        result: at for at, group in enumerate(groups) for root in group.roots for result in root.results
    }
    waits = [{writers[buffer] for buffer in _loads(group) if buffer in writers} for group in groups]
    readers = defaultdict(list)
    for at, awaited in enumerate(waits):
        for writer in awaited:
            readers[writer].append(at)
    ready, found = [at for at, awaited in enumerate(waits) if not awaited], []
    while ready:
        found.append(groups[done := heapq.heappop(ready)])
        for reader in readers[done]:
            waits[reader].remove(done)
            if not waits[reader]:
                heapq.heappush(ready, reader)
    assert len(found) == len(groups), "the groups form a cycle"
    return found
