"""Follows each page of docs/start/ as a newcomer would, in an empty folder with an empty home.

The blocks run in the page's order. All `sh` blocks share one bash, which stops at the first
failure, and all `python` blocks share one Python. A block after `<!-- file: NAME -->` is saved as
NAME, and one after `<!-- not run -->` is skipped. A `text` block right after a block is what that
one prints, on both streams. In it `...` matches anything, and any white space matches any other.
"""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from package_support import PACKAGES

START = Path(__file__).resolve().parents[2] / "docs/start"
BLOCK = re.compile(
    r"^(?:<!-- (?:file: (?P<file>\S+)|(?P<skipped>not run)) -->\n+)?"
    r"```(?P<language>\S*)\n(?P<text>.*?)^```$"
    r"(?:\n+```text\n(?P<shown>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
DAEMON_PORT = "7461"
PORTS = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:))\d+")
PATIENCE_SECONDS = 120

# Each reads the path of a block, runs it with its output in PATH.out, and answers with a line.
INTERPRETERS = {
    "sh": [
        "bash",
        "-eo",
        "pipefail",
        "-c",
        'while read -r _block; do source "$_block" </dev/null >"$_block.out" 2>&1; echo; done',
    ],
    "python": [
        sys.executable,
        "-uc",
        """
import os, sys
answers, names = os.dup(1), {"__name__": "__main__"}
for line in sys.stdin:
    with open(line.strip()) as block, open(block.name + ".out", "w") as out:
        os.dup2(out.fileno(), 1)
        os.dup2(out.fileno(), 2)
        exec(compile(block.read(), block.name, "exec"), names)
    os.write(answers, b"\\n")
""",
    ],
}

pytestmark = pytest.mark.no_sanitizer("a sanitized build has no Python package")


def matches(shown, printed):
    parts = [r"\s+".join(map(re.escape, part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), printed.strip(), re.DOTALL) is not None


def with_free_ports(page):
    """The page with ports that nothing else uses, and what stands for the daemon's default."""
    with contextlib.ExitStack() as held:
        free = {
            port: str(held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
            for port in {DAEMON_PORT, *PORTS.findall(page)}
        }
    return PORTS.sub(lambda port: free[port[0]], page), free[DAEMON_PORT]


@contextlib.contextmanager
def interpreter(language, folder, environment):
    """Yields a function that runs a block's file, and returns what it printed."""
    with subprocess.Popen(
        INTERPRETERS[language],
        cwd=folder,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as process:

        def run(block):
            process.stdin.write(f"{block}\n".encode())
            answered = select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
            printed = Path(f"{block}.out").read_text()
            assert answered and process.stdout.read(1), f"{block.read_text()}failed:\n{printed}"
            return printed

        try:
            yield run
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # With any daemon that the page left running.


def follow(page, bin_dir, tmp_path):
    """Returns the number of outputs that it compared."""
    page, port = with_free_ports(page)
    folder, home = tmp_path / "work", tmp_path / "home"
    folder.mkdir()
    home.mkdir()
    settings = re.compile(r"EINLOOM|XDG_|.*_proxy$", re.IGNORECASE)
    environment = {name: it for name, it in os.environ.items() if not settings.match(name)} | {
        "EINLOOMD_LISTEN": f"127.0.0.1:{port}",
        "HOME": str(home),
        "PATH": f"{bin_dir}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(PACKAGES),
    }
    compared = 0
    with contextlib.ExitStack() as running:
        run = {
            it: running.enter_context(interpreter(it, folder, environment)) for it in INTERPRETERS
        }
        for number, block in enumerate(BLOCK.finditer(page)):
            if block["file"]:
                saved = folder / block["file"]
                saved.parent.mkdir(parents=True, exist_ok=True)
                saved.write_text(block["text"])
            elif block["language"] in run and not block["skipped"]:
                script = tmp_path / f"block{number}"
                script.write_text(block["text"])
                printed = run[block["language"]](script)
                if block["shown"] is not None:
                    assert matches(block["shown"], printed), f"{block['text']}printed:\n{printed}"
                    compared += 1
    return compared


@pytest.mark.parametrize("page", sorted(START.glob("*.md")), ids=lambda page: page.stem)
def test_a_start_page_reaches_the_results_that_it_shows(page, bin_dir, tmp_path):
    assert follow(page.read_text(), bin_dir, tmp_path) > 0


@pytest.mark.parametrize("name", ["half-precision", "rewriting"])
def test_a_guide_to_models_reaches_the_results_that_it_shows(name, bin_dir, tmp_path):
    assert follow((START.parent / f"how-to/{name}.md").read_text(), bin_dir, tmp_path) > 0


def test_blocks_share_their_state_and_their_folder(bin_dir, tmp_path):
    page = (
        "<!-- file: in/a.txt -->\n```text\n20\n```\n"
        "<!-- not run -->\n```sh\nfalse\n```\n"
        "```python\nn = int(open('in/a.txt').read())\n```\n"
        "```sh\nmore=22\n```\n"
        "```sh\necho $more > b.txt\n```\n"
        "```python\nprint('the sum is', n + int(open('b.txt').read()))\n```\n\n"
        "```text\nthe ... 42\n```\n"
    )
    assert follow(page, bin_dir, tmp_path) == 1


@pytest.mark.parametrize(
    ("page", "fault"),
    [
        ("```sh\nfalse | cat\ntrue\n```\n", "failed"),
        ("```python\n1 / 0\n```\n", "ZeroDivisionError"),
        ("```sh\necho 12\n```\n```text\n1\n```\n", "printed"),
    ],
)
def test_a_wrong_page_fails(page, fault, bin_dir, tmp_path):
    with pytest.raises(AssertionError, match=fault):
        follow(page, bin_dir, tmp_path)
