"""`--hlo-test-infer`: checks types, and answers the `hlo_test_infer` ops, which probe the shape rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eqsat_opt.dialects import FORMS
from eqsat_opt.egraph.bodies import constant_of
from eqsat_opt.egraph.calls import Calls
from eqsat_opt.egraph.facts import Facts
from eqsat_opt.egraph.reification import ShapeWriter, exactly
from eqsat_opt.egraph.rules.program import ANALYSIS, PROGRAM_NAME, Program
from eqsat_opt.egraph.shape_errors import is_checkable, shape_error
from eqsat_opt.egraph.supervisor import Supervisor
from eqsat_opt.egraph.terms import Term
from eqsat_opt.egraph.type_queries import TABLE, TypeQueries, type_with
from eqsat_opt.ir.location import Error
from eqsat_opt.ir.operations import Block, Module, Operation, Style, Value
from eqsat_opt.ir.types import DYNAMIC, Type

_TYPES, _COMPONENTS = "hlo_test_infer.get_return_types", "hlo_test_infer.get_return_type_components"
_SHAPES = "hlo_test_infer.reify_return_type_shapes"
_MAX_KNOWN_ELEMENTS = 64


def answer_probes(supervisor: Supervisor, core: Program, modules: Sequence[Module]) -> dict[Module, Error]:
    """Changes the modules in place. Returns the first error of each that is not valid."""
    probe = _Probe(core)
    for module in modules:
        probe.ask(module)
    probe.run(supervisor, core)
    errors = {module: error for module in modules if (error := next(probe.errors(module), None))}
    for module in modules:
        if module not in errors:
            for block in list(_blocks(module)):
                probe.answer(module, block)
            _use_custom_forms(module)
    return errors


def _blocks(module: Module) -> Iterator[Block]:
    regions = (region for op in module.body.walk() for region in op.regions)
    return (block for region in (module.body, *regions) for block in region.blocks)


def _subject(op: Operation) -> Operation | None:
    """The op that `op` asks about, if it is a probe."""
    is_probe = op.name in (_TYPES, _COMPONENTS, _SHAPES) and op.is_decoded and len(op.operands) == 1
    return op.operands[0].definer if is_probe else None


def _known_integers(value: Value) -> tuple[int, ...] | None:
    literal = constant_of(value)
    return literal.integers(_MAX_KNOWN_ELEMENTS) if literal else None


def _use_custom_forms(module: Module) -> None:
    """As stablehlo-opt prints them, which is what the CHECK lines of its tests expect."""
    for op in module.body.walk():
        if op.style and op.name in FORMS and (op.dialect == "stablehlo" or op.name == "func.return"):
            op.written, op.style = None, replace(op.style, generic=False)


class _Probe:
    def __init__(self, core: Program) -> None:
        self.queries = TypeQueries(Calls(core.vocabulary), Facts())
        self.inferred: dict[Operation, list[Type] | None] = {}
        self.shapes: dict[int, Term] = {}
        self.extents: dict[tuple[int, int], Term] = {}

    def ask(self, module: Module) -> None:
        queries = self.queries
        for op in module.body.walk():
            known = {at: found for at, value in enumerate(op.operands) if (found := _known_integers(value))}
            queries.ask(op, alone=bool(known))
            for position, integers in known.items() if op in queries.numbers else ():
                queries.state(Term("set", (Term("known-operand", (queries.numbers[op], position)), integers)))
        for op in module.body.walk():
            subject = _subject(op)
            if op.name == _SHAPES and subject in queries.numbers:
                self._ask_shape(subject)

    def _ask_shape(self, op: Operation) -> None:
        number, term = self.queries.numbers[op], self.queries.terms[op]
        if self.queries.calls.functions[term.name].output == "Results":
            term = Term("Result", (term, 0))
        self.queries.state(Term("asked-shape", (number, term)))
        for dim in range(op.results[0].type.rank):
            self.queries.state(Term("asked-extent", (number, term, dim)))

    def run(self, supervisor: Supervisor, core: Program) -> None:
        supervisor.run(core.text, PROGRAM_NAME)
        supervisor.run(self.queries.facts.text())
        supervisor.run(f"(run-schedule {ANALYSIS})")
        names = (TABLE, "sharper-type", "shape-formula", "extent-formula")
        types, sharper, shapes, extents = supervisor.read(names, core.vocabulary.sorts).values()
        self.inferred = self.queries.answers(types)
        sharper_types = {number: [type_with(type)] for (number,), type in sharper}
        for op, number in self.queries.numbers.items():
            self.inferred[op] = sharper_types.get(number, self.inferred[op])
        self.shapes = {number: formula for (number,), formula in shapes}
        self.extents = dict(extents)

    def errors(self, module: Module) -> Iterator[Error]:
        for op in module.body.walk():
            if op in self.inferred and is_checkable(op) and (error := shape_error(op, self.inferred[op])):
                yield error

    def answer(self, module: Module, block: Block) -> None:
        """A probe of an op that the rules say nothing about stays as it is."""
        operations = []
        replacements: dict[Value, Value] = {}
        for op in block.operations:
            subject = _subject(op)
            types = self.inferred.get(subject) if subject else None
            if subject and types and op.name != _SHAPES:
                _show_types(op, types)
            elif subject and types and len(op.results) == 1 and types[0].is_tensor:
                writer = ShapeWriter(subject, types[0].rank)
                if op.results[0].type == writer.type and (shape := self._shape(writer, types[0])):
                    operations += writer.operations
                    replacements[op.results[0]] = shape
                    continue
            operations.append(op)
        block.operations = operations
        module.body.replace_uses(replacements)

    def _shape(self, writer: ShapeWriter, type: Type) -> Value | None:
        number = self.queries.numbers[writer.op]
        if number in self.shapes:
            return writer.whole(self.shapes[number])
        formulas = [
            self.extents.get((number, dim)) if extent == DYNAMIC else exactly(extent)
            for dim, extent in enumerate(type.shape)
        ]
        found = [formula for formula in formulas if formula is not None]
        return writer.from_extents(found) if len(found) == len(formulas) else None


def _show_types(op: Operation, types: Sequence[Type]) -> None:
    """The components of a type are its shape and bounds, so they are shown on elements of type index."""
    if op.name == _COMPONENTS:
        types = [type.with_element("index") if type.is_tensor else type for type in types]
    op.name = op.name.replace("get_", "")
    op.extra_attributes = {
        **op.extra_attributes,
        **{f"types{at}": str(type) for at, type in enumerate(types)},
    }
    op.written, op.style = None, Style(generic=True, properties=False)
