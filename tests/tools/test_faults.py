"""Inputs past the stated limits, and runs that are disturbed from outside."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import eqsat_opt
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.tools.opt import main
from tests.egraph.test_limits import ENDLESS, EXPLOSIVE, long_sum
from tests.meaning import assert_same_meaning, function, op_counts, read

# A shell's background job starts with Ctrl-C ignored.
START = """import signal, sys, eqsat_opt.tools
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(eqsat_opt.tools.eqsat_opt())"""
COMMAND = [sys.executable, "-c", START]
DEEP = 200_000


@pytest.fixture
def endless_run(tmp_path, rule_file):
    (tmp_path / "in.mlir").write_text(long_sum(3))
    return [*COMMAND, rule_file(ENDLESS), tmp_path / "in.mlir"]


def busy_worker(process):
    while True:
        for child in process.children():
            with suppress(psutil.Error):
                if "eqsat_opt.egraph.worker" in child.cmdline() and child.cpu_times().user > 0.4:
                    return child
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(('"a.b"() {x = ' + bracket * DEEP, "nest more than 200") for bracket in "([{<"),
        (f"%k = arith.constant dense<{'[' * DEEP}1{']' * DEEP}> : tensor<1xi8>", "nest more than 200"),
        (f"#m = affine_map<(d0) -> ({'(' * DEEP}d0{')' * DEEP})>", "nest more than 200"),
        (f"func.func private @f(tensor<{'1x' * 65}f32>)", "more than 64 dimensions"),
    ],
    ids=range(7),
)
def test_past_a_limit(text, message):
    with pytest.raises(eqsat_opt.Error, match=rf"<input>:1:\d+: error: .*{message}"):
        eqsat_opt.optimize(text, [])


def test_a_file_that_is_too_large_is_not_read(tmp_path, capsys):
    with open(tmp_path / "large.mlir", "wb") as file:
        file.truncate(3 << 30)
    assert main([str(tmp_path / "large.mlir")]) == 1
    assert "larger than 2 GB" in capsys.readouterr().err


def test_regions_at_the_limit_are_optimized():
    inner = '%y = arith.addi %x, %x : i32\n%z = arith.addi %x, %x : i32\n"a.use"(%y, %z) : (i32, i32) -> ()\n'
    body = "scf.if %c {\n" * 197 + inner + "}\n" * 197 + "return %x : i32"
    result = eqsat_opt.optimize(function(body, T="i32", arguments="%x: T, %c: i1"), [], validate=True).text
    assert (op_counts(result)["scf.if"], op_counts(result)["arith.addi"]) == (197, 1)


def test_the_highest_rank_is_optimized():
    swapped = f"stablehlo.transpose %{{}}, dims = {[63, *range(1, 63), 0]} : (T) -> T"
    text = function(
        f"%y = {swapped.format('x')}\n%r = {swapped.format('y')}", T=f"tensor<2x{'1x' * 62}2xf32>"
    )
    assert "transpose" not in eqsat_opt.optimize(text, validate=True).text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(endless_run, tmp_path, number):
    command = [*endless_run, "-o", tmp_path / "out.mlir"]
    process = psutil.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    worker = busy_worker(process)
    os.killpg(process.pid, number)
    assert process.communicate()[1] == b""
    assert process.returncode == 128 + number
    assert not worker.is_running()
    assert sorted(os.listdir(tmp_path)) == ["in.mlir", "rules.egg"]


def test_the_worker_ends_when_the_command_is_killed(endless_run):
    process = psutil.Popen(endless_run)
    worker = busy_worker(process)
    process.kill()
    process.wait()
    with suppress(psutil.NoSuchProcess):
        for _ in range(500):
            if worker.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.02)
        worker.kill()
        pytest.fail("the worker went on")


def test_a_killed_worker_costs_only_its_iteration(rule_file):
    threading.Thread(target=lambda: busy_worker(psutil.Process()).kill(), daemon=True).start()
    text = long_sum(40)
    result, statistics = eqsat_opt.optimize(text, rule_file(EXPLOSIVE), node_limit=10**9)
    assert statistics.stop_reason == "worker-died"
    assert "subi" not in result
    assert_same_meaning(text, result)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_and_a_closed_pipe(tmp_path):
    (tmp_path / "in.mlir").write_text('"a.b"() : () -> ()')
    with open("/dev/full", "wb") as full:
        run = subprocess.run([*COMMAND, tmp_path / "in.mlir"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert run.returncode == 1
    assert run.stderr == "<stdout>:1:1: error: cannot write the file: No space left on device\n"
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, tmp_path / "in.mlir"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_progress_shows_on_a_terminal(endless_run):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(endless_run, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        while b"nodes after" not in shown:
            shown += os.read(ours, 1024)
        process.terminate()
    assert b"Traceback" not in shown + os.read(ours, 1 << 16)
    os.close(ours)


def test_a_deep_chain_of_calls_is_refused_with_its_place():
    link = (
        "func.func private @f{}(%x: i32) -> i32 {{\n%y = call @f{}(%x) : (i32) -> i32\nreturn %y : i32\n}}\n"
    )
    chain = "".join(link.format(at, at + 1) for at in range(3000)).replace("private ", "", 1)
    module = read(chain + "func.func private @f3000(i32) -> i32")
    with pytest.raises(eqsat_opt.Error, match=r":1:1: error: calls are nested too deeply"):
        interpreter.run(module, entry.main_function(module), [np.int32(1)])
