"""Faults and their places. They are collected rather than raised, so that one run shows all."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parent


class Place(NamedTuple):
    path: str
    line: int

    @property
    def file(self) -> str:
        """Without the folder, so that moving a file doesn't change its domain."""
        return Path(self.path).name.encode(errors="replace").decode()

    def json(self) -> dict[str, Any]:
        return {"file": self.file, "line": self.line}

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, order=True)
class Fault:
    place: Place
    message: str
    hint: str

    def __str__(self) -> str:
        return " ".join(f"{self.place}: {self.message} ({self.hint})".splitlines())


class Refusal(Exception):
    """A fault without a place. Whoever knows the place catches it, reports it and goes on."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def at(self, place: Place) -> Fault:
        return Fault(place, self.message, self.hint)


def is_ours(path: str) -> bool:
    return Path(path).parent == _PACKAGE


def caller() -> Place:
    """The innermost running line that is not air's own."""
    frame: FrameType = sys._getframe()
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def describe(value: object) -> str:
    """Names a value in a message. Most objects' repr holds an address, which would vary."""
    if value is None or type(value) in (bool, float, str):
        return f"{value!r:.60}"
    if type(value) is int and value.bit_length() < 200:
        return str(value)
    return f"a value of type {type(value).__name__}"
