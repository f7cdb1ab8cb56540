"""Runs the snippets of docs/explaining.md and docs/experiments.md."""

import re

import eqsat_opt
from eqsat_opt.tools.opt import main
from tests.meaning import RULES, body_ops


def snippets(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (RULES.parent / "docs" / page).read_text("utf-8"), re.DOTALL
    )


(PROGRAM,) = snippets("explaining.md", "mlir")


def test_the_explanation_is_the_one_shown(rule_file, tmp_path, monkeypatch, capsys):
    rule_file(*snippets("explaining.md", "lisp"), "mine.egg")
    rule_file(PROGRAM, "in.mlir")
    monkeypatch.chdir(tmp_path)
    assert main(["mine.egg", "in.mlir", "--explain"]) == 0
    assert [capsys.readouterr().err] == snippets("explaining.md", "text")


def test_the_costs_the_schedule_and_the_functions_work_together(rule_file):
    names = {}
    for code in snippets("experiments.md", "python"):
        exec(code.rpartition("\n\n")[0], names)
    rules = rule_file("".join(snippets("experiments.md", "lisp")))
    result = eqsat_opt.optimize(PROGRAM, rules, cost=names["cost"], extract=names["cheapest_trees"])
    assert body_ops(result.text) == ["add"]
