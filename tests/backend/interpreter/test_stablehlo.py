"""StableHLO ops and corners that JAX does not export."""

import itertools

import numpy as np
import pytest

from eqsat_opt.backend.arrays import type_of
from eqsat_opt.ir.location import Error
from tests.backend.running import INF, NAN, array, assert_gives, one_op, reducer, run_text

GENERATOR = np.random.default_rng(0)


def ints(values):
    return array("i64", values)


def test_a_product_widens_before_it_sums():
    inputs = [array("i8", [100, 100]), array("i8", [100, 100])]
    assert_gives("stablehlo.dot", inputs, array("i32", 20_000))


def test_a_boolean_product_of_integers_tells_whether_the_sum_is_zero():
    assert_gives("stablehlo.dot", [array("i8", [5, -5]), array("i8", [1, 1])], array("i1", False))


@pytest.mark.parametrize(
    ("precision", "passes", "kept"), [("bf16", 1, 0), ("tf32", 1, 2**-9), ("bf16", 3, 2**-9 + 2**-12)]
)
def test_an_algorithm_rounds_the_operands_of_a_single_pass(precision, passes, kept):
    attributes = f"""dot_dimension_numbers = #stablehlo.dot<>, algorithm = #stablehlo.dot_algorithm<
        lhs_precision_type = {precision}, rhs_precision_type = {precision}, accumulation_type = f32,
        lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {passes},
        allow_imprecise_accumulation = false>"""
    inputs = [array("f32", 1 + 2**-9 + 2**-12), array("f32", 1)]
    assert_gives("stablehlo.dot_general", inputs, array("f32", 1 + kept), attributes)


def test_the_only_nan_of_a_type_is_lowest_in_the_total_order():
    attributes = 'comparison_direction = "LT", compare_type = "TOTALORDER"'
    inputs = [array("f8E4M3FNUZ", [NAN, NAN, -1]), array("f8E4M3FNUZ", [-240, NAN, 0])]
    assert_gives("stablehlo.compare", inputs, array("i1", [True, False, True]), attributes)


def test_the_sign_of_a_complex_zero_has_no_negative_part():
    zero = array("complex<f32>", complex(-0.0, -0.0))
    (result,) = run_text(one_op("stablehlo.sign", [zero], [type_of(zero)]), zero)
    assert not any(result.tobytes())


def test_a_complex_square_does_not_overflow_in_its_real_part():
    (result,) = run_text(one_op("chlo.square", [x := array("complex<f32>", 2e19 + 2e19j)], [type_of(x)]), x)
    assert result.real == 0


def test_a_complex_fft_takes_its_length_from_the_operand():
    attributes = 'fft_type = "FFT", fft_length = array<i64: 1>'
    assert_gives("stablehlo.fft", [array("complex<f32>", [1, 0])], array("complex<f32>", [1, 1]), attributes)


def test_a_window_may_crop_more_than_there_is():
    attributes = "window_dimensions = array<i64: 1>, padding = dense<[[-3, 0]]> : tensor<1x2xi64>"
    assert_gives(
        "stablehlo.reduce_window", [ints([1, 2]), ints(0)], ints([]), attributes, reducer("add", "i64")
    )


def test_an_empty_list_of_strides_is_the_default():
    attributes = "window_dimensions = array<i64: 2>, window_strides = array<i64>"
    inputs = [ints([1, 2, 3]), ints(0)]
    assert_gives("stablehlo.reduce_window", inputs, ints([3, 5]), attributes, reducer("add", "i64"))


def test_a_broadcast_keeps_a_bounded_extent():
    operand, result = "tensor<?xi64, #stablehlo.bounds<4>>", "tensor<2x?xi64, #stablehlo.bounds<?, 4>>"
    text = f"""func.func @main(%x: {operand}) -> {result} {{
      %r = stablehlo.broadcast_in_dim %x, dims = [1] : ({operand}) -> {result}
      return %r : {result}
    }}"""
    assert run_text(text, ints([1, 2, 3]))[0].tolist() == [[1, 2, 3]] * 2


def test_a_sum_of_negative_zeros_starts_from_its_initial_value():
    for init, count in itertools.product([0.0, -0.0], [0, 3, 300]):
        inputs = [array("f32", [-0.0] * count), array("f32", init)]
        assert_gives(
            "stablehlo.reduce", inputs, inputs[1], "dimensions = array<i64: 0>", reducer("add", "f32")
        )


