"""Rule files as someone writes them who knows egglog, and not this project."""

import pytest

import eqsat_opt
from eqsat_opt import Error
from eqsat_opt.egraph.supervisor import Supervisor
from tests.meaning import RULES, assert_same_meaning, body_ops, function, optimized

NEGATED_TWICE = function("%0 = stablehlo.negate %x : T\n%r = stablehlo.negate %0 : T")
MINUS_NEGATED = function("%0 = stablehlo.negate %x : T\n%r = stablehlo.subtract %x, %0 : T")
SEVEN_TIMES = function(
    """%two = arith.constant 2 : T
       %three = arith.constant 3 : T
       %0 = arith.muli %x, %two : T
       %1 = arith.muli %0, %three : T
       %r = arith.addi %1, %x : T""",
    T="i32",
)
CANCEL = "(rewrite (stablehlo.negate (stablehlo.negate x)) x)"
COUNTING = "(relation n (i64)) (n 0) (rule ((n i)) ((n (+ i 1))))"


def error_of(rules, text=NEGATED_TWICE):
    with pytest.raises(Error) as raised:
        eqsat_opt.optimize(text, rules)
    return raised.value


@pytest.mark.parametrize(
    "rules",
    [
        f"(ruleset fold) (with-ruleset fold {CANCEL}) (run fold 1)",
        f"(ruleset sharding) (with-ruleset sharding {CANCEL})",
        "(for ((= v (stablehlo.negate (stablehlo.negate x)))) ((union v x)))",
        f"{CANCEL} (run-schedule (let-scheduler slow (back-off)) (repeat 3 (run-with slow)))",
        f"{CANCEL} (let x 3) (check (= x 3))",
        f"{CANCEL} (datatype Op (Plus)) (datatype Type (I32)) (constructor c (Value) Value) (ruleset v)",
        """(datatype* (Tree (Node Trees) (Leaf Value)) (sort Trees (Vec Tree)))
           (with-dynamic-cost (constructor Wrapped (Tree) Value :cost 5))
           (rewrite (stablehlo.negate x) (Wrapped (Leaf x)))
           (rewrite (Wrapped (Leaf (Wrapped (Leaf x)))) x)""",
    ],
)
def test_other_ways_to_say_one_rewrite(rule_file, rules):
    assert body_ops(optimized(NEGATED_TWICE, rule_file(rules))) == []


def test_a_helper_inside_an_op_has_the_type_of_its_operand(rule_file):
    rules = """(constructor Neg (Value) Value)
        (rewrite (stablehlo.negate x) (Neg x) :subsume)
        (rewrite (stablehlo.subtract x y) (stablehlo.add x (Neg y)))
        (rewrite (stablehlo.add x (Neg (Neg y))) (stablehlo.add x y))"""
    assert body_ops(optimized(MINUS_NEGATED, rule_file(rules))) == ["add"]


def test_a_helper_has_the_type_of_what_it_equals(rule_file):
    rules = """(constructor Flip (Value) Value)
        (rewrite (stablehlo.transpose x (vec-of 1 0)) (Flip x))
        (rewrite (Flip (stablehlo.tanh (Flip x))) (stablehlo.tanh x))"""
    body = """%0 = stablehlo.transpose %x, dims = [1, 0] : (T) -> tensor<3x2xf32>
              %1 = stablehlo.tanh %0 : tensor<3x2xf32>
              %r = stablehlo.transpose %1, dims = [1, 0] : (tensor<3x2xf32>) -> T"""
    assert body_ops(optimized(function(body), rule_file(rules))) == ["tanh"]


def test_a_helper_is_never_written(rule_file):
    rules = """(constructor Tagged (String Value Value) Value)
        (rewrite (stablehlo.negate x) (Tagged "stablehlo.reverse" x x) :subsume)"""
    assert body_ops(optimized(MINUS_NEGATED, rule_file(rules))) == ["negate", "subtract"]


def test_an_analysis_with_a_merge_guards_rewrites(rule_file):
    rules = """(function const (Value) Rational :merge (max old new))
        (rule ((= v (arith.constant (Splat (Int n) _)))) ((set (const v) (rational n 1))))
        (rewrite (arith.muli (arith.muli x a) b) (arith.muli x (arith.constant (Splat (Int (numer k)) t)))
                 :when ((= k (* (const a) (const b))) (= t (type-of x))))
        (rule ((= v (arith.addi (arith.muli x a) x)) (= k (const a)) (= t (type-of x)))
              ((let factor (arith.constant (Splat (Int (+ (numer k) 1)) t))) (union v (arith.muli x factor))))"""
    assert body_ops(optimized(SEVEN_TIMES, rule_file(rules))) == ["constant", "muli"]


