"""Ops whose results depend on the process that runs them. There is one process, with a fixed random seed."""

from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, dtype_of, from_bits, kind_of
from eqsat_opt.backend.interpreter.conversion import convert, doubled, widened
from eqsat_opt.backend.interpreter.site import Meaning, Site, hlo
from eqsat_opt.backend.interpreter.special import next_after
from eqsat_opt.ir.location import Error


def _require_alone(processes: tuple[int, ...]) -> None:
    if max(processes, default=0) > 0:
        raise Error(f"it needs {max(processes) + 1} processes, but the interpreter runs one")


def _collective(site: Site, *operands: Array) -> list[Array]:
    _require_alone(site["replica_groups"])
    return [convert(x, dtype_of(result.type)) for x, result in zip(operands, site.op.results, strict=True)]


def _collective_permute(site: Site, x: Array) -> Array:
    _require_alone(site["sources"] + site["targets"])
    return x if site["targets"] else np.zeros_like(x)


def _rng(site: Site, a: Array, b: Array, shape: Array) -> Any:
    generator, size = site.machine.generator, site.machine.allowed(shape.tolist())
    if kind_of(a.dtype) != "f":
        return convert(generator.integers(int(a), int(b), size, widened(a).dtype), a.dtype)
    if site["rng_distribution"] == "NORMAL":
        return convert(np.asarray(doubled(a) + doubled(b) * generator.standard_normal(size)), a.dtype)
    values = convert(np.asarray(doubled(a) + (doubled(b) - doubled(a)) * generator.random(size)), a.dtype)
    # Rounding can reach the upper bound, which is excluded.
    return np.where(values == b, next_after(b, a), values)


def _rng_bit_generator(site: Site, state: Array) -> list[Array]:
    """The specification asks only that the state determine the bits. These are not XLA's bits."""
    generator, type = np.random.default_rng(bits_of(state).reshape(-1).tolist()), site.op.results[1].type
    return [
        from_bits(generator.integers(2**64, size=shape, dtype=np.uint64), dtype)
        for shape, dtype in ((state.shape, state.dtype), (type.shape, dtype_of(type)))
    ]


MEANINGS: dict[str, Meaning] = hlo(
    {
        "all_gather all_reduce all_to_all collective_broadcast collective_reduce": _collective,
        "cross-replica-sum reduce_scatter": _collective,
        "collective_permute": _collective_permute,
        "partition_id replica_id": lambda _: np.zeros((), np.uint32),
        "rng": _rng,
        "rng_bit_generator": _rng_bit_generator,
    }
)
