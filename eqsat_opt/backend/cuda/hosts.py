"""What the two kinds of host code, C++ and Python, share."""

from collections.abc import Iterator

from eqsat_opt.backend.cuda.program import Multiply

_DATA_TYPES = {"f16": "CUDA_R_16F", "bf16": "CUDA_R_16BF", "f32": "CUDA_R_32F", "f64": "CUDA_R_64F"}


def gemm_calls(step: Multiply, pointers: list[str], one: str, zero: str) -> Iterator[list[str]]:
    """The arguments of each cublasGemmStridedBatchedEx after the handle, given where A, B and C start."""
    gemm, element = step.gemm, step.buffers[0].element.name
    compute = (
        "64F" if element == "f64" else "32F_FAST_TF32" if step.allows_tf32 and element == "f32" else "32F"
    )
    flags = ["CUBLAS_OP_T" if matrix.is_transposed else "CUBLAS_OP_N" for matrix in gemm.matrices[:2]]
    for starts in gemm.starts:
        a, b, c = (
            [
                f"{pointer} + {start * buffer.element.size}" if start else pointer,
                _DATA_TYPES[buffer.element.name],
                str(matrix.leading),
                str(matrix.stride),
            ]
            for pointer, start, buffer, matrix in zip(
                pointers, starts, step.buffers, gemm.matrices, strict=True
            )
        )
        sizes, ending = (
            map(str, (gemm.m, gemm.n, gemm.k)),
            [f"CUBLAS_COMPUTE_{compute}", "CUBLAS_GEMM_DEFAULT"],
        )
        yield [*flags, *sizes, one, *a, *b, zero, *c, str(gemm.batch), *ending]
