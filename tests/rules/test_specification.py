"""Corners of StableHLO that random programs do not reach: disputed results, unmodelled forms and extents."""

import pytest

import eqsat_opt
from eqsat_opt.backend import entry, xla
from tests.backend.running import array, assert_identical, run_text
from tests.frontend.oracles import MARKER, as_jaxlib_prints
from tests.meaning import body_ops, function, read

COMPLEX = "tensor<complex<f32>>"
SUM = "reduce(%a init: %b) applies stablehlo.add across dimensions = [0] : (tensor<1xf32>, T) -> T"


def on_constants(type, op, a, b=None, a_type="T"):
    """`op` is a name, or else all of its text."""
    text = op if "%" in op else f"{op} %a{', %b' if b else ''} : T"
    body = f"%a = stablehlo.constant dense<{a}> : {a_type}\n"
    body += f"%b = stablehlo.constant dense<{b}> : T\n" if b else ""
    return function(f"{body}%r = stablehlo.{text}", T=type, arguments="")


DISPUTED = {
    "long_exponent": on_constants("tensor<i32>", "power", "3", "64"),
    "sum_of_one_from_ten": on_constants("tensor<f32>", SUM, "1.0", "10.0", "tensor<1xf32>"),
    "sum_of_a_negative_zero": on_constants("tensor<f32>", SUM, "-0.0", "0.0", "tensor<1xf32>"),
    "nan_without_mantissa": on_constants(
        "tensor<f32>", "reduce_precision %a, format = e5m0 : T", "0x7FC00000"
    ),
    "type_without_nan": on_constants("tensor<f4E2M1FN>", "sqrt", "-1.0"),
    "type_without_zero": on_constants("tensor<f8E8M0FNU>", "subtract", "2.0", "2.0"),
    "complex_order": on_constants(COMPLEX, "maximum", "(1.0, 1.0)", "(1.0, 2.0)"),
    "complex_branch_cut": on_constants(COMPLEX, "sqrt", "(-2.0, -0.0)"),
    "complex_power_of_zero": on_constants(COMPLEX, "power", "(0.0, 0.0)", "(1.0, 1.0)"),
    "complex_infinity": on_constants(COMPLEX, "multiply", "(0x7F800000, 0x7F800000)", "(1.0, 0.0)"),
}

# Each with the element that it folds to.
AGREED = {
    "short_exponent": (on_constants("tensor<i64>", "power", "-1", "63"), "-1"),
    "sum_of_one": (on_constants("tensor<f32>", SUM, "3.0", "0.0", "tensor<1xf32>"), "3.0"),
    "boolean_sum": (on_constants("tensor<i1>", "add", "true", "true"), "true"),
    "complex_product": (on_constants(COMPLEX, "multiply", "(0.0, 2.0)", "(3.0, 0.0)"), "(0.0"),
    "complex_function": (on_constants(COMPLEX, "sqrt", "(3.0, 4.0)"), "(2.0"),
}

KEPT = {
    "asynchronous_slice": function(
        """%f = "stablehlo.async_start"(%x) ({
           ^bb0(%y: T):
             %s = stablehlo.slice %y [0:2, 0:3] : (T) -> T
             stablehlo.return %s : T
           }) : (T) -> !stablehlo.future<T>
           %r = "stablehlo.async_done"(%f) : (!stablehlo.future<T>) -> T"""
    ),
    "scaled_product": function(
        """%r = "stablehlo.dot_general"(%x, %x, %x) <{
             block_scaling_config = #stablehlo.block_scaling_config<lhs = <scale_idx = 2>>,
             dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
           }> : (T, T, T) -> T""",
        T="tensor<2x2xf32>",
    ),
    "composite_with_region": function(
        """%r = "stablehlo.composite"(%x) <{decomposition = @main, name = "acme.loop"}> ({
           ^bb0(%y: T):
             stablehlo.return %y : T
           }) : (T) -> T"""
    ),
    "asynchronous_call": function(
        """%f = "mhlo.async_start"(%x) {called_computation = @main} : (T) -> !mhlo.async_bundle<T, T>
           %r = "mhlo.async_done"(%f) : (!mhlo.async_bundle<T, T>) -> T"""
    ),
    "branch_with_operands": function(
        """%r = "mhlo.case"(%x, %x) ({
           ^bb0(%y: T):
             "mhlo.return"(%y) : (T) -> ()
           }) : (T, T) -> T""",
        T="tensor<i32>",
    ),
    "top_k_of_both_kinds": function(
        """%u, %i = chlo.top_k(%x, k = 2, is_stable = false) : T -> (T, T)
           %v, %j = chlo.top_k(%x, k = 2) : T -> (T, T)
           %r = stablehlo.concatenate %i, %j, dim = 0 : (T, T) -> tensor<4xi32>""",
        T="tensor<2xi32>",
        results="tensor<4xi32>",
    ),
}


