"""The record of what a description has declared, and the checks of its calls' arguments.

Only what a DomainSpec could not hold is checked here. The rest is the validator's to report.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, TypeVar

from air import _ir
from air._faults import Fault, Refusal, caller, describe

if TYPE_CHECKING:
    from air._domain import DomainDescEntry
    from air._operators import OpDescEntry
    from air._types import TypeDescEntry

T = TypeVar("T")


@dataclass
class Record:
    domain: DomainDescEntry | None = None
    types: list[TypeDescEntry] = field(default_factory=list)
    operators: list[OpDescEntry] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # False if an exception ended the file early, so that what is missing proves nothing.
    complete: bool = True


# The declaring functions take no handle, so they write here.
current = Record()


@contextmanager
def fresh() -> Iterator[Record]:
    global current
    previous, current = current, Record()
    try:
        yield current
    finally:
        current = previous


def report(message: str, hint: str) -> None:
    current.faults.append(Fault(caller(), message, hint))


def instance(value: object, kind: type[T], what: str, example: str) -> T | None:
    """Returns the value, or reports that it is of the wrong class and returns None."""
    if isinstance(value, kind):
        return value
    report(f"{what} must be of type {kind.__name__}, not {describe(value)}", f"such as {example}")
    return None


def text(value: object, what: str) -> str:
    """Returns the string, or reports it and returns a stand-in that is a name of its own."""
    try:
        if not isinstance(value, str):
            raise Refusal(f"{what} must be a string, not {describe(value)}", "put it in quotes")
        return _ir.text(value)
    except Refusal as refusal:
        report(refusal.message, refusal.hint)
        return f"refused_{len(current.faults)}"


def count(value: object, what: str) -> int | None:
    """Returns the value if it fits a uint32, or reports it and returns None."""
    if isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < 2**32:
        return int(value)
    report(f"{what} cannot be {describe(value)}", "give a small integer that is not negative")
    return None
