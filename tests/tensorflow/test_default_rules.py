"""What the default rules do to tf, tfl, mhlo and chlo, and what they must leave alone."""

import re

import pytest

import eqsat_opt
from tests.meaning import assert_same_meaning, body_ops, op_counts

SPLIT = "\n// -----\n"


def _types(text):
    """`<2x3>` stands for a tensor of f32, and `<2xi32>` for one of i32."""
    text = re.sub(r"(?<![\w>])<((?:[\d?*]+x)*[\d?*]+)>", r"tensor<\1xf32>", text)
    return re.sub(r"(?<![\w>])<((?:[\d?]+x)*[if]\d+)>", r"tensor<\1>", text)


def program(arguments, result, body):
    return _types(f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}\n")


def _transposes(op, constant, middle, more=""):
    """NCHW to NHWC, then `middle`, and back. Equal extents would expose a permutation used for its inverse."""
    return program(
        f"%x: <3x3x3x3>{more}",
        "<3x3x3x3>",
        f"""%p = {constant.format("dense<[0, 2, 3, 1]> : <4xi32>", "<4xi32>")}
        %q = {constant.format("dense<[0, 3, 1, 2]> : <4xi32>", "<4xi32>")}
        %t = "{op}"(%x, %p) : (<3x3x3x3>, <4xi32>) -> <3x3x3x3>
        {middle}
        %r = "{op}"(%u, %q) : (<3x3x3x3>, <4xi32>) -> <3x3x3x3>""",
    )


def _in_tf(middle, more=""):
    return _transposes(
        "tf.Transpose", '"tf.Const"() <{{value = {}}}> {{device = ""}} : () -> {}', middle, more
    )


def _fused(op, activation, operands, arguments, result, attributes=""):
    types = ", ".join(argument.partition(": ")[2] for argument in arguments.split(", "))
    return program(
        arguments,
        result,
        f"""%0 = "tfl.{op}"({operands}) {{fused_activation_function = "NONE"{attributes}}} : ({types}) -> {result}
        %r = "tfl.{activation}"(%0) : ({result}) -> {result}""",
    )


_STEPS = ', padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32'
_POOL = f", filter_height = 2 : i32, filter_width = 2 : i32{_STEPS}"

