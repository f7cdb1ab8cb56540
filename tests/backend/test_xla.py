import pytest

from eqsat_opt.backend import entry, xla
from eqsat_opt.ir.location import Error
from tests.backend.running import array, assert_identical, one_op, read

pytest.importorskip("jax", reason="JAX is not installed")

CHECKED = """
func.func @unrelated() { "acme.op"() : () -> ()  return }
func.func private @twice(%x: tensor<2xi64>) -> tensor<2xi64> {
  %0 = stablehlo.add %x, %x : tensor<2xi64>
  return %0 : tensor<2xi64>
}
func.func @f(%x: tensor<2xi64>) -> tensor<2xi64> {
  %0 = call @twice(%x) : (tensor<2xi64>) -> tensor<2xi64>
  check.expect_eq_const %x, dense<[1, 1099511627776]> : tensor<2xi64>
  return %0 : tensor<2xi64>
}"""


def run(text, name, *inputs):
    module = read(text)
    return xla.run(module, entry.functions(module)[name], inputs)


def test_any_function_runs_with_its_callees_and_all_64_bits():
    (result,) = run(CHECKED, "f", array("i64", [1, 2**40]))
    assert_identical(result, array("i64", [2, 2**41]))


def test_a_failed_check_is_an_error():
    with pytest.raises(Error, match=r"input.mlir:9:3: error: check.expect_eq_const failed"):
        run(CHECKED, "f", array("i64", [1, 2]))


def test_dynamic_mhlo_is_refused_with_the_remedy():
    text = "func.func @f(%x: T) -> T { %r = mhlo.abs %x : T  return %r : T }".replace("T", "tensor<?xf32>")
    with pytest.raises(Error, match="--legalize-to=stablehlo"):
        run(text, "f", array("f32", [1]))


def test_a_refusal_is_located():
    with pytest.raises(
        Error, match=r"input.mlir:2:1: error: XLA cannot compile @unrelated: .*unregistered dialect"
    ):
        run(CHECKED, "unrelated")


def test_a_type_that_would_crash_xla_is_refused():
    x = array("f6E2M3FN", [1])
    with pytest.raises(Error, match="6 bits"):
        run(one_op("stablehlo.negate", [x], ["tensor<1xf6E2M3FN>"]), "main", x)
