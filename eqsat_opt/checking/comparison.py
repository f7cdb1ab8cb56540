"""Runs both sides of a claim, and compares them as strictly as the contract asks."""

import math
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, bits_of, float_info, kind_of
from eqsat_opt.backend.interpreter.conversion import doubled
from eqsat_opt.backend.interpreter.site import Unsupported
from eqsat_opt.checking.evaluation import Mode, NoMeaning, Outcome, Run
from eqsat_opt.checking.leeway import Leeway, can_run_in_doubles
from eqsat_opt.checking.sides import Inputs, Sides
from eqsat_opt.ir.location import Error

RUN_ERRORS = (Error, IndexError, ValueError)
"""What the interpreter raises for an op that cannot run."""


class Comparison:
    """Inputs are generic if they hold no special float. Leaving a function's domain then counts."""

    def __init__(self, sides: Sides, leeway: Leeway) -> None:
        self.sides = sides
        self.leeway = leeway
        self.mode = Mode(
            over_reals=leeway is Leeway.REALS,
            in_doubles=leeway is Leeway.REALS and can_run_in_doubles(sides),
            wide_sums=leeway is not Leeway.NONE,
        )
        self.was_defined = False
        """Whether the left side has had a result so far."""
        self.obstacle = "its left side was never defined"

    def fails(self, inputs: Inputs, is_generic: bool = True) -> bool:
        return bool(np.any(self.failures(inputs, is_generic)))

    def failures(self, inputs: Inputs, is_generic: bool, in_lanes: bool = False) -> Any:
        """A truth value, or one for each element."""
        claim, run = (
            self.sides.claim,
            Run(self.sides.evaluator, inputs, self.mode._replace(in_lanes=in_lanes)),
        )
        try:
            left = run[claim.left]
        except RUN_ERRORS as error:
            self.obstacle = f"its left side does not run: {message_of(error)}"
            return False
        if not in_lanes and np.any(left.trap):
            return False
        is_asked = ~left.is_lost
        try:
            right = run[claim.right]
        except Unsupported as error:
            raise NoMeaning(error.message) from None
        except RUN_ERRORS:
            return claim.is_directed and is_asked.any()
        pairs = list(zip(left.arrays, right.arrays, strict=False))
        if not in_lanes and any(old.shape != new.shape for old, new in pairs):
            return True
        if not claim.is_directed:
            is_asked = is_asked & ~right.is_lost
        self.was_defined |= bool(np.any(is_asked))
        failures = [
            is_asked & self._differences(left._replace(value=old), right._replace(value=new), is_generic)
            for old, new in pairs
        ]
        return failures[0] if len(failures) == 1 else any(map(np.any, failures))

    def _differences(self, left: Outcome, right: Outcome, is_generic: bool) -> Any:
        """Each side has one array."""
        old, new, is_lost = left.value, right.value, right.is_lost
        is_float = kind_of(old.dtype) in "fc"
        if is_float and self.leeway is Leeway.REALS:
            return _differences_over_reals(left, right, is_generic)
        differs = ~self._agreement(old, new) if is_float else bits_of(old) != bits_of(new)
        # Once elements have moved, it is not known which of them are poison.
        is_placed = is_lost.ndim > 0 or old.size <= 1 or bool(np.any(right.trap))
        return np.where(is_lost, is_placed and self.leeway is not Leeway.REALS, differs)

    def _agreement(self, old: Array, new: Array) -> Any:
        x, y, epsilon = doubled(old), doubled(new), float(float_info(old.dtype).eps)
        has_sign = "nsz" in self.sides.flags or np.signbit(x.real) == np.signbit(y.real)
        agrees = ((x == y) & has_sign) | (np.isnan(x) & np.isnan(y))
        if self.leeway is Leeway.NONE:
            return agrees
        error = np.abs(x - y) / np.max(np.abs(x), where=np.isfinite(x), initial=1)
        if self.leeway is Leeway.SUM_ORDER:
            return agrees | ((error <= 16 * epsilon) & (x != y))
        return agrees | (error <= math.sqrt(epsilon)) | ~np.isfinite(x)


def _differences_over_reals(left: Outcome, right: Outcome, is_generic: bool) -> Any:
    x, y, epsilon = doubled(left.value), doubled(right.value), float(float_info(left.value.dtype).eps)
    scale = np.maximum(left.scale, right.scale)
    tolerance = max(1e-6, math.sqrt(epsilon)) * np.abs(x) + 256 * epsilon * scale
    # A pole or an overflow on the way is no difference, but leaving a function's domain is.
    leaves_domain = is_generic & np.isnan(y) & (scale < 1e30)
    return np.isfinite(x) & np.where(right.is_lost, leaves_domain, ~(np.abs(x - y) <= tolerance))


def message_of(error: Exception) -> str:
    return error.message if isinstance(error, Error) else str(error)
