"""Planned and partitioned programs, run on 8 of XLA's CPU devices."""

import json
import os
import socket
import subprocess
import sys

import pytest

import eqsat_opt
from tests.meaning import RULES

pytest.importorskip("jax")
from tests.fuzzing import sharded
from tests.sharding import devices

# By whether they are partitioned, and by their extraction. Each batch is planned in one run.
BATCHES = {
    (False, "auto"): ("train step", "next token", "control", "lookups", "rows", "shifts", "many meshes"),
    (False, "greedy"): ("halos",),
    (True, "auto"): (
        "groups",
        "moves",
        "reshapes",
        "control",
        "lookups",
        "rows",
        "mhlo rows",
        "calls",
        "many meshes",
    ),
    (True, "greedy"): ("attention", "convolution"),
}


@pytest.mark.parametrize(
    ("name", "partition", "extract"),
    [(name, *options) for options, names in BATCHES.items() for name in names],
)
def test_values_and_bytes(on_devices, name, partition, extract):
    plan, sent = on_devices(devices.check_values, name, BATCHES[partition, extract], partition, extract)
    assert plan.replicated == []
    assert plan.bytes > 0
    if name == "many meshes" and not partition:
        return  # Shardy decides what is sent inside the manual computation.
    # XLA combines the parts of an argmax by gathering them.
    assert sent == pytest.approx(plan.bytes, rel=0.02, abs=512 * (name == "next token"))


@pytest.mark.parametrize("name", ["decode_big_weights", "reshape_transpose"])
def test_the_targets_where_shardy_is_far_off(on_devices, shared, name):
    folder = shared / "models" / "sharded"
    target = json.loads((folder / "targets.json").read_text())[name]
    result = eqsat_opt.optimize((folder / f"{name}.mlir").read_text())
    traffic = on_devices(devices.traffic_of, result.text)
    assert traffic.bytes + (traffic.flops - target["matmul_flops"]) / 1000 <= 1.02 * target["best_bytes"]
    assert result.statistics.plans[0].bytes == pytest.approx(traffic.bytes, rel=0.02)


def test_jax_keeps_the_shardings_that_jit_gives_and_sends_less(on_devices):
    sent, by_shardy = on_devices(devices.check_jax)
    assert 0 < 10 * sent < by_shardy


ON_LOOPBACK = """
import functools, runpy, sys
import jax
from jaxlib import _jax
jax.config.update("jax_num_cpu_devices", 2)
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [
        sys.executable,
        "-c",
        ON_LOOPBACK,
        RULES.parent / "examples" / "sharding_launch.py",
        address,
        "2",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(RULES.parent)}
    processes = [
        subprocess.Popen(
            [*command, number], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        )
        for number in "01"
    ]
    try:
        for number, process in enumerate(processes):
            assert f"process {number} is right" in process.communicate(timeout=120)[0]
    finally:
        for process in processes:
            process.kill()


def test_random_programs_keep_their_meaning_when_partitioned(on_devices):
    verdicts = [verdict for verdict, _ in on_devices(sharded.batch, 1, 12)]
    assert "wrong" not in verdicts
    assert verdicts.count("right") > 5
