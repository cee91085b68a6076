"""The GPU backend, on PyTorch."""
