"""The e-graph after extraction, and which of its classes each value of the result belongs to."""

from dataclasses import dataclass, field
from functools import cached_property

from eqsat_opt.egraph.class_terms import add_terms
from eqsat_opt.egraph.extraction import Choice
from eqsat_opt.egraph.reading import BlockReading
from eqsat_opt.egraph.rules.program import Script
from eqsat_opt.egraph.terms import ClassId, Term
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.regions import last_of


@dataclass(eq=False)
class ExtractedBlock:
    reading: BlockReading
    choice: Choice
    classes: dict[Value, ClassId]


@dataclass
class Saturated:
    script: Script | None = None
    """The rules of the supervisor's e-graph; None if a limit left no e-graph."""
    blocks: list[ExtractedBlock] = field(default_factory=list)
    replacements: dict[Value, Value] = field(default_factory=dict)

    def add_block(
        self,
        reading: BlockReading,
        choice: Choice,
        values: dict[ClassId, Value],
        replacements: dict[Value, Value],
    ) -> None:
        given = {value: reading.class_of(value) for value in reading.scope.numbers}
        classes = given | {value: owner for owner, value in values.items()}
        self.blocks.append(ExtractedBlock(reading, choice, classes))
        self.replacements |= replacements

    @cached_property
    def homes(self) -> dict[Operation, ExtractedBlock]:
        """Outer blocks are rebuilt last, so this also renames what inner ones use of them."""
        for block in self.blocks:
            for value, owner in list(block.classes.items()):
                block.classes.setdefault(last_of(value, self.replacements), owner)
        return {op: block for block in self.blocks for op in block.reading.scope.block.operations}

    def term_for(self, value: Value, user: Operation) -> Term | None:
        """A term in the class that `value` has where `user` stands."""
        home = self.homes.get(user)
        return self._terms.get(home.classes[value]) if home and value in home.classes else None

    @cached_property
    def _terms(self) -> dict[ClassId, Term]:
        snapshot = self.blocks[0].reading.snapshot
        terms = {owner: Term("Val", (number,)) for number, owner in snapshot.values.items()}
        add_terms(terms, ((owner, node) for node, owner in snapshot.owners.items()))
        return terms
