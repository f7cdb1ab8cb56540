"""How much of LiteRT's tests the default rules accept, and how much of them legalizes to StableHLO.

Each function counts on its own, with the functions that it names.

python -m benchmarks.litert_corpus [../shared/corpus/litert] [--errors]
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import parser_with
from eqsat_opt.backend.printer import print_module
from eqsat_opt.frontend.parser import parse, split_cases
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.operations import Block, Module, Region
from eqsat_opt.pipeline import process
from eqsat_opt.settings import Settings

_REASONS = {
    "quantized": "it has quantized types",
    "but declares": "it states a result type that its op cannot give",
    "has no type for": "an argument has no rank, or is no tensor of numbers",
    "no rule covers it on": "axes or paddings are computed, a size is dynamic, or the operands do not fit",
    "": "it has an op, or an attribute, that no rule covers",
}


def single_functions(module: Module) -> Iterator[str]:
    functions = [op for op in module.body.walk() if op.name == "func.func" and op.regions]
    for function in functions:
        text = " ".join(op.written or "" for op in function.walk())
        named = [op for op in functions if re.search(rf"@{re.escape(op.attributes['sym_name'])}\b", text)]
        unique = {op.attributes["sym_name"]: op for op in (*named, function)}
        yield print_module(replace(module, body=Region([Block([*unique.values()])])))


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("../shared/corpus/litert"))
    parser.add_argument("--errors", action="store_true", help="print each error")
    options = parser.parse_args()
    cases = [
        case for path in sorted(options.folder.rglob("*.mlir")) for case in split_cases(Source.read(path))
    ]
    texts = [text for case in cases for text in single_functions(parse(case))]
    source = Source("<functions>", "// -----\n".join(texts))
    settings = Settings(split_input_file=True, reports_formulas=False)
    for title, chosen in (
        ("default rules", settings),
        ("legalized", replace(settings, legalize_to="stablehlo")),
    ):
        _, errors = process(source, chosen)
        print(f"{title}: {len(texts) - len(errors)} of {len(texts)} functions")
        reasons = Counter(
            next(text for mark, text in _REASONS.items() if mark in item.message) for item in errors
        )
        for reason, count in reasons.most_common():
            print(f"{count:6}  {reason}")
        for error in errors if options.errors else ():
            print(error.message)


if __name__ == "__main__":
    main()
