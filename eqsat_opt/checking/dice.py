"""Random choices that lean toward the cases in which rules break, and the numbers that a rule names."""

import math
import random
from collections.abc import Iterable, Sequence

from eqsat_opt.backend.arrays import dtype_of, has_dtype, integer_range
from eqsat_opt.checking.elements import COMPLEX, ELEMENTS
from eqsat_opt.checking.primitives import literal_value
from eqsat_opt.egraph.rules.sexpr import is_literal
from eqsat_opt.ir.types import Type

type Ints = tuple[int, ...]

_FLOATS = (0.0, 1.0, -1.0, 2.0, 0.5, 3.0, -2.0, 4.0, 0.25, 0.1, 10.0, -0.5, 1.5, 256.0, 1e-3, 3e4)
_LARGEST_EXTENT = 2048
_NEAR = (0, 0, -1, 1)


class Dice(random.Random):
    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.integers: list[int] = []
        self.floats: list[float] = []
        self.words: list[str] = []
        self.elements = list(ELEMENTS)
        self.begin(0.0)

    def learn(self, words: Iterable[str]) -> None:
        """Takes in a rule's names and literals."""
        words = sorted(words)
        values = [literal_value(word) for word in words if is_literal(word)]
        near = (value + step for value in values if type(value) is int for step in _NEAR)
        self.integers = [value for value in near if abs(value) < 2**63]
        self.floats = [value for value in values if type(value) is float and math.isfinite(value)]
        self.words = [value for value in values if type(value) is str]
        self.elements += [word for word in self.words if has_dtype(Type(word)) and word not in self.elements]
        if any(part in word for word in self.words for part in ("complex", ".real", ".imag", ".conj")):
            self.elements.insert(2, COMPLEX)

    @property
    def named(self) -> tuple[float, ...]:
        """The numbers in the rule, without their neighbours."""
        return *self.floats, *self.integers[:: len(_NEAR)]

    def begin(self, size: float) -> None:
        """Sets the temper of one program. `size` runs from 0 to 1."""
        self.most_rank = 1 + round(3 * size**0.4) + self.chance(0.1 * size)
        self.plainness = self.choice((0.1, 0.1, 0.5, 0.9))
        named = [value for value in self.integers if 4 < value <= _LARGEST_EXTENT]
        weights = [
            ((2,), 4),
            ((3,), 2),
            ((1,), 1.5),
            ((1, 2, 3), 5),
            ((2, 3, 4), 4),
            ((2, 3, 4, 5, 6), 3 * size),
            ((0, 1, 2), 4.5 if 0 in self.integers else 2.5),
            ((1, 2, *named[:9]), 4 if named else 0),
            ((1, 1, 2, 8, 17), size),
        ]
        self.extents: Sequence[int] = self.choices(*zip(*weights, strict=True))[0]

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def is_plain(self) -> bool:
        """Whether to take an attribute's neutral value."""
        return self.chance(self.plainness)

    def rank(self) -> int:
        named = [value for value in self.integers if 4 < value < 9]
        if named and self.chance(0.2):
            return self.choice(named)
        return self.choices(range(self.most_rank + 1), (2, 3, 5, 7, 3, 3)[: self.most_rank + 1])[0]

    def extent(self) -> int:
        return self.choice(self.extents)

    def shape(self, rank: int | None = None) -> Ints:
        return tuple(self.extent() for _ in range(self.rank() if rank is None else rank))

    def shuffled[T](self, items: Iterable[T]) -> tuple[T, ...]:
        items = list(items)
        return tuple(self.sample(items, len(items)))

    def order(self, count: int) -> Ints:
        """Often a cycle, which is not its own inverse."""
        if self.chance(self.plainness / 3):
            return tuple(range(count))
        order = self.shuffled(range(count))
        return tuple(order[order.index(dim) - 1] for dim in range(count)) if self.chance(0.4) else order

    def count(self, most: int) -> int:
        """Often all but one, which leaves room for both an order and a gap."""
        return max(0, most - 1) if self.chance(0.35) else self.randint(0, most)

    def dims(self, rank: int, count: int | None = None) -> Ints:
        """Some distinct dimensions. In a plain program, they mostly ascend."""
        dims = self.shuffled(range(rank))[: self.count(rank) if count is None else count]
        ascending = tuple(sorted(dims))
        if self.chance(0.3 + 0.6 * self.plainness):
            return ascending
        return dims[::-1] if dims == ascending else dims

    def small(self, *others: int, neutral: int = 0) -> int:
        return neutral if self.is_plain() else self.choice((neutral, *others))

    def integer(self) -> int:
        if self.integers and self.chance(0.3):
            return self.choice(self.integers)
        return self.choice((0, 1, 1, 2, 2, -1, -1, 3, 4, -2, 8, self.randint(-9, 33)))

    def integer_of(self, element: str) -> int:
        limits = integer_range(dtype_of(Type(element)))
        width = Type(element).element_bits
        if self.chance(0.65):
            value = self.integer()
        else:
            power = 1 << self.randrange(width)
            edges = (limits.start, limits.stop - 1, width, width - 1, power, power, power - 1, -power)
            value = self.choice((*edges, self.randrange(limits.start, limits.stop)))
        return (value - limits.start) % (limits.stop - limits.start) + limits.start

    def real(self) -> float:
        if self.chance(0.3) and (named := self.floats + [float(value) for value in self.integers]):
            return self.choice(named)
        return (
            self.choice(_FLOATS)
            if self.chance(0.85)
            else self.choice((1, -1)) * 2.0 ** self.randint(-150, 127)
        )
