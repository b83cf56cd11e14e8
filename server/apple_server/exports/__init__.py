"""Exports to ONNX: stages that are made from a version, one for each form and set of labels."""
