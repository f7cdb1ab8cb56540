"""Runs a StableHLO function through jaxlib, on one device of JAX's default backend."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.interpreter.machine import Machine
from eqsat_opt.backend.printer import print_module
from eqsat_opt.dialects.functions import FUNCTIONS
from eqsat_opt.ir.cloning import clone_operations
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Module, Operation, Region, Style, Value

type Executable = Callable[[Sequence[Array]], list[Array]]


def run(module: Module, function: Operation, inputs: Sequence[Array] = ()) -> list[Array]:
    """As `interpreter.run`."""
    arrays = entry.complete_inputs(module, function, inputs)
    return compiled(module, _for_shapes_of(arrays, function), _is_polymorphic(function))(arrays)


def _is_polymorphic(function: Operation) -> bool:
    return any(not value.type.is_static and not value.type.bounds for value in function.body.arguments)


def _for_shapes_of(arrays: Sequence[Array], function: Operation) -> Operation:
    """XLA compiles for static shapes, so the function takes those of `arrays`, and casts them to its own."""
    if not _is_polymorphic(function):
        return function
    old = function.body.arguments
    new = [Value(replace(value.type, shape=array.shape)) for value, array in zip(old, arrays, strict=False)]
    casts = [
        Operation(
            "stablehlo.convert",
            [given],
            [Value(value.type)],
            function.location,
            {"element": value.type.element},
            style=Style(),
        )
        for given, value in zip(new, old, strict=True)
    ]
    copies = {value: cast.results[0] for value, cast in zip(old, casts, strict=True)}
    body = Block([*casts, *clone_operations(function.body.operations, copies)], new)
    signature = [value.type for value in new], function.attributes["function_type"][1]
    return replace(
        function, attributes={**function.attributes, "function_type": signature}, regions=[Region([body])]
    )


def compiled(module: Module, function: Operation, refines: bool = False) -> Executable:
    """XLA has no check ops, so it returns their operands too, and the interpreter checks those."""
    checks = [op for op in function.body.operations if _is_check(op) and not op.results]
    checked = [value for check in checks for value in check.operands]
    for type in (*function.attributes["function_type"][1], *(value.type for value in checked)):
        if not type.is_tensor:
            raise Error(f"XLA returns only tensors here, not {type}", function.location)
    for op in entry.reached_ops(module, function):
        # jaxlib does not refuse these: it crashes.
        if any(value.type.element.startswith("f6E") for value in (*op.operands, *op.results)):
            raise Error("XLA has no floats of 6 bits", op.location)
        if refines and op.dialect == "mhlo":
            raise Error(
                "XLA takes dynamic shapes only in StableHLO: use --legalize-to=stablehlo first", op.location
            )
    text = print_module(_program(module, function, checks), generic=True)
    execute = _reporting(function, "compile", lambda: _compile(text, refines))

    def executable(inputs: Sequence[Array]) -> list[Array]:
        arrays = _reporting(function, "run", lambda: execute(inputs))
        count = len(arrays) - len(checked)
        values = dict(zip(checked, arrays[count:], strict=True))
        with np.errstate(all="ignore"):
            for check in checks:
                Machine(module).apply(check, [values[operand] for operand in check.operands], {})
        return arrays[:count]

    return executable


def _is_check(op: Operation) -> bool:
    return op.dialect == "check" or op.attributes.get("call_target_name", "").startswith("check.")


def _program(module: Module, function: Operation, checks: Sequence[Operation]) -> Module:
    """`function` as `@main`, with only what it calls, and without the marks that shard its arguments."""
    ops = [op for op in function.body.operations[:-1] if op not in checks]
    returned = [value for op in (*function.body.operations[-1:], *checks) for value in op.operands]
    ops.append(Operation("func.return", returned, [], function.location, style=Style()))
    signature = function.attributes["function_type"][0], [value.type for value in returned]
    attributes = {"sym_name": "main", "sym_visibility": "", "arg_attrs": "", "res_attrs": ""}
    body = Region([Block(ops, function.body.arguments)])
    main = Operation(
        "func.func", [], [], function.location, attributes | {"function_type": signature}, [body], Style()
    )
    callees = [
        op for op in entry.reached_ops(module, function) if op.name in FUNCTIONS and op is not function
    ]
    meshes = [op for op in module.body.walk() if op.name == "sdy.mesh"]
    return replace(module, body=Region([Block([*meshes, main, *callees])]))


def _compile(text: str, refines: bool) -> Executable:
    if find_spec("jax") is None:
        raise Error("--device=xla needs JAX: pip install 'eqsat-opt[xla]'")
    import jax
    from jax.extend import backend

    if refines:
        from jaxlib import _jax

        text = _jax.mlir.refine_polymorphic_shapes(text.encode(), False, True, True)
    client = backend.get_backend()
    device = client.local_devices()[0]
    loaded = client.compile_and_load(text, [device], backend.get_compile_options(1, 1))

    def execute(inputs: Sequence[Array]) -> list[Array]:
        # JAX would otherwise narrow 64-bit inputs.
        with jax.enable_x64(True):
            results = loaded.execute([jax.device_put(array, device) for array in inputs])
            return [np.asarray(result) for result in results]

    return execute


def _reporting[Result](function: Operation, verb: str, action: Callable[[], Result]) -> Result:
    try:
        return action()
    except (RuntimeError, TypeError, ValueError) as error:
        # XLA's own locations point into text that the user never saw.
        reason = re.sub(r'loc\(.*?\): |"?-"?:\d+:\d+: |error: ', "", " ".join(str(error).splitlines()[:2]))
        name = function.attributes["sym_name"]
        raise Error(f"XLA cannot {verb} @{name}: {reason[:400]}", function.location) from None
