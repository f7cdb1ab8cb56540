"""Each case is one function. All are optimized in one run, which also checks that they mean the same."""

from collections import Counter

import numpy as np
import pytest

from tests.fuzzing.families import LAYOUTS, random_module
from tests.meaning import RULES, op_counts, optimized, read
from tests.rules.cases import in_custom_form, module_of, ops_by_function
from tests.tensors import Dynamic, Function

LAYOUT = [RULES / "layout.egg", RULES / "transpose.egg"]
CASES = {}
EXPECTED = {}


def leaves(**counts):
    """Registers a case, with all the ops but constants that must be left of it."""

    def register(build):
        CASES[build.__name__], EXPECTED[build.__name__] = build, Counter(counts)
        return build

    return register


# ---- Reshapes and broadcasts


@leaves()
def reshapes_cancel(f):
    return f.argument(4, 6).reshape(2, 12).reshape(24).reshape(4, 6)


@leaves(reshape=1)
def units_move_as_a_reshape(f):
    return f.argument(6).reshape(2, 1, 3).transpose(1, 0, 2)


@leaves(reshape=1)
def units_are_added_by_a_reshape(f):
    return f.argument(2, 3).broadcast([0, 2], (2, 1, 3))


@leaves(transpose=1, reverse=1)
def transpose_beside_a_unit_moves_elements(f):
    return f.argument(3, 1, 3).transpose(2, 1, 0).reverse(0)


@leaves(broadcast_in_dim=1)
def growing_unit_is_no_reshape(f):
    return f.argument(1, 3).broadcast([0, 1], (4, 3))


@leaves(broadcast_in_dim=1)
def reshape_merges_new_dimensions(f):
    return f.argument(5).broadcast([2], (2, 3, 5)).reshape(6, 5)


@leaves(broadcast_in_dim=1, reshape=1)
def reshape_mixes_old_and_new_dimensions(f):
    return f.argument(5).broadcast([1], (2, 5)).reshape(10)


@leaves(broadcast_in_dim=1)
def broadcast_of_added_units(f):
    return f.argument(2, 3).reshape(2, 1, 3, 1).broadcast([0, 1, 2, 3], (2, 4, 3, 5))


@leaves(broadcast_in_dim=1)
def leading_broadcast_takes_a_transpose(f):
    return (
        (x := f.argument(2, 3))
        .emit("broadcast", [x], "broadcast_sizes = array<i64: 4>", (4, 2, 3))
        .transpose(1, 2, 0)
    )


@leaves(abs=1, clamp=1, multiply=1)
def reshapes_cancel_around_elementwise_ops(f):
    x = f.argument(4, 6).reshape(24).op("abs")
    bounds = f.argument(), f.argument()
    x = x.emit("clamp", [bounds[0], x, bounds[1]])
    return (x * f.arguments[0].constant(3, shape=(24,))).reshape(4, 6)


@leaves(subtract=1, reshape=1)
def two_reshapes_become_one(f):
    return f.argument(4, 6).reshape(24) - f.argument(4, 6).reshape(24)


@leaves(reshape=1)
def transposes_cancel_around_a_split(f):
    return f.argument(6, 6).transpose(1, 0).reshape(6, 2, 3).transpose(1, 2, 0)


@leaves(transpose=1, reshape=2)
def transposes_around_a_split_and_merge_compose(f):
    x = f.argument(12, 2).transpose(1, 0).reshape(8, 3)
    return x.transpose(1, 0).reshape(24)


@leaves(transpose=2, reshape=1)
def reshape_without_common_pieces(f):
    return f.argument(3, 2).transpose(1, 0).reshape(3, 2).transpose(1, 0)


@leaves(abs=1)
def pixel_shuffle_and_back(f):
    x = f.argument(8, 3, 3).reshape(2, 2, 2, 3, 3).transpose(0, 3, 1, 4, 2).reshape(2, 6, 6)
    x = x.op("abs").reshape(2, 3, 2, 3, 2)
    return x.transpose(0, 2, 4, 1, 3).reshape(8, 3, 3)


