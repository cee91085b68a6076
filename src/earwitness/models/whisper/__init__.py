"""The Whisper family: checkpoints, backends, search and word timestamps."""
