"""What the hunt has found, each with the right result."""

import numpy as np
import pytest

import eqsat_opt
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.statistics import Statistics
from tests.frontend.oracles import as_jaxlib_prints
from tests.meaning import RULES, assert_same_meaning, body_ops, function, optimized, read


def test_a_block_uses_what_replaced_a_value_of_another_block():
    text = function(
        """%zero = arith.constant 0 : T
        %same = arith.addi %x, %zero : T
        cf.br ^next
        ^next:
        %sum = arith.addi %same, %y : T
        %less = arith.subi %sum, %y : T
        %r = arith.muli %less, %y : T""",
        T="i32",
        arguments="%x: T, %y: T",
    )
    assert body_ops(optimized(text)) == ["br", "muli"]


def test_two_products_of_a_chain_turn_out_equal():
    dims = "batching_dims = [0] x [0], contracting_dims = [3] x [2] : (T, tensor<2x3x6xi32>) -> tensor<2x3x2x3xi32>"
    text = function(
        f"""%product = stablehlo.dot_general %x, %y, {dims}
        %zero = stablehlo.constant dense<0> : T
        %nothing = stablehlo.dot_general %zero, %y, {dims}
        %r = stablehlo.subtract %product, %nothing : tensor<2x3x2x3xi32>""",
        T="tensor<2x3x2x6xi32>",
        arguments="%x: T, %y: tensor<2x3x6xi32>",
        results="tensor<2x3x2x3xi32>",
    )
    assert body_ops(optimized(text)) == ["dot_general"]


@pytest.mark.parametrize(
    ("there", "back", "left"),
    [
        (
            "broadcast_in_dim %$, dims = [1]",
            "add %sum, %sum : T",
            ["broadcast_add", "add", "broadcast_in_dim"],
        ),
        ("reshape %$", "reshape %sum : (T) -> tensor<6xf32>", ["broadcast_add"]),
    ],
)
def test_an_op_that_lists_its_dimensions_drops_them_at_another_rank(there, back, left):
    small, large = "tensor<6xf32>", "tensor<2x3xf32>" if "reshape" in there else "tensor<4x6xf32>"
    text = function(
        f"""%a = stablehlo.{there.replace("$", "x")} : ({small}) -> T
        %b = stablehlo.{there.replace("$", "y")} : ({small}) -> T
        %sum = chlo.broadcast_add %a, %b {{broadcast_dimensions = array<i64: 0, 1>}} : (T, T) -> T
        %r = stablehlo.{back}""",
        T=large,
        arguments=f"%x: {small}, %y: {small}",
        results=small if "reshape" in there else large,
    )
    result = optimized(text)
    assert body_ops(result) == left
    assert "broadcast_dimensions" not in result


def test_no_op_of_stablehlo_moves_onto_indices():
    text = function(
        """%numbers = arith.index_cast %x : tensor<6xindex> to T
        %part = stablehlo.slice %numbers [0:2] : (T) -> tensor<2xi32>
        %back = stablehlo.reverse %y, dims = [0] : tensor<6xi64>
        %indices = arith.index_cast %back : tensor<6xi64> to tensor<6xindex>
        %narrow = arith.index_cast %indices : tensor<6xindex> to T
        %forth = stablehlo.reverse %narrow, dims = [0] : T
        return %part, %indices, %forth : tensor<2xi32>, tensor<6xindex>, T""",
        T="tensor<6xi32>",
        arguments="%x: tensor<6xindex>, %y: tensor<6xi64>",
        results="tensor<2xi32>, tensor<6xindex>, T",
    )
    assert as_jaxlib_prints(optimized(text))


def test_a_round_that_starts_past_the_time_limit_stops_at_once():
    module, statistics = read(function("%r = arith.addi %x, %x : T", T="i32")), Statistics()
    statistics.phases["saturate"] = 2 * Limits.time_limit
    with Supervisor() as supervisor:
        assert not Engine(supervisor, load_program([]), statistics=statistics).optimize([module])
    assert statistics.stop_reason == "time-limit"


def test_a_select_has_an_arm_that_another_block_replaced():
    text = function(
        """%same = arith.select %c, %x, %x : T
        cf.br ^next
        ^next:
        %zero = arith.constant 0 : T
        %quotient = arith.divsi %x, %same : T
        %r = arith.select %c, %same, %quotient : T""",
        T="i32",
        arguments="%x: T, %c: i1",
    )
    assert body_ops(optimized(text)) == ["br", "divsi", "select"]