def test_a_reduction_promotes_to_the_type_of_its_body():
    inputs = [array("i8", [100, 100]), array("i8", 100)]
    assert_gives(
        "stablehlo.reduce", inputs, array("i32", 300), "dimensions = array<i64: 0>", reducer("add", "i32")
    )


def test_a_body_that_is_not_elementwise_runs_on_each_element():
    body = """{
    ^bb0(%a: tensor<i64>):
      %v = stablehlo.broadcast_in_dim %a, dims = [] : (tensor<i64>) -> tensor<2xi64>
      %square = stablehlo.dot %v, %v : (tensor<2xi64>, tensor<2xi64>) -> tensor<i64>
      stablehlo.return %square : tensor<i64>
    }"""
    assert_gives("stablehlo.map", [ints([1, 2, 3])], ints([2, 8, 18]), "dimensions = array<i64: 0>", body)


def test_scatter_drops_only_the_elements_that_lie_outside():
    numbers = """scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
    inputs = [ints([0, 0, 0]), ints([[2], [-1], [2**63 - 1]]), ints([[1, 2], [3, 4], [5, 6]])]
    assert_gives("stablehlo.scatter", inputs, ints([4, 0, 1]), numbers, reducer("add", "i64"))


def test_a_huge_unsigned_start_is_clamped_to_the_end():
    x, start = ints([1, 2, 3]), array("ui64", 2**64 - 1)
    assert_gives("stablehlo.dynamic_slice", [x, start], ints([3]), "slice_sizes = array<i64: 1>")
    numbers = "dimension_numbers = #stablehlo.gather<offset_dims = [0], start_index_map = [0]>"
    assert_gives("stablehlo.gather", [x, start], ints([2, 3]), f"{numbers}, slice_sizes = array<i64: 2>")


def test_pad_agrees_with_its_definition():
    x = ints([1, 2, 3])
    for low, high, interior in itertools.product(range(-7, 4), range(-7, 4), range(3)):
        placed = {low + at * (interior + 1): value for at, value in enumerate(x)}
        if (size := low + high + 3 + 2 * interior) >= 0:
            inputs = [x, ints(9), ints([low]), ints([high]), ints([interior])]
            assert_gives("stablehlo.dynamic_pad", inputs, ints([placed.get(at, 9) for at in range(size)]))


@pytest.mark.parametrize("count", [0, 1, 2, 5, 16, 17, 100])
def test_sort(count):
    comparator = """{
    ^bb0(%a: tensor<i64>, %b: tensor<i64>):
      %c = stablehlo.compare GE, %a, %b : (tensor<i64>, tensor<i64>) -> tensor<i1>
      stablehlo.return %c : tensor<i1>
    }"""
    x = GENERATOR.integers(0, 50, (3, count))
    assert_gives("stablehlo.sort", [x], np.sort(x)[:, ::-1], "", comparator)


def test_a_reversed_convolution_window():
    attributes = """dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>,
        window_reversal = array<i1: true>, feature_group_count = 1, batch_group_count = 1"""
    assert_gives(
        "stablehlo.convolution", [ints([[[1, 2, 3]]]), ints([[[1, 10]]])], ints([[[12, 23]]]), attributes
    )


def test_torch_index_select():
    x, index = np.arange(24).reshape(2, 3, 4), ints([[3, 0], [1, 1]])
    expected = np.stack([x[batch][:, index[batch]] for batch in range(2)])
    assert_gives("stablehlo.torch_index_select", [x, index], expected, "dim = 2, batch_dims = 1")


@pytest.mark.parametrize("transpose", ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])
@pytest.mark.parametrize(("left", "lower", "unit"), list(itertools.product([True, False], repeat=3)))
def test_triangular_solve(left, lower, unit, transpose):
    a, b = GENERATOR.standard_normal((2, 2, 4, 4, 2)).view(np.complex128)[..., 0]
    flags = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
    attributes = f"{flags}, transpose_a = #stablehlo<transpose {transpose}>"
    (x,) = run_text(one_op("stablehlo.triangular_solve", [a, b], [type_of(b)], attributes), a, b)
    matrix = np.tril(a) if lower else np.triu(a)
    matrix = np.where(np.eye(4) * unit, 1, matrix)
    matrix = {"NO_TRANSPOSE": matrix, "TRANSPOSE": matrix.mT, "ADJOINT": matrix.mT.conj()}[transpose]
    np.testing.assert_allclose(matrix @ x if left else x @ matrix, b)


def test_cholesky_reads_one_triangle():
    x = array("f32", [[[4, 2], [99, 10]], [[-1, 0], [0, 1]]])
    expected = array("f32", [[[2, 1], [0, 3]], [[NAN, NAN], [0, NAN]]])
    assert_gives("stablehlo.cholesky", [x], expected, "lower = false")


def test_the_gradient_of_batch_norm_is_its_derivative():
    (x, gradient, step), scale = GENERATOR.standard_normal((3, 5, 2)), GENERATOR.standard_normal(2)
    types, attributes = [type_of(x), *[type_of(scale)] * 2], "epsilon = 0.5 : f32, feature_index = 1"

    def apply(name, *inputs):
        return run_text(one_op(f"stablehlo.batch_norm_{name}", inputs, types, attributes), *inputs)

    output, mean, variance = apply("training", x, scale, scale)
    np.testing.assert_allclose(output, (x - x.mean(0)) / np.sqrt(x.var(0) + 0.5) * scale + scale)
    change = apply("training", x + 1e-7 * step, scale, scale)[0] - output
    derivative = apply("grad", x, scale, mean, variance, gradient)[0]
    assert (derivative * step).sum() == pytest.approx((change * gradient).sum() / 1e-7, rel=1e-4)


def test_uniform_random_numbers_stay_below_the_bound():
    inputs = [array("bf16", 1), array("bf16", 2), ints([2000])]
    text = one_op(
        "stablehlo.rng",
        inputs,
        ["tensor<2000xbf16>"],
        "rng_distribution = #stablehlo<rng_distribution UNIFORM>",
    )
    (x,) = run_text(text, *inputs)
    assert (x.min(), x.max()) == (1, 2 - 2**-7)


def test_tuples_are_flattened_and_tokens_left_out():
    results = run_text(
        """func.func @main(%x: tensor<i64>) -> (tuple<tensor<i64>, !stablehlo.token>, tensor<i64>) {
          %token = stablehlo.after_all : !stablehlo.token
          %t = stablehlo.tuple %x, %token : tuple<tensor<i64>, !stablehlo.token>
          %y = stablehlo.get_tuple_element %t[0] : (tuple<tensor<i64>, !stablehlo.token>) -> tensor<i64>
          return %t, %y : tuple<tensor<i64>, !stablehlo.token>, tensor<i64>
        }""",
        ints(4),
    )
    assert results == [4, 4]


ULP = 2.0**-23
PAIR = "(tensor<f32>, tensor<f32>) -> ()"


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ("check.expect_eq %a, %b : tensor<f32>", (NAN, NAN), (1, 1 + ULP)),
        ("check.expect_eq_const %a, dense<2.0> : tensor<f32>", (2, 0), (NAN, 0)),
        ("check.expect_almost_eq %a, %b : tensor<f32>", (1, 1.00005), (1, 1.0002)),
        ("check.expect_almost_eq %a, %b, tolerance = 0.5 : tensor<f32>", (INF, INF), (INF, 3e38)),
        (
            "check.expect_close %a, %b, max_ulp_difference = 2 : tensor<f32>, tensor<f32>",
            (-1e-45, 1e-45),
            (-1, 1),
        ),
        (f"stablehlo.custom_call @check.expect_close(%a, %b) : {PAIR}", (1, 1 + 3 * ULP), (1, 1 + 4 * ULP)),
        (f"stablehlo.custom_call @check.expect_eq(%a, %b) : {PAIR}", (0.0, -0.0), (0, 1e-45)),
    ],
)
def test_check(check, passing, failing):
    text = f"func.func @main(%a: tensor<f32>, %b: tensor<f32>) {{\n{check}\nreturn }}"
    assert run_text(text, *array("f32", passing)) == []
    with pytest.raises(Error, match=r"input.mlir:2:1: error: check\.\w+ failed"):
        run_text(text, *array("f32", failing))


@pytest.mark.parametrize(("length", "expected"), [(3, [[-4, -3, -2], [1, 0, -5]]), (0, [[], []])])
def test_a_reversed_scan_in_generic_form(length, expected):
    x, init = ints([[-7, -5, -2], [1, -5, -4]])[:, :length], ints([0, 1])
    body = """{
    ^bb0(%slice: tensor<2xi64>, %carry: tensor<2xi64>):
      %next = stablehlo.subtract %slice, %carry : tensor<2xi64>
      stablehlo.return %next, %next : tensor<2xi64>, tensor<2xi64>
    }"""
    attributes = "dimension = 1 : i64, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>"
    text = one_op("chlo.scan", [x, init], [type_of(x), type_of(init)], attributes, body)
    output, carry = run_text(text, x, init)
    assert output.tolist() == expected
    assert carry.tolist() == ([-4, 1] if length else [0, 1])
