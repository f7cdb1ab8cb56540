"""Pins what users build on. A line of public_surface.txt may be added, but never changed or removed.

python -m tests.test_surface > tests/public_surface.txt
"""

import dataclasses
import inspect
import re
import typing
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO
from pathlib import Path

import eqsat_opt
from eqsat_opt.egraph.pricing import Candidate
from eqsat_opt.egraph.rules.loading import load_program
from tests.meaning import RULES

PINNED = Path(__file__).with_name("public_surface.txt")


def python_names():
    yield from (f"python eqsat_opt.{name}" for name in eqsat_opt.__all__)
    for name, function in (("optimize", eqsat_opt.optimize), ("jax.optimize", eqsat_opt.jax.optimize)):
        for parameter in inspect.signature(function).parameters.values():
            yield f"python eqsat_opt.{name}({parameter.replace(annotation=parameter.empty)})"
    yield from (f"python cost(op).{name}" for name in Candidate._fields)


def flags():
    for tool in ("opt", "run", "check", "sweep"):
        with redirect_stdout(StringIO()) as usage, suppress(SystemExit):
            import_module(f"eqsat_opt.tools.{tool}").main(["--help"])
        for flag, choices in re.findall(r"(?m)^  (?:-h, )?(--?[\w-]+)(?: \{(.*?)\})?", usage.getvalue()):
            yield from (f"flag eqsat-{tool} {flag} {choice}".rstrip() for choice in choices.split(","))


def keys_of(kind, path="statistics "):
    if dataclasses.is_dataclass(kind):
        for name, inner in typing.get_type_hints(kind).items():
            yield path + name
            yield from keys_of(inner, f"{path}{name}.")
    for inner in typing.get_args(kind):
        yield from keys_of(inner, path)


def vocabulary():
    """The ops, and the names that the manual's table of vocabulary lists."""
    table = (RULES / "README.md").read_text("utf-8").partition("## Vocabulary")[2].partition("\n## ")[0]
    listed = {
        word for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for word in re.findall(r"[\w-]+", cell)
    }
    core = load_program([]).vocabulary
    yield from (f"sort {name}" for name in core.sorts if name in listed)
    yield from (f"ruleset {name}" for name in ("analysis", "fast-math") if name in core.rulesets)
    for name, function in core.functions.items():
        if "." in name or name in listed:
            yield f"rules ({' '.join([name, *function.inputs])}) {function.output}".rstrip()


def surface():
    return sorted({*python_names(), *flags(), *keys_of(eqsat_opt.Statistics), *vocabulary()})


def test_the_public_surface_is_as_pinned():
    pinned, found = set(PINNED.read_text("utf-8").splitlines()), set(surface())
    assert not pinned - found, "this would break users' programs or rule files"
    assert not found - pinned, "this is new: if it is meant to be kept for ever, pin it"


if __name__ == "__main__":
    print("\n".join(surface()))
