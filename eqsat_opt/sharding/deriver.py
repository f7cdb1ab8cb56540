"""Runs the sharding rules in the e-graph that the other rules have saturated."""

import math
import time

from eqsat_opt.egraph.engine import Engine
from eqsat_opt.egraph.rules.program import ANALYSIS, ANALYSIS_RULESETS, PROGRAM_NAME, Script
from eqsat_opt.egraph.rules.sexpr import Group, split_options, write
from eqsat_opt.egraph.rules.strategy_rules import RULESET
from eqsat_opt.egraph.saturated import Saturated
from eqsat_opt.egraph.supervisor import EgglogError, Overrun
from eqsat_opt.sharding.catalogue import TABLES, Catalogue
from eqsat_opt.sharding.questions import Questions

_LEAST_SECONDS = 30.0
"""There is no plan at all without strategies, so a short time limit does not apply to deriving them."""


class Deriver:
    """Each plan has a mesh of its own, so its facts are taken back before the next."""

    def __init__(self, engine: Engine, saturated: Saturated) -> None:
        self.engine = engine
        self.script = saturated.script
        """What the e-graph has run, without the facts of any plan; None if a limit has left no e-graph."""
        self.added: list[Group] = []
        self.current: Questions | None = None

    def derive(self, questions: Questions, catalogue: Catalogue) -> None:
        """Answers the questions that are new. Raises `Overrun` at a limit."""
        facts = questions.take_facts()
        if questions is not self.current:
            self._run(questions, questions.all_facts, catalogue)
        elif facts:
            self._run(questions, facts, catalogue)
        catalogue.assign(questions.numbers)
        catalogue.foreign = questions.foreign

    def _run(self, questions: Questions, facts: str, catalogue: Catalogue) -> None:
        engine, supervisor = self.engine, self.engine.supervisor
        supervisor.deadline = time.monotonic() + max(engine.limits.time_limit, _LEAST_SECONDS)
        supervisor.memory_bytes = engine.limits.memory_limit * (1 << 30)
        try:
            self._prepare(questions)
            report = supervisor.run(f"{facts} (run-schedule {ANALYSIS} (saturate (run {RULESET})))")
            tables = supervisor.read(TABLES, engine.program.vocabulary.sorts)
        except EgglogError as error:
            raise Script(self.added).error_from(str(error)) from None
        except Overrun:
            self.script, self.current, questions.saturated.script = None, None, None
            raise
        finally:
            supervisor.deadline = supervisor.memory_bytes = math.inf
        catalogue.read(tables, {number: op for op, number in questions.numbers.items()})
        for name in engine.statistics.matches.keys() & report.matches.keys():
            engine.statistics.matches[name] += report.matches[name]

    def _prepare(self, questions: Questions) -> None:
        """Only the packaged rules that can fire are compiled, so more may be needed for these questions."""
        supervisor, is_new = self.engine.supervisor, questions is not self.current
        if self.script is None:
            supervisor.reset()
        elif is_new and self.current:
            supervisor.run("(pop)")
        earlier = self.script.commands if self.script else []
        self.added = [] if is_new else self.added
        known = set(map(write, (*earlier, *self.added)))
        wanted = self.engine.program.script_for(questions.all_facts).commands
        missing = Script([item for item in filter(_serves_sharding, wanted) if write(item) not in known])
        try:
            supervisor.run(missing.text, PROGRAM_NAME)
        except EgglogError as error:
            raise missing.error_from(str(error)) from None
        if is_new:
            self.script, self.current = Script([*earlier, *missing.commands]), questions
            supervisor.run("(push)")
        else:
            self.added += missing.commands


def _serves_sharding(command: Group) -> bool:
    rulesets = (*ANALYSIS_RULESETS, RULESET)
    return command.head != "rule" or split_options(command)[1].get(":ruleset") in rulesets