@pytest.mark.parametrize(
    "body",
    [
        """%y = stablehlo.reshape %x : (T) -> tensor<1x3x2x1xf32>
        %r = stablehlo.transpose %y, dims = [1, 2, 0, 3] : (tensor<1x3x2x1xf32>) -> tensor<3x2x1x1xf32>""",
        """%y = stablehlo.reverse %x, dims = [0] : T
        %t = stablehlo.transpose %y, dims = [1, 0] : (T) -> tensor<3x2xf32>
        %r = stablehlo.reshape %t : (tensor<3x2xf32>) -> tensor<3x2x1x1xf32>""",
    ],
    ids=["reshape", "reverse"],
)
def test_layouts_settle_without_the_rules_for_transposes(body):
    text = function(body, T="tensor<2x3xf32>", results="tensor<3x2x1x1xf32>")
    result, statistics = eqsat_opt.optimize(text, RULES / "layout.egg", iterations=40)
    assert statistics.stop_reason == "saturated"
    assert_same_meaning(text, result)


def test_a_slice_of_a_whole_product_is_not_sliced_again():
    text = function(
        """%product = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : (T, T) -> T
        %r = stablehlo.slice %product [0:0, 0:0] : (T) -> T""",
        T="tensor<0x0xf32>",
    )
    result, statistics = eqsat_opt.optimize(text, iterations=40)
    assert statistics.stop_reason == "saturated"
    assert_same_meaning(text, result)


def test_an_index_of_a_loop_that_is_not_there_is_refused():
    text = function(
        """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : T) {
        ^bb0(%old: index):
          %i = linalg.index 1 : index
          linalg.yield %i : index
        } -> T""",
        T="tensor<2xindex>",
    )
    with pytest.raises(eqsat_opt.Error, match="has 1 loops, but its body takes the index of loop 1"):
        eqsat_opt.optimize(text)


@pytest.mark.parametrize("frequencies", [0, 1])
def test_an_empty_signal_may_have_one_frequency(frequencies):
    text = function(
        "%r = stablehlo.fft %x, type = IRFFT, length = [0] : (T) -> tensor<3x0xf32>",
        T=f"tensor<3x{frequencies}xcomplex<f32>>",
        results="tensor<3x0xf32>",
    )
    assert as_jaxlib_prints(optimized(text))


def test_the_mean_of_integers_that_add_up_to_the_lowest():
    text = function(
        """%axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
        %r = "tf.Mean"(%x, %axis) : (T, tensor<i32>) -> tensor<i64>""",
        T="tensor<3xi64>",
        results="tensor<i64>",
    )
    module = read(text)
    (mean,) = interpreter.run(module, entry.main_function(module), [np.array([-(2**63), 0, 0])])
    assert mean == -(2**63 // 3)


def test_a_new_constant_is_spelled_as_the_one_outside_its_block():
    text = function(
        """%one = "tosa.const"() <{value = dense<1.0> : T}> : () -> T
        cf.br ^next
        ^next:
        %r = tosa.add %one, %one : (T, T) -> T""",
        T="tensor<2xf32>",
    )
    assert "<{value = dense<2.0" in optimized(text)


def test_a_generic_whose_extents_clash_is_blamed_and_not_a_rule():
    text = function(
        """%e = tensor.empty() : tensor<3xf32>
        %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
            iterator_types = ["parallel"]} ins(%x : T) outs(%e : tensor<3xf32>) {
        ^bb0(%in: f32, %old: f32):
          linalg.yield %in : f32
        } -> tensor<3xf32>""",
        T="tensor<2xf32>",
        results="tensor<3xf32>",
    )
    with pytest.raises(eqsat_opt.Error, match="give d0 the extents 2 and 3"):
        eqsat_opt.optimize(text)


def test_a_product_of_a_reshaped_constant_gains_no_dimensions():
    text = function(
        """%one = stablehlo.constant dense<false> : tensor<1x1xi1>
        %a = stablehlo.reshape %one : (tensor<1x1xi1>) -> T
        %r = stablehlo.dot_general %a, %a, contracting_dims = [] x [] : (T, T) -> T""",
        T="tensor<i1>",
    )
    result, statistics = eqsat_opt.optimize(text, iterations=12)
    assert statistics.stop_reason == "saturated"
    assert body_ops(result) == ["constant"]
