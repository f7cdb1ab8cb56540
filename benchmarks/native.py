"""Compiles MLIR to native code with MLIR's own tools, and calls it on NumPy arrays."""

import ctypes
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.dialects.tensor import as_tensor, is_memref
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.types import Type

MLIR_OPT, RUNNER, LINKER = "mlir-opt-22", "mlir-runner-22", "g++"
LIBC = ctypes.CDLL(None)

_PASSES = """func.func(tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale},
    tosa-to-tensor,convert-elementwise-to-linalg,llvm-request-c-wrappers),
    one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map
    allow-return-allocs-from-loops},buffer-deallocation-pipeline,convert-bufferization-to-memref,
    convert-linalg-to-loops,expand-strided-metadata,lower-affine,arith-expand,
    convert-scf-to-cf,convert-math-to-funcs,convert-to-llvm,reconcile-unrealized-casts"""
_IDLE = "func.func @idle_entry() { return }"


def missing_tool() -> str | None:
    return next((tool for tool in (MLIR_OPT, RUNNER, LINKER) if shutil.which(tool) is None), None)


def mlir_opt(text: str, *flags: str) -> str:
    return _output([MLIR_OPT, *flags], text)


def _output(command: Sequence[str | Path], text: str = "") -> str:
    run = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if run.returncode:
        raise RuntimeError(f"{command[0]} failed: {run.stderr[:3000]}")
    return run.stdout


@cache
def _c_type(type: Type) -> Any:
    """A scalar, or the descriptor of a memref."""
    if not type.container:
        return np.ctypeslib.as_ctypes_type(dtype_of(type))
    extents = ctypes.c_int64 * type.rank
    fields = [("allocated", ctypes.c_void_p), ("data", ctypes.c_void_p), ("offset", ctypes.c_int64)]
    return _structure([*fields, ("sizes", extents), ("strides", extents)])


def _structure(fields: Sequence[tuple[str, Any]]) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


def _argument(array: Array, type: Type) -> Any:
    if not type.container:
        return _c_type(type)(array.item())
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return ctypes.pointer(_c_type(type)(array.ctypes.data, array.ctypes.data, 0, array.shape, strides))


def _result(found: Any, type: Type) -> Array:
    dtype = dtype_of(type)
    if not type.container:
        return np.array(found, dtype)
    memory = (ctypes.c_char * (int(np.prod(found.sizes)) * dtype.itemsize)).from_address(found.data)
    result = np.frombuffer(memory, dtype).reshape(found.sizes).copy()
    LIBC.free(ctypes.c_void_p(found.allocated))
    return result


class Library:
    """The public functions of a module, compiled at an -O level."""

    def __init__(self, text: str, level: int = 3) -> None:
        self.functions = entry.functions(parse(Source.of("<native>", text)))
        self.seconds = 0.0
        """The time of the last call."""
        flat = re.sub(r"^module \{\n(.*)^\}", r"\1", mlir_opt(text), flags=re.DOTALL | re.MULTILINE)
        lowered = mlir_opt(flat + _IDLE, f"--pass-pipeline=builtin.module({_PASSES})")
        utilities = Path(shutil.which(RUNNER) or "").resolve().parents[1] / "lib"
        helpers = str(next(utilities.glob("libmlir_c_runner_utils.so*")))
        with tempfile.TemporaryDirectory() as folder:
            code, library = Path(folder, "code.o"), Path(folder, "code.so")
            dump = ["--dump-object-file", f"--object-filename={code}", f"--shared-libs={helpers}"]
            _output([RUNNER, f"-O{level}", "-e", "idle_entry", "--entry-point-result=void", *dump], lowered)
            _output([LINKER, "-shared", "-o", library, code, helpers, f"-Wl,-rpath,{utilities}"])
            self.library = ctypes.CDLL(str(library))

    def call(self, name: str, inputs: Sequence[Array]) -> list[Array]:
        """The results and then the buffers, as the interpreter gives them. It may write to any input."""
        declared, returned = self.functions[name].attributes["function_type"]
        types = [as_tensor(type) for type in returned]
        arguments = [_argument(x, as_tensor(type)) for x, type in zip(inputs, declared, strict=True)]
        function = self.library[f"_mlir_ciface_{name}"]
        results = _structure([(str(at), _c_type(type)) for at, type in enumerate(types)])()
        is_returned = len(types) == 1 and not types[0].container
        function.restype = _c_type(types[0]) if is_returned else None
        arguments[:0] = [ctypes.pointer(results)] if types and not is_returned else []
        cpu, wall = time.thread_time(), time.perf_counter()
        scalar = function(*arguments)
        # Each is too high: one by the time that other processes ran, and one by its own system call.
        self.seconds = min(time.perf_counter() - wall, time.thread_time() - cpu)
        found = [scalar] if is_returned else [getattr(results, str(at)) for at in range(len(types))]
        buffers = [x for x, type in zip(inputs, declared, strict=True) if is_memref(type)]
        return [*map(_result, found, types), *buffers]
