import functools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eqsat_opt
from eqsat_opt import api, pipeline

jax = pytest.importorskip("jax", reason="JAX is not installed")
jnp, optimize = jax.numpy, eqsat_opt.jax.optimize

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for new, old in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert isinstance(new, jax.Array)
        assert (jax.typeof(new), new.sharding, new.committed) == (
            jax.typeof(old),
            old.sharding,
            old.committed,
        )
        assert (new == old).all()


def assert_as_jit(f, *args, **kwargs):
    assert_same(optimize(f)(*args, **kwargs), jax.jit(f)(*args, **kwargs))


def python(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | environment
    )


@pytest.fixture
def optimized_texts(monkeypatch):
    """Stands in for the optimizer, in the tests that only count its runs."""
    texts = []

    def record(text, **_):
        texts.append(text)
        return pipeline.Result(text, eqsat_opt.Statistics())

    monkeypatch.setattr(api, "optimize", record)
    return texts


def test_the_optimized_program_runs_and_jit_keeps_its_own(tmp_path):
    rules = tmp_path / "wrong.egg"
    rules.write_text("(rewrite (stablehlo.negate x) x)")
    jitted = jax.jit(lambda x: -x)
    np.testing.assert_array_equal(optimize(jitted, rules)(X), X)
    np.testing.assert_array_equal(jitted(X), -X)
    with pytest.raises(eqsat_opt.Error, match="the result differs"):
        optimize(rules=rules, validate=True)(jitted)(X)


def test_a_decorated_function_keeps_its_name_and_shows_its_last_run():
    @optimize
    def square(x):
        """Squares."""
        return (x.T * x.T).T

    assert (square.__name__, square.__doc__, square.statistics) == ("square", "Squares.", None)
    np.testing.assert_array_equal(square(X), X * X)
    assert square.statistics.cost_after < square.statistics.cost_before
    assert "stablehlo.transpose" not in square.mlir


def test_arguments_and_results_are_those_of_jit():
    table, large = jnp.arange(3.0), np.arange(3000, dtype=np.int32).reshape(1000, 3)

    def f(tree, unused, scale, *, key, row):
        key, other = jax.random.split(key)
        return {
            "arrays": (tree["x"].T.T * table, tree["half"] * scale, tree["none"], jnp.asarray(large)[row]),
            "random": [key, jax.random.bits(other, (3,))],
            "weak": (scale + 1, 7),
        }

    tree = {"x": X, "half": jnp.ones(2, jnp.bfloat16), "none": None}
    assert_as_jit(f, tree, jnp.ones(4), 2.5, key=jax.random.key(1), row=np.int32(999))


def test_64_bits_are_kept_where_jax_keeps_them():
    with jax.enable_x64(True):
        assert_as_jit(lambda x, n: (x / 3, n + 2**40), X.astype(np.float64), 1)


def test_loops_and_library_calls():
    def f(x):
        total, _ = jax.lax.scan(lambda total, row: (total + row, None), x[0], x)
        return jnp.linalg.cholesky(jnp.diag(total + 1)), jax.lax.top_k(x, 2)

    assert_as_jit(f, X)


def test_each_signature_is_optimized_once(optimized_texts):
    g = optimize(lambda x, y=1: x + y)
    for _ in range(2):
        g(X), g(jnp.asarray(X)), g(X.T), g(X, y=2), g(X, y=3), g(X, y=0.5)
        with jax.enable_x64(True):
            g(X)
    assert len(optimized_texts) == 5


def repeated(x, count, mode="tile"):
    return getattr(jnp, mode)(x, count)


@pytest.mark.parametrize("jits_first", [False, True])
def test_static_arguments(optimized_texts, jits_first):
    options = {"static_argnames": ["count", "mode"]}
    g = optimize(jax.jit(repeated, **options)) if jits_first else optimize(repeated, **options)
    for _ in range(2):
        np.testing.assert_array_equal(g(X, 2), np.tile(X, 2))
        np.testing.assert_array_equal(g(X, 3, "repeat"), np.repeat(X, 3))
        np.testing.assert_array_equal(g(mode="repeat", count=2, x=X), np.repeat(X, 2))
    assert len(optimized_texts) == 3


