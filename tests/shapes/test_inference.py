"""The types that the shape rules give, and the ops that they refuse."""

import re

import pytest

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.rules.files import read_sources, unneeded_core
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.frontend.parser import split_cases
from eqsat_opt.ir.location import Error, Source
from tests.frontend.oracles import as_jaxlib_prints
from tests.shapes import variants
from tests.shapes.probing import expanded, in_function, operands_of, run, signature_of

ADD = """({ ^bb0(%p: <f64>, %q: <f64>):
    %s = stablehlo.add %p, %q : <f64>
    stablehlo.return %s : <f64> })"""
GROUPS = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
CONVOLUTION = """stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[f, 0, b],
    window = {stride = [2], pad = [[1, -1]], rhs_dilate = [3]}
    {batch_group_count = 1 : i64, feature_group_count = 2 : i64}"""

# An op whose stated result says as little as it may, and the type that it has.
INFERRED = [
    ("stablehlo.add %a, %b : (<?x?xi8 | 4, ?>, <?x2xi8 | 3, ?>) -> <?x?xi8>", "<?x2xi8 | 3, ?>"),
    (
        "stablehlo.transpose %a, dims = [1, 2, 0] : (<?x2x3xi8 | 9, ?, ?>) -> <?x?x?xi8>",
        "<2x3x?xi8 | ?, ?, 9>",
    ),
    ("stablehlo.slice %a [1:8:3, 2:2] : (<?x5xi8 | 8, ?>) -> <?x?xi8>", "<3x0xi8>"),
    (
        "stablehlo.pad %a, %b, low = [-1, 2, 1], high = [0, 1, 1], interior = [2, 5, 1]"
        " : (<?x0x?xi8 | 3, ?, ?>, <i8>) -> <?x?x?xi8>",
        "<?x3x?xi8 | 6, ?, ?>",
    ),
    (
        "stablehlo.concatenate %a, %b, %c, dim = 1 : (<?x2xi8>, <3x?xi8 | ?, 4>, <?x1xi8>) -> <?x?xi8>",
        "<3x?xi8 | ?, 7>",
    ),
    ("stablehlo.concatenate %a, %b, dim = 0 : (<?xi8 | 2>, <?xi8>) -> <?xi8>", "<?xi8>"),
    (
        "stablehlo.dot_general %a, %b, batching_dims = [2] x [0], contracting_dims = [0] x [2]"
        " : (<4x?x?xi8 | ?, 6, ?>, <2x5x4xi8>) -> <?x?x?xi32>",
        "<2x?x5xi32 | ?, 6, ?>",
    ),
    (f"{CONVOLUTION} : (<?x11x4xf32>, <3x2x6xf32>) -> <?x?x?xf32>", "<6x3x?xf32>"),
    (f"{CONVOLUTION} : (<1x5x4xf32>, <3x2x6xf32>) -> <?x?x?xf32>", "<6x0x1xf32>"),
    (f"{CONVOLUTION} : (<1x5x4xf32>, <?x2x6xf32>) -> <?x?x?xf32>", "<6x?x1xf32>"),
    (
        f'"stablehlo.reduce"(%a, %b) {ADD} {{dimensions = array<i64: 2, 0>}}'
        " : (<2x?x4xf32 | ?, 3, ?>, <f32>) -> <?xf64>",
        "<?xf64 | 3>",
    ),
    (
        f'"stablehlo.reduce_window"(%a, %b) {ADD}'
        " {window_dimensions = array<i64: 2>, base_dilations = array<i64: 3>}"
        " : (<?xf64 | 4>, <f64>) -> <?xf64>",
        "<?xf64 | 9>",
    ),
    (
        '"stablehlo.gather"(%a, %b) {slice_sizes = array<i64: 3, 1>, dimension_numbers = #stablehlo.gather<'
        "offset_dims = [1], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 2>}"
        " : (<3x9xi8>, <5x?xi32 | ?, 7>) -> <?x?x?xi8>",
        "<5x3x?xi8 | ?, ?, 7>",
    ),
    ("stablehlo.bitcast_convert %a : (<?x2xf32>) -> <?x?x?xi8>", "<?x2x4xi8>"),
    ("stablehlo.bitcast_convert %a : (<3x2xf32>) -> <?xf64>", "<3xf64>"),
    ("stablehlo.fft %a, type = RFFT, length = [6] : (<2x?xf64>) -> <?x?xcomplex<f64>>", "<2x4xcomplex<f64>>"),
    ("stablehlo.set_dimension_size %a, %b, dim = 1 : (<2x7xi8>, <i32>) -> <?x?xi8>", "<2x?xi8 | ?, 7>"),
    (
        f'"stablehlo.all_to_all"(%a) {{split_dimension = 1, concat_dimension = 0, split_count = 2, {GROUPS}}}'
        " : (<?x6xi8 | 5, ?>) -> <?x?xi8>",
        "<?x3xi8 | 10, ?>",
    ),
    ("stablehlo.get_tuple_element %a[1] : (tuple<<i8>, <2xf16>>) -> <?xf16>", "<2xf16>"),
    ("stablehlo.uniform_dequantize %a : (tensor<2x!quant.uniform<i8:bf16, 0.5>>) -> <?xbf16>", "<2xbf16>"),
    ("stablehlo.abs %a : (tensor<2xcomplex<f32>, #acme.sparse>) -> <2xf32>", "tensor<2xf32, #acme.sparse>"),
]

