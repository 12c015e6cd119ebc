"""Compiles through the CLI, links a plain C program to the result, and runs that on arrays.

    code = Compiled(embedded, "einsum", "ij,jk->ik", "Nx3", "3xM")
    (product,) = code.run(a, b)

For another CPU: Compiled(..., "--cpu", "aarch64", cc=["aarch64-linux-gnu-gcc", "-static"],
under=["qemu-aarch64"]).
"""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAIN = Path(__file__).with_name("compiled_main.c")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
FAILED = 3  # The exit status of MAIN for an error.


class CompiledError(Exception):
    """The code returned a status. `name` is the header's for it, such as "WRONG_SIZE"."""

    def __init__(self, name, text):
        super().__init__(f"{name}: {text}")
        self.name = name


class Array(NamedTuple):
    name: str  # The user's.
    dtype: np.dtype
    shape: list  # As the header has it.


def _unquoted(text):
    return re.sub(rb"\\x(..)", lambda it: bytes([int(it[1], 16)]), text.encode()).decode()


def _dtype(name):
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


class Compiled:
    """`args` follow `einloom compile`. The files are in `folder`, which is new."""

    def __init__(self, cli, *args, output="code.o", cc=("cc",), under=()):
        self.folder = Path(tempfile.mkdtemp(dir=cli.folder))
        self.code, self.cc, self.under = self.folder / output, cc, under
        (made,) = cli.json("compile", *args, "-o", self.code)
        self.name, self.weights, self.header = made["name"], made["weights"], Path(made["header"])
        text = self.header.read_text()
        self.statuses = {int(n): name for name, n in re.findall(r"EINLOOM_(\w+) = (\d+)", text)}
        sizes = re.findall(r'int64_t (dim_\w+), /\* "(.*)" \*/', text)
        self.sizes = {in_c: _unquoted(name) for in_c, name in sizes}
        self.inputs, self.outputs = (
            [
                Array(_unquoted(name), _dtype(dtype), shape.split(", ") if shape else [])
                for name, dtype, shape in re.findall(
                    rf' {word}_\w+, /\* "(.*)": (\w+) \[(.*)\]', text
                )
            ]
            for word in ("in", "out")
        )
        self._write_calls()
        self.program = self.link(MAIN)

    def _write_calls(self):
        arrays = [f"arrays[{i}]," for i in range(len(self.inputs) + len(self.outputs))]
        element_bytes = ", ".join(str(it.dtype.itemsize) for it in self.outputs)
        lines = [
            f'#include "{self.header.name}"',
            f"#define NAMED(suffix) {self.name}_##suffix",
            f"#define INPUTS {len(self.inputs)}",
            "#define SIZES " + " ".join(f"sizes[{i}]," for i in range(len(self.sizes))),
            "#define ARRAYS " + " ".join(arrays + ["weights, weights_bytes,"] * bool(self.weights)),
            f'#define WEIGHTS_FILE "{self.weights}"' * bool(self.weights),
            f"static const size_t kOutputElementBytes[] = {{{element_bytes}}};",
        ]
        (self.folder / "calls.h").write_text("\n".join(lines) + "\n")

    def link(self, source, *others):
        """Builds a C program with nothing but the code, `others` and libm."""
        program = self.folder / Path(source).stem
        flags = ["-std=c99", "-pthread", *STRICT, "-I", self.folder, "-o", program]
        subprocess.run([*self.cc, *flags, source, self.code, *others, "-lm"], check=True)
        return program

    def run(self, *arrays, sizes=None, threads=0, runs=1, under=None):
        """Returns a list of the outputs, or raises CompiledError.

        The sizes are those of the arrays, but for what `sizes` gives by name. With 0 threads there
        is no parallel-for. Afterwards `shared` is how often that was called, and `seconds` the time
        of the best run.
        """
        found = {}
        for i, (array, wanted) in enumerate(zip(arrays, self.inputs, strict=True)):
            assert array.dtype == wanted.dtype, wanted
            for size, name in zip(array.shape, wanted.shape, strict=True):
                known = found.setdefault(self.sizes[name], size) if name in self.sizes else name
                assert size == int(known), wanted
            (self.folder / f"input{i}").write_bytes(array.tobytes())
        numbers = [threads, runs, *((found | (sizes or {}))[it] for it in self.sizes.values())]
        done = subprocess.run(
            [*(self.under if under is None else under), self.program, *map(str, numbers)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode == FAILED:
            status, text = done.stdout.split(" ", 1)
            raise CompiledError(self.statuses[min(int(status), max(self.statuses))], text)
        assert done.returncode == 0, (done.returncode, done.stderr)
        figures, *shapes = (line.split() for line in done.stdout.splitlines())
        self.shared, self.seconds = int(figures[0]), float(figures[1])
        return [
            np.fromfile(self.folder / f"output{i}", output.dtype).reshape([*map(int, shape)])
            for i, (output, shape) in enumerate(zip(self.outputs, shapes, strict=True))
        ]

    def run_feed(self, feed, **how):
        """The same, from and to arrays by name."""
        results = self.run(*(feed[it.name] for it in self.inputs), **how)
        return {it.name: result for it, result in zip(self.outputs, results, strict=True)}
