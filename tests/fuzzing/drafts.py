"""A random function while it is written. A *step* takes a draft and one of its values, and adds ops.

Rules fire where ops repeat and operands are shared, so a draft keeps to a few steps, ops and extents, and an
operand is often a value or an op that it already has.
"""

import math
import random
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from eqsat_opt.backend.arrays import float_info, integer_range
from tests.tensors import Dynamic, Function, as_list, dense, kind, numpy_type, type_text, width

DYNAMIC_EXTENT = 3
"""What validation gives to each dynamic extent of an argument."""
_MOST_VALUES, _MOST_ELEMENTS, _MOST_DIMENSIONS = 60, 1500, 5


class Unfit(Exception):
    """The step does not apply to this value."""


def require(condition):
    if not condition:
        raise Unfit


def is_static(shape):
    return not any(isinstance(extent, Dynamic) for extent in shape)


class Theme(NamedTuple):
    steps: tuple
    elements: str
    constant: str
    """The text of a constant op, with a {} for its value."""
    views: tuple = ()
    """Functions of a draft, a shape and an element type, which make an operand from a smaller or reordered one."""
    dynamic: tuple = ()
    """The kinds of dynamic extent that may occur."""
    ranks: tuple = (0, 1, 2, 2, 2, 3, 3, 4)
    container: str = "tensor"
    least_extent: int = 0
    is_tame: bool = False
    """Whether constants are finite and moderate, as fast-math assumes."""


