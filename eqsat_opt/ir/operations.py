"""Operations, and the values, blocks, regions and module that hold them together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from eqsat_opt.ir.affine import AffineAttribute
from eqsat_opt.ir.location import Location, Source
from eqsat_opt.ir.types import Type

# Where an op's written text had an operand, a name that it binds for its regions, or a region.
OPERAND_SLOT, BINDER_SLOT, REGION_SLOT = "\0%", "\0=", "\0{"

UNKNOWN_TYPE = Type("")


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value. An opaque op's result has `UNKNOWN_TYPE` until a decoded user states the type."""

    type: Type = UNKNOWN_TYPE
    name: str | None = None
    pack_index: int | None = None
    """The `1` of `%name#1`, for results declared together as `%name:2`."""
    definer: Operation | None = field(default=None, repr=False)
    debug_location: str = ""


@dataclass(frozen=True, slots=True)
class Style:
    """The generation of syntax that a decoded op was written in; new ops follow their neighbours'."""

    generic: bool = False
    properties: bool = True
    """Whether the generic form puts inherent attributes in `<{...}>`."""
    samples: Mapping[str, str] = field(default_factory=dict)
    """The inherent attributes that stood in a dictionary: the name that each had, and how its text began."""


@dataclass(eq=False, slots=True)
class Operation:
    """An op. It is opaque unless `style` is set; then `attributes` holds what its dialect's table lists."""

    name: str
    operands: list[Value]
    results: list[Value]
    location: Location
    attributes: Mapping[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    style: Style | None = None
    extra_attributes: Mapping[str, str] = field(default_factory=dict)
    """Attributes of a decoded op that we do not model, as text. An op that has any is never rewritten."""
    written: str | None = None
    """The op's text from its name on, with slots. None if a rule made it, empty if it is implied."""
    binders: list[Value] = field(default_factory=list)
    debug_location: str = ""

    def __post_init__(self) -> None:
        for result in self.results:
            result.definer = self

    @property
    def is_decoded(self) -> bool:
        return self.style is not None

    @property
    def whole_text(self) -> str | None:
        """The text of a decoded op, if that settles all but the operands: its regions, if any, are implied.

        A model has few such texts, so what follows from one is worked out once.
        """
        text = self.written
        return text if text and self.style and not (self.regions and REGION_SLOT in text) else None

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0].blocks[0]

    def walk(self) -> Iterator[Operation]:
        """This op and all the ops inside it, in textual order."""
        yield self
        for region in self.regions:
            yield from region.walk()

    def captures(self) -> list[Value]:
        """The values from outside that the op's regions use, in order of first use."""
        if not self.regions:
            return []
        inside = list(self.walk())
        own = {value for op in inside for value in op.inner_definitions()}
        return list(dict.fromkeys(value for op in inside[1:] for value in op.operands if value not in own))

    def inner_definitions(self) -> Iterator[Value]:
        """The values defined directly in the op's regions."""
        yield from self.binders
        for region in self.regions:
            for block in region.blocks:
                yield from block.arguments
                for op in block.operations:
                    yield from op.results


@dataclass(eq=False, slots=True)
class Block:
    """A block. An entry block without a label gets its arguments, if any, from its op's header."""

    operations: list[Operation]
    arguments: list[Value] = field(default_factory=list)
    label: str | None = None
    is_ordered: bool = True
    """False where a value is used before its definition, as graph regions allow."""


@dataclass(eq=False, slots=True)
class Region:
    blocks: list[Block]

    def walk(self) -> Iterator[Operation]:
        for block in self.blocks:
            for op in block.operations:
                yield op
                for region in op.regions:
                    yield from region.walk()

    def replace_uses(self, replacements: Mapping[Value, Value]) -> None:
        if replacements:
            for op in self.walk():
                op.operands = [replacements.get(value, value) for value in op.operands]


@dataclass(eq=False, slots=True)
class Module:
    """One MLIR file, or one case of a split file."""

    source: Source
    body: Region
    aliases: dict[str, str] = field(default_factory=dict)
    """The text that each `#name` and `!name` stands for, apart from affine maps and sets."""
    affine: dict[str, AffineAttribute] = field(default_factory=dict)
    """The map or set meant by each spelling in the ops' text: an alias or a whole `affine_map<...>`."""
    metadata: list[str] = field(default_factory=list)
    """The `{-# ... #-}` sections, as written."""
