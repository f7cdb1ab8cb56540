"""The inputs that one claim is tried on."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from eqsat_opt.backend.arrays import Array, DType, dtype_of, from_bits, kind_of
from eqsat_opt.backend.interpreter.conversion import convert
from eqsat_opt.checking import values
from eqsat_opt.checking.comparison import Comparison
from eqsat_opt.checking.evaluation import widened
from eqsat_opt.checking.leeway import Leeway
from eqsat_opt.checking.sides import Inputs
from eqsat_opt.egraph.terms import Term

GENERIC_DRAWS = 2
"""So many draws come first that hold no special float."""
_MOST_NAMED, _LANES_OF_REALS, _DRAWS_OF_REALS = 8, 1024, 4


class Draws:
    def __init__(self, comparison: Comparison, named: values.Numbers, generator: np.random.Generator) -> None:
        """`named` are the numbers in the claim's rule."""
        self.sides, self.leeway = comparison.sides, comparison.leeway
        self.generator = generator
        self.named = tuple(dict.fromkeys((*self.sides.numbers, *named)))[:_MOST_NAMED]
        self.dtypes = {
            term: dtype_of(widened(item.type, comparison.mode.in_doubles))
            for term, item in self.sides.inputs.items()
        }

    def arrays(self, number: int) -> Inputs:
        inputs, start = {}, 0
        for term, item in self.sides.inputs.items():
            shape, dtype = item.type.shape, self.dtypes[term]
            if item.content is not None and len(item.content) == item.type.size:
                inputs[term] = convert(np.array(item.content, np.int64).reshape(shape), dtype)
            elif item.is_index:
                inputs[term] = convert(self.generator.integers(-1, 5, shape), dtype)
            else:
                inputs[term] = self._array(shape, dtype, number, start)
            start += item.type.size
        return inputs

    def lanes(self) -> Iterator[Inputs]:
        """For a pointwise claim: draws in which each input is a long row of scalars."""
        if self.leeway is not Leeway.REALS:
            rows = values.lanes(list(self.dtypes.values()), self.named, self.generator)
            yield dict(zip(self.dtypes, rows, strict=True))
            return
        for number in range(_DRAWS_OF_REALS):
            yield {
                term: self._array((_LANES_OF_REALS,), dtype, number) for term, dtype in self.dtypes.items()
            }

    def filled(self, scalars: Sequence[Array]) -> Inputs:
        pairs = zip(self.sides.inputs.items(), scalars, strict=True)
        return {term: np.full(item.type.shape, x, x.dtype) for (term, item), x in pairs}

    def hinted(self, hints: Mapping[Term, int]) -> Inputs:
        """`hints` has the bits of one element for each input."""
        scalars = [
            convert(
                from_bits(np.array(hints.get(term, 0), np.uint64), dtype_of(item.type)), self.dtypes[term]
            )
            for term, item in self.sides.inputs.items()
        ]
        return self.filled(scalars)

    def _array(self, shape: tuple[int, ...], dtype: DType, number: int, start: int = 0) -> Array:
        if kind_of(dtype) in "fc" and self.leeway is not Leeway.NONE:
            return self._tame_floats(shape, dtype, number)
        if number == 0 and not self.sides.is_pointwise:
            return values.distinct(shape, dtype, start, self.generator)
        if number == 1 and kind_of(dtype) == "f":
            return values.ordinary(shape, dtype, self.generator)
        return values.mixed(shape, dtype, self.named, self.generator)

    def _tame_floats(self, shape: tuple[int, ...], dtype: DType, number: int) -> Array:
        """Those on which rounding in another way changes little."""
        if self.leeway is Leeway.SUM_ORDER:
            special = () if number < GENERIC_DRAWS else (math.inf, -math.inf, math.nan)
            return values.whole(shape, dtype, special, self.generator)
        if number < GENERIC_DRAWS or dtype.kind == "c":
            return values.ordinary(shape, dtype, self.generator, is_positive=number == 1)
        around = tuple(value * factor for value in self.named for factor in (1, 2, -2, 0.5))
        return values.whole(shape, dtype, around if number % 2 else (), self.generator)
