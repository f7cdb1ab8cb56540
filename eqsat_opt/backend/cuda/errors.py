"""Places what goes wrong at the op that is being compiled."""

from collections.abc import Iterator
from contextlib import contextmanager

from eqsat_opt.backend.hints import is_hint
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation


@contextmanager
def compiling(op: Operation) -> Iterator[None]:
    """Also refuses `op` if its text says more than was decoded."""
    try:
        if not op.is_decoded:
            raise Error("there is no kernel for this op")
        try:
            yield
        except (IndexError, ValueError) as error:
            # Not every op has been verified, so this can be the first code to pair up its parts.
            raise Error(f"its operands and attributes do not fit together ({error})") from error
        for name in op.extra_attributes:
            if not is_hint(name):
                raise Error(f"its attribute '{name}' is not understood")
    except Error as error:
        if error.where:
            raise
        raise Error(f"cannot compile '{op.name}' for CUDA: {error.message}", op.location) from None
