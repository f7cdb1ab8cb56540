"""What the planner chooses for sdy programs, and what it says about it."""

import json
import re
import subprocess
import sys

import pytest

import eqsat_opt
from eqsat_opt.ir.location import Error, Source
from eqsat_opt.sharding import choosing, ilp
from eqsat_opt.sharding.machine import Machine
from eqsat_opt.tools.opt import main
from tests.meaning import RULES
from tests.sharding.programs import ALONE, DOT, collectives, outcomes_of, plan_of, sdy

EXAMPLES = RULES.parent / "examples"
PRODUCT = f"%r = stablehlo.dot_general %x, %w, {DOT}"
COPY = "%r = stablehlo.tanh %x : T"
WHOLE = 512 * 512 * 4

RESHARDINGS = {
    ("-,-", "d,m"): [],
    ("d,m", "d,-"): [("all-gather", "m", WHOLE // 8 * 3)],
    ("d,m", "dm,-"): [("all-to-all", "m", WHOLE // 8 * 3 // 4)],
    ("dm,-", "md,-"): [("collective-permute", "dm", WHOLE // 8)],
}
BAD_SHARDINGS = {
    '<@other, [{"d"}, {}]>': "unknown mesh @other",
    '<@mesh, [{"q"}, {}]>': 'unknown axis "q"',
    '<@mesh, [{"d"}, {"d"}]>': 'axis "d" of mesh @mesh is used twice',
    '<@mesh, [{"m":(1)2}, {"m"}]>': 'axis "m" of mesh @mesh is used twice',
    '<@mesh, [{"m":(2)4}, {}]>': '"m":(2)4 is no part of an axis of size 4',
    '<@mesh, [{"d"}]>': "the sharding has 1 dimension, but tensor<512x512xf32> has rank 2",
}
SOFTMAX = sdy('%r = "acme.softmax"(%x) : (T) -> T', {"x": "dm,-"}, "dm,-")
SWISH = sdy('%r = "acme.swish"(%x) : (T) -> T', {"x": "d,m"}, "d,m")
OTHER_ORDER = sdy(
    '%r = sdy.sharding_constraint %x <mesh<["a"=8], device_ids=[1, 0, 2, 3, 4, 5, 6, 7]>, [{"a"}, {}]> : T',
    {"x": "d,m"},
    "d,m",
)
SUM_OF_PRODUCTS = sdy(
    f"""%a = stablehlo.dot_general %x, %w, {DOT}
    %b = stablehlo.dot_general %y, %v, {DOT}
    %r = stablehlo.add %a, %b : T""",
    {"x": "-,m", "w": "m,-", "y": "-,m", "v": "m,-"},
    "m,-",
    mesh='"m"=8',
)
TWO_LIVE = sdy(
    "%a = stablehlo.tanh %x : T\n%b = stablehlo.abs %a : T\n%r = stablehlo.add %a, %b : T",
    {"x": "-,-"},
    "-,-",
)


def axes_of_two(names):
    return ", ".join(f'"{name}"=2' for name in names)


def constrained(sharding):
    return sdy(f"%r = sdy.sharding_constraint %x {sharding} : T", {"x": "d,m"}, "d,m")


PINNED = {
    **{ends: sdy(COPY, {"x": ends[0]}, ends[1]) for ends in RESHARDINGS},
    **{sharding: constrained(sharding) for sharding in BAD_SHARDINGS},
    "reshapes": sdy(
        """%y = stablehlo.reshape %x : (T) -> tensor<1024xf32>
        %z = stablehlo.reverse %y, dims = [] : tensor<1024xf32>
        %r = stablehlo.reshape %z : (tensor<1024xf32>) -> T""",
        {"x": "d,m"},
        "d,m",
        type="tensor<2x512xf32>",
    ),
    "product": sdy(PRODUCT, {"x": "d,m", "w": "m,-"}, "d,m"),
    "five axes": sdy(PRODUCT, {"x": "ab,dc", "w": "dc,-"}, "ab,dc", axes_of_two("abcde")),
    "four axes": sdy(PRODUCT, {"x": "ab,c", "w": "c,d"}, "ac,d", axes_of_two("abcd")),
    "weights used twice": sdy(
        f"%a = stablehlo.dot_general %x, %w, {DOT}\n%r = stablehlo.dot_general %a, %w, {DOT}",
        {"x": "d,-", "w": "d,-"},
        "d,-",
        mesh='"d"=8',
    ),
    "constraint": sdy(
        """%y = stablehlo.tanh %x : T
        %z = sdy.sharding_constraint %y <@mesh, [{}, {}]> : T
        %r = stablehlo.abs %z : T""",
        {"x": "d,m"},
        "d,m",
    ),
    "open dimension": sdy(COPY, {"x": "d?,-"}, "dm,-"),
    "unreduced": sdy(
        f"""%p = stablehlo.dot_general %x, %w, {DOT}
        %u = sdy.sharding_constraint %p <@mesh, [{{"d"}}, {{}}], unreduced={{"m"}}> : T
        %r = stablehlo.tanh %u : T""",
        {"x": "d,m", "w": "m,-"},
        "d,-",
    ),
    "empty": sdy(COPY, {"x": "d,m"}, "m,d", type="tensor<8x0xf32>"),
    "softmax": SOFTMAX,
    "other order": OTHER_ORDER,
    "two live": TWO_LIVE,
}
PARTITIONED = {
    "callback": """sdy.mesh @one = <[], device_ids=[0]>
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %0 = stablehlo.custom_call @callback(%x) {sdy.sharding = #sdy.sharding_per_value<[<@one, []>]>}
          : (tensor<3xf32>) -> tensor<3xf32>
      return %0 : tensor<3xf32>
    }""",
    "effect": sdy(
        "%r = stablehlo.custom_call @log(%x) {has_side_effect = true} : (T) -> T", {"x": "d,m"}, "d,m"
    ),
    "implicit broadcast": sdy(
        """%b = stablehlo.iota dim = 0 : tensor<512xf32>
        %r = chlo.broadcast_add %x, %b : (T, tensor<512xf32>) -> T""",
        {"x": "d,m"},
        "d,m",
    ),
    "other order": OTHER_ORDER,
    "sum of products": SUM_OF_PRODUCTS,
}

USERS_RULES = """
(include "sharding.egg")

(constructor acme.softmax (Value) Value)
(rule ((planned v) (= v (acme.softmax x)) (= s (shape v))) ((lines-up v (vec-push (vec-pop s) 0))))

(constructor acme.swish (Value) Value)
(rewrite (acme.swish x)
         (stablehlo.divide x (stablehlo.add (stablehlo.exponential (stablehlo.negate x))
                                            (stablehlo.constant (Splat (Float 1.0) t))))
         :when ((= t (type-of x))))

(relation is-bounded (Value))
(rule ((= v (stablehlo.tanh x))) ((is-bounded v)))
(constructor acme.by_fact (Value) Value)
(rule ((planned v) (= v (acme.by_fact x)) (is-bounded x) (= s (shape v))) ((lines-up v s)))
(constructor acme.by_op (Value) Value)
(rule ((planned v) (= v (acme.by_op (stablehlo.tanh y))) (= s (shape v))) ((lines-up v s)))
"""
PROBING = ["acme.by_fact", "acme.by_op"]


@pytest.fixture(scope="module")
def pinned():
    return outcomes_of(PINNED)


@pytest.fixture(scope="module")
def partitioned():
    return outcomes_of(PARTITIONED, partition=True)


@pytest.fixture(scope="module")
def by_users_rules(tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "acme.egg"
    rules.write_text(USERS_RULES)
    twice = '%a = stablehlo.tanh %x : T\n%b = "{0}"(%a) : (T) -> T\n%r = "{0}"(%b) : (T) -> T'
    texts = {"softmax": SOFTMAX, "swish": SWISH, "plain swish": re.sub(r" \{sdy.*?>\}", "", SWISH)}
    return outcomes_of(texts | {op: sdy(twice.format(op), {"x": "d,m"}, "d,m") for op in PROBING}, [rules])


@pytest.mark.parametrize("ends", RESHARDINGS, ids=" to ".join)
def test_resharding(pinned, ends):
    assert collectives(pinned[ends].plan) == RESHARDINGS[ends]


def test_a_reshape_merges_the_axes_of_two_dimensions(pinned):
    assert pinned["reshapes"].plan.bytes == 0
    assert '<@mesh, [{"d", "m"}]>' in pinned["reshapes"].text


def test_a_partial_sum_is_scattered_where_only_a_tile_is_wanted(pinned):
    plan = pinned["product"].plan
    assert (collectives(plan), plan.gap) == ([("reduce-scatter", "m", WHOLE // 2 * 3 // 4)], pytest.approx(0))


def test_on_a_large_mesh_axes_that_go_together_count_as_one(pinned):
    assert collectives(pinned["five axes"].plan) == [("reduce-scatter", "dc", WHOLE // 4 * 3 // 4)]


def test_one_gather_serves_all_its_users(pinned):
    assert collectives(pinned["weights used twice"].plan) == [("all-gather", "d", WHOLE * 7 // 8)]


def test_a_constraint_stays_and_a_plan_is_a_fixed_point(pinned):
    once = pinned["constraint"]
    assert once.plan.bytes == WHOLE * 7 // 8
    assert re.search(r"%z = sdy.sharding_constraint %\w+ <@mesh, \[{}, {}\]>", once.text)
    assert eqsat_opt.optimize(once.text, ALONE).text.strip() == once.text.strip()


def test_an_open_dimension_may_take_more_axes(pinned):
    assert 'sdy.sharding_constraint %x <@mesh, [{"d", "m"}, {}]>' in pinned["open dimension"].text


def test_an_op_without_a_rule_is_replicated_and_a_few_lines_give_it_one(pinned, by_users_rules):
    before, after = pinned["softmax"].plan, by_users_rules["softmax"].plan
    assert (before.replicated, before.bytes) == (["acme.softmax at <input>:3:6"], WHOLE * 7 // 8)
    assert (after.replicated, after.bytes) == ([], 0)


def test_an_operand_of_lower_rank_is_not_left_whole_beside_a_tile(partitioned):
    assert (
        "(tensor<512x512xf32>, tensor<512xf32>) -> tensor<512x512xf32>"
        in partitioned["implicit broadcast"].text
    )


def test_without_the_rule_file_nothing_is_planned():
    result = eqsat_opt.optimize(sdy(COPY, {"x": "d,m"}, "m,d"), [RULES / "transpose.egg"])
    assert "constraint" not in result.text


def test_a_plan_may_use_another_form_of_the_program():
    text = (EXAMPLES / "sharding_joint.mlir").read_text()
    others = [path for path in RULES.glob("*.egg") if path.name != "sharding.egg"]
    afterwards = plan_of(eqsat_opt.optimize(text, others).text, ALONE)
    assert 100 * plan_of(text).bytes < afterwards.bytes


def test_a_plan_may_use_a_form_that_only_the_users_rule_knows(by_users_rules):
    assert "acme.swish" in by_users_rules["plain swish"].text
    sharded = by_users_rules["swish"]
    assert "acme.swish" not in sharded.text
    assert (sharded.plan.bytes, sharded.plan.replicated) == (0, [])


@pytest.mark.parametrize("op", PROBING)
def test_a_strategy_rule_sees_the_facts_of_the_other_rules(by_users_rules, op):
    assert by_users_rules[op].plan.replicated == [f"{op} at <input>:5:6"]


def test_a_callback_on_a_single_device_needs_no_plan(partitioned):
    callback = partitioned["callback"]
    assert (callback.plans, callback.warnings, callback.error) == ([], [], None)


def test_partitioning_refuses_to_repeat_an_effect(partitioned):
    assert re.match(r"<input>:3:6: error: .*each device would run", partitioned["effect"].error)


def test_four_axes_are_planned_apart(pinned):
    assert 0 < pinned["four axes"].plan.bytes <= WHOLE // 4


def test_an_unreduced_value_stays_so_until_the_input_reduces_it(pinned):
    text, plan = pinned["unreduced"].text, pinned["unreduced"].plan
    assert re.search(r"%u = sdy.sharding_constraint %p .*unreduced.*\n.* = sdy.sharding_constraint %u", text)
    assert [kind for kind, _, _ in collectives(plan)] == ["all-reduce"]


def test_float_sums_of_partial_values_need_fast_math(partitioned):
    exact = partitioned["sum of products"].plan
    fast = plan_of(SUM_OF_PRODUCTS, ALONE, partition=True, fast_math=True)
    assert (exact.bytes, fast.bytes) == (2 * WHOLE * 7 // 8, WHOLE * 7 // 8)


def test_a_slow_axis_is_avoided():
    texts = {
        order: sdy(PRODUCT, {"x": "-,-", "w": "-,-"}, "-,-", axes_of_two(order)) for order in ("dm", "md")
    }
    machine = Source("machine.toml", "flops = 1e12\n[axes.d]\nbandwidth = 1e3\n")
    for outcome in outcomes_of(texts, machine=machine).values():
        assert collectives(outcome.plan) == [("all-gather", "m", WHOLE // 2)]


def test_the_memory_cap_holds_and_its_error_gives_the_least_that_can(pinned, tmp_path):
    def within(cap):
        (tmp_path / "machine.toml").write_text(f"memory = {cap}")
        return plan_of(TWO_LIVE, ALONE, machine=tmp_path / "machine.toml")

    with pytest.raises(Error, match=r"^<input>:2:1: error: no plan fits in 1000 bytes") as refusal:
        within(1000)
    least = int(re.search(r"needs is (\d+) bytes", str(refusal.value))[1])
    free, tight = pinned["two live"].plan, within(least)
    assert tight.peak_memory == least < free.peak_memory
    assert tight.seconds > free.seconds
    with pytest.raises(Error, match=f"needs is {least} bytes"):
        within(least - 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("flops = 1\nspeed = 3", "2:1: error: unknown key 'speed'"),
        ("memory = -1", "1:1: error: 'memory' must be a positive number"),
        ("flops = 1\nmemory = = 2", "2:10: error: Invalid value"),
    ],
)
def test_a_bad_machine_file(content, message):
    with pytest.raises(Error, match=f"machine.toml:{message}"):
        Machine.read(Source("machine.toml", content))


def test_a_machine_names_only_axes_of_a_mesh(tmp_path):
    (tmp_path / "machine.toml").write_text("\n[axes.q]\nlatency = 1")
    with pytest.raises(Error, match=r"machine\.toml:2:7: error: no mesh has an axis 'q'"):
        plan_of(TWO_LIVE, ALONE, machine=tmp_path / "machine.toml")


@pytest.mark.parametrize("sharding", BAD_SHARDINGS)
def test_a_bad_annotation_is_a_located_error(pinned, sharding):
    assert pinned[sharding].error.startswith(f"<input>:3:33: error: {BAD_SHARDINGS[sharding]}")


def test_what_cannot_be_planned_is_left_with_a_warning_unless_a_flag_demands_it(pinned, partitioned):
    assert pinned["other order"].text.count("sharding_constraint") == 1
    assert "different orders" in pinned["other order"].warnings[0]
    assert "different orders" in partitioned["other order"].error


def test_an_empty_tensor_has_nothing_to_split(pinned):
    assert pinned["empty"].plan.bytes == 0


def layers(count):
    lines = ["%h0 = stablehlo.abs %x : T"]
    for at in range(count):
        lines.append(f"%p{at} = stablehlo.dot_general %h{at}, %w{at}, {DOT}")
        lines.append(f"%h{at + 1} = stablehlo.add %p{at}, %h{at} : T")
    weights = {f"w{at}": "m,d" if at % 2 else "d,m" for at in range(count)}
    return sdy("\n".join([*lines, f"%r = stablehlo.tanh %h{count} : T"]), {"x": "d,-", **weights}, "d,-")


def test_shortlists_and_shared_decisions_stay_near_the_optimum(monkeypatch):
    text = layers(24)
    greedy, whole = (plan_of(text, ALONE, extract=extract) for extract in ("greedy", "ilp"))
    monkeypatch.setattr(ilp, "_FEW_FLOWS", 0)
    monkeypatch.setattr(ilp, "MOST_FLOWS", 2000)
    monkeypatch.setattr(choosing, "_MOST_LINKS", 30)
    short = plan_of(text, ALONE)
    assert [plan.extraction for plan in (greedy, whole, short)] == ["greedy", "ilp", "ilp on a shortlist"]
    assert short.decisions < whole.decisions
    assert (
        whole.seconds * (1 - whole.gap) <= short.seconds * (1 + 1e-9) <= 1.02 * whole.seconds < greedy.seconds
    )


def test_at_the_time_limit_the_greedy_plan_is_written():
    result = eqsat_opt.optimize(layers(4), ALONE, time_limit=0)
    (plan,) = result.statistics.plans
    assert (plan.extraction, plan.gap, result.statistics.stop_reason) == ("greedy", None, "time-limit")
    assert "sharding_constraint" in result.text


def test_the_command_reports_each_collective(tmp_path, capsys):
    machine, report = EXAMPLES / "sharding_machine.toml", tmp_path / "report.json"
    assert (
        main(
            [
                str(EXAMPLES / "sharding.mlir"),
                f"--machine={machine}",
                "--stats",
                f"--stats-json={report}",
                "--validate",
            ]
        )
        == 0
    )
    (plan,) = json.loads(report.read_text())["plans"]
    rows = re.findall(r"^ +(\d+) +1  all-", errors := capsys.readouterr().err, re.MULTILINE)
    assert sum(map(int, rows)) == plan["bytes"] > 0
    assert "optimality gap: 0.00%" in errors


def test_a_program_without_a_mesh_loads_neither_the_rules_nor_the_solver():
    script = """import sys, eqsat_opt
statistics = eqsat_opt.optimize(open(sys.argv[1]).read()).statistics
print("shard-unary" in statistics.matches, "highspy" in sys.modules)"""
    ran = subprocess.run(
        [sys.executable, "-c", script, EXAMPLES / "demo.mlir"],
        capture_output=True,
        text=True,
        cwd=RULES.parent,
    )
    assert ran.stdout == "False False\n", ran.stderr
