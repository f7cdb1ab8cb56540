"""Printed index arithmetic."""

import itertools
from random import Random

import pytest

from eqsat_opt.backend.cuda.indices import BLOCK, THREAD, IndexPool, bounds
from eqsat_opt.ir.affine import Binary, Constant, Dim, Negation, evaluate

BLOCKS, THREADS = Dim(BLOCK, 2**20), Dim(THREAD, 256)


def printed(expr):
    pool = IndexPool()
    return pool.resolve(pool.text(expr), list)


def scaled(expr, factor):
    return Binary("*", expr, Constant(factor))


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (Binary("+", scaled(BLOCKS, 2048), THREADS), "block * 2048 + thread"),
        (Binary("+", scaled(BLOCKS, 4096), THREADS), "(long long)block * 4096 + thread"),
        (Binary("+", scaled(BLOCKS, 2048), scaled(THREADS, 9)), "(long long)(block * 2048) + thread * 9"),
        (Binary("-", BLOCKS, Binary("-", THREADS, Constant(-1))), "block + thread * (-1) + (-1)"),
        (Binary("mod", Binary("+", BLOCKS, THREADS), Constant(3)), "(block + thread) % 3"),
        (Binary("floordiv", Binary("-", BLOCKS, THREADS), Constant(3)), "floor_div<int>(block - thread, 3)"),
    ],
)
def test_width_and_rounding_follow_from_ranges(expr, text):
    assert printed(expr) == text


def random_expression(random, depth):
    if not depth:
        return random.choice([Dim(0, 7), Dim(1, 5), Constant(random.randint(-9, 9))])
    left = random_expression(random, depth - 1)
    match operator := random.choice(["+", "-", "*", "floordiv", "ceildiv", "mod", "negate"]):
        case "+" | "-":
            return Binary(operator, left, random_expression(random, depth - 1))
        case "*":
            return scaled(left, random.randint(-4, 4))
        case "negate":
            return Negation(left)
    return Binary(operator, left, Constant(random.randint(1, 9)))


def test_bounds_hold_every_value():
    random = Random(0)
    for _ in range(500):
        expr = random_expression(random, 4)
        low, high = bounds(expr)
        assert all(low <= evaluate(expr, point) <= high for point in itertools.product(range(7), range(5))), (
            expr
        )