def test_a_files_own_language_and_globals_leave_the_packaged_rules_alone(rule_file):
    rules = """(datatype Math (Num BigRat) (Var String) (Add Math Math) (Mul Math Math :cost 3))
        (let a (Num (bigrat (bigint 0) (bigint 1))))
        (let x (Var "x"))
        (function sum (Math) Math :no-merge)
        (set (sum x) (Add x a))
        (let $sum (sum x))
        (rewrite (Add e a) e)
        (fail (check (= $sum x)))
        (run 2)
        (check (= $sum x))"""
    result = optimized(SEVEN_TIMES, [rule_file(rules), *RULES.glob("*.egg")])
    assert body_ops(result) == ["constant", "muli"]


def test_a_table_that_a_file_fills_is_its_own(rule_file):
    """As a fact of core, it would make flips along different axes cancel."""
    rules = """(relation disregard-attributes (String)) (disregard-attributes "acme.flip")
        (constructor acme.flip (Value) Value) (rewrite (acme.flip (acme.flip x)) x)"""
    body = '%0 = "acme.flip"(%x) {axis = 0} : (T) -> T\n%r = "acme.flip"(%0) {axis = 1} : (T) -> T'
    assert body_ops(eqsat_opt.optimize(function(body), rule_file(rules)).text) == ["flip", "flip"]


@pytest.mark.parametrize(("fast_math", "reached"), [(False, "(n 3)"), (True, "(n 3) (n -1)")])
def test_the_members_of_a_combined_ruleset_run_together_and_only_then(rule_file, fast_math, reached):
    rules = f"""(relation n (i64)) (n 0) (ruleset odd) (ruleset even)
        (rule ((n i) (= 0 (% i 2))) ((n (+ i 1))) :ruleset odd)
        (rule ((n i) (= 1 (% i 2))) ((n (+ i 1))) :ruleset even)
        (rule () ((n -1)) :ruleset fast-math)
        (with-ruleset even {CANCEL})
        (unstable-combined-ruleset both odd even) (unstable-combined-ruleset all both fast-math)
        (run all 3) (check {reached}) (fail (check (n 4))) {"" if fast_math else "(fail (check (n -1)))"}"""
    assert body_ops(optimized(NEGATED_TWICE, rule_file(rules), fast_math=fast_math)) == []


@pytest.mark.parametrize(
    "schedule",
    [
        "(run 100 :until (n 2) (n 5))",
        "(run 100 :until (n i) (= i 5))",
        "(function five () i64 :no-merge) (rule ((n 4)) ((set (five) 5)))"
        "(run-schedule (saturate (run :until (= (five) 5))))",
    ],
)
def test_until_waits_for_all_its_facts_here_and_in_the_export(rule_file, schedule):
    checks = "(check (n 5)) (fail (check (n 6)))"
    rules = rule_file(f"{CANCEL} {COUNTING} {schedule} {checks}")
    assert body_ops(optimized(NEGATED_TWICE, rules)) == []
    with Supervisor() as supervisor:
        assert supervisor.run(eqsat_opt.optimize(NEGATED_TWICE, rules, emit="egglog").text).sizes["n"] == 6


def test_a_rule_that_is_backed_off_gets_its_turn(rule_file):
    rules = (
        f"{CANCEL} (let-scheduler slow (back-off :match-limit 1)) (run-schedule (saturate (run-with slow)))"
    )
    lines = [f"%{at + 1} = stablehlo.negate %{at} : T" for at in range(6)]
    chain = function("\n".join([*lines, "return %6 : T"]), arguments="%0: T")
    assert body_ops(optimized(chain, rule_file(rules))) == []


def test_an_unextractable_op_is_avoided(rule_file):
    rules = """(constructor stablehlo.subtract (Value Value) Value :unextractable)
        (rewrite (stablehlo.subtract x y) (stablehlo.add x (stablehlo.negate y)))"""
    result = eqsat_opt.optimize(MINUS_NEGATED, rule_file(rules)).text
    assert body_ops(result) == ["negate", "negate", "add"]
    assert_same_meaning(MINUS_NEGATED, result)


def test_an_unextractable_foreign_op_is_not_made(rule_file):
    rules = """(datatype Value (acme.twice Value :unextractable))
        (rewrite (stablehlo.subtract x (stablehlo.negate x)) (acme.twice x))"""
    assert body_ops(optimized(MINUS_NEGATED, rule_file(rules))) == ["negate", "subtract"]


