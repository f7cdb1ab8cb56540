"""Translates between an op of the IR and its term, by the signature that the rule files declare for it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat_opt.dialects import FORMS
from eqsat_opt.dialects.forms import Attribute
from eqsat_opt.dialects.hlo import as_stablehlo
from eqsat_opt.dialects.linalg import ELEMENTWISE, OWN_MAPS, SEGMENTS
from eqsat_opt.dialects.tensorflow import PERMUTATION
from eqsat_opt.egraph.bodies import Bodies
from eqsat_opt.egraph.foreign import ForeignAttributes
from eqsat_opt.egraph.literals import Literals
from eqsat_opt.egraph.rules.sexpr import Sexpr
from eqsat_opt.egraph.rules.vocabulary import Function, Vocabulary, is_op_name
from eqsat_opt.egraph.terms import ClassId, Node, Term
from eqsat_opt.ir.literal import Literal
from eqsat_opt.ir.operations import Operation

_OPERAND_SORTS = ("Value", "Values")


class Call(NamedTuple):
    """A node, read as an op. A constant's attribute is still a term."""

    name: str
    operands: tuple[ClassId, ...]
    attributes: Mapping[str, Any] = {}
    bodies: tuple[Term, ...] = ()
    extra_attributes: Mapping[str, str] = {}


