"""Jobs of every command: their keys, their lines, failing alone, and what --resume skips."""

import ctypes
import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from onnx_support import endless_loop, make_model, node

DESCRIPTION = """
from air import CREATE_DOMAIN, REGISTER_OP, REGISTER_TY, AttrType, OprProp, TypeTrait
from factor import FACTOR

CREATE_DOMAIN("acme", 9).description("Scaling")
tensor = REGISTER_TY("tensor", TypeTrait.ARRAY)

def same(ctx, args, attrs):
    pass

def scale(x, y):
    for i in range(x.shape[0]):
        y[i] = FACTOR * x[i]

op = REGISTER_OP("SCALE").description("Scales").set_arg_num(1).add_prop(OprProp.EXPR)
op.add_arg("X", tensor, "a vector").type_and_shape_inference(same).body(scale)
"""
X = np.arange(4, dtype="f4")
W = np.arange(1024, dtype="f4").reshape(4, 256)
QUERY = {"op": "acme.SCALE", "inputs": [{"shape": [4], "lo": -1, "hi": 2}]}
JOBS = {
    "register": {"command": "domain register", "file": "acme.py"},
    "call": {
        "command": "call",
        "operator": "acme.SCALE",
        "arguments": ["x.npy"],
        "output": "y.npy",
    },
    "abstract": {"command": "abstract", "query": "query.json"},
    "rewrite": {"command": "onnx optimize", "model": "net.onnx", "output": "fast.onnx"},
    "ranges": {"command": "ranges", "model": "fast.onnx", "input": {"x": [0, 1]}},
    "run": {"command": "run", "model": "fast.onnx", "input": {"x": "y.npy"}, "outputs": "z.npz"},
    "sum": {"command": "einsum", "expr": "j->", "inputs": ["z.npz:z"], "gradients": "g.npz"},
}
COMPILE = {"command": "compile model", "model": "net.onnx", "output": "libnet.so"}
FILE = "in/jobs.jsonl"


def named(jobs):
    return [{"name": name} | job for name, job in jobs.items()]


def save_model(path, nodes, weights=None, **how):
    ends = {"x": ("f4", [4])}, {"z": ("f4", None)}
    path.with_suffix(".bin").unlink(missing_ok=True)
    onnx.save(make_model(nodes, *ends, weights, domains=["acme"]), path, **how)


def save_net(folder, weights=W):
    nodes = [
        node("SCALE", "x", "s", domain="acme"),
        node("Einsum", ["s", "w"], "z", equation="i,ij->j"),
    ]
    how = {"save_as_external_data": True, "location": "net.bin"}
    save_model(folder / "net.onnx", nodes, {"w": weights}, **how)


@pytest.fixture
def daemon(start_daemon):
    """One of the test's own, since jobs register domains."""
    return start_daemon()


@pytest.fixture
def folder(embedded):
    """Has the jobs and their files, and is not where the program runs."""
    folder = embedded.folder / "in"
    folder.mkdir()
    (folder / "acme.py").write_text(DESCRIPTION)
    (folder / "factor.py").write_text("FACTOR = 3.0\n")
    (folder / "query.json").write_text(json.dumps(QUERY))
    np.save(folder / "x.npy", X)
    save_net(folder)
    embedded.save_jobs(*named(JOBS), name=FILE)
    return folder


def batch(cli, *jobs, flags=(), status=0):
    return cli.json("batch", cli.save_jobs(*jobs, name=FILE), *flags, status=status)


def redone(cli, file=FILE):
    return [it["name"] for it in cli.json("batch", file, "--resume") if not it["skipped"]]


