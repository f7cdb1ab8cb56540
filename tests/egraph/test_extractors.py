import itertools
import math
import random
from graphlib import CycleError, TopologicalSorter

import pytest

import eqsat_opt
from eqsat_opt.egraph import ilp
from eqsat_opt.egraph.costs import FORBIDDEN
from eqsat_opt.egraph.extraction import Problem, cost_of, in_use, is_in_time, reachable
from eqsat_opt.egraph.options import Option
from eqsat_opt.egraph.sharing import with_shared_class
from eqsat_opt.egraph.terms import ClassId, Node
from tests.meaning import RULES, body_ops, function, optimized

SIDE_BY_SIDE = """func.func @main(%a: tensor<64x64xi32>, %b: tensor<64x2xi32>, %c: tensor<64x3xi32>) -> (tensor<64x2xi32>, tensor<64x3xi32>) {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<64x64xi32>, tensor<64x2xi32>) -> tensor<64x2xi32>
  %1 = stablehlo.dot_general %a, %c, contracting_dims = [1] x [0] : (tensor<64x64xi32>, tensor<64x3xi32>) -> tensor<64x3xi32>
  return %0, %1 : tensor<64x2xi32>, tensor<64x3xi32>
}"""
JOINED = ["concatenate", "dot_general", "slice", "slice"]


@pytest.mark.parametrize(
    ("extract", "ops"), [("greedy", ["dot_general"] * 2), ("auto", JOINED), ("ilp", JOINED)]
)
def test_two_switches_that_only_pay_together(extract, ops):
    assert body_ops(optimized(SIDE_BY_SIDE, RULES / "contractions.egg", extract=extract)) == ops


def random_problem(seed, size, most_options=3):
    """Classes 0 and 1 are leaves, of which the second comes too late for one root. Cycles are common."""
    rng, classes = random.Random(seed), [ClassId(number) for number in range(size)]
    options = {}
    for number, owner in enumerate(classes[2:], 2):
        pools = [
            [classes[0], *classes[2:number]],
            *[classes[max(0, number - 8) : number + 8]] * rng.randrange(most_options),
        ]
        options[owner] = [
            Option(
                Node("op", (number, at)),
                tuple(
                    dict.fromkeys(
                        rng.choices(pool, k=2) if at else [pool[-1 if size > 20 else 0], rng.choice(pool)]
                    )
                ),
                rng.randint(1, 20) + FORBIDDEN * (rng.random() < 0.1),
            )
            for at, pool in enumerate(pools)
        ]
    roots = dict.fromkeys([*rng.sample(classes[2:], size // 3), classes[-1]], 9) | {classes[size // 2]: 3}
    return Problem(options, {classes[0]: -1, classes[1]: 5}, roots, {})


def valid_cost(problem, choice):
    choice = in_use(choice, problem.roots)
    try:
        TopologicalSorter({owner: option.children for owner, option in choice.items()}).prepare()
    except CycleError:
        return math.inf
    return cost_of(choice) if is_in_time(problem, choice) else math.inf


def first_options(problem):
    return in_use({owner: options[0] for owner, options in reachable(problem).items()}, problem.roots)


def test_the_ilp_finds_what_exhaustive_search_finds():
    for seed in range(50):
        problem = random_problem(seed, 9)
        options = reachable(problem)
        choices = (dict(zip(options, picks, strict=True)) for picks in itertools.product(*options.values()))
        found = ilp.improved(problem, first_options(problem), True, math.inf)
        assert valid_cost(problem, found) == min(valid_cost(problem, choice) for choice in choices), seed


def test_a_shared_class_never_makes_a_choice_worse():
    gains = 0
    for seed in range(300):
        problem = random_problem(seed, 16)
        start = first_options(problem)
        found = with_shared_class(problem, start, math.inf)
        assert valid_cost(problem, found) <= valid_cost(problem, start), seed
        gains += found is not start
    assert gains


def test_windows_improve_a_large_block_and_repeat(monkeypatch):
    monkeypatch.setattr(ilp, "_WINDOW", 12)
    for seed in range(3):
        problem = random_problem(seed, 70)
        first, second = (ilp.improved(problem, first_options(problem), False, math.inf) for _ in range(2))
        assert valid_cost(problem, first) < valid_cost(problem, first_options(problem))
        assert first == second


def test_the_greedy_choice_stands_when_the_ilp_has_no_time(monkeypatch):
    monkeypatch.setattr("eqsat_opt.egraph.extractors._ILP_SHARE", 1e-9)
    text, statistics = eqsat_opt.optimize(SIDE_BY_SIDE, RULES / "contractions.egg", extract="ilp")
    assert (body_ops(text), statistics.stop_reason) == (["dot_general"] * 2, "time-limit")


DOUBLE_NEGATION = (
    "(rewrite (stablehlo.negate (stablehlo.negate x)) x) (rewrite (stablehlo.add x y) (stablehlo.add y x))"
)
SUM = function("%0 = stablehlo.negate %x : T\n%1 = stablehlo.negate %0 : T\n%r = stablehlo.add %0, %1 : T")


def test_an_extractor_in_python(rule_file):
    def last_nodes(egraph):
        assert {node["op"] for node in egraph["nodes"].values()} == {
            "Leaf",
            "stablehlo.negate",
            "stablehlo.add",
        }
        return {node["eclass"]: name for name, node in egraph["nodes"].items()}

    assert "stablehlo.add %x, %0" in optimized(SUM, rule_file(DOUBLE_NEGATION), extract=last_nodes)
    with pytest.raises(ValueError, match="the extractor chose None, which is no node of the class"):
        eqsat_opt.optimize(SUM, rule_file(DOUBLE_NEGATION), extract=lambda egraph: {})


def test_an_extractor_may_not_choose_a_cycle(rule_file):
    rules = rule_file("(rewrite (stablehlo.abs x) (stablehlo.abs (stablehlo.abs x)))")
    with pytest.raises(ValueError, match="chose a cycle"):
        eqsat_opt.optimize(
            function("%r = stablehlo.abs %x : T"),
            rules,
            extract=lambda egraph: {node["eclass"]: name for name, node in egraph["nodes"].items()},
        )
