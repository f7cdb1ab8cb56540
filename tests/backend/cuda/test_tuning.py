"""What makes kernels fast, as far as the simulator and the compiler can show it."""

import math
import re
from random import Random

import numpy as np
import pytest

from eqsat_opt import optimize
from eqsat_opt.backend.cuda import simulator
from eqsat_opt.backend.cuda.writing.source import device_source
from tests.backend.cuda.support import (
    Simulated,
    assert_compiles_without_spills,
    emitted,
    generic,
    programs_of,
    transpose,
)

ADD = "%s = arith.addf %a0, %a1 : f32\nlinalg.yield %s : f32"
TRANSPOSED = ((2, 256, 128), "f32", "d0, d2, d1")

TUNED = {
    "square": transpose("square", (256, 256), (1, 0), "f32"),
    "partial_tiles": transpose("partial_tiles", (2, 144, 256), (0, 2, 1), "f32"),
    "fused": generic("fused", [TRANSPOSED] * 2, [((2, 128, 256), "f32", "d0, d1, d2")], ADD),
    "bytes": transpose("bytes", (256, 256), (1, 0), "i8"),
    "halves": transpose("halves", (256, 128), (1, 0), "bf16"),
    "doubles": transpose("doubles", (64, 256), (1, 0), "f64"),
    "merged": transpose("merged", (2, 8, 16, 4, 32), (0, 3, 4, 1, 2), "f32"),
    "reversed": transpose("reversed", (64, 64, 8), (2, 1, 0), "f32"),
    "eight_columns": transpose("eight_columns", (2048, 8), (1, 0), "f32"),
    "rows_of_one_vector": transpose("rows_of_one_vector", (64, 64, 4), (1, 0, 2), "f32"),
    "long_rows": transpose("long_rows", (8, 24, 64), (1, 0, 2), "f32"),
}

HUGE = (40_000, 65_536)


@pytest.fixture(scope="module")
def simulated():
    extras = transpose("odd", (255, 257), (1, 0), "f32") + transpose("huge", HUGE, (1, 0), "i8")
    return Simulated("".join(TUNED.values()) + extras)


def assert_is_ideal(traffic):
    assert traffic.bank_conflicts == 0
    assert traffic.vector_bytes == traffic.global_bytes == 32 * traffic.sectors > 0


@pytest.mark.parametrize("name", TUNED)
def test_moves_each_byte_once_in_vectors_and_without_conflicts(simulated, name):
    (traffic,) = simulated.check(name)
    program = simulated.programs[name]
    arrays = [*program.inputs[: 2 if name == "fused" else 1], *program.results]
    assert traffic.global_bytes == sum(array.byte_count for array in arrays)
    assert_is_ideal(traffic)


def test_odd_extents_have_no_conflicts(simulated):
    (traffic,) = simulated.check("odd")
    assert traffic.shared_requests > 0 == traffic.bank_conflicts


def test_loops_that_move_together_are_merged(simulated):
    assert simulated.programs["merged"].kernels[0].nest.extents == (2, 128, 128)


def test_long_rows_need_no_shared_memory(simulated):
    assert simulated.check("long_rows")[0].shared_requests == 0


def test_indices_have_64_bits_only_beyond_2_to_the_31(simulated):
    small, huge = simulated.source.split("huge_kernel0")
    assert "long long" not in small.partition("__global__")[2]
    assert "long long" in huge

    # Only the last block runs, so only its pages come to exist.
    (kernel,) = simulated.programs["huge"].kernels
    x, y = (simulator.allocate(shape, np.dtype(np.int8)) for shape in (HUGE, HUGE[::-1]))
    x[-64:, -64:] = corner = np.random.default_rng(0).integers(-128, 128, (64, 64), np.int8)
    blocks = range(kernel.schedule.blocks)
    library = simulator.Library(device_source([simulated.programs["huge"]], list), [kernel.name])
    library.launch(kernel.name, blocks[-1:], kernel.schedule.threads, [x, y])
    np.testing.assert_array_equal(y[-64:, -64:], corner.T)