# Each program, and the ops that it should end with.
SIMPLIFIED = {
    "identity": (
        program(
            "%x: <2>",
            "<2>",
            """%0 = "tf.Identity"(%x) {T = f32, device = "", _has_manual_control_dependencies = true} : (<2>) -> <2>
            %1:2 = "tf.IdentityN"(%x, %0) : (<2>, <2>) -> (<2>, <2>)
            %r = "tf.Cast"(%1#1) <{Truncate = false}> : (<2>) -> <2>""",
        ),
        "",
    ),
    "identity of no rank": (
        program(
            "%x: <2>",
            "<*>",
            """%0 = "tf.Identity"(%x) : (<2>) -> <*>
            %r = "tf.Identity"(%0) : (<*>) -> <*>""",
        ),
        "Identity",
    ),
    "identity within a device": (
        program(
            "%x: <2>",
            "<2>",
            """%0 = "tf.Neg"(%x) {device = "/GPU:0"} : (<2>) -> <2>
            %1 = "tf.Identity"(%0) : (<2>) -> <2>
            %r = "tf.Abs"(%1) {device = "/GPU:0"} : (<2>) -> <2>""",
        ),
        "Neg Abs",
    ),
    "fill": (
        program(
            "",
            "<99x99>",
            """%s = "tf.Const"() {value = dense<99> : <2xi64>} : () -> <2xi64>
            %k = "tf.Const"() {value = dense<1.5> : <f32>} : () -> <f32>
            %0 = "tf.Fill"(%s, %k) : (<2xi64>, <f32>) -> <99x99>
            %1 = "tf.BroadcastTo"(%k, %s) : (<f32>, <2xi64>) -> <99x99>
            %r = "tf.Mul"(%0, %1) : (<99x99>, <99x99>) -> <99x99>""",
        ),
        "Const",
    ),
    "tfl constants": (
        program(
            "",
            "<2>",
            """%a = arith.constant dense<[[1.0, -2.0], [3.0, 4.0]]> : <2x2>
            %b = arith.constant dense<[10.0, -20.0]> : <2>
            %0 = tfl.add(%a, %b) <{fused_activation_function = "RELU"}> : (<2x2>, <2>) -> <2x2>
            %1:2 = "tfl.unpack"(%0) {axis = 1 : i32, num = 2 : i32} : (<2x2>) -> (<2>, <2>)
            %r = tfl.sub %1#0, %b {fused_activation_function = "NONE"} : <2>""",
        ),
        "constant",
    ),
    "mhlo constants": (
        program(
            "",
            "<1x1x3x2>",
            """%a = mhlo.constant dense<[0.25, 0.5]> : <2>
            %b = mhlo.constant dense<[[[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]]]> : <1x1x3x2>
            %0 = "mhlo.broadcast_in_dim"(%a) <{broadcast_dimensions = dense<3> : <1xi64>}> : (<2>) -> <1x1x3x2>
            %r = mhlo.multiply %0, %b : <1x1x3x2>""",
        ),
        "constant",
    ),
    "mhlo shares the rules of stablehlo": (
        program(
            "%x: <4x6>, %w: <4x3>",
            "<2x3>",
            """%0 = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : <2xi64>} : (<4x6>) -> <6x4>
            %1 = "mhlo.dot_general"(%0, %w) {dot_dimension_numbers = #mhlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>} : (<6x4>, <4x3>) -> <6x3>
            %2 = mhlo.reshape %1 : (<6x3>) -> <18>
            %3 = mhlo.reshape %2 : (<18>) -> <6x3>
            %4 = "mhlo.slice"(%3) {start_indices = dense<[1, 0]> : <2xi64>, limit_indices = dense<[5, 3]> : <2xi64>, strides = dense<1> : <2xi64>} : (<6x3>) -> <4x3>
            %r = "mhlo.slice"(%4) {start_indices = dense<[1, 0]> : <2xi64>, limit_indices = dense<3> : <2xi64>, strides = dense<1> : <2xi64>} : (<4x3>) -> <2x3>""",
        ),
        "slice dot_general",
    ),
    "reshapes": (
        program(
            "%x: <2x3>, %s: <1xi32>",
            "<2x3>",
            """%t = "tfl.pseudo_const"() {value = dense<[2, 3]> : <2xi32>} : () -> <2xi32>
            %0 = "tfl.reshape"(%x, %t) : (<2x3>, <2xi32>) -> <2x3>
            %u = "tfl.pseudo_const"() {value = dense<-1> : <1xi32>} : () -> <1xi32>
            %1 = "tfl.reshape"(%0, %u) : (<2x3>, <1xi32>) -> <6>
            %r = "tfl.reshape"(%1, %t) : (<6>, <2xi32>) -> <2x3>""",
        ),
        "",
    ),
    "transposes around an activation": (
        _in_tf('%u = "tf.Relu"(%t) {T = f32} : (<3x3x3x3>) -> <3x3x3x3>'),
        "Relu",
    ),
    "transposes around a scalar": (
        _in_tf('%u = "tf.Sub"(%k, %t) : (<f32>, <3x3x3x3>) -> <3x3x3x3>', ", %k: <f32>"),
        "Sub",
    ),
    "transposes around a bias": (
        _in_tf('%u = "tf.BiasAdd"(%t, %b) : (<3x3x3x3>, <3>) -> <3x3x3x3>', ", %b: <3>"),
        "Const Reshape AddV2",
    ),
    "transposes around a matrix": (
        _in_tf('%u = "tf.Sub"(%t, %m) : (<3x3x3x3>, <3x3>) -> <3x3x3x3>', ", %m: <3x3>"),
        "Const Transpose Const Reshape Sub",
    ),
    "transposes around a select": (
        _in_tf(
            '%u = "tf.SelectV2"(%c, %t, %k) : (<3xi1>, <3x3x3x3>, <f32>) -> <3x3x3x3>',
            ", %c: <3xi1>, %k: <f32>",
        ),
        "Const Reshape SelectV2",
    ),
    "transposes in tfl": (
        _transposes(
            "tfl.transpose",
            "arith.constant {}",
            """%b = arith.constant dense<[1.0, 2.0, 3.0]> : <3>
            %u = tfl.mul(%t, %b) {fused_activation_function = "RELU6"} : (<3x3x3x3>, <3>) -> <3x3x3x3>""",
        ),
        "constant mul",
    ),
    "transposes around chlo": (
        program(
            "%x: <3x3x3>, %b: <3>",
            "<3x3x3>",
            """%0 = stablehlo.transpose %x, dims = [1, 2, 0] : (<3x3x3>) -> <3x3x3>
            %1 = chlo.broadcast_subtract %0, %b {broadcast_dimensions = array<i64: 1>} : (<3x3x3>, <3>) -> <3x3x3>
            %r = stablehlo.transpose %1, dims = [2, 0, 1] : (<3x3x3>) -> <3x3x3>""",
        ),
        "broadcast_subtract",
    ),
    "transposes into products": (
        program(
            "%x: <3x3>, %y: <3x3>",
            "<3x3>",
            """%p = "tf.Const"() {value = dense<[1, 0]> : <2xi64>} : () -> <2xi64>
            %0 = "tf.Transpose"(%x, %p) : (<3x3>, <2xi64>) -> <3x3>
            %1 = "tf.Transpose"(%y, %p) : (<3x3>, <2xi64>) -> <3x3>
            %r = "tf.MatMul"(%0, %1) {transpose_b = true} : (<3x3>, <3x3>) -> <3x3>""",
        ),
        "MatMul",
    ),
    **{
        f"{activation} into {op}": (_fused(op, activation, "%x, %y", "%x: <2x3>, %y: <3>", "<2x3>"), op)
        for op, activation in (("add", "relu"), ("sub", "relu6"), ("mul", "relu_n1_to_1"), ("div", "relu"))
    },
    **{
        f"relu into {op}": (_fused(op, "relu", *details), op)
        for op, *details in (
            ("fully_connected", "%x, %w, %b", "%x: <2x3>, %w: <4x3>, %b: <4>", "<2x4>"),
            ("conv_2d", "%x, %k, %b", "%x: <1x3x3x2>, %k: <2x2x2x2>, %b: <2>", "<1x3x3x2>", _STEPS),
            ("depthwise_conv_2d", "%x, %k, %b", "%x: <1x3x3x2>, %k: <1x2x2x2>, %b: <2>", "<1x3x3x2>", _STEPS),
            ("max_pool_2d", "%x", "%x: <1x3x3x2>", "<1x3x3x2>", _POOL),
            ("average_pool_2d", "%x", "%x: <1x3x3x2>", "<1x3x3x2>", _POOL),
        )
    },
}

