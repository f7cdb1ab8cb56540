"""Shows which results an infinity or a NaN went into, even if a minimum or a comparison hid it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import kind_of
from eqsat_opt.backend.interpreter.conversion import convert, widened
from eqsat_opt.backend.interpreter.machine import Machine, Settings
from eqsat_opt.backend.interpreter.site import Environment
from eqsat_opt.dialects import FORMS
from eqsat_opt.ir.operations import Module, Operation


class StandInMachine(Machine):
    """An op that makes an infinity gives a NaN instead, and one that would hide a NaN sees `stand_in`."""

    def __init__(self, module: Module, settings: Settings, stand_in: float) -> None:
        super().__init__(module, settings)
        self.stand_in = stand_in

    def apply(
        self, op: Operation, operands: Sequence[Any], environment: Environment, in_lanes: bool = False
    ) -> list[Any]:
        results = super().apply(op, operands, environment, in_lanes)
        floats = [widened(x) for x in operands if _is_float(x)]
        if not (floats and results and op.name in FORMS and FORMS[op.name].is_pure) or op.regions:
            return results
        if any(np.isnan(x).any() for x in floats):
            shown = [_replaced(x, np.isnan, self.stand_in) for x in operands]
            others = super().apply(op, shown, environment, in_lanes)
            results = [
                np.where(np.isnan(widened(result)), result, other) if _is_float(result) else other
                for result, other in zip(results, others, strict=True)
            ]
        # An infinity that the program states, such as a mask's, is meant.
        if any(np.isinf(x).any() for x in floats):
            return results
        return [_replaced(result, np.isinf, np.nan) for result in results]


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and kind_of(value.dtype) in "fc"


def _replaced(value: Any, is_replaced: np.ufunc, by: float) -> Any:
    if not _is_float(value):
        return value
    return np.where(is_replaced(widened(value)), convert(np.array(by), value.dtype), value)
