"""What rewriting an Einsum node gains in ONNX Runtime, and what exporting a plan gains in XLA."""