# An op that is wrong, and part of its error.
REFUSED = [
    ("stablehlo.negate %a : (<2xf32>) -> <3xf32>", "inferred type(s) 'tensor<2xf32>' are incompatible"),
    ("stablehlo.negate %a {acme.tag} : (<2xf32>) -> <2xf16>", "inferred type(s) 'tensor<2xf32>'"),
    ("stablehlo.negate %a : (<5xf32>) -> <?xf32 | 4>", "inferred type(s) 'tensor<5xf32>'"),
    ("stablehlo.add %a, %b : (<2xf32>, <2xi32>) -> <2xf32>", "does not accept operands"),
    ("stablehlo.add %a, %b : (<?xi8 | 4>, <5xi8>) -> <?xi8>", "size 5 and bound 4 in dimension 0"),
    ("stablehlo.reshape %a : (<2x3xi8>) -> <7xi8>", "does not accept operands of type 'tensor<2x3xi8>' with"),
    ("stablehlo.slice %a [0:4] : (<3xi8>) -> <4xi8>", "limit index 4 is larger than dimension size 3"),
    ("stablehlo.slice %a [2:1] : (<?xi8>) -> <0xi8>", "does not accept"),
    ("stablehlo.slice %a [0:1] : (<3x3xi8>) -> <1xi8>", "needs 2 items"),
    (
        "stablehlo.pad %a, %b, low = [-4], high = [0], interior = [0] : (<3xi8>, <i8>) -> <0xi8>",
        "negative size for dimension 0",
    ),
    ("stablehlo.concatenate %a, %b, dim = 0 : (<1x2xi8>, <1x3xi8>) -> <2x2xi8>", "does not accept"),
    (
        "stablehlo.dot_general %a, %b, contracting_dims = [0] x [0] : (<2xi8>, <3xi8>) -> <i8>",
        "does not accept",
    ),
    (
        "stablehlo.dot_general %a, %b, contracting_dims = [4] x [0] : (<2xi8>, <2xi8>) -> <i8>",
        "distinct dimensions",
    ),
    (f"{CONVOLUTION} : (<1x11x4xf32>, <3x2x6xf32>) -> <6x4x1xf32>", "inferred shape '[6, 3, 1]'"),
    (f"{CONVOLUTION} : (<1x11x6xf32>, <3x2x6xf32>) -> <6x3x1xf32>", "does not accept"),
    (
        f'"stablehlo.all_reduce"(%a) {ADD} {{{GROUPS}}} : (<2xf32>) -> <2xf32>',
        "inferred type(s) 'tensor<2xf64>'",
    ),
    ('"stablehlo.tuple"(%a) : (<i8>) -> tuple<<i8>, <i8>>', "inferred type(s) 'tuple<tensor<i8>>'"),
    (
        '"stablehlo.if"(%a) ({ stablehlo.return %a : <i1> }, { stablehlo.return %a : <i1> })'
        " : (<i1>) -> <i8>",
        "inferred type(s) 'tensor<i1>'",
    ),
]


def probed(op):
    op = expanded(op)
    result = signature_of(op)[1][0]
    probe = f'%1 = "hlo_test_infer.get_return_types"(%0) : ({result}) -> i1'
    return in_function(operands_of(op), f"%0 = {op}\n{probe}\nreturn")


@pytest.fixture(scope="module")
def inferred():
    return dict(zip(INFERRED, run([probed(op) for op, _ in INFERRED], hlo_test_infer=True), strict=True))


