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
    """What `optimize_model` did with one Einsum node, or one node of a registered operator.

    Attributes:
        node: The node's name.
        equation: Its equation, or the name of the registered operator, such as `"nn.RELU"`.
        skipped: Why the node was left alone. It is empty if the node was rewritten.
        multiply_adds_before: The arithmetic of the node as it was.
        multiply_adds_after: The arithmetic of the nodes that replace it.
    """

    node: str
    equation: str
    skipped: str
    multiply_adds_before: float
    multiply_adds_after: float


@dataclass(frozen=True)
class WrittenModel:
    """An ONNX model that einloom has rewritten or converted.

    `bytes(model)` is its ONNX file, and every function that takes a model takes this too.

    Attributes:
        einsums: A report on each node that `optimize_model` looked at. It is empty for a model that
            `analyse_model` converted.
    """

    _written: object = field(repr=False)
    einsums: list[EinsumReport]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to a file.

        Args:
            path: The file to write. Any external data goes to the same path with `.data` added.

        Raises:
            LookupError: The file's folder doesn't exist.
        """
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
    """An input or an output of a model, as the model declares it.

    Attributes:
        name: The tensor's name in the graph.
        dtype: The type of its elements, or `None` if the model doesn't say.
        shape: For each axis a size, a name for the size, or `None` if the model gives neither. The
            whole shape is `None` if the number of axes is unknown.
    """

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
    """An ONNX model that is ready to run, which `load_model` makes.

    Any number of threads may share one. It can be pickled, unless it belongs to a connection. The
    pickle holds the graph and the weights, and the process that reads it must have the domains that
    the model uses.

    Attributes:
        inputs: The model's inputs.
        outputs: The model's outputs.
    """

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
        """Runs the model.

        Args:
            inputs: An array for each input, by name. You may leave out one that has a default.
            outputs: The names of the tensors to return, which may be any of the outermost graph.
                The default is the model's outputs.
            mode: `"compile"` fuses the nodes into machine code. `"compute"` interprets them one by
                one, and rounds the result of each to its type.

        Returns:
            The requested tensors, by name.

        Raises:
            ValueError: An input is missing or has a wrong type or shape, a name is unknown, or a
                node fails.
        """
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
