"""Operators that users describe."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from einloom._backend import Backend, Exchange, Message, any_remote, as_operand
from einloom._compiling import CompiledCode, Settings, compile_ahead, encode_argument
from einloom._messages import encode_attributes, make


def _translate(path: Path) -> str:
    """In a new process, since a description declares into globals and may import anything."""
    folders = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "PYTHONHASHSEED": "0",  # A loop over a set must still give the same opcodes.
        "PYTHONIOENCODING": "utf-8",
    }
    done = subprocess.run(
        [sys.executable, "-P", "-m", "air", path.absolute()],
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise ValueError(done.stderr.strip() or f"{path} ended with status {done.returncode}")
    sys.stderr.write(done.stderr)
    return done.stdout


def _read_description(path: Path) -> Message:
    from google.protobuf import json_format

    if path.suffix.lower() not in (".py", ".json"):
        raise ValueError(f"{path}: a description's name ends in .py or .json")
    saved = path.read_bytes()
    text = _translate(path) if path.suffix.lower() == ".py" else saved.decode("utf-8-sig")
    try:
        return json_format.Parse(text, make("DomainSpec"))
    except json_format.ParseError as error:
        raise ValueError(f"{path}: {error}") from None


class Domain:
    """One version of a registered domain, which `register_domain` and `domain` return.

    Each operator is also a method: `domain.RELU(x)` is `domain.call("RELU", x)`.

    Attributes:
        name: The domain's name.
        version: The number of this version.
        opcodes: The opcode of each operator, by name.
    """

    def __init__(self, backend: Backend, name: str, version: int) -> None:
        self._backend = backend
        request = make("GetDomainRequest", domain={"name": name, "version": version})
        with backend.exchange() as exchange:
            found = exchange.ask("DomainService/GetDomain", request)
        self.name: str = found.domain.name
        self.version: int = found.domain.version
        self.opcodes: dict[str, int] = dict(sorted(found.opcodes.items()))

    def call(self, operator: str, /, *arguments: Any, **attributes: Any) -> Any:
        """Runs an operator.

        Args:
            operator: The operator's name.
            *arguments: Its tensors, in order. `None` leaves out an optional one.
            **attributes: Its attributes, by name. Those that you leave out have their defaults.

        Returns:
            The result, or a tuple if the operator has several.

        Raises:
            LookupError: The domain has no such operator.
            ValueError: The operator refuses the arguments or the attributes, or its body fails.
        """
        with self._backend.exchange(keep=any_remote(arguments)) as exchange:
            use = self._use(operator, attributes, exchange)
            sent = [
                {} if it is None else {"tensor": exchange.send(as_operand(it))} for it in arguments
            ]
            response = exchange.ask(
                "DomainService/Call", make("CallRequest", op=use, arguments=sent)
            )
            results = tuple(map(exchange.receive, response.results))
        return results[0] if len(results) == 1 else results

    def compile(
        self,
        operator: str,
        /,
        *arguments: Any,
        dtype: Any = "float32",
        attributes: Mapping[str, Any] | None = None,
        **settings: Unpack[Settings],
    ) -> CompiledCode:
        """Compiles an operator into machine code that runs without einloom.

        Args:
            operator: The operator's name.
            *arguments: A description of each argument. A tuple of sizes and names, such as
                `("rows", 8)`, is a shape. A pair such as `("int64", ("n",))` also gives the type.
                An array is a constant, and `None` leaves out an optional argument.
            dtype: The type of the arguments that are given as a shape alone.
            attributes: The operator's attributes, by name.
            **settings: `name`, `cpu`, `shared`, `separate_weights` and `dims`, as for
                `compile_model`.

        Returns:
            The code and its C header.

        Raises:
            LookupError: The domain has no such operator.
            ValueError: The operator refuses the arguments, or can't be compiled ahead of time.
            TypeError: A keyword is unknown.
        """

        def subject(exchange: Exchange) -> dict[str, Any]:
            use = self._use(operator, attributes or {}, exchange)
            known = [encode_argument(it, dtype, exchange) for it in arguments]
            return {"op": {"op": use, "arguments": known}}

        return compile_ahead(self._backend, settings, subject)

    def _use(
        self, operator: str, attributes: Mapping[str, Any], exchange: Exchange
    ) -> dict[str, Any]:
        return {
            "domain": {"name": self.name, "version": self.version},
            "name": operator,
            "attributes": encode_attributes(attributes, exchange),
        }

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if operator not in vars(self).get("opcodes", ()):
            raise AttributeError(
                f"the domain has no operator {operator!r}", name=operator, obj=self
            )
        return partial(self.call, operator)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.opcodes]

    def __repr__(self) -> str:
        return f"Domain({self.name!r}, version={self.version})"


def register(backend: Backend, path: str | os.PathLike[str]) -> Domain:
    request = make("RegisterDomainRequest", spec=_read_description(Path(path)))
    with backend.exchange() as exchange:
        made = exchange.ask("DomainService/RegisterDomain", request).domain
    return Domain(backend, made.name, made.version)
