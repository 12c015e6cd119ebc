"""gRPC calls to a daemon, and the handles that it holds for us."""

import contextlib
import os
import time
import weakref
from collections import deque
from collections.abc import Generator, Iterable
from typing import Any

import grpc

from einloom._backend import Message
from einloom._messages import make, message_type


class AbortedError(Exception):
    """The daemon has dropped a lease's work, which is to wait its turn and start over."""


_RELEASE_SECONDS = 2
_EXCEPTIONS: dict[grpc.StatusCode, type[Exception]] = {
    grpc.StatusCode.INVALID_ARGUMENT: ValueError,
    grpc.StatusCode.NOT_FOUND: LookupError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: MemoryError,
    grpc.StatusCode.DEADLINE_EXCEEDED: TimeoutError,
    grpc.StatusCode.UNAUTHENTICATED: PermissionError,
    grpc.StatusCode.PERMISSION_DENIED: PermissionError,
    grpc.StatusCode.ABORTED: AbortedError,
    grpc.StatusCode.UNAVAILABLE: ConnectionError,
    grpc.StatusCode.CANCELLED: ConnectionError,  # By a daemon that is shutting down.
}
# client/cpp/connection.cc has the same, with the reasons.
_OPTIONS = {
    "grpc.min_reconnect_backoff_ms": 5000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 100,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.max_receive_message_length": -1,
}


class Channel:
    def __init__(
        self, target: str, is_local: bool, tls: bool, authorities: bytes | None, token: str
    ) -> None:
        options: list[tuple[str, int | str]] = [*_OPTIONS.items()]
        options.append(("grpc.enable_http_proxy", int(not is_local)))
        if target.startswith("unix:"):
            options.append(("grpc.default_authority", "localhost"))
        self._channel = (
            grpc.secure_channel(target, grpc.ssl_channel_credentials(authorities), options)
            if tls
            else grpc.insecure_channel(target, options)
        )
        self._target = target
        self._process = os.getpid()
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._held: dict[str, weakref.finalize[Any, Any]] = {}
        self._dropped: deque[str] = deque()

    def call(
        self,
        method: str,
        requests: Iterable[Message],
        deadline: float | None,
        headers: tuple[tuple[str, str], ...] = (),
    ) -> Generator[Message, None, None]:
        """On the wire every call is two streams, so one form serves all."""
        if os.getpid() != self._process:
            raise RuntimeError("a connection can't be used after a fork; connect again")
        response = message_type(method.partition("/")[2] + "Response")
        timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
        options: dict[str, Any] = {"timeout": timeout, "metadata": self._metadata + headers}
        path = f"/einloom.v1.{method}"
        answers: Any
        # A stream of requests takes a thread, which a single one is spared.
        if isinstance(requests, list) and len(requests) == 1:
            answers = self._channel.unary_stream(path)(requests[0].SerializeToString(), **options)
        else:
            encoded = (request.SerializeToString() for request in requests)
            answers = self._channel.stream_stream(path)(encoded, **options)
        try:
            yield from map(response.FromString, answers)
        except grpc.RpcError as error:
            kind, message = _EXCEPTIONS.get(error.code(), RuntimeError), error.details()
            if kind is ConnectionError:
                message = f"einloomd at {self._target} is not available: {message}"
            raise kind(message) from None
        finally:
            answers.cancel()  # After Ctrl-C, the daemon would otherwise work on.

    def hold(self, owner: object, handle: str) -> None:
        """The collector may run inside gRPC, so it only notes a handle for the next call."""
        self._held[handle] = weakref.finalize(owner, self._dropped.append, handle)

    def drop(self, handle: str) -> None:
        if finalizer := self._held.get(handle):
            finalizer()

    def release_dropped(self) -> None:
        handles = []
        with contextlib.suppress(IndexError):
            while True:
                handles.append(self._dropped.popleft())
                self._held.pop(handles[-1], None)
        if not handles:
            return
        # Either service releases both kinds. If this fails, the handles expire by themselves.
        request = make("ReleaseRequest", handles=handles)
        with contextlib.suppress(RuntimeError, *_EXCEPTIONS.values()):
            list(self.call("TensorService/Release", [request], time.monotonic() + _RELEASE_SECONDS))

    def close(self) -> None:
        for handle in list(self._held):
            self.drop(handle)
        self.release_dropped()
        self._channel.close()
