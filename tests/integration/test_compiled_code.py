"""A plain C program gets the engine's answers from compiled code, and its errors."""

import subprocess

import numpy as np
import onnx
import pytest

import random_open_models
from compiled_support import STRICT, Compiled, CompiledError
from onnx_support import endless_loop, make_graph, make_model, node

RNG = np.random.default_rng(0)

DOMAIN = """
from air import CREATE_DOMAIN, REGISTER_OP, OprProp

def rule(ctx, args, attrs): pass

def decay(x, y):
    for row in range(x.shape[0]):
        total = 0.0
        for i in range(x.shape[1]):
            total = 0.5 * total + x[row, i]
            y[row, i] = total

def pairs_rule(ctx, args, attrs):
    (n,) = args[0].get_shape()
    assert n % 2 == 0 and args[1].get_shape() == [n // 2]

def halvings(n):
    count = 0
    while n > 1:
        n //= 2
        count += 1
    return count

def pairs(x, scale, y):
    squares = [i * i for i in range(1000)]
    for i in range(x.shape[0]):
        y[i] = x[i] * scale[i // 2] + halvings(i) + squares[i % 1000]

CREATE_DOMAIN("own", 9)
op = REGISTER_OP("PAIRS").description("pairs").set_arg_num(2).add_prop(OprProp.EXPR)
op.type_and_shape_inference(pairs_rule).body(pairs)
op = REGISTER_OP("DECAY").description("decay").set_arg_num(1).add_prop(OprProp.EXPR)
op.type_and_shape_inference(rule).body(decay)
"""


def floats(*shape):
    return RNG.standard_normal(shape, "f4")


def saved(cli, model):
    onnx.save(model, cli.folder / "model.onnx")
    return "model.onnx"


def compiled(cli, model, *options, **how):
    return Compiled(cli, "model", saved(cli, model), *options, **how)


def refusal(cli, model, *options):
    return cli.refusal("compile", "model", saved(cli, model), "-o", "code.o", *options)


def check(code, runner, model, feeds, **how):
    loaded = runner.load(model)
    for feed in feeds:
        got = code.run_feed(feed, **how)
        for name, wanted in runner.outputs(loaded, feed).items():
            np.testing.assert_allclose(got[name], wanted, rtol=2e-4, atol=2e-4, strict=True)
    runner.unload(loaded)


def error_of(code, *arrays, **how):
    with pytest.raises(CompiledError) as caught:
        code.run(*arrays, **how)
    return caught.value


def layer(seed=0):
    rng = np.random.default_rng(seed)
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "q"), node("Softmax", "q", "y")]
    weights = {"w": rng.standard_normal((48, 40), "f4"), "b": rng.standard_normal(40, "f4")}
    return make_model(nodes, {"x": ("f4", ["rows", 48])}, "y", weights)


def test_a_model_serves_every_size_on_one_thread_or_several(cli, runner):
    code = compiled(cli, layer())
    feeds = [{"x": floats(rows, 48)} for rows in (0, 1, 2, 7, 3000)]
    check(code, runner, layer(), feeds)
    check(code, runner, layer(), feeds, threads=3)
    assert code.shared == 2
    (alone,) = code.run(feeds[-1]["x"], threads=1)
    assert code.shared == 0
    np.testing.assert_array_equal(code.run(feeds[-1]["x"], threads=5)[0], alone)


def test_an_operator_of_onnx_gives_what_a_call_does(embedded):
    code = Compiled(embedded, "operator", "ai.onnx.LogSoftmax", "Nx5xM", "--attr", "axis=1")
    for x in (floats(3, 5, 17), floats(1, 5, 1)):
        embedded.run("call", "ai.onnx.LogSoftmax", *embedded.save(x=x), "--attr=axis=1", "-oy.npy")
        np.testing.assert_allclose(code.run(x)[0], embedded.load("y.npy"), atol=1e-6, strict=True)


def test_a_described_operator_gives_what_a_call_does(embedded):
    (embedded.folder / "own.py").write_text(DOMAIN)
    embedded.run("domain", "register", "own.py")
    code = Compiled(embedded, "operator", "own.DECAY", "RxN")
    for x in (floats(1, 1), floats(3, 0), floats(700, 300)):
        embedded.run("call", "own.DECAY", *embedded.save(x=x), "-o", "y.npy")
        for threads in (0, 2):
            (y,) = code.run(x, threads=threads)
            np.testing.assert_array_equal(y, embedded.load("y.npy"), strict=True)


