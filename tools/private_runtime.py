"""Turns the wheel's copy of libstdc++ into a library that no other in the process can be taken for.

Current gRPC and protobuf need a newer libstdc++ than systems with glibc 2.28 have, and NumPy has
already loaded the system's when einloom is imported. Another file name is not enough, since the
loader matches a symbol by its name and version, whichever library has it. So the versions are
renamed too, in the library and in all that use it.
"""

import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection
from elftools.elf.hash import ELFHashTable

from bundle import patchelf
from unique_symbols import weaken

SHARED_NAME = "libstdc++.so.6"
PRIVATE_NAME = "libstdc++_einloom.so.6"
# Each is as long as the name that it replaces, so nothing moves in the file.
PRIVATE_VERSIONS = {"GLIBCXX_": "EINLCXX_", "CXXABI_": "EINABI_"}


def version_fields(elf: ELFFile) -> list[tuple[str, int, int]]:
    """Each version that is defined or needed, with the offsets in the file of its name and hash."""
    fields = []
    for section in elf.iter_sections():
        if not isinstance(section, GNUVerDefSection | GNUVerNeedSection):
            continue
        names, at = section.stringtable["sh_offset"], section["sh_offset"]
        for version, parts in section.iter_versions():
            if isinstance(section, GNUVerDefSection):
                first = next(parts)  # The others name its parents.
                fields.append((first.name, names + first["vda_name"], at + 8))
                at += version["vd_next"]
                continue
            part_at = at + version["vn_aux"]
            for part in parts:
                fields.append((part.name, names + part["vna_name"], part_at))
                part_at += part["vna_next"]
            at += version["vn_next"]
    return fields


def rewrite_symbols(path: Path) -> None:
    data = bytearray(path.read_bytes())
    with path.open("rb") as file:
        elf = ELFFile(file)
        for name, name_at, hash_at in version_fields(elf):
            for shared, private in PRIVATE_VERSIONS.items():
                if name.startswith(shared):
                    renamed = name.replace(shared, private).encode()
                    data[name_at : name_at + len(renamed)] = renamed
                    struct.pack_into("<I", data, hash_at, ELFHashTable.elf_hash(renamed))
    weaken(data)
    path.write_bytes(data)


def make_private(files: list[Path]) -> None:
    """Takes libstdc++ and every file that may use it."""
    for path in files:
        rewrite_symbols(path)
        if path.name == SHARED_NAME:
            patchelf("--set-soname", PRIVATE_NAME, path.rename(path.with_name(PRIVATE_NAME)))
        else:
            patchelf("--replace-needed", SHARED_NAME, PRIVATE_NAME, path)
