"""A proof is only as good as z3's meaning of each op, so that is held to the interpreter's."""

import itertools
import random

import numpy as np
import pytest
import z3

from eqsat_opt.backend.arrays import bits_of, dtype_of
from eqsat_opt.backend.interpreter import evaluate
from eqsat_opt.checking import elements, undefined, values
from eqsat_opt.checking.proofs import meanings
from eqsat_opt.checking.proposals.scalars import choices_for
from eqsat_opt.checking.stock import operation
from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.ir.operations import Value
from eqsat_opt.ir.types import Type

ELEMENTS = ("i1", "i8", "ui8", "f16", "f32")
POINTS = 8


def variants(name):
    """The op's attributes, and the element type of its result if they give it."""
    options = {item.name: choices_for(item) for item in FORMS[name].attributes if choices_for(item)}
    names = {item.name for item in FORMS[name].attributes}
    options |= {"element": ELEMENTS} if "element" in names else {}
    options |= {"compare_type": ("NOTYPE",)} if "compare_type" in names else {}
    options |= {"overflowFlags": (frozenset({"nsw"}), frozenset({"nuw"}))} if "overflowFlags" in names else {}
    return [dict(zip(options, chosen, strict=True)) for chosen in itertools.product(*options.values())]


def as_z3(x, element):
    bits = z3.BitVecVal(int(bits_of(x)), Type(element).element_bits)
    return z3.fpBVToFP(bits, meanings.sort_of(element, bits.ctx)) if elements.is_inexact(element) else bits


def disagreements(name, count, attributes, source, target, rng):
    types = [Type.tensor((), "i1" if at < elements.main_operand(name) else source) for at in range(count)]
    if not elements.is_valid(name, types, attributes):
        return
    spare = types[:1] * name.startswith("linalg.")
    op = operation(name, [Value(type) for type in types + spare], [Type.tensor((), target)], attributes)
    flags = undefined.flags_of(attributes)
    for _ in range(POINTS if len(attributes) < 2 else 4):
        arrays = [np.asarray(rng.choice(values.notable(dtype_of(type)))) for type in types]
        operands = [as_z3(x, type.element) for x, type in zip(arrays, types, strict=True)]
        result = meanings.result_of(name, op.attributes, operands, source, target)
        if result is None:
            return
        if "bitcast" in name and np.isnan(arrays[0]):
            continue  # z3 leaves the bits of a NaN open.
        lost = z3.Or([*meanings.traps(name, operands), *meanings.poisons(name, flags, operands, result)])
        expected = lost
        if not undefined.traps(name, arrays):
            (found,) = evaluate(op, arrays + arrays[: len(spare)])
            is_poison = undefined.poisons(name, flags, arrays, found)
            expected = lost if is_poison else z3.And(z3.Not(lost), result == as_z3(found, target))
        if not z3.is_true(z3.simplify(expected)):
            yield name, attributes, source, arrays


@pytest.mark.parametrize("dialect", ["stablehlo.", "arith.", "math.", "tosa.", "linalg."])
def test_z3_agrees_with_the_interpreter(dialect):
    rng, wrong, count = random.Random(0), [], 0
    for name, function in load_program([]).vocabulary.functions.items():
        node = function.expansion
        if name.startswith(dialect) and name in FORMS and node and node[0] in ("Unary", "Binary", "Ternary"):
            spec = node[1][3].strip('"')
            for attributes, source in itertools.product(variants(name), ELEMENTS):
                target = attributes.get("element") or spec.replace("$", source).replace("%", source)
                if target in ELEMENTS and node[1][2] not in ('"first"', '"stretched two"'):
                    count += 1
                    with np.errstate(all="ignore"):
                        wrong += disagreements(name, len(node) - 2, attributes, source, target, rng)
    assert count > 50
    assert not wrong
