"""The identities of elementwise ops. A case is its types, its program, and all the ops that must be left."""

from math import inf

import pytest

from tests.meaning import RULES
from tests.rules.cases import optimize_all

F, I, U, B = "4x8xf32", "4x8xi32", "4x8xui8", "4x8xi1"  # noqa: E741
BIG = (64, 4, 8)


def pooled(x, window, low):
    return x.pool([window], init=-inf, padding=[(low, 0)])


def spread(x):
    return x.broadcast([1, 2], BIG)


SIMPLIFIED = {
    "splat_through_layout": (F, lambda x: x.like(3).reshape(32).broadcast([1], (2, 32)), "constant"),
    "add_negative_zero": (F, lambda x: -0.0 + x, ""),
    "subtract_zero": (F, lambda x: x - 0, ""),
    "times_one": ("4xbf16", lambda x: 1 * x * 1 / 1, ""),
    "times_listed_ones": ("2xf32", lambda x: x * x.constant([1, 1]), ""),
    "times_one_f8": ("4xf8E4M3FNUZ", lambda x: x * 1, ""),
    "max_with_lowest": ("4xf16", lambda x: x.like(-inf).max(x).min(inf), ""),
    "integer_limits": ("4xi64", lambda x: x.max(-(2**63)).min(2**63 - 1), ""),
    "unsigned_limits": ("4xui64", lambda x: x.max(0) & 2**64 - 1, ""),
    "integer_identities": (I, lambda x: (((0 + x) | 0) ^ 0) & -1, ""),
    "boolean_identities": (B, lambda x: (True & x) | False, ""),
    "integer_times_zero": (I, lambda x: x * 0, "constant"),
    "integer_minus_itself": (I, lambda x: x - x, "constant"),
    "integer_undo": (I, lambda x, y: (y + x) - y, ""),
    "integer_regroup": (I, lambda x: (3 + x + 4) - 5, "add constant"),
    "integer_regroup_to_nothing": ("4xi8", lambda x: x + 100 + 100 + 56, ""),
    "integer_common_factor": (I, lambda x, y, z: x * y + z * x, "add multiply"),
    "unsigned_divide": (U, lambda x: x / 8, "constant shift_right_logical"),
    "unsigned_remainder": (U, lambda x: x % 8, "and constant"),
    "divide_by_power_of_two": (F, lambda x: x / 8, "constant multiply"),
    "relu_twice": (F, lambda x: x.max(0).max(0), "constant maximum"),
    "commuted": (F, lambda x, y: (x * y, y * x), "multiply"),
    "swapped_comparison": (F, lambda x, y: (x.compare("LT", y), y.compare("GT", x)), "compare"),
    "negations": (F, lambda x, y: -y + (-x * -x), "multiply subtract"),
    "negate_twice": (F, lambda x: -(x * -1), ""),
    "round_twice": (F, lambda x: x.op("floor").op("ceil"), "floor"),
    "de_morgan": (B, lambda x, y: ~(~x & ~y), "or"),
    "contradiction": (I, lambda x: ~x & x, "constant"),
    "complex_parts": (
        F,
        lambda x, y: x.op("complex", y, element="complex<f32>").op("imag", element="f32"),
        "",
    ),
    "convert_to_same": (F, lambda x: x.to("f32"), ""),
    "convert_and_back": ("4xf16", lambda x: x.to("f32").to("f64").to("f16"), ""),
    "convert_boolean": (B, lambda x: x.to("i32").to("f32"), "convert"),
    "convert_true": (B, lambda x: x.like(True).to("i32") * x.to("i32"), "convert"),
    "truncate_twice": (I, lambda x: x.to("i16").to("ui8"), "convert"),
    "integer_compare_itself": (I, lambda x: x.compare("LE", x), "constant"),
    "integer_not_less": (I, lambda x, y: ~x.compare("LT", y, "SIGNED"), "compare"),
    "float_not_equal": (F, lambda x, y: ~x.compare("EQ", y), "compare"),
    "unsigned_below_zero": (U, lambda x: x.compare("LT", 0), "constant"),
    "boolean_is_true": (B, lambda x: x.compare("EQ", True).compare("NE", False), ""),
    "select_known": (f"{B} {F}", lambda c, x, y: c.like(False).select(x, y), ""),
    "select_not": (f"{B} {F}", lambda c, x, y: (~c).select(x, y), "select"),
    "select_nested": (f"{B} {F}", lambda c, x, y: c.select(c.select(x, y), x), ""),
    "select_as_minimum": (I, lambda x, y: x.compare("GT", y).select(y, x), "minimum"),
    "select_as_convert": (f"{B} {F}", lambda c, x: c.select(x.like(1), 0), "convert"),
    "scalar_condition": (f"i1 {F}", lambda c, x, y: c.broadcast([], x.shape).select(x, y), "select"),
    "broadcast_last": (
        F,
        lambda x, y: (spread(x) * spread(y) + 2).op("tanh"),
        "add broadcast_in_dim constant multiply tanh",
    ),
    "maximum_of_one": ("4x1xf32", lambda x: x.reduce([1], "maximum", -inf), "reshape"),
    "integer_sum_of_one": (I, lambda x: x.reduce([]), ""),
    "dynamic": ("?xf32", lambda x: -(-x.max(x)), ""),  # noqa: B002
}

