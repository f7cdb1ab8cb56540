"""Chooses, for each value that a kernel needs, between loading it and computing it again.

The cost is bytes moved plus launches. A load counts once however many ops of a kernel use it, so costs do
not add up over terms, and this is a local search. From a kernel for each op, it moves kernels into those that
read them, and then joins kernels that touch the same memory, for as long as the cost falls.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from eqsat_opt.backend.cuda.graph import LAUNCH_BYTES, Graph, Group, Node, Reduction, Rows, Update
from eqsat_opt.backend.cuda.tensors import Buffer

_INSTRUCTIONS_PER_BYTE = 6
"""Memory hides so much arithmetic. Beyond that, the arithmetic is what a kernel costs."""
# Beyond these, registers spill or compiling takes long.
_MOST_ACCESSES, _MOST_ARRAYS, _MOST_OPS, _MOST_REDUCTIONS = 20, 64, 160, 6
_SHORTEST_RUN, _WASTE_OF_SCATTERING = 8, 3
"""A reduction has no tiles, so it wastes most of each sector of an array that lies across the others."""
_MOST_PARTNERS = 8
"""How many of the other readers of an array each reader tries to join."""
_EACH_POINT, _EACH_ROW, _ONCE = range(3)


@dataclass(frozen=True)
class Choices:
    """What the rules have derived; see rules/fusion/graph.egg. None stands for any order."""

    can_recompute: Collection[tuple[Node, Rows | None]]
    asks_for_elements: Collection[tuple[Node, int]]
    stays_in_row: Collection[tuple[Node, int, Rows | None]]
    may_share_kernel: Collection[Node]


class _Edge(NamedTuple):
    position: int
    buffer: Buffer
    producer: Node | None
    route: int | None
    size: int
    is_turned: bool
    is_overwritten: bool


@dataclass(frozen=True, eq=False)
class _Kernel:
    roots: frozenset[Node]
    members: frozenset[Node]
    loads: Collection[Buffer]
    sources: Collection[Node]
    """The ops whose results it loads."""
    cost: int


def extract_groups(graph: Graph, choices: Choices) -> list[Group]:
    search = _Search(graph, choices)
    # Until the broadcasts are gone, every op seems to read whole arrays.
    search.recompute([node for node in graph.nodes if not node.instructions])
    # Whether to compute a value twice shows only once all that serves it alone is in its kernel.
    search.recompute(graph.nodes, most_readers=1)
    while search.recompute(graph.nodes):
        pass
    search.join_siblings()
    return search.groups()


class _Search:
    def __init__(self, graph: Graph, choices: Choices) -> None:
        self._choices, producers = choices, graph.producers()
        self._places = {node: at for at, node in enumerate(graph.nodes)}
        self._outputs = {producers.get(x.storage) for x in graph.outputs if isinstance(x, Buffer)}
        self._paths: dict[Hashable, int] = {path: path for path in (_EACH_POINT, _EACH_ROW, _ONCE)}
        """A number for each chain of index maps. Elements that are reached along the same one are shared."""
        self._turned: set[int] = set()
        """The paths along which a transpose changes the innermost dimension."""
        self._edges = {
            node: [
                _Edge(
                    at,
                    x.storage,
                    producers.get(x.storage),
                    route and self._number(route.key),
                    x.type.size,
                    node.kind == "transpose" and route is not None and route.trailing < _SHORTEST_RUN,
                    isinstance(node, Update) and at < len(node.results),
                )
                for at, (x, route) in enumerate(node.operands)
                if isinstance(x, Buffer)
            ]
            for node in graph.nodes
        }
        self._kernels: dict[Node, _Kernel] = {}
        """That of each stored op."""
        self._readers: dict[Node, dict[_Kernel, None]] = defaultdict(dict)
        self._tried: dict[tuple[_Kernel, _Kernel], _Kernel | None] = {}
        self._bits: dict[Node, int] = {}
        for node in graph.nodes:
            kernel = self._kernel(frozenset([node]), frozenset([node]))
            assert kernel is not None
            self._replace((), kernel)

    def groups(self) -> list[Group]:
        place = self._places.__getitem__
        return [
            Group(sorted(kernel.roots, key=place), sorted(kernel.members, key=place))
            for kernel in dict.fromkeys(self._kernels.values())
        ]

    def recompute(self, nodes: list[Node], most_readers: float = math.inf) -> bool:
        """Lets readers compute each of `nodes`: all of them, so that it is not stored, or those that gain."""
        changed = False
        for node in reversed(nodes):
            own, readers = self._kernels.get(node), self._readers[node]
            if own is None or len(readers) > most_readers:
                continue
            fused = {reader: kernel for reader in readers if (kernel := self._absorbed(reader, own))}
            is_dropped = (
                node not in self._outputs
                and len(fused) == len(readers)
                and sum(kernel.cost - reader.cost for reader, kernel in fused.items()) < own.cost
            )
            for reader, kernel in fused.items():
                if is_dropped or kernel.cost < reader.cost:
                    self._replace([reader], kernel)
                    changed = True
            if not readers and node not in self._outputs:
                self._replace([own], None)
        return changed

    def join_siblings(self) -> None:
        """Two kernels that touch a large array become one, unless a third must run between them."""
        self._tried = {}
        self._bits = {node: 1 << at for at, node in enumerate(self._kernels)}
        users: dict[Buffer, list[Node]] = defaultdict(list)
        ancestors: dict[_Kernel, int] = {}
        """A bit for each stored op that must come before."""
        for node in sorted(self._kernels, key=self._places.__getitem__):
            kernel = self._kernels[node]
            ancestors[kernel] = self._before(kernel.sources, ancestors)
            if node in self._choices.may_share_kernel:
                for buffer in (*kernel.loads, *node.results):
                    users[buffer].append(node)
        for buffer, nodes in sorted(users.items(), key=lambda item: -item[0].byte_count):
            for at, node in enumerate(nodes):
                for other in nodes[max(0, at - _MOST_PARTNERS) : at]:
                    if 2 * buffer.type.size >= min(node.points, other.points):
                        self._join(node, other, ancestors)

    def _join(self, one: Node, other: Node, ancestors: dict[_Kernel, int]) -> None:
        first, second = self._kernels.get(one), self._kernels.get(other)
        if first is None or second is None or first is second or (first, second) in self._tried:
            return
        self._tried[first, second] = None
        roots = first.roots | second.roots
        sources = [node for node in (*first.sources, *second.sources) if node not in roots]
        bits = sum(self._bits[node] for node in roots)
        before = self._before(sources, ancestors)
        if bits & before:
            return
        stored = frozenset(
            node for node in roots if node in self._outputs or self._readers[node].keys() - {first, second}
        )
        joined = self._kernel(stored, first.members | second.members)
        if joined is None or joined.cost >= first.cost + second.cost:
            return
        self._replace([first, second], joined)
        ancestors[joined], pending = before, [joined]
        while pending:
            for reader in (reader for node in pending.pop().roots for reader in self._readers[node]):
                if ~ancestors[reader] & (before | bits):
                    ancestors[reader] |= before | bits
                    pending.append(reader)

    def _before(self, sources: Iterable[Node], ancestors: dict[_Kernel, int]) -> int:
        bits = 0
        for kernel in {self._kernels[node] for node in sources}:
            bits |= ancestors[kernel] | sum(self._bits[node] for node in kernel.roots)
        return bits

    def _absorbed(self, reader: _Kernel, producer: _Kernel) -> _Kernel | None:
        if (reader, producer) not in self._tried:
            kernel = self._kernel(reader.roots, reader.members | producer.members)
            # An update needs the array that it overwrites in memory, whatever it computes.
            self._tried[reader, producer] = (
                kernel if kernel and producer.roots.isdisjoint(kernel.sources) else None
            )
        return self._tried[reader, producer]

    def _replace(self, old: Iterable[_Kernel], new: _Kernel | None) -> None:
        for kernel in old:
            for node in kernel.roots:
                del self._kernels[node]
            for node in kernel.sources:
                del self._readers[node][kernel]
        if new:
            self._kernels.update(dict.fromkeys(new.roots, new))
            for node in new.sources:
                self._readers[node][new] = None

    def _number(self, path: Hashable) -> int:
        return self._paths.setdefault(path, len(self._paths))

    def _kernel(self, roots: frozenset[Node], members: frozenset[Node]) -> _Kernel | None:
        """The kernel that stores `roots` and computes `members`, if the rules allow it."""
        reductions = [node.rows for node in members if isinstance(node, Reduction)]
        rows, choices = reductions[0] if reductions else None, self._choices
        points = rows.results * rows.length if rows else max((root.points for root in roots), default=0)
        if len(set(reductions)) > 1 or any(
            root.points not in (points, rows and rows.results) for root in roots
        ):
            return None
        # An op, the order that it is asked in, the path to it, its evaluations, and its distinct elements.
        pending = [
            (root, rows, _EACH_POINT, points, points) for root in sorted(roots, key=self._places.__getitem__)
        ]
        visited: set[tuple[Node, Rows | None, int]] = set()
        instructions: dict[tuple[Node, int], int] = {}
        loads: dict[tuple[Buffer, int], int] = {}
        sources: dict[Node, None] = {}
        overwritten: list[Buffer] = []
        while pending and len(instructions) <= _MOST_OPS:
            node, order, path, evaluations, count = pending.pop()
            if isinstance(node, Reduction):
                path, evaluations, count = _EACH_POINT, points, points
            elif order and node.points == order.results:
                path, evaluations, count = _EACH_ROW, order.results, order.results
            if (node, order, path) in visited:
                continue
            visited.add((node, order, path))
            instructions[node, path] = node.instructions * evaluations
            for at, buffer, producer, route, size, is_turned, is_overwritten in self._edges[node]:
                along = _ONCE if size == 1 else path if route is None else self._number((path, route))
                if along != _ONCE and (path in self._turned) != is_turned:
                    self._turned.add(along)
                if producer is None or producer not in members or is_overwritten:
                    sources.update({producer: None} if producer else {})
                    if is_overwritten:
                        overwritten.append(buffer)
                    else:
                        loads[buffer, along] = min(count, size) * buffer.element.size
                    continue
                is_in_row = (node, at, order) in choices.stays_in_row
                inner = order if is_in_row and (producer, order) in choices.can_recompute else None
                is_asked = (node, at) in choices.asks_for_elements
                if not is_asked or (producer, inner) not in choices.can_recompute:
                    return None
                pending.append((producer, inner, along, evaluations, min(count, size)))
        loaded = dict.fromkeys(buffer for buffer, _ in loads)
        stores = [result.byte_count for root in roots for result in root.results]
        is_too_large = (
            len(instructions) > _MOST_OPS
            or len(reductions) > _MOST_REDUCTIONS
            or len(loaded) > _MOST_ARRAYS
            or len(stores) + sum(path != _ONCE for _, path in loads) > _MOST_ACCESSES
        )
        # An update that reads what it overwrites would have to copy that first.
        if len(members) > 1 and (is_too_large or any(buffer in loaded for buffer in overwritten)):
            return None
        moved = sum(loads.values()) + sum(stores)
        if rows and (turned := sum(size for (_, path), size in loads.items() if path in self._turned)):
            moved += _WASTE_OF_SCATTERING * min(turned, moved - turned)
        moved = max(moved, sum(instructions.values()) // _INSTRUCTIONS_PER_BYTE)
        return _Kernel(
            roots, frozenset(node for node, _ in instructions), loaded, sources, LAUNCH_BYTES + moved
        )
