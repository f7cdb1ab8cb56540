"""MLIR text in, MLIR text or kernels out."""

import gc
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Literal, NamedTuple

from eqsat_opt.backend import cuda
from eqsat_opt.backend.folding import evaluate_literals
from eqsat_opt.backend.printer import print_module
from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.extractors import EXTRACTS, Extract, Extractor
from eqsat_opt.egraph.gym import GymExtractor
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.pricing import CostModel
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.egraph.rules.program import load_program
from eqsat_opt.egraph.rules.strategy_rules import has_sharding_rules
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.frontend.parser import parse, split_cases
from eqsat_opt.ir.affine import AffineExpr
from eqsat_opt.ir.location import Error, Source, diagnostic
from eqsat_opt.ir.operations import Module
from eqsat_opt.sharding.settings import ShardingSettings
from eqsat_opt.statistics import Statistics, timed

type Emit = Literal["mlir", "cuda", "ptx", "cupy", "egglog", "html", "extraction-gym"]
type Target = Literal["stablehlo"]

TARGETS = ("stablehlo",)
_VIEWS = ("egglog", "html", "extraction-gym")
EMITS = ("mlir", "cuda", "ptx", "cupy", *_VIEWS)
_CASE_SEPARATOR = "\n// -----\n"

_log = logging.getLogger(__name__)


class Result(NamedTuple):
    text: str
    statistics: Statistics


@dataclass(frozen=True)
class Settings:
    rules: RulePaths | None = None
    emit: Emit = "mlir"
    limits: Limits = field(default_factory=Limits)
    split_input_file: bool = False
    print_generic: bool = False
    hlo_test_infer: bool = False
    """Whether to run only core, and answer the ops of `hlo_test_infer` instead of optimizing."""
    fast_math: bool = False
    validate: bool = False
    sharding: ShardingSettings = field(default_factory=ShardingSettings)
    reports_formulas: bool = True
    cost_model: CostModel | None = None
    extractor: GymExtractor | None = None
    """For ordinary blocks, in place of the one that `sharding.extract` names."""
    explain: bool = False
    only_rules: Collection[str] | None = None
    legalize_to: Target | None = None


def optimize(
    text: str,
    rules: RulePaths | str | PathLike[str] | None = None,
    *,
    emit: Emit = "mlir",
    fast_math: bool = False,
    validate: bool = False,
    explain: bool = False,
    only_rules: Collection[str] | None = None,
    legalize_to: Target | None = None,
    sharding_propagation: bool = False,
    partition: bool = False,
    machine: str | PathLike[str] | None = None,
    extract: Extract | GymExtractor = "auto",
    cost: CostModel | None = None,
    iterations: int = Limits.iterations,
    node_limit: int = Limits.node_limit,
    time_limit: float = Limits.time_limit,
    memory_limit: float = Limits.memory_limit,
    split_input_file: bool = False,
    print_generic: bool = False,
    filename: str = "<input>",
) -> Result:
    """Optimizes MLIR `text`, and returns the result with the statistics of the run.

    `rules` lists rule files; None stands for the packaged ones. `time_limit` is in seconds and `memory_limit`
    in gigabytes. Reaching a limit is no error: see `statistics.stop_reason`. Bad input raises `Error`, which
    calls the text `filename`. So does a result that differs from the input when `validate` runs both.
    """
    if emit not in EMITS:
        raise ValueError(f"emit must be one of {', '.join(EMITS)}, not {emit!r}")
    if legalize_to not in (None, *TARGETS):
        raise ValueError(f"legalize_to must be one of {', '.join(TARGETS)}, not {legalize_to!r}")
    if extract not in EXTRACTS and not callable(extract):
        raise ValueError(f"extract must be one of {', '.join(EXTRACTS)}, not {extract!r}")
    hardware = None if machine is None else Source.read(machine)
    sharding = ShardingSettings(
        sharding_propagation, partition, hardware, "auto" if callable(extract) else extract
    )
    paths = [rules] if isinstance(rules, str | PathLike) else rules
    limits = Limits(iterations, node_limit, time_limit, memory_limit)
    result, errors = process(
        Source.of(filename, text).abridged(),
        Settings(
            paths,
            emit,
            limits,
            split_input_file,
            print_generic,
            fast_math=fast_math,
            validate=validate,
            sharding=sharding,
            cost_model=cost,
            explain=explain,
            only_rules=[only_rules] if isinstance(only_rules, str) else only_rules,
            legalize_to=legalize_to,
            extractor=extract if callable(extract) else None,
        ),
    )
    if errors:
        raise errors[0]
    return result


def process(source: Source, settings: Settings) -> tuple[Result, list[Error]]:
    """The result of the cases that are valid, and the error of each of the others."""
    if not settings.explain and settings.emit not in _VIEWS:
        return _process(source, settings)
    from eqsat_opt.inspection.explanation import explain
    from eqsat_opt.inspection.views import view

    trace, plain = Trace(), replace(settings, emit="mlir") if settings.emit in _VIEWS else settings
    (text, statistics), errors = _process(source, plain, trace)

    def rerun(rules: Collection[str], limits: Limits, recording: Trace | None) -> str:
        again = replace(plain, only_rules=rules, limits=limits, validate=plain.validate and bool(errors))
        return _process(source, again, recording)[0].text

    with _without_collection():
        if settings.explain and trace.program and (settings.split_input_file or not errors):
            with timed(statistics, "explain"):
                statistics.explanation = explain(trace, text, statistics, settings.limits, rerun)
        if settings.emit in _VIEWS:
            text = view(settings.emit, source, text, trace, statistics)
    return Result(text, statistics), errors