COLUMN_SUMS = function(
    """%zero = stablehlo.constant dense<0.0> : tensor<f32>
       %both = stablehlo.concatenate %x, %y, dim = 0 : (T, tensor<1x3xf32>) -> tensor<3x3xf32>
       %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
            : (T, tensor<f32>) -> tensor<3xf32>
       return %r, %both : tensor<3xf32>, tensor<3x3xf32>""",
    arguments="%x: T, %y: tensor<1x3xf32>",
    results="tensor<3xf32>, tensor<3x3xf32>",
)


@pytest.mark.parametrize(
    "rule",
    [
        "(rewrite (stablehlo.reduce xs zs (vec-of 0) f) (stablehlo.reduce xs zs (vec-of 1) f)",
        "(rule ((stablehlo.concatenate xs d)) ((union (vec-get xs 0) (vec-get xs 1)))",
    ],
)
def test_every_union_is_held_to_one_type(rule_file, rule):
    assert "the rule 'bad' says" in error_of(rule_file(f'{rule} :name "bad")'), COLUMN_SUMS).message


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('(rule ((stablehlo.abs x)) ((panic "no"))) (rule ((stablehlo.negate x)) (▸(panic "no")))', "no"),
        ("▸(function f () i64 :no-merge) (set (f) 1) (rule () ((set (f) 2)))", "'f' got two values"),
        ("▸(function rank () i64 :merge (/ old 0)) (set (rank) 1) (set (rank) 2)", ":merge of 'rank' failed"),
        (f"{COUNTING} (run 2) (check (n 2)) ▸(check (n 3))", "this check failed"),
        (f"{COUNTING} ▸(fail (check (n 0)))", "should have failed"),
        (f'{COUNTING} (run 2 :until (n ▸"one"))', "i64"),
        ("(rewrite (stablehlo.abs x) (stablehlo.reshape x ▸(shape x)))", "only a query can look up"),
        ("▸(birewrite (stablehlo.abs (stablehlo.abs x)) x)", "lone variable"),
        ("▸(extract 1)", "'extract' is not allowed"),
        ("▸(print-size)", "'print-size' is not allowed"),
        ("▸(prove (= 1 1))", "'prove' is not allowed"),
        ('(relation keep-best (String)) ▸(keep-best "Val")', "'keep-best' is not allowed"),
        ('(relation output (String)) ▸(shorthand (String) (output _0) save) (save "a")', "'shorthand'"),
        ('▸(fail (panic "no"))', "'fail' is allowed only"),
        ("(rule () ((▸unstable-fresh! Value)))", "'unstable-fresh!' is not supported"),
        ("(birewrite (stablehlo.abs x) (stablehlo.abs x) ▸:subsume)", "no option ':subsume'"),
        ("(rule () () ▸:when ((= 1 2)))", "no option ':when'"),
        ("(rewrite (stablehlo.abs x) x :when ((= 1 2)) ▸:when ())", "':when' is given twice"),
        ("(rewrite (stablehlo.abs x) x ▸:when (= 1 2) (= 1 1))", "one list of facts"),
        ("(rewrite (stablehlo.abs x) x :ruleset ▸mine)", "unknown ruleset 'mine'"),
        ("(constructor stablehlo.abs (Value) Value ▸:internal-hidden)", "no option ':internal-hidden'"),
        ("(constructor stablehlo.abs (Value) Value :cost ▸-1)", "whole number"),
        ("(datatype Expr ▸(Mul Expr Expr :cost 9))", "takes no ':cost'"),
        ("▸(ruleset a b)", "expected (ruleset name)"),
        ("(run 3 ▸:limit 4)", "no option ':limit'"),
        ("(ruleset a) (run-schedule (saturate a ▸:until (= 1 1)))", "no option ':until'"),
        ("(ruleset a) (run-schedule ▸(run a 3))", "(repeat count ruleset)"),
        ("(run-schedule ▸(eval 1))", "'eval' is no schedule"),
        ("(run-schedule (run-with ▸slow))", "no let-scheduler"),
        ("(unstable-combined-ruleset all ▸all)", "must be declared earlier"),
        ("(ruleset a) (with-ruleset a ▸(ruleset b))", "can hold only"),
    ],
)
def test_an_error_names_its_cause_at_the_mark(rule_file, rules, message):
    error = error_of(rule_file(rules.replace("▸", "")))
    assert f"rules.egg:1:{rules.index('▸') + 1}: error: " in str(error)
    assert message in error.message
