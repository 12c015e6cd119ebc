"""Runs tests/tools/debuggee.cc under GDB, and reads what the pretty-printer shows."""

import re
import subprocess

import pytest

from conftest import ROOT

pytestmark = pytest.mark.no_sanitizer("a sanitized build has only line tables for GDB")

SOURCE = ROOT / "tests/tools/debuggee.cc"
UNKNOWN = "not known until the kernel runs"
NUMBERS = {
    "bool": "true",
    "int8": "-3",
    "uint8": "253",
    "int16": "-3",
    "uint16": "65533",
    "int32": "-3",
    "uint32": "4294967293",
    "int64": "-3",
    "uint64": "18446744073709551613",
    "float16": "-2.5",
    "bfloat16": "-2.5",
    "float32": "-2.5",
    "float64": "-2.5",
    "complex64": "-2.5+0.5i",
    "complex128": "-2.5+0.5i",
}


@pytest.fixture
def debug(bin_dir):
    """debug(comment, *commands) stops at that comment's line, and returns what is printed."""

    def run(comment, *commands):
        lines = SOURCE.read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if text.endswith(comment))
        start = [f"source {ROOT / 'tools/einloom_gdb.py'}", f"break {SOURCE.name}:{line}", "run"]
        flags = [word for command in (*start, *commands) for word in ("-ex", command)]
        done = subprocess.run(
            ["gdb", "-batch", "-nx", *flags, bin_dir.parent / "tests/bin/debuggee"],
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        assert "Python Exception" not in done.stdout + done.stderr
        return re.findall(r"^\$\d+ = (.*)$", done.stdout, re.MULTILINE)

    return run


def test_a_breakpoint_in_a_loop_shows_each_round(debug):
    look = ["print i", "print element", "print sum"]
    shown = debug("In the loop.", "print x", *look, "continue", *look, "continue", *look)
    assert shown == [
        "'array' float32 [3] {1.5, 0.1, -4}",
        *("int64 0", "float32 1.5", "0, with no type yet"),
        *("int64 1", "float32 0.1", "float32 1.5"),
        *("int64 2", "float32 -4", "float32 1.6"),
    ]


def test_a_loop_that_is_being_recorded_has_no_numbers(debug):
    shown = debug("In the loop.", "continue 3", "print i", "print element", "print x")
    assert shown == [f"int64, {UNKNOWN}", f"float32, {UNKNOWN}", f"'x' float32 [3], {UNKNOWN}"]


def test_every_element_type_is_shown(debug):
    commands = [
        f"print {name}._M_impl._M_start[{i}]"
        for name in ("scalars", "arrays")
        for i in range(len(NUMBERS))
    ]
    assert debug("At the end.", *commands) == [
        *(f"{dtype} {number}" for dtype, number in NUMBERS.items()),
        *(f"'array' {dtype} [1] {{{number}}}" for dtype, number in NUMBERS.items()),
    ]


def test_lanes_and_views_are_shown_up_to_the_limit(debug):
    expected = {
        "untyped": "0, with no type yet",
        "lanes": "int32 x4 {0, 2, 4, 6}",
        "splat": "float64 x2 {0.5, 0.5}",
        "matrix": "'m' int32 [2, 3] {{1, 2, 3}, {4, 5, 6}}",
        "transposed": "'m' int32 [3, 2] {{1, 4}, {2, 5}, {3, 6}}",
        "column": "'m' int32 [2] {2, 5}",
        "backwards": "'array' float64 [3] {3, 2, 1}",
        "pairs": "'array' complex64 [1] {3-4i}",
        "large": "'array' int8 [100, 100, 100] {{{0, 0, 0, 0, 0, 0, ...}, ...}, ...}",
        "empty": "'array' int8 [1000000000, 0] {}",
        "nothing": "holds nothing",
    }
    shown = debug("At the end.", "set print elements 6", *(f"print {name}" for name in expected))
    assert shown == list(expected.values())
