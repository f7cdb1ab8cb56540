"""The `eqsat-run` command."""

import argparse
import sys
from collections.abc import Sequence

from eqsat_opt import pipeline
from eqsat_opt.backend import archives, cuda, entry, interpreter, xla
from eqsat_opt.backend.arrays import Array, type_of
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.frontend.parser import parse
from eqsat_opt.tools.command import Parser, read_input, run_command, write_output

_RUNNERS = {"cpu": interpreter.run, "xla": xla.run}
_KERNEL_DEVICES = ("cuda", "cuda-sim")


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse(argv)
    return run_command(lambda: _run(options))


def _run(options: argparse.Namespace) -> None:
    module = parse(read_input(options.input))
    function = entry.main_function(module, options.function)
    given = (
        archives.read_arrays(options.inputs, entry.input_types(module, function)) if options.inputs else []
    )
    inputs = entry.complete_inputs(module, function, given)
    if options.rules or options.device in _KERNEL_DEVICES:
        name = next(name for name, op in entry.functions(module).items() if op is function)
        variables = entry.input_globals(module, function)
        # A private function could be dropped once its callers have inlined it.
        function.attributes = {**function.attributes, "sym_visibility": ""}
        for warning in pipeline.optimize_module(module, options.rules).warnings:
            print(warning, file=sys.stderr)
        function = entry.main_function(module, name)
        inputs = entry.carried_over(inputs, variables, module, function)
    if options.device in _KERNEL_DEVICES:
        from eqsat_opt.egraph.kernel_rules import KernelRules

        with Supervisor() as supervisor:
            results = cuda.run(
                module, function, inputs, options.device, KernelRules(supervisor, options.rules)
            )
    else:
        results = _RUNNERS[options.device](module, function, inputs)
    write_output(options.output, archives.packed(results) if options.output else _listing(results).encode())


def _listing(results: Sequence[Array]) -> str:
    return "".join(f"arr_{position}: {type_of(x)}\n{x!s}\n" for position, x in enumerate(results))


def _parser() -> Parser:
    parser = Parser(
        "eqsat-run",
        "Runs one function of an MLIR file, after the rules that are named. "
        "With none, cpu and xla run it as written, and the other devices use the packaged rules.",
    )
    add = parser.add_argument
    add("--function", metavar="NAME", help="default: main, or else the only public function")
    add("--inputs", metavar="IN.npz", help="arr_0, arr_1, ...: the arguments, then any inline.never globals")
    add("-o", dest="output", metavar="OUT.npz", help="write the results here instead of printing a summary")
    add("--device", choices=sorted([*_RUNNERS, *_KERNEL_DEVICES]), default="cpu", help="default: %(default)s")
    return parser
