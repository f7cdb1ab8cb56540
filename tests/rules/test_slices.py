"""Slices, pads, concatenations and reverses. A case is its types, its program and the ops that are left."""

from functools import reduce

import pytest

from tests.meaning import RULES, function, optimized
from tests.rules.cases import optimize_all
from tests.tensors import array

ROW, GRID = "12xf32", "6x8xf32"


def gathered(x, index, sizes, shape):
    numbers = "offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0, 1], index_vector_dim = 0"
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {array(sizes)}"
    return x.emit("gather", [x, x.constant(index, "i32")], attributes, shape)


def with_lists(op, operands, lists, shape):
    x = operands[0]
    return x.emit(op, [*operands, *(x.constant(items, "i64") for items in lists)], shape=shape)


SIMPLIFIED = {
    "whole_slice": (GRID, lambda x: x[:, :], ""),
    "strided_slice_of_slice": (ROW, lambda x: x[1::2][1::3], "slice"),
    "long_chain_of_slices": ("60xf32", lambda x: reduce(lambda y, _: y[1:], range(50), x), "slice"),
    "equal_slices": (ROW, lambda x: (x[0:5:2], x[0:6:2]), "slice"),
    "slice_of_splat": (
        GRID,
        lambda x: x.like(2)[1:, ::2].reverse(0).pad(2, (1, 1, 1), (0, 0, 0)),
        "constant",
    ),
    "empty_slice": (GRID, lambda x: -x[2:2, :], "constant"),
    "slice_is_piece": (ROW, lambda x, y: x.join(y)[12:], ""),
    "strided_slice_in_piece": (ROW, lambda x, y: x.join(y)[14::5], "slice"),
    "slice_of_two_pieces": (ROW, lambda x, y, z: x.join(y, z)[12:], "concatenate"),
    "strided_slice_across_pieces": (
        ROW,
        lambda x, y, z: x.join(-y, -z, x)[:24:5],
        "concatenate negate slice",
    ),
    "slice_undoes_pad": (ROW, lambda x: x.pad(7, (2, 3, 2))[2:36:3], ""),
    "slice_between_elements": (ROW, lambda x: x.pad(7, (2, 3, 2))[3::3], "constant"),
    "slice_of_broadcast": ("8xf32", lambda x: x.broadcast([1], (6, 8))[1:3, :], "broadcast_in_dim"),
    "slice_of_reverse": (ROW, lambda x: x.reverse(0)[2:9:3].reverse(0), "slice"),
    "zero_pad": ("?x3xf32", lambda x: x.pad(7, (0, 0, 0), (0, 0, 0)), ""),
    "pad_that_only_crops": (ROW, lambda x: x.pad(7, (-2, -3, 0)), "slice"),
    "pad_then_crop": (ROW, lambda x: x.pad(7, (2, 3, 0)).pad(5, (-2, -3, 0)), ""),
    "pad_of_pad": (ROW, lambda x: x.pad(7, (1, 2, 1)).pad(7, (3, 0, 2)), "constant pad"),
    "pad_of_empty": ("0xf32 f32", lambda x, value: x.pad(value, (1, 2, 1)), "broadcast_in_dim"),
    "repeated_shift": (
        ROW,
        lambda x: reduce(lambda y, _: y.pad(0, (1, -1, 0)), range(6), x),
        "constant pad slice",
    ),
    "join_with_empty": (f"{ROW} 0xf32", lambda x, nothing: nothing.join(x, nothing), ""),
    "nested_joins": (ROW, lambda x, y: x.join(y).join(y.join(x)).join(x), "concatenate"),
    "split_and_join": (GRID, lambda x: x[:, :1].join(x[:, 1:5], x[:, 5:], dim=1), ""),
    "many_slices_joined": ("40xf32", lambda x: x[:1].join(*(x[i : i + 1] for i in range(1, 40))), ""),
    "some_slices_joined": (ROW, lambda x, y: y.join(x[:5], x[5:], y), "concatenate"),
    "splats_joined": (ROW, lambda x: x.join(x.like(1), x[:3].like(1)), "concatenate constant"),
    "reverse_twice": (
        GRID,
        lambda x: (x.reverse(0, 1) * 3).op("tanh").reverse(1, 0),
        "constant multiply tanh",
    ),
    "reverse_two_ways": (GRID, lambda x: x.reverse(0).reverse(1), "reverse"),
    "reverse_of_one": ("1x4xf32", lambda x: x.reverse(0), ""),
    "read_out_of_range": (GRID, lambda x: x.read([9, -1], [2, 3]), "slice"),
    "read_whole_dimension": (f"{GRID} i32", lambda x, i: x.read([1, i], [2, 8]), "slice"),
    "write_whole": (f"{GRID} {GRID} i32", lambda x, y, i: x.write(y, [i, i]), ""),
    "read_what_was_written": (f"{ROW} 3xf32 i32", lambda x, y, i: x.write(y, [i]).read([i], [3]), ""),
    "write_what_was_read": (f"{ROW} i32", lambda x, i: x.write(x.read([i], [3]), [i]), ""),
    "overwrite": (f"i32 {ROW} 3xf32", lambda i, x, y: x.write(-y, [i]).write(y, [i]), "dynamic_update_slice"),
    "slice_of_clamped_write": (f"{ROW} 3xf32", lambda x, y: x.write(y, [50])[9:], ""),
    "slice_beside_write": (f"{ROW} 3xf32", lambda x, y: x.write(y, [4])[7:], "slice"),
    "write_into_splat": (f"{ROW} 3xf32", lambda x, y: x.like(0).write(y, [4]), "constant pad"),
    "gather_one_index": (GRID, lambda x: gathered(x, [9, 2], [1, 4], [4]), "reshape slice"),
    "known_pad": (
        ROW,
        lambda x: with_lists("dynamic_pad", [x, x.scalar(0)], [[1], [2], [0]], [15]),
        "constant pad",
    ),
    "known_slice": (
        GRID,
        lambda x: with_lists("real_dynamic_slice", [x], [[0, 1], [6, 8], [1, 2]], [6, 4]),
        "slice",
    ),
    "known_reshape": (GRID, lambda x: with_lists("dynamic_reshape", [x], [[8, 6]], [8, 6]), "reshape"),
    "sum_of_nothing": ("0x3xi32 i32", lambda x, init: x.reduce([0]), "constant"),
    "iota_moved": ("8x8xi32", lambda x: x.iota(0).transpose(1, 0)[2:, :5], "iota"),
    "transposes_cancel": (
        f"{GRID} {GRID} i32",
        lambda x, y, i: (
            x.transpose(1, 0)[1:, ::2]
            .pad(0, (1, 0, 0), (0, 0, 1))
            .join(y.transpose(1, 0), dim=1)
            .reverse(0)
            .read([i, 1], [3, 9])
            .transpose(1, 0)
        ),
        "concatenate constant constant dynamic_slice pad reverse slice",
    ),
}

