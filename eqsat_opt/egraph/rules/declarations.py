"""Enters declarations into the vocabulary, so that a user's file keeps working as core grows.

A declaration that repeats an earlier one is dropped. One that clashes with a packaged name gets a name
of its own throughout the users' files. So does a table that they fill, since its meaning may differ.
"""

from collections.abc import Collection

from eqsat_opt.egraph.rules.default_types import TYPE_FACTS
from eqsat_opt.egraph.rules.schedule_commands import COMBINED
from eqsat_opt.egraph.rules.sexpr import (
    Group,
    Sexpr,
    atom,
    group,
    is_count,
    location_of,
    split_options,
    write,
)
from eqsat_opt.egraph.rules.vocabulary import Function, Vocabulary, is_op_name
from eqsat_opt.ir.location import Error

FUNCTION_COMMANDS = ("constructor", "function", "relation", "primitive", "ruleset", "shorthand")

_OWN_SUFFIX = "'"
_ARGUMENT_COUNTS = {"constructor": 3, "function": 3, "relation": 2, "primitive": 4}
_MEANT_TO_BE_FILLED = (*TYPE_FACTS, "fold", "refine", "inline-up-to")
_USAGE = {
    "sort": "(sort Name) or (sort Name (Vec Sort))",
    "constructor": "(constructor name (Sort ...) Sort)",
    "function": "(function name (Sort ...) Sort :merge ...)",
    "relation": "(relation name (Sort ...))",
    "primitive": "(primitive name (Sort ...) Sort body)",
    "ruleset": "(ruleset name)",
    COMBINED: f"({COMBINED} name ruleset ...)",
    "shorthand": "(shorthand (Sort ...) term name ...)",
}


class Declarations:
    def __init__(self, packaged: Collection[str], filled: Collection[str]) -> None:
        """With the names that packaged files declare, and those that the actions of users' files call."""
        self.packaged = set(packaged)
        self.filled = set(filled).difference(_MEANT_TO_BE_FILLED)
        self.vocabulary = Vocabulary()
        self.renamed: dict[str, str] = {}
        """The names that stand for others in users' files. That of a ruleset follows the word `ruleset`."""

    def declare(self, command: Group, is_packaged: bool) -> Group | None:
        """The command for egglog, or None if it needs none."""
        if command.head == "shorthand":
            self._shorthand(command)
            return None
        if len(command) < 2 or not isinstance(command[1], str):
            raise _misuse(command)
        kinds = {"sort": self._sort, "ruleset": self._ruleset, COMBINED: self._ruleset}
        return kinds.get(command.head, self._function)(command, is_packaged)

    def _ruleset(self, command: Group, is_packaged: bool) -> Group | None:
        vocabulary, key, is_combined = self.vocabulary, f"ruleset {command[1]}", command.head == COMBINED
        if command[2:] and not is_combined:
            raise _misuse(command)
        name = self.renamed.get(key, str(command[1]))
        if name in vocabulary.rulesets:
            if is_combined or name in vocabulary.combined:
                raise Error(f"'{command[1]}' is already declared", location_of(command[1]))
            return None
        if vocabulary.is_taken(name):
            name = self.renamed[key] = f"{name}-rules{_OWN_SUFFIX}"
        vocabulary.rulesets.add(name)
        vocabulary.combined.update([name] if is_combined else [])
        return None if is_combined else group(["ruleset", name], command)

    def _sort(self, command: Group, is_packaged: bool) -> Group | None:
        name, *definition = command[1:]
        if len(definition) > 1 or not all(isinstance(item, Group) for item in definition):
            raise _misuse(command)
        definition = [self._sorts(item, is_packaged) for item in definition]
        key = tuple(write(item) for container in definition for item in container)
        if self.vocabulary.sorts.get(self.meant(name, is_packaged)) == key:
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
        arguments, options = split_options(command)
        if len(arguments) != _ARGUMENT_COUNTS[kind] or not isinstance(command[2], Group):
            raise _misuse(command)
        inputs, *output = (self._sorts(item, is_packaged) for item in command[2:length])
        if not is_count(cost := options.get(":cost") or "1"):
            raise Error("':cost' takes a whole number from 0 up", location_of(cost))
        is_users = kind == "constructor" and not is_packaged
        function = Function(
            kind,
            tuple(map(write, inputs)),
            write(output[0]) if output else "Unit",
            is_foreign=is_users and is_op_name(name),
            is_users=is_users,
            cost_factor=int(write(cost)),
        )
        earlier = self.vocabulary.functions.get(self.meant(name, is_packaged))
        is_filled = kind != "constructor" and name in self.filled and name not in self.renamed
        is_own = name in self.packaged and (kind == "primitive" or is_filled)
        if earlier and _repeats(function, earlier) and not is_own:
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

    def meant(self, name: Sexpr, is_packaged: bool) -> str:
        return str(name) if is_packaged else self.vocabulary.meant_by(self.renamed.get(str(name), str(name)))

    def _sorts(self, sorts: Sexpr, is_packaged: bool) -> Sexpr:
        if isinstance(sorts, Group):
            return group((self._sorts(item, is_packaged) for item in sorts), sorts)
        if sorts == "PyObject":
            raise Error("'PyObject' is not allowed: a rule file cannot run Python", location_of(sorts))
        return atom(self.meant(sorts, is_packaged), sorts)

    def _free_name(self, name: Sexpr, is_packaged: bool) -> str:
        if not self.vocabulary.is_taken(str(name)) and (is_packaged or name not in self.packaged):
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