def test_the_affine_rules_simplify_the_indices():
    text = TUNED["square"] + TUNED["fused"]
    simplified, plain = optimize(text, emit="cuda").text, emitted(text, "cuda")
    assert len(re.findall(" [/%] ", simplified)) < len(re.findall(" [/%] ", plain)) * 0.7


@pytest.mark.usefixtures("needs_nvrtc")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_compiles_without_spills(simulated, architecture):
    ptx = assert_compiles_without_spills(simulated.source, architecture)
    for kernel in ptx.split(".entry ")[1:]:
        if not kernel.startswith("odd"):
            accesses = re.findall(r"(?:ld|st)\.global\S+", kernel)
            assert all(".v4." in access for access in accesses), kernel[:40]


@pytest.fixture(scope="module")
def reference(shared):
    path = shared / "reference/linalg_transpose.mlir"
    text = path.read_text()
    return optimize(text, emit="cuda")[0], programs_of(optimize(text)[0]).values()


def test_the_reference_functions_are_one_ideal_kernel_each(reference):
    source, programs = reference
    assert source.count("__global__") == len(programs) == 4
    library = simulator.Library(source, [program.kernels[0].name for program in programs])
    for program in programs:
        (launch,) = program.launches
        *inputs, result = (simulator.allocate(each.shape, np.dtype(np.float32)) for each in launch.buffers)
        assert len(inputs) == len(program.inputs) > 0
        # The last 130 blocks hold the last 128 rows of the result, with every kind of tile.
        random = np.random.default_rng(0)
        columns = [array.reshape(-1, *array.shape[-2:])[-1, :, -128:] for array in inputs]
        for column in columns:
            column[...] = random.random(column.shape, np.float32)
        schedule = launch.kernel.schedule
        blocks = range(schedule.blocks)[-130:]
        traffic = library.launch(launch.kernel.name, blocks, schedule.threads, [*inputs, result])
        assert_is_ideal(traffic)
        assert traffic.shared_requests > 0
        np.testing.assert_array_equal(result.reshape(-1, result.shape[-1])[-128:], sum(columns).T)


@pytest.mark.usefixtures("needs_nvrtc")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_reference_compiles(reference, architecture):
    ptx = assert_compiles_without_spills(reference[0], architecture)
    assert {access.split(".")[-2] for access in re.findall(r"(?:ld|st)\.global\S+", ptx)} == {"v4"}


def swept(random, extents):
    """Transposes of 1 to 2 million elements, of each rank from 2 to 6."""
    for rank in range(2, 7):
        shape, order = [], []
        while not 1e6 < math.prod(shape) < 2.2e6 or order == sorted(order):
            shape, order = random.choices(extents, k=rank), random.sample(range(rank), rank)
        yield shape, order, random.choice(("f32", "f32", "bf16", "f64", "i8"))


@pytest.fixture(scope="module")
def sweep():
    random = Random(0)
    cases = [
        *swept(random, (2, 3, 4, 8, 16, 32, 64, 96, 224, 1024, 2048)),
        *swept(random, (3, 5, 7, 15, 28, 75, 1001, 2047)),
    ]
    return cases, Simulated("".join(transpose(f"case{at}", *case) for at, case in enumerate(cases)))


@pytest.mark.parametrize("number", range(10))
def test_the_sweep_moves_little_more_than_it_must(sweep, number):
    """With odd extents, neighbouring warps share sectors, and only the cache saves fetching them twice."""
    (traffic,) = sweep[1].check(f"case{number}")
    assert 32 * traffic.missed_sectors <= 1.05 * traffic.global_bytes
    if number < 5:
        assert 32 * traffic.sectors <= 1.05 * traffic.global_bytes
        assert traffic.bank_conflicts == 0


@pytest.mark.usefixtures("needs_nvrtc")
def test_the_sweep_compiles_without_spills(sweep):
    text = "".join(transpose(f"case{at}", *case) for at, case in enumerate(sweep[0][::3]))
    source = emitted(text, "cuda")
    for architecture in ("sm_80", "sm_90"):
        assert_compiles_without_spills(source, architecture)
