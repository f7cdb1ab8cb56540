"""Reductions, products, indexing and the named ops give what the interpreter gives."""

import re

import numpy as np
import pytest

from tests.backend.cuda.support import Simulated, assert_compiles_without_spills, function, generic, tensor


def op(name, arguments, result, text, before=""):
    """`text` is the op up to its types. It takes all the arguments."""
    return function(
        name, arguments, [result], f"{before}\n%r0 = {text} : ({', '.join(arguments)}) -> {result}"
    )


def reduce(name, shape, dims, element="f32", combiner="add"):
    kept = [extent for dim, extent in enumerate(shape) if dim not in dims]
    text = f"stablehlo.reduce(%x0 init: %x1) applies stablehlo.{combiner} across dimensions = {dims}"
    return op(name, [tensor(shape, element), tensor((), element)], tensor(kept, element), text)


def dot(name, lhs, rhs, result, batch, summed, elements=("f32",) * 3):
    *operands, result = map(tensor, (lhs, rhs, result), elements)
    return op(
        name,
        operands,
        result,
        f"stablehlo.dot_general %x0, %x1, batching_dims = {batch}, contracting_dims = {summed}",
    )


def scatter(name, element, combined, is_unique="false"):
    scalar = tensor((), element)
    text = f""""stablehlo.scatter"(%x0, %x1, %x2) ({{ ^bb0(%old: {scalar}, %new: {scalar}):
        %c = stablehlo.{combined} : {scalar}
        stablehlo.return {"%c" if "," in combined else "%new"} : {scalar} }})
        {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = {is_unique}}}"""
    table = tensor((5, 12), element)
    return op(name, [table, tensor((40,), "i32"), tensor((40, 12), element)], table, text)


def named(name, ins, out, text):
    operands = ", ".join(f"%x{at}" for at in range(len(ins)))
    return function(
        name,
        [*ins, out],
        [out],
        "%r0 = " + text.replace("IO", f"ins({operands} : {', '.join(ins)}) outs(%x{len(ins)} : {out})"),
    )


M, V = tensor((6, 10), "f32"), tensor((6,), "f32")
GATHER = """"stablehlo.gather"(%x0, %x1) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
    start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 64>}"""
LOOP = f"""%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c6 = arith.constant 6 : index
    %r0 = scf.for %i = %c1 to %c6 step %c1 iter_args(%m = %x0) -> ({M}) {{
      %j = arith.subi %i, %c1 : index
      %row = tensor.extract_slice %m[%j, 0] [1, 5] [1, 2] : {M} to tensor<5xf32>
      %e = tensor.extract %m[%i, %c0] : {M}
      %f = tensor.extract %m[%i, %c1] : {M}
      %less = arith.cmpf olt, %e, %f : f32
      %new = scf.if %less -> tensor<5xf32> {{
        %n = arith.negf %row : tensor<5xf32>
        scf.yield %n : tensor<5xf32>
      }} else {{
        scf.yield %row : tensor<5xf32>
      }}
      %next = tensor.insert_slice %new into %m[%i, 3] [1, 5] [1, 1] : tensor<5xf32> into {M}
      scf.yield %next : {M}
    }}"""
