"""Exports small JAX programs that are full of transposes, and their gradients, for `benchmarks.models`.

python -m benchmarks.jax_programs FOLDER
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.measuring import parser_with

type Model = Callable[[Sequence[Array], Array], Array]


def normalized(x: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def attention(weights: Sequence[Array], x: Array) -> Array:
    parts = jnp.split(normalized(x) @ weights[0], 3, axis=-1)
    q, k, v = (part.reshape(*x.shape[:2], 4, -1).transpose(0, 2, 1, 3) for part in parts)
    heads = jax.nn.softmax(q @ k.swapaxes(-1, -2) / 4) @ v
    return x + heads.transpose(0, 2, 1, 3).reshape(x.shape) @ weights[1]


def mixer(weights: Sequence[Array], x: Array) -> Array:
    x += (jax.nn.gelu(normalized(x).swapaxes(1, 2) @ weights[0]) @ weights[1]).swapaxes(1, 2)
    return x + jax.nn.gelu(normalized(x) @ weights[2]) @ weights[3]


def convolved(x: Array, kernel: Array) -> Array:
    """On channels-first tensors, by a channels-last convolution, as model converters write it."""
    x, kernel = x.transpose(0, 2, 3, 1), kernel.transpose(2, 3, 1, 0)
    y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return y.transpose(0, 3, 1, 2)


def channels_first(weights: Sequence[Array], x: Array) -> Array:
    window = (1, 2, 2, 1)
    for kernel in weights:
        x = jax.nn.relu(convolved(x, kernel)).transpose(0, 2, 3, 1)
        x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID").transpose(0, 3, 1, 2)
    return x


def pixel_shuffle(weights: Sequence[Array], x: Array) -> Array:
    x = jnp.tanh(convolved(x, weights[0]))
    for _ in range(2):
        batch, _, height, width = x.shape
        x = x.reshape(batch, -1, 2, 2, height, width).transpose(0, 1, 4, 2, 5, 3)
        x = x.reshape(batch, -1, 2 * height, 2 * width)
    return x


SHAPES: dict[Model, list[tuple[int, ...]]] = {
    attention: [(8, 128, 256), (256, 768), (256, 256)],
    mixer: [(8, 128, 256), (128, 192), (192, 128), (256, 512), (512, 256)],
    channels_first: [(8, 3, 64, 64), (32, 3, 3, 3), (64, 32, 3, 3)],
    pixel_shuffle: [(8, 16, 40, 56), (48, 16, 3, 3)],
}
"""The input's, and then the weights'."""


def loss(model: Model, weights: Sequence[Array], x: Array) -> Array:
    return jnp.square(model(weights, x)).sum()


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for model, shapes in SHAPES.items():
        x, *weights = (jnp.zeros(shape, jnp.float32) for shape in shapes)
        for suffix, function in (("", model), ("_gradient", jax.grad(partial(loss, model), (0, 1)))):
            text = jax.jit(function).lower(weights, x).as_text()
            (folder / f"{model.__name__}{suffix}.mlir").write_text(text)


if __name__ == "__main__":
    main()
