"""A batch's plans, ranges and exponents, and which jobs --resume skips."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

A = np.arange(16.0).reshape(4, 4)
PRODUCT = {"name": "product", "expr": "ij,jk->ik", "inputs": ["a.npy", "b.npy"], "output": "c.npy"}
TOTAL = {"name": "total", "expr": "ik->", "inputs": ["c.npy"], "output": "total.npy"}
JOURNAL = "jobs.jsonl.journal"


def resume(cli, *flags, jobs="jobs.jsonl"):
    """Returns whether each job was skipped."""
    return [reply["skipped"] for reply in cli.json("batch", jobs, "--resume", *flags)]


def save_plan(cli, *sliced, name="plan.json"):
    (cli.folder / name).write_text(json.dumps({"path": [[0, 1]], "sliced": sliced}))


@pytest.fixture
def done(cli):
    """The CLI, after a batch that was run without --resume."""
    cli.save(a=A, b=A)
    replies = cli.json("batch", cli.save_jobs(PRODUCT, TOTAL))
    assert replies[0] == {"name": "product", "ok": True, "error": None}
    return cli


def test_jobs_that_are_done_are_left_alone(done):
    before = (done.folder / "c.npy").stat().st_ino
    assert done.json("batch", "jobs.jsonl", "--resume") == [
        {"name": name, "ok": True, "error": None, "skipped": True} for name in ("product", "total")
    ]
    assert "product: skipped, kept c.npy" in done.run("batch", "jobs.jsonl", "--resume")[0]
    assert (done.folder / "c.npy").stat().st_ino == before
    done.run("batch", "jobs.jsonl")
    assert (done.folder / "c.npy").stat().st_ino != before


def test_a_changed_input_is_seen_though_its_size_and_time_are_the_same(done):
    old = (done.folder / "a.npy").stat()
    done.save(a=-A)
    os.utime(done.folder / "a.npy", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert resume(done) == [False, False]
    assert done.load("total.npy") == -(A @ A).sum()


def test_the_same_bytes_in_another_order_are_another_input(done):
    done.save(a=A.T)
    assert resume(done) == [False, False]
    assert_array_equal(done.load("c.npy"), A.T @ A)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"\0", None])
def test_a_changed_output_is_written_again(done, damage):
    output = done.folder / "c.npy"
    if damage:
        output.write_bytes(damage(output.read_bytes()))
    else:
        output.unlink()
    assert resume(done) == [False, True]
    assert_array_equal(done.load("c.npy"), A @ A)


def test_any_edit_that_matters_runs_the_job_again(done):
    job = dict(PRODUCT)
    save_plan(done, "j")
    edits = [{"expr": "ij,kj->ik"}, {"plan": "plan.json"}, {"slices": [0, 2]}, {"slices": [0, 3]}]
    for edit in [*edits, {"exponent": True}, {"output": "d.npy"}]:
        job |= edit
        done.save_jobs(job)
        assert resume(done) + resume(done) == [False, True], edit
    save_plan(done, "i")
    assert resume(done) == [False]
    done.save_jobs(b"", job | {"name": "renamed", "note": 1})
    assert resume(done) == [True]
    assert resume(done, "--memory-limit", "1MiB") == [False]


def test_a_job_keeps_its_digest_from_release_to_release(embedded):
    embedded.save(a=A, b=A)
    part = {"exponent": True, "path": [[0, 1]], "sliced": ["j"], "slices": [0, 2]}
    added = {"alpha": 2, "add_to": "a.npy", "beta": 3, "conjugate": [1], "result_dtype": "float64"}
    jobs = [PRODUCT | keys | {"output": f"{i}.npy"} for i, keys in enumerate([{}, part, added])]
    embedded.run("batch", embedded.save_jobs(*jobs))
    _, *lines = (embedded.folder / JOURNAL).read_text().splitlines()
    assert [line.split()[1] for line in lines] == [
        "ace24a631e6034f758268a9e275afaab",
        "4e72be6997eb548e2c93a18572d0ce8f",
        "4b78a4ac524018a755cea068877d84b8",
    ]


def test_a_copy_of_the_folder_resumes(done, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy") / "jobs"
    shutil.copytree(done.folder, copy, copy_function=shutil.copy)
    assert resume(done, jobs=copy / "jobs.jsonl") == [True, True]


def test_only_the_named_array_of_an_archive_counts(embedded):
    embedded.save_jobs(TOTAL | {"inputs": ["all.npz:a"]})
    for a, b, skipped in [(A, A, False), (A, -A, True), (-A, -A, False)]:
        np.savez(embedded.folder / "all.npz", a=a, b=b)
        assert resume(embedded) == [skipped]


def test_ranges_with_exponents_add_up_and_are_reported_again(cli):
    (cli.folder / "sub").mkdir()
    cli.save(**{"sub/a": np.ldexp(A, 900), "sub/b": np.ldexp(A, 800)})
    save_plan(cli, "j", name="sub/plan.json")
    part = PRODUCT | {"plan": "plan.json", "exponent": True}
    jobs = [part | {"slices": [a, b], "output": f"{a}.npy"} for a, b in [(0, 1), (1, 4)]]
    args = ("batch", cli.save_jobs(*jobs, name="sub/jobs.jsonl"), "--resume")
    first, second = replies = cli.json(*args)
    low = np.ldexp(cli.load("sub/0.npy"), first["exponent"] - 1700)
    assert_array_equal(low + np.ldexp(cli.load("sub/1.npy"), second["exponent"] - 1700), A @ A)
    assert cli.json(*args) == [reply | {"skipped": True} for reply in replies]
    assert f"times 2^{second['exponent']}\n" in cli.run(*args)[0]


def test_a_job_with_wrong_keys_fails_alone(done):
    save_plan(done, "j")
    cases = [
        ({"plan": "missing.json"}, "missing.json"),
        ({"plan": {"path": [[0, 1]]}}, '"plan" must be a file name'),
        ({"slices": [0, 1]}, 'give "plan" too'),
        ({"plan": "plan.json", "slices": 4}, '"slices" must be'),
        ({"plan": "plan.json", "slices": [2, 5]}, "within 0:4"),
        ({"exponent": "yes"}, "true or false"),
        ({"output": JOURNAL}, "journal"),
        ({"output": None}, '"output" must be'),
    ]
    jobs = [PRODUCT | {"output": f"{i}.npy"} | keys for i, (keys, _) in enumerate(cases)]
    done.save_jobs(*jobs, PRODUCT | {"plan": None, "slices": None, "exponent": False})
    *failed, last = done.json("batch", "jobs.jsonl", "--resume", status=1)
    for reply, (_, cause) in zip(failed, cases, strict=True):
        assert cause in reply["error"]
    assert last["skipped"]


def test_a_killed_batch_goes_on_where_it_stopped(cli):
    cli.save(a=A, b=A)
    pipe = cli.folder / "late.npy"
    os.mkfifo(pipe)
    cli.save_jobs(PRODUCT, TOTAL | {"inputs": [pipe.name], "output": "d.npy"}, TOTAL)
    # Opening the pipe waits until the second job reads it.
    with (
        subprocess.Popen(cli.command("batch", "jobs.jsonl"), cwd=cli.folder) as process,
        pipe.open("wb"),
    ):
        process.kill()
    pipe.unlink()
    cli.save(late=A)
    assert resume(cli) == [True, False, False]
    assert (cli.load("d.npy"), cli.load("total.npy")) == (A.sum(), (A @ A).sum())


@pytest.mark.parametrize("cut", [2, 34, 80])
def test_a_torn_line_costs_only_its_job(done, cut):
    journal = done.folder / JOURNAL
    journal.write_bytes(journal.read_bytes()[:-cut])
    assert resume(done) == [True, False]
    assert resume(done) == [True, True]


def test_a_journal_does_not_grow_from_run_to_run(done):
    sizes = []
    for _ in range(3):
        done.run("batch", "jobs.jsonl")
        sizes.append((done.folder / JOURNAL).stat().st_size)
    assert len(set(sizes)) == 1


def test_a_journal_that_cannot_be_written_fails_no_job(done):
    # A limit on the size of files stands in for a read-only folder, which would not stop root.
    done.save_jobs(
        TOTAL | {"output": "other.npy"}, PRODUCT | {"expr": "ij,jk->", "output": "d.npy"}
    )
    _, warnings = done.run("batch", "jobs.jsonl", "--resume", under=["prlimit", "--fsize=200"])
    assert warnings.count(f"can't write {JOURNAL}") == 1
    assert done.load("other.npy") == done.load("d.npy") == (A @ A).sum()
    assert resume(done) == [False, False]


def test_another_file_in_the_journals_place_is_kept(done):
    (done.folder / JOURNAL).write_text("my notes\n")
    done.run("batch", "jobs.jsonl")
    assert "not a journal" in done.refusal("batch", "jobs.jsonl", "--resume")
    assert (done.folder / JOURNAL).read_text() == "my notes\n"


@pytest.mark.parametrize(
    "jobs", [[PRODUCT | {"output": "./a.npy"}], [PRODUCT, TOTAL | {"output": "a.npy"}]]
)
def test_a_batch_that_overwrites_an_input_cannot_resume(done, jobs):
    message = done.refusal("batch", done.save_jobs(*jobs), "--resume")
    assert "a.npy, an input of 'product'" in message
    assert_array_equal(done.load("a.npy"), A)


def test_jobs_from_a_pipe_run_but_cannot_resume(done):
    line = json.dumps(TOTAL).encode()
    assert done.json("batch", "/dev/stdin", input=line)[0]["ok"]
    assert "pipe" in done.refusal("batch", "/dev/stdin", "--resume", input=line)
