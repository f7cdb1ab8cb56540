"""TensorFlow's and TFLite's elementwise ops and activations. Operands broadcast as in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, DType, dtype_of, kind_of
from eqsat_opt.backend.interpreter import special
from eqsat_opt.backend.interpreter.conversion import Function, convert, natively, precisely, widened
from eqsat_opt.backend.interpreter.hlo_elementwise import FUNCTIONS
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported, constant, plain
from eqsat_opt.dialects.signatures import element_of
from eqsat_opt.ir.location import Error

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554804934193349852946, 1.6732632423543772848170429916717


def result_dtype(site: Site, position: int = 0) -> DType:
    """Also of a result that has no rank."""
    return dtype_of(element_of(site.op.results[position].type))


def _clamped(low: int, high: int | None = None) -> Function:
    def clamp(x: Array) -> Any:
        raised = FUNCTIONS["maximum"](x, convert(np.array(low), x.dtype))
        return raised if high is None else FUNCTIONS["minimum"](raised, convert(np.array(high), x.dtype))

    return clamp


_ACTIVATIONS: dict[str, Function] = {
    "NONE": lambda x: x,
    "RELU": _clamped(0),
    "RELU6": _clamped(0, 6),
    "RELU_N1_TO_1": _clamped(-1, 1),
    "SIGN_BIT": natively(np.signbit),
    "TANH": FUNCTIONS["tanh"],
}


def activated(meaning: Meaning) -> Meaning:
    """`meaning`, and then the op's fused activation."""
    return lambda site, *operands: _ACTIVATIONS[site["fused_activation_function"]](
        np.asarray(meaning(site, *operands))
    )


def _dividing(function: Function) -> Function:
    def divide(x: Array, y: Array) -> Any:
        if kind_of(y.dtype) in "iu" and (y == 0).any():
            raise Error("it divides an integer by zero")
        return function(x, y)

    return divide


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor(FUNCTIONS["divide"](x, y)) if kind_of(x.dtype) == "f" else x // y


def _floor_mod(x: Array, y: Array) -> Any:
    """NumPy gives a zero the sign of the divisor, where TensorFlow leaves it that of the dividend."""
    result = np.mod(x, y)
    return np.where(result == 0, np.fmod(x, y), result)


def _unless_zero(function: Function) -> Function:
    return lambda x, y: np.where(widened(y) == 0, np.zeros((), x.dtype), function(x, y))


def _rounded(x: Array) -> Any:
    return FUNCTIONS["round_nearest_even"](x) if kind_of(x.dtype) == "f" else x


def _square(x: Array) -> Any:
    return FUNCTIONS["multiply"](x, x)


def _squared_difference(x: Array, y: Array) -> Any:
    if kind_of(x.dtype) == "c":
        raise Unsupported("the interpreter does not implement it on complex numbers")
    return _square(FUNCTIONS["subtract"](x, y))


def _leaky(site: Site, x: Array) -> Any:
    slope = convert(np.array(site.number("alpha", "f32")), x.dtype)
    return np.where(widened(x) > 0, x, FUNCTIONS["multiply"](x, slope))


def _gelu(site: Site, x: Array) -> Any:
    if site["approximate"]:
        return precisely(lambda v: v / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3))))(x)
    return precisely(lambda v: v / 2 * special.erfc(np.asarray(-v / np.sqrt(2))))(x)


def _select_rows(_: Site, condition: Array, x: Array, y: Array) -> Array:
    """A vector of conditions chooses along the first dimension."""
    if condition.shape not in ((), x.shape[:1], x.shape) or x.shape != y.shape:
        raise Error("its operands do not have one shape")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


def _bias_add(site: Site, x: Array, bias: Array) -> Any:
    channels = 1 if site["data_format"] == "NCHW" else x.ndim - 1
    if bias.shape != (x.shape[channels],):
        raise Error("its bias does not have one element for each channel")
    return FUNCTIONS["add"](x, bias.reshape((-1,) + (1,) * (x.ndim - 1 - channels)))


def _add_all(_: Site, first: Array, *others: Array) -> Array:
    for other in others:
        first = FUNCTIONS["add"](first, other)
    return first


def _test(predicate: Callable[..., Any]) -> Function:
    return lambda *operands: predicate(*map(widened, operands))


