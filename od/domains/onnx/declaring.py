"""Declares an operator in all its versions at once, and the types that operators share."""

import inspect
import struct
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

from air import (
    REGISTER_OP,
    REGISTER_TY,
    ArrayTypeDescEntry,
    AttrType,
    OprProp,
    PrimeType,
    TypeTrait,
)

FLOATS = [PrimeType.FLOAT_16, PrimeType.BFLOAT_16, PrimeType.FLOAT_32, PrimeType.FLOAT_64]
SIGNED = [PrimeType.INT_S8, PrimeType.INT_S16, PrimeType.INT_S32, PrimeType.INT_S64]
UNSIGNED = [PrimeType.INT_U8, PrimeType.INT_U16, PrimeType.INT_U32, PrimeType.INT_U64]


def tensor_of(name: str, elements: list[PrimeType]) -> ArrayTypeDescEntry:
    return REGISTER_TY(name, TypeTrait.ARRAY).set_elem_type(elements)


TENSOR = REGISTER_TY("tensor", TypeTrait.ARRAY)
REAL = tensor_of("real", FLOATS)
INTEGER = tensor_of("integer", SIGNED + UNSIGNED)
NUMBER = tensor_of("number", FLOATS + SIGNED + UNSIGNED)
ORDERED = tensor_of("ordered", [*FLOATS, *SIGNED, *UNSIGNED, PrimeType.BOOL])
BOOL = tensor_of("boolean", [PrimeType.BOOL])
INDEX = tensor_of("index", [PrimeType.INT_S32, PrimeType.INT_S64])
INT64 = tensor_of("int64", [PrimeType.INT_S64])
INT64_LIST = tensor_of("int64_list", [PrimeType.INT_S64]).set_dim([None])

NEVER = 1 << 31


@dataclass(frozen=True)
class _Part:
    """It is in the versions from `since` on, and before `until`."""

    _: KW_ONLY
    since: int = 0
    until: int = NEVER

    def is_in(self, version: int) -> bool:
        return self.since <= version < self.until


@dataclass(frozen=True)
class Arg(_Part):
    name: str
    type: ArrayTypeDescEntry
    description: str
    _: KW_ONLY
    optional: bool = False
    variadic: bool = False


@dataclass(frozen=True)
class Attr(_Part):
    name: str
    default: object  # An AttrType if it has none.
    description: str
    _: KW_ONLY
    required: bool = False


@dataclass(frozen=True)
class _Operator:
    description: str
    rule: Callable[..., None]
    parts: Sequence[Arg | Attr]
    versions: list[int]
    results: int
    variadic_results: bool


_operators: dict[str, list[_Operator]] = {}


def operator(
    name: str,
    since: int | Sequence[int],
    description: str,
    rule: Callable[..., None],
    *parts: Arg | Attr,
    results: int = 1,
    variadic_results: bool = False,
) -> None:
    """Declares a version for each of `since`, and one wherever a part comes or goes.

    A rule with a parameter `version` gets that as a constant. Optional results are declared as
    variadic, and counted by the rule. Call this again for a version that has little in common.
    """
    versions = {since} if isinstance(since, int) else set(since)
    changes = {each for part in parts for each in (part.since, part.until)}
    versions |= {each for each in changes if min(versions) < each < NEVER}
    declared = _Operator(description, rule, parts, sorted(versions), results, variadic_results)
    _operators.setdefault(name, []).append(declared)


def register_operators(master_file: Path) -> None:
    """Follows the order of the master file, so that the modules can be arranged by subject."""
    lines = [line.split() for line in master_file.read_text().splitlines()]
    numbers = {words[1]: int(words[0]) for words in lines if words and words[0].isdigit()}
    for name in sorted(_operators, key=lambda name: (numbers.get(name, NEVER), name)):
        for declared in _operators[name]:
            for version in declared.versions:
                _register(name, version, declared)


def _register(name: str, version: int, declared: _Operator) -> None:
    rule = declared.rule
    if "version" in inspect.signature(rule).parameters:
        rule = partial(rule, version=version)
    parts = [part for part in declared.parts if part.is_in(version)]
    entry = (
        REGISTER_OP(name)
        .since_version(version)
        .description(declared.description)
        .set_arg_num(sum(isinstance(part, Arg) for part in parts))
        .set_res_num(declared.results, variadic=declared.variadic_results)
        .add_prop(OprProp.EXPR)
        .type_and_shape_inference(rule)
    )
    for part in parts:
        if isinstance(part, Arg):
            entry.add_arg(
                part.name,
                part.type,
                part.description,
                optional=part.optional,
                variadic=part.variadic,
            )
        else:
            default = _as_in_a_file(part.default)
            entry.add_attr(part.name, default, part.description, required=part.required)
            entry.add_prop(OprProp.SCF if default is AttrType.GRAPH else OprProp.ATTR)


def _as_in_a_file(default: object) -> object:
    """ONNX keeps a float attribute in 32 bits."""
    if isinstance(default, float):
        return struct.unpack("f", struct.pack("f", default))[0]
    return default
