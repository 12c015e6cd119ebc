"""Runs `einloom ranges` and `einloom abstract` on a Cli, such as the `embedded` fixture."""

import json
import subprocess

import numpy as np


def save_model(cli, model, name="model.onnx"):
    (cli.folder / name).write_bytes(model.SerializeToString())
    return name


def input_flags(inputs):
    return [f"--input={name}={lo}:{hi}" for name, (lo, hi) in inputs.items()]


def ranges(cli, model, inputs, *flags):
    """The JSON for a model, or a file's name, whose `inputs` map names to (lo, hi).

    It checks that the exit status goes with the verdict and the accuracy. An infinite end is a
    string, which `float` reads.
    """
    name = model if isinstance(model, str) else save_model(cli, model)
    command = cli.command("--json", "ranges", name, *input_flags(inputs), *flags)
    done = subprocess.run(command, cwd=cli.folder, capture_output=True, timeout=120)
    assert done.returncode in (0, 1), done.stderr
    result = json.loads(done.stdout)
    assert (done.returncode == 0) == result["passes"]
    safe = (result["mixed"] or result)["verdict"] == "safe"
    if not result["mixed"]:
        assert result["passes"] == safe
    elif safe or not any(str(flag).startswith("--tolerance") for flag in flags):
        assert result["passes"] == (safe and result["accuracy"]["met"])
    return result


def bounds(result, name):
    """A tensor's (lo, hi), as floats."""
    tensor = result["tensors"][name]
    return float(tensor["lo"]), float(tensor["hi"])


def save_query(cli, query, name="query.json"):
    (cli.folder / name).write_text(json.dumps(query))
    return name


def abstract(cli, query, *flags):
    """The JSON of each output of a query."""
    return cli.json("abstract", save_query(cli, query), *flags)


def per_element(tensor, key):
    """An array with the "lo", "hi" or "may_be_nan" of each element of an abstract tensor."""
    values = np.asarray(tensor[key], bool if key == "may_be_nan" else float)
    for axis, (size, starts) in enumerate(zip(tensor["shape"], tensor["splits"], strict=True)):
        values = np.repeat(values, np.diff([*starts, size]), axis)
    return values
