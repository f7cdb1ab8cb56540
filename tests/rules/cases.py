"""Optimizes many small functions in one module. Each is written by a Python function, with tests/tensors.py."""

import inspect
import re
from collections import Counter

import numpy as np

from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of, integer_range, kind_of
from tests.frontend.oracles import respelled
from tests.meaning import SPECIAL_FLOATS, assert_same_array, optimized, read
from tests.tensors import Dynamic, Function


def in_custom_form(text):
    return respelled(read(text), generic=False)


def module_of(builders):
    """One function for each builder, which takes a `Function` and returns its results."""
    functions = {name: Function() for name in builders}
    return in_custom_form(
        "".join(functions[name].text(name, build(functions[name])) for name, build in builders.items())
    )


def ops_by_function(text):
    """The short names of each function's own ops, without constants."""
    functions = (op for op in read(text).body.walk() if op.name == "func.func")
    return {
        function.attributes["sym_name"]: Counter(
            op.name.removeprefix("stablehlo.") for op in function.body.operations[:-1] if op.operands
        )
        for function in functions
    }


def function_text(name, types, build):
    """`types` are such as "2x3xf32", one for each parameter of `build`; the last one repeats."""
    function, types = Function(), types.split()
    for at in range(len(inspect.signature(build).parameters)):
        *extents, element = re.split(r"(?<=[\d?])x", types[min(at, len(types) - 1)])
        function.argument(
            *(Dynamic(3) if extent == "?" else int(extent) for extent in extents), element=element
        )
    return function.text(name, build(*function.arguments))


def edge_array(type, rng):
    """Few distinct values, so that operands are often equal, and among them the extremes."""
    shape, dtype = [3 if extent < 0 else extent for extent in type.shape], dtype_of(type)
    if kind_of(dtype) in "fc":
        return np.asarray(rng.choice([*SPECIAL_FLOATS, 0.1, -300.7, 1e-3, 3.0], shape)).astype(dtype)
    limits = range(2) if dtype.kind == "b" else integer_range(dtype)
    values = [n for n in (limits.start, limits.stop - 1, -1, 0, 1, 2, 3) if n in limits]
    wide = np.array(values, np.int64 if limits.start else np.uint64)
    return np.asarray(rng.choice(wide, shape)).astype(dtype)


def optimize_all(programs, rules=None, *, tolerance=0.0, **options):
    """The sorted names of the ops that are left of each program, all of which are checked to mean the same.

    Each program starts with its argument types and its function. They share one e-graph, so a wrong identity
    in one may show in another.
    """
    texts = {name: function_text(name, *program[:2]) for name, program in programs.items()}
    text = "".join(texts.values())
    modules = read(text), read(optimized(text, rules, tolerance=tolerance, **options))
    before, after = map(entry.functions, modules)
    rng = np.random.default_rng(1)
    for name in [] if tolerance else 2 * list(programs):
        arrays = [edge_array(type, rng) for type in entry.input_types(modules[0], before[name])]
        results = [interpreter.run(m, f[name], arrays) for m, f in zip(modules, (before, after), strict=True)]
        try:
            for expected, actual in zip(*results, strict=True):
                assert_same_array(expected, actual, 0)
        except AssertionError as error:
            error.add_note(texts[name])
            raise
    return {
        name: sorted(op.name.partition(".")[2] for op in after[name].body.operations[:-1]) for name in texts
    }
