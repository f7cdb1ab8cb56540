"""A step that writes the left side of one of the packaged rules, without heed to its conditions."""

from functools import cache

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.ir.location import Source
from tests.fuzzing.drafts import is_static, require
from tests.meaning import RULES
from tests.tensors import dense, kind

_ANY_OP = {"Unary": 1, "Binary": 2}
_NAMED = {"0": 0, "-0": -0.0, "1": 1, "-1": -1, "2": 2, "1/2": 0.5, "ones": -1}
_OF_CONSTANTS = (
    "filled",
    "splat",
    "integer",
    "power-of-two",
    "unsigned-power-of-two",
    "has-reciprocal",
    "has-exact-reciprocal",
)


def _is_op(term):
    return not isinstance(term, str) and (term.head in _ANY_OP or "." in term.head)


@cache
def _patterns(files, is_fast):
    """Each with the facts of its rule."""
    found = []
    for command in (command for name in files.split() for command in sexpr.read(Source.read(RULES / name))):
        if command.head in ("rule", "rewrite") and (is_fast or "fast-math" not in command):
            parts, options = sexpr.split_options(command)
            facts = list(parts[0] if command.head == "rule" else options.get(":when") or ())
            equated = (fact[2] for fact in facts if fact.head == "=" and _is_op(fact[2]))
            pattern = parts[0] if command.head == "rewrite" else next(equated, "")
            found += [(pattern, facts)] * _is_op(pattern)
    return found


def pattern_step(files, write):
    """`write(d, op, x, operand, words)` adds an op on values like `x`: any op, if `op` is a number of operands.

    `operand(at, like)` writes an operand, and `words` are the strings among the op's arguments.
    """

    def step(d, x):
        pattern, facts = d.pick(_patterns(files, d.theme.is_tame))
        equal = {
            fact[1]: fact[2]
            for fact in facts
            if fact.head == "=" and isinstance(fact[1], str) and _is_op(fact[2])
        }
        constants = {
            fact[1]: sexpr.write(fact[-1]).strip('"') for fact in facts if fact.head in _OF_CONSTANTS
        }
        known, unused = {}, [x]

        def leaf(name, like):
            if name in constants and d.chance(0.9):
                number = _NAMED.get(constants[name]) if d.chance(0.85) else None
                is_fit = number is not None and (
                    kind(like.element) == "f" or number in (0, 1) or (kind(like.element), number) == ("i", -1)
                )
                require(is_static(like.shape))
                return d.constant(
                    *like.form, literal=dense(number if is_fit else d.number(like.element), like.element)
                )
            return unused.pop() if unused and like is x else d.partner(like)

        def build(term, like):
            term = equal.get(term, term) if isinstance(term, str) else term
            key = sexpr.write(term), like.type
            if key not in known and isinstance(term, str):
                known[key] = leaf(term, like)
            elif key not in known:
                require(_is_op(term))
                operands = term[1 + (term.head in _ANY_OP) :]
                words = [
                    word.strip('"') for word in operands if isinstance(word, str) and word.startswith('"')
                ]
                known[key] = write(
                    d,
                    _ANY_OP.get(term.head, term.head),
                    like,
                    lambda at, like: build(operands[at], like),
                    words,
                )
            return known[key]

        return build(pattern, x)

    return step
