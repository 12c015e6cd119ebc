"""Code that is compiled ahead of time, and runs without einloom."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import Any, TypedDict

from einloom import _native
from einloom._backend import Backend, Exchange, as_operand
from einloom._messages import encode_choice, encode_dtype, make


class Settings(TypedDict, total=False):
    name: str  # The C names start with it.
    cpu: str
    shared: bool  # A shared library, in place of an object file.
    separate_weights: bool
    dims: Mapping[str, int]  # Named sizes to fix.


@dataclass(frozen=True)
class CompiledCode:
    """An object file or a shared library that runs without einloom, with its C header.

    `compile_model`, `Plan.compile` and `Domain.compile` return it.

    Attributes:
        name: The prefix of the C names, after it was made a valid identifier.
        cpu: The CPU that the code is for.
        shared: Whether `code` is a shared library rather than an object file.
        header: The text of the C header.
        code: The bytes of the object file or the library.
        weights: The bytes of the weights' file with `separate_weights`, and otherwise `None`.
    """

    name: str
    cpu: str
    shared: bool
    header: str = field(repr=False)
    code: bytes = field(repr=False)
    weights: bytes | None = field(repr=False)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes `NAME.h`, `NAME.o` or `libNAME.so`, and `NAME.weights` if those are separate.

        Args:
            folder: The folder to write into.

        Returns:
            The path of the object file or the library.

        Raises:
            LookupError: The folder doesn't exist.
        """
        path = Path(folder, f"lib{self.name}.so" if self.shared else f"{self.name}.o")
        files = {
            path.with_name(f"{self.name}.h"): self.header.encode(),
            path.with_name(f"{self.name}.weights"): self.weights,
            path: self.code,
        }
        for file, data in files.items():
            if data is not None:
                _native.write_file(os.fsencode(file), data)
        return path


def encode_argument(given: Any, dtype: Any, exchange: Exchange) -> dict[str, Any]:
    """A tuple is a shape, or (dtype, shape). None is left out, and all else is a constant."""
    if given is None:
        return {}
    if not isinstance(given, tuple):
        return {"value": exchange.send(as_operand(given))}
    if len(given) == 2 and isinstance(given[1], tuple):
        dtype, given = given
    dims = [{"name": it} if isinstance(it, str) else {"size": index(it)} for it in given]
    return {"type": {"dtype": encode_dtype(dtype), "shape": {"dims": dims}}}


def compile_ahead(
    backend: Backend,
    settings: Settings,
    subject: Callable[[Exchange], dict[str, Any]],
    source: object = None,
) -> CompiledCode:
    for key in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"there is no setting {key!r}; give {', '.join(Settings.__annotations__)}")
    shared = settings.get("shared", False)
    separate = settings.get("separate_weights", False)
    with backend.exchange() as exchange:
        options = {
            **subject(exchange),
            "name": settings.get("name"),
            "cpu": settings.get("cpu"),
            "format": encode_choice("CodeFormat", "shared_library" if shared else "object", ""),
            "separate_weights": separate,
            "dims": dict(settings.get("dims", {})),
        }
        request = make("CompileRequest", options=options)
        parts, _ = exchange.ask_about("CompileService/Compile", request, source)
    result = parts[0].result
    code = b"".join(part.code for part in parts)
    weights = b"".join(part.weights for part in parts) if separate else None
    return CompiledCode(result.name, result.cpu, shared, result.header, code, weights)
