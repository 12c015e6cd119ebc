"""Runs a description, and makes a DomainSpec of what it declared."""

import difflib
import sys
import sysconfig
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from air import _record
from air._faults import Fault, Place, is_ours
from air._functions import FunctionTable, Translation
from air._ir import Json
from air._record import Record


@dataclass
class Loaded:
    spec: Json  # If there are faults, the best that could be made.
    faults: list[Fault]
    files: list[Path]  # The Python files that it depends on, those of air among them.


def load(path: Path) -> Loaded:
    path = path.absolute()
    with _record.fresh() as record:
        try:
            _run(path)
        except (Exception, SystemExit) as error:
            record.faults.append(_fault_of(error, path))
            record.complete = False
            del record.operators[-1:]  # It may be half declared.
        if record.domain is None and record.complete:
            hint = 'call CREATE_DOMAIN("NAME", ID)'
            record.faults.append(Fault(Place(str(path), 1), "no domain is created", hint))
        spec = _domain_spec(record)
    return Loaded(spec, sorted(set(record.faults)), _files_read(path))


def _run(path: Path) -> None:
    code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    # Under its own name, so that a module which imports it back doesn't run it again.
    name = path.stem if path.stem not in sys.modules else "__domain__"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    exec(code, vars(module))


def _is_library(path: str) -> bool:
    folders = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return path.startswith("<") or any(Path(path).is_relative_to(each) for each in folders)


def _fault_of(error: BaseException, path: Path) -> Fault:
    """Places an exception at the innermost line that the user wrote."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError):
        place = Place(error.filename or str(path), error.lineno or 1)
        return Fault(place, f"{kind}: {error.msg}", "the file must be valid Python")
    places = [
        Place(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [p for p in places if p.path == str(path) or not (is_ours(p.path) or _is_library(p.path))]
    if not own and isinstance(error, OSError):
        return Fault(Place(str(path), 1), f"cannot read {path}: {error.strerror}", "check the path")
    hint = "raised while the description ran"
    if isinstance(error, AttributeError) and error.name:
        names = [name for name in dir(error.obj) if not name.startswith("_")]
        for close in difflib.get_close_matches(error.name, names, 1):
            hint = f"did you mean {close}?"
    return Fault(own[-1] if own else Place(str(path), 1), f"{kind}: {error}", hint)


def _files_read(path: Path) -> list[Path]:
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    own = [f for f in files if isinstance(f, str) and (is_ours(f) or not _is_library(f))]
    return [path, *sorted({Path(file).absolute() for file in own} - {path})]


def _domain_spec(record: Record) -> Json:
    table = FunctionTable(record.faults, record.complete)
    operators: list[Json] = []
    uses: list[tuple[Json, str, Translation]] = []
    for entry in record.operators:
        operator = dict(entry._spec)
        if entry._arg_num_refused:
            operator["arg_num"] = len(operator.get("arguments", ()))
        if entry._rule:
            uses.append((operator, "rule", table.rule(entry._rule)))
        attributes = [attribute["name"] for attribute in operator.get("attributes", ())]
        if entry._body and (body := table.body(entry._body, attributes)):
            uses.append((operator, "body", body))
        operators.append(operator)
    functions = table.finish()
    for operator, role, translation in uses:
        operator[role] = translation.name
    domain = record.domain._spec if record.domain else {"name": "unnamed", "id": 0}
    types = [entry._spec for entry in record.types]
    return domain | {"types": types, "operators": operators, "functions": functions}
