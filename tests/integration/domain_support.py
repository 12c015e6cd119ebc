"""The descriptions that the tests of domains share."""

import subprocess
import sys
from pathlib import Path

NN = Path(__file__).parent / "domains/nn.py"
CALLS = Path(__file__).parent / "domains/calls.py"
BOUNDED = Path(__file__).parent / "domains/bounded.py"


def spec_of(name="D", number=1, operators="A", description=""):
    """A DomainSpec in JSON's form, with a transposition for each letter of `operators`."""
    common = {"description": "turns", "arg_num": 1, "properties": ["EXPR"], "einsum": "ij->ji"}
    return {
        "name": name,
        "id": number,
        "description": description,
        "operators": [{"name": letter, **common} for letter in operators],
    }


def spec_with_body(folder, statements):
    """The JSON of a domain K, whose operator F runs these lines on `x` to fill `y`."""
    lines = [
        "from math import exp, sin",
        "from air import CREATE_DOMAIN, REGISTER_OP, OprProp",
        "def rule(ctx, args, attrs): pass",
        "def body(x, y):",
        *(f"    {line}" for statement in statements for line in statement.splitlines()),
        "CREATE_DOMAIN('K', 2)",
        "op = REGISTER_OP('F').description('long').set_arg_num(1).add_prop(OprProp.EXPR)",
        "op.type_and_shape_inference(rule).body(body)",
    ]
    (folder / "long.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "air", folder / "long.py"]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2] / "od")
