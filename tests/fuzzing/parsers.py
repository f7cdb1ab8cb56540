"""Feeds a parser with atheris. Any outcome but a result or a located error is a fault.

pip install atheris; python -m tests.fuzzing.parsers mlir -max_total_time=300
"""

import random
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["eqsat_opt"]) if __name__ == "__main__" else nullcontext():
    from eqsat_opt.backend.printer import print_module
    from eqsat_opt.egraph.rules.loading import load_program
    from eqsat_opt.frontend.affine import parse_affine
    from eqsat_opt.frontend.parser import parse
    from eqsat_opt.ir.location import Error, Source
    from eqsat_opt.sharding.machine import Machine
    from eqsat_opt.sweep.experiment import read_experiment

from tests.fuzzing.families import FAMILIES, as_module
from tests.fuzzing.mutation import mutated

ROOT = Path(__file__).parents[2]


def _texts(*patterns):
    return [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def _mlir(path):
    module = parse(Source.read(path))
    print_module(module)
    print_module(module, generic=True)


def _mlir_seeds():
    functions = [
        part for text in _texts("tests/**/*.mlir") for part in re.split(r"(?m)^(?=func\.func)", text)
    ]
    programs = [
        family.program(f"seed{number}")
        for family in FAMILIES.values()
        if family.is_exact
        for number in range(6)
    ]
    modules = [as_module([text], random.Random(text)) for text in programs]
    return [text for text in (*_texts("examples/*.mlir"), *functions, *modules) if len(text) < 4000]


def _affine(path):
    attribute = parse_affine(Source.read(path).text)
    assert str(parse_affine(str(attribute))) == str(attribute)


def _affine_seeds():
    found = re.findall(
        r"affine_(?:map|set)<\([^\n{}]*?\)>", "".join([*_mlir_seeds(), *_texts("tests/frontend/*.py")])
    )
    return sorted(set(found))


def _rules(path):
    load_program([path], input_text="").script_for("")


def _rule_seeds():
    blocks = re.findall(r"```lisp\n(.*?)```", "".join(_texts("rules/README.md", "docs/*.md")), re.DOTALL)
    return [
        *blocks,
        *_texts("examples/**/*.egg", "rules/inline.egg", "rules/fold.egg", "rules/scalars/elements.egg"),
    ]


def _experiment_seeds():
    return [
        text.replace('"../', '"').replace('"demo', '"examples/demo').replace('"kernel', '"examples/kernel')
        for text in _texts("examples/experiment.toml")
    ]


class Target(NamedTuple):
    read: Callable
    seeds: Callable


TARGETS = {
    "mlir": Target(_mlir, _mlir_seeds),
    "affine": Target(_affine, _affine_seeds),
    "rules": Target(_rules, _rule_seeds),
    "machine": Target(lambda path: Machine.read(Source.read(path)), lambda: _texts("examples/*machine.toml")),
    "experiment": Target(read_experiment, _experiment_seeds),
}


def check(target, content, path):
    """Raises if reading `content` ends in anything but a result or a located error."""
    path.write_bytes(content)
    for name in ("examples", "rules") if target.read is read_experiment else ():
        if not (path.parent / name).exists():
            shutil.copytree(ROOT / name, path.parent / name)
    try:
        target.read(path)
    except Error as error:
        assert re.match(r".*:\d+:\d+: error: ", str(error)), error


def _mutator(content, most, seed):
    rng = random.Random(seed)
    if rng.random() < 0.3:
        return atheris.Mutate(content, most)
    return mutated(content.decode(errors="replace"), rng).encode()[:most]


def main():
    """Goes on after a fault, and prints the first input for each line that raised."""
    target, places = TARGETS[sys.argv[1]], set()
    with tempfile.TemporaryDirectory() as folder:

        def test(content):
            try:
                check(target, content, Path(folder, "input"))
            except Exception as error:
                if (place := tuple(traceback.extract_tb(error.__traceback__)[-1])[:2]) not in places:
                    places.add(place)
                    print(f"FAULT on {content!r}\n{traceback.format_exc(-3)}", flush=True)

        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(target.seeds()):
            (corpus / str(number)).write_text(seed)
        atheris.Setup([sys.argv[0], str(corpus), "-timeout=20", *sys.argv[2:]], test, custom_mutator=_mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
