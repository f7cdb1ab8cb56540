"""What an SSA value becomes. Its type here is always static; a scalar is a tensor of rank 0."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eqsat_opt.backend.arrays import Array, dtype_of
from eqsat_opt.backend.cuda.elements import Element
from eqsat_opt.ir.operations import Value
from eqsat_opt.ir.types import Type


@dataclass(frozen=True, eq=False)
class _Tensor:
    type: Type

    @property
    def element(self) -> Element:
        return Element.named(self.type.element)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape


@dataclass(frozen=True, eq=False)
class Buffer(_Tensor):
    """Device memory, row-major. A constant has `data`; a reshaped view has the `owner` of its memory."""

    data: bytes | None = None
    owner: "Buffer | None" = None

    @property
    def storage(self) -> "Buffer":
        return self.owner or self

    def reshaped(self, type: Type) -> "Buffer":
        return self if type == self.type else Buffer(type, owner=self.storage)

    @property
    def byte_count(self) -> int:
        return self.type.size * self.element.size


@dataclass(frozen=True, eq=False)
class Splat(_Tensor):
    """One value everywhere. It takes no memory: kernels spell it."""

    value: Array

    @staticmethod
    def zeros(type: Type) -> "Splat":
        return Splat(type, np.zeros((), dtype_of(type)))

    def reshaped(self, type: Type) -> "Splat":
        return Splat(type, self.value)


type Tensor = Buffer | Splat
type Values = Mapping[Value, Tensor]
