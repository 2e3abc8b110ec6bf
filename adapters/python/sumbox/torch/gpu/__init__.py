"""The path of CUDA tensors."""
