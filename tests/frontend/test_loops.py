"""Loops, branches, buffers and the named ops of linalg read and print in every form."""

import re

import pytest

from eqsat_opt.dialects.nests import NESTS, indexing_maps
from eqsat_opt.frontend.affine import parse_affine
from eqsat_opt.ir.location import Error
from tests.frontend.oracles import as_mlir_opt_prints, read, reprinted, respelled

PROGRAM = """\
func.func @f(%m: memref<8x8xf32>, %n: index, %t: tensor<8x8xf32>, %c: i1, %o: tensor<8xf32>, %x: f32, %k: i32) -> f32 {
 %r = affine.for %i = max affine_map<(d0)->(0,d0)>(%n) to %n step 2 iter_args(%a = %x) -> (f32) {
   %v = affine.load %m[%i + 1, symbol(%n) + %i] : memref<8x8xf32>
   affine.store %v, %m[%i, 3] {foo} : memref<8x8xf32>
   affine.if affine_set<(d0)[s0]: (d0 - s0 >= 0)>(%i)[%n] {
     affine.store %v, %m[%i, 3] : memref<8x8xf32> } {bar}
   affine.yield %v : f32
 } {foo}
 affine.for %i = 0 to 5 {}
 scf.for %j = %k to %k step %k : i32 { } {foo}
 scf.if %c { }
 scf.if %c { } else {
   memref.store %x, %m[%n, %n] : memref<8x8xf32>
 }
 %w = scf.while (%a = %x) : (f32) -> f32 { scf.condition(%c) %a : f32 } do {
   ^bb0(%b: f32): scf.yield %b : f32 } attributes {foo}
 %s = linalg.reduce { arith.addf } ins(%t : tensor<8x8xf32>) outs(%o : tensor<8xf32>) dimensions = [1]
 %s2 = linalg.reduce ins(%t : tensor<8x8xf32>) outs(%o : tensor<8xf32>)
   dimensions = [1] (%a: f32, %b: f32) { %q = arith.subf %a, %b : f32
 %q2 = arith.subf %q, %b : f32
 linalg.yield %q2 : f32 }
 %s3 = linalg.map { arith.subf } ins(%t, %t : tensor<8x8xf32>, tensor<8x8xf32>) outs(%t : tensor<8x8xf32>)
 %s4 = linalg.reduce { arith.subf } ins(%t : tensor<8x8xf32>) outs(%o : tensor<8xf32>) dimensions = [1]
 %e = tensor.extract_slice %t[%n, 0] [1, 8] [1, 1] : tensor<8x8xf32> to tensor<8xf32>
 %e2 = tensor.insert_slice %e into %t[%n, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
 %e3 = tensor.insert %x into %t[%n, %n] : tensor<8x8xf32>
 %e4 = tensor.splat %x[%n] : tensor<?xf32>
 %e5 = tensor.concat dim(0) %e, %e : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
 %p = tensor.pad %o nofold low[1] high[%n] { ^bb0(%i: index): tensor.yield %x : f32 } : tensor<8xf32> to tensor<?xf32>
 %al = memref.alloc(%n) {alignment = 8} : memref<?xf32>
 %sv = memref.subview %m[0, 0] [2, 2] [1, 1] : memref<8x8xf32> to memref<2x2xf32, strided<[8, 1]>>
 %l = memref.load %m[%n, %n] : memref<8x8xf32>
 %sw = scf.index_switch %n -> f32 case 2 { scf.yield %x : f32 } default { scf.yield %l : f32 }
 %lo, %hi = arith.addui_extended %k, %k : i32, i1
 %pp = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x) -> f32 {
   scf.reduce(%x : f32) { ^bb0(%a: f32, %b: f32): scf.reduce.return %a : f32 } }
 return %r : f32
}
"""


def test_every_op_is_decoded_and_every_value_typed():
    ops = list(read(PROGRAM).body.walk())
    assert [op.name for op in ops if not op.is_decoded] == []
    assert all(value.type.element for op in ops for value in (*op.results, *op.inner_definitions()))


@pytest.mark.parametrize("version", [19, 22])
def test_mlir_opt_reads_each_form_as_the_input(version):
    generic = reprinted(PROGRAM, generic=True)
    texts = [PROGRAM, reprinted(PROGRAM), generic, respelled(read(PROGRAM)), respelled(read(generic))]
    outputs = as_mlir_opt_prints(version, texts)
    assert outputs[0]
    assert set(outputs) == {outputs[0]}


def test_an_implied_terminator_is_there_but_is_not_printed():
    text = "func.func @f() {\n  affine.for %i = 0 to 5 {\n  }\n  return\n}\n"
    assert [op.name for op in read(text).body.walk()][1:3] == ["affine.for", "affine.yield"]
    assert reprinted(text) == text


def test_subscripts_become_a_map_over_distinct_operands():
    (load,) = (op for op in read(PROGRAM).body.walk() if op.name == "affine.load")
    assert [value.name for value in load.operands] == ["m", "i", "n"]
    assert load.attributes["map"] == parse_affine("affine_map<(d0)[s0] -> (d0 + 1, s0 + d0)>")


def test_a_loop_needs_a_body():
    with pytest.raises(Error, match="needs a body"):
        read('func.func @f(%n: index) { "scf.for"(%n, %n, %n) : (index, index, index) -> ()\n return }')


def named_op(name, nest):
    """With a stride of 2 and a dilation of 3, where it has them."""
    extents = {letter: 2 + at for at, letter in enumerate(nest.loops)}
    extents |= {a.upper(): 2 * extents[a] + 3 * extents[b] - 4 for a, b in ("dz", "hy", "wx") if b in extents}
    a, b, c = (f"tensor<{''.join(f'{extents[letter]}x' for letter in letters)}i32>" for letters in nest[:3])
    steps = [
        f"{key} = dense<{n}> : tensor<{nest.window_rank}xi64>"
        for key, n in (("strides", 2), ("dilations", 3))
    ]
    attributes = f"{{{', '.join(steps)}}}" if nest.window_rank and name.count("_") > 1 else ""
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = {name} {attributes} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


def renumbered(maps):
    """The maps' text, with the loops named in the order of first use."""
    names = {}
    text = " ".join(str(result) for map in maps for result in map.results)
    return re.sub(r"d\d+", lambda match: names.setdefault(match[0], f"l{len(names)}"), text)


def test_named_ops_have_the_maps_that_mlir_gives_them():
    texts = [named_op(name, nest) for name, nest in NESTS.items()]
    outputs = as_mlir_opt_prints(19, texts, "--linalg-generalize-named-ops")
    for text, output in zip(texts, outputs, strict=True):
        (ours,) = (op for op in read(text).body.walk() if op.name in NESTS)
        if output or ours.name != "linalg.conv_2d_nhwgc_gfhwc":  # it came with LLVM 20
            (theirs,) = (op for op in read(output).body.walk() if op.name == "linalg.generic")
            assert renumbered(indexing_maps(ours)) == renumbered(theirs.attributes["indexing_maps"]), (
                ours.name
            )
