"""What users pass for a tensor, as a NumPy array that shares its memory."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

_HOST_DEVICES = (1, 3, 11)  # In DLPack's numbering: the CPU, and memory pinned for CUDA or ROCm.
_ELSEWHERE = "einloom runs on the CPU, but this tensor is on another device"
_OF_NDARRAY = np.ndarray.__array_function__
_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLqQefdFD"}


def name_of(dtype: DType) -> str | None:
    """The engine's name for a type, if it has that type."""
    name = _NAMES.get(dtype)
    return "bfloat16" if name is None and dtype.type.__name__ == "bfloat16" else name


def dtype_named(name: str) -> DType:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def working_type(dtype: DType) -> DType:
    """The type of intermediates: a float of 16 bits is rounded only at the end."""
    return np.dtype(np.float32) if name_of(dtype) in ("float16", "bfloat16") else dtype


def as_dtype(dtype: Any) -> DType:
    return dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)


def overrides_numpy(value: Any) -> bool:
    """Whether NumPy would hand it a call, as it does arrays with units and lazy ones."""
    if type(value) is np.ndarray:
        return False
    return getattr(type(value), "__array_function__", _OF_NDARRAY) is not _OF_NDARRAY


def _from_torch(torch: Any, tensor: Any) -> Array:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "this tensor requires gradients, which a NumPy array can't carry; "
            "use einloom.torch.einsum, pass tensor.detach(), or call under torch.no_grad()"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(
            "this tensor has a tangent, and a NumPy array can't carry gradients; "
            "use einloom.torch.einsum, or pass tensor.detach()"
        )
    if tensor.device.type != "cpu":
        raise TypeError(_ELSEWHERE)
    # Not by DLPack: PyTorch could then free the memory under a view, by resizing the tensor.
    tensor = tensor.detach().resolve_conj().resolve_neg()
    is_bfloat16 = tensor.dtype == torch.bfloat16
    array: Array = (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy()
    return array.view(dtype_named("bfloat16")) if is_bfloat16 else array


def _from_jax(jax: Any, array: Any) -> Array:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            "this call needs values; under jax.jit, grad or vmap, use einloom.jax.einsum"
        )
    if any(device.platform != "cpu" for device in array.devices()):
        raise TypeError(_ELSEWHERE)
    return np.asarray(array)  # It gathers shards, which DLPack can't describe.


def as_array(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    jax = sys.modules.get("jax")
    if jax and isinstance(value, jax.Array | jax.core.Tracer):
        return _from_jax(jax, value)
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise TypeError(_ELSEWHERE)
    # NumPy's side of DLPack lacks this type.
    is_bfloat16 = str(getattr(value, "dtype", "")).endswith("bfloat16")
    return np.asarray(value) if is_bfloat16 else np.from_dlpack(value)


def as_out(value: Any) -> Array:
    if not isinstance(value, np.ndarray) and not hasattr(value, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(value).__name__}")
    if hasattr(value, "is_conj") and (value.is_conj() or value.is_neg()):
        raise ValueError("out can't be a conjugated or negated view")
    array = as_array(value)
    if not array.flags.writeable:
        raise ValueError("out is read-only")
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and not value.is_inference():
        # A backward pass that saved this tensor then fails, where it would use the wrong values.
        torch.autograd.graph.increment_version(value)
    return array


def is_usable(array: Array) -> bool:
    """Whether the engine can read it where it lies."""
    if name_of(array.dtype) is None or not array.flags.aligned:
        return False
    # A complex number need only be aligned as its parts are.
    return array.dtype.kind != "c" or not any(stride % array.itemsize for stride in array.strides)


def own_copy(array: Array) -> Array:
    """In the same order in memory, and with no room taken by axes that are broadcast."""
    if 0 not in array.strides:
        return array.copy("K")
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy("K"), array.shape)


def usable(array: Array) -> Array:
    if is_usable(array):
        return array
    dtype = array.dtype.newbyteorder("=")
    if name_of(dtype) is None:
        raise TypeError(f"einloom has no type {array.dtype}")
    return np.array(array, dtype, order="C")