@pytest.fixture(scope="module", params=[False, True], ids=["optimizing", "inferring"])
def refused(request):
    return dict(
        zip(REFUSED, run([probed(op) for op, _ in REFUSED], hlo_test_infer=request.param), strict=True)
    )


@pytest.mark.parametrize("case", INFERRED, ids=lambda case: re.search(r"\.(\w+)", case[0])[1])
def test_inferred_type(inferred, case):
    assert f"{{types0 = {expanded(case[1])}}}" in str(inferred[case])


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: re.search(r"\.(\w+)", case[0])[1])
def test_contradiction(refused, case):
    error = refused[case]
    assert isinstance(error, Error)
    assert case[1] in error.message
    assert error.where.excerpt().startswith("%0 = ")


def test_optimizing_keeps_a_result_that_is_stated_less_precisely():
    cases = [probed(op) for op, _ in INFERRED]
    for case, output in zip(cases, run(cases), strict=True):
        assert str(output).split() == case.split()


def test_branches_give_what_covers_them_all():
    types = [expanded(type) for type in ("<2x3x4xi8>", "<2x?x?xi8 | ?, 5, 2>", "<2x?x?xi8 | ?, 1, ?>")]
    branches = ", ".join(f"{{ stablehlo.return %v{at} : {type} }}" for at, type in enumerate(types))
    arguments = ", ".join(f"%v{at}: {type}" for at, type in enumerate(types))
    body = f"""%0 = "stablehlo.case"(%i) ({branches}) : (tensor<i32>) -> tensor<?x?x?xi8>
        %1 = "hlo_test_infer.get_return_types"(%0) : (tensor<?x?x?xi8>) -> i1
        return"""
    (output,) = run([in_function(f"%i: tensor<i32>, {arguments}", body)], hlo_test_infer=True)
    assert expanded("types0 = <2x?x?xi8 | ?, 5, ?>") in output


def test_a_constant_operand_makes_a_type_static():
    body = """%size = stablehlo.constant dense<{}> : <i32>
        %0 = stablehlo.set_dimension_size %a, %size, dim = 0 : (<?xi8 | 6>, <i32>) -> <?xi8>
        %1 = "hlo_test_infer.get_return_types"(%0) : (<?xi8>) -> i1
        return"""
    cases = [expanded(in_function("%a: <?xi8 | 6>", body.format(size))) for size in (6, 5)]
    full, partial = run(cases, hlo_test_infer=True)
    assert "types0 = tensor<6xi8>" in full
    assert expanded("types0 = <?xi8 | 6>") in partial


def test_every_stablehlo_op_has_a_constructor():
    names = {name for name in FORMS if name.startswith("stablehlo.")} - {"stablehlo.return"}
    assert names - load_program([]).vocabulary.functions.keys() == set()


def test_rare_ops_are_loaded_only_where_they_are_named():
    omitted = unneeded_core("stablehlo.add", read_sources([]))
    assert omitted - unneeded_core("stablehlo.while", read_sources([])) == {"core/stablehlo-effects.egg"}
    assert "stablehlo.while" not in load_program([], input_text="stablehlo.add").vocabulary.functions


def test_the_sample_ops_are_accepted():
    outputs = run([variants.in_function(text) for text in variants.sample_ops()])
    assert [str(output) for output in outputs if isinstance(output, Error)] == []


def test_no_valid_public_case_is_refused(shared):
    paths = [
        path
        for name in ("shardy", "stablehlo-interpret", "stablehlo-tests")
        for path in (shared / "corpus" / name).rglob("*.mlir")
    ]
    cases = [case.text + "\n" for path in sorted(paths) for case in split_cases(Source.read(path))]
    valid = [case for case in cases if "func.func" in case and "expected-error" not in case]
    assert len(valid) > 1000
    assert [str(output) for output in run(valid, hlo_test_infer=True) if isinstance(output, Error)] == []


def test_ops_with_other_numbers_are_refused_only_if_jaxlib_refuses_them():
    # jaxlib does not verify torch_index_select at all.
    cases = [case for case in variants.variants(250, seed=0) if "torch_index_select" not in case]
    refusals = {
        case: output for case, output in zip(cases, run(cases), strict=True) if isinstance(output, Error)
    }
    assert len(refusals) > len(cases) // 4
    assert [str(error) for case, error in refusals.items() if as_jaxlib_prints(case)] == []