@leaves(reshape=1, transpose=1)
def empty_tensor(f):
    return f.argument(0, 6).reshape(3, 0, 2).transpose(2, 0, 1)


# ---- Products


@leaves(dot_general=1)
def transposed_operands_and_result(f):
    x, y = f.argument(3, 3, 3).transpose(1, 2, 0), f.argument(3, 3, 3).transpose(2, 0, 1)
    return x.dot(y, batch=([0], [0])).transpose(0, 2, 1)


@leaves(dot_general=1)
def batch_dimensions_change_places(f):
    product = f.argument(3, 3, 2, 4).dot(f.argument(3, 3, 4, 5), batch=([0, 1], [0, 1]))
    return product.transpose(1, 0, 2, 3)


@leaves(dot_general=1, transpose=1)
def batch_cannot_follow_a_free_dimension(f):
    return f.argument(3, 3, 3).dot(f.argument(3, 3, 3), batch=([0], [0])).transpose(1, 0, 2)


@leaves(dot_general=1)
def plain_dot(f):
    return (
        (x := f.argument(4, 2).transpose(1, 0))
        .emit("dot", [x, f.argument(4, 3)], shape=(2, 3))
        .transpose(1, 0)
    )


@leaves(dot_general=1)
def dynamic_extents(f):
    return f.argument(4, Dynamic(3)).transpose(1, 0).dot(f.argument(4, 5)).transpose(1, 0)


@leaves(dot_general=1)
def widening_product(f):
    return f.argument(2, 4, element="i8").dot(f.argument(4, 3, element="i8"), element="i32").transpose(1, 0)


@leaves(dot_general=2, abs=1)
def transposes_cancel_around_layers(f):
    x = f.argument(3, 3, 4).transpose(1, 0, 2).dot(f.argument(4, 5)).op("abs")
    return x.dot(f.argument(5, 2)).transpose(1, 0, 2)


@leaves(dot_general=1, add=1, broadcast_in_dim=1)
def flattened_rows(f):
    x = f.argument(2, 3, 4).reshape(6, 4).dot(f.argument(4, 5))
    return (x + f.argument(5).broadcast([1], (6, 5))).reshape(2, 3, 5)


@leaves(dot_general=1)
def weights_broadcast_over_the_batch(f):
    return f.argument(2, 3, 4).dot(f.argument(4, 5).broadcast([1, 2], (2, 4, 5)), batch=([0], [0]))


@leaves(dot_general=1, broadcast_in_dim=1)
def broadcast_along_the_sum(f):
    return f.argument(3, 4).dot(f.argument(1, 5).broadcast([0, 1], (4, 5)))


@leaves(dot_general=3, reshape=4, abs=1)
def attention(f):
    q, k, v = (f.argument(2, 3, 4).reshape(2, 3, 2, 2).transpose(0, 2, 1, 3) for _ in range(3))
    heads = ([0, 1], [0, 1])
    weights = q.dot(k.transpose(0, 1, 3, 2), batch=heads).op("abs")
    merged = weights.dot(v, batch=heads).transpose(0, 2, 1, 3).reshape(2, 3, 4)
    return merged.dot(f.argument(4, 5))


# ---- Convolutions, windows, reductions and indexing


@leaves(convolution=1, abs=1, reduce_window=1)
def channels_first_network(f):
    x, kernel = (
        f.argument(2, 4, 6, 5).transpose(0, 2, 3, 1),
        f.argument(6, 2, 2, 2).transpose(2, 3, 1, 0),
    )
    return x.convolve(kernel, groups=2).op("abs").pool([1, 1, 2, 1]).transpose(0, 3, 1, 2)


@leaves(select_and_scatter=1)
def pooling_gradient(f):
    x, source = (f.argument(3, n, n).transpose(1, 2, 0) for n in (4, 2))
    return x.unpool(source, [2, 2, 1]).transpose(2, 0, 1)


