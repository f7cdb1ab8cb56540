"""Compares two affine expressions by value, in Python's unbounded integers."""

from collections.abc import Sequence
from random import Random

from eqsat_opt.ir.affine import AffineExpr, Binary, Constant, Dim, Negation, Symbol, evaluate, parts_of

MAGNITUDES = (3, 12, 300, 10**5, 10**20)

type Point = tuple[list[int], list[int]]


def _divisors(expr: AffineExpr) -> dict[AffineExpr, bool]:
    """Each divisor, innermost first, and whether it is symbolic."""
    return {
        part.right: any(isinstance(leaf, Symbol) for leaf in parts_of(part.right))
        for part in reversed([*parts_of(expr)])
        if isinstance(part, Binary) and part.operator not in "+-*"
    }


def _is_defined(divisors: dict[AffineExpr, bool], point: Point) -> bool:
    for divisor, is_symbolic in divisors.items():
        value = evaluate(divisor, *point)
        if value == 0 or (value < 0 and is_symbolic):
            return False
    return True


def _random_point(random: Random, leaves: Sequence[Dim | Symbol]) -> Point:
    reach = random.choice(MAGNITUDES)
    size = max((leaf.position for leaf in leaves), default=0) + 1
    dims = [random.randint(-reach, reach) for _ in range(size)]
    symbols = [random.randint(*random.choice(((1, 6), (1, 40), (-reach, reach)))) for _ in range(size)]
    for leaf in leaves:
        if isinstance(leaf, Dim) and leaf.extent is not None:
            dims[leaf.position] = random.randrange(leaf.extent)
    return dims, symbols


def counterexample(before: AffineExpr, after: AffineExpr, tries: int = 30) -> Point | None:
    """A point where `before` is defined, and `after` is either not defined or different."""
    random = Random(0)
    everything = dict.fromkeys((*parts_of(after), *parts_of(before)))
    leaves = [part for part in everything if not isinstance(part, Binary | Negation | Constant)]
    old, new = _divisors(before), _divisors(after)
    for _ in range(tries):
        point = _random_point(random, leaves)
        if not _is_defined(old, point):
            continue
        if not _is_defined(new, point) or evaluate(before, *point) != evaluate(after, *point):
            return point
    return None
