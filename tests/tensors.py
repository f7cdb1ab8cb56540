"""Writes MLIR functions from Python expressions. The methods of a tensor write StableHLO, in the generic form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eqsat_opt.backend.arrays import bits_of, dtype_of, kind_of, width_of
from eqsat_opt.dialects import FORMS
from eqsat_opt.ir.types import Type


class Dynamic(int):
    """An extent that the type does not state. The number is the one that it has when the program runs."""

    bound = "?"


class Bounded(Dynamic):
    bound = 8


def numpy_type(element):
    return dtype_of(Type(element))


def kind(element):
    """One of NumPy's letters: b, i, u, f or c."""
    return kind_of(numpy_type(element))


def width(element):
    return width_of(numpy_type(element))


def type_text(shape, element, container="tensor"):
    if not container:
        return element
    extents = "".join("?x" if isinstance(n, Dynamic) else f"{n}x" for n in shape)
    bounds = ", ".join(str(getattr(n, "bound", "?")) for n in shape)
    is_bounded = any(isinstance(n, Bounded) for n in shape)
    return f"{container}<{extents}{element}{f', #stablehlo.bounds<{bounds}>' * is_bounded}>"


def element_text(number, element):
    match kind(element):
        case "b":
            return str(bool(number)).lower()
        case "c":
            return "({}, {})".format(*(element_text(x, element[8:-1]) for x in (number.real, number.imag)))
        case "f" if not np.isfinite(number):
            return f"0x{int(bits_of(np.array(number).astype(numpy_type(element)))):X}"
    return f"{number:.6e}" if kind(element) == "f" else str(int(number))


def dense(numbers, element):
    texts = np.vectorize(lambda number: element_text(number, element), [object])(np.array(numbers, object))
    return f"dense<{str(np.asarray(texts).tolist()).replace("'", '') if np.size(texts) else ''}>"


def array(items, element="i64"):
    return f"array<{element}{': ' * bool(len(items))}{', '.join(map(str, items))}>"


def names(values):
    return ", ".join(x.name for x in values)


def types(values):
    return ", ".join(x.type for x in values)


def typed(values):
    return f"{names(values)} : {types(values)}" if values else ""


def without(shape, dims):
    return [extent for dim, extent in enumerate(shape) if dim not in dims]


def as_list(results):
    return [results] if isinstance(results, Tensor) else list(results)


class Function:
    def __init__(self, element="f32"):
        self.element, self.arguments, self.lines, self.count = element, [], [], 0

    def value(self, shape, element, container="tensor", **origin):
        self.count += 1
        return Tensor(self, f"%v{self.count}", tuple(shape), element, container, **origin)

    def argument(self, *shape, element=None, container="tensor"):
        self.arguments.append(self.value(shape, element or self.element, container))
        return self.arguments[-1]

    def write(self, text, results=(), operands=()):
        """Adds an op. In `text`, $0, $1, ... are the operands, and $R is the types of the results.

        A result is given as a shape, an element type and perhaps a container.
        """

        def rewrite(*others):
            return self.write(text, results, others)

        values = [self.value(*result, operands=tuple(operands), rewrite=rewrite) for result in results]
        line = text.replace("$R", types(values))
        for at in reversed(range(len(operands))):
            line = line.replace(f"${at}", operands[at].name)
        self.lines.append(f"{names(values)} = {line}" if values else line)
        return values[0] if len(values) == 1 else values

    def generic(self, op, operands, results, attributes="", region=""):
        slots = ", ".join(f"${at}" for at in range(len(operands)))
        parts = f'"{op}"({slots})', region and f"({region})", attributes and f"{{{attributes}}}"
        return self.write(f"{' '.join(filter(None, parts))} : ({types(operands)}) -> ($R)", results, operands)

    def block(self, build, arguments, terminator):
        """The ops that `build` writes, and then a terminator of what it returns."""
        outer, self.lines = self.lines, []
        try:
            results = as_list(build(*arguments))
            end = f'"{terminator}"({names(results)}) : ({types(results)}) -> ()'
            return "\n".join([*self.lines, f"{terminator} {typed(results)}" if terminator in FORMS else end])
        finally:
            self.lines = outer

    def region(self, build, forms=(), terminator="stablehlo.return"):
        arguments = [self.value(*form) for form in forms]
        label = f"^bb0({', '.join(f'{x.name}: {x.type}' for x in arguments)}):\n" if arguments else ""
        return f"{{\n{label}{self.block(build, arguments, terminator)}\n}}"

    def text(self, name, results, visibility=""):
        results, signature = as_list(results), ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        header = f"func.func {visibility}@{name}({signature}) -> ({types(results)}) {{"
        return "\n".join([header, *self.lines, f"return {typed(results)}", "}\n"])


