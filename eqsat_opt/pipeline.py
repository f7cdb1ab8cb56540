"""MLIR text in, MLIR text or kernels out. A step that few runs need is imported where it is taken."""

import gc
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

from eqsat_opt.backend.folding import evaluate_literals
from eqsat_opt.backend.printer import print_module
from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.extractors import Extractor
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.egraph.rules.files import RulePaths
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.program import Program
from eqsat_opt.egraph.rules.strategy_rules import has_sharding_rules
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.trace import Trace
from eqsat_opt.frontend.parser import parse, split_cases
from eqsat_opt.head_start import HeadStart, head_start
from eqsat_opt.ir.location import Error, Source, diagnostic
from eqsat_opt.ir.operations import Module
from eqsat_opt.settings import VIEWS, Settings, Target
from eqsat_opt.statistics import Statistics, timed

_LIKELY_TO_FOLD = 300_000
"""Characters. The rules then run long enough to import the interpreter meanwhile."""

_log = logging.getLogger(__name__)


class Result(NamedTuple):
    text: str
    statistics: Statistics


def process(source: Source, settings: Settings, start: HeadStart | None = None) -> tuple[Result, list[Error]]:
    """The result of the cases that are valid, and the error of each of the others."""
    if start is None:
        with head_start(source, settings) as start:
            return process(source, settings, start)
    if not settings.explain and settings.emit not in VIEWS:
        return _Run(source, settings).outcome(start)
    from eqsat_opt.inspection.explanation import explain
    from eqsat_opt.inspection.views import view

    trace, plain = Trace(), replace(settings, emit="mlir") if settings.emit in VIEWS else settings
    (text, statistics), errors = _Run(source, plain, trace).outcome(start)

    def rerun(rules: Collection[str], limits: Limits, recording: Trace | None) -> str:
        again = replace(plain, only_rules=rules, limits=limits, validate=plain.validate and bool(errors))
        with Supervisor() as supervisor:
            return _Run(source, again, recording).outcome(HeadStart(supervisor))[0].text

    with _without_collection():
        if settings.explain and trace.program and (settings.split_input_file or not errors):
            with timed(statistics, "explain"):
                statistics.explanation = explain(trace, text, statistics, settings.limits, rerun)
        if settings.emit in VIEWS:
            text = view(settings.emit, source, text, trace, statistics)
    return Result(text, statistics), errors


