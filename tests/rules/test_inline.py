import pytest

import eqsat_opt
from tests.meaning import RULES, function, op_counts, optimized

INLINE = [RULES / "inline.egg"]
TWO_CALLS = function("%0 = call @f(%x) : (T) -> T\n%r = call @f(%0) : (T) -> T")


def callee(body, name="f", header="private @{}(%x: T) -> (T)"):
    text = function(body).replace("@main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>)", header.format(name))
    return text.replace("T)", "tensor<2x3xf32>)").replace("T {", "tensor<2x3xf32> {")


def test_nested_calls_are_inlined_and_their_functions_dropped():
    text = (
        TWO_CALLS
        + callee("%0 = call @g(%x) : (T) -> T\n%r = stablehlo.sine %0 : T")
        + callee("return %x : T", "g")
    )
    counts = op_counts(optimized(text, INLINE))
    assert (counts["func.call"], counts["func.func"], counts["stablehlo.sine"]) == (0, 1, 2)


def test_a_large_function_is_inlined_only_into_its_one_call():
    lines = [f"%{at + 1} = stablehlo.sine %{at or 'x'} : T" for at in range(70)]
    large = callee("\n".join([*lines, "return %70 : T"]))
    assert op_counts(optimized(TWO_CALLS + large, INLINE))["func.call"] == 2
    assert op_counts(optimized(function("%r = call @f(%x) : (T) -> T") + large, INLINE))["func.call"] == 0


@pytest.mark.parametrize(
    ("body", "header"),
    [
        ("return %x : T", "@{}(%x: T) -> (T)"),
        ("return %x : T", "private @{}(%x: T) -> (T) attributes {{no_inline}}"),
        ("return %x : T", 'private @{}(%x: T {{mhlo.sharding = "s"}}) -> (T)'),
        ('%r = "acme.alloca"() : () -> T', "private @{}(%x: T) -> (T)"),
        ("%r = call @f(%x) : (T) -> T", "private @{}(%x: T) -> (T)"),
    ],
)
def test_a_function_that_must_stay_one(body, header):
    text = TWO_CALLS + callee(body, header=header)
    assert op_counts(eqsat_opt.optimize(text, INLINE).text) == op_counts(text)


def test_a_function_that_is_named_elsewhere_stays():
    text = TWO_CALLS + callee("return %x : T") + '"acme.export"() {symbol = @f} : () -> ()'
    counts = op_counts(optimized(text, INLINE))
    assert (counts["func.call"], counts["func.func"]) == (0, 2)


@pytest.mark.parametrize("attributes", [r'symbol = @"\66"', 'mail = "a@", symbol = @f, more = ""'])
def test_a_function_stays_however_it_is_named(attributes):
    text = TWO_CALLS + callee("return %x : T") + f'"acme.export"() {{{attributes}}} : () -> ()'
    assert op_counts(optimized(text, INLINE))["func.func"] == 2
