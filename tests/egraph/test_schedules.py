import pytest

import eqsat_opt
from tests.meaning import RULES, body_ops, function

# Each step takes one op off the top of a chain. That is false of the last, but it shows how many steps ran.
PEEL = """(relation next (Value))
(rule ((input-operand "" v)) ((next v)) :ruleset analysis)
(rule ((next v) (= v (stablehlo.abs x))) ((union v x) (next x)) RULESET)
"""
CHAIN = function(
    "\n".join(f"%{at + 1} = stablehlo.abs %{at} : T" for at in range(6)) + "\nreturn %6 : T",
    arguments="%0: T",
)


@pytest.mark.parametrize(
    ("ruleset", "schedule", "left"),
    [
        ("", "(run 2)", 4),
        (":ruleset peel", "(ruleset peel) (run peel 1) (run-schedule (repeat 2 (seq peel (run peel))))", 1),
        (":ruleset peel", "(ruleset peel) (ruleset idle) (run-schedule (run idle) (saturate peel))", 0),
    ],
)
def test_a_schedule_runs_once_as_in_egglog(rule_file, ruleset, schedule, left):
    text, statistics = eqsat_opt.optimize(CHAIN, rule_file(PEEL.replace("RULESET", ruleset) + schedule))
    assert (len(body_ops(text)), statistics.stop_reason) == (left, "saturated")


def test_a_later_phase_sees_the_unions_and_types_of_an_earlier_one_and_not_the_reverse(rule_file):
    rules = """(ruleset expand) (ruleset cancel)
        (rewrite (stablehlo.subtract x y) (stablehlo.add x (stablehlo.negate y)) :ruleset expand)
        (rewrite (stablehlo.negate (stablehlo.negate x)) x :ruleset cancel)"""
    text = function("%0 = stablehlo.negate %x : T\n%r = stablehlo.subtract %x, %0 : T")
    for phases, ops in (("expand cancel", ["add"]), ("cancel expand", ["negate", "subtract"])):
        schedule = "".join(f"(saturate {phase})" for phase in phases.split())
        assert body_ops(eqsat_opt.optimize(text, rule_file(f"{rules} (run-schedule {schedule})")).text) == ops


def test_limits_hold_within_a_schedule_that_never_ends(rule_file):
    endless = """(relation counted (i64)) (counted 0) (rule ((counted n)) ((counted (+ n 1))))
        (rewrite (stablehlo.abs (stablehlo.abs x)) (stablehlo.abs x)) (run-schedule (saturate (run)))"""
    text, statistics = eqsat_opt.optimize(CHAIN, rule_file(endless), iterations=5)
    assert (body_ops(text), statistics.stop_reason) == (["abs"], "iteration-limit")


def test_one_files_schedule_does_not_hold_back_another(rule_file):
    files = [rule_file("(run 1)", "short.egg"), rule_file(PEEL.replace("RULESET", ""))]
    assert body_ops(eqsat_opt.optimize(CHAIN, files).text) == []


def test_an_edited_copy_of_a_packaged_file_keeps_its_schedule(rule_file):
    copy = rule_file((RULES / "affine.egg").read_text() + ";; edited")
    text = '"acme.use"() {map = affine_map<(d0) -> ((d0 floordiv 4) floordiv 8)>} : () -> ()'
    result, statistics = eqsat_opt.optimize(text, copy)
    assert "d0 floordiv 32" in result
    assert len(statistics.iterations) < 5
