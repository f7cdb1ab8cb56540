"""What the hunt has found, each with the right result."""

from tests.meaning import body_ops, function, optimized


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
