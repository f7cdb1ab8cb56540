"""The corners of MLIR's grammar. Each line of inputs/language.txt is a file that mlir-opt 22 accepts."""

from pathlib import Path

import pytest

import eqsat_opt
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.symbols import symbol_name
from eqsat_opt.ir.types import Type
from tests.frontend.oracles import as_mlir_opt_prints, read, reprinted
from tests.meaning import body_ops, optimized

CASES = Path(__file__).with_name("inputs").joinpath("language.txt").read_text(encoding="utf-8").splitlines()


def test_what_is_printed_prints_the_same_again():
    printed = [reprinted(case) for case in CASES]
    assert [reprinted(text) for text in printed] == printed


def test_mlir_opt_reads_the_same_in_what_is_printed():
    expected = as_mlir_opt_prints(22, CASES, "--mlir-print-op-generic")
    assert all(expected)
    for generic in (False, True):
        printed = [reprinted(case, generic=generic) for case in CASES]
        assert as_mlir_opt_prints(22, printed, "--mlir-print-op-generic") == expected


def test_an_alias_may_be_an_element_type():
    text = """!e = i32
    func.func @main(%x: tensor<4x!e>) -> tensor<4xi32> {
      %0 = arith.addi %x, %x : tensor<4x!e>
      %1 = arith.subi %0, %x : tensor<4x!e>
      return %1 : tensor<4xi32>
    }"""
    assert body_ops(optimized(text)) == []


def test_a_result_number_is_no_alias():
    text = '#1 = affine_map<(i) -> (i)> %r.:2 = "a.b"() : () -> (i8, i8) "a.c"(%r. #1) : (i8) -> ()'
    assert '"a.c"(%r.#1)' in reprinted(text)


@pytest.mark.parametrize(
    ("type", "truths"),
    [
        ("vector<2x[4]xi8>", "vector<2x[4]xi1>"),
        ("tensor<*xi8>", "tensor<*xi1>"),
        ('tensor<4xi8, "e">', 'tensor<4xi1, "e">'),
    ],
)
def test_a_comparison_keeps_the_shape_of_any_type(type, truths):
    *_, comparison = read(f"%x = acme.make %0 = arith.cmpi eq, %x, %x : {type}").body.walk()
    assert str(comparison.results[0].type) == truths


def test_only_an_unreachable_block_may_use_a_value_before_its_definition():
    text = "func.func @f() {{ {} ^a: cf.br ^b ^b: %0 = arith.addi %0, %0 : i8 return }}"
    assert "arith.addi %0, %0" in reprinted(text.format("return"))
    with pytest.raises(Error, match="used before it is defined"):
        read(text.format("cf.br ^a"))


def test_a_header_may_use_a_value_of_a_block_that_comes_later():
    text = """func.func @f(%x: f32) {
      cf.br ^b
    ^a:
      acme.launch inputs(%y : f32) { acme.stop 0 }
      return
    ^b:
      %y = arith.negf %x : f32
      cf.br ^a
    }"""
    assert "%y = arith.negf" in eqsat_opt.optimize(text, []).text


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        (["@f", '@"f"', r'@"\66"'], "f"),
        ([r'@"a\""', r'"a\22"'], r"a\22"),
        (['@"é"', r'@"\C3\A9"'], "é"),
        ([r'@"\n\\"', r'@"\0a\5c"'], r"\0A\\"),
    ],
)
def test_a_symbol_has_one_name_however_it_is_escaped(spellings, name):
    assert set(map(symbol_name, spellings)) == {name}


@pytest.mark.parametrize(
    ("text", "type", "integers"),
    [
        ("dense<[1, - 2, 0x10]>", "tensor<3xi32>", (1, -2, 16)),
        ("dense<255>", "tensor<2xi8>", (-1, -1)),
        ("dense<[true, false]>", "tensor<2xi1>", (1, 0)),
        ("dense<>", "tensor<0xi8>", ()),
        ("dense<0x3C00>", "tensor<2xf16>", None),
        ("dense<1>", "tensor<5xi8>", None),
    ],
)
def test_the_integers_of_a_small_constant(text, type, integers):
    assert Literal(text, Type.parse(type)).integers(4) == integers


def test_an_exact_division_runs_and_is_not_merged_with_a_plain_one():
    text = """func.func @main(%x: i32) -> (i32, i32) {
      %c = arith.constant 3 : i32
      %y = arith.muli %x, %c : i32
      %0 = arith.divsi %y, %c exact : i32
      %1 = arith.divsi %y, %c : i32
      return %0, %1 : i32, i32
    }"""
    assert body_ops(optimized(text)).count("divsi") == 2
