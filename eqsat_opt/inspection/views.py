"""The forms of output that show the e-graph instead of the result."""

from eqsat_opt.egraph.trace import Trace
from eqsat_opt.inspection.exports import egglog_program, gym_json
from eqsat_opt.inspection.page import page
from eqsat_opt.ir.location import Source
from eqsat_opt.statistics import Statistics


def view(emit: str, source: Source, result: str, trace: Trace, statistics: Statistics) -> str:
    if emit == "html":
        return page(source, result, trace, statistics)
    return egglog_program(trace) if emit == "egglog" else gym_json(trace)
