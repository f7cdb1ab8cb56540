"""rules/affine.egg. Starting the engine takes longer than most cases, so they run in batches."""

import shutil
from functools import cache
from pathlib import Path
from random import Random

import pytest

import eqsat_opt
from benchmarks.affine import MLIR_OPT, aliased_maps, left_by_mlir_opt, maps_in, module_of
from benchmarks.affine_maps import FAMILIES, compiler_maps, random_expression
from benchmarks.affine_values import counterexample
from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.frontend.affine import parse_affine
from eqsat_opt.ir.affine import Binary, Constant, Dim, cost, parts_of, substitute

AFFINE = [Path(__file__).parents[2] / "rules/affine.egg"]
DIMS = [Dim(0), Dim(1), Dim(2)]
COUNTERS = [Dim(0, 32), Dim(1, 8), Dim(2, 100)]
MAX = 2**63 - 1

DIGITS = {
    "(d0 floordiv 4) floordiv 8": "d0 floordiv 32",
    "(d0 floordiv 32) * 32 + ((d0 floordiv 4) mod 8) * 4 + d0 mod 4": "d0",
    "(d0 * 8 + d1 mod 8) floordiv 8": "d0",
    "((d0 mod 32) floordiv 4) * 4 + d0 mod 4": "d0 mod 32",
    "(d0 mod 60) mod 6": "d0 mod 6",
    "(d0 * 6) floordiv 12": "d0 floordiv 2",
    "(d0 * 6 + d1 mod 6) floordiv 24": "d0 floordiv 4",
    " + ".join(f"((d0 floordiv {2**bit}) mod 2) * {2**bit}" for bit in range(12)): "d0 mod 4096",
}
PADDING = {
    "(d0 + 7) floordiv 8 - d0 ceildiv 8": "0",
    "(d0 - 1) floordiv 8 + 1": "d0 ceildiv 8",
    "(d0 ceildiv 4) ceildiv 8": "d0 ceildiv 32",
    "(8 - d0 mod 8) mod 8": "(-d0) mod 8",
    "d0 floordiv 4 + (d0 mod 4) ceildiv 4": "d0 ceildiv 4",
}
RANGES = {
    "(d0 mod 35) mod 40": "d0 mod 35",
    "(d0 mod 5 + d1 mod 7) floordiv 11": "0",
    "(d1 mod 3 + d0 * 24 + (d2 mod 4) * 5) floordiv 24": "d0",
    "(d0 * 8 + 7 - d1 mod 5) floordiv 8": "d0",
    "(d0 * 16 + (d1 floordiv 3) mod 11 + 2) floordiv 48": "d0 floordiv 3",
    "(d0 mod 12 - d0 * 16) floordiv 16": "-d0",
}
SYMBOLS = {
    "(d0 floordiv s0) * s0 + d0 mod s0": "d0",
    "(d0 * s0 + d1 mod s0) floordiv s0": "d0",
    "(d0 + s0 - 1) floordiv s0": "d0 ceildiv s0",
    "((d0 floordiv s0) mod s1) * s0 + d0 mod s0": "d0 mod (s0 * s1)",
    "(d0 * s0) floordiv (s0 * 2)": "d0 floordiv 2",
    "(d0 floordiv (s1 - s0)) * (s1 - s0) + d0 mod (s1 - s0)": "d0",
    "(d0 floordiv (s0 ceildiv 4)) * (s0 ceildiv 4) + d0 mod (s0 ceildiv 4)": "d0",
    "(5 + 15 + 12 - s0) * (s2 - d0 + d1 - d1)": "(s2 - d0) * (32 - s0)",
}
WRITING = {
    "3 + s1 + d1 + s0 + d0": "d0 + d1 + s0 + s1 + 3",
    "d0 + d0": "d0 * 2",
    "d1 + d0 + d1": "d0 + d1 * 2",
    "4 * d1 + -2": "d1 * 4 - 2",
    "s0 * d0": "d0 * s0",
    "d0 * -1 + s0": "s0 - d0",
    "d0 + d1 * -3": "d0 - d1 * 3",
    "d0 * 4 + d1 * 4": "(d0 + d1) * 4",
}
SIGNS = {
    "d0 - (d0 + 1)": "-1",
    "((d0 - (d0 + 2)) floordiv 8) mod 8": "7",
    "-7 floordiv 2": "-4",
    "-7 mod 2": "1",
    "-7 ceildiv 2": "-3",
    "(((s0 * 2) ceildiv 4) * 5 + s0 * 42) ceildiv s0": "((s0 ceildiv 2) * 5) ceildiv s0 + 42",
}
STAYS = [
    "d0 mod 8",
    "d0 floordiv s0",
    "(d0 mod 35) mod 4",
    "(d0 mod 5 + d1 mod 7) floordiv 10",
    "d0 + (d0 floordiv -3) * 3",
    "d0 floordiv -1",
    "(d0 floordiv 2) floordiv -3",
    "d0 ceildiv -3",
    "d0 mod 0",
    "7 floordiv 0",
    "(d0 * s0) floordiv (s0 * s1)",  # both symbols may be negative
    f"{MAX} * 2",
    f"{MAX} + 1",
    f"(d0 * {MAX}) * 2",
    f"(d0 floordiv {MAX}) floordiv 2",
]
CASES = DIGITS | PADDING | RANGES | SYMBOLS | WRITING | SIGNS | {text: text for text in STAYS}


