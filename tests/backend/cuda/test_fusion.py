"""The rules say what may share a kernel, and extraction chooses by bytes and launches."""

import re
from pathlib import Path

import pytest

from eqsat_opt import optimize
from eqsat_opt.backend.cuda import driver
from tests.backend.cuda.support import function, programs_of, read, rules, tensor

FUSION = Path(__file__).parents[3] / "rules/fusion.egg"
X, ROW, T = tensor((64, 96), "f32"), tensor((64,), "f32"), tensor((96, 64), "f32")
ZERO = "%zero = stablehlo.constant dense<0.0> : tensor<f32>"


def total(name, x, before=X, after=ROW):
    return f"{name} = stablehlo.reduce({x} init: %zero) applies stablehlo.add across dimensions = [1] : ({before}, tensor<f32>) -> {after}"


def negated(op, type):
    return [type], f"{ZERO}\n%y = stablehlo.{op} -> {type}\n%r0 = stablehlo.negate %y : {type}"


SPREAD = (
    f"%s = stablehlo.broadcast_in_dim %t, dims = [0] : ({ROW}) -> {X}\n%r0 = stablehlo.divide %x0, %s : {X}"
)
# Each is one kernel only thanks to the rule that it is named after.
NEEDS = {
    "elementwise": negated(f"abs %x0 : ({X})", X),
    "transpose": negated(f"transpose %x0, dims = [1, 0] : ({X})", T),
    "broadcast": negated(f"broadcast_in_dim %x0, dims = [1, 2] : ({X})", tensor((2, 64, 96), "f32")),
    "slice": negated(f"slice %x0 [0:64, 0:8] : ({X})", tensor((64, 8), "f32")),
    "pad": negated(
        f"pad %x0, %zero, low = [0, 0], high = [32, -32], interior = [0, 0] : ({X}, tensor<f32>)", T
    ),
    "concatenate": negated(f"concatenate %x0, %x0, dim = 0 : ({X}, {X})", tensor((128, 96), "f32")),
    "reshape": (
        [T],
        f"%y = stablehlo.abs %x0 : {X}\n%z = stablehlo.reshape %y : ({X}) -> {T}\n%r0 = stablehlo.negate %z : {T}",
    ),
    "producer-into-reduction": ([ROW], f"{ZERO}\n%y = stablehlo.abs %x0 : {X}\n{total('%r0', '%y')}"),
    "consumer-after-reduction": ([ROW], f"{ZERO}\n{total('%t', '%x0')}\n%r0 = stablehlo.abs %t : {ROW}"),
    "back-over-row": ([X], f"{ZERO}\n{total('%t', '%x0')}\n{SPREAD}"),
    "siblings": ([X, ROW], f"{ZERO}\n%r0 = stablehlo.abs %x0 : {X}\n{total('%r1', '%x0')}"),
}
TEXT = "".join(function(f'"{name}"', [X], *case) for name, case in NEEDS.items())


def launches(text, paths=None):
    return {name: len(program.launches) for name, program in programs_of(text, paths).items()}


def test_with_the_rules_each_is_one_kernel():
    assert launches(TEXT) == launches(TEXT, [FUSION]) == dict.fromkeys(NEEDS, 1)


def test_without_them_each_op_is_its_own():
    assert launches(TEXT, [FUSION.with_name("affine.egg")]) == dict.fromkeys(NEEDS, 2) | {"back-over-row": 3}


@pytest.mark.parametrize("name", NEEDS)
def test_deleting_a_rule_splits_its_kernel(name, tmp_path):
    paragraphs = FUSION.read_text().split("\n\n")
    (path := tmp_path / "less.egg").write_text(
        "\n\n".join(each for each in paragraphs if f'"fuse-{name}"' not in each)
    )
    assert launches(function("main", [X], *NEEDS[name]), [path])["main"] > 1


def test_the_rules_run_only_for_kernels():
    assert not [name for name in optimize(TEXT).statistics.matches if name.startswith("fuse-sib")]
    assert optimize(TEXT, emit="cuda").statistics.matches["fuse-siblings"] > 0


@pytest.mark.parametrize(("terms", "is_stored"), [(1, False), (6, True)])
def test_a_value_that_two_kernels_need_is_stored_only_if_that_moves_less(terms, is_stored):
    big, row = tensor((4096, 4096), "f32"), tensor((4096,), "f32")
    lines = [ZERO, f"%s0 = stablehlo.abs %x0 : {big}"]
    lines += [f"%s{at} = stablehlo.add %s{at - 1}, %x{at} : {big}" for at in range(1, terms)]
    lines += [total("%r0", f"%s{terms - 1}", big, row)]
    lines += [f"%r1 = stablehlo.slice %s{terms - 1} [0:4095, 0:4096] : ({big}) -> tensor<4095x4096xf32>"]
    (program,) = programs_of(
        function("main", [big] * terms, [row, "tensor<4095x4096xf32>"], "\n".join(lines))
    ).values()
    assert len(program.launches) == 2
    assert bool(program.workspace_bytes) == is_stored


def test_a_large_transpose_gets_a_tile_instead_of_scattering_a_reduction():
    body = f"{ZERO}\n%y = stablehlo.transpose %x0, dims = [1, 0] : ({T}) -> {X}\n{total('%t', '%y')}\n{SPREAD.replace('%x0', '%y')}"
    small = function("main", [T], [X], body)
    large = small.replace("main", "large").replace("96", "8192").replace("64", "4096")
    programs = programs_of(small + large)
    assert len(programs["main"].launches) == 1
    assert any(kernel.schedule.box for kernel in programs["large"].kernels)


def product(name, precision):
    square = tensor((64, 64), "f32")
    body = f"""%t = stablehlo.transpose %x0, dims = [1, 0] : ({T}) -> {X}
        %p = stablehlo.dot_general %t, %x0, contracting_dims = [1] x [0], precision = [{precision}, DEFAULT] : ({X}, {T}) -> {square}
        %r0 = stablehlo.transpose %p, dims = [1, 0] : ({square}) -> {square}"""
    return function(name, [T], [square], body)


def test_transposes_fold_into_the_flags_of_a_product():
    assert launches(product("main", "DEFAULT"), [FUSION]) == {"main": 0}
    assert launches(product("main", "DEFAULT"), []) == {"main": 2}


def test_tf32_is_used_only_where_the_precision_allows():
    with rules([FUSION]) as given:
        text = driver.emit(
            read("".join(product(each, each) for each in ("DEFAULT", "HIGH", "HIGHEST"))), "cuda", given
        )
    assert re.findall(r"CUBLAS_COMPUTE_(\w+)", text) == ["32F_FAST_TF32", "32F_FAST_TF32", "32F"]


def test_a_chain_of_any_length_needs_two_temporaries_and_one_kernel():
    lines = [f"%v{at + 1} = stablehlo.abs %v{at} : {X}" for at in range(9)]
    body = "\n".join(lines).replace("%v0", "%x0").replace("%v9", "%r0")
    (program,) = programs_of(function("main", [X], [X], body), []).values()
    assert (len(program.launches), len(program.kernels), program.workspace_bytes) == (9, 1, 2 * 64 * 96 * 4)