# Each makes the extents %e of an iota from those of the argument, %d.
EXTENTS = {
    "times_minus_one": "%n = stablehlo.multiply %d, %minus : S  %e = stablehlo.subtract %d, %n : S",
    "from_zero": "%n = stablehlo.subtract %zero, %d : S  %e = stablehlo.multiply %n, %n : S",
    "is_not_true": """%p = stablehlo.compare GT, %d, %zero : (S, S) -> tensor<1xi1>
        %true = stablehlo.constant dense<true> : tensor<1xi1>
        %q = stablehlo.compare NE, %p, %true : (tensor<1xi1>, tensor<1xi1>) -> tensor<1xi1>
        %e = stablehlo.select %q, %zero, %d : tensor<1xi1>, S""",
    "clamped": """%b = stablehlo.broadcast_in_dim %size, dims = [] : (tensor<i32>) -> S
        %e = stablehlo.clamp %b, %minus, %b : S""",
}


def with_extents(body):
    start = """%size = stablehlo.get_dimension_size %x, dim = 0 : (T) -> tensor<i32>
               %d = stablehlo.reshape %size : (tensor<i32>) -> S
               %zero = stablehlo.constant dense<0> : S
               %minus = stablehlo.constant dense<-1> : S"""
    return function(f"{start}\n{body}", T="tensor<?xf32>").replace("S", "tensor<1xi32>")


DYNAMIC = {
    name: with_extents(f"{body}\n%r = stablehlo.dynamic_iota %e, dim = 0 : (S) -> T")
    for name, body in EXTENTS.items()
}
TIMES_ONES = with_extents(
    """%one = stablehlo.constant dense<1.0> : tensor<f32>
       %ones = stablehlo.dynamic_broadcast_in_dim %one, %d, dims = [] : (tensor<f32>, S) -> T
       %r = stablehlo.multiply %ones, %x : T"""
)


@pytest.fixture(scope="module")
def results():
    cases = (
        DISPUTED | {name: text for name, (text, _) in AGREED.items()} | KEPT | DYNAMIC | {"ones": TIMES_ONES}
    )
    text = eqsat_opt.optimize(MARKER.join(cases.values()), split_input_file=True).text
    return dict(zip(cases, text.split(MARKER), strict=True))


@pytest.mark.parametrize("name", DISPUTED)
def test_a_disputed_result_is_left_to_the_target(results, name):
    assert body_ops(results[name])[-1] != "constant"


@pytest.mark.parametrize("name", AGREED)
def test_an_agreed_result_folds(results, name):
    assert body_ops(results[name]) == ["constant"]
    assert f"dense<{AGREED[name][1]}" in results[name]


@pytest.mark.parametrize("name", KEPT)
def test_what_is_not_modelled_stays(results, name):
    assert body_ops(results[name]) == body_ops(KEPT[name])


@pytest.mark.parametrize("name", DYNAMIC)
def test_xla_can_still_work_out_the_extents(results, name):
    pytest.importorskip("jax", reason="JAX is not installed")
    x, module = array("f32", [0] * 3), read(results[name])
    (result,) = xla.run(module, entry.main_function(module), [x])
    assert_identical(result, run_text(DYNAMIC[name], x)[0])


def test_a_product_with_ones_of_any_extent_goes(results):
    assert body_ops(results["ones"]) == []


def test_a_slice_of_a_scalar_is_read_as_stablehlo_prints_it():
    text = function("%r = stablehlo.dynamic_slice %x, , sizes = [] : (T) -> T", T="tensor<i32>")
    assert run_text(text, array("i32", 7)) == [7]


def test_an_asynchronous_region_stays_valid(results):
    assert as_jaxlib_prints(results["asynchronous_slice"])


def test_top_k_runs_whether_or_not_it_is_stable():
    (result,) = run_text(KEPT["top_k_of_both_kinds"], array("i32", [5, 7]))
    assert result.tolist() == [1, 0, 1, 0]


def test_a_product_of_packed_nibbles_is_opaque():
    nibbles = "#mhlo<precision PACKED_NIBBLE>"
    body = f'%r = "mhlo.dot"(%x, %x) {{precision_config = [{nibbles}, {nibbles}]}} : (T, T) -> T'
    assert not entry.main_function(read(function(body, T="tensor<2x2xi8>"))).body.operations[0].is_decoded
