"""Makes the inputs on which a claim fails into the simplest counterexample."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from eqsat_opt.backend.arrays import Array, kind_of, type_of
from eqsat_opt.backend.interpreter.conversion import doubled
from eqsat_opt.checking import elements, values
from eqsat_opt.checking.comparison import RUN_ERRORS, Comparison, message_of
from eqsat_opt.checking.evaluation import NoMeaning, Run
from eqsat_opt.checking.findings import Counterexample
from eqsat_opt.checking.leeway import Leeway
from eqsat_opt.checking.sides import Inputs, Sides
from eqsat_opt.egraph.terms import Term

_MOST_RUNS = 400


def counterexample(
    comparison: Comparison, inputs: Inputs, flaw: str = "", remark: str = ""
) -> Counterexample:
    """With a `flaw`, the claim is false whatever its inputs."""
    sides = comparison.sides

    def shrunk() -> Counterexample:
        with np.errstate(all="ignore"):
            least = inputs if flaw else _shrunk(comparison, inputs)
            results = (
                _result(comparison, least, sides.claim.left),
                _result(comparison, least, sides.claim.right),
            )
        shown = {term: f"{_text(least[term])} : {item.declared}" for term, item in sides.inputs.items()}
        return Counterexample(sides.claim, size, shown, results, flaw or remark)

    size = _size(sides, bool(flaw))
    return Counterexample(sides.claim, size, shrunk=shrunk)


def _size(sides: Sides, has_flaw: bool) -> tuple[int, ...]:
    inputs = sides.inputs.values()
    places = {element: at for at, element in enumerate(elements.ELEMENTS)}
    return (
        has_flaw,
        any(not item.declared.is_static for item in inputs),
        any(not item.type.size for item in inputs),
        len(sides.nodes) - len(inputs) + len(sides.flags),
        max((item.type.size + item.type.rank for item in inputs), default=0),
        # With an input for each variable, it reads as the rule does.
        -len(inputs),
        sum(item.type.size for item in inputs),
        sum(places.get(type.element, len(places)) for type in sides.types.values()),
    )


def _shrunk(comparison: Comparison, inputs: Inputs) -> Inputs:
    is_generic = not comparison.fails(inputs, is_generic=False)
    runs_left = _MOST_RUNS
    while True:
        for candidate in islice(_simpler(comparison, inputs, is_generic), runs_left):
            runs_left -= 1
            if comparison.fails(candidate, is_generic):
                inputs = candidate
                break
        else:
            return inputs


def _simpler(comparison: Comparison, inputs: Inputs, is_generic: bool) -> Iterator[Inputs]:
    for term, item in comparison.sides.inputs.items():
        for array in values.simpler(inputs[term]) if item.content is None else ():
            if _is_fair(array, comparison.leeway, is_generic):
                yield inputs | {term: array}


def _is_fair(array: Array, leeway: Leeway, is_generic: bool) -> bool:
    """Whether a simpler input is still one that the claim is held to."""
    if leeway is Leeway.NONE or kind_of(array.dtype) not in "fc":
        return True
    sizes = np.abs(doubled(array))
    is_fair = (sizes >= 1 / 16) & (sizes <= 8)
    if not is_generic:
        is_fair |= sizes == 0
    if leeway is Leeway.SUM_ORDER:
        is_fair |= ~np.isfinite(sizes)
    return bool(np.all(is_fair))


def _result(comparison: Comparison, inputs: Inputs, side: Term) -> str:
    try:
        outcome = Run(comparison.sides.evaluator, inputs, comparison.mode)[side]
    except (*RUN_ERRORS, NoMeaning) as error:
        return f"an error: {message_of(error)}"
    if np.any(outcome.trap):
        return "undefined behaviour"
    if np.any(outcome.poison) and comparison.leeway is not Leeway.REALS:
        return "poison" if np.all(outcome.poison) else f"poison at {np.argwhere(outcome.poison)[0].tolist()}"
    type = comparison.sides.types.get(side)
    return ", ".join(
        f"{_text(x)} : {type if type and type.is_static else type_of(x)}" for x in outcome.arrays
    )


def _text(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_text(array[at, ...]) for at in range(len(array)))}]"
    text = str(array[()]).lower()
    return f"{text}.0" if kind_of(array.dtype) == "f" and text.lstrip("-").isdecimal() else text
