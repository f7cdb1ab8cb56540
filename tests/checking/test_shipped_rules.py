"""No shipped rule is refuted, and docs/checking.md lists each rewrite that is left out."""

import re
from functools import cache
from pathlib import Path

import pytest

from benchmarks import mutants
from eqsat_opt.checking import subjects_by_file
from eqsat_opt.checking.checker import Checker
from eqsat_opt.checking.rulebook import Rulebook
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.supervisor import Supervisor
from tests.meaning import RULES

PATHS = [*sorted(RULES.glob("*.egg")), *sorted(RULES.glob("optional/*.egg"))]
PAGE = (Path(__file__).parents[2] / "docs" / "checking.md").read_text("utf-8")
TABLE = PAGE.partition("| rewrites left out |")[2].partition("\n\n")[0]
LISTED = {
    name for cell in re.findall(r"^\|(.*?)\|", TABLE, re.MULTILINE) for name in re.findall("`(.*?)`", cell)
}
SAMPLES = 4


@cache
def shipped():
    book = Rulebook(load_program(PATHS, fast_math=True))
    return book, dict(zip(PATHS, subjects_by_file(book, PATHS), strict=True))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_no_rule_is_false(path):
    book, subjects = shipped()
    # Helpers take part through the rewrites that they serve.
    rewrites = [clause for clause in subjects[path] if book.is_rewrite(clause) and clause.name not in LISTED]
    with Supervisor() as supervisor:
        # So few samples may miss a guard by chance, so those rules get more.
        for samples in (SAMPLES, 10 * SAMPLES):
            verdicts = Checker(supervisor, book, samples).verdicts(rewrites) if rewrites else []
            refuted = [str(verdict) for verdict in verdicts if verdict.status == "refuted"]
            assert not refuted, "\n".join(refuted)
            unchecked = {verdict.name: str(verdict) for verdict in verdicts if verdict.status == "unchecked"}
            rewrites = [clause for clause in rewrites if clause.name in unchecked]
    assert not unchecked, "\n".join(["list these in docs/checking.md:", *unchecked.values()])


def test_nine_in_ten_rewrites_are_checked():
    book, subjects = shipped()
    rewrites = [clause.name for clauses in subjects.values() for clause in clauses if book.is_rewrite(clause)]
    assert LISTED.issubset(rewrites)
    assert len(LISTED) <= len(rewrites) / 10


def test_a_shipped_rule_is_refuted_once_it_is_broken():
    book, _ = shipped()
    (clause,) = (clause for clause in book.clauses if clause.name == "negate-difference")
    broken = mutants.mutants(book, clause)
    with Supervisor() as supervisor:
        for edit in ("drop (algebraic w)", "swap y and x in Binary"):
            mutant = broken[f"negate-difference: {edit}"]
            assert mutants.outcome(supervisor, book, clause, mutant, SAMPLES) == "refuted"
