"""Spells egglog's abbreviations as the plain commands that they stand for."""

from collections.abc import Iterable, Iterator

from eqsat_opt.egraph.rules.admission import admit
from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, is_count, location_of, split_options
from eqsat_opt.ir.location import Error

RULE_COMMANDS = ("rule", "rewrite", "birewrite")


def plain_commands(commands: Iterable[Command]) -> list[Command]:
    result: list[Command] = []
    for command, is_packaged in commands:
        for part in _expanded(command, len(result)):
            if not is_packaged:
                admit(part)
            result.append(Command(part, is_packaged))
    return result


def _expanded(command: Group, number: int) -> Iterator[Group]:
    """No other command has this number."""
    match command.head:
        case "datatype":
            yield from _datatype(command[1:], command)
        case "datatype*":
            yield from _datatypes(command)
        case "with-dynamic-cost":
            # Every op takes `set-cost` as it is.
            for inner in _inner(command, command[1:], ("datatype", "datatype*", "constructor")):
                yield from _expanded(inner, number)
        case "with-ruleset":
            yield from _with_ruleset(command)
        case "for":
            yield from _for(command, f"for''{number}")
        case "run":
            yield _run(command)
        case _:
            yield command


def _inner(command: Group, items: list[Sexpr], heads: tuple[str, ...]) -> Iterator[Group]:
    for item in items:
        if not isinstance(item, Group) or item.head not in heads:
            raise Error(f"'{command.head}' can hold only these: {', '.join(heads)}", location_of(item))
        yield item


def _datatype(parts: list[Sexpr], command: Group) -> Iterator[Group]:
    variants = [item for item in parts[1:] if isinstance(item, Group) and item.head]
    if len(variants) != len(parts) - 1 or not isinstance(parts[0], str):
        raise Error("expected a datatype's name, and then (Variant Sort ...) ...", command.location)
    yield group(["sort", parts[0]], command)
    for variant in variants:
        inputs = split_options(variant)[0]
        options = variant[1 + len(inputs) :]
        like = variant if variant.location else command
        yield group(["constructor", variant[0], group(inputs), parts[0], *options], like)


def _datatypes(command: Group) -> Iterator[Group]:
    """A container may hold a sort that comes after it."""
    containers = []
    for item in command[1:]:
        if not isinstance(item, Group):
            raise Error("expected (Name (Variant Sort ...) ...) or (sort Name (Vec Sort))", location_of(item))
        if item.head == "sort":
            containers.append(item)
        else:
            yield from _datatype(item, item)
    yield from containers


def _with_ruleset(command: Group) -> Iterator[Group]:
    if len(command) < 2 or not isinstance(command[1], str):
        raise Error("expected (with-ruleset name rule ...)", command.location)
    for rule in _inner(command, command[2:], RULE_COMMANDS):
        if ":ruleset" in rule:
            raise Error("a rule inside 'with-ruleset' cannot name a ruleset", rule.location)
        yield group([*rule, ":ruleset", command[1]], rule)


def _for(command: Group, ruleset: str) -> Iterator[Group]:
    """A rule that runs once, at this place in the schedule."""
    if len(command) != 3:
        raise Error("expected (for (facts ...) (actions ...))", command.location)
    yield group(["ruleset", ruleset], command)
    yield group(["rule", *command[1:], ":ruleset", ruleset], command)
    yield group(["run-schedule", ruleset], command)


def _run(command: Group) -> Group:
    """(run ruleset 10 :until ...) = (run-schedule (repeat 10 (run ruleset :until ...)))"""
    at = next((at for at, item in enumerate(command[:3]) if is_count(item)), None)
    if at is None:
        return group(["run-schedule", command], command)
    once = group([*command[:at], *command[at + 1 :]], command)
    return group(["run-schedule", group(["repeat", command[at], once], command)], command)