def simplify_expressions(exprs, rules):
    with Supervisor() as supervisor:
        return Engine(supervisor, load_program(rules)).simplify(exprs)


def expression(text):
    return parse_affine(f"affine_map<(d0, d1, d2)[s0, s1, s2] -> ({text})>").results[0]


def doubled_terms(expr):
    """An upper bound on the places where `x + x` becomes `x * 2`, which costs 1 more."""
    leaves = [part for part in parts_of(expr) if cost(part) == 0 and not isinstance(part, Constant)]
    return len(leaves) - len(set(leaves))


def simplified(exprs):
    """Also checks that each result has the value of its input, and is no dearer."""
    results = simplify_expressions(exprs, AFFINE)
    for before, after in zip(exprs, results, strict=True):
        assert counterexample(before, after) is None, f"{before} is not {after}"
        assert cost(after) <= cost(before) + doubled_terms(before), f"{before} is cheaper than {after}"
    return results


def simplified_texts(texts):
    return [str(result) for result in simplified([expression(text) for text in texts])]


@cache
def results_of_cases():
    return dict(zip(CASES, simplified_texts(CASES), strict=True))


@pytest.mark.parametrize("text", CASES, ids=lambda text: text[:70])
def test_simplifies(text):
    assert results_of_cases()[text] == CASES[text]


def test_the_check_by_value_finds_wrong_results():
    for before, after in [("d0 mod 8", "d0"), ("d0", "(d0 * s0) floordiv s0"), ("d0 floordiv s0", "0")]:
        assert counterexample(expression(before), expression(after))


def test_results_stay_as_they_are():
    results = list(CASES.values())
    assert simplified_texts(results) == results


def test_equal_neighbours_do_not_change_how_a_map_is_printed():
    equals = [
        ("(d0 * 2) mod 4", "(d0 * 6) mod 4"),
        ("-(d0 ceildiv 6)", "(-d0) floordiv 6"),
        ("(s0 + 33) floordiv 32", "(s0 + 2) ceildiv 32"),
        ("(d0 mod 32) floordiv 4", "(d0 floordiv 4) mod 8"),
        ("(d1 + 1) * 4", "4 + 4 * d1"),
        ("d2 * 2 + s0", "s0 + d2 + d2"),
    ]
    firsts, seconds = zip(*equals, strict=True)
    alone = simplified_texts(firsts)
    assert simplified_texts(seconds) == alone
    assert simplified_texts(seconds + firsts) == alone + alone


def test_a_divisor_that_is_secretly_zero_does_not_spoil_other_maps():
    zero = "((s0 mod 4) floordiv 4)"
    broken = [f"(d0 * {zero}) floordiv {zero}", f"d0 mod {zero}", f"d0 ceildiv ({zero} - 3)"]
    sound = ["d0 + 1", "d0 mod 0", "d0 ceildiv -3"]
    results = simplify_expressions([expression(text) for text in broken + sound], AFFINE)
    assert [str(result) for result in results[len(broken) :]] == sound


def test_extents_of_dimensions_are_used():
    cases = {
        "d0 mod 32": "d0",
        "(d2 * 8 + d1) floordiv 8": "d2",
        "((d0 * 8 + d1) floordiv 4) mod 64": "d0 * 2 + d1 floordiv 4",
        "(d0 + d1) floordiv 38": "(d0 + d1) floordiv 38",
    }
    results = simplified([substitute(expression(text), COUNTERS) for text in cases])
    assert [str(result) for result in results] == list(cases.values())


