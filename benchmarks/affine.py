"""What the affine rules leave of generated maps, beside what mlir-opt leaves.

python -m benchmarks.affine [--count 100] [--seed 0] [FILE.mlir ...]
"""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import eqsat_opt
from benchmarks.affine_maps import FAMILIES, compiler_maps
from benchmarks.affine_values import counterexample
from benchmarks.measuring import cpu_seconds, parser_with, print_header
from eqsat_opt.frontend.affine import parse_affine
from eqsat_opt.ir.affine import AffineAttribute

MLIR_OPT = "mlir-opt-22"
_ATTRIBUTE = r"affine_(?:map|set)<.*\)>"


def module_of(maps: Sequence[AffineAttribute | str]) -> str:
    uses = "".join(f'  "test.use"() {{map = {item}}} : () -> ()\n' for item in maps)
    return f"func.func @maps() {{\n{uses}  return\n}}\n"


def maps_in(module: str) -> list[AffineAttribute]:
    """The inverse of `module_of`, whether or not the maps have been given aliases."""
    aliases = aliased_maps(module)
    return [aliases.get(text) or parse_affine(text) for text in re.findall(r"\{map = (.*)\}", module)]


def aliased_maps(text: str) -> dict[str, AffineAttribute]:
    found = re.findall(rf"^(#\w+) = ({_ATTRIBUTE})", text, re.MULTILINE)
    return {name: parse_affine(attribute) for name, attribute in found}


def left_by_mlir_opt(maps: Sequence[AffineAttribute]) -> list[AffineAttribute]:
    command = [MLIR_OPT, "--allow-unregistered-dialect", "--affine-simplify-structures"]
    run = subprocess.run(command, input=module_of(maps), capture_output=True, text=True, check=True)
    return maps_in(run.stdout)


@dataclass(frozen=True)
class Measurement:
    maps: int
    written: int
    theirs: int
    ours: int
    wrong: int
    dearer: int
    seconds: float
    nodes: int

    def row(self, name: str) -> str:
        return (
            f"| {name} | {self.maps} | {self.written} | {self.theirs} | {self.ours} "
            f"| {self.ours / max(self.theirs, 1):.3f} | {self.wrong} | {self.dearer} "
            f"| {self.seconds:.1f} | {self.nodes} |"
        )


def measure(maps: Sequence[AffineAttribute]) -> Measurement:
    """All of `maps` go through one run, in one file."""
    started = cpu_seconds()
    text, statistics = eqsat_opt.optimize(module_of(maps))
    seconds = cpu_seconds() - started
    pairs = list(zip(maps, maps_in(text), strict=True))
    return Measurement(
        maps=len(maps),
        written=sum(item.cost for item in maps),
        theirs=sum(item.cost for item in left_by_mlir_opt(maps)),
        ours=sum(new.cost for _, new in pairs),
        wrong=sum(any(map(counterexample, old.results, new.results)) for old, new in pairs),
        dearer=sum(new.cost > old.cost for old, new in pairs),
        seconds=seconds,
        nodes=statistics.iterations[-1].nodes,
    )


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="measure the aliased maps of these instead")
    parser.add_argument("--count", type=int, default=100, help="maps of each family")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if shutil.which(MLIR_OPT) is None:
        parser.error(f"{MLIR_OPT} is not installed; Debian has it in mlir-22-tools")
    suites: dict[str, Sequence[AffineAttribute]] = {
        path.name: list(aliased_maps(path.read_text(encoding="utf-8")).values()) for path in options.files
    } or {family: compiler_maps(family, options.count, options.seed) for family in FAMILIES}
    print_header(
        "", "maps", "as written", "mlir-opt", "eqsat-opt", "ratio", "wrong", "dearer", "CPU s", "nodes"
    )
    measurements = []
    for name, maps in suites.items():
        measurements.append(measure(maps))
        print(measurements[-1].row(name), flush=True)
    if len(measurements) > 1:
        print(Measurement(*map(sum, zip(*map(astuple, measurements), strict=True))).row("all"))


if __name__ == "__main__":
    main()