def test_the_sizes_that_a_users_rule_accepts_are_found(embedded):
    (embedded.folder / "own.py").write_text(DOMAIN)
    embedded.run("domain", "register", "own.py")
    code = Compiled(embedded, "operator", "own.PAIRS", "N", "M")
    for half in (1, 2, 777):
        x, scale = floats(2 * half), floats(half)
        embedded.run("call", "own.PAIRS", *embedded.save(x=x, scale=scale), "-o", "y.npy")
        np.testing.assert_array_equal(code.run(x, scale)[0], embedded.load("y.npy"), strict=True)
    for lengths in ((7, 3), (8, 3)):
        assert error_of(code, *map(floats, lengths)).name == "WRONG_SIZE"


def test_a_plan_gives_what_the_engine_does(embedded):
    (weights,) = embedded.save(w=floats(12, 20))
    code = Compiled(embedded, "einsum", "bi,ij,jk->bk", "Bx12", f"@{weights}", "20xK")
    for rows, columns in ((0, 3), (1, 1), (5, 1), (900, 37)):
        a, b = floats(rows, 12), floats(20, columns)
        wanted = embedded.einsum("bi,ij,jk->bk", *embedded.save(a=a), weights, *embedded.save(b=b))
        for threads in (0, 2):
            np.testing.assert_allclose(code.run(a, b, threads=threads)[0], wanted, atol=1e-4)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_graphs_agree_with_the_engine(embedded, runner, seed):
    model, feeds = random_open_models.draw(seed)
    check(compiled(embedded, model), runner, model, feeds, threads=seed % 2 * 2)


def test_sizes_on_both_sides_of_each_condition_are_served(embedded, runner):
    nodes = [node("Slice", "x start end", "head"), node("Neg", "head", "y")]
    bounds = {"start": np.array([300]), "end": np.array([1000])}
    model = make_model(nodes, {"x": ("f4", ["n"])}, "y", bounds)
    lengths = (0, 1, 2, 299, 300, 301, 302, 999, 1000, 1001, 70_000)
    check(compiled(embedded, model), runner, model, [{"x": floats(n)} for n in lengths])


def test_sizes_that_a_rule_ties_together_are_found(embedded, runner):
    nodes = [node("Reshape", "x flat", "row"), node("Add", "row z", "y")]
    inputs = {"x": ("f4", [None, None]), "z": ("f4", [1001])}
    model = make_model(nodes, inputs, "y", {"flat": np.array([-1])})
    code, z = compiled(embedded, model), floats(1001)
    assert list(code.sizes.values()) == ["x_0", "x_1"]
    shapes = ((7, 143), (77, 13), (1001, 1), (1, 1001), (1, 1))
    check(code, runner, model, [{"x": floats(*shape), "z": z} for shape in shapes])
    assert error_of(code, floats(10, 100), z).name == "WRONG_SIZE"


def test_a_rank_may_depend_on_the_sizes(embedded):
    code = compiled(embedded, make_model([node("Squeeze", "x", "y")], {"x": ("f4", "ab")}, "y"))
    for x in (floats(1, 1), floats(1, 4), floats(2, 3)):
        np.testing.assert_array_equal(code.run(x)[0], x.squeeze(), strict=True)


def test_inputs_constants_and_sizes_may_be_outputs(embedded, runner):
    nodes = [
        node("Identity", "x", "same"),
        node("Neg", "w", "folded"),
        node("Shape", "x", "shape"),
        node("Cast", "shape", "reals", to=onnx.TensorProto.FLOAT),
        node("Cast", "shape", "narrow", to=onnx.TensorProto.INT32),
        node("Size", "x", "count"),
        node("Range", "zero count one", "positions"),
        node("Slice", "x first last", "rest"),
    ]
    weights = {"w": floats(2, 3), "zero": 0, "one": 1, "first": [1], "last": [2**63 - 1]}
    outputs = "same folded shape reals narrow positions rest"
    model = make_model(nodes, {"x": ("f4", ["n", 3])}, outputs, weights)
    check(compiled(embedded, model), runner, model, [{"x": floats(n, 3)} for n in (0, 1, 2, 50)])


