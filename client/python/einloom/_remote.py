"""The engine of a daemon. Small tensors travel inside a message, and large ones as streams."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from einloom import _native
from einloom._arrays import Array, usable
from einloom._backend import (
    PLUS_TIMES,
    Contraction,
    GradientRequest,
    Message,
    Operand,
    RemoteTensor,
)
from einloom._channel import Channel
from einloom._lease import Lease
from einloom._messages import decode_dtype, encode_choice, encode_dtype, make

_CHUNK_BYTES = 1 << 20  # Also the most that goes inline, which every daemon accepts.
_KEEP = (("einloom-keep", "1"),)  # For a handle that outlives its lease.
_SPARE = (("einloom-spare", "1"),)  # The same, but the daemon may evict it to make room.
_Headers = tuple[tuple[str, str], ...]
_STAND_IN = "upload "  # Starts no handle of a daemon's.
# The fields of responses in which there are tensors.
_RESULTS = ("tensor", "result", "gradients", "results", "outputs", "report", "mixed", "witness")


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _chunks(data: Any) -> Iterator[bytes]:
    view = memoryview(data)
    return (bytes(view[at : at + _CHUNK_BYTES]) for at in range(0, len(view), _CHUNK_BYTES))


def _pieces(files: Iterable[tuple[str, Any]]) -> Iterator[Message]:
    for name, data in files:
        yield make("LoadRequest", file={"name": name, "bytes": len(memoryview(data))})
        yield from (make("LoadRequest", data=chunk) for chunk in _chunks(data))


def _header(operand: Operand) -> dict[str, Any]:
    return {"dtype": encode_dtype(operand.dtype), "shape": operand.shape}


def _tensors_in(message: Message) -> Iterator[Message]:
    if message.DESCRIPTOR.name == "Tensor":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            items = [item for item in value.values() if hasattr(item, "DESCRIPTOR")]
        else:
            items = [value] if hasattr(value, "DESCRIPTOR") else value
        for item in items:
            yield from _tensors_in(item)


class _Handle:
    def __init__(self, remote: "Remote", name: str) -> None:
        self.name = name
        self._remote = remote
        remote.channel.hold(self, name)

    def download(self) -> Array:
        return _Exchange(self._remote, keep=False).download(self.name)

    def release(self) -> None:
        self._remote.channel.drop(self.name)
        self._remote.channel.release_dropped()


def _completed(request: Message, handles: Mapping[str, _Handle]) -> Message:
    """With handles in place of their stand-ins. The request itself may have to go again."""
    if not handles:
        return request
    completed = copy.deepcopy(request)
    names_model = completed.DESCRIPTOR.name == "RunRequest"
    for message in [*_tensors_in(completed), *([completed] if names_model else [])]:
        if message.handle in handles:
            message.handle = handles[message.handle].name
    return completed


class _Constant(np.ndarray[Any, Any]):
    """A plan's array, of which the daemon keeps a copy for as long as it has room."""

    spare: _Handle | None = None


class _Model:
    """A model's files, of which the same holds."""

    def __init__(self, source: object) -> None:
        self.files = _native.files_of(source)
        self.spare: _Handle | None = None


