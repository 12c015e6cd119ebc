"""ONNX's own operators. The build embeds this domain, so it is never registered."""

from importlib import import_module
from pathlib import Path

from declaring import register_operators

from air import CREATE_DOMAIN

CREATE_DOMAIN("ai.onnx", 48).description("The operators of ONNX, up to opset 29.")

FOLDER = Path(__file__).parent

for module in sorted(FOLDER.glob("*_ops.py")):
    import_module(module.stem)
register_operators(FOLDER / "ai_onnx.master")
