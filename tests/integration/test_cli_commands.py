"""Each command of the CLI, as a user or a script sees it."""

import json
import os
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli_support import Cli

A = np.arange(6.0).reshape(2, 3)
B = np.arange(12.0).reshape(3, 4)
CHAIN = ("ij,jk,k->i", "--shapes", "8x9,9x10,10")
MATMUL = {"expr": "ij,jk", "shapes": [[2, 3], [3, 4]]}


def product(name, output, **changes):
    return {"name": name, "expr": "ij,jk", "inputs": ["a.npy", "b.npy"], "output": output} | changes


def test_einsum_reports_its_result_and_reuses_its_plan(cli):
    args = ("einsum", "0×,×k->k0", *cli.save(a=A, b=B.astype("i2")), "-o", "c.npy")
    cli.run(*args)
    assert cli.json(*args) == [{"shape": [4, 2], "dtype": "float64", "cached": True}]
    assert_array_equal(cli.load("c.npy"), (A @ B).T)


def test_einsum_shows_a_result_that_has_no_file(cli):
    output, _ = cli.run("einsum", "ij->i", *cli.save(a=A))
    assert output == "2 float64\n[:]  3  12\n"


@pytest.mark.parametrize("expr", ["->", "-> ", ""])
def test_einsum_takes_the_expressions_of_a_scalar(cli, expr):
    assert cli.einsum(expr, *cli.save(a=np.float32(2.5))) == 2.5


def test_an_expression_may_spell_a_command(embedded):
    assert embedded.json("einsum", "plan", "--shapes", "1x2x3x4")[0]["shape"] == [3, 2, 4, 1]


def test_random_operands_follow_the_seed(cli):
    args = ("ij,jk", "--shapes", "2x3,3x4", "--dtype", "complex64", "--seed")
    first, again, other = (cli.einsum(*args, seed) for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((2, 4), np.complex64)
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_einsum_scales_conjugates_and_adds_in_place(cli):
    a, b, old = A + 1j, B - 2j, np.asfortranarray(A @ B * 1j)
    cli.save(a=a, b=b, out=old)
    flags = ("--conjugate", "1", "--alpha", "-1+2j", "--add-to", "out.npy", "--beta", "-0.5")
    assert_allclose(
        cli.einsum("ij,jk", "a.npy", "b.npy", *flags), (-1 + 2j) * a @ b.conj() - old / 2
    )


def test_a_wider_result_type_does_not_wrap(cli):
    files = cli.save(a=np.full(4, 100, "i1"))
    assert_array_equal(
        cli.einsum("i->", *files, "--result-dtype", "int32"), np.int32(400), strict=True
    )


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("einsum", "ij,jk", "--shapes", "2x37,41x2", "-o", "c.npy"), ["37", "41"]),
        (("einsum", "a,b,c", "--shapes", "100000,100000,100000"), ["memory"]),
        (("einsum", "i", "missing.npy"), ["missing.npy"]),
        (("einsum", "i"), ["--shapes"]),
        (("einsum", "i", "--shapes", "2y3"), ["--shapes", "2y3"]),
        (("einsum", "i", "--shapes", "2", "--conjugate", "1"), ["operand 1"]),
        (("einsum", "i", "--shapes", "2", "--beta", "2"), ["--add-to"]),
        (("einsum", "i", "--shapes", "2", "-o", "c.npz"), [".npy"]),
        (("einsum", b"i\x1b\xff", "--shapes", "2"), ["error"]),
        (("plan", *CHAIN, "--memory-limit", "lots"), ["--memory-limit", "lots"]),
        (("plan", *CHAIN, "--format", "png"), ["png", "svg"]),
        (("einsum", "i", "--shapes", "2", "--dump", "asm"), ["--dump", "'asm'", "ir or assembly"]),
        (("run", "net.onnx", "--dump", "IR"), ["--dump", "'IR'", "primitives, groups"]),
        (("call", "ai.onnx.Relu", "--dump", "none"), ["--dump", "'none'"]),
        (("plan",), ["--jobs"]),
        (("batch", "missing.jsonl"), ["missing.jsonl"]),
        (("cache",), ["subcommand"]),
        (("contract",), ["contract"]),
        ((), ["einsum"]),
    ],
)
def test_bad_input_names_its_cause(cli, args, words):
    message = cli.refusal(*args)
    assert all(word in message for word in words), message
    assert "\x1b" not in message


