import re

import pytest

import eqsat_opt
from eqsat_opt import Error
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.supervisor import Supervisor
from tests.meaning import RULES, body_ops, function, optimized

LOG_EXP = function("%0 = stablehlo.exponential %x : T\n%r = stablehlo.log %0 : T")
FLIP = "(constructor acme.flip (Value) Value)\n(rewrite (acme.flip (acme.flip x)) x)"


def flips(*attributes, T="tensor<2x3xf32>"):
    lines = [f'%{at + 1} = "acme.flip"(%{at}) {text} : (T) -> T' for at, text in enumerate(attributes)]
    return function("\n".join([*lines, f"return %{len(lines)} : T"]), T=T, arguments="%0: T")


def test_a_rewrite_is_a_whole_file(rule_file):
    rules = rule_file("(rewrite (stablehlo.log (stablehlo.exponential x)) x)")
    assert body_ops(eqsat_opt.optimize(LOG_EXP, rules).text) == []


def test_the_default_rules_keep_log_of_exp():
    assert body_ops(optimized(LOG_EXP)) == ["exponential", "log"]


def test_a_rule_makes_ops_without_spelling_their_types(rule_file):
    rules = rule_file(
        '(rewrite (stablehlo.tanh (stablehlo.transpose x p)) (stablehlo.transpose (stablehlo.tanh x) p) :name "sink")'
    )
    body = """%t = stablehlo.transpose %x, dims = [1, 0] : (T) -> tensor<3x2xf32>
              %r = stablehlo.tanh %t : tensor<3x2xf32>
              %s = stablehlo.tanh %x : T
              return %r, %s : tensor<3x2xf32>, T"""
    text = function(body, results="tensor<3x2xf32>, T")
    assert body_ops(optimized(text, [rules])) == ["tanh", "transpose"]
    assert eqsat_opt.optimize(text, [rules]).statistics.matches["sink"] >= 1


@pytest.mark.parametrize("flags", ["", "overflow<nsw>"])
def test_a_pattern_without_flags_matches_any(rule_file, flags):
    rules = rule_file("(rewrite (arith.subi (arith.addi x y) y) x)")
    body = f"%0 = arith.addi %x, %y {flags} : T\n%r = arith.subi %0, %y : T"
    assert body_ops(optimized(function(body, T="i32", arguments="%x: T, %y: T"), rules)) == []


def test_the_survivor_has_only_the_flags_that_both_had(rule_file):
    body = """%0 = arith.addi %x, %y overflow<nsw, nuw> : T
              %1 = arith.addi %y, %x overflow<nuw> : T
              %r = arith.muli %0, %1 : T"""
    rules = rule_file("(rewrite (arith.addi x y) (arith.addi y x))")
    result = optimized(function(body, T="i32", arguments="%x: T, %y: T"), rules)
    assert body_ops(result) == ["addi", "muli"]
    assert "nsw" not in result


@pytest.mark.parametrize("type", ["tensor<2x3xf32>", "!acme.thing"])
def test_a_foreign_op(rule_file, type):
    assert body_ops(eqsat_opt.optimize(flips("", "", "", T=type), rule_file(FLIP)).text) == ["flip"]


def test_a_foreign_op_is_opaque_until_it_is_declared():
    assert body_ops(eqsat_opt.optimize(flips("", "")).text) == ["flip", "flip"]


def test_a_foreign_op_with_other_attributes_is_left_alone(rule_file):
    assert body_ops(eqsat_opt.optimize(flips("", "{axis = 1}"), rule_file(FLIP)).text) == ["flip", "flip"]


def test_a_foreign_op_that_changes_its_type_is_left_alone(rule_file):
    body = '%0 = "acme.flip"(%x) : (T) -> tensor<3x2xf32>\n%r = "acme.flip"(%0) : (tensor<3x2xf32>) -> T'
    assert body_ops(eqsat_opt.optimize(function(body), rule_file(FLIP)).text) == ["flip", "flip"]


def test_a_foreign_op_with_a_shape_rule(rule_file):
    body = '%0 = "acme.flip"(%x) : (T) -> tensor<3x2xf32>\n%r = "acme.flip"(%0) : (tensor<3x2xf32>) -> T'
    rules = rule_file(
        FLIP + "(rule ((= v (acme.flip x)) (= s (shape x))) ((set (shape v) (pick s (vec-of 1 0)))))"
    )
    assert body_ops(eqsat_opt.optimize(function(body), rules).text) == []


