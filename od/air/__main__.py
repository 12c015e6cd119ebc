"""Turns a description of a domain into a DomainSpec, in protobuf's JSON."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from air._load import load


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Holds back what the description or its subprocesses print, and shows it as whole lines."""
    streams = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    with tempfile.TemporaryFile() as held:
        for stream in streams:
            os.dup2(held.fileno(), stream.fileno())
        try:
            yield
        finally:
            for stream, saved in streams.items():
                stream.flush()
                os.dup2(saved, stream.fileno())
                os.close(saved)
            sys.stdout, sys.stderr = streams
            held.seek(0)
            for line in held.read().decode(errors="replace").splitlines():
                print(line, file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m air", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE.py", help="the description")
    parser.add_argument("-o", dest="output", type=Path, metavar="FILE", help="write the JSON here")
    parser.add_argument("--deps", type=Path, metavar="FILE", help="list the Python files read here")
    args = parser.parse_args()
    # The description may change the current folder.
    output, deps = (path and path.absolute() for path in (args.output, args.deps))
    sys.dont_write_bytecode = True  # Its folder may be a source tree.
    with _prints_to_stderr():
        loaded = load(args.file)
    for fault in loaded.faults:
        print(fault, file=sys.stderr)
    text = json.dumps(loaded.spec, indent=1) + "\n"
    try:
        if deps:
            deps.write_bytes(b"".join(bytes(file) + b"\n" for file in loaded.files))
        if output:
            output.write_text(text)
        else:
            sys.stdout.write(text)
            sys.stdout.flush()
    except OSError as error:
        print(f"cannot write {error.filename or 'the output'}: {error.strerror}", file=sys.stderr)
        return 2
    return 2 if loaded.faults else 0


if __name__ == "__main__":
    sys.exit(main())
