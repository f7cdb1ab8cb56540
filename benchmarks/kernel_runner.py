"""Checks and times the kernels in this folder. It needs CuPy and NumPy; PyTorch and JAX join in if installed.

python run.py              # on a GPU, in under 8 minutes; writes results.json
python run.py --simulate   # on the simulator of eqsat-opt, whose times say nothing about a GPU
"""

import argparse
import importlib
import importlib.util
import itertools
import json
import math
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy

OURS = "eqsat-opt"
ROTATED_BYTES = 500 << 20
"""Calls take turns on this much input, which is ten times the L2 cache of an H100."""
CALLS, ROUNDS = 20, 5
LAST_START = 360
"""After so many seconds, no further timing of a peer or of another tuning starts."""
TOLERANCES = {"float32": 1e-4, "float16": 1e-2}
"""Relative to the largest element."""
TF32_TOLERANCE = 1e-2


# The programs, for any library with NumPy's names. eqsat-opt compiles what JAX exports from them.


def permuted(xp, x, order):
    return x.permute(*order) if xp.__name__ == "torch" else x.transpose(order)


def transpose(xp, *operands, order):
    y = permuted(xp, operands[0] if len(operands) == 1 else operands[0] + operands[1], order)
    return y.contiguous() if xp.__name__ == "torch" else getattr(xp, "ascontiguousarray", xp.asarray)(y)


def softmax(xp, x):
    weights = xp.exp(x - xp.amax(x, -1)[..., None])
    return weights / weights.sum(-1)[..., None]


def layer_norm(xp, x, scale, bias):
    centred = x - x.mean(-1)[..., None]
    return centred * (1 / xp.sqrt((centred * centred).mean(-1) + 1e-5))[..., None] * scale + bias


