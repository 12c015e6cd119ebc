"""Makes the unique symbols of shared libraries weak: unique_symbols.py LIBRARY...

The loader keeps one copy of a unique symbol for the whole process, whatever its version and however
its library was loaded. Two builds of protobuf, such as ours and that of grpc_tools, would then
share a table of functions, and crash. This runs before any Python package is installed.
"""

import struct
import sys
from pathlib import Path

SHT_DYNSYM = 11
STB_WEAK, STB_GNU_UNIQUE = 2, 10


def weaken(data: bytearray) -> None:
    """Takes a little-endian ELF file of 64 bits."""
    table, header_size, count = struct.unpack_from("<Q10xHH", data, 40)
    for header in range(table, table + count * header_size, header_size):
        kind, start, size, symbol_size = struct.unpack_from("<4xI16xQQ16xQ", data, header)
        if kind != SHT_DYNSYM:
            continue
        for info in range(start + 4, start + size, symbol_size):
            if data[info] >> 4 == STB_GNU_UNIQUE:
                data[info] = STB_WEAK << 4 | data[info] & 0xF


if __name__ == "__main__":
    for path in {Path(name).resolve() for name in sys.argv[1:]}:
        content = bytearray(path.read_bytes())
        weaken(content)
        # A new file, since this one may be a hard link into micromamba's cache.
        draft = path.with_name(f"{path.name}.new")
        draft.write_bytes(content)
        draft.replace(path)
