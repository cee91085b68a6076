"""Shared test data and utilities."""

from pathlib import Path

HELPERS_DIRECTORY = Path(__file__).parent
GOLDEN_DIRECTORY = HELPERS_DIRECTORY.parent / "data" / "golden"