def test_methods_partials_and_wrappers_of_jitted_functions(optimized_texts):
    class Scaler:
        factor = 3

        @optimize(static_argnums=0)
        def apply(self, x):
            return x * self.factor

    inner = jax.jit(jnp.negative)
    np.testing.assert_array_equal(Scaler().apply(X), X * 3)
    np.testing.assert_array_equal(
        optimize(lambda *args: repeated(*args), static_argnums=-1)(X, 2), np.tile(X, 2)
    )
    assert_as_jit(functools.partial(repeated, count=2), X)
    assert_as_jit(functools.wraps(inner)(lambda x: inner(x) + 1), X)
    assert_as_jit(lambda: None)


def test_donation():
    x = jnp.array(X)
    np.testing.assert_array_equal(optimize(jax.jit(lambda x: x.T.T + 1, donate_argnums=0))(x), X + 1)
    assert x.is_deleted()


def test_host_callbacks_run_at_each_call_and_in_order():
    seen = []

    def f(x):
        jax.debug.callback(lambda x: seen.append(int(x)), x, ordered=True)
        y = jax.pure_callback(lambda x: x * 2, x, x)
        jax.debug.callback(lambda y: seen.append(int(y)), y, ordered=True)
        return y + 1

    g = optimize(f)
    assert [g(1), g(5)] == [3, 11]
    jax.effects_barrier()
    assert seen == [1, 2, 5, 10]


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.vmap])
def test_a_transformation_sees_the_plain_function_and_warns(transform):
    def f(x):
        return jnp.sum(x * x)

    with pytest.warns(UserWarning, match="Apply optimize last"):
        assert_same(transform(optimize(f))(X), transform(f)(X))
    with pytest.warns(UserWarning, match="Apply optimize last"):
        assert_same(transform(lambda x: optimize(lambda: f(x))())(X), transform(f)(X))


def test_effects_are_kept_inside_jit_even_if_no_argument_is_traced():
    seen = []
    report = optimize(lambda x: jax.debug.callback(lambda x: seen.append(int(x)), x))
    outer = jax.jit(lambda: report(3))
    with pytest.warns(UserWarning, match="Apply optimize last"):
        outer(), outer()
    jax.effects_barrier()
    assert seen == [3, 3]


def test_disable_jit_runs_the_python_function():
    with jax.disable_jit():
        assert optimize(lambda x: x if x > 0 else -x)(jnp.int32(-2)) == 2


def test_a_bad_argument_is_reported_by_its_name():
    with pytest.raises(TypeError, match=r"repeated.* at path mode"):
        optimize(repeated)(X, 2, "tile")


def test_an_unknown_option_fails_at_once():
    with pytest.raises(TypeError, match="time_limt"):
        optimize(jnp.sin, time_limt=3)


def test_arguments_stay_on_their_devices():
    script = """
import jax, numpy as np, eqsat_opt
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
f = lambda x, w: jax.nn.relu((w.T @ x.T).T)
g, x = eqsat_opt.jax.optimize(f), np.arange(-8, 8, dtype=np.float32).reshape(4, 4)
for place in NamedSharding(mesh, P("a", "b")), NamedSharding(mesh, P("b")), jax.devices()[3]:
    found, expected = (h(jax.device_put(x, place), x) for h in (g, jax.jit(f)))
    assert found.devices() == expected.devices() and (found == expected).all()
    print(len(found.devices()))
"""
    result = python(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    assert result.stdout.split() == ["4", "4", "1"], result.stderr


def test_jax_is_imported_at_first_use_and_missed_plainly():
    result = python("import sys; sys.modules['jax'] = None; import eqsat_opt; print('ok'); eqsat_opt.jax")
    assert result.stdout == "ok\n"
    assert result.stderr.endswith("eqsat_opt.jax needs JAX: pip install 'eqsat-opt[xla]'\n")


def test_the_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_step.py"))
    output = capsys.readouterr().out
    first, *_, last = map(float, re.findall(r"loss (\S+)", output))
    before, after = map(int, re.search(r"(\d+) before, (\d+) after", output).groups())
    assert last < first / 4 and after < before
