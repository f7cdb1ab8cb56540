"""Rules as researchers write them, true and false. Each group shares one run."""

import pytest

from eqsat_opt.checking import check

INT = "(arith.constant (Splat (Int {}) t))"
POWER_OF_TWO = ":when ((> k 0) (= 0 (& k (- k 1))))"
DOT = "(stablehlo.dot {} {} u v e)"
SUM = "(Result (stablehlo.reduce (vec-of {}) inits dims body) 0)"


@pytest.fixture
def verdicts(rule_file):
    """Checks rules, each of which is given by its name and its parts."""

    def run(rules, preamble="", samples=16):
        forms = (
            f'({"" if text.startswith(("rule ", "birewrite ")) else "rewrite "}{text} :name "{name}")'
            for name, text in rules.items()
        )
        return {
            verdict.name: verdict for verdict in check([rule_file("\n".join([preamble, *forms]))], samples)
        }

    return run


def statuses(found):
    return {name: str(verdict.status) for name, verdict in found.items()}


def test_true_scalar_rules_are_proved_for_stated_types(verdicts):
    found = verdicts(
        {
            "wraps": "(arith.subi (arith.addi x y) y) x",
            "constants": f"(arith.muli x {INT.format('k')}) (arith.shli x {INT.format('(log2 k)')}) {POWER_OF_TWO}",
            "negative zero": "(stablehlo.add x (stablehlo.constant (Splat (NegativeZero) t))) x",
            "own flag": '(arith.addf x (arith.constant (Splat (Float 0.0) t)) f) x :when ((set-contains f "nsz"))',
            "rare guard": f"(arith.andi x {INT.format('k')}) (arith.andi {INT.format('k')} x) :when ((= (* 3 k) 3000021))",
            "both ways": "birewrite (arith.muli x (arith.addi y z)) (arith.addi (arith.muli x y) (arith.muli x z))",
            "affine": "(Mod (Add x (Mul y (Num 8))) (Num 4)) (Mod x (Num 4))",
            "reals": "(math.log (math.exp x)) x :ruleset fast-math",
            "own table": "(arith.negf (arith.negf x)) x :when ((= a (bit false)) (= 1 (+ a 1)))",
        },
        "(function bit (bool) i64 :merge old) (set (bit false) 0)",
    )
    assert set(statuses(found).values()) == {"proved"}, statuses(found)
    assert len(found) == 9
    assert found["wraps"].detail == "for i1 i8 i16 i32 i64 index"
    assert found["rare guard"].detail == "for i32 i64 index"
    assert found["affine"].detail == "for all integers"
    assert found["reals"].detail == "over the reals"


def test_rules_that_are_false_for_rare_values_are_refuted(verdicts):
    magic = f'(arith.cmpi (arith.muli x {INT.format(12345)}) {INT.format(987654321)} "eq")'
    found = verdicts(
        {
            "signed zero": "(stablehlo.negate (stablehlo.subtract x y)) (stablehlo.subtract y x)",
            "rounding": "(arith.addf (arith.addf x y) z) (arith.addf x (arith.addf y z))",
            "wrapping": "(arith.divsi (arith.muli x y) y) x",
            "nan": '(stablehlo.not (stablehlo.compare x y "LT" o)) (stablehlo.compare x y "GE" o)',
            "lowest": f'(arith.cmpi (math.absi x) {INT.format(0)} "sge") (arith.cmpi x x "eq")',
            "magic": f"(arith.select {magic} y z) z",
            "magic in a layout": f"(Transpose (arith.select {magic} y z) p) (Transpose z p)",
            "poison": "(arith.addi (arith.addi x y f) z f) (arith.addi x (arith.addi y z f) f)",
            "trap": "(arith.subi x x) (arith.remui x x)",
            "too few flags": '(arith.mulf x c f) c :when ((= c (arith.constant (Splat (Float 0.0) t))) (set-contains f "nnan"))',
            "one type": '(stablehlo.convert (stablehlo.convert x "f32") e) x :when ((= e (element-type x)))',
            "one direction": "birewrite (arith.addi (arith.subi x y) y) (arith.addi (arith.subi x y) (arith.addi y (arith.remui y y)))",
            "negative divisor": "(FloorDiv (FloorDiv x (Num a)) (Num b)) (FloorDiv x (Num (* a b)))",
        }
    )
    assert statuses(found) == dict.fromkeys(found, "refuted")
    assert "x = 0.0 : tensor<f32>\n  y = 0.0 : tensor<f32>" in found["signed zero"].detail
    assert "= -0.0 : tensor<f32>" in found["signed zero"].detail
    assert "x = -2147483648" in found["lowest"].detail
    assert "poison" in found["poison"].detail
    assert "undefined behaviour" in found["trap"].detail


def test_fast_math_rules_are_held_to_the_reals(verdicts):
    rules = {
        "regroup": "(stablehlo.add (stablehlo.add x y) z) (stablehlo.add x (stablehlo.add y z))",
        "chain": f"{DOT.format(DOT.format('a', 'b'), 'c')} {DOT.format('a', DOT.format('b', 'c'))} :when ((= e (element-type a)) (= 2 (rank b)))",
        "sign": "(math.sqrt (arith.mulf x x)) x",
        "domain": "(math.log (arith.mulf x y)) (arith.addf (math.log x) (math.log y))",
        "threshold": "(arith.minimumf x (arith.constant (Splat (Float k) t))) x :when ((> k 1000000.0))",
        "integers": "(stablehlo.divide (stablehlo.multiply x y) y) x",
    }
    found = verdicts({name: f"{text} :ruleset fast-math" for name, text in rules.items()})
    assert statuses(found) == {**dict.fromkeys(rules, "refuted"), "regroup": "proved", "chain": "tested"}
    assert "fast-math frees only floats" in found["integers"].detail


