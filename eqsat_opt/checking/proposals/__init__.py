"""For each constructor, a way to choose operands and attributes that give a wanted type.

A proposal need not be right: the shape rules and the guards reject what does not fit.
"""

from eqsat_opt.checking.drafts import Proposer
from eqsat_opt.checking.proposals import applied, contractions, expressions, layout, linalg, scalars
from eqsat_opt.checking.rulebook import Rulebook

_PROPOSERS: dict[str, Proposer] = {
    **contractions.PROPOSERS,
    **expressions.PROPOSERS,
    **layout.PROPOSERS,
    **linalg.PROPOSERS,
    **scalars.PROPOSERS,
}


def proposer_for(book: Rulebook, constructor: str) -> Proposer:
    return _PROPOSERS.get(
        constructor, applied.propose if constructor in book.shared_nodes else scalars.any_op
    )
