"""The CUDA back end.

    function ─ lowering ─▶ graph ─ fusion rules ─▶ groups ─ builder ─▶ loop nests ─ scheduling ─▶ kernels

The work is imported on first use, since most runs of the optimizer need neither it nor NumPy.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.operations import Module, Operation

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from eqsat_opt.backend.cuda.graph import Graph, Group

type Simplifier = Callable[[Sequence[AffineExpr]], list[AffineExpr]]
type Target = Literal["cuda", "ptx", "cupy"]
type Device = Literal["cuda", "cuda-sim"]


class Rules(Protocol):
    """What the rule files decide. Each question is asked once for a module."""

    def folded_kinds(self) -> Collection[str]:
        """The kinds of node that a matrix product may read or write through."""

    def groups(self, graphs: Sequence[Graph]) -> list[list[Group]]:
        """For each graph, the groups that store its outputs and all that one of them loads."""

    def simplify(self, exprs: Sequence[AffineExpr]) -> list[AffineExpr]:
        """The kernels' index expressions, after the affine rules."""


def emit(module: Module, target: Target, rules: Rules) -> str:
    """The module's public functions as CUDA C++, as PTX, or as a Python module that needs only CuPy."""
    from eqsat_opt.backend.cuda import driver

    return driver.emit(module, target, rules)


def run(
    module: Module, function: Operation, inputs: Sequence[NDArray[Any]], device: Device, rules: Rules
) -> list[NDArray[Any]]:
    """The results of `function`. `inputs` are its arguments, then the `inline.never` globals it loads."""
    from eqsat_opt.backend.cuda import driver

    return driver.run(module, function, inputs, device, rules)