@pytest.mark.parametrize(("cell", "gates", "outputs"), [("LSTM", 4, "y h c"), ("GRU", 3, "y h")])
def test_a_recurrence_runs_any_number_of_rounds(embedded, runner, cell, gates, outputs):
    weights = {"w": floats(1, gates * 8, 5), "r": floats(1, gates * 8, 8) / 3}
    nodes = [node(cell, "x w r", outputs, hidden_size=8)]
    model = make_model(nodes, {"x": ("f4", ["time", 3, 5])}, outputs, weights)
    check(compiled(embedded, model), runner, model, [{"x": floats(n, 3, 5)} for n in (1, 2, 3, 70)])


def test_a_kernels_own_arrays_lie_in_the_workspace(embedded, runner):
    nodes = [node("Det", "x", "y"), node("Sigmoid", "z", "s"), node("Softmax", "s", "t")]
    model = make_model(nodes, {"x": ("f4", [3, 70, 70]), "z": ("f4", [64, 3000])}, "y t")
    code = compiled(embedded, model)
    feed = {"x": np.eye(70, dtype="f4") + floats(3, 70, 70) / 50, "z": floats(64, 3000)}
    for threads in (0, 4):
        check(code, runner, model, [feed], threads=threads)
    symbols = subprocess.check_output(["nm", code.code], text=True)
    assert "einloom_allocate" in symbols
    assert "malloc" not in symbols


def test_a_failed_check_names_its_node(embedded):
    nodes = [node("Gather", "table at", "y", name="look up")]
    table = floats(10, 64)
    code = compiled(embedded, make_model(nodes, {"at": ("i8", ["n"])}, "y", {"table": table}))
    at = RNG.integers(-10, 10, 5000)
    np.testing.assert_array_equal(code.run(at, threads=2)[0], table[at])
    at[4000] = 10
    for threads in (0, 2):
        error = error_of(code, at, threads=threads)
        assert error.name == "FAILED_CHECK"
        assert "node 'look up' (Gather)" in str(error)


WRONG_CALLS = r"""
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include "code.h"

static union { long double aligned; char bytes[1 << 16]; } own, other;
static char space[1 << 16];
static float x[5 * 48 + 1], y[5 * 40];
static void Each(void* pool, int count, void (*task)(void*, int), void* data) {
  (void)pool;
  while (count-- > 0) task(data, count);
}

int main(int argc, char** argv) {
  const size_t n = fread(own.bytes, 1, sizeof own, fopen(argv[argc - 2], "rb"));
  const char* w = own.bytes;
  einloom_threads none = {0, Each, NULL}, lacking = {2, NULL, NULL};
  size_t bytes;
  int64_t shape[code_max_rank];
  int rank;
  assert(fread(other.bytes, 1, sizeof other, fopen(argv[argc - 1], "rb")) == n);
  assert(code_workspace_size(5, NULL, &bytes) == EINLOOM_OK && bytes > 0);
  assert(code_run(5, x, y, w, n, space + 1, bytes, NULL) == EINLOOM_OK);
  assert(code_run(0, NULL, NULL, w, n, NULL, 0, NULL) == EINLOOM_OK);

  assert(code_run(-1, x, y, w, n, space, bytes, NULL) == EINLOOM_WRONG_SIZE);
  assert(code_run(INT64_MAX / 100, x, y, w, n, space, bytes, NULL) == EINLOOM_WRONG_SIZE);
  assert(code_output_shape(INT64_MIN, 0, shape, &rank) == EINLOOM_WRONG_SIZE);
  assert(code_run(5, NULL, y, w, n, space, bytes, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, NULL, w, n, space, bytes, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, (float*)(space + ((uintptr_t)space % 2 == 0)), y, w, n, space, bytes, NULL) ==
         EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, y, NULL, n, space, bytes, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, y, w + 4, n, space, bytes, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, y, w, n, NULL, bytes, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, y, w, n, space, bytes, &lacking) == EINLOOM_WRONG_POINTER);
  assert(code_workspace_size(5, NULL, NULL) == EINLOOM_WRONG_POINTER);
  assert(code_output_shape(5, 0, NULL, &rank) == EINLOOM_WRONG_POINTER);
  assert(code_run(5, x, y, w, n, space, bytes, &none) == EINLOOM_WRONG_ARGUMENT);
  assert(code_output_shape(5, 1, shape, &rank) == EINLOOM_WRONG_ARGUMENT);
  assert(code_output_shape(5, -1, shape, &rank) == EINLOOM_WRONG_ARGUMENT);
  assert(code_run(5, x, y, w, n, space, bytes - 1, NULL) == EINLOOM_SMALL_WORKSPACE);
  assert(code_run(5, x, y, w, n - 1, space, bytes, NULL) == EINLOOM_WRONG_WEIGHTS);
  assert(code_run(5, x, y, other.bytes, n, space, bytes, NULL) == EINLOOM_WRONG_WEIGHTS);

  assert(strstr(code_status_text(EINLOOM_SMALL_WORKSPACE), "workspace"));
  assert(strstr(code_status_text(EINLOOM_WRONG_WEIGHTS), "weights"));
  assert(strstr(code_status_text(-1), "unknown") && strstr(code_status_text(9999), "unknown"));
  return 0;
}
"""