_QUANTIZED = "tensor<2x!quant.uniform<i8<-127:127>:f32, 0.1:-3>>"

UNCHANGED = {
    "identity with a device": program(
        "%x: <2>", "<2>", '%r = "tf.Identity"(%x) {device = "/CPU:0"} : (<2>) -> <2>'
    ),
    "identity between devices": program(
        "%x: <2>",
        "<2>",
        """%0 = "tf.Neg"(%x) {device = "/GPU:0"} : (<2>) -> <2>
        %1 = "tf.Identity"(%0) : (<2>) -> <2>
        %r = "tf.Abs"(%1) {device = "/GPU:1"} : (<2>) -> <2>""",
    ),
    "replicate and launch": _types("""func.func @main(%x: <1>, %y: <1>) -> <1> {
        %k = "tf.Const"() {value = dense<2.0> : <1>} : () -> <1>
        %r:2 = tf_device.replicate([%x, %y] as %each: <1>) {n = 2 : i32} {
          %0 = "tf_device.launch"() <{device = "TPU_REPLICATED_HOST_0"}> ({
            %1 = "tf.Identity"(%each) : (<1>) -> <1>
            tf_device.return %1 : <1>
          }) : () -> <1>
          %2 = "tf_device.launch"() <{device = "TPU_REPLICATED_CORE_0"}> ({
            %3 = "tf.Neg"(%k) : (<1>) -> <1>
            %4 = "tf.AddV2"(%0, %3) : (<1>, <1>) -> <1>
            %5 = "tf.Identity"(%4) : (<1>) -> <1>
            tf_device.return %5 : <1>
          }) : () -> <1>
          tf_device.return %2 : <1>
        }
        return %r#1 : <1>
        }"""),
    "escapes and effects": _types(r"""func.func @main() {
        %0:2 = "tf.RecvTPUEmbeddingActivations"() {_tpu_embedding_layer = "first", config = "\0A\22 // {\\"} : () -> (<3x2>, <1x4>)
        func.return
        }"""),
    "statistics": program(
        "%x: <2x2>, %b: <2>",
        "<2x2>",
        """%0 = "quantfork.stats"(%x) {layerStats = dense<[-1.5, 2.25]> : <2>} : (<2x2>) -> <2x2>
        %1 = "chlo.broadcast_add"(%0, %b) : (<2x2>, <2>) -> <2x2>
        %r = "quantfork.stats"(%1) {layerStats = dense<[-0.125, 3.0]> : <2>} : (<2x2>) -> <2x2>""",
    ),
    "quantized types": program(
        f"%x: {_QUANTIZED}",
        _QUANTIZED,
        f"""%0 = tfl.add %x, %x {{fused_activation_function = "NONE"}} : {_QUANTIZED}
        %r = "tfl.relu"(%0) : ({_QUANTIZED}) -> {_QUANTIZED}""",
    ),
    "an activation on another device, or after another": program(
        "%x: <2>",
        "<2>",
        """%0 = tfl.add %x, %x {fused_activation_function = "NONE", tac.device = "GPU"} : <2>
        %1 = "tfl.relu"(%0) : (<2>) -> <2>
        %2 = tfl.mul %1, %x {fused_activation_function = "RELU_N1_TO_1"} : <2>
        %r = "tfl.relu6"(%2) : (<2>) -> <2>""",
    ),
    "ops that skip annotation": _types("""func.func @main(%x: <1>) {
        %0 = "tfl.add"(%x, %x) {fused_activation_function = "RELU6", tac.skip_target_annotation} : (<1>, <1>) -> <1>
        func.return
        }"""),
    "islands": program(
        "%x: <2>",
        "<*>",
        """%r = tf_executor.graph {
          %0, %c = tf_executor.island wraps "tf.Identity"(%x) {device = ""} : (<2>) -> <*>
          %1, %d = tf_executor.island(%c) wraps "tf.Neg"(%0) : (<*>) -> <*>
          tf_executor.fetch %1 : <*>
        }""",
    ),
    "types that the op cannot give": program("%x: <2>", "<5>", '%r = "tf.AddV2"(%x, %x) : (<2>, <2>) -> <5>'),
    "splits of one value": _types("""func.func @main(%a: <i32>, %x: <4>) -> (<?>, <?>) {
        %0:2 = "tf.Split"(%a, %x) : (<i32>, <4>) -> (<?>, <?>)
        %1:4 = "tf.Split"(%a, %x) : (<i32>, <4>) -> (<?>, <?>, <?>, <?>)
        return %0#1, %1#1 : <?>, <?>
        }"""),
    "a sharding": program(
        "%x: <3>", "<3>", '%r = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = ""} : (<3>) -> <3>'
    ),
}


