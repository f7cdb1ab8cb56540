"""What the meaning of an op gets to see of the running program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from eqsat_opt.backend.arrays import DType, dtype_of
from eqsat_opt.dialects.tensor import as_tensor
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Operation, Value
from eqsat_opt.ir.types import Type

if TYPE_CHECKING:
    from eqsat_opt.backend.interpreter.machine import Machine

# A value is an array, a tuple of values, or None for a token or an address.
type Environment = dict[Value | str, Any]
# Takes a `Site` and the operands; returns the one result, or a list of them.
type Meaning = Callable[..., Any]
type Body = Callable[..., list[Any]]


class Unsupported(Error):
    """The interpreter lacks something, whatever the inputs. The program may well be right."""


@dataclass(slots=True)
class Site:
    """One execution of an op. `site["name"]` is an attribute."""

    op: Operation
    machine: Machine
    environment: Environment

    def __getitem__(self, name: str) -> Any:
        return self.op.attributes[name]

    @property
    def dtype(self) -> DType:
        """The declared dtype of the first result, or else of the buffer that the op writes to."""
        return dtype_of(as_tensor((self.op.results or self.op.operands[-1:])[0].type))

    @property
    def shape(self) -> tuple[int, ...]:
        """The declared shape of the first result, for ops whose operands do not determine it."""
        type = self.op.results[0].type
        if not (type.is_modelled and type.is_static):
            raise Error(f"it needs a static shape, not {type}")
        return type.shape

    def number(self, name: str, element: str) -> float:
        """A float attribute, which ops hold as its digits."""
        return float(self.machine.constant(Literal(self[name], Type(element))))

    def region(self, position: int = 0) -> Body:
        block = self.op.regions[position].blocks[0]
        return lambda *arguments: self.machine.run_block(block, arguments, self.environment)

    def scalar_region(self, position: int = 0) -> Body:
        """A region that takes scalars, as a function of arrays that broadcast against each other."""
        block = self.op.regions[position].blocks[0]
        return lambda *arguments: self.machine.run_on_each(block, arguments, self.environment)


def plain(function: Callable[..., Any]) -> Meaning:
    """The meaning of an op that depends on nothing but its operands."""
    return lambda _, *operands: function(*operands)


def constant(site: Site) -> Any:
    (literal,) = site.op.attributes.values()
    return site.machine.constant(literal)


def named(dialects: str, meanings: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """A table by whole op names. `dialects` and the keys of `meanings` are space-separated lists."""
    return {
        f"{dialect}.{name}": meaning
        for dialect in dialects.split()
        for names, meaning in meanings.items()
        for name in names.split()
    }


def hlo(meanings: Mapping[str, Meaning]) -> dict[str, Meaning]:
    return named("stablehlo mhlo", meanings)
