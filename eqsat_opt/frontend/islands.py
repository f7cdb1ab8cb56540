"""The ops that a `tf_executor.graph` wraps in islands."""

import re
from typing import NamedTuple

from eqsat_opt.frontend.decoder import Decoder
from eqsat_opt.ir.cloning import clone_operations
from eqsat_opt.ir.location import Error, Location
from eqsat_opt.ir.operations import OPERAND_SLOT, Block, Module, Operation, Region, Value

GRAPH = "tf_executor.graph"

_WRAPS = re.compile(rf'tf_executor\.island ?(\([{OPERAND_SLOT}, ]*\))? ?wraps ("?([\w.]+).*)', re.DOTALL)


class Unwrapped(NamedTuple):
    operations: list[Operation]
    results: list[Value]


def unwrapped(graph: Operation, module: Module) -> Unwrapped:
    """Copies of the islands' ops in their order, which honours every control dependency."""
    *nodes, fetch = clone_operations(_body(graph, "tf_executor.fetch", len(graph.results)), {})
    decoder, operations = Decoder(module), []
    yielded: dict[Value, Value] = {}
    for node in nodes:
        if node.name != "tf_executor.island":
            raise Error(f"the graph has control flow of its own, such as this '{node.name}'", node.location)
        Region([Block([node])]).replace_uses(yielded)
        if wraps := _WRAPS.fullmatch(node.written or ""):
            operations.append(_wrapped(node, wraps))
            decoder.decode(operations[-1], GRAPH)
        else:
            *inner, last = _body(node, "tf_executor.yield", len(node.results) - 1)
            operations += inner
            yielded |= zip(node.results, last.operands, strict=False)
    return Unwrapped(
        operations, [yielded.get(value, value) for value in fetch.operands[: len(graph.results)]]
    )


def _body(op: Operation, terminator: str, result_count: int) -> list[Operation]:
    """The custom form may leave out a terminator that has no operands."""
    operations = op.body.operations if op.regions else []
    if not operations or operations[-1].name != terminator:
        operations = [*operations, Operation(terminator, [], [], op.location)]
    if len(operations[-1].operands) < result_count:
        raise Error(f"this '{op.name}' does not end in a '{terminator}' of its results", op.location)
    return operations


def _wrapped(island: Operation, wraps: re.Match[str]) -> Operation:
    """The island's first operands, and its last result, are control tokens."""
    operands, results = island.operands[(wraps[1] or "").count(OPERAND_SLOT) :], island.results[:-1]
    for result in results if any(result.pack_index is not None for result in results) else ():
        result.name = result.pack_index = None
    source, offset = island.location.source, island.location.offset
    location = Location(source, max(offset, source.text.find(wraps[2].partition("(")[0], offset)))
    return Operation(
        wraps[3],
        operands,
        results,
        location,
        {},
        island.regions,
        written=wraps[2],
        debug_location=island.debug_location,
    )
