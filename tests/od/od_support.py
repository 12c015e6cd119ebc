"""Runs einloom-od, and builds the JSON of small specs."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("EINLOOM_BUILD_DIR", ROOT / "build")).resolve()


def od(folder, *args, status=0, **environment):
    """Returns standard error."""
    done = subprocess.run(
        [BUILD / "bin/einloom-od", *args],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return done.stderr.decode()


def save(folder, spec):
    (folder / "spec.json").write_text(json.dumps(spec))
    return "spec.json"


def operator(name="OP", **fields):
    plain = {"description": "Does it", "arg_num": 1, "properties": ["EXPR"], "rule": "rule"}
    return {"name": name} | plain | fields


def function(name, parameters, *statements, **fields):
    return {"name": name, "parameters": parameters.split(), "statements": statements} | fields


def rule(*statements, name="rule"):
    return function(name, "ctx args attrs", *statements)


def domain(*operators, **fields):
    types = [{"name": "tensor", "trait": "ARRAY"}]
    plain = {"name": "D", "id": 3, "types": types, "functions": [rule()]}
    return plain | {"operators": operators or [operator()]} | fields


def description(*names, domain_id=3):
    """The Python for a domain of contractions."""
    lines = ["from air import *", f'CREATE_DOMAIN("D", {domain_id})']
    for name in names:
        chain = '.description("Dot").set_arg_num(2).add_prop(OprProp.EXPR).einsum("i,i->")'
        lines.append(f'REGISTER_OP("{name}"){chain}')
    return "\n".join(lines) + "\n"
