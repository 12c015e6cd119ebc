"""Makes stores as an earlier einloom left them."""

import sqlite3
from contextlib import closing
from pathlib import Path

FORMATS = Path(__file__).parents[1] / "engine/store/formats"


def leave_in_log(store, script):
    """As a process would that was killed before its checkpoint."""
    log = Path(f"{store}-wal")
    with closing(sqlite3.connect(store)) as database:
        database.executescript(script)
        contents = {path: path.read_bytes() for path in (store, log)}
    for path, data in contents.items():
        path.touch(0o600)
        path.write_bytes(data)
