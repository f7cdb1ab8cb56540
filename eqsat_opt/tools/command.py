"""What the commands share: their files on the command line, their output, and how they end."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from eqsat_opt.files import replace_file
from eqsat_opt.ir.location import Error, Source

_CLOSED_PIPE = 141
"""The status that a shell gives a command which SIGPIPE has ended."""


class Parser(argparse.ArgumentParser):
    """Takes rule files, one input and flags, in any order."""

    def __init__(self, prog: str, description: str) -> None:
        usage = "%(prog)s [RULES.egg ...] INPUT.mlir|- [options]"
        super().__init__(prog, usage, description, allow_abbrev=False)
        self.add_argument(
            "files",
            nargs="*",
            metavar="FILE",
            help="rule files, which end in .egg, and the input; - is standard input",
        )

    def parse(self, argv: Sequence[str] | None = None) -> argparse.Namespace:
        """Sets `rules`, which is None if no rule file is named, and `input`."""
        words = sys.argv[1:] if argv is None else argv
        options = self.parse_intermixed_args([self._with_two_dashes(word) for word in words])
        options.rules = [name for name in options.files if name.lower().endswith(".egg")] or None
        inputs = [name for name in options.files if name not in (options.rules or ())]
        if len(inputs) != 1:
            found = (
                f"found {', '.join(inputs)} (rule files end in .egg)"
                if inputs
                else "use - for standard input"
            )
            self.error(f"expected one input file; {found}")
        options.input = inputs[0]
        return options

    def _with_two_dashes(self, word: str) -> str:
        """MLIR's tools take a long flag with one dash too."""
        return f"-{word}" if f"-{word.partition('=')[0]}" in self._option_string_actions else word


def read_input(path: str) -> Source:
    return (Source.received("<stdin>", sys.stdin.buffer) if path == "-" else Source.read(path)).abridged()


def write_output(path: str | None, content: bytes) -> None:
    """Replaces the file whole or not at all. None and `-` stand for standard output."""
    try:
        if path is None or path == "-":
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        elif Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)
        else:
            replace_file(Path(path).resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write the file: {error.strerror}", f"{path or '<stdout>'}:1:1") from None


def run_command(action: Callable[[], int | None]) -> int:
    """The exit status of `action`. Bad input is reported without a traceback."""
    try:
        return action() or 0
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        return 1
    except RecursionError:
        print("error: calls or expressions are nested too deeply", file=sys.stderr)
        return 1
    except BrokenPipeError:
        return _CLOSED_PIPE
    finally:
        _discard_unwritable_output()


def _discard_unwritable_output() -> None:
    """Python would otherwise complain when it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
