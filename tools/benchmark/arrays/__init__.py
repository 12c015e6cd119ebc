"""Operators with bodies on whole arrays, beside ONNX's own."""
