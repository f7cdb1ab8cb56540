"""Cuts the rows of a nest into pieces, so that several blocks can share each."""

from dataclasses import replace

from eqsat_opt.backend.cuda.indices import (
    offset_of,
    weighted_sum,
)
from eqsat_opt.backend.cuda.nests import Access, Nest, Parameter
from eqsat_opt.backend.cuda.scheduling.passes import moves_along_row, row_counts
from eqsat_opt.ir.affine import AffineExpr, Dim
from eqsat_opt.ir.types import Type


def in_pieces(nest: Nest, pieces: int) -> tuple[Nest, Nest, dict[str, Type]]:
    """A nest that stores the total of each piece of a row, one that finishes from those, and the arrays."""
    rows, outer = row_counts(nest)[0], nest.outer_extents
    row = offset_of([Dim(loop, extent) for loop, extent in enumerate(outer)], outer)
    totals = {f"part{at}": total for at, total in enumerate(nest.totals)}

    def offset(piece_loop: int) -> AffineExpr:
        return weighted_sum([(Dim(piece_loop, pieces), rows), (row, 1)])

    stores = [
        Access(total.name, Parameter(name, total.element, is_output=True), offset(len(nest.extents)))
        for name, total in totals.items()
    ]
    loads = [
        Access(total.other, Parameter(name, total.element), offset(len(outer)))
        for name, total in totals.items()
    ]
    along = [write for write in nest.writes if moves_along_row(nest, write)]
    first = replace(
        nest,
        extents=(*nest.extents, pieces),
        arrays=(*nest.arrays, *(each.array for each in stores)),
        writes=(*along, *stores),
    )
    second = Nest(
        extents=(*outer, pieces),
        arrays=(*(each.array for each in loads), *nest.arrays),
        definitions=(*loads, *nest.definitions),
        writes=tuple(write for write in nest.writes if write not in along),
        inner=frozenset({len(outer)}),
        folds=tuple(tuple(replace(total, updated=total.merged) for total in fold) for fold in nest.folds),
    )
    scratch = {name: Type.tensor((pieces, rows), total.element.name) for name, total in totals.items()}
    return first.pruned(), second.pruned(), scratch
