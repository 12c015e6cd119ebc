"""The engine of this process, which starts on first use."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np

from einloom import _native
from einloom._arrays import Array, name_of, usable
from einloom._backend import (
    Contraction,
    Exchange,
    GradientRequest,
    Message,
    Operand,
    RemoteTensor,
)
from einloom._messages import make, message_type


def _lend(operand: Operand) -> object:
    if isinstance(operand, RemoteTensor):
        raise TypeError("this tensor is in a daemon; use its connection, or download() it")
    array = usable(operand)
    return (array.view(np.uint16),) if name_of(array.dtype) == "bfloat16" else array


def _threads_of_environment() -> int:
    # A list has one number for each level of nesting.
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0


@lru_cache
def _handle(position: int) -> Message:
    return make("Tensor", handle=str(position))


class _Exchange:
    def __init__(self, engine: object) -> None:
        self._engine = engine
        self._sent: list[object] = []
        self._results: Sequence[Array] = ()

    def send(self, operand: Operand) -> Message:
        self._sent.append(_lend(operand))
        return _handle(len(self._sent) - 1)

    def ask(self, method: str, request: Message, model: Any = None) -> Message:
        return self.ask_about(method, request, model)[0][0]

    def ask_about(self, method: str, request: Message, source: Any) -> tuple[list[Message], Any]:
        name = method.partition("/")[2]
        answers, self._results, model = _native.call(
            self._engine, name, request.SerializeToString(), tuple(self._sent), source
        )
        return [*map(message_type(f"{name}Response").FromString, answers)], model

    def receive(self, tensor: Message) -> Array:
        return self._results[int(tensor.handle)]


class InProcess:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._engine: object | None = None
        self._wanted = 0  # By set_num_threads.
        self._wanted_for: dict[int, int] = {}  # By the numbers that threadpoolctl may restore.
        self._is_worker = False
        os.register_at_fork(after_in_child=self.start_afresh)
        atexit.register(self._finish)

    def __reduce__(self) -> str:
        return "IN_PROCESS"

    def _most_threads(self) -> int:
        # Forked workers usually share out the cores among themselves.
        return min(self._wanted or _threads_of_environment() or int(self._is_worker), sys.maxsize)

    def _finish(self) -> None:
        # The compiler must not be at work while the process takes its libraries down.
        if self._engine is not None:
            _native.finish(self._engine)

    def engine(self) -> object:
        with self._lock:
            if self._engine is None:
                self._engine = _native.open(self._most_threads())
            return self._engine

    def threads(self) -> int:
        return _native.threads(self.engine())

    def set_threads(self, threads: int) -> None:
        with self._lock:
            self._wanted = threads
            if self._engine is not None:
                _native.limit_threads(self._engine, self._most_threads())

    def threads_within(self, cores: int) -> int:
        """Doesn't start the engine: libraries ask threadpoolctl in programs that never contract."""
        return self.threads() if self._engine else min(self._most_threads() or cores, cores)

    def limit_for_a_while(self, threads: int, cores: int) -> None:
        """threadpoolctl ends a limit by setting the number that it read before.

        That brings back the setting behind the number, since the default follows the cores and
        OMP_NUM_THREADS, and is 1 in a forked child.
        """
        if threads in self._wanted_for:
            self.set_threads(self._wanted_for.pop(threads))
        now = self.threads_within(cores)
        if threads != now:
            self._wanted_for[now] = self._wanted
            self.set_threads(max(threads, 1))

    def start_afresh(self) -> None:
        if self._engine is not None:
            _native.abandon(self._engine)
            self._is_worker = True
        self._lock, self._engine = threading.Lock(), None

    def exchange(self, keep: bool = False) -> AbstractContextManager[Exchange]:
        return nullcontext(_Exchange(self.engine()))

    def attempt(self, function: Callable[..., Any], *arguments: Any) -> Any | None:
        return function(self._engine or self.engine(), *arguments)

    def hold(self, operand: Operand) -> Operand:
        return operand if isinstance(operand, RemoteTensor) else usable(operand)

    def contract(self, call: Contraction) -> tuple[Any, int]:
        recipe, operands, dtype, out, alpha, beta, _, slices = call
        return _native.contract(
            self._engine or self.engine(),
            recipe.parsed,
            tuple(map(_lend, operands)),
            name_of(dtype) or str(dtype),
            None if slices is None else (slices.start, slices.stop),
            None if out is None else _lend(out),
            complex(alpha),
            complex(beta),
        )

    def differentiate(
        self, call: Contraction, request: GradientRequest
    ) -> tuple[Any, tuple[Any, ...]]:
        return _native.differentiate(
            self._engine or self.engine(),
            call.recipe.parsed,
            tuple(map(_lend, call.operands)),
            name_of(call.dtype) or str(call.dtype),
            None if call.slices is None else (call.slices.start, call.slices.stop),
            request.wrt,
            None if request.cotangent is None else _lend(request.cotangent),
            request.needs_value,
        )


IN_PROCESS = InProcess()


def get_num_threads() -> int:
    """Tells how many threads a call in this process may use.

    Returns:
        The number of threads, which is at least 1.
    """
    return IN_PROCESS.threads()


def set_num_threads(threads: int | None) -> None:
    """Limits the threads of later calls in this process.

    A model that is already loaded keeps the number that it was loaded with.

    Args:
        threads: The most threads for one call. `None` restores the default, which is
            `OMP_NUM_THREADS` if that is set, and otherwise the number of usable cores.

    Raises:
        ValueError: `threads` is less than 1.
    """
    if threads is not None and index(threads) < 1:
        raise ValueError(f"the number of threads is {threads}; give 1 or more, or None")
    IN_PROCESS.set_threads(index(threads or 0))


def release_memory() -> int:
    """Gives the system the freed memory that einloom has kept for reuse.

    Returns:
        The number of bytes that were given back.
    """
    return _native.release_memory()
