import json
import shlex

import pytest

import eqsat_opt
from eqsat_opt.tools.opt import main
from tests.fuzzing.families import LAYOUTS, PRODUCTS, random_module
from tests.meaning import RULES, function
from tests.rules.layout_programs import Program

MINE = """(rewrite (stablehlo.subtract x (stablehlo.negate y)) (stablehlo.add x y) :name "minus, minus")
(rewrite (stablehlo.add x y) (stablehlo.add y x) :name "commute")
(relation never-negative (Value))
(rule ((= v (stablehlo.abs x))) ((never-negative v)) :name "abs-is-positive")
(rewrite (stablehlo.abs x) x :when ((never-negative x)) :name "abs-of-positive")
(rewrite (stablehlo.multiply x (stablehlo.negate y)) (stablehlo.negate (stablehlo.multiply x y)) :name "negate-out")
(rewrite (stablehlo.negate (stablehlo.negate x)) x :name "negate-twice")
(rewrite (stablehlo.tanh (stablehlo.tanh _)) (stablehlo.tanh (Val 0)) :name "idle")
"""
PROGRAM = function(
    """%n = stablehlo.negate %y : T
%d = stablehlo.subtract %x, %n : T
%a = stablehlo.abs %d : T
%b = stablehlo.abs %a : T
%m = stablehlo.negate %x : T
%p = stablehlo.multiply %b, %m : T
%unused = stablehlo.sine %p : T
%r = stablehlo.negate %p : T""",
    arguments="%x: T, %y: T",
)


def test_each_change_has_its_rules_and_its_saving(rule_file):
    rules = rule_file(MINE)
    statistics = eqsat_opt.optimize(PROGRAM, rules, explain=True).statistics
    explanation = statistics.explanation
    assert [(change.location, change.outcome, change.rules) for change in explanation.changes] == [
        ("<input>:2:6", "went with %d", ["minus, minus"]),
        ("<input>:3:6", "became stablehlo.add", ["minus, minus"]),
        ("<input>:5:6", "was replaced by %a", ["abs-of-positive"]),
        ("<input>:6:6", "went with %r", ["negate-out", "negate-twice"]),
        ("<input>:7:6", "went with %r", ["negate-out", "negate-twice"]),
        ("<input>:8:11", "is not needed", []),
        ("<input>:9:6", "became stablehlo.multiply", ["negate-out", "negate-twice"]),
    ]
    assert (
        sum(change.saving or 0 for change in explanation.changes)
        == statistics.cost_before - statistics.cost_after
    )
    assert "abs-is-positive" in explanation.rules
    assert (explanation.lost_on_cost, explanation.never_matched, explanation.also_needed) == (
        ["commute"],
        ["idle"],
        [],
    )
    assert explanation.locations["commute"] == f"{rules}:2:1"


@pytest.mark.parametrize("limit", [[], ["--node-limit=40"]])
def test_the_printed_flags_reach_the_same_result(rule_file, tmp_path, capsys, limit):
    endless = "(rule ((= v (stablehlo.negate x))) ((stablehlo.negate (stablehlo.tanh v))))"
    files = [str(rule_file(MINE + endless * len(limit))), str(rule_file(PROGRAM, "in.mlir")), *limit]
    assert main([*files, "--explain", f"--stats-json={tmp_path / 'stats.json'}"]) == 0
    result, report = capsys.readouterr()
    assert (
        "in.mlir:5:6: %b = stablehlo.abs was replaced by %a, saving 241\n    by abs-of-positive\n" in report
    )
    assert ("--iterations=" in report) == bool(limit)
    assert "commute" in json.loads((tmp_path / "stats.json").read_text())["explanation"]["lost_on_cost"]
    assert main([*files, *shlex.split(report.splitlines()[-1])]) == 0
    assert capsys.readouterr().out == result


def test_only_the_named_rules_run(rule_file):
    text, statistics = eqsat_opt.optimize(PROGRAM, rule_file(MINE), only_rules=["minus, minus"])
    assert [name for name, count in statistics.matches.items() if count] == ["minus, minus"]
    assert text.count("stablehlo.abs") == 2
    with pytest.raises(eqsat_opt.Error, match="has the name 'comute'; did you mean 'commute'"):
        eqsat_opt.optimize(PROGRAM, rule_file(MINE), only_rules=["comute"])


def explained_truly(text, **options):
    result, statistics = eqsat_opt.optimize(text, explain=True, **options)
    explanation = statistics.explanation
    assert eqsat_opt.optimize(text, only_rules=explanation.rules, **options).text == result
    assert {name for change in explanation.changes for name in change.rules} <= set(explanation.rules)
    assert not set(explanation.rules) & {*explanation.lost_on_cost, *explanation.never_matched}
    return explanation


def test_folds_fusions_and_maps_are_traced_to_their_rules():
    folded = function(
        "%0 = stablehlo.constant dense<[1.0, 2.0]> : T\n%1 = stablehlo.sqrt %0 : T\n%r = stablehlo.add %1, %0 : T",
        T="tensor<2xf32>",
    )
    maps = '"acme.use"() {a = affine_map<(d0) -> ((d0 floordiv 4) floordiv 8)>, b = affine_map<(d0) -> (d0 ceildiv 1)>} : () -> ()'
    text = "\n// -----\n".join([folded, maps, (RULES.parent / "examples" / "kernel.mlir").read_text()])
    changes = explained_truly(text, split_input_file=True).changes
    rules = {change.op: set(change.rules) for change in changes}
    assert rules["%r = stablehlo.add"] == {"fold-unary", "fold-binary"}
    nested, by_one = (found for op, found in rules.items() if op.startswith("affine_map"))
    assert "floordiv-nested" in nested - by_one
    assert "ceildiv-as-floordiv" in by_one - nested
    assert all(change.rules for change in changes)


LOOP = """func.func @main(%x: i32, %n: index, %y: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %a = scf.if %true -> i32 {
    %zero = arith.constant 0 : i32
    scf.yield %zero : i32
  } else {
    %square = arith.muli %x, %x : i32
    scf.yield %square : i32
  }
  %b = arith.addi %x, %a : i32
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> i32 {
    %invariant = arith.xori %b, %y : i32
    %next = arith.addi %sum, %invariant : i32
    scf.yield %next : i32
  }
  return %r : i32
}"""


def test_loops_branches_and_later_rounds_are_explained():
    changes = {change.op.split()[0]: change for change in explained_truly(LOOP).changes}
    assert changes["%a"].rules == ["constant-branch"]
    assert changes["%a"].saving > 0
    assert changes["%invariant"].outcome == "moved out of scf.for"
    assert "hoist-invariant" in changes["%invariant"].rules
    assert (changes["%b"].outcome, changes["%b"].rules) == ("was replaced by %x", ["right-identity"])


def test_generated_programs_are_explained_truly():
    programs = [
        random_module(LAYOUTS, range(4)),
        random_module(PRODUCTS, range(3)),
        Program(0, "generic", (2, 3, 4)).text(6, needs_transposes=True),
    ]
    assert len(explained_truly("\n// -----\n".join(programs), split_input_file=True).changes) > 40


@pytest.mark.parametrize("name", ["reference/affine-map.mlir", "models/resnet50_fwd.mlir"])
def test_public_programs_are_explained_truly(shared, name):
    assert len(explained_truly((shared / name).read_text()).changes) > 40
