import gc

import pytest

import eqsat_opt
from eqsat_opt.egraph import worker
from tests.meaning import assert_same_meaning, body_ops, function

EXPLOSIVE = """(rewrite (arith.addi x y) (arith.addi y x))
               (birewrite (arith.addi (arith.addi x y) z) (arith.addi x (arith.addi y z)))
               (rewrite (arith.subi (arith.xori x y) (arith.xori x y)) (arith.xori x x))"""
ENDLESS = """(relation counted (i64)) (counted 0) (ruleset count)
             (rule ((counted n)) ((counted (+ (* 2 n) 1)) (counted (+ (* 2 n) 2))) :ruleset count)
             (run-schedule (saturate count))"""


def long_sum(count):
    lines = ["%same = arith.xori %a0, %a1 : T", "%s0 = arith.subi %same, %same : T"]
    lines += [f"%s{at + 1} = arith.addi %s{at}, %a{at} : T" for at in range(count)]
    arguments = ", ".join(f"%a{at}: T" for at in range(count))
    return function("\n".join([*lines, f"return %s{count} : T"]), T="i32", arguments=arguments)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"iterations": 3}, "iteration-limit"),
        ({"node_limit": 2000}, "node-limit"),
        ({"time_limit": 1, "node_limit": 10**9}, "time-limit"),
        ({"memory_limit": 0.08}, "memory-limit"),
    ],
)
def test_a_limit_gives_the_best_result_so_far(rule_file, limit, reason):
    text = long_sum(30)
    result, statistics = eqsat_opt.optimize(text, rule_file(EXPLOSIVE), **limit)
    assert statistics.stop_reason == reason
    assert max(iteration.nodes for iteration in statistics.iterations) <= limit.get("node_limit", 500_000)
    assert len(statistics.iterations) - 1 <= limit.get("iterations", 2000)
    assert "subi" not in body_ops(result)
    assert_same_meaning(text, result)


@pytest.mark.parametrize(
    ("limit", "reason"), [({"time_limit": 0.3}, "time-limit"), ({"memory_limit": 0.1}, "memory-limit")]
)
def test_an_iteration_that_never_ends_is_stopped(rule_file, limit, reason):
    result, statistics = eqsat_opt.optimize(long_sum(3), rule_file(ENDLESS), **limit)
    assert statistics.stop_reason == reason
    assert body_ops(result) == body_ops(long_sum(3))


@pytest.mark.parametrize("limit", ["iterations", "node_limit", "time_limit", "memory_limit"])
def test_a_limit_of_zero_leaves_the_input(rule_file, limit):
    result, statistics = eqsat_opt.optimize(long_sum(3), rule_file(EXPLOSIVE), **{limit: 0})
    assert statistics.stop_reason.startswith(limit[:4])
    assert body_ops(result) == body_ops(long_sum(3))


def test_the_same_input_gives_the_same_bytes_at_a_limit(rule_file):
    results = {eqsat_opt.optimize(long_sum(12), rule_file(EXPLOSIVE), node_limit=3000).text for _ in range(2)}
    assert len(results) == 1


def test_a_long_run_of_like_terms_stays_small():
    steps = "\n".join(f"%s{at + 1} = arith.addi %s{at}, %y : T" for at in range(1000))
    text = function(f"{steps}\nreturn %s1000 : T", T="i32", arguments="%s0: T, %y: T")
    result, statistics = eqsat_opt.optimize(text, node_limit=4000)
    assert statistics.stop_reason == "saturated"
    assert body_ops(result) == ["constant", "muli", "addi"]
    assert_same_meaning(text, result)


def test_reading_the_e_graph_leaves_no_copy_of_it():
    server = worker._Server()
    server.run("(relation seen (i64)) (seen 1)", "input")
    gc.collect()
    assert server.read(["seen"], {}, None)["seen"][0][0] == (1,)
    assert gc.collect() == 0
