"""What cannot be compiled or run is refused in plain words, at its place."""

import sys

import pytest

from eqsat_opt.backend import entry
from eqsat_opt.backend.cuda import run
from eqsat_opt.ir.location import Error
from tests.backend.cuda.support import NoRules, emitted, function, generic, read, transpose

VECTOR, COMPLEX = "tensor<4xf32>", "tensor<4xcomplex<f32>>"
MOVE = "linalg.yield %a0 : f32"
OUT = [((4,), "f32", "d0")]


def unary(op, type=VECTOR):
    return function("main", [type], [type], f"%r0 = {op}")


STORED = """func.func @main() -> f32 {
  %x = util.global.load @state : f32
  return %x : f32
}
util.global private mutable @state = 1.0 : f32
func.func private @set(%x: f32) {
  util.global.store %x, @state : f32
  return
}"""

REFUSED = [
    (unary(f'"acme.flip"(%x0) : ({VECTOR}) -> {VECTOR}'), 2, "'acme.flip' for CUDA: there is no kernel"),
    (unary(f"chlo.digamma %x0 : {VECTOR} -> {VECTOR}"), 2, "'chlo.digamma' for CUDA: there is no kernel"),
    (unary(f"stablehlo.add %x0, %x0 : {COMPLEX}", COMPLEX), 2, "complex<f32>, but not compute with them"),
    (unary(f"stablehlo.popcnt %x0 : {VECTOR}"), 2, "it is not defined on f32"),
    (unary(f"math.exp %x0 {{rounding = 1}} : {VECTOR}"), 2, "its attribute 'rounding' is not understood"),
    (unary(f"call @main(%x0) : ({VECTOR}) -> {VECTOR}"), 2, "calls are nested too deeply"),
    (unary("math.exp %x0 : tensor<?xf32>", "tensor<?xf32>"), 1, "static shapes, but it takes tensor<?xf32>"),
    (function("main", ["memref<4xf32>"], ["f32"], "%r0 = arith.constant 0.0 : f32"), 1, "memref<4xf32>"),
    (generic("main", OUT, OUT, '%y = "acme.f"(%a0) : (f32) -> f32\nlinalg.yield %y : f32'), 6, "'acme.f'"),
    (generic("main", [((5,), "f32", "d0")], OUT, MOVE), 2, "give d0 the extents 5 and 4"),
    (generic("main", [((4,), "f32", "d0 + 1")], OUT, MOVE), 2, "the index d0 + 1 leaves the range"),
    (generic("main", [((4,), "f32", "(d0 * 3) mod 7")], OUT, MOVE), 2, "leaves the range"),
    (generic("main", [((4,), "f32", "d0 mod 0")], OUT, MOVE), 2, "not a positive constant"),
    (transpose("main", (2**30, 2**30), (1, 0), "f32"), 2, "more blocks than a CUDA grid has"),
    (STORED, 2, "the global that it loads may be changed by a store"),
    ("module {}", 1, "there is no function to compile"),
]


@pytest.mark.parametrize(("text", "line", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refused(text, line, message):
    with pytest.raises(Error) as caught:
        emitted(text, "cuda")
    assert str(caught.value).startswith(f"test.mlir:{line}:")
    assert message in caught.value.message


def test_without_nvrtc(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(Error, match="NVRTC is not installed"):
        emitted(transpose("main", (2, 3), (1, 0), "f32"), "ptx")


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    module = read(function("main", [], ["f32"], "%r0 = arith.constant 0.0 : f32"))
    with pytest.raises(Error, match="cannot run on a GPU: CuPy is not installed"):
        run(module, entry.main_function(module), [], "cuda", NoRules())
