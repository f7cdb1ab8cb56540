"""What the planner chooses for sdy programs, and what it says about it."""

import json
import re
import subprocess
import sys

import pytest

import eqsat_opt
from eqsat_opt.ir.location import Error
from eqsat_opt.sharding import choosing, ilp
from eqsat_opt.tools.opt import main
from tests.meaning import RULES
from tests.sharding.programs import ALONE, DOT, collectives, errors_of, plan_of, sdy

EXAMPLES = RULES.parent / "examples"
PRODUCT = f"%r = stablehlo.dot_general %x, %w, {DOT}"
COPY = "%r = stablehlo.tanh %x : T"
WHOLE = 512 * 512 * 4


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        ("-,-", "d,m", []),
        ("d,m", "d,-", [("all-gather", "m", WHOLE // 8 * 3)]),
        ("d,m", "dm,-", [("all-to-all", "m", WHOLE // 8 * 3 // 4)]),
        ("dm,-", "md,-", [("collective-permute", "dm", WHOLE // 8)]),
    ],
)
def test_resharding(given, wanted, expected):
    assert collectives(plan_of(sdy(COPY, {"x": given}, wanted), ALONE)) == expected


def test_a_reshape_merges_the_axes_of_two_dimensions():
    text = sdy(
        "%y = stablehlo.reshape %x : (T) -> tensor<1024xf32>\n%z = stablehlo.reverse %y, dims = [] : tensor<1024xf32>\n"
        "%r = stablehlo.reshape %z : (tensor<1024xf32>) -> T",
        {"x": "d,m"},
        "d,m",
        type="tensor<2x512xf32>",
    )
    result = eqsat_opt.optimize(text, ALONE)
    assert result.statistics.plans[0].bytes == 0
    assert '<@mesh, [{"d", "m"}]>' in result.text


def test_a_partial_sum_is_scattered_where_only_a_tile_is_wanted():
    plan = plan_of(sdy(PRODUCT, {"x": "d,m", "w": "m,-"}, "d,m"), ALONE)
    assert (collectives(plan), plan.gap) == ([("reduce-scatter", "m", WHOLE // 2 * 3 // 4)], pytest.approx(0))


def test_on_a_large_mesh_axes_that_go_together_count_as_one():
    mesh = ", ".join(f'"{name}"=2' for name in "abcde")
    plan = plan_of(sdy(PRODUCT, {"x": "ab,dc", "w": "dc,-"}, "ab,dc", mesh), ALONE)
    assert collectives(plan) == [("reduce-scatter", "dc", WHOLE // 4 * 3 // 4)]


def test_one_gather_serves_all_its_users():
    body = f"""%a = stablehlo.dot_general %x, %w, {DOT}
        %r = stablehlo.dot_general %a, %w, {DOT}"""
    plan = plan_of(sdy(body, {"x": "d,-", "w": "d,-"}, "d,-", mesh='"d"=8'), ALONE)
    assert collectives(plan) == [("all-gather", "d", WHOLE * 7 // 8)]


def test_a_constraint_stays_and_a_plan_is_a_fixed_point():
    constraint = "sdy.sharding_constraint %y <@mesh, [{}, {}]>"
    text = sdy(
        f"%y = stablehlo.tanh %x : T\n%z = {constraint} : T\n%r = stablehlo.abs %z : T", {"x": "d,m"}, "d,m"
    )
    once = eqsat_opt.optimize(text, ALONE)
    assert once.statistics.plans[0].bytes == WHOLE * 7 // 8
    assert re.search(r"%z = sdy.sharding_constraint %\w+ <@mesh, \[{}, {}\]>", once.text)
    assert eqsat_opt.optimize(once.text, ALONE).text == once.text


def test_an_open_dimension_may_take_more_axes():
    result = eqsat_opt.optimize(sdy(COPY, {"x": "d?,-"}, "dm,-"), ALONE)
    assert 'sdy.sharding_constraint %x <@mesh, [{"d", "m"}, {}]>' in result.text


def test_an_op_without_a_rule_is_replicated_and_a_few_lines_give_it_one(rule_file):
    text = sdy('%r = "acme.softmax"(%x) : (T) -> T', {"x": "dm,-"}, "dm,-")
    plan = plan_of(text, ALONE)
    assert (plan.replicated, plan.bytes) == (["acme.softmax at <input>:3:6"], WHOLE * 7 // 8)
    rules = rule_file("""
        (include "sharding.egg")
        (constructor acme.softmax (Value) Value)
        (rule ((planned v) (= v (acme.softmax x)) (= s (shape v))) ((lines-up v (vec-push (vec-pop s) 0))))""")
    plan = plan_of(text, [rules])
    assert (plan.replicated, plan.bytes) == ([], 0)


def test_without_the_rule_file_nothing_is_planned():
    result = eqsat_opt.optimize(sdy(COPY, {"x": "d,m"}, "m,d"), [RULES / "transpose.egg"])
    assert "constraint" not in result.text


def test_a_plan_may_use_another_form_of_the_program():
    text = (EXAMPLES / "sharding_joint.mlir").read_text()
    others = [path for path in RULES.glob("*.egg") if path.name != "sharding.egg"]
    afterwards = plan_of(eqsat_opt.optimize(text, others).text, ALONE)
    assert 100 * plan_of(text).bytes < afterwards.bytes


def test_a_plan_may_use_a_form_that_only_the_users_rule_knows(rule_file):
    text = sdy('%r = "acme.swish"(%x) : (T) -> T', {"x": "d,m"}, "d,m")
    rules = rule_file("""
        (include "sharding.egg")
        (constructor acme.swish (Value) Value)
        (rewrite (acme.swish x)
                 (stablehlo.divide x (stablehlo.add (stablehlo.exponential (stablehlo.negate x))
                                                    (stablehlo.constant (Splat (Float 1.0) t))))
                 :when ((= t (type-of x))))""")
    assert "acme.swish" in eqsat_opt.optimize(re.sub(r" \{sdy.*?>\}", "", text), [rules]).text
    result = eqsat_opt.optimize(text, [rules])
    assert "acme.swish" not in result.text
    assert (result.statistics.plans[0].bytes, result.statistics.plans[0].replicated) == (0, [])


@pytest.mark.parametrize(
    "query", ["(= v (acme.scale x)) (is-bounded x)", "(= v (acme.scale (stablehlo.tanh y)))"]
)
def test_a_strategy_rule_sees_the_facts_of_the_other_rules(rule_file, query):
    body = """%a = stablehlo.tanh %x : T
        %b = "acme.scale"(%a) : (T) -> T
        %r = "acme.scale"(%b) : (T) -> T"""
    rules = rule_file(f"""
        (include "sharding.egg")
        (constructor acme.scale (Value) Value)
        (relation is-bounded (Value))
        (rule ((= v (stablehlo.tanh x))) ((is-bounded v)))
        (rule ((planned v) {query} (= s (shape v))) ((lines-up v s)))""")
    assert plan_of(sdy(body, {"x": "d,m"}, "d,m"), [rules]).replicated == ["acme.scale at <input>:5:14"]


def test_a_callback_on_a_single_device_needs_no_plan():
    text = """sdy.mesh @one = <[], device_ids=[0]>
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %0 = stablehlo.custom_call @callback(%x) {sdy.sharding = #sdy.sharding_per_value<[<@one, []>]>}
          : (tensor<3xf32>) -> tensor<3xf32>
      return %0 : tensor<3xf32>
    }"""
    statistics = eqsat_opt.optimize(text, ALONE, partition=True).statistics
    assert (statistics.plans, statistics.warnings) == ([], [])


def test_partitioning_refuses_to_repeat_an_effect():
    body = "%r = stablehlo.custom_call @log(%x) {has_side_effect = true} : (T) -> T"
    with pytest.raises(Error, match=r"^<input>:3:6: error: .*each device would run"):
        eqsat_opt.optimize(sdy(body, {"x": "d,m"}, "d,m"), ALONE, partition=True)


def test_four_axes_are_planned_apart():
    text = sdy(PRODUCT, {"x": "ab,c", "w": "c,d"}, "ac,d", ", ".join(f'"{name}"=2' for name in "abcd"))
    assert 0 < plan_of(text, ALONE).bytes <= WHOLE // 4


def test_an_unreduced_value_stays_so_until_the_input_reduces_it():
    body = f"""%p = stablehlo.dot_general %x, %w, {DOT}
        %u = sdy.sharding_constraint %p <@mesh, [{{"d"}}, {{}}], unreduced={{"m"}}> : T
        %r = stablehlo.tanh %u : T"""
    result = eqsat_opt.optimize(sdy(body, {"x": "d,m", "w": "m,-"}, "d,-"), ALONE)
    assert re.search(
        r"%u = sdy.sharding_constraint %p .*unreduced.*\n.* = sdy.sharding_constraint %u", result.text
    )
    assert [kind for kind, _, _ in collectives(result.statistics.plans[0])] == ["all-reduce"]


def test_float_sums_of_partial_values_need_fast_math():
    body = f"""%a = stablehlo.dot_general %x, %w, {DOT}
        %b = stablehlo.dot_general %y, %v, {DOT}
        %r = stablehlo.add %a, %b : T"""
    text = sdy(body, {"x": "-,m", "w": "m,-", "y": "-,m", "v": "m,-"}, "m,-", mesh='"m"=8')
    exact, fast = (plan_of(text, ALONE, partition=True, fast_math=flag).bytes for flag in (False, True))
    assert (exact, fast) == (2 * WHOLE * 7 // 8, WHOLE * 7 // 8)


def test_a_slow_axis_is_avoided(tmp_path):
    text = sdy(PRODUCT, {"x": "-,-", "w": "-,-"}, "-,-", mesh='"d"=2, "m"=2')
    for slow, used in ("d", "m"), ("m", "d"):
        (tmp_path / "machine.toml").write_text(f"flops = 1e12\n[axes.{slow}]\nbandwidth = 1e3\n")
        assert collectives(plan_of(text, ALONE, machine=tmp_path / "machine.toml")) == [
            ("all-gather", used, WHOLE // 2)
        ]


def test_the_memory_cap_holds_and_its_error_gives_the_least_that_can(tmp_path):
    body = """%a = stablehlo.tanh %x : T
        %b = stablehlo.abs %a : T
        %r = stablehlo.add %a, %b : T"""
    text = sdy(body, {"x": "-,-"}, "-,-")

    def within(cap):
        (tmp_path / "machine.toml").write_text(f"memory = {cap}")
        return plan_of(text, ALONE, machine=tmp_path / "machine.toml")

    with pytest.raises(Error, match=r"^<input>:2:1: error: no plan fits in 1000 bytes") as refusal:
        within(1000)
    least = int(re.search(r"needs is (\d+) bytes", str(refusal.value))[1])
    free, tight = plan_of(text, ALONE), within(least)
    assert tight.peak_memory == least < free.peak_memory
    assert tight.seconds > free.seconds
    with pytest.raises(Error, match=f"needs is {least} bytes"):
        within(least - 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("flops = 1\nspeed = 3", "2:1: error: unknown key 'speed'"),
        ("memory = -1", "1:1: error: 'memory' must be a positive number"),
        ("\n[axes.q]\nlatency = 1", "2:7: error: no mesh has an axis 'q'"),
        ("flops = 1\nmemory = = 2", "2:10: error: Invalid value"),
    ],
)
def test_a_bad_machine_file(tmp_path, content, message):
    (tmp_path / "machine.toml").write_text(content)
    with pytest.raises(Error, match=f"machine.toml:{message}"):
        plan_of(sdy(COPY, {"x": "d,m"}, "d,m"), ALONE, machine=tmp_path / "machine.toml")


def test_bad_annotations():
    cases = [
        ('<@other, [{"d"}, {}]>', "unknown mesh @other"),
        ('<@mesh, [{"q"}, {}]>', 'unknown axis "q"'),
        ('<@mesh, [{"d"}, {"d"}]>', 'axis "d" of mesh @mesh is used twice'),
        ('<@mesh, [{"m":(1)2}, {"m"}]>', 'axis "m" of mesh @mesh is used twice'),
        ('<@mesh, [{"m":(2)4}, {}]>', '"m":.2.4 is no part of an axis of size 4'),
        ('<@mesh, [{"d"}]>', "the sharding has 1 dimension, but tensor<512x512xf32> has rank 2"),
    ]
    bodies = (f"%r = sdy.sharding_constraint %x {sharding} : T" for sharding, _ in cases)
    errors = errors_of([sdy(body, {"x": "d,m"}, "d,m") for body in bodies])
    for (line, error), (_, message) in zip(errors, cases, strict=True):
        assert line == 3
        assert re.match(rf"\S*:33: error: {message}", error)


def test_what_cannot_be_planned_is_left_with_a_warning_unless_a_flag_demands_it():
    body = '%r = sdy.sharding_constraint %x <mesh<["a"=8], device_ids=[1, 0, 2, 3, 4, 5, 6, 7]>, [{"a"}, {}]> : T'
    text = sdy(body, {"x": "d,m"}, "d,m")
    result = eqsat_opt.optimize(text, ALONE)
    assert result.text.count("sharding_constraint") == 1
    assert "different orders" in result.statistics.warnings[0]
    with pytest.raises(Error, match="different orders"):
        eqsat_opt.optimize(text, ALONE, partition=True)


def test_an_empty_tensor_has_nothing_to_split():
    assert plan_of(sdy(COPY, {"x": "d,m"}, "m,d", type="tensor<8x0xf32>"), ALONE).bytes == 0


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
