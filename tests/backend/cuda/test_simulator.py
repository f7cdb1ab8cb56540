"""The simulator's detectors and counters, on kernels written to set them off."""

import numpy as np
import pytest

from eqsat_opt.backend.cuda import simulator
from eqsat_opt.ir.location import Error

HELPERS = """
#define READ(place) (ON_ACCESS(&(place), sizeof(place), false), (place))
#define WRITE(place, value) (ON_ACCESS(&(place), sizeof(place), true), (place) = (value))
#define KERNEL(name, ...) extern "C" __global__ void name(float* x) { \\
  const int thread = threadIdx.x; \\
  __shared__ __align__(16) float tile[1024]; \\
  __VA_ARGS__; \\
}
"""
FAULTY = {
    "a load out of bounds in block 0, thread 31": "READ(x[thread + 993])",
    "a store out of bounds in block 1, thread 0": "WRITE(x[-int(blockIdx.x)], 0)",
    "a misaligned access": "READ(*(uint4*)&x[thread])",
    "a race on shared memory in block 0, thread 1": "WRITE(tile[thread], 1); READ(tile[0])",
    "a race on shared memory in block 0, thread 31": """WRITE(tile[thread], 1); __syncthreads();
        READ(tile[31]); WRITE(tile[thread], 2)""",
    "nothing has written in block 1": """if (!blockIdx.x) WRITE(tile[thread], 1);
        __syncthreads(); READ(tile[0])""",
    "a barrier that some threads skip": "if (thread) __syncthreads()",
    "a shuffle that some threads skip": "if (thread) __shfl_xor_sync(~0u, 1u, 1)",
}
# Each is counted over two blocks of one warp: (bank conflicts, sectors, bytes in vectors).
COUNTED = {
    "WRITE(tile[thread], READ(x[thread]))": (0, 8, 0),
    "WRITE(tile[thread * 32], READ(x[thread * 32]))": (62, 64, 0),
    "WRITE(tile[thread * 2], READ(x[thread + 1]))": (2, 10, 0),
    "WRITE(tile[thread * 33 % 1024], READ(x[0]))": (0, 2, 0),
    "WRITE(((uint4*)tile)[thread], READ(((uint4*)x)[thread]))": (0, 32, 1024),
    "WRITE(((uint4*)tile)[thread * 2], uint4{})": (8, 0, 0),
    "WRITE(((char*)tile)[thread], 0)": (0, 0, 0),
}
EXCHANGE = (
    "WRITE(tile[thread], READ(x[thread])); __syncthreads(); WRITE(x[thread + 32], READ(tile[31 - thread]))"
)


@pytest.fixture(scope="module")
def launch():
    names = {body: f"kernel{at}" for at, body in enumerate([*FAULTY.values(), *COUNTED, EXCHANGE])}
    source = HELPERS + "\n".join(f"KERNEL({name}, {body})" for body, name in names.items())
    library = simulator.Library(source, list(names.values()))

    def launch(body):
        x = simulator.upload(np.arange(1024, dtype=np.float32))
        return library.launch(names[body], range(2), 32, [x]), x

    return launch


@pytest.mark.parametrize("message", FAULTY)
def test_a_fault_stops_the_kernel(launch, message):
    with pytest.raises(Error, match=message):
        launch(FAULTY[message])


@pytest.mark.parametrize("body", COUNTED)
def test_counts(launch, body):
    traffic, _ = launch(body)
    assert (traffic.bank_conflicts, traffic.sectors, traffic.vector_bytes) == COUNTED[body]


def test_a_sector_that_is_touched_again_does_not_miss(launch):
    traffic, _ = launch("WRITE(tile[thread * 2], READ(x[thread + 1]))")
    assert (traffic.sectors, traffic.missed_sectors) == (10, 5)


def test_threads_meet_at_a_barrier(launch):
    assert launch(EXCHANGE)[1][32:64].tolist() == list(reversed(range(32)))


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(Error, match=r"cuda-sim needs a C\+\+ compiler, but cannot run '.*absent'"):
        simulator.Library("", [])
