import math

import pytest

import eqsat_opt
from eqsat_opt.egraph.costs import ASSUMED_EXTENT
from tests.meaning import RULES, assert_same_meaning, body_ops, function

SUBTRACT = "(birewrite (stablehlo.subtract x y) (stablehlo.add x (stablehlo.negate y)))\n"
SPELLED_OUT = ["negate", "add"]


def difference(T="tensor<2x3xi32>"):
    return function("%r = stablehlo.subtract %x, %y : T", T=T, arguments="%x: T, %y: T")


def run(text, rules, **options):
    result, statistics = eqsat_opt.optimize(text, rules, **options)
    assert_same_meaning(text, result)
    return body_ops(result), statistics


@pytest.mark.parametrize(
    "statement",
    [
        "(rule ((stablehlo.subtract x y)) ((set-cost (stablehlo.subtract x y) 5000)))",
        "(set-cost (Binary f x y) 1) (set-cost (stablehlo.subtract x y) 5000)",
    ],
)
def test_a_stated_cost_steers_extraction_and_the_totals(rule_file, statement):
    ops, statistics = run(difference(), rule_file(SUBTRACT + statement))
    assert ops == SPELLED_OUT
    assert statistics.cost_before == 5000 > statistics.cost_after


def test_a_cost_as_a_function_of_shapes(rule_file):
    rules = rule_file(
        SUBTRACT
        + """(set-cost (stablehlo.subtract x y) (* n n) :when ((= n (size-of (shape x)))))
             (set-cost (stablehlo.add x y) (* 4 (size-of (shape x))))
             (set-cost (stablehlo.negate x) 2)"""
    )
    types = ("tensor<3xi32>", "tensor<10xi32>", "tensor<?xi32>")
    text = "".join(difference(T).replace("@main", f"@f{at}") for at, T in enumerate(types))
    ops, statistics = run(text, rules)
    assert ops == ["subtract", *SPELLED_OUT, *SPELLED_OUT]
    assert statistics.cost_before == 9 + 100 + ASSUMED_EXTENT**2
    assert statistics.cost_after == 9 + 42 + 4 * ASSUMED_EXTENT + 2


def test_a_cost_can_depend_on_the_operands_and_holds_with_any_flags(rule_file):
    rules = rule_file(
        "(set-cost (arith.addi x y) 7) (set-cost (arith.addi (arith.muli a b) c) 0) (set-cost (arith.muli a b) 100)"
    )
    body = """%0 = arith.muli %x, %x overflow<nsw> : T
              %1 = arith.addi %0, %x overflow<nsw> : T
              %r = arith.addi %1, %x : T"""
    statistics = eqsat_opt.optimize(function(body, T="i32"), rules).statistics
    assert statistics.cost_before == statistics.cost_after == 107


def test_a_repeated_declaration_scales_the_cost(rule_file):
    plain = run(difference(), rule_file(SUBTRACT))[1].cost_before
    ops, statistics = run(
        difference(), rule_file(SUBTRACT + "(constructor stablehlo.subtract (Value Value) Value :cost 9)")
    )
    assert (ops, statistics.cost_before) == (SPELLED_OUT, 9 * plain)


@pytest.mark.parametrize(
    "statement", ['(forbid "stablehlo.subtract")', "(forbid (stablehlo.subtract x y) :when ((= 2 (rank x))))"]
)
def test_a_forbidden_op_goes_at_any_cost(rule_file, statement):
    ops, statistics = run(difference(), rule_file(SUBTRACT + statement))
    assert (ops, statistics.warnings) == (SPELLED_OUT, [])
    assert statistics.cost_before < statistics.cost_after < 1000


def test_a_forbidden_dialect_is_left_only_where_nothing_else_will_do(rule_file):
    rules = rule_file('(forbid "chlo") (rewrite (chlo.square x) (stablehlo.multiply x x))')
    text = function("%0 = chlo.erf %x : T -> T\n%r = chlo.square %0 : T -> T")
    ops, statistics = run(text, rules)
    assert ops == ["erf", "multiply"]
    (warning,) = statistics.warnings
    assert warning.startswith("<input>:2:") and "'chlo.erf' is forbidden" in warning


def test_a_cost_in_a_called_function_counts_for_each_call(rule_file):
    text = difference().replace("func.func @main", "func.func private @f") + function(
        "%0 = call @f(%x, %x) : (T, T) -> T\n%r = call @f(%0, %x) : (T, T) -> T", T="tensor<2x3xi32>"
    )
    rules = rule_file("(set-cost (stablehlo.subtract x y) 11)")
    for files in ([rules], [rules, RULES / "inline.egg"]):
        statistics = run(text, files)[1]
        assert statistics.cost_before == statistics.cost_after == 22


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("(set-cost (stablehlo.subtract x y) -3)", "2:1: error: a cost must be zero or more"),
        ("(set-cost (stablehlo.subtract x y))", r"2:1: error: expected \(set-cost"),
        ("(set-cost (stablehlo.subtract x y) 1.5)", "2:.*i64"),
        ("(set-cost (Mod x y) 3)", "2:11: error: only an op has a cost"),
        ('(forbid "mhlo")', "2:9: error: .* use --legalize-to"),
        ('(forbid "stablehlo.subtact")', "2:9: error: there is no op or dialect"),
    ],
)
def test_a_bad_statement(rule_file, statement, message):
    with pytest.raises(eqsat_opt.Error, match=message):
        eqsat_opt.optimize(difference(), rule_file(SUBTRACT + statement))


def test_a_cost_model_in_python(rule_file):
    seen = {}

    def cost(op):
        seen[op.name] = op
        return math.inf if op.name == "stablehlo.subtract" else 1.5 * math.prod(op.results[0].shape)

    ops, statistics = run(difference(), rule_file(SUBTRACT + "(set-cost (stablehlo.add x y) 77)"), cost=cost)
    assert (ops, statistics.cost_after) == (SPELLED_OUT, 18)
    assert seen["stablehlo.add"].cost == 77
    assert [(type.shape, type.element) for type in seen["stablehlo.add"].operands] == [((2, 3), "i32")] * 2


@pytest.mark.parametrize("answer", [None, 0.3])
def test_a_cost_model_must_give_a_cost(answer):
    with pytest.raises(ValueError, match=r"the cost model gave .* for stablehlo\.subtract"):
        eqsat_opt.optimize(difference(), [], cost=lambda op: answer)
