"""Saves each file of the tutorial, runs each command, and compares what it prints."""

import re
import shlex
from pathlib import Path

from eqsat_opt.tools import check, opt

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
COMMANDS = {"eqsat-check": check.main, "eqsat-opt": opt.main}


def test_every_snippet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = TUTORIAL.read_text("utf-8")
    blocks = re.findall(r"(?:Save\sthis\sas\s`(\S+)`:\n\n)?```\w+\n(.*?)```", text, re.DOTALL)
    assert len(blocks) == text.count("```") // 2 > 0
    for name, block in blocks:
        if name:
            Path(name).write_text(block)
            continue
        line, _, expected = block.partition("\n")
        prompt, command, *words = shlex.split(line)
        assert prompt == "$"
        fewer = ["--samples=48"] if command == "eqsat-check" else []
        assert COMMANDS[command]([*words, *fewer]) == ("refuted" in expected)
        printed = "".join(capsys.readouterr())
        assert re.fullmatch(re.escape(expected).replace(r"\.\.\.", ".*"), printed, re.DOTALL), printed
