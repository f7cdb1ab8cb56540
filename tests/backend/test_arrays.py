import numpy as np
import pytest

from eqsat_opt.backend.arrays import array_of, dtype_of, from_bits, literal_of, width_of
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.types import Type
from tests.backend.running import INF, NAN, array, assert_identical, run_text
from tests.frontend.oracles import as_jaxlib_prints

ELEMENTS = """i1 i2 ui4 i8 ui16 i32 i64 ui64 index f4E2M1FN f6E3M2FN f8E4M3FN f8E4M3FNUZ f8E5M2 f8E8M0FNU bf16
    f16 f32 f64 complex<f32> complex<f64>"""


def arbitrary(type):
    dtype = dtype_of(type)
    raw = np.random.default_rng(0).integers(0, 256, type.size * dtype.itemsize, np.uint8)
    return (from_bits(raw, dtype) if width_of(dtype) < 8 else raw.view(dtype)).reshape(type.shape)


def value(text, type):
    return array_of(Literal(text, Type.parse(type)))


def test_a_zero_in_a_type_without_one_is_its_least_element():
    assert value("dense<[0.0, -0.0]>", "tensor<2xf8E8M0FNU>").tobytes() == bytes(2)


@pytest.mark.parametrize("shape", [(), (0, 2), (9, 10), (3, 100)])
@pytest.mark.parametrize("element", ELEMENTS.split())
def test_every_bit_survives_a_literal(element, shape):
    type = Type.tensor(shape, element)
    original = arbitrary(type)
    copy = array_of(literal_of(original, type))
    assert (copy.dtype, copy.shape, copy.tobytes()) == (original.dtype, shape, original.tobytes())


@pytest.mark.parametrize("element", ELEMENTS.replace("index", "").split())
def test_mlir_reads_a_literal_as_we_do(element):
    for type in (Type.tensor((9, 10), element), Type.tensor((200,), element)):
        original = arbitrary(type)
        printed = as_jaxlib_prints(f"""func.func @main() -> {type} {{
          %0 = stablehlo.constant {literal_of(original, type)}
          return %0 : {type}
        }}""")
        assert run_text(printed)[0].tobytes() == original.tobytes()


@pytest.mark.parametrize(
    ("values", "type", "text"),
    [
        ([1.5, 1.5], "tensor<2xf32>", "dense<1.500000e+00>"),
        ([0.0, -0.0], "tensor<2xf32>", "dense<[0.000000e+00, -0.000000e+00]>"),
        (-INF, "f16", "0xFC00"),
        (True, "i1", "true"),
        ([[-1], [2]], "tensor<2x1xi8>", "dense<[[-1], [2]]>"),
    ],
)
def test_spelling(values, type, text):
    assert literal_of(np.array(values), Type.parse(type)).text == text


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("dense<[255, -1, 0x7F]>", "tensor<3xi8>", array("i8", [-1, -1, 127])),
        ("dense<[0x7FC00000, -0.0]>", "tensor<2xf32>", array("f32", [NAN, -0.0])),
        ('dense<"0x803F">', "tensor<2xbf16>", array("bf16", [1, 1])),
        ('dense<"0x0501">', "tensor<9xi1>", array("i1", [1, 0, 1, 0, 0, 0, 0, 0, 1])),
        ('dense<"0x010001">', "tensor<3xi1>", array("i1", [1, 0, 1])),
        ('dense<"0xFF">', "tensor<20xi1>", array("i1", [1] * 20)),
        # Just above a tie, which a detour through f32 would round down to 1.
        ("1.003906251", "bf16", array("bf16", 1.0078125)),
    ],
)
def test_reading(text, type, expected):
    assert_identical(value(text, type), expected)


def test_a_resource_is_found_in_the_metadata():
    (result,) = run_text("""
        func.func @main() -> tensor<2xi16> {
          %0 = arith.constant dense_resource<w> : tensor<2xi16>
          return %0 : tensor<2xi16>
        }
        {-# dialect_resources: {builtin: {ww: "0x0200000009000900", w: "0x020000000100FFFF"}} #-}""")
    assert result.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("256", "i8"),
        ("1.5", "i32"),
        ("1", "i3"),
        ('dense<"0x0102">', "tensor<3xi8>"),
        ("dense_resource<elided>", "tensor<3xf32>"),
    ],
)
def test_a_bad_literal_is_an_error(text, type):
    with pytest.raises(Error):
        value(text, type)
