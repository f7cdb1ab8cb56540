"""The part of CuPy that generated modules use, with the simulator for a GPU and NumPy for cuBLAS."""

import ctypes
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from eqsat_opt.backend.arrays import Array, DType
from eqsat_opt.backend.cuda.simulator import Library, Traffic, allocate, upload

_UNWRITTEN = 0xA5
_DATA_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}


class DeviceArray:
    def __init__(self, memory: Array) -> None:
        self.memory, self.shape, self.dtype = memory, memory.shape, memory.dtype
        self.data = SimpleNamespace(ptr=memory.ctypes.data)

    def __getitem__(self, part: slice) -> "DeviceArray":
        return DeviceArray(self.memory[part])

    def copy(self) -> "DeviceArray":
        return DeviceArray(upload(self.memory))

    def get(self) -> Array:
        return self.memory.copy()


class StandIn:
    """While `traffic` is a list, each launch is measured and added to it."""

    ndarray = DeviceArray

    def __init__(self) -> None:
        self.traffic: list[Traffic] | None = None
        self.cuda = SimpleNamespace(
            compiler=SimpleNamespace(
                compile_using_nvrtc=lambda source, _: (source, None), CompileException=RuntimeError
            ),
            runtime=SimpleNamespace(getDevice=lambda: 0),
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
            Module=lambda: _Module(self),
            cublas=SimpleNamespace(create=lambda: 0, setMathMode=lambda *_: None, gemmStridedBatchedEx=_gemm),
        )

    @staticmethod
    def empty(shape: int | Sequence[int], dtype: str | DType) -> DeviceArray:
        """Filled with a pattern, so that an element that no thread stores cannot be right by chance."""
        memory = allocate([shape] if isinstance(shape, int) else shape, np.dtype(dtype))
        memory.reshape(-1).view(np.uint8).fill(_UNWRITTEN)
        return DeviceArray(memory)

    @staticmethod
    def asarray(array: Array | DeviceArray, order: str = "C") -> DeviceArray:
        if not isinstance(array, DeviceArray):
            return DeviceArray(upload(array))
        return array if array.memory.flags.c_contiguous or order != "C" else array.copy()


class _Module:
    def __init__(self, cupy: StandIn) -> None:
        self._cupy = cupy

    def load(self, source: str) -> None:
        self._library = Library(source, re.findall(r"__launch_bounds__\(\d+\)\s+(\w+)", source))

    def get_function(self, name: str) -> Callable[..., None]:
        def launch(grid: tuple[int], block: tuple[int], arrays: Sequence[DeviceArray]) -> None:
            traffic, memory = self._cupy.traffic, [array.memory for array in arrays]
            measured = self._library.launch(name, range(*grid), *block, memory, traffic is not None)
            if traffic is not None:
                traffic.append(measured)

        return launch


def _gemm(_: int, flips_a: int, flips_b: int, m: int, n: int, k: int, alpha: int, *rest: Any) -> None:
    """cublasGemmStridedBatchedEx. It computes in full precision, also where TF32 is allowed."""
    layout_a, layout_b, beta, layout_c, batch = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13]
    a = _matrices(layout_a, batch, k, m).mT if flips_a else _matrices(layout_a, batch, m, k)
    b = _matrices(layout_b, batch, n, k).mT if flips_b else _matrices(layout_b, batch, k, n)
    wide, number = (np.float64, ctypes.c_double) if a.dtype == np.float64 else (np.float32, ctypes.c_float)
    if (number.from_address(alpha).value, number.from_address(beta).value) != (1, 0):
        raise RuntimeError("the simulator's cuBLAS needs an alpha of 1 and a beta of 0")
    with np.errstate(all="ignore"):
        _matrices(layout_c, batch, m, n)[...] = a.astype(wide, copy=False) @ b.astype(wide, copy=False)


def _matrices(layout: Sequence[int], batch: int, rows: int, columns: int) -> Array:
    address, data_type, leading, stride = layout
    if leading < rows:
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    dtype = np.dtype(_DATA_TYPES[data_type])
    count = (batch - 1) * stride + (columns - 1) * leading + rows
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    strides = [step * dtype.itemsize for step in (stride, 1, leading)]
    return np.ndarray((batch, rows, columns), dtype, memoryview(memory), strides=strides)
