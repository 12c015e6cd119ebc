"""Fourier transforms, window functions and filter banks."""

from typing import Any

from checking import axis_of, element_type, one_element, same_dim, same_type
from declaring import FLOATS, INDEX, INT64, REAL, SIGNED, UNSIGNED, Arg, Attr, operator
from layering import ranked

from air import Argument, Attributes, Context

PARTS = "whose last axis has a real part and perhaps an imaginary one"
HEIGHTS = FLOATS + SIGNED + UNSIGNED


def number_in(arg: Argument, name: str, usual: int) -> Any:
    one_element(arg, name)
    return usual if arg is None else arg.get_value()[0]


def dft(ctx: Context, args: list[Argument], attrs: Attributes, version: int) -> None:
    shape = args[0].get_shape()
    assert len(shape) >= 2 and shape[-1] in (1, 2), "the input's last axis must have 1 or 2 parts"
    axis = axis_of(
        attrs.get("axis") if version < 20 else number_in(args[2], "axis", -2), len(shape)
    )
    assert axis < len(shape) - 1, "the last axis holds the parts, and can't be transformed"
    onesided, inverse = attrs.get("onesided") != 0, attrs.get("inverse") != 0
    assert not onesided or shape[-1] == (2 if inverse else 1), (
        "with onesided, a signal must be real and a spectrum complex"
    )
    whole = 2 * (shape[axis] - 1) if onesided and inverse else shape[axis]
    length = number_in(args[1], "dft_length", whole)
    assert length > 0, "the length of the transform must be positive"
    ctx.set_out_dim(axis, length // 2 + 1 if onesided and not inverse else length)
    ctx.set_out_dim(-1, 1 if onesided and inverse else 2)


operator(
    "DFT",
    17,
    "The discrete Fourier transform along an axis",
    dft,
    Arg("input", REAL, f"the signals, {PARTS}"),
    Arg("dft_length", INDEX, "the length to which a signal is cut or padded", optional=True),
    Arg("axis", INT64, "the axis, -2 by default", optional=True, since=20),
    Attr("axis", 1, "the axis", until=20),
    Attr("inverse", 0, "whether to go from a spectrum to a signal"),
    Attr("onesided", 0, "whether the signal is real, and the spectrum only its first half"),
)


def stft(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    ctx.set_out_elem_type(same_type([args[0], args[2]]))
    shape = args[0].get_shape()
    # PyTorch writes a real signal without the last axis.
    assert len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 2)), (
        "signal must be [batch, time, 1 or 2 parts]"
    )
    assert not attrs.get("onesided") or shape[2:] != [2], "with onesided, signal must be real"
    assert args[2] is not None or args[3] is not None, "give window or frame_length"
    step, length = number_in(args[1], "frame_step", 0), number_in(args[3], "frame_length", 0)
    if args[2] is not None:
        size = ranked(args[2], 1, "window")[0]
        length = size if args[3] is None else same_dim(size, length, "window and frame_length")
    assert step > 0, "frame_step must be positive"
    assert 0 < length <= shape[1], "a frame must have elements, and fit in the signal"
    bins = length // 2 + 1 if attrs.get("onesided") else length
    ctx.set_out_shape([shape[0], (shape[1] - length) // step + 1, bins, 2])


operator(
    "STFT",
    17,
    "The discrete Fourier transform of each frame of a signal",
    stft,
    Arg("signal", REAL, f"the signals, {PARTS}"),
    Arg("frame_step", INDEX, "the distance between frames"),
    Arg("window", REAL, "the factor of each element of a frame", optional=True),
    Arg("frame_length", INDEX, "the length of a frame", optional=True),
    Attr("onesided", 1, "whether only the first half of each spectrum is returned"),
)


def set_heights(ctx: Context, attrs: Attributes) -> None:
    element = element_type(attrs.get("output_datatype"))
    assert element in HEIGHTS, "output_datatype must be a float or an integer"
    ctx.set_out_elem_type(element)


def window(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    set_heights(ctx, attrs)
    size = number_in(args[0], "size", 0)
    assert size >= 0, "size can't be negative"
    ctx.set_out_shape([size])


HAMMING = [
    Attr("alpha", 0.54, "the constant term", since=29),
    Attr("beta", 0.46, "the factor of the cosine", since=29),
]

for name in ("Blackman", "Hamming", "Hann"):
    operator(
        f"{name}Window",
        17,
        f"The {name} window, a sum of cosines",
        window,
        Arg("size", INDEX, "its length"),
        Attr("output_datatype", 1, "the result's type"),
        Attr("periodic", 1, "whether it lacks the last element of a symmetric window"),
        *(HAMMING if name == "Hamming" else []),
    )


def mel_weights(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    set_heights(ctx, attrs)
    bands, length = number_in(args[0], "num_mel_bins", 0), number_in(args[1], "dft_length", 0)
    assert bands >= 0 and length >= 0, "num_mel_bins and dft_length can't be negative"
    assert number_in(args[2], "sample_rate", 0) > 0, "sample_rate must be positive"
    assert number_in(args[3], "lower_edge_hertz", 0) >= 0, "lower_edge_hertz can't be negative"
    assert number_in(args[4], "upper_edge_hertz", 0) >= 0, "upper_edge_hertz can't be negative"
    ctx.set_out_shape([length // 2 + 1, bands])


operator(
    "MelWeightMatrix",
    17,
    "The triangular filters that sum a spectrum's bins into bands on the mel scale",
    mel_weights,
    Arg("num_mel_bins", INDEX, "the number of bands"),
    Arg("dft_length", INDEX, "the length of the transform"),
    Arg("sample_rate", INDEX, "the signal's samples per second"),
    Arg("lower_edge_hertz", REAL, "the lowest frequency"),
    Arg("upper_edge_hertz", REAL, "the highest frequency"),
    Attr("output_datatype", 1, "the result's type"),
)
