"""Reads and writes egglog's s-expressions, remembering where each one came from."""

import re
from collections.abc import Iterable, Iterator

from eqsat_opt.ir.location import Error, Location, Source

MAX_NESTING = 100

_MOST_DIGITS = 400
_TOKEN = re.compile(r';.*|[()]|"(?:[^"\\]|\\[nt"\\])*+"|[^\s;()"]+|"')
_COMMAND_START = re.compile(r"^\(", re.MULTILINE)
_LITERAL = re.compile(r'".*|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|true|false|NaN|-?inf', re.DOTALL)


class Atom(str):
    location: Location | None = None


class Group(list["Sexpr"]):
    location: Location | None = None

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], str) else ""


type Sexpr = str | Group


def location_of(sexpr: Sexpr) -> Location | None:
    return sexpr.location if isinstance(sexpr, Atom | Group) else None


def atom(text: str, like: Sexpr) -> str:
    """An atom that errors will blame on the place of `like`."""
    if (location := location_of(like)) is None:
        return text
    result = Atom(text)
    result.location = location
    return result


def group(items: Iterable[Sexpr], like: Sexpr = "") -> Group:
    result = Group(items)
    if location := location_of(like):
        result.location = location
    return result


def is_literal(text: str) -> bool:
    return _LITERAL.fullmatch(text) is not None


def is_count(item: Sexpr) -> bool:
    return isinstance(item, str) and item.isascii() and item.isdecimal()


def place(where: Location) -> str:
    """The file and the line. The name of a file need not be UTF-8, as egglog's strings must."""
    return f"{where.source.name.encode(errors='replace').decode()}:{where.line}"


def quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def read(source: Source) -> list[Group]:
    """The commands of a file."""
    stack = [Group()]
    for match in _TOKEN.finditer(source.text):
        token = match[0]
        if token[0] == ";":
            continue
        where = Location(source, match.start())
        if token == "(":
            if len(stack) > MAX_NESTING:
                raise Error(f"parentheses nest more than {MAX_NESTING} deep here", where)
            stack.append(Group())
            stack[-1].location = where
            stack[-2].append(stack[-1])
        elif token == ")":
            if len(stack) == 1:
                raise Error("this ')' closes nothing", where)
            stack.pop()
        elif token == '"':
            raise Error("this string is never closed, or has an unknown escape", where)
        elif len(stack) == 1:
            raise Error(
                f"expected a command in parentheses, found '{token}' (comments start with ';')", where
            )
        elif not token.isascii() and not token.isprintable():
            raise Error("this is not UTF-8 text", where)
        elif len(token) > _MOST_DIGITS and token.lstrip("-").isdigit():
            raise Error(f"this number has more than {_MOST_DIGITS} digits", where)
        else:
            item = Atom(token.replace("\n", "\\n"))
            item.location = where
            stack[-1].append(item)
    if len(stack) > 1:
        raise Error("this '(' is never closed", stack[1].location)
    return [command for command in stack[0] if isinstance(command, Group)]


def read_quickly(source: Source) -> list[Group]:
    """Like `read`, but only each command knows its place."""
    stack = [top := Group()]
    for token in _TOKEN.findall(_COMMAND_START.sub(lambda start: f"\0{start.start()} (", source.text)):
        if token == "(":
            stack.append(top := Group())
            stack[-2].append(top)
        elif token == ")" and len(stack) > 1:
            del stack[-1]
            top = stack[-1]
        elif token[0] != ";":
            top.append(token)
    starts, commands = stack[0][::2], stack[0][1::2]
    if len(stack) > 1 or len(starts) != len(commands) or any(start[:1] != "\0" for start in starts):
        return read(source)
    groups = [command for command in commands if isinstance(command, Group)]
    for start, command in zip(starts, groups, strict=True):
        command.location = Location(source, int(str(start)[1:]))
    return groups


def write(sexpr: Sexpr) -> str:
    """The s-expression on one line."""
    return sexpr if isinstance(sexpr, str) else f"({' '.join(map(write, sexpr))})"


def walk(sexpr: Sexpr) -> Iterator[Sexpr]:
    yield sexpr
    if isinstance(sexpr, Group):
        for item in sexpr:
            yield from walk(item)


def locate(sexpr: Sexpr, column: int) -> Location | None:
    """Where the innermost part came from that covers this zero-based column of `write(sexpr)`."""
    start = 1
    for item in sexpr if isinstance(sexpr, Group) else ():
        width = len(write(item))
        if start <= column < start + width:
            return locate(item, column - start) or location_of(sexpr)
        start += width + 1
    return location_of(sexpr)


def split_options(command: Group) -> tuple[list[Sexpr], dict[str, Sexpr | None]]:
    """A command's arguments, and its `:keyword value` options; a bare `:flag` maps to None."""
    arguments: list[Sexpr] = []
    options: dict[str, Sexpr | None] = {}
    keyword = None
    for item in command[1:]:
        if isinstance(item, str) and item.startswith(":"):
            keyword = item
            options[keyword] = None
        elif keyword is not None:
            options[keyword], keyword = item, None
        else:
            arguments.append(item)
    return arguments, options


def join_options(options: dict[str, Sexpr | None]) -> list[Sexpr]:
    return [item for option in options.items() for item in option if item is not None]
