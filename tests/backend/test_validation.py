import pytest

from eqsat_opt.backend import entry, validation
from eqsat_opt.backend.interpreter.machine import Machine, Settings
from eqsat_opt.backend.validation import Report, compare
from eqsat_opt.ir.location import Error
from tests.backend.running import array, read


def function(body, type="f32", result=None):
    """`body` defines %r from %x, %y and %z, which have the type T."""
    text = f"func.func @f(%x: T, %y: T, %z: T) -> {result or type} {{ {body}  return %r : {result or type} }}"
    return read(text.replace("T", type))


def binary(name, constant):
    return f"%c = arith.constant {constant} : T  %r = arith.{name} %x, %c : T"


SAME = "%r = util.optimization_barrier %x : T"
LEFT = "%s = arith.addf %x, %y : T  %r = arith.addf %s, %z : T"
RIGHT = "%s = arith.addf %y, %z : T  %r = arith.addf %x, %s : T"


@pytest.mark.parametrize(
    ("type", "before", "after"),
    [
        ("f32", binary("addf", "0.0"), SAME),
        ("bf16", "%r = arith.subf %x, %x : T", "%r = arith.constant 0.0 : T"),
        ("f32", "%e = math.exp %x : T  %r = math.log %e : T", SAME),
        ("f32", "%h = arith.truncf %x : T to f16  %r = arith.extf %h : f16 to T", SAME),
        ("f64", LEFT, RIGHT),
        ("i32", binary("divsi", 256), binary("shrsi", 8)),
        ("i64", "%c = arith.constant 2 : T  %d = arith.muli %x, %c : T  %r = arith.divsi %d, %c : T", SAME),
        ("tensor<?xf32>", "%r = arith.maximumf %x, %y : T", "%r = arith.maxnumf %x, %y : T"),
        ("tensor<2xf32>", "%r = arith.constant dense<0.0> : T", "%r = tensor.empty() : T"),
    ],
)
def test_an_unsound_rewrite_is_caught(type, before, after):
    (difference,) = compare(function(before, type), function(after, type)).differences
    assert difference.startswith("@f: result 0")


@pytest.mark.parametrize(
    ("type", "before", "after"),
    [
        ("f32", binary("addf", "-0.0"), SAME),
        ("f16", binary("mulf", "1.0"), SAME),
        ("i8", LEFT.replace("addf", "addi"), RIGHT.replace("addf", "addi")),
        ("f32", LEFT.replace(" :", " fastmath<reassoc> :"), RIGHT),
        ("tensor<2xf32>", "%r = tensor.empty() : T", "%r = arith.constant dense<0.0> : T"),
    ],
)
def test_a_sound_rewrite_passes(type, before, after):
    assert compare(function(before, type), function(after, type)) == Report()


@pytest.mark.parametrize(
    "hiding",
    [
        "%r = arith.minnumf %e, %y : T",
        "%c = arith.cmpf olt, %e, %y : T  %r = arith.select %c, %y, %z : tensor<8xi1>, T",
    ],
)
def test_fast_math_promises_nothing_where_a_nan_was_hidden(hiding):
    def version(body):
        return function(f"%l = math.log %x : T  {body}  {hiding}", "tensor<8xf32>")

    before = version("%e = math.exp %l : T")
    assert compare(before, version("%e = util.optimization_barrier %x : T"), True, 10) == Report()
    assert compare(before, version("%e = arith.negf %x : T"), True, 10).differences


@pytest.mark.parametrize(
    "op",
    [
        "stablehlo.set_dimension_size %e, %x, dim = 0 : (tensor<1xi32>, T)",
        "stablehlo.dynamic_iota %e, dim = 0 : (tensor<1xi32>)",
        "stablehlo.dynamic_broadcast_in_dim %y, %e, dims = [] : (T, tensor<1xi32>)",
        "stablehlo.dynamic_pad %e, %y, %e, %e, %e : (tensor<1xi32>, T, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>)",
    ],
)
def test_a_huge_extent_among_the_inputs_is_not_allocated(op):
    body = f"%e = stablehlo.reshape %x : (T) -> tensor<1xi32>  %r = {op} -> tensor<?xi32>"
    module = function(body, "tensor<i32>", "tensor<?xi32>")
    machine = Machine(module, Settings(size_limit=10))
    with pytest.raises(Error, match=r"more than 10 elements|does not lie within"):
        machine.run(entry.main_function(module), [array("i32", 11)] * 3)
    assert compare(module, module, max_trials=20) == Report()