@dataclass
class _Run:
    source: Source
    settings: Settings
    trace: Trace | None = None
    statistics: Statistics = field(default_factory=Statistics)
    cases: list[Module | Error] = field(default_factory=list)
    """A case that a step finds fault with turns into its error."""

    def outcome(self, start: HeadStart) -> tuple[Result, list[Error]]:
        with start.supervisor as supervisor, _without_collection():
            self._parse()
            if self.settings.legalize_to:
                self._legalize(self.settings.legalize_to)
            if self.settings.hlo_test_infer:
                self._infer(supervisor)
            else:
                self._optimize(supervisor, self._rules(start))
        if self.settings.validate:
            self._validate()
        errors = [case for case in self.cases if isinstance(case, Error)]
        return Result(self._emit(), self.statistics), errors

    @property
    def _modules(self) -> list[Module]:
        return [case for case in self.cases if isinstance(case, Module)]

    def _reject(self, errors: dict[Module, Error]) -> None:
        self.cases = [errors.get(case, case) if isinstance(case, Module) else case for case in self.cases]

    def _parse(self) -> None:
        _log.debug("reading %s", self.source.name)
        with timed(self.statistics, "parse"):
            for case in split_cases(self.source) if self.settings.split_input_file else [self.source]:
                try:
                    self.cases.append(parse(case))
                except Error as error:
                    self.cases.append(error)

    def _legalize(self, target: Target) -> None:
        from eqsat_opt.legalization.legalizer import legalize

        _log.debug("legalizing")
        settings = self.settings
        # An explanation or a view speaks only of the rules that optimize.
        statistics = Statistics() if self.trace else self.statistics
        with timed(self.statistics, "legalize"):
            self._reject(legalize(self._modules, target, settings.rules, settings.limits, statistics))

    def _infer(self, supervisor: Supervisor) -> None:
        from eqsat_opt.egraph.hlo_test_infer import answer_probes

        self._reject(answer_probes(supervisor, load_program([]), self._modules))

    def _rules(self, start: HeadStart) -> Program:
        if start.program:
            self.statistics.phases["rules"] = start.seconds
            return start.program
        with timed(self.statistics, "rules"):
            text = self.source.text
            if self.settings.legalize_to:
                text += " ".join({op.name for module in self._modules for op in module.body.walk()})
            return load_program(self.settings.rules, self.settings.fast_math, text)

    def _optimize(self, supervisor: Supervisor, program: Program) -> None:
        if not self._modules:
            return
        settings = self.settings
        engine = Engine(
            supervisor,
            program,
            settings.limits,
            self.statistics,
            evaluate_literals,
            reports_formulas=settings.reports_formulas,
            saturated=Saturated() if self._will_shard(program) else None,
            cost_model=settings.cost_model,
            extractor=Extractor(settings.extractor or settings.sharding.extract),
            only_rules=settings.only_rules,
            trace=self.trace,
        )
        if len(self.source.text) > _LIKELY_TO_FOLD:
            supervisor.meanwhile.append(partial(import_module, "eqsat_opt.backend.interpreter"))
        self._reject(engine.optimize(self._modules))
        if "listed-cost" in program.vocabulary.functions:
            from eqsat_opt.devices import choose_devices

            self._reject(choose_devices(self._modules, program, settings.limits, self.statistics.warnings))
        if engine.saturated:
            self._shard(engine)

    def _will_shard(self, program: Program) -> bool:
        sharding = self.settings.sharding
        is_asked = sharding.machine or sharding.is_demanded or has_sharding_rules(program.vocabulary)
        return bool(is_asked) and self.settings.emit == "mlir" and not (self.trace and self.trace.adapt)

    def _shard(self, engine: Engine) -> None:
        from eqsat_opt.sharding.planner import Planner

        _log.debug("planning the shardings")
        planner = Planner(engine, self.settings.sharding, self.settings.print_generic)
        for module in self._modules:
            try:
                planner.shard(module)
            except Error as error:
                self._reject({module: error})

    def _validate(self) -> None:
        """Runs each input beside its result, as read back from the printed text."""
        from eqsat_opt.backend.validation import compare

        _log.debug("running the input and the result")
        is_tolerant = self.settings.fast_math or self.settings.legalize_to is not None
        for module in self._modules:
            with timed(self.statistics, "validate"):
                result = parse(Source("<result>", print_module(module)))
                report = compare(parse(module.source), result, is_tolerant)
            where = f"{module.source.name}:{module.source.first_line}:1"
            self.statistics.warnings += [
                diagnostic("warning", f"could not validate {line}", where) for line in report.skipped
            ]
            if report.differences:
                message = "\n  ".join(["the result differs from the input", *report.differences])
                self._reject({module: Error(message, where)})

    def _emit(self) -> str:
        _log.debug("writing the result")
        separator = "\n# -----\n" if self.settings.emit == "cupy" else "\n// -----\n"
        with timed(self.statistics, "emit"):
            return separator.join("" if isinstance(case, Error) else self._text(case) for case in self.cases)

    def _text(self, module: Module) -> str:
        settings = self.settings
        if settings.emit == "mlir":
            return print_module(module, generic=settings.print_generic)
        assert settings.emit in ("cuda", "ptx", "cupy")
        from eqsat_opt.backend import cuda
        from eqsat_opt.egraph.kernel_rules import KernelRules

        with Supervisor() as supervisor:
            rules = KernelRules(supervisor, settings.rules, settings.limits, self.statistics)
            return cuda.emit(module, settings.emit, rules)


def optimize_module(module: Module, rules: RulePaths | None = None) -> Statistics:
    """Changes `module` in place."""
    with Supervisor() as supervisor:
        engine = Engine(
            supervisor, load_program(rules, input_text=module.source.text), evaluate=evaluate_literals
        )
        for error in engine.optimize([module]).values():
            raise error
    return engine.statistics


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
