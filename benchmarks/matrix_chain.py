"""Whether `eqsat-opt --fast-math` gives a chain of matrices its best order, and its time from start to exit.

python -m benchmarks.matrix_chain [LENGTH ...]
"""

import math
import random
import sys
from collections.abc import Sequence

from benchmarks.measuring import output_of, parser_with, print_header
from eqsat_opt.backend.loops import loop_extents
from eqsat_opt.dialects.nests import NESTS, indexing_maps
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.operations import Operation

FORMS = {
    "dot_general": "stablehlo.dot_general {}, {}, contracting_dims = [1] x [0]",
    "dot": "stablehlo.dot {}, {}",
}


def random_extents(length: int, seed: int = 0, largest: int = 100) -> list[int]:
    generator = random.Random(seed)
    return [generator.randint(2, largest) for _ in range(length + 1)]


def chain(extents: Sequence[int], op: str = "dot_general", element: str = "f32", name: str = "main") -> str:
    """A function that multiplies its arguments from left to right."""

    def type(rows: int, columns: int) -> str:
        return f"tensor<{extents[rows]}x{extents[columns]}x{element}>"

    count = len(extents) - 1
    arguments = ", ".join(f"%m{at}: {type(at, at + 1)}" for at in range(count))
    lines = [f"func.func @{name}({arguments}) -> {type(0, count)} {{"]
    product = "%m0"
    for at in range(1, count):
        signature = f"({type(0, at)}, {type(at, at + 1)}) -> {type(0, at + 1)}"
        lines.append(f"  %p{at} = {FORMS[op].format(product, f'%m{at}')} : {signature}")
        product = f"%p{at}"
    return "\n".join([*lines, f"  return {product} : {type(0, count)}", "}\n"])


def least_multiplications(extents: Sequence[int]) -> int:
    count = len(extents) - 1
    least = {(start, start + 1): 0 for start in range(count)}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            end = start + length
            least[start, end] = min(
                least[start, split] + least[split, end] + extents[start] * extents[split] * extents[end]
                for split in range(start + 1, end)
            )
    return least[0, count]


def multiplications(text: str) -> int:
    """Those of all the products in a module."""
    return sum(map(_multiplications_of, parse(Source.of("<chain>", text)).body.walk()))


def _multiplications_of(op: Operation) -> int:
    if op.name in NESTS:
        return math.prod(loop_extents(indexing_maps(op), [value.type.shape for value in op.operands]))
    if op.name.removeprefix("stablehlo.") not in FORMS:
        return 0
    summed = op.attributes.get("lhs_contracting_dimensions", [-1])
    return op.results[0].type.size * math.prod(op.operands[0].type.shape[dim] for dim in summed)


def report(length: int, op: str) -> bool:
    extents = random_extents(length)
    text = chain(extents, op)
    result, wall, cpu = output_of("eqsat-opt", "--fast-math", "-", text=text)
    found, least = multiplications(result), least_multiplications(extents)
    print(f"| {length} | {op} | {multiplications(text):,} | {found:,} | {least:,} | {wall:.2f} | {cpu:.2f} |")
    return found == least


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("lengths", nargs="*", type=int, default=[10, 80, 160])
    options = parser.parse_args()
    print_header(
        "matrices", "op", "multiplications as written", "optimized", "least possible", "wall s", "CPU s"
    )
    are_least = [report(length, op) for length in options.lengths for op in FORMS]
    sys.exit(not all(are_least))


if __name__ == "__main__":
    main()
