"""What runs a graph: ONNX Runtime or PyTorch, on a CPU or a GPU."""