def test_attributes_of_a_foreign_op_come_in_order_of_name(rule_file):
    rules = rule_file(
        """(constructor acme.flip (Value i64 Ints String) Value)
           (rewrite (acme.flip (acme.flip x m ds mode) n es mode) (acme.flip x (+ m n) (vec-append ds es) mode))"""
    )
    text = flips(
        '{mode = "a\\22b", dims = array<i64: 1>, by = 2 : i32}',
        '{by = 3 : i32, dims = array<i64>, mode = "a\\22b"}',
    )
    result = eqsat_opt.optimize(text, rules).text
    assert '"acme.flip"(%0) {by = 5 : i32, dims = array<i64: 1>, mode = "a\\22b"}' in result


def test_attributes_with_other_names_are_not_confused(rule_file):
    rules = rule_file("(constructor acme.flip (Value i64) Value) (rewrite (acme.flip (acme.flip x n) n) x)")
    assert body_ops(eqsat_opt.optimize(flips("{a = 1}", "{b = 1}"), rules).text) == ["flip", "flip"]


def test_a_file_may_repeat_a_declaration_and_reuse_a_name(rule_file):
    rules = rule_file(
        """(constructor stablehlo.log (Value) Value)
           (relation wanted (i64))
           (rewrite (stablehlo.log (stablehlo.exponential rank)) rank)"""
    )
    assert body_ops(eqsat_opt.optimize(LOG_EXP, [rules, RULES / "transpose.egg"]).text) == []


def test_fast_math_rules_wait_for_their_flag(rule_file):
    rules = rule_file("(rewrite (stablehlo.log (stablehlo.exponential x)) x :ruleset fast-math)")
    assert body_ops(eqsat_opt.optimize(LOG_EXP, rules).text) == ["exponential", "log"]
    assert body_ops(eqsat_opt.optimize(LOG_EXP, rules, fast_math=True).text) == []


@pytest.mark.parametrize(
    ("rules", "place", "message"),
    [
        ("\n(rewrite (stablehlo.lgo x) x)", "2:11", "did you mean 'stablehlo.log'"),
        ("(rewrite (stablehlo.log x y) x)", "1:10", "takes 1 argument"),
        ("(rewrite (stablehlo.log x) x", "1:1", "never closed"),
        ("(rewrite (stablehlo.log x) y)", "1:28", "y"),
        ("(rewrite (stablehlo.log 3) 3)", "1:", "i64"),
        ("(rewrte (stablehlo.log x) x)", "1:2", "did you mean 'rewrite'"),
        ('(include "other.egg")', "1:1", "'include' is allowed only"),
        ('(output "file" 1)', "1:1", "not allowed"),
        ('(rule ((= x (py-eval "1"))) ())', "1:14", "cannot run Python"),
        ('(rewrite (stablehlo.log x) (stablehlo.convert x "f16") :name "bad")', "1:1", "'bad' says"),
    ],
)
def test_a_broken_rule_gets_a_located_error(rule_file, rules, place, message):
    with pytest.raises(Error) as raised:
        eqsat_opt.optimize(LOG_EXP, rule_file(rules))
    assert f"rules.egg:{place}" in str(raised.value)
    assert message in raised.value.message


def test_an_op_that_does_not_fit_its_operands_is_not_made(rule_file):
    rules = rule_file('(rewrite (stablehlo.log x) (stablehlo.add x (stablehlo.convert x "f16")) :name "odd")')
    text, statistics = eqsat_opt.optimize(LOG_EXP, rules)
    assert body_ops(text) == ["exponential", "log"]
    assert "'odd'" in statistics.warnings[0]


@pytest.mark.parametrize("path", sorted(RULES.glob("*.egg")), ids=lambda path: path.name)
def test_each_packaged_file_compiles_alone(path):
    program = load_program([path], fast_math=True)
    with Supervisor() as supervisor:
        assert not supervisor.run(program.text).changed
    assert not [name for name in program.rules if re.search(r"\.egg:\d+$", name)], "each rule has a name"


def test_the_order_of_the_files_changes_nothing():
    paths = sorted(RULES.glob("*.egg"))
    assert load_program(paths[::-1]).text == load_program(paths).text == load_program(None).text


@pytest.mark.parametrize("page", ["README.md", "rules/README.md"])
def test_the_rules_in_the_docs_load(rule_file, page):
    snippets = re.findall(r"```lisp\n(.*?)```", (RULES.parent / page).read_text(), re.DOTALL)
    assert snippets
    body = "%r = arith.subi %x, %x : T"
    result = optimized(function(body, T="i32"), rule_file("\n".join(snippets)))
    assert body_ops(result) == (["constant"] if "sub-self" in "".join(snippets) else ["subi"])
