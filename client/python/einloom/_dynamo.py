"""Keeps torch.compile out of the package, whose arrays and types it can't stand in for.

An entry point starts with `if DYNAMO in modules and is_traced()`, and then calls itself through
`untraced`. A decorator would add a good part to the smallest call, in programs without PyTorch too.
"""

from collections.abc import Callable, Mapping, Sequence
from sys import modules
from typing import Any

DYNAMO = "torch._dynamo"


def is_traced() -> bool:
    return bool(modules["torch"].compiler.is_dynamo_compiling())


def _call(method: Any, arguments: Sequence[Any], variables: Mapping[str, Any]) -> Any:
    return method(*arguments, **{name: variables[name] for name in method.__kwdefaults__ or ()})


def untraced(
    method: Callable[..., Any], arguments: Sequence[Any], variables: Mapping[str, Any]
) -> Any:
    """Calls it between two graphs. Its keyword-only arguments are among the `variables`."""
    return modules["torch"].compiler.disable(_call)(method, arguments, variables)
