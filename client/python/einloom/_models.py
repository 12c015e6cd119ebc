"""ONNX models: running them, and rewriting their Einsum nodes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

from einloom import _native
from einloom._arrays import DType
from einloom._backend import Backend, Message, any_remote
from einloom._local import IN_PROCESS
from einloom._messages import decode_dtype, encode_arrays, encode_choice, make


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


@dataclass(frozen=True)
class EinsumReport:
    """What became of one Einsum node. `skipped` is empty, or why it was left alone.

    A node of a registered operator has that one's name, such as "nn.RELU", as its `equation`.
    """

    node: str
    equation: str
    skipped: str
    multiply_adds_before: float
    multiply_adds_after: float


@dataclass(frozen=True)
class WrittenModel:
    """A model that einloom has rewritten or converted. bytes() of it is an ONNX file."""

    _written: object = field(repr=False)
    einsums: list[EinsumReport]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Any external data goes to the same path with ".data" added."""
        _native.save(self._written, os.fsencode(path))

    def __bytes__(self) -> bytes:
        return _native.serialize(self._written)


ModelLike = str | os.PathLike[str] | bytes | WrittenModel | _ModelProto


def source_of(model: ModelLike) -> object:
    if isinstance(model, str | os.PathLike):
        Path(model).stat()  # For Python's usual exception.
        return _native.source_of_path(os.fsencode(model))
    if isinstance(model, bytes | WrittenModel):
        return _native.source_of_bytes(bytes(model))
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return _native.source_of_bytes(model.SerializeToString())


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. None stands for what the model doesn't say, and text names a size."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None


def _info(message: Message) -> TensorInfo:
    known = message.type
    sizes = (dim.size if dim.HasField("size") else dim.name or None for dim in known.shape.dims)
    return TensorInfo(
        message.name,
        decode_dtype(known.dtype) if known.dtype else None,
        tuple(sizes) if known.HasField("shape") else None,
    )


class Model:
    """A model that is ready to run. Any number of threads may share one."""

    def __init__(self, backend: Backend, model: ModelLike) -> None:
        self._load(backend, source_of(model))

    def __getstate__(self) -> tuple[bytes, bytes]:
        """Its files are written anew, since those that it came from may have changed or gone."""
        if self._backend is not IN_PROCESS:
            raise TypeError(
                "a connection's model can't be pickled; load it where it is needed, "
                "or pickle one from einloom.load_model"
            )
        file, data = _native.files_of_model(self._model)
        return file, b"".join(data)

    def __setstate__(self, files: tuple[bytes, bytes]) -> None:
        self._load(IN_PROCESS, _native.source_of_files(*files))

    def __copy__(self) -> Self:
        return self  # It never changes.

    def _load(self, backend: Backend, source: object) -> None:
        self._backend = backend
        with backend.exchange() as exchange:
            [loaded], self._model = exchange.ask_about(
                "ModelService/Load", make("LoadRequest"), source
            )
        self.inputs: list[TensorInfo] = [*map(_info, loaded.inputs)]
        self.outputs: list[TensorInfo] = [*map(_info, loaded.outputs)]

    def run(
        self, inputs: Mapping[str, Any], *, outputs: Sequence[str] = (), mode: str = "compile"
    ) -> dict[str, Any]:
        """Returns the model's outputs by name, or else the tensors that `outputs` names."""
        with self._backend.exchange(keep=any_remote([*inputs.values()])) as exchange:
            request = make(
                "RunRequest",
                inputs=encode_arrays(inputs, exchange),
                outputs=[outputs] if isinstance(outputs, str) else outputs,
                mode=encode_choice("CallMode", mode, "mode"),
            )
            response = exchange.ask("ModelService/Run", request, self._model)
            return {output.name: exchange.receive(output.tensor) for output in response.outputs}


def optimize(
    backend: Backend, model: ModelLike, stage: str, dims: Mapping[str, int] | None
) -> WrittenModel:
    options = {"stage": encode_choice("RewriteStage", stage, "stage"), "dims": dict(dims or {})}
    with backend.exchange() as exchange:
        answers, written = exchange.ask_about(
            "ModelService/Optimize", make("OptimizeRequest", options=options), source_of(model)
        )
    reports = [
        EinsumReport(
            it.node, it.equation, it.skipped, it.before.multiply_adds, it.after.multiply_adds
        )
        for it in (answer.node for answer in answers)
    ]
    return WrittenModel(written, reports)
