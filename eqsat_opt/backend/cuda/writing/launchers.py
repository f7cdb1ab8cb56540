"""Writes, for nvcc, a C++ function that queues a program's steps on a stream."""

from collections.abc import Sequence

from eqsat_opt.backend.cuda.program import Branch, Launch, Loop, Multiply, Program, Step, walk
from eqsat_opt.backend.cuda.tensors import Buffer
from eqsat_opt.backend.cuda.writing.hosts import gemm_calls
from eqsat_opt.backend.cuda.writing.lines import Lines, block

_START = """\
#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#define TRY(call) if (status == cudaSuccess) status = (call)
"""
_READING = """\
template <class T> static T read_value(const void* memory, cudaStream_t stream, cudaError_t& status) {
  T value = 0;
  TRY(cudaMemcpyAsync(&value, memory, sizeof value, cudaMemcpyDeviceToHost, stream));
  TRY(cudaStreamSynchronize(stream));
  return value;
}
"""
_LIBRARY = """\
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#define TRY_CUBLAS(call) TRY((call) == CUBLAS_STATUS_SUCCESS ? cudaSuccess : cudaErrorUnknown)
template <class T> static const T factors[] = {0, 1};
"""
# The caller's own modes could let a product use TF32, round the parts of a sum, or misread the factors.
_HANDLE_SETUP = [
    "TRY_CUBLAS(cublasSetStream(handle, stream));",
    "TRY_CUBLAS(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST));",
    "TRY_CUBLAS(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));",
]
_NO_LIBRARY = """\
#else
#pragma message "cublas_v2.h is missing, so the functions with matrix products get no launcher"
#endif
"""


def launchers(programs: Sequence[Program]) -> str:
    parts = [_START]
    if any(step.buffers for each in programs for step in walk(each.steps) if isinstance(step, Loop | Branch)):
        parts.append(_READING)
    parts += [_Launcher(program).text() for program in programs if not program.multiplies]
    if multiplying := [_Launcher(program).text() for program in programs if program.multiplies]:
        parts += [_LIBRARY, *multiplying, _NO_LIBRARY]
    return "\n".join([*parts, "#endif\n"])


class _Launcher:
    """After a failure, the function only frees what it has allocated."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._names = program.names | {each: f"constant{at}" for at, each in enumerate(program.constants)}

    def text(self) -> str:
        program, names = self._program, self._names
        parameters = [f"const void* {names[buffer]}" for buffer in program.inputs]
        parameters += [f"void* {names[buffer]}" for buffer in program.results]
        lines = ["cudaError_t status = cudaSuccess;"]
        if program.multiplies:
            parameters.append("cublasHandle_t handle")
            lines += _HANDLE_SETUP
        for constant in program.constants:
            lines.append(f"void* {names[constant]} = nullptr;")
            lines.append(f"TRY(cudaGetSymbolAddress(&{names[constant]}, {program.names[constant]}));")
        if program.offsets:
            lines += [
                "char* work = nullptr;",
                f"TRY(cudaMallocAsync(&work, {program.workspace_bytes}, stream));",
            ]
        lines += [f"char* {names[buffer]} = work + {program.offsets[buffer]};" for buffer in program.swapped]
        lines += self._steps(program.steps)
        lines += ["if (work) cudaFreeAsync(work, stream);"] if program.offsets else []
        comments = [f"// {names[buffer]}: {buffer.type}" for buffer in (*program.inputs, *program.results)]
        signature = f"{program.identifier}_launch({', '.join([*parameters, 'cudaStream_t stream'])})"
        return "\n".join(
            [*comments, *block(f'extern "C" cudaError_t {signature}', [*lines, "return status;"]), ""]
        )

    def _pointer(self, buffer: Buffer) -> str:
        return self._names.get(buffer) or f"(work + {self._program.offsets[buffer]})"

    def _value(self, buffer: Buffer) -> str:
        c_type = "bool" if buffer.element.size == 1 else "int"
        return f"read_value<{c_type}>({self._pointer(buffer)}, stream, status)"

    def _steps(self, steps: Sequence[Step]) -> Lines:
        return [line for step in steps for line in self._step(step)]

    def _step(self, step: Step) -> Lines:
        pointers = list(map(self._pointer, step.buffers))
        match step:
            case Launch(kernel):
                arguments = (
                    f"({array.c_type}){each}"
                    for array, each in zip(kernel.nest.arrays, pointers, strict=True)
                )
                grid = f"{kernel.schedule.blocks}, {kernel.schedule.threads}, 0, stream"
                return [
                    f"if (status == cudaSuccess) {kernel.name}<<<{grid}>>>({', '.join(arguments)});",
                    "TRY(cudaGetLastError());",
                ]
            case Multiply():
                factors = f"factors<{'double' if step.buffers[0].element.name == 'f64' else 'float'}>"
                calls = gemm_calls(step, [f"(char*){each}" for each in pointers], f"{factors} + 1", factors)
                return [
                    f"TRY_CUBLAS(cublasGemmStridedBatchedEx(handle, {', '.join(call)}));" for call in calls
                ]
            case Loop(trips, condition, flags, body, swaps):
                lines = self._steps(condition)
                lines += [f"if (!{self._value(flag)}) break;" for flag in flags]
                lines += self._steps(body)
                for one, other in ((self._names[one], self._names[other]) for one, other in swaps):
                    lines.append(f"{{ char* const old = {one}; {one} = {other}; {other} = old; }}")
                counted = f"for (unsigned long long trip = 0; trip < {trips}; ++trip)"
                return block("for (;;)" if trips is None else counted, lines)
        labels = [*(f"case {at}:" for at in range(len(step.cases) - 1)), "default:"]
        cases = [
            block(label, [*self._steps(case), "break;"])
            for label, case in zip(labels, step.cases, strict=True)
        ]
        return block(f"switch ({self._value(step.buffers[0])})", [line for case in cases for line in case])
