"""The cache changes how soon a run starts, and nothing else."""

from pathlib import Path

import pytest

import eqsat_opt
from eqsat_opt import cache
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.supervisor import Supervisor
from tests.meaning import assert_same_meaning, op_counts

EXAMPLES = Path(__file__).parents[1] / "examples"
DEMO = (EXAMPLES / "demo.mlir").read_text()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, with nothing kept in memory, as if each run were a new process."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_in_memory", type("Forgetful", (dict,), {"__setitem__": lambda *_: None})())
    return tmp_path / "cache" / "eqsat-opt"


def test_stored_rules_give_the_same_result(folder):
    first = eqsat_opt.optimize(DEMO)
    assert len(list(folder.glob("*.pickle"))) == 1
    second = eqsat_opt.optimize(DEMO)
    assert (second.text, second.statistics.matches) == (first.text, first.statistics.matches)
    assert_same_meaning(DEMO, second.text)


def test_an_edited_rule_file_is_read_again(folder, rule_file):
    text = (EXAMPLES / "flip.mlir").read_text()
    declaration = "(constructor acme.flip (Value i64) Value)"
    before = op_counts(eqsat_opt.optimize(text, rule_file(declaration)).text)
    after = eqsat_opt.optimize(text, rule_file(f"{declaration} (rewrite (acme.flip (acme.flip x a) a) x)"))
    assert op_counts(after.text)["acme.flip"] == before["acme.flip"] - 2


def test_a_damaged_entry_is_replaced(folder):
    assert cache.cached(["a"], [], lambda: 1) == 1
    assert cache.cached(["a"], [], lambda: 2) == 1
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-2])
    assert cache.cached(["a"], [], lambda: 3) == 3
    assert cache.cached(["a"], [], lambda: 4) == 3


def test_a_folder_that_cannot_be_made_is_no_error(folder):
    folder.parent.write_text("a file")
    assert [cache.cached(["a"], [], lambda value=value: value) for value in (1, 2)] == [1, 2]


def test_the_folder_stays_small(folder):
    for number in range(100):
        cache.cached([str(number)], [], dict)
    assert len(list(folder.iterdir())) == 64


@pytest.mark.parametrize("name", ["demo.mlir", "kernel.mlir"])
def test_the_rules_compiled_before_parsing_are_the_ones_that_run(name, monkeypatch):
    sent = []
    for method in ("prepare", "begin"):
        original = getattr(Supervisor, method)
        monkeypatch.setattr(Supervisor, method, lambda *args, f=original: (sent.append(args[1]), f(*args)))
    eqsat_opt.optimize((EXAMPLES / name).read_text())
    assert len(sent) >= 2
    assert len(set(sent)) == 1


def test_beginning_again_forgets_the_facts():
    script = load_program([]).text
    with Supervisor() as supervisor:
        for number in range(3):
            supervisor.begin(script, "rules")
            assert supervisor.run(f"(Val {number})").sizes["Val"] == 1
