"""Time and memory of `eqsat-opt` from start to exit: beside XLA's compile time, and as inputs grow.

python -m benchmarks.scale [../shared/models/transformer_train.mlir]
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from jax.extend import backend

from benchmarks import scale_inputs
from benchmarks.measuring import installed, parser_with, print_header, print_row

_MEGABYTE = 1e6
_TURNS = 5


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command and its worker together, sampled every 20 ms."""
    stop_reason: str


def measured(*arguments: str | Path) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "statistics.json")
        command = [installed("eqsat-opt"), *arguments, f"--stats-json={report}"]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        return Run(seconds, peak / _MEGABYTE, json.loads(report.read_text())["stop_reason"])


def show(name: str, run: Run, remark: str = "") -> Run:
    print_row([name, f"{run.seconds:.1f}", f"{run.megabytes:.0f}", remark or run.stop_reason])
    return run


def xla_seconds(text: str) -> float:
    client = backend.get_backend("cpu")
    started = time.perf_counter()
    client.compile_and_load(text, client.local_devices()[:1], backend.get_compile_options(1, 1))
    return time.perf_counter() - started


def beside_xla(path: Path) -> None:
    """The two take turns, so that a change in the machine's speed meets both."""
    xla_seconds(scale_inputs.chain(1))
    turns = [(xla_seconds(path.read_text()), measured(path)) for _ in range(_TURNS)]
    peer, run = (statistics.median_low(column) for column in zip(*turns, strict=True))
    show(path.stem, run, f"{run.seconds / peer:.2f} of XLA:CPU's {peer:.1f} s")


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="to time beside XLA's compilation of them")
    models = parser.parse_args().models
    print_header("input", "seconds", "MB", "remark")
    for model in models:
        beside_xla(model)
    with tempfile.TemporaryDirectory() as folder:

        def saved(pieces: Iterable[str], name: str = "input.mlir") -> Path:
            with open(Path(folder, name), "w") as file:
                file.writelines(pieces)
            return Path(folder, name)

        for name, make, size in (
            ("layers", scale_inputs.layers, 200),
            ("functions", scale_inputs.functions, 40),
        ):
            small = show(f"{size} {name}", measured(saved([make(size)])))
            large = measured(saved([make(10 * size)]))
            growth = large.seconds / small.seconds, large.megabytes / small.megabytes
            show(
                f"{10 * size} {name}", large, "{:.1f} times the time, {:.1f} times the memory".format(*growth)
            )
        show("a chain of 100,000 ops", measured(saved([scale_inputs.chain(100_000)])))
        show("a chain of 100,000 integer additions", measured(saved([scale_inputs.additions(100_000)])))
        for form in ("hex", "decimal", "resource"):
            path = saved(scale_inputs.weights(100, form))
            run = measured(path)
            share = run.megabytes * _MEGABYTE / path.stat().st_size
            show(f"100 MB of constants, {form}", run, f"{share:.1f} times the file's size")
        files = saved([scale_inputs.COMMUTE_AND_ASSOCIATE], "sum.egg"), saved([scale_inputs.long_sum(40)])
        show(
            "a sum of 40 terms, `--time-limit=5`", measured(*files, "--time-limit=5", f"--node-limit={10**9}")
        )


if __name__ == "__main__":
    main()
