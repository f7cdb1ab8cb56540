"""The identities of arith and math. A case is a type, an expression, and all the ops that must be left."""

import re
from functools import cache

import pytest

import eqsat_opt
from benchmarks import native
from eqsat_opt.backend import entry
from eqsat_opt.backend.validation import compare
from tests.meaning import read

MATH = ("absf", "absi", "ctpop", "exp", "floor", "log", "powf", "sqrt")


def written(name, type, text):
    """`text` is like `(addi:nsw x 1)`. After the colon come flags, a predicate, or the type that a cast gives."""
    lines, tokens = [], re.findall(r"[()]|[^\s()]+", text)[::-1]

    def emit(op, type):
        lines.append(f"%{len(lines)} = {op}")
        return f"%{len(lines) - 1}", type

    def value(token):
        if token != "(":
            return (f"%{token}", "i1" if token == "c" else type) if token.isalpha() else (token, None)
        op, _, detail = tokens.pop().partition(":")
        operands = [value(token) for token in iter(tokens.pop, ")")]
        own = next((known for _, known in operands[op == "select" :] if known), type)
        names = ", ".join(
            x if known else emit(f"arith.constant {x} : {own}", own)[0] for x, known in operands
        )
        op = f"math.{op}" if op in MATH else f"arith.{op}"
        if "cmp" in op:
            return emit(f"{op} {detail}, {names} : {own}", "i1")
        if re.search("ext|trunc|cast", op):
            return emit(f"{op} {names} : {own} to {detail}", detail)
        flags = detail and (f"overflow<{detail}>" if detail in ("nsw", "nuw") else f"fastmath<{detail}>")
        return emit(f"{op} {names} {flags} : {own}", own)

    results = [value(tokens.pop()) for _ in iter(lambda: bool(tokens), False)]
    names, types = (", ".join(items) for items in zip(*results, strict=True))
    body = "\n".join([*lines, f"return {names} : {types}"])
    return f"func.func @{name}(%x: {type}, %y: {type}, %z: {type}, %w: {type}, %c: i1) -> ({types}) {{\n{body}\n}}\n"


def polynomial(flags):
    add, multiply, power = (f"{name}{flags}" for name in ("addf", "mulf", "powf"))
    return f"({add} w ({add} ({multiply} z x) ({add} ({multiply} y ({power} x 2.0)) ({power} x 3.0))))"


