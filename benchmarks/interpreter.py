"""How much of StableHLO's own test suite the interpreter passes, and how fast it runs whole models.

python -m benchmarks.interpreter suites ../shared/corpus/stablehlo-{testdata,interpret} [--optimize]
python -m benchmarks.interpreter models ../shared/models/resnet50_fwd.mlir
"""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.measuring import parser_with
from eqsat_opt.api import optimize
from eqsat_opt.backend import entry, interpreter, xla
from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.frontend.parser import parse, split_cases
from eqsat_opt.ir.location import Error, Source
from eqsat_opt.ir.operations import Module, Operation


def cases(folder: Path) -> Iterator[Source]:
    """The cases that hold a function, less the quantized ones and those that drive another interpreter."""
    for path in sorted(folder.rglob("*.mlir")):
        for case in split_cases(Source.read(path)):
            if "func.func" in case.text and not re.search(r"\b(quant|interpreter)\.\w", case.text):
                yield case


def drawn_inputs(module: Module, function: Operation) -> list[Array]:
    generator = np.random.default_rng(0)
    types = entry.input_types(module, function)
    return [sample(Draw.TAME, type.shape, dtype_of(type), generator) for type in types]


def failure(case: Source) -> Error | None:
    """A case checks itself. One without a `main` is a list of functions that each do."""
    try:
        module = parse(case)
        functions = entry.functions(module)
        for function in [functions["main"]] if "main" in functions else functions.values():
            interpreter.run(module, function, drawn_inputs(module, function))
    except Error as error:
        return error
    return None


def optimized(originals: Sequence[Source]) -> list[Source]:
    """All in one run, which loads the rules once."""
    text, _ = optimize("\n// -----\n".join(case.text for case in originals), split_input_file=True)
    pairs = zip(originals, split_cases(Source("", text)), strict=True)
    return [Source(f"{case.name}:{case.first_line}, optimized", result.text) for case, result in pairs]


def report_suite(folder: Path, optimizes: bool) -> None:
    originals = list(cases(folder))
    failures = [failure(case) for case in (optimized(originals) if optimizes else originals)]
    print(f"{folder.name}: {failures.count(None)} of {len(failures)} pass")
    for error in filter(None, failures):
        print(f"  {error.where}: {error.message}")


def report_model(path: Path) -> None:
    module = parse(Source.read(path))
    function = entry.main_function(module)
    inputs, start = drawn_inputs(module, function), time.perf_counter()
    ours = interpreter.run(module, function, inputs)
    seconds = time.perf_counter() - start
    theirs = xla.run(module, function, inputs)
    difference = max(
        np.abs(mine - other).max() / (np.abs(other).max() or 1)
        for mine, other in zip(ours, theirs, strict=True)
    )
    print(
        f"{path.name}: {seconds:.1f} s; results are within {difference:.0e} of XLA's, relative to the largest"
    )


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("kind", choices=["suites", "models"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--optimize", action="store_true", help="apply the default rules to each case first")
    options = parser.parse_args()
    for path in options.paths:
        report_suite(path, options.optimize) if options.kind == "suites" else report_model(path)


if __name__ == "__main__":
    main()