def test_one_batch_registers_calls_bounds_and_runs_a_domain(cli, folder):
    results = {it["name"]: it["result"] for it in cli.json("batch", FILE)}
    assert list(results) == list(JOBS)
    assert (results["register"]["name"], results["register"]["changed"]) == ("acme", True)
    assert_array_equal(np.load(folder / "y.npy"), 3 * X)
    assert results["abstract"] == cli.json("abstract", "in/query.json")
    assert results["abstract"][0]["hi"] == pytest.approx([6])
    assert results["rewrite"]["rewritten"] == 1
    assert results["ranges"]["verdict"] == "safe"
    assert results["ranges"]["tensors"]["s"]["hi"] == pytest.approx(3)
    assert_array_equal(np.load(folder / "z.npz")["z"], 9 * X @ W)
    assert_array_equal(np.load(folder / "g.npz")["0"], np.ones(256))

    again = cli.json("batch", FILE, "--resume")
    assert all(it["skipped"] for it in again)
    assert {it["name"]: it["result"] for it in again} == results
    lines = cli.run("batch", FILE, "--resume")[0].splitlines()
    assert [line.split(": skipped")[0] for line in lines] == list(JOBS)
    assert "kept in/y.npy" in lines[1] and "[0:4] -3 to 6" in lines[2]


def test_one_batch_registers_calls_bounds_and_compiles_a_domain(cli, folder):
    jobs = {name: JOBS[name] for name in ("register", "call", "abstract")}
    jobs["ranges"] = JOBS["ranges"] | {"model": "net.onnx"}
    jobs["model"] = COMPILE | {"prefix": "scaled", "separate_weights": True}
    jobs["operator"] = {
        "command": "compile operator",
        "operator": "acme.SCALE",
        "arguments": [["N"]],
        "output": "scale.o",
    }
    jobs["plan"] = {
        "command": "compile einsum",
        "expr": "bi,i->b",
        "operands": [["B", 4], "@x.npy"],
        "output": "dot.o",
    }
    replies = batch(cli, *named(jobs))
    assert replies[3]["result"]["verdict"] == "safe"
    assert [it["result"]["name"] for it in replies[4:]] == ["scaled", "scale", "dot"]
    assert ctypes.CDLL(folder / "libnet.so")
    assert "scaled_" in (folder / "libnet.h").read_text()
    assert redone(cli) == []
    (folder / "libnet.weights").unlink()
    (folder / "dot.h").write_text("")
    assert redone(cli) == ["model", "plan"]
    code = (folder / "scale.o").read_bytes()
    (folder / "factor.py").write_text("FACTOR = 5.0\n")
    assert redone(cli) == list(jobs)[:-1]
    assert (folder / "scale.o").read_bytes() != code


def test_resuming_redoes_what_a_change_reaches_and_no_more(embedded, folder):
    cli = embedded
    cli.run("batch", FILE)
    np.save(folder / "x.npy", -X)
    assert redone(cli) == ["call", "run", "sum"]
    model = (folder / "net.onnx").read_bytes()
    save_net(folder, 2 * W)
    assert (folder / "net.onnx").read_bytes() == model
    assert redone(cli) == ["rewrite", "ranges", "run", "sum"]
    (folder / "fast.onnx.data").write_bytes(b"")
    assert redone(cli) == ["rewrite"]
    (folder / "factor.py").write_text("FACTOR = 5.0\n")
    assert redone(cli) == list(JOBS)
    assert_array_equal(np.load(folder / "z.npz")["z"], -50 * X @ W)
    (folder / "factor.py").write_text("FACTOR = 5.0  # The same.\n")
    assert redone(cli) == ["register"]
    cli.run("domain", "remove", "acme")
    assert redone(cli) == ["register"]
    edited = JOBS | {"ranges": JOBS["ranges"] | {"input": {"x": [0, 2]}}}
    edited["call"] = dict(reversed(JOBS["call"].items())) | {"note": 1, "timeout": 100}
    cli.save_jobs(*named(edited), name=FILE)
    assert redone(cli) == ["ranges"]
    shutil.copytree(folder, cli.folder / "copy")
    assert redone(cli, "copy/jobs.jsonl") == []


