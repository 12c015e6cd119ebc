"""A child process that keeps a library's crashes, hangs and threads away from the others."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

T = TypeVar("T")


def _serve(pipe: Connection) -> None:
    while True:
        generate, args = pipe.recv()
        try:
            for item in generate(*args):
                pipe.send(("item", item))
        except Exception as error:
            pipe.send(("error", repr(error)))
        else:
            pipe.send(("end", None))


class WorkerError(Exception):
    pass


class Worker:
    """Starts on demand, and is suspended between calls, since idle thread pools spin."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience_seconds = patience_seconds
        self._child: tuple[BaseProcess, Connection] | None = None

    def stream(self, generate: Callable[..., Iterator[T]], *args: object) -> Iterator[T]:
        """Yield what `generate(*args)` yields in the child; each item must come in time."""
        process, pipe = self._child or self._start()
        assert process.pid is not None
        try:
            os.kill(process.pid, signal.SIGCONT)
            pipe.send((generate, args))
            while pipe.poll(self._patience_seconds):
                kind, value = pipe.recv()
                if kind == "item":
                    yield value
                    continue
                os.kill(process.pid, signal.SIGSTOP)
                if kind == "error":
                    raise WorkerError(value)
                return
            fault = "ran out of time"
        except (EOFError, OSError):
            fault = "crashed"
        self.close()
        raise WorkerError(fault)

    def close(self) -> None:
        if self._child:
            process, pipe = self._child
            process.kill()
            process.join()
            pipe.close()
            self._child = None

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        near, far = context.Pipe()
        process = context.Process(target=_serve, args=(far,))
        process.start()
        far.close()
        self._child = process, near
        return self._child
