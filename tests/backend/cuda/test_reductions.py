"""Reductions that share a kernel."""

import math
import re

import numpy as np
import pytest

from tests.backend.cuda.support import Simulated, function, tensor


def centred(name, times, element, shape):
    """Subtracts the sum of each column of bytes again and again, so that each pass has a wide total."""
    small, wide, row = tensor(shape, "i8"), tensor(shape, element), tensor(shape[1:], element)
    lines = [f"%zero = stablehlo.constant dense<0> : tensor<{element}>"]
    lines.append(f"%v0 = stablehlo.convert %x0 : ({small}) -> {wide}")
    for at in range(times):
        lines.append(f"""
        %t{at} = stablehlo.reduce(%v{at} init: %zero) applies stablehlo.add across dimensions = [0] : ({wide}, tensor<{element}>) -> {row}
        %b{at} = stablehlo.broadcast_in_dim %t{at}, dims = [1] : ({row}) -> {wide}
        %v{at + 1} = stablehlo.subtract %v{at}, %b{at} : {wide}""")
    lines.append(f"%r0 = stablehlo.convert %v{times} : ({wide}) -> {small}")
    return function(name, [small], [small], "\n".join(lines))


SUM_AND_ARGMAX = function(
    "sum_and_argmax",
    ["tensor<2x64x64xf32>"],
    ["tensor<2xf32>", "tensor<2xi32>"],
    """%t = stablehlo.transpose %x0, dims = [0, 2, 1] : (tensor<2x64x64xf32>) -> tensor<2x64x64xf32>
    %x = stablehlo.reshape %t : (tensor<2x64x64xf32>) -> tensor<2x4096xf32>
    %zero = stablehlo.constant dense<0.0> : F
    %lowest = stablehlo.constant dense<0xFF800000> : F
    %first = stablehlo.constant dense<0> : I
    %r0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x4096xf32>, F) -> tensor<2xf32>
    %places = stablehlo.iota dim = 1 : tensor<2x4096xi32>
    %best, %r1 = "stablehlo.reduce"(%x, %places, %lowest, %first) ({
    ^bb0(%a: F, %i: I, %b: F, %j: I):
      %greater = stablehlo.compare GE, %a, %b : (F, F) -> tensor<i1>
      %nan = stablehlo.compare NE, %a, %a : (F, F) -> tensor<i1>
      %stays = stablehlo.or %greater, %nan : tensor<i1>
      %c = stablehlo.select %stays, %a, %b : tensor<i1>, F
      %k = stablehlo.select %stays, %i, %j : tensor<i1>, I
      stablehlo.return %c, %k : F, I
    }) {dimensions = array<i64: 1>} : (tensor<2x4096xf32>, tensor<2x4096xi32>, F, I) -> (tensor<2xf32>, tensor<2xi32>)""",
)
SUM_AND_ARGMAX = re.sub(r"\bI\b", "tensor<i32>", re.sub(r"\bF\b", "tensor<f32>", SUM_AND_ARGMAX))


@pytest.fixture(scope="module")
def simulated():
    return Simulated(centred("centred", 4, "i64", (64, 512)) + SUM_AND_ARGMAX)


def test_the_totals_of_many_passes_fit_in_shared_memory(simulated):
    assert len(simulated.check("centred")) == 1
    lengths = re.findall(r"__shared__ u64 \w+\[(\d+)\]", simulated.source)
    assert 0 < 8 * sum(map(int, lengths)) <= 48 * 1024


@pytest.mark.parametrize("tie", [1.0, math.nan])
def test_an_argmax_beside_a_sum_takes_the_first_of_equals(simulated, tie):
    x = np.where(np.arange(8192) % 4096 < 50, 0, tie).astype(np.float32).reshape(2, 64, 64).mT
    assert simulated.run("sum_and_argmax", [x])[1].tolist() == [50, 50]
    assert len(simulated.programs["sum_and_argmax"].launches) == 1
