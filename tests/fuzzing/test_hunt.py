"""A seeded share of the hunt, and tests of the hunt itself."""

import random
import re
from collections import defaultdict
from contextlib import suppress
from itertools import count

import pytest

from eqsat_opt.egraph.rules.loading import load_program
from eqsat_opt.egraph.rules.vocabulary import is_op_name
from tests.fuzzing import parsers
from tests.fuzzing.drafts import Draft, Unfit, require
from tests.fuzzing.families import FAMILIES
from tests.fuzzing.hunt import batch
from tests.fuzzing.judges import Judge
from tests.fuzzing.mutation import mutated
from tests.fuzzing.on_xla import Xla
from tests.fuzzing.shrinking import shrunk
from tests.meaning import body_ops, function
from tests.tensorflow.programs import CASES

NOT_GENERATED = {
    "jaxlib or mlir-opt 22 does not know them": """arith.maxf arith.minf tosa.div stablehlo.exp2 stablehlo.log2 stablehlo.fma
        stablehlo.collective_reduce linalg.matmul_transpose_a linalg.matmul_transpose_b linalg.batch_matmul_transpose_a
        linalg.batch_matmul_transpose_b""",
    "they need a host or quantized types, which the interpreter lacks": """stablehlo.async_done stablehlo.async_start
        stablehlo.infeed stablehlo.outfeed stablehlo.recv stablehlo.send stablehlo.uniform_dequantize stablehlo.uniform_quantize""",
}
# The steps of TensorFlow are slow, so this test goes by their table.
OF_TENSORFLOW = {case.op for case in CASES} | set(
    re.findall(
        r"\S+",
        """tf.Const tf.SquaredDifference tf.FusedBatchNorm
    tf.FusedBatchNormV2 tf.FusedBatchNormV3 tfl.no_value tfl.pseudo_const""",
    )
)


@pytest.mark.parametrize(
    ("family", "setting", "size"),
    [
        ("stablehlo", "tight limits", 20),
        ("stablehlo", "mutants", 15),
        ("linalg", "some rule files", 10),
    ],
)
def test_random_programs_keep_their_meaning(family, setting, size):
    faults, judge = batch(1, family, setting, size)
    assert faults == []
    assert judge.tallies["programs"]["in all"] > size / 2


def test_random_programs_give_the_same_on_xla():
    faults, judge = batch(2, "stablehlo", "all rules", 16, Xla())
    assert faults == []
    assert judge.tallies["XLA"]["agrees"] > 4


def test_a_false_rule_is_found_and_shrunk(rule_file):
    text = function(
        """%0 = stablehlo.negate %x : T
        %1 = stablehlo.abs %0 : T
        %r = stablehlo.add %1, %1 : T"""
    )
    judge = Judge(FAMILIES["tensorflow"], {"rules": [rule_file("(rewrite (stablehlo.abs x) x)")]})
    (fault,) = judge.faults([text])
    assert fault.kind == "different"
    assert body_ops(shrunk(fault, judge).text) == ["abs"]


def ops_written_by(step, theme):
    """Takes the choices in turn, not at random, until the step has long written nothing new."""
    found, idle, turns = set(), 0, defaultdict(count)

    def in_turn(items):
        items = tuple(items.split() if isinstance(items, str) else items)
        require(items)
        return items[next(turns[items]) % len(items)]

    while idle < 20 + 4 * len(found):
        draft = Draft(
            f"p{len(found)}n{idle}", theme._replace(steps=(lambda d, x: x,), views=theme.views[-1:])
        )
        draft.habit = in_turn
        with suppress(Unfit):
            step(draft, draft.argument(*draft.extents(draft.pick(theme.ranks)), container=theme.container))
        written = set(re.findall(r'(?m)^(?:%.*? = )?"?([a-z]+\.[\w-]+)', "\n".join(draft.lines)))
        idle, found = idle + 1 if written <= found else 0, found | written
    return found


def test_every_op_with_a_constructor_is_generated():
    steps = {
        (step, theme.constant): theme
        for name in ("stablehlo", "linalg", "loops", "tosa", "old-tosa")
        for theme in FAMILIES[name].themes
        for step in theme.steps
        if not step.__module__.endswith("patterns")
    }
    generated = {op for (step, _), theme in steps.items() for op in ops_written_by(step, theme)}
    generated |= OF_TENSORFLOW | {op.replace("stablehlo", "mhlo") for op in generated}
    declared = {
        name.partition("/")[0] for name in load_program(None).vocabulary.functions if is_op_name(name)
    }
    listed = {op for ops in NOT_GENERATED.values() for op in ops.split()}
    assert (
        " ".join(sorted(declared - generated - listed - {op.replace("stablehlo", "mhlo") for op in listed}))
        == ""
    )


@pytest.mark.parametrize(
    ("name", "size"), [("mlir", 50), ("affine", 100), ("rules", 4), ("machine", 100), ("experiment", 50)]
)
def test_a_parser_gives_a_result_or_a_located_error(name, size, tmp_path):
    target, rng = parsers.TARGETS[name], random.Random(0)
    for seed in rng.choices(target.seeds(), k=size):
        parsers.check(target, mutated(seed, rng).encode(), tmp_path / "input")
