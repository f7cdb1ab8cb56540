"""The loops of a `linalg.generic`."""

from collections.abc import Sequence

from eqsat_opt.ir.affine import AffineMap, Dim, extent_clash
from eqsat_opt.ir.location import Error


def loop_extents(maps: Sequence[AffineMap], shapes: Sequence[Sequence[int]]) -> list[int]:
    """From the operands' real shapes. Raises Error if they contradict, or leave a loop open."""
    if clash := extent_clash(maps, shapes):
        raise Error(f"its operands give {clash}")
    extents = {
        index.position: extent
        for map, shape in zip(maps, shapes, strict=True)
        for index, extent in zip(map.results, shape, strict=True)
        if isinstance(index, Dim)
    }
    if len(extents) < maps[0].dim_count:
        raise Error("its indexing maps do not give every loop an extent")
    return [extent for _, extent in sorted(extents.items())]
