"""Says whether the rules of a file are true."""

from collections.abc import Iterator, Sequence

from eqsat_opt.checking.checker import Checker
from eqsat_opt.checking.rulebook import Clause, Rulebook
from eqsat_opt.checking.verdicts import Verdict
from eqsat_opt.egraph.rules.files import RulePaths, commands_of, read_sources
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.program import PROGRAM_NAME, Script
from eqsat_opt.egraph.rules.sexpr import Group
from eqsat_opt.egraph.supervisor import EgglogError, Supervisor

_PROGRAMS, _FEWEST_EACH, _MOST_EACH = 1000, 24, 300


def check(paths: RulePaths, samples: int | None = None) -> Iterator[Verdict]:
    """A verdict for each rule of the files. Raises Error if they do not load.

    `samples` is the number of programs for each rule. By default, a file of fewer rules gets more.
    """
    with Supervisor() as supervisor:
        book = Rulebook(load_program(paths, fast_math=True))
        compile_rules(
            supervisor,
            book,
            [item.command for item in book.clauses if not item.is_core and not book.is_packaged(item)],
        )
        for subjects in subjects_by_file(book, paths):
            count = sum(map(book.is_rewrite, subjects))
            effort = samples or min(max(_PROGRAMS // max(count, 1), _FEWEST_EACH), _MOST_EACH)
            yield from Checker(supervisor, book, effort).verdicts(subjects)


def compile_rules(supervisor: Supervisor, book: Rulebook, commands: Sequence[Group]) -> None:
    """Lets egglog check their types, as it would before an optimization."""
    script = Script([*book.declarations_for(commands), *commands])
    supervisor.reset()
    try:
        supervisor.run(script.text, PROGRAM_NAME)
    except EgglogError as error:
        raise script.error_from(str(error)) from None


def subjects_by_file(book: Rulebook, paths: RulePaths) -> Iterator[list[Clause]]:
    """The rules of each file. A packaged one answers for what it includes too."""
    clauses = [clause for clause in book.clauses if clause.name in book.program.rules and not clause.is_core]
    for source in read_sources(paths):
        commands = commands_of([source])
        is_packaged = all(command.is_packaged for command in commands)
        texts = (
            {command.sexpr.location.source.text for command in commands if command.sexpr.location}
            if is_packaged
            else {source.text}
        )
        subjects = [clause for clause in clauses if book.location_of(clause).source.text in texts]
        clauses = [clause for clause in clauses if clause not in subjects]
        yield subjects
