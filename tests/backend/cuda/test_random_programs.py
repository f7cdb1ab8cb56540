"""Whatever fusion makes of a random program, its kernels give what the interpreter gives."""

import math
from random import Random

import pytest

from tests.backend.cuda.support import Simulated, function, tensor

EXTENTS = (1, 2, 3, 4, 6, 8, 12, 33, 40, 64, 200)
MOST_ELEMENTS = 20_000


class Writer:
    """Wrapping integers make every order of a sum exact."""

    def __init__(self, random, element):
        self.random, self.element, self.lines, self.inputs = random, element, [], []
        while math.prod(shape := random.choices(EXTENTS, k=random.randint(1, 4))) > MOST_ELEMENTS:
            pass
        self.values = [self.input(shape)]
        self.one = self.add((), "stablehlo.constant dense<1>", result_only=True)

    def input(self, shape):
        self.inputs.append(tensor(shape, self.element))
        return f"%x{len(self.inputs) - 1}", tuple(shape)

    def add(self, shape, text, *operands, result_only=False):
        name, result = f"%v{len(self.lines)}", tensor(shape, self.element)
        types = ", ".join(tensor(own, self.element) for _, own in operands)
        signature = result if result_only else f"({types}) -> {result}"
        self.lines.append(f"{name} = {text.format(*(name for name, _ in operands))} : {signature}")
        return name, tuple(shape)

    def like(self, shape):
        known = [value for value in self.values if value[1] == tuple(shape)]
        return self.random.choice(known) if known and self.random.random() < 0.8 else self.input(shape)

    def elementwise(self, x):
        name = self.random.choice(("add", "multiply", "subtract", "xor"))
        return self.add(x[1], f"stablehlo.{name} {{}}, {{}}", x, self.like(x[1]))

    def transpose(self, x):
        dims = self.random.sample(range(len(x[1])), len(x[1]))
        return self.add([x[1][dim] for dim in dims], f"stablehlo.transpose {{}}, dims = {dims}", x)

    def reshape(self, x):
        size = math.prod(x[1])
        first = self.random.choice([extent for extent in EXTENTS if not size % extent])
        return self.add(self.random.sample((first, size // first), 2), "stablehlo.reshape {}", x)

    def slice(self, x):
        ranges = [self.random.choice([range(n), range(n), range(n // 2, n), range(0, n, 2)]) for n in x[1]]
        listed = ", ".join(f"{each.start}:{each.stop}:{each.step}" for each in ranges)
        return self.add(list(map(len, ranges)), f"stablehlo.slice {{}} [{listed}]", x)

    def reverse(self, x):
        return self.add(x[1], f"stablehlo.reverse {{}}, dims = [{self.random.randrange(len(x[1]))}]", x)

    def pad(self, x):
        choices = [(0, 0, 0), (0, 0, 0), (4, 4, 0), (-1, 2, 0), (1, 0, 1)]
        low, high, interior = map(list, zip(*self.random.choices(choices, k=len(x[1])), strict=True))
        shape = [a + b + n + (n - 1) * c for n, a, b, c in zip(x[1], low, high, interior, strict=True)]
        return self.add(shape, f"stablehlo.pad {{}}, {{}}, {low = }, {high = }, {interior = }", x, self.one)

    def concatenate(self, x):
        dim = self.random.randrange(len(x[1]))
        shape = [extent * (1 + (at == dim)) for at, extent in enumerate(x[1])]
        return self.add(shape, f"stablehlo.concatenate {{}}, {{}}, {dim = }", x, self.like(x[1]))

    def dynamic_slice(self, x):
        sizes = [self.random.choice((n, (n + 1) // 2)) for n in x[1]]
        starts = [self.like(()) for _ in sizes]
        part = self.add(sizes, f"stablehlo.dynamic_slice {'{}, ' * (1 + len(sizes))}{sizes = }", x, *starts)
        if self.random.random() < 0.5:
            return part
        text = "stablehlo.dynamic_update_slice {}, {}" + ", {}" * len(sizes)
        return self.add(x[1], text, self.like(x[1]), self.elementwise(part), *starts)

    def reduce(self, x):
        """Mostly with the total spread back over the operand, as in a normalization."""
        dimensions = [dim for dim in range(len(x[1])) if self.random.random() < 0.3] or [len(x[1]) - 1]
        dims = [dim for dim in range(len(x[1])) if dim not in dimensions]
        name = self.random.choice(("add", "add", "maximum", "xor"))
        text = f"stablehlo.reduce({{}} init: {{}}) applies stablehlo.{name} across {dimensions = }"
        self.values.append(total := self.add([x[1][dim] for dim in dims], text, x, self.one))
        if self.random.random() < 0.3:
            return total
        spread = self.add(x[1], f"stablehlo.broadcast_in_dim {{}}, {dims = }", self.elementwise(total))
        return self.add(x[1], "stablehlo.subtract {}, {}", x, spread)

    def text(self, name):
        moves = (self.transpose, self.reshape, self.slice, self.reverse, self.pad, self.concatenate)
        for _ in range(self.random.randint(2, 7)):
            step = self.random.choice([*moves, self.dynamic_slice, *[self.elementwise, self.reduce] * 3])
            usable = [x for x in self.values if x[1] and math.prod(x[1]) <= MOST_ELEMENTS]
            self.values.append(step(self.random.choice(usable[-2:])))
        results = [self.values[-1], *self.random.sample(self.values, 2)]
        types = [tensor(shape, self.element) for _, shape in results]
        names = [
            f"%r{at} = stablehlo.optimization_barrier {x} : {types[at]}" for at, (x, _) in enumerate(results)
        ]
        return function(name, self.inputs, types, "\n".join(self.lines + names))


def random_programs(seeds):
    return "".join(
        Writer(Random(seed), ("i8", "i16", "i32", "i64")[seed % 4]).text(f"case{seed}") for seed in seeds
    )


@pytest.fixture(scope="module")
def simulated():
    return Simulated(random_programs(range(16)))


@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_the_interpreter(simulated, seed):
    simulated.check(f"case{seed}")
