"""Groups a module's functions into those that are planned together."""

from collections.abc import Iterator

from eqsat_opt.ir.operations import Block, Operation
from eqsat_opt.ir.symbols import mentioned_symbols
from eqsat_opt.sharding.plan import CALL, MANUAL, planned_ops


def call_trees(block: Block) -> Iterator[list[Operation]]:
    """Each entry, followed by the private functions that only it reaches, each after its callers."""
    functions = {
        op.attributes["sym_name"]: op
        for op in block.operations
        if op.name == "func.func"
        and op.is_decoded
        and op.regions
        and op.regions[0].blocks
        and op.body.operations
    }
    per_device = _per_device(functions)
    functions = {name: function for name, function in functions.items() if function not in per_device}
    callers: dict[Operation, set[Operation | None]] = {function: set() for function in functions.values()}
    for function in functions.values():
        reached = set(planned_ops(function))
        for op in function.regions[0].walk():
            for name in functions.keys() & mentioned_symbols(op):
                callers[functions[name]].add(function if op.name == CALL and op in reached else None)
    inner = [op for op in callers if op.attributes["sym_visibility"] == "private" and callers[op]]
    for entry in [function for function in callers if function not in inner]:
        tree = [entry]
        while ready := [function for function in inner if callers[function] <= set(tree)]:
            tree += ready
            inner = [function for function in inner if function not in ready]
        yield tree
    yield from ([function] for function in inner)


def _per_device(functions: dict[str, Operation]) -> list[Operation]:
    """The functions that a manual computation reaches. Their values are one device's tiles."""
    found = [op for function in functions.values() for op in function.walk() if op.name == MANUAL]
    for holder in found:
        names = {name for op in holder.walk() for name in mentioned_symbols(op)}
        found += [function for name, function in functions.items() if name in names and function not in found]
    return found