def test_fast_math_allows_rounding_but_not_another_function():
    assert compare(function(LEFT), function(RIGHT), tolerant=True) == Report()
    assert compare(function(LEFT), function(RIGHT.replace("addf", "subf")), tolerant=True).differences


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
@pytest.mark.parametrize("is_large", [False, True])
def test_the_order_of_an_open_sum_may_change(element, is_large, monkeypatch):
    monkeypatch.setattr(validation, "_WORK_PER_FUNCTION", 1e3 if is_large else 1e6)

    def product(left, right):
        body = f"""%u = stablehlo.reverse %x, dims = [1] : T  %v = stablehlo.reverse %y, dims = [0] : T
            %p = stablehlo.dot {left}, {right} : (T, T) -> T  %r = stablehlo.tanh %p : T"""
        return function(body, f"tensor<30x30x{element}>")

    assert compare(product("%x", "%y"), product("%u", "%v")) == Report()
    assert compare(product("%x", "%y"), product("%u", "%y")).differences


def test_wide_sums_clear_a_large_function_whose_sum_cancels(monkeypatch):
    monkeypatch.setattr(validation, "_WORK_PER_FUNCTION", 1e3)

    def total(terms):
        body = f"""%big = stablehlo.constant dense<1.0e8> : T  %minus = stablehlo.negate %big : T
            %all = stablehlo.concatenate {terms}, dim = 0 : (T, T, T) -> tensor<3xf32>
            %ones = stablehlo.constant dense<1.0> : tensor<3xf32>
            %r = stablehlo.dot %all, %ones : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>"""
        return function(body, "tensor<1xf32>", "tensor<f32>")

    assert compare(total("%big, %x, %minus"), total("%big, %minus, %x")) == Report()


def test_a_result_beside_a_sum_stays_exact():
    def pair(last):
        text = f"""func.func @f(%x: T) -> (T, T) {{
          %p = stablehlo.dot %x, %x : (T, T) -> T
          %zero = stablehlo.constant dense<0.0> : T
          %s = stablehlo.add %x, %zero : T
          return %p, {last} : T, T
        }}"""
        return read(text.replace("T", "tensor<2x2xf32>"))

    (difference,) = compare(pair("%s"), pair("%x")).differences
    assert "result 1" in difference and "was 0.0, but is now -0.0" in difference


def test_a_function_that_cannot_run_is_named():
    module = function('%r = "acme.flip"(%x) : (T) -> T')
    report = compare(module, module)
    assert report == Report([], ["@f: cannot run 'acme.flip': the interpreter does not implement this op"])


def test_an_endless_loop_is_skipped():
    module = read("""func.func @f() {
      %true = stablehlo.constant dense<true> : tensor<i1>
      %0 = stablehlo.while(%c = %true) : tensor<i1>
      cond { stablehlo.return %c : tensor<i1> } do { stablehlo.return %c : tensor<i1> }
      return
    }""")
    assert "did not end" in compare(module, module).skipped[0]


def test_only_a_private_function_may_vanish():
    before = read("func.func private @f() { return }  func.func @g() { return }")
    assert compare(before, read("")) == Report(["@g is missing from the result"])


def test_an_input_global_is_not_its_initial_value():
    variable = "util.global private @g {inlining_policy = #util.inline.never} = 1.0 : f32\n"
    before, after = (
        read(f"{variable} func.func @f() -> f32 {{ %r = {op} : f32  return %r : f32 }}")
        for op in ("util.global.load @g", "arith.constant 1.0")
    )
    assert compare(before, before) == Report()
    assert compare(before, after).differences


def test_a_respelled_token_is_the_same_argument():
    text = (
        "func.func @main(%t: !mhlo.token, %x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    )
    assert compare(read(text), read(text.replace("mhlo", "stablehlo"))).differences == []
