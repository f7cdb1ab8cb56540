"""What the default rules leave of whole models, beside IREE's canonicalizer, and what XLA:CPU makes of it.

python -m benchmarks.models ../shared/models/*.mlir [--xla] [--runs N]
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.interpreter import drawn_inputs
from benchmarks.measuring import output_of, parser_with, print_header, print_row
from eqsat_opt.backend import entry, xla
from eqsat_opt.backend.arrays import Array
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.operations import Module

_WARM_UP = """
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = stablehlo.tanh %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""


def size(module: Module) -> str:
    """An op counts if it has a result. A reduction is one op, however its body is written."""
    ops = list(module.body.walk())
    in_reductions = {inner for op in ops if op.name == "stablehlo.reduce" for inner in op.regions[0].walk()}
    counts = Counter(op.name for op in ops if op.results and op not in in_reductions)
    return f"{counts.total():,} ({counts['stablehlo.transpose']})"


def cpu_timed[Result](action: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return action(), time.process_time() - start


def largest_difference(before: Sequence[Array], after: Sequence[Array]) -> float:
    """Each result's is a share of its largest element. It is NaN if any element is."""
    pairs = zip(before, after, strict=True)
    return float(np.max([np.abs(new - old).max() / (np.abs(old).max() or 1) for old, new in pairs]))


def ratio(before: float, after: float) -> str:
    return f"{after / before:.2f} ({before:.3g} s to {after:.3g} s)"


def xla_row(modules: Sequence[Module], runs: int) -> list[str]:
    """The two versions run in turn, so that a busy machine slows both. The quickest run of each counts."""
    inputs = drawn_inputs(modules[0], entry.main_function(modules[0]))
    executables, compile_seconds = zip(
        *(cpu_timed(partial(xla.compiled, module, entry.main_function(module))) for module in modules),
        strict=True,
    )
    difference = largest_difference(*(executable(inputs) for executable in executables))
    rounds = [[cpu_timed(partial(executable, inputs))[1] for executable in executables] for _ in range(runs)]
    return [f"{difference:.0e}", ratio(*compile_seconds), ratio(*np.min(rounds, axis=0))]


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument(
        "--xla", action="store_true", help="also compile and run each model, before and after"
    )
    parser.add_argument("--runs", type=int, default=5, help="how often to run each version")
    options = parser.parse_args()
    columns = ["model", "ops (transposes)", "iree-opt", "eqsat-opt", "iree-opt CPU s", "eqsat-opt CPU s"]
    if options.xla:
        columns += ["largest difference", "XLA compile, CPU time", "XLA run, CPU time"]
        # XLA's first compilation also sets it up.
        warm_up = parse(Source.of("<warm-up>", _WARM_UP))
        xla.compiled(warm_up, entry.main_function(warm_up))
    print_header(*columns)
    for path in options.paths:
        given = parse(Source.read(path))
        peer = output_of("iree-opt", "--canonicalize", "--cse", path)
        # The limit is on wall time, and a busy machine should not change the result.
        ours = output_of("eqsat-opt", "--time-limit=600", path)
        canonical, optimized = (parse(Source.of("<result>", item.text)) for item in (peer, ours))
        sizes = map(size, (given, canonical, optimized))
        cells = [path.stem, *sizes, f"{peer.cpu_seconds:.1f}", f"{ours.cpu_seconds:.1f}"]
        print_row(cells + (xla_row([given, optimized], options.runs) if options.xla else []))


if __name__ == "__main__":
    main()
