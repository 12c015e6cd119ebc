"""Real models under requests whose shapes change, in einloom and in ONNX Runtime."""
