"""Every op that the interpreter can run, by name."""

from eqsat_opt.backend.interpreter import (
    arith,
    calls,
    checks,
    chlo,
    contractions,
    control,
    hlo_elementwise,
    indexing,
    layout,
    linalg,
    memref,
    numerics,
    packing,
    process,
    reductions,
    sorting,
    structured,
    tensor,
    tf,
    tosa,
    tosa_structure,
)
from eqsat_opt.backend.interpreter.site import Meaning, named

# These treat each element alone, so a scalar body made of them can run on whole arrays at once.
LANEWISE: dict[str, Meaning] = {
    **arith.LANEWISE,
    **chlo.LANEWISE,
    **hlo_elementwise.LANEWISE,
    **linalg.LANEWISE,
    **tensor.LANEWISE,
}

# These only say where a value lives, so they run even in a form that the reader does not know.
ANNOTATIONS: dict[str, Meaning] = named("sdy", {"reshard sharding_constraint": lambda _, x: x}) | tf.WRAPPERS

MEANINGS: dict[str, Meaning] = {
    **ANNOTATIONS,
    **LANEWISE,
    **calls.MEANINGS,
    **checks.MEANINGS,
    **chlo.MEANINGS,
    **contractions.MEANINGS,
    **control.MEANINGS,
    **indexing.MEANINGS,
    **layout.MEANINGS,
    **linalg.MEANINGS,
    **memref.MEANINGS,
    **numerics.MEANINGS,
    **packing.MEANINGS,
    **process.MEANINGS,
    **reductions.MEANINGS,
    **sorting.MEANINGS,
    **structured.MEANINGS,
    **tensor.MEANINGS,
    **tf.MEANINGS,
    **tosa.MEANINGS,
    **tosa_structure.MEANINGS,
}

# The operands of these do not determine their results, or folding them would drop what they say.
UNFOLDABLE = frozenset({*ANNOTATIONS, *memref.MEANINGS, *process.MEANINGS, "linalg.index", "tensor.empty"})
