"""Writes an `sdy.manual_computation` over a whole mesh."""

from collections.abc import Iterable, Sequence

from eqsat_opt.ir.location import Location
from eqsat_opt.ir.operations import BINDER_SLOT, REGION_SLOT, Block, Operation, Region, Value
from eqsat_opt.ir.types import Type
from eqsat_opt.sharding.annotations import text_op
from eqsat_opt.sharding.plan import MANUAL
from eqsat_opt.sharding.sdy_meshes import sharding_text
from eqsat_opt.sharding.shardings import Mesh, Sharding


def manual_computation(
    mesh: Mesh,
    operands: Sequence[tuple[Value, Sharding]],
    results: Sequence[tuple[Type, Sharding]],
    body: Block,
    returned: Sequence[Value],
    where: Location,
) -> Operation:
    """`body` is the program of one device, without a terminator."""
    values = [value for value, _ in operands]
    types = [type for type, _ in results]
    ins, outs = (_listed(sharding_text(mesh, it) for _, it in side) for side in (operands, results))
    axes = _listed(f'"{name}"' for name in dict.fromkeys(mesh.axis_names))
    template = (
        f"{MANUAL}({_listed('%' * len(values))}) in_shardings=[{ins}] out_shardings=[{outs}] "
        f"manual_axes={{{axes}}} ({_listed(f'{BINDER_SLOT}: {value.type}' for value in body.arguments)}) "
        f"{REGION_SLOT} : ({_listed(value.type for value in values)}) -> ({_listed(types)})"
    )
    last = (
        f" {_listed('%' * len(returned))} : {_listed(value.type for value in returned)}" if returned else ""
    )
    body.operations.append(text_op(f"sdy.return{last}", returned, [], where))
    for value in body.arguments:
        value.name = None
    manual = text_op(template, values, types, where)
    manual.regions, manual.binders = [Region([body])], body.arguments
    return manual


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
