"""Gives a type to each constructor of values that a user's file declares, as far as the file gives none.

A foreign op has the type of its first operand. A helper, which is no op, has that of the value which a rule
equates it with. But where a rule makes it as the operand of another term, it is typed like a foreign op.
"""

from collections.abc import Iterator

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, walk
from eqsat_opt.egraph.rules.unions import UNITING
from eqsat_opt.egraph.rules.vocabulary import BUILTINS, Function, Vocabulary
from eqsat_opt.ir.location import Source

TYPE_FACTS = ("type-of", "shape", "element-type")


class DefaultTypes:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.functions = vocabulary.functions
        self.given: set[tuple[str, str]] = set()
        """Each constructor that has a shape rule, with the fact that it sets."""
        self.operands: set[str] = set()
        """The constructors that an action makes other than as a side of a union."""

    def note(self, query: Group, actions: Group) -> bool:
        """Whether this rule of a user's file is a shape rule."""
        calls = [action for action in actions if isinstance(action, Group)]
        sides = [side for call in calls if call.head in UNITING for side in call[1:]]
        sides += [call[2] for call in calls if call.head == "let" and call[2:] and call[1] in sides]
        matched = list(_calls(query))
        self.operands.update(
            call.head for call in _calls(actions) if call not in matched and call not in sides
        )
        entries = (entry for call in calls if call.head == "set" for entry in call[1:2])
        facts = {entry.head for entry in entries if isinstance(entry, Group)}.intersection(TYPE_FACTS)
        self.given.update(
            (call.head, fact) for call in matched if call.head not in BUILTINS for fact in facts
        )
        return bool(facts)

    def rules(self) -> Iterator[Group]:
        for name, function in self.functions.items():
            if function.is_users and function.output == "Value" and (name, "type-of") not in self.given:
                query, action = self._clauses(name, function)
                rule = f"(rule ({' '.join(query)}) ({action}) :ruleset analysis)"
                yield from sexpr.read(Source(f"<the type of {name}>", rule))

    def _clauses(self, name: str, function: Function) -> tuple[list[str], str]:
        arguments = [f"x''{position}" for position in range(len(function.inputs))]
        query = [f"(= v'' ({' '.join([name, *arguments])}))"]
        operands = [item for item, sort in zip(arguments, function.inputs, strict=True) if sort == "Value"]
        given = [fact for fact in ("shape", "element-type") if (name, fact) in self.given]
        if not (function.is_foreign or given or (operands and name in self.operands)):
            return query, "(takes-given-type v'')"
        query.append(f"(= (type-of {operands[0]}) (Type c'' s'' e''))" if operands else "(= c'' \"tensor\")")
        parts = []
        for fact, part in (("shape", "s''"), ("element-type", "e''")):
            if fact in given or not operands:
                part = f"own-{part}"
                query.append(f"(= {part} ({fact} v''))")
            parts.append(part)
        return query, f"(set (type-of v'') (Type c'' {' '.join(parts)}))"


def _calls(expressions: Sexpr) -> Iterator[Group]:
    return (item for item in walk(expressions) if isinstance(item, Group))
