import pytest

from tests.meaning import RULES, body_ops, function, optimized

FOLD = [RULES / "fold.egg"]


def constant(name, literal, type="T"):
    return f"%{name} = stablehlo.constant dense<{literal}> : {type}\n"


@pytest.mark.parametrize(
    ("type", "left", "op", "right", "expected"),
    [
        ("tensor<i8>", "100", "add", "100", "-56"),
        ("tensor<ui8>", "200", "divide", "3", "66"),
        ("tensor<2xi32>", "[-7, 7]", "remainder", "2", "[-1, 1]"),
        ("tensor<f32>", "16777216.0", "add", "1.0", "16777216.0"),
        ("tensor<f32>", "0.0", "multiply", "-3.0", "-0.000000e+00"),
        ("tensor<f16>", "1.0", "divide", "0.0", "0x7C00"),
        ("tensor<300x300xf32>", "1.5", "maximum", "2.5", "2.5"),
    ],
)
def test_elementwise_ops_fold_in_their_own_type(type, left, op, right, expected):
    body = constant("a", left) + constant("b", right) + f"%r = stablehlo.{op} %a, %b : T"
    result = optimized(function(body, T=type), FOLD)
    assert body_ops(result) == ["constant"]
    assert f"dense<{expected}>" in result


def test_a_chain_of_ops_folds():
    body = constant("a", "[[1, 2, 3], [4, 5, 6]]") + constant("zero", "0", "tensor<i32>")
    body += """%b = stablehlo.transpose %a, dims = [1, 0] : (T) -> tensor<3x2xi32>
               %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (T, tensor<3x2xi32>) -> tensor<2x2xi32>
               %d = stablehlo.concatenate %c, %c, dim = 0 : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<4x2xi32>
               %r = stablehlo.reduce(%d init: %zero) applies stablehlo.add across dimensions = [0]
                 : (tensor<4x2xi32>, tensor<i32>) -> tensor<2xi32>"""
    result = optimized(function(body, T="tensor<2x3xi32>", results="tensor<2xi32>"), FOLD)
    assert body_ops(result) == ["constant"]
    assert "dense<[92, 218]>" in result


def test_a_large_result_is_not_written_out():
    body = constant("a", "[1.0, 2.0]", "tensor<2xf32>")
    body += "%r = stablehlo.broadcast_in_dim %a, dims = [0] : (tensor<2xf32>) -> T"
    assert body_ops(optimized(function(body, T="tensor<2x4096xf32>"), FOLD)) == [
        "constant",
        "broadcast_in_dim",
    ]


def test_true_converts_to_one():
    body = constant("a", "true", "tensor<i1>") + "%r = stablehlo.convert %a : (tensor<i1>) -> T"
    assert "dense<1>" in optimized(function(body, T="tensor<i32>"), FOLD)


def test_scalars_fold():
    body = "%a = arith.constant -1 : T\n%b = arith.constant 256 : T\n%r = arith.divsi %a, %b : T"
    assert "arith.constant 0 : i32" in optimized(function(body, T="i32"), FOLD)


def test_an_integer_division_by_zero_stays():
    body = "%a = arith.constant dense<1> : T\n%b = arith.constant dense<0> : T\n%r = arith.remui %a, %b : T"
    assert "remui" in body_ops(optimized(function(body, T="tensor<2xi32>"), FOLD))
