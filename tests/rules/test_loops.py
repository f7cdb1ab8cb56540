"""Hoisting, decided branches, empty loops, and the maps of affine ops. The cases are in loops.mlir."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import eqsat_opt
from benchmarks import native
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.backend.validation import compare
from eqsat_opt.egraph.program_costs import Prices, module_cost
from tests.backend.running import assert_identical
from tests.frontend.oracles import as_mlir_opt_prints, reprinted
from tests.meaning import RULES, read
from tests.rules.scalar_programs import program

TEXT = Path(__file__).with_name("loops.mlir").read_text(encoding="utf-8")
EXPECTED = {name: ops for ops, name in re.findall(r"// ?(.*)\nfunc.func @(\w+)", TEXT)}
RANDOM = "".join(program(seed, has_regions=seed < 4) for seed in range(14))


@cache
def optimization(text):
    return eqsat_opt.optimize(text, time_limit=600)


def optimized(text):
    result, statistics = optimization(text)
    assert (statistics.stop_reason, statistics.warnings) == ("saturated", [])
    assert statistics.cost_after <= statistics.cost_before
    return result


@cache
def functions(text):
    return entry.functions(read(text))


def outline(region):
    """Constants come first, since their place does not matter."""
    ops = [op for block in region.blocks for op in block.operations[:-1]]
    return " ".join(
        re.split("[._]", op.name)[-1] + "".join(f"[{outline(inner)}]" for inner in op.regions)
        for op in sorted(ops, key=lambda op: not op.name.endswith("constant"))
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_what_is_left(name):
    assert outline(functions(optimized(TEXT))[name].regions[0]) == EXPECTED[name]


@pytest.mark.parametrize("text", [TEXT, RANDOM], ids=["cases", "random"])
def test_the_meaning_stays(text):
    report = compare(read(text), read(optimized(text)), max_trials=10)
    assert (report.differences, report.skipped) == ([], [])


def test_composed_maps_and_subscripts():
    result = optimized(TEXT)
    (apply, _) = functions(result)["applies_compose"].body.operations
    assert str(apply.attributes["map"]) == "affine_map<(d0) -> (d0 * 2 + 1)>"
    for text in ("affine.for %j = 0 to 4 {", "%flat[%i + %j]", "%m[%i floordiv 4, %j]"):
        assert text in result


def test_the_generic_form_gives_the_same_and_stays_generic():
    result = optimized(reprinted(TEXT, generic=True))
    assert {name: outline(op.regions[0]) for name, op in functions(result).items()} == EXPECTED
    assert not re.search(
        r'(?<!")\b(arith\.|scf\.for|affine\.(for|load|store|apply))', result.replace("#arith.", "")
    )


def test_nothing_moves_without_the_rules():
    result, _ = eqsat_opt.optimize(TEXT, [RULES / "fold.egg"])
    for name in ("invariants_leave", "tiles", "applies_compose", "stablehlo_regions"):
        assert outline(functions(result)[name].regions[0]) == outline(functions(TEXT)[name].regions[0])


def test_mlir_opt_accepts_the_results():
    assert all(as_mlir_opt_prints(19, [optimized(RANDOM)]))
    upstream = optimized(TEXT).partition("func.func @stablehlo_regions")[0]
    assert all(as_mlir_opt_prints(22, [upstream, optimized(RANDOM)]))


def test_results_agree_with_the_input_as_native_code():
    if tool := native.missing_tool():
        pytest.skip(f"{tool} is not installed")
    library, module, generator = (
        native.Library(RANDOM, level=0),
        read(optimized(RANDOM)),
        np.random.default_rng(0),
    )
    for name, function in [*entry.functions(module).items()] * 5:
        types = entry.input_types(module, function)
        inputs = [sample(Draw.SPECIAL, type.shape, dtype_of(type), generator) for type in types]
        found = interpreter.run(module, function, inputs)
        for ours, theirs in zip(found, library.call(name, inputs), strict=True):
            assert_identical(ours, theirs)


def test_a_long_chain_of_applies_becomes_one():
    links = "".join(f"%v{at + 1} = affine.apply affine_map<(d0) -> (d0 + 1)>(%v{at})\n" for at in range(80))
    result = optimized(f"func.func @f(%v0: index) -> index {{\n{links}return %v80 : index\n}}")
    assert (result.count("affine.apply"), result.count("(d0 + 80)")) == (1, 1)


def test_a_malformed_loop_is_left_alone():
    text = """func.func @f(%n: index) -> index {
      %r = scf.for %i = %n to %n step %n iter_args(%a = %n) -> index { scf.yield }
      return %r : index
    }"""
    assert "scf.for" in optimized(text)


def test_an_apply_that_stays_is_not_repeated_in_its_users():
    text = """func.func @f(%i: index, %j: index) -> (index, index) {
      %a = affine.apply affine_map<(d0, d1) -> (d0 * 3 + d1 * 5)>(%i, %j)
      %b = affine.apply affine_map<(d0) -> (d0 + 1)>(%a)
      return %a, %b : index, index
    }"""
    assert "(d0) -> (d0 + 1)" in optimized(text)


def test_the_cost_after_is_that_of_the_printed_result():
    cost_after = optimization(TEXT).statistics.cost_after
    assert cost_after == module_cost(read(optimized(TEXT)), Prices({}))


def test_a_loop_that_runs_once_costs_no_less_than_its_counter():
    assert "affine.for" not in optimized(
        'func.func @f() { affine.for %i = 3 to 4 { "a.b"(%i) : (index) -> () } return }'
    )


def test_a_constant_symbol_never_gives_way_to_an_equal_value_that_is_none():
    text = """func.func @f(%m: memref<8xi32>, %x: i32, %p: i1) {
      affine.for %i = 0 to 2 {
        %four = scf.if %p -> index {
          %k = arith.constant 4 : index
          memref.store %x, %m[%i] : memref<8xi32>
          scf.yield %k : index
        } else {
          %two = arith.constant 2 : index
          %k = arith.addi %two, %two : index
          scf.yield %k : index
        }
        %c4 = arith.constant 4 : index
        %c7 = arith.constant 7 : index
        %same = arith.minsi %four, %c7 : index
        memref.store %x, %m[%same] : memref<8xi32>
        affine.for %j = 0 to affine_map<()[s0] -> (s0 floordiv (s0 - 2))>()[%c4] {
          affine.store %x, %m[%j] : memref<8xi32>
        }
      }
      return
    }"""
    *_, inner = (op for op in read(optimized(text)).body.walk() if op.name == "affine.for")
    assert [value.definer.name for value in inner.operands] == ["arith.constant"]
