"""What the package needs of the engine, be that in this process or in a daemon."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from einloom import _native
from einloom._arrays import Array, DType, as_array

Message = Any  # Their classes are made at run time.


class Handle(Protocol):
    name: str

    def download(self) -> Array: ...
    def release(self) -> None: ...


class RemoteTensor:
    """A tensor that a daemon holds, which `Connection.upload` makes.

    Its connection takes it as an operand or as `out`, and `numpy.asarray` downloads it. The daemon
    frees it when you release it, close the connection, or leave it unused until it expires. Once
    Python has collected it, the connection's next call frees it too.

    Attributes:
        shape: The size of each axis.
        dtype: The type of the elements.
    """

    __array_ufunc__ = None

    def __init__(self, handle: Handle, shape: tuple[int, ...], dtype: DType) -> None:
        self._handle = handle
        self.shape = shape
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def download(self) -> Array:
        """Copies the tensor from the daemon, which keeps it.

        Returns:
            A new array.

        Raises:
            LookupError: The tensor was released, or has expired.
        """
        return self._handle.download()

    def release(self) -> None:
        """Frees the tensor in the daemon now. A second call does nothing."""
        self._handle.release()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor in a daemon can't be read without a copy")
        return self.download().astype(dtype or self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"RemoteTensor(shape={self.shape}, dtype={self.dtype})"


Operand = Array | RemoteTensor


def as_operand(value: Any) -> Operand:
    return value if isinstance(value, RemoteTensor) else as_array(value)


def any_remote(operands: Sequence[object]) -> bool:
    return RemoteTensor in map(type, operands)


PLUS_TIMES = "plus-times"


class Options(NamedTuple):
    """What changes the meaning of a contraction. Every layer and cache key takes it whole.

    Each is sent as the field of a ContractRequest that has its name.
    """

    separate_exponent: bool = False
    semiring: str = PLUS_TIMES


PLAIN = Options()
_OF_SEMIRING = {it: Options(semiring=it) for it in (PLUS_TIMES, "max-plus", "min-plus", "log")}


def options_for(semiring: str, separate_exponent: bool = False) -> Options:
    options = _OF_SEMIRING.get(semiring) if isinstance(semiring, str) else None
    if options is None:
        raise ValueError(f"semiring is {semiring!r}; choose from {', '.join(_OF_SEMIRING)}")
    if separate_exponent and options != PLAIN:
        raise ValueError(f"separate_exponent can't be used with the semiring {semiring}")
    return Options(separate_exponent=True) if separate_exponent else options


class Recipe:
    """The bytes of a ContractRequest with no tensors, or the expression if that is all it has."""

    def __init__(self, request: bytes | str, options: Options = PLAIN) -> None:
        self.request = request
        self.options = options  # Those that the request holds.
        self.parsed = request if isinstance(request, str) else _native.recipe(request)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.request, self.options)


COPY = Recipe("...->...")


class Contraction(NamedTuple):
    """A recipe, and what may change from one call of it to the next."""

    recipe: Recipe
    operands: Sequence[Operand]
    dtype: DType
    out: Operand | None = None
    alpha: complex = 1
    beta: complex = 0
    keep: bool = False  # Whether a new result stays in the daemon.
    slices: range | None = None


class GradientRequest(NamedTuple):
    wrt: tuple[int, ...]  # Distinct positions among a Contraction's operands.
    cotangent: Operand | None = None
    needs_value: bool = True


class Exchange(Protocol):
    """One call, and the tensors that go with it."""

    def send(self, operand: Operand) -> Message: ...

    def ask(self, method: str, request: Message, model: Any = None) -> Message: ...

    def ask_about(self, method: str, request: Message, source: object) -> tuple[list[Message], Any]:
        """Returns the answers, and the model that was loaded or written, if any."""

    def receive(self, tensor: Message) -> Any: ...


class Backend(Protocol):
    def exchange(self, keep: bool = False) -> AbstractContextManager[Exchange]:
        """With `keep`, a daemon's results stay there."""

    def attempt(self, function: Callable[..., Any], *arguments: Any) -> Any | None:
        """Calls one of _native's try_ functions, if the engine is here. None if it can't serve."""

    def hold(self, operand: Operand) -> Operand:
        """The same tensor, in a form that many calls can read with no transfer or copy."""

    def contract(self, call: Contraction) -> tuple[Any, int]:
        """Writes to `out`, which must be of that type, or else returns a new tensor.

        With that comes the exponent, which is 0 unless it is kept separate.
        """

    def differentiate(
        self, call: Contraction, request: GradientRequest
    ) -> tuple[Any, tuple[Any, ...]]:
        """The value, or None if it isn't needed, and the gradients. The call scales nothing."""