def test_separate_weights_work_and_each_wrong_argument_has_its_status(embedded, runner):
    code, other = (compiled(embedded, layer(seed), "--separate-weights") for seed in (0, 1))
    check(code, runner, layer(), [{"x": floats(rows, 48)} for rows in (1, 9)])
    (code.folder / "wrong.c").write_text(WRONG_CALLS)
    subprocess.run([code.link(code.folder / "wrong.c"), code.weights, other.weights], check=True)


def test_any_names_make_valid_c_and_two_objects_share_a_program(embedded):
    names = ["int", "a*/ #error\n", "a b", "a_b", "__LINE__", "??/", "ü\\", "workspace"]
    inputs = {name: ("f4", ["class */", "NULL"]) for name in names}
    model = make_model([node("Sum", names, ["/* 2"], name='"\\')], inputs, ["/* 2"])
    code = compiled(embedded, model, "--name", "3d--new*/")
    arrays = [floats(2, 3) for _ in names]
    np.testing.assert_allclose(code.run(*arrays)[0], sum(arrays), atol=1e-5)
    assert [it.name for it in code.inputs] == names

    other = Compiled(embedded, "operator", "ai.onnx.Neg", "3", "--name", "int", output="libint.so")
    source = code.folder / "both.c"
    source.write_text(f"""
        #include "{code.header}"
        #include "{other.header}"
        int main(void) {{
          float x[3] = {{1, 2, 3}}, y[3];
          size_t bytes;
          return int_run(x, y, NULL, 0, NULL) || y[2] != -3 ||
                 compiled_3d_new_workspace_size(2, 3, NULL, &bytes);
        }}""")
    subprocess.run([code.link(source, other.code)], check=True)
    twin = compiled(embedded, model, "--name", "twin")
    objects = ["-x", "none", code.code, twin.code, other.code]
    subprocess.run(["c++", *STRICT, "-x", "c++", source, *objects], cwd=code.folder, check=True)
    subprocess.run([code.folder / "a.out"], check=True)


def branching():
    branch = make_graph([node("Neg", "x", "z")], [], "z")
    nodes = [node("If", "c", "y", name="it", then_branch=branch, else_branch=branch)]
    return make_model(nodes, {"x": ("f4", [2]), "c": ("bool", [])}, "y")


def one_node(op_type, **inputs):
    return make_model([node(op_type, list(inputs), "y", name="it")], inputs, "y")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (branching(), ["node 'it' (If)", "branch"]),
        (one_node("NonZero", x=("f4", [4])), ["node 'it' (NonZero)", "depend on elements"]),
        (one_node("Reshape", x=("f4", [4]), to=("i8", [2])), ["node 'it' (Reshape)", "a shape"]),
        (one_node("RandomNormalLike", x=("f4", [4])), ["node 'it' (RandomNormalLike)", "random"]),
        (one_node("Det", x=("f4", "nn")), ["node 'it' (Det)", "each value", "--dim n="]),
        (one_node("Add", x=("f4", ["n", 3]), z=("f4", ["n", 4])), ["node 'it' (Add)"]),
        (one_node("Neg", x=("f4", "abcdefgh")), ["8 sizes are open", "--dim"]),
        (endless_loop(), ["input 'x'", "rank"]),
    ],
)
def test_what_cant_be_compiled_is_refused_by_name(embedded, model, words):
    message = refusal(embedded, model)
    assert [word for word in words if word not in message] == [], message


def test_a_size_can_be_fixed_by_its_name(embedded):
    model = one_node("Det", x=("f4", [None, "n", "n"]))
    assert "they have 'n', 'x_0'" in refusal(embedded, model, "--dim", "m=3")
    code, x = compiled(embedded, model, "--dim", "n=3", "--dim", "x_0=2"), floats(2, 3, 3)
    assert not code.sizes
    np.testing.assert_allclose(code.run(x)[0], np.linalg.det(x), atol=1e-5)
