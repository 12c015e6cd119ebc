"""The files and the flags of `einloom compile`, its RPC, and the CMake function that runs it."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from compiled_support import Compiled
from onnx_support import make_model, node
from service_api import compile_pb, failure

HERE = Path(__file__).parent
ROWS = ("float32", ["rows", 4])
GAIN = np.float32([1, 2, 3, 4])


def save_model(folder, **how):
    model = make_model([node("Mul", "x w", "y")], {"x": ROWS}, {"y": ROWS}, {"w": GAIN})
    onnx.save(model, folder / "m.onnx", **how)
    return "m.onnx"


def test_each_kind_gives_the_engine_s_answer(cli):
    rng = np.random.default_rng(0)
    x, large = rng.random((5, 4), "f4"), rng.random((4, 300_000), "f4")
    spread = np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)
    cli.save(large=large, gain=GAIN)
    cli.run("domain", "register", HERE / "domains/nn.py")
    for args, want in [
        (["model", save_model(cli.folder, save_as_external_data=True, size_threshold=0)], x * GAIN),
        (["einsum", "ij,jk", "Nx4", "@large.npy", "--separate-weights"], x @ large),
        (["operator", "NN.RMS_NORM", "Nx4", "@gain.npy"], x * GAIN / spread),
    ]:
        assert_allclose(Compiled(cli, *args).run(x)[0], want, rtol=1e-5)


def test_the_output_s_name_decides_the_format_and_the_other_names(embedded):
    flags = "-o", "libgain.so", "--separate-weights"
    (made,) = embedded.json("compile", "model", save_model(embedded.folder), *flags)
    assert (made["name"], made["header"], made["weights"]) == (
        "gain",
        "libgain.h",
        "libgain.weights",
    )
    assert (embedded.folder / "libgain.weights").stat().st_size == made["weights_bytes"]
    assert ctypes.CDLL(embedded.folder / "libgain.so").gain_run


def test_an_exported_plan_serves_other_sizes(embedded):
    (plan,) = embedded.json("plan", "ij,jk,kl", "--shapes", "9x2,2x8,8x3")
    (embedded.folder / "plan.json").write_text(json.dumps(plan))
    arrays = [np.arange(m * n).reshape(m, n) for m, n in [(5, 2), (2, 8), (8, 3)]]
    args = "einsum", "ij,jk,kl", "--dtype", "int64", "--plan", "plan.json"
    (got,) = Compiled(embedded, *args, "Nx2", "2x8", "8x3").run(*arrays)
    assert (got == np.linalg.multi_dot(arrays)).all()
    message = embedded.refusal("compile", *args, "Nx2", "2x7", "7x3", "-o", "a.o")
    assert "the plan is for an operand 1 of shape 2x8" in message


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["model", "m.onnx", "-o", "m.a"], "name an object file"),
        (["model", "m.onnx", "-o", "m.o", "--header", "m.onnx"], "it is the model"),
        (["model", "m.onnx", "-o", "m.o", "--header", "m.o"], "it is the code"),
        (["model", "m.onnx", "-o", "missing/m.o"], "missing/m.o"),
        (["einsum", "i,i", "3", "none", "-o", "m.o"], "operand 1 needs an element type"),
        (["operator", "ai.onnx.Relu", "?:3", "-o", "m.o"], "argument 0 needs an element type"),
    ],
)
def test_a_refusal_leaves_no_file(cli, args, words):
    save_model(cli.folder)
    assert words in cli.refusal("compile", *args)


def test_a_request_has_one_subject(runner):
    def ask(*messages):
        return list(runner.compiler.Compile(compile_pb.CompileRequest(**it) for it in messages))

    einsum = {"options": {"einsum": {"expr": "->"}}}
    piece = {"piece": {"file": {"bytes": 1}, "data": b"x"}}
    for messages in [(), ({"options": {}},), (einsum, piece)]:
        status, message = failure(ask, *messages)
        assert (status, "give one thing to compile" in message) == ("INVALID_ARGUMENT", True)


PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user C)
include("{module}")
einloom_add_compiled(gain model "my models/m.onnx" DIMS rows=1)
einloom_add_compiled(relu operator nn.RELU 4 DOMAINS nn.py)
add_executable(program main.c)
target_link_libraries(program PRIVATE gain relu)
"""
MAIN = r"""
#include <stdio.h>
#include "gain.h"
#include "relu.h"

int main(void) {
  static _Alignas(64) char workspace[1 << 16];
  float x[4] = {1, -1, 1, -1}, y[4], z[4];
  if (gain_run(x, y, workspace, sizeof workspace, NULL) != EINLOOM_OK) return 1;
  if (relu_run(y, z, workspace, sizeof workspace, NULL) != EINLOOM_OK) return 1;
  printf("%d %d %d %d\n", (int)z[0], (int)z[1], (int)z[2], (int)z[3]);
}
"""


@pytest.mark.no_sanitizer("it builds a C program")
def test_cmake_compiles_again_when_the_model_changes(bin_dir, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    module = HERE.parents[1] / "cmake/AddCompiled.cmake"
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(module=module))
    (tmp_path / "main.c").write_text(MAIN)
    shutil.copy(HERE.parents[1] / "od/domains/nn.py", tmp_path)
    folder = tmp_path / "my models"
    folder.mkdir()
    save_model(folder)
    run("cmake", "-S", ".", "-B", "build", "-GNinja", f"-DEINLOOM_PROGRAM={bin_dir / 'einloom'}")
    run("cmake", "--build", "build")
    assert run("build/program") == "1 0 3 0\n"
    assert "no work to do" in run("cmake", "--build", "build")

    model = onnx.load(folder / "m.onnx")
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(-GAIN, "w"))
    onnx.save(model, folder / "m.onnx")
    run("cmake", "--build", "build")
    assert run("build/program") == "0 2 0 4\n"
