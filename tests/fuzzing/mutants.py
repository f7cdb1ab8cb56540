"""Runs the whole pipeline on programs that are changed a little, and so are mostly invalid."""

import re
import traceback

from eqsat_opt.egraph.limits import Limits
from eqsat_opt.ir.location import Source
from eqsat_opt.pipeline import Settings, process
from tests.frontend.oracles import MARKER
from tests.fuzzing.judges import Fault, in_halves


def faults_of_mutants(texts, family):
    """Each text must give a result or a located error, and a result if the other tool reads it."""

    def faults(texts):
        source = Source.of("input.mlir", MARKER.join(texts))
        settings = Settings(
            split_input_file=True, limits=Limits(iterations=12, node_limit=200_000), **family.options
        )
        try:
            _, errors = process(source, settings)
        except Exception as error:
            yield from in_halves(
                faults, texts, Fault(type(error).__name__, traceback.format_exc(-4), source.text)
            )
            return
        for error in errors:
            place = re.match(r"input\.mlir:(\d+):\d+: error: ", str(error))
            if place is None:
                yield Fault("not located", str(error), "")
                continue
            case = source.text.splitlines(keepends=True)[: int(place[1]) - 1].count(MARKER)
            refused[texts[case]] = str(error)

    refused = {}
    found = list(faults(texts))
    valid = [
        text
        for text, is_valid in zip(refused, family.accepts(list(refused)), strict=True)
        if is_valid and family.reader and "legalize_to" not in family.options
    ]
    return found + [Fault("valid, but refused", refused[text], text) for text in valid]