SIMPLIFIED = {
    "neutral": ("i32", "(ori (divsi (muli (addi 0 x) 1) 1) 0)", ""),
    "absorbing": ("index", "(muli x 0)", "constant"),
    "booleans": ("i1", "(xori (xori (andi x 1) 1) 1)", ""),
    "folded": ("i8", "(addi (muli 100 2) 56)", "constant"),
    "like_terms": ("i32", "(addi (addi (addi x 1) (subi y x)) 2)", "addi constant"),
    "scaled_terms": ("index", "(subi (muli (addi x 1) 12) (addi (shli x 3) (muli x 4)))", "constant"),
    "any_order": ("i64", "(subi (addi (addi x y) z) (addi (addi z y) x))", "constant"),
    "wrapping_terms": ("i8", "(addi (muli x 127) (addi (muli x 127) (muli x 3)))", ""),
    "common_factor": ("i32", "(addi (muli x y) (muli z x))", "addi muli"),
    "after_folding": ("i32", "(addi (addi x (divsi 8 2)) 1)", "addi constant"),
    "multiply_as_shift": ("i32", "(muli 8 x)", "constant shli"),
    "unsigned_divide": ("i32", "(divui x 256)", "constant shrui"),
    "unsigned_remainder": ("i16", "(remui x 8)", "andi constant"),
    "floor_divide": ("i32", "(floordivsi x 4)", "constant shrsi"),
    "natural_divide": ("i8", "(divsi (extui:i32 x) 16)", "constant extui shrui"),
    "multiple_divide": ("i32", "(remsi (muli x 16) 8)", "constant"),
    "small_product": ("i8", "(divsi (muli (extsi:i32 x) 6) 6)", "extsi"),
    "digits": ("i8", "(remsi (addi (muli (extui:i32 x) 300) (extui:i32 y)) 300)", "extui"),
    "recombined": ("i32", "(addi (muli (divsi x 10) 10) (remsi x 10))", ""),
    "divided_twice": ("i32", "(divsi (divsi x 3) 5)", "constant divsi"),
    "remainder_twice": ("i32", "(remsi (remsi x 5) 7)", "constant remsi"),
    "known_zero_bits": ("i32", "(andi (shli x 4) 15)", "constant"),
    "known_one_bit": ("i32", "(cmpi:eq (ori x 1) (shli y 1))", "constant"),
    "needless_mask": ("i32", "(andi (shrui x 24) 255)", "constant shrui"),
    "there_and_back": ("i32", "(shrui (shli x 8) 8)", "andi constant"),
    "compared_by_range": ("i32", "(select (cmpi:slt (remui x 10) 10) y z)", ""),
    "compared_with_zero": ("i32", "(cmpi:uge x 0)", "constant"),
    "negated_comparison": ("i32", "(xori (cmpi:slt x y) 1)", "cmpi"),
    "select_as_minimum": ("i32", "(select (cmpi:ugt x y) y x)", "minui"),
    "clamp_by_range": ("i8", "(maxsi (minsi (extui:i32 x) 255) 0)", "extui"),
    "cast_and_back": ("i32", "(index_cast:i32 (index_cast:index x))", ""),
    "narrow_and_back": ("i64", "(extsi:i64 (trunci:i8 (andi x 100)))", "andi constant"),
    "float_neutral": ("f32", "(subf (mulf 1.0 (addf x -0.0)) 0.0)", ""),
    "float_signs": ("f64", "(addf y (mulf x -1.0))", "subf"),
    "float_halves": ("f32", "(divf x 4.0)", "constant mulf"),
    "float_commuted": ("f32", "(mulf x y) (mulf y x)", "mulf"),
    "float_negated_comparison": ("f32", "(xori (cmpf:olt x y) 1)", "cmpf"),
    "widen_and_narrow": ("f16", "(truncf:f16 (extf:f32 x))", ""),
    "flagged_zero": ("f32", "(addf:nsz x 0.0)", ""),
    "flagged_cancellation": ("f32", "(addf:fast y (mulf:fast x 0.0))", ""),
    "flagged_horner": ("f64", polynomial(":reassoc,nsz"), "addf addf addf mulf mulf"),
    "flagged_constants": ("f32", "(mulf:fast 3.0 (mulf:fast x 5.0))", "constant mulf"),
    "flagged_root": ("f32", "(divf:fast 1.0 (sqrt:fast x))", "rsqrt"),
    "flagged_beside_strict": ("f32", "(addf:fast x 0.0) (addf x 0.0)", "addf constant"),
}

UNCHANGED = {
    "signed_divide": ("i64", "(divsi x 256)"),
    "signed_remainder": ("i32", "(remsi x 8)"),
    "wrapping_quotient": ("i32", "(divsi (muli x 3) 3)"),
    "product_over_another": ("i32", "(divsi (muli x y) 7)"),
    "divided_by_itself": ("i32", "(divsi x x)"),
    "may_wrap": ("i32", "(cmpi:sgt (addi x 1) x)"),
    "narrowed_index": ("index", "(index_cast:index (index_cast:i32 x))"),
    "signed_bit": ("i1", "(cmpi:slt x 0) (maxsi x 0)"),
    "select_hides_poison": ("i1", "(select c x 0)"),
    "float_traps": ("f32", "(addf x 0.0) (mulf y 0.0) (subf z z) (divf w w)"),
    "float_divide": ("f32", "(divf x 3.0)"),
    "log_of_exp": ("f32", "(log (exp x))"),
    "narrow_and_widen": ("f32", "(extf:f32 (truncf:f16 x))"),
    "strict_polynomial": ("f64", polynomial("")),
    "one_strict_operand": ("f32", "(addf:fast (addf x 3.0) 5.0)"),
    "other_flags": ("f32", "(addf:nnan,contract x 0.0)"),
}

