"""Writes a folder that checks and times generated kernels on a GPU, or tells what can be known without one.

python -m benchmarks.kernels FOLDER [--small] [--sweep]    # then: python FOLDER/run.py
python -m benchmarks.kernels --inspect
"""

import json
import math
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

import jax
import numpy as np

from benchmarks import kernel_runner
from benchmarks.measuring import parser_with, print_header, print_row
from eqsat_opt import optimize
from eqsat_opt.backend.arrays import dtype_of
from eqsat_opt.backend.cuda import driver, nvrtc, simulator
from eqsat_opt.backend.cuda.scheduling.hardware import Tuning
from eqsat_opt.backend.cuda.writing import source
from eqsat_opt.egraph.kernel_rules import KernelRules
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.types import Type

SWEPT = [
    Tuning(vectors=2),
    Tuning(vectors=8),
    Tuning(threads=128),
    Tuning(threads=128, vectors=8),
    Tuning(threads=512, vectors=2),
    Tuning(run_bytes=128),
    Tuning(vectors=8, run_bytes=512),
]
EXTENTS = (3, 4, 8, 12, 15, 16, 24, 28, 32, 48, 64, 75, 80, 96, 112, 128, 256, 384, 608, 1024, 2320)
SMALL_SIZE = 10_000
SIMULATED_BLOCKS = 400


@dataclass(frozen=True)
class Case:
    group: str
    program: str
    """A function of kernel_runner.py."""
    element: str
    shapes: tuple[tuple[int, ...], ...]
    options: dict = field(default_factory=dict)

    def __str__(self) -> str:
        shape = f"{'x'.join(map(str, self.shapes[0]))} {self.element}"
        if self.program != "transpose":
            return f"{self.program.replace('_', ' ')} {shape}"
        return f"{shape} by {list(self.options['order'])}{', two added' * (len(self.shapes) > 1)}"

    def text(self, name: str) -> str:
        if self.program != "transpose":
            arguments = (jax.ShapeDtypeStruct(shape, dtype_of(Type(self.element))) for shape in self.shapes)
            lowered = jax.jit(kernel_runner.program_of(self.description(name), jax.numpy)).lower(*arguments)
            return lowered.as_text().replace("@main", f"@{name}")
        order, before = self.options["order"], Type.tensor(self.shapes[0], self.element)
        after = Type.tensor(tuple(before.shape[dim] for dim in order), self.element)
        parameters = ", ".join(f"%{x}: {before}" for x in (["x"] if len(self.shapes) == 1 else "ab"))
        return f"""module {{ func.func @{name}({parameters}) -> {after} {{
            {f"%x = stablehlo.add %a, %b : {before}" * (len(self.shapes) > 1)}
            %y = stablehlo.transpose %x, dims = {list(order)} : ({before}) -> {after}
            return %y : {after}
        }} }}\n"""

    def description(self, name: str) -> dict:
        dtype = dtype_of(Type(self.element))
        moved = sum(map(math.prod, (*self.shapes, self.shapes[0]))) * dtype.itemsize
        return {
            "name": str(self),
            "function": name,
            "group": self.group,
            "program": self.program,
            "dtype": "uint16" if self.element == "bf16" else dtype.name,
            "shapes": self.shapes,
            "options": self.options,
            "moved_bytes": 0 if self.group == "model" else moved,
        }


def transpose(shape, order, element="f32", operands=1, group="permutation") -> Case:
    return Case(group, "transpose", element, (tuple(shape),) * operands, {"order": tuple(order)})


def over_rows(program, shape, element, vectors) -> Case:
    return Case("rows", program, element, (shape, *[shape[-1:]] * vectors))


def block(batch, length, width, heads, element) -> Case:
    weights = [(width,)] * 2 + [(width, width)] * 4 + [(width, 4 * width), (4 * width,), (4 * width, width)]
    return Case("model", "transformer_block", element, ((batch, length, width), *weights), {"heads": heads})


def permutations() -> list[Case]:
    """Eleven of each rank from 3 to 6, of 30 to 60 million elements."""
    random, found = Random(0), []
    for rank in range(3, 7):
        while len(found) < 11 * (rank - 2):
            shape, order = random.choices(EXTENTS, k=rank), random.sample(range(rank), rank)
            if 30e6 <= math.prod(shape) <= 60e6 and order != sorted(order):
                found.append(transpose(shape, order, random.choice(("f32", "f32", "f16"))))
    return found


