"""The mesh and shard dialects: propagation and partitioning."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import eqsat_opt
from eqsat_opt.backend import entry, interpreter
from tests.meaning import read
from tests.sharding.programs import ALONE, annotations_of, is_pin, outcomes_of, stated
from tests.sharding.simulator import Devices

PROGRAM = """
mesh.mesh @grid(shape = 2x4)
#rows = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @layer(%x: tensor<16x2048xf32>, %w: tensor<2048x32xf32>, %bias: tensor<16x32xf32>) -> (tensor<32x16xf32>, tensor<16xf32>) {
  %by_k = mesh.sharding @grid split_axes = [[0], [1]] : !mesh.sharding
  %x0 = mesh.shard %x to %by_k : tensor<16x2048xf32>
  %product = linalg.matmul ins(%x0, %w : tensor<16x2048xf32>, tensor<2048x32xf32>) outs(%bias : tensor<16x32xf32>) -> tensor<16x32xf32>
  %empty = tensor.empty() : tensor<32x16xf32>
  %turned = linalg.transpose ins(%product : tensor<16x32xf32>) outs(%empty : tensor<32x16xf32>) permutation = [1, 0]
  %low = arith.constant dense<-1.0e9> : tensor<16xf32>
  %most = linalg.generic {indexing_maps = [#rows, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x0 : tensor<16x2048xf32>) outs(%low : tensor<16xf32>) {
  ^bb0(%in: f32, %out: f32):
    %larger = arith.maximumf %in, %out : f32
    linalg.yield %larger : f32
  } -> tensor<16xf32>
  %flat = mesh.sharding @grid split_axes = [[1, 0]] : !mesh.sharding
  %first = mesh.shard %turned to %flat annotate_for_users : tensor<32x16xf32>
  %whole = mesh.sharding @grid split_axes = [[]] : !mesh.sharding
  %second = mesh.shard %most to %whole annotate_for_users : tensor<16xf32>
  return %first, %second : tensor<32x16xf32>, tensor<16xf32>
}
func.func @loops(%x: T, %layers: tensor<3x64x64xf32>) -> T {
  %s = mesh.sharding @grid split_axes = [[0], [1]] : !mesh.sharding
  %x0 = mesh.shard %x to %s : T
  %stack = mesh.sharding @grid split_axes = [[], [1]] : !mesh.sharding
  %ws = mesh.shard %layers to %stack : tensor<3x64x64xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %deep = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x0) -> (T) {
    %w = tensor.extract_slice %ws[%i, 0, 0] [1, 64, 64] [1, 1, 1] : tensor<3x64x64xf32> to tensor<64x64xf32>
    %is_first = arith.cmpi eq, %i, %c0 : index
    %next = scf.if %is_first -> (T) {
      %product = linalg.matmul ins(%h, %w : T, tensor<64x64xf32>) outs(%h : T) -> T
      scf.yield %product : T
    } else {
      %squashed = math.tanh %h : T
      scf.yield %squashed : T
    }
    scf.yield %next : T
  }
  %last:2 = scf.while (%n = %c0, %h = %deep) : (index, T) -> (T, index) {
    %goes_on = arith.cmpi ult, %n, %c3 : index
    scf.condition(%goes_on) %h, %n : T, index
  } do {
  ^bb0(%g: T, %m: index):
    %sum = arith.addf %g, %x0 : T
    %more = arith.addi %m, %c1 : index
    scf.yield %more, %sum : index, T
  }
  %r = mesh.shard %last#0 to %s annotate_for_users : T
  return %r : T
}
func.func @images(%x: tensor<2x6x64xf32>, %k: tensor<3x64x4xf32>, %y: tensor<2x6x4xf32>, %z: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %channels = mesh.sharding @grid split_axes = [[0], [], [1]] : !mesh.sharding
  %x0 = mesh.shard %x to %channels : tensor<2x6x64xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x0 low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%i: index, %j: index, %l: index):
    tensor.yield %zero : f32
  } : tensor<2x6x64xf32> to tensor<2x8x64xf32>
  %c = linalg.conv_1d_nwc_wcf ins(%padded, %k : tensor<2x8x64xf32>, tensor<3x64x4xf32>) outs(%y : tensor<2x6x4xf32>) -> tensor<2x6x4xf32>
  %twice = tensor.concat dim(1) %c, %y : (tensor<2x6x4xf32>, tensor<2x6x4xf32>) -> tensor<2x12x4xf32>
  %pasted = tensor.insert_slice %z into %twice[0, 5, 0] [2, 1, 4] [1, 1, 1] : tensor<2x4xf32> into tensor<2x12x4xf32>
  %r = linalg.reduce { arith.addf } ins(%pasted : tensor<2x12x4xf32>) outs(%z : tensor<2x4xf32>) dimensions = [1]
  %out = mesh.sharding @grid split_axes = [[0], [1]] : !mesh.sharding
  %r0 = mesh.shard %r to %out annotate_for_users : tensor<2x4xf32>
  return %r0 : tensor<2x4xf32>
}
""".replace("T", "tensor<8x64xf32>")
LAYER = PROGRAM.partition("func.func @loops")[0]


def in_llvm_22(text):
    return text.replace("mesh.mesh", "shard.grid").replace("mesh.", "shard.")


def in_llvm_19(text):
    holder = r"  %(\w+) = mesh.sharding (@\w+) split_axes = (.*) : .*\n"
    for name, mesh, axes in re.findall(holder, text):
        text = text.replace(f"to %{name} ", f"to <{mesh}, {axes}> ")
    return re.sub(holder, "", text)


VERSIONS = {19: in_llvm_19(PROGRAM), 20: PROGRAM, 22: in_llvm_22(PROGRAM)}
SIMULATED = {**VERSIONS, "dynamic axis": LAYER.replace("2x4", "?x4")}
ONLY_PARTITIONED = {
    "batches and tosa": """mesh.mesh @grid(shape = 2x4)
    func.func @f(%a: tensor<2x8x4096xf32>, %b: tensor<2x4096x8xf32>, %c: tensor<2x8x8xf32>) -> tensor<2x8xf32> {
      %s = mesh.sharding @grid split_axes = [[0], [], [1]] : !mesh.sharding
      %x = mesh.shard %a to %s : tensor<2x8x4096xf32>
      %0 = linalg.batch_matmul ins(%x, %b : tensor<2x8x4096xf32>, tensor<2x4096x8xf32>)
          outs(%c : tensor<2x8x8xf32>) -> tensor<2x8x8xf32>
      %1 = tosa.reduce_max %0 {axis = 2 : i32} : (tensor<2x8x8xf32>) -> tensor<2x8x1xf32>
      %2 = tosa.reshape %1 {new_shape = array<i64: 2, 8>} : (tensor<2x8x1xf32>) -> tensor<2x8xf32>
      return %2 : tensor<2x8xf32>
    }""",
    "tosa 1": """shard.grid @grid(shape = 2)
    func.func @f(%a: tensor<8x4xf32>) -> tensor<32xf32> {
      %s = shard.sharding @grid split_axes = [[0]] : !shard.sharding
      %x = shard.shard %a to %s : tensor<8x4xf32>
      %shape = tosa.const_shape {values = dense<32> : tensor<1xindex>} : () -> !tosa.shape<1>
      %r = tosa.reshape %x, %shape : (tensor<8x4xf32>, !tosa.shape<1>) -> tensor<32xf32>
      return %r : tensor<32xf32>
    }""",
    "partial constant": """mesh.mesh @grid(shape = 2)
    func.func @f() -> tensor<8xf32> {
      %one = arith.constant dense<1.0> : tensor<8xf32>
      %s = mesh.sharding @grid split_axes = [[]] partial = sum [0] : !mesh.sharding
      %parts = mesh.shard %one to %s annotate_for_users : tensor<8xf32>
      return %parts : tensor<8xf32>
    }""",
}
# A change to LAYER, and the line and message of its error.
FAULTS = {
    ("@grid split_axes = [[0], [1]]", "@other split_axes = [[0], [1]]"): (6, "unknown mesh @other"),
    ("[[0], [1]]", "[[0], [2]]"): (6, "unknown axis 2"),
    ("[[0], [1]]", "[[0], [1]] partial = sum [0]"): (6, "axis 0 of mesh @grid is used twice"),
    ("[[0], [1]]", "[[0], [], [1]]"): (7, "has 3 dimensions, but tensor<16x2048xf32> has rank 2"),
    ("2x4", "3x4"): (7, "dimension 0 of tensor<16x2048xf32> does not split evenly into 3 parts"),
}


@pytest.fixture(scope="module")
def annotated():
    return outcomes_of(SIMULATED, propagate=True)


@pytest.fixture(scope="module")
def partitioned():
    faulty = {change: LAYER.replace(*change) for change in FAULTS}
    return outcomes_of(SIMULATED | ONLY_PARTITIONED | faulty, partition=True)


def assert_mlir_opt_accepts(version, *texts):
    for text in texts if shutil.which(f"mlir-opt-{version}") else ():
        checked = subprocess.run([f"mlir-opt-{version}"], input=text, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stderr


def without_pins(text):
    module = read(text)
    for function in entry.functions(module).values():
        for op in function.body.operations:
            if is_pin(op):
                op.results[0].type = op.operands[0].type
                function.regions[0].replace_uses({op.results[0]: op.operands[0]})
        function.body.operations = [
            op for op in function.body.operations if op.dialect not in ("mesh", "shard")
        ]
    return module


def assert_partition_computes_the_same(text, annotated, partitioned):
    """The annotated program says how arguments and results are laid out. A dynamic axis has size 2."""
    plain, local, random = without_pins(text), read(partitioned), np.random.default_rng(0)
    shapes = dict(re.findall(r"@(\w+)\(shape = (.*)\)", text.replace("?", "2")))
    for name, function in entry.functions(read(annotated)).items():
        pins = [op for op in function.body.operations if is_pin(op)]
        devices = Devices([int(size) for size in shapes[stated(pins[0])["mesh"]].split("x")] if pins else [])
        firsts = {pin.operands[0]: stated(pin) for pin in reversed(pins)}
        whole = {"split": [], "partial": []}
        arrays = [
            random.normal(size=value.type.shape).astype(np.float32) for value in function.body.arguments
        ]
        inputs = [
            {device: devices.tile(array, device, firsts.get(value, whole)["split"]) for device in devices.all}
            for array, value in zip(arrays, function.body.arguments, strict=True)
        ]
        results = devices.run(local, entry.functions(local)[name], inputs)
        expected = interpreter.run(plain, entry.functions(plain)[name], arrays)
        for value, tiles, array in zip(function.body.operations[-1].operands, results, expected, strict=True):
            sharding = stated(value.definer) if pins else whole
            for device in devices.all:
                total = sum(tiles[other] for other in devices.group(device, sharding["partial"]))
                np.testing.assert_allclose(total, devices.tile(array, device, sharding["split"]), atol=1e-3)


@pytest.fixture(scope="module")
def reference(shared):
    text = (shared / "reference" / "sharding-propagation.mlir").read_text()
    return text, eqsat_opt.optimize(text, sharding_propagation=True).text


def test_the_reference_gets_the_expected_annotations(shared, reference):
    expected = json.loads((shared / "reference" / "sharding-propagation.expected.json").read_text())
    assert annotations_of(reference[1]) == expected


def test_the_partitioned_reference_computes_the_same(reference):
    assert_partition_computes_the_same(
        *reference, eqsat_opt.optimize(reference[0], ALONE, partition=True).text
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_is_propagated_and_partitioned(annotated, partitioned, version):
    plans, texts = partitioned[version].plans, (annotated[version].text, partitioned[version].text)
    assert [plan.replicated for plan in plans] == [[]] * 3
    moved = [{item.type for item in plan.collectives} for plan in plans[1:]]
    assert moved[0] == {"tensor<8x64xf32>"}
    assert all(type.endswith("x4xf32>") for type in moved[1])
    (product,) = (op for op in annotations_of(texts[0])["layer"]["ops"] if op["op"] == "linalg.matmul")
    assert [operand["split"] for operand in product["operands"]] == [[[0], [1]], [[1], []], [[0], []]]
    assert product["result"]["partial"] == ([] if version == 22 else [1])
    assert_partition_computes_the_same(VERSIONS[version], *texts)
    assert_mlir_opt_accepts(version, *texts)


def test_an_axis_of_dynamic_size_gives_dynamic_extents(annotated, partitioned):
    texts = annotated["dynamic axis"].text, partitioned["dynamic axis"].text
    assert "%x: tensor<?x512xf32>" in texts[1]
    assert_partition_computes_the_same(SIMULATED["dynamic axis"], *texts)
    assert_mlir_opt_accepts(20, *texts)


def test_batched_products_and_tosa_are_divided(partitioned):
    outcome = partitioned["batches and tosa"]
    assert outcome.plan.replicated == []
    assert "tensor<1x8x1024xf32>, tensor<1x1024x8xf32>)" in outcome.text
    assert "arith.select" in outcome.text
    assert_mlir_opt_accepts(19, outcome.text)


def test_a_reshape_of_tosa_1_gets_a_new_shape_operand(partitioned):
    assert "dense<[16]>" in partitioned["tosa 1"].text
    assert_mlir_opt_accepts(22, partitioned["tosa 1"].text)


def test_a_constant_is_never_taken_for_its_own_parts(partitioned):
    assert re.match(r"<input>:5:16: error: .*meets this annotation", partitioned["partial constant"].error)


def test_without_a_flag_no_annotation_is_added():
    result = eqsat_opt.optimize(PROGRAM)
    assert (result.text.count("mesh.shard "), result.statistics.plans) == (PROGRAM.count("mesh.shard "), [])


@pytest.mark.parametrize("change", FAULTS, ids=range(len(FAULTS)))
def test_errors_are_located(partitioned, change):
    line, message = FAULTS[change]
    assert partitioned[change].error.startswith(f"<input>:{line}:")
    assert message in partitioned[change].error
