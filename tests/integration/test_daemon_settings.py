"""Where einloomd's settings come from, which wins, and how a wrong one is refused."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from admin_support import ADMIN, Admin

OPERATIONS = Path(__file__).resolve().parents[2] / "docs/reference/operations.md"


@pytest.fixture
def run(bin_dir, tmp_path):
    """Runs a daemon that is expected to exit by itself."""

    def run(*flags, file=None, **variables):
        if file is not None:
            (tmp_path / "d.toml").write_bytes(file)
            flags = [*flags, "--config", "d.toml"]
        command = [bin_dir / "einloomd", "--listen=127.0.0.1:0", "--store", "", *flags]
        env = os.environ | variables
        return subprocess.run(
            command, capture_output=True, text=True, timeout=60, cwd=tmp_path, env=env
        )

    return run


def test_a_flag_beats_a_variable_which_beats_the_file(start_daemon, tmp_path, monkeypatch):
    file = tmp_path / "d.toml"
    file.write_text('threads = 3\nmemory-budget = "3MB"\nmax-isa = "baseline"\n')
    monkeypatch.setenv("EINLOOMD_CONFIG", str(file))
    monkeypatch.setenv("EINLOOMD_THREADS", "2")
    monkeypatch.setenv("EINLOOMD_MEMORY_BUDGET", "2MB")
    # What Kubernetes sets for a service named einloomd.
    for name in ["PORT", "PORT_7461_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_GRPC"]:
        monkeypatch.setenv(f"EINLOOMD_{name}", "1")
    metrics = Admin(start_daemon(*ADMIN, "--threads", "1").log()).metrics()
    assert (metrics["einloom_threads"], metrics["einloom_memory_budget_bytes"]) == (1, 2e6)
    assert any('isa="baseline"' in series for series in metrics)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# it\'s mine\r\n\r\nmemory-budget = "5 MB" # all\r\ndomains = "{}"\r\n',
        "; INI\n  MEMORY_BUDGET=5 MB\t\ninsecure = false\ndomains='{}'",
    ],
)
def test_reads_a_file_as_people_save_it(start_daemon, tmp_path, text):
    folder = tmp_path / "a #1, b=c"
    folder.mkdir()
    (tmp_path / "d.toml").write_bytes(text.format(folder).encode())
    daemon = start_daemon(*ADMIN, "--config", tmp_path / "d.toml")
    assert Admin(daemon.log()).metrics()["einloom_memory_budget_bytes"] == 5e6


@pytest.mark.parametrize(
    ("flags", "others", "cause"),
    [
        (["--max-calls=0"], {}, '--max-calls: "0" is not a whole number from 1'),
        (["--max-message-size=1MiB"], {}, "at least 2MiB"),
        (["--max-message-size=none"], {}, "less than 2GiB"),
        (["--stall-timeout=nan"], {}, '--stall-timeout: "nan"'),
        (["--admin-listen=7463"], {}, '--admin-listen: the address "7463" has no port'),
        (["--store=", "--max-calls=0"], {}, '--max-calls: "0"'),
        (["--store", "--token-file=absent"], {}, "--store needs a value"),
        (["--insecure="], {}, "not expected"),
        (["--config=absent.toml"], {}, '--config: can\'t read "absent.toml"'),
        ([], {"EINLOOMD_MAX_RANK": "1.5"}, 'EINLOOMD_MAX_RANK: "1.5"'),
        ([], {"EINLOOMD_INSECURE": "perhaps"}, "neither true nor false"),
        ([], {"EINLOOMD_THREDS": "1"}, "EINLOOMD_THREDS is not a setting"),
        ([], {"file": b"\nthreds = 1"}, 'd.toml:2: "threds" is not a setting'),
        ([], {"file": b"max-isa = sse2"}, 'd.toml:1: "max-isa": "sse2" is not avx512'),
        ([], {"file": b"threads = 1\nthreads = 2"}, 'd.toml:2: "threads" is set twice'),
        ([], {"file": b"[server]\nthreads = 1"}, "d.toml:1: settings have no sections"),
        ([], {"file": b"threads: 1"}, "d.toml:1: expected KEY = VALUE"),
        ([], {"file": b'domains = "a'}, "d.toml:1: a quote is not closed"),
        ([], {"file": b'threads = ""'}, 'd.toml:1: "threads": "" is not'),
        ([], {"file": "threads = 1".encode("utf-16")}, "UTF-16"),
    ],
)
def test_a_refusal_names_its_source(run, flags, others, cause):
    done = run(*flags, **others)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("token", [b"c2VjcmV0", b"c2VjcmV0MQ=="])
def test_a_token_file_named_as_the_settings_is_not_shown(run, token):
    done = run(file=token)
    assert done.returncode == 2
    assert "c2VjcmV0" not in done.stderr


def test_the_manual_has_every_flag_and_no_other(run):
    flags = set(re.findall(r"^ {2,10}(--[a-z-]+)", run("--help").stdout, re.MULTILINE))
    assert set(re.findall(r"^\| `(--[a-z-]+)", OPERATIONS.read_text(), re.MULTILINE)) == flags
