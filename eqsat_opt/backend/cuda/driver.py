"""From a module to text or to results."""

import builtins
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence

from eqsat_opt.backend import entry
from eqsat_opt.backend.arrays import Array
from eqsat_opt.backend.cuda import Device, Rules, Target, nvrtc
from eqsat_opt.backend.cuda.assembly import assemble
from eqsat_opt.backend.cuda.gemm import place_products
from eqsat_opt.backend.cuda.lowering import Function, lower
from eqsat_opt.backend.cuda.program import Program
from eqsat_opt.backend.cuda.scheduling.hardware import Tuning
from eqsat_opt.backend.cuda.simulator.stand_in import StandIn
from eqsat_opt.backend.cuda.writing import cupy_module, source
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Module, Operation

# What a function of the CuPy module must not hide. The module's other names start with an underscore.
_TAKEN = frozenset([*keyword.kwlist, *dir(builtins), "cupy", "numpy", "FUNCTIONS", "SOURCE"])
_LONGEST_IDENTIFIER = 100


def emit(module: Module, target: Target, rules: Rules, tuning: Tuning | None = None) -> str:
    programs = lower_module(module, rules, tuning)
    if target == "cupy":
        return cupy_module.module_text(programs, source.device_source(programs, rules.simplify))
    text = source.whole_source(programs, rules.simplify)
    return nvrtc.compile_source(text).ptx if target == "ptx" else text


def run(
    module: Module, function: Operation, inputs: Sequence[Array], device: Device, rules: Rules
) -> list[Array]:
    """The kernels are made for the shapes of `inputs`, so the function's types may be dynamic."""
    arrays = entry.complete_inputs(module, function, inputs)
    lowered = lower(module, function, [array.shape for array in arrays])
    cupy = cupy_module.installed_cupy() if device == "cuda" else StandIn()
    programs = _programs({function.attributes["sym_name"]: lowered}, rules, Tuning())
    text = cupy_module.module_text(programs, source.device_source(programs, rules.simplify))
    results = cupy_module.run(cupy_module.load(text, cupy), programs[0], arrays)
    return _without_checks(module, lowered, results)


def lower_module(module: Module, rules: Rules, tuning: Tuning | None = None) -> list[Program]:
    """The public functions or, if there is none, all. Their callees are inlined."""
    functions = entry.functions(module)
    public = {name: op for name, op in functions.items() if op.attributes["sym_visibility"] != "private"}
    chosen = public or functions
    if not chosen:
        raise Error("there is no function to compile", f"{module.source.name}:{module.source.first_line}:1")
    return _programs({name: lower(module, op) for name, op in chosen.items()}, rules, tuning or Tuning())


def _programs(functions: Mapping[str, Function], rules: Rules, tuning: Tuning) -> list[Program]:
    folded, graphs = rules.folded_kinds(), []
    for function in functions.values():
        # The walk goes on into the nodes that are left.
        for graph in function.graph.walk():
            place_products(graph, folded)
            graphs.append(graph)
    groups = dict(zip(graphs, rules.groups(graphs), strict=True))
    return [
        assemble(function, name, identifier, groups, tuning)
        for (name, function), identifier in zip(functions.items(), identifiers(functions), strict=True)
    ]


def _without_checks(module: Module, function: Function, outputs: list[Array]) -> list[Array]:
    """The function's own results, once its assertions have held for the other outputs."""
    if not function.checks:
        return outputs
    from eqsat_opt.backend.interpreter.machine import Machine

    count = len(outputs) - sum(count for _, count in function.checks)
    operands = iter(outputs[count:])
    for op, operand_count in function.checks:
        Machine(module).apply(op, [next(operands) for _ in range(operand_count)], {})
    return outputs[:count]


def identifiers(names: Iterable[str]) -> list[str]:
    """A distinct identifier of C++ and Python for each name. Nothing else of a user's name enters code."""
    result: dict[str, None] = {}
    for name in names:
        stem = "_".join(re.findall("[A-Za-z0-9]+", name))[:_LONGEST_IDENTIFIER]
        stem = stem if stem[:1].isalpha() and stem not in _TAKEN else f"f_{stem}".rstrip("_")
        identifier, number = stem, 1
        while identifier in result:
            number += 1
            identifier = f"{stem}_{number}"
        result[identifier] = None
    return list(result)