@leaves(select_and_scatter=1, transpose=3)
def ties_in_a_window_depend_on_its_order(f):
    x, source = (f.argument(n, n).transpose(1, 0) for n in (4, 2))
    return x.unpool(source, [2, 2]).transpose(1, 0)


@leaves(reduce=1)
def reduction_between_transposes(f):
    return f.argument(3, 3, 3, 3).transpose(3, 2, 0, 1).reduce([1, 3]).transpose(1, 0)


@leaves(reduce=1, transpose=1)
def body_that_does_not_commute(f):
    return f.argument(3, 3, element="i32").transpose(1, 0).reduce([0, 1], "subtract")


@leaves(reduce=1)
def reduction_of_a_flattened_tensor(f):
    return f.argument(2, 3, 4).reshape(6, 4).reduce([0])


@leaves(reduce=1, reshape=1)
def reduction_of_half_a_dimension(f):
    return f.argument(6, 4).reshape(2, 3, 4).reduce([0])


@leaves(reduce=1)
def kept_dimensions_are_summed_again(f):
    return f.argument(2, 3, 4).reduce([0, 1]).reshape(1, 1, 4).reduce([0, 1])


@leaves(reduce=2)
def initial_value_counts_twice(f):
    return f.argument(2, 1, 4).reduce([0], init=1).reduce([0], init=1)


@leaves(slice=1, pad=1, reverse=1, concatenate=1)
def transposes_cancel_around_indexing(f):
    x, y = (f.argument(3, 3, 3).transpose(1, 2, 0) for _ in range(2))
    x = x.join(y, dim=0).reverse(1)[1:6:2, :3, 1:3]
    return x.pad(1, (1, 0, 0), (0, 0, 0), (0, 2, 0)).transpose(2, 0, 1)


@pytest.fixture(scope="module")
def ops_left():
    return ops_by_function(optimized(module_of(CASES), LAYOUT))


@pytest.mark.parametrize("name", CASES)
def test_ops_left(ops_left, name):
    assert ops_left[name] == EXPECTED[name]


def test_work_is_done_before_a_broadcast():
    f = Function()
    x = f.argument(3, 4).broadcast([1, 2], (9, 3, 4))
    result = optimized(f.text("main", [x.dot(f.argument(4, 5)), x.reduce([2])]), LAYOUT)
    shapes = {op.name: op.results[0].type.shape for op in read(result).body.walk() if op.results}
    assert (shapes["stablehlo.dot_general"], shapes["stablehlo.reduce"]) == ((3, 5), (3,))


def test_precisions_follow_swapped_operands():
    f = Function()
    text = f.text(
        "main", f.argument(2, 3).dot(f.argument(3, 4), precision="HIGHEST, DEFAULT").transpose(1, 0)
    )
    assert "%v2, %v1, contracting_dims = [0] x [1], precision = [DEFAULT, HIGHEST]" in optimized(
        in_custom_form(text), LAYOUT
    )


def test_sum_of_one_negative_zero_stays():
    f = Function()
    text = f.text("main", f.argument(2).reshape(1, 2).reduce([0]))
    result = optimized(text, LAYOUT, inputs=[np.array([-0.0, 1.0], np.float32)])
    assert op_counts(result)["stablehlo.reduce"] == 1


def test_other_dialects_get_no_stablehlo_reshape():
    text = """
    func.func @main(%x: tensor<1x3xf32>) -> tensor<3x1xf32> {
      %y = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<1x3xf32>) -> tensor<3x1xf32>
      return %y : tensor<3x1xf32>
    }"""
    assert "stablehlo" not in optimized(text, LAYOUT)


@pytest.mark.parametrize("rules", [LAYOUT, None], ids=["alone", "default"])
def test_random_programs(rules):
    text = random_module(LAYOUTS, range(20) if rules else range(20, 35))
    before, after = (op_counts(program)["stablehlo.transpose"] for program in (text, optimized(text, rules)))
    assert after < before / 2
