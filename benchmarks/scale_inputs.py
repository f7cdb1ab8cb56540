"""Programs of any size, for `benchmarks.scale`."""

import random
from collections.abc import Iterator

_ROWS, _SQUARE, _VECTOR, _SCALAR = "tensor<16x64xf32>", "tensor<64x64xf32>", "tensor<16xf32>", "tensor<f32>"
_LAYER = f"""
  %t@ = stablehlo.transpose %w@, dims = [1, 0] : ({_SQUARE}) -> {_SQUARE}
  %p@ = stablehlo.dot_general %x@, %t@, contracting_dims = [1] x [0] : ({_ROWS}, {_SQUARE}) -> {_ROWS}
  %q@ = stablehlo.transpose %p@, dims = [1, 0] : ({_ROWS}) -> tensor<64x16xf32>
  %e@ = stablehlo.exponential %q@ : tensor<64x16xf32>
  %f@ = stablehlo.transpose %e@, dims = [1, 0] : (tensor<64x16xf32>) -> {_ROWS}
  %z@ = stablehlo.constant dense<0.0> : {_SCALAR}
  %s@ = stablehlo.reduce(%f@ init: %z@) applies stablehlo.add across dimensions = [1]
      : ({_ROWS}, {_SCALAR}) -> {_VECTOR}
  %c@ = stablehlo.broadcast_in_dim %s@, dims = [0] : ({_VECTOR}) -> tensor<16x1xf32>
  %b@ = stablehlo.broadcast_in_dim %c@, dims = [0, 1] : (tensor<16x1xf32>) -> {_ROWS}
  %d@ = stablehlo.divide %f@, %b@ : {_ROWS}
  %x+ = stablehlo.add %x@, %d@ : {_ROWS}"""


def layers(depth: int, name: str = "main") -> str:
    """Eleven ops a layer: a product and a softmax, among transposes."""
    weights = "".join(f", %w{layer}: {_SQUARE}" for layer in range(depth))
    body = "".join(_LAYER.replace("@", str(at)).replace("+", str(at + 1)) for at in range(depth))
    return f"func.func @{name}(%x0: {_ROWS}{weights}) -> {_ROWS} {{{body}\n  return %x{depth} : {_ROWS}\n}}\n"


def functions(count: int) -> str:
    return "".join(layers(5, f"f{number}") for number in range(count))


def chain(length: int) -> str:
    """Each op uses the one before."""
    ops = ("tanh %v{0}", "add %v{0}, %v0", "multiply %v{0}, %v0", "sine %v{0}")
    body = "".join(f"  %v{at + 1} = stablehlo.{ops[at % 4].format(at)} : {_ROWS}\n" for at in range(length))
    return f"func.func @main(%v0: {_ROWS}) -> {_ROWS} {{\n{body}  return %v{length} : {_ROWS}\n}}\n"


def additions(length: int) -> str:
    """Of integers, so that the rules collect them into one product."""
    body = "".join(f"  %v{at + 1} = arith.addi %v{at}, %step : i32\n" for at in range(length))
    return f"func.func @main(%v0: i32, %step: i32) -> i32 {{\n{body}  return %v{length} : i32\n}}\n"


def weights(megabytes: int, form: str) -> Iterator[str]:
    """In pieces. Each weight is a megabyte of text: "hex", "decimal" or "resource"."""
    side = 300 if form == "decimal" else 360
    square, rows = f"tensor<{side}x{side}xf32>", f"tensor<8x{side}xf32>"
    generator = random.Random(0)

    def digits() -> str:
        return generator.randbytes(4 * side * side).hex().upper()

    def literal(number: int) -> str:
        if form == "decimal":
            row = ", ".join(f"{generator.random():.7f}" for _ in range(side))
            return f"dense<[{', '.join([f'[{row}]'] * side)}]>"
        return f'dense<"0x{digits()}">' if form == "hex" else f"dense_resource<w{number}>"

    yield f"func.func @main(%x0: {rows}) -> {rows} {{\n"
    for at in range(megabytes):
        yield f"""  %w{at} = stablehlo.constant {literal(at)} : {square}
  %t{at} = stablehlo.transpose %w{at}, dims = [1, 0] : ({square}) -> {square}
  %x{at + 1} = stablehlo.dot_general %x{at}, %t{at}, contracting_dims = [1] x [0]
      : ({rows}, {square}) -> {rows}\n"""
    yield f"  return %x{megabytes} : {rows}\n}}\n"
    if form == "resource":
        yield "{-#\n  dialect_resources: {\n    builtin: {\n"
        yield from (f'{"," if at else ""}\n      w{at}: "0x04000000{digits()}"' for at in range(megabytes))
        yield "\n    }\n  }\n#-}\n"


COMMUTE_AND_ASSOCIATE = """(rewrite (arith.addi x y) (arith.addi y x))
(birewrite (arith.addi (arith.addi x y) z) (arith.addi x (arith.addi y z)))"""


def long_sum(terms: int) -> str:
    arguments = "".join(f", %a{at}: i32" for at in range(1, terms))
    body = "".join(f"  %s{at} = arith.addi %s{at - 1}, %a{at} : i32\n" for at in range(1, terms))
    return f"func.func @main(%s0: i32{arguments}) -> i32 {{\n{body}  return %s{terms - 1} : i32\n}}\n"
