"""The three outputs, and running on a GPU through the stand-in for CuPy."""

import ast
import re
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from eqsat_opt.backend import entry
from eqsat_opt.backend.cuda import run
from eqsat_opt.backend.cuda.simulator.stand_in import DeviceArray, StandIn
from eqsat_opt.backend.cuda.writing import cupy_module
from eqsat_opt.ir.location import Error
from tests.backend.cuda.support import NoRules, assert_same, emitted, read, transpose

SCALED = """
func.func @scaled(%x: tensor<2x3xbf16>) -> (tensor<3x2xbf16>, tensor<2x3xi1>) {
  %weights = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xbf16>
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xbf16>) -> tensor<3x2xbf16>
  %y = stablehlo.multiply %t, %weights : tensor<3x2xbf16>
  %nonzero = stablehlo.convert %x : (tensor<2x3xbf16>) -> tensor<2x3xi1>
  return %y, %nonzero : tensor<3x2xbf16>, tensor<2x3xi1>
}
"""
X = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
Y = np.array([[0, 6], [3, 16], [10, 30]], ml_dtypes.bfloat16)

AWKWARD_NAMES = [
    "a.b",
    "a-b",
    "a_b",
    "a_b_2",
    "1st",
    "class",
    "cupy",
    "_launch",
    "größe",
    "*/ #error \\22\\22\\22 \\\\",
]
AWKWARD = "".join(transpose(f'"{name}"', (4, 4 + at), (1, 0), "f32") for at, name in enumerate(AWKWARD_NAMES))


def test_the_cupy_module_imports_nothing_of_ours():
    imports = [
        node for node in ast.walk(ast.parse(emitted(SCALED, "cupy"))) if "Import" in type(node).__name__
    ]
    modules = {getattr(node, "module", None) or node.names[0].name for node in imports}
    assert modules == {"base64", "functools", "threading", "cupy", "numpy"}


@pytest.fixture(scope="module")
def module():
    return cupy_module.load(emitted(SCALED + AWKWARD, "cupy"), StandIn())


def test_the_cupy_module_checks_its_inputs(module):
    for given in (X, X.view(np.uint16), StandIn.asarray(X)):
        y, nonzero = module.scaled(given)
        assert_same(y.get(), Y)
        assert_same(nonzero.get(), X != 0)
    with pytest.raises(TypeError, match=r"input0 must be bfloat16 of shape \(2, 3\), not float16"):
        module.scaled(X.astype(np.float16))
    with pytest.raises(TypeError, match=r"of shape \(3, 2\)"):
        module.scaled(X.T)


def test_a_misaligned_view_is_read_in_place_and_a_strided_one_is_copied(module, monkeypatch):
    assert list(module.FUNCTIONS) == ["scaled", *AWKWARD_NAMES]
    memory = StandIn.asarray(np.arange(200, dtype=np.float32)).memory
    strided = memory[:32:2].reshape(4, 4)
    assert_same(module.FUNCTIONS["a.b"](DeviceArray(strided)).get(), strided.T)
    monkeypatch.delattr(DeviceArray, "copy")
    for at, name in enumerate(AWKWARD_NAMES):
        misaligned = memory[1 : 17 + 4 * at].reshape(4, -1)
        assert_same(module.FUNCTIONS[name](DeviceArray(misaligned)).get(), misaligned.T)


def test_another_library_s_array_comes_through_dlpack(module, monkeypatch):
    foreign = SimpleNamespace(__dlpack_device__=lambda: (2, 0))
    monkeypatch.setattr(module.cupy, "from_dlpack", lambda _: StandIn.asarray(X), raising=False)
    assert_same(module.scaled(foreign)[0].get(), Y)


@pytest.mark.parametrize("has_gpu", [True, False])
def test_running_on_a_gpu(monkeypatch, has_gpu):
    cupy, module = StandIn(), read(SCALED)
    cupy.cuda.is_available = lambda: has_gpu
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with nullcontext() if has_gpu else pytest.raises(Error, match="there is no CUDA GPU on this machine"):
        assert_same(run(module, entry.main_function(module), [X], "cuda", NoRules())[0], Y)


def test_names_enter_cuda_only_as_distinct_identifiers():
    text = emitted(AWKWARD, "cuda")
    assert text.isascii()
    assert "#error" not in text
    assert len(set(re.findall(r"cudaError_t ([A-Za-z]\w*)_launch\(", text))) == len(AWKWARD_NAMES)


def test_the_launcher_allocates_once():
    launcher = emitted(SCALED, "cuda").partition("cudaError_t scaled_launch")[2]
    calls = re.findall(r"cudaGetSymbolAddress|cudaMallocAsync|cudaFreeAsync|kernel\d", launcher)
    assert calls == [
        "cudaGetSymbolAddress",
        "cudaMallocAsync",
        "kernel0",
        "kernel1",
        "kernel2",
        "cudaFreeAsync",
    ]


@pytest.mark.usefixtures("needs_nvrtc")
def test_ptx_holds_the_kernels_and_their_constants():
    ptx = emitted(SCALED, "ptx")
    assert re.findall(r"\.entry (\w+)", ptx) == [f"scaled_kernel{at}" for at in range(3)]
    assert re.search(r"\.global \.align 16 \.b8 scaled_constant0\[16\] = \{128, 63, 0, 64,", ptx)
    assert ".target sm_80" in ptx
