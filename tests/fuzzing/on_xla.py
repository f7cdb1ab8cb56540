"""Runs inputs and results on XLA, in a process of its own, because XLA aborts on some valid programs."""

import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from multiprocessing.util import Finalize

import numpy as np

from eqsat_opt import Error
from eqsat_opt.backend import entry, interpreter, xla
from eqsat_opt.backend.arrays import dtype_of, float_info, has_dtype, kind_of
from eqsat_opt.backend.samples import Draw, sample
from eqsat_opt.ir.types import DYNAMIC
from tests.frontend.oracles import read
from tests.fuzzing.drafts import DYNAMIC_EXTENT

# XLA's own simplifier would hide or add changes, and optimized machine code takes long to make.
XLA_FLAGS = (
    "--xla_disable_hlo_passes=algsimp --xla_backend_optimization_level=0 --xla_allow_excess_precision=false"
)
# These are random, need a mesh, or are unknown to XLA, which also fails on some imag of real numbers.
NOT_RUN = ("cf.", "rng", "acme.", "replica_", "collective_", "partition_id", "custom_call", "hlo.imag")
DOUBT = "differs from the interpreter on the input"
FAULTS = ("differs", "refuses only the result")


class Xla:
    pool = None

    def verdicts(self, text, result, is_exact):
        """For each public function."""
        for name, function in entry.functions(read(text)).items():
            if function.attributes["sym_visibility"] != "private":
                verdict = self._verdict(text, result, name, is_exact)
                if verdict == "aborts" and is_exact and self._verdict(text, text, name, True) != verdict:
                    verdict = "refuses only the result"
                yield name, verdict

    def _verdict(self, *arguments):
        if self.pool is None:
            self.pool = ProcessPoolExecutor(1, get_context("spawn"), _set_flags)
            # A job's process waits for its children when it ends, so the pool must go first.
            Finalize(self, self.pool.shutdown, exitpriority=100)
        try:
            return self.pool.submit(_verdict, *arguments).result()
        except BrokenProcessPool:
            self.pool = None
            return "aborts"


def _set_flags():
    os.environ["XLA_FLAGS"], os.environ["TF_CPP_MIN_LOG_LEVEL"] = XLA_FLAGS, "3"


def _verdict(text, result, name, is_exact):
    """Under a flag the result may differ from the input, so XLA and the interpreter both run only the result."""
    before, after = read(text if is_exact else result), read(result)
    function = entry.functions(before)[name]
    ops = list(entry.reached_ops(before, function))
    types = entry.input_types(before, function)
    if any(word in op.name for op in ops for word in NOT_RUN) or not all(
        has_dtype(type) and not type.bounds for type in (*types, *(x.type for op in ops for x in op.results))
    ):
        return "not tried"
    generator = np.random.default_rng(0)
    trials = [[_sample(draw, type, generator) for type in types] for draw in (Draw.NORMAL, Draw.TAME)]
    expected = _results(interpreter.run, before, name, trials)
    given = _results(xla.run, before, name, trials)
    if expected is None or (given is None and is_exact):
        return "cannot run the input"
    found = _results(xla.run, after, name, trials) if is_exact else given
    if found is None:
        return "refuses only the result"
    if not all((agree(b, c) | ~agree(a, b)).all() for a, b, c in zip(expected, given, found, strict=True)):
        return "differs"
    return "agrees" if all(agree(*pair).all() for pair in zip(expected, given, strict=True)) else DOUBT


def _sample(draw, type, generator):
    shape = tuple(DYNAMIC_EXTENT if extent == DYNAMIC else extent for extent in type.shape)
    return sample(draw, shape, dtype_of(type), generator)


def _results(run, module, name, trials):
    try:
        return [array for inputs in trials for array in run(module, entry.functions(module)[name], inputs)]
    except Error:
        return None


def agree(old, new):
    if old.shape != new.shape:
        return np.array(False)
    if kind_of(old.dtype) not in "fc":
        return old == new
    tolerance = min(float(float_info(old.dtype).eps) ** 0.5, 0.1)
    old, new = (x.astype(complex if x.dtype.kind == "c" else float) for x in (old, new))
    with np.errstate(all="ignore"):
        scale = np.max(np.abs(old), where=np.isfinite(old), initial=1.0)
        return np.isclose(new, old, rtol=0, atol=tolerance * scale) | ~(np.isfinite(old) | np.isfinite(new))