def test_a_domain_that_was_changed_outside_the_batch_is_seen(embedded, folder):
    embedded.run("domain", "register", "in/acme.py")
    pinned = JOBS["call"] | {"name": "pinned", "version": 1, "output": "old.npy"}
    relu = {"command": "call", "operator": "ai.onnx.Relu", "arguments": ["x.npy"]}
    batch(embedded, JOBS["call"], pinned, relu)
    (folder / "factor.py").write_text("FACTOR = 5.0\n")
    embedded.run("domain", "register", "in/acme.py")
    assert redone(embedded) == ["line 1"]
    assert_array_equal(np.load(folder / "y.npy"), 5 * X)
    embedded.run("domain", "remove", "acme")
    replies = embedded.json("batch", FILE, "--resume", status=1)
    assert [it["ok"] for it in replies] == [False, False, True]


def test_a_description_that_reads_a_data_file_is_registered_again(embedded, folder):
    (folder / "factor.py").write_text("FACTOR = float(open(__file__ + '.txt').read())\n")
    embedded.save_jobs(JOBS["register"], JOBS["call"], name=FILE)
    for factor in (2, 7):
        (folder / "factor.py.txt").write_text(str(factor))
        assert len(redone(embedded)) == 2
        assert_array_equal(np.load(folder / "y.npy"), factor * X)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("acme.py", "def (", "SyntaxError"),
        ("factor.py", "import os; os.abort()", "ended while it ran"),
        ("factor.py", "while True: pass", "--timeout of 1 s"),
    ],
)
def test_a_failed_registration_fails_only_the_jobs_that_use_it(embedded, folder, file, text, cause):
    batch(embedded, JOBS["register"])
    (folder / file).write_text(text)
    total = {"expr": "i->", "inputs": ["x.npy"], "output": "total.npy"}
    register = JOBS["register"] | {"timeout": 1 if "while" in text else None}
    first, second, third = batch(embedded, register, JOBS["call"], total, status=1)
    assert cause in first["error"]
    assert "registered by 'line 1', which failed" in second["error"]
    assert third["ok"]


def test_a_defect_fails_its_job_which_still_reports_and_leaves_its_witness(cli, folder):
    save_model(folder / "log.onnx", [node("Log", "x", "z")])
    ranges = {"command": "ranges", "model": "log.onnx", "input": {"x": [-1, 1]}, "witness": "w.npz"}
    run = {"command": "run", "model": "log.onnx", "inputs": "w.npz", "find_non_finite": True}
    for _ in range(2):
        found, shown = batch(cli, ranges, run, flags=["--resume"], status=1)
        assert (found["ok"], found["skipped"], found["result"]["verdict"]) == (
            False,
            False,
            "defect",
        )
        assert not shown["ok"] and shown["result"]["first_non_finite"]["operator"] == "Log"
    for skipped in (False, True):
        safe, stale = batch(
            cli, ranges | {"input": {"x": [1, 2]}}, run, flags=["--resume"], status=1
        )
        assert (safe["ok"], safe["skipped"]) == (True, skipped)
        assert "had none to write" in stale["error"]


def test_a_job_that_times_out_fails_alone(cli, folder):
    onnx.save(endless_loop(), folder / "loop.onnx")
    endless = {"command": "run", "model": "loop.onnx", "input": {"x": "x.npy"}, "timeout": 0.2}
    relu = {"command": "call", "operator": "ai.onnx.Relu", "arguments": ["x.npy"]}
    slow, quick = batch(cli, endless, relu, status=1)
    assert "--timeout of 0.2 s" in slow["error"] and quick["ok"]


