"""Synthetic noise, audio transforms and mixtures."""
