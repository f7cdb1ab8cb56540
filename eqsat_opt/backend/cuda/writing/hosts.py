"""What the two kinds of host code, C++ and Python, share."""

from collections.abc import Iterator

from eqsat_opt.backend.cuda.gemm import Matrix
from eqsat_opt.backend.cuda.program import Multiply
from eqsat_opt.backend.cuda.tensors import Buffer

_DATA_TYPES = {"f16": "CUDA_R_16F", "bf16": "CUDA_R_16BF", "f32": "CUDA_R_32F", "f64": "CUDA_R_64F"}


def gemm_calls(step: Multiply, pointers: list[str], one: str, zero: str) -> Iterator[list[str]]:
    """The arguments of each cublasGemmStridedBatchedEx after the handle, given where A, B and C start."""
    gemm = step.gemm
    flags = ["CUBLAS_OP_T" if matrix.is_transposed else "CUBLAS_OP_N" for matrix in gemm.matrices[:2]]
    sizes = [str(gemm.m), str(gemm.n), str(gemm.k)]
    ending = [str(gemm.batch), _compute_type(step), "CUBLAS_GEMM_DEFAULT"]
    for starts in gemm.starts:
        a, b, c = map(_matrix_arguments, pointers, starts, step.buffers, gemm.matrices)
        yield [*flags, *sizes, one, *a, *b, zero, *c, *ending]


def _compute_type(step: Multiply) -> str:
    element = step.buffers[0].element.name
    if element == "f32" and step.allows_tf32:
        return "CUBLAS_COMPUTE_32F_FAST_TF32"
    return "CUBLAS_COMPUTE_64F" if element == "f64" else "CUBLAS_COMPUTE_32F"


def _matrix_arguments(pointer: str, start: int, buffer: Buffer, matrix: Matrix) -> list[str]:
    address = f"{pointer} + {start * buffer.element.size}" if start else pointer
    return [address, _DATA_TYPES[buffer.element.name], str(matrix.leading), str(matrix.stride)]
