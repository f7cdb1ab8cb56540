"""Counts the cases of StableHLO's simplification and folder tests that the default rules cover.

python -m benchmarks.simplifier ../shared/corpus/stablehlo-tests [--missed]

The CHECK lines spell out one simplifier's text, so they are not matched. A function counts as covered if it
keeps no more ops than its CHECK lines name, constants and terminators aside. That undercounts where they name
only some of the ops that stay, and it passes a function whose CHECK lines only reorder operands.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import eqsat_opt
from benchmarks.measuring import parser_with
from eqsat_opt.backend import entry, validation
from eqsat_opt.frontend.parser import parse, split_cases
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.operations import Module

FREE = ("constant", "const_shape", "return")
# What these expect changes a result.
UNSOUND = {
    "add_zero_like_rhs": "-0.0 + 0.0 is 0.0",
    "add_zero_merge_sharding": "-0.0 + 0.0 is 0.0",
    "multiply_by_zero_float": "NaN * 0.0 is NaN",
    "reduce_no_dimensions": "the initial value is no identity",
}

_EXPECTATION = re.compile(r"// *(?:DISABLED-)?CHECK(?!-NOT|-LABEL)[-\w{}]*:(.*)")
_ANNOTATION = re.compile(r"(?m)^\s+[^/\s].*mhlo\.(sharding|frontend_attributes)")
_OP_NAME = re.compile(r"(?<![#!\w])(?:stablehlo|chlo|arith|shape|tensor|test_dialect)\.(\w+)|\b(call) @")


class Outcome(NamedTuple):
    name: str
    expected: Counter[str]
    left: Counter[str]
    is_annotated: bool
    """Whether an op has an attribute such as a sharding, which keeps the rules away from it."""

    @property
    def is_covered(self) -> bool:
        return self.left.total() <= self.expected.total()


def function_texts(text: str) -> Iterator[tuple[str, str]]:
    """Each function's name and text. That runs from the end of the function before it to its own end."""
    for part in re.split(r"(?m)(?<=^\})", text):
        if name := re.search(r"(?m)^func\.func (?:public )?@(\w+)", part):
            yield name[1], part


def expected_ops(text: str) -> Counter[str]:
    lines = " ".join(_EXPECTATION.findall(text))
    return Counter(name for names in _OP_NAME.findall(lines) if (name := "".join(names)) not in FREE)


def ops_in(module: Module, function: str) -> Counter[str]:
    ops = entry.functions(module)[function].regions[0].walk()
    return Counter(name for op in ops if (name := op.name.partition(".")[2]) not in FREE)


def outcomes(source: Source) -> Iterator[Outcome]:
    """Exits if a case is refused or changes its meaning."""
    result = eqsat_opt.optimize(source.text, split_input_file=True, filename=source.name).text
    for case, optimized in zip(split_cases(source), split_cases(Source.of(source.name, result)), strict=True):
        after = parse(optimized)
        if differences := validation.compare(parse(case), after).differences:
            raise SystemExit("\n".join(differences))
        for name, text in function_texts(case.text):
            yield Outcome(name, expected_ops(text), ops_in(after, name), _ANNOTATION.search(text) is not None)


def share(items: list[Outcome]) -> str:
    covered = sum(item.is_covered for item in items)
    return f"{covered} of {len(items)} ({covered / max(1, len(items)):.0%})"


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--missed", action="store_true", help="list the functions that are not covered")
    options = parser.parse_args()
    for path in sorted([*options.folder.glob("*simplification*"), *options.folder.glob("*folder*")]):
        found = list(outcomes(Source.read(path)))
        sound = [outcome for outcome in found if outcome.name not in UNSOUND]
        plain = [outcome for outcome in sound if not outcome.is_annotated]
        print(
            f"{path.name}: {len(found)} functions; sound: {share(sound)}; without annotations: {share(plain)}"
        )
        for outcome in sound if options.missed else ():
            if not outcome.is_covered:
                left = dict(outcome.left - outcome.expected)
                print(f"  {outcome.name}{' (annotated)' * outcome.is_annotated}: {left}")


if __name__ == "__main__":
    main()