class Draft(Function):
    def __init__(self, name, theme):
        self.name, self.theme, self.rng = name, theme, random.Random(name)
        super().__init__(self.rng.choice(theme.elements.split()))
        self.steps = self.rng.choices(theme.steps, k=self.rng.randint(2, 6))
        self.sizes = self.rng.choice([[2], [3], [2, 3], [1, 2, 3], [1, 2, 2, 3, 4, 6], [2, 3, 4, 6], [4, 6]])
        self.sizes += [0] * (self.chance(0.07) and not theme.least_extent)
        if theme.dynamic and self.chance(0.2):
            self.sizes.append(self.rng.choice(theme.dynamic)(DYNAMIC_EXTENT))
        self.values, self.definitions, self.habits, self.lists = [], [], {}, {}
        self.depth, self.is_in_lanes = 0, False

    def program(self):
        """The function, after the private ones that it calls."""
        rank = self.rng.choice(self.theme.ranks)
        first = self.argument(*self.extents(rank), container=self.theme.container)
        last = self.grown(first, self.rng.randint(3, 10))
        others = self.rng.choices(self.values, k=self.rng.choice([0, 0, 1, 2]))
        return "".join([*self.definitions, self.text(self.name, [last, *others])])

    def grown(self, x, count):
        """The result of up to `count` steps from `x`."""
        trail = [x]
        for _ in range(4 * count):
            source = trail[-1] if self.chance(0.85) else self.rng.choice(trail)
            written, known = len(self.lines), len(self.values)
            try:
                result = as_list(self.rng.choice(self.steps)(self, source))[-1]
                require(math.prod(result.shape) <= _MOST_ELEMENTS and result.rank <= _MOST_DIMENSIONS)
                require(result.container is not None)
                trail.append(result)
            except Unfit:
                del self.lines[written:], self.values[known:]
            if len(trail) > count or self.count > _MOST_VALUES:
                break
        return trail[-1]

    def grown_alike(self, x):
        """A value of the type of `x`, for the end of a region."""
        known = len(self.values)
        if self.count <= _MOST_VALUES:
            self.grown(x, self.rng.randint(1, 3))
        return [x, *(y for y in self.values[known:] if y.form == x.form and y.type == x.type)][-1]

    def write(self, text, results=(), operands=()):
        values = super().write(text, results, operands)
        self.values += [x for x in as_list(values) if x.container in ("tensor", "")]
        return values

    def argument(self, *shape, element=None, container="tensor"):
        require(all(extent == DYNAMIC_EXTENT for extent in shape if isinstance(extent, Dynamic)))
        x = super().argument(*shape, element=element, container=container)
        self.values += [x] * (container != "memref")
        return x

    def block(self, build, arguments, terminator):
        require(self.depth < 2)
        known = len(self.values)
        self.depth += 1
        self.values += arguments
        try:
            return super().block(build, arguments, terminator)
        finally:
            self.depth -= 1
            del self.values[known:]

    # ---- Choices

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, items):
        items = items.split() if isinstance(items, str) else list(items)
        require(items)
        return self.rng.choice(items)

    def habit(self, items):
        """A choice that this draft tends to repeat."""
        items = tuple(items.split() if isinstance(items, str) else items)
        require(items)
        usual = self.habits.setdefault(items, self.rng.choices(items, k=self.rng.randint(1, 3)))
        return self.rng.choice(usual if self.chance(0.85) else items)

    def shuffled(self, items):
        items = list(items)
        return self.rng.sample(items, len(items))

    def extents(self, count):
        return self.rng.choices(self.sizes, k=count)

    def dim(self, x):
        return self.pick(range(x.rank))

    def some_dims(self, x):
        return self.shuffled(range(x.rank))[: self.rng.randint(0, x.rank)]

    def other_element(self, kinds="biufc"):
        return self.habit(
            element for element in (self.element, *self.theme.elements.split()) if kind(element) in kinds
        )

    def refactored(self, shape):
        """Another shape with as many elements."""
        if 0 in shape:
            return self.shuffled([0, *map(int, self.extents(self.rng.randrange(3)))])
        factors = [factor for extent in shape for factor in self.shuffled(_prime_factors(extent))]
        extents = [1] * self.chance(0.2)
        for factor in self.shuffled(factors) if self.chance(0.15) else factors:
            extents += [factor * extents.pop() if extents and self.chance(0.45) else factor]
            extents += [1] * self.chance(0.1)
        return extents

    # ---- Operands

    def number(self, element):
        return self.habit(_special_numbers(element, self.theme.is_tame))

    def literal(self, shape, element):
        """A splat, a list or raw bytes."""
        if not shape or 0 in shape or self.chance(0.7) or math.prod(shape) > 100:
            return dense(self.number(element), element)
        numbers = np.array(
            [self.pick(_special_numbers(element, self.theme.is_tame)) for _ in np.ndindex(*shape)], object
        )
        if self.chance(0.7) or width(element) < 8:
            return dense(numbers.reshape(shape), element)
        with np.errstate(all="ignore"):
            elements = np.array(numbers.tolist(), None if kind(element) in "fc" else numpy_type(element))
            return f'dense<"0x{elements.astype(numpy_type(element)).tobytes().hex()}">'

    def constant(self, shape, element, container="tensor", literal=None):
        shape, literal = tuple(map(int, shape)), literal or self.literal(shape, element)
        if not container:
            value = literal[6:-1] if element == "i1" else f"{literal[6:-1]} : {element}"
            return self.write(f"arith.constant {value}", [(shape, element, "")])
        return self.write(
            self.theme.constant.format(f"{literal} : {type_text(shape, element)}"), [(shape, element)]
        )

    def operand(self, shape, element, container="tensor", near=()):
        """A value of this type. Those in `near` are likeliest."""
        shape = tuple(shape)
        text = type_text(shape, element, container)
        for chance, values in ((0.35, near), (0.3, self.values)):
            if (fitting := [x for x in values if x.shape == shape and x.type == text]) and self.chance(
                chance
            ):
                return self.pick(fitting)
        if is_static(shape) and self.chance(0.45):
            return self.constant(shape, element, container)
        if container and self.theme.views and self.chance(0.4):
            with suppress(Unfit):
                return self.habit(self.theme.views)(self, shape, element)
        return self.argument(*shape, element=element, container=container)

    def partner(self, x):
        """A second operand beside `x`: often `x`, an operand of its op, or that op on other operands."""
        if x.rewrite and x.operands and self.chance(0.25):
            return self.sibling(x)
        near = [x, *x.operands, *(y for operand in x.operands for y in operand.operands)]
        return self.operand(*x.form, near=near)

    def sibling(self, x):
        at = self.pick(range(len(x.operands)))
        old = x.operands[at]
        # Other extents or indices could make the op undefined.
        is_data = (
            old.element == x.element and old.container == x.container and (at == 0 or old.shape == x.shape)
        )
        return self.rewritten(x, at, self.operand(*old.form) if is_data else old)

    def rewritten(self, x, at, operand):
        results = as_list(x.rewrite(*x.operands[:at], operand, *x.operands[at + 1 :]))
        return next(y for y in results if y.type == x.type)


def repeated(d, x):
    """Applies the op of `x`, or of an operand of it, once more."""
    model = d.pick([x, x, *x.operands])
    require(
        model.rewrite
        and model.operands
        and model.operands[0].type == x.type
        and model.operands[0].shape == x.shape
    )
    return d.rewritten(model, 0, x)


def _prime_factors(number):
    factor = next((factor for factor in range(2, number + 1) if number % factor == 0), None)
    return [factor, *_prime_factors(number // factor)] if factor else []


def _special_numbers(element, is_tame):
    dtype = numpy_type(element)
    match kind(element):
        case "b":
            return 0, 1
        case "c":
            return 0j, 1 + 0j, -1 + 0j, 1j, complex(-0.0, 0.0), 2 - 0.5j
        case "f" if is_tame:
            return 0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0
        case "f":
            largest = float(float_info(dtype).max)
            with np.errstate(all="ignore"):
                unusual = [
                    x for x in (np.inf, -np.inf, np.nan) if str(float(np.array(x).astype(dtype))) == str(x)
                ]
            return 0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 4.0, 3.0, 0.1, min(largest, 1e30), *unusual
    limits = integer_range(dtype)
    return tuple(n for n in (0, 0, 1, 1, -1, 2, 3, 4, 7, limits[0], limits[-1]) if n in limits)
