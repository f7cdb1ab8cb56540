"""Corners of MLIR's own dialects that random programs do not reach."""

import numpy as np
import pytest

import eqsat_opt
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.interpreter.checks import FailedCheck
from eqsat_opt.backend.validation import compare
from tests.meaning import op_counts, optimized, read

GUARDED_CASTS = """
func.func @never_taken(%t: tensor<4xf32>) -> index {
  %c0 = arith.constant 0 : index
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  %never = arith.cmpf false, %x, %x : f32
  %r = scf.if %never -> index {
    %loose = tensor.cast %t : tensor<4xf32> to tensor<?xf32>
    %wrong = tensor.cast %loose : tensor<?xf32> to tensor<8xf32>
    %n = tensor.dim %wrong, %c0 : tensor<8xf32>
    scf.yield %n : index
  } else {
    scf.yield %c0 : index
  }
  return %r : index
}
func.func @bystander() -> (index, index) {
  %four = arith.constant 4 : index
  %eight = arith.constant 8 : index
  return %four, %eight : index, index
}"""

ASSERTED_CAST = """
func.func @main(%t: tensor<?xf32>) -> (index, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %n = tensor.dim %t, %c0 : tensor<?xf32>
  %fits = arith.cmpi eq, %n, %c8 : index
  cf.assert %fits, "not 8"
  %tight = tensor.cast %t : tensor<?xf32> to tensor<8xf32>
  %m = tensor.dim %tight, %c0 : tensor<8xf32>
  %back = tensor.cast %tight : tensor<8xf32> to tensor<?xf32>
  return %m, %back : index, tensor<?xf32>
}"""


def test_a_wrong_cast_that_never_runs_equates_no_constants():
    optimized(GUARDED_CASTS)


def test_a_cast_does_not_decide_the_assertion_that_guards_it():
    result = optimized(ASSERTED_CAST, inputs=[np.zeros(8)])
    assert op_counts(result)["tensor.cast"] == 0
    module = read(result)
    with pytest.raises(FailedCheck):
        interpreter.run(module, entry.main_function(module), [np.zeros(3, np.float32)])


def test_a_rounding_to_a_bare_exponent_is_left_to_the_target():
    text = """func.func @main() -> f8E8M0FNU {
      %three = arith.constant 3.0 : f32
      %r = arith.truncf %three : f32 to f8E8M0FNU
      return %r : f8E8M0FNU
    }"""
    assert "arith.truncf" in eqsat_opt.optimize(text)[0]


def test_a_declaration_in_the_generic_form_is_no_function_to_validate():
    module = read(
        """"func.func"() <{function_type = (i32) -> i32, sym_name = "f", sym_visibility = "private"}> ({
        }) : () -> ()"""
    )
    assert not compare(module, module).differences
