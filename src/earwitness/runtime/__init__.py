"""Inference infrastructure that is independent of the model family."""
