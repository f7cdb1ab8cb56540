"""Checks the expressions in a rule, expands shorthands, and renames what would clash."""

from collections.abc import Iterable, Mapping

from eqsat_opt.egraph.rules.sexpr import (
    Group,
    Sexpr,
    atom,
    group,
    is_literal,
    location_of,
    place,
    quoted,
    walk,
    write,
)
from eqsat_opt.egraph.rules.vocabulary import BUILTINS, Function, Vocabulary, is_op_name
from eqsat_opt.ir.location import Error, Location

VARIABLE_SUFFIX = "''"


class Translator:
    def __init__(self, vocabulary: Vocabulary, renamed: Mapping[str, str]) -> None:
        self.vocabulary = vocabulary
        self.renamed = renamed
        self.wildcards = 0

    def all(self, expressions: Sexpr, is_pattern: bool = False) -> Group:
        if not isinstance(expressions, Group) or expressions.head:
            problem = f"expected a list of expressions, such as ({write(expressions)})"
            raise Error(problem, location_of(expressions))
        return group((self.one(item, is_pattern) for item in expressions), expressions)

    def one(self, expression: Sexpr, is_pattern: bool = False) -> Sexpr:
        if isinstance(expression, str):
            return self._atom(expression)
        if not expression:
            return expression
        name = self._function_name(expression[0])
        arguments = [self.one(argument, is_pattern) for argument in expression[1:]]
        if name == "unstable-fn" and arguments:
            target = atom(write(arguments[0]).strip('"'), arguments[0])
            arguments[0] = atom(quoted(self._function_name(target)), target)
        if name == "panic" and expression.location and write(group(arguments)).startswith('("'):
            arguments[0] = quoted(panic_mark(expression.location))[:-1] + write(arguments[0])[1:]
        function = self.vocabulary.functions.get(name)
        if function is None:
            return group([name, *arguments], expression)
        missing = len(function.inputs) - len(arguments)
        if not 0 <= missing <= len(function.defaults):
            takes = f"{len(function.inputs)} arguments ({' '.join(function.inputs)})"
            raise Error(f"'{expression[0]}' takes {takes}, not {len(arguments)}", expression.location)
        for default in function.defaults[len(function.defaults) - missing :]:
            arguments.append(f"any{VARIABLE_SUFFIX}{self.wildcards}" if is_pattern else default)
            self.wildcards += 1
        if function.expansion is None:
            return group([name, *arguments], expression)
        bindings = {f"_{position}": argument for position, argument in enumerate(arguments)}
        return _instantiate(function.expansion, {**bindings, "name": quoted(name)}, expression)

    def ruleset(self, name: Sexpr) -> str:
        meant = self.renamed.get(f"ruleset {write(name)}", write(name))
        if meant not in self.vocabulary.rulesets:
            problem = f"unknown ruleset '{write(name)}'; declare it with (ruleset {write(name)})"
            raise Error(problem, location_of(name))
        return meant

    def _function_name(self, name: Sexpr) -> str:
        if not isinstance(name, str):
            raise Error("expected the name of a function after '('", name.location)
        meant = self.vocabulary.meant_by(self.renamed.get(name, name))
        if meant not in self.vocabulary.functions and meant not in BUILTINS:
            raise self.vocabulary.unknown(name)
        return name if meant is name else atom(meant, name)

    def _atom(self, text: str) -> str:
        vocabulary = self.vocabulary
        if is_literal(text):
            return text
        if text in vocabulary.globals and (name := self._global(text)):
            return name
        function = vocabulary.functions.get(self.renamed.get(text, text))
        if function and _is_meant_as_call(text, function):
            # As a variable it would match everything.
            raise Error(f"'{text}' is a constructor; write ({text} ...)", location_of(text))
        return atom(text + VARIABLE_SUFFIX, text) if vocabulary.is_taken(text) else text

    def _global(self, text: str) -> str | None:
        """A name without `$` is a global only from its `let` to the end of that file, and else a variable.

        Each gets a new name, since egglog lets no variable in any file have that of a global.
        """
        where, lets = location_of(text), self.vocabulary.globals[text]
        visible = [let for let in lets if where and let.source is where.source and let.offset <= where.offset]
        visible += lets if text.startswith("$") else []
        if not visible:
            return None
        return atom(f"${text.removeprefix('$')}{VARIABLE_SUFFIX}'{lets.index(visible[0])}", text)


def panic_mark(where: Location) -> str:
    """What the message of a panic starts with, since egglog does not say which one fired."""
    return f"{place(where)}:{where.column}: "


def _is_meant_as_call(name: str, function: Function) -> bool:
    return function.kind == "constructor" and (is_op_name(name) or not function.inputs)


def _instantiate(template: Sexpr, bindings: Mapping[str, Sexpr], like: Sexpr) -> Sexpr:
    if isinstance(template, str):
        return bindings.get(template) or atom(template, like)
    return group([str(template.head), *(_instantiate(item, bindings, like) for item in template[1:])], like)


def variables_of_sort(sort: str, expressions: Iterable[Sexpr], vocabulary: Vocabulary) -> set[str]:
    """The variables that the translated `expressions` show to have `sort`, and each such `vec-get`."""
    expressions = list(expressions)
    calls = [item for expression in expressions for item in walk(expression) if isinstance(item, Group)]
    found: set[str] = set()
    if items := [call for call in calls if call.head == "vec-get" and call[1:]]:
        for vector in (name for name, kind in vocabulary.sorts.items() if kind == ("Vec", sort)):
            vectors = variables_of_sort(vector, expressions, vocabulary)
            found.update(write(item) for item in items if has_sort(item[1], vector, vectors, vocabulary))
    for call in calls:
        function = vocabulary.functions.get(call.head)
        for argument, expected in zip(call[1:], function.inputs if function else (), strict=False):
            if expected == sort and isinstance(argument, str):
                found.add(argument)
    for call in calls:
        if call.head in ("=", "let") and any(has_sort(item, sort, found, vocabulary) for item in call[1:]):
            found.update(item for item in call[1:] if isinstance(item, str))
    return found


def has_sort(expression: Sexpr, sort: str, variables: set[str], vocabulary: Vocabulary) -> bool:
    if isinstance(expression, str) or expression.head == "vec-get":
        return write(expression) in variables
    function = vocabulary.functions.get(expression.head)
    return function is not None and function.output == sort
