"""Kernels give what the interpreter gives, whatever the shapes and the index maps."""

import math
from random import Random

import numpy as np
import pytest

from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.cuda import run
from tests.backend.cuda.support import Simulated, assert_same, function, generic, read, rules, transpose

ADD = "%s = arith.addf %a0, %a1 : f32\nlinalg.yield %s : f32"
MOVE = "linalg.yield %a0 : f32"

TRANSPOSES = {
    "cycle_of_equal_extents": ((6, 6, 6), (1, 2, 0), "i32"),
    "odd": ((131, 67), (1, 0), "f32"),
    "partial_tiles_of_vectors": ((2, 200, 136), (0, 2, 1), "bf16"),
    "to_channels_last": ((2, 3, 28, 50), (0, 2, 3, 1), "f32"),
    "to_channels_first": ((2, 30, 40, 3), (0, 3, 1, 2), "i8"),
    "short_rows_stay_whole": ((50, 70, 4), (1, 0, 2), "f16"),
    "long_rows_stay_whole": ((5, 7, 96), (1, 0, 2), "f64"),
    "booleans": ((150, 140), (1, 0), "i1"),
    "complex": ((19, 21), (1, 0), "complex<f64>"),
    "small_floats": ((40, 48), (1, 0), "f8E4M3FN"),
    "only_unit_extents_move": ((1, 4099, 1), (2, 1, 0), "i16"),
    "rank_0": ((), (), "f32"),
    "empty": ((4, 0, 3), (2, 0, 1), "f32"),
}

GENERICS = {
    "with_its_own_transpose": (
        [((72, 72), "f32", "d1, d0"), ((72, 72), "f32", "d0, d1")],
        [((72, 72), "f32", "d0, d1")],
        ADD,
    ),
    "three_layouts": (
        [((20, 18, 36), "f32", "d2, d1, d0"), ((36, 20, 18), "f32", "d0, d2, d1")],
        [((36, 18, 20), "f32", "d0, d1, d2")],
        ADD,
    ),
    "transposed_and_broadcast": (
        [((40, 36), "f32", "d2, d0"), ((5,), "f32", "d1")],
        [((36, 5, 40), "f32", "d0, d1, d2")],
        ADD,
    ),
    "outputs_in_two_layouts": (
        [((44, 68), "f32", "d0, d1")],
        [((68, 44), "f32", "d1, d0"), ((44, 68), "f16", "d0, d1")],
        "%h = arith.truncf %a0 : f32 to f16\nlinalg.yield %a0, %h : f32, f16",
    ),
    "mixed_sizes": (
        [((48, 160), "i8", "d1, d0"), ((160, 48), "f64", "d0, d1")],
        [((160, 48), "i1", "d0, d1")],
        "%d = arith.sitofp %a0 : i8 to f64\n%c = arith.cmpf olt, %d, %a1 : f64\nlinalg.yield %c : i1",
    ),
    "reads_its_output": ([((33, 40), "f32", "d1, d0")], [((40, 33), "f32", "d0, d1")], ADD),
    "misaligned_window": ([((41, 52), "f32", "d1 + 1, d0 + 3")], [((48, 40), "f32", "d0, d1")], MOVE),
    "flooring": (
        [((9, 4, 12), "f32", "(d0 - 7) floordiv 3 + 3, (d1 - d0) mod 4, (d0 + d1) ceildiv 3")],
        [((20, 13), "f32", "d0, d1")],
        MOVE,
    ),
    "loop_indices": (
        [((37, 6, 40), "i64", "d2, d1, d0"), ((1, 1), "i64", "0, 0")],
        [((40, 6, 37), "index", "d0, d1, d2")],
        """%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %x = arith.index_cast %a0 : i64 to index
        %k = affine.apply affine_map<(d0, d1)[s0] -> ((d0 - 9) floordiv 4 + d1 * 100 + s0 mod 7)>(%i, %j)[%x]
        %l = affine.min affine_map<(d0, d1) -> (d0, -d1 + 420)>(%k, %i)
        %m = affine.max affine_map<(d0) -> (d0, (-d0) ceildiv 2)>(%l)
        linalg.yield %m : index""",
    ),
    "gather": (
        [((50,), "i32", "d0"), ((8, 2), "f32", "0, 0")],
        [((50,), "f32", "d0")],
        """%seven = arith.constant 7 : i32
        %one = arith.constant 1 : index
        %low = arith.andi %a0, %seven : i32
        %row = arith.index_cast %low : i32 to index
        %e = tensor.extract %x1[%row, %one] : tensor<8x2xf32>
        linalg.yield %e : f32""",
    ),
    "diagonal_of_the_output": ([((9,), "f32", "d0")], [((9, 9), "f32", "d0, d0")], ADD, "p"),
    "reduction_of_nothing": ([((4, 0), "f32", "d0, d1")], [((4,), "f32", "d0")], ADD, "pr"),
    "matrix_product": (
        [((20, 9), "i32", "d0, d1"), ((9, 17), "i32", "d1, d2")],
        [((20, 17), "i32", "d0, d2")],
        "%p = arith.muli %a0, %a1 : i32\n%s = arith.addi %a2, %p : i32\nlinalg.yield %s : i32",
        "prp",
    ),
    "accumulators_that_swap": (
        [((3, 7, 5), "f32", "d0, d1, d2")],
        [((7,), "f32", "d1"), ((7,), "f32", "d1")],
        "%s = arith.subf %a2, %a0 : f32\nlinalg.yield %s, %a1 : f32, f32",
        "rpr",
    ),
}

