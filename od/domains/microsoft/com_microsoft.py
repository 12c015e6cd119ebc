"""The operators that ONNX Runtime's tools put into models. The build embeds this domain."""

import sys
from importlib import import_module
from pathlib import Path

from air import CREATE_DOMAIN

CREATE_DOMAIN("com.microsoft", 49).description(
    "The operators that ONNX Runtime's optimiser and quantiser put into models."
)

FOLDER = Path(__file__).parent

# The rules share their helpers with those of ONNX's own operators.
sys.path.append(str(FOLDER.parent / "onnx"))

for module in sorted(FOLDER.glob("*_ops.py")):
    import_module(module.stem)
import_module("declaring").register_operators(FOLDER / "com_microsoft.master")