class Calls:
    """A constructor takes its op's operands, then its attributes, then its regions."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.functions = vocabulary.functions
        self.cost_factors = {
            name: function.cost_factor for name, function in self.functions.items() if is_op_name(name)
        }
        self.disregarded = {name for name, *_ in vocabulary.requests["disregard-attributes"]}
        self.literals = Literals()
        self.bodies = Bodies()
        self.foreign = ForeignAttributes()

    def constructor_of(self, op: Operation) -> Function | None:
        function = self.functions.get(self._declared_name(op))
        is_op = function is not None and function.kind == "constructor" and is_op_name(op.name)
        return function if is_op and op.is_decoded else None

    def disregards_attributes(self, op: Operation) -> bool:
        """Whether a rule file has said that the op is pure, whatever its attributes."""
        return self._declared_name(op) in self.disregarded

    def term(self, op: Operation) -> Term | None:
        """None if the op does not fit its constructor."""
        function = self.constructor_of(op)
        assert function is not None
        sorts = [sort for sort in function.inputs if sort not in (*_OPERAND_SORTS, "Region")]
        operands = _grouped(op.operands[: _operand_count(op)], function.inputs)
        attributes: list[Any] | None
        if self.disregards_attributes(op):
            attributes = None if sorts else []
        elif op.name in FORMS:
            attributes = None if op.extra_attributes else self._arguments(op, sorts)
        else:
            attributes = self.foreign.arguments(op.name, op.extra_attributes, sorts)
        # The generic form of a named linalg op spells out a body that its name implies.
        regions = [] if op.dialect == "linalg" else op.regions
        if operands is None or attributes is None or len(regions) != function.inputs.count("Region"):
            return None
        if op.name in ELEMENTWISE and len({value.type for value in op.operands}) > 1:
            return None
        bodies = (self.bodies.term(region.blocks[0]) for region in regions)
        return self._assembled(op, function, operands, attributes, list(bodies))

    def outline(self, op: Operation, operands: Sequence[Term], bodies: Sequence[Term]) -> Term | None:
        """The term of a modelled op on stand-ins, without the attributes that we do not model."""
        function = self.constructor_of(op)
        assert function is not None
        places = (*_OPERAND_SORTS, "Region", "Regions")
        grouped = _grouped(operands[: _operand_count(op)], function.inputs)
        attributes = self._arguments(op, [sort for sort in function.inputs if sort not in places])
        fits = "Regions" in function.inputs or len(bodies) == function.inputs.count("Region")
        if grouped is None or attributes is None or not fits:
            return None
        return self._assembled(op, function, grouped, attributes, bodies)

    def _assembled(
        self,
        op: Operation,
        function: Function,
        operands: list[Any],
        attributes: list[Any],
        bodies: Sequence[Term],
    ) -> Term:
        queues = dict.fromkeys(_OPERAND_SORTS, iter(operands))
        queues |= {"Region": iter(bodies), "Regions": iter([tuple(bodies)])}
        others = iter(attributes)
        args = tuple(next(queues.get(sort, others)) for sort in function.inputs)
        name = self._declared_name(op)
        term: Term = expand(function.expansion, name, args) if function.expansion else Term(name, args)
        return term

    def call(self, node: Node) -> Call | None:
        """None if the node is no op that can be written."""
        declared = node.name if is_op_name(node.name) else _name_inside(node)
        function = self.functions.get(declared)
        if (
            function is None
            or not is_op_name(declared)
            or not (function.expansion or declared == node.name)
            or (declared in FORMS and not FORMS[declared].is_pure)
        ):
            return None
        bindings: dict[str, Any] = {"name": declared}
        if function.expansion and not _matches(function.expansion, node, bindings):
            return None
        args = [bindings[f"_{at}"] for at in range(len(function.inputs))] if function.expansion else node.args
        operands: list[ClassId] = []
        values, bodies = [], []
        for sort, arg in zip(function.inputs, args, strict=True):
            if sort in _OPERAND_SORTS:
                operands += arg if sort == "Values" else [arg]
            elif sort == "Region":
                bodies.append(arg)
            elif sort == "Literal" and not self.literals.is_valid(arg):
                return None
            else:
                values.append(arg)
        name = declared.partition("/")[0]
        if name not in FORMS:
            extra = self.foreign.attributes(name, values)
            return None if extra is None or bodies else Call(name, tuple(operands), extra_attributes=extra)
        names = [attribute.name for attribute in attributes_of(name)]
        if len(names) != len(values) or not all(map(self.bodies.is_valid, bodies)):
            return None
        attributes = dict(zip(names, values, strict=True))
        if SEGMENTS in FORMS[name].attributes:
            attributes[SEGMENTS.name] = (len(operands) - (name not in ELEMENTWISE), 1)
        if OWN_MAPS in FORMS[name].attributes:
            attributes[OWN_MAPS.name] = ()
        return Call(name, tuple(operands), attributes, tuple(bodies))

    def _declared_name(self, op: Operation) -> str:
        """A suffix picks out the ops with that many operands, or the custom calls of that target."""
        name = as_stablehlo(op.name)
        suffix = op.attributes.get("call_target_name", len(op.operands[: _operand_count(op)]))
        return f"{name}/{suffix}" if f"{name}/{suffix}" in self.functions else name

    def _arguments(self, op: Operation, sorts: Sequence[str]) -> list[Any] | None:
        values = [op.attributes[attribute.name] for attribute in attributes_of(op.name)]
        if len(values) != len(sorts) or op.attributes.get(OWN_MAPS.name):
            return None
        arguments = [self._argument(value, sort) for value, sort in zip(values, sorts, strict=True)]
        return None if None in arguments else arguments

    def _argument(self, value: Any, sort: str) -> Any:
        match sort, value:
            case "Literal", Literal():
                return self.literals.term(value)
            case "Ints", tuple() if all(isinstance(item, int) for item in value):
                return tuple(map(int, value))
            case "String", str():
                return value if value.isprintable() else None
            case (
                ("i64", int())
                | ("f64", float())
                | ("bool", bool())
                | ("Flags", frozenset())
                | ("Words", tuple())
            ):
                return value
        return None


def attributes_of(name: str) -> Iterator[Attribute]:
    return (item for item in FORMS[name].attributes if item is not SEGMENTS and item is not OWN_MAPS)


def _operand_count(op: Operation) -> int | None:
    """Leaves out a last operand that stands for an attribute, or is just a destination."""
    if op.name in ELEMENTWISE or op.attributes.get(PERMUTATION.name):
        return -1
    return FORMS[op.name].operand_count if op.name in FORMS else None


def _grouped(operands: Sequence[Any], inputs: Sequence[str]) -> list[Any] | None:
    """One argument for each operand sort. The lists share equally what the single values leave."""
    lists = inputs.count("Values")
    spare = len(operands) - inputs.count("Value")
    if spare < 0 or (spare % lists if lists else spare):
        return None
    rest = iter(operands)
    return [
        next(rest) if sort == "Value" else tuple(next(rest) for _ in range(spare // lists))
        for sort in inputs
        if sort in _OPERAND_SORTS
    ]


def expand(template: Sexpr, name: str, args: Sequence[Any]) -> Any:
    if not isinstance(template, str):
        return Term(template.head, tuple(expand(item, name, args) for item in template[1:]))
    if template.startswith("_"):
        return args[int(template[1:])]
    return name if template == "name" else template.strip('"')


def _matches(template: Sexpr, term: Any, bindings: dict[str, Any]) -> bool:
    if not isinstance(template, str):
        return term.name == template.head and all(
            _matches(item, arg, bindings) for item, arg in zip(template[1:], term.args, strict=True)
        )
    expected = template.strip('"') if template.startswith('"') else bindings.setdefault(template, term)
    return bool(term == expected)


def _name_inside(node: Node) -> str:
    """A node that stands for many ops has the name of one in its first argument."""
    first: Any = node
    while isinstance(first, Node | Term) and first.args:
        first = first.args[0]
    return first if isinstance(first, str) else ""
