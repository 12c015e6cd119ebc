"""`air.numpy`, with which a description can name NumPy's functions where NumPy isn't installed."""

import importlib
import math
from dataclasses import dataclass
from typing import Any, Final

_CONSTANTS = {"e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, "pi": math.pi}


@dataclass(frozen=True)
class NumpyName:
    """A function or an element type. NumPy is imported only if a body is run as Python."""

    name: str

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        module = importlib.import_module("numpy")
        if self.name == "erf":  # NumPy leaves it to SciPy.
            return module.vectorize(math.erf, [module.result_type(*args, 1.0)])(*args)
        return getattr(module, self.name)(*args, **keywords)

    @property
    def dtype(self) -> Any:
        """NumPy takes anything that has this for an element type."""
        return importlib.import_module("numpy").dtype(self.name)


class _Numpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _CONSTANTS.get(name, NumpyName(name))


numpy: Final[Any] = _Numpy()
"""A stand-in for NumPy in bodies: `from air import numpy as np`.

A description that uses it can be registered where NumPy isn't installed. It imports NumPy only
when you run a body as Python. It also has `erf`, which NumPy lacks.
"""
