"""Sets the worker to compile the rules, while the caller imports the pipeline and parses the input.

It imports little, since nothing runs in parallel until it is done.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.program import PROGRAM_NAME, Program
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.ir.location import Source
from eqsat_opt.settings import VIEWS, Settings


class HeadStart(NamedTuple):
    supervisor: Supervisor
    program: Program | None = None
    """None if the rules depend on an earlier step, or will be changed."""
    seconds: float = 0.0


@contextmanager
def head_start(source: Source, settings: Settings) -> Iterator[HeadStart]:
    with Supervisor() as supervisor:
        is_traced = settings.explain or settings.emit in VIEWS
        if is_traced or settings.legalize_to or settings.hlo_test_infer or settings.only_rules is not None:
            yield HeadStart(supervisor)
            return
        started = time.monotonic()
        # A model is searched for hundreds of names, and has few distinct words.
        words = " ".join(set(source.text.split()))
        program = load_program(settings.rules, settings.fast_math, words)
        if not program.has_users_facts:
            program = program.expecting(words)
            supervisor.prepare(program.script_for("").text, PROGRAM_NAME)
        yield HeadStart(supervisor, program, time.monotonic() - started)
