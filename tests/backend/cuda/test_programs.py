"""Whole programs, as JAX exports them, agree with XLA."""

from functools import partial

import numpy as np
import pytest

from eqsat_opt import optimize
from eqsat_opt.backend.arrays import kind_of
from tests.backend.cuda.support import Simulated, assert_close, assert_same

jax = pytest.importorskip("jax", reason="JAX is not installed")
jnp, lax = jax.numpy, jax.lax


def layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def attention(x, qkv, out, scale, bias):
    batch, length, _ = x.shape
    q, k, v = (
        part.reshape(batch, length, 2, -1) for part in jnp.split(layer_norm(x, scale, bias) @ qkv, 3, -1)
    )
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4
    weights = jax.nn.softmax(jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -1e9))
    return x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ out


def mixer(x, tokens, channels, scale, bias):
    x += jax.nn.gelu(layer_norm(x, scale, bias).swapaxes(1, 2) @ tokens).swapaxes(1, 2)
    return x + jax.nn.gelu(layer_norm(x, scale, bias) @ channels)


def language_model(table, out, tokens):
    logits = jax.nn.log_softmax(table[tokens] @ out)
    return -jnp.take_along_axis(logits, tokens[..., None], -1)


def convolutional(x, kernel):
    y = lax.conv_general_dilated(x, kernel, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    y = (y - y.mean((0, 1, 2))) / y.std((0, 1, 2))
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")


def recurrent(xs, h, weights):
    return lax.scan(lambda h, x: (jnp.tanh(x + h @ weights), h), h, xs)[1]


def collatz(x):
    def step(state):
        n, _, count = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), n, count + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (x[0] + 20, x[1], 0))


def gradient(function, count):
    return jax.value_and_grad(lambda *xs: (function(*xs) ** 2).sum(), tuple(range(count)))


def rotary(x, angles):
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * angles - second, second * angles + first], -1)


ATTENTION = [(2, 24, 32), (32, 96), (32, 32), (32,), (32,)]
MIXER = [(3, 20, 36), (20, 20), (36, 36), (36,), (36,)]
PROGRAMS = {
    "softmax": (jax.nn.softmax, (3, 7, 100)),
    "softmax_of_columns": (partial(jax.nn.softmax, axis=1), (2, 70, 44)),
    "layer_norm": (layer_norm, (5, 768), (768,), (768,)),
    "bias_gelu": (lambda x, bias: jax.nn.gelu(x + bias), (9, 50), (50,)),
    "between": (lambda x, y: jnp.exp(x).T * y + 1, (70, 36), (36, 70)),
    "rotary": (rotary, (3, 9, 16), (9, 8)),
    "argmax": (lambda x: jnp.argmax(jnp.where(x > 2.8, jnp.nan, jnp.round(x)), -1), (9, 1500)),
    "attention": (attention, *ATTENTION),
    "attention_gradient": (gradient(attention, 5), *ATTENTION),
    "mixer_gradient": (gradient(mixer, 5), *MIXER),
    "language_model_gradient": (gradient(language_model, 2), (11, 8), (8, 11), ((4, 9), 11)),
    "convolutional_gradient": (gradient(convolutional, 2), (2, 9, 8, 3), (3, 3, 3, 4)),
    "recurrent_gradient": (gradient(recurrent, 3), (5, 3, 8), (3, 8), (8, 8)),
    "collatz": (collatz, ((2,), 9)),
    "switch": (lambda x, at: lax.switch(at[0], [jnp.negative, jnp.flip, lambda x: x], x), (7,), ((1,), 3)),
}
ONE_KERNEL = ("softmax", "softmax_of_columns", "layer_norm", "bias_gelu", "between", "rotary", "argmax")


def inputs_of(name):
    """A shape stands for floats, and a shape with a limit for integers below that."""
    random = np.random.default_rng(0)
    return [
        random.integers(0, each[1], each[0], np.int32)
        if isinstance(each[0], tuple)
        else random.standard_normal(each, np.float32) / (1 if at == 0 else 3)
        for at, each in enumerate(PROGRAMS[name][1:])
    ]


@pytest.fixture(scope="module")
def exported():
    lowered = {name: jax.jit(case[0]).lower(*inputs_of(name)) for name, case in PROGRAMS.items()}
    # Each module's private functions keep their names, so only the entries are renamed.
    text = "".join(each.as_text().replace("@main", f"@{name}_") for name, each in lowered.items())
    return lowered, text


@pytest.fixture(scope="module")
def simulated(exported):
    return Simulated(optimize(exported[1]).text)


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_xla(exported, simulated, name):
    inputs = inputs_of(name)
    expected = jax.tree.leaves(exported[0][name].compile()(*inputs))
    for mine, theirs in zip(simulated.run(f"{name}_", inputs), map(np.asarray, expected), strict=True):
        if kind_of(mine.dtype) == "f":
            assert_close(mine, theirs, 1e-4)
        else:
            assert_same(mine, theirs)


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_is_one_kernel(simulated, name):
    program = simulated.programs[f"{name}_"]
    assert len(program.steps) == 1


def test_attention_moves_no_data_between_its_products(simulated):
    program = simulated.programs["attention_"]
    assert (len(program.launches), len(program.multiplies)) == (3, 4)


def test_a_counted_loop_never_waits_for_the_device(simulated):
    trips = [step.trips for step in simulated.programs["recurrent_gradient_"].steps if hasattr(step, "trips")]
    assert trips == [5, 5]
