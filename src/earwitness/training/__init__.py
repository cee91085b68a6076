"""Training of the VAD, the projection and the no-speech gate."""