def _process(source: Source, settings: Settings, trace: Trace | None = None) -> tuple[Result, list[Error]]:
    statistics = Statistics()
    with Supervisor() as supervisor, _without_collection():
        with timed(statistics, "rules"):
            if settings.hlo_test_infer:
                program = load_program([])
            elif not settings.legalize_to:
                program = load_program(settings.rules, settings.fast_math, source.text)
        _log.debug("reading %s", source.name)
        with timed(statistics, "parse"):
            cases = [
                _parsed(case) for case in (split_cases(source) if settings.split_input_file else [source])
            ]
        modules = [case for case in cases if isinstance(case, Module)]
        invalid: dict[Module, Error] = {}
        if settings.legalize_to:
            from eqsat_opt.legalization.legalizer import legalize

            with timed(statistics, "legalize"):
                invalid = legalize(modules, settings.legalize_to, settings.rules, settings.limits, statistics)
            modules = [module for module in modules if module not in invalid]
            names = " ".join({op.name for module in modules for op in module.body.walk()})
            with timed(statistics, "rules"):
                program = load_program(settings.rules, settings.fast_math, f"{source.text} {names}")
        if settings.hlo_test_infer:
            from eqsat_opt.egraph.hlo_test_infer import answer_probes

            invalid = answer_probes(supervisor, program, modules)
        elif modules:
            engine = Engine(
                supervisor, program, settings.limits, statistics, evaluate_literals, settings.reports_formulas
            )
            engine.cost_model = settings.cost_model
            engine.extractor = Extractor(settings.extractor or settings.sharding.extract)
            engine.only_rules, engine.trace = settings.only_rules, trace
            sharding = settings.sharding
            is_sharded = sharding.machine or sharding.is_demanded or has_sharding_rules(program.vocabulary)
            if is_sharded and settings.emit == "mlir" and not (trace and trace.adapt):
                engine.saturated = Saturated()
            invalid |= engine.optimize(modules)
            if "listed-cost" in program.vocabulary.functions:
                from eqsat_opt.devices import choose_devices

                invalid |= choose_devices(modules, program, settings.limits, statistics.warnings)
            if engine.saturated:
                valid = [module for module in modules if module not in invalid]
                invalid |= _sharded(valid, engine, settings)
    if settings.validate:
        with timed(statistics, "validate"):
            invalid |= _validated(
                [module for module in modules if module not in invalid], settings, statistics
            )
    outcomes = [invalid.get(case, case) if isinstance(case, Module) else case for case in cases]
    _log.debug("writing the result")
    with timed(statistics, "emit"):
        texts = ["" if isinstance(each, Error) else _emitted(each, settings, statistics) for each in outcomes]
    separator = _CASE_SEPARATOR.replace("//", "#") if settings.emit == "cupy" else _CASE_SEPARATOR
    return Result(separator.join(texts), statistics), [item for item in outcomes if isinstance(item, Error)]


def optimize_module(module: Module, rules: RulePaths | None = None) -> Statistics:
    """Changes `module` in place."""
    with Supervisor() as supervisor:
        engine = Engine(
            supervisor, load_program(rules, input_text=module.source.text), evaluate=evaluate_literals
        )
        for error in engine.optimize([module]).values():
            raise error
    return engine.statistics


def simplify_expressions(exprs: Sequence[AffineExpr], rules: RulePaths | None = None) -> list[AffineExpr]:
    with Supervisor() as supervisor:
        return Engine(supervisor, load_program(rules)).simplify(exprs)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A run makes millions of objects and little garbage, so Python's collector would only slow it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _parsed(source: Source) -> Module | Error:
    try:
        return parse(source)
    except Error as error:
        return error


def _sharded(modules: Sequence[Module], engine: Engine, settings: Settings) -> dict[Module, Error]:
    """Plans the functions that are annotated with shardings."""
    from eqsat_opt.sharding.planner import Planner

    _log.debug("planning the shardings")
    planner = Planner(engine, settings.sharding, settings.print_generic)
    errors = {}
    for module in modules:
        try:
            planner.shard(module)
        except Error as error:
            errors[module] = error
    return errors


def _validated(modules: Sequence[Module], settings: Settings, statistics: Statistics) -> dict[Module, Error]:
    """Runs each input beside its result, as read back from the printed text."""
    from eqsat_opt.backend.validation import compare

    _log.debug("running the input and the result")
    errors = {}
    for module in modules:
        source = module.source
        is_tolerant = settings.fast_math or settings.legalize_to is not None
        report = compare(parse(source), parse(Source("<result>", print_module(module))), is_tolerant)
        where = f"{source.name}:{source.first_line}:1"
        statistics.warnings += [
            diagnostic("warning", f"could not validate {line}", where) for line in report.skipped
        ]
        if report.differences:
            errors[module] = Error(
                "\n  ".join(["the result differs from the input", *report.differences]), where
            )
    return errors


def _emitted(module: Module, settings: Settings, statistics: Statistics) -> str:
    if settings.emit == "mlir":
        return print_module(module, generic=settings.print_generic)
    assert settings.emit in ("cuda", "ptx", "cupy")
    from eqsat_opt.egraph.kernel_rules import KernelRules

    with Supervisor() as supervisor:
        return cuda.emit(
            module, settings.emit, KernelRules(supervisor, settings.rules, settings.limits, statistics)
        )
