"""The case studies of DialEgg (CGO 2025): the order of each matrix chain, and speed as native code.

python -m benchmarks.dialegg chains|native ../shared/corpus/dialegg/test [--level=N] [--case=NAME]
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import native
from benchmarks.matrix_chain import least_multiplications, multiplications
from benchmarks.measuring import output_of, parser_with, print_header
from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_APPROXIMATE = [*map(str, sorted(packaged_folder().glob("*.egg"))), "examples/fast_inverse_sqrt.egg"]
# Each case with our flags, and how often it is run. The shortest time counts.
_CASES: list[tuple[str, Sequence[str], int]] = [
    ("2mm", (), 3000),
    ("3mm", (), 30),
    ("polynomial", (), 25),
    ("polynomial", ("--fast-math",), 25),
    ("image_conversion", (), 9),
    ("vector_norm", (), 25),
    ("vector_norm", _APPROXIMATE, 25),
]


def report_chains(folder: Path) -> None:
    print_header(
        "file", "matrices", "multiplications as written", "optimized", "least possible", "wall s", "CPU s"
    )
    for path in sorted(folder.glob("nmm/*.mlir"), key=lambda path: path.stat().st_size):
        source = Source.read(path)
        types = [value.type for value in entry.main_function(parse(source)).body.arguments]
        least = least_multiplications([types[0].shape[0], *(type.shape[1] for type in types)])
        result, wall, cpu = output_of("eqsat-opt", "-", text=source.text)
        counts = " | ".join(
            f"{count:,}" for count in (multiplications(source.text), multiplications(result), least)
        )
        print(f"| {path.name} | {len(types)} | {counts} | {wall:.2f} | {cpu:.2f} |")


def shortest_times(texts: Sequence[str], repeats: int, level: int) -> tuple[list[float], list[Array]]:
    """Of the first function of each text, in turns, with its result, and less that of an empty call."""
    libraries, generator = [native.Library(text, level) for text in texts], np.random.default_rng(0)
    name, function = next(iter(libraries[0].functions.items()))
    types = [value.type for value in function.body.arguments]
    inputs = [sample(Draw.NORMAL, type.shape, dtype_of(type), generator) for type in types]
    times, results = [float("inf")] * len(texts), [inputs[0]] * len(texts)
    for _, (position, library) in itertools.product(range(repeats), enumerate(libraries)):
        results[position] = library.call(name, inputs)[0]
        times[position] = min(times[position], library.seconds)
    arguments = ", ".join(f"%x{position}: {type}" for position, type in enumerate(types))
    idle = native.Library(f"func.func @idle({arguments}) {{ return }}")
    overhead = min(idle.seconds for _ in range(100) if not idle.call("idle", inputs))
    return [seconds - overhead for seconds in times], results


def report_native(folder: Path, level: int, only: str | None) -> None:
    # Freed memory is used again, so that page faults do not drown the loops.
    native.LIBC.mallopt(_M_MMAP_MAX, 0)
    native.LIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    print_header(
        "case", "flags", "input ms", "--canonicalize --cse speed-up", "our speed-up", "relative error"
    )
    for name, flags, repeats in (case for case in _CASES if only in (None, case[0])):
        text = Source.read(folder / name / f"{name}.mlir").text
        optimized = output_of("eqsat-opt", *flags, "-", text=text).text
        versions = [text, native.mlir_opt(text, "--canonicalize", "--cse"), optimized]
        (given, theirs, ours), (expected, _, found) = shortest_times(versions, repeats, level)
        error = f"{np.abs(found - expected).max() / np.abs(expected).max():.0e}"
        # The input adds to whatever its new buffers hold.
        error = "undefined input" if name.endswith("mm") else error
        shown = Path(flags[-1]).name if flags else ""
        print(
            f"| {name} | {shown} | {given * 1e3:.3g} | {given / theirs:.2f} | {given / ours:.2f} | {error} |"
        )


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("kind", choices=["chains", "native"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--level", type=int, default=3, help="LLVM's level of optimization")
    parser.add_argument("--case", help="run only this one as native code")
    options = parser.parse_args()
    if options.kind == "chains":
        report_chains(options.folder)
    else:
        report_native(options.folder, options.level, options.case)


if __name__ == "__main__":
    main()
