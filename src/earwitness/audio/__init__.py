"""Decode media into 16 kHz samples: `reader.py` is the entry point."""