KEPT = {
    "add_zero": (F, lambda x: x + 0, "add constant"),
    "subtract_negative_zero": (F, lambda x: x - -0.0, "constant subtract"),
    "subtract_from_zero": (F, lambda x: 0 - x, "constant subtract"),
    "times_zero": (F, lambda x: x * 0, "constant multiply"),
    "minus_itself": (F, lambda x: x - x, "subtract"),
    "over_itself": (F, lambda x: x / x, "divide"),
    "over_three": (F, lambda x: x / 3, "constant divide"),
    "undo": (F, lambda x, y: (x + y) - y, "add subtract"),
    "regroup": (F, lambda x: x + 3 + 4, "add add constant constant"),
    "negate_difference": (F, lambda x, y: -(x - y), "negate subtract"),
    "max_with_infinity": (F, lambda x: x.max(inf), "constant maximum"),
    "log_of_exp": (F, lambda x: x.op("exponential").op("log"), "exponential log"),
    "log_of_power": (F, lambda x, y: (x**y).op("log"), "log power"),
    "not_less": (F, lambda x, y: ~x.compare("LT", y), "compare not"),
    "equals_itself": (F, lambda x: x.compare("EQ", x), "compare"),
    "select_greater": (F, lambda x, y: x.compare("GT", y).select(x, y), "compare select"),
    "select_equal": (F, lambda x, y: x.compare("EQ", y).select(x, y), "compare select"),
    "complex_times_one": ("4xcomplex<f32>", lambda x: x * 1, "constant multiply"),
    "narrow_and_back": (F, lambda x: x.to("f16").to("f32"), "convert convert"),
    "round_twice_to_half": ("4xf64", lambda x: x.to("f32").to("f16"), "convert convert"),
    "integer_through_float": (I, lambda x: x.to("f32").to("i32"), "convert convert"),
    "saturate_through_float": ("4xi16", lambda x: x.to("f32").to("i8"), "convert convert"),
    "truncate_then_test": (I, lambda x: x.to("i8").to("i1"), "convert convert"),
    "unsigned_then_wider": ("4xi8", lambda x: x.to("ui8").to("i32"), "convert convert"),
    "signed_divide": (I, lambda x: x / 256, "constant divide"),
    "double_and_halve": (I, lambda x: x * 2 / 2, "constant divide multiply"),
    "product_over": (I, lambda x, y, z: x * y / z, "divide multiply"),
    "integer_over_itself": (I, lambda x: x / x, "divide"),
    "and_one": (I, lambda x: x & 1, "and constant"),
    "float_sum_of_one": ("4x1xf32", lambda x: x.reduce([1]), "constant reduce"),
    "sum_of_one_from_ten": ("4x1xi32", lambda x: x.reduce([1], init=10), "constant reduce"),
    "dynamic_minus_itself": ("?xi32", lambda x: x - x, "subtract"),
}

FAST = {
    "add_zero": (F, lambda x: 0 + x, ""),
    "times_zero": (F, lambda x: x * 0, "constant"),
    "minus_itself": (F, lambda x: x - x, "constant"),
    "undo": (F, lambda x, y: (x + y) - x, ""),
    "regroup": (F, lambda x: 3 * x / 5 * 7, "constant multiply"),
    "over_itself": (F, lambda x: (lambda y: y / y)(x.op("exponential")), "constant"),
    "log_of_exp": (F, lambda x: x.op("exponential").op("log"), ""),
    "product_of_exps": (F, lambda x, y: x.op("exponential") * y.op("exponential"), "add exponential"),
    "inverse_root": (F, lambda x: 1 / x.op("exponential").op("sqrt"), "exponential rsqrt"),
    "square": (F, lambda x: x**2, "multiply"),
    "sigmoid": (F, lambda x: 1 / (1 + (-x).op("exponential")), "logistic"),
    "not_less": (F, lambda x, y: ~x.compare("LT", y), "compare"),
    "select_greater": (F, lambda x, y: x.compare("GT", y).select(x, y), "maximum"),
    "integers_still_wrap": (I, lambda x: x * 2 / 2, "constant divide multiply"),
    # Algebra on these constants would prove 0 = 1, and then that x + 1 is x.
    "rounded_constants": (F, lambda x: (x.like(1) + 1e30) - 1e30, "constant"),
    "zero_over_zero": (F, lambda x: (lambda y: y / y)(x.like(0)), "constant"),
    "add_one": (F, lambda x: x + 1, "add constant"),
}


@pytest.fixture(scope="module")
def left():
    return optimize_all(SIMPLIFIED | KEPT)


@pytest.fixture(scope="module")
def left_with_fast_math():
    return optimize_all(FAST, fast_math=True, tolerance=1e-5)


@pytest.mark.parametrize("name", SIMPLIFIED | KEPT)
def test_exact(left, name):
    assert left[name] == (SIMPLIFIED | KEPT)[name][2].split()


@pytest.mark.parametrize("name", FAST)
def test_fast_math(left_with_fast_math, name):
    assert left_with_fast_math[name] == FAST[name][2].split()


def test_clips_after_pooling_unless_a_window_is_all_padding():
    def program(low):
        return "64xf32", lambda x: (pooled(x.max(0), 4, low), pooled(x, 4, low))

    left = optimize_all({"moved": program(3), "kept": program(4)})
    assert [left[name].count("reduce_window") for name in ("moved", "kept")] == [1, 2]


def test_works_without_the_other_rule_files():
    assert optimize_all(SIMPLIFIED, [RULES / "scalars.egg"])["times_one"] == []
