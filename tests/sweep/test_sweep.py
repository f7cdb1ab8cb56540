import csv
import json
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from eqsat_opt.sweep import cluster
from eqsat_opt.sweep.experiment import read_experiment
from eqsat_opt.sweep.records import Outcome
from eqsat_opt.sweep.store import Store
from eqsat_opt.sweep.sweeping import Sweep
from eqsat_opt.sweep.table import as_csv
from eqsat_opt.tools.sweep import main
from tests.meaning import function

STORED = Path(__file__).parent / "format-1"
PROGRAM = function("%0 = stablehlo.negate %x : T\n%r = stablehlo.negate %0 : T")
TWICE = """(rewrite (stablehlo.negate (stablehlo.negate x)) x :name "=twice")
(rewrite (stablehlo.abs (stablehlo.abs x)) (stablehlo.abs x) :name "idle")"""
ENDLESS = "(relation counted (i64)) (counted 0) (rule ((counted n)) ((counted (+ n 1))) :ruleset analysis)"


@pytest.fixture
def experiment(tmp_path):
    for name, text in {
        "a.mlir": PROGRAM,
        "bad.mlir": "%0 = )",
        "twice.egg": TWICE,
        "endless.egg": ENDLESS,
    }.items():
        (tmp_path / name).write_text(text)

    def saved(text):
        (tmp_path / "e.toml").write_text(text)
        return str(tmp_path / "e.toml")

    return saved


def rows_in(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_on_local_processes(experiment, tmp_path, capsys):
    path = experiment('inputs = "*.mlir"\nablate = true\n[rules]\n"$mine^$" = "twice.egg"')
    assert main([path, "--workers=1"]) == 0
    rows = rows_in(tmp_path / "e-results")
    assert [
        (row["input"], row["without_rule"], row["status"], row["cost_after"], row["gain"]) for row in rows
    ] == [
        ("a.mlir", "", "ok", "0", ""),
        ("a.mlir", "'=twice", "ok", "482", "482"),
        ("bad.mlir", "", "error", "", ""),
    ]
    output = capsys.readouterr()
    assert "bad.mlir:1:" in output.err and "\x1b" not in output.err
    assert [Path(line).read_bytes()[1:4] for line in output.out.splitlines()[1:]] == [b"PNG"] * 3
    assert not Sweep(read_experiment(path), Store(tmp_path / "e-results")).waiting


def jobs():
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if "eqsat_opt.sweep.job" in child.cmdline() else []
    return found


def next_job(known):
    deadline = time.monotonic() + 120
    while not (new := [job for job in jobs() if job not in known]):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    known += new
    return new[0]


def test_a_cluster_outlives_a_worker_a_crash_and_a_timeout(experiment, tmp_path):
    """The test kills processes of its own cluster: first the worker of a run, and then a run."""
    seen = []
    with ThreadPoolExecutor(1) as background, cluster.local_cluster(1) as own:
        workers = [psutil.Process(nanny.pid) for nanny in own.workers.values()]
        sockets = [item for process in (psutil.Process(), *workers) for item in process.net_connections()]
        assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {"127.0.0.1"}
        assert not own.scheduler_spec["options"]["dashboard"]
        address = f"--scheduler={own.scheduler_address}"
        path = experiment('inputs = "a.mlir"\nrules = "twice.egg"\nextractors = ["greedy", "auto"]')
        sweep = background.submit(main, [path, address])
        next_job(seen)
        workers[0].kill()
        next_job(seen).kill()
        assert sweep.result() == 0
        assert sorted(row["status"] for row in rows_in(tmp_path / "e-results")) == ["crashed", "ok"]
        assert main([experiment('inputs = "a.mlir"\nrules = "endless.egg"\ntimeout = 0.5'), address]) == 1
        assert [row["status"] for row in rows_in(tmp_path / "e-results")] == ["timeout"]
    assert not jobs()


def test_a_scheduler_that_is_not_there(experiment, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening.getsockname()[1]}"
        assert main([experiment('inputs = "a.mlir"'), "--scheduler", address]) == 1
    assert f"cannot reach a Dask scheduler at '{address}'" in capsys.readouterr().err


def test_resuming_does_again_only_what_changed_or_may_end_better(experiment, tmp_path):
    text = 'inputs = "*.mlir"\n[rules]\ntwice = "twice.egg"\nnone = []'
    store = Store(tmp_path / "out")

    def waiting(text, status="ok"):
        runs = [run for run, _ in Sweep(read_experiment(experiment(text)), store).waiting]
        for run in runs:
            store.add(run, Outcome(status, 600.0))
        return [f"{run.input} {run.rule_set}" for run in runs]

    assert len(waiting(text)) == 4
    assert waiting("# A comment changes nothing.\n" + text) == []
    (tmp_path / "a.mlir").write_text(PROGRAM + "\n")
    assert waiting(text) == ["a.mlir twice", "a.mlir none"]
    (tmp_path / "twice.egg").write_text(TWICE + "\n")
    both = ["a.mlir twice", "bad.mlir twice"]
    assert waiting(text, "crashed") == both
    assert waiting(text, "timeout") == both
    assert waiting(text) == []
    assert waiting("timeout = 700\n" + text) == both


def test_a_stored_sweep_of_format_1_opens(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "stored")
    assert main([str(folder)]) == 0
    assert rows_in(folder) == rows_in(STORED)
    assert [row["gain"] for row in rows_in(folder)] == ["", "482", ""]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ({"format": 2}, "this is in format 2, and this eqsat-sweep reads formats up to 1"),
        ([], "is damaged"),
        (None, "no earlier sweep"),
    ],
)
def test_a_folder_that_cannot_be_continued_is_left_alone(experiment, tmp_path, capsys, index, message):
    (folder := tmp_path / "e-results").mkdir()
    file = folder / ("notes.txt" if index is None else "sweep.json")
    file.write_text(json.dumps(index))
    assert main([experiment('inputs = "a.mlir"')]) == 1
    assert message in capsys.readouterr().err
    assert (list(folder.iterdir()), file.read_text()) == ([file], json.dumps(index))


def test_names_stay_text_in_a_spreadsheet():
    run, outcome = Store(STORED).records()[0]
    marked = ["=1+1", "+x", "-x", "@x", "\t=x", "007", "1-2", "TRUE", "mar1"]
    plain = ["models/a.mlir", "../a.mlir", 'a,"b"\n=c', "größe", "rules1"]
    text = as_csv([(replace(run, rule_set=name), outcome) for name in (*marked, *plain)])
    cells = [row["rule_set"] for row in csv.DictReader(text.splitlines(keepends=True))]
    assert cells == [*(f"'{name}" for name in marked), *plain]