def test_global_options_may_follow_the_command(bin_dir, tmp_path):
    cli = Cli(bin_dir / "einloom", tmp_path)
    options = ("--json", "--store", "s.db", "--threads=1")
    cli.run("plan", *CHAIN, *options)
    assert json.loads(cli.run("cache", "list", *options)[0])["kind"] == "plan"


def test_help_describes_the_chosen_command(embedded):
    assert "--conjugate" in embedded.run("einsum", "--help")[0]
    assert embedded.run("--version")[0].startswith("einloom ")


def test_an_absent_daemon_stops_a_batch_with_status_3(bin_dir, tmp_path):
    cli = Cli(bin_dir / "einloom", tmp_path, "--server", f"unix:{tmp_path}/absent")
    cli.save(a=A, b=B)
    _, message = cli.run("batch", cli.save_jobs(product("x", "x.npy")), status=3)
    assert "absent" in message


def test_a_bad_job_fails_alone(cli):
    cli.save(a=A, b=B, stale=A)
    (cli.folder / "here").symlink_to(".")
    jobs = [
        (product("first", "c.npy"), None),
        (b'{"name": "cut', "JSON"),
        (b'{"name": "\xff\x1b"}', "JSON"),
        (b"[" * 100_000 + b"]" * 100_000, "object"),
        (product("same", "here/./c.npy", expr="ij,jk->"), "already the output of 'first'"),
        (product("typed", "d.npy", inputs="a.npy"), '"inputs" must be'),
        (product("nul", "e.npy\0x"), "NUL"),
        (product("self", "jobs.jsonl"), "file of jobs"),
        (product("\x1b[2J", "stale.npy", expr="ij,ij"), "3"),
        (product("after", "f.npy", inputs=["stale.npy", "b.npy"]), "which failed"),
        (product("chained", "g.npy", expr="ik->", inputs=["c.npy"]), None),
    ]
    args = ("batch", cli.save_jobs(*(job for job, _ in jobs)))
    replies = cli.json(*args, status=1)
    for reply, (_, cause) in zip(replies, jobs, strict=True):
        assert reply["ok"] == (cause is None), reply
        assert cause is None or cause in reply["error"]
    assert [replies[1]["name"], replies[8]["name"]] == ["line 2", "\x1b[2J"]
    assert_array_equal(cli.load("c.npy"), A @ B)
    assert cli.load("g.npy") == (A @ B).sum()
    assert "\x1b" not in "".join(cli.run(*args, status=1))


def test_a_job_file_from_windows_names_paths_beside_itself(embedded):
    (embedded.folder / "sub").mkdir()
    embedded.save(**{"sub/a": A, "sub/b": B})
    lines = [json.dumps(product(name, f"{name}.npy")) for name in "xy"]
    text = "\ufeff" + "\r\n \r\n\r\n".join(lines)
    (embedded.folder / "sub/j.jsonl").write_bytes(text.encode())
    assert [reply["ok"] for reply in embedded.json("batch", "sub/j.jsonl")] == [True, True]
    assert_array_equal(embedded.load("sub/y.npy"), A @ B)
    (embedded.folder / "sub/j.jsonl").write_bytes(text.encode("utf-16-le"))
    assert "UTF-16" in embedded.refusal("batch", "sub/j.jsonl")


def test_plan_finds_the_cheap_path_or_follows_the_given_one(cli):
    (found,) = cli.json("plan", *CHAIN, "--minimize", "flops")
    assert sorted(found["path"][0]) == [1, 2]
    assert (found["multiply_adds"], found["slices"]) == (9 * 10 + 8 * 9, 1)
    assert found["peak_bytes"] >= 4 * (72 + 90 + 10 + 8)
    (given,) = cli.json("plan", *CHAIN, "--path", "[(0, 1), (0, 1)]", "--no-layout")
    assert given["multiply_adds"] == 8 * 9 * 10 + 8 * 10