FILLED_REPLICA = _types("""func.func @main(%x: <1>) {
    %s = "tf.Const"() <{value = dense<1> : <1xi64>}> : () -> <1xi64>
    %k = "tf.Const"() <{value = dense<0.5> : <f32>}> : () -> <f32>
    %filled = "tf.Fill"(%s, %k) : (<1xi64>, <f32>) -> <1>
    tf_device.replicate([%x, %filled] as %each: <1>) {n = 2 : i32} {
      %0 = "tf_device.launch"() <{device = "TPU_REPLICATED_HOST_0"}> ({
        %1 = "tf.Identity"(%each) : (<1>) -> <1>
        tf_device.return %1 : <1>
      }) : () -> <1>
      tf_device.return
    }
    return
    }""")


@pytest.fixture(scope="module")
def results():
    texts = [*(text for text, _ in SIMPLIFIED.values()), *UNCHANGED.values(), FILLED_REPLICA]
    output, statistics = eqsat_opt.optimize(SPLIT.join(texts), split_input_file=True)
    assert (statistics.stop_reason, statistics.warnings) == ("saturated", [])
    return dict(zip(texts, output.split(SPLIT), strict=True))


@pytest.mark.parametrize("name", SIMPLIFIED)
def test_simplifies_within_the_dialect(results, name):
    text, ops = SIMPLIFIED[name]
    assert body_ops(results[text]) == ops.split()
    dialects = [{op.partition(".")[0] for op in op_counts(each)} for each in (text, results[text])]
    assert dialects[1] <= dialects[0]
    assert_same_meaning(text, results[text])


