"""CHLO's elementwise ops, and its broadcasting forms of them and of StableHLO's."""

import numpy as np

from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter import arithmetic, hlo_elementwise, special
from eqsat_opt.backend.interpreter.conversion import Function, convert, natively, precisely, widened
from eqsat_opt.backend.interpreter.layout import aligned
from eqsat_opt.backend.interpreter.site import Meaning, Site, constant, named, plain

_AS_IN_NUMPY = "acos acosh asin asinh atan atanh cosh sinh tan"
_SPECIAL = "bessel_i1e digamma erf erf_inv erfc lgamma next_after polygamma zeta"
_BROADCASTING = """add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power
    remainder select shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"""

_FUNCTIONS: dict[str, Function] = {
    **{name: precisely(getattr(np, name)) for name in _AS_IN_NUMPY.split()},
    **{name: getattr(special, name) for name in _SPECIAL.split()},
    "conj": natively(np.conj),
    "is_inf": lambda x: np.isinf(widened(x)),
    "is_neg_inf": lambda x: np.isneginf(widened(x)),
    "is_pos_inf": lambda x: np.isposinf(widened(x)),
    "mulhi": arithmetic.multiply_high,
    "square": natively(arithmetic.square),
}


def _constant_like(site: Site, x: Array) -> Array:
    return np.broadcast_to(convert(site.machine.constant(site["value"]), x.dtype), x.shape)


LANEWISE: dict[str, Meaning] = named(
    "chlo",
    {
        **{name: plain(function) for name, function in _FUNCTIONS.items()},
        "constant": constant,
        "constant_like": _constant_like,
    },
)


def _broadcasting(name: str) -> Meaning:
    elementwise = LANEWISE.get(f"chlo.{name}") or hlo_elementwise.LANEWISE[f"stablehlo.{name}"]

    def meaning(site: Site, *operands: Array) -> object:
        dims, rank = site.op.attributes.get("broadcast_dimensions"), max(x.ndim for x in operands)
        return elementwise(site, *(aligned(x, dims, rank) if dims and x.ndim < rank else x for x in operands))

    return meaning


MEANINGS: dict[str, Meaning] = {
    f"chlo.broadcast_{name}": _broadcasting(name) for name in _BROADCASTING.split()
}
