"""Files of the safetensors format as operands and as the inputs of a model."""

import json

import ml_dtypes
import numpy as np
import pytest

from onnx_support import make_model, node

TYPES = {
    "BOOL": np.bool_,
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": ml_dtypes.bfloat16,
    "C64": np.complex64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
}
A = np.arange(6, dtype=np.float32).reshape(2, 3)


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode() + b"  "
    return len(text).to_bytes(8, "little") + text + data


def file_of(arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        [kind] = [kind for kind, dtype in TYPES.items() if array.dtype == dtype]
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return framed(header, data)


def test_each_type_is_read_but_that_of_eight_bit_floats(embedded):
    arrays = {f"layer.0:{kind}": A.astype(dtype) for kind, dtype in TYPES.items()}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2))}
    (embedded.folder / "w.safetensors").write_bytes(file_of(arrays))
    for name, array in arrays.items():
        if name.endswith("F8_E4M3"):
            assert "no type" in embedded.refusal("einsum", "...", f"w.safetensors:{name}")
            continue
        found = embedded.einsum("...->...", f"w.safetensors:{name}")
        assert (found.shape, found.tobytes()) == (array.shape, array.tobytes())


def test_an_only_array_needs_no_name_and_the_file_no_extension(cli):
    (cli.folder / "one").write_bytes(file_of({"a": A}))
    np.testing.assert_array_equal(cli.einsum("ij,kj", "one", "one:a"), A @ A.T)


def test_a_name_must_choose_an_array(embedded):
    (embedded.folder / "w.safetensors").write_bytes(file_of({"a": A, "b": A}))
    assert "a, b; choose one as FILE.safetensors:NAME" in embedded.refusal(
        "einsum", "ij", "w.safetensors"
    )
    assert "no array 'c'; it holds a, b" in embedded.refusal("einsum", "ij", "w.safetensors:c")


def test_a_file_holds_the_inputs_of_a_model(embedded):
    feed = {"a": A, "b": A[0]}
    model = make_model([node("Add", "a b", "y")], feed, "y")
    (embedded.folder / "m.onnx").write_bytes(model.SerializeToString())
    (embedded.folder / "in.safetensors").write_bytes(file_of(feed))
    embedded.run("run", "m.onnx", "--inputs", "in.safetensors", "-o", "out.npz")
    np.testing.assert_array_equal(embedded.load("out.npz")["y"], A + A[0])


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}


DAMAGED = {
    "it has no header": b"",
    "its header claims": b"version https://git-lfs.github.com/spec/v1",
    "its header takes": file_of({"a": A})[:20],
    "only 23 are there": file_of({"a": A})[:-1],
    "byte 24 of the data is in no array": file_of({"a": A}) + b"\0",
    "is in two arrays": framed({"a": entry(), "b": entry()}, bytes(8)),
    "not a JSON object": framed(b'{"a\xff":'),
    "nested too deeply": framed(b'{"a":' + b"[" * 100_000),
    "has no dtype": framed({"a": 3}),
    "the shape of": framed({"a": entry(shape=[-2])}, bytes(8)),
    "the data_offsets of": framed({"a": entry(data_offsets=[0, 2**64 - 1])}, bytes(8)),
    "a start and an end": framed({"a": entry(data_offsets=[8, 0])}, bytes(8)),
    "takes 12 bytes": framed({"a": entry(shape=[3])}, bytes(8)),
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_file_is_refused(embedded, fault):
    (embedded.folder / "bad.safetensors").write_bytes(DAMAGED[fault])
    message = embedded.refusal("einsum", "...", "bad.safetensors:a")
    assert "can't read bad.safetensors:a: the safetensors file is damaged" in message
    assert fault in message