def test_values_are_json_and_mean_what_the_flags_do(embedded, folder):
    def result(*flags):
        [line] = embedded.json(*flags)
        return line

    np.save(folder / "one.npy", np.ones(1, "f4"))
    np.save(folder / "top.npy", np.float32(2))
    np.save(folder / "shape.npy", np.array([3]))
    nodes = [node("Add", ["x1", "x2"], "z")]
    inputs = {"x1": ("f4", ["N"]), "x2": ("f4", None)}
    onnx.save(make_model(nodes, inputs, {"z": ("f4", None)}), folder / "add.onnx")

    def call(operator, arguments, **keys):
        job = {"command": "call", "operator": f"ai.onnx.{operator}", "arguments": arguments}
        return job | {"output": f"{operator}.npy"} | keys

    ranges = {"command": "ranges", "model": "add.onnx", "dim": {"N": [1, 8.0]}, "shape": {"x2": []}}
    random = {"command": "einsum", "expr": "ij,,j->i", "shapes": [[2, 3], [], [3]], "seed": 4}
    replies = batch(
        embedded,
        call("Clip", ["x.npy", None, "top.npy"]),
        call("ConstantOfShape", ["shape.npy"], attr={"value": "@one.npy"}),
        call("LeakyRelu", ["x.npy"], attr={"alpha": 0.5}, mode="compute", repeat=2),
        call("Einsum", ["x.npy", "x.npy"], attr={"equation": "i,i->"}),
        call("Split", ["x.npy"], attr={"num_outputs": 2}, results=2, output=["l.npy", "r.npy"]),
        random | {"dtype": "float64", "no_layout": True, "output": "random.npy"},
        {"expr": "i->", "inputs": ["x.npy"], "output": "sum.npy", "path": [], "conjugate": []},
        ranges | {"input": {"x2": [-4, 5], "x*": [0, 1]}},
    )
    assert_array_equal(np.load(folder / "Clip.npy"), [0, 1, 2, 2])
    assert_array_equal(np.load(folder / "ConstantOfShape.npy"), [1, 1, 1])
    assert np.load(folder / "Einsum.npy") == X @ X
    assert_array_equal(np.load(folder / "r.npy"), X[2:])
    flags = ["--shapes", "2x3,scalar,3", "--seed", 4, "--dtype", "float64", "--no-layout"]
    assert_array_equal(np.load(folder / "random.npy"), embedded.einsum("ij,,j->i", *flags))
    flags = ["--dim", "N=1:8", "--shape", "x2=scalar", "--input", "x2=-4:5", "--input", "x*=0:1"]
    wanted = result("ranges", "in/add.onnx", *flags)
    for key in ("assumptions", "dim_ranges", "tensors"):
        assert replies[-1]["result"][key] == wanted[key]


def test_every_option_of_every_command_is_a_key(embedded, folder):
    [reply] = batch(embedded, {"command": "?"}, status=1)
    commands = reply["error"].split("It has these: ")[1].split(", ")
    assert len(commands) == 10
    jobs = []
    for command in commands:
        text = embedded.run(*command.split(), "--help")[0]
        names = re.findall(r"^  (?:-o,|--name,)?(?:--([a-z0-9-]+)|([A-Z]+)\b)", text, re.MULTILINE)
        assert names, text
        keys = [(flag or place).lower().replace("-", "_") for flag, place in names]
        jobs += [{"command": command, key: [[[{}]]]} for key in keys]
    for job, reply in zip(jobs, batch(embedded, *jobs, status=1), strict=True):
        assert f'"{list(job)[1]}" must be' in reply["error"]


def test_a_jobs_planning_options_replace_the_batchs(embedded, folder):
    job = {"expr": "i,j->ij", "inputs": ["x.npy", "x.npy"], "output": "a.npy"}
    own = job | {"output": "b.npy", "memory_limit": "none", "search_trials": 1}
    flags = ["--memory-limit", "16", "--search-seconds", "1"]
    assert [it["ok"] for it in batch(embedded, job, own, flags=flags, status=1)] == [False, True]


