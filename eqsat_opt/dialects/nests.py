"""The named products, convolutions and poolings of linalg, as the loops and maps of a `linalg.generic`."""

from typing import NamedTuple

from eqsat_opt.ir.affine import AffineExpr, AffineMap, Binary, Constant, Dim
from eqsat_opt.ir.operations import Operation

# A capital stands for the input position that an output position and an offset in the window lead to.
_WINDOW_OFFSETS = {"d": "z", "h": "y", "w": "x"}


class Nest(NamedTuple):
    """`output = combine(output, term)`. Each operand has a letter for the loop of each of its dimensions."""

    lhs: str
    rhs: str
    output: str
    combine: str = "sum"
    """Or `max`, `min`, `max_unsigned` or `min_unsigned`."""
    multiplies: bool = True
    """Whether a term is `lhs · rhs`. A pooling's is `lhs`, and its `rhs` only gives the window's shape."""

    @property
    def window_rank(self) -> int:
        return sum(letter.isupper() for letter in self.lhs)

    @property
    def loops(self) -> list[str]:
        """The parallel ones, and then the reductions."""
        return list(dict.fromkeys(self.output + self.rhs + "".join(filter(str.islower, self.lhs))))


def _sliding(layout: str) -> str:
    return "".join(letter.upper() if letter in _WINDOW_OFFSETS else letter for letter in layout)


def _offsets(layout: str) -> str:
    return "".join(_WINDOW_OFFSETS.get(letter, letter) for letter in layout)


def _convolution(image: str, filter: str, output: str | None = None) -> Nest:
    return Nest(_sliding(image), _offsets(filter), output or image.replace("c", "f"))


def _pooling(image: str, combine: str) -> Nest:
    return Nest(_sliding(image), _offsets(image.replace("n", "").replace("c", "")), image, combine, False)


_NESTS = {
    "dot": Nest("k", "k", ""),
    "matvec": Nest("mk", "k", "m"),
    "vecmat": Nest("k", "kn", "n"),
    "matmul": Nest("mk", "kn", "mn"),
    "matmul_transpose_a": Nest("km", "kn", "mn"),
    "matmul_transpose_b": Nest("mk", "nk", "mn"),
    "batch_matvec": Nest("bmk", "bk", "bm"),
    "batch_vecmat": Nest("bk", "bkn", "bn"),
    "batch_matmul": Nest("bmk", "bkn", "bmn"),
    "batch_matmul_transpose_a": Nest("bkm", "bkn", "bmn"),
    "batch_matmul_transpose_b": Nest("bmk", "bnk", "bmn"),
    "batch_reduce_matmul": Nest("bmk", "bkn", "mn"),
    "mmt4d": Nest("mkpr", "nkqr", "mnpq"),
    "batch_mmt4d": Nest("bmkpr", "bnkqr", "bmnpq"),
    **{f"conv_{len(image)}d": _convolution(image, image) for image in ("w", "hw", "dhw")},
    **{
        f"conv_{len(image) - 2 - ('g' in image)}d_{image}_{filter}": _convolution(image, filter)
        for image, filter in map(
            str.split,
            (
                *("nwc wcf", "ncw fcw", "nhwc hwcf", "nhwc fhwc", "nchw fchw", "ndhwc dhwcf", "ncdhw fcdhw"),
                *("ngchw fgchw", "ngchw gfchw", "nhwgc gfhwc"),
            ),
        )
    },
    **{
        f"depthwise_conv_{len(image) - 2}d_{image}_{filter}": _convolution(
            image, filter, image + "m" * ("m" in filter)
        )
        for image, filter in map(
            str.split,
            (
                *("nwc wc", "ncw cw", "nwc wcm", "nhwc hwc", "nchw chw", "nhwc hwcm"),
                *("ndhwc dhwc", "ncdhw cdhw", "ndhwc dhwcm"),
            ),
        )
    },
    **{
        f"pooling_{image}_{combine}": _pooling(image, combine)
        for images, combines in (
            ("nwc nhwc", "sum max min max_unsigned min_unsigned"),
            ("ncw nchw", "sum max"),
            ("ndhwc", "sum max min"),
        )
        for image in images.split()
        for combine in combines.split()
    },
}
NESTS = {f"linalg.{name}": nest for name, nest in _NESTS.items()}


def indexing_maps(op: Operation) -> tuple[AffineMap, ...]:
    """Those of an op in `NESTS`, over its `loops`."""
    if given := op.attributes.get("indexing_maps"):
        return tuple(given)
    nest = NESTS[op.name]
    loops, sliding = nest.loops, [letter for letter in nest.lhs if letter.isupper()]

    def scaled(letter: str, factor: int) -> AffineExpr:
        dim = Dim(loops.index(letter))
        return dim if factor == 1 else Binary("*", dim, Constant(factor))

    def index(letter: str) -> AffineExpr:
        if letter.islower():
            return scaled(letter, 1)
        stride, dilation = (op.attributes[name][sliding.index(letter)] for name in ("strides", "dilations"))
        return Binary("+", scaled(letter.lower(), stride), scaled(_WINDOW_OFFSETS[letter.lower()], dilation))

    return tuple(AffineMap(len(loops), 0, tuple(map(index, letters))) for letters in nest[:3])
