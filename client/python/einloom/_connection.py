"""The package's functions, run by a daemon."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from einloom import _native
from einloom._arrays import as_array
from einloom._backend import RemoteTensor
from einloom._session import Session

if TYPE_CHECKING:
    from einloom._remote import Remote


class Connection(Session):
    """Its results are arrays, but stay in the daemon if an operand is there."""

    def __init__(self, remote: "Remote") -> None:
        super().__init__(remote)
        self._remote = remote

    def upload(self, array: Any) -> RemoteTensor:
        return self._remote.upload(as_array(array))

    def with_timeout(self, seconds: float | None) -> "Connection":
        """The same connection, with another deadline for each call."""
        return Connection(self._remote.with_timeout(seconds))

    def close(self) -> None:
        """Releases the tensors and models that the daemon holds for it."""
        self._remote.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    address: str = "127.0.0.1:7461",
    *,
    tls: bool = False,
    tls_ca: str | os.PathLike[str] | None = None,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    insecure: bool = False,
    timeout: float | None = None,
) -> Connection:
    """Takes HOST:PORT or unix:PATH, and connects at the first call.

    The token is by default that of EINLOOM_TOKEN. `insecure` lets it travel without TLS to another
    machine. `timeout` is for each call, in seconds, in place of the daemon's default.
    """
    from einloom._channel import Channel
    from einloom._remote import Remote

    target, is_local = _native.read_address(address)
    secret = _native.read_token(token, None if token_file is None else os.fsencode(token_file))
    authorities = None if tls_ca is None else Path(tls_ca).read_bytes()
    if authorities is not None and b"-----BEGIN CERTIFICATE-----" not in authorities:
        raise ValueError(f"{tls_ca} holds no certificate in PEM")
    tls = tls or authorities is not None
    if secret and not (tls or is_local or insecure):
        raise ValueError(
            f"won't send a token to {address!r} in the clear; "
            "give tls=True or tls_ca, or insecure=True if you trust the network"
        )
    return Connection(Remote(Channel(target, is_local, tls, authorities, secret), timeout))
