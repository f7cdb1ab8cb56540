"""Ops, names and regions are found in dialects that we know nothing of."""

import pytest

from eqsat_opt.backend.printer import print_module
from eqsat_opt.frontend.parser import split_cases
from eqsat_opt.ir.location import Source
from tests.frontend.oracles import read, reprinted

FOREIGN = """\
!handle = !acme.handle<"a}b", 3>
acme.kernel @entry(%arg: !handle) attributes {grid = [1, 2]} {
  %0:2 = acme.split %arg {"quoted key" = "%not_a_value"} : !handle -> (f32, f32)
  %1 = arith.addf %0#0, %0#1 : f32
  acme.loop %i = %1 to %1 step 2 {
    acme.store %i, %arg[%1] <volatile> : f32
  } else {
    acme.trap 3
  }
  cf.br ^exit(%1 : f32)
^exit(%result: f32):
  acme.return %result : f32 loc("kernel.py":3:1)
}
"""


def names(text):
    return [op.name for op in read(text).body.walk()]


def test_unknown_ops_keep_their_text():
    assert reprinted(FOREIGN) == FOREIGN


def test_known_ops_among_unknown_ones_are_decoded():
    assert [op.name for op in read(FOREIGN).body.walk() if op.is_decoded] == ["arith.addf", "cf.br"]


def test_line_breaks_are_no_guide():
    assert names(" ".join(FOREIGN.split())) == names(FOREIGN)
    assert names("%0\n=\narith.constant\n1\n:\ni8\nacme.use\n%0") == ["arith.constant", "acme.use"]


def test_a_header_binds_names_that_are_not_in_scope():
    (loop,) = (op for op in read(FOREIGN).body.walk() if op.name == "acme.loop")
    assert [value.name for value in loop.binders] == ["i"]
    assert [value.name for value in loop.operands] == ["1", "1"]


def test_an_unknown_attribute_is_kept_aside():
    (op,) = read("%0 = arith.constant {acme.pinned} 1 : i8").body.walk()
    assert op.extra_attributes == {"acme.pinned": ""}


def test_a_known_op_in_an_unknown_form_stays_opaque():
    text = "%0 = stablehlo.iota along = [0] : tensor<4xi8>\n"
    assert not read(text).body.blocks[0].operations[0].is_decoded
    assert reprinted(text, generic=True) == text


def test_aliases_may_follow_their_uses_in_locations():
    assert (
        reprinted('acme.op loc(#here)\n#here = loc("f":1:2)\n')
        == '#here = loc("f":1:2)\nacme.op loc(#here)\n'
    )


def test_resources_survive():
    section = '{-#\n  dialect_resources: {builtin: {blob: "0x0100000007"}}\n#-}\n'
    text = f"acme.op dense_resource<blob> : tensor<1xi8>\n\n{section}"
    assert reprinted(text) == text


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", ' // naïve 注釈 { "%x\n'),
        lambda text: text.encode() + b"// Latin-1: \xe9\n",
    ],
    ids=["crlf", "byte-order mark", "comments", "bytes that are not UTF-8"],
)
def test_encodings_and_comments_change_nothing(disguise):
    assert reprinted(disguise(FOREIGN)) == FOREIGN


def test_an_empty_file_is_an_empty_module():
    assert reprinted("// nothing\n") == ""


def test_cases_know_their_first_lines():
    cases = split_cases(Source.of("f", "a.b\n// -----\n\nc.d\n  // -----\ne.f // -----\n"))
    assert [(case.first_line, case.text.split()[0]) for case in cases] == [(1, "a.b"), (3, "c.d"), (6, "e.f")]


def test_a_region_keeps_the_space_before_it():
    text = "acme.graph {\n  acme.first\n} {\n  acme.second\n}\n"
    assert print_module(read(text)) == text


def test_a_constraint_may_end_in_a_parenthesis():
    text = '#set = affine_set<(d0) : ((d0 floordiv 2) >= 0, (d0 - 1) > = 0)>\n"a.b"() {c = #set} : () -> ()\n'
    assert [len(item.results) for item in read(text).affine.values()][-1] == 2
