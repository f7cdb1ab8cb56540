"""An MLIR optimizer whose optimizations are declarative egglog rules.

text, statistics = eqsat_opt.optimize(mlir_text, rules=["my-rules.egg"])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eqsat_opt import jax as jax
    from eqsat_opt.api import optimize
    from eqsat_opt.ir.location import Error
    from eqsat_opt.statistics import Statistics

__all__ = ["Error", "Statistics", "optimize"]

_HOMES = {"Error": "ir.location", "Statistics": "statistics", "optimize": "api"}


def __getattr__(name: str) -> Any:
    """Imports on first use, because the worker process starts from this package and needs none of it."""
    if name == "jax":
        return import_module(f"{__name__}.jax")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
