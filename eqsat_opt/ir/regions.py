"""Which values a region uses, and which regions ops and values may move between."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from eqsat_opt.ir.operations import Block, Operation, Region, Value

_OPEN = frozenset(
    """affine.for affine.if scf.for scf.if scf.index_switch scf.parallel scf.while stablehlo.case stablehlo.if
    stablehlo.while mhlo.case mhlo.if mhlo.while tosa.cond_if""".split()  # noqa: SIM905
)


def is_open(op: Operation) -> bool:
    """Whether it is a loop or a branch, whose regions may use any value from outside."""
    if op.name not in _OPEN or not op.is_decoded or not op.regions or not op.regions[0].blocks:
        return False
    blocks = [block for region in op.regions for block in region.blocks]
    # In older versions of TOSA, a branch sees only its arguments.
    is_isolated = op.name == "tosa.cond_if" and len(op.operands) > 1
    return (
        len(blocks) <= len(op.regions)
        and all(block.operations and block.is_ordered for block in blocks)
        and not is_isolated
    )


def open_blocks(region: Region) -> Iterator[Block]:
    """The region's blocks and those of its loops and branches. Nothing new may enter other regions."""
    for block in region.blocks:
        if block.is_ordered:
            yield block
        for op in block.operations:
            if is_open(op):
                for inner in op.regions:
                    yield from open_blocks(inner)


def used_values(region: Region) -> set[Value]:
    return {value for op in region.walk() for value in op.operands}


def used_across_blocks(region: Region) -> set[Value]:
    """The results that one block of the region defines and another uses."""
    if len(region.blocks) < 2:
        return set()
    homes = {value: block for block in region.blocks for op in block.operations for value in op.results}
    return {
        value
        for block in region.blocks
        for value in used_values(Region([block]))
        if homes.get(value, block) is not block
    }


def mark_circular_blocks(region: Region) -> None:
    """Blocks that never run may use each other's values in a circle. Those count as not ordered."""
    homes = {value: block for block in region.blocks for op in block.operations for value in op.results}
    needs = {
        block: {homes[value] for value in used_values(Region([block])) if value in homes} - {block}
        for block in region.blocks
    }
    order = TopologicalSorter(needs)
    with suppress(CycleError):
        order.prepare()
    while ready := order.get_ready():
        order.done(*ready)
        for block in ready:
            del needs[block]
    for block in needs:
        block.is_ordered = False


def last_of(value: Value, replacements: Mapping[Value, Value]) -> Value:
    """The end of a chain of replacements."""
    while value in replacements:
        value = replacements[value]
    return value


def replace_for_good(region: Region, replacements: Mapping[Value, Value]) -> None:
    """Also where what replaces a value is replaced in turn."""
    region.replace_uses({value: last_of(value, replacements) for value in replacements})
