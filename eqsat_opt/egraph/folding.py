"""Answers the rules' requests to compute an op on constants."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from eqsat_opt.egraph.calls import Call, Calls
from eqsat_opt.egraph.facts import write_term
from eqsat_opt.egraph.rules.vocabulary import Vocabulary
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import ClassId, Node, Term, substituted
from eqsat_opt.egraph.value_types import type_from
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.location import Location, Source
from eqsat_opt.ir.operations import Operation, Region, Style, Value
from eqsat_opt.ir.types import Type

type Evaluator = Callable[[Operation, Sequence[Literal]], list[Literal] | None]
"""The results of an op on constants, or None if it cannot run."""

REQUESTS = ("fold", "fold-results")
FORGET_REQUESTS = "(run-schedule (run forget-folds))"

_ELEMENTWISE = ("Unary", "Binary", "Ternary")
_CONSTANTS = {
    "stablehlo": "stablehlo.constant",
    "tosa": "tosa.const",
} | dict.fromkeys(("arith", "math"), "arith.constant")
_NOWHERE = Location(Source("<fold>", ""), 0)


class Folder:
    def __init__(self, vocabulary: Vocabulary, calls: Calls, evaluate: Evaluator) -> None:
        self.vocabulary = vocabulary
        self.calls = calls
        self.evaluate = evaluate
        self.tried: set[str] = set()

    def answers(self, supervisor: Supervisor) -> str:
        """Commands that unite each op that was asked about with its value."""
        ops = [name for name in self.vocabulary.node_tables("Value", "Results") if name != "Constant"]
        names = [*REQUESTS, "Constant", "type-of", "result-type", *ops]
        tables = supervisor.read(names, self.vocabulary.sorts, (REQUESTS, [*ops, "type-of", "result-type"]))
        constants = {
            owner: Term("Constant", args) for args, owner in tables["Constant"] if args[1].name != "Stored"
        }
        types: dict[ClassId, list[Type]] = defaultdict(list)
        for (owner, *_), type in sorted(tables["type-of"] + tables["result-type"], key=lambda row: row[0]):
            types[owner].append(type_from(type))
        caps: dict[ClassId, int] = dict(sorted(args for name in REQUESTS for args, _ in tables[name]))
        answers: dict[ClassId, str] = {}
        for name in ops:
            for args, owner in tables[name]:
                # Two answers for one class could differ in their rounding, and would then be equal.
                if owner not in constants and owner not in answers and types[owner]:
                    answer = "\n".join(self._answer(Node(name, args), types[owner], constants, caps[owner]))
                    answers |= {owner: answer} if answer else {}
        return "\n".join([*answers.values(), *map(write_term, self.calls.literals.new_facts())])

    def _answer(
        self, node: Node, types: list[Type], constants: Mapping[ClassId, Term], cap: int
    ) -> Iterator[str]:
        call = self._call(node, types, constants)
        if (
            call is None
            or any(body.args[1] for body in call.bodies)
            or not all(type.is_static for type in types)
        ):
            return
        if not all(
            item in constants and self.calls.literals.is_valid(constants[item].args[1])
            for item in call.operands
        ):
            return
        terms = [constants[operand].args[1] for operand in call.operands]
        is_uniform = node.name in _ELEMENTWISE and all(term.name == "Splat" for term in terms)
        sizes = [type.size for type in (*types, *(type_from(term.args[-1]) for term in terms))]
        text = write_term(substituted(Term(*node), constants))
        if (max(sizes) > cap and not is_uniform) or text in self.tried:
            return
        self.tried.add(text)
        has_dialect = node.name not in ("Transpose", "Broadcast")
        name = _CONSTANTS.get(call.name.partition(".")[0] if has_dialect else "") or next(
            (constants[item].args[0] for item in call.operands), None
        )
        results = self._results(
            call, [self.calls.literals.literal(term) for term in terms], types, is_uniform
        )
        for position, literal in enumerate(results if name else ()):
            op = (
                f"(Result {text} {position})"
                if self.vocabulary.functions[node.name].output == "Results"
                else text
            )
            value = write_term(Term("Constant", (name, self.calls.literals.term(literal))))
            yield f'(proposed-equal {op} {value} "fold")'

    def _call(self, node: Node, types: list[Type], constants: Mapping[ClassId, Term]) -> Call | None:
        if node.name not in ("Transpose", "Broadcast"):
            return self.calls.call(node)
        operand, dims, *_ = node.args
        if operand not in constants:
            return None
        dialect = constants[operand].args[0].partition(".")[0]
        is_reordering = node.name == "Broadcast" and types[0].size == _size(constants[operand])
        if dialect not in ("stablehlo", "chlo") and not is_reordering:
            return None
        if node.name == "Transpose":
            return Call("stablehlo.transpose", (operand,), {"permutation": dims})
        return Call(
            "stablehlo.broadcast_in_dim", (operand,), {"broadcast_dimensions": dims, "shape": types[0].shape}
        )

    def _results(
        self, call: Call, operands: list[Literal], types: list[Type], is_uniform: bool
    ) -> list[Literal]:
        def sized(type: Type) -> Type:
            return replace(type, shape=(1,) * type.rank) if is_uniform else type

        operands = [replace(literal, type=sized(literal.type)) for literal in operands]
        op = Operation(
            call.name,
            [Value(literal.type) for literal in operands],
            [Value(sized(type)) for type in types],
            _NOWHERE,
            call.attributes,
            [Region([self.calls.bodies[body].block]) for body in call.bodies],
            Style(),
        )
        results = self.evaluate(op, operands) or ()
        return [replace(literal, type=type) for literal, type in zip(results, types, strict=False)]


def _size(constant: Term) -> int:
    return type_from(constant.args[1].args[-1]).size