_AS_IN_HLO = {
    "tf.Abs tfl.abs": "abs",
    "tf.Add tf.AddV2": "add",
    "tf.Atan2 tfl.atan2": "atan2",
    "tf.BitwiseAnd tf.LogicalAnd tfl.logical_and": "and",
    "tf.BitwiseOr tf.LogicalOr tfl.logical_or": "or",
    "tf.BitwiseXor tfl.bitwise_xor": "xor",
    "tf.Ceil tfl.ceil": "ceil",
    "tf.Cos tfl.cos": "cosine",
    "tf.Exp tfl.exp": "exponential",
    "tf.Expm1": "exponential_minus_one",
    "tf.Floor tfl.floor": "floor",
    "tf.Invert tf.LogicalNot tfl.logical_not": "not",
    "tf.Log tfl.log": "log",
    "tf.Log1p": "log_plus_one",
    "tf.Maximum tfl.maximum": "maximum",
    "tf.Minimum tfl.minimum": "minimum",
    "tf.Mul": "multiply",
    "tf.Neg tfl.neg": "negate",
    "tf.Pow tfl.pow": "power",
    "tf.Rsqrt tfl.rsqrt": "rsqrt",
    "tf.SelectV2 tfl.select_v2": "select",
    "tf.Sigmoid tfl.logistic": "logistic",
    "tf.Sign tfl.sign": "sign",
    "tf.Sin tfl.sin": "sine",
    "tf.Sqrt tfl.sqrt": "sqrt",
    "tf.Sub": "subtract",
    "tf.Tan": "tan",
    "tf.Tanh tfl.tanh": "tanh",
}

_FUNCTIONS: dict[str, Function] = {
    **{names: FUNCTIONS[name] for names, name in _AS_IN_HLO.items()},
    **{f"tf.{name}": precisely(getattr(np, name.lower())) for name in ("Acos", "Asin", "Atan", "Atanh")},
    "tf.ClipByValue": lambda x, low, high: FUNCTIONS["clamp"](low, x, high),
    "tf.Cosh": precisely(np.cosh),
    "tf.Div tf.RealDiv": _dividing(FUNCTIONS["divide"]),
    "tf.DivNoNan": _unless_zero(FUNCTIONS["divide"]),
    "tf.Elu tfl.elu": precisely(lambda x: np.where(x < 0, np.expm1(x), x)),
    "tf.Equal tfl.equal": _test(np.equal),
    "mhlo.erf tf.Erf": special.erf,
    "tf.Erfc": special.erfc,
    "tf.FloorDiv tfl.floor_div": _dividing(natively(_floor_divide)),
    "tf.FloorMod tfl.floor_mod": _dividing(natively(_floor_mod)),
    "tf.Greater tfl.greater": _test(np.greater),
    "tf.GreaterEqual tfl.greater_equal": _test(np.greater_equal),
    "mhlo.copy tf.EnsureShape tf.Identity tf.PreventGradient tf.Snapshot tf.StopGradient": lambda x: x,
    "tf.Inv tf.Reciprocal": lambda x: _dividing(FUNCTIONS["divide"])(np.ones_like(x), x),
    "tf.IsFinite": _test(np.isfinite),
    "tf.IsInf": _test(np.isinf),
    "tf.IsNan": _test(np.isnan),
    "tf.Less tfl.less": _test(np.less),
    "tf.LessEqual tfl.less_equal": _test(np.less_equal),
    "tf.Mod tf.TruncateMod": _dividing(natively(np.fmod)),
    "tf.MulNoNan": _unless_zero(FUNCTIONS["multiply"]),
    "tf.NotEqual tfl.not_equal": _test(np.not_equal),
    "tf.OnesLike": np.ones_like,
    "tf.Relu tfl.relu": _ACTIVATIONS["RELU"],
    "tf.Relu6 tfl.relu6": _ACTIVATIONS["RELU6"],
    "tf.Rint tf.Round tfl.round": _rounded,
    "tf.Selu": precisely(lambda x: _SELU_SCALE * np.where(x < 0, _SELU_ALPHA * np.expm1(x), x)),
    "tf.Sinh": precisely(np.sinh),
    "tf.Softplus": precisely(lambda x: np.logaddexp(x, 0)),
    "tf.Softsign": precisely(lambda x: x / (1 + np.abs(x))),
    "tf.Square tfl.square": _square,
    "tf.SquaredDifference tfl.squared_difference": _squared_difference,
    "tf.ZerosLike tfl.zeros_like": np.zeros_like,
    "tfl.hard_swish": precisely(lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "tfl.prelu": lambda x, slope: np.where(widened(x) >= 0, x, FUNCTIONS["multiply"](x, slope)),
    "tfl.relu_0_to_1": _clamped(0, 1),
    "tfl.relu_n1_to_1": _ACTIVATIONS["RELU_N1_TO_1"],
}

MEANINGS: dict[str, Meaning] = {
    **{names: plain(function) for names, function in _FUNCTIONS.items()},
    "tf.AddN tfl.add_n": _add_all,
    "tf.BiasAdd": _bias_add,
    "tf.Cast tfl.cast tfl.dequantize": lambda site, x: convert(x, result_dtype(site)),
    "tf.Const tfl.pseudo_const": constant,
    "tf.IdentityN": lambda _, *operands: list(operands),
    "tf.LeakyRelu tfl.leaky_relu": _leaky,
    "tf.Select tfl.select": _select_rows,
    "tfl.add": activated(plain(FUNCTIONS["add"])),
    "tfl.div": activated(plain(_dividing(FUNCTIONS["divide"]))),
    "tfl.gelu": _gelu,
    "tfl.mul": activated(plain(FUNCTIONS["multiply"])),
    "tfl.no_value": lambda _: None,
    "tfl.sub": activated(plain(FUNCTIONS["subtract"])),
}
