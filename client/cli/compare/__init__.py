"""The part of `einloom onnx compare` that needs ONNX Runtime. Only that command runs it."""
