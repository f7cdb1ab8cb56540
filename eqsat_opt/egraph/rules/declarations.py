"""Enters declarations into the vocabulary, so that a user's file keeps working as core grows.

A declaration that repeats an earlier one is dropped. One that clashes with a packaged name gets a name
of its own throughout the users' files.
"""

from collections.abc import Iterator

from eqsat_opt.egraph.rules.files import Command
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, atom, group, location_of, split_options, write
from eqsat_opt.egraph.rules.vocabulary import Function, Vocabulary, is_op_name
from eqsat_opt.ir.location import Error

FUNCTION_COMMANDS = ("constructor", "function", "relation", "primitive", "ruleset", "shorthand")

_OWN_SUFFIX = "'"
_USAGE = {
    "sort": "(sort Name) or (sort Name (Vec Sort))",
    "datatype": "(datatype Name (Variant Sort ...) ...)",
    "constructor": "(constructor name (Sort ...) Sort)",
    "function": "(function name (Sort ...) Sort :merge ...)",
    "relation": "(relation name (Sort ...))",
    "primitive": "(primitive name (Sort ...) Sort body)",
    "ruleset": "(ruleset name)",
    "shorthand": "(shorthand (Sort ...) term name ...)",
}


def without_datatypes(commands: list[Command]) -> Iterator[Command]:
    """Spells each datatype as a sort and its constructors."""
    for command, is_packaged in commands:
        if command.head != "datatype":
            yield Command(command, is_packaged)
            continue
        if len(command) < 2 or not all(
            isinstance(variant, Group) and variant.head for variant in command[2:]
        ):
            raise _misuse(command)
        yield Command(group(["sort", command[1]], command), is_packaged)
        for variant in command[2:]:
            assert isinstance(variant, Group)
            inputs = split_options(variant)[0]
            options = variant[1 + len(inputs) :]
            yield Command(
                group(
                    ["constructor", variant[0], group(inputs), command[1], *options],
                    variant if variant.location else command,
                ),
                is_packaged,
            )


class Declarations:
    def __init__(self) -> None:
        self.vocabulary = Vocabulary()
        self.renamed: dict[str, str] = {}
        """The names that stand for others in users' files."""
        self.packaged: set[str] = set()

    def declare(self, command: Group, is_packaged: bool) -> Group | None:
        """The command for egglog, or None if it needs none."""
        if command.head == "shorthand":
            self._shorthand(command)
            return None
        if len(command) < 2 or not isinstance(command[1], str):
            raise _misuse(command)
        if command.head == "ruleset":
            is_new = command[1] not in self.vocabulary.rulesets
            self.vocabulary.rulesets.add(command[1])
            return command if is_new else None
        declared = (
            self._sort(command, is_packaged)
            if command.head == "sort"
            else self._function(command, is_packaged)
        )
        if is_packaged:
            self.packaged.add(command[1])
        return declared

    def _sort(self, command: Group, is_packaged: bool) -> Group | None:
        name, *definition = command[1:]
        if len(definition) > 1 or not all(isinstance(item, Group) for item in definition):
            raise _misuse(command)
        definition = [self._sorts(item, is_packaged) for item in definition]
        key = tuple(write(item) for container in definition for item in container)
        if self.vocabulary.sorts.get(self._meant(name, is_packaged)) == key:
            return None
        # egglog cannot tell two sorts of the same container apart in `(vec-of ...)`.
        if key and (twins := [other for other, theirs in self.vocabulary.sorts.items() if theirs == key]):
            if is_packaged:
                raise Error(f"this sort is the same as '{twins[0]}'", command.location)
            self.renamed[str(name)] = twins[0]
            return None
        name = self._free_name(name, is_packaged)
        self.vocabulary.sorts[name] = key
        return group(["sort", name, *definition], command)

    def _function(self, command: Group, is_packaged: bool) -> Group | None:
        kind, name = command.head, str(command[1])
        length = 3 if kind == "relation" else 4
        if len(command) < length or not isinstance(command[2], Group):
            raise _misuse(command)
        inputs, *output = (self._sorts(item, is_packaged) for item in command[2:length])
        cost = split_options(command)[1].get(":cost")
        function = Function(
            kind,
            tuple(map(write, inputs)),
            write(output[0]) if output else "Unit",
            is_foreign=kind == "constructor" and is_op_name(name) and not is_packaged,
            cost_factor=int(cost) if isinstance(cost, str) and cost.isdecimal() else 1,
        )
        earlier = self.vocabulary.functions.get(self._meant(name, is_packaged))
        if earlier and _repeats(function, earlier) and not (kind == "primitive" and name in self.packaged):
            return None
        if earlier and is_op_name(name):
            signature = f"({' '.join(earlier.inputs)}) {earlier.output}"
            raise Error(f"'{name}' is already declared, with the signature {signature}", command.location)
        own_name = self._free_name(command[1], is_packaged)
        self.vocabulary.functions[own_name] = function
        return group([kind, own_name, inputs, *output, *command[length:]], command)

    def _shorthand(self, command: Group) -> None:
        arguments, options = split_options(command)
        if len(arguments) < 3 or not isinstance(arguments[0], Group) or not isinstance(arguments[1], Group):
            raise _misuse(command)
        inputs, expansion, *names = arguments
        meaning = self.vocabulary.functions.get(arguments[1].head)
        if meaning is None:
            raise self.vocabulary.unknown(arguments[1][0])
        defaults = tuple(options.get(":defaults") or ())
        for name in map(write, names):
            if name in self.vocabulary.functions:
                raise Error(f"'{name}' is already declared", command.location)
            self.vocabulary.functions[name] = Function(
                "constructor", tuple(map(write, inputs)), meaning.output, expansion, defaults
            )
            self.packaged.add(name)

    def _meant(self, name: Sexpr, is_packaged: bool) -> str:
        return str(name) if is_packaged else self.vocabulary.meant_by(self.renamed.get(str(name), str(name)))

    def _sorts(self, sorts: Sexpr, is_packaged: bool) -> Sexpr:
        if isinstance(sorts, Group):
            return group((self._sorts(item, is_packaged) for item in sorts), sorts)
        if sorts == "PyObject":
            raise Error("'PyObject' is not allowed: a rule file cannot run Python", location_of(sorts))
        return atom(self._meant(sorts, is_packaged), sorts)

    def _free_name(self, name: Sexpr, is_packaged: bool) -> str:
        if not self.vocabulary.is_taken(str(name)):
            return atom(str(name), name)
        if is_packaged or name not in self.packaged or name in self.renamed:
            raise Error(f"'{name}' is already declared", location_of(name))
        self.renamed[str(name)] = f"{name}{_OWN_SUFFIX}"
        return atom(self.renamed[str(name)], name)


def _repeats(function: Function, earlier: Function) -> bool:
    required = len(earlier.inputs) - len(earlier.defaults)
    return (
        (function.kind, function.output) == (earlier.kind, earlier.output)
        and len(function.inputs) >= required
        and function.inputs == earlier.inputs[: len(function.inputs)]
    )


def _misuse(command: Group) -> Error:
    return Error(f"expected {_USAGE[command.head]}", command.location)
