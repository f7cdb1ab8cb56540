"""Loops and branches, each a node that holds graphs. Tuples are taken apart on the way."""

from collections.abc import Callable, Sequence
from typing import Protocol

from eqsat_opt.backend.arrays import integer_range
from eqsat_opt.backend.cuda.graph import Control, Graph, Node, Operand, While
from eqsat_opt.backend.cuda.ops.sites import scalar_op
from eqsat_opt.backend.cuda.tensors import Buffer, Splat, Tensor
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Operation, Value
from eqsat_opt.ir.types import Type

type Item = Tensor | tuple[Item, ...]
"""What an SSA value stands for. A token is an empty tuple."""
type Items = Sequence[Item]
type Scope = dict[Value, Item]
type _Part = Callable[["Tracer", Items], Items]


class Tracer(Protocol):
    nodes: list[Node]

    def nested(self) -> "Tracer":
        """One for another graph."""

    def run(self, owner: Operation, block: Block, arguments: Items, scope: Scope) -> Items: ...

    def results(self, op: Operation, operands: Items, scope: Scope) -> Items: ...


def leaves(items: Items) -> list[Tensor]:
    return [x for item in items for x in (leaves(item) if isinstance(item, tuple) else [item])]


def _region(op: Operation, position: int, scope: Scope) -> _Part:
    return lambda tracer, arguments: tracer.run(op, op.regions[position].blocks[0], arguments, scope)


def _graph(tracer: Tracer, part: _Part, arguments: Items) -> Graph:
    inner = tracer.nested()
    return Graph(inner.nodes, leaves(part(inner, arguments)))


def _passed_on(block: Block, count: int) -> list[bool]:
    """For each of the last `count` arguments, whether the block gives it back as it is."""
    arguments = block.arguments[len(block.arguments) - count :]
    return [
        given is returned for given, returned in zip(arguments, block.operations[-1].operands, strict=True)
    ]


def _while(tracer: Tracer, op: Operation, operands: Items, scope: Scope) -> Items:
    steady = _passed_on(op.regions[1].blocks[0], len(operands))
    return _loop(tracer, op, operands, steady, _region(op, 0, scope), _region(op, 1, scope))


def _for(tracer: Tracer, op: Operation, operands: Items, scope: Scope) -> Items:
    (first, limit, step, *inits), type = operands, op.operands[0].type
    if op.attributes["unsignedCmp"]:
        raise Error("its bounds must be signed")
    compare = scalar_op(op, "stablehlo.compare", (), Type("i1"))
    add = scalar_op(op, "stablehlo.add", (), type)
    compare.attributes = {"comparison_direction": "LT", "compare_type": "SIGNED"}
    return _loop(
        tracer,
        op,
        [first, *inits],
        [False, *_passed_on(op.body, len(inits))],
        lambda inner, items: inner.results(compare, [items[0], limit], scope),
        lambda inner, items: [
            *inner.results(add, [items[0], step], scope),
            *_region(op, 0, scope)(inner, items),
        ],
    )[1:]


def _loop(tracer: Tracer, op: Operation, operands: Items, steady: Sequence[bool], *parts: _Part) -> Items:
    """A value that is `steady` is used from outside, and is no part of the state."""
    items = [item if is_steady else _fresh(item) for item, is_steady in zip(operands, steady, strict=True)]
    condition, body = (_graph(tracer, part, items) for part in parts)
    triples = zip(leaves(operands), leaves(items), body.outputs, strict=True)
    changing = [triple for triple in triples if triple[0] is not triple[1]]
    if any(x.shape != start.shape for start, _, x in changing) or len(condition.outputs) != 1:
        raise Error("its body must keep the shapes of its values, and its condition must give one")
    body.outputs = [x for _, _, x in changing]
    starts = {x: start for start, x, _ in changing if isinstance(x, Buffer)}
    results = {x: Buffer(x.type) for x in starts}
    node = While(
        op=op,
        kind="control",
        operands=[*map(Operand, starts.values()), *_captured([condition, body], list(starts))],
        results=list(results.values()),
        graphs=[condition, body],
        state=list(starts),
        trips=_trip_count(condition, body, starts),
    )
    tracer.nodes.append(node)
    return _replaced(items, results)