def test_a_wrong_job_of_any_command_fails_alone(embedded, folder):
    relu = {"command": "call", "operator": "ai.onnx.Relu", "arguments": ["x.npy"]}
    ranges = {"command": "ranges", "model": "net.onnx"}
    deep = b"[" * 100_000 + b"]" * 100_000
    cases = [
        (relu | {"command": "cal", "output": "lost.npy"}, 'did you mean "call"'),
        (relu | {"arguments": ["lost.npy"]}, "which failed"),
        ({"command": ["call"]}, '"command" must be'),
        ({"model": "net.onnx"}, 'or to give "command"'),
        ({"command": "run"}, 'the job needs "model"'),
        (relu | {"atr": {}}, 'call has no key "atr"; did you mean "attr"'),
        (relu | {"attr": ["alpha=1"]}, '"attr" must be an object'),
        (relu | {"repeat": 1.5}, "\"repeat\": '1.5' is not a whole number"),
        (relu | {"mode": "fast"}, "compile or compute"),
        (relu | {"server": "x"}, 'no key "server"'),
        (relu | {"arguments": ["x\0.npy"]}, "NUL"),
        (ranges | {"keep": ["a"]}, '"keep" needs "as"'),
        (ranges | {"input": {"x": [2, 1]}}, "LO is more than HI"),
        (b'{"command": "run", "model": "a", "model": "b"}', '"model" is given twice'),
        (b'{"command": "ranges", "model": "a", "dim": {"N": 1, "N": 2}}', '"N" is given twice'),
        (b'{"command": "call", "attr": {"a": ' + deep + b'}, "operator": "a.b"}', '"attr" must'),
        (ranges | {"report": "jobs.jsonl"}, "file of jobs"),
        (COMPILE | {"header": "./jobs.jsonl"}, "file of jobs"),
        (COMPILE | {"output": "link.o"}, "file of jobs"),
        (JOBS["rewrite"] | {"output": "model.onnx"}, "file of jobs"),
        (relu | {"output": "jobs.jsonl.journal"}, "journal"),
        (relu | {"output": "libnet.h"}, None),
        (COMPILE | {"output": "libnet.o"}, "already the output"),
        (relu | {"output": "/dev/null"}, None),
        (relu | {"output": "/dev/null"}, None),
    ]
    (folder / "link.h").symlink_to("jobs.jsonl")
    (folder / "model.onnx.data").symlink_to("jobs.jsonl")
    np.save(folder / "lost.npy", X)
    replies = batch(embedded, *(job for job, _ in cases), status=1)
    for reply, (_, cause) in zip(replies, cases, strict=True):
        assert reply["ok"] if cause is None else cause in reply["error"], reply
    assert len((folder / "jobs.jsonl").read_bytes().splitlines()) == len(cases)


def test_a_batch_that_overwrites_a_models_data_cannot_resume(embedded, folder):
    later = JOBS["call"] | {"output": "net.bin"}
    embedded.save_jobs(JOBS["rewrite"], later, name=FILE)
    assert "overwrites in/net.bin" in embedded.refusal("batch", FILE, "--resume")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_goes_on_where_it_stopped(embedded, folder, how):
    pipe = folder / "query.json"
    pipe.unlink()
    os.mkfifo(pipe)
    command = ["env", "--default-signal=INT", *embedded.command("batch", FILE)]
    # Opening the pipe waits until the third job reads it.
    with subprocess.Popen(command, cwd=embedded.folder) as process, pipe.open("wb"):
        process.send_signal(how)
    assert process.returncode == -how
    pipe.unlink()
    pipe.write_text(json.dumps(QUERY))
    assert redone(embedded) == list(JOBS)[2:]


def test_a_damaged_record_costs_only_its_job(embedded, folder):
    embedded.run("batch", FILE)
    journal = folder / "jobs.jsonl.journal"
    journal.write_text(journal.read_text().replace("-3 to 6", "-3 to 5")[:-9])
    assert redone(embedded) == ["abstract", "sum"]
    assert redone(embedded) == []
