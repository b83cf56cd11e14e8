"""Export to ONNX. Only those who export import this package, since `onnx` is slow to load."""
