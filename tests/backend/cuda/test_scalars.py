"""Every elementwise op, on the values where definitions differ, against the interpreter."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of, from_bits
from eqsat_opt.backend.cuda import nvrtc, scalars
from eqsat_opt.dialects import FORMS
from eqsat_opt.ir.types import Type
from tests.backend.cuda.support import Simulated, assert_same, emitted, function, generic, read, tensor

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i1", "i4", "i8", "ui16", "i32", "ui64", "i64")
COUNT = 512

# These are as accurate as the C library makes them. All others must match bit for bit.
INEXACT = """math.acos math.acosh math.asin math.asinh math.atan math.atanh math.cbrt math.cos math.cosh
    math.erf math.erfc math.exp math.exp2 math.expm1 math.log math.log10 math.log1p math.log2 math.rsqrt
    math.sin math.sinh math.tan math.tanh math.atan2 math.powf stablehlo.atan2 stablehlo.cbrt stablehlo.cosine
    stablehlo.exp2 stablehlo.exponential stablehlo.exponential_minus_one stablehlo.log stablehlo.log2
    stablehlo.log_plus_one stablehlo.logistic stablehlo.power stablehlo.rsqrt stablehlo.sine stablehlo.tan
    stablehlo.tanh chlo.acos chlo.acosh chlo.asin chlo.asinh chlo.atan chlo.atanh chlo.cosh chlo.erf chlo.erfc
    chlo.lgamma chlo.sinh chlo.tan tosa.cos tosa.erf tosa.exp tosa.log tosa.pow tosa.rsqrt tosa.sigmoid
    tosa.sin tosa.tanh"""
ON_FLOATS = """arith.addf arith.subf arith.mulf arith.divf arith.remf arith.negf arith.maxf arith.minf
    arith.maximumf arith.minimumf arith.maxnumf arith.minnumf math.absf math.ceil math.floor math.copysign
    math.fma math.round math.roundeven math.sqrt math.trunc stablehlo.ceil stablehlo.floor stablehlo.fma
    stablehlo.imag stablehlo.real stablehlo.round_nearest_afz stablehlo.round_nearest_even stablehlo.sqrt
    chlo.conj tosa.ceil tosa.floor tosa.reciprocal"""
FLOAT_TESTS = """math.isfinite math.isinf math.isnan math.isnormal stablehlo.is_finite chlo.is_inf
    chlo.is_neg_inf chlo.is_pos_inf"""
ON_SIGNLESS = """arith.addi arith.subi arith.muli arith.andi arith.ori arith.xori arith.divsi arith.divui
    arith.remsi arith.remui arith.ceildivsi arith.ceildivui arith.floordivsi arith.maxsi arith.maxui
    arith.minsi arith.minui arith.shli arith.shrsi arith.shrui math.absi math.ctlz math.ctpop math.cttz
    math.ipowi"""
ON_BOOLEANS_TOO = """stablehlo.add stablehlo.multiply stablehlo.maximum stablehlo.minimum stablehlo.clamp
    tosa.identity"""
ON_NUMBERS = """stablehlo.abs stablehlo.subtract stablehlo.divide stablehlo.remainder stablehlo.negate
    stablehlo.sign chlo.square tosa.abs tosa.add tosa.sub tosa.maximum tosa.minimum"""
LOGICAL = """stablehlo.and stablehlo.or stablehlo.xor stablehlo.not tosa.logical_and tosa.logical_or
    tosa.logical_xor tosa.logical_not"""
ON_INTEGERS = """stablehlo.shift_left stablehlo.shift_right_arithmetic stablehlo.shift_right_logical
    stablehlo.popcnt stablehlo.count_leading_zeros stablehlo.power tosa.bitwise_and tosa.bitwise_or
    tosa.bitwise_xor tosa.bitwise_not tosa.clz tosa.div tosa.int_div tosa.intdiv tosa.logical_left_shift
    tosa.logical_right_shift"""


def op(name, operand, result=None, attributes="", operands=None):
    """An op in generic form on the first of `%a0`, `%a1` and `%a2`, with the element that it gives."""
    operands = operands or [(f"%a{at}", operand) for at in range(FORMS[name].operand_count)]
    values, types = (", ".join(column) for column in zip(*operands, strict=True))
    return f'"{name}"({values}) {{{attributes}}} : ({types}) -> {result or operand}', result or operand


def ops_on_any(element):
    a0, a1, width = ("%a0", element), ("%a1", element), Type(element).element_bits
    yield from (op(name, element) for name in ON_BOOLEANS_TOO.split())
    for name in ("arith.select", "stablehlo.select", "tosa.select"):
        yield op(name, element, operands=[("%a3", "i1"), a0, a1])
    for direction in ("EQ", "NE", "GE", "GT", "LE", "LT"):
        relation = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        yield op("stablehlo.compare", element, "i1", relation)
        if element in FLOATS:
            total = "compare_type = #stablehlo<comparison_type TOTALORDER>"
            yield op("stablehlo.compare", element, "i1", f"{relation}, {total}")
    for target in (*FLOATS, *INTEGERS):
        yield op("stablehlo.convert", element, target)
        if Type(target).element_bits == width:
            yield from (op(name, element, target) for name in ("arith.bitcast", "stablehlo.bitcast_convert"))
    yield from (op("tosa.cast", element, target) for target in ("i1", "i8", "i32", "f16"))
    if element != "i1":
        yield from (op(name, element) for name in ON_NUMBERS.split())
        yield from (op(f"tosa.{name}", element, "i1") for name in ("equal", "greater", "greater_equal"))
        yield from [op("tosa.negate", element, operands=[a0])] * (element != "ui64")
        yield op("tosa.mul", element, operands=[a0, a1])


def ops_on_floats(element):
    yield from (op(name, element) for name in (*ON_FLOATS.split(), *INEXACT.split()))
    yield from (op(name, element, "i1") for name in FLOAT_TESTS.split())
    yield from (op("arith.cmpf", element, "i1", f"predicate = {number} : i64") for number in range(16))
    for target in ("i8", "i32", "i64"):
        yield from (op(name, element, target) for name in ("arith.fptosi", "arith.fptoui"))
    yield op(
        "arith.truncf" if element == "f64" else "arith.extf", element, "bf16" if element == "f64" else "f64"
    )
    for exponent, mantissa in ((5, 10), (8, 7), (4, 0), (2, 3), (11, 60)):
        bits = f"exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32"
        yield op("stablehlo.reduce_precision", element, attributes=bits)
    ignoring = 'nan_mode = "IGNORE"'
    yield from (op(name, element, attributes=ignoring) for name in ("tosa.maximum", "tosa.minimum"))
    yield op("tosa.clamp", element, attributes="min_fp = -0.1 : f32, max_fp = 6.0 : f32")
    yield op(
        "tosa.clamp", element, attributes=f"min_val = 0.0 : {element}, max_val = 2.5 : {element}, {ignoring}"
    )
    yield op("math.fpowi", element, operands=[("%a0", element), ("%a3", "i1")])


def ops_on_integers(element):
    a0, a1 = ("%a0", element), ("%a1", element)
    yield from (op(name, element) for name in LOGICAL.split())
    if element != "i1":
        yield from (op(name, element) for name in ON_INTEGERS.split())
        yield op("tosa.clamp", element, attributes="min_int = -3 : i64, max_int = 1000 : i64")
    if element in ("i8", "i32"):
        yield op("tosa.mul", element, "i32", "shift = 3 : i8", [a0, a1])
        yield op("tosa.arithmetic_right_shift", element, attributes="round = false")
    if element.startswith("i"):
        yield from (op(name, element) for name in ON_SIGNLESS.split())
        yield from (op("arith.cmpi", element, "i1", f"predicate = {number} : i64") for number in range(10))
        yield from (op(f"arith.{name}", element, "index") for name in ("index_cast", "index_castui"))
        yield from (
            op(f"arith.{name}", element, target) for name in ("sitofp", "uitofp") for target in FLOATS
        )
        yield from (op(f"arith.{name}", element, "i64") for name in ("extsi", "extui") if element != "i64")
        yield from [op("arith.trunci", element, "i1")] * (element != "i1")


def ops_on(element):
    return [*ops_on_any(element), *(ops_on_floats if element in FLOATS else ops_on_integers)(element)]


def one_kernel(element):
    """All ops share a body, which compiles far sooner than a kernel each would."""
    ops = ops_on(element)
    body = [f"%v{at} = {text}" for at, (text, _) in enumerate(ops)]
    values, types = ", ".join(f"%v{at}" for at in range(len(ops))), ", ".join(type for _, type in ops)
    # A reversed operand keeps the body from being repeated for each element of a vector.
    ins = [((COUNT,), element, "d0")] * 3 + [((COUNT,), "i1", f"{COUNT - 1} - d0")]
    outs = [((COUNT,), type, "d0") for _, type in ops]
    return generic(element, ins, outs, "\n".join([*body, f"linalg.yield {values} : {types}"]))


def on_tensors(element, inputs):
    """What the interpreter makes of the same ops on whole tensors."""
    lines, types = [], []
    for at, (text, result) in enumerate(ops_on(element)):
        head, _, signature = text.replace("%a", "%x").rpartition(" : ")
        lines.append(f"%r{at} = {head} : " + re.sub(r"\w+", rf"tensor<{COUNT}x\g<0>>", signature))
        types.append(tensor([COUNT], result))
    arguments = [tensor([COUNT], each) for each in (element, element, element, "i1")]
    module = read(function("main", arguments, types, "\n".join(lines)))
    return interpreter.run(module, entry.main_function(module), inputs)


def hard_values(element):
    dtype, random = dtype_of(Type(element)), np.random.default_rng(1)
    if element in FLOATS:
        info = ml_dtypes.finfo(dtype)
        ends = [float(end) for end in (info.max, info.smallest_subnormal, info.smallest_normal)]
        # The last two lie just beside a tie of bf16 and of f16.
        values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 127.5, 2.0**31, -(2.0**63), *ends]
        values += [1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40]
        with np.errstate(over="ignore"):
            special, ordinary = np.array(values).astype(dtype), random.normal(0, 3, (3, COUNT)).astype(dtype)
    else:
        bits = Type(element).element_bits
        top = 1 << bits - 1
        values = [0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits + 1, 64, top, top - 1, top + 1]
        values += [(1 << 60) + (1 << 52) + 1, (1 << 30) + (1 << 22) + 1]
        special = from_bits(np.array([value % 2**64 for value in values], np.uint64), dtype)
        ordinary = from_bits(random.integers(0, 2**64, (3, COUNT), np.uint64), dtype)
    pairs = np.array(list(itertools.product(range(len(special)), repeat=2))).T
    ordinary[:2, : pairs.shape[1]] = special[pairs]
    ordinary[2, : pairs.shape[1]] = random.choice(special, pairs.shape[1])
    return [*ordinary, random.random(COUNT) < 0.5]


@pytest.fixture(scope="module")
def simulated():
    return Simulated("".join(map(one_kernel, (*FLOATS, *INTEGERS))))


@pytest.mark.parametrize("element", [*FLOATS, *INTEGERS])
def test_ops_agree_with_the_interpreter(simulated, element):
    ops = ops_on(element)
    inputs = hard_values(element) + [np.zeros(COUNT, dtype_of(Type(type))) for _, type in ops]
    found = simulated.run(element, inputs)
    expected = on_tensors(element, [*inputs[:3], inputs[3][::-1]])
    # In f64, the interpreter's own special functions are some digits short.
    ulps, wrong = 4096 if element == "f64" else 4, []
    for (text, _), mine, theirs in zip(ops, found, expected, strict=True):
        is_inexact = element in FLOATS and text.split('"')[1] in (*INEXACT.split(), "math.fpowi")
        try:
            assert_same(mine, theirs, ulps if is_inexact else 0)
        except AssertionError as error:
            wrong.append(f"{text}: {error}")
    assert not wrong, "\n".join(wrong)


def test_no_op_is_left_untested():
    tested = {text.split('"')[1] for element in (*FLOATS, *INTEGERS) for text, _ in ops_on(element)}
    aliases = ("mhlo.", "chlo.broadcast_", "linalg.")
    compiled = {name for name in FORMS if scalars.is_elementwise(name) and not name.startswith(aliases)}
    assert compiled - tested == {"affine.apply", "affine.min", "affine.max"}  # in test_kernels.py


@pytest.mark.usefixtures("needs_nvrtc")
def test_every_helper_compiles_for_a_gpu():
    text = emitted("".join(map(one_kernel, ("f16", "f64", "i8", "i64"))), "cuda")
    compiled = nvrtc.compile_source(text, options=["--Ofast-compile=max"])
    assert compiled.log == ""
    assert "cvt.rn.f16x2.f32" in compiled.ptx


@pytest.mark.usefixtures("needs_nvrtc")
@pytest.mark.parametrize(
    ("product_flags", "sum_flags", "is_fused"),
    [
        ("none", "none", False),
        ("contract", "none", False),
        ("none", "fast", False),
        ("contract", "fast", True),
    ],
)
def test_a_product_and_a_sum_fuse_only_if_both_allow_it(product_flags, sum_flags, is_fused):
    body = f"""%p = arith.mulf %a0, %a1 fastmath<{product_flags}> : f32
        %s = arith.addf %p, %a2 fastmath<{sum_flags}> : f32
        linalg.yield %s : f32"""
    operand = ((64,), "f32", "d0")
    ptx = emitted(generic("main", [operand] * 2, [operand], body), "ptx")
    assert ("fma.rn.f32" in ptx) == is_fused
    # The assembler may fuse the two only if neither states its rounding.
    assert is_fused or "mul.rn.f32" in ptx or "add.rn.f32" in ptx
    assert ".ftz" not in ptx


def test_constants_keep_every_bit():
    constants = {
        "f32": ["-0.0", "0.1", "1.0e-45", "0x7FC00001", "0xFF800000"],
        "f64": ["0.1", "4.9e-324", "0x7FF0000000000000"],
        "bf16": ["-1.5"],
        "i64": ["-9223372036854775808"],
        "i4": ["-3"],
        "i1": ["true"],
        "f8E5M2": ["1.5"],
        "complex<f64>": ["(1.5, -0.25)"],
    }
    pairs = [(f"tensor<3x{element}>", value) for element, values in constants.items() for value in values]
    body = [f"%r{at} = arith.constant dense<{value}> : {type}" for at, (type, value) in enumerate(pairs)]
    simulated = Simulated(function("main", [], [type for type, _ in pairs], "\n".join(body)))
    found = simulated.run("main", [])
    expected = interpreter.run(simulated.module, entry.main_function(simulated.module))
    assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]
