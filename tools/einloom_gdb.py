"""Makes GDB show the numbers in einloom's Scalars and Values. Load it with `source einloom_gdb.py`.

It only reads memory and calls nothing in the program, so it also works on a core file.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gdb

UNKNOWN = "not known until the kernel runs"


@dataclass(frozen=True)
class ElementType:
    name: str
    code: str  # How the struct module reads one real number of it.
    parts: int = 1

    @property
    def real_bytes(self) -> int:
        return struct.calcsize(self.code)

    def unpack(self, data: bytes) -> float:
        if self.name == "bfloat16":  # The upper half of a float32.
            return float(struct.unpack("<f", b"\0\0" + data)[0])
        number: float = struct.unpack("<" + self.code, data)[0]
        return number

    def format_real(self, data: bytes) -> str:
        number = self.unpack(data)
        if self.name == "bool":
            return "true" if number else "false"
        if isinstance(number, int) or not math.isfinite(number):
            return str(number)
        if self.real_bytes == 2:
            return f"{number:.5g}"
        # The fewest digits that give the same number back. Six keep 100 from becoming 1e+02.
        for digits in range(6, 17):
            text = f"{number:.{digits}g}"
            if struct.pack(self.code, float(text)) == data:
                return text
        return repr(number)

    def format(self, parts: Sequence[bytes]) -> str:
        real, *imaginary = (self.format_real(part) for part in parts)
        if not imaginary:
            return real
        return f"{real}{'' if imaginary[0].startswith('-') else '+'}{imaginary[0]}i"


# In the order of einloom::DType.
ELEMENT_TYPES = (
    ElementType("bool", "B"),
    ElementType("int8", "b"),
    ElementType("uint8", "B"),
    ElementType("int16", "h"),
    ElementType("uint16", "H"),
    ElementType("int32", "i"),
    ElementType("uint32", "I"),
    ElementType("int64", "q"),
    ElementType("uint64", "Q"),
    ElementType("float16", "e"),
    ElementType("bfloat16", "H"),
    ElementType("float32", "f"),
    ElementType("float64", "d"),
    ElementType("complex64", "f", 2),
    ElementType("complex128", "d", 2),
)
# Anything longer is taken for a variable that hasn't been constructed yet.
MOST_ITEMS = 256


def element_type(dtype: gdb.Value) -> ElementType:
    return ELEMENT_TYPES[int(dtype)]


def pointee(shared: gdb.Value) -> gdb.Value | None:
    pointer = shared["_M_ptr"]
    return pointer.dereference() if int(pointer) else None


def integers(vector: gdb.Value) -> list[int]:
    start = vector["_M_impl"]["_M_start"]
    count = int(vector["_M_impl"]["_M_finish"] - start)
    if not 0 <= count <= MOST_ITEMS:
        raise ValueError(count)
    return [int(start[i]) for i in range(count)]


def text_of(string: gdb.Value) -> str:
    length = min(int(string["_M_string_length"]), MOST_ITEMS)
    return string["_M_dataplus"]["_M_p"].string(errors="replace", length=length)


def lanes_of(datum: gdb.Value, size: int) -> list[bytes]:
    lanes = int(datum["type"]["lanes"])
    if not 1 <= lanes <= MOST_ITEMS:
        raise ValueError(lanes)
    each = pointee(datum["lane_bits"])
    words = [int(datum["bits"])] * lanes if each is None else integers(each)
    return [word.to_bytes(8, "little")[:size] for word in words]


def show_scalar(scalar: gdb.Value) -> str:
    if not scalar["typed_"]:
        return "0, with no type yet"
    dtype = element_type(scalar["dtype_"])
    cells = [scalar["parts_"]["_M_elems"][part] for part in range(dtype.parts)]
    lanes = int(cells[0]["datum"]["type"]["lanes"])
    title = dtype.name if lanes == 1 else f"{dtype.name} x{lanes}"
    if any(int(cell["datum"]["id"]) >= 0 or int(cell["variable"]) >= 0 for cell in cells):
        return f"{title}, {UNKNOWN}"
    parts = [lanes_of(cell["datum"], dtype.real_bytes) for cell in cells]
    numbers = ", ".join(dtype.format(lane) for lane in zip(*parts, strict=True))
    return f"{title} {numbers}" if lanes == 1 else f"{title} {{{numbers}}}"


class Elements:
    """Formats the elements of one array, up to GDB's `print elements` limit."""

    def __init__(self, dtype: ElementType) -> None:
        self.dtype = dtype
        limit = gdb.parameter("print elements")
        self.left = limit if isinstance(limit, int) and limit > 0 else math.inf

    def at(self, address: int, axes: Sequence[tuple[int, int]]) -> str:
        """`axes` holds the size and the stride of each."""
        step = self.dtype.real_bytes
        if not axes:
            self.left -= 1
            read = gdb.selected_inferior().read_memory
            parts = range(self.dtype.parts)
            return self.dtype.format([bytes(read(address + i * step, step)) for i in parts])
        size, stride = axes[0]
        items = []
        for index in range(size):
            if self.left <= 0:
                items.append("...")
                break
            items.append(self.at(address + index * stride * step * self.dtype.parts, axes[1:]))
        return "{" + ", ".join(items) + "}"


def show_value(value: gdb.Value) -> str:
    storage = pointee(value["storage_"])
    if storage is None:
        return "holds nothing"
    dtype = element_type(value["dtype_"])
    shape = integers(value["layout_"]["shape_"])
    strides = integers(value["layout_"]["strides_"])
    name = pointee(value["name_"])
    title = f"'{text_of(storage['name'] if name is None else name)}' {dtype.name} {shape}"
    if not storage["in_memory"] or int(value["offset_"]["id"]) >= 0:
        return f"{title}, {UNKNOWN}"
    if min(shape, default=1) <= 0:
        return f"{title} {{}}"
    address = int(storage["data"]) + int(value["offset_"]["bits"]) * dtype.real_bytes
    return f"{title} {Elements(dtype).at(address % 2**64, list(zip(shape, strides, strict=True)))}"


class Printer:
    def __init__(self, show: Callable[[gdb.Value], str], value: gdb.Value) -> None:
        self._show = show
        self._value = value

    def to_string(self) -> str:
        try:
            return self._show(self._value)
        except (gdb.MemoryError, IndexError, ValueError):
            return "<not constructed>"


def find_printer(value: gdb.Value) -> Printer | None:
    if value.type.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        value = value.referenced_value()
    tag = value.type.strip_typedefs().tag or ""
    if re.fullmatch(r"einloom::value::(Scalar|Element)", tag):
        return Printer(show_scalar, value)
    if re.fullmatch(r"einloom::value::(Value|Vector|Matrix|Tensor)", tag):
        return Printer(show_value, value)
    return None


gdb.pretty_printers.append(find_printer)
