"""For each constructor, a way to choose operands and attributes that give a wanted type.

A proposal need not be right: the shape rules and the guards reject what does not fit.
"""

from eqsat_opt.checking.building import Proposer
from eqsat_opt.checking.proposals import applied, contractions, expressions, layout, linalg, scalars

PROPOSERS: dict[str, Proposer] = {
    **contractions.PROPOSERS,
    **expressions.PROPOSERS,
    **layout.PROPOSERS,
    **linalg.PROPOSERS,
    **scalars.PROPOSERS,
    "shorthand": applied.propose,
}
""""shorthand" serves every other node that stands for many ops, and "" all the rest."""
