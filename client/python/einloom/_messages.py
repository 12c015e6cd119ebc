"""The service's messages. They have a pool of their own, so they clash with nobody's stubs."""

from collections.abc import Mapping
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from einloom._arrays import DType, as_dtype, dtype_named, name_of
from einloom._backend import Exchange, Message, as_operand


@cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool: Any = descriptor_pool.DescriptorPool()
    described = Path(__file__).with_name("_descriptors.pb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        pool.Add(file)
    return pool


@cache
def message_type(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"einloom.v1.{name}"))


def make(name: str, /, **fields: Any) -> Message:
    return message_type(name)(**fields)


@cache
def _choices(enum: str) -> dict[str, int]:
    zero, *values = _pool().FindEnumTypeByName(f"einloom.v1.{enum}").values
    prefix = zero.name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in values}


def encode_choice(enum: str, word: str, argument: str) -> int:
    if word not in _choices(enum):
        raise ValueError(f"{argument} is {word!r}; choose from {', '.join(_choices(enum))}")
    return _choices(enum)[word]


def decode_choice(enum: str, number: int) -> str:
    """A value that a later daemon has added is "unknown"."""
    return next((word for word, known in _choices(enum).items() if known == number), "unknown")


def encode_dtype(dtype: Any) -> int:
    name = name_of(as_dtype(dtype).newbyteorder("="))
    if name is None:
        raise TypeError(f"einloom has no type {dtype}")
    return _choices("DType")[name]


def decode_dtype(number: int) -> DType:
    return dtype_named(decode_choice("DType", number))


def encode_arrays(arrays: Mapping[str, Any], exchange: Exchange) -> list[dict[str, Any]]:
    return [{"name": name, "tensor": exchange.send(as_operand(it))} for name, it in arrays.items()]


def _encode_attribute(value: Any, exchange: Exchange) -> dict[str, Any]:
    if isinstance(value, Integral | np.bool_):
        return {"int_value": int(value)}
    if isinstance(value, Real):
        return {"float_value": float(value)}
    if isinstance(value, str):
        return {"string_value": value}
    if isinstance(value, np.dtype | type):
        return {"string_value": np.dtype(value).name}
    if isinstance(value, list | tuple | range):
        if all(isinstance(item, Integral) for item in value):
            return {"ints": {"values": map(int, value)}}
        if all(isinstance(item, Real) for item in value):
            return {"floats": {"values": map(float, value)}}
        if all(isinstance(item, str) for item in value):
            return {"strings": {"values": value}}
    return {"tensor": exchange.send(as_operand(value))}


def encode_attributes(attributes: Mapping[str, Any], exchange: Exchange) -> dict[str, Message]:
    return {
        name: make("AttributeValue", **_encode_attribute(value, exchange))
        for name, value in attributes.items()
    }