def test_layout_rules(verdicts):
    twice = "(stablehlo.transpose (stablehlo.transpose x p) q)"
    true = {
        "compose": f"{twice} (stablehlo.transpose x (compose p q))",
        "any op": "(Unary f (stablehlo.reverse x d)) (stablehlo.reverse (Unary f x) d)",
        "tosa": "(tosa.transpose (tosa.add x y) p) (tosa.add (tosa.transpose x p) (tosa.transpose y p))",
        "linalg": "(linalg.transpose (linalg.transpose x i p) j q) x :when ((= p (inverse q)))",
        "tensorflow": "(tf.Reshape (tf.Reshape x a) b) (tf.Reshape x b)",
    }
    false = {
        "wrong order": f"{twice} (stablehlo.transpose x (compose q p))",
        "three-cycle": f"{twice} x :when ((= p q) (= (shape x) (pick (shape x) p)))",
        "one extent": "(stablehlo.reverse x (vec-of 0)) x :when ((= 7 (vec-get (shape x) 0)))",
        "stretched": '(tosa.sub (tosa.add x y) y) x :when ((= "i32" (element-type x)))',
        "dynamic": "(stablehlo.dynamic_update_slice x u at) u :when ((= (shape x) (shape u)))",
    }
    compose = "(primitive compose (Ints Ints) Ints (pick _0 _1))"
    found = verdicts(true, compose) | verdicts(false, compose, samples=60)
    assert statuses(found) == dict.fromkeys(true, "tested") | dict.fromkeys(false, "refuted")
    assert "the types differ" in found["stretched"].detail


def test_only_the_order_of_an_ops_own_sum_may_change(verdicts):
    is_sum = '(= v (Result (stablehlo.reduce xs inits dims body) 0)) (applies body "stablehlo.add")'
    found = verdicts(
        {
            "order": f"rule ({is_sum} (operand-at xs 0 (stablehlo.reverse x dims))) ((union v {SUM.format('x')}))",
            "linear": f"rule ({is_sum} (operand-at xs 0 (stablehlo.add x y)) (= (vec-get inits 0) (stablehlo.constant (Splat (Float 0.0) t))))"
            f" ((union v (stablehlo.add {SUM.format('x')} {SUM.format('y')})))",
            "any body": f'rule ((= v (Result (stablehlo.reduce xs inits dims body) 0)) (operand-at xs 0 (stablehlo.reverse x dims)) (= "i32" (element-type x)))'
            f" ((union v {SUM.format('x')}))",
            "precision": '(stablehlo.dot x y p q e) (stablehlo.dot x y p "DEFAULT" e)',
            "distribute": f"(stablehlo.add {DOT.format('a', 'b')} {DOT.format('a', 'c')}) {DOT.format('a', '(stablehlo.add b c)')}",
        },
        samples=40,
    )
    assert statuses(found) == dict.fromkeys(found, "refuted") | {"order": "tested"}
    assert len(found) == 5
    assert "is multiplied with the precision DEFAULT, and not HIGH" in found["precision"].detail
    assert "up to the order of sums" in found["order"].detail


def test_rules_with_helpers(verdicts):
    found = verdicts(
        {
            "exp": "rule ((= v (stablehlo.exponential x))) ((positive v))",
            "abs of positive": "(stablehlo.abs x) x :when ((positive x))",
            "halved": f"rule ((= v (arith.shrui x {INT.format(1)}))) ((natural v))",
            "product": "rule ((= v (arith.muli x y)) (natural x) (natural y)) ((natural v))",
            "abs of natural": "(math.absi x) x :when ((natural x))",
            "true fact": 'rule ((= v (stablehlo.xor x x))) ((fills-with v "0"))',
            "false fact": 'rule ((= v (stablehlo.divide x x))) ((fills-with v "1"))',
        },
        '(include "scalars/elements.egg") (relation positive (Value)) (relation natural (Value))',
        samples=24,
    )
    assert statuses(found) == {
        "exp": "tested",
        "abs of positive": "tested",
        "halved": "unchecked",
        "product": "unchecked",
        "abs of natural": "refuted",
        "true fact": "tested",
        "false fact": "refuted",
    }
    assert "'product'" in found["abs of natural"].detail


def test_what_cannot_be_checked_says_why(verdicts):
    found = verdicts(
        {
            "foreign": "(acme.flip (acme.flip x)) x",
            "never": "(stablehlo.negate x) x :when ((> (rank x) 3) (< (rank x) 2))",
            "ill-typed": "(stablehlo.negate x) (stablehlo.reverse x (vec-of 9))",
            "no equation": "rule ((= v (stablehlo.negate x))) ((seen v))",
        },
        "(constructor acme.flip (Value) Value) (relation seen (Value))",
        samples=4,
    )
    assert set(statuses(found).values()) == {"unchecked"}
    assert "'acme.flip' is a foreign op" in found["foreign"].detail
    assert "no sample met" in found["never"].detail
    assert "operands do not fit" in found["ill-typed"].detail
    assert "unites no values" in found["no equation"].detail