class _Exchange:
    def __init__(self, remote: "Remote", keep: bool) -> None:
        self._remote = remote
        self._keep = keep
        self._deadline = None if remote.timeout is None else time.monotonic() + remote.timeout
        self._inline_bytes = 0
        self._uploads: dict[str, Array] = {}  # By stand-in, so that a repeated one goes once.
        self._spares: dict[str, _Constant | _Model] = {}  # Likewise.
        self.lease = Lease(remote.channel, self._deadline)
        self.handles: dict[str, _Handle] = {}

    def send(self, operand: Operand) -> Message:
        if isinstance(operand, RemoteTensor):
            return make("Tensor", handle=operand._handle.name)
        if isinstance(operand, _Constant):
            return make("Tensor", handle=self._stand_in_for(operand))
        if self._inline_bytes + operand.nbytes <= _CHUNK_BYTES:
            self._inline_bytes += operand.nbytes
            return make("Tensor", **_header(operand), data=usable(operand).tobytes())
        # It goes when the request does, since both may have to go again.
        stand_in = f"{_STAND_IN}{id(operand)}"
        self._uploads[stand_in] = operand
        return make("Tensor", handle=stand_in)

    def upload(self, array: Array, headers: _Headers = ()) -> Message:
        data = _bytes_of(np.ascontiguousarray(usable(array)))
        requests = itertools.chain(
            [make("UploadRequest", header=_header(array))],
            (make("UploadRequest", data=chunk) for chunk in _chunks(data)),
        )
        [response] = self._call("TensorService/Upload", requests, headers)
        return response.tensor

    def download(self, handle: str) -> Array:
        parts = self._call("TensorService/Download", [make("DownloadRequest", handle=handle)])
        first = next(parts)
        array = np.empty(first.header.shape, decode_dtype(first.header.dtype))
        unfilled = _bytes_of(array).data
        for part in itertools.chain([first], parts):
            data = part.data
            unfilled[: len(data)] = data
            unfilled = unfilled[len(data) :]
        if len(unfilled):
            raise ConnectionError("the daemon sent only part of a tensor")
        return array

    def ask(self, method: str, request: Message, model: Any = None) -> Message:
        if model is not None:
            request.handle = self._stand_in_for(model)
        if self._keep:
            request.result_form = encode_choice("ResultForm", "handle", "result_form")
        [response] = self.lease.run(lambda: self._attempt(method, request))
        return response

    def ask_about(self, method: str, request: Message, source: object) -> tuple[list[Message], Any]:
        if method == "ModelService/Load":
            model = _Model(source)
            return [self.lease.run(lambda: self._load(model)[0])], model
        return self.lease.run(
            lambda: self._stream(method, _completed(request, self._upload_operands()), source)
        )

    def _stand_in_for(self, original: _Constant | _Model) -> str:
        stand_in = f"{_STAND_IN}{id(original)}"
        self._spares[stand_in] = original
        return stand_in

    def _attempt(self, method: str, request: Message) -> list[Message]:
        """The request with its transfers. What is sent now is safe until the lease ends."""
        earlier = {name: it.spare for name, it in self._spares.items() if it.spare is not None}
        handles = self._upload_operands()
        for name in self._spares:
            handles[name] = earlier[name] if name in earlier else self._send_spare(name)
        try:
            return list(self._call(method, [_completed(request, handles)]))
        except LookupError:
            if not earlier:
                raise
        handles |= {name: self._send_spare(name) for name in earlier}
        return list(self._call(method, [_completed(request, handles)]))

    def _upload_operands(self) -> dict[str, _Handle]:
        """Those that were too large to go inline, by stand-in."""
        if self._uploads:
            self.lease.hold()
        return {name: self.handles[self.upload(it).handle] for name, it in self._uploads.items()}

    def _send_spare(self, stand_in: str) -> _Handle:
        original = self._spares[stand_in]
        if isinstance(original, _Model):
            return self._load(original)[1]
        self.lease.hold()
        original.spare = handle = self.handles.pop(self.upload(original, _SPARE).handle)
        return handle

    def _load(self, model: _Model) -> tuple[Message, _Handle]:
        self.lease.hold()
        [loaded] = self._call("ModelService/Load", _pieces(model.files), _SPARE)
        model.spare = handle = _Handle(self._remote, loaded.handle)
        return loaded, handle

    def _stream(self, method: str, request: Message, source: object) -> tuple[list[Message], Any]:
        pieces = _pieces(() if source is None else _native.files_of(source))
        requests = itertools.chain([request], (type(request)(piece=piece) for piece in pieces))
        answers, written = [], []
        for answer in self._call(method, requests):
            if answer.WhichOneof("part") == "piece":
                written.append(answer.piece.SerializeToString())
            else:
                answers.append(answer)
        return answers, _native.assemble(tuple(written)) if written else None

    def receive(self, tensor: Message) -> Any:
        shape, dtype = tuple(tensor.shape), decode_dtype(tensor.dtype)
        if not tensor.handle:
            return np.frombuffer(tensor.data, dtype).reshape(shape).copy()
        if self._keep:
            return RemoteTensor(self.handles.pop(tensor.handle), shape, dtype)
        self.lease.hold()
        return self.download(tensor.handle)

    def _call(
        self, method: str, requests: Iterable[Message], headers: _Headers = ()
    ) -> Iterator[Message]:
        headers += self.lease.headers
        for response in self._remote.channel.call(method, requests, self._deadline, headers):
            self._hold_tensors(response)
            yield response

    def _hold_tensors(self, message: Message) -> None:
        """All are held before any is read, so that a failure releases them all."""
        if message.DESCRIPTOR.name == "Tensor":
            if message.handle:
                self.handles[message.handle] = _Handle(self._remote, message.handle)
            return
        for name in _RESULTS:
            if field := message.DESCRIPTOR.fields_by_name.get(name):
                value = getattr(message, field.name)
                for item in [value] if hasattr(value, "DESCRIPTOR") else value:
                    self._hold_tensors(item)


