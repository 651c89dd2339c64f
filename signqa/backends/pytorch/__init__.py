"""Runs a bundle's ONNX graphs with PyTorch's operators. It needs the `export` extra."""
