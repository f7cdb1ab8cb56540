"""Places in input files, and the error that points at one."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import BinaryIO, NamedTuple

from eqsat_opt.ir.payloads import abridged

_QUOTED_WIDTH = 200
_MAX_BYTES = 2 << 30


class Error(Exception):
    """Bad input. `str(error)` reads `file:line:column: error: ...`, with the source line."""

    def __init__(
        self, message: str, where: "Location | str | None" = None, followed_by: "Error | None" = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.followed_by = followed_by
        """A second diagnostic that MLIR reports for the same fault. It adds nothing, and is not shown."""

    def with_followers(self) -> "list[Error]":
        return [self, *(self.followed_by.with_followers() if self.followed_by else ())]

    def __str__(self) -> str:
        return diagnostic("error", self.message, self.where)


@dataclass(frozen=True, eq=False)
class Source:
    """A file's text, or the part of it that starts at `first_line`."""

    name: str
    text: str
    first_line: int = 1
    payloads: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The large constants that have stand-ins in `text`."""

    def abridged(self) -> "Source":
        text, payloads = abridged(self.text)
        return replace(self, text=text, payloads=payloads)

    @staticmethod
    def of(name: str, content: str | bytes | bytearray) -> "Source":
        """The text as an editor shows it. Bytes that are not UTF-8 survive as surrogates."""
        text = content if isinstance(content, str) else content.decode(errors="surrogateescape")
        source = Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
        if text.startswith("ML\udcefR"):
            raise Error("this is MLIR bytecode; turn it into text with mlir-opt first", f"{name}:1:1")
        if "\0" in text:
            raise Error("this is not UTF-8 text: it holds NUL bytes, as UTF-16 does", f"{name}:1:1")
        return source

    @staticmethod
    def received(name: str, file: BinaryIO) -> "Source":
        """The size of a pipe is known only by reading it."""
        content, size = bytearray(), os.fstat(file.fileno()).st_size
        while max(size, len(content)) <= _MAX_BYTES:
            if not (piece := file.read(1 << 20)):
                return Source.of(name, content)
            content += piece
        raise Error(f"this file is larger than {_MAX_BYTES >> 30} GB", f"{name}:1:1")

    @staticmethod
    def read(path: str | PathLike[str]) -> "Source":
        try:
            with open(path, "rb") as file:
                return Source.received(str(path), file)
        except OSError as error:
            raise Error(f"cannot read the file: {error.strerror}", f"{path}:1:1") from None


class Location(NamedTuple):
    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.first_line + self.source.text.count("\n", 0, self.offset)

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The source line with a caret under this place. A very long line is cut around it."""
        before = min(self.column - 1, _QUOTED_WIDTH)
        line = self.source.text[self.offset - before : self.offset + _QUOTED_WIDTH].partition("\n")[0]
        line = re.sub(r"\0\d*", lambda stand_in: "." * len(stand_in[0]), line)
        indent = "".join("\t" if character == "\t" else " " for character in line[:before])
        return f"{line}\n{indent}^"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


def diagnostic(severity: str, message: str, where: Location | str | None) -> str:
    if isinstance(where, Location):
        return f"{where}: {severity}: {message}\n{where.excerpt()}"
    return f"{where}: {severity}: {message}" if where else f"{severity}: {message}"