def _binary(name):
    return (lambda x, y: x.op(name, y)), (lambda x, y: x.like(y).op(name, x))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A number as an operand is a broadcast constant, as JAX writes it."""

    function: Function
    name: str
    shape: tuple
    element: str
    container: str = "tensor"
    operands: tuple = ()
    rewrite: Callable | None = None
    """Writes the op that defines this value again, on other operands of the same types."""

    @property
    def type(self):
        return type_text(*self.form)

    @property
    def form(self):
        return self.shape, self.element, self.container

    @property
    def rank(self):
        return len(self.shape)

    def emit(self, op, operands, attributes="", shape=None, element=None, region=""):
        result = self.shape if shape is None else tuple(shape), element or self.element
        return self.function.generic(
            op if "." in op else f"stablehlo.{op}", operands, [result], attributes, region
        )

    def constant(self, numbers, element=None, shape=None):
        element, shape = element or self.element, np.shape(numbers) if shape is None else shape
        value = f"value = {dense(numbers, element)} : {type_text(shape, element)}"
        return self.emit("constant", [], value, shape, element)

    def like(self, item):
        return item if isinstance(item, Tensor) else self.constant(item).broadcast([], map(int, self.shape))

    def scalar(self, item, element=None):
        return item if isinstance(item, Tensor) else self.constant(item, element)

    def op(self, name, *others, element=None):
        return self.emit(name, [self, *map(self.like, others)], element=element)

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")
    __mod__, __rmod__ = _binary("remainder")
    __pow__, __rpow__ = _binary("power")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    max, min = _binary("maximum")[0], _binary("minimum")[0]

    def __neg__(self):
        return self.op("negate")

    def __invert__(self):
        return self.op("not")

    def to(self, element):
        return self.op("convert", element=element)

    def compare(self, direction, other, order=None):
        attributes = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        attributes += f", compare_type = #stablehlo<comparison_type {order}>" if order else ""
        return self.emit("compare", [self, self.like(other)], attributes, element="i1")

    def select(self, x, y):
        return x.emit("select", [self, x, x.like(y)])

    def broadcast(self, dims, shape):
        return self.emit("broadcast_in_dim", [self], f"broadcast_dimensions = {array(dims)}", shape)

    def reshape(self, *shape):
        return self.emit("reshape", [self], shape=shape)

    def transpose(self, *order):
        return self.emit("transpose", [self], f"permutation = {array(order)}", [self.shape[d] for d in order])

    def reverse(self, *dims):
        return self.emit("reverse", [self], f"dimensions = {array(dims)}")

    def iota(self, dim):
        return self.emit("iota", [], f"iota_dimension = {dim} : i64", map(int, self.shape))

    def __getitem__(self, slices):
        slices = slices if isinstance(slices, tuple) else (slices,)
        ranges = [range(*part.indices(extent)) for part, extent in zip(slices, self.shape, strict=True)]
        lists = ([getattr(part, end) for part in ranges] for end in ("start", "stop", "step"))
        attributes = "start_indices = {}, limit_indices = {}, strides = {}".format(*map(array, lists))
        return self.emit("slice", [self], attributes, map(len, ranges))

    def pad(self, value, *edges):
        """Each edge is a low, a high and an interior padding."""
        shape = [
            _derived(low + n + max(n - 1, 0) * gap + high, n)
            for n, (low, high, gap) in zip(self.shape, edges, strict=True)
        ]
        attributes = "edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}"
        lists = (array([edge[at] for edge in edges]) for at in range(3))
        return self.emit("pad", [self, self.scalar(value)], attributes.format(*lists), shape)

    def join(self, *others, dim=0):
        shape, extents = list(self.shape), [x.shape[dim] for x in (self, *others)]
        shape[dim] = _derived(sum(extents), *extents)
        return self.emit("concatenate", [self, *others], f"dimension = {dim} : i64", shape)

    def read(self, starts, sizes):
        starts = [self.scalar(start, "i32") for start in starts]
        return self.emit("dynamic_slice", [self, *starts], f"slice_sizes = {array(sizes)}", map(int, sizes))

    def write(self, update, starts):
        return self.emit("dynamic_update_slice", [self, update, *(self.scalar(at, "i32") for at in starts)])

    def body(self, step, element=None):
        """A region of two scalars, which applies the op named `step`, or that function of them."""
        build = step if callable(step) else lambda a, b: a.op(step, b)
        return self.function.region(build, [((), element or self.element)] * 2)

    def reduce(self, dims, step="add", init=0, element=None):
        operands, shape = [self, self.scalar(init)], without(self.shape, dims)
        return self.emit(
            "reduce", operands, f"dimensions = {array(dims)}", shape, element, self.body(step, element)
        )

    def _windows(self, window, strides, padding, dilations=None):
        """The attributes of a window, and the number of its places along each dimension."""
        strides, padding = strides or window, padding or [(0, 0)] * self.rank
        attributes = f"window_dimensions = {array(window)}, window_strides = {array(strides)}"
        attributes += f", padding = {dense(padding, 'i64')} : tensor<{self.rank}x2xi64>"
        if dilations:
            attributes += ", base_dilations = {}, window_dilations = {}".format(*map(array, dilations))
        dilations = dilations or [[1] * self.rank] * 2
        return attributes, list(map(_window_count, self.shape, window, strides, padding, *dilations))

    def pool(self, window, step="maximum", init=0, strides=None, padding=None, dilations=None):
        attributes, shape = self._windows(window, strides, padding, dilations)
        return self.emit(
            "reduce_window", [self, self.scalar(init)], attributes, shape, region=self.body(step)
        )

    def unpool(self, source, window, strides=None, padding=None):
        bodies = f"{self.body(lambda a, b: a.compare('GE', b))}, {self.body('add')}"
        attributes, _ = self._windows(window, strides, padding)
        return self.emit("select_and_scatter", [self, source, self.scalar(0)], attributes, region=bodies)

    def dot(self, other, summed=None, batch=((), ()), element=None, precision="DEFAULT, DEFAULT"):
        """By default, the last dimension meets the other's first after the batch."""
        summed = summed or ([self.rank - 1], [len(batch[1])])
        shape = [self.shape[dim] for dim in batch[0]]
        shape += without(self.shape, [*batch[0], *summed[0]]) + without(other.shape, [*batch[1], *summed[1]])
        dims = ", ".join(
            f"{side}_{role}_dimensions = {list(pair[at])}"
            for role, pair in (("batching", batch), ("contracting", summed))
            for at, side in enumerate(("lhs", "rhs"))
        )
        precisions = ", ".join(f"#stablehlo<precision {name}>" for name in precision.split(", "))
        attributes = f"dot_dimension_numbers = #stablehlo.dot<{dims}>, precision_config = [{precisions}]"
        return self.emit("dot_general", [self, other], attributes, shape, element)

    def convolve(
        self, kernel, layouts=("b01f", "01io", "b01f"), groups=1, padding=((0, 0), (0, 0)), dynamic=False
    ):
        """With a stride of 2 in the first spatial dimension."""
        given, taps = (
            dict(zip(dims, x.shape, strict=True)) for dims, x in zip(layouts, (self, kernel), strict=False)
        )
        extents = {"b": given["b"], "f": taps["o"]} | {
            dim: _window_count(given[dim], taps[dim], stride, edges, 1, 1)
            for dim, stride, edges in zip("01", (2, 1), padding, strict=True)
        }
        attributes = "dimension_numbers = #stablehlo.conv<[{}]x[{}]->[{}]>".format(*map(", ".join, layouts))
        attributes += f", window_strides = {array([2, 1])}, batch_group_count = 1 : i64, feature_group_count = {groups} : i64"
        shape = [extents[dim] for dim in layouts[2]]
        if dynamic:
            return self.emit("dynamic_conv", [self, kernel, self.constant(padding, "i64")], attributes, shape)
        attributes += f", padding = {dense(padding, 'i64')} : tensor<2x2xi64>"
        return self.emit("convolution", [self, kernel], attributes, shape)


def _derived(extent, *sources):
    return Dynamic(extent) if any(isinstance(n, Dynamic) for n in sources) else extent


def _window_count(extent, size, stride, edges, dilation, spacing):
    padded, span = max(0, (extent - 1) * dilation + 1) + sum(edges), (size - 1) * spacing + 1
    return _derived((padded - span) // stride + 1 if padded >= max(span, 1) else 0, extent, size)
