"""The `eqsat-opt` command."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

from eqsat_opt.egraph.limits import EXTRACTS, Limits, StopReason
from eqsat_opt.head_start import head_start
from eqsat_opt.ir.location import Source
from eqsat_opt.settings import EMITS, TARGETS, Settings
from eqsat_opt.sharding.settings import ShardingSettings
from eqsat_opt.tools.command import Parser, read_input, run_command, write_output


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse(argv)
    try:
        limits = Limits(options.iterations, options.node_limit, options.time_limit, options.memory_limit)
    except ValueError as error:
        parser.error(f"--{str(error).replace('_', '-')}")
    settings = Settings(
        options.rules,
        options.emit,
        limits,
        options.split_input_file,
        options.mlir_print_op_generic,
        options.hlo_test_infer,
        options.fast_math,
        options.validate,
        reports_formulas=bool(options.stats or options.stats_json),
        explain=options.explain,
        only_rules=options.only_rules,
        legalize_to=options.legalize_to,
    )
    if options.hlo_test_infer and (options.rules or options.legalize_to or options.emit != "mlir"):
        parser.error("--hlo-test-infer runs the core rules alone, and writes MLIR")
    return run_command(lambda: _optimize(options, settings))


def _optimize(options: argparse.Namespace, settings: Settings) -> int:
    source = read_input(options.input)
    machine = None if options.machine is None else Source.read(options.machine)
    sharding = ShardingSettings(options.sharding_propagation, options.partition, machine, options.extract)
    settings = replace(settings, sharding=sharding)
    with head_start(source, settings) as start:
        from eqsat_opt.pipeline import process
        from eqsat_opt.tools.progress import showing_progress

        with showing_progress():
            (text, statistics), errors = process(source, settings, start)
    if options.verify_diagnostics:
        from eqsat_opt.frontend.expectations import unverified

        errors = unverified(source, errors)
    for message in (*statistics.warnings, *errors):
        print(message, file=sys.stderr)
    if statistics.stop_reason not in ("", StopReason.SATURATED):
        print(
            f"note: stopped early ({statistics.stop_reason}); this is the best result so far", file=sys.stderr
        )
    if errors and (options.output or not settings.split_input_file):
        return 1
    if statistics.explanation:
        print(statistics.explanation, file=sys.stderr)
    if options.stats:
        print(statistics, file=sys.stderr)
    if options.stats_json:
        write_output(options.stats_json, statistics.to_json().encode(errors="surrogateescape"))
    write_output(options.output, text.encode(errors="surrogateescape"))
    return 1 if errors else 0


def _rule_names(text: str) -> list[str]:
    from eqsat_opt.egraph.rules.selection import split_names

    return split_names(text)


def _parser() -> Parser:
    parser = Parser(
        "eqsat-opt", "Optimizes MLIR with egglog rules. With no rule file it uses the packaged ones."
    )
    add = parser.add_argument
    add("-o", dest="output", metavar="FILE", help="write here instead of to standard output, only on success")
    add("--emit", choices=EMITS, default="mlir", help="what to write (default: %(default)s)")
    add("--fast-math", action="store_true", help="also run the rules that may change how floats round")
    add(
        "--extract",
        choices=EXTRACTS,
        default="auto",
        help="how to choose among equal programs (default: auto)",
    )
    add("--legalize-to", choices=TARGETS, help="convert the ops of tf, tfl, chlo and mhlo to this dialect")
    add("--validate", action="store_true", help="run the input and the result, and fail where they differ")
    add("--explain", action="store_true", help="say on standard error which rules led to each change")
    add(
        "--only-rules",
        type=_rule_names,
        metavar="NAME,...",
        help="of the rules that are loaded, run only these",
    )
    add("--stats", action="store_true", help="report times, sizes, matches and costs on standard error")
    add("--stats-json", metavar="FILE", help="write the same report as JSON")

    add = parser.add_argument_group(
        "meshes", "An sdy program with annotations is planned without a flag."
    ).add_argument
    add(
        "--sharding-propagation",
        action="store_true",
        help="complete the annotations of mesh and shard programs",
    )
    add("--partition", action="store_true", help="write the program of one device, with its collectives")
    add(
        "--machine",
        metavar="FILE.toml",
        help="a device's flops and memory, and the links along each mesh axis",
    )

    add = parser.add_argument_group("limits", "At a limit, the best result so far is written.").add_argument
    add("--iterations", type=int, default=Limits.iterations, metavar="N", help="default: %(default)s")
    add("--node-limit", type=int, default=Limits.node_limit, metavar="N", help="default: %(default)s")
    add("--time-limit", type=float, default=Limits.time_limit, metavar="SECONDS", help="default: %(default)g")
    add("--memory-limit", type=float, default=Limits.memory_limit, metavar="GB", help="default: %(default)g")

    add = parser.add_argument_group("as in mlir-opt").add_argument
    add("--split-input-file", action="store_true", help="treat the parts between // ----- lines as files")
    add(
        "--mlir-print-op-generic",
        action="store_true",
        help="print the ops that are modelled in the generic form",
    )
    add("--allow-unregistered-dialect", action="store_true", help="accepted, and always on")
    add("--verify-diagnostics", action="store_true", help="succeed only with the errors that comments expect")

    add = parser.add_argument_group("as in stablehlo-opt").add_argument
    add("--hlo-test-infer", action="store_true", help="infer types and shapes instead of optimizing")
    return parser
