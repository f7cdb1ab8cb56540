"""Writes programs as a Python module that needs only CuPy, and runs such a module."""

import base64
import builtins
import re
from collections.abc import Sequence
from importlib.resources import files
from types import ModuleType
from typing import Any

import numpy as np

from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.backend.cuda.program import Launch, Loop, Multiply, Program, Step
from eqsat_opt.backend.cuda.simulator import Fault
from eqsat_opt.backend.cuda.tensors import Buffer
from eqsat_opt.backend.cuda.writing.hosts import gemm_calls
from eqsat_opt.backend.cuda.writing.lines import Lines
from eqsat_opt.ir.location import Error

# From library_types.h and cublas_api.h.
_ENUMERATIONS = {
    "CUDA_R_32F": 0,
    "CUDA_R_64F": 1,
    "CUDA_R_16F": 2,
    "CUDA_R_16BF": 14,
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_GEMM_DEFAULT": -1,
}


def module_text(programs: Sequence[Program], device_source: str) -> str:
    functions = [_Function(program).text() for program in programs]
    parts = [files(__package__).joinpath("cupy_runtime.py.in").read_text()]
    if any(program.multiplies for program in programs):
        used = set(re.findall(r"\b_(CU\w+)", "".join(functions)))
        numbers = "".join(f"_{name} = {number}\n" for name, number in _ENUMERATIONS.items() if name in used)
        parts.append(f"{numbers}\n{files(__package__).joinpath('cublas_runtime.py.in').read_text()}")
    constants = [
        f'    "{program.names[constant]}": (\n{_encoded(constant.data or b"")}    ),\n'
        for program in programs
        for constant in program.constants
    ]
    table = "".join(f"    {program.name!a}: {program.identifier},\n" for program in programs)
    data = [
        f"FUNCTIONS = {{\n{table}}}\n",
        f"_CONSTANTS = {{\n{''.join(constants)}}}\n",
        f'SOURCE = r"""\n{device_source}"""\n',
    ]
    return "\n\n".join([*parts, *functions, "\n".join(data)])


def installed_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        problem = "CuPy is not installed; get it with: pip install 'eqsat-opt[cuda]'"
    else:
        if cupy.cuda.is_available():
            return cupy
        problem = "there is no CUDA GPU on this machine"
    raise Error(f"cannot run on a GPU: {problem}\n--device=cuda-sim runs the same kernels on the CPU")


def load(text: str, cupy: Any) -> ModuleType:
    """Imports what `module_text` wrote, with `cupy` or the simulator's stand-in for it."""

    def imported(name: str, *rest: Any) -> Any:
        return cupy if name == "cupy" else builtins.__import__(name, *rest)

    module = ModuleType("eqsat_opt_kernels")
    module.__dict__["__builtins__"] = vars(builtins) | {"__import__": imported}
    exec(compile(text, "<kernels>", "exec"), module.__dict__)
    return module


def run(module: ModuleType, program: Program, inputs: Sequence[Array]) -> list[Array]:
    try:
        found = module.FUNCTIONS[program.name](*inputs)
        results = [array.get() for array in (found if isinstance(found, tuple) else [found])]
    except Fault as fault:
        launch = next(launch for launch in program.launches if launch.kernel.name == fault.kernel)
        raise Error(fault.message, launch.op.location) from None
    except (MemoryError, RuntimeError, module.cupy.cuda.compiler.CompileException) as error:
        raise Error(f"running the kernels of @{program.name} failed: {error}") from error
    return [array.view(dtype_of(buffer.type)) for array, buffer in zip(results, program.results, strict=True)]


def _dtypes(buffer: Buffer) -> str:
    """The name of the buffer's dtype, and that of the dtype which holds its bits if NumPy lacks it."""
    dtype = dtype_of(buffer.type)
    carrier = dtype.name if dtype.type.__module__ == np.__name__ else f"uint{8 * dtype.itemsize}"
    return f'"{dtype.name}", "{carrier}"'


def _encoded(data: bytes) -> str:
    text = base64.b64encode(data).decode()
    return "".join(f'        "{text[at : at + 96]}"\n' for at in range(0, len(text), 96))


def _indented(header: str, lines: Lines) -> Lines:
    return [f"{header}:", *(f"    {line}" for line in lines or ["pass"])]


class _Function:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._names = program.names | {
            each: f'_constant("{program.names[each]}")' for each in program.constants
        }

    def text(self) -> str:
        program, names = self._program, self._names
        takes, gives = (
            ", ".join(str(each.type) for each in side) for side in (program.inputs, program.results)
        )
        lines = [f'"""({takes}) -> ({gives})"""']
        lines += [
            f'{names[x]} = _checked("{names[x]}", {names[x]}, {x.shape}, {_dtypes(x)})'
            for x in program.inputs
        ]
        lines += [f"kernel = _kernels({self._listed(program.inputs)})"] if program.launches else []
        lines += [f"{names[x]} = cupy.empty({x.shape}, _dtype({_dtypes(x)}))" for x in program.results]
        lines += [f'work = cupy.empty({program.workspace_bytes}, "uint8")'] if program.offsets else []
        lines += [f"{names[buffer]} = {self._temporary(buffer)}" for buffer in program.swapped]
        lines += [*self._steps(program.steps), f"return {self._listed(program.results) or '()'}"]
        return "\n".join(_indented(f"def {program.identifier}({self._listed(program.inputs)})", lines)) + "\n"

    def _temporary(self, buffer: Buffer) -> str:
        start = self._program.offsets[buffer]
        return f"work[{start}:{start + buffer.byte_count}]"

    def _array(self, buffer: Buffer) -> str:
        return self._names.get(buffer) or self._temporary(buffer)

    def _listed(self, buffers: Sequence[Buffer]) -> str:
        return ", ".join(map(self._array, buffers))

    def _steps(self, steps: Sequence[Step]) -> Lines:
        return [line for step in steps for line in self._step(step)]

    def _step(self, step: Step) -> Lines:
        match step:
            case Launch(kernel, buffers):
                grid = f"({kernel.schedule.blocks},), ({kernel.schedule.threads},)"
                return [f'kernel("{kernel.name}")({grid}, [{self._listed(buffers)}])']
            case Multiply(_, buffers):
                dtype = "float64" if buffers[0].element.name == "f64" else "float32"
                pointers = [f"{self._array(buffer)}.data.ptr" for buffer in buffers]
                calls = gemm_calls(step, pointers, f'_ONE["{dtype}"]', f'_ZERO["{dtype}"]')
                return [
                    f"_gemm({', '.join(f'_{x}' if x in _ENUMERATIONS else x for x in call)})"
                    for call in calls
                ]
            case Loop(trips, condition, flags, body, swaps):
                lines = self._steps(condition)
                lines += _indented(f"if not _number({self._listed(flags)})", ["break"]) if flags else []
                lines += self._steps(body)
                lines += [f"{self._listed(pair)} = {self._listed(pair[::-1])}" for pair in swaps]
                return _indented("while True" if trips is None else f"for _ in range({trips})", lines)
        labels = [*range(len(step.cases) - 1), "_"]
        cases = [
            _indented(f"case {label}", self._steps(case))
            for label, case in zip(labels, step.cases, strict=True)
        ]
        return _indented(
            f"match _number({self._listed(step.buffers)})", [line for case in cases for line in case]
        )
