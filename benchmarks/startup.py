"""Times `eqsat-opt` on small files in examples/, from start to exit.

python -m benchmarks.startup
"""

import compileall
import statistics
from pathlib import Path

from benchmarks.measuring import output_of

ROOT = Path(__file__).parents[1]
FILES = ("flip.mlir", "kernel.mlir", "demo.mlir")
RUNS = 11


def main() -> None:
    # pip does this for an installed package.
    compileall.compile_dir(ROOT / "eqsat_opt", quiet=1)
    print(f"{'file':<16} {'median':>8} {'least':>8}")
    for path in (ROOT / "examples" / name for name in FILES):
        times = [output_of("eqsat-opt", path).seconds for _ in range(RUNS)]
        print(f"{path.name:<16} {statistics.median(times):7.2f}s {min(times):7.2f}s")


if __name__ == "__main__":
    main()
