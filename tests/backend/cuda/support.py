"""Builds functions, and runs their kernels in the simulator beside the interpreter."""

import re
from contextlib import contextmanager

import numpy as np

from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import bits_of, dtype_of, from_bits, kind_of
from eqsat_opt.backend.cuda import driver, nvrtc
from eqsat_opt.backend.cuda.graph import Group
from eqsat_opt.backend.cuda.simulator.stand_in import StandIn
from eqsat_opt.backend.cuda.writing import cupy_module, source
from eqsat_opt.egraph.kernel_rules import KernelRules
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source


def read(text):
    return parse(Source.of("test.mlir", text))


def tensor(shape, element):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def function(name, arguments, results, body):
    """The arguments are `%x0`, `%x1`, ...; the body defines `%r0`, `%r1`, ..."""
    parameters = ", ".join(f"%x{at}: {type}" for at, type in enumerate(arguments))
    returned, types = ", ".join(f"%r{at}" for at in range(len(results))), ", ".join(results)
    return f"func.func @{name}({parameters}) -> ({types}) {{\n{body}\nreturn {returned} : {types}\n}}\n"


def transpose(name, shape, permutation, element):
    before, after = tensor(shape, element), tensor([shape[dim] for dim in permutation], element)
    body = f"%r0 = stablehlo.transpose %x0, dims = {list(permutation)} : ({before}) -> {after}"
    return function(name, [before], [after], body)


def generic(name, ins, outs, body, loops=None):
    """One `linalg.generic` on the function's arguments, each given as (shape, element, indices).

    Its body takes `%a0`, `%a1`, ...
    """
    operands = [*ins, *outs]
    loops = loops or "p" * len(outs[0][0])
    dims = ", ".join(f"d{loop}" for loop in range(len(loops)))
    maps = ", ".join(f"affine_map<({dims}) -> ({indices})>" for _, _, indices in operands)
    kinds = ", ".join('"parallel"' if loop == "p" else '"reduction"' for loop in loops)
    types = [tensor(shape, element) for shape, element, _ in operands]

    def listed(keyword, span):
        return f"{keyword}({', '.join(f'%x{at}' for at in span)} : {', '.join(types[at] for at in span)})"

    results = types[len(ins) :]
    text = f"""{", ".join(f"%r{at}" for at in range(len(outs)))} = linalg.generic
        {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        {listed("ins", range(len(ins))) if ins else ""} {listed("outs", range(len(ins), len(operands)))} {{
        ^bb0({", ".join(f"%a{at}: {element}" for at, (_, element, _) in enumerate(operands))}):
        {body}
        }} -> ({", ".join(results)})"""
    return function(name, types, results, text)


def random_array(random, type):
    dtype = dtype_of(type)
    if kind_of(dtype) in "fc":
        return np.asarray(random.standard_normal(type.shape)).astype(dtype)
    return from_bits(np.asarray(random.integers(0, 2**64, type.shape, np.uint64)), dtype)


def assert_same(found, expected, ulps=0):
    """Bit for bit or within `ulps`, but any NaN may stand for any other."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if kind_of(found.dtype) != "f":
        np.testing.assert_array_equal(found, expected)
        return
    is_nan = expected != expected
    np.testing.assert_array_equal(found != found, is_nan)
    mine, theirs = bits_of(found)[~is_nan], bits_of(expected)[~is_nan]
    is_off = np.maximum(mine, theirs) - np.minimum(mine, theirs) > ulps
    assert not is_off.any(), f"{found[~is_nan][is_off][:5]} should be {expected[~is_nan][is_off][:5]}"


def assert_close(found, expected, tolerance):
    """Relative to the largest element, since a sum that cancels has the error of its terms."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def assert_compiles_without_spills(source, architecture):
    compiled = nvrtc.compile_source(source, architecture, ["--ptxas-options=-v"])
    assert compiled.cubin.startswith(b"\x7fELF")
    assert "warning" not in compiled.log
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", compiled.log)) == {"0"}
    return compiled.ptx


@contextmanager
def rules(paths=None):
    """The packaged rules, or those at `paths`, as the back end asks them."""
    with Supervisor() as supervisor:
        yield KernelRules(supervisor, paths)


def programs_of(text, paths=None):
    with rules(paths) as given:
        return {program.name: program for program in driver.lower_module(read(text), given)}


class NoRules:
    """As with an empty rule file, without starting egglog."""

    simplify = staticmethod(list)

    def folded_kinds(self):
        return ()

    def groups(self, graphs):
        return [[Group([node], [node]) for node in graph.nodes] for graph in graphs]


def emitted(text, target):
    return driver.emit(read(text), target, NoRules())


class Simulated:
    """The functions of a module, compiled together, since a compiler's start costs more than a kernel."""

    def __init__(self, text, paths=None):
        self.module, self.cupy = read(text), StandIn()
        with rules(paths) as given:
            programs = driver.lower_module(self.module, given)
            self.source = source.device_source(programs, given.simplify)
        self.programs = {program.name: program for program in programs}
        self.loaded = cupy_module.load(cupy_module.module_text(programs, self.source), self.cupy)

    def run(self, name, inputs):
        return cupy_module.run(self.loaded, self.programs[name], inputs)

    def check(self, name, inputs=None, ulps=0, tolerance=None):
        """Asserts that the kernels agree with the interpreter, and returns the traffic of each launch."""
        if inputs is None:
            random = np.random.default_rng(0)
            inputs = [random_array(random, buffer.type) for buffer in self.programs[name].inputs]
        self.cupy.traffic = []
        found = self.run(name, inputs)
        expected = interpreter.run(self.module, entry.functions(self.module)[name], inputs)
        for mine, theirs in zip(found, expected, strict=True):
            if tolerance and kind_of(mine.dtype) == "f":
                assert_close(mine, theirs, tolerance)
            else:
                assert_same(mine, theirs, ulps)
        return self.cupy.traffic
