"""Bad input gets an error with a place, never a traceback."""

import random
import re
from pathlib import Path

import pytest

from eqsat_opt.ir.location import Error, Source
from tests.frontend.oracles import read, reprinted, respelled


def in_function(line):
    return f"func.func @f(%m: tensor<2x3xf32>, %x: f32) {{\n{line}\nreturn\n}}"


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("%0 = arith.negf %y : f32", 17, "undefined value '%y'"),
        ("%0 = arith.negf %0 : f32", 17, "used before it is defined"),
        ("%0 = arith.negf %x#1 : f32", 17, "no result #1"),
        ("%0 = acme.a %0 = acme.b", 13, "redefinition"),
        ("%0 = arith.negf %x : f64", 6, "has type f32"),
        ("%0 = arith.addf %x : f32", 6, "takes 2 operands"),
        ("%0 = arith.addf %x %x : f32", 6, "separated by commas"),
        ("%0 = arith.negf %x", 6, "expected ':'"),
        ("%0, %1 = arith.negf %x : f32", 10, "names for 2"),
        ('acme.say "hello', 10, "never closed"),
        ("acme.op [%x)", 9, "expected ']'"),
        ("acme.op #missing", 9, "undefined alias"),
        ("acme.op affine_map<(d0) -> (d1)>", 29, "undeclared identifier"),
        ("acme.op affine_map<(d0) -> (d0 * d0)>", 32, "not affine"),
        ("%0 = arith.constant dense<[1, 2]> : tensor<3xi8>", 6, "lists 2 elements"),
        ("func.func @g(%a: f32) { ^bb0(%b: f32): return }", 1, "its first block can have none"),
        ("return %x : f32 ^bb1:", 1, "the function returns ()"),
        (
            "%0 = stablehlo.transpose %m, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<3x3xf32>",
            6,
            "not a permutation",
        ),
        (
            '%0 = "stablehlo.sort"(%m) : (tensor<2x3xf32>) -> tensor<2x3xf32>',
            6,
            "needs 1 region",
        ),
    ],
)
def test_an_error_has_its_place(line, column, message):
    with pytest.raises(Error, match=re.escape(message)) as caught:
        read(in_function(line))
    heading, quoted, caret = str(caught.value).split("\n")
    assert heading.startswith(f"input.mlir:2:{column}: error: ")
    assert (quoted, len(caret)) == (line, column)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ML\xefR\x0d", "bytecode"),
        ("module {}".encode("utf-16"), "UTF-16"),
        ("hello world", "expected an operation"),
        ("module {\n", "never closed"),
        ("acme.op " + "[" * 1000, "nest more than"),
    ],
)
def test_files_that_are_not_mlir(content, message):
    with pytest.raises(Error, match=rf"input.mlir:1:\d+: error: .*{message}"):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(Error, match=r"absent\.mlir:1:1: error: cannot read"):
        Source.read(tmp_path / "absent.mlir")


def damaged(text, generator):
    tokens = re.findall(r"%?\w+|\s+|.", text)
    at = generator.randrange(len(tokens))
    tokens[at : at + generator.choice([1, 1, 2, 6])] = generator.choice(
        ["", generator.choice(tokens), "-1", "9"]
    )
    return "".join(tokens)


@pytest.mark.parametrize("name", ["stablehlo", "upstream"])
def test_damaged_text_is_refused_or_printed(name, count=200):
    generator = random.Random(name)
    text = Path(__file__).with_name("inputs").joinpath(f"{name}.mlir").read_text()
    header, *functions = re.split(r"(?=^func\.func)", text, flags=re.MULTILINE)
    refused = 0
    for _ in range(count):
        sample = header + damaged(generator.choice(functions), generator)
        try:
            module = read(sample)
        except Error as error:
            assert error.where is not None
            refused += 1
        else:
            reprinted(sample, generic=True)
            respelled(module, generic=False)
    assert 0 < refused < count