NAMED = [
    transpose((4096, 4096), (1, 0), group="reference"),
    transpose((10, 2048, 1024), (0, 2, 1), group="reference"),
    transpose((10, 2048, 1024), (0, 2, 1), operands=2, group="reference"),
    transpose((10, 2064, 1024), (0, 2, 1), group="reference"),
    transpose((147456, 512), (1, 0), "bf16"),
    over_rows("softmax", (32768, 1024), "f32", 0),
    over_rows("softmax", (16384, 4096), "f16", 0),
    over_rows("layer_norm", (65536, 768), "f32", 2),
    over_rows("layer_norm", (16384, 4096), "f16", 2),
    over_rows("bias_gelu", (16384, 3072), "f32", 1),
    transpose((8192, 16384), (1, 0), "i8"),
    transpose((4096, 4096), (1, 0), "f64"),
    transpose((43408, 1216), (1, 0)),
    transpose((4095, 4097), (1, 0)),
    transpose((256, 3, 224, 224), (0, 2, 3, 1)),
    transpose((256, 224, 224, 3), (0, 3, 1, 2)),
]


def all_cases(is_small: bool) -> list[Case]:
    """The most telling come first, in case the peers run out of time."""
    size = (2, 16, 32, 2) if is_small else (8, 1024, 1024, 16)
    cases = [*NAMED[:10], block(*size, "f32"), block(*size, "f16"), *NAMED[10:], *permutations()]
    return [shrunk(case) if is_small and case.group != "model" else case for case in cases]


def shrunk(case: Case) -> Case:
    shape = list(case.shapes[0])
    while math.prod(shape) > SMALL_SIZE:
        shape[shape.index(max(shape))] //= 2
    return replace(case, shapes=tuple(tuple(shape[-len(each) :]) for each in case.shapes))


def optimized(cases: list[Case]):
    text = optimize("".join(case.text(f"case{at}") for at, case in enumerate(cases))).text
    return parse(Source.of("cases.mlir", text))


def write_folder(folder: Path, cases: list[Case], swept: list[Tuning]) -> None:
    names = [f"kernels{at}" for at in range(1, len(swept) + 1)]
    module = optimized(cases)
    folder.mkdir(parents=True, exist_ok=True)
    with Supervisor() as supervisor:
        for name, tuning in zip(["kernels", *names], [Tuning(), *swept], strict=True):
            (folder / f"{name}.py").write_text(driver.emit(module, "cupy", KernelRules(supervisor), tuning))
    labels = [f"t{each.threads} v{each.vectors} r{each.run_bytes}" for each in swept]
    manifest = {
        "cases": [case.description(f"case{at}") for at, case in enumerate(cases)],
        "tunings": dict(zip(names, labels, strict=True)),
    }
    (folder / "cases.json").write_text(json.dumps(manifest))
    shutil.copyfile(kernel_runner.__file__, folder / "run.py")


def inspect() -> None:
    """Simulates the last blocks of each kernel, where the partial tiles are."""
    cases = NAMED + permutations()
    with Supervisor() as supervisor:
        programs = driver.lower_module(optimized(cases), rules := KernelRules(supervisor))
        text = source.device_source(programs, rules.simplify)
    library = simulator.Library(text, [program.kernels[0].name for program in programs])
    log = nvrtc.compile_source(text, "sm_90", ["--ptxas-options=-v"]).log
    print_header(
        "case",
        "tile",
        "registers",
        "spilled bytes",
        "in vectors",
        "sectors by warp",
        "past the cache",
        "conflicts",
    )
    for case, program in zip(cases, programs, strict=True):
        (launch,) = program.launches
        name, schedule = launch.kernel.name, launch.kernel.schedule
        arrays = [simulator.allocate([buffer.byte_count], np.dtype(np.uint8)) for buffer in launch.buffers]
        traffic = library.launch(name, range(schedule.blocks)[-SIMULATED_BLOCKS:], schedule.threads, arrays)
        spills, registers = re.findall(
            rf"for {name}\n.*?(\d+) bytes spill st.*?Used (\d+) reg", log, re.DOTALL
        )[0]
        cells = [
            case,
            "x".join(str(size) for size in schedule.box if size > 1) if schedule.box else "none",
            registers,
            spills,
            f"{traffic.vector_bytes / traffic.global_bytes:.0%}",
            *(
                f"{32 * count / traffic.global_bytes:.2f}"
                for count in (traffic.sectors, traffic.missed_sectors)
            ),
            f"{traffic.bank_conflicts / max(1, traffic.shared_requests):.2f}",
        ]
        print_row([*map(str, cells)])


def main() -> None:
    parser = parser_with(__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("folder", nargs="?", type=Path)
    task.add_argument("--inspect", action="store_true", help="print what NVRTC and the simulator can tell")
    parser.add_argument("--small", action="store_true", help="sizes for `run.py --simulate`")
    parser.add_argument("--sweep", action="store_true", help="also write the kernels of other tunings")
    options = parser.parse_args()
    if options.inspect:
        inspect()
    else:
        write_folder(options.folder, all_cases(options.small), SWEPT if options.sweep else [])


if __name__ == "__main__":
    main()
