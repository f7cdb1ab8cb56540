import numpy as np
import pytest

from eqsat_opt.backend.arrays import type_of
from eqsat_opt.ir.location import Error
from tests.backend.running import array, assert_identical, run_text


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def generic(loops, maps, inputs, outputs, body):
    """`loops` has a letter for each loop, a capital one for a reduction. The body sees %a, %b, ..."""
    operands = [*inputs, *outputs]
    types = [str(type_of(x)) for x in operands]
    names = [f"%x{position}" for position in range(len(operands))]
    results, count = ", ".join(types[len(inputs) :]), len(inputs)
    returned = ", ".join(f"%r{position}" for position in range(len(outputs)))
    indexing = ", ".join(f"affine_map<({', '.join(loops)}) -> ({map})>" for map in maps)
    iterators = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    elements = ", ".join(
        f"%{letter}: {type_of(x).element}" for letter, x in zip("abcd", operands, strict=False)
    )
    ins = f"ins({', '.join(names[:count])} : {', '.join(types[:count])})" if inputs else ""
    text = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> ({results}) {{
      {returned} = linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}
          {ins} outs({", ".join(names[count:])} : {results}) {{
      ^bb0({elements}):
        {body}
      }} -> ({results})
      return {returned} : {results}
    }}"""
    return run_text(text, *operands)


MULTIPLY_ADD = "%p = arith.mulf %a, %b : f32  %s = arith.addf %c, %p : f32  linalg.yield %s : f32"


def test_a_cycle_and_a_broadcast():
    x, y = floats(3, 3, 3), floats(3)
    body = "%s = arith.subf %a, %b : f32  linalg.yield %s : f32"
    (result,) = generic("ijk", ["j, k, i", "j", "k, j, i"], [x, y], [x], body)
    assert_identical(result, np.einsum("jki->kji", x) - y[:, None])


def test_a_reduction_rounds_in_loop_order():
    x, y, expected = floats(3, 50), floats(50, 4), floats(4, 3)
    (result,) = generic("iKj", ["i, K", "K, j", "j, i"], [x, y], [expected], MULTIPLY_ADD)
    for k in range(50):
        expected = expected + np.outer(y[k], x[:, k])
    assert_identical(result, expected)


def test_a_long_reduction_to_a_scalar():
    x = np.random.default_rng(0).integers(-(10**9), 10**9, (1000, 1000))
    body = "%m = arith.maxsi %a, %b : i64  linalg.yield %m : i64"
    assert generic("IJ", ["I, J", ""], [x], [array("i64", 0)], body) == [x.max()]


def test_a_recurrence_with_two_outputs():
    body = "%s = arith.subi %a, %b : i64  linalg.yield %s, %b : i64, i64"
    results = generic("iJ", ["i, J", "i", "i"], [array("i64", [[1, 2, 4]])], [array("i64", [0])] * 2, body)
    assert [result.tolist() for result in results] == [[3], [1]]


def test_maps_that_compute():
    x, kernel = array("f32", [1, 2, 3, 4, 5]), array("f32", [1, 10])
    (result,) = generic("iK", ["i * 2 + K", "K", "i"], [x, kernel], [array("f32", [0, 0])], MULTIPLY_ADD)
    assert result.tolist() == [21, 43]
    with pytest.raises(Error, match="an index lies outside its tensor<5xf32>"):
        generic("iK", ["i - K", "K", "i"], [x, kernel], [array("f32", [0, 0])], MULTIPLY_ADD)


def test_an_output_keeps_what_is_not_written():
    (result,) = generic(
        "i", ["i", "i, i"], [array("i8", [1, 2])], [array("i8", [[7, 7]] * 2)], "linalg.yield %a : i8"
    )
    assert result.tolist() == [[1, 7], [7, 2]]


def test_indices_and_extraction():
    body = """%i = linalg.index 0 : index  %j = linalg.index 1 : index
        %k = affine.apply affine_map<(d0)[s0] -> ((d0 - s0) mod 3)>(%i)[%j]
        %v = tensor.extract %x0[%k, %j] : tensor<3x2xi64>
        linalg.yield %v : i64"""
    (result,) = generic("ij", ["i, j"], [], [np.arange(6).reshape(3, 2)], body)
    assert result.tolist() == [[0, 5], [2, 1], [4, 3]]


def test_named_ops_on_dynamic_shapes():
    x = array("i8", [[100, 100], [1, 2], [3, 4]])
    product, flat = run_text(
        """func.func @main(%x: tensor<?x2xi8>) -> (tensor<?x?xi32>, tensor<?x1x2xi8>) {
          %c0 = arith.constant 0 : index
          %one = arith.constant 1 : i32
          %n = tensor.dim %x, %c0 : tensor<?x2xi8>
          %e = tensor.empty(%n) : tensor<2x?xi8>
          %t = linalg.transpose ins(%x : tensor<?x2xi8>) outs(%e : tensor<2x?xi8>) permutation = [1, 0]
          %square = tensor.empty(%n, %n) : tensor<?x?xi32>
          %init = linalg.fill ins(%one : i32) outs(%square : tensor<?x?xi32>) -> tensor<?x?xi32>
          %p = linalg.matmul ins(%x, %t : tensor<?x2xi8>, tensor<2x?xi8>) outs(%init : tensor<?x?xi32>)
              -> tensor<?x?xi32>
          %c = tensor.collapse_shape %t [[0, 1]] : tensor<2x?xi8> into tensor<?xi8>
          %f = tensor.expand_shape %c [[0, 1, 2]] : tensor<?xi8> into tensor<?x1x2xi8>
          return %p, %f : tensor<?x?xi32>, tensor<?x1x2xi8>
        }""",
        x,
    )
    assert_identical(product, x.astype(np.int32) @ x.T + 1)
    assert_identical(flat, x.T.reshape(3, 1, 2))


def test_outputs_indexed_by_expressions():
    add = "%s = arith.addf %a, %b : f32  linalg.yield %s : f32"
    (spread,) = generic("i", ["i", "i * 2 + 1"], [array("f32", [1, 2])], [array("f32", [5] * 5)], add)
    assert_identical(spread, array("f32", [5, 6, 5, 7, 5]))
    x, y = array("f32", [1, 2, 3]), array("f32", [10, 1])
    (convolved,) = generic("iJ", ["i", "J", "i + J"], [x, y], [array("f32", [0] * 4)], MULTIPLY_ADD)
    assert_identical(convolved, np.convolve(x, y))


@pytest.mark.parametrize(("name", "expected"), [("max", [1, 0, 0]), ("min", [1, 1, 0])])
def test_true_is_less_than_false(name, expected):
    text = f"""func.func @main(%x: T, %y: T) -> T {{
      %r = linalg.{name} ins(%x, %y : T, T) outs(%x : T) -> T
      return %r : T
    }}""".replace("T", "tensor<3xi1>")
    (result,) = run_text(text, array("i1", [1, 1, 0]), array("i1", [1, 0, 0]))
    assert_identical(result, array("i1", expected))


def test_an_unsigned_pooling_into_floats():
    text = """func.func @main(%x: tensor<1x2x1xi8>, %w: tensor<2xi8>, %y: T) -> T {
      %r = linalg.pooling_nwc_max_unsigned ins(%x, %w : tensor<1x2x1xi8>, tensor<2xi8>) outs(%y : T) -> T
      return %r : T
    }""".replace("T", "tensor<1x1x1xf32>")
    (result,) = run_text(text, array("i8", [[[-1], [3]]]), array("i8", [0, 0]), array("f32", [[[-5]]]))
    assert result.item() == 255