def test_plan_draws_text_dot_and_svg(cli):
    assert "8x9" in cli.run("plan", *CHAIN)[0]
    assert cli.run("plan", *CHAIN, "--format", "dot")[0].startswith("digraph")
    assert ElementTree.fromstring(cli.run("plan", *CHAIN, "--format", "svg")[0]).tag.endswith("svg")
    _, message = cli.run("plan", *CHAIN, "--format", "svg", status=3, env={"PATH": str(cli.folder)})
    assert "Graphviz" in message


def test_plan_takes_a_file_of_jobs(cli):
    bad = MATMUL | {"name": "bad", "shapes": [[2, 3.5], [3, 4]]}
    good = MATMUL | {"name": "good", "shapes": [[2.0, 3], [3, 4]], "dtype": "int8", "note": [1]}
    jobs = cli.save_jobs(bad, good)
    failed, planned = cli.json("plan", "--jobs", jobs, status=1)
    assert '"shapes" must be' in failed["error"]
    assert (planned["name"], planned["multiply_adds"]) == ("good", 24)


def test_bench_times_the_chosen_jobs(cli):
    jobs = cli.save_jobs(*(MATMUL | {"name": name} for name in ("mm_1", "other", "mm_2")))
    replies = cli.json("bench", jobs, "--only", "^mm_[0-9]", "--min-seconds", "0")
    assert [reply["name"] for reply in replies] == ["mm_1", "mm_2"]
    assert all(replies[0][key] > 0 for key in ("seconds", "plan_seconds", "cold_seconds"))
    assert len(cli.run("bench", jobs, "--min-seconds", "0")[0].splitlines()) == 4
    assert "matches no job" in cli.refusal("bench", jobs, "--only", "nothing")


def test_bench_takes_views_and_refuses_bad_strides(cli):
    cases = [
        ([[1, 2], [-8.0, 2]], None),
        ([[0, 0], [4, -1]], None),
        ([[3, 1]], "for each operand: 2, not 1"),
        ([[3, 1], [1]], "for each axis: 2, not 1"),
        ([[3, 1], [4, 0.5]], "whole steps"),
        ([[3, 1], [2**63, 1]], "whole steps"),
        ([[3, 1], [2**62, 1]], "past any memory"),
        ([[-(2**63), 1], [4, 1]], "past any memory"),
        ([[3, 1], [2**45, 1]], "budget"),
    ]
    job = {"expr": "ij,jk->ik", "shapes": [[2, 3], [3, 4]]}
    jobs = cli.save_jobs(*(job | {"strides": strides} for strides, _ in cases))
    replies = cli.json("bench", jobs, "--min-seconds", "0", status=1)
    for reply, (_, error) in zip(replies, cases, strict=True):
        assert error in reply["error"] if error else reply["multiply_adds"] == 24


def test_cache_lists_and_clears_plans(cli):
    cli.run("cache", "clear")
    assert not cli.json("plan", *CHAIN)[0]["cached"]
    assert cli.json("plan", *CHAIN)[0]["cached"]
    (entry,) = cli.json("cache", "list")
    assert entry["description"] in cli.run("cache", "list")[0]
    assert cli.json("cache", "clear") == [{"removed": 1}]
    assert cli.json("cache", "list") == []


def test_a_terminal_shows_progress_and_ctrl_c_cancels(cli):
    jobs = cli.save_jobs(MATMUL | {"name": "endless"})
    cli.interrupt("bench", jobs, "--min-seconds", "50", once=rb"1/1 endless")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_the_old_output(embedded, how):
    embedded.save(out=A)
    os.mkfifo(embedded.folder / "pipe")
    command = embedded.command("einsum", "i", "pipe", "-o", "out.npy")
    # Opening the pipe waits for einloom to open it, which it does after opening its output.
    with (
        subprocess.Popen(command, cwd=embedded.folder) as process,
        (embedded.folder / "pipe").open("wb"),
    ):
        process.send_signal(how)
    assert process.returncode == -how
    assert_array_equal(embedded.load("out.npy"), A)
    if how == signal.SIGTERM:
        assert {path.name for path in embedded.folder.iterdir()} == {"out.npy", "pipe"}
