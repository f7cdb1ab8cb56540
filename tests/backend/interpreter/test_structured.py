"""Loops, buffers, slices, linalg's named ops and TOSA: against known values, native code and IREE's tests."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import native
from benchmarks.interpreter import cases, failure, optimized
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.ir.location import Error
from tests.backend.running import array, assert_identical, read, run_text

TEXT = Path(__file__).with_name("structured.mlir").read_text(encoding="utf-8")
MODULE = read(TEXT)
FUNCTIONS = entry.functions(MODULE)


def counting(type):
    return (np.arange(type.size).reshape(type.shape) * 5 % 11 - 3).astype(dtype_of(type))


def weighted_sum(x):
    return int(x.ravel().astype(object) @ np.arange(1, x.size + 1).astype(object))


# What native code gives on `counting` inputs, with 7 for each scalar.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("counted", [11, 8]),
        ("narrow_counter", [16, -9]),
        ("branches", [1, 0]),
        ("triangle", [1083]),
        ("views", [25, 549]),
        ("pieces", [3223]),
        ("structured", [47, -478]),
        ("products", [56, 96, 351]),
        ("windows", [74269, 51333, -30]),
        ("wide", [6148914691236517189, 2, 6148914691236517189, 2, 6148914691236517210, 0]),
        ("quantized", [11003, 159559, 10573, 16280, 56]),
        ("moves", [248]),
    ],
)
def test_known_values(name, expected):
    types = entry.input_types(MODULE, FUNCTIONS[name])
    inputs = [counting(type) if type.container else np.array(7, dtype_of(type)) for type in types]
    assert [weighted_sum(x) for x in interpreter.run(MODULE, FUNCTIONS[name], inputs)] == expected


def test_against_native_code():
    if tool := native.missing_tool():
        pytest.skip(f"{tool} is not installed")
    library, generator = native.Library(TEXT, level=0), np.random.default_rng(0)
    for name, function in [*FUNCTIONS.items()] * 8:
        types = entry.input_types(MODULE, function)
        inputs = [sample(Draw.NORMAL, type.shape, dtype_of(type), generator) for type in types]
        found = interpreter.run(MODULE, function, inputs)
        for ours, theirs in zip(found, library.call(name, inputs), strict=True):
            assert_identical(ours, theirs)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("%r = arith.divui %n, %zero : index", "divides by zero"),
        ("%r = memref.load %m[%n] : memref<2xindex>", "outside its tensor<2xi64>"),
        ("%r = affine.load %m[symbol(%zero) - 1] : memref<2xindex>", "outside its tensor<2xi64>"),
        ("scf.for %i = %zero to %n step %zero { }\n%r = arith.constant 1 : index", "step 0 is not positive"),
        ('%no = arith.constant false\ncf.assert %no, "stop"\n%r = arith.constant 1 : index', "failed: stop"),
    ],
)
def test_undefined_behaviour_is_a_located_error(body, problem):
    text = f"""func.func @main(%n: index, %m: memref<2xindex>) -> index {{
      %zero = arith.constant 0 : index
      {body}
      return %r : index
    }}"""
    with pytest.raises(Error, match=problem) as raised:
        run_text(text, array("index", 2), array("index", [4, 5]))
    assert raised.value.where


def test_a_buffer_that_is_passed_in_is_not_written():
    buffer = np.zeros((4, 6), np.int32)
    _, written = interpreter.run(MODULE, FUNCTIONS["views"], [buffer, array("i32", 1)])
    assert written.any()
    assert not buffer.any()


def test_irees_programs_pass_before_and_after(shared):
    originals = list(cases(shared / "corpus/iree/e2e"))
    assert len(originals) == 67
    assert [error for case in (*originals, *optimized(originals)) if (error := failure(case))] == []


def test_a_slice_may_run_backwards():
    text = """func.func @main(%x: tensor<5xi8>, %step: index) -> tensor<3xi8> {
      %r = tensor.extract_slice %x[4] [3] [%step] : tensor<5xi8> to tensor<3xi8>
      return %r : tensor<3xi8>
    }"""
    (result,) = run_text(text, array("i8", range(5)), array("index", -2))
    assert result.tolist() == [4, 2, 0]


def test_a_scale_keeps_only_its_exponent():
    text = """func.func @main(%x: f16, %scale: f32) -> f32 {
      %r = arith.scaling_extf %x, %scale : f16, f32 to f32
      return %r : f32
    }"""
    assert run_text(text, array("f16", 3), array("f32", 7.5))[0].item() == 12