KEPT = {
    "crop_then_pad": (ROW, lambda x: x.pad(7, (-2, 0, 0)).pad(7, (2, 0, 0)), "constant pad slice"),
    "shift_by_pad": (ROW, lambda x: x.pad(7, (-1, 1, 0)), "constant pad"),
    "pads_of_two_values": (
        ROW,
        lambda x: x.pad(0.0, (1, 1, 0)).pad(-0.0, (1, 1, 0)),
        "constant constant pad pad",
    ),
    "slices_out_of_order": (ROW, lambda x: x[6:].join(x[:6]), "concatenate slice slice"),
    "slices_out_of_phase": (ROW, lambda x: x[0:6:2].join(x[5::2]), "concatenate slice slice"),
    "nested_reads": (
        f"{ROW} i32",
        lambda x, i, j: x.read([i], [6]).read([j], [2]),
        "dynamic_slice dynamic_slice",
    ),
    "read_less_than_written": (
        f"{ROW} 3xf32 i32",
        lambda x, y, i: x.write(y, [i]).read([i], [2]),
        "dynamic_slice dynamic_update_slice",
    ),
    "reverse_of_dynamic": ("?xf32", lambda x: x.reverse(0), "reverse"),
}


@pytest.fixture(scope="module")
def left():
    return optimize_all(SIMPLIFIED | KEPT)


@pytest.mark.parametrize("name", SIMPLIFIED | KEPT)
def test_case(left, name):
    assert left[name] == (SIMPLIFIED | KEPT)[name][2].split()


def test_works_without_the_other_rule_files():
    assert optimize_all(SIMPLIFIED, [RULES / "slices.egg"])["strided_slice_of_slice"] == ["slice"]


@pytest.mark.parametrize(("given", "stated"), [("3", "?"), ("?", "3")])
def test_zero_pad_keeps_the_type_that_its_users_expect(given, stated):
    given, stated = f"tensor<{given}xf32>", f"tensor<{stated}xf32>"
    pad = f"%r = stablehlo.pad %x, %v, low = [0], high = [0], interior = [0] : (T, tensor<f32>) -> {stated}"
    result = optimized(function(pad, T=given, arguments="%x: T, %v: tensor<f32>", results=stated))
    assert f"return %r : {stated}" in result
