"""The loops of a nest that is being built. They are split where that keeps an index linear."""

import math
from collections.abc import Sequence

from eqsat_opt.backend.cuda.indices import FIRST_SYMBOL, ZERO, collected, divided, offset_of, terms_of
from eqsat_opt.ir.affine import AffineExpr, Binary, Constant, Dim, Negation, evaluate, has_dims


class Split(Exception):
    """The nest should be built again with these factors."""

    def __init__(self, factors: Sequence[Sequence[int]]) -> None:
        self.factors = factors


class Loops:
    """A loop for each factor of each range, outermost first."""

    def __init__(self, factors: Sequence[Sequence[int]], may_split: bool = True) -> None:
        self._factors, self._may_split = factors, may_split
        self.extents = tuple(extent for group in factors for extent in group)
        self.owners = [number for number, group in enumerate(factors) for _ in group]
        """The range that each loop belongs to."""
        loops = iter(Dim(loop, extent) for loop, extent in enumerate(self.extents))
        self.counters = [offset_of([next(loops) for _ in group], group) for group in factors]
        """The position within each range."""

    def indices(self, offset: AffineExpr, shape: Sequence[int]) -> list[AffineExpr]:
        """The element of a row-major array that lies at `offset`."""
        found: list[AffineExpr] = []
        index: AffineExpr
        for dim in reversed(range(len(shape))):
            if math.prod(shape[:dim]) == 1 and shape[dim] > 1:
                offset, index = ZERO, offset
            else:
                offset, index = self.divided(offset, shape[dim])
            found.append(index)
        return found[::-1]

    def value_of(self, expr: AffineExpr, point: Sequence[AffineExpr]) -> AffineExpr:
        """An index of a map at `point`. It divides only by positive constants."""
        match expr:
            case _ if not has_dims(expr):
                return Constant(evaluate(expr, ()))
            case Dim(position):
                return point[position]
            case Negation(operand):
                return Negation(self.value_of(operand, point))
            case Binary("floordiv" | "ceildiv" | "mod" as operator, left, right):
                divisor = evaluate(right, ())
                raised = collected([(self.value_of(left, point), 1)], (divisor - 1) * (operator == "ceildiv"))
                return self.divided(raised, divisor)[operator == "mod"]
            case Binary(operator, left, right):
                return Binary(operator, self.value_of(left, point), self.value_of(right, point))
        raise ValueError(expr)

    def divided(self, expr: AffineExpr, divisor: int) -> tuple[AffineExpr, AffineExpr]:
        """As `indices.divided`, but a loop that carries is split so that its parts do not."""
        quotient, remainder = divided(expr, divisor)
        weights = terms_of(expr)[0]
        if self._may_split and not terms_of(quotient)[0].keys() <= weights.keys():
            for term, weight in weights.items():
                if isinstance(term, Dim) and term.position < FIRST_SYMBOL and not divisor % weight:
                    self._split(term.position, divisor // abs(weight))
        return quotient, remainder

    def _split(self, loop: int, inner: int) -> None:
        outer, remainder = divmod(self.extents[loop], inner)
        if outer > 1 and inner > 1 and not remainder:
            factors, owner = [list(group) for group in self._factors], self.owners[loop]
            place = loop - self.owners.index(owner)
            factors[owner][place : place + 1] = [outer, inner]
            raise Split(factors)
