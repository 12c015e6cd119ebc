"""`python3 -m air`, run as the CLI and CMake run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import air

pytestmark = pytest.mark.no_sanitizer("it runs only Python")

PACKAGE = Path(air.__file__).parent
DOMAIN = """\
from air import *
CREATE_DOMAIN("D", 1).description("é")
KINDS = {"a", "b", "c", "d"}
def rule(ctx, args, attrs):
    assert attrs.get("kind") in KINDS, "é"
REGISTER_OP("A").type_and_shape_inference(rule)
"""


def run(*args, status=0, seed=0):
    env = os.environ | {"PYTHONPATH": str(PACKAGE.parent), "PYTHONHASHSEED": str(seed)}
    # -S leaves out site-packages: air needs only the standard library.
    command = [sys.executable, "-S", "-m", "air", *args]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr


def test_output_depends_on_neither_folder_nor_run_nor_line_ends(tmp_path):
    outputs = set()
    for seed, text in enumerate([DOMAIN, "\ufeff" + DOMAIN.replace("\n", "\r\n"), DOMAIN.strip()]):
        path = tmp_path / str(seed) / "d.py"
        path.parent.mkdir()
        path.write_bytes(text.encode())
        outputs.add(run(path, seed=seed))
    ((output, errors),) = outputs
    assert json.loads(output)["description"] == "é" and not errors


def test_what_a_file_prints_spoils_neither_the_output_nor_a_fault(tmp_path):
    path = tmp_path / "d.py"
    path.write_text(DOMAIN + "import os; os.write(1, b'raw\\n'); print('noise', end=''); 1 / 0")
    output, errors = run(path, status=2)
    assert json.loads(output)["name"] == "D"
    assert errors.splitlines()[:2] == ["raw", "noise"]
    assert errors.splitlines()[2].startswith("d.py:7: ZeroDivisionError")


def test_writes_the_spec_and_the_files_that_it_came_from(tmp_path):
    main, part = tmp_path / "d.py", tmp_path / "part.py"
    main.write_text(DOMAIN + "import json, part\nif __name__ == '__main__': 1 / 0")
    part.write_text("from d import *\nREGISTER_OP('B').type_and_shape_inference(rule)")
    assert run(main, "-o", tmp_path / "d.json", "--deps", tmp_path / "deps") == ("", "")
    spec = json.loads((tmp_path / "d.json").read_text())
    assert [operator["rule"] for operator in spec["operators"]] == ["rule", "rule"]
    files = [Path(line) for line in (tmp_path / "deps").read_text().splitlines()]
    assert [file for file in files if file.parent != PACKAGE] == [main, part]
    assert PACKAGE / "_expressions.py" in files
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "cannot read"), (b"", "no domain"), (b"\xff\xfe", "Error"), (b"a\0", "null bytes")],
)
def test_a_file_that_describes_nothing_gets_one_line(tmp_path, content, words):
    if content is not None:
        (tmp_path / "d.py").write_bytes(content)
    output, errors = run(tmp_path / "d.py", status=2)
    (line,) = errors.splitlines()
    assert line.startswith("d.py:1: ") and words in line
    assert json.loads(output)["operators"] == []


def test_an_output_that_cannot_be_written(tmp_path):
    (tmp_path / "d.py").write_text(DOMAIN)
    _, errors = run(tmp_path / "d.py", "-o", tmp_path / "missing" / "d.json", status=2)
    assert errors.startswith("cannot write") and errors.count("\n") == 1