@pytest.mark.parametrize(
    ("dims", "constants"),
    [
        (DIMS, range(-9, 17)),
        (COUNTERS, range(-9, 17)),
        (DIMS, [MAX, -MAX, 2**62, -(2**62), 2**62 + 1, 2**32, 3037000500, -2, -1, 0, 1, 2, 3]),
    ],
    ids=["small constants", "known extents", "overflow"],
)
def test_random_expressions_keep_their_values(dims, constants):
    random = Random(0)
    exprs = [random_expression(random, random.randint(2, 4), dims, constants) for _ in range(120)]
    results = simplified(exprs)
    assert sum(map(cost, results)) < 0.9 * sum(map(cost, exprs))
    assert [str(expression(str(result))) for result in results] == list(map(str, results))


def test_generated_maps_cost_a_fifth_of_what_mlir_opt_leaves():
    maps = [item for family in FAMILIES for item in compiler_maps(family, 10)]
    ours = sum(map(cost, simplified([expr for item in maps for expr in item.results])))
    if shutil.which(MLIR_OPT) is None:
        pytest.skip(f"the values agree, but {MLIR_OPT} is not installed to compare costs")
    assert ours <= 0.2 * sum(item.cost for item in left_by_mlir_opt(maps))


def test_deep_and_wide_expressions_saturate():
    deep = Dim(0)
    for level in range(12):
        deep = Binary("mod", Binary("+", Binary("*", deep, Constant(5)), Constant(3)), Constant(64 - level))
    wide = expression(" + ".join(f"d{term % 3} floordiv {term + 2}" for term in range(150)))
    power = expression(" * ".join(f"(s0 + s1 + {factor})" for factor in range(20)))
    maps = [f"affine_map<(d0, d1, d2)[s0, s1] -> ({expr})>" for expr in (deep, wide, power)]
    text, statistics = eqsat_opt.optimize(module_of(maps), AFFINE)
    assert statistics.stop_reason == "saturated"
    assert statistics.iterations[-1].nodes < 20_000
    for before, after in zip((deep, wide, power), maps_in(text), strict=True):
        assert counterexample(before, after.results[0]) is None


def test_maps_and_sets_are_simplified_wherever_they_stand():
    whole = "(d0 floordiv 4) * 4 + d0 mod 4"
    text, _ = eqsat_opt.optimize(
        f"""
        #shifted = affine_map<(d0) -> ({whole} + 1)>
        func.func @f(%i: index, %n: index,
                     %m: memref<8xf32, affine_map<(d0) -> ({whole} + 2)>>, %t: tensor<8xf32>)
            -> (index, index, index, tensor<8xf32>) {{
          %a = affine.apply #shifted(%i)
          %b = affine.min affine_map<(d0) -> ({whole} + 3, 9)>(%i)
          %c = affine.max affine_map<(d0) -> ({whole} + 4, 9)>(%i)
          affine.if affine_set<(d0)[s0] : ({whole} >= s0, (d0 mod 8) mod 2 == 0)>(%i)[%n] {{
            "test.use"() {{map = affine_map<(d0) -> ({whole} + 5)>}} : () -> ()
          }}
          %r = linalg.generic {{
            indexing_maps = [affine_map<(d0) -> (7 - ({whole}))>, affine_map<(d0) -> (d0)>],
            iterator_types = ["parallel"]
          }} ins(%t : tensor<8xf32>) outs(%t : tensor<8xf32>) {{
          ^bb0(%x: f32, %y: f32):
            linalg.yield %x : f32
          }} -> tensor<8xf32>
          return %a, %b, %c, %r : index, index, index, tensor<8xf32>
        }}
        """
    )
    results = ["d0 + 1", "d0 + 2", "d0 + 3, 9", "d0 + 4, 9", "d0 + 5", "7 - d0", "d0"]
    assert set(map(str, aliased_maps(text).values())) == {
        *(f"affine_map<(d0) -> ({result})>" for result in results),
        "affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 mod 2 == 0)>",
    }


def test_only_the_rules_simplify():
    exprs = [expression("1 + d0 + 1"), expression("(d0 floordiv 4) floordiv 8")]
    assert simplify_expressions(exprs, rules=[]) == exprs


def test_reference_file(shared):
    before = aliased_maps((shared / "reference/affine-map.mlir").read_text())
    text, _ = eqsat_opt.optimize(module_of(list(before.values())), AFFINE)
    after = dict(zip(before, maps_in(text), strict=True))
    assert len(after) == 71
    for name, old in before.items():
        for pair in zip(old.results, after[name].results, strict=True):
            assert counterexample(*pair) is None, name
    assert len({after[f"#map3{suffix}"] for suffix in ["", *"abcdefghijkl"]}) == 1
    assert sum(item.cost for item in after.values()) < 369
