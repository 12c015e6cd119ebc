"""Registers einloom with cotengra, opt_einsum and threadpoolctl, none of which has entry points.

A version that is too old to have the registry is left alone.
"""

from contextlib import suppress
from typing import Any

from einloom import _native
from einloom._imports import when_imported
from einloom._local import IN_PROCESS
from einloom._session import Session

_NAME = "einloom"


def find_path(*network: Any, **options: Any) -> list[tuple[int, ...]]:
    """The preset. Making the optimizer imports opt_einsum, so that waits for a call."""
    return Session(IN_PROCESS).path_optimizer()(*network, **options)


def _add_to_cotengra(cotengra: Any) -> None:
    if hasattr(cotengra, "register_preset"):
        cotengra.register_preset(_NAME, find_path)


def _add_to_opt_einsum(opt_einsum: Any) -> None:
    with suppress(AttributeError, KeyError):  # KeyError says that cotengra has passed it on.
        opt_einsum.paths.register_path_fn(_NAME, find_path)


def _add_to_threadpoolctl(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = _NAME
        filename_prefixes = ("_native.",)
        check_symbols = ("einloom_cores_of_caller",)  # Other packages have a _native too.

        def get_num_threads(self) -> int:
            return IN_PROCESS.threads_within(self.dynlib.einloom_cores_of_caller())

        def set_num_threads(self, num_threads: int) -> None:
            IN_PROCESS.limit_for_a_while(num_threads, self.dynlib.einloom_cores_of_caller())

        def get_version(self) -> str:
            return _native.version()

    threadpoolctl.register(Controller)


def register() -> None:
    when_imported("cotengra", _add_to_cotengra)
    when_imported("opt_einsum", _add_to_opt_einsum)
    when_imported("threadpoolctl", _add_to_threadpoolctl)
