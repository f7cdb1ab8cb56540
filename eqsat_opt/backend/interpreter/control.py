"""StableHLO's branches, loops, tuples and tokens, and CHLO's scan."""

from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.backend.interpreter.site import Meaning, Site, hlo


def _case(site: Site, index: Array) -> list[Any]:
    last = len(site.op.regions) - 1
    return site.region(index.item() if 0 <= index.item() <= last else last)()


def _while(site: Site, *state: Any) -> list[Any]:
    condition, body = site.region(0), site.region(1)
    while condition(*state)[0]:
        site.machine.count_iterations(1)
        state = tuple(body(*state))
    return list(state)


def _scan(site: Site, *operands: Array) -> list[Array]:
    """The body maps a slice of each input and the carries to a slice of each output and the next carries."""
    dim, arguments = site["dimension"], site.op.body.arguments
    count = sum(x.ndim > argument.type.rank for x, argument in zip(operands, arguments, strict=True))
    inputs, carries = [np.moveaxis(x, dim, 0) for x in operands[:count]], list(operands[count:])
    length = len(inputs[0]) if inputs else site["scan_dim_size"]
    outputs = site.op.results[: len(site.op.results) - len(carries)]
    body, step, rows = site.region(), -1 if site["is_reverse"] else 1, []
    for position in range(length)[::step]:
        results = body(*(x[position, ...] for x in inputs), *carries)
        rows.append(results[: len(outputs)])
        carries = results[len(outputs) :]
    if not rows:
        return [
            np.zeros(np.maximum(value.type.shape, 0), dtype_of(value.type)) for value in outputs
        ] + carries
    return [np.stack(slices[::step], dim) for slices in zip(*rows, strict=True)] + carries


MEANINGS: dict[str, Meaning] = {"chlo.scan": _scan, "tosa.while_loop": _while} | hlo(
    {
        "after_all create_token": lambda *_: None,
        "case": _case,
        "get_tuple_element": lambda site, elements: elements[site["index"]],
        "if": lambda site, predicate: site.region(0 if predicate else 1)(),
        "tuple": lambda _, *elements: elements,
        "while": _while,
    }
)
