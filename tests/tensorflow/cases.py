"""Writes a program of one op, with inputs, and runs it."""

import re
from dataclasses import dataclass, field

import numpy as np

from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of, kind_of, literal_of, type_of
from eqsat_opt.ir.types import Type
from tests.meaning import read


@dataclass(eq=False)
class Case:
    """An operand is a constant, None for `tfl.no_value`, or an argument such as "?2x3xf32 +".

    There, `?2` is a dynamic extent that is 2 when it runs. `+` asks for positive values, `~` for values
    within (-1, 1), and a list for just those.
    """

    op: str
    operands: tuple
    attributes: str = ""
    elements: tuple = field(default=())
    """Of the results. By default there is one, like the first argument's."""

    @property
    def arguments(self):
        return [operand for operand in self.operands if isinstance(operand, str)]

    @property
    def is_dynamic(self):
        return any("?" in argument for argument in self.arguments)

    def __str__(self):
        return f"{self.op}{list(self.operands)} {self.attributes}"

    def inputs(self):
        rng = np.random.default_rng(0)
        return [_sample(argument, rng) for argument in self.arguments]

    def text(self, name, results=None):
        """Without `results`, they have no rank."""
        elements = self.elements or [_declared(self.arguments[0]).element]
        results = ", ".join(map(str, results or [f"tensor<*x{element}>" for element in elements]))
        constant = "tfl.pseudo_const" if self.op.startswith("tfl.") else "tf.Const"
        arguments, lines, types = [], [], []
        for at, operand in enumerate(self.operands):
            if isinstance(operand, str):
                types.append(_declared(operand))
                arguments.append(f"%x{at}: {types[-1]}")
            elif operand is None:
                types.append("none")
                lines.append(f'%x{at} = "tfl.no_value"() <{{value}}> : () -> none')
            else:
                types.append(type_of(array := as_array(operand)))
                value = literal_of(array, types[-1])
                lines.append(f'%x{at} = "{constant}"() <{{value = {value}}}> : () -> {types[-1]}')
        names = ", ".join(f"%r{at}" for at in range(len(elements)))
        operands = ", ".join(f"%x{at}" for at in range(len(types)))
        signature = f"({', '.join(map(str, types))}) -> ({results})"
        lines.append(f'{names} = "{self.op}"({operands}) {{{self.attributes}}} : {signature}')
        body = "\n  ".join([*lines, f"return {names} : {results}"])
        return f"func.func @{name}({', '.join(arguments)}) -> ({results}) {{\n  {body}\n}}\n"

    def expected(self):
        return run(read(self.text("main")), "main", self.inputs())


def run(module, name, inputs):
    return interpreter.run(module, entry.functions(module)[name], inputs)


def as_array(constant):
    array = np.asarray(constant)
    is_plain = not isinstance(constant, np.ndarray | np.generic) and array.dtype.kind != "b"
    return (
        array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int32)
        if is_plain
        else array
    )


def _declared(argument):
    return Type.parse(f"tensor<{re.sub(r'[?]\d+', '?', argument.split()[0])}>")


def _sample(argument, rng):
    text, _, kind = argument.partition(" ")
    type = Type.parse(f"tensor<{text.replace('?', '')}>")
    dtype = dtype_of(type)
    if kind.startswith("["):
        return np.array(kind[1:-1].split(), float).astype(dtype).reshape(type.shape)
    if kind_of(dtype) in "biu":
        return np.asarray(
            rng.integers(*{"": (-7, 8), "+": (1, 4)}[kind], type.shape)
            * rng.integers(1 if kind else 0, 2, type.shape)
        ).astype(dtype)
    return np.asarray(rng.uniform(*{"": (-8, 8), "+": (0.5, 3), "~": (-1, 1)}[kind], type.shape)).astype(
        dtype
    )


def each(ops, *operands, attributes="", gives=""):
    return [Case(op, operands, attributes, tuple(gives.split())) for op in ops.split()]
