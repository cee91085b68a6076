"""Acoustic echo cancellation between the channels of a call."""
