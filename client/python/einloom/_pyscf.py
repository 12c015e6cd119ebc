"""Puts einloom's einsum in place of PySCF's, and takes it out again."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any, Self


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in list(sys.modules.items()):
        if name.startswith("pyscf.") and module is not None:
            yield name, vars(module)


class PyscfPatch:
    """The change that `patch_pyscf` made. `undo()` or the end of a `with` block reverses it."""

    def __init__(self, einsum: Any) -> None:
        lib = import_module("pyscf.lib")
        self._einsum = einsum
        self._earlier = lib.einsum
        self._before: dict[str, Any] | None = {}
        # Many solvers bind the function as they are imported. Those that bound NumPy's keep it.
        theirs = lib.einsum, lib.numpy_helper.einsum
        for name, namespace in _namespaces():
            self._before[name] = namespace.get("einsum")
            if any(namespace.get("einsum") is function for function in theirs):
                namespace["einsum"] = einsum

    def undo(self) -> None:
        """Gives PySCF its own einsum back, also in solvers that were imported since the patch.

        A second call does nothing.
        """
        before, self._before = self._before, None
        if before is None:
            return
        for name, namespace in _namespaces():
            if namespace.get("einsum") is self._einsum:
                namespace["einsum"] = before.get(name) or self._earlier

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()


def patch_pyscf() -> PyscfPatch:
    """Makes `einloom.einsum` PySCF's `lib.einsum`, in solvers that are imported before or after.

    Nothing changes where PySCF calls `numpy.einsum` or its own C code.

    Returns:
        The patch, which can be undone.

    Raises:
        ImportError: PySCF is not installed.
    """
    return PyscfPatch(import_module("einloom").einsum)
