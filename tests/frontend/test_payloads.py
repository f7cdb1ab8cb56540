import numpy as np
import pytest

import eqsat_opt
from eqsat_opt.ir.location import Source
from tests.meaning import body_ops, optimized

SIDE = 100
TYPE = f"tensor<{SIDE}x{SIDE}xf32>"
WEIGHTS = np.random.default_rng(0).normal(size=(SIDE, SIDE)).astype("<f4")
DIGITS = WEIGHTS.tobytes().hex().upper()
ROWS = [f"[{', '.join(f'{number:.6e}' for number in row)}]" for row in WEIGHTS]
RESOURCES = f'{{-#\n  dialect_resources: {{ builtin: {{ w: "0x04000000{DIGITS}" }} }}\n#-}}\n'
LITERALS = {
    "hex": f'dense<"0x{DIGITS}">',
    "list": f"dense<[{', '.join(ROWS)}]>",
    "lines": f"dense<[{',\n    '.join(ROWS)}]>",
    "resource": "dense_resource<w>",
}


def program(form, last="stablehlo.subtract %a, %t"):
    return f"""func.func @main(%x: {TYPE}) -> {TYPE} {{
  %w = stablehlo.constant {LITERALS[form]} : {TYPE}
  %v = stablehlo.constant {LITERALS[form]} : {TYPE}
  %t = stablehlo.transpose %v, dims = [1, 0] : ({TYPE}) -> {TYPE}
  %a = stablehlo.multiply %x, %w : {TYPE}
  %r = {last} : {TYPE}
  return %r : {TYPE}
}}
{RESOURCES if form == "resource" else ""}"""


@pytest.mark.parametrize("form", LITERALS)
def test_large_constants_are_set_aside_and_come_back(form):
    assert len(Source.of("", program(form)).abridged().text) < 2000
    result = optimized(program(form))
    assert body_ops(result).count("constant") == 1
    assert " ".join(LITERALS[form].split()) in result
    assert (RESOURCES in result) == (form == "resource")


def test_an_unknown_op_keeps_its_large_attribute():
    text = f'"acme.table"() {{bytes = "0x{DIGITS}", value = {LITERALS["list"]} : {TYPE}}} : () -> ()\n'
    assert eqsat_opt.optimize(text).text == text


def test_an_error_after_a_large_constant_has_its_line():
    text = program("lines", last="stablehlo.subtract %a, %missing")
    with pytest.raises(eqsat_opt.Error, match=rf"<input>:{text[: text.index('%missing')].count('\n') + 1}:"):
        eqsat_opt.optimize(text)


def test_a_large_constant_is_still_checked():
    with pytest.raises(eqsat_opt.Error, match=r"lists 9900 elements") as caught:
        eqsat_opt.optimize(program("list").replace(f"{ROWS[0]}, ", ""))
    assert "\0" not in str(caught.value)
