"""Registers bodies that are given as text, and runs them in einloom and as Python."""

import os
import sys
import textwrap
from pathlib import Path

import numpy as np

from onnx_support import make_model, node

OF_ONE_FLOAT = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "cbrt",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
]


HEAD = """\
import math
import numpy as np

if __name__ == "plain":
    reorder_sums = iter
else:
    from air import CREATE_DOMAIN, REGISTER_OP, OprProp, reorder_sums

    CREATE_DOMAIN("T", 5).description("tests")


def rule(ctx, args, attrs):
    pass


def describe(name, body):
    if __name__ != "plain":
        op = REGISTER_OP(name).description("a test").set_arg_num(2).add_prop(OprProp.EXPR)
        op.type_and_shape_inference(rule).body(body)
"""
# The description imports NumPy, which the tests' Python has.
WITH_NUMPY = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


class Domain:
    """Operators F0, F1 and so on, of the arguments x and n and the result y."""

    def __init__(self, cli, *bodies):
        self.cli, self.python = cli, {"__name__": "plain"}
        source = HEAD + "".join(
            f"def f{i}(x, n, y):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
            f"describe('F{i}', f{i})\n"
            for i, body in enumerate(bodies)
        )
        (cli.folder / "t.py").write_text(source)
        cli.run("domain", "register", "t.py", env=os.environ | WITH_NUMPY)
        exec(source, self.python)

    def call(self, x, n, which=0, modes=("compute", "compile")):
        files = self.cli.save(x=x, n=n)
        results = []
        for mode in modes:
            self.cli.run("call", f"T.F{which}", *files, "-o", "y.npy", "--mode", mode)
            results.append(self.cli.load("y.npy"))
        np.testing.assert_array_equal(results[-1], results[0], strict=True)
        return results[0]

    def in_python(self, x, n, which=0):
        y = np.zeros_like(x)
        with np.errstate(all="ignore"):
            self.python[f"f{which}"](x, n, y)
        return y

    def check(self, x, n, which=0, **tolerances):
        wanted = self.in_python(x, n, which)
        np.testing.assert_allclose(self.call(x, n, which), wanted, **{"rtol": 0} | tolerances)

    def ir(self, x, n, which=0):
        return self.cli.run("call", f"T.F{which}", *self.cli.save(x=x, n=n), "--dump", "ir")[0]

    def model(self, shape, n_shape, which=0, dtype="f4"):
        inputs = {"x": (dtype, shape), "n": ("int64", n_shape)}
        call = node(f"F{which}", ["x", "n"], "y", domain="T")
        return make_model([call], inputs, ["y"], domains=["T"])

    def run_open(self, x, n, which=0):
        """Through a model in which every size is open."""
        model = self.model(["rows", "columns"], ["count"], which)
        (self.cli.folder / "m.onnx").write_bytes(model.SerializeToString())
        self.cli.save(x=x, n=n)
        self.cli.run("run", "m.onnx", "--input=x=x.npy", "--input=n=n.npy", "-o", "y.npz")
        return np.load(self.cli.folder / "y.npz")["y"]


def in_rows(expressions):
    lines = (f"    y[{i}, j] = {each}" for i, each in enumerate(expressions))
    return "\n".join(["for j in range(x.shape[1]):", "    v, w = x[0, j], x[1, j]", *lines])
