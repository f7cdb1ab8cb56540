"""Runs kernel source on the CPU, compiled by the host's C++ compiler behind shim.h.

Every access is checked. A fault stops the kernel before the access is made.
"""

import ctypes
import math
import os
import platform
import shlex
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eqsat_opt.backend.arrays import Array, DType
from eqsat_opt.cache import cached
from eqsat_opt.ir.location import Error

_FOLDER = Path(__file__).parent
# A fortified longjmp refuses to jump between the stacks of fibers.
_FLAGS = "-std=c++17 -fPIC -w -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE"
_ALIGNMENT = 256  # that of cudaMalloc


@dataclass(frozen=True)
class Traffic:
    """What one launch asked of memory. A request is one access by the lanes of a warp."""

    global_requests: int
    global_bytes: int
    vector_bytes: int
    """The part of `global_bytes` that moved 16 bytes a lane."""
    sectors: int
    """The 32-byte sectors of global memory that each request touched, summed."""
    missed_sectors: int
    """Those that a first-in, first-out cache of 4 MB did not hold. That is a tenth of an A100's L2."""
    shared_requests: int
    bank_conflicts: int
    """The extra passes that requests to shared memory needed."""


class Fault(Error):
    def __init__(self, kernel: str, what: str) -> None:
        super().__init__(f"the simulator stopped {kernel} at {what}")
        self.kernel = kernel


class _Report(ctypes.Structure):
    _fields_ = (*((field.name, ctypes.c_int64) for field in fields(Traffic)), ("fault", ctypes.c_char * 200))


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "arrays", "sizes")),
        *(
            (name, ctypes.c_int64)
            for name in ("array_count", "first_block", "end_block", "threads", "measures")
        ),
    )


def allocate(shape: Sequence[int], dtype: DType) -> Array:
    """An array that is aligned as device memory is. Its pages are not touched."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def upload(array: Array) -> Array:
    result = allocate(array.shape, array.dtype)
    result[...] = array
    return result


class Library:
    """The kernels called `names` in CUDA C++ `source`, ready to launch."""

    def __init__(self, source: str, names: Sequence[str]) -> None:
        self._lock = threading.Lock()  # the runtime's state is global
        with TemporaryDirectory(prefix="eqsat-opt-") as name:
            folder = Path(name)
            (folder / "runtime.o").write_bytes(_runtime_object())
            # Lanes that skip a step wait for the others, so their requests must not be counted together.
            marked = source.replace("++step)", "++step, next_step())")
            (folder / "kernels.cpp").write_text(marked + "".join(f"\nENTRY({name})" for name in names))
            # -Og copies no code, so that the lanes of a warp reach an access at the same address.
            inputs = ("-include", _FOLDER / "shim.h", folder / "kernels.cpp", folder / "runtime.o")
            _compile("-Og", "-shared", "-Wl,-Bsymbolic", *inputs, "-o", folder / "kernels.so")
            self._library = ctypes.CDLL(str(folder / "kernels.so"))

    def launch(
        self, name: str, blocks: range, threads: int, arrays: Sequence[Array], measures: bool = True
    ) -> Traffic:
        """Runs some blocks of a kernel. Unless it `measures`, which is slower, only bytes are counted."""
        pointers = np.array([array.ctypes.data for array in arrays], np.uint64)
        sizes = np.array([array.nbytes for array in arrays], np.int64)
        kernel = ctypes.cast(self._library[f"enter_{name}"], ctypes.c_void_p)
        grid = (blocks.start, blocks.stop, threads)
        job = _Job(kernel, pointers.ctypes.data, sizes.ctypes.data, len(arrays), *grid, measures)
        report = _Report()
        with self._lock:
            self._library.launch(ctypes.byref(job), ctypes.byref(report))
        if report.fault:
            raise Fault(name, report.fault.decode())
        return Traffic(*(getattr(report, field.name) for field in fields(Traffic)))


def _runtime_object() -> bytes:
    source, options = _FOLDER / "runtime.cpp", ["-O2", "-fno-semantic-interposition", "-c"]

    def build() -> bytes:
        with TemporaryDirectory(prefix="eqsat-opt-") as folder:
            _compile(*options, source, "-o", Path(folder, "runtime.o"))
            return Path(folder, "runtime.o").read_bytes()

    return cached([*_compiler(), _FLAGS, *options, platform.platform()], [source], build)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _compile(*arguments: str | Path) -> None:
    compiler = _compiler()
    try:
        done = subprocess.run([*compiler, *_FLAGS.split(), *arguments], capture_output=True, text=True)
    except OSError:
        raise Error(
            f"cuda-sim needs a C++ compiler, but cannot run '{compiler[0]}'; set CXX to name one"
        ) from None
    if done.returncode:
        raise Error(f"{compiler[0]} could not compile the kernels for cuda-sim:\n{done.stderr}")