@pytest.mark.parametrize("name", UNCHANGED)
def test_survives_unchanged(results, name):
    lines = [
        ["".join(line.split()) for line in text.strip().splitlines()]
        for text in (UNCHANGED[name], results[UNCHANGED[name]])
    ]
    assert lines[1] == lines[0]


def test_a_fill_folds_outside_the_replicas_that_use_it(results):
    assert body_ops(results[FILLED_REPLICA]) == ["Const", "replicate", "launch", "Identity"]
    assert "dense<0.5> : tensor<1xf32>" in results[FILLED_REPLICA]
    assert "replicate([%x, %filled] as %each" in results[FILLED_REPLICA]


def test_a_new_tfl_op_spells_all_its_attributes(results):
    text = results[SIMPLIFIED["relu into fully_connected"][0]]
    assert '{fused_activation_function = "RELU", keep_num_dims = false, weights_format = "DEFAULT"}' in text


def test_a_rule_may_name_mhlo_ops_and_declare_tf_ops(rule_file):
    rules = rule_file("""
        (constructor tf.Neg (Value) Value) (rewrite (tf.Neg (tf.Neg x)) x)
        (constructor mhlo.negate (Value) Value) (rewrite (mhlo.negate (mhlo.subtract x y)) (mhlo.subtract y x))""")
    body = """%0 = "tf.Neg"(%x) : (<2xi32>) -> <2xi32>
        %1 = "tf.Neg"(%0) : (<2xi32>) -> <2xi32>
        %2 = mhlo.subtract %1, %y : <2xi32>
        %r = mhlo.negate %2 : <2xi32>"""
    text, _ = eqsat_opt.optimize(program("%x: <2xi32>, %y: <2xi32>", "<2xi32>", body), rules)
    assert op_counts(text) == {"func.func": 1, "mhlo.subtract": 1, "func.return": 1}
    assert "mhlo.subtract %y, %x" in text


def test_the_files_of_litert_are_accepted(shared):
    texts = [path.read_text() for path in sorted((shared / "corpus" / "litert").rglob("*.mlir"))]
    _, statistics = eqsat_opt.optimize(SPLIT.join(texts), split_input_file=True)
    assert statistics.cost_after < statistics.cost_before
