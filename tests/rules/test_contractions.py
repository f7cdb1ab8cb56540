"""Products of integers are regrouped exactly, so most cases use them and compare bits."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.matrix_chain import chain, least_multiplications, multiplications, random_extents
from tests.fuzzing.families import PRODUCTS, random_module
from tests.meaning import RULES, optimized
from tests.rules.cases import module_of, ops_by_function
from tests.tensors import Function, Tensor

CONTRACTIONS = [RULES / "contractions.egg", RULES / "transpose.egg"]
CASES = {}
EXPECTED = {}


def costs(exact, fast_math=None):
    """Registers a case, with the multiplications that its products must be left with."""

    def register(build):
        CASES[build.__name__], EXPECTED[build.__name__] = build, (exact, fast_math or exact)
        return build

    return register


def integers(f, *shapes):
    return [f.argument(*shape, element="i32") for shape in shapes]


# ---- Reassociation


@costs(exact=2 * 64)
def vector_at_the_end(f):
    a, b, v = integers(f, (8, 8), (8, 8), (8,))
    return a.dot(b).dot(v)


@costs(exact=512 + 64, fast_math=2 * 64)
def floats_need_fast_math(f):
    return f.argument(8, 8).dot(f.argument(8, 8)).dot(f.argument(8))


@costs(exact=512 + 64)
def narrow_product_wraps_first(f):
    a, b, v = (f.argument(*shape, element="i8") for shape in [(8, 8), (8, 8), (8,)])
    return a.dot(b).dot(v, element="i32")


@costs(exact=512 + 64)
def precisions_differ(f):
    return f.argument(8, 8).dot(f.argument(8, 8), precision="HIGHEST, HIGHEST").dot(f.argument(8))


@costs(exact=3 * 64)
def transposed_factors(f):
    a, b, c, v = integers(f, (8, 8), (8, 8), (8, 8), (8,))
    return v.dot(a.dot(b, ([0], [1])).transpose(1, 0).dot(c, ([0], [0])), ([0], [1]))


@costs(exact=3 * 2 * 64)
def batch_of_chains(f):
    a, b, c = integers(f, (3, 8, 8), (3, 8, 8), (3, 8, 1))
    return a.dot(b, batch=([0], [0])).dot(c, batch=([0], [0]))


@costs(exact=4 * 4 * 4 + 30 * 4 * 4)
def first_factor_of_higher_rank(f):
    x, a, b = integers(f, (5, 6, 4), (4, 4), (4, 4))
    return x.dot(a).dot(b)


@costs(exact=512 + 64)
def product_is_needed_anyway(f):
    a, b, v = integers(f, (8, 8), (8, 8), (8,))
    product = a.dot(b)
    return [product, product.dot(v)]


@costs(exact=4 * 64)
def all_users_do_without_the_product(f):
    a, b, u, v = integers(f, (8, 8), (8, 8), (8,), (8,))
    product = a.dot(b)
    return [product.dot(u), v.dot(product)]


@costs(exact=20 * 8)
def repeated_squaring(f):
    [power] = integers(f, (2, 2))
    for _ in range(20):
        power = power.dot(power)
    return power


# ---- Common factors and shared operands


@costs(exact=60)
def common_left_factor(f):
    a, b, c, d = integers(f, (3, 4), (4, 5), (4, 5), (4, 5))
    return a.dot(b) + a.dot(c) - a.dot(d)


@costs(exact=64)
def common_right_factor_in_two_layouts(f):
    a, b, c = integers(f, (4, 4), (4, 4), (4, 4))
    return a.dot(c) - b.dot(c, ([0], [0]))


@costs(exact=128)
def factor_on_different_sides(f):
    a, b, c = integers(f, (4, 4), (4, 4), (4, 4))
    return a.dot(b) + c.dot(a)


@costs(exact=128)
def factor_is_transposed_in_one_product(f):
    a, b, c = integers(f, (4, 4), (4, 4), (4, 4))
    return a.dot(b) + a.dot(c, ([0], [0]))


@costs(exact=120, fast_math=60)
def common_float_factor(f):
    a = f.argument(3, 4)
    return a.dot(f.argument(4, 5)) + a.dot(f.argument(4, 5))


@costs(exact=120)
def elementwise_product_does_not_factor(f):
    a, b, c = integers(f, (3, 4), (4, 5), (4, 5))
    return a.dot(b) * a.dot(c)


@costs(exact=60)
def swapped_product_is_a_transpose(f):
    a, b = f.argument(3, 4), f.argument(4, 5)
    return [a.dot(b), b.dot(a, ([0], [1]))]


@costs(exact=2 * 4 * 2)
def slice_of_a_product(f):
    return f.argument(6, 4).dot(f.argument(4, 5))[1:3, 1:5:2]


@pytest.fixture(scope="module", params=[False, True], ids=["exact", "fast-math"])
def results(request):
    fast_math = request.param
    text = optimized(module_of(CASES), CONTRACTIONS, fast_math=fast_math, tolerance=1e-4 * fast_math)
    return fast_math, dict(
        zip(CASES, ("func.func" + part for part in text.split("func.func")[1:]), strict=True)
    )


@pytest.mark.parametrize("name", CASES)
def test_multiplications_left(results, name):
    fast_math, functions = results
    assert multiplications(functions[name]) == EXPECTED[name][fast_math]


def test_widening_products_do_not_factor():
    f = Function("i8")
    a, b, c = (f.argument(4, 4) for _ in range(3))
    text = f.text("main", a.dot(b, element="i32") + a.dot(c, element="i32"))
    inputs = [np.eye(4, dtype=np.int8), *[np.full((4, 4), 100, np.int8)] * 2]
    assert multiplications(optimized(text, CONTRACTIONS, inputs=inputs, fast_math=True)) == 128


def test_concatenated_products_and_scales():
    def concatenated(f):
        a = f.argument(8, 4)
        return Tensor.join(*(a.dot(f.argument(4, n)) for n in (2, 3, 1)), dim=1)

    def scaled(f):
        q, k = integers(f, (9, 2), (2, 9))
        return q.dot(k) * f.arguments[0].constant(3, shape=(9, 9))

    result = optimized(module_of({"concatenated": concatenated, "scaled": scaled}), CONTRACTIONS)
    assert ops_by_function(result)["concatenated"] == {"concatenate": 1, "dot_general": 1}
    assert "dense<3> : tensor<9x9xi32>" not in result


def test_a_product_that_is_a_multiple_of_itself_saturates():
    f = Function("i64")
    product = f.argument(8, 2).dot(f.argument(2, 16))
    assert multiplications(optimized(f.text("main", product * 0 * 3), iterations=20)) == 0


def test_products_side_by_side(tmp_path):
    """Extraction does not find two switches that only pay together, so the narrow products are hidden."""
    hiding = tmp_path / "hiding.egg"
    hiding.write_text("""
    (rule ((= v (stablehlo.dot_general x y xb yb xs ys xp yp e)) (< (item-at (shape v) 1) 5))
          ((subsume (stablehlo.dot_general x y xb yb xs ys xp yp e))))""")
    f = Function()
    a = f.argument(64, 64)
    text = f.text("main", [a.dot(f.argument(64, n)) for n in (2, 3)])
    ops = ops_by_function(optimized(text, [*CONTRACTIONS, hiding]))
    assert ops["main"] == {"concatenate": 1, "dot_general": 1, "slice": 2}


def test_chains_get_the_order_of_least_cost():
    extents = [random_extents(length, seed, largest=12) for seed, length in enumerate([3, 4, 7, 12, 25])]
    text = "".join(
        chain(each, ["dot", "dot_general"][at % 2], "i64", f"chain{at}") for at, each in enumerate(extents)
    )
    assert multiplications(optimized(text, CONTRACTIONS)) == sum(map(least_multiplications, extents))


def test_chain_of_eighty():
    extents = random_extents(80)
    generator = np.random.default_rng(0)
    inputs = [generator.dirichlet(np.ones(columns), rows) for rows, columns in pairwise(extents)]
    result = optimized(chain(extents, element="f64"), fast_math=True, inputs=inputs, tolerance=1e-9)
    assert multiplications(result) == least_multiplications(extents)


@pytest.mark.parametrize("rules", [CONTRACTIONS, None], ids=["alone", "default"])
def test_random_programs(rules):
    text = random_module(PRODUCTS, range(12) if rules else range(12, 22))
    assert multiplications(optimized(text, rules)) < multiplications(text)
