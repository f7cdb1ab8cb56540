"""Makes the unions of a rule wait until the types of both sides are known to be equal."""

from eqsat_opt.egraph.rules.expressions import VARIABLE_SUFFIX, has_sort, variables_of_sort
from eqsat_opt.egraph.rules.sexpr import Group, Sexpr, group, quoted, walk
from eqsat_opt.egraph.rules.vocabulary import Vocabulary

UNITING = ("union", "proposed-equal", "refine")


def checked(query: Group, actions: Group, name: str, vocabulary: Vocabulary) -> Group:
    """The actions, with each union of values as a proposal by the rule of this name."""
    values = variables_of_sort("Value", [query, actions], vocabulary)

    def proposed(action: Sexpr) -> Sexpr:
        if any(has_sort(side, "Value", values, vocabulary) for side in _sides(action)):
            return group(["proposed-equal", *action[1:], quoted(name)], action)
        return action

    return group(map(proposed, actions), actions)


def by_result(query: Group, actions: Group, vocabulary: Vocabulary) -> tuple[Group, Group]:
    """Two ops that can have several results are united one result at a time."""
    ops = variables_of_sort("Results", [query], vocabulary)
    facts, result = group(query, query), group((), actions)
    for action in actions:
        matched = [side for side in _sides(action) if side in walk(query)]
        if matched and has_sort(matched[0], "Results", ops, vocabulary):
            position, type = (f"{name}{VARIABLE_SUFFIX}{len(facts)}" for name in ("position", "type"))
            facts.append(group(["=", type, group(["result-type", matched[0], position], action)], action))
            action = group(
                ["union", *(group(["Result", side, position], action) for side in action[1:])], action
            )
        result.append(action)
    return facts, result


def _sides(action: Sexpr) -> list[Sexpr]:
    return action[1:] if isinstance(action, Group) and action.head == "union" and len(action) == 3 else []
