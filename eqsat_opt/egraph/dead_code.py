"""Which ops have no effect, and the removal of those that nothing uses."""

from collections.abc import Callable

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.forms import Form
from eqsat_opt.dialects.signatures import NONE, element_of
from eqsat_opt.ir.operations import Operation, Region, Value
from eqsat_opt.ir.regions import used_across_blocks
from eqsat_opt.ir.types import Type

_TERMINATORS = ("linalg.yield", "tensor.yield", "stablehlo.return", "mhlo.return")


def is_pure(op: Operation) -> bool:
    form = FORMS.get(op.name)
    return (
        form is not None
        and form.is_pure
        and op.is_decoded
        and bool(op.results)
        and not op.extra_attributes
        and all(_is_plain(value.type, form) for value in (*op.operands, *op.results))
        and all(map(_is_pure_region, op.regions))
    )


def _is_plain(type: Type, form: Form) -> bool:
    return type.is_modelled or (form.is_loosely_typed and (element_of(type).is_modelled or type == NONE))


def _is_pure_region(region: Region) -> bool:
    if len(region.blocks) != 1 or not region.blocks[0].operations or not region.blocks[0].is_ordered:
        return False
    *ops, last = region.blocks[0].operations
    return last.name in _TERMINATORS and last.is_decoded and all(map(is_pure, ops))


def remove_dead(region: Region, is_removable: Callable[[Operation], bool]) -> list[Operation]:
    """Removes the unused ops that `is_removable` allows, at any depth, and returns them."""
    removed: list[Operation] = []
    used: set[Value] = set()

    def sweep(region: Region) -> None:
        used.update(used_across_blocks(region))
        for block in region.blocks:
            kept = []
            for op in reversed(block.operations):
                if block.is_ordered and used.isdisjoint(op.results) and is_removable(op):
                    removed.append(op)
                    continue
                kept.append(op)
                used.update(op.operands)
                for inner in op.regions:
                    sweep(inner)
            block.operations = kept[::-1]

    sweep(region)
    return removed
