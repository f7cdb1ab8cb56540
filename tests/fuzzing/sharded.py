"""Partitions random programs, runs them on 8 of XLA's CPU devices, and prints each that goes wrong.

python -m tests.fuzzing.sharded --programs=1000
"""

import argparse
import os
import random
import re
import sys
from collections import Counter

import jax
import numpy as np

from benchmarks import sharded_hlo
from eqsat_opt import Error
from eqsat_opt.backend import entry, interpreter, xla
from eqsat_opt.ir.location import Source
from eqsat_opt.ir.types import Type
from tests.frontend.oracles import MARKER, as_jaxlib_prints, read
from tests.fuzzing.drafts import Draft
from tests.fuzzing.families import ON_A_MESH
from tests.fuzzing.on_xla import NOT_RUN, XLA_FLAGS, agree
from tests.sharding import devices
from tests.sharding.programs import outcomes_of

_BATCH = 20
_AXES = "abc"
# Its flops are so dear that even the smallest tensors are worth splitting.
_MACHINE = Source("eager.toml", "flops = 1\nbandwidth = 10\nlatency = 1e-3\n")


def _sharding(type, rng):
    """Of a tensor, in even parts."""
    dims, left = [[] for _ in type.shape], list(type.shape)
    for axis in rng.sample(_AXES, rng.randint(1, 3)):
        if even := [dim for dim, extent in enumerate(left) if extent and extent % 2 == 0]:
            dim = rng.choice(even)
            dims[dim].append(f'"{axis}"')
            left[dim] //= 2
    return f"#sdy.sharding<@mesh, [{', '.join('{' + ', '.join(axes) + '}' for axes in dims)}]>"


def _program(name):
    """Its text on one device, and on the mesh."""
    rng = random.Random(f"shardings of {name}")
    draft = Draft(name, rng.choice(ON_A_MESH))
    draft.sizes = rng.choice([[2, 4], [4], [2, 3, 4], [1, 2, 4, 6], [4, 8]])
    text = draft.program().replace(f"@{name}(", "@main(")

    def annotated(type):
        return f"{type[0]} {{sdy.sharding = {_sharding(Type.parse(type[0]), rng)}}}"

    def header(line):
        return re.sub(r"tensor<(?:\d+x)*(?:\w+|complex<\w+>)>", annotated, line[0])

    mesh = ", ".join(f'"{axis}"=2' for axis in _AXES)
    return text, f"sdy.mesh @mesh = <[{mesh}]>\n" + re.sub(r"func\.func @main.*", header, text)


def _verdict(plain, outcome):
    """Only where XLA and the interpreter agree on one device."""
    if outcome.error:
        return "refused: " + re.sub(r"^\S+ error: |\d+", "", outcome.error.partition("\n")[0])
    module = read(plain)
    main = entry.main_function(module)
    inputs = devices.inputs_for(main)
    try:
        expected = interpreter.run(module, main, inputs)
        if not _all_agree(expected, xla.run(module, main, inputs)):
            return "in doubt on one device"
    except Error:
        return "not run on one device"
    try:
        found = sharded_hlo.run(sharded_hlo.compiled(outcome.text), inputs)
    except jax.errors.JaxRuntimeError:
        return "refused by XLA"
    except AssertionError:
        return "wrong"
    return "right" if _all_agree(expected, found) else "wrong"


def _all_agree(expected, found):
    return all(np.all(agree(*pair)) for pair in zip(expected, found, strict=True))


def batch(seed, size=_BATCH):
    """The verdict on each of some programs, with its text. The process must have 8 devices."""
    programs = [_program(f"s{seed}n{number}") for number in range(size)]
    plain = {
        given: text
        for text, given in programs
        if as_jaxlib_prints(given) and not any(word in text for word in NOT_RUN)
    }
    outcomes = outcomes_of({given: given for given in plain}, None, partition=True, machine=_MACHINE)
    return [(_verdict(plain[given], outcome), given) for given, outcome in outcomes.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help=f"of the first batch of {_BATCH}")
    arguments, verdicts = parser.parse_args(), Counter()
    os.environ["XLA_FLAGS"] = XLA_FLAGS
    devices.start()
    jax.config.update("jax_enable_x64", True)
    for seed in range(arguments.seed, arguments.seed - (-arguments.programs // _BATCH)):
        for verdict, text in batch(seed):
            verdicts[verdict] += 1
            if verdict == "wrong":
                print(f"{MARKER}// --seed={seed}\n{text}", flush=True)
        print(f"--seed={seed}: {dict(verdicts)}", file=sys.stderr)
    return bool(verdicts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
