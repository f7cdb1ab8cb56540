"""Which values a region uses, and which regions ops and values may move between."""

from collections.abc import Iterator

from eqsat_opt.ir.operations import Block, Region, Value


def open_blocks(region: Region) -> Iterator[Block]:
    """The region's blocks and those of its loops and branches. Nothing new may enter other regions."""
    for block in region.blocks:
        if block.is_ordered:
            yield block
        for op in block.operations:
            if op.name.endswith(("hlo.while", "hlo.if", "hlo.case")) and op.is_decoded:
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
