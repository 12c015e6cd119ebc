"""einloom.jax.einsum, against jax.numpy.einsum."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import einloom.jax
from einloom.jax import einsum
from einsum_cases import CASES, random_case

pytestmark = pytest.mark.usefixtures("package_environment")

CHAIN, SHAPES = CASES[0]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def arrays(shapes, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    parts = [rng.standard_normal((2, *shape)) for shape in shapes]
    return tuple(jnp.asarray(a + 1j * b if "complex" in dtype else a, dtype) for a, b in parts)


def loss(contract, expr, *operands):
    return jnp.sin(contract(expr, *operands) / 9).sum().real


def assert_same(results):
    """`results` takes an einsum."""
    compare = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9, strict=True)
    jax.tree.map(compare, results(einsum), results(jnp.einsum))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("expr", "shapes"), [*CASES, *map(random_case, range(10))])
def test_values_and_derivatives_to_second_order(expr, shapes, dtype):
    operands, tangents = arrays(shapes, dtype), arrays(shapes, dtype, 1)
    every = tuple(range(len(shapes)))

    def results(contract):
        function = partial(loss, contract, expr)
        gradient = jax.grad(function, every)
        return (
            contract(expr, *operands),
            jax.grad(function)(*operands),
            jax.jvp(gradient, operands, tangents),
            jax.vjp(gradient, *operands)[1](tangents),
            jax.grad(lambda *it: jax.jvp(function, it, tangents)[1], every)(*operands),
            gradient(*operands),
        )

    assert_same(lambda contract: jax.jit(partial(results, contract))())


def test_a_third_derivative_outside_jit():
    assert jax.grad(jax.grad(jax.grad(lambda x: einsum(",,,", x, x, x, x))))(2.0) == 48
    with jax.disable_jit():
        assert jax.grad(lambda x: einsum(",", x, x))(2.0) == 4


@pytest.mark.parametrize(("expr", "shapes"), CASES[:-1])
def test_vmap_inside_and_outside_derivatives(expr, shapes):
    first, *others = arrays(shapes)
    batch = jnp.stack([first, 2 * first, -first], -1)
    every, axes = tuple(range(len(shapes))), (first.ndim, *[None] * len(others))

    def results(contract):
        function = partial(loss, contract, expr)
        return (
            jax.vmap(jax.grad(function, every), axes)(batch, *others),
            jax.grad(lambda *it: jax.vmap(function, axes)(*it).sum(), every)(batch, *others),
            jax.jacrev(partial(contract, expr), every)(first, *others),
            jax.hessian(function, every)(first, *others),
        )

    assert_same(lambda contract: jax.jit(partial(results, contract))())


def test_a_gradient_can_be_transposed_and_so_can_a_tangent():
    a, b, c = arrays(SHAPES)
    ones = jnp.ones((2, 2))

    def results(contract):
        function = partial(contract, CHAIN)
        _, backward = jax.vjp(function, a, b, c)

        def tangent(c):
            return jax.jvp(lambda a, b: function(a, b, c), (a, b), (2 * a, -b))[1]

        transpose = jax.linear_transpose
        return transpose(backward, ones)((a, b, c)), transpose(tangent, c)(ones)

    assert_same(results)


def test_it_works_in_a_scan_with_checkpoints():
    x, w = arrays([(2, 3), (4, 3, 3)])

    def total(contract, x, w):
        layer = jax.checkpoint(lambda x, w: (jnp.tanh(contract("bi,ij,kj->bk", x, w, w)), None))
        return jax.lax.scan(layer, x, w)[0].sum()

    assert_same(lambda contract: jax.grad(partial(total, contract), (0, 1))(x, w))


def test_all_gradients_are_one_call_of_the_engine():
    gradient = jax.jit(jax.grad(lambda *it: einsum(CHAIN, *it).sum(), (0, 1, 2)))
    text = gradient.lower(*arrays(SHAPES)).as_text()
    assert (text.count("custom_call @einloom"), text.count("dot_general")) == (1, 0)


@pytest.mark.parametrize(
    "dtype",
    [
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    ],
)
def test_every_type_crosses_the_interface(dtype):
    x = np.arange(6).reshape(2, 3)
    found = einsum("ij,kj", *[jnp.asarray(x, dtype)] * 2)
    np.testing.assert_array_equal(found, jnp.asarray(x @ x.T, dtype), strict=True)


def test_sublists_numbers_and_mixed_types():
    x, n = jnp.ones((2, 3), "float32"), np.arange(3, dtype="int32")
    assert_same(lambda contract: contract(x, [..., 0], n, [0], 2.0, []))
    assert_same(lambda contract: jax.grad(lambda x: contract("ij,j->", x, n))(x))


def test_mistakes_are_named_while_tracing():
    x = jnp.ones((2, 3))
    with pytest.raises(ValueError, match="label 'j' has size 3 in operand 0 but size 2"):
        jax.jit(partial(einsum, "ij,jk"))(x, x)
    with pytest.raises(TypeError, match="no type float8_e5m2"):
        einsum("ij->", x.astype("float8_e5m2"))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"equation": "ij", "wrt": np.int32([])}, "INVALID_ARGUMENT: einsum: "),
        ({"equation": "i->"}, "needs the attribute 'wrt'"),
        ({"equation": "i->i", "wrt": np.int32([0])}, "the type and shape of its operand"),
    ],
)
def test_an_error_in_the_handler_is_one_of_xla(attributes, message):
    call = jax.ffi.ffi_call(einloom.jax._target(), jax.ShapeDtypeStruct((2,), "float64"))
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        call(jnp.ones(3), jnp.ones(3), **attributes).block_until_ready()


def test_a_size_may_be_a_symbol():
    a, b, c = arrays(SHAPES)
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), a.dtype)
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("einloom")]
    function = jax.jit(lambda a: einsum(CHAIN, a, b, c))
    exported = jax.export.export(function, disabled_checks=unchecked)(rows)
    np.testing.assert_allclose(exported.call(a), a @ b @ c)


def test_another_platform_gets_our_path_in_its_own_operations():
    operands = arrays([(300, 200), (200, 100), (100, 2)])
    function = jax.jit(jax.value_and_grad(partial(loss, einsum, CHAIN), (0, 1, 2)))
    text = function.trace(*operands).lower(lowering_platforms=("tpu",)).as_text()
    assert "dot_general" in text
    assert "custom_call" not in text
    assert "300x100" not in text and "100x300" not in text


@pytest.mark.parametrize(("expr", "shapes"), CASES)
def test_what_another_platform_runs_is_right(expr, shapes):
    operands = arrays(shapes, "complex128")
    value, backward = jax.vjp(partial(jnp.einsum, expr), *operands)
    equation, every = einloom.jax.read_equation(expr, shapes), tuple(range(len(shapes)))
    found = (
        einloom.jax._value_on_path(*operands, equation=equation),
        *einloom.jax._gradients_on_path(*operands, value, equation=equation, wrt=every),
    )
    jax.tree.map(np.testing.assert_allclose, found, (value, *backward(value)))


def test_shards_on_two_devices():
    code = """
import functools, itertools, jax, numpy as np, einloom.jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

def results(einsum, mesh, by_hand):
    layer = functools.partial(einsum, "bi,ij")
    if by_hand:
        layer = jax.shard_map(layer, in_specs=(P("d"), P()), out_specs=P("d"))
    x = jax.device_put(np.arange(24.0).reshape(4, 6), NamedSharding(mesh, P("d")))
    step = jax.value_and_grad(lambda x, w: (layer(x, w) ** 2).sum(), (0, 1))
    return jax.jit(step)(x, np.ones((6, 3)))

for kind, by_hand in itertools.product([AxisType.Auto, AxisType.Explicit], [False, True]):
    mesh = jax.make_mesh((2,), ("d",), axis_types=(kind,))
    with jax.set_mesh(mesh):
        found = [results(it, mesh, by_hand) for it in (einloom.jax.einsum, jax.numpy.einsum)]
    jax.tree.map(np.testing.assert_allclose, *found)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