def _encode(call: Contraction, exchange: _Exchange) -> Message:
    recipe, operands, dtype, out, alpha, beta, _, slices = call
    request = make("ContractRequest", dtype=encode_dtype(dtype))
    if isinstance(recipe.request, str):
        request.expr = recipe.request
    else:
        request.MergeFromString(recipe.request)
    if slices is not None:
        request.slices.begin, request.slices.end = slices.start, slices.stop
    for field, factor in ((request.alpha, complex(alpha)), (request.beta, complex(beta))):
        field.real, field.imag = factor.real, factor.imag
    for operand in operands:
        request.operands.add(tensor=exchange.send(operand))
    if out is not None:
        request.out.CopyFrom(exchange.send(out) if beta else make("Tensor", **_header(out)))
    return request


def _ask_to_contract(exchange: _Exchange, call: Contraction, request: Message) -> Message:
    """An older daemon ignores the fields that it doesn't know, and so answers another question."""
    response = exchange.ask("EinsumService/Contract", request)
    if call.recipe.options.semiring != PLUS_TIMES and response.semiring != request.semiring:
        raise ValueError("the daemon is too old to have semirings; upgrade it")
    if len(response.gradients) != len(request.gradients.wrt):
        raise ValueError("the daemon is too old to have gradients; upgrade it")
    return response


class Remote:
    def __init__(self, channel: Channel, timeout: float | None) -> None:
        if timeout is not None and not 0 < timeout <= 1e8:
            raise ValueError(f"the timeout is {timeout}; give seconds above 0, or None")
        self.channel = channel
        self.timeout = timeout

    def with_timeout(self, timeout: float | None) -> "Remote":
        return Remote(self.channel, timeout)

    @contextmanager
    def exchange(self, keep: bool = False) -> Iterator[_Exchange]:
        self.channel.release_dropped()
        exchange = _Exchange(self, keep)
        try:
            yield exchange
        finally:
            for handle in exchange.handles:
                self.channel.drop(handle)
            try:
                self.channel.release_dropped()
            finally:
                exchange.lease.end()

    def upload(self, array: Array) -> RemoteTensor:
        with self.exchange(keep=True) as exchange:
            uploaded = exchange.lease.run(lambda: exchange.upload(array, _KEEP))
            tensor: RemoteTensor = exchange.receive(uploaded)
            return tensor

    def attempt(self, function: Callable[..., Any], *arguments: Any) -> None:
        return None

    def hold(self, operand: Operand) -> Operand:
        return operand if isinstance(operand, RemoteTensor) else operand.view(_Constant)

    def contract(self, call: Contraction) -> tuple[Any, int]:
        out = call.out
        with self.exchange(call.keep if out is None else isinstance(out, RemoteTensor)) as exchange:
            request = _encode(call, exchange)
            response = _ask_to_contract(exchange, call, request)
            result = exchange.receive(response.result)
        if out is None:
            return result, response.exponent
        if isinstance(out, RemoteTensor):
            out._handle, before = result._handle, out._handle
            before.release()
        else:
            np.copyto(out, result)
        return None, response.exponent

    def differentiate(
        self, call: Contraction, request: GradientRequest
    ) -> tuple[Any, tuple[Any, ...]]:
        with self.exchange(call.keep) as exchange:
            message = _encode(call, exchange)
            if request.wrt:  # A message with no positions would ask for all.
                message.gradients.wrt.extend(request.wrt)
                message.gradients.skip_value = not request.needs_value
                if request.cotangent is not None:
                    message.gradients.cotangent.CopyFrom(exchange.send(request.cotangent))
            response = _ask_to_contract(exchange, call, message)
            value = exchange.receive(response.result) if request.needs_value else None
            return value, tuple(map(exchange.receive, response.gradients))
