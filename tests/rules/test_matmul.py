"""Chains and transposes of linalg's named products."""

from functools import cache
from itertools import pairwise

import pytest

import eqsat_opt
import tests.meaning
from benchmarks.matrix_chain import least_multiplications, multiplications, random_extents
from eqsat_opt.backend import entry
from eqsat_opt.backend.validation import compare
from eqsat_opt.ir.location import Source
from tests.frontend.oracles import as_mlir_opt_prints
from tests.meaning import read

OPS = {(2, 2): "matmul", (2, 1): "matvec", (1, 2): "vecmat", (1, 1): "dot", (3, 3): "batch_matmul"}


class Function:
    """A value is its name and its shape."""

    def __init__(self, element):
        self.element, self.arguments, self.lines = (
            element,
            [],
            [f"%zero = arith.constant 0{'.0' * ('f' in element)} : {element}"],
        )

    def type(self, shape):
        return f"tensor<{''.join(f'{extent}x' for extent in shape)}{self.element}>"

    def typed(self, *values):
        return f"({', '.join(name for name, _ in values)} : {', '.join(self.type(shape) for _, shape in values)})"

    def emit(self, text, shape):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", shape

    def argument(self, *shape):
        self.arguments.append(f"%a{len(self.arguments)}: {self.type(shape)}")
        return f"%a{len(self.arguments) - 1}", shape

    def empty(self, *shape):
        return self.emit(f"tensor.empty() : {self.type(shape)}", shape)

    def zeros(self, *shape):
        outs = self.typed(self.empty(*shape))
        return self.emit(f"linalg.fill ins(%zero : {self.element}) outs{outs} -> {self.type(shape)}", shape)

    def product(self, x, y, start=zeros, name=None, shape=None):
        batch = len(x[1]) == 3
        shape = shape or (*x[1][:-1], *y[1][1 + batch :])
        name, outs = name or OPS[len(x[1]), len(y[1])], self.typed(start(self, *shape))
        return self.emit(f"linalg.{name} ins{self.typed(x, y)} outs{outs} -> {self.type(shape)}", shape)

    def turned(self, x):
        outs = self.typed(self.empty(*x[1][::-1]))
        return self.emit(f"linalg.transpose ins{self.typed(x)} outs{outs} permutation = [1, 0]", x[1][::-1])

    def chain(self, extents, starts=(), batch=()):
        factors = [self.argument(*batch, *filter(None, pair)) for pair in pairwise(extents)]
        product = factors[0]
        for position, factor in enumerate(factors[1:]):
            product = self.product(product, factor, *starts[position : position + 1])
        return product


NARROW = [30, 2, 30, 2]
AS_WRITTEN, BEST = 3600, 240
LONG = random_extents(12, largest=20)


def with_shared_product(f):
    inner = f.chain(NARROW[:3])
    return [inner, f.product(inner, f.argument(30, 2))]


def with_transposed_factor(f):
    return f.product(f.chain(NARROW[:3]), f.argument(2, 30), name="matmul_transpose_b", shape=(30, 2))


# The element type, the results, and the multiplications and the transposes that must be left.
CASES = {
    "from_zero": ("i32", lambda f: f.chain(NARROW), BEST, 0),
    "from_empty": ("i64", lambda f: f.chain(NARROW, [Function.empty] * 2), BEST, 0),
    "last_adds": ("i8", lambda f: f.chain(NARROW, [Function.zeros, Function.argument]), BEST, 0),
    "first_adds": ("i32", lambda f: f.chain(NARROW, [Function.argument]), AS_WRITTEN, 0),
    "adds_midway": (
        "i32",
        lambda f: f.chain([*NARROW, 1], [Function.zeros, Function.argument]),
        BEST + 60,
        0,
    ),
    "floats": ("f32", lambda f: f.chain(NARROW), AS_WRITTEN, 0),
    "long": ("i32", lambda f: f.chain(LONG), least_multiplications(LONG), 0),
    "batched": ("i32", lambda f: f.chain(NARROW, batch=[3]), 3 * BEST, 0),
    "ends_in_vector": ("i32", lambda f: f.chain([9, 9, 9, None]), 162, 0),
    "shared": ("i32", with_shared_product, 1800 + BEST, 0),
    "transposed_factor": ("i32", with_transposed_factor, BEST, 1),
    "transposed_matrix": ("f32", lambda f: f.product(f.turned(f.argument(4, 5)), f.argument(4)), 20, 0),
    "all_transposed": (
        "f32",
        lambda f: f.turned(f.product(f.turned(f.argument(4, 4)), f.turned(f.argument(4, 4)))),
        64,
        0,
    ),
}


def written(name):
    element, build, *_ = CASES[name]
    f = Function(element)
    results = found if isinstance(found := build(f), list) else [found]
    names, types = f.typed(*results)[1:-1].split(" : ")
    body = "\n".join([*f.lines, f"return {names} : {types}"])
    return f"func.func @{name}({', '.join(f.arguments)}) -> ({types}) {{\n{body}\n}}\n"


@cache
def results():
    text, statistics = eqsat_opt.optimize("// -----\n".join(map(written, CASES)), split_input_file=True)
    assert (statistics.stop_reason, statistics.warnings) == ("saturated", [])
    return dict(zip(CASES, text.split("// -----\n"), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_products(name):
    result = results()[name]
    assert (multiplications(result), result.count("linalg.transpose")) == CASES[name][2:]
    # What `tensor.empty` holds may be taken to be zero.
    given = (
        written("from_zero").replace("i32", "i64").replace("from_zero", name)
        if name == "from_empty"
        else written(name)
    )
    report = compare(read(given), read(result), max_trials=3)
    assert (report.differences, report.skipped) == ([], [])


def test_new_products_say_that_they_start_from_zero():
    (function,) = entry.functions(read(results()["from_empty"])).values()
    products = [op for op in function.walk() if op.name == "linalg.matmul"]
    assert [op.operands[2].definer.name for op in products] == ["linalg.fill"] * 2


def test_floats_are_reordered_under_fast_math():
    assert multiplications(eqsat_opt.optimize(written("floats"), fast_math=True, validate=True).text) == BEST


def test_mlir_opt_accepts_the_results():
    assert all(as_mlir_opt_prints(19, list(results().values())))


def test_dialeggs_chains(shared):
    paths = [shared / "corpus/dialegg/test" / name for name in ("2mm/2mm.mlir", "3mm/3mm.mlir")]
    text, _ = eqsat_opt.optimize(
        "\n// -----\n".join(Source.read(path).text for path in paths), split_input_file=True
    )
    assert [multiplications(case) for case in text.split("// -----")] == [20_000, 1_162_500]


@pytest.mark.parametrize(
    "implied",
    [
        "indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, "
        "affine_map<(m, n, k) -> (m, n)>]",
        "{cast = #linalg.type_fn<cast_signed>, linalg.memoized_indexing_maps = []}",
    ],
)
def test_attributes_that_the_name_implies_hide_no_chain(implied):
    text = f"""func.func @f(%a: A, %b: tensor<2x9xi32>) -> A {{
      %zeros = arith.constant dense<0> : Z
      %0 = linalg.matmul {implied} ins(%a, %b : A, tensor<2x9xi32>) outs(%zeros : Z) -> Z
      %1 = linalg.matmul {implied} ins(%0, %a : Z, A) outs(%a : A) -> A
      return %1 : A
    }}""".replace("A", "tensor<9x2xi32>").replace("Z", "tensor<9x9xi32>")
    assert "9x9" not in tests.meaning.optimized(text)
