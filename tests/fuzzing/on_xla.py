"""Runs results on XLA, in a process of its own, because XLA aborts on some valid programs."""

import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

import numpy as np

from eqsat_opt import Error
from eqsat_opt.backend import entry, interpreter, xla
from eqsat_opt.backend.arrays import dtype_of, float_info, kind_of
from eqsat_opt.backend.samples import Draw, sample
from tests.frontend.oracles import read

# XLA's own simplifier would hide or add changes, and optimized machine code takes long to make.
_FLAGS = (
    "--xla_disable_hlo_passes=algsimp --xla_backend_optimization_level=0 --xla_allow_excess_precision=false"
)
# These are random, need a mesh, or are unknown to XLA, which also fails on some imag of real numbers.
_NOT_RUN = ("rng", "acme.", "replica_", "collective_", "partition_id", "custom_call", "hlo.imag")
DOUBT = "differs from the interpreter on the input too"
FAULTS = ("differs", "refuses only the result")


class Xla:
    pool = None

    def verdicts(self, text, result):
        """For each public function. The input is compiled only if the result departs from the interpreter."""
        for name, function in entry.functions(read(text)).items():
            if function.attributes["sym_visibility"] != "private":
                yield name, self._verdict(text, result, name)

    def _verdict(self, *arguments):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("spawn"), _set_flags)
        try:
            return self.pool.submit(_verdict, *arguments).result()
        except BrokenProcessPool:
            self.pool = None
            return "aborts"


def _set_flags():
    os.environ["XLA_FLAGS"], os.environ["TF_CPP_MIN_LOG_LEVEL"] = _FLAGS, "3"


def _verdict(text, result, name):
    before, after = read(text), read(result)
    old, new = (entry.functions(module)[name] for module in (before, after))
    ops = list(entry.reached_ops(before, old))
    types = entry.input_types(before, old)
    if any(word in op.name for op in ops for word in _NOT_RUN) or not all(
        type.is_static for type in (*types, *(value.type for op in ops for value in op.results))
    ):
        return "not tried"
    generator = np.random.default_rng(0)
    trials = [
        [sample(draw, type.shape, dtype_of(type), generator) for type in types]
        for draw in (Draw.NORMAL, Draw.TAME)
    ]
    expected = _results(lambda: lambda inputs: interpreter.run(before, old, inputs), trials)
    found = _results(lambda: xla.compiled(after, new), trials)
    if (
        expected is not None
        and found is not None
        and all(_agree(*pair).all() for pair in zip(expected, found, strict=True))
    ):
        return "agrees"
    given = _results(lambda: xla.compiled(before, old), trials)
    if given is None or expected is None:
        return "cannot run the input"
    if found is None:
        return "refuses only the result"
    if all((_agree(b, c) | ~_agree(a, b)).all() for a, b, c in zip(expected, given, found, strict=True)):
        return DOUBT
    return "differs"


def _results(compile, trials):
    try:
        execute = compile()
        return [array for inputs in trials for array in execute(inputs)]
    except Error:
        return None


def _agree(old, new):
    if kind_of(old.dtype) not in "fc":
        return old == new
    tolerance = min(float(float_info(old.dtype).eps) ** 0.5, 0.1)
    old, new = (x.astype(complex if x.dtype.kind == "c" else float) for x in (old, new))
    with np.errstate(all="ignore"):
        scale = np.max(np.abs(old), where=np.isfinite(old), initial=1.0)
        return np.isclose(new, old, rtol=0, atol=tolerance * scale) | ~(np.isfinite(old) | np.isfinite(new))
