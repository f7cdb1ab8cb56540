"""The files of rules/optional."""

import itertools
import random
import re

import pytest

import eqsat_opt
from tests.meaning import RULES, assert_same_meaning, body_ops, op_counts

OPTIONAL = RULES / "optional"
T = "tensor<1xf32>"

BATCHED = f"""
func.func private @batched(%a: tensor<?xf32>, %b: {T}) -> {T} {{
  %0 = "tf.Identity"(%b) : ({T}) -> {T}
  %1 = "tf.AddV2"(%a, %0) : (tensor<?xf32>, {T}) -> {T}
  return %1 : {T}
}}
func.func @main(%x: {T}, %y: {T}) -> {T} {{
  %r = "tf.BatchFunction"(%x, %y) <{{batch_timeout_micros = 10 : i64, f = @batched, max_batch_size = 4 : i64,
      operandSegmentSizes = array<i32: 1, 1>}}> {{device = ""}} : ({T}, {T}) -> {T}
  return %r : {T}
}}
"""


def test_a_batch_function_is_inlined_only_on_request():
    text, _ = eqsat_opt.optimize(BATCHED, OPTIONAL / "inline-batch-function.egg")
    assert body_ops(text) == ["Cast", "AddV2"]
    assert_same_meaning(BATCHED, text)
    assert body_ops(eqsat_opt.optimize(BATCHED).text) == ["AddV2", "BatchFunction"]


def test_only_the_custom_call_for_sharding_is_removed():
    text, _ = eqsat_opt.optimize(
        f"""func.func @main(%x: {T}) -> {T} {{
          %0 = stablehlo.custom_call @Sharding(%x) {{mhlo.sharding = "{{replicated}}"}} : ({T}) -> {T}
          %1 = stablehlo.custom_call @ShardingHint(%0) : ({T}) -> {T}
          %2 = "mhlo.custom_call"(%1) {{backend_config = "", call_target_name = "Sharding"}} : ({T}) -> {T}
          %unused = stablehlo.custom_call @Log(%2) {{mhlo.sharding = ""}} : ({T}) -> {T}
          return %2 : {T}
        }}""",
        OPTIONAL / "remove-sharding.egg",
    )
    assert re.findall(r"custom_call.*?\)", text) == ["custom_call @ShardingHint(%x)", "custom_call @Log(%1)"]
    assert "return %1" in text


STATISTICS = """
func.func @main(%x: tensor<2x2xf32>, %b: tensor<2xf32>) -> tensor<2x2xf32> {
  %0 = "quantfork.stats"(%x) {layerStats = dense<[-1.5, 2.0]> : tensor<2xf32>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "chlo.broadcast_add"(%0, %b) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %2 = "quantfork.stats"(%1) <{axis = 1 : i64, axisStats = dense<0.0> : tensor<2x2xf32>, layerStats = dense<0.0> : tensor<2xf32>}>
      : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}
"""


def test_statistics_are_dropped_also_beside_all_other_rules():
    text, _ = eqsat_opt.optimize(STATISTICS, [*RULES.glob("*.egg"), *OPTIONAL.glob("*.egg")])
    assert body_ops(text) == ["broadcast_add"]
    assert_same_meaning(STATISTICS, text)


def placed(ops, size=1):
    """Each op adds two earlier values, of which 0 is the argument, and has these attributes."""
    type = f"tensor<{size}xf32>"
    lines = [
        f'%{at + 1} = "tfl.add"(%{a}, %{b}) {{fused_activation_function = "NONE", {attributes}}} : ({type}, {type}) -> {type}'
        for at, (a, b, attributes) in enumerate(ops)
    ]
    return "\n".join(
        [f"func.func @main(%0: {type}) -> {type} {{", *lines, f"return %{len(ops)} : {type}", "}"]
    )


def costs(**each):
    return f"per_device_costs = {{{', '.join(f'{name} = {cost:.2f} : f32' for name, cost in each.items())}}}"


def devices(*texts):
    result = eqsat_opt.optimize(
        "\n// -----\n".join(texts), OPTIONAL / "choose-devices.egg", split_input_file=True
    )
    return [re.findall(r'tac\.device = "(\w+)"', text) for text in result.text.split("// -----")], result


PACKED = f"""func.func @main(%x: {T}) -> tensor<2x1xf32> {{
  %0 = tfl.add %x, %x {{fused_activation_function = "RELU6", {costs(CPU=5, GPU=1)}}} : {T}
  %1 = "tfl.pack"(%x, %0) {{axis = 0 : i32, {costs(CPU=2, GPU=-1)}, tac.device = "GPU", values_count = 2 : i32}}
      : ({T}, {T}) -> tensor<2x1xf32>
  return %1 : tensor<2x1xf32>
}}"""


def test_a_device_is_chosen_by_its_cost_and_that_of_transfers():
    island = [(0, 0, costs(CPU=2, GPU=-1)), (1, 1, costs(CPU=5, GPU=1)), (2, 2, costs(CPU=2, GPU=-1))]
    found, result = devices(
        placed(island),
        placed(island, size=10_000),
        placed(
            [
                (0, 0, costs(CPU=1, GPU=9) + ', tac.device = "GPU", tac.skip_target_annotation'),
                (1, 1, costs(CPU=1, GPU=1.5)),
            ]
        ),
        placed([(0, 0, costs(CPU=1, GPU=9) + ", tac.skip_target_annotation")]),
        placed(
            [
                (0, 0, 'tac.device = "CPU", ' + costs(CPU=3, GPU=1)),
                (0, 0, 'tac.device = "NPU", ' + costs(CPU=1, NPU=1)),
            ]
        ),
        placed([(0, 0, costs(CPU=-1))]),
        PACKED,
    )
    assert found == [
        ["CPU", "GPU", "CPU"],
        ["CPU"] * 3,
        ["GPU", "GPU"],
        [],
        ["GPU", "NPU"],
        [],
        ["GPU", "CPU"],
    ]
    assert ["no device supports this 'tfl.add'" in warning for warning in result.statistics.warnings] == [
        True
    ]
    assert op_counts(result.text.split("// -----")[0])["tfl.add"] == 3


def test_the_choice_has_the_least_total_cost():
    rng, names = random.Random(0), ("CPU", "GPU", "NPU")
    graphs = [
        [
            (rng.randint(0, at), rng.randint(0, at), {name: rng.randint(0, 8) for name in names})
            for at in range(6)
        ]
        for _ in range(10)
    ]

    def total(graph, choice):
        copies = {
            (value, device)
            for (*operands, _), device in zip(graph, choice, strict=True)
            for value in operands
            if value and choice[value - 1] != device
        }
        return 2 * len(copies) + sum(each[device] for (_, _, each), device in zip(graph, choice, strict=True))

    found, _ = devices(
        *(placed([(a, b, costs(**each)) for a, b, each in graph], size=256) for graph in graphs)
    )
    for graph, choice in zip(graphs, found, strict=True):
        assert total(graph, choice) == min(
            total(graph, other) for other in itertools.product(names, repeat=6)
        )


def test_a_cost_that_is_no_number_is_a_located_error():
    with pytest.raises(eqsat_opt.Error, match=r"<input>:2:6: error: expected a device and a number"):
        devices(placed([(0, 0, 'per_device_costs = {CPU = "slow"}')]))