TEXT = "".join(
    [
        reduce("rows", (40, 1024), [1]),
        reduce("short_rows", (700, 3), [1], "f64", "minimum"),
        reduce("long_rows", (3, 50_001), [1], "i32"),
        reduce("columns", (4000, 64), [0]),
        reduce("three_columns", (2, 9000, 3), [1], "i8", "maximum"),
        reduce("channels", (6, 5, 12, 12), [0, 2, 3], "bf16", "maximum"),
        reduce("everything", (300, 400), [0, 1]),
        reduce("booleans", (9, 4), [1], "i1", "and"),
        dot("two_batches", (3, 5, 2, 7), (3, 6, 2, 7), (3, 2, 5, 6), "[0, 2] x [0, 2]", "[3] x [3]"),
        dot("split_sum", (4, 5, 3), (3, 6, 4), (5, 6), "[] x []", "[0, 2] x [2, 0]", ("f64",) * 3),
        dot(
            "sum_in_the_middle",
            (3, 7, 20),
            (7, 5),
            (3, 20, 5),
            "[] x []",
            "[1] x [0]",
            ("bf16", "bf16", "f32"),
        ),
        dot("vector", (7,), (5, 7), (5,), "[] x []", "[0] x [1]", ("f16", "f32", "f32")),
        dot("integers", (9, 70), (70, 12), (9, 12), "[] x []", "[1] x [0]", ("i8", "i8", "i32")),
        dot("sum_of_nothing", (3, 0), (0, 2), (3, 2), "[] x []", "[1] x [0]"),
        op("embedding", [tensor((5, 64), "f32"), tensor((40,), "i32")], tensor((40, 64), "f32"), GATHER),
        scatter("scatter_sum", "f32", "add %old, %new"),
        scatter("scatter_bytes", "i8", "multiply %old, %new"),
        scatter("scatter_last", "f16", "abs %old"),
        op(
            "many_pieces",
            [V] * 30,
            tensor((180,), "f32"),
            f"stablehlo.concatenate {''.join(f'%x{at}, ' for at in range(30))}dim = 0",
        ),
        named("matmul", [tensor((6, 4), "f16"), tensor((4, 10), "f16")], M, f"linalg.matmul IO -> {M}"),
        named("convolution", [tensor((8, 11), "f32"), tensor((3, 2), "f32")], M, f"linalg.conv_2d IO -> {M}"),
        named("softmax", [M], M, f"linalg.softmax dimension(1) IO -> {M}"),
        named("elementwise", [M, M], M, f"linalg.max IO -> {M}"),
        named("linalg_reduce", [M], V, "linalg.reduce { arith.addf } IO dimensions = [1]"),
        generic(
            "generic_sum",
            [((6, 500), "f32", "d0, d1")],
            [((6,), "f32", "d0")],
            "%s = arith.addf %a1, %a0 : f32\nlinalg.yield %s : f32",
            "pr",
        ),
        function("loop", [M], [M], LOOP),
    ]
)


@pytest.fixture(scope="module")
def simulated():
    return Simulated(TEXT)


def check(simulated, name):
    """Indices collide, and some are out of range."""
    program, inputs = simulated.programs[name], None
    if name.startswith(("scatter", "embedding")):
        random = np.random.default_rng(0)
        inputs = [
            random.integers(-1, 7, x.shape).astype(x.type.element.replace("f", "float").replace("i", "int"))
            for x in program.inputs
        ]
    return simulated.check(name, inputs, tolerance=1e-5)


@pytest.mark.parametrize("name", re.findall(r"func @(\w+)", TEXT))
def test_agrees_with_the_interpreter(simulated, name):
    traffic = check(simulated, name)
    assert simulated.programs[name].multiplies or not any(launch.bank_conflicts for launch in traffic)


@pytest.mark.parametrize("name", ["rows", "columns", "everything", "embedding"])
def test_reads_whole_sectors_in_vectors(simulated, name):
    traffic = check(simulated, name)[0]
    assert traffic.vector_bytes >= 0.75 * traffic.global_bytes
    assert 32 * traffic.sectors <= 1.1 * traffic.vector_bytes or name == "embedding"


def test_many_blocks_share_a_long_sum(simulated):
    first, second = (launch.kernel.schedule.blocks for launch in simulated.programs["everything"].launches)
    assert first > 10 * second


@pytest.mark.parametrize("name", ["two_batches", "sum_in_the_middle", "vector", "matmul"])
def test_a_product_of_floats_goes_to_cublas(simulated, name):
    assert len(simulated.programs[name].multiplies) == 1


def test_a_loop_updates_its_state_in_place(simulated):
    (loop,) = (step for step in simulated.programs["loop"].steps if hasattr(step, "swaps"))
    assert (loop.trips, [state.shape for state, _ in loop.swaps]) == (5, [()])


@pytest.mark.usefixtures("needs_nvrtc")
def test_compiles_without_spills(simulated):
    ptx = assert_compiles_without_spills(simulated.source, "sm_90")
    assert "shfl.sync.bfly" in ptx