def bias_gelu(xp, x, bias):
    x = x + bias
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def transformer_block(xp, x, scale, bias, query, key, value, out, up, up_bias, down, *, heads):
    normed, split = layer_norm(xp, x, scale, bias), (*x.shape[:2], heads, x.shape[2] // heads)
    q, k, v = [
        permuted(xp, (normed @ weights).reshape(split), (0, 2, 1, 3)) for weights in (query, key, value)
    ]
    mixed = softmax(xp, q @ permuted(xp, k, (0, 1, 3, 2)) * split[3] ** -0.5) @ v
    x = x + permuted(xp, mixed, (0, 2, 1, 3)).reshape(x.shape) @ out
    return x + bias_gelu(xp, layer_norm(xp, x, scale, bias) @ up, up_bias) @ down


def program_of(case, xp):
    return partial(globals()[case["program"]], xp, **case["options"])


class Gpu:
    rotated_bytes, rounds = ROTATED_BYTES, ROUNDS

    def __init__(self):
        os.environ["CUPY_TF32"] = "1"
        import cupy

        self.xp = cupy
        self.name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()

    def result(self, array):
        return array

    def copy(self, x):
        y = self.xp.empty_like(x)
        y.data.copy_from_device_async(x.data, x.nbytes)

    def round_seconds(self, call):
        """One call goes ahead, so that the GPU is busy when the clock starts."""
        start, end = self.xp.cuda.Event(), self.xp.cuda.Event()
        call()
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        return self.xp.cuda.get_elapsed_time(start, end) / 1000 / CALLS

    def release(self):
        self.xp.get_default_memory_pool().free_all_blocks()


class Simulator:
    rotated_bytes, rounds, xp, name = 1, 1, numpy, "the simulator"
    copy = staticmethod(numpy.copy)

    def __init__(self):
        from eqsat_opt.backend.cuda.simulator.stand_in import StandIn

        sys.modules["cupy"] = StandIn()

    def result(self, array):
        return array.get()

    def round_seconds(self, call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def release(self):
        return


class Bench:
    def __init__(self, device, cases):
        self.device, self.cases = device, cases
        self.seconds = {case["name"]: {} for case in cases}
        self.wrong, self.start = [], time.monotonic()
        size = max(max(case["moved_bytes"] // 8, *map(math.prod, case["shapes"])) for case in cases) + 64
        self.noise = device.xp.asarray(numpy.random.default_rng(0).standard_normal(size, numpy.float32))

    def inputs(self, case):
        """bf16 and i8 are only moved, so any bits will do. Weights are scaled to keep activations near 1."""
        found = []
        for at, shape in enumerate(case["shapes"]):
            x = self.noise[at : at + math.prod(shape)].reshape(shape)
            x = x / math.sqrt(shape[0]) if at and case["group"] == "model" and len(shape) == 2 else x
            found.append((x.view("uint32") >> 8 if "int" in case["dtype"] else x).astype(case["dtype"]))
        return found

    def turns(self, case):
        first = self.inputs(case)
        count = -(-self.device.rotated_bytes // sum(x.nbytes for x in first))
        return [first, *([x.copy() for x in first] for _ in range(count - 1))]

    def time(self, function, turns, round_seconds=None):
        """The first round warms up."""
        given = itertools.cycle(turns)
        measure = round_seconds or self.device.round_seconds
        rounds = [measure(lambda: function(*next(given))) for _ in range(self.device.rounds + 1)]
        return statistics.median(rounds[1:])

    def is_right(self, case, function):
        xp, inputs = self.device.xp, self.inputs(case)
        found = self.device.result(function(*inputs))
        if case["program"] == "transpose":
            return bool(xp.array_equal(found.view(case["dtype"]), program_of(case, xp)(*inputs)))
        expected = program_of(case, xp)(*(x.astype("float32") for x in inputs))
        tolerance = max(TOLERANCES[case["dtype"]], TF32_TOLERANCE * (case["group"] == "model"))
        return bool(xp.abs(found - expected).max() <= tolerance * xp.abs(expected).max())

    def has_time(self):
        return time.monotonic() - self.start < LAST_START

    def ours(self, module_name, column):
        functions = importlib.import_module(module_name).FUNCTIONS
        for case in self.cases:
            if not self.is_right(case, functions[case["function"]]):
                self.wrong.append(f"{case['name']} ({column})")
            elif column == OURS or self.has_time():
                self.seconds[case["name"]][column] = self.time(functions[case["function"]], self.turns(case))
            self.device.release()

    def copy_and_cupy(self):
        """The copy reads and writes as many bytes as the case must."""
        xp = self.device.xp
        for case in self.cases:
            row = self.seconds[case["name"]]
            row[xp.__name__] = self.time(program_of(case, xp), self.turns(case))
            if size := case["moved_bytes"] // 2:
                count = -(-self.device.rotated_bytes // size)
                turns = [[self.noise.view("uint8")[:size].copy()] for _ in range(count)]
                row["copy"] = self.time(self.device.copy, turns)
            self.device.release()

    def with_torch(self, case):
        """PyTorch's default stream is CuPy's too, so the same events time it."""
        import torch

        torch.compiler.reset()
        torch.set_float32_matmul_precision("high")
        program = program_of(case, torch)
        turns = [
            [torch.from_dlpack(x.view("int16") if x.dtype == "uint16" else x) for x in inputs]
            for inputs in self.turns(case)
        ]
        seconds = self.time(torch.compile(lambda *inputs: program(*inputs), dynamic=False), turns)
        torch.cuda.empty_cache()
        return seconds

    def with_jax(self, case):
        """JAX has streams of its own, so the host's clock times a queue of calls."""
        import jax

        def round_seconds(call):
            call().block_until_ready()
            start = time.perf_counter()
            for _ in range(4 * CALLS):
                result = call()
            result.block_until_ready()
            return (time.perf_counter() - start) / (4 * CALLS)

        jax.config.update("jax_enable_x64", case["dtype"] == "float64")
        turns = [[jax.numpy.from_dlpack(x) for x in inputs] for inputs in self.turns(case)]
        return self.time(jax.jit(program_of(case, jax.numpy)), turns, round_seconds)

    def peers(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        peers = {"torch.compile": ("torch", self.with_torch), "jax": ("jax", self.with_jax)}
        failures = dict.fromkeys(peers, 0)
        for case, (column, (package, measure)) in itertools.product(self.cases, peers.items()):
            if importlib.util.find_spec(package) and failures[column] < 3 and self.has_time():
                try:
                    self.seconds[case["name"]][column] = measure(case)
                except Exception as error:  # A peer that is broken here must not cost us the other results.
                    failures[column] += 1
                    print(f"{column} failed on {case['name']}: {error!r:.300}", file=sys.stderr)
                self.device.release()


def report(bench):
    columns = list(dict.fromkeys(column for row in bench.seconds.values() for column in row))
    peers = [column for column in columns if column != "copy" and not column.startswith(OURS)]
    print(f"Microseconds a call on {bench.device.name}:\n")
    print("| " + " | ".join(["case", *columns, "GB/s", "share of the copy", "best peer / ours"]) + " |")
    print("|" + "---|" * (len(columns) + 4))
    shares, leads = {}, []
    for case in bench.cases:
        row, rates = bench.seconds[case["name"]], ["", "", ""]
        if OURS in row:
            leads.append(min(row[peer] for peer in peers if peer in row) / row[OURS])
            rates[2] = f"{leads[-1]:.2f}"
            if "copy" in row:
                shares.setdefault(case["group"], []).append(share := row["copy"] / row[OURS])
                rates[:2] = f"{case['moved_bytes'] / row[OURS] / 1e9:.0f}", f"{share:.0%}"
        cells = [f"{row[column] * 1e6:.1f}" if column in row else "" for column in columns]
        print("| " + " | ".join([case["name"], *cells, *rates]) + " |")
    if bench.wrong:
        print("\nWrong values:", ", ".join(bench.wrong))
        return
    print(f"\nAll {len(bench.cases)} cases gave the right values.")
    print(f"Least share of the copy on the reference cases: {min(shares['reference']):.0%} (target 95%)")
    mean = statistics.geometric_mean(share for group in shares.values() for share in group)
    print(f"Geometric mean over the memory-bound cases: {mean:.0%} (target 85%)")
    print(f"Geometric mean of best peer / ours: {statistics.geometric_mean(leads):.2f} (target 1)")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--simulate", action="store_true")
    device, folder = Simulator() if parser.parse_args().simulate else Gpu(), Path(__file__).parent
    manifest = json.loads((folder / "cases.json").read_text())
    bench = Bench(device, manifest["cases"])
    try:
        bench.ours("kernels", OURS)
        bench.copy_and_cupy()
        for module_name, label in manifest["tunings"].items():
            if bench.has_time():
                bench.ours(module_name, f"{OURS} {label}")
        if isinstance(device, Gpu):
            bench.peers()
    finally:
        results = {"device": device.name, "wrong": bench.wrong, "seconds": bench.seconds}
        (folder / "results.json").write_text(json.dumps(results, indent=1))
    report(bench)
    return 1 if bench.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
