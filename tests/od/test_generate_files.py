"""What einloom-od does with files: descriptions in Python, the master file, and its output."""

import html
import re

import pytest
from od_support import description, domain, od, operator, save

AWKWARD = [
    "# not a heading\n\n- nor | a list |\r\n```\n<script>alert(1)</script> &amp;",
    "1. *a* _b_ [c](http://example.com) ![d](e) `f` ~~g~~ \\",
    "--- é ==",
]


def gen(folder, *names, status=0, **options):
    (folder / "d.py").write_text(description(*names, **options))
    return od(folder, "gen", "d.py", "-o", "out", "--master", "d.master", status=status)


def numbers(folder):
    return [line for line in (folder / "d.master").read_text().splitlines() if line[:1].isdigit()]


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".py")
    return {path: path.read_bytes() for path in files}


def test_numbers_are_appended_retired_and_taken_up_again(tmp_path):
    gen(tmp_path, "A", "B")
    gen(tmp_path, "B", "C")
    assert numbers(tmp_path) == ["0 A", "1 B", "2 C"]
    page = (tmp_path / "out/d.md").read_text()
    assert "| `0x0c00` | `A` | *Retired* |\n| `0x0c01` | `B` | Dot |" in page
    gen(tmp_path, "A", "C")
    assert numbers(tmp_path) == ["0 A", "1 B", "2 C"]
    assert "| `0x0c00` | `A` | Dot |" in (tmp_path / "out/d.md").read_text()


@pytest.mark.parametrize(
    ("names", "domain_id", "words"),
    [
        ("BA", 3, "d.py:4: operator A: it has the number 0 in the master file, but follows B"),
        ("ANB", 3, "follows N, which is new"),
        ("ABN", 4, "its id is frozen at 3"),
        ("ABB", 3, "already taken"),
    ],
)
def test_a_refused_change_writes_nothing(tmp_path, names, domain_id, words):
    gen(tmp_path, "A", "B")
    before = snapshot(tmp_path)
    assert words in gen(tmp_path, *names, domain_id=domain_id, status=2)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("domain D 3\n1 B\n0 A\n", "d.master:2: B has the number 1 where 0 is due"),
        ("domain D 3\n0 A\n0 B\n", "d.master:3: B can't reuse the number 0"),
        ("domain D 3\n0 A\n1 A\n", "A already has the number 0"),
        ("domain D 3\n0 B\n1 A\n", "can't be reordered"),
        ("domain D 3\n<<<<<<< HEAD\n", "d.master:2: expected a number"),
        ("domain E 3\n", "that of the domain E"),
        ("0 A\n", "starts with 'domain NAME ID'"),
        ("", "is empty"),
        ("domain D 3\n" + "".join(f"{i} GONE{i}\n" for i in range(1023)), "operator B: all 1024"),
    ],
    ids=range(9),
)
def test_a_master_file_that_was_tampered_with_is_refused(tmp_path, text, words):
    (tmp_path / "d.master").write_text(text)
    assert words in gen(tmp_path, "A", "B", status=2)
    assert not (tmp_path / "out").exists()


def test_a_master_file_only_grows_however_it_was_saved(tmp_path):
    saved = b"\xef\xbb\xbfdomain D 3\r\n\r\n 0\tA  # ours"
    (tmp_path / "shared.master").write_bytes(saved)
    (tmp_path / "d.master").symlink_to("shared.master")
    gen(tmp_path, "A", "B")
    assert (tmp_path / "shared.master").read_bytes() == saved + b"\r\n1 B\r\n"


def test_check_leaves_no_file_behind(tmp_path):
    (tmp_path / "part.py").write_text(description("A"))
    (tmp_path / "d.py").write_text("import part\nprint('loaded')\n")
    assert od(tmp_path, "check", "d.py", "--master", "d.master") == "loaded\n"
    assert {path.name for path in tmp_path.iterdir()} == {"d.py", "part.py"}


def test_a_module_in_the_current_folder_does_not_replace_air(tmp_path):
    (tmp_path / "air.py").write_text("raise SystemExit(9)")
    gen(tmp_path, "A")


def test_the_faults_of_air_and_of_the_validator_come_together(tmp_path):
    more = "def rule(ctx, args, attrs):\n    open('f')\n"
    more += 'REGISTER_OP("B").set_arg_num(1).add_prop(OprProp.EXPR).type_and_shape_inference(rule)'
    (tmp_path / "d.py").write_text(description("A") + more)
    from_air, from_validator = od(tmp_path, "check", "d.py", status=2).splitlines()
    assert from_air.startswith("d.py:5: ")
    assert from_validator.startswith("d.py:6: operator B: it has no description")


def test_what_cannot_be_read_run_or_written_is_named(tmp_path):
    gen(tmp_path, "A")
    assert "gone.py: can't read it" in od(tmp_path, "check", "gone.py", status=2)
    assert ".py or .json" in od(tmp_path, "check", "d.master", status=2)
    assert "can't run gone" in od(tmp_path, "check", "d.py", status=3, EINLOOM_PYTHON="gone")
    assert "a::1" in od(tmp_path, "gen", "d.py", "-o", "new", "--namespace", "a::1", status=2)
    assert not (tmp_path / "new").exists()
    (tmp_path / "out/d.md").unlink()
    (tmp_path / "out/d.md").mkdir()
    before = snapshot(tmp_path)
    assert "d.md: can't write it" in gen(tmp_path, "A", "B", status=2)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("text", AWKWARD)
def test_a_description_stays_text_in_markdown(tmp_path, text):
    od(tmp_path, "gen", save(tmp_path, domain(operator(description=text))), "-o", ".")
    page = (tmp_path / "d.md").read_text()
    line = page.split("## `OP`\n\n")[1].splitlines()[0]
    assert f"| `OP` | {line} |\n" in page
    live = re.sub(r"\\.|<br>|&(lt|gt|amp);", "x", line)
    assert not re.search(r"^\d*[-#.]|[\\|<>&*_`~\[\]]|://", live)
    shown = html.unescape(re.sub(r"\\(.)", r"\1", line).replace("<br>", "\n"))
    assert shown == text.replace("\r\n", "\n")
