"""Gradients and semirings on the command line and in batches."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradient_support import SEMIRINGS, SUMS, assert_close, cycle, reference

EXPR, OPERANDS, COTANGENT, PATH = cycle()
FILES = ["p.npy", "q.npy", "r.npy", "s.npy"]
JOB = {"expr": EXPR, "inputs": FILES, "output": "out.npy"}


@pytest.fixture(autouse=True)
def arrays(embedded):
    embedded.save(**dict(zip("pqrs", OPERANDS, strict=True)), w=COTANGENT)


def assert_written(cli, wrt, cotangent, semiring):
    value, each = reference(EXPR, OPERANDS, cotangent, semiring)
    with cli.load("g.npz") as archive:
        assert list(archive) == [*map(str, wrt)]
        assert_close((cli.load("out.npy"), archive.values()), (value, [each[i] for i in wrt]))


@pytest.mark.parametrize("semiring", SEMIRINGS)
def test_einsum_writes_the_value_and_the_gradients(cli, semiring):
    command = [EXPR, *FILES, "--semiring", semiring, "--gradients", "g.npz"]
    cli.einsum(*command)
    assert_written(cli, range(4), None, semiring)
    cli.einsum(*command, "--wrt", "3,1", "--cotangent", "w.npy")
    assert_written(cli, [3, 1], COTANGENT, semiring)


def test_large_gradients_arrive_and_leave_no_handles(cli):
    a = np.random.default_rng(0).random((400, 400))
    cli.save(a=a)
    before = cli.json("status")[0].get("handles")
    value = cli.einsum("ij,jk", "a.npy", "a.npy", "--gradients", "g.npz", "--cotangent", "a.npy")
    with cli.load("g.npz") as archive:
        assert_close((value, archive.values()), (a @ a, [a @ a.T, a.T @ a]))
    assert (cli.json("status")[0].get("handles") or 0) <= (before or 0)


def test_the_gradient_of_a_conjugated_operand_is_conjugated(cli):
    expr, operands, cotangent, _ = cycle("c16")
    cli.save(**dict(zip("pqrs", operands, strict=True)), w=cotangent)
    got = cli.einsum(expr, *FILES, "--conjugate", 1, "--gradients", "g.npz", "--cotangent", "w.npy")
    operands[1] = operands[1].conj()
    value, each = reference(expr, operands, cotangent)
    each[1] = each[1].conj()
    with cli.load("g.npz") as archive:
        assert_close((got, archive.values()), (value, each))


@pytest.mark.parametrize("semiring", SUMS)
def test_ranges_of_slices_join_by_the_semirings_sum(cli, semiring):
    command = [EXPR, *FILES, "--semiring", semiring, "--path", PATH, "--sliced", "a,c:2"]
    parts = [cli.einsum(*command, "--slices", it) for it in ("0:5", "5:12")]
    assert_allclose(SUMS[semiring](*parts), reference(EXPR, OPERANDS, None, semiring)[0])


def test_what_has_no_meaning_is_refused_by_name(cli):
    cli.run("einsum", "ab", "p.npy", "--alpha", 64, "--exponent", "-o", "m.npy")
    (cli.folder / "plan.json").write_text(json.dumps({"path": [[0]], "semiring": "log"}))
    log, gradients = ["--semiring", "log"], ["--gradients", "g.npz"]
    for flags, words in [
        (["p.npy", "--semiring", "tropical"], "use one of plus-times, max-plus"),
        (["p.npy", *log, "--alpha", 2], "alpha can't be used with the semiring log"),
        (["p.npy", *log, "--add-to", "p.npy"], "can't be added to with the semiring log"),
        (["p.npy", *log, "--exponent"], "a separate exponent can't be used"),
        (["p.npy", *log, "--result-dtype", "complex128"], "for real floats"),
        (["m.npy", *log], "m.npy is a mantissa"),
        (["m.npy", *gradients], "m.npy is a mantissa"),
        (["p.npy", *gradients, "--cotangent", "m.npy"], "m.npy is a mantissa"),
        (["p.npy", *gradients, "--cotangent", "w.npy"], "the cotangent has shape"),
        (["p.npy", *gradients, "--alpha", 2], "alpha can't be used with gradients"),
        (["p.npy", *gradients, "--add-to", "p.npy"], "excludes"),
        (["p.npy", *gradients, "--wrt", 2**32], "--wrt: there is no operand"),
        (["p.npy", *gradients, "--wrt", "0,0"], "named twice"),
        (["p.npy", "--wrt", 0], "requires --gradients"),
        (["p.npy", "--gradients", "g.npy"], "name an .npz"),
        (["p.npy", "--gradients", "same", "-o", "./same"], "the same file"),
        (["p.npy", "--plan", "plan.json"], "the plan is for the semiring log"),
    ]:
        assert words in cli.refusal("einsum", "ab", *flags)


def test_bench_takes_a_semiring_and_gradients(cli):
    job = {"expr": "ij,jk", "shapes": [[3, 4], [4, 5]]}
    jobs = cli.save_jobs(job, job | {"dtype": "complex64"})
    command = ["bench", jobs, "--min-seconds", 0, "--gradients"]
    assert [line["runs"] for line in cli.json(*command)] == [3, 3]
    real, refused = cli.json(*command, "--semiring", "max-plus", status=1)
    assert real["runs"] == 3 and "for real floats" in refused["error"]


def test_a_job_is_resumed_only_while_its_keys_and_gradients_are_the_same(cli):
    job = JOB | {"gradients": "g.npz"}

    def run_twice():
        jobs = cli.save_jobs(job)
        assert [cli.json("batch", jobs, "--resume")[0]["skipped"] for _ in "12"] == [False, True]
        cotangent = cli.load("w.npy") if "cotangent" in job else None
        assert_written(cli, job.get("wrt", range(4)), cotangent, job.get("semiring", "plus-times"))

    for keys in [{}, {"semiring": "log"}, {"semiring": "max-plus"}, {"wrt": [2, 0]}]:
        job |= keys
        run_twice()
    job["cotangent"] = "w.npy"
    run_twice()
    cli.save(w=2 * COTANGENT)
    run_twice()
    np.savez(cli.folder / "g.npz", **{"2": OPERANDS[2], "0": OPERANDS[0]})
    run_twice()
    (cli.folder / "g.npz").unlink()
    run_twice()


def test_a_journal_from_before_gradients_still_resumes(embedded):
    embedded.save(a=np.arange(4.0), total=np.float64(6))
    jobs = embedded.save_jobs({"expr": "i->", "inputs": ["a.npy"], "output": "total.npy"})
    (embedded.folder / f"{jobs}.journal").write_text(
        "einloom journal 1\n"
        "0632cb5739b6cc77906ca9841f0c21f2 510141cf6f0a4fb3fad56c56fdb3a04f "
        "0 870947796b0ed024189551ac4225c916\n"
    )
    assert embedded.json("batch", jobs, "--resume")[0]["skipped"]


def test_a_jobs_gradients_are_an_output_like_any_other(embedded):
    reader = {"expr": "ab->", "inputs": ["g.npz:0"], "output": "sum.npy"}
    writer = JOB | {"gradients": "g.npz"}
    embedded.run("batch", embedded.save_jobs(writer, reader))
    assert_allclose(embedded.load("sum.npy"), reference(EXPR, OPERANDS)[1][0].sum())
    assert "overwrites" in embedded.refusal("batch", embedded.save_jobs(reader, writer), "--resume")
    refused = [
        (writer | {"alpha": 2}, "alpha can't be used with gradients"),
        (reader, "which failed"),
        (writer | {"output": "1.npy"}, "already the output"),
        (JOB | {"output": "2.npy", "wrt": [0]}, '"wrt" needs "gradients"'),
        (JOB | {"output": "3.npy", "gradients": "3.npz", "wrt": [4]}, "no operand 4"),
        (JOB | {"output": "4.npy", "gradients": "4.npz", "wrt": []}, "at least one"),
        (JOB | {"output": "5.npy", "semiring": "tropical"}, "unknown semiring"),
    ]
    replies = embedded.json("batch", embedded.save_jobs(*(job for job, _ in refused)), status=1)
    for reply, (_, words) in zip(replies, refused, strict=True):
        assert words in reply["error"]
