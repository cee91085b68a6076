"""The units of time: samples, and encoder frames of 20 ms."""

SAMPLE_RATE = 16_000
FRAME_RATE = 50
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE


def to_frames(seconds: float) -> int:
    """Convert `seconds` to the nearest number of frames."""
    return round(seconds * FRAME_RATE)


def count_frames(sample_count: int) -> int:
    """Return the number of frames that cover `sample_count` samples, rounded up."""
    return -(-sample_count // FRAME_SAMPLES)
