import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from eqsat_opt.tools.opt import main
from tests.meaning import RULES, body_ops, function, optimized

ROOT = RULES.parent
DEMO = ROOT / "examples" / "demo.mlir"
GOOD = function("%r = stablehlo.tanh %x : T")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_the_demo(run):
    status, output, errors = run(DEMO, *RULES.glob("*.egg"))
    assert (status, errors) == (0, "")
    assert output == optimized(DEMO.read_text())
    assert "return %i : index" in output
    assert body_ops(output) == ["add", "tanh"]


def test_the_readme_shows_what_the_demo_gives(run):
    shown = (ROOT / "README.md").read_text()
    assert all(line in shown for line in run(DEMO)[1].splitlines())
    assert all(line in shown for line in DEMO.read_text().splitlines() if not line.startswith("//"))


def test_the_kernel_example_is_one_kernel(run):
    status, output, _ = run("--emit=cuda", ROOT / "examples" / "kernel.mlir")
    assert (status, output.count("__global__")) == (0, 1)


def test_the_foreign_op_example(run):
    assert body_ops(run(ROOT / "examples" / "flip.egg", ROOT / "examples" / "flip.mlir")[1]) == ["flip"]


def test_only_the_named_rules_run(run):
    output = run(RULES / "affine.egg", DEMO)[1]
    assert output.count("stablehlo.transpose") == 3
    assert "floordiv" not in output


def test_statistics(run, tmp_path):
    _, output, errors = run(
        "--stats", DEMO, "--stats-json", tmp_path / "stats.json", "-o", tmp_path / "out.mlir"
    )
    statistics = json.loads((tmp_path / "stats.json").read_text())
    assert output == ""
    assert "transpose-compose" in errors and "stop reason: saturated" in errors
    assert {"parse", "lower", "saturate", "extract", "raise", "emit"} <= statistics["phases"].keys()
    assert all(step["nodes"] and step["classes"] for step in statistics["iterations"])
    assert statistics["matches"]["transpose-compose"] > 0
    assert statistics["cost_after"] < statistics["cost_before"]


def test_a_limit_is_reported_and_is_no_error(run):
    status, output, errors = run(DEMO, "--iterations=0")
    assert (status, output.count("stablehlo.transpose")) == (0, 3)
    assert "iteration-limit" in errors


def test_the_flags_of_mlir_opt_take_one_dash(run, tmp_path):
    (tmp_path / "in.mlir").write_text(f"{GOOD}// -----\n%0 = stablehlo.tanh %missing : f32\n// -----\n{GOOD}")
    flags = ["-split-input-file", "-mlir-print-op-generic", "-allow-unregistered-dialect"]
    status, output, errors = run(tmp_path / "in.mlir", *flags)
    assert (status, output.count('"stablehlo.tanh"'), output.count("// -----")) == (1, 2, 2)
    assert "in.mlir:6:21: error:" in errors


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.replace("}", "").encode(), "in.mlir:1:"),
        (GOOD.replace("tanh %x", "tanh %y").encode(), "in.mlir:2:21: error:"),
        (function("%r = stablehlo.transpose %x, dims = [0, 0] : (T) -> T").encode(), "not a permutation"),
        (b"ML\xefR\x0d", "bytecode"),
        (None, "cannot read the file"),
    ],
)
def test_bad_input_leaves_the_output_as_it_was(run, tmp_path, content, message):
    if content:
        (tmp_path / "in.mlir").write_bytes(content)
    (tmp_path / "out.mlir").write_text("earlier")
    status, output, errors = run(tmp_path / "in.mlir", "-o", tmp_path / "out.mlir")
    assert (status, output, (tmp_path / "out.mlir").read_text()) == (1, "", "earlier")
    assert message in errors


def test_validation_catches_a_false_rule(run, tmp_path, rule_file):
    (tmp_path / "in.mlir").write_text(GOOD)
    status, output, errors = run(
        rule_file("(rewrite (stablehlo.tanh x) x)"), tmp_path / "in.mlir", "--validate"
    )
    assert (status, output) == (1, "")
    assert "@main" in errors
    assert run(tmp_path / "in.mlir", "--validate")[::2] == (0, "")


@pytest.mark.parametrize("arguments", [[], [DEMO, DEMO], [DEMO, "--node-limit=-1"], [DEMO, "--emit=llvm"]])
def test_bad_usage(run, arguments):
    assert run(*arguments)[:2] == (2, "")


def test_files_as_windows_saves_them(run, tmp_path):
    for name, comment in (("flip.mlir", "//"), ("flip.egg", ";")):
        text = f"{comment} déjà vu, 転置\n{(ROOT / 'examples' / name).read_text()}"
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert run(*tmp_path.iterdir()) == run(*(ROOT / "examples").glob("flip.*"))


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = "import eqsat_opt.tools as tools; print(tools.__file__, flush=True); raise SystemExit(tools.eqsat_opt())"
    output = subprocess.run(
        [sys.executable, "-c", script, "-"],
        input=DEMO.read_text(),
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    package, _, text = output.partition("\n")
    assert Path(package).is_relative_to(tmp_path)
    assert body_ops(text) == ["add", "tanh"]