# For each input shape, the index of the output that an element is added to.
SCATTERS = {"strided_output": ((9,), "d0 * 2 + 1"), "overlapping_output": ((6, 3), "d0 + d1")}

PROGRAMS = """
util.global private @table = dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi16>
util.global private @given {inlining_policy = #util.inline.never} = dense<1> : tensor<3x2xi16>

func.func private @flip(%x: tensor<2x3xi16>) -> tensor<3x2xi16> {
  %empty = tensor.empty() : tensor<3x2xi16>
  %y = linalg.transpose ins(%x : tensor<2x3xi16>) outs(%empty : tensor<3x2xi16>) permutation = [1, 0]
  return %y : tensor<3x2xi16>
}

func.func @globals_and_calls(%x: tensor<2x3xi16>) -> tensor<3x2xi16> {
  %table = util.global.load @table : tensor<2x3xi16>
  %given = util.global.load @given : tensor<3x2xi16>
  %a = call @flip(%x) : (tensor<2x3xi16>) -> tensor<3x2xi16>
  %b = call @flip(%table) : (tensor<2x3xi16>) -> tensor<3x2xi16>
  %c = arith.muli %a, %b : tensor<3x2xi16>
  %d = arith.subi %c, %given : tensor<3x2xi16>
  return %d : tensor<3x2xi16>
}

func.func @results_that_share_memory(%x: tensor<6xf32>)
    -> (tensor<6xf32>, tensor<2x3xf32>, tensor<6xf32>, tensor<6xf32>, tensor<3x2xf32>) {
  %y = stablehlo.negate %x : tensor<6xf32>
  %z = stablehlo.reshape %y : (tensor<6xf32>) -> tensor<2x3xf32>
  %w = stablehlo.reshape %x : (tensor<6xf32>) -> tensor<3x2xf32>
  return %x, %z, %y, %y, %w : tensor<6xf32>, tensor<2x3xf32>, tensor<6xf32>, tensor<6xf32>, tensor<3x2xf32>
}

func.func @fill_and_broadcast(%s: f32, %x: tensor<5xf32>, %y: tensor<7x1xf32>) -> tensor<7x5xf32> {
  %empty = tensor.empty() : tensor<7x5xf32>
  %twice = arith.addf %s, %s : f32
  %a = linalg.fill ins(%twice : f32) outs(%empty : tensor<7x5xf32>) -> tensor<7x5xf32>
  %b = linalg.broadcast ins(%x : tensor<5xf32>) outs(%empty : tensor<7x5xf32>) dimensions = [0]
  %c = tosa.sub %a, %y : (tensor<7x5xf32>, tensor<7x1xf32>) -> tensor<7x5xf32>
  %d = chlo.broadcast_multiply %x, %c : (tensor<5xf32>, tensor<7x5xf32>) -> tensor<7x5xf32>
  %e = arith.divf %d, %b : tensor<7x5xf32>
  return %e : tensor<7x5xf32>
}

func.func @hlo_layouts(%x: tensor<3x1x3xi32>, %flag: tensor<i1>) -> tensor<2x2x3xi32> {
  %a = stablehlo.broadcast_in_dim %x, dims = [1, 2, 0] : (tensor<3x1x3xi32>) -> tensor<3x3x8xi32>
  %i = stablehlo.iota dim = 2 : tensor<3x3x8xi32>
  %b = stablehlo.add %a, %i : tensor<3x3x8xi32>
  %c = stablehlo.reverse %b, dims = [0, 2] : tensor<3x3x8xi32>
  %d = stablehlo.select %flag, %c, %c : tensor<i1>, tensor<3x3x8xi32>
  %e = stablehlo.slice %d [1:3, 0:3:2, 1:8:3] : (tensor<3x3x8xi32>) -> tensor<2x2x3xi32>
  return %e : tensor<2x2x3xi32>
}

func.func @truncating_copy(%x: tensor<4xi32>) -> tensor<4xi1> {
  %empty = tensor.empty() : tensor<4xi1>
  %y = linalg.copy ins(%x : tensor<4xi32>) outs(%empty : tensor<4xi1>) -> tensor<4xi1>
  return %y : tensor<4xi1>
}

func.func @reduce(%x: tensor<4x6x5xi32>, %y: tensor<3x0xi32>) -> (tensor<6xi32>, tensor<3xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %a = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [2, 0]
      : (tensor<4x6x5xi32>, tensor<i32>) -> tensor<6xi32>
  %b = stablehlo.reduce(%y init: %zero) applies stablehlo.maximum across dimensions = [1]
      : (tensor<3x0xi32>, tensor<i32>) -> tensor<3xi32>
  return %a, %b : tensor<6xi32>, tensor<3xi32>
}
"""
PROGRAM_NAMES = (
    "globals_and_calls",
    "results_that_share_memory",
    "fill_and_broadcast",
    "hlo_layouts",
    "reduce",
)


