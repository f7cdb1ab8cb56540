import shutil
import subprocess
import sys

import numpy as np
import pytest

from eqsat_opt.tools.run import main
from tests.backend.running import array

TRANSPOSE = """
func.func @flip(%x: tensor<2x3xT>) -> tensor<3x2xT> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xT>) -> tensor<3x2xT>
  return %0 : tensor<3x2xT>
}"""
VALUES = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs eqsat-run in an empty folder. Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        (tmp_path / "in.mlir").write_text(text)
        return main(["in.mlir", *arguments]), *capfd.readouterr()

    return run


def flip(command, element, *arguments):
    return command(TRANSPOSE.replace("T", element), "--inputs", "in.npz", "-o", "out.npz", *arguments)


def results():
    with np.load("out.npz") as archive:
        return [archive[f"arr_{position}"] for position in range(len(archive))]


@pytest.mark.parametrize("element", ["f32", "ui64", "i1", "complex<f64>", "bf16", "f8E5M2", "f8E4M3FN", "i4"])
def test_arrays_go_in_and_come_out(command, element):
    x = array(element, VALUES)
    np.savez("in.npz", x)
    assert flip(command, element) == (0, "", "")
    (result,) = results()
    assert (result.shape, result.tobytes()) == ((3, 2), x.T.tobytes())


@pytest.mark.parametrize("device", ["cpu", "xla", "cuda-sim"])
def test_devices(command, device):
    if device == "xla":
        pytest.importorskip("jax", reason="JAX is not installed")
    if device == "cuda-sim" and not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    np.savez_compressed("in.npz", np.asfortranarray(np.array(VALUES, ">f4")))
    assert flip(command, "f32", f"--device={device}")[0] == 0
    np.testing.assert_array_equal(results()[0], array("f32", VALUES).T, strict=True)


def test_rules_apply_only_when_they_are_named(command, tmp_path):
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.exponential %x : tensor<f32>
      %1 = stablehlo.log %0 : tensor<f32>
      return %1 : tensor<f32>
    }"""
    np.savez("in.npz", np.float32(100))
    (tmp_path / "log.egg").write_text("(rewrite (stablehlo.log (stablehlo.exponential x)) x)")
    assert command(text, "--inputs=in.npz") == (0, "arr_0: tensor<f32>\ninf\n", "")
    assert command(text, "--inputs=in.npz", "log.egg") == (0, "arr_0: tensor<f32>\n100.0\n", "")


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file: np.savez(file), "in.mlir:2:1: error: @flip takes 1 input, but got 0"),
        (lambda file: np.savez(file, np.zeros((2, 3), "f4"), 0), "takes 1 input, but got 2"),
        (
            lambda file: np.savez(file, np.zeros((2, 3))),
            "must be tensor<2x3xf32> (float32), not tensor<2x3xf64>",
        ),
        (lambda file: np.savez(file, np.zeros((3, 2), "f4")), "not tensor<3x2xf32>"),
        (lambda file: np.savez(file, np.array("text")), "must be tensor<2x3xf32>"),
        (lambda file: np.savez(file, x=0), "in.npz:1:1: error: the arrays must be named arr_0"),
        (lambda file: np.savez(file, np.array([None])), "in.npz:1:1: error: this is not a file of arrays"),
        (lambda file: np.save(file, 0), "this is not a file of arrays"),
        (lambda file: None, "this is not a file of arrays"),
    ],
)
def test_bad_inputs_leave_the_output_alone(command, tmp_path, save, message):
    with open("in.npz", "wb") as file:
        save(file)
    (tmp_path / "out.npz").write_text("as it was")
    status, output, errors = flip(command, "f32")
    assert (status, output, (tmp_path / "out.npz").read_text()) == (1, "", "as it was")
    assert message in errors


def test_damage_anywhere_in_an_archive_is_an_error_or_harmless(command, tmp_path):
    np.savez_compressed("in.npz", array("f32", VALUES))
    intact = (tmp_path / "in.npz").read_bytes()
    for at in range(0, len(intact), 3):
        (tmp_path / "in.npz").write_bytes(intact[:at] + bytes([intact[at] ^ 0x55]) + intact[at + 1 :])
        status, _, errors = flip(command, "f32")
        assert "error:" in errors if status else results()[0].T.tolist() == VALUES


def test_a_missing_file_or_function(command):
    assert "in.npz:1:1: error: cannot read the file" in flip(command, "f32")[2]
    assert "no function @flop; the functions are flip" in flip(command, "f32", "--function=flop")[2]


def test_a_failed_check_from_standard_input():
    text = """func.func @main() {
      %0 = stablehlo.constant dense<[1, 2]> : tensor<2xi8>
      check.expect_eq_const %0, dense<[1, 3]> : tensor<2xi8>
      return
    }"""
    command = [
        sys.executable,
        "-c",
        "import sys, eqsat_opt.tools; sys.exit(eqsat_opt.tools.eqsat_run())",
        "-",
    ]
    process = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith(
        "<stdin>:3:7: error: check.expect_eq_const failed at 1 of 2: element [1] is 2"
    )
