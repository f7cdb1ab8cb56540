"""The loops and branches of scf, affine, cf and TOSA."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, from_bits
from eqsat_opt.backend.interpreter.checks import FailedCheck
from eqsat_opt.backend.interpreter.conversion import as_signed
from eqsat_opt.backend.interpreter.site import Meaning, Site, named
from eqsat_opt.backend.interpreter.tensor import affine_values
from eqsat_opt.ir.location import Error


def _steps(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise Error(f"its step {step} is not positive")
    return range(lower, upper, step)


def _trip_count(steps: range) -> int:
    """`len` fails beyond 2⁶³."""
    return max(0, -((steps.start - steps.stop) // steps.step))


def _counted(site: Site, steps: range, like: Array, state: Iterable[Any]) -> list[Any]:
    site.machine.count_iterations(_trip_count(steps))
    body = site.region()
    for counter in steps:
        state = body(from_bits(np.array(counter % 2**64, np.uint64), like.dtype), *state)
    return list(state)


def _for(site: Site, lower: Array, upper: Array, step: Array, *state: Any) -> list[Any]:
    read = bits_of if site["unsignedCmp"] else as_signed
    return _counted(site, _steps(*(int(read(bound)) for bound in (lower, upper, step))), lower, state)


def _affine_for(site: Site, *operands: Any) -> list[Any]:
    lower, upper = (affine_values(site, name, operands) for name in ("lowerBoundMap", "upperBoundMap"))
    state = operands[len(operands) - len(site.op.results) :]
    return _counted(site, _steps(max(lower), min(upper), site["step"]), np.array(0, np.int64), state)


def _parallel(site: Site, *operands: Any) -> list[Any]:
    """In row-major order. The terminator has a region that combines each result."""
    rank, last = len(site.op.body.arguments), site.op.body.operations[-1:]
    grid = [_steps(*map(int, operands[dim : 3 * rank : rank])) for dim in range(rank)]
    site.machine.count_iterations(math.prod(map(_trip_count, grid)))
    body, totals = site.region(), list(operands[3 * rank :])
    for point in itertools.product(*grid):
        for position, term in enumerate(body(*(np.array(index, np.int64) for index in point))):
            combine = last[0].regions[position].blocks[0]
            (totals[position],) = site.machine.run_block(combine, [totals[position], term], site.environment)
    return totals


def _branch(site: Site, holds: Any, arguments: Sequence[Any] = ()) -> list[Any]:
    position = 0 if holds else 1
    return site.region(position)(*arguments) if site.op.regions[position].blocks else []


def _affine_if(site: Site, *operands: Array) -> list[Any]:
    constraints = zip(affine_values(site, "condition", operands), site["condition"].equalities, strict=True)
    return _branch(site, all(value == 0 if is_equality else value >= 0 for value, is_equality in constraints))


def _index_switch(site: Site, index: Array) -> list[Any]:
    cases, default_is_first = site["cases"], site.op.style is not None and site.op.style.generic
    if int(index) in cases:
        return site.region(cases.index(int(index)) + default_is_first)()
    return site.region(0 if default_is_first else len(cases))()


def _while(site: Site, *state: Any) -> list[Any]:
    before, after = site.region(0), site.region(1)
    while True:
        goes_on, *passed = before(*state)
        if not goes_on:
            return passed
        site.machine.count_iterations(1)
        state = tuple(after(*passed))


def _assert(site: Site, holds: Array) -> list[Any]:
    if not holds:
        raise FailedCheck(f"cf.assert failed: {site['msg']}", site.op.location)
    return []


MEANINGS: dict[str, Meaning] = {
    **named("affine", {"for": _affine_for, "if": _affine_if}),
    **named(
        "scf",
        {
            "execute_region": lambda site: site.machine.run_region(site.op.regions[0], [], site.environment),
            "for": _for,
            "if": _branch,
            "index_switch": _index_switch,
            "parallel": _parallel,
            "while": _while,
        },
    ),
    "cf.assert": _assert,
    "tosa.cond_if": lambda site, holds, *arguments: _branch(site, holds, arguments),
}
