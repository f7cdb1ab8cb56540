"""`--legalize-to=stablehlo`, against the interpreter's meanings of the source ops."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import eqsat_opt
from eqsat_opt.backend import entry, xla
from eqsat_opt.backend.arrays import type_of
from eqsat_opt.backend.printer import print_module
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.files import packaged_folder
from eqsat_opt.legalization.legalizer import legalize
from eqsat_opt.statistics import Statistics
from eqsat_opt.tools import opt
from tests.meaning import assert_same_meaning, body_ops, op_counts, random_array, read
from tests.tensorflow.cases import run
from tests.tensorflow.programs import CASES, WINDOWS

USERS_RULE = "(constructor tf.Cube (Value) Value) (rewrite (tf.Cube x) (tf.Mul x (tf.Square x)))"


def legalized(texts, rules):
    """For each text, its result or its error. Nothing optimizes the result afterwards."""
    modules, statistics = list(map(read, texts)), Statistics()
    errors = legalize(modules, "stablehlo", rules, Limits(), statistics)
    return [errors.get(module) or print_module(module) for module in modules], statistics


def assert_only_stablehlo(text):
    assert {name.partition(".")[0] for name in op_counts(text)} <= {"builtin", "cf", "func", "stablehlo"}


def assert_close(case, expected, found):
    for wanted, got in zip(expected, found, strict=True):
        assert type_of(got) == type_of(wanted), case
        tolerance = 2e-3 if wanted.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(got * 1.0, wanted * 1.0, tolerance, 2e-5, err_msg=str(case))


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """One run. Every other static case states its result types, and for the rest the rules must infer them."""
    expected = [case.expected() for case in CASES]
    texts = [
        case.text(f"case{at}", [*map(type_of, results)] if at % 2 and not case.is_dynamic else None)
        for at, (case, results) in enumerate(zip(CASES, expected, strict=True))
    ]
    rules = tmp_path_factory.mktemp("rules") / "cube.egg"
    rules.write_text(USERS_RULE)
    others = [UNFETCHED, CUBE, NAMED_BY_A_CUSTOM_CALL]
    (unfetched, cube, named, *results), statistics = legalized([*others, *LEFT, *GRAPHS, *texts], [rules])
    refused, results = results[: len(LEFT)], results[len(LEFT) :]
    assert [str(result) for result in results if isinstance(result, eqsat_opt.Error)] == []
    return SimpleNamespace(
        unfetched=unfetched,
        cube=cube,
        named=named,
        refused=refused,
        graphs=dict(zip(GRAPHS, results, strict=False)),
        cases=results[len(GRAPHS) :],
        expected=expected,
        matches=statistics.matches,
    )


def test_each_op_keeps_its_meaning(everything):
    for at, (case, expected, text) in enumerate(
        zip(CASES, everything.expected, everything.cases, strict=True)
    ):
        assert not re.search(r"\b(?:tf|tfl|chlo|mhlo|tensor)\.", text)
        assert_close(case, expected, run(read(text), f"case{at}", case.inputs()))


def test_xla_runs_the_static_results(everything):
    """Compiling is slow, so one program calls the windowed cases, and one case for each set of ops."""
    pytest.importorskip("jax")
    expected, texts = everything.expected, everything.cases
    by_ops = {
        frozenset(re.findall(r"stablehlo\.\w+", text)): at for at, text in enumerate(texts) if "?" not in text
    }
    chosen = sorted(
        {*by_ops.values(), *(at for at, case in enumerate(CASES) if case in WINDOWS and not case.is_dynamic)}
    )
    arguments, calls, returned = [], [], {}
    for at in chosen:
        inputs = {f"%x{at}_{i}": type_of(array) for i, array in enumerate(CASES[at].inputs())}
        results = {f"%r{at}_{i}": type_of(array) for i, array in enumerate(expected[at])}
        types = [", ".join(map(str, values.values())) for values in (inputs, results)]
        calls.append(
            f"{', '.join(results)} = call @case{at}({', '.join(inputs)}) : ({types[0]}) -> ({types[1]})"
        )
        arguments += [f"{name}: {type}" for name, type in inputs.items()]
        returned |= results
    types = ", ".join(map(str, returned.values()))
    body = "\n".join([*calls, f"return {', '.join(returned)} : {types}"])
    main = f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n{body}\n}}\n"
    module = read(main + "".join(texts[at] for at in chosen))
    found = iter(
        xla.run(module, entry.main_function(module), [x for at in chosen for x in CASES[at].inputs()])
    )
    assert len(chosen) > 100
    for at in chosen:
        assert_close(CASES[at], expected[at], [next(found) for _ in expected[at]])


EXECUTOR = """
func.func @main(%x: tensor<?x2x3xf32>) -> (tensor<*xf32> {tf_saved_model.index_path = ["y"]})
    attributes {tf._input_shapes = [#tf_type.shape<?x2x3>], tf.entry_function = {inputs = "x"}} {
  %0 = tf_executor.graph {
    %s, %c0 = tf_executor.island wraps "tf.Shape"(%x) {device = ""} : (tensor<?x2x3xf32>) -> tensor<*xi32>
    %a, %c1 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %b, %c2 = tf_executor.island wraps "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
    %n:2 = tf_executor.island wraps "tf.StridedSlice"(%s, %a, %b, %b) {Index = i32, shrink_axis_mask = 1 : i64}
        : (tensor<*xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xi32>
    %c3 = tf_executor.island(%c0, %c1) wraps "tf.NoOp"() : () -> ()
    %y, %c4 = tf_executor.island(%c3) {
      %six = "tf.Const"() {value = dense<6> : tensor<i32>} : () -> tensor<i32>
      %p = "tf.Pack"(%n#0, %six) {N = 2 : i64, T = i32} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
      %r = "tf.Reshape"(%x, %p) {T = f32, Tshape = i32} : (tensor<?x2x3xf32>, tensor<*xi32>) -> tensor<*xf32>
      tf_executor.yield %r : tensor<*xf32>
    }
    %z, %c5 = tf_executor.island(%c4) wraps "tf.StatefulPartitionedCall"(%y) <{config = "", f = @head}>
        : (tensor<*xf32>) -> tensor<*xf32>
    tf_executor.fetch %z, %c5 : tensor<*xf32>, !tf_executor.control
  }
  return %0 : tensor<*xf32>
}
func.func private @head(%x: tensor<?x?xf32> {tf._user_specified_name = "x"}) -> tensor<?x?xf32> {
  %0 = "tf.Softmax"(%x) {device = "/device:CPU:0", _tpu_replicate = "a"} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
"""

SHAPE_ARITHMETIC = """
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<*xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %last = arith.constant dense<2> : tensor<1xi32>
  %rest = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %p = "tf.ConcatV2"(%last, %rest, %zero) : (tensor<1xi32>, tensor<2xi32>, tensor<i32>) -> tensor<?xi32>
  %t = "tf.Transpose"(%x, %p) : (tensor<2x3x4xf32>, tensor<?xi32>) -> tensor<*xf32>
  %n = "tf.Size"(%t) : (tensor<*xf32>) -> tensor<i32>
  %s = "tf.Pack"(%n) : (tensor<i32>) -> tensor<1xi32>
  %r = "tf.Reshape"(%t, %s) : (tensor<*xf32>, tensor<1xi32>) -> tensor<*xf32>
  return %r : tensor<*xf32>
}
"""

STATED_SHAPE = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<?xf32>) -> tensor<3x2xf32> {
  %two = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %n = "tf.Size"(%y) : (tensor<?xf32>) -> tensor<i32>
  %s = "tf.Pack"(%n, %two) : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
  %r = "tf.Reshape"(%x, %s) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}
"""

DYNAMIC_CONCATENATION = """
func.func @main(%x: tensor<?x4xf32>) -> tensor<*xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tf.Shape"(%x) : (tensor<?x4xf32>) -> tensor<2xi32>
  %u = "tf.Mul"(%one, %one) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  %t = "tf.ConcatV2"(%s, %u, %zero) : (tensor<2xi32>, tensor<1xi32>, tensor<i32>) -> tensor<3xi32>
  %k = "tf.Const"() {value = dense<2.0> : tensor<1x4xf32>} : () -> tensor<1x4xf32>
  %b = "tfl.log_softmax"(%k) : (tensor<1x4xf32>) -> tensor<?x4xf32>
  %y = "tf.Mul"(%x, %b) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %z = "tf.Reshape"(%y, %s) : (tensor<?x4xf32>, tensor<2xi32>) -> tensor<?x4xf32>
  %r = "tf.Reshape"(%z, %t) : (tensor<?x4xf32>, tensor<3xi32>) -> tensor<*xf32>
  return %r : tensor<*xf32>
}
"""

NAMED_BY_A_CUSTOM_CALL = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = mhlo.custom_call @apply(%x) {called_computations = [@f]} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func @f(%x: tensor<2xf32>) -> tensor<?xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
"""

CALLED = """
func.func @main(%x: tensor<2xf32>, %n: tensor<?xf32>) -> (tensor<?xf32>, tensor<3xf32>) {
  %0 = call @f(%x) : (tensor<2xf32>) -> tensor<?xf32>
  %1 = "tf.Cast"(%n) : (tensor<?xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<?xf32>, tensor<3xf32>
}
func.func @f(%x: tensor<2xf32>) -> tensor<?xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
"""

BATCH_NORMS = """
func.func @main(%x: tensor<2x3x3x3xf16>, %a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<2x3x3x3xf16> {
  %v = "tf.Square"(%a) : (tensor<3xf32>) -> tensor<3xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %a, %b, %a, %v) {U = f32, epsilon = 0.25 : f32, is_training = false} : (X, P, P, P, P) -> (X, P, P, P, P, tensor<*xf32>)
  %1:5 = "tf.FusedBatchNormV2"(%0#0, %a, %b, %b, %v) {data_format = "NCHW", epsilon = 0.5 : f32, is_training = false} : (X, P, P, P, P) -> (X, P, P, P, P)
  %2:5 = "tf.FusedBatchNorm"(%1#0, %b, %a, %b, %v) {epsilon = 1.0 : f32, is_training = false} : (X, P, P, P, P) -> (X, P, P, P, P)
  return %2#0 : tensor<2x3x3x3xf16>
}
""".replace("X", "tensor<2x3x3x3xf16>").replace(" P", " tensor<3xf32>")

MHLO = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
  %zero = chlo.constant dense<0.0> : tensor<f32>
  %0 = chlo.broadcast_add %x, %y : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %1 = "mhlo.transpose"(%0) <{permutation = dense<[1, 0]> : tensor<2xi64>}> : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %2 = mhlo.reduce(%1 init: %zero) applies mhlo.add across dimensions = [1] : (tensor<3x2xf32>, tensor<f32>) -> tensor<3xf32>
  %3 = mhlo.compare GT, %2, %y : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  %4 = mhlo.select %3, %2, %y {mhlo.sharding = "{replicated}"} : tensor<3xi1>, tensor<3xf32>
  %5:2 = mhlo.while(%i = %zero, %a = %4) : tensor<f32>, tensor<3xf32>
  cond {
    %two = mhlo.constant dense<2.0> : tensor<f32>
    %go = "mhlo.compare"(%i, %two) {comparison_direction = #mhlo<comparison_direction LT>} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    mhlo.return %go : tensor<i1>
  } do {
    %one = mhlo.constant dense<1.0> : tensor<f32>
    %j = mhlo.add %i, %one : tensor<f32>
    %b = chlo.broadcast_multiply %a, %j : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
    %c = "tf.Maximum"(%b, %zero) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
    mhlo.return %j, %c : tensor<f32>, tensor<3xf32>
  }
  return %5#1 : tensor<3xf32>
}
"""

CLIPPED_SIGMOID = """
module {
  func.func @main(%x: tensor<5xf32>, %low: tensor<f32>, %high: tensor<f32>) -> tensor<5xf32> {
    %0 = "tf.Sigmoid"(%x) : (tensor<5xf32>) -> tensor<5xf32>
    %1 = "tf.ClipByValue"(%0, %low, %high) : (tensor<5xf32>, tensor<f32>, tensor<f32>) -> tensor<5xf32>
    func.return %1 : tensor<5xf32>
  }
}
"""

BRANCHING = """
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %0 = "tf.Relu"(%x) : (tensor<5xf32>) -> tensor<5xf32>
  cf.br ^next
^next:
  %1 = "tf.Square"(%0) : (tensor<5xf32>) -> tensor<?xf32>
  %2 = "tf.Identity"(%0) : (tensor<5xf32>) -> tensor<5xf32>
  cf.br ^last
^last:
  %3 = "tf.Sub"(%2, %1) : (tensor<5xf32>, tensor<?xf32>) -> tensor<5xf32>
  return %3 : tensor<5xf32>
}
"""

GRAPHS = [
    BRANCHING,
    CLIPPED_SIGMOID,
    EXECUTOR,
    SHAPE_ARITHMETIC,
    STATED_SHAPE,
    DYNAMIC_CONCATENATION,
    CALLED,
    BATCH_NORMS,
    MHLO,
]


@pytest.mark.parametrize("text", GRAPHS, ids=range(len(GRAPHS)))
def test_whole_graphs_keep_their_meaning(everything, text):
    assert_only_stablehlo(everything.graphs[text])
    assert_same_meaning(text, everything.graphs[text], tolerance=1e-2 if "f16" in text else 1e-5)


@pytest.mark.parametrize("text", [EXECUTOR, DYNAMIC_CONCATENATION], ids=range(2))
def test_xla_runs_a_dynamic_batch(everything, text):
    pytest.importorskip("jax")
    module = read(everything.graphs[text])
    function = entry.main_function(module)
    inputs = [random_array(function.body.arguments[0].type, np.random.default_rng(0), special=False)]
    assert_close(text, run(read(text), "main", inputs), xla.run(module, function, inputs))


def test_an_op_that_stablehlo_has_becomes_just_that(everything):
    assert body_ops(everything.graphs[CLIPPED_SIGMOID]) == ["logistic", "clamp"]


def test_results_become_as_static_as_they_can_unless_the_function_is_called(everything):
    results = everything.graphs
    assert '-> (tensor<?x6xf32> {tf_saved_model.index_path = ["y"]})' in results[EXECUTOR]
    assert "#tf_type" not in results[EXECUTOR]
    assert "-> tensor<24xf32> {" in results[SHAPE_ARITHMETIC]
    assert "-> tensor<?x4x1xf32> {" in results[DYNAMIC_CONCATENATION]
    assert "@f(%x: tensor<2xf32>) -> tensor<?xf32> {" in results[CALLED]
    assert "@f(%x: tensor<2xf32>) -> tensor<?xf32> {" in everything.named


def test_every_rule_is_exercised(everything):
    texts = [path.read_text() for path in (packaged_folder() / "legalize").glob("*.egg")]
    names = {name for text in texts for name in re.findall(r':name "(.*?)"', text)}
    assert sorted(name for name in names if not everything.matches[name]) == []


def _one_op(line, arguments="%x: tensor<2x3xf32>", result="tensor<2x3xf32>"):
    return (
        f"func.func @main({arguments}) -> {result} {{\n  %r = {line} -> {result}\n  return %r : {result}\n}}"
    )


CUBE = _one_op('"tf.Cube"(%x) : (tensor<2x3xf32>)')
UNFETCHED = "func.func @f() -> tensor<f32> {\n%0 = tf_executor.graph {\n}\nreturn %0 : tensor<f32>\n}"

_QUANTIZED = "tensor<2x!quant.uniform<i8:f32, 0.1>>"
_KERNEL, _VALID = "tensor<3x3x2x4xf32>", 'padding = "VALID", strides = [1, 1, 1, 1]'
LEFT = {
    _one_op('"tf.Unheard"(%x) : (tensor<2x3xf32>)'): "'tf.Unheard' to StableHLO: no rule covers it",
    _one_op('"tfl.no_value"() {value} : ()', result="none"): "'tfl.no_value' to StableHLO",
    _one_op('"tf.Cast"(%x) {Truncate = true} : (tensor<2x3xf32>)'): "no rule covers it with 'Truncate'",
    _one_op(
        '"tf.Relu"(%x) : (tensor<2x3xf32>)', result="tensor<3x2xf32>"
    ): "it gives tensor<2x3xf32>, but declares tensor<3x2xf32>",
    _one_op(
        '"tf.Relu"(%x) : (tensor<2x3xf32>)', result="tensor<?xf32>"
    ): "it gives tensor<2x3xf32>, but declares tensor<?xf32>",
    _one_op(
        '"tf.Tanh"(%x) : (tensor<*xf32>)', "%x: tensor<*xf32>", "tensor<*xf32>"
    ): "no type for its operand of type tensor<*xf32>",
    _one_op(
        f'"tfl.dequantize"(%x) : ({_QUANTIZED})', f"%x: {_QUANTIZED}", "tensor<2xf32>"
    ): "quantized types",
    _one_op(
        '"tf.Erf"(%x) : (tensor<f64>)', "%x: tensor<f64>", "tensor<f64>"
    ): "'tf.Erf' to StableHLO: no rule covers it on (tensor<f64>)",
    _one_op(
        '"tf.Sum"(%x, %a) : (tensor<2x2xf32>, tensor<i32>)',
        "%x: tensor<2x2xf32>, %a: tensor<i32>",
        "tensor<2xf32>",
    ): "must be constants",
    _one_op(
        '"tf.AddV2"(%x, %y) : (tensor<2x3xf32>, tensor<2xf32>)', "%x: tensor<2x3xf32>, %y: tensor<2xf32>"
    ): "no rule covers it on",
    _one_op(
        '"tfl.add"(%x, %x) {fused_activation_function = "SWISH"} : (tensor<2x3xf32>, tensor<2x3xf32>)'
    ): "'tfl.add'",
    _one_op('"mhlo.add_dependency"(%x) : (tensor<2x3xf32>)'): "'mhlo.add_dependency'",
    # With 4 channels these have two groups, and with 2 channels one.
    **{
        _one_op(
            f'"{op}"(%x, %k) {{{_VALID}}} : (tensor<1x4x4x?xf32>, {_KERNEL})',
            f"%x: tensor<1x4x4x?xf32>, %k: {_KERNEL}",
            "tensor<*xf32>",
        ): f"'{op}' to StableHLO: no rule covers it on"
        for op in ("tf.Conv2D", "tf.DepthwiseConv2dNative")
    },
    _one_op(
        f'"tf.Conv2DBackpropInput"(%s, %k, %y) {{{_VALID}}} : (tensor<4xi32>, {_KERNEL}, tensor<1x2x2x4xf32>)',
        f"%s: tensor<4xi32>, %k: {_KERNEL}, %y: tensor<1x2x2x4xf32>",
        "tensor<1x4x4x?xf32>",
    ): "'tf.Conv2DBackpropInput' to StableHLO: no rule covers it on",
}


def test_an_op_that_is_left_is_a_located_error(everything):
    for error, message in zip(everything.refused, LEFT.values(), strict=True):
        assert str(error).startswith("<test>:2:8: error: cannot legalize '")
        assert message in str(error)


def test_a_graph_that_fetches_too_little_is_a_located_error(everything):
    assert re.match(
        r"<test>:2:6: error: .* does not end in a 'tf_executor\.fetch'", str(everything.unfetched)
    )


def test_a_users_rule_can_legalize_another_op(everything):
    assert run(read(everything.cube), "main", [np.full((2, 3), 3, np.float32)])[0].tolist() == [[27] * 3] * 2


def test_the_command_validates_and_is_not_held_back_by_the_limit_on_iterations(tmp_path, capsys):
    (tmp_path / "in.mlir").write_text(SHAPE_ARITHMETIC)
    assert (
        opt.main([str(tmp_path / "in.mlir"), "--legalize-to=stablehlo", "--validate", "--iterations=0"]) == 0
    )
    printed = capsys.readouterr()
    assert_only_stablehlo(printed.out)
    assert "could not validate" not in printed.err


TRANSPOSED_TWICE = """
func.func @main(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  %p = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  %1 = "tf.Sigmoid"(%0) : (tensor<*xf32>) -> tensor<*xf32>
  %2 = "tf.Transpose"(%1, %p) : (tensor<*xf32>, tensor<2xi32>) -> tensor<*xf32>
  return %2 : tensor<*xf32>
}
"""


def test_an_explanation_names_the_rules_that_optimize_the_legal_program():
    rules = packaged_folder() / "transpose.egg"
    text, statistics = eqsat_opt.optimize(TRANSPOSED_TWICE, rules, legalize_to="stablehlo", explain=True)
    assert body_ops(text) == ["logistic"]
    assert "transpose-compose" in statistics.explanation.rules
    assert "tf-sigmoid" not in statistics.explanation.locations
