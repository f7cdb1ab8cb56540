"""`jax.jit` with the optimizer between JAX's lowering and XLA's compilation.

step = eqsat_opt.jax.optimize(train_step)
"""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from types import MethodType
from typing import Any, NamedTuple, cast, overload

from eqsat_opt import api, pipeline
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.statistics import Statistics, timed

try:
    import jax
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("eqsat_opt.jax needs JAX: pip install 'eqsat-opt[xla]'", name="jax") from error
from jax.extend.core import get_opaque_trace_state
from jax.extend.mlir import ir

__all__ = ["Optimized", "optimize"]

type _Rules = RulePaths | str | PathLike[str] | None

_NOT_OPTIMIZED = (
    "This function is not optimized inside a JAX transformation. "
    "Apply optimize last, as in optimize(jax.grad(f))."
)


class _Program(NamedTuple):
    executable: jax.stages.Compiled
    mlir: str
    statistics: Statistics


@jax.tree_util.register_static
class _Signature:
    """One set of shapes, static arguments and JAX settings, with its program for each placement."""

    def __init__(self) -> None:
        self.programs: dict[Hashable, _Program] = {}


class Optimized:
    """What `optimize` returns. Call it as you would the function."""

    statistics: Statistics | None = None
    """Of the program that ran last; None before the first call."""
    mlir: str | None = None
    """That program, as XLA got it."""

    def __init__(self, jitted: Any, rewrite: Callable[..., pipeline.Result]) -> None:
        functools.update_wrapper(self, jitted, updated=())
        self._jitted, self._rewrite = jitted, rewrite
        # A jitted function has no public way to say which of its arguments are static.
        self._static_numbers: Sequence[int] = jitted._jit_info.static_argnums
        self._static_names: Sequence[str] = jitted._jit_info.static_argnames
        # JAX runs this body exactly when it would trace the function anew, and decides that quickly.
        self._signature = jax.jit(
            functools.wraps(jitted, updated=())(lambda *_, **__: _Signature()),
            static_argnums=self._static_numbers,
            static_argnames=self._static_names,
        )

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_tracing():
            # An executable cannot be transformed, so the function joins the enclosing trace as it is.
            warnings.warn(_NOT_OPTIMIZED, stacklevel=2)
            return self._jitted(*args, **kwargs)
        if jax.config.jax_disable_jit:
            return self._jitted(*args, **kwargs)
        static = {number + len(args) * (number < 0) for number in self._static_numbers}
        positional = [value for number, value in enumerate(args) if number not in static]
        named = {name: value for name, value in kwargs.items() if name not in self._static_names}
        programs = self._signature(*args, **kwargs).programs
        placement = _placement(jax.tree.leaves((positional, named)))
        if (program := programs.get(placement)) is None:
            program = programs[placement] = self._compile(self._jitted.trace(*args, **kwargs))
        executable, self.mlir, self.statistics = program
        return executable(*positional, **named)

    def _compile(self, traced: jax.stages.Traced) -> _Program:
        lowered = traced.lower()
        mlir, statistics = self._rewrite(_with_result_shardings(lowered), filename=f"<{traced.fun_name}>")
        for message in statistics.warnings:
            warnings.warn(message, stacklevel=3)
        with timed(statistics, "xla"):
            return _Program(_with_module(lowered, mlir).compile(), mlir, statistics)


@overload
def optimize(f: Callable[..., Any], rules: _Rules = None, **options: Any) -> Optimized: ...
@overload
def optimize(*, rules: _Rules = None, **options: Any) -> Callable[[Callable[..., Any]], Optimized]: ...
def optimize(
    f: Callable[..., Any] | None = None,
    rules: _Rules = None,
    *,
    fast_math: bool = False,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    **options: Any,
) -> Callable[..., Any]:
    """Like `jax.jit(f)`, but each program is optimized before XLA compiles it. Without `f`, a decorator.

    `rules`, `fast_math` and `options`, such as `validate` or `time_limit`, are those of `eqsat_opt.optimize`.
    For donation, shardings and the other options of `jax.jit`, pass a function that is jitted with them.
    """
    options |= {"rules": rules, "fast_math": fast_math}
    # A misspelt option should fail here, not at the first call.
    inspect.signature(api.optimize).bind("", emit="mlir", filename="", **options)

    def decorate(f: Callable[..., Any]) -> Optimized:
        jitted = jax.jit(f, static_argnums=static_argnums, static_argnames=static_argnames)
        # A second jit would hide the options of the first.
        keeps_own_jit = type(f) is type(jitted) and static_argnums is None and static_argnames is None
        return Optimized(f if keeps_own_jit else jitted, functools.partial(api.optimize, **options))

    return decorate if f is None else decorate(f)


def _is_tracing() -> bool:
    trace_state: Callable[[], object] = get_opaque_trace_state
    current = trace_state()
    with jax.core.eval_context():
        return current != trace_state()


def _placement(leaves: Sequence[Any]) -> Hashable:
    """What decides the devices of an executable. JAX moves the arrays that are not committed."""
    shardings = (leaf.sharding if getattr(leaf, "committed", False) else None for leaf in leaves)
    return jax.config.jax_default_device, *shardings


def _with_result_shardings(lowered: jax.stages.Lowered) -> str:
    """The program's text, with each result annotated as `jax.jit` would return it.

    The planner would otherwise choose, and a train step could hand back its weights split in another way.
    Only XLA knows what it would choose, so the input is compiled too if a result's sharding is open.
    """
    text = lowered.as_text()
    if "sdy.mesh @mesh =" not in text:
        return text
    given: Any = lowered.compiler_ir()
    with given.context:
        module: Any = ir.Module.parse(text)
        main = next(op for op in module.body.operations if str(op.attributes["sym_name"]) == '"main"')
        types = main.type.results
        results = [{item.name: item.attr for item in attrs} for attrs in main.result_attrs] if types else []
        if all("sdy.sharding" in attrs for attrs in results):
            return text
        # Tokens for effects come first.
        shardings = jax.tree.leaves(lowered.compile().output_shardings)[::-1]
        for attrs, type, sharding in zip(results[::-1], types[::-1], shardings, strict=False):
            if isinstance(sharding, jax.sharding.NamedSharding):
                dims = [*sharding.spec, *[None] * type.rank][: type.rank]
                axes = (", ".join(f'"{name}"' for name in jax.tree.leaves(dim)) for dim in dims)
                spelled = f"#sdy.sharding<@mesh, [{', '.join(f'{{{item}}}' for item in axes)}]>"
                attrs.setdefault("sdy.sharding", ir.Attribute.parse(spelled))
        main.attributes["res_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(attrs) for attrs in results])
        return str(module)


def _with_module(lowered: jax.stages.Lowered, mlir: str) -> jax.stages.Lowered:
    """`lowered` with another program of the same signature.

    JAX has no public way to do this. Editing `compiler_ir()` in place would reach `jax.jit(f)` too, through
    JAX's caches, and a bare XLA executable knows nothing of keys, weak types, donation or callbacks.
    """
    result: Any = copy.copy(lowered)
    module = ir.Module.parse(mlir, result.compiler_ir().context)
    result._lowering = copy.copy(lowered._lowering)
    result._lowering._hlo = module
    if result.compiler_ir() is not module:
        raise RuntimeError(f"eqsat_opt.jax does not support JAX {jax.__version__}")
    return cast(jax.stages.Lowered, result)
