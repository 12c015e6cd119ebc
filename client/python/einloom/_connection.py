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
    """A connection to a daemon, which `connect` makes.

    It has the package's functions as methods, with the same arguments: `einsum`, `value_and_grad`,
    `einsum_path`, `tensordot`, `transpose`, `plan`, `path_optimizer`, `load_model`,
    `optimize_model`, `analyse_model`, `compile_model`, `register_domain`, `domain` and `abstract`.
    Their results are arrays, but stay in the daemon if an operand is a `RemoteTensor`.

    The end of a `with` block closes it. A forked child can't use it, and must connect again.
    """

    def __init__(self, remote: "Remote") -> None:
        super().__init__(remote)
        self._remote = remote

    def upload(self, array: Any) -> RemoteTensor:
        """Copies an array to the daemon, so that many calls can use it with no transfer.

        Args:
            array: A NumPy array, or anything else that `einsum` takes as an operand.

        Returns:
            The daemon's copy.

        Raises:
            TypeError: einloom doesn't have the array's element type.
        """
        return self._remote.upload(as_array(array))

    def with_timeout(self, seconds: float | None) -> "Connection":
        """Gives the same connection with another deadline for each call.

        Args:
            seconds: The time for each call, with its transfers. `None` means the daemon's default.

        Returns:
            A connection that shares this one's channel and tensors. Closing either closes both.
        """
        return Connection(self._remote.with_timeout(seconds))

    def close(self) -> None:
        """Releases the tensors and models that the daemon holds for it, and disconnects."""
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
    """Opens a connection to a daemon. Nothing is sent until the first call.

    Args:
        address: Where the daemon listens, as `HOST:PORT` or `unix:PATH`.
        tls: Whether to use TLS, trusting gRPC's usual certificate authorities.
        tls_ca: A PEM file of the authorities to trust instead. It turns TLS on.
        token: The bearer token. The default is the value of `EINLOOM_TOKEN`.
        token_file: A file that holds the token, in place of `token`.
        insecure: Whether the token may travel to another machine without TLS.
        timeout: The seconds for each call, with its transfers. `None` means the daemon's default.

    Returns:
        The connection.

    Raises:
        ValueError: The address is malformed, `tls_ca` holds no certificate, or the token would
            travel to another machine in the clear.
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
