"""Sharded programs for the benchmark, written in JAX. Only their inputs and outputs are annotated."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def lowered(function, arguments, results, **axes):
    """The StableHLO of `function`. An argument is `(shape, spec)` or `(shape, spec, dtype)`, in any nesting
    of lists and dicts. A spec has a word for each dimension: `-`, or the letters of its axes."""
    mesh = Mesh(np.array(jax.devices()).reshape(*axes.values()), tuple(axes))

    def sharding(spec):
        return NamedSharding(
            mesh, PartitionSpec(*(None if word == "-" else tuple(word) for word in spec.split()))
        )

    def described(shape, spec, dtype=jnp.float32):
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding(spec))

    inputs = jax.tree.map(
        lambda item: described(*item), arguments, is_leaf=lambda item: isinstance(item, tuple)
    )
    jitted = jax.jit(function, out_shardings=jax.tree.map(sharding, results), keep_unused=True)
    return jitted.lower(*inputs).as_text()


def _specs(arguments):
    return jax.tree.map(lambda item: item[1], arguments, is_leaf=lambda item: isinstance(item, tuple))


def _norm(x, scale):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def layer(x, weights):
    h = _norm(x, weights["before"])
    q, k, v = (jnp.einsum("bsd,dhe->bshe", h, weights[name]) for name in "qkv")
    scores = jnp.einsum("bshe,bthe->bhst", q, k) * q.shape[-1] ** -0.5
    scores = jnp.where(jnp.tril(jnp.ones(scores.shape[-2:], bool)), scores, -1e9)
    x = x + jnp.einsum(
        "bshe,hed->bsd", jnp.einsum("bhst,bthe->bshe", jax.nn.softmax(scores), v), weights["o"]
    )
    return x + jax.nn.gelu(_norm(x, weights["after"]) @ weights["up"]) @ weights["down"]


def layer_weights(width, heads, stacked=0):
    weights = dict.fromkeys("qkv", ((width, heads, width // heads), "d m -")) | {
        "o": ((heads, width // heads, width), "m - d"),
        "up": ((width, 4 * width), "d m"),
        "down": ((4 * width, width), "m d"),
        "before": ((width,), "-"),
        "after": ((width,), "-"),
    }
    return {
        name: ((stacked, *shape), f"- {spec}") if stacked else (shape, spec)
        for name, (shape, spec) in weights.items()
    }


def _train_step(loss, weights, data, **axes):
    def step(weights, *data):
        value, gradients = jax.value_and_grad(loss)(weights, *data)
        return [value, jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients)]

    return lowered(step, [weights, *data], ["", _specs(weights)], **axes)


def transformer_train(layers=2, batch=8, length=1024, width=2048, heads=16, vocabulary=32768):
    def loss(weights, tokens, targets):
        x = weights["embedding"][tokens]
        for own in weights["layers"]:
            x = layer(x, own)
        logits = jax.nn.log_softmax(x @ weights["embedding"].T)
        return -jnp.mean(jnp.take_along_axis(logits, targets[..., None], -1))

    weights = {"embedding": ((vocabulary, width), "m d"), "layers": [layer_weights(width, heads)] * layers}
    return _train_step(loss, weights, [((batch, length), "d -", jnp.int32)] * 2, d=2, m=4)


def scanned_train(layers=4, batch=8, length=1024, width=2048, heads=16):
    def loss(weights, x, y):
        x, _ = jax.lax.scan(lambda x, own: (layer(x, own), None), x, weights)
        return jnp.mean((x - y) ** 2)

    data = [((batch, length, width), "d - -")] * 2
    return _train_step(loss, layer_weights(width, heads, layers), data, d=2, m=4)


def mlp_train(batch=16, width=4096):
    def loss(weights, x, y):
        for up, down in weights:
            x = x + jax.nn.relu(x @ up) @ down
        return jnp.mean((x - y) ** 2)

    weights = [[((width, 4 * width), "d m"), ((4 * width, width), "m d")]] * 2
    return _train_step(loss, weights, [((batch, width), "d -")] * 2, d=4, m=2)


def next_token(batch=8, width=4096, vocabulary=262144):
    def step(table, up, down, tokens):
        x = table[tokens]
        return jnp.argmax((x + jax.nn.gelu(x @ up) @ down) @ table.T, -1)

    weights = [((vocabulary, width), "dm -"), ((width, 4 * width), "d m"), ((4 * width, width), "m d")]
    return lowered(step, [*weights, ((batch,), "d", jnp.int32)], "d", d=2, m=4)


def conv_train(batch=32, size=32, features=256, images="d - - -", weights="- - - m", d=4, m=2):
    def loss(kernels, x):
        for kernel in kernels:
            x = jax.nn.relu(
                jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            )
        return jnp.mean(
            jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") ** 2
        )

    kernels = [((3, 3, features, features), weights)] * 2
    return _train_step(loss, kernels, [((batch, size, size, features), images)], d=d, m=m)


def gated_train(batch=8, length=1024, width=2048):
    def loss(weights, x, y):
        gate, up = jnp.split(x @ weights[0], 2, -1)
        return jnp.mean(((jax.nn.silu(gate) * up) @ weights[1] - y) ** 2)

    weights = [((width, 8 * width), "- m"), ((4 * width, width), "m -")]
    return _train_step(loss, weights, [((batch, length, width), "d - -")] * 2, d=2, m=4)


def experts_train(tokens=8192, width=1024, experts=8):
    def loss(weights, x):
        gates, chosen = jax.lax.top_k(jax.nn.softmax(x @ weights["router"]), 2)
        mask = jax.nn.one_hot(chosen, experts)
        slots = jnp.cumsum(mask.sum(2), 1).astype(jnp.int32) - 1
        places = jax.nn.one_hot(slots, 2 * x.shape[1] // experts)
        hidden = jnp.einsum("gsec,gsd->egcd", mask.sum(2)[..., None] * places, x)
        hidden = jax.nn.relu(jnp.einsum("egcd,edf->egcf", hidden, weights["up"]))
        hidden = jnp.einsum("egcf,efd->egcd", hidden, weights["down"])
        mixture = (mask * gates[..., None]).sum(2)[..., None] * places
        return jnp.mean(jnp.einsum("gsec,egcd->gsd", mixture, hidden) ** 2)

    weights = {
        "router": ((width, experts), "- -"),
        "up": ((experts, width, 4 * width), "d - m"),
        "down": ((experts, 4 * width, width), "d m -"),
    }
    return _train_step(loss, weights, [((8, tokens // 8, width), "d - -")], d=4, m=2)


def shifted_labels_train(batch=2, length=4096, width=512, vocabulary=8192):
    def loss(weights, tokens):
        x = weights["embedding"][tokens]
        x = x + jnp.pad(x[:, :-1], ((0, 0), (1, 0), (0, 0))) * weights["mix"]
        logits = jax.nn.log_softmax(jnp.tanh(x @ weights["up"]) @ weights["head"])
        return -jnp.mean(jnp.take_along_axis(logits[:, :-1], tokens[:, 1:, None], -1))

    shapes = {"embedding": (vocabulary, width), "up": (width, width), "head": (width, vocabulary)}
    weights = {name: (shape, "- -") for name, shape in shapes.items()} | {"mix": ((width,), "-")}
    return _train_step(loss, weights, [((batch, length), "d m", jnp.int32)], d=2, m=4)


def sampling(batch=8, length=2048, width=1024, vocabulary=131072):
    def step(x, head):
        return list(jax.lax.top_k((x + jnp.roll(x, 1, 1))[:, -1] @ head, 40))

    arguments = [((batch, length, width), "d m -"), ((width, vocabulary), "- m")]
    return lowered(step, arguments, ["d -", "d -"], d=2, m=4)


def grouped_query_attention(batch=4, length=1024, width=2048, heads=16, groups=2):
    def step(x, q, k, v, o):
        size = width // heads
        queries = (x @ q).reshape(batch, length, groups, heads // groups, size)
        keys, values = ((x @ weight).reshape(batch, length, groups, size) for weight in (k, v))
        scores = jax.nn.softmax(jnp.einsum("bsgqe,btge->bgqst", queries, keys))
        return jnp.einsum("bgqst,btge->bsgqe", scores, values).reshape(x.shape) @ o

    wide, narrow = ((width, width), "- m"), ((width, groups * width // heads), "- m")
    arguments = [((batch, length, width), "d - -"), wide, narrow, narrow, ((width, width), "m -")]
    return lowered(step, arguments, "d - -", d=2, m=4)


def recurrent_train(steps=64, batch=64, width=1024):
    def loss(weights, xs):
        def cell(state, x):
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ weights, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jnp.mean(jax.lax.scan(cell, (jnp.zeros((batch, width)),) * 2, xs)[1] ** 2)

    return _train_step(loss, ((2 * width, 4 * width), "- m"), [((steps, batch, width), "- d -")], d=4, m=2)


def residual_conv_train(batch=16, size=64, features=128):
    def loss(kernels, x):
        for kernel, stride, groups in zip(kernels, (2, 1, 1), (1, features, 1), strict=True):
            layout = ("NHWC", "HWIO", "NHWC")
            y = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, layout, groups)
            y = jax.nn.relu(jax.nn.standardize(y, (0, 1, 2)))
            x = x + y if stride == 1 else y
        return jnp.mean(x.mean((1, 2)) ** 2)

    kernels = [((3, 3, inputs, features), "- - - m") for inputs in (features, 1, features)]
    return _train_step(loss, kernels, [((batch, size, size, features), "d - - m")], d=4, m=2)


def dropout_train(batch=4096, width=1024):
    def loss(weights, x, key):
        hidden = jax.nn.gelu(x @ weights[0])
        return jnp.mean((hidden * jax.random.bernoulli(key, 0.9, hidden.shape) @ weights[1]) ** 2)

    weights = [((width, 4 * width), "d m"), ((4 * width, width), "m d")]
    return _train_step(loss, weights, [((batch, width), "d -"), ((2,), "-", jnp.uint32)], d=4, m=2)


def three_axis_train(batch=8, length=1024, width=2048):
    def loss(weights, x, y):
        return jnp.mean((layer(x, weights) - y) ** 2)

    return _train_step(loss, layer_weights(width, 16), [((batch, length, width), "d s -")] * 2, d=2, s=2, m=2)


PROGRAMS = {
    "transformer_train": transformer_train,
    "small_batch_transformer_train": lambda: transformer_train(batch=2, length=64, width=4096),
    "large_vocabulary_train": lambda: transformer_train(layers=1, length=256, vocabulary=262144),
    "scanned_train": scanned_train,
    "small_batch_mlp_train": mlp_train,
    "next_token": next_token,
    "conv_train": conv_train,
    "gated_train": gated_train,
    "large_image_conv_train": lambda: conv_train(2, 512, 32, "d m - -", "- - - -", d=2, m=4),
    "experts_train": experts_train,
    "shifted_labels_train": shifted_labels_train,
    "sampling": sampling,
    "grouped_query_attention": grouped_query_attention,
    "recurrent_train": recurrent_train,
    "residual_conv_train": residual_conv_train,
    "dropout_train": dropout_train,
    "three_axis_train": three_axis_train,
    "transformer_24_train": lambda: transformer_train(layers=24),
}