def _branch(tracer: Tracer, op: Operation, operands: Items, scope: Scope) -> Items:
    """The branches of an `if` are turned round, so that its condition indexes them."""
    (selector,) = leaves(operands)
    regions = range(len(op.regions))[:: -1 if op.name.endswith(".if") else 1]
    parts = [_region(op, region, scope) for region in regions if op.regions[region].blocks]
    if isinstance(selector, Splat) and op.results:
        return parts[int(selector.value) if int(selector.value) in regions else -1](tracer, ())
    graphs = [_graph(tracer, part, ()) for part in parts]
    if len({tuple(x.shape for x in graph.outputs) for graph in graphs}) > 1:
        raise Error("its branches must give values of the same shapes")
    items = [_fresh(scope[value]) for value in op.body.operations[-1].operands]
    results = [x for x in leaves(items) if isinstance(x, Buffer)]
    used = [Operand(selector), *_captured(graphs, ())]
    tracer.nodes.append(Control(op=op, kind="control", operands=used, results=results, graphs=graphs))
    return items


def _fresh(item: Item) -> Item:
    return tuple(map(_fresh, item)) if isinstance(item, tuple) else Buffer(item.type)


def _replaced(items: Items, new: dict[Buffer, Buffer]) -> tuple[Item, ...]:
    def replaced(item: Item) -> Item:
        if isinstance(item, tuple):
            return _replaced(item, new)
        return new.get(item, item) if isinstance(item, Buffer) else item

    return tuple(map(replaced, items))


def _captured(graphs: Sequence[Graph], own: Sequence[Buffer]) -> list[Operand]:
    defined = {*own, *(result for graph in graphs for result in graph.producers())}
    used = [buffer for graph in graphs for node in graph.nodes for buffer in node.buffers]
    used += [x.storage for graph in graphs for x in graph.outputs if isinstance(x, Buffer)]
    return [Operand(buffer) for buffer in dict.fromkeys(used) if buffer not in defined]


def _trip_count(condition: Graph, body: Graph, starts: dict[Buffer, Tensor]) -> int | None:
    """For a loop that counts up between constants. The host then need not wait for the condition."""

    def operands(graph: Graph, output: Tensor, name: str) -> list[Tensor]:
        node = graph.producers().get(output.storage) if isinstance(output, Buffer) else None
        if (
            not node
            or not node.op.name.endswith(name)
            or node.op.attributes.get("comparison_direction", "LT") != "LT"
        ):
            return []
        return [x for x, _ in node.operands]

    match operands(condition, condition.outputs[0], "hlo.compare"):
        case [Buffer() as counter, Splat() as limit] if limit.element.is_integer and counter in starts:
            start = starts[counter]
            terms = operands(body, body.outputs[list(starts).index(counter)], "hlo.add")
        case _:
            return None
    match start, [x for x in terms if x is not counter]:
        case Splat(_, first), [Splat(_, step)] if step > 0:
            end = int(limit.value) + int(step) - 1
            return max(0, (end - int(first)) // int(step)) if end in integer_range(first.dtype) else None
    return None


LOWERINGS: dict[str, Callable[[Tracer, Operation, Items, Scope], Items]] = {
    "stablehlo.while": _while,
    "scf.for": _for,
    **dict.fromkeys(("stablehlo.if", "stablehlo.case", "scf.if"), _branch),
    "stablehlo.tuple": lambda _, __, operands, ___: [tuple(operands)],
    **dict.fromkeys(("stablehlo.create_token", "stablehlo.after_all"), lambda *_: [()]),
}