@pytest.fixture(scope="module")
def simulated():
    functions = [transpose(name, *case) for name, case in TRANSPOSES.items()]
    functions += [generic(name, *case) for name, case in GENERICS.items()]
    for name, (shape, index) in SCATTERS.items():
        source = (shape, "f32", ", ".join(f"d{dim}" for dim in range(len(shape))))
        functions.append(generic(name, [source], [((20,), "f32", index)], ADD, "r" * len(shape)))
    return Simulated("".join(functions) + PROGRAMS)


@pytest.mark.parametrize("name", [*TRANSPOSES, *GENERICS, *PROGRAM_NAMES])
def test_agrees_with_the_interpreter(simulated, name):
    simulated.check(name)


@pytest.mark.parametrize(
    ("name", "target"), [("strided_output", lambda i: i * 2 + 1), ("overlapping_output", lambda i, j: i + j)]
)
def test_an_output_keeps_what_is_not_written_and_sums_what_is_written_twice(simulated, name, target):
    shape = SCATTERS[name][0]
    x, init = np.arange(math.prod(shape), dtype=np.float32).reshape(shape), np.full(20, 100, np.float32)
    (found,) = simulated.run(name, [x, init])
    np.add.at(init, target(*np.indices(shape)), x)
    assert_same(found, init)


def test_a_named_op_truncates_to_i1(simulated):
    (found,) = simulated.run("truncating_copy", [np.arange(4, dtype=np.int32)])
    assert found.tolist() == [False, True, False, True]


def test_one_generic_is_one_launch(simulated):
    assert len(simulated.programs["three_layouts"].launches) == 1
    assert len(simulated.programs["outputs_in_two_layouts"].launches) == 1


def random_generic(random, name):
    """A sum of operands in arbitrary layouts, some of them broadcast, into outputs in arbitrary layouts."""
    while (
        math.prod(extents := random.choices((1, 2, 3, 4, 7, 8, 16, 33, 40, 64, 136), k=random.randint(1, 6)))
        > 40_000
    ):
        pass

    def operand(may_broadcast):
        loops = random.sample(range(len(extents)), len(extents))
        loops = [loop for loop in loops if not (may_broadcast and random.random() < 0.2)]
        element = random.choice(("i8", "i16", "i32"))
        return [extents[loop] for loop in loops], element, ", ".join(f"d{loop}" for loop in loops)

    ins = [operand(True) for _ in range(random.randint(1, 3))]
    outs = [operand(False) for _ in range(random.choice((1, 1, 2)))]
    body = ["%s0 = arith.constant 1 : i64"]
    for at, (_, element, _) in enumerate(ins):
        body += [
            f"%w{at} = arith.extsi %a{at} : {element} to i64",
            f"%s{at + 1} = arith.subi %w{at}, %s{at} : i64",
        ]
    body += [f"%y{at} = arith.trunci %s{len(ins)} : i64 to {out[1]}" for at, out in enumerate(outs)]
    values, types = ", ".join(f"%y{at}" for at in range(len(outs))), ", ".join(out[1] for out in outs)
    return generic(name, ins, outs, "\n".join([*body, f"linalg.yield {values} : {types}"]))


def test_random_layouts():
    random = Random(0)
    simulated = Simulated("".join(random_generic(random, f"case{number}") for number in range(24)))
    traffic = [launch for name in simulated.programs for launch in simulated.check(name)]
    assert sum(launch.shared_requests > 0 for launch in traffic) >= 8


def test_run_specializes_dynamic_shapes_to_its_inputs():
    body = """%zero = arith.constant 0 : index
        %rows = tensor.dim %x0, %zero : tensor<?x3xf32>
        %e = tensor.empty(%rows) : tensor<3x?xf32>
        %r0 = linalg.transpose ins(%x0 : tensor<?x3xf32>) outs(%e : tensor<3x?xf32>) permutation = [1, 0]"""
    module = read(function("main", ["tensor<?x3xf32>"], ["tensor<3x?xf32>"], body))
    main, strided = entry.main_function(module), np.arange(60, dtype=np.float32).reshape(10, 6)[:, ::2]
    with rules() as given:
        (found,) = run(module, main, [strided], "cuda-sim", given)
    assert_same(found, interpreter.run(module, main, [strided])[0])
