"""Builds the expressions and constants of domain_spec.proto, in protobuf's JSON form."""

import math
from numbers import Integral, Real
from typing import Any, Final

from air._enums import PrimeType
from air._faults import Refusal, describe

Json = dict[str, Any]

_MAX_NESTING = 32  # Stops a list that holds itself.


def text(value: str) -> str:
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise Refusal("the string is not valid Unicode", "remove its lone surrogates") from None


def prime_type(value: PrimeType) -> str:
    return f"PRIME_TYPE_{value.name}"


def constant(value: object, depth: int = 0) -> Json:
    """Returns a Constant message, or raises Refusal."""
    if value is None:
        return {}
    if isinstance(value, bool):
        return {"bool_value": value}
    if isinstance(value, PrimeType):
        return {"type_value": prime_type(value)}
    if isinstance(value, str):
        return {"string_value": text(value)}
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise Refusal(f"{describe(value)} does not fit in 64 bits", "use a float")
        return {"int_value": str(int(value))}
    if isinstance(value, Real):
        number = float(value)
        spelled = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        return {"float_value": number if math.isfinite(number) else spelled[str(number)]}
    if isinstance(value, list | tuple):
        if depth == _MAX_NESTING:
            raise Refusal(f"lists nest more than {_MAX_NESTING} deep", "flatten them")
        return {"list_value": {"items": [constant(item, depth + 1) for item in value]}}
    raise Refusal(
        f"{describe(value)} cannot be a constant",
        "use None, bools, integers, floats, strings, PrimeTypes and lists of them",
    )


def node(kind: str, *operands: Json, name: str = "") -> Json:
    """An Expression, or the start of a Statement."""
    result: Json = {"kind": kind}
    if name:
        result["name"] = name
    if operands:
        result["operands"] = list(operands)
    return result


def literal(value: object) -> Json:
    return {"kind": "CONSTANT", "constant": constant(value)}


def variable(name: str) -> Json:
    return node("NAME", name=name)


def builtin(name: str, *operands: Json) -> Json:
    return node("BUILTIN", *operands, name=name)


def binary(left: Json, operator: str, right: Json) -> Json:
    return node("BINARY", left, right, name=operator)


def compare(operands: list[Json], comparisons: list[str]) -> Json:
    return node("COMPARE", *operands) | {"comparisons": comparisons}


# Stands for an expression that was refused. It is told from a real None by identity.
REFUSED: Final = literal(None)
