"""The benchmark folder runs from end to end on the simulator."""

import json
import subprocess
import sys

import pytest

pytest.importorskip("jax", reason="JAX is not installed")

from benchmarks import kernels
from eqsat_opt.backend.cuda.scheduling.hardware import Tuning


def test_the_folder_checks_and_times_each_case(tmp_path):
    cases = kernels.all_cases(is_small=True)
    assert sum(case.program == "transpose" for case in cases) > 50
    kernels.write_folder(tmp_path, chosen := cases[2:12:3], [Tuning(threads=128, vectors=2)])
    done = subprocess.run([sys.executable, tmp_path / "run.py", "--simulate"], capture_output=True, text=True)
    assert f"All {len(chosen)} cases gave the right values" in done.stdout, done.stderr
    rows = json.loads((tmp_path / "results.json").read_text())["seconds"]
    assert list(rows) == list(map(str, chosen))
    assert list(rows[str(chosen[0])]) == ["eqsat-opt", "numpy", "copy", "eqsat-opt t128 v2 r256"]