OTHERS = {
    "doubled_and_halved": ("i32", "(divsi (muli x 2) 2)"),
    "both_flags": ("i32", "(addi:nsw x y) (addi x y)"),
    "own_flags": ("i32", "(muli (addi:nsw x y) 4)"),
    # The second sum could be made from the first, but must not get its poison.
    "borrowed_flags": ("i32", "(addi:nsw x y) (addi (addi (addi x 1) y) 2)"),
    "folding_and_algebra": ("f32", "(subf:fast (addf:fast 1.0 1.0e30) 1.0e30) (addf -0.0 0.0) (mulf x 0.0)"),
}

FAST_MATH = {
    "horner": ("f64", polynomial(""), "addf addf addf mulf mulf"),
    "cancellation": ("f32", "(subf (addf x y) x)", ""),
    "reciprocal": ("f32", "(divf x 3.0)", "constant mulf"),
    "exponentials": ("f32", "(log (mulf (exp x) (exp y)))", "addf"),
    "integers_stay_exact": ("i32", "(divsi x 256)", "constant divsi"),
}


@cache
def texts(fast_math):
    cases = FAST_MATH if fast_math else SIMPLIFIED | UNCHANGED | OTHERS
    given = "".join(written(name, *case[:2]) for name, case in cases.items())
    result, statistics = eqsat_opt.optimize(given, fast_math=fast_math)
    assert (statistics.stop_reason, statistics.warnings) == ("saturated", [])
    return given, result


@cache
def functions(text):
    return entry.functions(read(text))


def ops(name, fast_math=False, is_given=False):
    return functions(texts(fast_math)[not is_given])[name].body.operations[:-1]


def names(operations):
    return sorted(op.name.partition(".")[2] for op in operations)


@pytest.mark.parametrize("fast_math", [False, True])
def test_every_case_means_the_same(fast_math):
    report = compare(*map(read, texts(fast_math)), fast_math, max_trials=15)
    assert (report.differences, report.skipped) == ([], [])


@pytest.mark.parametrize("name", SIMPLIFIED)
def test_simplified(name):
    assert names(ops(name)) == SIMPLIFIED[name][2].split()


@pytest.mark.parametrize("name", FAST_MATH)
def test_simplified_under_fast_math(name):
    assert names(ops(name, fast_math=True)) == FAST_MATH[name][2].split()


@pytest.mark.parametrize("name", UNCHANGED)
def test_unchanged(name):
    before, after = ([op.written for op in ops(name, is_given=side) if op.operands] for side in (True, False))
    assert after == before


def test_a_wrapping_product_is_not_divided_out():
    assert "shli" in names(ops("doubled_and_halved"))


def test_a_negated_float_comparison_is_unordered():
    assert ops("float_negated_comparison")[0].attributes["predicate"] in ("uge", "ule")


def overflow_flags(name):
    return [set(op.attributes["overflowFlags"]) for op in ops(name) if op.name == "arith.addi"]


def test_overflow_flags_stay_only_where_they_add_no_poison():
    assert overflow_flags("both_flags") == [set()]
    assert overflow_flags("own_flags") == [{"nsw"}]
    assert overflow_flags("borrowed_flags") == [set(), set()]


def test_new_ops_keep_the_fast_math_flags():
    assert {op.attributes["fastmath"] for op in ops("flagged_horner")} == {frozenset({"reassoc", "nsz"})}


def test_mlir_opt_accepts_the_results():
    if tool := native.missing_tool():
        pytest.skip(f"{tool} is not installed")
    assert native.mlir_opt(texts(False)[1]) and native.mlir_opt(texts(True)[1])
