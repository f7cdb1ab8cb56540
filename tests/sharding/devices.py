"""What the tests do in the process that has 8 devices."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import eqsat_opt.jax
from benchmarks import sharded_hlo
from benchmarks import sharded_programs as programs
from benchmarks.sharded_programs import lowered
from eqsat_opt.backend import entry, interpreter
from eqsat_opt.backend.arrays import dtype_of
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source
from tests.meaning import RULES, assert_same_array
from tests.sharding.programs import outcomes_of

# Its flops are so dear that even small tensors are worth splitting.
_EAGER_MACHINE = Source("eager.toml", "flops = 1e10\nlatency = 1e-10\n")
# These must keep the signs of their zeros.
_ONLY_MOVE = ("reshapes", "rows", "mhlo rows")


def start():
    sharded_hlo.use_devices()
    jax.config.update("jax_disable_most_optimizations", True)


def _moves(x, y, start):
    x = jnp.pad(jnp.concatenate([x[:, 2:14], y[:, ::-1]], 1), ((0, 0), (1, 3), (0, 0)))
    x = jax.lax.dynamic_update_slice(x, y[:, :1], (0, start, 0))
    x = jax.lax.dynamic_slice_in_dim(jnp.cumsum(jnp.sort(x, 1), 1), start, 16, 1)
    return [x.reshape(32, 4, 32).transpose(2, 0, 1), x.max((0, 2)), (x > 0).any(2), y.sum((0, 1))]


def _control(x, w, which):
    x, w = jax.lax.optimization_barrier((x, w))
    x = jax.lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ w), x)
    return jax.lax.cond(which > 0, lambda: x @ w.T, lambda: x + 1)


def _lookups(table, rows, updates):
    rows = 5 * rows - 3
    return [jnp.take(table, rows, 0, mode="clip"), table.at[rows].add(updates), table.at[rows].max(updates)]


def _rows(table, rows):
    return [table[37], jnp.take(table, 9 * rows, 0, mode="clip"), jnp.take(table, 7 * rows, 0, mode="clip")]


def _row_lookups():
    return lowered(_rows, [((64, 1024), "m -"), ((8,), "-", jnp.int32)], ["-", "- -", "- m"], d=2, m=4)


def _calls(x, w):
    @jax.jit
    def long(x):
        for _ in range(35):
            x = jnp.tanh(x) * 1.5
        return x @ w

    return long(long(x))


def _shifts(x, w):
    x = jnp.pad(x[:-1], ((1, 0), (0, 0))) + jnp.roll(x, 1, 0)[::-1]
    return [jax.lax.top_k(x, 4)[0], x[-1] @ w]


def _groups(x, kernel):
    def convolve(kernel):
        return jax.lax.conv_general_dilated(x, kernel, (1,), "SAME", None, None, ("NWC", "WIO", "NWC"), 8)

    y, pull_back = jax.vjp(convolve, kernel)
    return [y, *pull_back(y)]


_MANY_MESHES = """
sdy.mesh @mesh = <["d"=2, "m"=4], device_ids=[3, 0, 1, 2, 7, 4, 5, 6]>
func.func @main(%x: T {sdy.sharding = #sdy.sharding<@mesh, [{"d", "m":(2)2}, {"m":(1)2}]>},
                %w: T {sdy.sharding = #sdy.sharding<@mesh, [{"m", ?}p1, {}], replicated={"d"}>})
    -> (T {sdy.sharding = #sdy.sharding<@mesh, [{"m"}, {}]>}) {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (T, T) -> T
  %1 = sdy.sharding_constraint %0 <mesh<["x"=4, "y"=2], device_ids=[3, 0, 1, 2, 7, 4, 5, 6]>, [{"y"}, {"x"}]> : T
  %2 = stablehlo.tanh %1 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{?}, {"d", ?}]>]>} : T
  %3 = sdy.propagation_barrier %2 allowed_direction=NONE : T
  sdy.sharding_group %3 group_id=0 : T
  %4 = stablehlo.abs %w : T
  sdy.sharding_group %4 group_id=0 : T
  %5 = sdy.manual_computation(%3) in_shardings=[<@mesh, [{"d"}, {?}]>] out_shardings=[<@mesh, [{"d"}, {?}]>]
      manual_axes={"d"} (%tile: tensor<32x64xf32>) {
    %6 = stablehlo.negate %tile : tensor<32x64xf32>
    %7 = sdy.sharding_constraint %6 <@mesh, [{}, {"m"}]> : tensor<32x64xf32>
    sdy.return %7 : tensor<32x64xf32>
  } : (T) -> T
  %8 = stablehlo.add %5, %4 : T
  return %8 : T
}
""".replace("T", "tensor<64x64xf32>")

SMALL = {
    "shifts": lambda: lowered(_shifts, [((256, 64), "dm -"), ((64, 8), "- -")], ["dm -", "-"], d=2, m=4),
    "groups": lambda: lowered(
        _groups, [((4, 32, 16), "d - m"), ((3, 2, 32), "- - m")], ["d - m", "- - m"], d=2, m=4
    ),
    "many meshes": lambda: _MANY_MESHES,
    "attention": lambda: lowered(
        programs.layer, [((4, 16, 32), "d m -"), programs.layer_weights(32, 4)], "d m -", d=2, m=4
    ),
    "train step": lambda: programs.mlp_train(8, 16),
    "reshapes": lambda: lowered(
        lambda x, y: [x.reshape(32, 8), y.reshape(2, 16, 8), x.reshape(2, 128)],
        [((2, 16, 8), "d m -"), ((32, 8), "dm -")],
        ["dm -", "d m -", "- md"],
        d=2,
        m=4,
    ),
    "convolution": lambda: programs.conv_train(8, 4, 16),
    "halos": lambda: programs.conv_train(2, 32, 4, "d m - -", "- - - -", d=2, m=4),
    "next token": lambda: programs.next_token(8, 32, 4096),
    "moves": lambda: lowered(
        _moves,
        [((8, 16, 32), "d m -"), ((8, 16, 32), "- d m"), ((), "", jnp.int32)],
        ["dm - -", "m", "- d", "-"],
        d=2,
        m=4,
    ),
    "control": lambda: lowered(
        _control, [((64, 64), "d -"), ((64, 64), "m d"), ((), "", jnp.int32)], "- m", d=2, m=4
    ),
    "lookups": lambda: lowered(
        _lookups,
        [((32, 1024), "m -"), ((8,), "d", jnp.int32), ((8, 1024), "d -")],
        ["d -", "m -", "m -"],
        d=2,
        m=4,
    ),
    "rows": _row_lookups,
    "mhlo rows": lambda: _row_lookups().replace("stablehlo.gather", "mhlo.gather"),
    "calls": lambda: lowered(_calls, [((64, 64), "d -"), ((64, 64), "m -")], "d m", d=2, m=4),
}


def inputs_for(function):
    """A tenth of the floats are -0.0."""
    random = np.random.default_rng(0)

    def sample(type):
        if "f" not in type.element:
            return random.integers(1, 9, type.shape)
        return np.where(random.random(type.shape) < 0.1, -0.0, random.normal(0, 0.3, type.shape))

    return [np.asarray(sample(type), dtype_of(type)) for type in function.attributes["function_type"][0]]


@cache
def on_one_device(name):
    """A program's text, some inputs, and its results."""
    text = SMALL[name]()
    module = parse(Source("input", text))
    main = entry.main_function(module)
    arrays = inputs_for(main)
    if text is _MANY_MESHES:
        return text, arrays, [np.abs(arrays[1]) - np.tanh(arrays[0] @ arrays[1])]
    return text, arrays, interpreter.run(module, main, arrays)


@cache
def _outcomes(names, partition, extract):
    texts = {name: on_one_device(name)[0] for name in names}
    rules = [RULES / "sharding.egg", RULES / "inline.egg"]
    return outcomes_of(texts, rules, partition=partition, machine=_EAGER_MACHINE, extract=extract)


def check_values(name, batch, partition, extract):
    """Runs one of a `batch` of programs on all the devices. Returns the plan, and the bytes that its HLO sends."""
    _, arrays, results = on_one_device(name)
    outcome = _outcomes(batch, partition, extract)[name]
    assert outcome.error is None, outcome.error
    executable = sharded_hlo.compiled(outcome.text.replace("mhlo.gather", "stablehlo.gather"))
    for got, expected in zip(sharded_hlo.run(executable, arrays), results, strict=True):
        if name in _ONLY_MOVE:
            assert_same_array(expected, got, tolerance=0)
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4)
    return outcome.plan, sharded_hlo.traffic(executable).bytes


def traffic_of(text):
    return sharded_hlo.traffic(sharded_hlo.compiled(text))


def check_jax():
    """Returns the bytes of the optimized function, and those of the jitted one."""
    mesh = Mesh(np.array(jax.devices()).reshape(2, 4), ("d", "m"))
    random = np.random.default_rng(0)
    x, w = (
        jax.device_put(random.normal(size=shape).astype(np.float32), NamedSharding(mesh, spec))
        for shape, spec in (((8, 1024), PartitionSpec("d")), ((1024, 1024), PartitionSpec("d", "m")))
    )

    def step(x, w):
        return jnp.tanh(x @ w), jnp.exp(x)

    optimized, jitted = eqsat_opt.jax.optimize(step), jax.jit(step)
    for got, expected in zip(optimized(x, w), jitted(x, w), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3)
        assert got.sharding.is_equivalent_to(expected.sharding, got.ndim)
    by_shardy = sharded_hlo.traffic(jitted.lower(x, w).compile().runtime_executable())
    return traffic_of(optimized.mlir).bytes, by_shardy.bytes
