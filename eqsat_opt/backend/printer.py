"""Prints a module as MLIR text. An op that no rule touched keeps the text that it came with."""

import re
from collections.abc import Hashable, Iterable
from itertools import groupby

from eqsat_opt.backend.aliases import with_aliases
from eqsat_opt.backend.op_text import OpText, op_text
from eqsat_opt.ir.operations import (
    BINDER_SLOT,
    OPERAND_SLOT,
    REGION_SLOT,
    Block,
    Module,
    Operation,
    Region,
    Value,
)

_SLOT = re.compile("|".join(map(re.escape, (OPERAND_SLOT, BINDER_SLOT, REGION_SLOT))))
_INDENT = "  "


def print_module(module: Module, *, generic: bool = False) -> str:
    """With `generic`, every op that is decoded prints in the generic form."""
    printer = _Printer(generic)
    lines = printer.region_lines(module.body, "", labels_entry=False)
    return with_aliases(module, "".join(f"{line}\n" for line in lines))


def _kind_of(op: Operation, generic: bool) -> Hashable:
    """Ops of one kind differ only in their operands. None for an op that is one of a kind."""
    if op.written is not None:
        return None if generic else op.whole_text
    if op.regions or op.extra_attributes or not op.operands:
        return None
    types = [value.type for value in (*op.operands, *op.results)]
    return op.name, id(op.style), repr(op.attributes), len(op.operands), *types


def _has_only_own_operands(text: OpText, op: Operation) -> bool:
    """Whether the text names each operand once, in order, and nothing else."""
    is_plain = BINDER_SLOT not in text.template and REGION_SLOT not in text.template
    return is_plain and list(text.operands) == op.operands and len(set(op.operands)) == len(op.operands)


class _Printer:
    def __init__(self, generic: bool) -> None:
        self.generic = generic
        self.names: dict[Value, str] = {}
        self.visible: set[str] = set()
        self.next_number = 0
        self.formats: dict[Hashable, str] = {}
        """The text of each kind of op, with `%s` for the operands."""

    def region_lines(self, region: Region, indent: str, labels_entry: bool) -> list[str]:
        """`indent` is that of the ops. `labels_entry` asks for a label on the entry block's arguments."""
        outer_number = self.next_number
        taken = self._name(
            value
            for block in region.blocks
            for values in (block.arguments, *(op.results for op in block.operations))
            for value in values
        )
        lines = []
        for block in region.blocks:
            if block.label or (labels_entry and block.arguments):
                lines.append(indent.removesuffix(_INDENT) + self._label(block, region))
            lines += [indent + self._operation(op, indent) for op in block.operations if self._is_shown(op)]
        self._forget(taken)
        self.next_number = outer_number
        return lines

    def _is_shown(self, op: Operation) -> bool:
        """A terminator that the input left out stays out of the custom form."""
        return op.written != "" or self.generic

    def _name(self, values: Iterable[Value]) -> list[Value]:
        """Each value keeps its name unless that is in use; the others get the next free numbers."""
        new = [value for value in dict.fromkeys(values) if value not in self.names]
        firsts = [value for value in new if not value.pack_index]
        for value in firsts:
            if value.name is not None and value.name not in self.visible:
                self.names[value] = value.name
                self.visible.add(value.name)
        name = ""
        for value in new:
            if value not in self.names and not value.pack_index:
                while str(self.next_number) in self.visible:
                    self.next_number += 1
                self.names[value] = str(self.next_number)
                self.visible.add(self.names[value])
            name = self.names.setdefault(value, name)
        return new

    def _forget(self, values: list[Value]) -> None:
        for value in values:
            self.visible.discard(self.names.pop(value))

    def _use(self, value: Value) -> str:
        name = f"%{self.names[value]}"
        return name if value.pack_index is None else f"{name}#{value.pack_index}"

    def _label(self, block: Block, region: Region) -> str:
        label = block.label or "^bb0"
        while not block.label and any(other.label == label for other in region.blocks):
            label += "_"
        arguments = ", ".join(
            f"{self._use(value)}: {value.type} {value.debug_location}".rstrip() for value in block.arguments
        )
        return f"{label}({arguments}):" if arguments else f"{label}:"

    def _operation(self, op: Operation, indent: str) -> str:
        if (kind := _kind_of(op, self.generic)) in self.formats:
            line = self.formats[kind] % tuple(map(self._use, op.operands))
        else:
            text = op_text(op, self.generic)
            line = self._with_regions(text, indent)
            if kind and _has_only_own_operands(text, op):
                self.formats[kind] = text.template.replace("%", "%%").replace(f"{OPERAND_SLOT}%", "%s")
        return self._results(op) + (f"{line} {op.debug_location}" if op.debug_location else line)

    def _with_regions(self, text: OpText, indent: str) -> str:
        bound = self._name(text.binders)
        self.names |= {twin: self.names[binder] for twin, binder in text.twins.items()}
        fillers = {
            OPERAND_SLOT: map(self._use, text.operands),
            BINDER_SLOT: map(self._use, text.binders),
            REGION_SLOT: (self._region(region, indent, text) for region in text.regions),
        }
        line = _SLOT.sub(lambda slot: next(fillers[slot[0]]), text.template)
        self._forget([*bound, *text.twins])
        return line

    def _region(self, region: Region, indent: str, text: OpText) -> str:
        lines = self.region_lines(region, indent + _INDENT, labels_entry=not text.binders)
        return "\n".join(["{", *lines, indent + "}"])

    def _results(self, op: Operation) -> str:
        if len(op.results) == 1:
            return f"%{self.names[op.results[0]]} = "
        packs = [(name, len(list(values))) for name, values in groupby(op.results, self.names.get)]
        declared = ", ".join(f"%{name}:{count}" if count > 1 else f"%{name}" for name, count in packs)
        return f"{declared} = " if declared else ""
